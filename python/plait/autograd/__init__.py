"""Reverse-mode differentiation."""

from plait.autograd._engine import backward, grad
from plait.autograd.grad_mode import enable_grad, no_grad, set_grad_enabled

__all__ = ["backward", "enable_grad", "grad", "no_grad", "set_grad_enabled"]
