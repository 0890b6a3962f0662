"""Worker processes at work: what they give, their random numbers, and how batches cross."""

import copy
import gc
import multiprocessing
import pickle
import random
import threading

import numpy as np
import pytest
import torch

import loader_kit as kit
import plait
from loader_kit import START_METHODS, Frames, Noisy, plain
from plait.utils import data
from plait.utils.data import DataLoader


def two_epochs(dataset=None, seed=0, **options):
    plait.manual_seed(seed)
    loader = DataLoader(dataset or Noisy(), 3, **options)
    return plain(loader), plain(loader)


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 1},
        {"num_workers": 3, "prefetch_factor": 1},
        {"num_workers": 2, "persistent_workers": True},
        *({"num_workers": 2, "multiprocessing_context": method} for method in START_METHODS),
    ],
    ids=str,
)
def test_batches_do_not_depend_on_the_workers(options):
    assert two_epochs(shuffle=True, **options) == two_epochs(shuffle=True)


def test_draws_of_the_program_change_no_batch_of_a_running_pass():
    def run(workers):
        plait.manual_seed(0)
        sampler = data.RandomSampler(range(4), num_samples=40)
        batches = iter(DataLoader(Noisy(), 3, sampler=sampler, num_workers=workers))
        return [(plait.rand(()).item(), plain([next(batches)])) for _ in range(14)]

    assert run(0) == run(2)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.on_devices
def test_no_random_number_repeats(workers):
    epochs = [
        epoch
        for rank in range(2)
        for epoch in two_epochs(
            sampler=data.DistributedSampler(range(20), 2, rank), num_workers=workers
        )
    ]
    numbers = [n for epoch in epochs for batch in epoch for column in batch[1:] for n in column]
    assert len(set(numbers)) == len(numbers) == 2 * 2 * 10 * 3
    assert two_epochs(seed=1, num_workers=workers) != two_epochs(seed=2, num_workers=workers)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.on_devices
def test_the_callers_generators_are_undisturbed(workers):
    def draws(load):
        random.seed(1), np.random.seed(1), plait.manual_seed(1), np.random.randn()
        if load:
            list(DataLoader(Noisy(), 4, True, num_workers=workers, generator=plait.Generator()))
        return random.random(), np.random.randn(), plait.rand(()).item()

    assert draws(True) == draws(False)


def test_worker_init_fn_takes_over_the_seeding():
    loader = DataLoader(Noisy(4), 2, num_workers=2, worker_init_fn=random.seed)
    expected = [[rng.random(), rng.random()] for rng in map(random.Random, range(2))]
    first, second = plain(loader), plain(loader)
    assert [batch[1] for batch in first] == [batch[1] for batch in second] == expected
    assert len({n for batch in first + second for n in batch[2] + batch[3]}) == 16


@pytest.mark.parametrize("method", START_METHODS)
def test_worker_info(method):
    options = {"collate_fn": kit.describe_worker, "multiprocessing_context": method}
    first, second, third = DataLoader(range(3), num_workers=2, **options)
    assert first == third == (0, 2, first[2], 3, 1)
    assert second == (1, 2, first[2] + 1, 3, 1)


@pytest.mark.parametrize(
    "options", [{"batch_size": 2}, {"batch_size": 3, "drop_last": True}], ids=str
)
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_uneven_streams_interleave_as_in_pytorch(options):
    def run(fw):
        class Shares(fw.utils.data.IterableDataset):
            def __iter__(self):
                worker = fw.utils.data.get_worker_info().id
                return iter(range(100 * worker, 100 * worker + [3, 0, 14][worker]))

        return [x.tolist() for x in fw.utils.data.DataLoader(Shares(), num_workers=3, **options)]

    assert run(plait) == run(torch)


def test_a_stream_that_every_worker_repeats_is_pointed_out():
    class Whole(data.IterableDataset):
        __iter__, __len__ = range(6).__iter__, range(6).__len__

    loader = DataLoader(Whole(), num_workers=2)
    with pytest.warns(UserWarning, match="reported to be 6.*get_worker_info"):
        assert len(loader) == 6 and len(list(loader)) == 12


def test_persistent_workers_stay_and_forget_an_abandoned_pass():
    loader = DataLoader(range(40), num_workers=2, persistent_workers=True)
    next(iter(loader))
    pids = [worker.pid for worker in loader.workers]
    assert [int(x) for x in loader] == [int(x) for x in loader] == list(range(40))
    assert [worker.pid for worker in loader.workers] == pids and len(pids) == 2
    assert pickle.loads(pickle.dumps(loader)).workers == copy.copy(loader).workers == []
    del loader
    assert not any(map(kit.is_running, pids))


@pytest.mark.parametrize("dataset", [Noisy(), kit.Shares(9, 7)], ids=["map", "stream"])
def test_a_preview_does_not_restart_a_running_pass(dataset):
    def run(previews):
        plait.manual_seed(0)
        loader = DataLoader(dataset, 2, num_workers=2, persistent_workers=True)
        return plain(batch for batch in loader if not previews or next(iter(loader)))

    assert run(True) == run(False)


def test_out_of_order_batches_pass_a_slow_one():
    gate = multiprocessing.Event()
    batches = iter(DataLoader(kit.Acting({0: gate.wait}, 12), num_workers=2, in_order=False))
    early = [int(next(batches)) for _ in range(10)]
    gate.set()
    assert sorted(early) == [1, *range(3, 12)] and [int(x) for x in batches] == [0, 2]


def test_prefetching_is_bounded():
    count = multiprocessing.Value("i")

    def note():
        with count.get_lock():
            count.value += 1

    dataset = kit.Acting(dict.fromkeys(range(99), note), 99)
    batches = iter(loader := DataLoader(dataset, 2, num_workers=2, prefetch_factor=3))
    next(batches)
    assert kit.eventually(lambda: count.value == 2 * (1 + 2 * 3))
    assert kit.eventually(lambda: loader.worker_status().count("waiting for the main process") == 2)
    assert count.value == 14


def test_batches_lie_in_shared_buffers_that_are_used_again():
    def collate(samples):
        frames, labels = data.default_collate(samples)
        return frames, labels, any(frames.data_ptr() in span for span in kit.shared_mappings())

    addresses = set()
    for frames, labels, stacked_there in DataLoader(
        Frames(200), 2, num_workers=2, collate_fn=collate
    ):
        spans = kit.shared_mappings()
        assert stacked_there and any(frames.data_ptr() in span for span in spans)
        assert not any(labels.data_ptr() in span for span in spans)
        assert frames.equal(labels.float()[:, None, None].expand(2, 128, 128))
        addresses.add(frames.data_ptr())
    assert len(addresses) <= 2 * 4


@pytest.mark.parametrize("keep", [lambda x: x, lambda x: x[1, 5], lambda x: x.numpy()[1:]])
def test_what_the_program_keeps_is_never_overwritten(keep):
    kept = [keep(frames) for frames, _ in DataLoader(Frames(120), 2, num_workers=2)]
    assert [float(x.max()) for x in kept] == list(range(1, 120, 2))


def test_what_a_worker_keeps_is_never_overwritten():
    kept = []

    def collate(samples):
        kept.append(data.default_collate(samples)[0])
        return kept[-1], [float(x.max()) for x in kept]

    maxima = [seen for _, seen in DataLoader(Frames(30), num_workers=1, collate_fn=collate)]
    assert maxima[-1] == list(range(30))


def test_all_kinds_of_value_cross():
    def make(_):
        plait.manual_seed(0)
        large = plait.randn(2, 8, 40, 40)
        tagged = large + 1
        tagged.note = "kept"
        tensors = [
            *(large.to(dtype) for dtype in (plait.bfloat16, plait.bool, plait.int64)),
            *(large.contiguous(memory_format=plait.channels_last), large[..., 0], large[:0]),
            *(large[0, 0].expand(9, 40, 40), plait.nn.Parameter(large), plait.tensor(3), tagged),
        ]
        arrays = [large.numpy().T, np.arange(9999).astype("U5"), np.array([None] * 9999)]
        return tensors, arrays, {"text": "x" * 10**6, "twice": (large, large)}

    (tensors, arrays, rest), expected = (
        next(iter(DataLoader([0], num_workers=1, collate_fn=make))),
        make(0),
    )
    for ours, made in zip(tensors, expected[0], strict=True):
        assert (type(ours), ours.dtype, vars(ours)) == (type(made), made.dtype, vars(made))
        assert ours.equal(made) and ours.requires_grad == made.requires_grad
    assert tensors[3].stride() == expected[0][3].stride()
    for ours, made in zip(arrays, expected[1], strict=True):
        np.testing.assert_array_equal(ours, made, strict=True)
    assert rest["text"] == expected[2]["text"] and rest["twice"][0] is rest["twice"][1]


def test_batches_of_changing_sizes_and_long_lists_of_indices():
    sizes = np.random.default_rng(0).integers(1, 60000, 25).tolist()
    batches = [list(range(size)) for size in sizes]
    loader = DataLoader(
        data.TensorDataset(plait.arange(60000)), batch_sampler=batches, num_workers=2
    )
    assert [rows.tolist() for (rows,) in loader] == batches


class Convolved(data.Dataset):
    def __init__(self):
        self.images, self.weight = plait.randn(6, 8, 96, 96), plait.randn(8, 8, 3, 3)
        self.first = self.images[0]

    def __getitem__(self, index):
        result = plait.nn.functional.conv2d(self.images[index, None] + self.first, self.weight)
        return (result @ result.mT).mean()


def test_forking_after_the_thread_pool_has_run():
    dataset = Convolved()
    here, there = (list(DataLoader(dataset, sampler=range(6), num_workers=n)) for n in (0, 2))
    plait.testing.assert_close(there, here)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_spawned_workers_get_large_tensors_and_their_views(method):
    rows = plait.randn(600, 1000)
    dataset = data.TensorDataset(rows, rows[:, 1:], plait.arange(600))
    loader = DataLoader(dataset, 600, num_workers=2, multiprocessing_context=method)
    plait.testing.assert_close(next(iter(loader)), list(dataset.tensors))
    assert rows.is_shared() and not dataset.tensors[2].is_shared()


@pytest.mark.uninstrumented
def test_200_epochs_leak_nothing():
    printed = kit.output_of("""
        def usage():
            children = Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()
            counts = [len(os.listdir(f"/proc/self/{name}")) for name in ("fd", "task")]
            return len(children), counts, len(shared_mappings())

        def workers_memory():
            return sum(private_megabytes(worker.pid) for worker in lasting.workers)

        plait.set_num_threads(1)
        fresh, lasting = (
            data.DataLoader(Frames(24), 4, True, num_workers=2, persistent_workers=stays)
            for stays in (False, True)
        )
        for epoch in range(210):
            if epoch == 10:
                before, megabytes = usage(), private_megabytes() + workers_memory()
            for loader in (fresh, lasting):
                for step, batch in enumerate(loader):
                    if step == 2 and epoch % 3 == 0:
                        break
        del batch
        after = usage()
        print(after[:2] == before[:2], after[2] <= 2 + 2 * 6)
        print(private_megabytes() + workers_memory() - megabytes < 4)
    """)
    assert printed.split() == ["True"] * 3


def test_a_dropped_iterator_ends_its_workers_without_the_garbage_collector():
    gc.disable()
    try:
        loader = DataLoader(range(99), num_workers=2)
        for _ in loader:
            pids = [worker.pid for worker in loader.workers]
            break
        assert len(pids) == 2 and not any(map(kit.is_running, pids)) and not loader.workers
    finally:
        gc.enable()


def test_a_background_reader_does_not_rewind_the_programs_generators():
    inside, drawn = threading.Event(), threading.Event()

    class Slow(data.Dataset):
        def __getitem__(self, index):
            inside.set()
            return drawn.wait()

    reader = threading.Thread(target=list, args=(DataLoader(Slow(), sampler=[0]),))
    random.seed(3)
    reader.start()
    inside.wait()
    first = random.random()
    drawn.set()
    reader.join()
    undisturbed = random.Random(3)
    assert (first, random.random()) == (undisturbed.random(), undisturbed.random())


def test_a_subclass_may_replace_its_batch_sampler_as_in_pytorch():
    loader = DataLoader(range(4))
    loader._DataLoader__initialized = False
    loader.batch_sampler = [[3, 1]]
    assert [x.tolist() for x in loader] == [[3, 1]]
