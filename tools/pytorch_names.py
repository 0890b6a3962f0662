"""Writes docs/names.md, which lists the public names of PyTorch that plait lacks, and why.

It writes the same list for plait's error messages, to python/plait/_gaps.json. With `--check` it
writes nothing, and fails if either is stale.
"""

import argparse
import importlib
import inspect
import json
import pkgutil
import re
import sys
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any

from pytorch_names_left_out import FAMILIES, Family

#: The modules whose names are compared one by one.
SCOPES = (
    *("", "Tensor", "fft", "linalg", "special", "signal.windows", "distributions"),
    *("distributions.constraints", "distributions.transforms", "distributions.utils"),
    *("nn", "nn.functional", "nn.init", "nn.utils", "nn.utils.parametrizations"),
    *("nn.utils.parametrize", "nn.utils.prune", "nn.utils.rnn"),
    *("optim", "optim.lr_scheduler", "optim.swa_utils"),
    *("autograd", "autograd.forward_ad", "autograd.functional", "func", "amp"),
    *("utils.data", "utils.data.datapipes.iter", "utils.data.datapipes.map"),
    *("utils.checkpoint", "utils.tensorboard", "testing", "cuda", "jit"),
)
#: The packages whose submodules are compared, each as one name.
PACKAGES = (
    "",
    "autograd",
    "distributed",
    "distributions",
    "nn",
    "nn.utils",
    "optim",
    "signal",
    "utils",
)

INTRODUCTION = """\
# PyTorch's names in plait

`tools/pytorch_names.py` generates this page from PyTorch {version}. It lists the public names and
submodules that plait lacks, and why. Using one is an `AttributeError` or an `ImportError`.
[Coming from PyTorch](pytorch.md) says where a name that exists differs.

A name counts as public if it has no leading underscore and belongs to PyTorch. Missing functions of
`torch` that have no documentation are not counted; they are mostly its internal kernels. Modules
outside this table are listed only where the whole module is missing.
"""


def find(framework: str, scope: str) -> Any:
    """The module or class, or None if the framework lacks it."""
    if scope == "Tensor":
        return importlib.import_module(framework).Tensor
    name = f"{framework}.{scope}".rstrip(".")
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        return None


def has(scope: str, name: str) -> bool:
    """Whether plait has the name."""
    ours = find("plait", scope)
    return hasattr(ours, name) and not inspect.ismodule(getattr(ours, name))


def public_names(scope: str) -> list[str]:
    module = find("torch", scope)
    if scope == "Tensor":
        return sorted(name for name in dir(module) if not name.startswith("_"))
    names = []
    for name, value in vars(module).items():
        if name.startswith("_") or inspect.ismodule(value):
            continue
        home = getattr(value, "__module__", None) or type(value).__module__
        if not scope:
            undocumented = inspect.isroutine(value) and not value.__doc__
            is_exported = name in module.__all__ or (
                inspect.isfunction(value) and home.startswith("torch._")
            )
            public = is_exported and (has(scope, name) or not undocumented)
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


def submodules(framework: str, package: str) -> set[str]:
    """They are not imported, since some of PyTorch's need other packages."""
    path = getattr(find(framework, package), "__path__", [])
    return {each.name for each in pkgutil.iter_modules(path) if not each.name.startswith("_")}


def family_of(name: str) -> Family:
    def matches(family: Family) -> bool:
        patterns = (re.sub(r"^T\.", r"(Tensor\\.)?", each) for each in family.patterns.split())
        return any(re.fullmatch(pattern, name) for pattern in patterns)

    return next(filter(matches, FAMILIES))


def title_of(scope: str) -> str:
    return f"torch.{scope}".rstrip(".")


def records() -> dict[str, str]:
    """The text of each generated file."""
    version = ".".join(find("torch", "").__version__.split(".")[:2])
    gaps: dict[Family, list[str]] = defaultdict(list)
    missing: dict[Family, dict[str, list[str]]] = {each: defaultdict(list) for each in FAMILIES}
    table = "\n| Module | In plait | Missing |\n|---|---:|---:|\n"
    for scope in SCOPES:
        names = public_names(scope)
        lacking = [name for name in names if not has(scope, name)]
        table += f"| `{title_of(scope)}` | {len(names) - len(lacking)} | {len(lacking)} |\n"
        for name in lacking:
            family = family_of(path := f"{scope}.{name}".lstrip("."))
            missing[family][f"`{title_of(scope)}`"].append(name)
            gaps[family].append(path)
    for package in PACKAGES:
        for name in sorted(submodules("torch", package) - submodules("plait", package)):
            path = f"{package}.{name}".lstrip(".")
            missing[family_of(path)]["Modules"].append(path)
            gaps[family_of(path)].append(path)

    sections = ""
    for family, lists in missing.items():
        if lists:
            sections += f"\n## {family.title}\n\n{textwrap.fill(family.reason, 100)}\n\n"
        for place, names in lists.items():
            # One code span for all, which may run over several lines.
            item = f"- {place}: `{', '.join(names)}`"
            sections += textwrap.fill(item, 100, subsequent_indent="  ") + "\n"
    reasons = {sentence_of(family): " ".join(names) for family, names in gaps.items()}
    return {
        "docs/names.md": INTRODUCTION.format(version=version) + table + sections,
        "python/plait/_gaps.json": json.dumps(reasons, indent=0) + "\n",
    }


def sentence_of(family: Family) -> str:
    """The family as an error gives it, without links."""
    reason = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", family.reason)
    return f"It is among the known gaps ({family.title}). {reason}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    checks = parser.parse_args().check
    for name, text in records().items():
        path = Path(__file__).parents[1] / name
        if not checks:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{name} is stale; run .venv/bin/python tools/pytorch_names.py")


if __name__ == "__main__":
    main()
