"""Compiles the kernels that PLAIT_KERNEL_LOG has gathered with NVRTC, which needs no GPU.

compile_kernels.py PLUGIN FOLDER
"""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import plait

ARCHITECTURES = (80, 90)
# In the order of the C++ enumeration.
DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
]
# Starting NVRTC takes longer than a small kernel does.
KERNELS_AT_ONCE = 100


def joined(paths: list[Path]) -> bytes:
    """Each kernel gets a namespace and a name of its own, and takes its macros away again."""
    parts = []
    for number, path in enumerate(paths):
        source = path.read_text()
        macros = [
            line.split()[1].split("(")[0]
            for line in source.splitlines()
            if line.startswith("#define")
        ]
        parts += [f"namespace kernel{number} {{", f"#define entry entry{number}"]
        parts += [
            f'#line 1 "{path.name}"',
            source,
            "}",
            *(f"#undef {m}" for m in ["entry", *macros]),
        ]
    return "\n".join(parts).encode()


def main(plugin: str, folder: str) -> int:
    compile_source = ctypes.CDLL(plugin).plait_cuda_compile
    compile_source.restype = ctypes.c_char_p
    jobs, count = [], 0
    for number, dtype in enumerate(DTYPES):
        paths = sorted(Path(folder).glob(f"{dtype}-*.c"))
        count += len(paths)
        for first in range(0, len(paths), KERNELS_AT_ONCE):
            source = joined(paths[first : first + KERNELS_AT_ONCE])
            jobs += [(source, number, architecture) for architecture in ARCHITECTURES]
    with ThreadPoolExecutor(plait.get_num_threads()) as pool:
        errors = [
            error.decode() for error in pool.map(lambda job: compile_source(*job), jobs) if error
        ]
    print(*errors, f"{count} kernels for sm_80 and sm_90: {len(errors)} errors", sep="\n")
    return 0 if count and not errors else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
