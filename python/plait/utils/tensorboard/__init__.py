"""Logs for TensorBoard. It needs the `tensorboard` package."""

import importlib.util as _util

if _util.find_spec("tensorboard") is None:
    raise ModuleNotFoundError(
        "plait.utils.tensorboard needs the tensorboard package: pip install 'plait[tensorboard]'",
        name="tensorboard",
    )

from plait.utils.tensorboard.writer import SummaryWriter

__all__ = ["SummaryWriter"]
