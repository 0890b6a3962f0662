"""The CUDA plug-in without a GPU: against NVIDIA's headers, and on the mock in tests/cuda."""

import subprocess
from pathlib import Path

import nvidia
import pytest

from device_kit import MOCK_CUDA
from snippets import run_script

ROOT = Path(__file__).parents[3]

START = f"""
        import ctypes, plait
        from plait import cuda, nn
        counter = ctypes.CDLL("{MOCK_CUDA["PLAIT_CUDA_PATH"]}/libcuda.so.1").mock_count
        count = lambda name: counter(name.encode())
"""


@pytest.fixture
def on_the_mock(monkeypatch):
    for name, value in MOCK_CUDA.items():
        monkeypatch.setenv(name, value)
    return lambda script: run_script(START + script)


def test_the_declarations_agree_with_nvidias_headers():
    folders = [
        f"-isystem{path}" for home in nvidia.__path__ for path in Path(home).glob("*/include")
    ]
    command = ["g++", "-std=c++20", "-fsyntax-only", "-w", f"-I{ROOT}/src", *folders]
    subprocess.run([*command, ROOT / "tests/cuda/check_api.cpp"], check=True)


def test_the_flags_reach_the_libraries(on_the_mock):
    output = on_the_mock("""
        x, conv = plait.randn(40, 40).cuda(), nn.Conv2d(1, 2, 3).cuda()
        def work():
            x @ x, conv(x[None])
        work()
        plait.backends.cudnn.allow_tf32 = False
        plait.set_float32_matmul_precision("high")
        work()
        with plait.autocast("cuda"):
            work()
        plait.backends.cudnn.enabled = False
        conv(x[None])
        print(*(count(f"{kind} convolutions") for kind in ("tf32", "plain", "tensor")))
        print(*map(count, ("products", "tf32 products", "half products")))
        print(plait.version.cuda, plait.backends.cudnn.version(), cuda.get_device_capability())
    """)
    assert output.splitlines() == ["1 1 1", "1 1 1", "13.0 90000 (9, 0)"]


def test_a_compiled_step_becomes_a_few_graphs(on_the_mock):
    output = on_the_mock("""
        def run(device):
            plait.manual_seed(0)
            layers = [nn.Sequential(nn.Linear(40, 40), nn.Tanh()) for _ in range(4)]
            model = nn.Sequential(*layers).to(device)
            optimizer = plait.optim.AdamW(model.parameters())

            @plait.compile(fullgraph=True)
            def step(x):
                optimizer.zero_grad()
                loss = model(x).square().mean()
                loss.backward()
                optimizer.step()
                return loss.detach()

            losses, names = [], ("launches", "products", "pinned uploads", "graphs")
            for number in range(12):
                optimizer.param_groups[0]["lr"] = 0.01 / (number + 1)
                x = plait.randn(30, 40).to(device)
                before = list(map(count, names))
                losses.append(step(x).item())
            return losses, [count(name) - n for name, n in zip(names, before)]

        (losses, calls), (expected, _) = run("cuda"), run("cpu")
        plait.testing.assert_close(plait.tensor(losses), plait.tensor(expected))
        print(*calls)
    """)
    assert output == "0 0 1 1"


def test_kernels_are_kept_on_disk(on_the_mock, monkeypatch, tmp_path):
    def compilations():
        return on_the_mock("""
        assert (plait.ones(9000).cuda() * 2).cpu().sum() == 18000
        print(count("compilations"))
        """)

    monkeypatch.setenv("PLAIT_CACHE_DIR", str(tmp_path / "new"))
    assert [compilations(), compilations()] == ["1", "0"]
    [kept] = (tmp_path / "new").iterdir()
    kept.write_bytes(kept.read_bytes()[:-3])
    assert [compilations(), compilations()] == ["1", "0"]
    monkeypatch.setenv("PLAIT_CACHE_DIR", str(kept / "not a folder"))
    assert compilations() == "1"


def test_a_missing_library_is_named(on_the_mock, monkeypatch, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(Path(MOCK_CUDA["PLAIT_CUDA_PATH"], "libcuda.so.1"))
    monkeypatch.setenv("PLAIT_CUDA_PATH", str(tmp_path))
    output = on_the_mock("""
        x = plait.ones(2).cuda()
        try:
            x + x
        except RuntimeError as error:
            print(x.tolist(), error)
    """)
    assert output.startswith("[1.0, 1.0] cuda: cannot find libnvrtc.so.13")


def test_a_gpu_that_is_newer_than_nvrtc_gets_ptx(on_the_mock):
    output = on_the_mock("""
        for index in range(2):
            print((plait.ones(9000).cuda(index) * 2)[0].item(), count("ptx"))
    """)
    assert output.splitlines() == ["2.0 0", "2.0 1"]


def test_convolutions_do_without_a_cudnn_that_fails(on_the_mock, monkeypatch):
    monkeypatch.setenv("MOCK_CUDNN_FAILS", "1")
    output = on_the_mock("""
        import warnings
        x, conv = plait.randn(2, 8, 12, 12), nn.Conv2d(8, 16, 3)
        expected = conv(x)
        with warnings.catch_warnings(record=True) as caught, plait.autocast("cuda"):
            warnings.simplefilter("always")
            y = conv.cuda()(x.cuda().requires_grad_())
            y.sum().backward()
        plait.testing.assert_close(y.float().cpu(), expected, rtol=0, atol=5e-3)
        print(count("half products"), *(warning.message for warning in caught))
    """)
    assert output.startswith("3 cuda: cudnnCreate failed") and output.count("slower") == 1


def test_shared_memory_is_not_used_again_before_other_libraries_are_done(on_the_mock):
    output = on_the_mock("""
        capsule = plait.utils.dlpack.to_dlpack(plait.ones(2).cuda())
        print(count("context waits"))
        del capsule
        print(count("context waits"))
    """)
    assert output.split() == ["0", "1"]


def test_a_graph_keeps_the_plans_of_its_transforms(on_the_mock):
    output = on_the_mock("""
        smooth = plait.compile(lambda x: plait.fft.irfft(plait.fft.rfft(x)[:, :4], 20) + 1)
        x = plait.randn(3, 20)
        for _ in range(6):
            smooth(x.cuda())
        for length in range(21, 61):
            plait.fft.fft(plait.ones(length).cuda())
        before = count("graphs")
        plait.testing.assert_close(smooth(x.cuda()).cpu(), smooth(x))
        print(count("graphs") - before, plait.cpu_fallbacks())
    """)
    assert output == "1 {}"
