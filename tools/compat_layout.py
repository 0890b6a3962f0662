"""Writes python/plait/compat/_layout.json, which says where PyTorch keeps its names.

  moved    For a module of PyTorch's, the names that plait has elsewhere, and where.
  homes    For a class or function of plait's, the `__module__` of PyTorch's, where that is not
           simply at the same place.
  lacking  For each module in STOOD_IN, the names that get stand-ins: their kind, their full name,
           and the members of an enum or the methods that are called on a class.

With `--check` it writes nothing, and fails if the file is stale.
"""

import argparse
import enum
import importlib
import inspect
import json
import pkgutil
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import plait

#: The modules that plait lacks whole, but that libraries import before they know if they need them.
STOOD_IN = """
    ao.quantization ao.quantization.observer ao.quantization.qconfig ao.nn.quantized quantization
    nn.quantized nn.intrinsic nn.attention.flex_attention nn.attention.bias nested sparse masked
    package futures utils.cpp_extension utils.mobile_optimizer utils.benchmark
    fx fx.node fx.graph fx.graph_module fx.proxy fx.interpreter fx._symbolic_trace fx._pytree
    fx.experimental.symbolic_shapes fx.passes.shape_prop onnx.symbolic_helper
    distributed._composable.fsdp distributed._functional_collectives distributed._tensor
    distributed._shard.sharded_tensor distributed.algorithms.join distributed.autograd
    distributed.algorithms._checkpoint.checkpoint_wrapper distributed.algorithms.ddp_comm_hooks
    distributed.algorithms.ddp_comm_hooks.default_hooks
    distributed.algorithms.ddp_comm_hooks.powerSGD_hook
    distributed.algorithms.model_averaging.averagers distributed.checkpoint
    distributed.checkpoint.default_planner distributed.checkpoint.format_utils
    distributed.checkpoint.hf_storage distributed.checkpoint.state_dict
    distributed.checkpoint.stateful distributed.device_mesh distributed.fsdp distributed.fsdp.api
    distributed.fsdp.fully_sharded_data_parallel distributed.fsdp.sharded_grad_scaler
    distributed.fsdp.wrap distributed.optim distributed.tensor distributed.tensor._utils
    distributed.tensor.parallel distributed.tensor.placement_types
"""
ROOTS = {"plait.vision": "torchvision", "plait": "torch"}


def public_modules() -> Iterator[tuple[ModuleType, ModuleType]]:
    """Each of plait's that PyTorch has too, with PyTorch's. Packages come before their parts."""
    names = [each.name for each in pkgutil.walk_packages(plait.__path__, "plait.")]
    for name in ("plait", *names):
        if "._" in name or name.startswith(("plait.compat", "plait.demo")):
            continue
        try:
            theirs = importlib.import_module(their_name(name))
        except ImportError:
            continue
        yield importlib.import_module(name), theirs


def their_name(name: str) -> str:
    root = next(root for root in ROOTS if f"{name}.".startswith(f"{root}."))
    return ROOTS[root] + name.removeprefix(root)


def is_definition(value: Any) -> bool:
    return inspect.isclass(value) or (callable(value) and hasattr(value, "__qualname__"))


def places() -> tuple[dict[str, dict[str, str]], dict[str, str]]:
    pairs = list(public_modules())
    ours_at = {theirs.__name__: ours for ours, theirs in pairs}
    moved: dict[str, dict[str, str]] = defaultdict(dict)
    homes: dict[str, str] = {}
    for ours, theirs in pairs:
        for name in dir(ours):
            value, other = getattr(ours, name, None), getattr(theirs, name, None)
            if not (is_definition(value) and is_definition(other)):
                continue
            own, home = value.__module__ or "", other.__module__ or ""
            if not own.startswith("plait") or not home.startswith("torch"):
                continue
            is_at_home = getattr(sys.modules.get(home), name, None) is other
            if is_at_home and getattr(ours_at.get(home), name, None) is not value:
                moved[home].setdefault(name, ours.__name__)
            # PyTorch also finds its native functions in the modules that show them.
            if not is_at_home or inspect.isbuiltin(other):
                home = theirs.__name__
            if home != their_name(own) and name == value.__qualname__:
                homes.setdefault(f"{own}.{name}", home)
    return moved, homes


def entry_of(value: Any) -> list[str]:
    path = f"{value.__module__}.{value.__name__}"
    if not inspect.isclass(value):
        return ["function", path]
    if issubclass(value, enum.Enum):
        return ["enum", path, " ".join(value.__members__)]
    kinds = staticmethod | classmethod
    methods = (k for k, v in vars(value).items() if isinstance(v, kinds) and k[0] != "_")
    return ["class", path, " ".join(sorted(methods))]


def lacking() -> dict[str, dict[str, list[str]]]:
    found = {}
    for name in STOOD_IN.split():
        module = importlib.import_module(f"torch.{name}")
        # Not what it merely imports, unless that comes from a neighbour.
        near = ".".join(module.__name__.split(".")[:2]).replace(".quantization", ".ao")
        found[module.__name__] = {
            key: entry_of(value)
            for key, value in vars(module).items()
            if not key.startswith("_")
            and is_definition(value)
            and (key in getattr(module, "__all__", ()) or str(value.__module__).startswith(near))
            and "distributed_c10d" not in str(value.__module__)
        }
    return found


def layout() -> str:
    """JSON with a line for each module, or for each home."""
    moved, homes = places()
    parts: dict[str, dict[str, Any]] = {"moved": moved, "homes": homes, "lacking": lacking()}
    blocks = (
        f'"{title}": {{\n'
        + ",\n".join(f'"{k}": {json.dumps(v, sort_keys=True)}' for k, v in sorted(part.items()))
        + "\n}"
        for title, part in parts.items()
    )
    return "{\n" + ",\n".join(blocks) + "\n}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    warnings.simplefilter("ignore")
    path = Path(__file__).parents[1] / "python/plait/compat/_layout.json"
    if not parser.parse_args().check:
        path.write_text(layout(), encoding="utf-8")
    elif path.read_text(encoding="utf-8") != layout():
        sys.exit(f"{path.name} is stale; run .venv/bin/python tools/compat_layout.py")


if __name__ == "__main__":
    main()
