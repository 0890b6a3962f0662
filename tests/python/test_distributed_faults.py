"""Jobs in which something goes wrong."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

import plait
from plait import distributed as dist
from rank_kit import launch, on_ranks, program_for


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
        Path(folder, "time").write_text(repr(time.time()))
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
    done = launch(3, *program_for(failing_job, fault, tmp_path), timeout=60)
    deadline = float((tmp_path / "time").read_text()) + 10
    assert time.time() < deadline
    assert done.returncode != 0
    assert shown in done.stdout + done.stderr
    pids = [pid for file in tmp_path.glob("*.pids") for pid in file.read_text().split()]
    assert len(pids) == 6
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
    dist.init_process_group(timeout=60.0)
    impatient = dist.new_group(timeout=1.0)
    if dist.get_rank() == 2:
        time.sleep(1000)
    dist.all_reduce(plait.ones(1), group=impatient)


def test_a_rank_that_never_joins_is_named_after_the_timeout():
    done = launch(3, *program_for(waiting_job), timeout=30)
    assert done.returncode != 0
    assert (
        "all_reduce(SUM, float32[1]) of group 1, for\n  rank 2: is not communicating\n"
        in done.stderr
    )


@on_ranks(2)
def test_receives_that_wait_for_each_other():
    with pytest.raises(RuntimeError, match=r"rank 0: waits in recv|rank 1: waits in|has exited"):
        dist.recv(plait.ones(1), 1 - dist.get_rank())


@on_ranks(2)
def test_a_signal_interrupts_a_wait():
    dist.init_process_group()
    if dist.get_rank() == 1:
        time.sleep(1.5)
        dist.barrier()
        return
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    work = dist.barrier(async_op=True)
    with pytest.raises(KeyboardInterrupt):
        work.wait()
    work.wait()
