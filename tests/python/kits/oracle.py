"""Runs one function on plait and on PyTorch, and compares what comes out."""

import numpy as np
import pytest
import torch

import plait

FLOAT_DTYPES = ["float16", "bfloat16", "float32", "float64"]
INTEGER_DTYPES = ["uint8", "int8", "int16", "int32", "int64"]
ALL_DTYPES = ["bool", *INTEGER_DTYPES, *FLOAT_DTYPES]

# Relative and absolute; a few roundings of each dtype.
TOLERANCES = {
    "float16": (2e-3, 2e-3),
    "bfloat16": (1.6e-2, 1.6e-2),
    "float32": (1e-5, 1e-5),
    "float64": (1e-11, 1e-11),
}


def random_array(shape, dtype="float32", seed=0):
    """Normal floats, small integers or bools. bfloat16 comes as float32, which NumPy has."""
    rng = np.random.default_rng(seed)
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in INTEGER_DTYPES:
        return np.asarray(rng.integers(0 if dtype == "uint8" else -9, 10, shape), dtype=dtype)
    return np.asarray(rng.standard_normal(shape), "float32" if dtype == "bfloat16" else dtype)


def dtype_name(tensor):
    return str(tensor.dtype).split(".")[1]


def to_numpy(tensor):
    tensor = tensor.detach()
    if isinstance(tensor, torch.Tensor):
        # Some of PyTorch's gradients are zeros without memory, which NumPy cannot view.
        tensor = tensor.clone()
    return (tensor.float() if dtype_name(tensor) == "bfloat16" else tensor).numpy()


def packed(tensor):
    """The same plait tensor, stored channels-last behind its strides like a convolution result."""
    return plait._C._packed(tensor)


def assert_same(ours, theirs, tolerance=None):
    """Tensors agree in shape, dtype and values; anything else is compared item by item."""
    if isinstance(theirs, (tuple, list)):
        assert len(ours) == len(theirs)
        for a, b in zip(ours, theirs, strict=True):
            assert_same(a, b, tolerance)
    elif isinstance(theirs, torch.Tensor):
        assert isinstance(ours, plait.Tensor)
        assert (tuple(ours.shape), dtype_name(ours)) == (tuple(theirs.shape), dtype_name(theirs))
        if theirs.is_floating_point():
            rtol, atol = (tolerance,) * 2 if tolerance else TOLERANCES[dtype_name(theirs)]
            np.testing.assert_allclose(to_numpy(ours), to_numpy(theirs), rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(to_numpy(ours), to_numpy(theirs))
    else:
        assert ours == theirs


def _run(fw, function, arrays, dtype, order):
    inputs = [fw.from_numpy(np.array(array)) for array in arrays]
    inputs = [x.to(getattr(fw, dtype)) if dtype and x.is_floating_point() else x for x in inputs]
    leaves = [x.requires_grad_() for x in inputs if order and x.is_floating_point()]
    results = [function(fw, *inputs)]
    outputs = results[0] if isinstance(results[0], (tuple, list)) else results
    for level in range(order):
        # Seeds go by position, since the frameworks differ in which constants require a gradient.
        seeds = [100 + i for i, y in enumerate(outputs) if y.requires_grad]
        outputs = [y for y in outputs if y.requires_grad]
        assert outputs or level, "nothing to differentiate"
        weights = [
            fw.from_numpy(random_array(tuple(y.shape), "float64", seed)).to(y.dtype)
            for seed, y in zip(seeds, outputs, strict=True)
        ]
        grads = [None] * len(leaves)
        if outputs:
            grads = fw.autograd.grad(
                outputs, leaves, weights, create_graph=level + 1 < order, allow_unused=True
            )
        # Either framework may leave out a gradient that is all zeros.
        outputs = [fw.zeros_like(x) if g is None else g for x, g in zip(leaves, grads, strict=True)]
        results.append(outputs)
    return results


def compare(function, *arrays, dtype=None, order=0, tolerance=None):
    """Calls `function(framework, *tensors)` on both and compares results and `order` derivatives.

    Floating-point arrays are cast to `dtype` if one is given.
    """
    theirs = _run(torch, function, arrays, dtype, order)
    assert_same(_run(plait, function, arrays, dtype, order), theirs, tolerance)


def compare_error(function, match):
    """`function(framework)` raises PyTorch's exception type, with a message that has `match`."""
    with pytest.raises((RuntimeError, IndexError, ValueError, TypeError)) as theirs:
        function(torch)
    with pytest.raises(theirs.type, match=match):
        function(plait)
