"""Errors that say why plait lacks one of PyTorch's names. tools/pytorch_names.py lists those."""

import functools
from typing import Any, NoReturn


@functools.cache
def reasons() -> dict[str, str]:
    """For each name, without its package, such as "nn.DataParallel"."""
    import json
    from pathlib import Path

    families = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    return {name: reason for reason, names in families.items() for name in names.split()}


def reason_for(path: str) -> str | None:
    """Why the name is missing, or else the module that holds it."""
    while path and path not in reasons():
        path = path.rpartition(".")[0]
    return reasons().get(path)


def no_attribute(module: str, name: str) -> AttributeError:
    """What a module's `__getattr__` raises."""
    message = f"module {module!r} has no attribute {name!r}"
    reason = None if name.startswith("__") else reason_for(f"{module}.{name}".partition(".")[2])
    if reason is None:
        return AttributeError(message)
    # An error that has a `name` of its own gets no "Did you mean".
    return AttributeError(f"{message}. {reason}", name=None, obj=None)


def explain_gaps(namespace: dict[str, Any]) -> None:
    """Has a module raise those errors. Type checkers do not see this, and so still refuse typos."""

    def refuse(name: str) -> NoReturn:
        raise no_attribute(namespace["__name__"], name)

    namespace["__getattr__"] = refuse
