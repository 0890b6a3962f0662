"""Datasets, samplers, collation and the loader's arguments, beside PyTorch's."""

import collections
import types

import numpy as np
import pytest
import torch
from PIL import Image

import plait
from oracle import assert_same, compare_error, random_array
from plait.utils import data
from snippets import evaluate, lines

pytestmark = pytest.mark.on_devices

Pair = collections.namedtuple("Pair", "left right")


def table(fw, length=10):
    rows = fw.from_numpy(random_array((length, 2, 3)))
    return fw.utils.data.TensorDataset(rows, fw.arange(length))


def stream(fw):
    class Stream(fw.utils.data.IterableDataset):
        def __iter__(self):
            return (np.full(2, number) for number in range(7))

        def __len__(self):
            return 7

    return Stream()


def doubled(fw):
    class Doubled(fw.utils.data.TensorDataset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)[0]

    return Doubled(fw.arange(5))


def nested_subset(fw):
    return fw.utils.data.Subset(fw.utils.data.Subset(table(fw), range(9, 0, -1)), [4, 0, 7, 7, 2])


@pytest.mark.parametrize("dataset", [table, stream, doubled, nested_subset])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 3},
        {"batch_size": 3, "drop_last": True},
        {"batch_size": None},
        {"batch_size": 4, "collate_fn": len},
        # Only a fork can hand over the datasets whose classes are local.
        pytest.param({"batch_size": 3, "num_workers": 2}, marks=pytest.mark.host_only),
        pytest.param(
            {"batch_size": None, "num_workers": 1, "prefetch_factor": 1},
            marks=pytest.mark.host_only,
        ),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Length of IterableDataset")
def test_batches_match_pytorch(dataset, options):
    ours, theirs = (fw.utils.data.DataLoader(dataset(fw), **options) for fw in (plait, torch))
    assert len(ours) == len(theirs)
    assert_same(list(ours), list(theirs))
    assert type(next(iter(ours))).__name__ == type(next(iter(theirs))).__name__


@pytest.mark.parametrize(
    "options",
    [
        {"sampler": [3, -1, 3], "batch_size": 2},
        {"sampler": np.array([5, 1, 2]), "batch_size": 2},
        {"sampler": [[1, 2], [3]], "batch_size": None},
        {"batch_sampler": [[9], [0, 4, 2]]},
    ],
    ids=str,
)
def test_custom_samplers_match_pytorch(options):
    assert_same(*(list(fw.utils.data.DataLoader(table(fw), **options)) for fw in (plait, torch)))


def test_collation_matches_pytorch():
    def collate(fw):
        samples = [
            {
                "pair": Pair(i, i / 2),
                "flag": i > 0,
                "name": str(i),
                "more": (np.float32(i), [np.ones(2) * i, fw.ones(1)]),
            }
            for i in range(3)
        ]
        return fw.utils.data.default_collate(samples)

    ours, theirs = collate(plait), collate(torch)
    assert_same(list(ours.items()), list(theirs.items()))
    assert type(ours["pair"]) is Pair


def test_shuffling_visits_everything_and_follows_the_seed():
    def two_epochs(**options):
        loader = data.DataLoader(table(plait, 50), 8, shuffle=True, **options)
        return [plait.cat([numbers for _, numbers in loader]).tolist() for _ in range(2)]

    plait.manual_seed(1)
    first, second = two_epochs()
    assert sorted(first) == sorted(second) == list(range(50))
    assert first != second
    plait.manual_seed(1)
    assert two_epochs() == [first, second]
    assert two_epochs(generator=plait.Generator().manual_seed(1)) == [first, second]


def test_random_sampler_draws_num_samples():
    counts = collections.Counter(data.RandomSampler(range(4), num_samples=10))
    assert sorted(counts.values()) == [2, 2, 3, 3]
    drawn = list(data.RandomSampler(range(4), replacement=True, num_samples=5000))
    assert (len(drawn), set(drawn)) == (5000, {0, 1, 2, 3})
    with pytest.raises(ValueError, match="empty"):
        list(data.RandomSampler([], num_samples=1))


@pytest.mark.parametrize("lengths", [[7, 3], [0.35, 0.35, 0.3], [1.0]])
def test_random_split_deals_out_every_sample(lengths):
    ours, theirs = (fw.utils.data.random_split(table(fw), lengths) for fw in (plait, torch))
    assert list(map(len, ours)) == list(map(len, theirs))
    assert sorted(int(number) for part in ours for _, number in part) == list(range(10))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda fw, d: d.DataLoader(table(fw), 0), "batch_size=0"),
        (lambda fw, d: d.DataLoader(table(fw), shuffle=True, sampler=[0]), "mutually exclusive"),
        (lambda fw, d: d.DataLoader(table(fw), 2, batch_sampler=[[0]]), "mutually exclusive"),
        (lambda fw, d: d.DataLoader(table(fw), None, drop_last=True), "mutually exclusive"),
        (lambda fw, d: d.DataLoader(stream(fw), shuffle=True), "IterableDataset"),
        (lambda fw, d: d.DataLoader(table(fw), num_workers=-1), "-1"),
        (lambda fw, d: d.DataLoader(table(fw), prefetch_factor=2), "prefetch_factor"),
        (lambda fw, d: d.DataLoader(table(fw, 0), shuffle=True), "num_samples=0"),
        (lambda fw, d: setattr(d.DataLoader(table(fw)), "batch_size", 2), "batch_size"),
        (lambda fw, d: list(d.DataLoader(table(fw), sampler=[10])), "10"),
        (lambda fw, d: d.random_split(table(fw), [3, 3]), "Sum of input lengths"),
        (lambda fw, d: d.default_collate([[1], [1, 2]]), "equal size"),
        (lambda fw, d: d.default_collate([None]), "NoneType"),
        (lambda fw, d: d.default_collate([np.array(["a"])]), "U1"),
    ],
)
def test_mistakes_raise_pytorchs_exception(mistake, message):
    compare_error(lambda fw: mistake(fw, fw.utils.data), message)


def test_a_loader_without_workers_has_pytorchs_surface():
    def run(fw):
        calls = []
        loader = fw.utils.data.DataLoader(table(fw), 3, timeout=0, worker_init_fn=calls.append)
        batches = iter(loader)
        next(batches)
        options = (loader.timeout, loader.prefetch_factor, loader.persistent_workers)
        return len(batches), len(list(batches)), iter(batches) is batches, options, calls

    assert run(plait) == run(torch)


def run(fw, source):
    class Squares(fw.utils.data.Dataset):
        """Knows whole batches, and gives `extra` samples too many."""

        def __init__(self, extra=0):
            self.extra = extra

        def __getitem__(self, index):
            return index**2

        def __getitems__(self, indices):
            return [-(index**2) for index in indices] + [0] * self.extra

        def __len__(self):
            return 4

    collation = fw.utils.data._utils.collate
    scope = vars(fw.utils.data) | {"collate": collation.collate}
    scope["default_collate_fn_map"] = collation.default_collate_fn_map
    helpers = {"t": table(fw, 4), "s": stream(fw), "Squares": Squares, "Pair": Pair}
    return evaluate(fw, source, **scope | helpers | {"collections": collections, "types": types})


def outline(value):
    """The containers' types and the tensors' dtypes and values."""
    if isinstance(value, (plait.Tensor, torch.Tensor)):
        return str(value.dtype).split(".")[1], value.tolist()
    if isinstance(value, collections.abc.Mapping):
        return type(value).__name__, [(key, outline(item)) for key, item in value.items()]
    if isinstance(value, (list, tuple, collections.deque, collections.UserList)):
        return type(value).__name__, [outline(item) for item in value]
    return repr(value)


@lines("""
    d = StackDataset(t, range(4)); len(d), d[1], d.__getitems__([3, 0])
    d = StackDataset(a=Squares(), b="wxyz"); d[2], d.__getitems__([1, 2]), list(DataLoader(d, 3))
    d = t + t + t; type(d).__name__, len(d), [d[i] for i in (0, 4, 11, -1, -12)]
    d = ConcatDataset([[1], [], [2, 3]]); list(d), d.cumulative_sizes
    d = s + s; type(d).__name__, len(d), list(DataLoader(d, 4))
    list(ChainDataset([])), list(DataLoader(Subset(Squares(), [3, 1, 1]), 2)), \
        Subset(t, [2, 1])[[0, 1]]
    [len(part) for part in random_split(range(11), [0.5, 0.25, 0.25])]
    list(SequentialSampler("abc")), len(RandomSampler("abc")), sorted(RandomSampler("abc"))
    len(RandomSampler("abc", True, 7)), len(list(RandomSampler("abc", num_samples=7)))
    sorted(SubsetRandomSampler([5, 9, 5])), len(SubsetRandomSampler([5, 9]))
    list(WeightedRandomSampler([0, 2, 0], 3)), sorted(WeightedRandomSampler([1, 0, 9], 2, False))
    [(list(b), len(b)) for drop in (True, False) for b in [BatchSampler(range(7), 3, drop)]]
    [list(DistributedSampler(range(n), 3, r, False)) for n in (1, 7, 9) for r in range(3)]
    [list(DistributedSampler(range(n), 3, r, False, 0, True)) for n in (2, 7, 9) for r in range(3)]
    [len(DistributedSampler(range(n), 4, 1, drop_last=drop)) for n in range(9) for drop in (0, 1)]
    default_collate([True, False]), default_collate([1, 2]), default_collate([1.0, 2])
    default_collate(["a", "b"]), default_collate([b"a"]), default_collate([("a", 1), ("b", 2)])
    [default_collate([kind(1), kind(0)]) for kind in (np.bool_, np.uint8, np.int32, np.float16)]
    default_collate([np.ones((2, 0)), np.ones((2, 0))]), default_collate([np.array(3)])
    default_collate([collections.OrderedDict(b=1, a=[2.0])] * 2), default_collate([Pair(1, "a")])
    default_collate([types.MappingProxyType({"a": 1})]), default_collate([range(2), range(2)])
    default_collate([collections.defaultdict(int, a=1)]), default_collate([collections.deque([1])])
    default_collate([collections.UserDict(a=1)]), default_collate([collections.UserList([1, 2])])
    default_convert({"a": np.ones(2), "b": (np.int8(1), 2, "c", None), "c": Pair(np.ones(1), 1)})
    default_convert(np.array(["a"])), default_convert(range(2)), default_convert(b"x")
    collate([[1, 2.5], [3, 4.5]], collate_fn_map={int: lambda b, **_: sum(b), \
        (str, float): lambda b, **_: max(b)})
    collate([{"a": None}], collate_fn_map={**default_collate_fn_map, type(None): lambda b, **_: 7})
    get_worker_info(), DataLoader(t, num_workers=1).prefetch_factor, DataLoader(t).prefetch_factor
    d = DataLoader(t, batch_sampler=[[0]]); \
        d.batch_size, d.drop_last, len(d), type(d.sampler).__name__
    d = DataLoader(t, 3, num_workers=2); d.num_workers = 1; list(d)
    DataLoader(t, num_workers=1, \
        multiprocessing_context="spawn").multiprocessing_context.get_start_method()
""")
def test_results_match_pytorch(source):
    assert outline(run(plait, source)) == outline(run(torch, source))


@lines("""
    StackDataset(t, a=t)
    StackDataset(t, range(3))
    StackDataset(a=t, b=range(3))
    StackDataset()
    StackDataset(Squares(1), t).__getitems__([0, 1])
    StackDataset(a=Squares(1)).__getitems__([0, 1])
    ConcatDataset([])
    ConcatDataset([t, s])
    (t + t)[8]
    (t + t)[-9]
    list(ChainDataset([t]))
    len(s + t)
    Dataset()[0]
    random_split(t, [3, 3])
    random_split(t, [1.5, -0.5])
    RandomSampler(t, replacement=1)
    RandomSampler(t, num_samples=0)
    WeightedRandomSampler([1], 0)
    WeightedRandomSampler([1], 1, replacement=None)
    WeightedRandomSampler([[1]], 1)
    BatchSampler(t, True, False)
    BatchSampler(t, 2, 0)
    DistributedSampler(t, 2, 2)
    DistributedSampler(t, 2, -1)
    default_collate([[1], [1, 2]])
    default_collate([object()])
    default_collate([np.array([None])])
    default_collate([{"a": 1}, {"b": 1}])
    DataLoader(t, num_workers=-1)
    DataLoader(t, timeout=-1)
    DataLoader(t, prefetch_factor=2)
    DataLoader(t, num_workers=1, prefetch_factor=-1)
    DataLoader(t, persistent_workers=True)
    DataLoader(t, multiprocessing_context="fork")
    DataLoader(t, num_workers=1, multiprocessing_context="clone")
    DataLoader(t, num_workers=1, multiprocessing_context=3)
    DataLoader(s, shuffle=True)
    DataLoader(s, sampler=[0])
    DataLoader(s, batch_sampler=[[0]])
    DataLoader(t, shuffle=True, sampler=[0])
    DataLoader(t, 2, batch_sampler=[[0]])
    DataLoader(t, None, drop_last=True)
    setattr(DataLoader(t), "persistent_workers", True)
""")
def test_errors_begin_with_pytorchs_message(source):
    with pytest.raises(Exception) as theirs:
        run(torch, source)
    with pytest.raises(theirs.type) as ours:
        run(plait, source)
    assert str(ours.value).startswith(str(theirs.value).rstrip("."))


def test_unequal_tensors_are_refused():
    with pytest.raises(ValueError, match="Size mismatch"):
        data.TensorDataset(plait.zeros(2), plait.zeros(3))


def test_weights_decide_how_often_a_sample_is_drawn():
    plait.manual_seed(0)
    counts = np.bincount(list(data.WeightedRandomSampler([1, 0, 3], 8000)))
    np.testing.assert_allclose(counts, [2000, 0, 6000], atol=150)


def test_ranks_share_each_epoch_and_reshuffle_unless_the_epoch_is_set():
    samplers = [data.DistributedSampler(range(30), 3, rank) for rank in range(3)]
    first, second = ([list(sampler) for sampler in samplers] for _ in range(2))
    assert sorted(sum(first, [])) == sorted(sum(second, [])) == list(range(30))  # noqa: RUF017
    assert first != second
    samplers[0].set_epoch(0)
    assert list(samplers[0]) == list(samplers[0]) == first[0]


def test_images_stack_as_bytes():
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    batch = data.default_collate([Image.fromarray(pixels)] * 5)
    np.testing.assert_array_equal(batch.numpy(), np.stack([pixels] * 5), strict=True)
    with pytest.raises(RuntimeError, match="RGB 4x2 and L 1x1"):
        data.default_collate([Image.fromarray(pixels), Image.new("L", (1, 1))])


@pytest.mark.host_only
def test_pin_memory_says_that_it_does_nothing():
    with pytest.warns(UserWarning, match="no accelerator"):
        assert len(list(data.DataLoader(range(3), pin_memory=True))) == 3
