"""A module's backward and state hooks, Buffer, ParameterDict and tied tensors."""

import copy
import io

import pytest
import torch

import plait
from oracle import assert_same, random_array
from plait import nn


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_backward_hooks(requires_grad):
    def program(fw):
        class Layer(fw.nn.Module):
            def forward(self, x, k, y):
                return x * w * k, "text", y * w, x + w

        def hook(module, grad_input, grad_output):
            seen.append((grad_input, grad_output))
            return tuple(None if g is None else g * 3 for g in grad_input)

        w = fw.tensor(random_array(3), requires_grad=True)
        x = fw.tensor(random_array(3, seed=1), requires_grad=requires_grad)
        layer, seen = Layer(), []
        layer.register_full_backward_hook(hook)
        layer.register_full_backward_hook(hook).remove()
        layer.register_full_backward_pre_hook(lambda module, grads: (grads[0] * 2, *grads[1:]))
        results = layer(x, 2, fw.ones(3, requires_grad=requires_grad))
        (results[0] * results[2]).sum().backward()
        return seen, w.grad, x.grad

    assert_same(program(plait), program(torch))


def test_state_hooks():
    def program(fw):
        def rename(old, new):
            def hook(module, state, prefix, *rest):
                state[prefix + new] = state.pop(prefix + old)

            return hook

        def forgive(module, keys):
            seen.append((module.weight.item(), list(keys.missing_keys)))
            keys.missing_keys.clear()

        model, seen = fw.nn.Sequential(fw.nn.Linear(1, 1)), []
        model[0].register_state_dict_pre_hook(lambda module, *rest: seen.append(rest))
        model[0].register_state_dict_post_hook(rename("weight", "w"))
        model[0].register_load_state_dict_pre_hook(rename("w", "weight"))
        state = {"0.w": fw.full((1, 1), 5.0)}
        seen += [list(model.state_dict()), model.load_state_dict(state, False).missing_keys]
        model[0].register_load_state_dict_post_hook(forgive)
        model.load_state_dict({"0.w": fw.full((1, 1), 6.0)})
        return seen, list(state)

    assert program(plait) == program(torch)


def test_buffer_and_parameter_dict():
    def program(fw):
        model = fw.nn.Module()
        model.kept = fw.nn.Buffer(fw.ones(1))
        model.dropped = fw.nn.Buffer(fw.ones(1), persistent=False)
        model.table = table = fw.nn.ParameterDict({"b": fw.ones(2), "a": fw.ones(1, 3), "n": None})
        table.setdefault("c", fw.ones(1))
        table.pop("b")
        model = copy.deepcopy(model).type(fw.float64)
        texts = list(model.state_dict()), list(dict(model.named_buffers())), repr(model)
        return str((*texts, list(table | table), model.dropped.dtype)).replace("torch", "plait")

    assert program(plait) == program(torch).replace("plait.DoubleTensor", "plait.float64")


def test_ties_survive():
    def make():
        model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
        model[1].weight = model[0].weight
        model[0].mask = model[1].mask = nn.Buffer(plait.rand(2))
        return model

    source, file = make(), io.BytesIO()
    plait.save(source.state_dict(), file)
    state = plait.load(io.BytesIO(file.getvalue()))
    with plait.device("meta"):
        adopted, emptied = make(), make()
    adopted.load_state_dict(state, assign=True)
    emptied.to_empty(device="cpu").load_state_dict(state)
    for model in (adopted, emptied, copy.deepcopy(source), copy.deepcopy(source).double()):
        assert model[0].weight is model[1].weight
        assert model[0].mask is model[1].mask
        assert model[1].weight.tolist() == source[0].weight.tolist()
