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
        from plait.nn import functional as F
        from plait.testing import assert_close
        mock = ctypes.CDLL("{MOCK_CUDA["PLAIT_CUDA_PATH"]}/libcuda.so.1")
        count = lambda name: mock.mock_count(name.encode())
        fail = lambda function, *statuses: [mock.mock_fail(function.encode(), s) for s in statuses]
"""


@pytest.fixture
def on_the_mock(monkeypatch):
    for name, value in MOCK_CUDA.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/python/kits"), prepend=":")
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
        print(*(count(f"{kind} convolutions") for kind in ("plain", "tensor")))
        print(*map(count, ("products", "tf32 products", "half products")))
        print(plait.version.cuda, plait.backends.cudnn.version(), cuda.get_device_capability())
    """)
    assert output.splitlines() == ["1 2", "1 1 1", "13.0 90000 (9, 0)"]


def test_a_compiled_step_becomes_one_graph(on_the_mock):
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


def test_a_step_whose_batches_and_results_move_is_still_one_graph(on_the_mock):
    output = on_the_mock("""
        def run(wrap):
            plait.manual_seed(0)
            layers = [nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.1)) for _ in range(3)]
            model = nn.Sequential(*layers).cuda()
            optimizer = plait.optim.SGD(model.parameters(), 0.1)

            @wrap
            def step(x, y):
                optimizer.zero_grad()
                loss = F.cross_entropy(model(x), y[:, 1:].flatten())
                loss.backward()
                optimizer.step()
                return loss.detach()

            kept = []
            for _ in range(20):
                x, y = plait.randn(4, 8).cuda(), plait.randint(8, (2, 3)).cuda()
                before = count("graphs"), count("products"), count("downloads")
                kept.append([x, y, step(x, y), *(p.grad for p in model.parameters())])
            return kept, [count(n) - b for n, b in zip(("graphs", "products", "downloads"), before)]

        (kept, calls), (expected, _) = run(plait.compile), run(lambda step: step)
        assert_close(kept, expected, rtol=0, atol=0)
        print(*calls)
    """)
    assert output == "1 0 0"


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


def test_a_gpu_between_the_architectures_of_nvrtc_gets_ptx(on_the_mock):
    output = on_the_mock("""
        for index in range(2):
            print((plait.ones(9000).cuda(index) * 2)[0].item(), count("ptx"))
    """)
    assert output.splitlines() == ["2.0 0", "2.0 1"]


def test_a_gpu_that_is_older_than_nvrtc_is_named(on_the_mock, monkeypatch):
    monkeypatch.setenv("MOCK_CAPABILITY", "75")
    output = on_the_mock("""
        try:
            plait.ones(2).cuda() + 1
        except RuntimeError as error:
            print(error)
    """)
    assert output == "cuda: expected a GPU of sm_80 or later for this NVRTC, but got sm_75"


def test_convolutions_do_without_a_cudnn_that_fails_and_try_it_again(on_the_mock):
    output = on_the_mock("""
        import warnings
        fail("cudnnCreate", 1001, 1001, 1001)
        x, conv = plait.randn(2, 8, 12, 12), nn.Conv2d(8, 16, 3)
        expected = conv(x)
        with warnings.catch_warnings(record=True) as caught, plait.autocast("cuda"):
            warnings.simplefilter("always")
            y = conv.cuda()(x.cuda().requires_grad_())
            y.sum().backward()
        plait.testing.assert_close(y.float().cpu(), expected, rtol=0, atol=5e-3)
        conv(x.cuda())
        print(count("half products"), count("tensor convolutions"), *(w.message for w in caught))
    """)
    assert output.startswith("3 1 cuda: cudnnCreate failed") and output.count("slower") == 1


def test_shared_memory_is_not_used_again_before_other_libraries_are_done(on_the_mock):
    output = on_the_mock("""
        capsule = plait.utils.dlpack.to_dlpack(plait.ones(2).cuda())
        print(count("context waits"))
        del capsule
        print(count("context waits"))
    """)
    assert output.split() == ["0", "1"]


def test_other_libraries_are_in_order_with_the_default_stream_and_are_waited_for(on_the_mock):
    output = on_the_mock("""
        x = plait.ones(3).cuda() * 2
        mock.mock_add_one(ctypes.c_void_p(x.data_ptr()), 3, False)
        print((x * 2).tolist(), cuda.default_stream().cuda_stream)
        mock.mock_add_one(ctypes.c_void_p(x.data_ptr()), 3, True)
        cuda.synchronize()
        print(x.tolist())

        class Producer:
            __dlpack_device__ = x.__dlpack_device__
            def __dlpack__(self, stream, **options):
                print(stream)
                return x.__dlpack__(**options)
        plait.from_dlpack(Producer())
    """)
    assert output.splitlines() == ["[6.0, 6.0, 6.0] 0", "[4.0, 4.0, 4.0]", "1"]


def test_a_capsule_says_whether_it_holds_a_copy(on_the_mock):
    output = on_the_mock("""
        pointer = ctypes.pythonapi.PyCapsule_GetPointer
        pointer.restype, pointer.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
        x = plait.ones(2).cuda()
        for options in ({}, {"copy": True}, {"dl_device": (1, 0)}):
            capsule = x.__dlpack__(max_version=(1, 0), **options)
            print(ctypes.c_uint64.from_address(pointer(capsule, b"dltensor_versioned") + 24).value)
    """)
    assert output.split() == ["0", "2", "2"]


@pytest.mark.parametrize("cudnn", [True, False])
def test_large_and_unevenly_padded_convolutions_are_cut_and_padded(cudnn, on_the_mock, monkeypatch):
    monkeypatch.setenv("PLAIT_CONVOLVED_ELEMENTS", "150")
    output = on_the_mock(f"""
        import warnings
        from device_kit import outcome
        warnings.simplefilter("error")
        plait.backends.cudnn.enabled = {cudnn}
        plait.manual_seed(0)
        for function, shapes in [
            (lambda x, w: F.conv2d(x, w, None, (2, 3), (3, 1), 2), [(3, 2, 13, 11), (3, 2, 3, 2)]),
            (lambda x, w: F.conv2d(x, w, padding="same"), [(1, 2, 9, 12), (2, 2, 4, 2)]),
            (lambda x, w: F.conv_transpose2d(x, w, None, 3, 1, 2), [(2, 2, 5, 6), (2, 3, 2, 3)]),
        ]:
            operands = [plait.randn(shape, dtype=plait.float64) for shape in shapes]
            assert_close(outcome(function, operands, "cuda"), outcome(function, operands, "cpu"))
        print(count("tensor convolutions") > 9)
    """)
    assert output == str(cudnn)


def test_a_volume_beyond_32_bits_stays_with_cudnn(on_the_mock, monkeypatch):
    monkeypatch.setenv("MOCK_SKIPS_WORK", "1")
    output = on_the_mock("""
        x = plait.empty(1, 32, 512, 512, 512, dtype=plait.half, device="cuda")
        F.conv3d(x, x.new_empty(32, 32, 3, 3, 3), padding=1)
        print(count("tensor convolutions"), count("half products"))
        # The input and the output take 8 GiB each, and a quarter of each is copied at a time.
        print(cuda.max_memory_allocated() >> 30)
    """)
    assert output.splitlines() == ["4 0", "20"]


def test_a_workspace_that_does_not_fit_costs_only_that_call_its_engine(on_the_mock):
    output = on_the_mock("""
        x, conv = plait.randn(1, 2, 5, 5).cuda(), nn.Conv2d(2, 2, 3).cuda()
        for fraction in (0.04, 1.0):
            cuda.set_per_process_memory_fraction(fraction)
            conv(x)
            print(count("plain convolutions"), count("tensor convolutions"))
    """)
    assert output.splitlines() == ["1 0", "1 1"]


def test_what_runs_out_of_memory_is_tried_again_with_the_cache_emptied(on_the_mock):
    output = on_the_mock("""
        x, conv = plait.ones(40, 40).cuda(), nn.Conv2d(1, 2, 3, bias=False).cuda()
        for function, status, work in [
            ("cuModuleLoadData", 2, lambda: x + 1),
            ("cublasLtCreate", 3, lambda: x @ x),
            ("cudnnCreate", 4004, lambda: conv(x[None])),
            ("cudnnBackendExecute", 4004, lambda: conv(x[None])),
        ]:
            plait.empty(2**25, device="cuda")
            before = count("frees")
            fail(function, status)
            work()
            print(count("frees") > before)
        fail("cudnnBackendExecute", *[4004] * 4)
        try:
            conv(x[None])
        except plait.OutOfMemoryError as error:
            print(error)
    """)
    assert output.splitlines() == [*["True"] * 4, "cuda is out of memory in a convolution"]


def test_a_refused_convolution_is_described(on_the_mock):
    output = on_the_mock("""
        import warnings
        x, conv = plait.randn(1, 2, 5, 5), nn.Conv2d(2, 3, 3)
        expected = conv(x)
        fail("cudnnBackendExecute", 3000, 3000, 3000)
        with warnings.catch_warnings(record=True) as caught:
            assert_close(conv.cuda()(x.cuda()).cpu(), expected)
        print(caught[0].message)
    """)
    assert "from [1, 2, 5, 5] by [3, 2, 3, 3] to [1, 3, 3, 3] in float32" in output


def test_a_library_that_cannot_be_loaded_says_why(on_the_mock, monkeypatch, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(Path(MOCK_CUDA["PLAIT_CUDA_PATH"], "libcuda.so.1"))
    (tmp_path / "libnvrtc.so.13").write_text("cut short")
    monkeypatch.setenv("PLAIT_CUDA_PATH", str(tmp_path))
    output = on_the_mock("""
        try:
            plait.ones(2).cuda() + 1
        except RuntimeError as error:
            print(error)
    """)
    assert output.startswith(f"cuda: cannot load {tmp_path}/libnvrtc.so.13") and "short" in output


def test_indices_and_dropout_leave_a_step_one_graph(on_the_mock, monkeypatch, tmp_path):
    monkeypatch.setenv("MOCK_SKIPS_WORK", "1")
    monkeypatch.setenv("PLAIT_WORK_LOG", str(tmp_path / "log"))
    output = on_the_mock("""
        import os
        model = nn.Sequential(nn.Embedding(8, 8), nn.Dropout(), nn.Linear(8, 8)).cuda()
        optimizer = plait.optim.SGD(model.parameters())

        def step(tokens):
            optimizer.zero_grad()
            F.cross_entropy(model(tokens), tokens).backward()
            optimizer.step()

        # The range of indices that come from the host is known. Eagerly, others are checked by each
        # op of the forward pass.
        for run in (step, plait.compile(step)):
            for make in (lambda: plait.arange(8).cuda(), lambda: plait.arange(8, device="cuda")):
                with open(os.environ["PLAIT_WORK_LOG"], "a+") as log:
                    for _ in range(6):
                        log.read()
                        run(make())
                    kinds = [line.split()[0] for line in log]
                print(kinds.count("graph"), kinds.count("wait"))
    """)
    assert output.splitlines() == ["0 0", "0 2", "1 0", "1 1"]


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
