"""The Kullback-Leibler divergence between two distributions."""

from plait.distributions import _kl_across as _kl_across
from plait.distributions import _kl_within as _kl_within
from plait.distributions._kl_registry import kl_divergence, register_kl

__all__ = ["kl_divergence", "register_kl"]
