"""Turns samples into batches of tensors."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
from abc import ABCMeta
from collections.abc import Callable, Iterator, Mapping, MutableMapping, MutableSequence, Sequence
from contextvars import ContextVar
from typing import Any

import plait
from plait import Tensor

Rules = dict[Any, Callable[..., Any]]
Allocate = Callable[[tuple[int, ...], plait.dtype], Tensor | None]

UNSUPPORTED = (
    "default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; found {}"
)
# NumPy's kinds for bytes, text and objects.
_NOT_NUMBERS = "SUOT"

_allocator: ContextVar[Allocate | None] = ContextVar("allocator", default=None)


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks tensors, arrays, numbers and Pillow images along a new first dimension.

    Mappings and sequences are collated entry by entry. Strings stay as they are.
    """
    return collate(batch, collate_fn_map=default_rules())


def collate(batch: Sequence[Any], *, collate_fn_map: Rules | None = None) -> Any:
    """Collates with the function that the map gives for the first sample's type.

    The exact type is looked up first, and then each key in turn as a base class. The function is
    called as `fn(batch, collate_fn_map=collate_fn_map)`. Mappings and sequences that have no
    function are collated entry by entry.
    """
    first, rules = batch[0], collate_fn_map
    if rules and (rule := _rule_for(first, rules)):
        return rule(batch, collate_fn_map=rules)
    if isinstance(first, Mapping):
        entries = {key: collate([s[key] for s in batch], collate_fn_map=rules) for key in first}
        return _mapping_like(first, entries)
    if not isinstance(first, Sequence) or isinstance(first, str):  # a str has no innermost item
        raise TypeError(UNSUPPORTED.format(type(first)))
    if len(set(map(len, batch))) > 1:
        raise RuntimeError("each element in list of batch should be of equal size")
    columns = zip(*batch, strict=True)
    return _sequence_like(first, [collate(column, collate_fn_map=rules) for column in columns])


def collate_batch(samples: Sequence[Any]) -> Any:
    """Like `default_collate`, but gives NumPy arrays."""
    import numpy as np

    def as_array(batch: Sequence[Any], *, collate_fn_map: Rules) -> Any:
        return np.stack(batch) if isinstance(batch[0], np.ndarray) else np.array(batch)

    def from_tensor(batch: Sequence[Any], *, collate_fn_map: Rules) -> Any:
        return plait.stack(list(batch)).numpy(force=True)

    numbers = (np.ndarray, np.bool_, np.number, float, int)
    rules = {numbers: as_array, Tensor: from_tensor, (str, bytes): collate_str_fn}
    return collate(samples, collate_fn_map={**rules, _PillowImage: collate_image_fn})


def default_convert(data: Any) -> Any:
    """Turns the NumPy arrays within one sample into tensors. Read-only ones are copied."""
    np = sys.modules.get("numpy")
    if np and isinstance(data, (np.ndarray, np.generic)) and data.dtype.kind not in _NOT_NUMBERS:
        return plait.as_tensor(data) if data.flags.writeable else plait.tensor(data)
    if isinstance(data, Mapping):
        return _mapping_like(data, {key: default_convert(value) for key, value in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _sequence_like(data, [default_convert(item) for item in data])
    return data


@contextlib.contextmanager
def stacking_into(allocate: Allocate) -> Iterator[None]:
    """Makes this thread's collation stack straight into what `allocate(shape, dtype)` returns.

    That is a contiguous CPU tensor, or None to decline. Samples that differ in dtype, need a
    gradient or lie on another device are stacked as usual, and so are plain numbers.
    """
    token = _allocator.set(allocate)
    try:
        yield
    finally:
        _allocator.reset(token)


@functools.cache
def default_rules() -> Rules:
    """The one `default_collate_fn_map`, which users may change."""
    import numpy as np  # on first use, as it would double the time that importing plait takes

    return {
        Tensor: collate_tensor_fn,
        np.ndarray: collate_numpy_array_fn,
        (np.bool_, np.number, np.object_): collate_numpy_scalar_fn,
        float: collate_float_fn,
        int: collate_int_fn,
        str: collate_str_fn,
        bytes: collate_str_fn,
        _PillowImage: collate_image_fn,
    }


def collate_tensor_fn(batch: Sequence[Any], *, collate_fn_map: Rules | None = None) -> Tensor:
    """Stacks tensors."""
    allocate, first = _allocator.get(), batch[0]
    if allocate is not None and _are_plain_and_alike(batch):
        out = allocate((len(batch), *first.shape), first.dtype)
        if out is not None:
            for row, sample in zip(out.unbind(0), batch, strict=True):
                row.copy_(sample)
            return out
    return plait.stack(list(batch))


def collate_numpy_array_fn(batch: Sequence[Any], *, collate_fn_map: Rules | None = None) -> Any:
    """Collates arrays as tensors."""
    if batch[0].dtype.kind in _NOT_NUMBERS:
        raise TypeError(UNSUPPORTED.format(batch[0].dtype))
    stacks = (collate_fn_map or {}).get(Tensor) is collate_tensor_fn and _allocator.get() is None
    if stacks and _are_small_and_alike(batch):
        return plait.as_tensor(sys.modules["numpy"].array(batch))
    return collate([plait.as_tensor(array) for array in batch], collate_fn_map=collate_fn_map)


def collate_numpy_scalar_fn(batch: Sequence[Any], *, collate_fn_map: Rules | None = None) -> Tensor:
    """Gathers NumPy's scalars in a tensor of their dtype."""
    import numpy as np

    # NumPy is quicker, but promotes a mix of types by other rules.
    return plait.as_tensor(np.array(batch) if len(set(map(type, batch))) == 1 else batch)


def collate_float_fn(batch: Sequence[Any], *, collate_fn_map: Rules | None = None) -> Tensor:
    """Gathers floats in a float64 tensor."""
    return plait.tensor(batch, dtype=plait.float64)


def collate_int_fn(batch: Sequence[Any], *, collate_fn_map: Rules | None = None) -> Tensor:
    """Gathers integers in an int64 tensor, and bools in a bool tensor."""
    return plait.tensor(batch)


def collate_str_fn(batch: Sequence[Any], *, collate_fn_map: Rules | None = None) -> Sequence[Any]:
    """Leaves strings as they are."""
    return batch


def collate_image_fn(batch: Sequence[Any], *, collate_fn_map: Rules | None = None) -> Any:
    """Stacks Pillow images as (B, H, W, C). They are uint8, unless their pixels are deeper."""
    import numpy as np

    if len(kinds := dict.fromkeys((image.mode, image.size) for image in batch)) > 1:
        found = " and ".join(f"{mode} {w}x{h}" for mode, (w, h) in list(kinds)[:2])
        raise RuntimeError(
            f"default_collate: expected images of one mode and size, but got {found}"
        )
    mode = batch[0].mode
    arrays = [np.array(image.convert("L") if mode == "1" else image) for image in batch]
    return collate(list(map(np.atleast_3d, arrays)), collate_fn_map=collate_fn_map)


class _PillowImage(metaclass=ABCMeta):  # noqa: B024
    """Stands for `PIL.Image.Image` in `isinstance`, without importing Pillow."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        image = getattr(sys.modules.get("PIL.Image"), "Image", None)
        return image is not None and issubclass(other, image)


def _rule_for(sample: object, rules: Rules) -> Callable[..., Any] | None:
    if type(sample) in rules:
        return rules[type(sample)]
    for kind, rule in rules.items():
        if isinstance(sample, kind):
            return rule
    return None


def _are_plain_and_alike(batch: Sequence[Any]) -> bool:
    shape, dtype = batch[0].shape, batch[0].dtype
    return all(
        type(x) is Tensor
        and x.is_cpu
        and not x.requires_grad
        and (x.shape, x.dtype) == (shape, dtype)
        for x in batch
    )


def _are_small_and_alike(arrays: Sequence[Any]) -> bool:
    """Making a tensor of a small array takes longer than copying it."""
    kind = sys.modules["numpy"].ndarray, arrays[0].shape, arrays[0].dtype
    return arrays[0].nbytes <= 4096 and all(
        type(x) is kind[0] and x.shape == kind[1] and x.dtype is kind[2] for x in arrays
    )


def _mapping_like(model: Mapping[Any, Any], entries: dict[Any, Any]) -> Any:
    if type(model) is dict:
        return entries
    try:
        if not isinstance(model, MutableMapping):
            return type(model)(entries)  # type: ignore[call-arg]
        # A copy keeps what a constructor call would lose, such as a default factory.
        result = copy.copy(model)
        result.update(entries)
    except TypeError:
        return entries
    return result


def _sequence_like(model: Sequence[Any], items: list[Any]) -> Any:
    if isinstance(model, tuple) or type(model) is list:
        # As in PyTorch, plain tuples become lists.
        return type(model)(*items) if hasattr(model, "_fields") else items
    try:
        if not isinstance(model, MutableSequence):
            return type(model)(items)  # type: ignore[call-arg]
        result = copy.copy(model)
        for position, item in enumerate(items):
            result[position] = item
    except TypeError:
        return items
    return result
