"""Ranks that a program starts itself, and that meet over sockets.

With PLAIT_RUN_TRANSPORT=sockets, the other files of this folder use that transport too.
"""

import contextlib
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import plait
from plait import distributed as dist
from plait import multiprocessing as mp
from plait import nn
from plait.testing import assert_close
from rank_kit import free_port, program_for, run_job, wait_for


def run_alone(body, *arguments):
    """`body` in a process that no launcher has started. It must exit cleanly and quietly."""
    done = run_job([sys.executable, *program_for(body, *arguments)], timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    assert "passed" in done.stdout


def forked(function, ranks, *arguments):
    """Forking saves each rank the imports. Such a process ends with no exit handlers."""
    processes = [
        mp.get_context("fork").Process(target=function, args=(rank, *arguments)) for rank in ranks
    ]
    for process in processes:
        process.start()
    return processes


def exit_codes(processes):
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def meet(rank, size, port, timeout=60.0, **options):
    dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", timeout, size, rank, **options)


def total(value):
    x = plait.tensor(value)
    dist.all_reduce(x)
    return x.item()


def listening_at(port):
    """The addresses, as the kernel writes them."""
    tables = [path for path in ("/proc/net/tcp", "/proc/net/tcp6") if Path(path).exists()]
    rows = [line.split() for path in tables for line in Path(path).read_text().splitlines()]
    return [row[1][:-5] for row in rows if row[3] == "0A" and row[1].endswith(f":{port:04X}")]


def await_listener(port):
    while not listening_at(port):
        time.sleep(0.01)


def every_algorithm(rank, size, port):
    meet(rank, size, port)
    # Doubling, its limit, one ring, and several pieces with a short last one.
    for count in (0, 3, 16384, 16385, 131072 * size * 2 + 5):
        each = [np.random.default_rng(r).standard_normal(count, np.float32) for r in range(size)]
        x = plait.tensor(each[rank])
        dist.all_reduce(x)
        assert_close(x, plait.tensor(np.sum(each, 0, np.float64)).float())
        bits = [plait.empty(count, dtype=plait.int32) for _ in each]
        dist.all_gather(bits, x.view(plait.int32))
        assert all(plait.equal(other, x.view(plait.int32)) for other in bits)
        for root in (0, size - 2):
            x, y = plait.tensor(each[rank]), plait.tensor(each[rank])
            works = [
                dist.broadcast(x, root, async_op=True),
                dist.reduce(y, root, dist.ReduceOp.MAX, async_op=True),
            ]
            assert all(work.wait() for work in reversed(works))
            np.testing.assert_array_equal(x, each[root])
            np.testing.assert_array_equal(y, np.max(each, 0) if rank == root else each[rank])
    zero = plait.tensor([0.0 if rank % 2 else -0.0])
    dist.all_reduce(zero, dist.ReduceOp.MAX)
    assert total(int(zero.signbit())) in (0, size)

    ends = dist.new_group([0, size - 1])
    assert (ends == dist.GroupMember.NON_GROUP_MEMBER) == (0 < rank < size - 1)
    if rank == 0:
        first = dist.isend(plait.arange(100_000), size - 1, ends, tag=1)
        dist.send_object_list(["short", {"a": 1}], size - 1, ends)
        first.wait()
    elif rank == size - 1:
        objects, long = [None, None], plait.empty(100_000, dtype=plait.int64)
        assert dist.recv_object_list(objects, group=ends) == 0
        dist.recv(long, 0, ends, tag=1)
        assert objects == ["short", {"a": 1}]
        assert plait.equal(long, plait.arange(100_000))


def algorithms_job():
    for size in (2, 5):
        assert exit_codes(forked(every_algorithm, range(size), size, free_port())) == [0] * size


def test_collectives_of_every_size_give_all_ranks_the_same_bits():
    run_alone(algorithms_job)


def train(rank, init_method, alone):
    dist.init_process_group("cpu:gloo", init_method, world_size=2, rank=rank)
    assert (dist.get_backend(), dist.is_mpi_available()) == ("gloo", False)
    assert plait.get_num_threads() == max(1, alone // 2)
    layer = nn.Linear(2, 1, bias=False)
    model = nn.parallel.DistributedDataParallel(layer)
    step = plait.compile(lambda x: model(x).sum().backward())
    for x in plait.utils.data.DataLoader(plait.full((2, 2), rank + 1.0), num_workers=1):
        step(x)
    assert layer.weight.grad.tolist() == [[3, 3]]
    group = dist.new_group()
    dist.destroy_process_group()

    assert (dist.get_world_size(), dist.is_initialized()) == (1, False)
    assert plait.get_num_threads() == alone
    layer(plait.ones(2)).sum().backward()
    assert layer.weight.grad.tolist() == [[4, 4]]
    with pytest.raises(RuntimeError, match="its process group was destroyed"):
        model(plait.ones(2))
    with pytest.raises(RuntimeError, match="from before init_process_group or destroy"):
        dist.barrier(group)


def rejoining_job(folder):
    (plait.ones(300, 300) @ plait.ones(300, 300)).sum().item()
    port, file = free_port(), Path(folder, "meeting")
    os.environ.update(MASTER_ADDR="localhost", MASTER_PORT=str(port))
    file.write_text(f"plait-meeting 127.0.0.1 {port} 1\n")  # left by a job that was killed
    for method in (None, f"tcp://localhost:{port}", f"file://{file}", f"file://{file}.new"):
        alone = plait.get_num_threads()
        others = forked(train, [1], method, alone)
        train(0, method, alone)
        assert exit_codes(others) == [0]
    assert [path.read_text() for path in Path(folder).iterdir()] == [""]

    # A rank that waited for the others at its exit would never let its parent go on.
    source = "import plait.distributed as d; d.init_process_group(); d.barrier()"
    plait.set_num_threads(3)
    child = subprocess.Popen(
        [sys.executable, "-c", source], env=os.environ | {"RANK": "1", "WORLD_SIZE": "2"}
    )
    dist.init_process_group(rank=0, world_size=2)
    assert plait.get_num_threads() == 3
    dist.barrier()
    assert child.wait() == 0
    with pytest.raises(RuntimeError, match=r"rank 0: waits in barrier.*\n  rank 1: has exited"):
        dist.barrier()
    with pytest.raises(RuntimeError, match="call destroy_process_group first"):
        meet(0, 2, port)


def test_a_process_that_has_computed_is_rank_0_of_one_job_after_another(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    run_alone(rejoining_job, tmp_path)


def lose_a_rank(rank, port, fault, folder):
    meet(rank, 4, port)
    survivors = dist.new_group([0, 1, 2])
    big = plait.ones(1 << 23)
    dist.barrier()
    if rank == 3:
        if fault == "destroy":
            return dist.destroy_process_group()
        # Like a loader's worker, it outlives the rank.
        if os.fork() == 0:
            wait_for(Path(folder, "done"))
            os._exit(0)
        dist.send(plait.ones(1), 0)
        if fault == "midway":
            dist.all_reduce(big, async_op=True).is_completed()
        os.kill(os.getpid(), signal.SIGKILL)
    fate = "has called destroy_process_group" if fault == "destroy" else "has ended without notice"
    with pytest.raises(RuntimeError, match=f"rank 3: {fate}"):
        dist.all_reduce(big)
    if rank == 0 and fault != "destroy":
        assert dist.recv(plait.zeros(1), 3) == 3
    with pytest.raises(RuntimeError, match=f"rank 3: {fate}"):
        dist.recv(plait.zeros(1), 3)
    dist.barrier(survivors)
    return None


def losing_job(folder):
    for fault in ("destroy", "kill", "midway"):
        *survivors, lost = forked(lose_a_rank, range(4), free_port(), fault, folder)
        assert exit_codes(survivors) == [0, 0, 0]
        if fault == "midway":
            Path(folder, "done").touch()
        assert exit_codes([lost]) == [0 if fault == "destroy" else -signal.SIGKILL]


def test_a_lost_rank_is_named_on_all_that_need_it(tmp_path):
    try:
        run_alone(losing_job, tmp_path)
    finally:
        (tmp_path / "done").touch()


def wait_in_vain(rank, port, timeouts):
    with pytest.raises(RuntimeError, match="ranks 2-3 of 4 did not come to 127.0.0.1"):
        meet(rank, 4, port, timeouts[rank])


def join_after_strangers(rank, port):
    meet(rank, 2, port)
    assert total(rank + 1) == 3


def meeting_job():
    # A process that was started in the background ignores the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for timeouts in ([1.0, 60.0], [60.0, 1.0]):
        assert exit_codes(forked(wait_in_vain, range(2), free_port(), timeouts)) == [0, 0]
    port = free_port()
    with pytest.raises(RuntimeError, match=r"rank 0 of 2 did not come .*refused\) within 0.1 s"):
        meet(1, 2, port, 0.1)
    for rank in range(2):
        threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            meet(rank, 2, port)

    first = forked(join_after_strangers, [0], port)
    await_listener(port)
    assert listening_at(port) == [f"{struct.unpack('I', bytes([127, 0, 0, 1]))[0]:08X}"]
    with contextlib.ExitStack() as stack:
        for words in [b"GET / HTTP/1.1\r\n" * 20, b"\xff" * 7, *[b""] * 80]:
            stack.enter_context(socket.create_connection(("127.0.0.1", port))).sendall(words)
        with pytest.raises(RuntimeError, match="found another job, of 2 ranks"):
            meet(1, 3, port)
        with pytest.raises(RuntimeError, match="found another job"):
            meet(1, 2, port, group_name="other")
        with pytest.raises(RuntimeError, match="choose another MASTER_PORT"):
            meet(0, 2, port)
        join_after_strangers(1, port)
    assert exit_codes(first) == [0]
    assert listening_at(port) == []


def test_the_meeting_names_the_missing_and_turns_strangers_away():
    run_alone(meeting_job)


def own_gradients(rank, port):
    meet(rank, 3, port)
    functional, average = dist.nn.functional, dist.ReduceOp.AVG
    # Each collective, and what it gives rank r in ordinary ops on all ranks' tensors.
    for collective, model in [
        (functional.all_reduce, lambda xs, r: sum(xs)),
        (lambda x: functional.all_reduce(x, average), lambda xs, r: sum(xs) / 3),
        (lambda x: functional.broadcast(x, 1), lambda xs, r: xs[1]),
        (lambda x: functional.reduce(x, 2, average), lambda xs, r: xs[r] if r < 2 else sum(xs) / 3),
        (lambda x: plait.cat(functional.all_gather(x)[1:]), lambda xs, r: plait.cat(xs[1:])),
        (
            lambda x: functional.reduce_scatter(plait.empty(()), x.unbind(), average),
            lambda xs, r: sum(xs)[r] / 3,
        ),
    ]:
        xs = [(plait.arange(3.0) + r * r).requires_grad_() for r in range(3)]
        result = collective(xs[rank])
        assert_close(result, model(xs, rank))
        (actual,) = plait.autograd.grad((rank + 1) * result.square().sum(), xs[rank])
        losses = sum((r + 1) * model(xs, r).square().sum() for r in range(3))
        assert_close(actual, plait.autograd.grad(losses + 0 * xs[rank].sum(), xs[rank])[0])
    with pytest.raises(ValueError, match="expected SUM or AVG, which have gradients"):
        functional.all_reduce(xs[0], dist.ReduceOp.MAX)


def gradients_job():
    assert exit_codes(forked(own_gradients, range(3), free_port())) == [0, 0, 0]


def test_differentiable_collectives():
    run_alone(gradients_job)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"backend": "cpu:gloo,cuda:nccl"}, "the backend 'mpi' or 'gloo'"),
        ({"init_method": "tcp://localhost"}, "'tcp://host:port' or 'file://path'"),
        ({"init_method": "tcp://localhost:port"}, "'tcp://host:port' or 'file://path'"),
        ({"init_method": "tcp://localhost:0"}, "a port from 1 to 65535"),
        ({"init_method": "tcp://localhost:1?rank=2", "rank": -1}, "but got rank 2 of 2"),
        ({"init_method": "file://notes"}, "which holds something else"),
        ({}, "expected in MASTER_PORT the port"),
        ({"store": object()}, "expected no store"),
        ({"pg_options": object()}, "expected no pg_options"),
        ({"device_id": "cuda:99"}, "a device that is available"),
    ],
)
def test_bad_arguments_leave_the_world_alone(arguments, message, monkeypatch, tmp_path):
    monkeypatch.delenv("MASTER_PORT", raising=False)
    monkeypatch.chdir(tmp_path)
    Path("notes").write_text("precious\n")
    with pytest.raises(ValueError, match=message):
        dist.init_process_group(**{"rank": 0, "world_size": 2, "timeout": 1.0} | arguments)
    assert (dist.get_world_size(), dist.is_initialized()) == (1, False)


def test_what_libraries_read_of_the_wrapper():
    layer = nn.Linear(2, 1)
    with dist.dry_run(2):
        model = nn.parallel.DistributedDataParallel(layer, find_unused_parameters=True)
        assert model.find_unused_parameters
        assert not model.static_graph
        assert model._get_ddp_logging_data()["bucket_cap_bytes"] == 25 << 20
        layer.bias = nn.Parameter(plait.zeros(1))
        model.reducer.prepare_for_backward([])
        layer(plait.ones(2)).sum().backward()
    assert layer.bias.grad.item() == 0.5
    assert dist.Backend("GLOO") == dist.Backend.default_device_backend_map["cpu"]
