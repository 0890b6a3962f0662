"""Modules, layers and losses."""

from plait.nn import functional as functional
