"""Ops with gradients of your own."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from plait import _C
from plait._C import Tensor
from plait.autograd.grad_mode import no_grad

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class FunctionCtx:
    """Carries what one call of a function's `forward` leaves for its `backward`.

    Tensors go through `save_for_backward`. Anything else can be set as an attribute.
    """

    needs_input_grad: tuple[bool, ...]

    def __init__(self, function: type[Function], args: tuple[Any, ...]) -> None:
        self.needs_input_grad = tuple(
            isinstance(x, Tensor) and (x.requires_grad or _C._is_transformed(x)) for x in args
        )
        self.__function = function
        self.__is_tensor_input = [isinstance(x, Tensor) for x in args]
        self.__is_tensor_output: list[bool] = []
        self.__marks: dict[str, tuple[Tensor | None, ...]] = {}
        self.__materialize_grads = True
        # By thread, since several can run backward passes over one graph.
        self.__saved: dict[int, tuple[Tensor, ...]] = {}

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors`. Writing to one before `backward` is an error."""
        self.__mark("save_for_backward", tensors, Tensor | None)

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors` in `jvp`."""
        self.__mark("save_for_forward", tensors, Tensor | None)

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Names the inputs that `forward` wrote to. It must return each of them."""
        self.__mark("mark_dirty", tensors, Tensor)

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Names the results that have no gradient. `backward` still gets an argument for each."""
        self.__mark("mark_non_differentiable", tensors, Tensor)

    def set_materialize_grads(self, value: bool) -> None:
        """Whether a result that gets no gradient gives `backward` zeros, or None."""
        self.__materialize_grads = bool(value)

    @property
    def saved_tensors(self) -> tuple[Tensor, ...]:
        """In `backward`, what `save_for_backward` was given; in `jvp`, `save_for_forward`."""
        saved = self.__saved.get(threading.get_ident())
        if saved is None:
            raise RuntimeError(
                "saved_tensors: can only be read while the function's backward or jvp runs"
            )
        return saved

    def __mark(self, method: str, tensors: tuple[Tensor | None, ...], expected: Any) -> None:
        for position, tensor in enumerate(tensors):
            if not isinstance(tensor, expected):
                raise TypeError(
                    f"{method}: expected tensors, but argument {position} is "
                    f"{type(tensor).__name__}"
                )
        self.__marks[method] = tensors

    def _finish_forward(self, outputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """What the extension needs. The marks are let go, as a result would make a cycle."""
        self.__is_tensor_output = [isinstance(x, Tensor) for x in outputs]
        marks, self.__marks = self.__marks, {}
        return (
            marks.get("save_for_backward", ()),
            marks.get("mark_dirty", ()),
            marks.get("mark_non_differentiable", ()),
            self.__materialize_grads,
            marks.get("save_for_forward", ()),
        )

    def _call_with_saved(
        self, method: Callable[..., Any], arguments: Iterable[Any], saved: tuple[Tensor, ...]
    ) -> list[Any]:
        thread = threading.get_ident()
        outer = self.__saved.get(thread)
        self.__saved[thread] = saved
        try:
            return list(_as_tuple(method(self, *arguments)))
        finally:
            if outer is None:
                del self.__saved[thread]
            else:
                self.__saved[thread] = outer

    def _run_backward(self, grads: tuple[Tensor, ...], saved: tuple[Tensor, ...]) -> list[Any]:
        function, remaining = self.__function, iter(grads)
        backward = function.backward if function.vjp is Function.vjp else function.vjp
        given = [next(remaining) if is_tensor else None for is_tensor in self.__is_tensor_output]
        results = self._call_with_saved(backward, given, saved)
        while len(results) > len(self.__is_tensor_input) and results[-1] is None:
            results.pop()
        name = f"function {function.__name__}Backward"
        for index, (grad, is_tensor) in enumerate(
            zip(results, self.__is_tensor_input, strict=False)
        ):
            if grad is not None and not is_tensor:
                raise RuntimeError(
                    f"{name} returned a gradient different than None at position {index + 1}, but "
                    "the corresponding forward input was not a Tensor"
                )
            if not isinstance(grad, Tensor | None):
                raise RuntimeError(
                    f"{name}: expected a Tensor or None at position {index + 1}, but got "
                    f"{type(grad).__name__}"
                )
        return results


class Function:
    """An op with a gradient of your own. Subclass it, and call `apply`.

    Define the static methods `forward(ctx, *args)` and `backward(ctx, *grads)`, which returns one
    gradient or None for each argument. With `setup_context(ctx, inputs, output)`, `forward` takes
    no `ctx`. A `backward` that is written in ops can be differentiated again.

    Forward mode needs `jvp`. Under `vmap` the methods run on all samples at once, unless there is a
    `vmap` method, which a `forward` that reads values must have.
    """

    #: That is what happens without a `vmap` method, so it need not be set.
    generate_vmap_rule = False

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Computes the result, or a tuple of them. It runs with gradients off."""
        raise NotImplementedError("You must implement the forward function of a custom Function")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Saves what `backward` needs, if `forward` is to take no `ctx`."""
        raise NotImplementedError("setup_context is not implemented")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Turns the gradients of the results into those of the arguments."""
        raise NotImplementedError(
            "You must implement the backward or vjp method of a custom Function"
        )

    vjp = backward

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        """Turns the tangents of the arguments into those of the results."""
        raise NotImplementedError(_NO_JVP)

    @staticmethod
    def vmap(info: VmapInfo, in_dims: tuple[int | None, ...], *args: Any) -> Any:
        """Returns the output for all samples, and the dimensions along which they lie in it."""
        raise NotImplementedError("vmap is not implemented")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"a Function is not called; use {type(self).__name__}.apply(...)")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward`, and records `backward` if an argument requires a gradient."""
        takes_ctx = cls.setup_context is Function.setup_context
        if kwargs or not takes_ctx:
            args = _positional(cls, takes_ctx, args, kwargs)
        call = _Call(cls, args, takes_ctx)
        results = _C._call_function(cls.__name__, call, call.ctx._run_backward, args)
        if _C._has_override(outputs := _as_tuple(call.output)):
            results = list(
                map(_in_class_of, (x for x in outputs if isinstance(x, Tensor)), results)
            )
        return call.output_with(results)


class VmapInfo(NamedTuple):
    """What a function's `vmap` is told of the `vmap` that it runs under."""

    batch_size: int
    randomness: str


_NO_JVP = "You must implement the jvp function of a custom Function to use it in forward mode"


def _as_tuple(output: Any) -> tuple[Any, ...]:
    return output if isinstance(output, tuple) else (output,)


def _in_class_of(output: Tensor, result: Tensor) -> Tensor:
    """Autograd can replace what `forward` gave by a plain tensor."""
    if result is not output and _C._overriders((output,)):
        result = result.as_subclass(type(output))
        vars(result).update(vars(output))
    return result


class _Call:
    """What the extension asks of a function until `apply` returns. Only `ctx` outlives that.

    A transform replaces the tensors among the arguments, and gives None for all else.
    """

    def __init__(self, function: type[Function], args: tuple[Any, ...], takes_ctx: bool) -> None:
        self.function, self.args, self.takes_ctx = function, args, takes_ctx
        self.ctx = FunctionCtx(function, args)
        self.output: Any = None

    def args_with(self, inputs: Sequence[Tensor | None]) -> tuple[Any, ...]:
        return tuple([x if t is None else t for x, t in zip(self.args, inputs, strict=True)])

    def output_with(self, results: Iterable[Tensor]) -> Any:
        output, remaining = self.output, iter(results)
        if not isinstance(output, tuple):
            return next(remaining, output)
        items = [next(remaining) if isinstance(x, Tensor) else x for x in output]
        return output._make(items) if hasattr(output, "_make") else tuple(items)

    def for_tensors(self, method: str, what: str, values: Sequence[Any], kind: Any) -> list[Any]:
        """Of one value for each output, those of the tensors."""
        outputs = _as_tuple(self.output)
        if len(values) != len(outputs) or not all(isinstance(x, kind) for x in values):
            raise RuntimeError(
                f"{self.function.__name__}.{method}: expected {what} or None for each of "
                f"{len(outputs)} results, but got {[type(x).__name__ for x in values]}"
            )
        return [x for x, y in zip(values, outputs, strict=True) if isinstance(y, Tensor)]

    def forward(self, inputs: Sequence[Tensor | None]) -> list[Tensor]:
        context = (self.ctx,) if self.takes_ctx else ()
        self.output = self.function.forward(*context, *self.args_with(inputs))
        return [x for x in _as_tuple(self.output) if isinstance(x, Tensor)]

    def setup_context(self, inputs: Sequence[Tensor | None], results: Sequence[Tensor]) -> Any:
        if not self.takes_ctx:
            self.function.setup_context(self.ctx, self.args_with(inputs), self.output_with(results))
        return self.ctx._finish_forward(_as_tuple(self.output))

    def jvp(self, tangents: Sequence[Tensor | None], saved: tuple[Tensor, ...]) -> list[Any]:
        found = self.ctx._call_with_saved(self.function.jvp, tangents, saved)
        return self.for_tensors("jvp", "a Tensor", found, Tensor | None)

    def vmap(
        self, inputs: Sequence[Tensor | None], is_batched: list[bool], size: int, randomness: int
    ) -> tuple[list[Tensor], list[int | None]] | None:
        function, name = self.function, self.function.__name__
        if function.vmap is Function.vmap:
            return None
        if self.takes_ctx or function.generate_vmap_rule:
            raise RuntimeError(
                f"{name}: a Function with a vmap method needs setup_context, and cannot set "
                "generate_vmap_rule"
            )
        info = VmapInfo(size, ("error", "same", "different")[randomness])
        in_dims = tuple(0 if batched else None for batched in is_batched)
        told = function.vmap(info, in_dims, *self.args_with(inputs))
        if not isinstance(told, tuple) or len(told) != 2:
            raise RuntimeError(
                f"{name}.vmap: expected a tuple (output, out_dims), but got {type(told).__name__}"
            )
        self.output, dims = told
        outputs = _as_tuple(self.output)
        dims = dims if isinstance(dims, tuple) else (dims,) * len(outputs)
        tensors = [x for x in outputs if isinstance(x, Tensor)]
        return tensors, self.for_tensors("vmap", "an int", dims, int | None)


def _positional(
    function: type[Function], takes_ctx: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    """Every argument in its place, defaults too, since gradients go by position."""
    skipped = (None,) if takes_ctx else ()
    bound = inspect.signature(function.forward).bind(*skipped, *args, **kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise TypeError(
            f"{function.__name__}.apply: expected arguments that can go by position, but "
            f"{', '.join(bound.kwargs)} cannot"
        )
    return bound.args[len(skipped) :]


class Error(Function):
    """Stands in the graph where a gradient cannot be differentiated."""

    @staticmethod
    def forward(ctx: Any, *values: Any) -> Any:
        return values

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise RuntimeError(
            "trying to differentiate twice a function that was marked with @once_differentiable"
        )


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Runs a `backward` with gradients off, and makes differentiating its results an error."""

    @functools.wraps(backward)
    def wrapper(ctx: Any, *grads: Any) -> Any:
        with no_grad():
            result = backward(ctx, *grads)
        if not _C.is_grad_enabled():
            return result
        # The results also depend on the saved tensors, so differentiating by those must fail too.
        sources = [x for x in (*grads, *ctx.saved_tensors) if x is not None and x.requires_grad]
        results = _as_tuple(result)
        return Error.apply(*results, *sources)[: len(results)] if sources else result

    return wrapper
