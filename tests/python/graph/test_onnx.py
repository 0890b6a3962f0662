"""Exported models, run in ONNX Runtime."""

import io

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import plait
from op_table import all_rows
from plait import nn
from plait.testing import assert_close
from plait.vision import models
from programs import random_program, run, show
from snippets import names

ROWS = all_rows()
onnxruntime.set_default_logger_severity(4)


def session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def leaves(result):
    if isinstance(result, (tuple, list)):
        return [leaf for item in result for leaf in leaves(item)]
    return [result] if plait.is_tensor(result) else []


def check(function, *inputs, tolerance=1e-4):
    model = plait.onnx.export(function, inputs)
    onnx.checker.check_model(model, full_check=True)
    feed = {
        x.name: given.numpy().copy() for x, given in zip(model.graph.input, inputs, strict=True)
    }
    with plait.no_grad():
        expected = leaves(function(*inputs))
    actual = [plait.tensor(y) for y in session(model.SerializeToString()).run(None, feed)]
    assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
    return model


def test_resnet18():
    model = models.resnet18(num_classes=10)
    model(plait.randn(4, 3, 32, 32))
    exported = check(model.eval(), plait.randn(2, 3, 64, 64))
    kinds = [node.op_type for node in exported.graph.node]
    assert (kinds.count("Conv"), kinds.count("BatchNormalization"), kinds.count("Transpose")) == (
        20,
        20,
        0,
    )
    assert "layer1.0.conv1.weight" in [weight.name for weight in exported.graph.initializer]


def test_a_transformer_and_an_lstm():
    embedding, lstm = nn.Embedding(11, 16), nn.LSTM(16, 8, batch_first=True, bidirectional=True)
    layer = nn.TransformerEncoderLayer(16, 4, 32, activation="gelu", batch_first=True).eval()
    mask = nn.Transformer.generate_square_subsequent_mask(5)
    check(lambda tokens: lstm(layer(embedding(tokens), mask)), plait.randint(11, (2, 5)))


@pytest.mark.parametrize("dtype", [plait.float32, plait.float64])
@pytest.mark.parametrize(
    "source",
    [
        *("x.maximum(x.t())", "x.minimum(x.t())", "x.relu()", "x.clamp(-1, 1)", "x.sign()"),
        *("x.amax(1)", "x.amin(0)", "x.max(1)", "x.min(0)", "x.argmax()"),
        *("x.sort(stable=True)", "x.sort(dim=0, descending=True, stable=True)", "x.topk(2).values"),
        *("F.max_pool2d(x[None], 2)", "x.take(F.max_pool2d(x[None], 2, return_indices=True)[1])"),
        *(f"x.scatter_reduce(1, index, x.t(), '{kind}')" for kind in ("amax", "amin")),
        *("x.float().atan2(x.t().float())", "x.softmax(1)"),
    ],
)
def test_nan_and_infinities(source, dtype):
    rng = np.random.default_rng(0)
    values = rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -2.0, 3.0], (12, 12))
    values[:2] = np.nan_to_num(values[:2], posinf=5, neginf=-5)
    scope = {"F": nn.functional, "index": plait.tensor(rng.integers(0, 12, (12, 12)))}
    check(lambda x: eval(source, scope, {"x": x}), plait.tensor(values, dtype=dtype))


# These need a function that ONNX lacks, or take or give complex tensors.
NOT_EXPORTED = """
    _C._student_t_log_prob _C._gamma_log_prob _C._beta_log_prob _C._poisson_log_prob
    view_as_real view_as_complex imag resolve_conj complex polar Tensor.cfloat Tensor.cdouble
    erfinv special.ndtri lgamma digamma polygamma Tensor.polygamma gcd lcm median nanmedian mode
    cummax cummin F.ctc_loss bitwise_left_shift bitwise_right_shift Tensor.__lshift__
    Tensor.__rlshift__ Tensor.__ilshift__ Tensor.__rshift__ Tensor.__rrshift__ Tensor.__irshift__
    vision.ops.roi_align
"""
NOT_EXPORTED += " stft istft " + " ".join(
    f"fft.{name}{form}"
    for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
    for form in ("", "2", "n")
)
# Of linear algebra, ONNX has no factorization.
EXPORTED_LINALG = ("linalg.diagonal", "linalg.vander")


@pytest.mark.parametrize(
    "label",
    [
        label
        for label, row in ROWS.items()
        if row.inputs and not row.random and not row.data_dependent
    ],
)
def test_each_op(label):
    row = ROWS[label]
    dtype = "float32" if "float32" in row.dtypes else row.dtypes[0]
    call = row.on_tensors(plait, row.function(plait))

    def function(*inputs):
        return call(*(x.clone() for x in inputs))

    is_special = label.startswith("special_functions:") and "spherical" not in label
    factorizes = label.startswith("linalg:") and row.names[0] not in EXPORTED_LINALG
    if is_special or factorizes or row.names[0] in NOT_EXPORTED.split():
        with pytest.raises(NotImplementedError, match="cannot be exported"):
            plait.onnx.export(function, tuple(row.tensors(plait, dtype)))
    else:
        check(function, *row.tensors(plait, dtype))


@pytest.mark.parametrize("seed", range(60))
def test_views_and_writes(seed):
    given = {"a": names(torch)["r"](2, 3, 4), "b": names(torch)["r"](4, 6)}
    program = random_program(seed, ["t = [a * 1, b.t() * 1]"], 14, **given)
    show(program)
    fixed = {"r": lambda *shape: plait.arange(np.prod(shape, dtype=int)).sin().view(shape)}
    check(
        lambda a, b: run(plait, program, a=a, b=b, **fixed)["t"],
        plait.randn(2, 3, 4),
        plait.randn(4, 6),
    )


def test_files_names_and_modes(tmp_path):
    model = nn.Sequential(nn.Linear(3, 2), nn.Dropout(), nn.BatchNorm1d(2))
    model[2].eval()
    x, path, stream = plait.randn(4, 3), tmp_path / "model.onnx", io.BytesIO()
    for target in (path, stream):
        plait.onnx.export(model, x, target, input_names=["x"], output_names=["y"], opset_version=21)
    assert [module.training for module in model] == [True, True, False]
    assert path.read_bytes() == stream.getvalue()
    (y,) = session(str(path)).run(["y"], {"x": x.numpy()})
    assert_close(plait.tensor(y), model.eval()(x))
    assert plait.onnx.export(plait.trace(model, x)).graph.input[0].name == "input"


def test_refusals(tmp_path):
    x, total = plait.randn(2), plait.zeros(2)
    for function, options, error, message in [
        (lambda x: x + plait.rand(2), {}, NotImplementedError, "draws random numbers"),
        (lambda x: total.add_(x * 2), {}, NotImplementedError, "writes to total"),
        (lambda x: x * x.sum().item(), {}, RuntimeError, "reads a tensor's values"),
        (plait.sin, {"dynamic_axes": {"x": [0]}}, ValueError, r"for \['input', 'output'\]"),
        (plait.sin, {"opset_version": 11}, ValueError, "from 18 to 21"),
        (plait.sin, {"input_names": ["a", "b"]}, ValueError, "at most 1 input names"),
        (plait.sin, {"input_names": ["output"]}, ValueError, "distinct names"),
    ]:
        with pytest.raises(error, match=message):
            plait.onnx.export(function, x, tmp_path / "model.onnx", **options)
    assert not list(tmp_path.iterdir())
