"""Automatic differentiation."""

from plait._gaps import explain_gaps as _explain_gaps
from plait.autograd import forward_ad, functional, graph
from plait.autograd._engine import backward, grad
from plait.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from plait.autograd.function import Function
from plait.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from plait.autograd.gradcheck import gradcheck, gradgradcheck
from plait.autograd.variable import Variable
from plait.overrides._wrapping import make_overridable as _make_overridable

__all__ = [
    "Function",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "forward_ad",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]

_make_overridable(globals(), ("backward", "grad"))

_explain_gaps(globals())
