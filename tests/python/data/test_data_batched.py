"""`set_attrs` and `BatchedDataset`."""

import copy
import dataclasses
import itertools
import os
import pickle
import signal
from collections.abc import Iterable

import numpy as np
import pytest

import loader_kit as kit
import plait
from plait.utils import data
from plait.utils.data import BatchedDataset, DataLoader, TensorDataset
from plait.utils.data.datapipes.map import SequenceWrapper
from plait.vision.datasets import CIFAR10

pytestmark = pytest.mark.on_devices


class Counting(BatchedDataset):
    offset = 0

    def __init__(self, **attrs):
        super().__init__()
        self.set_attrs(total_len=10, **attrs)

    def __getitem__(self, index):
        return index + self.offset


def lists(batches):
    return [batch.tolist() for batch in batches]


def test_the_same_object_gives_batches_from_then_on():
    d, other = (TensorDataset(*(plait.arange(3) + n for n in range(3))) for _ in range(2))
    assert d.set_attrs(batch_size=1) is d and isinstance(d, TensorDataset)
    assert [lists(batch) for batch in d] == [[[i], [i + 1], [i + 2]] for i in range(3)]
    assert next(iter(other))[0].shape == () and not isinstance(other, Iterable)


@pytest.mark.parametrize("make", [Counting, lambda: kit.Acting({}, 10).set_attrs()])
def test_defaults_and_that_len_and_indexing_mean_samples(make):
    d = make()
    settings = d.batch_size, d.shuffle, d.drop_last, d.num_workers, d.sampler
    assert (*settings, d.keep_numpy_array, d.endless) == (16, False, False, 0, None, False, False)
    d.set_attrs(batch_size=4)
    assert (len(d), d[9], d.num_batches, d.set_attrs(drop_last=True).num_batches) == (10, 9, 3, 2)
    assert lists(DataLoader(d, 5)) == [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]
    assert lists(DataLoader(data.Subset(d, [7, 2]), 2)) == [[7, 2]]
    assert lists(d.set_attrs(total_len=5)) == [[0, 1, 2, 3]] and len(d) == 5


@pytest.mark.parametrize("workers", [0, 2])
def test_attributes_change_between_epochs(workers):
    d = Counting(batch_size=6, num_workers=workers)
    assert next(iter(d)).tolist() == [0, 1, 2, 3, 4, 5]
    assert lists(d.set_attrs(offset=10, sampler=[3, 1])) == [[13, 11]]
    d.offset, d.sampler, d.shuffle, d.batch_size = 20, None, True, 10
    plait.manual_seed(0)
    (first,), (second,) = lists(d), lists(d)
    assert sorted(first) == sorted(second) == list(range(20, 30)) and first != second
    assert d.workers == []


@pytest.mark.parametrize(
    ("attrs", "kind", "match"),
    [
        ({"batchsize": 2}, AttributeError, "no attribute 'batchsize'"),
        ({"batch_size": 0}, ValueError, "batch_size=0"),
        ({"num_workers": -1}, ValueError, "num_workers"),
        ({"total_len": -1}, ValueError, "total_len"),
        ({"shuffle": True, "sampler": [0]}, ValueError, "mutually exclusive"),
    ],
)
def test_a_refused_attribute_changes_nothing(attrs, kind, match):
    d = kit.Noisy(3)
    with pytest.raises(kind, match=match):
        d.set_attrs(length=9, **attrs)
    assert type(d) is kit.Noisy and vars(d) == {"length": 3}


def test_streams_and_unknown_lengths_are_refused():
    with pytest.raises(TypeError, match="map-style"):
        kit.Shares(1).set_attrs(batch_size=1)
    with pytest.raises(TypeError, match="total_len"):
        iter(BatchedDataset())


@pytest.mark.parametrize("workers", [0, 2])
def test_break_starts_a_new_epoch_and_endless_goes_on(workers):
    d = Counting(batch_size=4, num_workers=workers)
    assert next(iter(d)).tolist() == next(iter(d)).tolist() == [0, 1, 2, 3]
    epoch = lists(d)
    assert lists(itertools.islice(d.set_attrs(endless=True), 7)) == [*epoch, *epoch, epoch[0]]
    for step, _ in enumerate(d):
        d.terminate()
        assert step == 0
    with pytest.raises(ValueError, match="no batch"):
        next(iter(d.set_attrs(total_len=0)))


def test_collate_batch():
    ones, counts = data.collate_batch([(1, 1), (1, 2), (1, 3)])
    np.testing.assert_array_equal(ones, np.array([1, 1, 1]), strict=True)
    np.testing.assert_array_equal(counts, np.array([1, 2, 3]), strict=True)
    mixed = Counting().collate_batch([{"x": plait.ones(2), "name": "a", "flag": True}])
    assert repr(mixed) == repr({"x": np.ones((1, 2), "f"), "name": ["a"], "flag": np.array([True])})


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize(("keep", "kind"), [(False, plait.Tensor), (True, np.ndarray)])
def test_dicts_stay_dicts(keep, kind, workers):
    d = SequenceWrapper([{"a": np.array([1, 2, 3])}])
    (batch,) = d.set_attrs(batch_size=1, keep_numpy_array=keep, num_workers=workers, shuffle=True)
    assert list(batch) == ["a"] and type(batch["a"]) is kind and batch["a"].tolist() == [[1, 2, 3]]
    assert callable(d.shuffle)


def test_a_subclass_collates_in_its_own_way():
    class Summed(Counting):
        def collate_batch(self, samples):
            return np.array([sum(samples)])

    plait.testing.assert_close(list(Summed(batch_size=5)), [plait.tensor([10]), plait.tensor([35])])


@pytest.mark.skipif("PLAIT_TEST_DATA" not in os.environ, reason="PLAIT_TEST_DATA is not set")
def test_untransformed_cifar():
    d = CIFAR10(os.path.join(os.environ["PLAIT_TEST_DATA"], "cifar10")).set_attrs(batch_size=16)
    images, labels = next(iter(d))
    assert (images.shape, images.dtype, labels.shape) == ((16, 32, 32, 3), plait.uint8, (16,))
    np.testing.assert_array_equal(images.numpy(), d.data[:16])


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda d: pickle.loads(pickle.dumps(d))]
)
def test_a_copy_batches_too_and_has_its_own_workers(clone):
    d = kit.Acting({}, 4).set_attrs(batch_size=3, num_workers=1)
    next(iter(d))
    other = clone(d)
    assert other.workers == [] and lists(other) == [[0, 1, 2], [3]] and len(d.workers) == 1


def test_batches_do_not_depend_on_the_workers():
    def run(workers):
        plait.manual_seed(0)
        return kit.plain(kit.Noisy().set_attrs(batch_size=3, shuffle=True, num_workers=workers))

    assert run(0) == run(3)


def test_a_killed_worker_is_named():
    d = kit.Acting({1: kit.stuck, 2: kit.stuck}).set_attrs(batch_size=1, num_workers=2)
    with pytest.raises(RuntimeError, match="worker 1 .*SIGKILL"):
        for _ in d:
            os.kill(d.workers[1].pid, signal.SIGKILL)


def test_terminate_ends_stuck_workers_and_the_program_exits_with_0():
    printed = kit.output_of("""
        d = Acting({1: stuck, 2: stuck}).set_attrs(batch_size=1, num_workers=2)
        for _ in d:
            eventually(lambda: d.worker_status().count("loading sample") == 2)
            break
        pids = [worker.pid for worker in d.workers]
        d.terminate()
        print(len(pids), any(map(is_running, pids)), d.workers)
    """)
    assert printed == "2 False []"


def test_a_frozen_dataset_with_a_total_len_of_its_own():
    @dataclasses.dataclass(frozen=True)
    class Windows(data.Dataset):
        total_len: int

        def __getitem__(self, index):
            return index

        def __len__(self):
            return self.total_len // 2

    windows = Windows(10).set_attrs(batch_size=3)
    assert [x.tolist() for x in windows] == [[0, 1, 2], [3, 4]]
    assert [x.tolist() for x in windows.set_attrs(total_len=2)] == [[0, 1]]
    assert windows.total_len == 10
