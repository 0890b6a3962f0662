"""Workers that raise, die or hang, parents that are killed, and tight limits."""

import math
import multiprocessing
import os
import signal
import subprocess
import threading
from pathlib import Path

import pytest

import loader_kit as kit
from loader_kit import START_METHODS, Acting, stuck
from plait.utils import data
from plait.utils.data import DataLoader
from plait.utils.data._loading import processes


def raising(error):
    def action():
        raise error

    return action


class Picky(ValueError):
    def __init__(self, a, b):
        super().__init__(f"{a} and {b}")


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (KeyError("cat"), KeyError),
        (FileNotFoundError(2, "No such file", "cat"), FileNotFoundError),
        (Picky("cat", threading.Lock()), ValueError),
        (type("Local", (IndexError,), {})("cat" * 10**5), IndexError),
        (StopIteration("cat"), RuntimeError),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_error_names_the_worker_the_sample_and_the_traceback(error, kind, monkeypatch):
    # The error would overtake an earlier batch that is slow.
    monkeypatch.setattr(processes, "_ERROR_PATIENCE_IN_SECONDS", math.inf)
    batches = iter(DataLoader(Acting({7: raising(error)}, 12), 3, num_workers=2))
    assert [next(batches).tolist() for _ in range(2)] == [[0, 1, 2], [3, 4, 5]]
    with pytest.raises(kind) as caught:
        next(batches)
    lines = str(caught.value).splitlines()
    assert lines[0] == f"Caught {type(error).__name__} in DataLoader worker process 0."
    assert "sample 7" in lines[1] and "    raise error" in lines and "cat" in lines[-1]
    assert [x.tolist() for x in batches] == [[9, 10, 11]]


def test_the_sample_is_named_beneath_a_stack():
    parts = range(300), data.Subset(Acting({200: raising(OSError())}, 300), range(300))
    with pytest.raises(OSError, match="sample 200"):
        list(DataLoader(data.StackDataset(*parts), 256, num_workers=1))


@pytest.mark.parametrize(("error", "kind"), [(OSError(), OSError), (StopIteration(), RuntimeError)])
def test_an_error_in_this_process_names_the_sample(error, kind):
    batches = iter(DataLoader(Acting({1: raising(error)}, 4), 2))
    with pytest.raises(kind, match="sample 1"):
        next(batches)
    assert [x.tolist() for x in batches] == [[2, 3]]


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"worker_init_fn": lambda _: 1 / 0}, "ZeroDivisionError"),
        ({"collate_fn": lambda _: 1 / 0}, r"samples \[0, 1\]"),
        ({"collate_fn": lambda _: threading.Lock()}, "cannot pickle"),
        ({"collate_fn": lambda _: Picky(1, 2)}, "cannot unpickle batch 0"),
        ({"sampler": [threading.Lock()]}, "must be picklable"),
        ({"collate_fn": lambda x: x, "multiprocessing_context": "spawn"}, "pickle"),
    ],
)
def test_other_faults_are_errors(options, match):
    with pytest.raises(Exception, match=match):
        list(DataLoader(range(4), 2, num_workers=1, **options))
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("workers", [0, 2])
def test_a_samplers_error_comes_after_its_batches(workers):
    batches = iter(DataLoader(range(9), sampler=(6 // n for n in (3, 2, 0)), num_workers=workers))
    assert [int(next(batches)) for _ in range(2)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(batches)


def killed_by(number):
    def action():
        signal.signal(signal.SIGBUS, signal.SIG_DFL)  # pytest's handler would print a traceback
        os.kill(os.getpid(), number)

    return action


REPORTS = multiprocessing.RawValue("i")


def leave_a_child_and_die():
    reports = REPORTS.value
    if os.fork() == 0:
        kit.eventually(lambda: REPORTS.value > reports)
    os._exit(4)


@pytest.mark.parametrize(
    ("action", "match"),
    [
        (killed_by(signal.SIGKILL), r"worker 1 \(pid \d+\).*SIGKILL.*sample 3.*out of memory"),
        (killed_by(signal.SIGBUS), "worker 1 .*signal SIGBUS.*sample 3"),
        (raising(SystemExit(0)), "worker 1 .*exit code 0.*sample 3"),
        (leave_a_child_and_die, "worker 1 .*exit code 4.*sample 3"),
        (raising(RuntimeError("bad")), "(?s)worker process 1.*sample 3.*bad"),
    ],
)
def test_a_fault_is_reported_while_another_worker_is_stuck(action, match):
    loader = DataLoader(Acting({0: stuck, 3: action}), 2, num_workers=2)
    batches = iter(loader)
    with pytest.raises(RuntimeError, match=match):
        next(batches)
    REPORTS.value += 1
    loader.terminate()


def test_a_pass_can_go_on_after_a_worker_was_killed():
    loader = DataLoader(range(40), num_workers=2)
    batches = iter(loader)
    seen = [int(next(batches))]
    os.kill(pid := loader.workers[1].pid, signal.SIGKILL)
    assert kit.eventually(lambda: not kit.is_running(pid))
    # What the worker had sent before it died is delivered first.
    with pytest.raises(RuntimeError, match="SIGKILL"):
        seen.extend(map(int, batches))
    assert seen + [int(x) for x in batches] == list(range(40))


def test_timeout_says_who_waits_for_whom():
    loader = DataLoader(Acting({2: stuck}), num_workers=2, timeout=0.05)
    batches, lines = iter(loader), []

    def has_settled():
        with pytest.raises(RuntimeError, match="timed out after 0.05 seconds") as caught:
            list(batches)
        lines[:] = str(caught.value).splitlines()[1:]
        return "loading sample 2" in lines[1] and "main process, and has 2 ready" in lines[2]

    assert kit.eventually(has_settled)
    assert lines[0] == "The main process waits for worker 0, which has batch 2."
    loader.terminate()


def test_another_thread_ends_a_stuck_loop():
    loader = DataLoader(Acting({2: stuck}), num_workers=2)
    batches, pids = iter(loader), [worker.pid for worker in loader.workers]

    def rescue():
        kit.eventually(lambda: "waits for worker 0, which has batch 2" in loader.worker_status())
        loader.terminate()

    (thread := threading.Thread(target=rescue)).start()
    assert [int(x) for x in batches] == [0, 1]
    thread.join()
    assert len(pids) == 2 and not any(map(kit.is_running, pids))


STUCK_LOOP = """
    loader = data.DataLoader(
        Acting({{2: stuck, 3: stuck}}), num_workers=2, multiprocessing_context={!r}
    )
    batches = iter(loader)
    next(batches), next(batches)
    eventually(lambda: all(f"loading sample {{n}}" in loader.worker_status() for n in (2, 3)))
    print(*(worker.pid for worker in loader.workers))
    list(batches)
"""


def are_gone(pids):
    return len(pids) == 2 and not any(map(kit.is_running, pids))


@pytest.mark.parametrize("method", START_METHODS)
@pytest.mark.uninstrumented
def test_stuck_workers_end_with_a_killed_parent(method):
    with kit.program(STUCK_LOOP.format(method)) as parent:
        pids = parent.stdout.readline().split()
        maps = [Path(f"/proc/{pid}/maps").read_text() for pid in (parent.pid, *pids)]
        parent.kill()
        assert kit.eventually(lambda: are_gone(pids))
    # Memory with a name would outlast them.
    assert not any("/dev/shm/" in text for text in maps)


def test_ctrl_c_ends_the_program_with_one_traceback():
    with kit.program(STUCK_LOOP.format("fork")) as parent:
        pids = parent.stdout.readline().split()
        os.killpg(parent.pid, signal.SIGINT)
        errors = parent.communicate(timeout=kit.PATIENCE_IN_SECONDS)[1]
        assert errors.count("Traceback") == 1 and errors.endswith("KeyboardInterrupt\n")
        assert are_gone(pids)


def test_a_killed_worker_ends_the_program_while_another_is_stuck():
    with kit.program(STUCK_LOOP.format("fork")) as parent:
        pids = parent.stdout.readline().split()
        os.kill(int(pids[1]), signal.SIGKILL)
        errors = parent.communicate(timeout=kit.PATIENCE_IN_SECONDS)[1]
        assert parent.returncode == 1 and "SIGKILL" in errors and are_gone(pids)


def test_a_program_may_end_in_the_middle_of_a_pass():
    source = (
        "batches = iter(data.DataLoader(Acting({1: stuck}), num_workers=2)); print(next(batches))"
    )
    assert kit.output_of(source) == "tensor([0])"


def test_a_script_without_a_main_guard_fails_and_does_not_hang(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from plait.utils.data import DataLoader\n"
        "list(DataLoader(list(range(10**6)), num_workers=1, multiprocessing_context='spawn'))\n"
    )
    with kit.program(f"os.execv(sys.executable, [sys.executable, {str(script)!r}])") as parent:
        errors = parent.communicate(timeout=kit.PATIENCE_IN_SECONDS)[1]
    assert "__main__" in errors and "exit code 1 while starting" in errors


def test_many_kept_tensors_need_no_descriptors():
    assert kit.output_of("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (24, 24))
        pieces = lambda samples: [frame for frame, _ in samples]
        kept = list(data.DataLoader(Frames(900, 96), 300, num_workers=2, collate_fn=pieces))
        kept += [[frame] for frame, _ in data.DataLoader(Frames(300, 96), num_workers=2)]
        print(sum(int(frame.max()) for batch in kept for frame in batch))
    """) == str(sum(range(900)) + sum(range(300)))


@pytest.mark.uninstrumented
def test_each_descriptor_limit_works_or_is_named():
    printed = kit.output_of("""
        import resource
        run = lambda: sum(int(x.max()) for x, _ in data.DataLoader(Frames(6), num_workers=2))
        run()
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        # Downwards, as `multiprocessing` leaks a pipe when it fails to start a process.
        for limit in range(19, 2, -1):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, most))
            try:
                print(run())
            except (RuntimeError, OSError) as error:
                advice = f"limit is {limit}. Raise it with `ulimit -n`"
                print("named" if advice in str(error) else error)
    """)
    assert set(printed.splitlines()) == {"named", "15"}


@pytest.mark.uninstrumented
def test_a_small_dev_shm_is_enough():
    mount = 'mount -t tmpfs -o size=4k tmpfs /dev/shm && exec "$@"'
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    if subprocess.run([*wrapper, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this user cannot make a private mount")
    source = """
        total = sum(int(x.max()) for x, _ in data.DataLoader(Frames(8, 1000), num_workers=2))
        print(os.statvfs("/dev/shm").f_blocks, total)
    """
    assert kit.output_of(source, *wrapper) == "1 28"
