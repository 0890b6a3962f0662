"""Batches of images as one picture."""

from __future__ import annotations

import io
import os
from typing import IO, Any

from PIL import Image

import plait
from plait import _C, Tensor

__all__ = ["make_grid", "save_image"]


@plait.no_grad()
def make_grid(
    tensor: Tensor | list[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """Lays out (B, C, H, W), or a list of images, as one image with `nrow` of them in each row.

    Grey images get three channels. `normalize` maps `value_range` to [0, 1]; by default that is
    the range of the whole batch, or with `scale_each` of each image. One image gets no padding.
    """
    images = _as_batch(tensor)
    if nrow < 1 or padding < 0:
        raise ValueError(
            f"make_grid: expected nrow >= 1 and padding >= 0, but got {nrow} and {padding}"
        )
    if normalize and scale_each:
        images = plait.stack([_stretch(image, value_range) for image in images])
    elif normalize:
        images = _stretch(images, value_range)
    count, channels, height, width = images.shape
    if count == 1:
        return images[0]

    columns = min(nrow, count)
    rows = -(-count // columns)
    down, across = height + padding, width + padding
    grid = images.new_full((channels, rows * down + padding, columns * across + padding), pad_value)
    for index, image in enumerate(images):
        top, left = index // columns * down + padding, index % columns * across + padding
        grid[:, top : top + height, left : left + width] = image
    return grid


@plait.no_grad()
def save_image(
    tensor: Tensor | list[Tensor],
    fp: str | os.PathLike[str] | IO[bytes],
    format: str | None = None,
    **kwargs: Any,
) -> None:
    """Writes `make_grid(tensor, **kwargs)`, whose values run from 0 to 1, as an 8-bit image.

    The format comes from the file's name unless it is given. A file already at the path is
    replaced atomically.
    """
    grid = make_grid(tensor, **kwargs)
    if not grid.is_floating_point() and grid.dtype != plait.bool:
        raise RuntimeError(f"save_image: expected floats from 0 to 1, but got {grid.dtype}")
    pixels = (grid.float() * 255 + 0.5).clamp(0, 255).to("cpu", plait.uint8)
    image = Image.fromarray(pixels.permute(1, 2, 0).contiguous().numpy())
    if not isinstance(fp, str | os.PathLike):
        image.save(fp, format)
        return
    encoded = io.BytesIO()
    encoded.name = os.fspath(fp)  # from which Pillow takes the format
    image.save(encoded, format)
    _C._write_file("save_image", os.fsencode(fp), [encoded.getvalue()])


def _as_batch(tensor: Tensor | list[Tensor]) -> Tensor:
    if isinstance(tensor, list) and all(isinstance(image, Tensor) for image in tensor):
        tensor = plait.stack(tensor)
    if not isinstance(tensor, Tensor):
        raise TypeError(
            f"make_grid: expected a tensor or a list of tensors, but got {type(tensor).__name__}"
        )
    if not 2 <= tensor.ndim <= 4 or tensor.numel() == 0:
        raise ValueError(
            "make_grid: expected images of shape (H, W), (C, H, W) or (B, C, H, W) that are not "
            f"empty, but got {list(tensor.shape)}"
        )
    images = tensor[(None,) * (4 - tensor.ndim)]
    return images.repeat(1, 3, 1, 1) if images.shape[1] == 1 else images


def _stretch(images: Tensor, value_range: tuple[float, float] | None) -> Tensor:
    low, high = value_range or (float(images.min()), float(images.max()))
    return (images.clamp(low, high) - low) / max(high - low, 1e-5)
