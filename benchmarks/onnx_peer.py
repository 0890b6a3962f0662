"""Runs a PyTorch model in ONNX Runtime, with all of that runtime's optimizations."""

from collections.abc import Callable, Sequence

import numpy as np
import onnxruntime
from framework import Module, Tensor, fw


def session_for(model: Module, examples: Sequence[Tensor]) -> Callable[..., Tensor]:
    exported = fw.onnx.export(model, tuple(examples), verbose=False).model_proto
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = fw.get_num_threads()
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    names = [given.name for given in session.get_inputs()]

    def call(*inputs: Tensor) -> Tensor:
        results = session.run(None, dict(zip(names, map(np.asarray, inputs), strict=True)))
        return results if len(results) > 1 else results[0]

    return call
