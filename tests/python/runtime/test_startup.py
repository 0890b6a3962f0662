"""The lines that programs begin with."""

import re
import subprocess
import sys
import threading

import pytest

import plait
from snippets import run_script


def test_questions_about_devices_are_answered_without_importing_them_up_front():
    output = run_script("""
        import sys, plait as torch
        assert not {"plait.cuda", "plait.backends", "plait._torch_files"} & set(sys.modules)
        torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
        torch.cuda.manual_seed_all(0), torch.cuda.empty_cache()
        torch.set_float32_matmul_precision("high"), torch.use_deterministic_algorithms(True)
        print(torch.cuda.is_available(), torch.cuda.device_count(), torch.cuda.is_bf16_supported(),
              torch.backends.mps.is_available(), torch.mps.is_available(), torch.version.cuda,
              torch.accelerator.current_accelerator(), torch.backends.mkldnn.is_available(),
              torch.get_float32_matmul_precision(), torch.are_deterministic_algorithms_enabled())
    """)
    assert output == "False 0 False False False None None True high True"


def test_cuda_can_be_named_without_a_driver():
    device = plait.device("cuda", 1)
    assert (device.type, device.index, str(device)) == ("cuda", 1, "cuda:1")
    x = plait.ones(2)
    for attempt in (
        lambda: plait.zeros(0, device=device),
        lambda: plait.tensor([1], device="cuda"),
        lambda: plait.randn_like(x, device="cuda"),
        lambda: x.to("mps"),
        x.cuda,
        plait.nn.Linear(1, 1).cuda,
    ):
        with pytest.raises(RuntimeError, match="cannot put a tensor on"):
            attempt()
    with pytest.raises(AssertionError, match="no NVIDIA driver"):
        plait.cuda.synchronize()


def test_the_default_device_reaches_factories_but_not_those_that_copy_a_tensor():
    x, elsewhere = plait.ones(2), []
    with plait.device("meta"):
        made = [plait.zeros(2), plait.randn(2), plait.arange(2), plait.tensor([1]), plait.eye(2)]
        made += [plait.as_tensor([1]), *plait.nn.Linear(2, 2).parameters()]
        kept = [plait.zeros_like(x), plait.rand_like(x), plait.full_like(x, 1), x.new_ones(1)]
        kept += [x + 1, plait.ones(1, device="cpu"), plait.randint_like(x, 2)]
        thread = threading.Thread(target=lambda: elsewhere.append(plait.ones(1)))
        thread.start()
        thread.join()
    assert {t.device.type for t in made} == {"meta"}
    assert {t.device.type for t in (*kept, *elsewhere, plait.ones(1))} == {"cpu"}
    plait.set_default_device("meta")
    try:
        assert plait.get_default_device() == plait.ones(1).device == plait.device("meta")
    finally:
        plait.set_default_device(None)


def test_import_loads_nothing_for_clusters_devices_or_images():
    output = run_script("""
        import sys, plait
        print(*sys.modules, open("/proc/self/maps").read())
    """)
    assert "libplait" in output
    assert not re.findall(r"\b(?:numpy|PIL|torch|lib(?:mpi|cuda|pocl|clblast|jpeg|png))", output)


def test_the_report_says_why_a_device_is_missing():
    report = subprocess.check_output([sys.executable, "-m", "plait"], text=True)
    facts = dict(line.split(maxsplit=1) for line in report.splitlines())
    assert facts["plait"].startswith(plait.__version__)
    assert facts["threads"] == str(plait.get_num_threads())
    assert plait.cpu.capability() in facts["kernels"]
    assert re.match("missing: .*no NVIDIA driver", facts["cuda"])
    assert facts["opencl:0"].endswith("GiB")
