"""A row of the table, and the calls that it stands for on either framework."""

import functools
import zlib
from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from op_table._inputs import DType, Input, size_of

_PREFIXES = {"F": "nn.functional"}


def find(fw, name):
    """The framework's function or method with a row's name, or None."""
    prefix, _, last = name.rpartition(".")
    path = [*_PREFIXES.get(prefix, prefix).split("."), last] if prefix else [last]
    return functools.reduce(lambda scope, part: getattr(scope, part, None), path, fw)


def is_inplace(name):
    return name.endswith("_") and not name.endswith("__")


def _map(function, value):
    if isinstance(value, (tuple, list)):
        return type(value)(_map(function, item) for item in value)
    if isinstance(value, dict):
        return {key: _map(function, item) for key, item in value.items()}
    return function(value)


@dataclass(frozen=True)
class Row:
    names: tuple
    args: tuple
    kwargs: dict
    dtypes: tuple = ("float32", "float64", "float16", "bfloat16")
    call: Callable | None = None
    reference: Callable | None = None
    rival: Callable | None = None
    order: int = 2
    tolerance: float = 1
    random: bool = False
    data_dependent: bool = False
    skip: tuple | str = ()
    bench: bool = True

    @functools.cached_property
    def inputs(self):
        """The tensor arguments, in order, however deeply they are nested."""
        found = []
        _map(lambda x: isinstance(x, Input) and found.append(x), (self.args, self.kwargs))
        return found

    def tensors(self, fw, dtype, large=False):
        """The inputs' values. They are the same on both frameworks and in every floating dtype."""
        rng = np.random.default_rng(zlib.crc32(self.names[0].encode()))
        return [
            fw.from_numpy(x.array(rng, dtype, large)).to(getattr(fw, x.dtype or dtype), copy=True)
            for x in self.inputs
        ]

    def arguments(self, fw, tensors, large=False):
        """The positional and keyword arguments, with `tensors` in the places of the inputs."""
        remaining = iter(tensors)

        def resolve(value):
            if isinstance(value, Input):
                return next(remaining)
            return getattr(fw, value.name) if isinstance(value, DType) else size_of(value, large)

        return _map(resolve, (self.args, self.kwargs))

    def function(self, fw):
        """What the row's arguments are passed to."""
        if self.call:
            return functools.partial(self.call, fw)
        target = find(fw, self.names[0]) or find(fw, f"Tensor.{self.names[0]}")
        if target is None:
            raise AttributeError(f"{fw.__name__} has no {self.names[0]}")
        return target

    def on_tensors(self, fw, function):
        """`function` of the row's arguments, as a function of its inputs and further keywords."""

        def call(*tensors, **more):
            args, kwargs = self.arguments(fw, tensors)
            return function(*args, **kwargs, **more)

        return call


def row(names, /, *args, **keywords):
    options = {f.name: keywords.pop(f.name) for f in fields(Row)[3:] if f.name in keywords}
    return Row(tuple(names.split()), args, keywords, **options)
