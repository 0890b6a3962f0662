"""What libraries assume. It passes on PyTorch, and test_compat.py runs it again under compat."""

import copy
import enum
import importlib
import importlib.metadata
import io
import pickle
from typing import ClassVar
from unittest import mock

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torch.utils import _pytree as pytree
from torch.utils.data import DataLoader, random_split
from torch.utils.flop_counter import FlopCounterMode


def saved(value):
    torch.save(value, file := io.BytesIO())
    file.seek(0)
    return file


def test_versions():
    for package in (torch, torchvision):
        release = package.__version__.partition("+")[0]
        assert importlib.metadata.version(package.__name__).partition("+")[0] == release
    assert torch.__version__.startswith("2.16") and torchvision.__version__.startswith("0.29")
    assert "2.9" < torch.__version__ < (3, 0)


def test_what_is_printed():
    x = torch.ones(1, dtype=torch.int16)
    assert repr([x, x.dtype, x.shape, x.layout, x.device, torch.channels_last, x.type()]) == (
        "[tensor([1], dtype=torch.int16), torch.int16, torch.Size([1]), torch.strided, "
        "device(type='cpu'), torch.channels_last, 'torch.ShortTensor']"
    )
    assert torch.finfo(torch.half).dtype == "float16"


@pytest.mark.parametrize(
    "path",
    [
        "torch.Tensor",
        "torch.nn.modules.linear.Linear",
        "torch.nn.modules.sparse.Embedding",
        "torch.nn.modules.activation.MultiheadAttention",
        "torch.nn.parameter.Parameter",
        "torch.optim.adamw.AdamW",
        "torch.optim.lr_scheduler.StepLR",
        "torch.nn.functional.relu",
        "torch.utils.data.dataloader.DataLoader",
        "torch.distributions.normal.Normal",
        "torchvision.transforms.transforms.Compose",
        "torchvision.models.resnet.ResNet",
    ],
)
def test_module_paths(path):
    module, _, name = path.rpartition(".")
    value = getattr(importlib.import_module(module), name)
    assert pickle.dumps(value, 0).startswith(f"c{module}\n{name}\n".encode())


def test_seeded_orders():
    torch.manual_seed(0)
    assert torch.randperm(8).tolist() == [4, 0, 7, 3, 2, 5, 1, 6]
    state = torch.get_rng_state()
    assert torch.randperm(8, dtype=torch.int32).tolist() == [7, 5, 1, 4, 6, 2, 0, 3]
    torch.set_rng_state(state)
    assert torch.randperm(8).tolist() == [7, 5, 1, 4, 6, 2, 0, 3]
    parts = random_split(range(10), [0.3, 0.7], torch.Generator().manual_seed(42))
    assert [list(part) for part in parts] == [[2, 6, 1], [8, 4, 5, 0, 9, 3, 7]]


LAYERS = {
    "linear": lambda: nn.Linear(2, 2),
    "convolution": lambda: nn.ConvTranspose2d(2, 2, 1),
    "embedding": lambda: nn.Embedding(2, 2),
    "recurrent": lambda: nn.GRU(2, 2),
    "norm": lambda: nn.BatchNorm1d(2),
    "bilinear": lambda: nn.Bilinear(2, 2, 2),
}


@pytest.mark.parametrize("name", LAYERS)
def test_patching_init_protects_weights(name):
    layer = LAYERS[name]().requires_grad_(False)
    for parameter in layer.parameters():
        parameter.fill_(7)
    names = ["uniform_", "normal_", "kaiming_uniform_", "constant_", "ones_", "zeros_"]
    with mock.patch.multiple(nn.init, **dict.fromkeys(names, mock.DEFAULT)):
        layer.reset_parameters()
    assert all((parameter == 7).all() for parameter in layer.parameters())
    layer.reset_parameters()
    assert all((parameter != 7).all() for parameter in layer.parameters())


@pytest.mark.parametrize(
    ("function", "make"),
    {
        "linear": lambda: nn.Linear(2, 2),
        "conv2d": lambda: nn.Conv2d(1, 1, 1),
        "relu": nn.ReLU,
        "dropout": nn.Dropout,
        "max_pool2d": lambda: nn.MaxPool2d(1),
        "layer_norm": lambda: nn.LayerNorm(2),
    }.items(),
)
def test_layers_call_functional_by_name(function, make):
    with mock.patch.object(nn.functional, function, return_value="patched"):
        assert make()(torch.ones(1, 1, 2, 2)) == "patched"


def test_overrides_of_private_methods():
    class Doubling(nn.Identity):
        def _call_impl(self, x):
            return 2 * super()._call_impl(x)

    class Reversing(DataLoader):
        def _get_iterator(self):
            return reversed(list(super()._get_iterator()))

    class Hiding(nn.Linear):
        @property
        def weight(self):
            return super().__getattr__("weight")

    assert Doubling()(3) == 6
    assert [int(x) for x in Reversing(range(3))] == [2, 1, 0]
    assert Hiding(2, 3).weight.shape == (3, 2)


def test_hooks_lie_where_libraries_look():
    layer, calls = nn.Linear(1, 1), []
    handle = layer.register_forward_hook(hook := lambda *_: None, with_kwargs=True)
    assert list(layer._forward_hooks.values()) == [hook]
    assert list(layer._forward_hooks_with_kwargs) == [handle.id]
    handle.remove()
    assert not layer._forward_hooks_with_kwargs
    layer._register_load_state_dict_pre_hook(lambda state, *_: calls.append(sorted(state)))
    layer.register_load_state_dict_pre_hook(lambda module, *_: calls.append(module))
    (other := copy.deepcopy(layer)).load_state_dict(layer.state_dict())
    assert calls == [["bias", "weight"], other]
    with nn.modules.module.register_module_forward_hook(lambda *_: "replaced"):
        assert layer(torch.ones(1)) == "replaced"
    assert torch.is_tensor(layer(torch.ones(1)))


class Kind(enum.Enum):
    ONE = 1


class Noted:
    made: ClassVar = []

    def __setstate__(self, state):
        self.made.append(state)
        vars(self).update(state)


class Tagged(torch.Tensor):
    pass


def test_objects_load_only_when_they_are_allowed():
    noted, tagged = Noted(), torch.ones(2).as_subclass(Tagged)
    noted.values, tagged.tag = torch.arange(3), "tag"
    everything = [noted, tagged, Kind.ONE]
    with pytest.raises(pickle.UnpicklingError, match="Weights only load failed"):
        torch.load(saved(everything))
    with torch.serialization.safe_globals([Tagged]), pytest.raises(pickle.UnpicklingError):
        torch.load(saved(everything))
    assert not Noted.made
    unsafe = torch.serialization.get_unsafe_globals_in_checkpoint(saved(everything))
    assert sorted(name.rpartition(".")[2] for name in unsafe) == ["Kind", "Noted", "Tagged"]
    with torch.serialization.safe_globals([Noted, Tagged, Kind]):
        allowed = torch.load(saved(everything))
    assert Noted not in torch.serialization.get_safe_globals()
    for first, second, third in (allowed, torch.load(saved(everything), weights_only=False)):
        assert first.values.tolist() == [0, 1, 2]
        assert (type(second), second.tag, third) == (Tagged, "tag", Kind.ONE)
    assert len(Noted.made) == 2


def test_plain_pickles():
    x = torch.arange(6.0).view(2, 3)[:, 1:].requires_grad_()
    loaded, weight = pickle.loads(data := pickle.dumps([x, nn.Parameter(x.detach().half())]))
    assert b"plait" not in data
    assert loaded.tolist() == weight.tolist() == [[1, 2], [4, 5]]
    assert loaded.requires_grad and isinstance(weight, nn.Parameter)


def test_storages():
    x = torch.arange(6, dtype=torch.int16)
    storage = x[2:].untyped_storage()
    assert storage is x.untyped_storage()
    assert (storage.nbytes(), storage.data_ptr(), storage[2]) == (12, x.data_ptr(), 1)
    view = torch.empty(0, dtype=torch.int16).set_(storage, 1, (2, 2))
    view += 10
    assert x.tolist() == [0, 11, 12, 13, 14, 5]
    assert view.is_set_to(x[1:5].view(2, 2))
    assert torch.asarray(storage[2:6], dtype=torch.int16).tolist() == [11, 12]


def test_marks_for_compilers_change_nothing():
    @torch.compiler.disable(recursive=False, reason="none")
    @torch.jit.ignore(drop=False)
    @torch.jit.unused
    def double(x):
        return 2 * x

    assert double(2) == 4
    assert torch.jit.isinstance([torch.ones(1)], list[torch.Tensor])
    assert not torch.jit.isinstance([1], list[torch.Tensor])
    assert not torch.xpu.is_available()


def test_foreach():
    xs, ys = ([torch.tensor([n, 2.0]) for n in pair] for pair in ((1.0, 4.0), (2.0, 8.0)))
    torch._foreach_addcmul_(xs, ys, ys, 0.5)
    torch._foreach_add_(xs, ys, alpha=2)
    torch._foreach_mul_(xs, [1, 0.5])
    assert [x.tolist() for x in torch._foreach_lerp(xs, ys, 0.5)] == [[4.5, 5], [17, 3]]
    with pytest.raises(RuntimeError):
        torch._foreach_add(xs, ys[:1])


def test_trees():
    tree = {"a": [1, (2.0, 3)], "b": None}
    leaves, spec = pytree.tree_flatten(tree, is_leaf=lambda x: isinstance(x, tuple))
    assert (leaves, spec.num_leaves, spec.unflatten(leaves)) == ([1, (2.0, 3), None], 3, tree)
    assert pytree.tree_map_only(int, str, tree) == {"a": ["1", (2.0, "3")], "b": None}


def test_counting_flops():
    model = nn.Sequential(nn.Conv1d(2, 3, 2), nn.Linear(4, 5))
    with FlopCounterMode(display=False) as counter:
        model(torch.ones(7, 2, 5)).sum().backward()
    convolution, product = 2 * 7 * 3 * 4 * 2 * 2, 2 * 7 * 3 * 5 * 4
    assert counter.get_total_flops() == 2 * convolution + 3 * product
    assert sum(counter.get_flop_counts()["Sequential.1"].values()) == 3 * product


def test_a_compiled_module_is_wrapped(monkeypatch):
    # PyTorch's `compile` switches these checks off for the whole process.
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", True)
    compiled = torch.compile(layer := nn.Linear(2, 3), backend="eager")
    assert list(compiled.state_dict()) == ["_orig_mod.weight", "_orig_mod.bias"]
    compiled.eval().note = "noted"
    assert (compiled._orig_mod, compiled.in_features) == (layer, 2)
    assert (layer.note, layer.training) == ("noted", False)
    assert torch.equal(copy.deepcopy(compiled)(torch.ones(2)), layer(torch.ones(2)))


def test_safe_globals_allow_a_whole_model():
    with torch.serialization.safe_globals([nn.Sequential, nn.Linear]):
        loaded = torch.load(saved(model := nn.Sequential(nn.Linear(2, 2))))
    assert torch.equal(loaded(torch.ones(2)), model(torch.ones(2)))


@pytest.mark.filterwarnings("ignore:This overload")
@pytest.mark.parametrize("shape", [(), (2,)])
def test_the_factor_may_come_first(shape):
    x, y, z = (torch.full(shape, value) for value in (1.0, 6.0, 2.0))
    results = [x.clone().add_(-2, y), x.addcmul(3, y, z), x.clone().addcdiv_(5, y, z)]
    assert [each.max().item() for each in results] == [-11, 37, 16]


def test_old_constructors_ignore_the_default_device():
    with torch.device("meta"):
        assert torch.FloatTensor([1]).is_cpu and torch.Tensor(2).is_cpu and torch.Tensor([1]).is_cpu


def test_a_profile_follows_its_schedule():
    ready, schedule = [], torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=2)

    def note(profile):
        ready.append([row.count for row in profile.key_averages() if row.key == "work"])

    with torch.profiler.profile(schedule=schedule, on_trace_ready=note) as profile:
        for _ in range(11):
            with torch.profiler.record_function("work"):
                torch.ones(1)
            profile.step()
    assert ready == [[2], [2]]


def test_everyday_programs():
    """NumPy's arrays in a file, `Categorical`, L-BFGS and VGG's features."""
    assert torch.load(saved({"a": np.arange(3)}), weights_only=False)["a"].tolist() == [0, 1, 2]
    x = torch.zeros(3, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([x], line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        choice = torch.distributions.Categorical(logits=x)
        (loss := -choice.log_prob(torch.tensor([0, 0, 1, 2])).mean()).backward()
        return loss

    optimizer.step(closure)
    assert x.softmax(0).tolist() == pytest.approx([0.5, 0.25, 0.25], abs=1e-4)
    with torch.device("meta"):
        features = torchvision.models.vgg11(init_weights=False).features[:6]
    assert nn.DataParallel(features)(torch.ones(1, 3, 8, 8, device="meta")).shape == (1, 128, 2, 2)
