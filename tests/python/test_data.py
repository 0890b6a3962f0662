import collections
import gzip
import struct

import numpy as np
import pytest
import torch

import plait
from oracle import assert_same, compare_error, random_array
from plait.utils import data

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
    ],
    ids=str,
)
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


def test_workers_and_unequal_lengths_are_refused():
    with pytest.raises(NotImplementedError, match="num_workers=0"):
        data.DataLoader(table(plait), num_workers=2)
    with pytest.raises(ValueError, match="Size mismatch"):
        data.TensorDataset(plait.zeros(2), plait.zeros(3))


def idx_header(code, *shape):
    return struct.pack(f">HBB{len(shape)}I", 0, code, len(shape), *shape)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("shape", [(2, 300), (), (0, 70000)])
@pytest.mark.parametrize(
    ("code", "dtype"), [(8, "u1"), (9, "i1"), (11, "i2"), (12, "i4"), (13, "f4"), (14, "f8")]
)
def test_idx_files_are_read(code, dtype, shape, compress, tmp_path):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    path = tmp_path / "array"
    path.write_bytes(compress(idx_header(code, *shape) + array.astype(">" + dtype).tobytes()))
    np.testing.assert_array_equal(plait._C._read_idx(str(path)).numpy(), array, strict=True)


GOOD = idx_header(8, 200) + bytes(range(200))
ZIPPED = gzip.compress(GOOD)
BAD_FILES = {
    "empty": (b"", "truncated"),
    "text": (b"<html></html>", "not an IDX file"),
    "short header": (GOOD[:6], "truncated"),
    "short data": (GOOD[:-1], "truncated"),
    "long data": (GOOD + b"x", "more data"),
    "huge": (gzip.compress(idx_header(8, 60000, 28, 2800)), "too short"),
    "overflowing": (idx_header(14, *[2**31] * 4), "too short"),
    "overflowing and empty": (idx_header(8, 0, *[2**31] * 4), "too short"),
    "deep": (idx_header(8, *[1] * 200) + b"x", "200 dimensions"),
    "cut stream": (ZIPPED[:100], "truncated"),
    "cut trailer": (ZIPPED[:-3], "truncated"),
    "wrong checksum": (ZIPPED[:-8] + bytes(4) + ZIPPED[-4:], "corrupt"),
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_bad_idx_files_are_refused_by_name(fault, tmp_path):
    content, message = BAD_FILES[fault]
    (tmp_path / "labels.gz").write_bytes(content)
    with pytest.raises(RuntimeError, match=f"labels.gz.*{message}"):
        plait._C._read_idx(str(tmp_path / "labels.gz"))


def test_unreadable_idx_paths_are_os_errors(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        plait._C._read_idx(str(tmp_path / "absent"))
    with pytest.raises(IsADirectoryError):
        plait._C._read_idx(str(tmp_path))


def test_a_loader_without_workers_has_pytorchs_surface():
    def run(fw):
        calls = []
        loader = fw.utils.data.DataLoader(table(fw), 3, timeout=0, worker_init_fn=calls.append)
        batches = iter(loader)
        next(batches)
        options = (loader.timeout, loader.prefetch_factor, loader.persistent_workers)
        return len(batches), len(list(batches)), iter(batches) is batches, options, calls

    assert run(plait) == run(torch)
