"""Tensors over read-only memory, where a write that got through would end the process."""

import copy
import pickle

import numpy as np
import pytest
import torch

import plait
import plait.distributed as dist
import plait.nn.functional as F
from plait import nn
from plait.utils.data import DataLoader, default_collate, default_convert

VALUES = np.arange(1, 17, dtype="f4").reshape(4, 4)
REFUSAL = "expected a tensor that can be written to.*read-only memory"


@pytest.fixture
def array(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    return np.load(tmp_path / "a.npy", mmap_mode="r")


@pytest.fixture
def x(array):
    return plait.as_tensor(array)


@pytest.mark.parametrize(
    "wrap",
    [
        plait.as_tensor,
        plait.from_numpy,
        lambda array: plait.asarray(array, copy=False),
        lambda array: plait.from_dlpack(array, copy=False),
    ],
)
def test_it_is_shared(array, wrap):
    for source in (array, array.T[1:], np.broadcast_to(np.ones(3), (2, 3))):
        tensor = wrap(source)
        assert tensor.data_ptr() == source.ctypes.data and tensor.tolist() == source.tolist()
        with pytest.raises(RuntimeError, match=REFUSAL):
            tensor.add_(1)


def test_copies_can_be_written(array, x):
    copies = [
        plait.tensor(array),
        plait.as_tensor(array, dtype=plait.float64),
        plait.asarray(array, copy=True),
        plait.from_dlpack(array, copy=True),
        default_collate([array])[0],
        default_convert(array),
        next(iter(DataLoader([array], batch_size=None))),
        x.clone(),
        copy.deepcopy(x),
        pickle.loads(pickle.dumps(x)),
        plait.as_tensor(array).share_memory_(),
    ]
    for tensor in copies:
        assert tensor.add_(1).tolist() == (VALUES + 1).tolist()


def test_a_sample_that_can_be_written_is_not_copied():
    sample = np.ones(3)
    assert default_convert(sample).data_ptr() == sample.ctypes.data


def step_on(x, optimizer):
    weight = nn.Parameter(x)
    weight.grad = plait.ones(4, 4)
    optimizer([weight], lr=0.1).step()


def with_gradient(x):
    weight = nn.Parameter(plait.ones(4, 4))
    weight.grad = x
    return weight


def scaled_step(x):
    scaler = plait.amp.GradScaler("cpu")
    scaler.scale(plait.ones(()))
    scaler.unscale_(plait.optim.SGD([with_gradient(x)], 0.1))


WRITES = """
    x.view(-1)[1:].t().detach().zero_()
    x.data.mul_(2)
    x.view(plait.int32).add_(1)
    x.__setitem__(0, 1)
    x.__setitem__([0, 2], 1)
    x.__setitem__(x > 3, 1)
    x.copy_(plait.ones(4, 4))
    x.scatter_rows_(plait.tensor([0]), plait.ones(1, 4))
    x.index_add_(0, plait.tensor([0]), plait.ones(1, 4))
    plait.add(x, 1, out=x)
    plait.mm(x, x, out=x)
    plait.exp(plait.ones(2), out=x)
    plait.cat([x, x], out=x)
    plait.max(x, 0, out=(x[0], plait.empty(4, dtype=plait.int64)))
    plait.randn(4, 4, out=x)
    nn.init.orthogonal_(x)
    F.relu(x, inplace=True)
    F.dropout(x, inplace=True)
    F.batch_norm(plait.ones(2, 4), x[0], x[1], training=True)
    F.embedding(plait.tensor([1]), x, max_norm=1)
    step_on(x, plait.optim.SGD)
    step_on(x, plait.optim.Adam)
    with_gradient(x).sum().backward()
    plait.optim.SGD([with_gradient(x)], 0.1).zero_grad(set_to_none=False)
    nn.utils.clip_grad_norm_(with_gradient(x), 1)
    scaled_step(x)
    dist.all_reduce(x)
    dist.all_gather([x], plait.ones(4, 4))
    dist.all_gather_into_tensor(x, plait.ones(4, 4))
"""


@pytest.mark.parametrize("write", [line.strip() for line in WRITES.strip().splitlines()])
def test_a_write_is_refused(x, write):
    with pytest.raises(RuntimeError, match=REFUSAL):
        eval(write, globals() | {"F": F, "dist": dist}, {"x": x})
    assert x.tolist() == VALUES.tolist()


def test_every_in_place_method_that_changes_values_is_refused(array):
    index = plait.tensor([0, 1, 2, 3])
    ones = plait.ones(4, 4)
    attempts = [(), (0.5,), (ones,), (ones, ones), (0, index, ones), (ones > 0, 0.5), (0, index, 2)]
    refused = set()
    for name in (name for name in dir(plait.Tensor) if name[0] != "_" and name[-1] == "_"):
        for arguments in attempts:
            try:
                written = plait.tensor(array)
                getattr(written, name)(*arguments)
            except (TypeError, RuntimeError, IndexError, ValueError):
                continue
            if written._version:
                with pytest.raises(RuntimeError, match=REFUSAL):
                    getattr(plait.as_tensor(array), name)(*arguments)
                refused.add(name)
    assert len(refused) > 80 and {"normal_", "bernoulli_", "exponential_", "tril_"} <= refused


@pytest.mark.parametrize("record", [plait.compile, lambda f: plait.trace(f, plait.ones(4, 4))])
def test_a_graph_that_was_recorded_on_a_writable_tensor(x, record):
    writing, reading = record(lambda x: x[1].add_(1) * 2), record(lambda x: (x + 1).relu_() * 2)
    for _ in range(3):
        writing(plait.ones(4, 4)), reading(plait.ones(4, 4))
    with pytest.raises(RuntimeError, match=REFUSAL):
        writing(x)
    assert reading(x).tolist() == (2 * VALUES + 2).tolist()


def test_a_gradient_does_not_adopt_the_memory(array):
    weight = plait.ones(4, 4, requires_grad=True)
    weight.register_hook(lambda _: plait.as_tensor(array))
    for _ in range(2):
        weight.sum().backward()
    assert weight.grad.tolist() == (2 * VALUES).tolist()


def test_exports_are_read_only(x):
    for exported in (x.numpy(), np.asarray(x[1:]), np.from_dlpack(x), x.view(plait.int64).numpy()):
        assert not exported.flags.writeable
        with pytest.raises(ValueError, match="WRITEABLE"):
            exported.setflags(write=True)
    with pytest.raises(RuntimeError, match=REFUSAL):
        plait.from_dlpack(x).zero_()
    assert torch.from_dlpack(x).tolist() == VALUES.tolist()
    assert np.from_dlpack(x, copy=True).flags.writeable
    for export in (x.__dlpack__, lambda: plait.utils.dlpack.to_dlpack(x)):
        with pytest.raises(BufferError, match="cannot mark a tensor as read-only"):
            export()
