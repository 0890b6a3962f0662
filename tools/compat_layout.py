"""Writes python/plait/compat/_layout.json, which says where PyTorch keeps its names.

  moved    For a module of PyTorch's, the names that plait has elsewhere, and their paths there.
  homes    For a class or function of plait's, the `__module__` of PyTorch's, where that is not
           simply at the same place.
  lacking  For each module, the names that get stand-ins, as `compat/_lacking.py` reads them.
  ops      The names of ATen's ops, each with its overloads after dots.

With `--check` it writes nothing, and fails if the file is stale.
"""

import argparse
import importlib
import inspect
import json
import logging
import pkgutil
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

ROOTS = {"plait.vision": "torchvision", "plait": "torch"}
#: Libraries ask `hasattr` of these to choose a fast path, so their functions get no stand-ins.
PROBED = re.compile(r"torch(\.(nn\.functional|cuda|cpu|mps|xpu|accelerator|backends.*|compiler))?")
#: Libraries build on these closely enough to import their private names too.
BUILT_ON = re.compile(
    r"torch\.(nn\.modules|optim|utils\.data|distributions|autograd)\.(?!kl)\w+|torchvision\.models\.\w+"
)
#: The public modules that get no stand-ins: programs, tests, and PyTorch's own back ends.
SKIPPED = re.compile(
    r"""torch\.(
        testing\..* | contrib.* | nativert.* | backends\..* | ao\.(ns|pruning)
        | (cuda|xpu|mtia|mps|numa|onnx|export)\..*
        | (package|sparse|masked|ao\.\w+|nn\.(qat|quantiz\w+|intrinsic)|fx\.\w+)\..*
        | utils\.(hipify|viz|model_dump|bottleneck|benchmark\.|data\.datapipes|tensorboard\.).*
        | distributed\.(launch|run|debug|flight_recorder|elastic|rpc\.|pipelining\.|\w+\.\w+\.).*
    )""",
    re.VERBOSE,
)
#: Libraries import these too, although they are private or lie within those.
ALSO = """
    ao.quantization.observer ao.quantization.qconfig ao.quantization.quantize_fx ao.nn.quantized
    ao.nn.intrinsic ao.nn.qat fx._symbolic_trace fx._pytree fx.experimental.symbolic_shapes
    fx.experimental.proxy_tensor fx.passes.shape_prop onnx.symbolic_helper onnx.operators onnx.utils
    distributed._composable.fsdp distributed._functional_collectives distributed._tensor
    distributed._shard.sharded_tensor distributed.tensor._utils
    distributed.algorithms._checkpoint.checkpoint_wrapper
    distributed.algorithms.ddp_comm_hooks.default_hooks
    distributed.algorithms.ddp_comm_hooks.post_localSGD_hook
    distributed.algorithms.ddp_comm_hooks.powerSGD_hook
    distributed.algorithms.model_averaging.averagers
"""


def their_name(name: str) -> str:
    root = next(root for root in ROOTS if f"{name}.".startswith(f"{root}."))
    return ROOTS[root] + name.removeprefix(root)


def public_modules(name: str) -> Iterator[ModuleType]:
    """A package and those within it, but for any that need something else installed."""
    try:
        module = importlib.import_module(name)
    except ImportError:
        return
    yield module
    for part in pkgutil.iter_modules(getattr(module, "__path__", ())):
        path = f"{name}.{part.name}"
        is_ours_alone = path in ("plait.compat", "plait.demo")
        if not (part.name.startswith("_") or is_ours_alone or SKIPPED.fullmatch(path)):
            yield from public_modules(path)


def is_definition(value: Any) -> bool:
    return callable(value) and isinstance(getattr(value, "__qualname__", None), str)


def is_stood_in(module: str, name: str, value: Any) -> bool:
    if name.startswith("_"):
        return home_of(value) == module and bool(BUILT_ON.fullmatch(module))
    return inspect.isclass(value) or not PROBED.fullmatch(module)


def home_of(value: Any) -> str:
    return str(getattr(value, "__module__", ""))


class Layout:
    def __init__(self) -> None:
        self.moved: dict[str, dict[str, str]] = defaultdict(dict)
        self.homes: dict[str, str] = {}
        self.lacking: dict[str, str] = {}
        self.ops = {"aten": aten_ops()}
        #: plait's modules, by the names of PyTorch's.
        self._ours = {their_name(each.__name__): each for each in public_modules("plait")}
        #: For the identity of each object of PyTorch's that plait has, where compat finds it.
        self._paths: dict[int, str] = {}
        theirs = {m.__name__: m for root in ROOTS.values() for m in public_modules(root)}
        theirs |= {f"torch.{n}": importlib.import_module(f"torch.{n}") for n in ALSO.split()}
        for name, ours in self._ours.items():
            if (module := theirs.get(name) or sys.modules.get(name)) is not None:
                self._pair(ours, module)
        for name, module in theirs.items():
            self._fill(name, module)

    def _has(self, module: str, name: str) -> bool:
        return hasattr(self._ours.get(module), name) or name in self.moved.get(module, ())

    def _pair(self, ours: ModuleType, theirs: ModuleType) -> None:
        self._paths[id(theirs)] = theirs.__name__
        for name in dir(ours):
            value, other = getattr(ours, name, None), getattr(theirs, name, None)
            if not (is_definition(value) and is_definition(other)):
                continue
            own, home = home_of(value), home_of(other)
            if not own.startswith("plait") or not home.startswith("torch"):
                continue
            path = self._paths.setdefault(id(other), f"{ours.__name__}:{name}")
            is_at_home = getattr(sys.modules.get(home), name, None) is other
            if is_at_home and not self._has(home, name):
                self.moved[home][name] = path
            # PyTorch also finds its native functions in the modules that show them.
            if not is_at_home or inspect.isbuiltin(other):
                home = theirs.__name__
            if home != their_name(own) and name == getattr(value, "__qualname__", None):
                self.homes.setdefault(f"{own}.{name}", home)

    def _fill(self, name: str, module: ModuleType) -> None:
        is_known = name in self._ours or name in self.moved
        # Not what it merely imports, unless that comes from a neighbour.
        is_gathering = hasattr(module, "__path__") or not is_known
        near = ".".join(name.split(".")[:2]) if is_gathering else name
        entries = []
        for key, value in sorted(vars(module).items()):
            if key.startswith("__") or self._has(name, key):
                continue
            is_own = key in getattr(module, "__all__", ()) or home_of(value).startswith(near)
            if (path := self._paths.get(id(value))) is not None:
                if path != f"{name}.{key}" and (is_known or is_own):
                    self.moved[name][key] = path
            elif is_own and is_definition(value) and is_stood_in(name, key, value):
                entries.append(entry_of(key, value))
        if entries or not is_known:
            self.lacking[name] = " ".join(entries)

    def text(self) -> str:
        """JSON with a line for each module, or for each home."""
        parts: dict[str, dict[str, Any]] = {k: v for k, v in vars(self).items() if k[0] != "_"}
        blocks = (
            f'"{title}": {{\n'
            + ",\n".join(f'"{k}": {json.dumps(v, sort_keys=True)}' for k, v in sorted(part.items()))
            + "\n}"
            for title, part in parts.items()
        )
        return "{\n" + ",\n".join(blocks) + "\n}\n"


def aten_ops() -> str:
    overloads = defaultdict(list)
    for full in sorted(importlib.import_module("torch")._C._dispatch_get_all_op_names()):
        name, _, overload = full.removeprefix("aten::").partition(".")
        if full.startswith("aten::") and not name.startswith("_foreach") and "out" not in overload:
            overloads[name].append(overload or "default")
    return " ".join(".".join([name, *each]) for name, each in overloads.items())


def entry_of(name: str, value: Any) -> str:
    if not inspect.isclass(value):
        return f"{name}()"
    if issubclass(value, BaseException):
        return f"{name}!"
    if members := getattr(value, "__members__", None):
        return "=".join([name, *members])
    kinds = (staticmethod, classmethod)
    methods = (k for k, v in vars(value).items() if isinstance(v, kinds) and k[0] != "_")
    return ".".join([name, *sorted(methods)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    checks = parser.parse_args().check
    # Many of PyTorch's modules complain as they are imported.
    warnings.simplefilter("ignore")
    logging.disable()
    path, text = Path(__file__).parents[1] / "python/plait/compat/_layout.json", Layout().text()
    if not checks:
        path.write_text(text, encoding="utf-8")
    elif path.read_text(encoding="utf-8") != text:
        sys.exit(f"{path.name} is stale; run .venv/bin/python tools/compat_layout.py")


if __name__ == "__main__":
    main()
