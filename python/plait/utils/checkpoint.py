"""Trades time for memory, by running parts of the forward pass again during the backward pass."""

from __future__ import annotations

import contextlib
import functools
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import plait
from plait import _C, Tensor
from plait.autograd.function import Function
from plait.autograd.graph import saved_tensors_hooks

__all__ = ["CheckpointError", "checkpoint", "checkpoint_sequential"]

_Context = AbstractContextManager[Any]


class CheckpointError(RuntimeError):
    """A function did something else when it was run again."""


class _Conditions:
    """The random and autocast state in which a function first ran."""

    def __init__(self, preserve_rng_state: bool) -> None:
        self._random = plait.get_rng_state() if preserve_rng_state else None
        self._autocast = _C._autocast_state()

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        present = _Conditions(self._random is not None)
        self._apply()
        try:
            with plait.enable_grad():
                yield
        finally:
            present._apply()

    def _apply(self) -> None:
        if self._random is not None:
            plait.set_rng_state(self._random)
        _C._set_autocast_state(self._autocast)


class CheckpointFunction(Function):
    """The reentrant way: one step of the graph, whose backward pass runs another."""

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], conditions: _Conditions, *args: Any) -> Any:
        ctx.function, ctx.conditions = function, conditions
        ctx.others = [None if isinstance(x, Tensor) else x for x in args]
        ctx.save_for_backward(*(x if isinstance(x, Tensor) else None for x in args))
        return function(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        if _C._is_in_partial_pass() or plait.is_grad_enabled():
            raise RuntimeError(
                "checkpoint: use_reentrant=True is incompatible with grad(), backward(inputs=...) "
                "and create_graph; pass use_reentrant=False"
            )
        tensors = [
            None if x is None else x.detach().requires_grad_(x.requires_grad)
            for x in ctx.saved_tensors
        ]
        with ctx.conditions.restored():
            result = ctx.function(
                *(y if x is None else x for x, y in zip(tensors, ctx.others, strict=True))
            )
        outputs = result if isinstance(result, tuple) else (result,)
        used = [i for i, y in enumerate(outputs) if isinstance(y, Tensor) and y.requires_grad]
        if not used:
            raise RuntimeError("checkpoint: none of the function's results requires a gradient")
        plait.autograd.backward([outputs[i] for i in used], [grads[i] for i in used])
        return None, None, *(None if x is None else x.grad for x in tensors)


class _Argument:
    """A tensor argument. It is saved as a node would, so an outer checkpoint can drop it too."""

    def __init__(self, tensor: Tensor) -> None:
        self._saved = _C._SavedTensor(tensor)
        self._original = weakref.ref(tensor)
        self._requires_grad = tensor.requires_grad

    def restore(self) -> Tensor:
        values, original = self._saved.unpack("checkpoint", "an argument"), self._original()
        if original is not None and original.requires_grad == self._requires_grad:
            return original
        return values.requires_grad_(self._requires_grad)


class _Slot:
    """What the graph keeps in place of a tensor. It is filled from a rerun until it is read."""

    def __init__(self, tensor: Tensor) -> None:
        self.kind = _kind(tensor)
        self.filled: tuple[Tensor, int] | None = None


def _kind(tensor: Tensor) -> tuple[object, ...]:
    return tuple(tensor.shape), tensor.dtype, tensor.device


class _AllRefilled(Exception):
    """Ends a rerun that has nothing more to give."""


class _Region:
    """The non-reentrant way: the graph is recorded as usual, but with slots for its tensors."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        conditions: _Conditions,
        context: _Context,
        early_stop: bool,
    ) -> None:
        # A tensor that is passed twice must be one tensor again, as functions can ask `is`.
        tensors = {id(x): x for x in (*args, *kwargs.values()) if isinstance(x, Tensor)}
        saved = {key: _Argument(x) for key, x in tensors.items()}
        self._saved = list(saved.values())
        self._args = [saved.get(id(x), x) for x in args]
        self._kwargs = {name: saved.get(id(x), x) for name, x in kwargs.items()}
        self._function, self._conditions, self._context = function, conditions, context
        self._early_stop = early_stop
        self._slots: list[weakref.ref[_Slot]] = []
        self.is_complete = False

    def pack(self, tensor: Tensor) -> _Slot:
        slot = _Slot(tensor)
        self._slots.append(weakref.ref(slot))
        return slot

    def unpack(self, slot: _Slot) -> Tensor:
        if slot.filled is None:
            self._rerun()
        assert slot.filled is not None
        (tensor, version), slot.filled = slot.filled, None
        if tensor._version != version:
            raise RuntimeError(
                "checkpoint: one of the variables needed for gradient computation has been "
                f"modified by an inplace operation: a tensor of shape {list(tensor.shape)}"
            )
        return tensor

    def _rerun(self) -> None:
        count = 0

        def refill(tensor: Tensor) -> Tensor:
            nonlocal count
            slot = self._slots[count]() if count < len(self._slots) else None
            if slot is not None:
                if slot.kind != _kind(tensor):
                    raise CheckpointError(
                        f"checkpoint: saved tensor {count} was {slot.kind} in the forward pass, "
                        f"but has different metadata when recomputed: {_kind(tensor)}"
                    )
                slot.filled = tensor, tensor._version
            count += 1
            if count == len(self._slots) and (self._early_stop or not self.is_complete):
                raise _AllRefilled
            return tensor

        tensors = {id(x): x.restore() for x in self._saved}
        args = [tensors.get(id(x), x) for x in self._args]
        kwargs = {name: tensors.get(id(x), x) for name, x in self._kwargs.items()}
        with (
            self._conditions.restored(),
            self._context,
            saved_tensors_hooks(refill, lambda tensor: tensor),
            contextlib.suppress(_AllRefilled),
        ):
            self._function(*args, **kwargs)
        if count != len(self._slots):
            raise CheckpointError(
                f"checkpoint: {len(self._slots)} tensors were saved in the forward pass, but "
                f"{count} when it was recomputed"
            )


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], tuple[_Context, _Context]] | None = None,
    determinism_check: str = "default",
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """Calls `function`, but keeps only its arguments, and calls it again in the backward pass.

    The second call sees the same random numbers and autocast state. Prefer `use_reentrant=False`:
    it also works with `autograd.grad`, keywords, nested results and arguments that need no
    gradient. With it, `context_fn` returns one context manager for each of the two calls, and
    `early_stop` ends the second as soon as it has made what is needed. Shapes and dtypes are
    compared whatever `determinism_check` says.
    """
    if use_reentrant is None:
        warnings.warn(
            "checkpoint: the use_reentrant parameter should be passed explicitly; False is "
            "recommended, and the default is True",
            stacklevel=2,
        )
        use_reentrant = True
    if determinism_check not in ("default", "none"):
        raise ValueError(
            f"checkpoint: determinism_check is 'default' or 'none', not {determinism_check!r}"
        )
    conditions = _Conditions(preserve_rng_state)
    if use_reentrant:
        if kwargs or context_fn is not None:
            names = ", ".join(kwargs) or "context_fn"
            raise ValueError(
                f"checkpoint: Unexpected keyword arguments with use_reentrant=True: {names}"
            )
        if plait.is_grad_enabled() and not any(
            isinstance(x, Tensor) and x.requires_grad for x in args
        ):
            warnings.warn(
                "None of the inputs have requires_grad=True. Gradients will be None", stacklevel=2
            )
        return CheckpointFunction.apply(function, conditions, *args)

    first, second = context_fn() if context_fn else (contextlib.nullcontext(),) * 2
    if not plait.is_grad_enabled():
        with first:
            return function(*args, **kwargs)
    region = _Region(function, args, kwargs, conditions, second, early_stop)
    with saved_tensors_hooks(region.pack, region.unpack), first:
        result = function(*args, **kwargs)
    region.is_complete = True
    return result


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Runs layers or functions in turn, in `segments` parts, and checkpoints all but the last."""
    steps = list(functions)
    if not 1 <= segments <= len(steps):
        raise ValueError(
            f"checkpoint_sequential: expected 1 to {len(steps)} segments, but got {segments}"
        )
    size = len(steps) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        part = functools.partial(_run_in_turn, steps[start : start + size])
        input = checkpoint(
            part, input, use_reentrant=use_reentrant, preserve_rng_state=preserve_rng_state
        )
    return _run_in_turn(steps[last:], input)


def _run_in_turn(steps: list[Callable[[Any], Any]], value: Any) -> Any:
    for step in steps:
        value = step(value)
    return value
