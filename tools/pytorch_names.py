"""Writes docs/names.md, which lists the public names of PyTorch that plait has and lacks.

With `--check` it writes nothing, and fails if the page is stale.
"""

import argparse
import functools
import importlib
import inspect
import sys
import textwrap
from pathlib import Path
from typing import Any

SCOPES = (
    *("", "Tensor", "nn", "nn.functional", "nn.init", "nn.utils", "nn.utils.rnn", "optim"),
    *("optim.lr_scheduler", "autograd", "linalg", "special", "fft", "amp", "utils.data"),
    *("utils.data.datapipes.iter", "utils.data.datapipes.map"),
    *("utils.checkpoint", "testing", "cuda", "distributions", "func", "jit"),
)

INTRODUCTION = """\
# PyTorch's names in plait

`tools/pytorch_names.py` generates this page from PyTorch {version}. A missing name is an
`AttributeError`, or an `ImportError` where it is imported. [Coming from PyTorch](pytorch.md) says
where a name that exists differs.

A name counts as public if it has no leading underscore and belongs to PyTorch. Submodules are left
out, as are missing functions of `torch` that have no documentation, mostly its internal kernels.
"""


def find(framework: str, scope: str) -> Any:
    """The module or class, or None if the framework lacks it."""
    root: Any = importlib.import_module(framework)
    parts = scope.split(".") if scope else []
    return functools.reduce(lambda parent, part: getattr(parent, part, None), parts, root)


def has(scope: str, name: str) -> bool:
    """Whether plait has the name."""
    ours = find("plait", scope)
    return hasattr(ours, name) and not inspect.ismodule(getattr(ours, name))


def public_names(scope: str) -> list[str]:
    if scope == "Tensor":
        return sorted(name for name in dir(find("torch", scope)) if not name.startswith("_"))
    module = importlib.import_module(f"torch.{scope}".rstrip("."))
    names = []
    for name, value in vars(module).items():
        if name.startswith("_") or inspect.ismodule(value):
            continue
        home = getattr(value, "__module__", None) or type(value).__module__
        if not scope:
            undocumented = inspect.isroutine(value) and not value.__doc__
            public = name in module.__all__ and (has(scope, name) or not undocumented)
        elif scope == "nn.functional":
            public = inspect.isbuiltin(value) or home.startswith(
                ("torch.nn.functional", "torch._jit")
            )
            public &= not name.startswith(("has_torch", "boolean_dispatch", "Broadcasting"))
        elif inspect.isbuiltin(value):
            public = home.startswith("torch")
        else:
            public = name in getattr(module, "__all__", ()) or home.startswith(module.__name__)
        if public:
            names.append(name)
    return sorted(names)


def paragraph(title: str, names: list[str]) -> str:
    # One code span for all, which may run over several lines.
    text = f"**{title}:** `{', '.join(names)}`"
    return f"\n{textwrap.fill(text, 100)}\n" if names else ""


def page() -> str:
    version = ".".join(find("torch", "__version__").split(".")[:2])
    table = "\n| Module | In plait | Missing |\n|---|---:|---:|\n"
    sections = ""
    for scope in SCOPES:
        title, names = f"torch.{scope}".rstrip("."), public_names(scope)
        present = [name for name in names if has(scope, name)]
        missing = [name for name in names if name not in present]
        anchor = title.replace(".", "").lower()
        table += f"| [{title}](#{anchor}) | {len(present)} | {len(missing)} |\n"
        sections += f"\n## {title}\n{paragraph('In plait', present)}{paragraph('Missing', missing)}"
    return INTRODUCTION.format(version=version) + table + sections


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    path = Path(__file__).parents[1] / "docs/names.md"
    if not parser.parse_args().check:
        path.write_text(page(), encoding="utf-8")
    elif path.read_text(encoding="utf-8") != page():
        sys.exit("docs/names.md is stale; run .venv/bin/python tools/pytorch_names.py")


if __name__ == "__main__":
    main()
