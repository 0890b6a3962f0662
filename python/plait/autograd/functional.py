"""Derivatives of functions of tensors.

Each takes a tensor or a tuple of them as `inputs`, and nests its results in the same way. With
`create_graph` the results can be differentiated. With `strict`, an output that does not depend on
an input is an error, where it would give zeros. With `vectorize`, all rows of a Jacobian come from
one backward pass under `vmap`.
"""

from collections.abc import Callable, Sequence
from typing import Any

from plait import _C
from plait._C import Tensor
from plait.autograd._engine import grad
from plait.autograd.grad_mode import enable_grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Tensors = tuple[Tensor, ...]
_Function = Callable[..., Any]


def _as_tuple(op: str, what: str, given: object) -> _Tensors:
    tensors = given if isinstance(given, tuple) else (given,)
    if not tensors or not all(isinstance(x, Tensor) for x in tensors):
        raise TypeError(
            f"{op}: expected a Tensor or a tuple of Tensors as {what}, but got {given!r:.200}"
        )
    return tensors


def _nested_like(model: object, items: Sequence[Any]) -> Any:
    return tuple(items) if isinstance(model, tuple) else items[0]


def _tracked(op: str, inputs: Any, create_graph: bool) -> _Tensors:
    return tuple(
        x.clone() if create_graph and x.requires_grad else x.detach().requires_grad_()
        for x in _as_tuple(op, "inputs", inputs)
    )


class _Call:
    """One evaluation of a function, on inputs that can be differentiated."""

    def __init__(
        self, op: str, func: _Function, inputs: Any, create_graph: bool, strict: bool
    ) -> None:
        self.op, self.create_graph, self.strict = op, create_graph, strict
        self.inputs = _tracked(op, inputs, create_graph)
        self.result = func(*self.inputs)
        self.outputs = _as_tuple(op, "the function's result", self.result)

    def vectors(self, given: Any, models: _Tensors) -> _Tensors:
        """The `v` argument, which has the shapes of `models`."""
        if given is None:
            if len(models) != 1 or models[0].numel() != 1:
                raise RuntimeError(f"{self.op}: v can only be None for one Tensor with one element")
            return (_C.ones_like(models[0]),)
        vectors = _as_tuple(self.op, "v", given)
        expected, actual = ([tuple(x.shape) for x in xs] for xs in (models, vectors))
        if expected != actual:
            raise RuntimeError(f"{self.op}: expected v of shapes {expected}, but got {actual}")
        return vectors

    def pull_back(
        self, outputs: _Tensors, inputs: _Tensors, vectors: _Tensors, create_graph: bool
    ) -> _Tensors:
        """The product of `vectors` and the Jacobian."""
        used = [i for i, y in enumerate(outputs) if y.requires_grad]
        grads: Sequence[Tensor | None] = [None] * len(inputs)
        if used:
            ys, vs = [outputs[i] for i in used], [vectors[i] for i in used]
            grads = grad(ys, inputs, vs, True, create_graph, allow_unused=True)
        if self.strict and (len(used) < len(outputs) or any(g is None for g in grads)):
            raise RuntimeError(
                f"{self.op}: an output is independent of an input, which strict mode does not allow"
            )
        return tuple(
            _C.zeros_like(x) if g is None else g for x, g in zip(inputs, grads, strict=True)
        )

    def push_forward(self, outputs: _Tensors, vectors: _Tensors) -> _Tensors:
        """The product of the Jacobian and `vectors`, as the derivative of a product with it."""
        probes = tuple(_C.zeros_like(y, requires_grad=True) for y in outputs)
        pulled = self.pull_back(outputs, self.inputs, probes, True)
        return self.pull_back(pulled, probes, vectors, self.create_graph)

    def gradient(self) -> _Tensors:
        """That of a function with one value."""
        if isinstance(self.result, tuple) or self.result.numel() != 1:
            raise RuntimeError(
                f"{self.op}: expected the function to return a Tensor with one element"
            )
        return self.pull_back(self.outputs, self.inputs, (_C.ones_like(self.result),), True)

    def jacobian_of(self, output: Tensor, vectorize: bool) -> list[Tensor]:
        """One block for each input."""
        flat, rows = output.reshape(-1), []
        if vectorize and flat.numel():

            def row(units: list[Tensor]) -> tuple[_Tensors, list[int]]:
                return self.pull_back((flat,), self.inputs, tuple(units), self.create_graph), [0]

            identity = _C.eye(flat.numel(), dtype=flat.dtype, device=flat.device)
            blocks = _C._vmap(row, [identity], [0], 0, None)
            return [block.reshape(output.shape + block.shape[1:]) for block in blocks]
        for index in range(flat.numel()):
            unit = _C.zeros_like(flat)
            unit[index] = 1
            rows.append(self.pull_back((flat,), self.inputs, (unit,), self.create_graph))
        if not rows:
            return [x.new_zeros(output.shape + x.shape) for x in self.inputs]
        return [
            _C.stack(column).reshape(output.shape + x.shape)
            for x, column in zip(self.inputs, zip(*rows, strict=True), strict=True)
        ]

    def with_result(self, model: object, products: _Tensors) -> tuple[Any, Any]:
        """The function's result and the products, with history only under `create_graph`."""
        outputs = self.outputs
        if not self.create_graph:
            outputs, products = (tuple(x.detach() for x in xs) for xs in (outputs, products))
        return _nested_like(self.result, outputs), _nested_like(model, products)


def _is_forward(op: str, strategy: str, strict: bool) -> bool:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(
            f"{op}: expected the strategy 'reverse-mode' or 'forward-mode', but got {strategy!r}"
        )
    if strategy == "forward-mode" and strict:
        raise NotImplementedError(f"{op}: strict=True needs the strategy 'reverse-mode'")
    return strategy == "forward-mode"


def _by_columns(op: str, func: _Function, inputs: Any, create_graph: bool) -> Any:
    """The Jacobian by forward mode."""
    variables, results = _as_tuple(op, "inputs", inputs), []

    def flat(duals: list[Tensor]) -> tuple[_Tensors, _Tensors]:
        results.append(func(*duals))
        return _as_tuple(op, "the function's result", results[0]), ()

    blocks = [x if create_graph else x.detach() for x in _C._jacfwd(flat, variables, 0)[0]]
    count = len(variables)
    rows = [_nested_like(inputs, blocks[i : i + count]) for i in range(0, len(blocks), count)]
    return _nested_like(results[0], rows)


@enable_grad()
def vjp(
    func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The function's result, and the product of `v` and its Jacobian."""
    call = _Call("vjp", func, inputs, create_graph, strict)
    vectors = call.vectors(v, call.outputs)
    return call.with_result(
        inputs, call.pull_back(call.outputs, call.inputs, vectors, create_graph)
    )


@enable_grad()
def jvp(
    func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The function's result, and the product of its Jacobian and `v`."""
    call = _Call("jvp", func, inputs, create_graph, strict)
    return call.with_result(
        call.result, call.push_forward(call.outputs, call.vectors(v, call.inputs))
    )


@enable_grad()
def vhp(
    func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The function's one value, and the product of `v` and its Hessian."""
    call = _Call("vhp", func, inputs, create_graph, strict)
    vectors = call.vectors(v, call.inputs)
    return call.with_result(
        inputs, call.pull_back(call.gradient(), call.inputs, vectors, create_graph)
    )


@enable_grad()
def hvp(
    func: _Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The function's one value, and the product of its Hessian and `v`."""
    call = _Call("hvp", func, inputs, create_graph, strict)
    return call.with_result(
        inputs, call.push_forward(call.gradient(), call.vectors(v, call.inputs))
    )


@enable_grad()
def jacobian(
    func: _Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The Jacobian. Block `[i][j]` has the dimensions of output i and then those of input j."""
    if _is_forward("jacobian", strategy, strict):
        return _by_columns("jacobian", func, inputs, create_graph)
    call = _Call("jacobian", func, inputs, create_graph, strict)
    return _nested_like(
        call.result, [_nested_like(inputs, call.jacobian_of(y, vectorize)) for y in call.outputs]
    )


@enable_grad()
def hessian(
    func: _Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The Hessian of a function with one value. Block `[i][j]` is by inputs i and j."""
    if _is_forward("hessian", outer_jacobian_strategy, strict):

        def gradient(*duals: Tensor) -> Any:
            return _nested_like(inputs, _Call("hessian", func, duals, True, False).gradient())

        tracked = _tracked("hessian", inputs, create_graph)
        return _by_columns("hessian", gradient, _nested_like(inputs, tracked), create_graph)
    call = _Call("hessian", func, inputs, create_graph, strict)
    return _nested_like(
        inputs, [_nested_like(inputs, call.jacobian_of(g, vectorize)) for g in call.gradient()]
    )
