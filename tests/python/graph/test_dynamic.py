"""Graphs with dynamic dimensions, traced, saved and exported, against eager mode at other sizes."""

import runpy
from pathlib import Path

import onnx
import onnxruntime
import pytest

import plait
from graph_kit import batch, small_net, snapshot, training_step
from plait import nn
from plait.export import Dim, dims
from plait.nn import functional as F
from plait.testing import assert_close
from plait.vision import models

onnxruntime.set_default_logger_severity(4)


def in_onnx_runtime(model):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(*inputs):
        feed = {x.name: y.numpy() for x, y in zip(model.graph.input, inputs, strict=True)}
        return plait.tensor(session.run(None, feed)[0])

    return run


@plait.no_grad()
def check(function, example, dynamic, others, folder):
    graph = plait.trace(function, example, dynamic_shapes=(dynamic,))
    graph.save(folder / "graph")
    plait.Graph.load(folder / "graph").save(folder / "again")
    forms = [graph, plait.Graph.load(folder / "again")]
    forms.append(in_onnx_runtime(plait.onnx.export(graph)))
    for x in [example, *others]:
        expected = function(x)
        for form in forms:
            assert_close(form(x), expected, rtol=1e-4, atol=1e-4, check_stride=False)
    return graph


IMAGE = {0: "batch", 2: "height", 3: "width"}


def test_the_unet_of_the_examples(tmp_path, monkeypatch):
    examples = Path(__file__).parents[3] / "examples"
    monkeypatch.syspath_prepend(examples)
    model = runpy.run_path(str(examples / "unet.py"))["UNet"]((4, 8, 16, 16)).eval()
    shapes = [(3, 1, 8, 40), (1, 1, 96, 24), (2, 1, 16, 328)]
    graph = check(model, plait.randn(1, 1, 32, 32), IMAGE, map(plait.randn, shapes), tmp_path)
    with pytest.raises(RuntimeError, match=r"dimension 3 of 'x' to be from 8 to \d+ in steps of 8"):
        graph(plait.randn(1, 1, 32, 36))


def test_resnet18(tmp_path):
    shapes = [(1, 3, 1, 1), (3, 3, 33, 70), (2, 3, 97, 31)]
    model = models.resnet18(num_classes=5).eval()
    check(model, plait.randn(1, 3, 64, 64), IMAGE, map(plait.randn, shapes), tmp_path)


def test_a_transformer_with_a_table_of_positions(tmp_path):
    words, positions = nn.Embedding(11, 16), nn.Embedding(50, 16)
    layer = nn.TransformerEncoderLayer(16, 4, 32, batch_first=True).eval()

    def model(tokens):
        length = tokens.shape[1]
        mask = nn.Transformer.generate_square_subsequent_mask(length)
        return layer(words(tokens) + positions.weight[:length], mask)[:, -1]

    others = [plait.randint(11, shape) for shape in [(1, 1), (5, 50), (1, 13)]]
    graph = check(model, plait.randint(11, (2, 7)), ["batch", "length"], others, tmp_path)
    with pytest.raises(RuntimeError, match=r"from 1 to 50, but got shape \[1, 51\]"):
        graph(plait.zeros(1, 51, dtype=plait.int64))


@pytest.mark.parametrize(
    "source",
    [
        *("x.mean((2, 3))", "x.var(0, correction=0)", "x.std((0, 1, 3))", "x / x.shape[2] ** 0.5"),
        *("x.flatten(2).softmax(-1)", "x.cumsum(3)", "x.flip(2, 3)", "x.mT @ x"),
        *("x[:, :, 1:] - x[:, :, :-1]", "x[..., ::3]", "x[-1, :, -2]", "x.roll(1, 3)", "x.tril()"),
        *(
            "x + plait.arange(x.shape[3])",
            "x * plait.linspace(-1, 1, x.shape[3] + 1)[1:]",
            "x.amax(2)",
        ),
        *("plait.cat([x, x.sum(2, True)], 2)", "x.permute(0, 2, 3, 1).reshape(len(x), -1)"),
        *("F.pad(x, (0, -x.shape[3] % 7))", "F.pad(x, (1, 1, 1, 1), 'reflect')", "x.sort(3)[0]"),
        *("F.conv2d(x, w, stride=3, padding=2)", "F.conv_transpose2d(x, w, stride=2)"),
        *("F.max_pool2d(x, 3, 2, 1, ceil_mode=True)", "F.avg_pool2d(x, 2)", "F.group_norm(x, 2)"),
        *("F.adaptive_avg_pool2d(x, 1)", "x.amax((2, 3), keepdim=True)", "F.instance_norm(x)"),
        *("F.interpolate(x, scale_factor=2)", "F.interpolate(x, scale_factor=0.5, mode='bicubic')"),
        *("F.interpolate(x, (5, 6), mode='bilinear', align_corners=True)", "F.pixel_shuffle(x, 2)"),
        *(
            "F.interpolate(F.avg_pool2d(x, 2), x.shape[2:], mode='bilinear')",
            "x.gather(3, x.argsort())",
        ),
        *(
            "F.scaled_dot_product_attention(x, x, x, is_causal=True)",
            "F.layer_norm(x, x.shape[2:])",
        ),
        "x.clone().index_fill_(3, plait.arange(0, x.shape[3], 2), 1)",
        "F.interpolate(x, (64, 64))",
        "F.interpolate(x, (64, 7), mode='nearest-exact')",
        "F.pad(x, [2] * 4)[:, :, x.shape[2] // 2 :, x.shape[3] // 2 :][..., :3, :3] * 1",
        "F.pad(x, (0, -x.shape[3] % 7)).sin()[..., : x.shape[3]].reshape(len(x), -1)",
        "(y := x.clone(), y[:, 1:, :, ::2].zero_())[0]",
    ],
)
def test_each_kind_of_op(source, tmp_path):
    function = eval(f"lambda x: {source}", globals() | {"w": plait.randn(4, 4, 3, 3)})
    others = map(plait.randn, [(1, 4, 2, 3), (3, 4, 11, 300), (5, 4, 14, 28)])
    check(function, plait.randn(2, 4, 6, 9), IMAGE, others, tmp_path)


def test_a_recurrent_layer_takes_any_batch(tmp_path):
    lstm = nn.LSTM(3, 4, batch_first=True)
    others = [plait.randn(1, 5, 3), plait.randn(9, 5, 3)]
    check(lambda x: lstm(x)[0], plait.randn(2, 5, 3), {0: "batch"}, others, tmp_path)


def test_a_rounding_with_a_long_period(tmp_path):
    weight = plait.randn(2, 1, 400)
    others = [plait.randn(1, 1, length) for length in (400, 559, 560, 561, 16_079, 16_080)]
    function = lambda x: F.conv1d(x, weight, stride=160)  # noqa: E731
    check(function, plait.randn(1, 1, 2000), {-1: Dim.DYNAMIC}, others, tmp_path)


def test_results_are_differentiated_and_decomposed_at_any_size():
    model = small_net().eval()
    graph = plait.trace(model, batch()[0], dynamic_shapes={"input": {0: "batch"}})
    for size in (1, 9):
        x, weights = batch(size)[0], list(model.parameters())
        expected = plait.autograd.grad(model(x).sin().sum(), weights)
        for form in (graph, graph.decompose()):
            assert_close(plait.autograd.grad(form(x).sin().sum(), weights), expected)


def test_a_training_step():
    def train(traces):
        plait.manual_seed(0)
        model = small_net()
        optimizer = plait.optim.Adam(model.parameters(), eps=1e-3)
        step = training_step(model, optimizer)
        step(*batch())
        example = batch()
        if traces:
            step = plait.trace(step, *example, dynamic_shapes=[{0: "batch"}] * 2)
        return [step(*batch(size)) for size in (3, 1, 40, 3)], snapshot(model, optimizer)

    assert_close(train(True), train(False))


def test_dimensions_that_are_tied_to_each_other():
    n = Dim("n", min=2, max=9)
    graph = plait.trace(
        lambda pair, scale: pair["a"][::2] * pair["b"][1:] * scale,
        {"a": plait.ones(6), "b": plait.ones(4)},
        2,
        dynamic_shapes={"pair": {"a": [2 * n], "b": {0: n + 1}}},
    )
    assert graph({"a": plait.ones(4), "b": plait.arange(3.0)}).tolist() == [2, 4]
    for a, b, message in [
        (4, 4, "dimension 0 of 'pair.b' to be 3, as n is 2"),
        (20, 11, "from 4 to 18 in steps of 2"),
        ((), 3, "'pair.a' to have a dimension 0"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            graph({"a": plait.ones(a), "b": plait.ones(b)})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x * 2 if len(x) > 5000 else x * 3", "a number at mul goes from"),
        ("x.sin() if len(x) % 2 else x.cos()", "computes something else"),
        ("x.t() if len(x) == 1 else x", "at n=1"),
        ("x.flip(1) if len(x) == 4 else x * 1", "at n=4"),
        ("sum(row for row in x)", "runs other ops"),
        ("x * plait.tensor(len(x))", "constants|goes from"),
        ("x * 2 if 40 < len(x) < 48 else x * 3", "at n=47"),
        ("x * 2 if 600 < len(x) < 1500 else x * 3", "goes from"),
        ("x * (1 / (len(x) - 1) if len(x) > 1 else 1)", "at n=1 "),
        ("(x.clamp(-3, 3) if len(x) > 1 else x) * 2", "at n=1 "),
        ("(w.detach() if len(x) > 1 else w) * x + w", "at n=1 "),
        ("x[: int(len(x) * 0.7)] * 2", "no simple rule"),
        ("x[10:-10] * 2", "at n=19 its ops are not"),
        ("x.t() + plait.linspace(0, 1, len(x))", "at n=1 "),
        ("x[:100].sum(0)", "cannot follow"),
        ("(x, len(x))", "returns a Python value"),
        ("x.view(12)", "accept another n than 4, but at n=.* it fails.*view"),
    ],
)
def test_code_that_a_graph_cannot_follow(source, message):
    function = eval(f"lambda x: {source}", {"plait": plait, "w": plait.ones(3, requires_grad=True)})
    with pytest.raises(RuntimeError, match=message):
        plait.trace(function, plait.ones(4, 3), dynamic_shapes=[{0: "n"}])


@pytest.mark.parametrize(
    "condition", ["h * w > 2**20", "h == 1 and w > 100", "h % 32 == w % 32 == 0"]
)
def test_a_branch_on_two_sizes(condition):
    def function(x):
        return x * (2 if eval(condition, dict(zip("hw", x.shape, strict=True))) else 3)

    with pytest.raises(RuntimeError, match="cannot follow"):
        plait.trace(function, plait.ones(33, 47), dynamic_shapes=[dims("h", "w", max=2048)])


def test_a_bound_keeps_a_branch_out():
    graph = plait.trace(
        lambda x: x * 2 if 1 < len(x) <= 5000 else x * 3,
        plait.ones(4),
        dynamic_shapes=[[Dim("n", min=2, max=5000)]],
    )
    assert graph(plait.ones(5000)).eq(2).all()


def test_an_interrupt_ends_the_search():
    def function(x):
        if len(x) != 4:
            raise KeyboardInterrupt
        return x

    with pytest.raises(KeyboardInterrupt):
        plait.trace(function, plait.ones(4), dynamic_shapes=[["n"]])


@pytest.mark.parametrize(
    "shapes",
    [
        {"y": {0: "n"}},
        {"x": {2: "n"}},
        {"x": ["n"]},
        {"x": {0: 5}},
        {"x": "n"},
        {"k": {0: "n"}},
        [None],
    ],
)
def test_dynamic_shapes_that_do_not_fit(shapes):
    with pytest.raises(ValueError, match="trace: expected dynamic_shapes"):
        plait.trace(lambda x, k: x * k, plait.ones(4, 3), 2, dynamic_shapes=shapes)


def test_dynamic_axes_name_the_dimensions_of_the_file():
    model = plait.onnx.export(
        nn.Conv1d(2, 3, 2),
        plait.ones(1, 2, 9),
        input_names=["x"],
        output_names=["y"],
        dynamic_axes={"x": {0: "batch", 2: "time"}, "y": {2: "frames"}},
    )
    declared = [
        [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in (*model.graph.input, *model.graph.output)
    ]
    assert declared == [["batch", 2, "time"], ["batch", 3, "frames"]]
    assert in_onnx_runtime(model)(plait.ones(4, 2, 5)).shape == (4, 3, 4)
