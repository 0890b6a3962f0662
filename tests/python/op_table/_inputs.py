"""Descriptions of a row's arguments, which become arrays at a small or a large size."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Dim:
    """A size: `small` in tests and `large` in the benchmark."""

    small: int
    large: int


# (N, C, H, W) and (M, K) each have about a million elements when large.
N, C, H, W = Dim(2, 16), Dim(3, 64), Dim(4, 32), Dim(6, 32)
M, K = Dim(5, 1000), Dim(7, 1000)


@dataclass(frozen=True)
class DType:
    name: str


def size_of(dim, large):
    if isinstance(dim, Dim):
        return dim.large if large else dim.small
    return dim


@dataclass(frozen=True)
class Input:
    """A tensor argument. `draw(rng, shape, integral, large)` gives its values."""

    shape: tuple
    draw: Callable
    dtype: str | None = None
    grad: bool = True

    def array(self, rng, dtype, large):
        """Values that suit `dtype`. bfloat16 comes as float32, and complex as two draws."""
        dtype = self.dtype or dtype
        shape = tuple(size_of(dim, large) for dim in self.shape)
        is_complex = "complex" in dtype
        values = np.asarray(self.draw(rng, shape, "float" not in dtype and not is_complex, large))
        if is_complex and not np.iscomplexobj(values):
            values = values + 1j * self.draw(rng, shape, False, large)
        if dtype == "uint8":
            values = np.abs(values)
        if dtype == "bool":
            values = values > 0
        return np.array(values, dtype="float32" if dtype == "bfloat16" else dtype)


def _input(shape, draw, **options):
    """Every input takes `dtype=`, which fixes its dtype, and `grad=False`, for a constant."""
    return Input(() if shape == ((),) else shape or (N, C, H, W), draw, **options)


def normal(*shape, **options):
    """Standard normal values, or integers from -5 to 5."""

    def draw(rng, shape, integral, large):
        return rng.integers(-5, 6, shape) if integral else rng.standard_normal(shape)

    return _input(shape, draw, **options)


def uniform(*shape, low, high, **options):
    """Values from `low` to `high`, both included."""

    def draw(rng, shape, integral, large):
        if integral:
            return rng.integers(math.ceil(low), math.floor(high) + 1, shape)
        return rng.uniform(low, high, shape)

    return _input(shape, draw, **options)


def positive(*shape, **options):
    return uniform(*shape, low=0.5, high=3, **options)


def unit(*shape, **options):
    """Values well inside (0, 1), or the integers 0 and 1."""

    def draw(rng, shape, integral, large):
        return rng.integers(0, 2, shape) if integral else rng.uniform(0.1, 0.9, shape)

    return _input(shape, draw, **options)


def nonzero(*shape, **options):
    """Values of either sign, away from zero."""

    def draw(rng, shape, integral, large):
        magnitudes = rng.integers(1, 6, shape) if integral else rng.uniform(0.5, 3, shape)
        return magnitudes * rng.choice([-1, 1], shape)

    return _input(shape, draw, **options)


def distinct(*shape, **options):
    """Values without ties, in every dtype but bool, as long as there are at most 256.

    In float32 and float64 their magnitudes differ too.
    """

    def draw(rng, shape, integral, large):
        count = math.prod(shape)
        ranks = rng.permutation(count).reshape(shape)
        return ranks if integral else (ranks - count // 2 + 0.25) / 2 ** (count.bit_length() - 2)

    return _input(shape, draw, **options)


def index(*shape, below, dtype="int64"):
    """Indices from 0 up to `below`, an integer or a Dim. They may repeat."""

    def draw(rng, shape, integral, large):
        return rng.integers(0, size_of(below, large), shape)

    return _input(shape, draw, dtype=dtype)


def permutation(*shape, below=None, dtype="int64"):
    """Indices that do not repeat along the last dimension, whose size `below` defaults to."""

    def draw(rng, shape, integral, large):
        count = size_of(below, large) or shape[-1]
        return rng.random((*shape[:-1], count)).argsort(-1)[..., : shape[-1]]

    return _input(shape, draw, dtype=dtype)


def mask(*shape):
    return _input(shape, lambda rng, shape, integral, large: rng.random(shape) < 0.5, dtype="bool")


def custom(*shape, values, **options):
    """Whatever `values(rng, shape)` returns, such as sorted boundaries or probabilities."""
    return _input(shape, lambda rng, shape, integral, large: values(rng, shape), **options)
