"""Batches of sequences that differ in length."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import plait
from plait import Tensor

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _Fields(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Fields):
    """Sequences without padding, as recurrent layers take them.

    `data` holds the first step of every sequence, longest first, then the second, and so on.
    `batch_sizes` counts the rows of each step. The indices lead to that order and back.
    """

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Converts the data as `Tensor.to` does. `batch_sizes` stays on the CPU."""
        data = self.data.to(*args, **kwargs)
        if data is self.data:
            return self
        orders = (self.sorted_indices, self.unsorted_indices)
        moved = (None if order is None else order.to(data.device) for order in orders)
        return type(self)(data, self.batch_sizes, *moved)


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The indices that undo `permutation`."""
    return None if permutation is None else permutation.argsort()


def _below(limits: Tensor, count: int) -> Tensor:
    """Element (i, j) is whether i < limits[j], for i below `count`."""
    return plait.arange(count, device="cpu").unsqueeze(1) < limits


def _positions(present: Tensor, order: Tensor | None, device: plait.device) -> tuple[Tensor, ...]:
    """The step and the sequence of each packed row, from a (steps, sorted sequences) mask."""
    steps, sequences = present.nonzero().to(device).unbind(1)
    return steps, sequences if order is None else order[sequences]


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Packs an (L, N, ...) batch. With `enforce_sorted`, `lengths` must not increase."""
    sizes = plait.as_tensor(lengths, dtype=plait.int64, device="cpu")
    padded = input.transpose(0, 1) if batch_first else input
    if padded.dim() < 2 or padded.numel() == 0 or sizes.shape != padded.shape[1:2]:
        raise RuntimeError(
            "pack_padded_sequence: expected a batch that is not empty and one length for each "
            f"sequence, but got shapes {list(input.shape)} and {list(sizes.shape)}"
        )
    if sizes.min() < 1 or sizes.max() > len(padded):
        raise RuntimeError(
            f"pack_padded_sequence: expected lengths from 1 to {len(padded)}, but got "
            f"{sizes.tolist()}"
        )
    order = None
    if not enforce_sorted:
        order = sizes.argsort(descending=True, stable=True)
        sizes, order = sizes[order], order.to(input.device)
    elif (sizes[1:] > sizes[:-1]).any():
        raise RuntimeError(
            "pack_padded_sequence: expected lengths sorted in decreasing order, but got "
            f"{sizes.tolist()}; pass enforce_sorted=False"
        )
    present = _below(sizes, int(sizes[0]))
    return PackedSequence(padded[_positions(present, order, input.device)], present.sum(1), order)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Undoes `pack_padded_sequence`, and gives the batch and the lengths."""
    data, batch_sizes, forth, back = sequence
    length = len(batch_sizes) if total_length is None else total_length
    if length < len(batch_sizes):
        raise ValueError(
            f"pad_packed_sequence: expected a total_length of at least {len(batch_sizes)}, but "
            f"got {total_length}"
        )
    count = int(batch_sizes[0])
    present = _below(batch_sizes, count).t()
    positions = _positions(present, forth, data.device)
    sizes = (count, length) if batch_first else (length, count)
    padded = data.new_full((*sizes, *data.shape[1:]), padding_value)
    padded[positions[::-1] if batch_first else positions] = data
    lengths = present.sum(0)
    return padded, lengths if back is None else lengths[back.to("cpu")]


def pad_sequence(
    sequences: Tensor | Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stacks sequences of shape (length, ...), padded to the longest."""
    items = list(sequences)
    if not items:
        raise RuntimeError("pad_sequence: expected at least one sequence, but got an empty list")
    if padding_side not in ("left", "right"):
        raise RuntimeError(
            f"pad_sequence: expected the padding_side left or right, but got {padding_side!r}"
        )
    length = max(len(item) for item in items)
    padding = items[0].new_full((length, *items[0].shape[1:]), padding_value)
    pairs = [[item.to(padding.dtype), padding[len(item) :]] for item in items]
    padded = [plait.cat(pair if padding_side == "right" else pair[::-1]) for pair in pairs]
    return plait.stack(padded, 0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False
) -> list[Tensor]:
    """Undoes `pad_sequence`."""
    if any(length % 1 for length in lengths):
        raise ValueError(f"unpad_sequence: expected whole numbers as lengths, but got {lengths}")
    items = padded_sequences.unbind(0 if batch_first else 1)
    return [item[: int(length)] for item, length in zip(items, lengths, strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Packs sequences of shape (length, ...)."""
    lengths = [len(item) for item in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undoes `pack_sequence`."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
