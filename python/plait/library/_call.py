"""One call of a custom op. The core sees its tensors as a flat list, and these as its functions."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from plait import _C
from plait._C import Tensor
from plait.library._signature import Signature, at_slots, filled, outline, tensors_in

Function = Callable[..., Any]


@dataclass(frozen=True)
class Rules:
    """All that has been registered for an op."""

    name: str
    signature: Signature
    # By device type; None stands for all others.
    kernels: dict[str | None, Function]
    fake: Function | None = None
    backward: Function | None = None
    setup_context: Function | None = None
    vmap: Function | None = None


class DynamicSize(RuntimeError):
    """Ends a fake whose shapes depend on values."""


class VmapInfo(NamedTuple):
    """The first argument of a vmap rule."""

    batch_size: int


class Context:
    """Carries what `setup_context` leaves for `backward`. It can be given any attribute."""

    def __init__(self, needs_input_grad: tuple[Any, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._to_save: tuple[Tensor | None, ...] = ()
        self._non_differentiable: tuple[Tensor, ...] = ()
        self._materialize_grads = True

    if TYPE_CHECKING:
        saved_tensors: tuple[Any, ...]

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keeps tensors for `saved_tensors`. Writing to one before `backward` is an error."""
        for position, tensor in enumerate(tensors):
            if not isinstance(tensor, Tensor | None):
                raise TypeError(
                    f"save_for_backward: expected tensors, but argument {position} is "
                    f"{type(tensor).__name__}"
                )
        self._to_save = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Names the results that have no gradient. `backward` still gets an argument for each."""
        self._non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether a result that gets no gradient gives `backward` zeros, or None."""
        self._materialize_grads = bool(value)


class Call:
    """It holds no tensor, since graphs and gradient nodes hold it."""

    def __init__(self, rules: Rules, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self._rules, self._arguments, self._keywords = rules, outline(args), keywords
        self._results: Any = None

    def run(self, args: tuple[Any, ...]) -> Any:
        rules = self._rules
        mutated = [i in rules.signature.mutated for i, x in enumerate(args) for _ in tensors_in(x)]
        results = _C._call_custom_op(
            rules.name,
            tensors_in(args),
            [position for position, is_mutated in enumerate(mutated) if is_mutated],
            (
                self._kernel,
                rules.fake and self._fake,
                rules.backward and self._setup_backward,
                rules.vmap and self._vmap,
            ),
        )
        return filled(self._results, iter(results))

    def _ask(self, function: Function, source: str, tensors: list[Tensor]) -> list[Tensor]:
        result = function(*filled(self._arguments, iter(tensors), copy.copy), **self._keywords)
        result = self._rules.signature.checked_result(result, source)
        self._results = outline(result)
        return tensors_in(result)

    def _kernel(self, tensors: list[Tensor]) -> list[Tensor]:
        values = (*self._arguments, *self._keywords.values())
        devices = [x.device for x in tensors[:1]] or [x for x in values if type(x) is _C.device]
        device_type = devices[0].type if devices else "cpu"
        kernel = self._rules.kernels.get(device_type) or self._rules.kernels.get(None)
        if kernel is None:
            raise NotImplementedError(
                f"{self._rules.name}: has no kernel for '{device_type}'; see register_kernel"
            )
        return self._ask(kernel, "kernel", tensors)

    def _fake(self, tensors: list[Tensor]) -> list[Tensor] | None:
        assert self._rules.fake is not None
        try:
            return self._ask(self._rules.fake, "fake", tensors)
        except DynamicSize:
            return None

    def _per_argument(self, items: list[Any], other: Any) -> tuple[Any, ...]:
        """One of `items` for each tensor among the arguments, and `other` for the rest."""
        return tuple(filled(self._arguments, iter(items), lambda _: other))

    def _setup_backward(self, inputs: list[Tensor], results: list[Tensor]) -> tuple[Any, ...]:
        context = Context(self._per_argument([x.requires_grad for x in inputs], False))
        if self._rules.setup_context is not None:
            self._rules.setup_context(
                ctx=context,
                inputs=filled(self._arguments, iter(inputs)),
                output=filled(self._results, iter(results)),
                **({"keyword_only_inputs": self._keywords} if self._keywords else {}),
            )
        saved, marked = vars(context).pop("_to_save"), vars(context).pop("_non_differentiable")
        saved_form = outline(saved)

        def backward(grads: list[Tensor], saved: list[Tensor], needs: list[bool]) -> list[Any]:
            # Each pass has a copy, so that nothing holds the saved tensors afterwards.
            own = copy.copy(context)
            own.saved_tensors = filled(saved_form, iter(saved))
            own.needs_input_grad = self._per_argument(needs, False)
            return self._backward(own, filled(self._results, iter(grads)))

        positions = [i for i, result in enumerate(results) if any(result is x for x in marked)]
        return backward, tensors_in(saved), positions, context._materialize_grads

    def _backward(self, context: Context, grads: Any) -> list[Tensor | None]:
        assert self._rules.backward is not None
        result = self._rules.backward(context, *(grads if isinstance(grads, tuple) else (grads,)))
        subject = f"{self._rules.name}: the gradients from its backward"
        found = at_slots(
            self._arguments, result if isinstance(result, tuple) else (result,), subject
        )
        for grad in found:
            if not isinstance(grad, Tensor | None):
                raise TypeError(f"{subject} must be tensors or None, not {type(grad).__name__}")
        return found

    def _vmap(self, tensors: list[Tensor], is_batched: list[bool], size: int) -> list[Tensor]:
        assert self._rules.vmap is not None
        in_dims = self._per_argument([0 if batched else None for batched in is_batched], None)
        args = filled(self._arguments, iter(tensors))
        answer = self._rules.vmap(VmapInfo(size), in_dims, *args, **self._keywords)
        name = self._rules.name
        if not isinstance(answer, tuple) or len(answer) != 2:
            raise TypeError(f"{name}: expected its vmap rule to return (output, out_dims)")
        result = self._rules.signature.checked_result(answer[0], "vmap rule")
        self._results = outline(result)
        dims = at_slots(self._results, answer[1], f"{name}: the out_dims of its vmap rule")
        return [
            x.expand(size, *x.shape) if dim is None else x.movedim(dim, 0)
            for x, dim in zip(tensors_in(result), dims, strict=True)
        ]
