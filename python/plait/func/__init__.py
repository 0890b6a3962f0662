"""Transforms of functions, which nest in any order."""

from plait.func._derivatives import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp
from plait.func._modules import (
    functional_call,
    replace_all_batch_norm_modules_,
    stack_module_state,
)
from plait.func._vmap import vmap

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "replace_all_batch_norm_modules_",
    "stack_module_state",
    "vjp",
    "vmap",
]
