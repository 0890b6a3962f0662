"""`detach`, `.data`, hooks and shared memory under the transforms, against loops and autograd."""

import pytest

import plait
from plait import func, vmap
from plait.autograd import forward_ad
from plait.testing import assert_close


def written_through_detach(w, x):
    y = w * 1
    y.detach().add_(x)
    return y * w


def written_through_data(w, x):
    y = w * 1
    y.data.mul_(x)
    return y * w


def detached_before_a_write(w, x):
    y = plait.zeros_like(w)
    constant = y.detach()
    y += x * w
    return constant * w + y


def detached_in_place(w, x):
    y = x * w
    y.detach_()
    return y * w


def straight_through(w, x):
    y = (x.round() - x * w).detach()
    y += x * w
    return y * y


def with_new_data(w, x):
    y = x * w
    y.data = y.data.round()
    return y * y


@pytest.mark.parametrize(
    "function",
    [
        written_through_detach,
        written_through_data,
        detached_before_a_write,
        detached_in_place,
        straight_through,
        with_new_data,
    ],
)
def test_detached_values_are_shared_and_their_derivatives_are_not(function):
    ws, xs = plait.tensor([1.3, 2.4], requires_grad=True), plait.tensor([0.7, 3.2, -1.0])
    looped = plait.stack([plait.stack([function(w, x) for x in xs]) for w in ws])
    (slopes,) = plait.autograd.grad(looped.sum(), ws)

    def by_w_then_x(ws):
        return vmap(vmap(function, (None, 0)), (0, None))(ws, xs)

    def by_x_then_w(ws):
        return vmap(vmap(function, (0, None)), (None, 0), 1)(ws, xs)

    for mapped in (by_w_then_x, by_x_then_w):
        assert_close(mapped(ws), looped)
        assert_close(plait.autograd.grad(mapped(ws).sum(), ws)[0], slopes)
        for transform in (func.jacrev, func.jacfwd):
            assert_close(transform(mapped)(ws).sum((0, 1)), slopes)
    for transform in (func.jacrev, func.jacfwd):
        each = vmap(vmap(transform(function), (None, 0)), (0, None))(ws, xs)
        assert_close(each.sum(1), slopes)


def test_training_within_a_dual_level_gives_the_weights_no_tangent():
    w = plait.ones(2, requires_grad=True)
    optimizer = plait.optim.Adam([w])
    with forward_ad.dual_level():
        (forward_ad.make_dual(plait.ones(2), plait.ones(2)) * w).sin().sum().backward()
        optimizer.step()
        assert forward_ad.unpack_dual(w).tangent is None


def test_tangents_that_are_handed_out_share_nothing():
    x, direction = plait.ones(3), plait.ones(3)
    tangents = func.jvp(lambda x: (x + 1, x + 2), (x,), (direction,))[1]
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, direction)
        direction.zero_()
        forward_ad.unpack_dual(dual.clone()).tangent.zero_()
        assert forward_ad.unpack_dual(dual).tangent.tolist() == [1] * 3
    tangents[0].mul_(5)
    assert [tangent.tolist() for tangent in tangents] == [[5] * 3, [1] * 3]


def test_a_hook_belongs_to_the_gradient_that_it_was_added_within():
    def function(x):
        x.register_hook(lambda grad: grad * 3)
        y = x * x
        y.register_hook(lambda grad: grad * 5)
        return (y * x).sum()

    x = plait.ones(1, requires_grad=True)
    gradient, value = func.grad_and_value(function)(x)
    assert gradient.item() == 3 * (1 + 5 * 2)
    assert plait.autograd.grad(value, x)[0].item() == 3


def test_writes_that_would_be_lost_are_refused():
    x = plait.ones(3)
    with pytest.raises(RuntimeError, match="leaf Variable"):
        func.grad(lambda y: y.mul_(2).sum())(x)
    with pytest.raises(RuntimeError, match="single memory location"):
        vmap(lambda row: row.mul_(2))(x.expand(2, 3))
    assert x.tolist() == [1] * 3


def test_inference_mode_stops_tangents():
    def function(x):
        with plait.inference_mode():
            constant = x * x
        return constant.clone() * x

    assert func.jacfwd(function)(plait.tensor(2.0)).item() == 4


class Noisy(plait.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.noise = plait.rand_like(x)
        return x * ctx.noise

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.noise


def test_a_function_of_shared_inputs_follows_randomness_and_keeps_tensors_in_its_context():
    w, x = plait.ones((), requires_grad=True), plait.zeros(4)
    with pytest.raises(RuntimeError, match="randomness"):
        vmap(lambda x: Noisy.apply(w) + x)(x)
    noise = vmap(lambda x: Noisy.apply(w) + x, randomness="different")(x)
    assert len(set(noise.tolist())) == 4
    assert_close(plait.autograd.grad(noise.sum(), w)[0], noise.sum())
    assert_close(*vmap(func.grad_and_value(Noisy.apply), randomness="different")(x + 1))


def test_looking_at_batched_tensors():
    shown = []
    vmap(lambda x: shown.append(str(x)) or x)(plait.arange(2))
    assert shown == ["batched(size=[], samples=\ntensor([0, 1]))"]
    bits = vmap(lambda x: x.view(plait.int32))(plait.ones(2, 1))
    assert bits.equal(plait.ones(2, 1).view(plait.int32))
    with (
        plait.autograd.set_detect_anomaly(True),
        pytest.warns(UserWarning, match="Sqrt"),
        pytest.raises(RuntimeError, match="returned nan"),
    ):
        vmap(func.grad(plait.sqrt))(plait.tensor([1.0, -1.0]))


def test_no_samples_give_gradients_of_zeros():
    layer = plait.nn.Linear(3, 2)
    vmap(lambda x: layer(x).log())(plait.zeros(0, 3)).sum().backward()
    assert layer.weight.grad.tolist() == [[0] * 3] * 2


def test_checkpointing_within_vmap_is_refused_at_once():
    with pytest.raises(NotImplementedError, match="around the transformed function"):
        vmap(lambda x: plait.utils.checkpoint.checkpoint(plait.sin, x, use_reentrant=False))(
            plait.ones(2, requires_grad=True)
        )


def test_a_write_that_a_custom_functions_view_would_miss_is_refused():
    class Same(plait.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.view_as(x)

    def function(a, b):
        y = b * 1
        Same.apply(y).add_(a)
        return y

    with pytest.raises(NotImplementedError, match="shares with its input"):
        vmap(vmap(function, (0, None)), (None, 0))(plait.ones(2), plait.ones(3))
    assert vmap(function)(plait.ones(2), plait.ones(2)).tolist() == [2, 2]
