"""Layers that learn their sizes, and `Module.compile`."""

import copy
import pickle

import pytest
import torch

import plait
from graph_kit import graph_runs
from oracle import assert_same, random_array, to_numpy
from plait import nn

LAYERS = [
    ("Linear", (3,), {}, (2, 5, 4)),
    ("Linear", (3, False), {}, (4,)),
    *((f"Conv{n}d", (6, 2), {"groups": 2}, (3, 4, *[5] * n)) for n in (1, 2, 3)),
    ("Conv2d", (6, 3), {"padding": "same", "padding_mode": "circular"}, (4, 5, 5)),
    *(
        (f"ConvTranspose{n}d", (6, 2, 2), {"groups": 2, "output_padding": 1}, (3, 4, *[2] * n))
        for n in (1, 2, 3)
    ),
    *(
        (f"{kind}Norm{n}d", (), {}, (3, 4, *[2] * n))
        for kind in ("Batch", "Instance")
        for n in (1, 2, 3)
    ),
    ("BatchNorm1d", (), {"affine": False}, (3, 4)),
]


@pytest.mark.parametrize(("name", "args", "options", "shape"), LAYERS)
def test_layers_become_their_ordinary_kind(name, args, options, shape):
    ours, theirs = (
        getattr(fw.nn, f"Lazy{name}")(*args, **options).double() for fw in (plait, torch)
    )
    assert (repr(ours), list(ours.state_dict())) == (repr(theirs), list(theirs.state_dict()))
    loaded, before = copy.deepcopy(ours), list(ours.parameters())
    x = random_array(shape, "float64")
    plait.manual_seed(1)
    ours(plait.tensor(x)), theirs(torch.tensor(x))
    assert (type(ours), repr(ours)) == (getattr(nn, name), repr(theirs))
    assert all(
        a is b and type(a) is nn.Parameter for a, b in zip(before, ours.parameters(), strict=True)
    )
    plait.manual_seed(1)
    ordinary_options = {"affine": True, **options} if "Norm" in name else options
    ordinary = getattr(nn, name)(4, *args, **ordinary_options, dtype=plait.float64)
    plait.testing.assert_close(list(ours.parameters()), list(ordinary.parameters()))
    assert vars(ours).keys() == vars(ordinary).keys()

    loaded.load_state_dict({k: plait.tensor(to_numpy(v)) for k, v in theirs.state_dict().items()})
    assert_same(loaded(plait.tensor(x)), theirs(torch.tensor(x)))
    assert repr(loaded) == repr(theirs)


@pytest.mark.parametrize("wrap", [lambda model: model, plait.compile])
def test_an_optimizer_may_come_before_the_first_input(wrap):
    model = nn.Sequential(nn.LazyConv1d(4, 2), nn.LazyBatchNorm1d(), nn.Flatten(), nn.LazyLinear(1))
    model = pickle.loads(pickle.dumps(model))
    optimizer, x, losses = plait.optim.Adam(model.parameters(), 0.05), plait.randn(8, 30, 6), []
    for _ in range(20):
        optimizer.zero_grad()
        losses.append((wrap(model)(x) - 1).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 4


def test_loading_is_all_or_nothing_and_parts_are_kept():
    layer = nn.LazyLinear(2)
    layer.load_state_dict(nn.LazyLinear(2).state_dict())
    with pytest.raises(RuntimeError, match="Missing"):
        layer.load_state_dict({"bias": plait.ones(2)})
    assert nn.parameter.is_lazy(layer.bias)
    layer.load_state_dict({"bias": plait.ones(2)}, strict=False)
    layer(plait.ones(3))
    assert layer.bias.tolist() == [1, 1]
    assert 0 < layer.weight.abs().max() <= 3**-0.5
    with pytest.raises(RuntimeError, match="size mismatch"):
        layer.load_state_dict(nn.LazyLinear(2).state_dict())

    other = nn.LazyLinear(2)
    other.load_state_dict(layer.state_dict(), assign=True)
    with pytest.raises(RuntimeError, match="fits the loaded weight"):
        other(plait.ones(4))
    assert other(plait.ones(3)).tolist() == layer(plait.ones(3)).tolist()


def test_a_lazy_layer_of_ones_own():
    class Scale(nn.modules.lazy.LazyModuleMixin, nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.UninitializedParameter(dtype=plait.float64)
            self.seen = nn.UninitializedBuffer(persistent=False)

        def initialize_parameters(self, x, *, gain):
            self.gain.materialize(x.shape)
            self.seen.materialize((), dtype=plait.int64)
            nn.init.constant_(self.gain, gain)

        def forward(self, x, *, gain):
            return self.gain * x

    layer = Scale()
    assert layer.has_uninitialized_params()
    assert layer(plait.ones(2), gain=3).tolist() == layer(plait.ones(2), gain=4).tolist() == [3, 3]
    assert (layer.gain.dtype, layer.seen.dtype, list(layer.state_dict())) == (
        plait.float64,
        plait.int64,
        ["gain"],
    )


def test_mistakes(tmp_path):
    layer = nn.LazyConv2d(4, 1, groups=2)
    assert repr(layer.weight) == "<UninitializedParameter>"
    with pytest.raises(RuntimeError, match="no shape"):
        _ = layer.weight.shape
    for use in (
        lambda w: w + 1,
        lambda w: w.numel(),
        nn.init.xavier_normal_,
        lambda w: plait.cat([w]),
    ):
        with pytest.raises((ValueError, RuntimeError), match="(?i)uninitialized"):
            use(layer.weight)
    with pytest.raises(RuntimeError, match="3 or 4 dimensions"):
        layer(plait.ones(2, 2))
    with pytest.raises(ValueError, match="groups"):
        layer(plait.ones(1, 3, 2, 2))
    with pytest.raises(RuntimeError, match="first input"):
        layer.share_memory()
    with pytest.raises(TypeError, match="first input"):
        plait.save(layer.state_dict(), tmp_path / "state")
    with pytest.raises(RuntimeError, match="first input"):
        nn.parallel.DistributedDataParallel(layer)
    with pytest.raises(RuntimeError, match="lazy layer|__torch_function__"):
        plait.trace(layer, plait.ones(1, 2, 2, 2))
    assert layer(plait.ones(1, 2, 2, 2)).shape == (1, 4, 2, 2)


def test_module_compile_fuses_in_place():
    model, x, calls = nn.Sequential(nn.Linear(64, 64), nn.GELU()), plait.randn(8, 64), []
    expected, keys = model(x), list(model.state_dict())
    assert model.compile(fullgraph=True) is None
    graphs, result = graph_runs(lambda: model(input=x))
    assert (graphs, list(model.state_dict())) == (1, keys)
    plait.testing.assert_close(result, expected)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        twin.register_forward_hook(lambda *_: calls.append(1))
        for parameter in twin.parameters():
            nn.init.zeros_(parameter)
        graphs, result = graph_runs(lambda twin=twin: twin(x))
        assert (graphs, result.any().item()) == (1, False)
    assert calls == [1, 1]
    with pytest.raises(ValueError, match="backend"):
        model.compile(backend="other")
