"""Enables plait.compat in a process that a program under it has started."""

import importlib
import sys

import plait.compat

del sys.modules[__name__]
plait.compat.enable()
importlib.import_module(__name__)
