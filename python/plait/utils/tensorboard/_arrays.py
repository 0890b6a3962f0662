"""Turns what users log into NumPy arrays and pictures."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from plait import Tensor

Array = NDArray[Any]

_IMAGES_IN_A_ROW = 8


def as_array(op: str, value: object) -> Array:
    """Real numbers on the host, from a tensor, an array, a sequence or a number."""
    if isinstance(value, Tensor):
        # NumPy lacks some of the narrow types. The copy leaves the tensor's memory plait's own.
        is_narrow = value.is_floating_point() and value.element_size() < 4
        value = (value.float() if is_narrow else value).detach().to("cpu", copy=True).numpy()
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{op}: expected real numbers, but got values of type {array.dtype}")
    return array


def as_number(op: str, value: object) -> float:
    array = as_array(op, value)
    if array.size != 1:
        raise ValueError(f"{op}: expected one number, but got shape {list(array.shape)}")
    return float(array.item())


def as_pixels(op: str, value: object, dataformats: str, order: str = "NHWC") -> Array:
    """Bytes, with the dimensions that `order` names. Other dtypes are scaled from [0, 1]."""
    array, given = as_array(op, value), dataformats.upper()
    is_valid = len({*given}) == len(given) and {*"HW"} <= {*given} <= {*order}
    if not is_valid or array.ndim != len(given) or array.size == 0:
        raise ValueError(
            f"{op}: expected pixels with the dimensions '{dataformats}', which are among "
            f"'{order}' and have H and W, but got shape {list(array.shape)}"
        )
    missing = "".join(letter for letter in order if letter not in given)
    array = array.reshape(*array.shape, *[1] * len(missing))
    array = array.transpose([(given + missing).index(letter) for letter in order])
    if array.shape[-1] not in (1, 3, 4):
        raise ValueError(f"{op}: expected 1, 3 or 4 channels, but got {array.shape[-1]}")
    if array.dtype != np.uint8:
        array = (np.nan_to_num(array.astype(np.float32)).clip(0, 1) * 255).astype(np.uint8)
    return array.repeat(3, -1) if array.shape[-1] == 1 else array


def tiled(images: Array, columns: int | None = None) -> Image.Image:
    """(N, H, W, C) as one picture, row by row."""
    count, height, width, channels = images.shape
    columns = columns or min(count, _IMAGES_IN_A_ROW)
    rows = math.ceil(count / columns)
    padded = np.pad(images, [(0, rows * columns - count), (0, 0), (0, 0), (0, 0)])
    grid = padded.reshape(rows, columns, height, width, channels).swapaxes(1, 2)
    return Image.fromarray(grid.reshape(rows * height, columns * width, channels))


def with_boxes(
    picture: Image.Image, boxes: Array, labels: Sequence[str] | None, rescale: float
) -> Image.Image:
    if boxes.ndim != 2 or boxes.shape[1] != 4 or (labels is not None and len(labels) != len(boxes)):
        raise ValueError(
            "add_image_with_boxes: expected boxes of shape (N, 4), and N labels or none, but got "
            f"shape {list(boxes.shape)} and {labels!r:.100}"
        )
    picture = picture.resize((int(picture.width * rescale), int(picture.height * rescale)))
    pen = ImageDraw.Draw(picture)
    for number, (x0, y0, x1, y1) in enumerate((boxes.astype(float) * rescale).tolist()):
        corner = (min(x0, x1), min(y0, y1))
        pen.rectangle([corner, (max(x0, x1), max(y0, y1))], outline="red", width=2)
        if labels is not None:
            pen.rectangle(pen.textbbox(corner, str(labels[number])), fill="red")
            pen.text(corner, str(labels[number]), fill="black")
    return picture


def drawn(figure: Any, close: bool) -> Array:
    """A Matplotlib figure as (H, W, 3) bytes."""
    file = io.BytesIO()
    figure.savefig(file, format="png")
    if close:
        # Whoever has a figure has Matplotlib.
        from matplotlib import pyplot

        pyplot.close(figure)
    return np.asarray(Image.open(file).convert("RGB"))
