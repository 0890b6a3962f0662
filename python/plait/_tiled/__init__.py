"""Runs a model on arrays that are larger than memory."""

from plait._tiled.function import tiled as tiled
