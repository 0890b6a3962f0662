"""Checks gradients against finite differences."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from plait import _C
from plait._C import Tensor
from plait.autograd._gradcheck_base import (
    GradcheckError,
    _Function,
    _is_variable,
    _listed,
)
from plait.autograd.grad_mode import enable_grad

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]


def _prepare(op: str, inputs: Any, check_undefined_grad: bool) -> list[Any]:
    if check_undefined_grad:
        raise NotImplementedError(f"{op}: check_undefined_grad is not supported")
    arguments = _listed(inputs)
    if not any(map(_is_variable, arguments)):
        raise ValueError(f"{op}: expected at least one input that requires a gradient")
    for i, x in enumerate(arguments):
        if _is_variable(x) and x.dtype.to_real() != _C.float64:
            warnings.warn(
                f"{op}: input {i} is {x.dtype}; finite differences will likely fail below float64",
                stacklevel=3,
            )
    return arguments


def _verdict(check: Callable[[], None], raise_exception: bool) -> bool:
    try:
        with enable_grad():
            check()
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


def gradcheck(
    func: _Function,
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = False,
    check_batched_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
) -> bool:
    """Whether the gradients of `func(*inputs)` agree with central differences of step `eps`.

    It checks the inputs that require a gradient, which should be float64 or complex128.
    `fast_mode` compares along one random direction instead of element by element. A mismatch raises
    GradcheckError, unless `raise_exception` is false. `check_forward_ad` adds forward mode, and
    `check_batched_grad` the backward pass under `vmap`; `check_undefined_grad` is refused.
    """
    from plait.autograd._jacobians import Limits, derivatives_of

    arguments = _prepare("gradcheck", inputs, check_undefined_grad)

    def check() -> None:
        limits = Limits(eps, atol, rtol, nondet_tol)
        jacobians, floating = derivatives_of(func, arguments, 1, limits)
        # Outputs may be marked as having no gradient; but if all are, they must be constant.
        live = [j for j in floating if jacobians.outputs[j].requires_grad]
        if check_backward_ad:
            jacobians.compare(live or floating, fast_mode)
        if check_forward_ad:
            jacobians.compare_forward(live or floating)
        if check_batched_grad:
            jacobians.compare_batched(live)

    return _verdict(check, raise_exception)


def gradgradcheck(
    func: _Function,
    inputs: Tensor | Sequence[Any],
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    gen_non_contig_grad_outputs: bool = False,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = False,
    check_batched_grad: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    fast_mode: bool = False,
) -> bool:
    """`gradcheck` of the backward pass, as a function of `inputs` and `grad_outputs`.

    `grad_outputs` are random by default. In messages, they are numbered after the inputs.
    """
    from plait.autograd._jacobians import Limits, derivatives_of, gradient_as_function

    arguments = _prepare("gradgradcheck", inputs, check_undefined_grad)
    weights = None if grad_outputs is None else _listed(grad_outputs)

    def check() -> None:
        gradient, extended = gradient_as_function(
            func, arguments, weights, gen_non_contig_grad_outputs
        )
        limits = Limits(eps, atol, rtol, nondet_tol)
        jacobians, floating = derivatives_of(gradient, extended, 1, limits)
        if check_rev_over_rev:
            jacobians.compare(floating, fast_mode)
        if check_fwd_over_rev:
            jacobians.compare_forward(floating)
        if check_batched_grad:
            jacobians.compare_batched(floating)

    return _verdict(check, raise_exception)
