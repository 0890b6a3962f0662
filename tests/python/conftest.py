import gc
import multiprocessing
import os

import pytest
from hypothesis import HealthCheck, settings

import plait
from device_kit import prepare
from local_server import server  # noqa: F401, as it is a fixture

FORKSERVER = multiprocessing.get_context("forkserver")

# The same examples on every run, and no verdict that depends on the machine's speed.
settings.register_profile(
    "plait",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("plait")


def pytest_addoption(parser):
    parser.addoption("--device", help="run the tests marked on_devices or needs_device, there")
    parser.addoption("--cpu", choices=["avx2", "portable"], help="use no wider instructions")


def pytest_configure(config):
    for marker in (
        "on_devices: also runs with --device, where factories and from_numpy then put tensors",
        "needs_device: runs only with --device, which the `device` fixture names",
        "uninstrumented: counts memory, descriptors or /dev/shm, which sanitized builds use too",
        "host_only: is about the host's memory or threads, whatever its module is marked",
    ):
        config.addinivalue_line("markers", marker)
    if limit := config.getoption("cpu"):
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2" if limit == "avx2" else "SSE41"
        plait._C._limit_instructions(limit == "avx2")
        assert plait.cpu.capability() not in ("AVX512", "AVX2" if limit == "portable" else "")
    if name := config.getoption("device"):
        prepare(name)
        FORKSERVER.set_forkserver_preload(["hypothesis", "plait", "pytest", "torch"])


def pytest_collection_modifyitems(config, items):
    def applies(item):
        marks = {mark.name for mark in item.iter_markers()}
        if config.getoption("device"):
            return marks & {"on_devices", "needs_device"} and "host_only" not in marks
        return "needs_device" not in marks

    items[:] = filter(applies, items)


def pytest_collection_finish():
    # Each `gc.collect()` would otherwise walk all of PyTorch and every test, for half a second.
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def private_folder_for_mpi(tmp_path_factory):
    """An Open MPI job that ends removes the folder in which another one may be starting."""
    os.environ["OMPI_MCA_orte_tmpdir_base"] = str(tmp_path_factory.mktemp("mpi"))  # noqa: SIM112


@pytest.fixture
def device(request):
    return plait.empty(0, device=request.config.getoption("device") or "cpu").device


@pytest.fixture(autouse=True)
def tensors_on_the_device(request):
    name = request.config.getoption("device")
    if not (name and request.node.get_closest_marker("on_devices")):
        yield
        return
    from_numpy, numpy = plait.from_numpy, plait.Tensor.numpy
    with pytest.MonkeyPatch.context() as patch, plait.device(name):
        patch.setattr(plait, "from_numpy", lambda array: from_numpy(array).to(name))
        patch.setattr(plait.Tensor, "numpy", lambda self, **options: numpy(self.cpu(), **options))
        # A forked worker cannot use its parent's driver.
        patch.setattr(multiprocessing.context._default_context, "_actual_context", FORKSERVER)
        yield
