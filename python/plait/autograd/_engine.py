"""Runs backward passes."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from plait import _C
from plait._C import Tensor

_Item = TypeVar("_Item", bound=Tensor | None)
_Tensors = Tensor | Iterable[Tensor]
_Gradients = Tensor | Iterable[Tensor | None] | None


def _listed(given: Tensor | Iterable[_Item] | None) -> list[Tensor | _Item]:
    if given is None:
        return []
    return [given] if isinstance(given, Tensor) else list(given)


def backward(
    tensors: _Tensors,
    grad_tensors: _Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: _Tensors | None = None,
) -> None:
    """Adds the gradients of `tensors` to the `grad` of every leaf, or only to that of `inputs`."""
    wanted = None if inputs is None else _listed(inputs)
    _C._backward(_listed(tensors), _listed(grad_tensors), retain_graph, create_graph, wanted)


def grad(
    outputs: _Tensors,
    inputs: _Tensors,
    grad_outputs: _Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...]:
    """Returns the gradients of `outputs` with respect to `inputs`, and changes no `grad`.

    An input that the outputs do not depend on is an error. With `allow_unused` its gradient is
    None, and with `materialize_grads` zeros. With `is_grads_batched`, each of `grad_outputs` and
    of the results has a first dimension more, along which the pass is mapped as by `vmap`.
    """
    if not only_inputs:
        raise NotImplementedError("grad: only_inputs=False is not supported; use backward")
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: expected allow_unused to be True or unset with materialize_grads")
    wanted = _listed(inputs)

    def run(given: list[Tensor | None]) -> tuple[Tensor, ...]:
        allowed = bool(allow_unused) or materialize_grads
        grads = _C._grad(_listed(outputs), wanted, given, retain_graph, create_graph, allowed)
        if not materialize_grads:
            return grads
        return tuple(
            _C.zeros_like(x, requires_grad=create_graph) if g is None else g
            for x, g in zip(wanted, grads, strict=True)
        )

    given = _listed(grad_outputs)
    return _for_each_row(run, given) if is_grads_batched else run(given)


def _for_each_row(run: Callable[[Any], Any], given: list[Tensor | None]) -> tuple[Any, ...]:
    batched = [x for x in given if x is not None]
    if not given or len(batched) < len(given):
        raise RuntimeError("grad: expected a Tensor for each of grad_outputs with is_grads_batched")
    grads: list[Tensor | None] = []

    def flat(row: list[Tensor]) -> tuple[list[Tensor], list[int]]:
        grads[:] = run(row)
        return [g for g in grads if g is not None], [0]

    rows = iter(_C._vmap(flat, batched, [0], 0, None))
    return tuple(None if g is None else next(rows) for g in grads)
