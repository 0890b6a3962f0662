"""Runs backward passes."""

from collections.abc import Iterable
from typing import TypeVar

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
    *,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...]:
    """Returns the gradients of `outputs` with respect to `inputs`, and changes no `grad`.

    An input that the outputs do not depend on is an error. With `allow_unused` its gradient is
    None, and with `materialize_grads` zeros.
    """
    if not only_inputs:
        raise NotImplementedError("grad: only_inputs=False is not supported; use backward")
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: expected allow_unused to be True or unset with materialize_grads")
    wanted = _listed(inputs)
    grads = _C._grad(
        _listed(outputs),
        wanted,
        _listed(grad_outputs),
        retain_graph,
        create_graph,
        bool(allow_unused) or materialize_grads,
    )
    if not materialize_grads:
        return grads
    return tuple(
        _C.zeros_like(x, requires_grad=create_graph) if g is None else g
        for x, g in zip(wanted, grads, strict=True)
    )
