"""`resize_`, and `out=` of another shape."""

import random
import threading

import numpy as np
import pytest
import torch

import plait
from plait import nn

pytestmark = pytest.mark.filterwarnings("ignore:.*resized")


@pytest.mark.on_devices
@pytest.mark.parametrize("seed", range(20))
def test_views_follow_as_in_pytorch(seed):
    def program(fw):
        draw, tensors = random.Random(seed), [fw.arange(float(seed % 5))]
        for step in range(25):
            x, shape = draw.choice(tensors), (draw.randrange(1, 3), draw.randrange(step + 1))
            action = draw.randrange(4)
            if action == 0:
                tensors.append(x.flatten()[draw.randrange(3) :])
            elif action == 1:
                x.resize_(shape).fill_(step)
            elif action == 2:
                fw.add(fw.ones(shape), step, out=x)
            else:
                x.add_(100)
        return [(x.tolist(), x.storage_offset()) for x in tensors if x.numel()]

    assert program(plait) == program(torch)


@pytest.mark.on_devices
@pytest.mark.parametrize("has_view", [False, True])
def test_values_stay_and_the_rest_is_zeros(has_view):
    x = plait.arange(1, 5)
    views = [x[1:]] * has_view
    assert x.resize_(1) is x and x.resize_as_(plait.empty(2, 3)).tolist() == [[1, 2, 3], [4, 0, 0]]
    assert [view.tolist() for view in views] == [[2, 3, 4]] * has_view


@pytest.mark.on_devices
@pytest.mark.parametrize("name", [None, "ND", "NHWC", "NC1HWC0"])
def test_a_packed_storage_grows(name):
    x = nn.Conv2d(4, 8, 3)(plait.randn(2, 4, 6, 6)).detach()
    x = x if name is None else plait.format_cast(x, name)
    expected, view = x.clone(), x[1]
    x.resize_(3, 8, 4, 4)
    assert x[:2].equal(expected) and not x[2].any() and x.format == "ND"
    assert x.add_(1)[1].equal(view)


def test_autograd_refuses_a_write_to_a_view_that_outgrew_its_base():
    weight = plait.ones(4, requires_grad=True)
    inside, outside = (plait.zeros(size)[2:3].resize_(4).fill_(2) for size in (6, 4))
    inside.mul_(weight).sum().backward()
    assert weight.grad.tolist() == [2] * 4
    with pytest.raises(RuntimeError, match="cannot record a write to a view"):
        outside.mul_(weight)


def test_the_old_memory_is_freed():
    def allocated():
        return plait.cpu.memory_stats()["allocated_bytes"]

    before, x = allocated(), plait.zeros(2**18)
    view = x[1:]
    for rows in range(2, 9):
        x.resize_(rows, 2**18)
    assert allocated() - before < 9 * 2**20
    # Memory whose address is known outside is kept, up to a few times the final size.
    for extra in range(50):
        x.data_ptr(), x.resize_(2**21 + extra)
    assert allocated() - before < 40 * 2**20
    del x, view
    assert allocated() <= before


def test_memory_that_others_use_does_not_grow():
    exported = plait.ones(4)
    array = exported.numpy()
    for x in (exported, plait.from_numpy(np.ones(4, "f4")), plait.ones(4).share_memory_()):
        for grow in (x.resize_, lambda size, x=x: plait.neg(plait.ones(size), out=x)):
            with pytest.raises(RuntimeError, match="16 bytes, but its storage is not resizable"):
                grow(5)
        assert x.resize_(2).resize_(2, 2).tolist() == [[1, 1], [1, 1]]
    del array
    assert exported.resize_(5).tolist() == [1, 1, 1, 1, 0]


def test_another_thread_reads_meanwhile():
    x = plait.ones(2**18)
    view, sums, is_done = x[:], set(), threading.Event()

    def read():
        while not is_done.is_set() or not sums:
            sums.add(view.sum().item())

    (reader := threading.Thread(target=read)).start()
    for extra in range(1, 200):
        x.resize_(2**18 + 1000 * extra), plait.full([2**18], 7.0)
    is_done.set()
    reader.join()
    assert sums == {2**18}


@pytest.mark.parametrize("record", [lambda f, _: plait.compile(f, fullgraph=True), plait.trace])
def test_graphs_repeat_the_growth_of_their_own_tensors(record):
    def function(x):
        return plait.exp(x, out=plait.empty(0)) + (x[:2] * 2).resize_(3)

    graph = record(function, plait.ones(3))
    for x in plait.randn(4, 3):
        plait.testing.assert_close(graph(x), function(x))


@pytest.mark.filterwarnings("ignore:compile")
def test_views_follow_in_a_compiled_function():
    compiled = plait.compile(lambda x: x.resize_(4).add_(1))
    for _ in range(4):
        view = (x := plait.zeros(2))[1:]
        assert (compiled(x).tolist(), view.tolist()) == ([1] * 4, [1])
