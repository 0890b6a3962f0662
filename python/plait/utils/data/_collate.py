"""Turns samples into batches of tensors."""

from __future__ import annotations

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import plait
from plait import Tensor

# NumPy's kinds for bytes, text and objects.
_NOT_NUMBERS = "SUO"


def default_collate(batch: Sequence[Any]) -> Any:
    """Stacks tensors, arrays and numbers along a new first dimension.

    Mappings and sequences are collated entry by entry. Strings stay as they are.
    """
    import numpy as np  # on first use, as it would double the time that importing plait takes

    first = batch[0]
    if isinstance(first, Tensor):
        return plait.stack(list(batch))
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, np.ndarray) and first.dtype.kind not in _NOT_NUMBERS:
        return plait.stack([plait.as_tensor(sample) for sample in batch])
    if isinstance(first, (np.number, np.bool_)):
        return plait.from_numpy(np.array(batch))
    if isinstance(first, (int, float)):
        return plait.tensor(batch, dtype=plait.float64 if isinstance(first, float) else None)
    if isinstance(first, Mapping):
        entries = {key: default_collate([sample[key] for sample in batch]) for key in first}
        return _mapping_like(first, entries)
    if isinstance(first, Sequence):
        if any(len(sample) != len(first) for sample in batch):
            raise RuntimeError("each element in list of batch should be of equal size")
        return _sequence_like(first, [default_collate(part) for part in zip(*batch, strict=True)])
    found = first.dtype if isinstance(first, np.ndarray) else type(first)
    raise TypeError(
        "default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; "
        f"found {found}"
    )


def default_convert(data: Any) -> Any:
    """Turns the NumPy arrays within one sample into tensors."""
    import numpy as np

    if isinstance(data, (np.ndarray, np.generic)) and data.dtype.kind not in _NOT_NUMBERS:
        return plait.as_tensor(data)
    if isinstance(data, Mapping):
        return _mapping_like(data, {key: default_convert(value) for key, value in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, (str, bytes)):
        return _sequence_like(data, [default_convert(item) for item in data])
    return data


def _mapping_like(model: Mapping[Any, Any], entries: dict[Any, Any]) -> Any:
    if isinstance(model, MutableMapping):
        # A copy keeps what a constructor call would lose, such as a default factory.
        result = copy.copy(model)
        result.update(entries)
        return result
    try:
        return type(model)(entries)  # type: ignore[call-arg]
    except TypeError:
        return entries


def _sequence_like(model: Sequence[Any], items: list[Any]) -> Any:
    if isinstance(model, tuple):
        # As in PyTorch, plain tuples become lists.
        return type(model)(*items) if hasattr(model, "_fields") else items
    try:
        return type(model)(items)  # type: ignore[call-arg]
    except TypeError:
        return items
