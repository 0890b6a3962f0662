"""Static graphs: building, running, inspecting, optimizing and saving them."""

import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import plait
from graph_kit import batch, randn, small_net, snapshot, training_step
from plait import nn
from plait.nn import functional as F
from plait.testing import assert_close

STORED = Path(__file__).parents[2] / "data/graph1.safetensors"


def kernels(graph):
    return re.findall(r"# (\S+)", str(graph))


def test_tracing_a_step_runs_nothing():
    def build():
        plait.manual_seed(0)
        model = small_net()
        return model, plait.optim.SGD(model.parameters(), 0.1, momentum=0.9)

    model, optimizer = build()
    before, state = snapshot(model), plait.get_rng_state()
    examples = plait.empty(5, 2, 6, 6, device="meta").double(), plait.empty(5, device="meta").long()
    graph = plait.trace(training_step(model, optimizer), *examples)
    assert_close((snapshot(model), plait.get_rng_state()), (before, state), rtol=0, atol=0)

    def train(step, model, optimizer):
        plait.manual_seed(1)
        losses = []
        for rate in (0.1, 0.3, 0.05):
            optimizer.param_groups[0]["lr"] = rate
            losses.append(step(*batch()))
        return losses, snapshot(model, optimizer)

    twin = build()
    assert_close(train(graph, model, optimizer), train(training_step(*twin), *twin))


def test_a_model_on_the_meta_device_larger_than_memory():
    with plait.device("meta"):
        model = nn.Sequential(nn.Linear(10**6, 10**6), nn.ReLU(), nn.Linear(10**6, 1))
        x = plait.empty(10**5, 10**6)
    graph = plait.trace(model, x)
    assert (graph.kernel_count, graph.planned_bytes) == (2, 4 * 10**11)
    assert graph(x).shape == (10**5, 1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x @ x,
        lambda x: x.sum(5),
        lambda x: x.view(4),
        lambda x: x & x,
        lambda x: F.layer_norm(x, (2,)),
        lambda x: F.dropout(x, 2),
        lambda x: plait.scatter_rows(x, x, x),
        lambda x: x.no_such_method(),
    ],
)
def test_errors_are_those_of_eager(function):
    with pytest.raises(Exception, match=r"\w") as eager:
        function(randn(2, 3))
    with pytest.raises(eager.type, match=re.escape(str(eager.value))):
        plait.trace(function, randn(2, 3).to("meta"))


def test_values_cannot_be_read_even_if_the_function_catches_that():
    total = plait.zeros(())

    def function(x):
        try:
            x.sum().item()
        except RuntimeError:
            total.add_(1)

    with pytest.raises(RuntimeError, match=r"trace: the function reads a tensor's values.*line"):
        plait.trace(function, randn(2))
    assert total.item() == 0


def test_state_is_not_left_without_values():
    class Keeping(nn.Module):
        def forward(self, x):
            self.hidden = self.last = self.hidden + x
            return self.hidden

    module = Keeping()
    module.hidden = hidden = randn(2)
    plait.trace(module, randn(2))
    assert module.hidden is hidden
    with pytest.raises(RuntimeError, match=r"kept from plait\.trace"):
        module.last + 1

    state = {}
    with pytest.raises(RuntimeError, match="call it once before tracing it"):
        plait.trace(lambda x: state.setdefault("sum", plait.zeros(2)).add_(x) * 1, plait.ones(2))


def test_inputs_by_position_or_name_and_chosen_outputs():
    count = plait.zeros(())

    def function(x, extra, scale=1):
        count.add_(1)
        return {"sum": x + extra["y"] * scale, "product": x @ x, "same": x}

    graph = plait.trace(function, randn(2, 2), {"y": randn(2)}, scale=3)
    assert graph.input_names == ["x", "extra.y"]
    assert graph.output_names == ["sum", "product", "same"]
    x, y = randn(2, 2).t(), randn(4)[::2]
    expected = {"sum": x + y * 3, "product": x @ x, "same": x}
    assert_close([graph(x, {"y": y}), graph(extra={"y": y}, x=x, scale=3)], [expected] * 2)
    assert_close(graph(x, {"y": y}, outputs=["product", 0]), (x @ x, x + y * 3))
    with plait.profiler.profile() as profile:
        assert_close(graph(x, {"y": y}, outputs="sum"), x + y * 3)
    assert not [event for event in profile.events() if "matmul" in event.name]
    assert count.item() == 4

    for call, error, message in [
        (lambda: graph(x), TypeError, r"expected the inputs \['x', 'extra.y'\]"),
        (lambda: graph(x, {"y": y}, x=x), TypeError, "twice"),
        (lambda: graph(1, {"y": y}), TypeError, "expected a tensor as 'x'"),
        (lambda: graph(x, {"y": y}, scale=4), ValueError, "'scale' to be 3"),
        (lambda: graph(x, {"y": y}, outputs="other"), ValueError, "one of the outputs"),
        (lambda: graph(x, {"y": y}, outputs=3), IndexError, "one of 3 outputs"),
        (lambda: graph(x[:1], {"y": y}), RuntimeError, r"'x' to be .* \[2, 2\].* \[1, 2\]"),
        (lambda: graph(x.float(), {"y": y}), RuntimeError, "float64.*float32"),
        (lambda: graph(x.clone().requires_grad_(), {"y": y}), RuntimeError, "require no gradient"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_a_written_input_may_have_other_strides_but_no_other_overlaps():
    graph = plait.trace(lambda a, b: a.add_(b)[0], randn(3, 3), randn(3, 3))
    a, b = randn(3, 3).t(), randn(3, 3)
    expected = a + b
    assert_close((graph(a, b), a), (expected[0], expected))
    for arguments in [(a, a.t()), (a[0].expand(3, 3), b)]:
        with pytest.raises(RuntimeError, match="written"):
            graph(*arguments)


def test_printing():
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU())
    graph = plait.trace(lambda x: (model(x) * 2).sum(1), plait.empty(5, 3))
    assert str(graph) == (
        "graph:\n"
        "  input x: float32[5, 3]\n"
        "  input model.0.weight: float32[4, 3]\n"
        "  input model.0.bias: float32[4]\n"
        "  %0: float32[5, 4] = matmul(x, model.0.weight, model.0.bias, transpose_a=false, "
        "transpose_b=true)  # matmul\n"
        "  %1: float32[5, 1] = sum(max(%0, 0) * 2)  # relu+mul+sum\n"
        "  return %1"
    )
    dot = plait.trace(lambda d: d['a"b\\'] + 1, {'a"b\\': randn(2)}).dot()
    assert dot.startswith("digraph plait {")
    assert r'[label="d.a\"b\\: float64[2]", shape=ellipse]' in dot
    assert len(re.findall(" -> ", dot)) == 2


def test_the_passes():
    w, kernel = randn(8, 8), randn(4, 4, 3, 3)

    def count(function, *shape):
        x = randn(*shape or (8, 8))
        graph = plait.trace(function, x)
        assert_close(graph(x), function(x))
        assert len(kernels(graph)) == graph.kernel_count
        return graph.kernel_count

    assert count(lambda x: (x.cumsum(0), x + 1)[1]) == 1  # dead code
    assert count(lambda x: x.cumsum(0) + x.cumsum(0)) == 2  # a common subexpression
    assert count(lambda x: x + plait.ones(8, 8).tril().cumsum(0).double()) == 1  # constants
    assert count(lambda x: ((x * 2).t().relu() + x).flatten().tanh_()) <= 2
    assert count(lambda x: ((x * 2).relu() + x).flatten().tanh_()) == 1
    assert count(lambda x: (x.sin() * x).sum(0)) == 1
    assert count(lambda x: F.gelu(x @ w) + x) == 1
    assert count(lambda x: F.conv2d(x, kernel, padding=1).relu() + x, 2, 4, 5, 5) == 1
    assert count(lambda x: (x * 2).stop_fuse() + 1) == 2
    assert count(lambda x: (x @ w).stop_fuse().relu()) == 2


def test_a_write_between_two_equal_ops_keeps_them_apart():
    def function(x):
        before = x.cumsum(0)
        x.add_(1)
        return before + x.cumsum(0)

    x = randn(4)
    assert_close(plait.trace(function, x)(x.clone()), function(x))


def test_memory_is_reused():
    def function(x):
        for _ in range(1000):
            x = (x.flip(0) + 1).stop_fuse().tanh().stop_fuse()
        return x.sum()

    x = randn(1024)
    graph = plait.trace(function, x)
    assert graph.planned_bytes <= 5 * x.nbytes
    assert_close(graph(x), function(x))


def test_channels_stay_last_through_a_graph():
    first, second = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 3)
    x = plait.randn(2, 3, 9, 9)
    result = plait.trace(lambda x: second(first(x).relu()).tanh(), x)(x)
    assert (result.format, result.is_contiguous()) == ("NHWC", True)
    assert_close(result.view(2, -1), second(first(x).relu()).tanh().view(2, -1))


def test_decomposing_leaves_only_primitives_in_gradients_too():
    model = small_net().eval()

    def gradients(x, y):
        return plait.autograd.grad(F.cross_entropy(model(x), y), list(model.parameters()))

    x, y = batch()
    graph = plait.trace(gradients, x, y)
    structured = r"= (convolution|matmul|max_pool|softmax|nll_loss|batch_norm)\w*\("
    assert len(re.findall(structured, str(graph))) > 10
    assert not re.findall(structured, str(graph.decompose()))
    assert_close(graph.decompose()(x, y), gradients(x, y))


def test_a_saved_step_goes_on_training(tmp_path):
    model = small_net().to(memory_format=plait.channels_last)
    step = training_step(model, plait.optim.AdamW(model.parameters(), eps=1e-3))
    step(*batch())
    graph = plait.trace(lambda x, y: {"loss": [step(x, y), 1.5], "x": x}, *batch())
    graph.save(tmp_path / "step.safetensors")
    loaded = plait.Graph.load(tmp_path / "step.safetensors")
    loaded.save(tmp_path / "again.safetensors")

    def losses(function):
        plait.manual_seed(0)
        return [function(*batch()) for _ in range(3)]

    expected = losses(graph)
    assert_close(
        [losses(loaded), losses(plait.Graph.load(tmp_path / "again.safetensors"))], [expected] * 2
    )
    assert str(loaded).count("#") == graph.kernel_count


def stored_function(x, index):
    """Uses each enum that a file holds."""
    weight = plait.arange(36.0).view(2, 2, 3, 3).cos()
    y = F.pad(F.conv2d(x, weight), (1, 1, 1, 1), "replicate").relu()
    y = F.interpolate(y, scale_factor=2, mode="bicubic").flatten(1).cumprod(0)
    return y.scatter_reduce(1, index, y * 2, "amin").median(1).values, y.amax(1)


def test_a_graph_of_format_version_1_still_runs():
    x, index = plait.arange(100.0).view(2, 2, 5, 5).sin(), plait.tensor([[0, 0], [1, 3]])
    assert_close(
        plait.Graph.load(STORED)(x, index=index), stored_function(x, index), rtol=1e-5, atol=1e-5
    )


def stored_dynamic_function(x):
    """Uses each kind of formula, and a real number."""
    return F.max_pool2d(x, 2).flatten(1).mean(1) + x[-1, 0, -2, 1]


def test_a_graph_of_format_version_2_still_runs():
    graph, x = plait.Graph.load(STORED.with_stem("graph2")), plait.randn(3, 1, 7, 10)
    assert_close(graph(x), stored_dynamic_function(x))


def test_a_result_has_no_gradient_of_a_gradient():
    w = randn(3, requires_grad=True)
    graph = plait.trace(lambda x: (x * w).exp(), randn(3))
    with pytest.raises(NotImplementedError, match="create_graph=True"):
        plait.autograd.grad(graph(randn(3)).sum(), w, create_graph=True)


@pytest.mark.parametrize("draw", [random.random, np.random.rand])
def test_numbers_that_python_draws_are_refused(draw):
    with pytest.raises(RuntimeError, match="draws random numbers from Python or NumPy"):
        plait.trace(lambda x: x * draw(), randn(3))


def test_files_that_hold_no_graph(tmp_path):
    path = tmp_path / "graph.safetensors"

    def refused(message):
        with pytest.raises(RuntimeError, match=f"graph.safetensors.*{message}"):
            plait.Graph.load(path)

    plait.save({"weight": randn(2)}, path)
    refused("expected a file from Graph.save")
    plait.save(plait.load(STORED) | {"plait.graph": 3}, path)
    refused("version 1 or 2, but got 3")
    damaged = plait.load(STORED)
    damaged["nodes"][-1]["outputs"][0][4] = 10**6
    plait.save(damaged, path)
    refused("malformed")
    shutil.copy(STORED, path)
    path.write_bytes(path.read_bytes()[:-9])
    refused("")
    with pytest.raises(FileNotFoundError):
        plait.Graph.load(tmp_path / "missing")


def test_trace_of_a_matrix_is_still_its_diagonal_sum():
    assert plait.trace(plait.eye(3)).item() == plait.trace(input=plait.eye(3)).item() == 3
    with pytest.raises(TypeError, match="a function, a module or a matrix"):
        plait.trace(3)


def test_a_step_whose_optimizer_state_was_replaced_is_refused():
    model = small_net()
    optimizer = plait.optim.Adam(model.parameters())
    step = training_step(model, optimizer)
    step(*batch())
    graph = plait.trace(step, *batch())
    graph(*batch())
    optimizer.load_state_dict(optimizer.state_dict())
    with pytest.raises(RuntimeError, match="trace the step again"):
        graph(*batch())


@pytest.mark.parametrize("was_trained", [True, False])
def test_a_step_notices_that_a_weight_was_frozen_or_thawed(was_trained):
    model = small_net()
    weight = next(model.parameters()).requires_grad_(was_trained)
    graph = plait.trace(training_step(model, plait.optim.SGD(model.parameters(), 0.1)), *batch())
    weight.requires_grad_(not was_trained)
    with pytest.raises(RuntimeError, match=f"requires_grad={was_trained}.*trace the function"):
        graph(*batch())
    weight.requires_grad_(was_trained)
    assert graph(*batch()).isfinite()


def test_a_forward_pass_never_leaves_out_a_gradient():
    layer, x = nn.Linear(2, 2), plait.ones(3, 2)
    layer.bias.requires_grad_(False)
    graph = plait.trace(layer, x)
    layer.weight.requires_grad_(False)
    layer.bias.requires_grad_(True)
    with pytest.raises(RuntimeError, match="requires_grad=False"):
        graph(x)
    with plait.no_grad():
        assert_close(graph(x), layer(x))

    graph = plait.trace(layer.requires_grad_(), x)
    layer.weight.requires_grad_(False)
    graph(x).sum().backward()
    assert (layer.weight.grad, layer.bias.grad.tolist()) == (None, [3, 3])
