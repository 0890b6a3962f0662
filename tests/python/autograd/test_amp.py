"""autocast and GradScaler."""

import pytest
import torch

import plait
from oracle import assert_same, packed, random_array
from snippets import evaluate, lines, names


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@lines("""
    F.linear(f(2, 3), f(4, 3), f(4))
    f(2, 3) @ h(3, 2)
    f(2, 3).double() @ f(3, 2).double()
    fw.mm(f(2, 3), h(3, 2))
    fw.mv(f(2, 3), f(3))
    fw.bmm(f(2, 2, 3), h(2, 3, 2))
    fw.addmm(f(2), f(2, 3), h(3, 2))
    fw.baddbmm(f(2), f(2, 2, 3), h(2, 3, 2))
    fw.addbmm(f(2), f(2, 2, 3), h(2, 3, 2))
    fw.einsum("bij,bjk->bik", f(2, 2, 3), h(2, 3, 2))
    fw.linalg.vecdot(f(2, 3), h(2, 3))
    F.conv1d(h(1, 2, 4), f(2, 2, 2), f(2))
    F.conv2d(f(1, 2, 4, 4), f(2, 2, 2, 2), f(2))
    F.conv_transpose2d(h(1, 2, 3, 3), f(2, 2, 2, 2), f(2))
    F.prelu(h(2, 3), f(3))
    F.scaled_dot_product_attention(f(1, 2, 3, 4), h(1, 2, 3, 4), f(1, 2, 3, 4), f(3, 3))
    F.layer_norm(h(2, 4), (4,), f(4), f(4))
    F.group_norm(h(2, 4, 3), 2, f(4), f(4))
    F.batch_norm(h(4, 3), None, None, f(3), f(3), True)
    F.softmax(h(2, 3), 1)
    F.cross_entropy(h(2, 3), T([0, 2]), f(3).detach().abs())
    F.nll_loss(h(2, 3), T([0, 2]))
    F.mse_loss(h(3), f(3))
    F.l1_loss(h(3), h(3))
    F.huber_loss(h(3), h(3))
    F.smooth_l1_loss(h(3), h(3))
    F.kl_div(h(2, 3), h(2, 3), reduction="sum", log_target=True)
    F.binary_cross_entropy(h(3).sigmoid(), T([0.0, 1, 1]))
    F.binary_cross_entropy_with_logits(h(3), T([0.0, 1, 1]))
    F.triplet_margin_loss(h(2, 3), h(2, 3), h(2, 3))
    F.avg_pool3d(h(1, 1, 2, 2, 2), 2)
    F.max_pool3d(h(1, 1, 2, 2, 2), 2)
    F.max_pool2d(h(1, 1, 2, 2), 2)
    F.pad(h(1, 2, 3), (1, 1), "reflect")
    F.pad(h(1, 2, 3), (1, 1))
    F.interpolate(f(1, 1, 2, 2), scale_factor=2, mode="bilinear")
    fw.cdist(h(2, 3), h(4, 3))
    fw.cat([h(2), f(2)])
    h(3, 2).index_copy(0, T([1]), f(1, 2))
    h(3).prod()
    h(3, 3).trace()
""")
def test_ops_take_pytorchs_precision(source, dtype):
    def run(fw):
        r, leaves = names(fw)["r"], []

        def f(*shape):
            leaves.append(r(*shape, dtype="float32").requires_grad_())
            return leaves[-1]

        with fw.autocast("cpu", getattr(fw, dtype)):
            result = evaluate(fw, source, f=f, h=lambda *shape: f(*shape).to(getattr(fw, dtype)))
        (result * r(*result.shape)).sum().backward()
        return result, [x.grad for x in leaves]

    assert_same(run(plait), run(torch), 5e-2 if dtype == "bfloat16" else 1e-2)


@lines("""
    fw.nn.TransformerEncoderLayer(8, 2, 16)(x)
    fw.nn.MultiheadAttention(8, 2)(x, x, x, attn_mask=fw.zeros(3, 3))[0]
    fw.nn.GRU(8, 4, 2)(x)[0]
    fw.nn.LSTMCell(8, 4)(x[0])[0]
""")
def test_layers_run_and_give_pytorchs_dtype(source):
    def run(fw):
        x = fw.ones(3, 2, 8, requires_grad=True)
        with fw.autocast("cpu"):
            result = evaluate(fw, source, x=x)
        result.sum().backward()
        return str(result.dtype).split(".")[1], str(x.grad.dtype).split(".")[1]

    assert run(plait) == run(torch)


@lines("""
    w.detach().mul_(2)
    w.data.mul_(2)
    w.data = w.data * 2
    w.data = w.data.t()
    w.detach().numpy()[:] = 7
    torch.from_dlpack(w.detach()).mul_(2)
    with plait.no_grad(): w.t_()
    w.grad = plait.ones_like(w); plait.optim.SGD([w], 1.0).step()
""")
def test_a_cached_cast_never_goes_stale(source):
    w = plait.tensor([[1.0, 2], [3, 4]], requires_grad=True)
    with plait.autocast("cpu"):
        before = plait.eye(2) @ w
        exec(source)
        assert (plait.eye(2) @ w).tolist() == w.tolist() != before.tolist()


def test_casts_are_reused_but_not_across_gradient_modes():
    def allocated():
        return plait.cpu.memory_stats()["allocated_bytes"]

    w, x = plait.ones(512, 512, requires_grad=True), plait.ones(1, 512, requires_grad=True)
    before = allocated()
    with plait.autocast("cpu"):
        with plait.no_grad():
            x @ w
        results = [x @ w for _ in range(8)]
        assert allocated() - before < w.nbytes
        sum(results).sum().backward()
    assert w.grad.dtype == plait.float32
    assert (w.grad == 8).all()


def test_state_nests_and_decorates():
    def program(fw):
        def state():
            return fw.is_autocast_enabled("cpu"), str(fw.get_autocast_dtype("cpu"))[-8:]

        seen = [state(), fw.autocast("cpu", fw.float16)(state)()]
        with fw.autocast("cpu", fw.float16):
            with fw.autocast("cpu", enabled=False):
                seen.append(state())
            seen += [state(), fw.is_autocast_enabled()]
        return [*seen, state()]

    assert program(plait) == program(torch)
    for arguments in (("cuda",), ("cpu", plait.float32)):
        with pytest.warns(UserWarning, match="Disabling"), plait.autocast(*arguments):
            assert (plait.eye(2) @ plait.eye(2)).dtype == plait.float32


@pytest.mark.parametrize("cast_inputs", [None, plait.float32])
def test_custom_fwd_and_bwd(cast_inputs):
    seen = []

    class Square(plait.autograd.Function):
        @staticmethod
        @plait.amp.custom_fwd(device_type="cpu", cast_inputs=cast_inputs)
        def forward(ctx, x):
            return x @ x

        @staticmethod
        @plait.amp.custom_bwd(device_type="cpu")
        def backward(ctx, g):
            seen.append(plait.is_autocast_enabled("cpu"))
            return g

    with plait.cpu.amp.autocast():
        y = Square.apply(plait.eye(2, dtype=plait.bfloat16, requires_grad=True))
    y.sum().backward()
    assert (y.dtype, seen) == (cast_inputs or plait.bfloat16, [cast_inputs is None])


def test_the_scaler_skips_backs_off_and_grows_as_pytorchs_does():
    def program(fw):
        w = fw.tensor(random_array((3, 3)), requires_grad=True)
        optimizer = fw.optim.SGD([w], 0.01)
        scaler = fw.amp.GradScaler("cpu", init_scale=2.0**17, growth_interval=3)
        scales = []
        for step in range(16):
            optimizer.zero_grad()
            with fw.autocast("cpu", fw.float16):
                loss = (fw.eye(3) @ w).float().square().sum()
            scaler.scale(loss).backward()
            if step % 2:
                scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
            scales.append(scaler.get_scale())
            state = scaler.state_dict()
            scaler = fw.amp.GradScaler("cpu")
            scaler.load_state_dict(state)
        return w, scales, state

    assert_same(program(plait), program(torch), 1e-3)


@pytest.mark.parametrize("bad", [None, float("inf"), -float("inf"), float("nan")])
@pytest.mark.parametrize(
    "arrange", [lambda x: x, packed, lambda x: x[..., ::2], plait.Tensor.double]
)
def test_unscaling_finds_every_value_that_is_not_finite(bad, arrange):
    grad = arrange(plait.full((3, 5, 70, 71), 3e38))
    if bad is not None:
        grad[-1, -1, -1, -1] = bad
    first = grad[0, 0, 0, 0].item()
    assert plait._C._unscale_gradients([plait.ones(0), grad, plait.ones(())], 0.25) == (bad is None)
    assert (grad[:2] == first / 4).all()


def test_scaler_misuse():
    w = plait.ones(1, requires_grad=True)
    optimizer, scaler = plait.optim.SGD([w], 1.0), plait.amp.GradScaler("cpu")
    scaler.scale(w.sum()).backward()
    scaler.unscale_(optimizer)
    with pytest.raises(RuntimeError, match="already been called"):
        scaler.unscale_(optimizer)
    scaler.step(optimizer)
    with pytest.raises(RuntimeError, match="already been called"):
        scaler.step(optimizer)
    with pytest.warns(UserWarning, match="Disabling"):
        disabled = plait.cuda.amp.GradScaler()
    disabled.step(optimizer)
    assert (w.item(), disabled.scale(w) is w, disabled.state_dict()) == (-1, True, {})


def test_cosine_similarity_is_not_rounded():
    x, y = plait.randn(2, 4, 512) * 20
    expected = plait.cosine_similarity(x, y)
    with plait.autocast("cpu", plait.float16):
        assert plait.cosine_similarity(x, y).equal(expected)
