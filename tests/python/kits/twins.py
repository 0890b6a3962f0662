"""Compares a layer with PyTorch's, given the same weights."""

import torch

import plait
from oracle import compare, random_array, to_numpy


def twins(make):
    """`make(nn)` for both frameworks, in float64 and with equal random parameters."""
    ours, theirs = make(plait.nn).double(), make(torch.nn).double()
    assert list(ours.state_dict()) == list(theirs.state_dict())
    with torch.no_grad():
        for seed, parameter in enumerate(theirs.parameters()):
            parameter.copy_(torch.from_numpy(random_array(parameter.shape, "float64", seed) / 3))
    state = theirs.state_dict()
    ours.load_state_dict({key: plait.tensor(to_numpy(value)) for key, value in state.items()})
    return {plait: ours, torch: theirs}


def flat(results):
    """The tensors in nested tuples."""
    if isinstance(results, tuple | list):
        return [tensor for result in results for tensor in flat(result)]
    return [] if results is None else [results]


def compare_layers(make, call, *shapes, order=1, dtype="float64", tolerance=1e-9):
    """Compares `call(fw, layer, *inputs)`, and its derivatives by inputs and parameters."""
    layers = twins(make)
    named = dict(layers[torch].named_parameters())

    def run(fw, *tensors):
        for path, tensor in zip(named, tensors[len(shapes) :], strict=True):
            owner, _, name = path.rpartition(".")
            module = layers[fw].get_submodule(owner)
            delattr(module, name)
            setattr(module, name, tensor)
        return flat(call(fw, layers[fw], *tensors[: len(shapes)]))

    inputs = [random_array(shape, "float64", 50 + i) for i, shape in enumerate(shapes)]
    parameters = [to_numpy(parameter) for parameter in named.values()]
    compare(run, *inputs, *parameters, dtype=dtype, order=order, tolerance=tolerance)
