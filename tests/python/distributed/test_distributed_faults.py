"""Jobs in which something goes wrong."""

import os
import random
import re
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import plait
from plait import distributed as dist
from plait import nn
from rank_kit import launch, on_ranks, program_for, run_on, wait_for


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class Slow(plait.utils.data.Dataset):
    def __len__(self):
        return 100

    def __getitem__(self, index):
        time.sleep(0 if index == 0 else 1000)
        return index


def failing_job(fault, folder):
    rank = dist.get_rank()
    loader = plait.utils.data.DataLoader(Slow(), num_workers=1)
    batches = iter(loader)
    next(batches)
    Path(folder, f"{rank}.pids").write_text(f"{os.getpid()} {loader.workers[0].pid}")
    dist.barrier()
    if rank == 1:
        if fault == "raise":
            threading.Thread(target=time.sleep, args=[1000]).start()
            raise ValueError("the second rank's own error")
        if fault == "exit":
            sys.exit(3)
        if fault == "return":
            return
        os.kill(os.getpid(), getattr(signal, fault))
    # One rank waits for the others, and one is busy with something else.
    dist.all_reduce(plait.ones(1)) if rank < 2 or fault == "return" else time.sleep(1000)


@pytest.mark.parametrize(
    ("fault", "shown"),
    [
        ("raise", "ValueError: the second rank's own error"),
        ("exit", "rank 1 exits with status 3"),
        ("return", "rank 1: has exited"),
        ("SIGKILL", "signal 9"),
        ("SIGINT", "KeyboardInterrupt"),
    ],
)
def test_a_fault_on_one_rank_ends_the_job(fault, shown, tmp_path):
    done = launch(3, *program_for(failing_job, fault, tmp_path))
    assert done.returncode != 0
    assert shown in done.stdout + done.stderr
    pids = [pid for file in tmp_path.glob("*.pids") for pid in file.read_text().split()]
    assert len(pids) == 6
    # Whatever was left behind would sleep far longer.
    deadline = time.time() + 300
    while any(map(is_running, pids)):
        assert time.time() < deadline
        time.sleep(0.05)


@on_ranks(3)
def test_ranks_that_disagree_are_named_and_can_go_on():
    rank, x = dist.get_rank(), plait.ones(4)
    odd = rank == 1
    for call, sides in [
        (lambda: dist.all_reduce(x[:3] if odd else x), r"\(SUM, float32\[4\]\).*float32\[3\]"),
        (lambda: dist.all_reduce(x.double() if odd else x), "float32.*float64"),
        (lambda: dist.all_reduce(x, dist.ReduceOp.MAX if odd else dist.ReduceOp.SUM), "SUM.*MAX"),
        (lambda: dist.broadcast(x, int(odd)), "root 0.*root 1"),
        (lambda: dist.barrier() if odd else dist.all_reduce(x), "all_reduce.*barrier"),
        (lambda: dist.new_group([0, 1 + odd]), r"\[0, 1\].*\[0, 2\]"),
    ]:
        with pytest.raises(RuntimeError, match=f"(?s)ranks 0, 2: .*{sides}") as caught:
            call()
        assert "\n  rank 1: " in str(caught.value)
    if rank == 0:
        dist.send(plait.ones(100_000), 1)
    elif odd:
        with pytest.raises(RuntimeError, match="rank 0: 100000 elements.*\n  rank 1: 4 elements"):
            dist.recv(x, 0)
    assert x.tolist() == [1] * 4
    dist.all_reduce(x)
    assert x.tolist() == [3] * 4


def waiting_job():
    impatient = dist.new_group(timeout=1.0)
    if dist.get_rank() == 1:
        time.sleep(1000)
    dist.all_reduce(plait.ones(1), group=impatient)


def test_a_rank_that_never_joins_is_named_after_the_timeout():
    done = launch(2, *program_for(waiting_job))
    assert done.returncode != 0
    assert "1 s in all_reduce(SUM, float32[1]) of group 1, for\n  rank 1: " in done.stderr


def unequal_batches(rank):
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
    for _ in range(2 if rank else 3):
        model(plait.ones(3, 4)).sum().backward()
    dist.barrier()


def ring_of_groups(rank):
    pairs = [dist.new_group([first, (first + 1) % 3]) for first in range(3)]
    dist.barrier(pairs[rank])


def ring_of_all_kinds(rank):
    pair, x = dist.new_group([0, 1]), plait.ones(100_000)
    [lambda: dist.all_reduce(x, group=pair), lambda: dist.recv(x, 2), lambda: dist.send(x, 0)][
        rank
    ]()


def other_tag(rank):
    if rank == 0:
        dist.send(plait.ones(1), 1, tag=1)
    dist.recv(plait.ones(1), 0, tag=2) if rank == 1 else dist.barrier()


DEADLOCKS = {
    "unequal batches": (
        unequal_batches,
        ["rank 0: waits in gradient_average|rank 0: waits in broadcast", ": waits in barrier"],
    ),
    "groups": (
        ring_of_groups,
        [f"rank {r}: waits in barrier.. of group {r + 1}" for r in range(3)],
    ),
    "all kinds": (
        ring_of_all_kinds,
        ["rank 0: waits in all_reduce", "rank 1: waits in recv", "rank 2: waits in send"],
    ),
    "sends": (
        lambda rank: dist.send(plait.ones(100_000), (rank + 1) % 3),
        [f"rank {r}: waits in send" for r in range(3)],
    ),
    "receives": (
        lambda rank: dist.recv(plait.ones(1), (rank + 1) % 3),
        [f"rank {r}: waits in recv" for r in range(3)],
    ),
    "another tag": (other_tag, ["rank 1: waits in recv.*tag 2", "rank 0: .*after send.*tag 1"]),
    "any sender": (
        lambda rank: rank or dist.recv(plait.ones(1)),
        ["rank 0: waits in recv.*any rank", "ranks 1-2: has exited"],
    ),
}


def deadlocked_job(name, folder):
    dist.init_process_group()
    try:
        DEADLOCKS[name][0](dist.get_rank())
    except RuntimeError as error:
        Path(folder, str(dist.get_rank())).write_text(str(error))
        raise


@pytest.mark.parametrize("name", DEADLOCKS)
def test_ranks_that_wait_for_each_other_get_an_error(name, tmp_path):
    done = launch(3, *program_for(deadlocked_job, name, tmp_path))
    assert done.returncode != 0
    errors = "\n".join(file.read_text() for file in tmp_path.iterdir())
    for shown in ["would wait for ever", *DEADLOCKS[name][1]]:
        assert re.search(shown, errors), done.stderr


@on_ranks(4)
def test_long_waits_that_end_are_no_error():
    rank, rng = dist.get_rank(), random.Random(0)
    groups = [None, dist.new_group(), dist.new_group()]
    for slow in (0, 3):
        # A chain of waits, from the slow rank on. The rank at its end would take any sender.
        x, place = plait.full((100_000,), float(rank)), (rank - slow) % 4
        if place == 0:
            time.sleep(2.5)
        else:
            dist.recv(x, None if place == 3 else (rank - 1) % 4)
        if place < 3:
            dist.send(x, (rank + 1) % 4)
        assert x[0].item() == slow

    # Each rank starts and finishes the groups' collectives in an order of its own.
    orders = [rng.sample(range(3), 3) for _ in range(8)]
    sums, handles = plait.ones(3, 100_000), {}
    sending = dist.isend(sums[0], (rank + 1) % 4)
    for i in orders[rank]:
        time.sleep(1 if rank == 2 else 0)
        handles[i] = dist.all_reduce(sums[i], group=groups[i], async_op=True)
    assert all(handles[i].wait() for i in orders[4 + rank])
    dist.recv(x, (rank - 1) % 4)
    sending.wait()
    assert (sums == 4).all()


def send_until_refused(x):
    while True:
        dist.isend(x, 1)
        time.sleep(0.01)


def two_threads_job(flag):
    rank, other, x = dist.get_rank(), dist.new_group(), plait.ones(1)
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(RuntimeError, match=r"rank 1: all_reduce.* outside the main thread"):
            pool.submit(dist.all_reduce, x).result() if rank else dist.all_reduce(x)
        pool.submit(dist.all_reduce, x).result()
        assert x.item() == 2
        if rank == 1:
            wait_for(flag)
            dist.send(x, 0, other)
            return
        waiting = pool.submit(dist.irecv(x, 1, other).wait)
        with pytest.raises(RuntimeError, match="one thread of a rank .* another waits in recv"):
            send_until_refused(x)
        Path(flag).touch()
        waiting.result()


def test_two_threads_cannot_mix_up_their_communication(tmp_path):
    run_on(2, two_threads_job, tmp_path / "flag")


def interrupted_job(flag):
    dist.init_process_group()
    if dist.get_rank() == 1:
        wait_for(flag)
        dist.barrier()
        return
    work = dist.barrier(async_op=True)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        wait_until_alarm(work)
    Path(flag).touch()
    work.wait()


def wait_until_alarm(work):
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    work.wait()


def test_a_signal_interrupts_a_wait(tmp_path):
    run_on(2, interrupted_job, tmp_path / "flag")


def closed(kind="collectives"):
    return pytest.raises(RuntimeError, match=f"takes no more {kind}")


@on_ranks(2, 3)
def test_nothing_pairs_with_the_calls_of_a_deadlock():
    rank, x = dist.get_rank(), plait.ones(1)
    pair, spare = dist.new_group([0, 1]), dist.new_group()
    with pytest.raises(RuntimeError, match="would wait for ever"):
        dist.all_reduce(x * 1000, group=pair if rank == 1 else None)
    dist.barrier(spare)
    for group in [None, None, pair][: 3 if rank < 2 else 2]:
        with closed():
            dist.all_reduce(x, group=group)
    dist.all_reduce(x, group=spare)
    assert x.item() == dist.get_world_size()


@on_ranks(2)
def test_nothing_pairs_with_an_abandoned_operation():
    rank, x, large = dist.get_rank(), plait.ones(1), plait.ones(100_000)
    signal.signal(signal.SIGALRM, signal.default_int_handler)

    def interrupted(group):
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        dist.all_reduce(x, group=group)

    def replayed(group):
        plait.trace(lambda x: dist.all_reduce(x, group=group) or x, x)(x)

    for timeout, abandon in [
        (0.05, lambda group: dist.all_reduce(x, group=group)),
        (0.05, replayed),
        (None, lambda group: dist.all_reduce(x, group=group, async_op=True).wait(0.05)),
        (None, lambda group: dist.monitored_barrier(group, 0.05)),
        (10, interrupted),
    ]:
        group = dist.new_group(timeout=timeout)
        if rank == 0:
            with pytest.raises((RuntimeError, KeyboardInterrupt), match="has waited|^$"):
                abandon(group)
        # The group's messages go on.
        dist.isend(x, 1, group).wait(600) if rank == 0 else dist.irecv(x, 0, group).wait(600)
        with closed():
            dist.all_reduce(x, group=group)

    group = dist.new_group()
    if rank == 0:
        with pytest.raises(RuntimeError, match="has waited"):
            dist.isend(large, 1, group).wait(0.05)
    dist.barrier(group)
    with closed("messages"):
        dist.send(large, 1, group) if rank == 0 else dist.recv(large, 0, group)


@on_ranks(2)
def test_a_program_can_go_on_after_a_short_timeout():
    rank, x, y = dist.get_rank(), plait.ones(1), plait.ones(1)
    impatient, spare = dist.new_group(timeout=0.05), dist.new_group()
    if rank == 0:
        work = dist.all_reduce(x, async_op=True)
        for wait in [lambda: work.wait(0.05), *[lambda: dist.recv(y, 1, impatient)] * 2]:
            with pytest.raises(RuntimeError, match="has waited"):
                wait()
    dist.barrier(spare)
    work.wait() if rank == 0 else dist.all_reduce(x)
    dist.all_reduce(x)
    assert x.item() == 4
    for value in (5, 6):
        dist.irecv(y, 1, impatient).wait(600) if rank == 0 else dist.isend(
            y.fill_(value), 0, impatient
        ).wait(600)
        assert y.item() == value
