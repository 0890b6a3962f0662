"""Which of a stream's generators stay in step between workers and ranks, and how they resume."""

import functools
import itertools
import random

import numpy as np
import pytest

import loader_kit as kit
import plait
from plait.utils import data
from plait.utils.data import DataLoader
from plait.utils.data import get_worker_info as who_am_i

ALL = list(range(20))


class Shuffled(data.IterableDataset):
    def __init__(self, seed=0):
        self.generator = random.Random(seed)

    def order(self):
        return sorted(ALL, key=lambda _: self.generator.random())


class ThroughModule(Shuffled):
    def __iter__(self):
        return iter(kit.share_of(self.order()))


class ThroughAlias(Shuffled):
    @property
    def share(self):
        return slice(who_am_i().id, None, 2)

    def __iter__(self):
        return iter(self.order()[self.share])


class ThroughImport(Shuffled):
    @functools.cached_property
    def share(self):
        from loader_kit import share_of

        return share_of

    def __iter__(self):
        return iter(self.share(self.order()))


class Whole(Shuffled):
    share = slice(None)

    def __iter__(self):
        return iter(self.order()[self.share])


def take_share(worker):
    data.get_worker_info().dataset.share = slice(worker, None, 2)


class Dealer:
    def __init__(self):
        self.generator = plait.Generator().manual_seed(0)

    def __call__(self):
        weights = plait.ones(20)
        return kit.share_of(plait.multinomial(weights, 20, generator=self.generator).tolist())


class Of(data.IterableDataset):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return iter(self.make())


def enclosing():
    generator = np.random.default_rng(0)
    return Of(lambda: kit.share_of(generator.permutation(20).tolist()))


def sampling():
    sampler = data.RandomSampler(ALL, generator=plait.Generator().manual_seed(0))
    return Of(lambda: kit.share_of(list(sampler)))


def piped():
    return data.datapipes.iter.IterableWrapper(Whole(), deepcopy=False).sharding_filter()


def loader_of(stream, workers=2, **options):
    return DataLoader(stream, None, num_workers=workers, **options)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize(
    "make",
    [ThroughModule, ThroughAlias, ThroughImport, lambda: Of(Dealer()), enclosing, sampling, piped],
)
def test_workers_share_out_one_new_order_in_each_pass(make, persistent):
    loader = loader_of(make(), persistent_workers=persistent)
    orders = [tuple(loader) for _ in range(3)]
    assert [sorted(order) for order in orders] == [ALL] * 3 and len(set(orders)) == 3


def test_a_worker_init_fn_may_take_the_share():
    loader = loader_of(Whole(), worker_init_fn=take_share)
    assert list(loader) == Whole().order() and sorted(loader) == ALL


def test_a_collate_fn_may_hold_the_streams_generator():
    generator = (stream := ThroughModule()).generator
    assert sorted(loader_of(stream, collate_fn=lambda n: generator and n)) == ALL


@pytest.mark.parametrize("persistent", [False, True])
def test_a_generator_that_the_program_seeds_is_left_alone(persistent):
    loader = loader_of(stream := ThroughModule(), persistent_workers=persistent)
    for epoch in range(3):
        stream.generator.seed(epoch)
        assert list(loader) == Whole(epoch).order()


def test_without_shares_all_generators_differ():
    generator, transform = np.random.default_rng(1), kit.Jitter(seed=2)
    loader = loader_of(Of(lambda: [int(generator.choice(2**60)), transform()]))
    assert len({*loader, *loader}) == 8


@pytest.mark.parametrize("make", [Whole, ThroughModule])
def test_ranks_with_other_seeds_draw_one_order(make):
    def passes(rank):
        plait.manual_seed(rank)
        loader = loader_of(make())
        return list(loader), list(loader)

    assert passes(0) == passes(1)


@pytest.mark.parametrize("seed", [0, None])
@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize(("passes", "steps"), [(0, 3), (1, 0), (1, 3), (2, 0)])
def test_resuming_with_workers(seed, persistent, passes, steps):
    first, second = (loader_of(ThroughModule(seed), persistent_workers=persistent) for _ in "12")
    for _ in range(passes):
        list(first)
    rest = iter(first) if steps else first
    for _ in range(steps):
        next(rest)
    state = first.state_dict()
    expected = list(rest), list(first)
    for loader in (second, first):
        loader.load_state_dict(state)
        assert (list(loader), list(loader)) == expected


@pytest.mark.parametrize("steps", [0, 3])
def test_resuming_persistent_workers_with_a_worker_init_fn(steps):
    options = {"worker_init_fn": take_share, "persistent_workers": True}
    first, second = (loader_of(Whole(), **options) for _ in range(2))
    list(first)
    list(itertools.islice(rest := iter(first), steps))
    second.load_state_dict(first.state_dict())
    assert (list(second), list(second)) == (list(rest), list(first))


def test_another_ranks_state_leaves_the_generators_their_seeds():
    first, unbroken, second = (loader_of(ThroughModule(seed)) for seed in (0, 1, 1))
    for loader in (first, unbroken):
        list(loader)
        list(itertools.islice(rest := iter(loader), 4))
    second.load_state_dict(first.state_dict() | {"rank": 1})
    assert list(second) == list(rest)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_state_without_the_generators_goes_on_to_new_orders(workers):
    first, second, third = (loader_of(ThroughModule(), workers) for _ in range(3))
    list(itertools.islice(rest := iter(first), 3))
    second.load_state_dict(kit.without_optional_keys(first.state_dict()))
    assert next(resumed := iter(second)) == next(rest)
    third.load_state_dict(second.state_dict())
    expected = list(rest), list(first)
    assert (list(resumed), list(second)) == expected == (list(third), list(third))
