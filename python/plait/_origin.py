"""Tells plait's own classes and functions from others'."""

import os
import sys

_FOLDER = os.path.dirname(__file__) + os.sep


def is_own_module(name: object) -> bool:
    """It goes by the module's file, since a program may give plait's modules other names."""
    return str(getattr(sys.modules.get(str(name)), "__file__", "")).startswith(_FOLDER)
