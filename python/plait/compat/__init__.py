"""Answers `import torch` and `import torchvision` with plait, so that PyTorch's libraries run.

Start a program with `python -m plait.compat`, or call `enable()` in its first line.
"""

import os
import sys
from pathlib import Path

__all__ = ["enable", "is_enabled"]

#: It holds the two packages' metadata, and for other processes the stubs that call `enable`.
_SITE = str(Path(__file__).parent / "site")
_PACKAGES = ("torch", "torchvision")


def is_enabled() -> bool:
    """Whether `import torch` gives plait in this process."""
    finder = sys.modules.get(f"{__name__}._finder")
    return finder is not None and finder.FINDER in sys.meta_path


def enable() -> None:
    """From now on `torch` and `torchvision` are plait, here and in the processes that start here.

    It cannot be undone. Calling it again does nothing.
    """
    if is_enabled():
        return
    for name in _PACKAGES:
        if (module := sys.modules.get(name)) is not None:
            raise RuntimeError(
                f"plait.compat.enable: expected to run before anything imports {name}, but that is "
                f"already loaded from {getattr(module, '__file__', 'elsewhere')}. Call it in the "
                "program's first line, or start the program with python -m plait.compat"
            )
    from plait.compat import _finder

    sys.path[:] = [_SITE, *(folder for folder in sys.path if folder != _SITE)]
    inherited = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    folders = [_SITE, *(folder for folder in inherited if folder not in ("", _SITE))]
    os.environ["PYTHONPATH"] = os.pathsep.join(folders)
    _finder.install()
