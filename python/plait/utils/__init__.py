"""Tools around training."""

import importlib as _importlib
import typing as _typing

from plait._gaps import no_attribute as _no_attribute
from plait.utils import checkpoint, dlpack, hooks

__all__ = ["checkpoint", "data", "dlpack", "hooks"]

if _typing.TYPE_CHECKING:
    from plait.utils import data
    from plait.utils import model_zoo as model_zoo
    from plait.utils import tensorboard as tensorboard
else:

    def __getattr__(name):
        # `data` would be a fifth of the time that importing plait takes.
        if name in ("data", "model_zoo", "tensorboard"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise _no_attribute(__name__, name)

    def __dir__():
        return sorted({*globals(), *__all__})
