import copy
import gc
import operator
import pickle
import re
import weakref
from collections import OrderedDict

import pytest
import torch

import plait
from oracle import assert_same
from plait import nn


def tree(fw):
    """Nesting, a shared child, tied weights, and buffers of both kinds."""
    model, shared = fw.nn.Module(), fw.nn.Linear(3, 3)
    model.register_buffer("kept", fw.zeros(2, dtype=fw.int32))
    model.register_buffer("scratch", fw.ones(2), persistent=False)
    model.body = fw.nn.Sequential(fw.nn.Conv2d(2, 3, 3), fw.nn.BatchNorm2d(3), shared)
    model.again = shared
    model.scale = fw.nn.Parameter(fw.ones(3))
    model.heads = fw.nn.ModuleDict({"tied": fw.nn.Linear(3, 3, bias=False)})
    model.heads["tied"].weight = shared.weight
    model.blocks = fw.nn.ModuleList([fw.nn.ReLU(), fw.nn.ReLU(), fw.nn.Tanh()])
    model.extra = fw.nn.ParameterList([fw.ones(2, 3), fw.ones(1)])
    model.add_module("absent", None)
    return model


def snapshot(model):
    return {key: value.tolist() for key, value in model.state_dict().items()}


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("named_children", {}),
        ("named_modules", {}),
        ("named_modules", {"prefix": "top", "remove_duplicate": False}),
        ("named_parameters", {}),
        ("named_parameters", {"recurse": False}),
        ("named_parameters", {"prefix": "top", "remove_duplicate": False}),
        ("named_buffers", {}),
    ],
)
def test_iterators_name_what_pytorch_names(method, options):
    ours, theirs = ([n for n, _ in getattr(tree(fw), method)(**options)] for fw in (plait, torch))
    assert ours == theirs


def test_state_dict_and_repr_match_pytorch():
    ours, theirs = tree(plait), tree(torch)
    assert list(ours.state_dict(prefix="p.")) == list(theirs.state_dict(prefix="p."))
    assert not any(value.requires_grad for value in ours.state_dict().values())
    assert ours.state_dict(keep_vars=True)["scale"] is ours.scale
    assert repr(ours) == repr(theirs).replace("torch.", "plait.")
    assert repr(ours.scale) == repr(theirs.scale)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda fw, m: setattr(m, "scale", fw.ones(3)),
        lambda fw, m: setattr(m, "body", 3),
        lambda fw, m: setattr(m, "kept", "text"),
        lambda fw, m: m.register_buffer("a.b", fw.ones(1)),
        lambda fw, m: m.register_buffer("scale", fw.ones(1)),
        lambda fw, m: m.register_parameter("", None),
        lambda fw, m: m.add_module(3, fw.nn.ReLU()),
        lambda fw, m: m.missing,
        lambda fw, m: m.get_parameter("body.1.running_mean"),
        lambda fw, m: m.get_submodule("body.7"),
        lambda fw, m: m.set_submodule("scale", fw.nn.ReLU()),
        lambda fw, m: m.train("yes"),
        lambda fw, m: m.to(fw.int32),
        lambda fw, m: m.load_state_dict([]),
        lambda fw, m: m.body[3],
        lambda fw, m: m(1),
        lambda fw, m: fw.nn.Sequential([fw.nn.ReLU()]),
        lambda fw, m: fw.nn.Parameter(fw.zeros(1, dtype=fw.int64)),
        lambda fw, m: setattr(object.__new__(fw.nn.Module), "child", fw.nn.ReLU()),
        lambda fw, m: setattr(object.__new__(fw.nn.Module), "weight", m.scale),
    ],
)
def test_mistakes_raise_pytorchs_exception(mistake):
    with pytest.raises(Exception) as theirs:
        mistake(torch, tree(torch))
    with pytest.raises(theirs.type):
        mistake(plait, tree(plait))


def test_an_attribute_can_change_its_kind():
    model = nn.Module()
    model.x = None
    model.x = nn.ReLU()
    assert list(model.children()) == [model.x]
    model.x = nn.Parameter(plait.ones(1))
    assert (list(model.children()), list(model.state_dict())) == ([], ["x"])
    model.x = None
    assert list(model.parameters()) == []
    del model.x
    assert not hasattr(model, "x")


def test_editing_the_registries_changes_the_attributes():
    model = tree(plait)
    model._modules["again"] = replacement = nn.ReLU()
    assert model.again is replacement
    model._parameters.pop("scale")
    assert not hasattr(model, "scale")
    model._modules = OrderedDict(only=replacement)
    assert model.only is replacement
    assert not hasattr(model, "body")


def test_a_dropped_model_is_freed_without_the_cycle_collector():
    gc.collect()
    gc.disable()
    try:
        before = plait.cpu.memory_stats()["allocated_bytes"]
        model = tree(plait)
        reference = weakref.ref(model)
        del model
        assert reference() is None
        assert plait.cpu.memory_stats()["allocated_bytes"] == before
    finally:
        gc.enable()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_are_independent_and_keep_ties(clone):
    model = tree(plait)
    model.scale.requires_grad_(False).note = "frozen"
    twin = clone(model)
    assert snapshot(twin) == snapshot(model)
    assert type(twin.scale) is nn.Parameter
    assert (twin.scale.requires_grad, twin.scale.note) == (False, "frozen")
    assert twin.heads["tied"].weight is twin.again.weight is twin.get_parameter("body.2.weight")
    twin.scale.zero_()
    twin.again = nn.ReLU()
    assert isinstance(twin.again, nn.ReLU)
    assert isinstance(model.again, nn.Linear)
    assert model.scale.tolist() == [1, 1, 1]


def test_conversion_keeps_parameters_and_converts_gradients():
    model = tree(plait)
    scale = model.scale
    scale.sum().backward()
    assert model.double() is model
    assert model.scale is scale
    assert scale.requires_grad
    assert scale.dtype == scale.grad.dtype == model.scratch.dtype == plait.float64
    assert model.kept.dtype == plait.int32
    assert model.to(plait.zeros(1, dtype=plait.float16)).scale.dtype == plait.float16
    model.to("cpu", plait.float32, memory_format=plait.channels_last)
    assert model.body[0].weight.stride() == (18, 1, 6, 2)


def test_a_model_leaves_the_meta_device_by_assignment_or_to_empty():
    source, model = tree(plait), tree(plait).to("meta")
    assert {tensor.device.type for tensor in model.state_dict().values()} == {"meta"}
    with pytest.raises(RuntimeError, match="assign=True"):
        model.load_state_dict(source.state_dict())
    model.load_state_dict(source.state_dict(), assign=True)
    assert snapshot(model) == snapshot(source)
    assert type(model.scale) is nn.Parameter

    model = tree(plait).to("meta").to_empty(device="cpu")
    model.load_state_dict(source.state_dict())
    assert snapshot(model) == snapshot(source)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state.pop("extra.1"), 'Missing key.s. in state_dict: "extra.1"'),
        (lambda state: state.update(scratch=plait.ones(2)), 'Unexpected .*: "scratch"'),
        (lambda state: state.update({"extra.1": plait.ones(2)}), "size mismatch for extra.1"),
        (lambda state: state.update({"extra.1": 1.0}), "expected a Tensor"),
    ],
)
def test_a_refused_load_changes_nothing(spoil, message):
    model, state = tree(plait), tree(plait).state_dict()
    before = snapshot(model)
    spoil(state)
    with pytest.raises(RuntimeError, match=message):
        model.load_state_dict(state)
    assert snapshot(model) == before


def test_a_lenient_load_reports_keys_as_pytorch_does():
    def load(fw):
        state = dict(tree(fw).state_dict(), stray=fw.ones(1), kept=fw.ones(2))
        del state["scale"], state["body.1.num_batches_tracked"]
        model = tree(fw)
        return repr(model.load_state_dict(state, strict=False)), model.kept

    assert_same(load(plait), load(torch))


def test_extra_state_round_trips():
    class Counter(nn.Module):
        count = 0

        def get_extra_state(self):
            return self.count

        def set_extra_state(self, state):
            self.count = state

    model = nn.Sequential(Counter())
    assert model.state_dict() == {"0._extra_state": 0}
    assert repr(model.load_state_dict({"0._extra_state": 4})) == "<All keys matched successfully>"
    assert model[0].count == 4


def test_modes_gradients_and_apply():
    model = tree(plait).eval()
    assert not any(module.training for module in model.modules())
    model.scale.sum().backward()
    model.zero_grad(set_to_none=False)
    assert model.scale.grad.tolist() == [0, 0, 0]
    model.zero_grad()
    assert model.scale.grad is None
    assert not any(p.requires_grad for p in model.requires_grad_(False).parameters())
    orders = [], []
    for fw, order in zip((plait, torch), orders, strict=True):
        tree(fw).apply(lambda module, order=order: order.append(type(module).__name__))
    assert orders[0] == orders[1]


def test_hooks_run_as_in_pytorch():
    def run(fw):
        class Divide(fw.nn.Module):
            def forward(self, x, by=1):
                return x / by

        module, log = Divide(), []
        module.register_forward_pre_hook(lambda m, args: args[0] + 1)
        module.register_forward_pre_hook(
            lambda m, a, k: ((a[0] * 3,), k), with_kwargs=True, prepend=True
        )
        handle = module.register_forward_hook(lambda m, args, out: out - 100)
        module.register_forward_hook(
            lambda m, *seen: log.append(seen), with_kwargs=True, always_call=True
        )
        log.append(module(5, by=2))
        handle.remove()
        log.append(module(5))
        with pytest.raises(ZeroDivisionError):
            module(5, by=0)
        return log

    assert run(plait) == run(torch)


@pytest.mark.parametrize("kind", ["Sequential", "ModuleList"])
def test_list_methods_match_pytorch(kind):
    def edit(fw):
        layers = [fw.nn.Softmax(dim) for dim in range(8)]
        box = (
            fw.nn.Sequential(*layers[:3]) if kind == "Sequential" else fw.nn.ModuleList(layers[:3])
        )
        box.append(layers[3]).extend(layers[4:6])
        box.insert(1, layers[6])
        box[-1] = layers[7]
        del box[0]
        popped = box.pop(2)
        return repr((box, box[1:3], box + box, popped, len(box), list(reversed(box))))

    assert edit(plait) == edit(torch)


def test_appending_to_a_slice_loses_no_layer():
    tail = nn.Sequential(nn.ReLU(), nn.Tanh(), nn.Sigmoid())[1:].append(nn.GELU())
    assert [type(layer) for layer in tail] == [nn.Tanh, nn.Sigmoid, nn.GELU]


def migrating(fw, calls):
    class Migrating(fw.nn.Module):
        _version = 3

        def __init__(self):
            super().__init__()
            self.scale = fw.nn.Parameter(fw.zeros(2))
            self.inner = fw.nn.BatchNorm1d(2)

        def _save_to_state_dict(self, destination, prefix, keep_vars):
            super()._save_to_state_dict(destination, prefix, keep_vars)
            destination[prefix + "old"] = fw.full((2,), 5.0)

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            state[prefix + "scale"] = state[prefix + "inner.bias"] = state.pop(prefix + "old")
            super()._load_from_state_dict(state, prefix, metadata, *rest)
            calls.append((prefix, dict(metadata), self.scale.tolist()))

    return fw.nn.Sequential(Migrating())


@pytest.mark.parametrize("assign", [False, True])
def test_overrides_of_saving_and_loading_are_called(assign):
    def run(fw):
        calls = []
        model = migrating(fw, calls)
        state = model.state_dict()
        del state["0.inner.weight"]
        state["0.inner.stray"] = state["0.stray"] = fw.ones(1)
        result = model.load_state_dict(state, strict=False, assign=assign)
        return list(state), repr(result), calls, model[0].inner.bias.tolist()

    assert run(plait) == run(torch)


def test_a_load_reaches_a_parameter_behind_a_property():
    class Doubled(nn.Linear):
        @property
        def weight(self):
            if "weight" not in self._parameters:
                raise AttributeError("weight")
            return self._parameters["weight"] * 2

        def reset_parameters(self):
            pass

    for assign in (False, True):
        layer = Doubled(1, 1, bias=False)
        layer.load_state_dict({"weight": plait.tensor([[3.0]])}, assign=assign)
        assert layer.weight.item() == 6
        assert [parameter.requires_grad for parameter in layer.parameters()] == [True]


@pytest.mark.parametrize("package", ["nn", "optim", "utils.data"])
def test_private_names_cannot_collide_with_those_of_subclasses(package):
    ours, theirs = map(operator.attrgetter(package), (plait, torch))
    for name, kind in vars(ours).items():
        if isinstance(kind, type) and not issubclass(kind, plait.Tensor):
            base = torch.nn.Module if issubclass(kind, nn.Module) else torch.utils.data.Dataset
            extra = set(dir(kind)) - set(dir(getattr(theirs, name, base)))
            assert not [key for key in extra if re.match("_(?!_|plait_)", key)], name


def test_nn_shows_no_submodules_that_pytorch_lacks():
    public = {name for name in dir(nn) if not name.startswith("_")}
    assert public - set(dir(torch.nn)) == {"NeighborExchange"}
    assert nn.modules.conv.Conv2d is nn.Conv2d


class Tagged(nn.Parameter):
    def __new__(cls, data, tag):
        parameter = super().__new__(cls, data, False)
        parameter.tag = tag
        return parameter


def test_a_parameter_subclass_defines_new():
    made = Tagged(plait.ones(2), "a")
    for tagged in (made, copy.copy(made), copy.deepcopy(made), pickle.loads(pickle.dumps(made))):
        assert (type(tagged), tagged.tag, tagged.requires_grad) == (Tagged, "a", False)
        assert tagged.tolist() == [1, 1]
