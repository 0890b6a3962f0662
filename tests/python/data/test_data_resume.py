"""`DataLoader.state_dict` and `load_state_dict`."""

import functools
import io
import itertools
import json
import multiprocessing
import random

import numpy as np
import pytest

import loader_kit as kit
import plait
from loader_kit import Noisy, plain
from plait.utils import data
from plait.utils.data import DataLoader
from plait.utils.data.datapipes.iter import IterableWrapper


class NumpyShuffle(data.Sampler):
    def __iter__(self):
        return iter(np.random.permutation(20).tolist())


class DrawsAsItGoes:
    def __iter__(self):
        return (random.sample(range(20), 3) for _ in range(7))


def shuffled_pipe():
    return IterableWrapper(range(20)).shuffle().sharding_filter().zip(IterableWrapper(range(20)))


LOADERS = {
    "in order": lambda **o: DataLoader(Noisy(), 3, **o),
    "shuffled": lambda **o: DataLoader(Noisy(), 3, True, **o),
    "own generator": lambda **o: DataLoader(Noisy(), 3, True, generator=plait.Generator(), **o),
    "several rounds": lambda **o: DataLoader(
        Noisy(), 3, sampler=data.RandomSampler(range(5), False, 20), **o
    ),
    "weighted": lambda **o: DataLoader(
        Noisy(), 3, sampler=data.WeightedRandomSampler(range(20), 20), **o
    ),
    "distributed": lambda **o: DataLoader(
        Noisy(), 3, sampler=data.DistributedSampler(range(20), 1, 0), **o
    ),
    "NumPy sampler": lambda **o: DataLoader(Noisy(), 3, sampler=NumpyShuffle(), **o),
    "datapipe": lambda **o: DataLoader(shuffled_pipe(), 3, **o),
}


def seed(value):
    plait.manual_seed(value), random.seed(value), np.random.seed(value)


def stored(state):
    plait.save(json.loads(json.dumps(state)), file := io.BytesIO())
    return plait.load(io.BytesIO(file.getvalue()))


def check_resumption(make, steps, before, after):
    seed(0)
    loader = make(num_workers=before)
    list(loader)
    batches = iter(loader)
    list(itertools.islice(batches, steps))
    state = stored(loader.state_dict())
    expected = plain(batches), plain(loader)

    seed(1)
    loader = make(num_workers=after)
    loader.load_state_dict(state)
    assert stored(loader.state_dict()) == state
    assert plain(loader) == (expected[0] if state["pass"] else expected[1])
    assert not state["pass"] or plain(loader) == expected[1]


@pytest.mark.parametrize("steps", [0, 1, 4, 7, 99])
@pytest.mark.parametrize("name", LOADERS)
def test_a_new_loader_goes_on_with_the_same_batches(name, steps):
    check_resumption(LOADERS[name], steps, 0, 0)
    check_resumption(LOADERS[name], steps, 2, 2 if name == "datapipe" else 1)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("steps", [0, 1, 3])
def test_a_sampler_that_draws_as_it_goes(steps, workers):
    make = lambda **o: DataLoader(Noisy(), batch_sampler=DrawsAsItGoes(), **o)  # noqa: E731
    check_resumption(make, steps, workers, workers)


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("steps", [1, 2, 5])
def test_uneven_random_streams(steps, workers):
    make = lambda **o: DataLoader(kit.Shares(12, 1, 7), 2, **o)  # noqa: E731
    check_resumption(make, steps, workers, workers)


def seed_worker(_):
    np.random.seed(plait.initial_seed() % 2**32)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("steps", [0, 1, 4, 99])
@pytest.mark.parametrize("dataset", [Noisy(), kit.Shares(12, 1, 7)], ids=["map", "stream"])
def test_workers_that_seed_themselves(dataset, steps, persistent):
    options = {"worker_init_fn": seed_worker, "persistent_workers": persistent}
    check_resumption(functools.partial(DataLoader, dataset, 2, **options), steps, 3, 3)


def test_workers_that_seed_themselves_keep_their_number():
    state = DataLoader(Noisy(), num_workers=2, worker_init_fn=seed_worker).state_dict()
    with pytest.raises(ValueError, match="worker_init_fn workers is 1, but got one with 2"):
        DataLoader(Noisy(), num_workers=1, worker_init_fn=seed_worker).load_state_dict(state)


@pytest.mark.parametrize("interruption", [next, list])
def test_a_second_loop_disturbs_neither_the_first_nor_its_state(interruption):
    def begin():
        seed(0)
        options = {"num_workers": 2, "worker_init_fn": seed_worker, "persistent_workers": True}
        loader = DataLoader(Noisy(), 2, True, **options)
        return loader, iter(loader)

    expected = plain(begin()[1])
    loader, batches = begin()
    seen = list(itertools.islice(batches, 3))
    interruption(iter(loader))
    seen.append(next(batches))
    state = loader.state_dict()
    assert plain([*seen, *batches]) == expected
    loader.load_state_dict(state)
    assert plain(loader) == expected[4:]


def test_resuming_after_every_batch():
    def make():
        return DataLoader(Noisy(), 3, True, num_workers=2)

    plait.manual_seed(0)
    loader = make()
    state, expected, seen = loader.state_dict(), plain(loader), []
    for _ in expected:
        (loader := make()).load_state_dict(state)
        seen.append(next(iter(loader)))
        state = loader.state_dict()
    assert plain(seen) == expected


def test_batches_that_came_out_of_order_do_not_come_again():
    dataset = kit.Acting({0: multiprocessing.Event().wait}, 12)
    loader = DataLoader(dataset, num_workers=2, in_order=False)
    batches = iter(loader)
    early = [int(next(batches)) for _ in range(5)]
    state = stored(loader.state_dict())
    loader.terminate()
    (loader := DataLoader(range(12))).load_state_dict(state)
    assert [int(x) for x in loader] == sorted(set(range(12)) - set(early))


def test_ctrl_c_loses_no_batch():
    def interrupt():
        del dataset.actions[3]
        raise KeyboardInterrupt

    loader = DataLoader(dataset := kit.Acting({3: interrupt}, 6), 2)
    with pytest.raises(KeyboardInterrupt):
        list(loader)
    loader.load_state_dict(loader.state_dict())
    assert [x.tolist() for x in loader] == [[2, 3], [4, 5]]


def test_a_sampler_that_does_not_repeat_itself_is_refused():
    class Private:
        def __iter__(self, rng=random.Random(0)):  # noqa: B008
            return iter(rng.sample(range(20), 20))

    next(iter(loader := DataLoader(range(20), 4, sampler=Private())))
    loader.load_state_dict(loader.state_dict())
    with pytest.raises(RuntimeError, match="after batch 1, as the sampler did not repeat"):
        iter(loader)


def test_a_state_that_does_not_fit_changes_nothing():
    next(iter(loader := DataLoader(range(20), 3, True)))
    state = loader.state_dict()
    plait.manual_seed(5)
    before = loader.state_dict()
    for wrong, match in [
        (DataLoader(range(21), 3, True).state_dict(), "dataset length is 20, but got one with 21"),
        (DataLoader(range(20), 4, True).state_dict(), "batch size is 3"),
        (DataLoader(range(20), 3, True, generator=plait.Generator()).state_dict(), "random state"),
        (state | {"version": 2}, "version 1"),
        ([], "a list without a version"),
        (state | {"pass": {"seed": 1}}, "damaged"),
        (state | {"pass": state["pass"] | {"lanes": [-1]}}, "damaged"),
        (state | {"sources": {"plait": [1]}}, "damaged"),
    ]:
        with pytest.raises(ValueError, match=match):
            loader.load_state_dict(wrong)
        assert loader.state_dict() == before


def test_version_1_still_resumes():
    stored = {
        "version": 1,
        "settings": {
            "dataset length": 7,
            "batch size": 2,
            "stream workers": None,
            "worker_init_fn workers": 0,
        },
        "workers": {},
        "sources": {"plait": [1, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0]},
        "pass": {
            "seed": 3280145044102482096,
            "sources": {"plait": [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]},
            "lanes": [1],
            "checksum": 171168928,
            "ahead": [],
            "workers": {},
        },
    }
    (loader := DataLoader(Noisy(7), 2, True)).load_state_dict(stored)
    assert [[batch[0], batch[3]] for batch in plain(loader)] == [
        [[2, 4], [0.5832993984222412, 0.4018988609313965]],
        [[0, 6], [0.7769116759300232, 0.8085821270942688]],
        [[3], [0.5321479439735413]],
    ]
