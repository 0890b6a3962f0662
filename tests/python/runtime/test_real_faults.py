"""What happens to programs: signals, full disks, too little memory, threads and sudden ends."""

import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import plait
from plait import nn
from plait.testing import assert_close
from rank_kit import launch
from snippets import memory_cap, run_script


def test_a_kill_during_a_save_keeps_the_old_checkpoint(tmp_path):
    path = tmp_path / "run.safetensors"
    plait.save("old", path)
    # The kernel sends this signal once half is written, and it ends the process as SIGKILL does.
    source = f"""
        import resource, signal, plait
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))
        plait.save(plait.ones(2**20), {str(path)!r})
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(source)], check=False)
    assert done.returncode == -signal.SIGXFSZ
    assert plait.load(path) == "old"


def test_kill_9_at_any_moment_leaves_a_whole_checkpoint(tmp_path):
    path = tmp_path / "run.safetensors"
    source = f"""
        import itertools, plait
        for step in itertools.count():
            plait.save(plait.full([2**20], step), {str(path)!r})
            print(flush=True)
    """
    for delay in (0, 0.003, 0.007, 0.02):
        command = [sys.executable, "-c", textwrap.dedent(source)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as saver:
            saver.stdout.readline()
            time.sleep(delay)
            saver.kill()
        assert plait.load(path).unique().numel() == 1


def test_a_full_disk_keeps_the_old_checkpoint(tmp_path):
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m none "$0" && "$@"', tmp_path]
    if subprocess.run([*mount, "true"], check=False).returncode:
        pytest.skip("a small file system cannot be mounted here")
    source = f"""
        import errno, os, plait
        os.chdir({str(tmp_path)!r})
        plait.save("old", "run")
        try:
            plait.save(plait.ones(2**20), "run")
        except OSError as error:
            print(error.errno == errno.ENOSPC, error.filename, plait.load("run"), os.listdir())
    """
    output = subprocess.check_output([*mount, sys.executable, "-c", textwrap.dedent(source)])
    assert output == b"True run old ['run']\n"


@pytest.mark.uninstrumented
@pytest.mark.parametrize("wrap", ["lambda step: step", "plait.compile"])
def test_training_goes_on_with_a_smaller_batch_after_memory_ran_out(wrap):
    output = run_script(f"""
        import plait
        from plait import nn
        model = nn.Sequential(*(nn.Conv2d(16, 16, 3, padding=1) for _ in range(8)))
        optimizer = plait.optim.Adam(model.parameters())

        @({wrap})
        def step(x):
            optimizer.zero_grad()
            loss = model(x).square().mean()
            loss.backward()
            optimizer.step()
            return loss.detach()

        small = plait.randn(2, 16, 64, 64)
        first = [step(small).item() for _ in range(3)][0]
        before = plait.cpu.memory_stats()["allocated_bytes"]
        {memory_cap(2**28)}
        for batch in (1024, 512, 256):
            try:
                step(plait.zeros(batch, 16, 64, 64))
            except plait.OutOfMemoryError:
                print("refused")
        print(step(small).item() < first, plait.cpu.memory_stats()["allocated_bytes"] <= before)
    """)
    assert output.split() == ["refused"] * 3 + ["True", "True"]


@pytest.mark.parametrize("wrap", [lambda model: model, plait.compile], ids=["eager", "compiled"])
def test_threads_share_a_model(wrap):
    plait.manual_seed(0)
    layers = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(14400, 4)]
    model = nn.Sequential(*layers).double().eval()
    batches = [plait.randn(2 + i % 2, 3, 32, 32, dtype=plait.float64) for i in range(4)]
    expected = [model(x) for x in batches]
    totals = plait.autograd.grad(10 * sum(y.sum() for y in expected), list(model.parameters()))
    shared, start = wrap(model), threading.Barrier(4)

    def work(x):
        start.wait()
        for _ in range(10):
            shared(x).sum().backward()
        with plait.no_grad():
            return shared(x)

    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(work, batches)), expected)
    assert_close([p.grad for p in model.parameters()], list(totals))


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"device": "cpu"}], ids=str)
def test_threads_share_a_pass(options):
    def slowly(samples):
        time.sleep(0.005)
        return samples[0]

    batches = iter(plait.utils.data.DataLoader(range(24), collate_fn=slowly, **options))
    with ThreadPoolExecutor(3) as pool:
        shares = list(pool.map(list, [batches] * 3))
    assert sorted(item for share in shares for item in share) == list(range(24))


def test_a_beginners_mistakes_are_named():
    with pytest.raises(TypeError, match="SGD: expected an iterable of Tensors.* got a Linear"):
        plait.optim.SGD(nn.Linear(2, 2), 0.1)
    with pytest.raises(TypeError, match="TensorDataset: expected tensors, but got ndarray"):
        plait.utils.data.TensorDataset(plait.ones(2).numpy())


ACTIVITIES = {
    "reading": """
        plait.save([plait.ones(2**18) for _ in range(8)], "run")
        def act():
            assert len(plait.load("run")) == 8
    """,
    "loading": """
        loader = plait.utils.data.DataLoader(range(64), batch_size=8, num_workers=2)
        def act():
            assert sum(batch.sum() for batch in loader) == 2016
    """,
    "compiling": """
        def chain(x):
            for _ in range(300):
                x = x.flip(0) + 1
            return x
        def act():
            compiled = plait.compile(chain, fullgraph=True)
            assert [compiled(plait.zeros(2))[0] for _ in range(3)] == [300] * 3
    """,
}


def script(activity, rest):
    start = "import os, signal, sys, threading, time, plait\n"
    return start + textwrap.dedent(ACTIVITIES[activity]) + textwrap.dedent(rest)


@pytest.mark.parametrize("activity", ACTIVITIES)
def test_ctrl_c_at_any_moment_leaves_plait_usable(activity, tmp_path):
    rest = """
        act()
        def interrupt(*_):
            # The timer repeats, in case a finalizer swallows the exception.
            if not isinstance(sys.exception(), KeyboardInterrupt):
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        for moment in range(1, 31):
            try:
                signal.setitimer(signal.ITIMER_REAL, moment * 0.0007, 1)
                while True:
                    act()
            except KeyboardInterrupt:
                signal.setitimer(signal.ITIMER_REAL, 0)
            act()
            assert sys.getprofile() is None and plait.is_grad_enabled()
            assert not plait.compiler.is_compiling()
        print("usable")
    """
    assert run_script(script(activity, rest), cwd=tmp_path) == "usable"


@pytest.mark.parametrize("activity", ACTIVITIES)
@pytest.mark.parametrize("delay", [0.01, 0.05, 0.11])
def test_exit_in_the_middle_is_quiet(activity, delay, tmp_path):
    rest = f"""
        def forever():
            while True:
                act()
        threading.Thread(target=forever, daemon=True).start()
        time.sleep({delay})
    """
    command = [sys.executable, "-c", script(activity, rest)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=600, check=False)
    assert (done.returncode, done.stderr.decode()) == (0, "")


def test_exit_with_a_collective_under_way(tmp_path):
    path = tmp_path / "job.py"
    path.write_text("import plait\nplait.distributed.all_reduce(plait.ones(2**22), async_op=True)")
    done = launch(2, path)
    assert (done.returncode, done.stderr) == (0, "")
