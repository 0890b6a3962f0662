"""The same programs in plait.func and torch.func. The op table checks each op's rules."""

import collections
import gc
import itertools
import weakref

import pytest
import torch

import plait
from oracle import assert_same, random_array
from plait import func
from plait.demo._training import make_model
from plait.utils._pytree import tree_flatten
from transform_kit import TRANSFORMS
from twins import twins


def tensors(fw, *shapes):
    return [fw.tensor(random_array(shape, "float64", seed)) for seed, shape in enumerate(shapes)]


def agree(program, *shapes, tolerance=1e-9):
    """`program(fw, *tensors)` gives the same containers and values in both frameworks."""
    ours, theirs = (tree_flatten(program(fw, *tensors(fw, *shapes))) for fw in (plait, torch))
    assert ours[1] == theirs[1]
    assert_same(ours[0], theirs[0], tolerance)


def curved(fw):
    def function(x):
        y = x.sin() * x.roll(1, -1)
        y[..., 0] *= x[..., -1]
        return (y.softmax(-1) + x.cumsum(-1).tanh_()) ** 2

    return function


@pytest.mark.parametrize("names", [*itertools.product(TRANSFORMS, repeat=3)], ids="-".join)
def test_transforms_nest_in_any_order_beneath_autograd(names):
    def program(fw, x):
        function = curved(fw)
        for name in names:
            function = TRANSFORMS[name](fw, function)
        assert not function(x).requires_grad
        y = function(x.requires_grad_())
        return y, fw.autograd.grad(y.sum(), x)

    agree(program, (3,))


Pair = collections.namedtuple("Pair", "left right")


@pytest.mark.parametrize("name", ["jacrev", "jacfwd"])
@pytest.mark.parametrize("argnums", [0, 1, (0,), (1, 0)])
def test_jacobians_are_nested_as_results_and_arguments(name, argnums):
    def program(fw, a, b, c):
        def function(weights, x, scale=3):
            y = weights["w"] @ x + weights["more"][0]
            return {"y": Pair(y * scale, y.sum()), "x": x}, {"seen": y * 2}

        return getattr(fw.func, name)(function, argnums, has_aux=True)({"w": a, "more": [b]}, c)

    agree(program, (2, 3), (2,), (3,))


def test_grad_value_and_vjp_with_auxiliary_results():
    def program(fw, a, b):
        def loss(pair, unused):
            return (pair[0] * pair[1]).sum(), [pair[0].exp()]

        _, pull_back, aux = fw.func.vjp(lambda x, y: ((x * y, y), x), a, b, has_aux=True)
        return (
            fw.func.grad(loss, (0, -1), has_aux=True)((a, b), a),
            fw.func.grad_and_value(loss, has_aux=True)((a, b), None),
            pull_back((a, b)),
            pull_back((b, a)),
            aux,
        )

    agree(program, (3,), (3,))


@pytest.mark.parametrize("chunk_size", [None, 1, 3])
def test_vmap_takes_and_gives_any_dimension(chunk_size):
    def program(fw, a, b, c):
        def function(x, named, number, *, factor):
            return {"sum": (x + named["b"] @ named["c"]) * factor + number, "c": named["c"]}

        mapped = fw.vmap(function, (-1, {"b": 1, "c": None}, None), -1, chunk_size=chunk_size)
        return mapped(a, {"b": b, "c": c}, 2, factor=c[0]), fw.func.jacrev(
            fw.sin, chunk_size=chunk_size
        )(a)

    agree(program, (2, 4), (2, 4, 3), (3,))


def test_vmap_of_no_samples():
    result = plait.vmap(lambda x: (x @ x.T).softmax(0).sum(0))(plait.ones(0, 2, 3))
    assert result.shape == (0, 2)


def test_writes_under_vmap_reach_views_and_the_input():
    def function(x):
        made = plait.zeros(2, 3, dtype=x.dtype)
        row = made[1]
        made[:, 1:] += x[:2]
        x.mul_(2)
        return row + x

    (x,) = tensors(plait, (4, 3))
    looped = x.clone()
    assert plait.vmap(function)(x).equal(plait.stack([function(row) for row in looped]))
    assert x.equal(looped)


def test_an_inner_no_grad_stops_gradients_and_an_outer_one_only_its_own():
    def program(fw, x):
        def function(x):
            with fw.no_grad():
                constant = x * x
            return (constant * x + x.detach() * x).sum()

        with fw.no_grad():
            within = fw.func.grad(function)(x.requires_grad_())
        return within, within.requires_grad, fw.func.jvp(function, (x,), (x,))

    agree(program, (3,))


def demo_cnn(nn):
    layers = [nn.Conv2d(1, 32, 3, padding=1, bias=False), nn.BatchNorm2d(32)]
    more = [nn.Conv2d(32, 64, 3, padding=1, bias=False), nn.BatchNorm2d(64)]
    model = nn.Sequential(
        *(nn.Sequential(*layers), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Sequential(*more), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)),
    )
    return model.eval()


def test_per_sample_gradients_of_the_demo():
    models = twins(demo_cnn)
    assert str(models[plait]) == str(make_model())

    def program(fw, images):
        def loss(parameters, image, label):
            logits = fw.func.functional_call(models[fw], parameters, image[None])
            return fw.nn.functional.cross_entropy(logits / 100, label[None])

        parameters = {name: p.detach() for name, p in models[fw].named_parameters()}
        return fw.vmap(fw.func.grad(loss), (None, 0, 0))(parameters, images, fw.arange(3))

    agree(program, (3, 1, 28, 28))


def test_hessian_of_a_network():
    models = twins(lambda nn: nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2)))

    def program(fw, x):
        def loss(parameters):
            logits = fw.func.functional_call(models[fw], parameters, x)
            return fw.nn.functional.cross_entropy(logits, fw.arange(4) % 2)

        return fw.func.hessian(loss)(dict(models[fw].named_parameters()))

    agree(program, (4, 3))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda nn: nn.Conv1d(4, 8, 3, 2, 3, 2), (2, 4, 9)),
        (lambda nn: nn.Conv2d(4, 6, 2, groups=2, padding="same"), (2, 4, 5, 4)),
        (lambda nn: nn.Conv3d(2, 9, (1, 2, 3), (2, 1, 3)), (2, 2, 4, 3, 7)),
        (lambda nn: nn.ConvTranspose2d(8, 3, 3, 2, 1, 1), (2, 8, 3, 4)),
        (lambda nn: nn.Conv2d(32, 64, 3), (2, 32, 34, 34)),
        (lambda nn: nn.Sequential(nn.Conv2d(2, 4, 3), nn.GroupNorm(2, 4)), (2, 2, 5, 5)),
        (lambda nn: nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.LayerNorm(4)), (5, 4)),
    ],
)
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_an_ensemble_trains_each_model_for_itself(make, shape):
    models = twins(make)

    def program(fw, x):
        parameters, buffers = fw.func.stack_module_state([models[fw]] * 2)
        parameters = {
            name: (p.detach() * fw.ones_like(p).cumsum(0)) for name, p in parameters.items()
        }

        def loss(parameters, buffers, x):
            return fw.func.functional_call(models[fw], (parameters, buffers), x).sin().sum()

        each = fw.vmap(fw.func.grad(loss, (0, 2)), (0, 0, None))(parameters, buffers, x)
        return each, {name: value.double() for name, value in buffers.items()}

    agree(program, shape, tolerance=1e-8)


def test_functional_call_replaces_tied_weights_and_restores_them():
    model = plait.nn.Sequential(plait.nn.Linear(2, 2, False), plait.nn.Linear(2, 2, False))
    weight = model[1].weight = model[0].weight
    x, double = plait.ones(2), 2 * plait.eye(2)
    assert func.functional_call(model, {"1.weight": double}, x).tolist() == [4, 4]
    untied = func.functional_call(model, {"1.weight": double}, x, tie_weights=False)
    assert untied.equal(2 * model[0](x))
    with pytest.raises(ValueError, match="which are tied"):
        func.functional_call(model, {"0.weight": double, "1.weight": -double}, x)
    with pytest.raises(RuntimeError, match=r"Unexpected key\(s\): \['0.scale'\]"):
        func.functional_call(model, {"0.weight": double, "0.scale": x}, x, strict=True)
    with pytest.raises(RuntimeError, match="linear"):
        func.functional_call(model, {"0.weight": plait.ones(3, 3), "0.scale": x}, x)
    assert model[0].weight is model[1].weight is weight
    assert not hasattr(model[0], "scale")


def test_randomness():
    x = plait.ones(4, 50)

    def noisy(x):
        return plait.nn.functional.dropout(x) + plait.randperm(50) + plait.rand(50)

    with pytest.raises(RuntimeError, match="randomness"):
        plait.vmap(noisy)(x)
    for chunk_size in (None, 3):
        for randomness, count in (("same", 1), ("different", 4)):
            rows = plait.vmap(noisy, randomness=randomness, chunk_size=chunk_size)(x).tolist()
            assert len(set(map(tuple, rows))) == count


@pytest.mark.parametrize("randomness", ["same", "different"])
def test_the_gradient_of_attention_drops_what_its_forward_pass_dropped(randomness):
    def attend(value):
        key = plait.zeros(6, 2)
        return plait.nn.functional.scaled_dot_product_attention(
            key, key, value, dropout_p=0.5
        ).sum()

    value = plait.rand(3, 6, 1)
    grads, sums = plait.vmap(func.grad_and_value(attend), randomness=randomness)(value)
    # It is linear in the value.
    plait.testing.assert_close((grads * value).sum((1, 2)), sums)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transformed_function_compiles(name):
    function = TRANSFORMS[name](plait, TRANSFORMS["grad"](plait, curved(plait)))
    compiled = plait.compile(function, fullgraph=True)
    for x in tensors(plait, (3,), (3,), (3,)):
        plait.testing.assert_close(compiled(x), function(x))
        plait.testing.assert_close(plait.trace(function, x * 2)(x), function(x))
        within = TRANSFORMS[name](plait, plait.compile(curved(plait)))
        plait.testing.assert_close(within(x), TRANSFORMS[name](plait, curved(plait))(x))


def test_nothing_outlives_a_transform():
    seen = []

    def function(x):
        y = x.exp()
        seen.append(weakref.ref(y))
        return y.sum()

    gc.disable()
    try:
        func.hessian(function)(plait.ones(2))
        assert seen[0]() is None
    finally:
        gc.enable()


def test_a_batched_tensor_that_escapes_is_refused():
    escaped = []
    plait.vmap(lambda x: escaped.append(x * 2) or x)(plait.ones(2, 3))
    for use in (lambda x: x + 1, plait.Tensor.tolist, plait.Tensor.numpy):
        with pytest.raises(RuntimeError, match="only what it returned is valid"):
            use(escaped[0])


OUTSIDE = plait.zeros(3)


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (plait.vmap(lambda r: r * r.sum().item()), "has no item"),
        (plait.vmap(lambda r: r[r > 0]), "use where"),
        (plait.vmap(OUTSIDE.add_), "which all samples share"),
        (lambda x: plait.vmap(plait.add)(x, x.T), "same size .* got 2 and 3"),
        (lambda x: plait.vmap(plait.add, (0,))(x, x), r"follow the structure \(\*, \*\)"),
        (lambda x: plait.vmap(plait.add)(x, 1), "expected a Tensor where in_dims has 0"),
        (plait.vmap(plait.sin, 2), "in_dim in"),
        (plait.vmap(plait.sin, None), "at least one tensor"),
        (plait.vmap(plait.sin, 0, None), "out_dim cannot be None"),
        (lambda x: plait.vmap(plait.sin, randomness="all"), "randomness"),
        (func.grad(plait.sin), "floating-point scalar"),
        (lambda x: func.grad(plait.sum)(x.long()), "floating-point tensors"),
        (func.grad(plait.sum, 1), "argnums"),
        (func.grad(plait.sum, has_aux=True), r"tuple \(output, aux\)"),
        (func.grad(lambda y: y.sum().backward()), "use func.grad"),
        (lambda x: func.grad(plait.sum)(torch.ones(2)), "to be a Tensor"),
        (lambda x: func.vjp(plait.sin, x)[1](x.T), "cotangent of shape"),
        (lambda x: func.jvp(plait.sin, (x,), (x[0],)), "of one shape"),
        (lambda x: func.jvp(plait.ones_like, (x,), (x,), strict=True), "independent"),
    ],
)
def test_errors_say_what_to_do(call, match):
    x = plait.ones(2, 3)
    with pytest.raises((RuntimeError, ValueError), match=match):
        call(x)
    assert OUTSIDE.tolist() == [0, 0, 0]
    assert plait.is_grad_enabled()
    assert func.grad(plait.sum)(x).equal(x)
