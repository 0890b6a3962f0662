"""Boxes that know their format, and the size of their image."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, Self

import plait
from plait import Tensor
from plait.vision.tv_tensors._base import Device, TVTensor, plain

__all__ = ["BoundingBoxFormat", "BoundingBoxes"]


class BoundingBoxFormat(enum.Enum):
    """Two corners; the top left corner and the size; or the centre and the size."""

    XYXY = "XYXY"
    XYWH = "XYWH"
    CXCYWH = "CXCYWH"


Format = BoundingBoxFormat | str


def as_format(op: str, format: Format | None) -> BoundingBoxFormat:
    if isinstance(format, BoundingBoxFormat):
        return format
    if str(format).upper() not in BoundingBoxFormat.__members__:
        raise ValueError(f"{op}: expected the format XYXY, XYWH or CXCYWH, but got {format!r}")
    return BoundingBoxFormat[str(format).upper()]


def check_clamping_mode(op: str, clamping_mode: str | None) -> None:
    if clamping_mode not in ("soft", "hard", None):
        raise ValueError(
            f"{op}: expected the clamping_mode 'soft', 'hard' or None, but got {clamping_mode!r}"
        )


class BoundingBoxes(TVTensor):
    """(N, 4) boxes in an image whose (height, width) is `canvas_size`.

    Transforms cut them to the image, unless `clamping_mode` is None. For upright boxes "soft" and
    "hard" mean the same.
    """

    format: BoundingBoxFormat  # type: ignore[assignment]
    canvas_size: tuple[int, int]
    clamping_mode: str | None

    def __new__(
        cls,
        data: Any,
        *,
        format: Format,
        canvas_size: Sequence[int],
        clamping_mode: str | None = "soft",
        dtype: plait.dtype | None = None,
        device: Device = None,
        requires_grad: bool | None = None,
    ) -> Self:
        tensor = cls._to_tensor(data, dtype, device, requires_grad)
        return cls._plait_of(tensor, format, canvas_size, clamping_mode)

    @classmethod
    def wrap(cls, tensor: Tensor, like: Any, **kwargs: Any) -> Self:
        """What `tv_tensors.wrap` calls."""
        names = "format", "canvas_size", "clamping_mode"
        return cls._plait_of(
            plain(tensor), **{name: getattr(like, name) for name in names} | kwargs
        )

    @classmethod
    def _plait_of(
        cls, tensor: Tensor, format: Format, canvas_size: Sequence[int], clamping_mode: str | None
    ) -> Self:
        op = cls.__name__
        format = as_format(op, format)
        check_clamping_mode(op, clamping_mode)
        if tensor.shape in ((4,), (0,)):
            tensor = tensor.reshape(len(tensor) // 4, 4)
        if tensor.shape[1:] != (4,):
            raise ValueError(f"{op}: expected the shape (N, 4), but got {list(tensor.shape)}")
        if len(canvas_size) != 2:
            raise ValueError(f"{op}: expected a canvas_size of (H, W), but got {canvas_size}")
        boxes: Self = tensor.as_subclass(cls)
        boxes.format, boxes.clamping_mode = format, clamping_mode
        boxes.canvas_size = int(canvas_size[0]), int(canvas_size[1])
        return boxes

    def __repr__(self) -> str:
        return (
            f"{super().__repr__()[:-1]}, format={self.format}, canvas_size={self.canvas_size}, "
            f"clamping_mode={self.clamping_mode})"
        )
