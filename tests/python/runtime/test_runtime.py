import os
import random
import sys
import threading
import time

import pytest

import plait
from snippets import run_script

MIB = 2**20


def stat(name):
    return plait.cpu.memory_stats()[name]


def block(size):
    return plait.empty(size, dtype=plait.uint8)


def test_statistics_follow_tensors():
    before = stat("allocated_bytes")
    plait.cpu.reset_peak_memory_stats()
    assert stat("peak_allocated_bytes") == before
    small, view = block(100), block(3 * MIB)[:1]
    assert stat("allocated_bytes") == before + 3 * MIB + 100 <= stat("reserved_bytes")
    del small, view
    assert stat("allocated_bytes") == before
    assert stat("peak_allocated_bytes") == before + 3 * MIB + 100


def test_blocks_are_aligned_and_apart():
    rng, live = random.Random(0), {}
    for step in range(600):
        slot = rng.randrange(30)
        if slot in live:
            tensor, value = live.pop(slot)
            assert tensor.amin().item() == tensor.amax().item() == value
        tensor = block(int(2 ** rng.uniform(0, 21))).fill_(step % 256)
        assert tensor.data_ptr() % 64 == 0
        live[slot] = tensor, step % 256
        if step % 100 == 0:
            plait.cpu.empty_cache()


def test_memory_stays_flat_over_many_steps():
    x = plait.ones(64, 1024, requires_grad=True)
    history = []
    for step in range(300):
        x.grad = None
        (x[: 1 + step % 64].exp() * x[0]).sum().backward()
        history.append((stat("allocated_bytes"), stat("system_allocations")))
    assert len(set(history[64:])) == 1


@pytest.mark.uninstrumented
def test_the_cache_is_reused_bounded_and_emptied():
    run_script("""
        import os
        import plait

        MIB = 2**20
        stat = lambda name: plait.cpu.memory_stats()[name]
        block = lambda mib: plait.ones(mib * MIB, dtype=plait.uint8)
        page = os.sysconf("SC_PAGESIZE")
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) * page

        block(100)
        assert (stat("reserved_bytes"), stat("system_allocations")) == (100 * MIB, 1)
        parts = [block(30) for _ in range(3)]
        del parts
        block(100)
        assert stat("system_allocations") == 1
        plait.cpu.empty_cache()
        assert stat("reserved_bytes") == 0

        # One small tensor must not keep a large segment's pages.
        start = resident()
        block(100)
        pin = block(1)
        plait.cpu.empty_cache()
        assert resident() - start < 20 * MIB
        block(90)
        plait.cpu.set_cache_limit(10 * MIB)
        assert stat("cache_limit_bytes") == 10 * MIB and resident() - start < 20 * MIB
        block(90)
        assert resident() - start < 20 * MIB and pin.amin() == 1
        del pin
        assert stat("reserved_bytes") == 0
    """)


def test_a_negative_cache_limit():
    with pytest.raises(ValueError, match="set_cache_limit: .*-1"):
        plait.cpu.set_cache_limit(-1)


def test_an_impossible_allocation_is_an_exception():
    before = stat("allocated_bytes")
    for allocate in lambda: plait.empty(2**56), lambda: plait.ones(1).expand(2**56) + 1:
        with pytest.raises(plait.OutOfMemoryError, match=f"{2**58} bytes"):
            allocate()
    assert issubclass(plait.OutOfMemoryError, RuntimeError)
    assert stat("allocated_bytes") == before


@pytest.mark.parametrize("count", [0, -1, 10**6])
def test_bad_thread_counts(count):
    before = plait.get_num_threads()
    with pytest.raises(RuntimeError, match=f"set_num_threads: .*{count}"):
        plait.set_num_threads(count)
    assert plait.get_num_threads() == before


def test_the_thread_count_follows_affinity_environment_and_setting():
    script = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import plait
        print(plait.get_num_threads())
        before = len(os.listdir("/proc/self/task"))
        plait.set_num_threads(4)
        plait.ones(2**20).exp()
        print(plait.get_num_threads(), len(os.listdir("/proc/self/task")) - before)
    """
    plain = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    assert run_script(script, env=plain).split() == ["1", "4", "3"]
    assert run_script(script, env=plain | {"OMP_NUM_THREADS": "3"}).split() == ["3", "4", "3"]


def test_both_sides_of_a_fork_can_use_threads():
    script = """
        import os, signal
        import plait
        plait.set_num_threads(2)
        x = plait.ones(512, 512)
        work = lambda: int((x * 2).sum() + (x @ x)[0, 0])
        work()
        child = os.fork()
        signal.alarm(600)
        assert work() == 2**19 + 512
        if child:
            print(os.waitpid(child, 0)[1])
    """
    assert run_script(script) == "0"


def test_heavy_calls_let_other_threads_run():
    x, seen, ready = plait.ones(2**20), [], threading.Event()
    watcher = threading.Thread(target=lambda: seen.append(ready.wait()))
    interval, deadline = sys.getswitchinterval(), time.monotonic() + 600
    # The interpreter then never takes the lock away, so only the op can hand it over.
    sys.setswitchinterval(1000)
    try:
        watcher.start()
        ready.set()
        while not seen and time.monotonic() < deadline:
            x.exp()
        assert seen
    finally:
        sys.setswitchinterval(interval)
        watcher.join()


def test_ctrl_c_stops_a_backward_pass():
    script = """
        import signal
        import plait
        x = y = plait.ones(1, requires_grad=True)
        for _ in range(100_000):
            y = y * 1
        signal.signal(signal.SIGVTALRM, lambda *_: signal.raise_signal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.002)
            y.backward(retain_graph=True)
        except KeyboardInterrupt:
            print(x.grad, plait.is_grad_enabled())
        y.backward()
        print(x.grad.item())
    """
    assert run_script(script).split() == ["None", "True", "1.0"]


def test_exit_while_a_daemon_thread_computes():
    run_script("""
        import threading, time
        import plait

        def work():
            x = plait.ones(100_000, requires_grad=True)
            while True:
                x.exp().sum().backward()

        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.1)
    """)
