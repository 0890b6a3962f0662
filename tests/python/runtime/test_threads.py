"""plait's threads, beside whatever OpenMP has been told."""

import os
import subprocess
import sys
import textwrap

import pytest

import plait

# Each of these goes through oneDNN on some processor, and is large enough for several threads.
WORK = """
    import plait
    import plait.nn.functional as F
    for dtype in (plait.float32, plait.bfloat16):
        a = plait.ones(512, 256, dtype=dtype)
        assert (a @ a.T == 256).all() and (a.T @ a == 512).all()
        for channels, kernel in ((64, 1), (8, 2), (3, 5)):
            x = plait.ones(8, channels, 15 + kernel, 15 + kernel, dtype=dtype, requires_grad=True)
            w = plait.ones(64, channels, kernel, kernel, dtype=dtype, requires_grad=True)
            y = F.conv2d(x, w)
            y.sum().backward()
            assert (y == w[0].numel()).all() and (w.grad == 8 * 256).all()
            assert (x.grad[:, :, 8, 8] == 64 * kernel**2).all()
"""


def run(*sources, **settings):
    plain = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    command = [sys.executable, "-c", "".join(map(textwrap.dedent, sources))]
    return subprocess.check_output(command, env=plain | settings, text=True, timeout=300).split()


@pytest.mark.parametrize(
    "settings",
    [
        {"OMP_THREAD_LIMIT": "1"},
        {"OMP_THREAD_LIMIT": "2"},
        {"OMP_DYNAMIC": "true"},
        {"OMP_MAX_ACTIVE_LEVELS": "0"},
        {"OMP_WAIT_POLICY": "passive"},
        {"OMP_PROC_BIND": "true"},
    ],
    ids=str,
)
def test_results_are_right_under_any_setting_of_openmp(settings):
    run("import plait; plait.set_num_threads(5)", WORK, **settings)


def test_the_thread_limit_caps_the_default_count():
    source = "import plait; print(plait.get_num_threads())"
    assert run(source, OMP_NUM_THREADS="4", OMP_THREAD_LIMIT="3") == ["3"]


def test_one_team_serves_plait_and_onednn_whoever_loaded_openmp():
    before = """
        import ctypes, os, pathlib
        ctypes.CDLL("libgomp.so.1", os.RTLD_GLOBAL)
    """
    after = "print(*(p.read_text() for p in pathlib.Path('/proc/self/task').glob('*/comm')))"
    assert run(before, WORK, after, OMP_NUM_THREADS="3")[1:] == ["plait-compute"] * 2


def test_helpers_are_not_pinned_to_the_first_threads_place():
    source = """
        import os, plait
        print(plait.get_num_threads())
        plait.set_num_threads(2)
        plait.ones(1 << 20).exp()
        helper = max(map(int, os.listdir("/proc/self/task")), key=lambda task: task != os.getpid())
        print(*os.sched_getaffinity(helper))
    """
    assert run(source, OMP_PROC_BIND="true") == run(source)


def test_a_threads_helpers_end_with_it():
    source = """
        import os, threading, time, plait
        plait.set_num_threads(3)
        thread = threading.Thread(target=lambda: plait.ones(1 << 20).exp())
        thread.start()
        thread.join()
        while len(os.listdir("/proc/self/task")) > 1:
            time.sleep(0.01)
    """
    run(source)


def test_idle_helpers_go_to_sleep():
    source = """
        import os, pathlib, time, plait
        plait.set_num_threads(2)
        plait.ones(1 << 20).exp()
        (helper,) = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
        while pathlib.Path(f"/proc/self/task/{helper}/stat").read_text().split()[2] != "S":
            time.sleep(0.01)
        print(plait.ones(1 << 20).sum().item())
    """
    assert run(source) == [str(2.0**20)]


def test_a_rehearsal_times_the_parts_of_many_threads_in_turn():
    x, weight, threads = (
        plait.randn(8, 32, 40, 40),
        plait.randn(32, 32, 3, 3),
        plait.get_num_threads(),
    )
    expected = plait.conv2d(x, weight)
    plait.set_num_threads(16)
    plait._C._set_rehearsing(True)
    try:
        with plait.profiler.profile() as profile:
            result = plait.conv2d(x, weight)
    finally:
        plait._C._set_rehearsing(False)
        plait.set_num_threads(threads)
    plait.testing.assert_close(result, expected, rtol=1e-4, atol=1e-4)
    parts = [event for event in profile.events() if event.name == "part"]
    assert len(parts) >= 12 and {event.thread for event in parts} == {0}
