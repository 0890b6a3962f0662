"""Whole models that reshape, attend and transform across tiles, against one process."""

import os
import random

import pytest

import plait
from plait import distributed as dist
from plait.testing import assert_close
from rank_kit import on_ranks
from reshaping_models import MODELS, dice_loss, masked_loss, weighted_loss
from split_kit import meshes, unevenly


def example(size, dtype, batch=2):
    plait.manual_seed(1)
    return plait.randn(batch, 2, *size, dtype=dtype), plait.randint(3, (batch, *size))


def built(name, size, dtype):
    plait.manual_seed(0)
    return MODELS[name](size).to(dtype)


def train(model, x, classes, steps, autocast=False, compiles=False):
    """The losses, and then the parameters."""
    optimizer = plait.optim.SGD(model.parameters(), 0.05, momentum=0.9)

    @plait.compile(disable=not compiles)
    def step():
        optimizer.zero_grad()
        with plait.autocast("cpu", enabled=autocast):
            scores = model(x)
            loss = dice_loss(scores, classes) + masked_loss(scores, classes)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return [step() for _ in range(steps)], list(model.parameters())


@on_ranks(2, 3, 4)
def test_ten_steps_on_uneven_tiles():
    rng, size = random.Random(0), (20, 28)
    arrangements = [mesh for mesh in meshes() if max(mesh.shape) < 4 and mesh.shape[0] < 3]
    for name in MODELS:
        data = example(size, plait.float64)
        expected = train(built(name, size, plait.float64), *data, 10)
        for turn, mesh in enumerate(arrangements):
            model = dist.SpatialParallel(built(name, size, plait.float64), mesh)
            split = [unevenly(mesh, x, rng) for x in data]
            found = train(model, *split, 10, compiles=turn == 0)
            assert_close(found, expected, rtol=1e-9, atol=1e-9, msg=f"{name} {mesh} {{}}".format)

        data = example(size, plait.float32)
        expected = train(built(name, size, plait.float32), *data, 10, autocast=True)
        model = dist.SpatialParallel(built(name, size, plait.float32), mesh)
        found = train(model, *(unevenly(mesh, x, rng) for x in data), 10, autocast=True)
        assert_close(found, expected, rtol=1e-2, atol=1e-2, msg=f"{name} {{}}".format)


def peak_of_a_step(model, x, classes):
    """Bytes of tensors, with the weights and the data."""
    plait.cpu.reset_peak_memory_stats()
    train(model, x, classes, 1)
    return plait.cpu.memory_stats()["peak_allocated_bytes"]


@on_ranks(4)
def test_four_ranks_each_need_two_fifths_of_the_memory():
    size = (236, 252)
    for name in MODELS:
        alone = peak_of_a_step(built(name, size, plait.float32), *example(size, plait.float32, 1))
        for shape in [(2, 2), (4, 1)]:
            mesh = dist.Mesh(spatial=shape)
            model = dist.SpatialParallel(built(name, size, plait.float32), mesh)
            split = [mesh.split(x) for x in example(size, plait.float32, 1)]
            share = peak_of_a_step(model, *split) / alone
            assert share <= 0.4, (name, shape, share)
            del model, split


# A ring's turns grow with its ranks, so 1,024 ranks take most of a minute.
SIDE, DATA = (8, 16) if os.environ.get("PLAIT_TEST_HUGE") else (3, 2)


@pytest.mark.parametrize("name", MODELS)
def test_a_cluster_is_checked_without_running(name):
    size = (SIDE * 250 + 4 - SIDE * 250 % 4, SIDE * 260)

    def step(*arrangement):
        mesh = dist.Mesh(*arrangement)

        def split(*shape, dtype=None):
            tile = [part.stop - part.start for part in mesh.slices(shape)]
            return mesh.wrap(plait.empty(tile, dtype=dtype), shape)

        with plait.device("meta"):
            model = dist.SpatialParallel(built(name, size, plait.float32), mesh)
            x, classes = split(DATA, 2, *size), split(DATA, *size, dtype=plait.int64)
        scores = model(x)
        (dice_loss(scores, classes) + weighted_loss(scores, classes)).backward()

    ranks = DATA * SIDE**2
    (alone,) = dist.check_program(lambda: step(1, (1, 1)), 1)
    report = dist.check_program(lambda: step(DATA, (SIDE, SIDE)), ranks)
    # Every rank has all parameters and their gradients, and UNETR has some for each patch.
    weights = sum(p.nbytes for p in built(name, size, plait.float32).parameters())
    assert max(rank.peak_bytes for rank in report) < 2 * alone.peak_bytes / ranks + 3 * weights
