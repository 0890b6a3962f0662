"""Reports the release, the processor, the threads and the devices, and why one is missing."""

import argparse
import platform
import re
from collections.abc import Iterator
from pathlib import Path

import plait
from plait import _C

# Those that decide which kernels run, as Linux names them on x86-64 and on Arm.
_FEATURES = ("avx2", "fma", "f16c", "avx512f", "avx512_bf16", "amx_bf16", "asimd", "bf16")


def _processor() -> str:
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    flags = facts.get("flags", facts.get("Features", "")).split()
    features = " ".join(feature for feature in _FEATURES if feature in flags)
    return f"{facts.get('model name', platform.machine())} ({features or 'no wide vectors'})"


def _devices(kind: str) -> Iterator[tuple[str, str]]:
    module = getattr(plait, kind)
    try:
        module.init()
        for index in range(module.device_count()):
            found = module.get_device_properties(index)
            yield f"{kind}:{index}", f"{found.name}, {found.total_memory / 2**30:.1f} GiB"
    except RuntimeError as error:
        yield kind, f"missing: {error}"


def _facts() -> Iterator[tuple[str, str]]:
    yield "plait", f"{plait.__version__}, in {Path(plait.__file__).parent}"
    yield "Python", platform.python_version()
    yield "processor", _processor()
    yield "kernels", f"{plait.cpu.capability()}, with oneDNN {_C._onednn_version()}"
    yield "threads", str(plait.get_num_threads())
    for kind in ("cuda", "opencl"):
        yield from _devices(kind)


if __name__ == "__main__":
    argparse.ArgumentParser(prog="python -m plait", description=__doc__).parse_args()
    # The report comes line by line, since a faulty driver may end the process.
    for _name, _fact in _facts():
        print(f"{_name:10} {_fact}", flush=True)
