"""What `plait.tiled` returns."""

import contextlib
import dataclasses
import itertools
import os
import re
import traceback
from collections import OrderedDict
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from plait import _C
from plait._tiled import arrays
from plait.nn.modules.module import Module
from plait.utils._pytree import TreeSpec, tree_flatten

_UNITS = {
    f"{prefix}{kind}b": base**power
    for power, prefix in enumerate("kmgt", start=1)
    for kind, base in (("", 1000), ("i", 1024))
}


def in_bytes(memory: int | float | str) -> int:
    if isinstance(memory, str):
        given = re.fullmatch(r"(\d+\.?\d*) *(\w+)", memory.lower())
        if given and given[2] in _UNITS:
            return in_bytes(int(Decimal(given[1]) * _UNITS[given[2]]))
    elif isinstance(memory, int | float | np.integer) and 1 <= memory < 2**63:
        return int(memory)
    raise ValueError(
        f"tiled: expected memory as a positive number of bytes, or as text such as '500MB' or "
        f"'2GiB', but got {memory!r}"
    )


def _layer_of(error: BaseException) -> str | None:
    """The innermost module that was running, by its name in the outermost."""
    selves = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
    modules = [module for module in selves if isinstance(module, Module)]
    for outer in modules:
        for name, module in outer.named_modules():
            if module is modules[-1] and name:
                return f"'{name}' ({type(module).__name__})"
    return None


@dataclasses.dataclass(frozen=True)
class Plan:
    """What a call would do."""

    #: The model's result, as tensors on the meta device.
    outputs: Any
    passes: int
    #: Of all passes together.
    tiles: int
    planned_bytes: int
    #: Roughly how many times the model's work the halos and the passes make.
    relative_work: float


class TiledFunction:
    """Calls a model on arrays, one tile at a time."""

    def __init__(
        self, model: Callable[..., Any], memory: int, device: _C.device | None, progress: bool
    ) -> None:
        self._model = model
        self._memory = memory
        self._device = device
        self._progress = progress

    def plan(self, *inputs: Any) -> Plan:
        """Looks only at the inputs' shapes and dtypes. It refuses a model as a call would."""
        native, spec = self._trace(_checked_inputs(inputs))
        outputs = spec.unflatten(native.outputs())
        counts = native.pass_count(), native.tile_count()
        return Plan(outputs, *counts, native.planned_bytes(), native.relative_work())

    def __call__(self, *inputs: Any, out: Any = None) -> Any:
        """Writes the model's result into `out`, and returns the arrays.

        For each result, `out` has an array, the path of a new `.npy` file, a function that makes an
        array from a shape and a dtype, or None for a new array in memory.
        """
        from tqdm.auto import tqdm

        sources = _checked_inputs(inputs)
        native, spec = self._trace(sources)
        places = _places_for(spec, out)
        with contextlib.ExitStack() as stack:
            pairs = list(zip(places, native.outputs(), strict=True))
            opened = [_open(place, like, stack) for place, like in pairs]
            sinks = [_checked_output(a, like) for a, (_, like) in zip(opened, pairs, strict=True)]
            _check_apart(sources, sinks, [place for place in places if _is_path(place)])
            bar = tqdm(total=native.tile_count(), unit="tile", disable=not self._progress)
            native.run(
                lambda i, at, part: arrays.transfer(sources[i], at, part.numpy(), writes=False),
                lambda i, at, part: arrays.transfer(sinks[i], at, part.numpy(), writes=True),
                stack.enter_context(bar).update,
            )
        return spec.unflatten(opened)

    def _trace(self, sources: list[Any]) -> tuple[_C._Tiled, TreeSpec]:
        specs = []

        def on_lists(tensors: list[_C.Tensor]) -> list[_C.Tensor]:
            results, spec = tree_flatten(self._model(*tensors))
            specs.append(spec)
            for result in results:
                if not isinstance(result, _C.Tensor):
                    raise TypeError(
                        f"tiled: expected tensors as results, but got {_C._type_of(result)}"
                    )
            # NumPy has no bfloat16.
            return [r.float() if r.dtype == _C.bfloat16 else r for r in results]

        examples = [_example_of(source) for source in sources]
        try:
            native = _C._Tiled(on_lists, examples, self._memory, self._chosen_device())
        except RuntimeError as error:
            if layer := _layer_of(error):
                error.add_note(f"This was in the layer {layer}.")
            raise
        return native, specs[0]

    def _chosen_device(self) -> _C.device:
        if self._device is not None:
            return self._device
        weights = self._model.parameters() if isinstance(self._model, Module) else ()
        return next((weight.device for weight in weights), _C.device("cpu"))


def _example_of(source: Any) -> _C.Tensor:
    dtype = _C.from_numpy(np.empty(0, np.dtype(source.dtype).newbyteorder("="))).dtype
    return _C.empty([int(size) for size in source.shape], dtype=dtype, device="meta")


def _checked_inputs(inputs: tuple[Any, ...]) -> list[Any]:
    if not inputs:
        raise TypeError("tiled: expected at least one input array, but got none")
    return [arrays.checked(value, "each input") for value in inputs]


def _numpy_dtype(like: _C.Tensor) -> np.dtype[Any]:
    dtype: np.dtype[Any] = _C.empty(0, dtype=like.dtype, device="cpu").numpy().dtype
    return dtype


def _places_for(spec: TreeSpec, out: Any) -> list[Any]:
    """What `out` has for each of the results."""
    if out is None:
        return [None] * spec.num_leaves
    if spec.is_leaf() and not isinstance(out, dict | tuple | list):
        return [out]
    is_keyed = spec.type in (dict, OrderedDict)
    if is_keyed and isinstance(out, dict) and out.keys() == set(spec.context):
        items = [out[key] for key in spec.context]
    elif not is_keyed and isinstance(out, tuple | list) and len(out) == spec.num_children > 0:
        items = list(out)
    else:
        given = tree_flatten(out)[1]
        raise ValueError(f"tiled: expected out to be like the result, {spec}, but got {given}")
    return [
        place for pair in zip(spec.children(), items, strict=True) for place in _places_for(*pair)
    ]


def _is_path(place: Any) -> bool:
    return isinstance(place, str | os.PathLike)


def _open(place: Any, like: _C.Tensor, stack: contextlib.ExitStack) -> Any:
    shape, dtype = tuple(like.shape), _numpy_dtype(like)
    if _is_path(place):
        return stack.enter_context(arrays.new_file(Path(place), shape, dtype))
    if place is None:
        return np.empty(shape, dtype)
    return place(shape, dtype) if callable(place) else place


def _checked_output(value: Any, like: _C.Tensor) -> Any:
    array = arrays.checked(value, "out")
    shape, dtype = tuple(like.shape), _numpy_dtype(like)
    if tuple(array.shape) != shape:
        raise ValueError(f"tiled: expected out of shape {shape}, but got {tuple(array.shape)}")
    is_float = dtype.kind == "f"
    if not np.can_cast(dtype, array.dtype, "same_kind" if is_float else "safe"):
        raise TypeError(
            f"tiled: expected out of a dtype that holds the result's {dtype}, but got "
            f"{array.dtype}; cast the result within the function"
        )
    if isinstance(array, np.ndarray) and not array.flags.writeable:
        raise ValueError("tiled: expected out to be writable, but it is read-only")
    if arrays.is_private_map(array):
        raise ValueError(
            "tiled: expected out to write to its file, but it is a memory map in mode 'c'; use 'r+'"
        )
    if arrays.overlaps_itself(array):
        raise ValueError(
            f"tiled: expected out to have separate memory for each element, but got strides of "
            f"{array.strides} bytes for the shape {shape}"
        )
    return array


def _check_apart(sources: list[Any], sinks: list[Any], paths: list[Any]) -> None:
    replaces = any(arrays.lies_in(source, path) for source in sources for path in paths)
    if replaces or any(arrays.overlap(source, sink) for source in sources for sink in sinks):
        raise ValueError(
            "tiled: expected out to share no memory or file with an input, which writing would "
            "destroy"
        )
    repeats = len({Path(path).resolve() for path in paths}) < len(paths)
    repeats |= any(arrays.lies_in(sink, path) for sink in sinks for path in paths)
    if repeats or any(arrays.overlap(*pair) for pair in itertools.combinations(sinks, 2)):
        raise ValueError("tiled: expected a separate array for each result, but two overlap")
