"""Exports inference graphs to ONNX. It needs the `onnx` package: pip install "plait[onnx]"."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any

from plait import _C
from plait._compile import Graph
from plait._compile.dynamic import DynamicDim, dynamic_dims
from plait._compile.graph import trace_function
from plait._compile.structure import Spec
from plait.autograd.grad_mode import no_grad
from plait.nn import Module

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["export", "is_in_onnx_export"]

_OPSETS = range(18, 22)
_exports: list[object] = []


def is_in_onnx_export() -> bool:
    """Whether this thread is being traced by `export`."""
    return bool(_exports) and _C._is_tracing()


@contextmanager
def _exporting(model: object) -> Iterator[None]:
    modes = [(m, m.training) for m in model.modules()] if isinstance(model, Module) else []
    _exports.append(model)
    try:
        for module, _ in modes:
            module.training = False
        with no_grad():
            yield
    finally:
        _exports.pop()
        for module, training in modes:
            module.training = training


def export(
    model: Any,
    args: Any = (),
    f: str | os.PathLike[str] | IO[bytes] | None = None,
    *,
    kwargs: dict[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
    dynamic_shapes: Any = None,
    export_params: bool = True,
    do_constant_folding: bool = True,
    dynamo: bool = True,
) -> ModelProto:
    """Traces `model(*args, **kwargs)` in evaluation mode, and returns it as an ONNX model.

    Args:
        model: A module, a function, or a `plait.Graph`, which needs no `args`.
        args: A tuple of example arguments, or one tensor.
        f: A path or a binary file to write to. A file already there is replaced atomically.
        input_names, output_names: Names for the first inputs and outputs, in place of the graph's.
        opset_version: From 18, the default, to 21.
        dynamic_shapes: The dimensions that may change, as for `plait.trace`.
        dynamic_axes: The same by the names of inputs and outputs, such as `{"x": {0: "batch"}}`.
        do_constant_folding, dynamo: These change nothing that the model computes.
    """
    from plait.onnx._model import convert

    if dynamic_axes and dynamic_shapes:
        raise ValueError("onnx.export: expected dynamic_axes or dynamic_shapes, but got both")
    axes = {
        name: dict(dims) if isinstance(dims, Mapping) else {d: f"{name}_{d}" for d in dims}
        for name, dims in (dynamic_axes or {}).items()
    }

    def find_dynamic(arguments: Spec, shapes: dict[str, tuple[int, ...]]) -> Iterator[DynamicDim]:
        yield from dynamic_dims(dynamic_shapes, arguments, shapes)
        for place, name in enumerate(_renamed("input", list(shapes), input_names)):
            for dim, variable in axes.get(name, {}).items():
                yield place, dim, variable, 0, None, 1, 0

    if not export_params:
        raise NotImplementedError("onnx.export: export_params=False is not supported")
    opset = _OPSETS[0] if opset_version is None else opset_version
    if opset not in _OPSETS:
        raise ValueError(
            f"onnx.export: expected an opset_version from {_OPSETS[0]} to {_OPSETS[-1]}, "
            f"but got {opset_version}"
        )
    if isinstance(model, Graph):
        if kwargs or not isinstance(args, tuple) or args or axes or dynamic_shapes:
            raise TypeError("onnx.export: expected no examples or dynamic sizes with a Graph")
        graph = model
    elif callable(model):
        with _exporting(model):
            examples = args if isinstance(args, tuple) else (args,)
            graph = trace_function(model, examples, kwargs or {}, find_dynamic)
    else:
        raise TypeError(f"onnx.export: expected a module, a function or a Graph, but got {model!r}")

    inputs = _renamed("input", graph.input_names, input_names)
    outputs = _renamed("output", graph.output_names, output_names)
    if len({*inputs, *outputs}) < len(inputs) + len(outputs):
        raise ValueError(f"onnx.export: expected distinct names, but got {inputs} and {outputs}")
    if unknown := axes.keys() - {*inputs, *outputs}:
        raise ValueError(
            f"onnx.export: expected dynamic_axes for {inputs + outputs}, but got {sorted(unknown)}"
        )
    converted = convert(graph, inputs, outputs, opset, axes)
    if isinstance(f, str | os.PathLike):
        _C._write_file("onnx.export", os.fsencode(f), [converted.SerializeToString()])
    elif f is not None:
        f.write(converted.SerializeToString())
    return converted


def _renamed(what: str, names: list[str], given: Sequence[str] | None) -> list[str]:
    if isinstance(given, str) or len(given or ()) > len(names):
        raise ValueError(
            f"onnx.export: expected a list of at most {len(names)} {what} names, but got {given!r}"
        )
    return [*(given or ()), *names[len(given or ()) :]]
