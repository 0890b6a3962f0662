"""Derivatives of functions whose arguments and results are tensors, or containers of them."""

from collections.abc import Callable, Sequence
from typing import Any

from plait import _C
from plait._C import Tensor
from plait.autograd.grad_mode import set_grad_enabled
from plait.func._trees import Tree, check_chunk_size, named_after, randomness_code

_Function = Callable[..., Any]
_Argnums = int | tuple[int, ...]


class _Flat:
    """A function as one from a list of tensors to two: its values and its auxiliary results."""

    values: Tree
    aux: Tree

    def __init__(self, op: str, function: Callable[[Any], Any], inputs: Any, has_aux: bool) -> None:
        self.op, self.function, self.has_aux = op, function, has_aux
        self.inputs = Tree.of_tensors(op, "what is differentiated by", inputs)

    @classmethod
    def by_argnums(
        cls,
        op: str,
        func: _Function,
        argnums: _Argnums,
        has_aux: bool,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> "_Flat":
        """The function of the chosen arguments alone."""
        is_tuple = isinstance(argnums, tuple)
        positions = _positions(op, argnums, len(args))

        def partial(chosen: Any) -> Any:
            replaced = dict(zip(positions, chosen if is_tuple else [chosen], strict=True))
            return func(*[replaced.get(i, x) for i, x in enumerate(args)], **kwargs)

        chosen = tuple(args[i] for i in positions)
        return cls(op, partial, chosen if is_tuple else chosen[0], has_aux)

    def __call__(self, tensors: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        result, aux = self.function(self.inputs.with_tensors(tensors)), None
        if self.has_aux:
            if not isinstance(result, tuple) or len(result) != 2:
                raise RuntimeError(
                    f"{self.op}: expected the function to return a tuple (output, aux) with "
                    f"has_aux, but got {type(result).__name__}"
                )
            result, aux = result
        self.values = Tree.of_tensors(self.op, "the function's result", result)
        self.aux = Tree(aux)
        return self.values.tensors, self.aux.tensors

    def with_aux(self, aux: Sequence[Tensor], *results: Any) -> Any:
        if self.has_aux:
            return (*results, self.aux.with_tensors(aux))
        return results if results[1:] else results[0]

    def jacobian(self, blocks: Sequence[Tensor], aux: Sequence[Tensor]) -> Any:
        """Nested as the values are, and within that as the inputs."""
        count = len(self.inputs.tensors)
        rows = [self.inputs.with_tensors(blocks[i:]) for i in range(0, len(blocks), count)]
        return self.with_aux(aux, self.values.with_tensors(rows))


def _positions(op: str, argnums: _Argnums, count: int) -> list[int]:
    given = argnums if isinstance(argnums, tuple) else (argnums,)
    if not given or not all(isinstance(i, int) and -count <= i < count for i in given):
        raise RuntimeError(
            f"{op}: expected argnums to be an int or a tuple of ints among {count} positional "
            f"arguments, but got {argnums!r}"
        )
    positions = [i % count for i in given]
    if len(set(positions)) < len(positions):
        raise RuntimeError(f"{op}: expected argnums that differ, but got {argnums}")
    return positions


def grad(func: _Function, argnums: _Argnums = 0, has_aux: bool = False) -> _Function:
    """From a function that returns a 0-d tensor, makes one that returns its gradient.

    The gradient is by the arguments at `argnums`, and is nested as they are. With `has_aux`, `func`
    returns `(value, aux)`, and the new function `(gradient, aux)`. No tensor's `grad` changes.
    """

    @named_after("grad", func)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        flat = _Flat.by_argnums("grad", func, argnums, has_aux, args, kwargs)
        grads, aux = _C._func_grad(flat, flat.inputs.tensors, False)
        return flat.with_aux(aux, flat.inputs.with_tensors(grads))

    return gradient


def grad_and_value(func: _Function, argnums: _Argnums = 0, has_aux: bool = False) -> _Function:
    """Like `grad`, but the new function returns the gradient and what `func` returns."""

    @named_after("grad_and_value", func)
    def both(*args: Any, **kwargs: Any) -> Any:
        flat = _Flat.by_argnums("grad_and_value", func, argnums, has_aux, args, kwargs)
        grads, (value, *aux) = _C._func_grad(flat, flat.inputs.tensors, True)
        return flat.inputs.with_tensors(grads), flat.with_aux(aux, value)

    return both


def vjp(func: _Function, *primals: Any, has_aux: bool = False) -> Any:
    """Returns `func(*primals)`, a function that multiplies by its Jacobian, and any `aux`.

    That function takes cotangents that are nested as the result is, and returns a tuple with the
    gradient of each primal.
    """
    flat = _Flat("vjp", lambda inputs: func(*inputs), primals, has_aux)
    values, aux, found = _C._vjp(flat, flat.inputs.tensors)
    kept = [found]

    def pull_back(
        cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None
    ) -> Any:
        if not kept:
            raise RuntimeError("vjp: cannot be called again after retain_graph=False")
        given = flat.values.matching("vjp", "cotangents", cotangents)
        with set_grad_enabled(_C.is_grad_enabled() if create_graph is None else create_graph):
            grads = (kept[0] if retain_graph else kept.pop()).pull_back(given)
        return flat.inputs.with_tensors(grads)

    return flat.with_aux(aux, flat.values.with_tensors(values), pull_back)


def jvp(
    func: _Function,
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> Any:
    """Returns `func(*primals)`, its derivative in the direction of `tangents`, and any `aux`.

    With `strict`, a result that does not depend on the primals is an error, where it would get a
    derivative of zeros.
    """
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: expected primals to be a tuple, but got {type(primals).__name__}")
    flat = _Flat("jvp", lambda inputs: func(*inputs), primals, has_aux)
    directions = flat.inputs.matching("jvp", "tangents", tangents)
    values, aux, found = _C._jvp(flat, flat.inputs.tensors, directions, strict)
    return flat.with_aux(aux, flat.values.with_tensors(values), flat.values.with_tensors(found))


def jacrev(
    func: _Function, argnums: _Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> _Function:
    """Makes a function that returns the Jacobian by reverse mode, which suits few outputs.

    Each block has the dimensions of a result and then those of an argument. `chunk_size` is the
    most rows that are computed at once.
    """
    check_chunk_size("jacrev", chunk_size)

    @named_after("jacrev", func)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        flat = _Flat.by_argnums("jacrev", func, argnums, has_aux, args, kwargs)
        return flat.jacobian(*_C._jacrev(flat, flat.inputs.tensors, chunk_size))

    return jacobian


def jacfwd(
    func: _Function, argnums: _Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> _Function:
    """Like `jacrev`, but by forward mode, which suits few inputs. `randomness` is `vmap`'s."""
    code = randomness_code("jacfwd", randomness)

    @named_after("jacfwd", func)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        flat = _Flat.by_argnums("jacfwd", func, argnums, has_aux, args, kwargs)
        return flat.jacobian(*_C._jacfwd(flat, flat.inputs.tensors, code))

    return jacobian


def hessian(func: _Function, argnums: _Argnums = 0) -> _Function:
    """Makes a function that returns the second derivatives: `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(func, argnums), argnums)
