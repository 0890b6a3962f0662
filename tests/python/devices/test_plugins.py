"""Loading a device's plug-in. Those that load stay, so each test has a process of its own."""

import subprocess

import pytest

import plait
from device_kit import TOY
from snippets import run_script


def test_a_plug_in_brings_its_names_and_several_devices():
    output = run_script(f"""
        import plait
        toy = plait.load_device({str(TOY)!r})
        assert toy is plait.toy is plait.load_device({str(TOY)!r})
        x = plait.ones(2).toy()
        with toy.device(1):
            y = plait.ones(2, device="toy")
        print(x.device, y.device, x.is_toy, toy.device_count(), (x + y.to(x.device)).tolist())
        try:
            x + y
        except RuntimeError as error:
            print(error)
    """)
    assert output.startswith("toy:0 toy:1 True 2 [2.0, 2.0]\n")
    assert "toy:0 and toy:1" in output


def test_a_missing_kernel_is_decomposed_on_the_device():
    output = run_script(f"""
        import plait
        plait.load_device({str(TOY)!r})
        plait.set_cpu_fallback("error")
        nn = plait.nn
        model = nn.Sequential(nn.Conv2d(2, 3, 2), nn.LayerNorm(3), nn.Softmax(1))
        x = plait.randn(1, 2, 4, 4).contiguous(memory_format=plait.channels_last)
        expected, moved = model(x), model.toy()(x.toy())
        plait.testing.assert_close(moved.cpu(), expected)
        print(moved.stride() == expected.stride(), moved.grad_fn.name() == expected.grad_fn.name())
    """)
    assert output == "True True"


def test_files_that_are_no_plug_ins_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError):
        plait.load_device(tmp_path / "none.so")
    (tmp_path / "text.so").write_text("not a library" * 99)
    with pytest.raises(RuntimeError, match="load_device: cannot load.*text.so"):
        plait.load_device(tmp_path / "text.so")
    for body, message in (
        ("int other() { return 1; }", "lacks PLAIT_PLUGIN"),
        (
            "int plait_plugin_version() { return 99; } void plait_plugin_driver() {}",
            "has version 99",
        ),
    ):
        path = tmp_path / f"{len(body)}.so"
        subprocess.run(
            ["g++", "-xc", "-shared", "-o", path, "-"], input=body, text=True, check=True
        )
        with pytest.raises(RuntimeError, match=message):
            plait.load_device(path)


def test_bad_aliases_and_policies_are_refused():
    for name, target, message in (
        ("cpu", "opencl", "accelerator"),
        ("cuda", "meta", "as the target"),
    ):
        with pytest.raises(ValueError, match=message):
            plait.alias_device(name, target)
    with pytest.raises(RuntimeError, match="but got 'gpu'"):
        plait.alias_device("cuda", "gpu")
    with pytest.raises(ValueError, match="but got 'never'"):
        plait.set_cpu_fallback("never")


def test_opencl_without_a_driver_says_so_and_the_program_goes_on(tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    output = run_script("""
        import plait
        try:
            plait.ones(1).opencl()
        except plait.UnavailableError as error:
            print(plait.opencl.is_available(), plait.ones(2).sum().item(), error)
    """)
    assert (
        output == "False 2.0 device: cannot put a tensor on 'opencl': no OpenCL driver is installed"
    )


def test_a_checkpoint_from_an_absent_device_needs_a_map_location(tmp_path):
    path = tmp_path / "saved"
    run_script(
        f"import plait; plait.load_device({str(TOY)!r}); "
        f"plait.save(plait.ones(2).toy(), {str(path)!r})"
    )
    with pytest.raises(RuntimeError, match="'toy:0'.*map_location"):
        plait.load(path)
    assert plait.load(path, "cpu").tolist() == [1, 1]
