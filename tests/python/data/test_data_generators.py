"""Generators that datasets hold, and streams and samplers that do not repeat themselves."""

import functools
import itertools
import random
import zlib

import numpy as np
import pytest

import loader_kit as kit
import plait
from loader_kit import Jitter, Transformed, TransformedStream, plain
from plait.utils import data
from plait.utils.data import DataLoader

GLOBAL_GENERATOR = np.random.default_rng(5)


def every_kind(seed=1):
    return Transformed(*(Jitter(kind, seed) for kind in kit.GENERATORS))


def passes(dataset, count=2, **options):
    plait.manual_seed(0)
    loader = DataLoader(dataset, 2, **options)
    return [plain(loader) for _ in range(count)]


def are_distinct(batches):
    return len(numbers := np.ravel(batches)) == len(set(numbers))


@pytest.mark.parametrize(
    "options",
    [{}, {"persistent_workers": True}, {"multiprocessing_context": "spawn"}],
    ids=["fork", "persistent", "spawn"],
)
def test_numbers_differ_everywhere_and_do_not_depend_on_the_workers(options):
    dataset = every_kind()
    expected = passes(dataset)
    assert are_distinct(expected) and passes(dataset, num_workers=2, **options) == expected
    assert dataset[0] == every_kind()[0]


def draw_from_the_globals():
    # An odd count of normal numbers leaves one over in both generators.
    return [random.gauss(), random.random(), np.random.randn(), np.random.rand()]


@pytest.mark.parametrize("source", [np.random.MT19937, np.random.PCG64])
def test_samples_and_the_loop_keep_their_global_numbers_apart(source):
    def run(batches):
        plait.manual_seed(0), random.seed(1), np.random.set_bit_generator(source(2))
        return [(batch, draw_from_the_globals()) for batch in batches]

    def loader(**options):
        return DataLoader(range(5), collate_fn=lambda _: draw_from_the_globals(), **options)

    original = np.random.get_bit_generator()
    try:
        actual, idle = run(loader()), run(range(5))
        assert [loops for _, loops in actual] == [loops for _, loops in idle]
        assert actual == run(loader(num_workers=1, multiprocessing_context="fork"))
    finally:
        np.random.set_bit_generator(original)


def test_wherever_a_generator_is_held():
    enclosed = random.Random(1)

    class Keeper:
        shared = np.random.RandomState(2)

        def __call__(self):
            return self.shared.rand()

    transforms = [
        lambda: -enclosed.random(),
        lambda: -GLOBAL_GENERATOR.random(),
        Keeper(),
        random.Random(3).random,
        np.random.default_rng(4).random,
        functools.partial(Jitter.__call__, Jitter("python", 6)),
    ]
    nested = data.StackDataset(data.Subset(Transformed(*transforms), range(12)))
    assert are_distinct([x.numpy() for (xs,) in DataLoader(nested, num_workers=2) for x in xs])
    collate = Jitter()
    assert are_distinct(list(DataLoader(range(8), collate_fn=collate, num_workers=2)))


def test_a_generators_own_seed_counts():
    columns = np.array(passes(Transformed(*(Jitter(seed=s) for s in (1, 1, 2))))).T.swapaxes(0, 1)
    assert (columns[0] == columns[1]).all() and are_distinct(columns[1:])


class Spawning:
    def __init__(self, seed=0):
        self.generator = np.random.default_rng(seed)

    def __call__(self):
        return self.generator.spawn(1)[0].random()


def test_spawned_generators_differ_too():
    dataset = Transformed(Spawning())
    expected = passes(dataset)
    assert are_distinct(expected) and passes(dataset, num_workers=2) == expected
    assert dataset[0] == [Spawning()()]


def test_a_jumped_generator_repeats_between_runs():
    def make():
        return Transformed(np.random.Generator(np.random.PCG64(0).jumped()).random)

    assert passes(make()) == passes(make())


def test_ranks_differ():
    samplers = [data.DistributedSampler(range(12), 2, rank) for rank in range(2)]
    assert are_distinct([passes(every_kind(), sampler=sampler) for sampler in samplers])


def test_a_batch_seeds_only_the_parts_that_it_reads():
    seeded = []

    class Counting(random.Random):
        def seed(self, seed):
            seeded.append(seed)
            super().seed(seed)

    parts = [Transformed(Counting(seed).random, length=2) for seed in range(100)]
    dataset = data.Subset(data.ConcatDataset(parts), range(-200, 0))
    seeded.clear()
    expected = passes(dataset)
    assert len(seeded) == 2 * 100
    assert are_distinct(expected) and passes(dataset, num_workers=2) == expected


def seed_by_number(worker):
    data.get_worker_info().dataset.transforms[0].generator = np.random.default_rng(worker)


def test_a_worker_init_fn_has_the_last_word():
    (batches,) = np.array(passes(every_kind(), 1, num_workers=2, worker_init_fn=seed_by_number))
    assert batches[1::2, 0].ravel().tolist() == np.random.default_rng(1).random(6).tolist()
    assert are_distinct(batches)


@pytest.mark.parametrize("persistent", [False, True])
def test_a_streams_workers_shuffle_alike_and_transform_differently(persistent):
    both = passes(TransformedStream(Jitter()), num_workers=2, persistent_workers=persistent)
    indices, numbers = np.moveaxis(both, 2, 0)
    assert np.sort(indices.reshape(2, -1)).tolist() == [list(range(12))] * 2
    assert are_distinct(numbers)


class Shuffling(data.Sampler):
    def __init__(self):
        self.generator = np.random.default_rng()

    def __iter__(self):
        return iter(self.generator.permutation(12).tolist())


@pytest.mark.parametrize(
    "make",
    [
        lambda: DataLoader(every_kind(None), 2),
        lambda: DataLoader(every_kind(None), 2, num_workers=2, persistent_workers=True),
        lambda: DataLoader(every_kind(), 2, sampler=Shuffling()),
        lambda: DataLoader(TransformedStream(Jitter(seed=None)), 2),
        lambda: DataLoader(TransformedStream(Jitter(seed=None)), 2, num_workers=2),
        lambda: DataLoader(
            TransformedStream(Jitter(seed=None)), 2, num_workers=2, persistent_workers=True
        ),
        lambda: DataLoader(Transformed(Spawning(None)), 2),
        # So many states do not fit into a worker's message.
        lambda: DataLoader(
            Transformed(*(Jitter("python", None) for _ in range(12))),
            2,
            num_workers=2,
            worker_init_fn=seed_by_number,
            persistent_workers=True,
        ),
    ],
)
def test_resuming_is_exact_even_with_unseeded_generators(make, tmp_path):
    list(loader := make())
    batches = iter(loader)
    list(itertools.islice(batches, 3))
    plait.save(loader.state_dict(), tmp_path / "state")
    expected = plain(batches), plain(loader)
    (loader := make()).load_state_dict(plait.load(tmp_path / "state"))
    assert (plain(loader), plain(loader)) == expected


class Stream(data.IterableDataset):
    def __init__(self, wrap, first):
        self.wrap, self.first = wrap, first

    def __iter__(self):
        return map(self.wrap, range(self.first, self.first + 40))


def resumed(first, second, steps, edit=lambda state: state):
    batches = iter(first)
    list(itertools.islice(batches, steps))
    second.load_state_dict(edit(first.state_dict()))
    return list(second)


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(
    "wrap", [str, float, lambda n: {"x": (plait.full((9, 9), n),)}, lambda n: np.full(30, n)]
)
def test_a_stream_that_does_not_repeat_itself_is_refused(workers, wrap):
    def make(first):
        return DataLoader(Stream(wrap, first), 2, num_workers=workers)

    assert len(resumed(make(0), make(0), 18)) == 2
    with pytest.raises(RuntimeError, match="after batch 18, as the stream did not repeat"):
        resumed(make(0), make(1), 18)


def test_a_loop_that_shares_a_generator_with_its_stream():
    def after_dropout(wrap):
        first, second = (DataLoader(Stream(wrap, 0), 2) for _ in range(2))
        for _ in itertools.islice(first, 10):
            plait.rand(1)
        second.load_state_dict(first.state_dict())
        return list(second)

    transformed = after_dropout(lambda n: (plait.rand(3, 3), n))
    assert plait.cat([labels for _, labels in transformed]).tolist() == list(range(20, 40))
    with pytest.raises(RuntimeError, match="stream did not repeat"):
        after_dropout(lambda _: plait.randint(40, ()))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stored_stream_without_checksums_resumes(workers):
    loaders = (DataLoader(Stream(Jitter(), 0), 20, num_workers=workers) for _ in range(2))
    assert len(resumed(*loaders, 1, kit.without_optional_keys)) == (3 if workers else 1)


def test_the_order_of_keys_that_are_no_integers_is_checked():
    def make(keys):
        return DataLoader({"a": 1, "b": 2, "c": 3}, sampler=list(keys))

    with pytest.raises(RuntimeError, match="sampler did not repeat its order"):
        resumed(make("abc"), make("cba"), 1)

    def unchecked(state):
        return state | {"pass": state["pass"] | {"checksum": zlib.crc32(b"?")}}

    for edit in (dict, unchecked):
        assert [int(x) for x in resumed(make("abc"), make("abc"), 1, edit)] == [2, 3]
