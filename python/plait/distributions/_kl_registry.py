"""Finds the formula of the KL divergence for two classes."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

from plait._C import Tensor
from plait.distributions.distribution import Distribution

_Formula = TypeVar("_Formula", bound=Callable[[Any, Any], Tensor])
_Pair = tuple[type, type]

_KL_REGISTRY: dict[_Pair, Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Formula], _Formula]:
    """A decorator: `kl_divergence` will use the function for these classes and subclasses."""
    for kind in (type_p, type_q):
        if not isinstance(kind, type):
            raise TypeError(f"register_kl: expected classes of distributions, but got {kind!r}")

    def register(formula: _Formula) -> _Formula:
        _KL_REGISTRY[type_p, type_q] = formula
        _formula_for.cache_clear()
        return formula

    return register


@functools.lru_cache(1024)
def _formula_for(p: type, q: type) -> Callable[[Any, Any], Tensor]:
    def distances(pair: _Pair) -> tuple[int, int]:
        return p.__mro__.index(pair[0]), q.__mro__.index(pair[1])

    pairs = [pair for pair in _KL_REGISTRY if pair[0] in p.__mro__ and pair[1] in q.__mro__]
    if not pairs:
        raise NotImplementedError(
            f"No KL(p || q) is implemented for p type {p.__name__} and q type {q.__name__}"
        )
    by_p, by_q = min(pairs, key=distances), min(pairs, key=lambda pair: distances(pair)[::-1])
    if _KL_REGISTRY[by_p] is not _KL_REGISTRY[by_q]:
        warnings.warn(
            f"Ambiguous kl_divergence({p.__name__}, {q.__name__}); register one for "
            f"({by_p[0].__name__}, {by_q[1].__name__})",
            RuntimeWarning,
            stacklevel=3,
        )
    return _KL_REGISTRY[by_p]


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p || q), the mean of log p - log q under p, for each member of the broadcast batch."""
    kinds: _Pair = type(p), type(q)
    return _formula_for(*kinds)(p, q)
