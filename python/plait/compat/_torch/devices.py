"""Devices that plait has no back end for, and further questions about those that it has."""

import contextlib
import importlib
import pkgutil
import types
from collections.abc import Iterator
from typing import Any

import plait
from plait import backends, cuda
from plait.compat._additions import answer, at, hint_within, provide
from plait.compat._lacking import lack

for _kind in ("xpu", "mtia"):
    answer(f"{_kind}.is_available {_kind}.is_initialized {_kind}.is_bf16_supported", False)
    answer(f"{_kind}.device_count", 0)
for _kind in ("xpu", "mtia", "mps"):
    # As in PyTorch, these have nothing to do where there is no such device.
    answer(f"{_kind}.empty_cache {_kind}.manual_seed {_kind}.manual_seed_all", None)
    for _name in ("current_device", "set_device", "synchronize", "get_device_name", "Stream"):
        lack(f"{_kind}.{_name}")

answer("backends.mps.is_macos_or_newer backends.mps.is_macos13_or_newer", False)
answer("backends.mkl.is_available backends.openmp.is_available", False)
answer("backends.opt_einsum.is_available backends.nnpack.is_available", False)
answer("cuda.is_current_stream_capturing _C._cuda_isInBadFork cuda._is_in_bad_fork", False)
answer("cuda.ipc_collect cuda.nvtx.range_push cuda.nvtx.range_pop cuda.nvtx.mark", None)
answer("_C._get_privateuse1_backend_name", "privateuseone")
answer("cpu.set_device", None)
answer("cpu.current_device", "cpu")
answer("cpu.is_initialized", True)
provide("backends.opt_einsum.enabled", False)
provide("cuda.reset_max_memory_allocated", cuda.reset_peak_memory_stats)
provide("cuda.Stream Stream", cuda.Stream)
provide("cuda.Event Event", cuda.Event)
provide("has_cuda", True)
# plait has one kernel for attention, which is all of these.
for _name in ("flash", "mem_efficient", "math", "cudnn"):
    answer(f"backends.cuda.enable_{_name}_sdp", None)
    answer(f"backends.cuda.{_name}_sdp_enabled", True)
lack("cuda.graph cuda.get_arch_list cuda.profiler.profile")


hint_within("cuda.nvtx.range backends.cuda.sdp_kernel backends.__allow_nonbracketed_mutation")


@at("backends.cudnn.flags")
@contextlib.contextmanager
def _cudnn_flags(
    enabled: bool = False,
    benchmark: bool = False,
    benchmark_limit: int = 10,
    deterministic: bool = False,
    allow_tf32: bool = True,
) -> Iterator[None]:
    names = ("enabled", "benchmark", "deterministic", "allow_tf32")

    def swap(values: tuple[Any, ...]) -> tuple[Any, ...]:
        before = tuple(getattr(backends.cudnn, name) for name in names)
        for name, value in zip(names, values, strict=True):
            setattr(backends.cudnn, name, value)
        return before

    before = swap((enabled, benchmark, deterministic, allow_tf32))
    try:
        yield
    finally:
        swap(before)


@at("utils.checkpoint.get_device_states")
def _device_states(*arguments: Any) -> tuple[list[int], list[plait.Tensor]]:
    """None, since the default generator serves every device."""
    return [], []


answer("utils.checkpoint.set_device_states", None)


@at("_C._get_accelerator")
def _accelerator() -> plait.device:
    return plait.accelerator.current_accelerator() or plait.device("cpu")


@at("get_device_module")
def _device_module(device: plait.device | str | None = None) -> types.ModuleType:
    kind = (_accelerator() if device is None else plait.device(device)).type
    try:
        return importlib.import_module(f"torch.{kind}")
    except ModuleNotFoundError:
        raise RuntimeError(f"get_device_module: there is no module torch.{kind}") from None


@at("_utils._get_device_index cuda._utils._get_device_index")
def _device_index(device: Any, optional: bool = False, allow_cpu: bool = False) -> int:
    if isinstance(device, int):
        return device
    place = None if device is None else plait.device(device)
    if place is not None and place.type == "cpu":
        if not allow_cpu:
            raise ValueError(f"expected an accelerator, but got {place}")
        return -1
    if place is not None and place.index is not None:
        return place.index
    if not optional:
        raise ValueError(f"expected a device with an index, but got {device}")
    return int(plait.accelerator.current_device_index())


def _cuda_type(kind: Any) -> type:
    """Such as `cuda.FloatTensor`."""

    class Meta(type):
        def __instancecheck__(cls, instance: object) -> bool:
            is_tensor = isinstance(instance, plait.Tensor)
            return is_tensor and instance.is_cuda and instance.dtype is kind.dtype  # type: ignore[attr-defined]

    def make(_: type, *values: Any) -> Any:
        return kind(*values).cuda()

    return Meta(kind.__name__, (), {"__new__": make, "dtype": kind.dtype, "is_cuda": True})


for _name in plait._legacy.__all__:
    at(f"cuda.{_name}")(_cuda_type(getattr(plait, _name)))


@at("set_default_tensor_type")
def _set_default_tensor_type(t: Any) -> None:
    kind = pkgutil.resolve_name(t) if isinstance(t, str) else t
    device = "cuda" if getattr(kind, "is_cuda", False) else "cpu"
    plait.empty(0, device=device)  # raises if there is none, before anything changes
    plait.set_default_dtype(kind.dtype)
    plait.set_default_device(device)
