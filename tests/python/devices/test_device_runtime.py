"""What surrounds a device's kernels: memory, streams, errors, files and other processes."""

import copy
import gc
import io
import pickle
import threading
import warnings

import numpy as np
import pytest

import plait
from device_kit import prepare
from model_kit import UNet, batches, train
from plait import distributed as dist
from plait import nn
from plait.nn import functional as F
from plait.testing import assert_close
from plait.utils import data
from rank_kit import run_on

pytestmark = pytest.mark.needs_device


@pytest.fixture
def api(device):
    return getattr(plait, device.type)


def test_a_device_has_its_own_names(device, api):
    x = getattr(plait.arange(3), device.type)()
    assert x.device == device and getattr(x, f"is_{device.type}") and x.get_device() == 0
    assert repr(x) == f"tensor([0, 1, 2], device='{device}')"
    assert getattr(nn.Linear(1, 1), device.type)(0).weight.device == device
    assert api.is_available() and api.is_initialized() and api.current_device() == 0
    assert api.get_device_name() and 0 < api.mem_get_info()[0] <= api.mem_get_info()[1]
    assert plait.accelerator.current_accelerator().type == device.type
    assert plait.ones(1).to(0).device == plait.ones(1, device=0).device == device
    with pytest.raises(RuntimeError, match=f"index below {api.device_count()}"):
        plait.ones(1, device=f"{device.type}:60")
    with pytest.raises(TypeError, match="on the CPU"):
        x.numpy()


def test_only_a_number_from_the_cpu_mixes_with_a_device(device):
    x, number = plait.tensor([1.0, 3.0], device=device), plait.tensor(2.0, requires_grad=True)
    for result, expected in (
        (x < number, [1, 0]),
        (number < x, [0, 1]),
        (x.clone().lt_(number), [1, 0]),
    ):
        assert result.device == device and result.tolist() == expected
    (x * number).sum().backward()
    assert number.grad.is_cpu and number.grad.item() == 4
    for mix in (plait.lt, plait.add, plait.dot, lambda *both: plait.cat(both)):
        with pytest.raises(RuntimeError, match=f"{device} and cpu"):
            mix(x, plait.ones(2))


def test_bad_values_raise_at_once_and_leave_the_device_usable(device):
    x = plait.arange(6.0, device=device).view(2, 3)
    bad = plait.tensor([0, 5], device=device)
    for kind, message, attempt in (
        (IndexError, "index 5 is out of bounds", lambda: x[bad]),
        (IndexError, "index 5", lambda: F.embedding(bad, x)),
        (IndexError, "index 5", lambda: x.scatter_rows_(bad, -x)),
        (IndexError, "but got 5", lambda: F.cross_entropy(x, bad)),
        (RuntimeError, "ZeroDivisionError", lambda: bad // bad),
        (RuntimeError, "ZeroDivisionError", lambda: bad.repeat(5000) % bad.repeat(5000)),
        (RuntimeError, "between 0 and 1, but got 5", lambda: plait.bernoulli(x)),
    ):
        with pytest.raises(kind, match=message):
            attempt()
        assert x.flatten().tolist() == [0, 1, 2, 3, 4, 5]


def test_running_out_of_memory(device, api):
    with pytest.raises(api.OutOfMemoryError, match=f"{device} is out of memory"):
        plait.empty(2**50, device=device)
    api.empty_cache()
    api.set_per_process_memory_fraction((api.memory_reserved() + 2**26) / api.mem_get_info()[1])
    try:
        kept = plait.empty(40 << 20, dtype=plait.uint8, device=device)
        with pytest.raises(plait.OutOfMemoryError):
            plait.empty_like(kept)
        del kept
        # The idle block is too small, so it has to make room.
        assert plait.ones(50 << 20, dtype=plait.uint8, device=device)[-1].item() == 1
    finally:
        api.set_per_process_memory_fraction(1)


def test_memory_is_counted_and_used_again(device, api):
    gc.collect()
    before = api.memory_allocated()
    api.reset_peak_memory_stats()
    rng, live = np.random.default_rng(0), {}
    for number in range(200):
        live[number % 9] = number, plait.full([int(2 ** rng.uniform(0, 19))], number, device=device)
    assert all(x[0].item() == x[-1].item() == number for number, x in live.values())
    assert api.memory_allocated() - before >= sum(x.nbytes for _, x in live.values())
    live.clear()
    assert api.memory_allocated() == before < api.max_memory_allocated()
    asked, reserved = api.memory_stats()["num_device_alloc"], api.memory_reserved()
    for _ in range(50):
        plait.empty(2**19, device=device)
    assert api.memory_stats()["num_device_alloc"] == asked
    api.empty_cache()
    assert api.memory_reserved() < reserved <= api.max_memory_reserved()


def test_pinned_memory_is_copied_in_the_background(device, api):
    source = plait.arange(2**17).view(2, -1).T
    pinned = source.pin_memory()
    assert pinned.is_pinned() and pinned[1].is_pinned() and not source.is_pinned()
    assert pinned.stride() == source.stride() and pinned.pin_memory() is pinned
    moved = pinned.to(device, non_blocking=True)
    del pinned
    # This must not get the block while the copy may be reading it.
    plait.zeros(2**17, dtype=plait.int64, pin_memory=True)
    back = plait.empty(2, 2**16, dtype=plait.int64, pin_memory=True).copy_(
        moved.T, non_blocking=True
    )
    api.synchronize()
    assert back.is_pinned() and back.T.equal(source)


def test_a_source_may_change_once_a_copy_has_returned(device):
    for count, pins in ((5, False), (2**18, False), (5, True)):
        source = plait.ones(count, pin_memory=pins)
        moved = source.to(device, non_blocking=not pins)
        source.zero_()
        assert moved.sum().item() == count
    many = [plait.full([2**14], n).to(device) for n in range(30)]
    assert [x[-1].item() for x in many] == list(range(30))


def test_streams_and_events(device, api):
    side, start, end = api.Stream(), api.Event(enable_timing=True), api.Event(enable_timing=True)
    x = plait.ones(9000, device=device)
    side.wait_stream(api.current_stream())
    with api.stream(side):
        assert api.current_stream() == side != api.default_stream()
        start.record()
        y = x * 2
        end.record()
    del x
    # It would take the memory of `x`, which the other stream has yet to read.
    plait.zeros(9000, device=device).sum().item()
    end.wait()
    assert y.sum().item() == 18000 and api.current_stream() == api.default_stream()
    side.synchronize()
    assert end.query() and side.query() and start.elapsed_time(end) >= 0
    with pytest.raises(ValueError, match="enable_timing"):
        side.record_event().elapsed_time(end)


def test_a_backward_pass_joins_the_stream_of_its_forward_pass(device, api):
    side, x = api.Stream(), plait.full([9000], 3.0, device=device, requires_grad=True)
    side.wait_stream(api.current_stream())
    with api.stream(side):
        loss = (x * 2).square().sum()
    loss.backward()
    with api.stream(side):
        assert x.grad.sum().item() == 24 * 9000


def test_threads_share_a_device(device):
    results = {}

    def work(number):
        x = plait.full([9000], float(number), device=device)
        for _ in range(10):
            x = x + 1
        results[number] = x.mean().item()

    threads = [threading.Thread(target=work, args=[n]) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {n: n + 10 for n in range(4)}


def test_going_through_the_cpu_warns_once_and_is_counted(device):
    rates, before = plait.full([5], 3.0, device=device), plait.get_cpu_fallback()
    plait.reset_cpu_fallbacks()
    try:
        plait.set_cpu_fallback("warn")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            counts = [
                plait.poisson(rates, plait.Generator(device).manual_seed(1)) for _ in range(3)
            ]
        assert len(caught) == 1 and "poisson" in str(caught[0].message)
        assert plait.cpu_fallbacks() == {"poisson": 3} and counts[0].device == device
        assert counts[0].cpu().equal(plait.poisson(rates.cpu(), plait.Generator().manual_seed(1)))
        plait.set_cpu_fallback("error")
        with pytest.raises(NotImplementedError, match=f"poisson: '{device.type}' has no kernel"):
            plait.poisson(rates)
    finally:
        plait.set_cpu_fallback(before)


def test_checkpoints_pickles_and_copies_keep_the_device(device):
    x = plait.randn(3, 4).to(device).T.requires_grad_()
    file = io.BytesIO()
    plait.save({"x": x, "again": [x], "host": plait.ones(1)}, file)

    def load(*location):
        return plait.load(io.BytesIO(file.getvalue()), *location)

    loaded = load()
    assert loaded["host"].is_cpu and loaded["again"][0] is loaded["x"]
    for twin in (loaded["x"], pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        assert twin.device == device and twin.requires_grad and twin.is_leaf and twin.equal(x)
    assert load("cpu")["x"].is_cpu and load({str(device): "cpu"})["x"].is_cpu
    assert load(device)["host"].device == device


def test_dlpack_shares_the_memory(device):
    x = plait.arange(12.0, device=device).view(3, 4)
    shared = plait.from_dlpack(x[1:, ::2])
    shared.neg_()
    assert shared.device == device and x[:, 2].tolist() == [2, -6, -10]
    # The two overlap, though each has a storage of its own.
    x[1:].view(-1)[1:].copy_(plait.from_dlpack(x[1:]).view(-1)[:-1])
    assert x[1].tolist() == [-4, -4, 5, -6]
    assert np.from_dlpack(x, device="cpu").tolist() == x.tolist()
    assert plait.from_dlpack(np.ones(2), device=device).device == device
    assert plait.from_dlpack(x[:0]).shape == (0, 4)


def test_autocast_follows_the_lists_for_cuda(device):
    x, layer = plait.randn(4, 8, device=device), nn.Linear(8, 8).to(device)
    with plait.autocast(device.type):
        y = layer(x)
        assert y.dtype == y.relu().dtype == y.mean().dtype == F.gelu(y).dtype == plait.float16
        widened = y.softmax(1), y.sum(), y.exp(), y**2, y.norm(), y.cumsum(0), F.mse_loss(y, x)
        assert {z.dtype for z in (*widened, F.layer_norm(y, [8], layer.bias))} == {plait.float32}
        assert (x.cpu() @ x.cpu().T).dtype == plait.float32 and not plait.is_autocast_enabled("cpu")
        with plait.autocast(device.type, enabled=False):
            assert layer(x).dtype == plait.float32
    optimizer, scaler = (
        plait.optim.SGD(layer.parameters(), 1),
        plait.GradScaler(device.type, 2.0**17),
    )
    bias = layer.bias.detach().clone()
    scaler.scale(y.float().sum()).backward()
    scaler.step(optimizer)
    scaler.update()
    assert layer.bias.equal(bias) and scaler.get_scale() == 2.0**16


def test_autocast_promotes_mixed_operands(device):
    x, index = plait.full((3, 3), 200.0, device=device), plait.eye(3, device=device).long()
    for op in (
        lambda a, b: a.scatter_add(0, index, b),
        lambda a, b: a.index_put((index[0],), b[0]),
        lambda a, b: a[0].dot(b[0]),
        lambda a, b: plait.cross(a, b + index, dim=0),
        lambda a, b: F.bilinear(a, b, a.expand(2, 3, 3)),
        lambda a, b: F.cosine_similarity(b, b) * a,
        lambda a, b: F.normalize(b),
    ):
        with plait.autocast(device.type):
            actual = op(x, x.half())
        assert_close(actual, op(x, x))


def test_a_script_for_cuda_runs_under_an_alias(device):
    if device.type == "cuda":
        with pytest.raises(RuntimeError, match="already in use"):
            plait.alias_device("cuda", "opencl")
        return
    plait.alias_device("cuda", device.type)
    try:
        assert plait.cuda.is_available() and plait.device("cuda:0") == device
        model, scaler = nn.Linear(2, 2).cuda(), plait.cuda.amp.GradScaler()
        with plait.autocast("cuda", plait.bfloat16), plait.cuda.stream(plait.cuda.Stream()):
            plait.cuda.synchronize()
            y = model(plait.ones(2, device="cuda:0") + plait.ones(2).cuda())
            assert y.is_cuda and y.device == device and y.dtype == plait.bfloat16
        assert scaler.is_enabled() and plait.cuda.memory_allocated() > 0
        file, selection = io.BytesIO(), plait.cuda.device(0)
        with selection, selection:
            plait.save(y.detach(), file)
        assert plait.load(io.BytesIO(file.getvalue()), {"cuda:0": "cpu"}).is_cpu
        plait.cuda.synchronize()
    finally:
        plait.alias_device("cuda", None)
    assert not y.is_cuda and plait.device("cuda").type == "cuda"


def table(device, rows=10):
    return data.TensorDataset(
        plait.arange(rows * 9000.0).view(rows, -1).to(device), plait.arange(rows)
    )


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_workers_take_and_return_a_devices_tensors(method, device):
    loader = data.DataLoader(table(device), 4, num_workers=1, multiprocessing_context=method)
    for (x, y), (expected, _) in zip(loader, data.DataLoader(table("cpu"), 4), strict=True):
        assert x.device == device and y.is_cpu and x.cpu().equal(expected)


def test_forked_workers_name_the_method_that_works(device):
    with pytest.raises(RuntimeError, match="forked.*multiprocessing_context='spawn'"):
        list(data.DataLoader(table(device), 4, num_workers=1))
    assert len(list(data.DataLoader(table("cpu"), 4, num_workers=1, device=device))) == 3


def test_the_loader_pins(device):
    samples = [{"x": plait.ones(2), "pair": (n, "name")} for n in range(4)]
    batch = next(iter(data.DataLoader(samples, 2, pin_memory=True)))
    assert (
        batch["x"].is_pinned()
        and batch["pair"][0].is_pinned()
        and batch["pair"][1] == ("name",) * 2
    )


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("stop", [1, 3, 4])
def test_a_loader_that_prefetches_resumes_where_it_was(stop, workers, device):
    def make(place):
        generator = plait.Generator().manual_seed(0)
        return data.DataLoader(
            table("cpu"), 3, True, num_workers=workers, generator=generator, device=place
        )

    plain, first, second = make(None), make(device), make(device)
    begun = iter(first)
    seen = [next(begun) for _ in range(stop)]
    second.load_state_dict(first.state_dict())
    seen += [*second, *second]
    assert {x.device for batch in seen for x in batch} == {device}
    assert_close(seen, [*plain, *plain], check_device=False)


def test_a_prefetched_error_waits_for_its_turn(device):
    begun = iter(
        data.DataLoader([1, 0, 2], None, collate_fn=lambda n: plait.tensor(2 // n), device=device)
    )
    assert next(begun).item() == 2
    with pytest.raises(ZeroDivisionError):
        next(begun)
    assert [x.item() for x in begun] == [1]


def across_ranks(name):
    prepare(name)
    rank = dist.get_rank()
    x = plait.full((2, 3), rank + 1.0, device=name).T
    dist.all_reduce(x)
    parts = [plait.empty(2, dtype=plait.half, device=name) for _ in range(2)]
    dist.all_gather(
        parts, plait.full([2], rank, dtype=plait.half, device=name), async_op=True
    ).wait()
    assert x.unique().tolist() == [3] and [part.tolist() for part in parts] == [[0, 0], [1, 1]]
    dist.send(x * 2, 1) if rank == 0 else dist.recv(x, 0)
    assert x[0, 0].item() == 3 * (rank + 1)

    def exchanged(place):
        tile = (plait.arange(12.0).view(1, 1, 3, 4) + 100 * rank).to(place).requires_grad_()
        peers = [-1] * 8
        peers[4 if rank == 0 else 0] = 1 - rank
        lengths = [0, 1, 0, 0] if rank == 0 else [1, 0, 0, 0]
        grown = nn.NeighborExchange(peers, lengths, peers, lengths)(tile)
        grown.square().sum().backward()
        return grown, tile.grad

    assert_close(exchanged(name), exchanged("cpu"), check_device=False)

    def weights(place, wrap, share):
        plait.manual_seed(0)
        model = UNet().to(place, plait.float64)
        given = [
            [share(x.to(place)) for x in pair] for pair in batches("unet", plait.float64, 2, 3)
        ]
        return train(wrap(model), given, compiles=place != "cpu")[2]

    def in_parallel(model):
        model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
        return nn.parallel.DistributedDataParallel(model, device_ids=[0])

    alone, mesh = weights("cpu", lambda model: model, lambda x: x), dist.Mesh(spatial=(2, 1))
    for wrap, share in (
        (in_parallel, lambda x: x[rank : rank + 1]),
        (lambda model: dist.SpatialParallel(model, mesh), mesh.split),
    ):
        assert_close(weights(name, wrap, share), alone, rtol=1e-9, atol=1e-9, check_device=False)


def test_mpi_ranks_communicate(device):
    assert run_on(2, across_ranks, device.type, timeout=500).count("passed") == 2
