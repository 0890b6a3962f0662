"""The custom ops that have been defined, as `plait.ops.namespace.name`."""

from plait.library._definition import CustomOpDef as _CustomOpDef
from plait.library._definition import definitions as _definitions


class _Namespace:
    def __init__(self, name: str) -> None:
        self._prefix = f"{name}::"

    def __getattr__(self, name: str) -> _CustomOpDef:
        key = vars(self).get("_prefix", "") + name
        if key not in _definitions:
            raise AttributeError(f"plait.ops: no custom op '{key}' has been defined")
        return _definitions[key]

    def __dir__(self) -> list[str]:
        prefix = self._prefix
        return [key.removeprefix(prefix) for key in _definitions if key.startswith(prefix)]


def __getattr__(name: str) -> _Namespace:
    if name.startswith("__"):
        raise AttributeError(f"module 'plait.ops' has no attribute {name!r}")
    return _Namespace(name)
