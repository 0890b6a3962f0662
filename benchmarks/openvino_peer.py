"""Runs a PyTorch model in OpenVINO, tuned for latency."""

import importlib
import sys
from collections.abc import Callable, Sequence

import numpy as np
from framework import BF16, Module, Tensor, fw
from onnx_peer import exported


def request_for(model: Module, examples: Sequence[Tensor]) -> Callable[..., Tensor]:
    # Its converter is not needed, and reports each import wherever it finds a telemetry package.
    sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
    core = importlib.import_module("openvino").Core()
    options = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": fw.get_num_threads(),
        "INFERENCE_PRECISION_HINT": "bf16" if BF16 else "f32",
    }
    graph = core.read_model(exported(model, examples))
    request = core.compile_model(graph, "CPU", options).create_infer_request()

    def call(*inputs: Tensor) -> Tensor:
        return request.infer(list(map(np.asarray, inputs)), share_inputs=True)[0]

    return call
