"""Runs a PyTorch model in ONNX Runtime, with all of that runtime's optimizations."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from framework import Module, Tensor, fw


def exported(model: Module, examples: Sequence[Tensor]) -> bytes:
    """Exporting is slow, so the file that ONNX_EXPORT names keeps the result."""
    kept = os.environ.get("ONNX_EXPORT")
    if kept and Path(kept).exists():
        return Path(kept).read_bytes()
    program = fw.onnx.export(model, tuple(examples), verbose=False)
    content: bytes = program.model_proto.SerializeToString()
    if kept:
        Path(kept).write_bytes(content)
    return content


def session_for(model: Module, examples: Sequence[Tensor]) -> Callable[..., Tensor]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = fw.get_num_threads()
    session = onnxruntime.InferenceSession(exported(model, examples), options)
    names = [given.name for given in session.get_inputs()]

    def call(*inputs: Tensor) -> Tensor:
        results = session.run(None, dict(zip(names, map(np.asarray, inputs), strict=True)))
        return results if len(results) > 1 else results[0]

    return call
