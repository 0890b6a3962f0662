"""Parametrizations, pruning, and folding batch norms."""

import copy
import pickle

import numpy as np
import pytest
import torch
import torch.nn.utils.prune

import plait
from oracle import assert_same, compare_error, random_array, to_numpy
from plait import nn
from plait.nn.utils import parametrizations, parametrize, prune
from twins import twins


def load(ours, theirs):
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({k: plait.tensor(to_numpy(v)) for k, v in theirs.state_dict().items()})


def assert_train_alike(layers, shape):
    def run(fw):
        layer, x = layers[fw], fw.tensor(random_array(shape, "float64", 9))
        optimizer = fw.optim.SGD(layer.parameters(), lr=0.02)
        for _ in range(3):
            optimizer.zero_grad()
            results = [layer(x), layer(2 * x)]
            sum((y[0] if isinstance(y, tuple) else y).sin().sum() for y in results).backward()
            optimizer.step()
        return list(layer.state_dict().items())

    assert_same(run(plait), run(torch), 1e-9)


def functions(fw):
    class Symmetric(fw.nn.Module):
        def forward(self, x):
            return x.triu() + x.triu(1).T

        def right_inverse(self, x):
            return x.triu()

    class RankOne(fw.nn.Module):
        def forward(self, x, y):
            return x[:, None] * y

        def right_inverse(self, x):
            return x[:, 0], x[0] / x[0, 0]

    return {"symmetric": Symmetric(), "rank one": RankOne(), "tanh": fw.nn.Tanh()}


@pytest.mark.parametrize(
    "chain", [["symmetric"], ["tanh"], ["rank one"], ["rank one", "symmetric", "tanh"]], ids=str
)
def test_registering_training_and_removing(chain):
    layers = twins(lambda nn: nn.Linear(3, 3))
    weight = layers[plait].weight
    for fw, layer in layers.items():
        for name in chain:
            fw.nn.utils.parametrize.register_parametrization(layer, "weight", functions(fw)[name])
    ours, theirs = layers[plait], layers[torch]
    assert repr(ours) == repr(theirs)
    assert parametrize.is_parametrized(ours, "weight") and not parametrize.is_parametrized(
        ours, "bias"
    )
    assert parametrize.type_before_parametrizations(ours) is nn.Linear
    assert_train_alike(layers, (2, 3))
    value = random_array((3, 3), "float64", 5)
    if "tanh" in chain:
        with pytest.raises(RuntimeError, match="right_inverse.*Tanh"):
            ours.weight = plait.tensor(value)
    else:
        ours.weight, theirs.weight = plait.tensor(value), torch.tensor(value)
    twin = copy.deepcopy(ours)
    for fw, layer in layers.items():
        fw.nn.utils.parametrize.remove_parametrizations(layer, "weight")
    assert_same(list(ours.state_dict().items()), list(theirs.state_dict().items()))
    assert (type(ours), ours.weight is weight) == (nn.Linear, "rank one" not in chain)
    assert_same(twin.weight, theirs.weight)


def test_buffers_caching_and_transfer():
    norm, calls = nn.BatchNorm1d(2).eval(), []
    function = nn.Softplus()
    function.register_forward_hook(lambda *_: calls.append(1))
    parametrize.register_parametrization(norm, "running_var", function, unsafe=True)
    parametrize.register_parametrization(norm, "weight", nn.Tanh())
    assert "parametrizations.running_var.original" in dict(norm.named_buffers())
    assert (function.training, calls) == (False, [])
    with parametrize.cached():
        with parametrize.cached():
            first = norm.running_var
        assert norm.running_var is first
    assert (norm.running_var is first, calls) == (False, [1, 1])

    other = parametrize.transfer_parametrizations_and_params(norm, nn.BatchNorm1d(2))
    assert other.parametrizations.weight.original is norm.parametrizations.weight.original
    parametrize.remove_parametrizations(norm, "running_var", leave_parametrized=False)
    assert (norm.running_var.tolist(), norm.weight.tolist()) == ([1, 1], other.weight.tolist())
    assert other.running_var.tolist() == first.tolist()


def test_a_refused_parametrization_changes_nothing():
    layer = nn.Linear(3, 2)
    for name, function, message in [
        ("weight", nn.Flatten(0), "shape"),
        ("other", nn.Tanh(), "'other'"),
    ]:
        with pytest.raises(ValueError, match=message):
            parametrize.register_parametrization(layer, name, function)
    with pytest.raises(ValueError, match="has none"):
        parametrize.remove_parametrizations(layer, "weight")
    assert (type(layer), list(layer.state_dict())) == (nn.Linear, ["weight", "bias"])


LAYERS = {
    "linear": (lambda nn: nn.Linear(4, 3), "weight", (2, 4)),
    "bias": (lambda nn: nn.Linear(4, 3), "bias", (2, 4)),
    "transposed": (lambda nn: nn.ConvTranspose2d(2, 3, 2), "weight", (1, 2, 3, 3)),
    "recurrent": (lambda nn: nn.GRU(4, 3), "weight_hh_l0", (5, 2, 4)),
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("weight_norm", {}),
        ("weight_norm", {"dim": None}),
        ("spectral_norm", {"n_power_iterations": 2}),
    ],
    ids=str,
)
def test_norms(name, options, layer):
    make, tensor, shape = LAYERS[layer]
    layers = twins(make)
    for fw in layers:
        getattr(fw.nn.utils.parametrizations, name)(layers[fw], tensor, **options)
    if layer == "recurrent":
        # PyTorch reads such a weight several times in one call.
        layers[plait].parametrizations.eval(), layers[torch].parametrizations.eval()
    assert repr(layers[plait]) == repr(layers[torch])
    load(layers[plait], layers[torch])
    assert_train_alike(layers, shape)


def test_norms_begin_right_and_survive_pickling_and_compiling():
    plait.manual_seed(0)
    layer = parametrizations.spectral_norm(nn.Linear(40, 30)).eval()
    assert np.linalg.norm(to_numpy(layer.weight), 2) == pytest.approx(1, abs=0.05)
    older = nn.utils.weight_norm(nn.Linear(40, 30))
    layer = pickle.loads(pickle.dumps(parametrizations.weight_norm(nn.Linear(40, 30))))
    layer.load_state_dict(older.state_dict())
    x = plait.randn(8, 40)
    plait.testing.assert_close(plait.compile(layer, fullgraph=True)(x), older(x))


@pytest.mark.parametrize("trivialize", [True, False])
@pytest.mark.parametrize("kind", [None, "matrix_exp", "cayley", "householder"])
@pytest.mark.parametrize("sizes", [(4, 4), (3, 5), (5, 3)], ids=str)
def test_orthogonal(sizes, kind, trivialize):
    layers = twins(lambda nn: nn.Linear(*sizes))
    for fw in layers:
        fw.nn.utils.parametrizations.orthogonal(
            layers[fw], "weight", kind, use_trivialization=trivialize
        )
    assert_same(layers[plait].weight, layers[torch].weight)
    load(layers[plait], layers[torch])
    assert_train_alike(layers, (2, sizes[0]))
    assert np.linalg.svd(to_numpy(layers[plait].weight), compute_uv=False) == pytest.approx(1)
    if trivialize or kind == "householder":
        for value in (plait.eye(*sizes[::-1]).double(), -layers[plait].weight.detach().flip(0)):
            layers[plait].weight = value
            plait.testing.assert_close(layers[plait].weight, value)


@pytest.mark.parametrize("kind", [None, "cayley"])
def test_complex_weights(kind):
    def run(fw):
        def layer():
            result = fw.nn.Module()
            result.weight = fw.nn.Parameter(
                fw.view_as_complex(fw.tensor(random_array((3, 5, 2), "float64")))
            )
            return result

        unitary = fw.nn.utils.parametrizations.orthogonal(layer(), "weight", kind)
        first = unitary.weight
        first.real.sin().sum().backward()
        fw.optim.SGD(unitary.parameters(), lr=0.1).step()
        normed = fw.nn.utils.parametrizations.spectral_norm(layer(), n_power_iterations=200)
        return [fw.view_as_real(x.resolve_conj()) for x in (first, unitary.weight, normed.weight)]

    assert_same(run(plait), run(torch), 1e-8)


def test_orthogonal_batches_stay_so_under_weight_decay():
    layer = parametrizations.orthogonal(nn.Conv1d(5, 2, 3))
    layer(plait.randn(1, 5, 4)).sum().backward()
    plait.optim.AdamW(layer.parameters(), lr=0.1).step()
    plait.testing.assert_close(layer.weight.mT @ layer.weight, plait.eye(3).expand(2, 3, 3))


def scores(fw):
    return fw.tensor(random_array((6, 4, 3), "float64", 7))


PRUNINGS = {
    "identity": lambda fw, layer: fw.nn.utils.prune.identity(layer, "weight"),
    "l1": lambda fw, layer: fw.nn.utils.prune.l1_unstructured(layer, "weight", 0.3),
    "scored": lambda fw, layer: fw.nn.utils.prune.l1_unstructured(layer, "weight", 5, scores(fw)),
    "rows": lambda fw, layer: fw.nn.utils.prune.ln_structured(layer, "weight", 0.4, 2, 0),
    "columns": lambda fw, layer: fw.nn.utils.prune.ln_structured(layer, "weight", 1, np.inf, -2),
    "mask": lambda fw, layer: fw.nn.utils.prune.custom_from_mask(layer, "weight", scores(fw) > -1),
    "global": lambda fw, layer: fw.nn.utils.prune.global_unstructured(
        [(layer, "weight"), (layer, "bias")], fw.nn.utils.prune.L1Unstructured, amount=0.25
    ),
}


@pytest.mark.parametrize("second", PRUNINGS)
@pytest.mark.parametrize("first", ["l1", "rows", "mask", "global"])
def test_pruning_twice_training_and_removing(first, second):
    layers = twins(lambda nn: nn.Conv1d(4, 6, 3))
    ours, theirs, weight = layers[plait], layers[torch], layers[plait].weight
    assert not prune.is_pruned(ours)
    for fw, layer in layers.items():
        PRUNINGS[first](fw, layer), PRUNINGS[second](fw, layer)
    assert prune.is_pruned(nn.Sequential(ours))
    assert_same(ours.weight, theirs.weight)
    assert_train_alike(layers, (2, 4, 5))
    prune.remove(ours, "weight"), torch.nn.utils.prune.remove(theirs, "weight")
    assert_same(list(ours.state_dict().items()), list(theirs.state_dict().items()))
    assert ours.weight is weight


def test_random_pruning_is_exact_in_number_and_even():
    plait.manual_seed(0)
    layer = prune.random_structured(nn.Linear(10, 8), "weight", 0.3, dim=1)
    assert sorted(layer.weight_mask.sum(0).tolist()) == [0] * 3 + [8] * 7
    assert prune.random_unstructured(layer, "weight", 0.5).weight_mask.sum() == 28
    kept = sum(prune.RandomUnstructured(1).prune(plait.ones(4)) for _ in range(400))
    assert (kept - 300).abs().max() < 35


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda p, m: p.l1_unstructured(m, "weight", 1.5), "share"),
        (lambda p, m: p.l1_unstructured(m, "weight", 7), "at most 6"),
        (lambda p, m: p.random_unstructured(m, "weight", "1"), "int or a float"),
        (lambda p, m: p.ln_structured(m, "bias", 1, 2, 0), "2 dimensions"),
        (lambda p, m: p.random_structured(m, "weight", 1, 2), "dim"),
        (lambda p, m: p.remove(m, "weight"), "to be pruned"),
        (
            lambda p, m: p.global_unstructured([(m, "weight")], p.RandomStructured, amount=1),
            "unstructured",
        ),
    ],
)
def test_a_refused_pruning_changes_nothing(mistake, message):
    layers = twins(lambda nn: nn.Linear(3, 2))
    compare_error(lambda fw: mistake(fw.nn.utils.prune, layers[fw]), message)
    assert list(layers[plait].state_dict()) == ["weight", "bias"]


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda nn: nn.Linear(4, 6), (3, 4)),
        (lambda nn: nn.Linear(4, 6, bias=False), (3, 4)),
        (lambda nn: nn.Conv1d(4, 6, 2, groups=2, bias=False), (3, 4, 5)),
        (lambda nn: nn.ConvTranspose1d(4, 6, 2), (3, 4, 5)),
        (lambda nn: nn.ConvTranspose1d(4, 6, 2, groups=2), (3, 4, 5)),
    ],
)
def test_a_folded_norm_computes_the_same(make, shape, affine):
    models = twins(lambda nn: nn.Sequential(make(nn), nn.BatchNorm1d(6, affine=affine)))
    x = random_array(shape, "float64")
    for fw, model in models.items():
        model(fw.tensor(x))
    layer, norm = models[plait]
    kind = "linear" if isinstance(layer, nn.Linear) else "conv"
    fuse = getattr(nn.utils, f"fuse_{kind}_bn_eval")
    with pytest.raises(AssertionError, match="eval mode"):
        fuse(layer, norm)
    fused, expected = fuse(layer.eval(), norm.eval()), models[torch].eval()(torch.tensor(x))
    assert_same([fused(plait.tensor(x)), models[plait](plait.tensor(x))], [expected] * 2)
    statistics = (norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)
    flag = [layer.transposed] if kind == "conv" else []
    parts = getattr(nn.utils, f"fuse_{kind}_bn_weights")(
        layer.weight, layer.bias, *statistics, *flag
    )
    plait.testing.assert_close(parts, (fused.weight, fused.bias))


def test_skip_init_draws_no_numbers():
    state = plait.get_rng_state()
    layer = nn.utils.skip_init(nn.Linear, 3, 2, dtype=plait.float64)
    assert (layer.weight.shape, layer.weight.device.type, layer.bias.dtype) == (
        (2, 3),
        "cpu",
        plait.float64,
    )
    assert plait.equal(state, plait.get_rng_state())


@pytest.mark.parametrize("adds", [0, 1])
@pytest.mark.parametrize("removes", [0, 1])
def test_a_compiled_module_and_its_original_change_together(adds, removes):
    layer, x = nn.Linear(3, 3), plait.ones(3)
    both, expected = (layer, plait.compile(layer)), layer(x)
    for change in (
        lambda: parametrizations.weight_norm(both[adds]),
        lambda: parametrize.remove_parametrizations(both[removes], "weight"),
    ):
        change()
        for module in (*both, copy.deepcopy(both[1])):
            assert plait.allclose(module(x), expected, atol=1e-6)
            assert plait.equal(module.weight, layer.weight)
    assert type(layer) is nn.Linear


def test_a_compiled_lazy_layer_becomes_the_plain_one():
    compiled = plait.compile(nn.LazyLinear(2))
    compiled(plait.ones(3))
    assert compiled.in_features == 3
    assert not isinstance(compiled, nn.LazyLinear)


@pytest.mark.parametrize("dtype", [plait.float32, plait.complex64])
def test_a_pruned_layer_is_traced(dtype):
    layer, x = nn.Linear(3, 4, dtype=dtype), plait.ones(3, dtype=dtype)
    prune.l1_unstructured(layer, "weight", 0.5)
    expected = layer(x)
    weight, kept = layer.weight, []
    layer.register_forward_hook(lambda _, inputs, result: kept.append(result * result))
    graph = plait.trace(layer, x)
    assert plait.allclose(graph(x), expected)
    assert layer.weight is weight
    with pytest.raises(RuntimeError, match="computes none"):
        kept[0].tolist()
