"""Checks that includes point one way: core <- ops <- autograd <- transforms <- graph <- others."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

ATTRIBUTES = {"core", "ops/attributes"}
OPS = ATTRIBUTES | {"ops"}
GRAPH = OPS | {"autograd", "io", "transforms", "graph"}
#: The folders of src/ that each may include, beside itself.
MAY_INCLUDE = {
    "core": set(),
    "ops/attributes": {"core"},
    "ops": ATTRIBUTES,
    "autograd": OPS,
    "io": OPS,
    "transforms": OPS | {"autograd"},
    "graph": GRAPH,
    **dict.fromkeys(("backends/cpu", "backends/gpu", "backends/meta"), ATTRIBUTES),
    **dict.fromkeys(("backends/cuda", "backends/opencl"), ATTRIBUTES | {"backends/gpu"}),
    **dict.fromkeys(("data", "devices", "nn"), GRAPH),
    "vision": GRAPH | {"backends/cpu"},
    "optim": GRAPH | {"nn"},
    "distributed": GRAPH | {"nn", "optim"},
    "tiled": GRAPH | {"distributed"},
}
#: Where the public headers that lie in no such folder are implemented, if not in the core.
PUBLIC_HOMES = {
    "accelerator.h": "devices",
    "autograd.h": "autograd",
    "compile.h": "graph",
    "func.h": "transforms",
    "function.h": "autograd",
    "graph.h": "graph",
    "library.h": "ops",
    "plait.h": "everything",
    "print.h": "io",
    "serialize.h": "io",
    "tiled.h": "tiled",
}


def layer_of(name: str) -> str:
    """For a path as it is included."""
    name = name.removeprefix("plait/")
    folders = [folder for folder in MAY_INCLUDE if name.startswith(f"{folder}/")]
    return max(folders, key=len, default=PUBLIC_HOMES.get(name, "core"))


def faults(name: str, text: str) -> Iterator[str]:
    """The includes that the file with this path and text may not have."""
    layer, is_public = layer_of(name), name.startswith("plait/")
    for bracket, included in re.findall(r'^#include ([<"])(.*)[>"]', text, re.MULTILINE):
        if is_public and not re.fullmatch(r"plait/.*" if bracket == '"' else r"\w+", included):
            yield f"{name}: a public header includes {included}"
        elif bracket == '"' and name != "plait/plait.h":
            other = layer_of(included)
            if other not in {layer, *MAY_INCLUDE[layer]}:
                yield f"{name}: {layer} may not include {included}, which is of {other}"


if __name__ == "__main__":
    found = [
        fault
        for folder in (ROOT / "src", ROOT / "include")
        for path in sorted([*folder.rglob("*.h"), *folder.rglob("*.cpp")])
        for fault in faults(str(path.relative_to(folder)), path.read_text())
    ]
    sys.exit("\n".join(found) or None)
