"""The releases whose API compat follows. The metadata in ../site names the same two."""

import operator
import re
from collections.abc import Callable
from typing import Any

from plait.compat._additions import ADDITIONS, answer, at, provide

TORCH, TORCHVISION = "2.16.0", "0.29.2"


def _release(version: object) -> tuple[int, ...]:
    """The numbers of "2.1", (2, 1) or a `packaging` version, without zeros at the end."""
    text = ".".join(map(str, version)) if isinstance(version, tuple | list) else str(version)
    found = re.match(r"\d+(\.\d+)*", text)
    return tuple(map(int, re.sub(r"(\.0+)+$", "", found[0]).split("."))) if found else ()


def _comparison(compare: Callable[[Any, Any], bool]) -> Any:
    return lambda self, other: compare(_release(self), _release(other))


@at("torch_version.TorchVersion")
class TorchVersion(str):
    """A string that compares as a version does, so that it is above "2.9"."""

    __slots__ = ()
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)
    __hash__ = str.__hash__


provide("__version__ torch_version.__version__", TorchVersion(TORCH))
provide("version.__version__", TORCH)
provide("version.git_version", "plait")
provide("version.debug", False)
answer("__config__.show __config__.parallel_info", "plait; python -m plait reports on this machine")
answer("__future__.get_swap_module_params_on_conversion", False)
answer(
    "__future__.get_overwrite_module_params_on_conversion",
    False,
)
answer("_C._log_api_usage_once", None)
for _module in ("torchvision", "torchvision.version"):
    ADDITIONS[_module]["__version__"] = TORCHVISION
