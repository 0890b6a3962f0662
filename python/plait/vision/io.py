"""Image files as tensors of shape (C, H, W), and back."""

from __future__ import annotations

import io
import os
from pathlib import Path
from typing import Any

import numpy as np

import plait
from plait import Tensor, _vision
from plait._vision import ImageReadMode
from plait.vision._decoding import MAX_PIXELS, decode_options, open_with_pillow
from plait.vision.transforms.functional import pil_to_tensor, to_pil_image

__all__ = [
    "MAX_PIXELS",
    "ImageReadMode",
    "decode_image",
    "encode_jpeg",
    "encode_png",
    "read_file",
    "read_image",
    "write_file",
    "write_jpeg",
    "write_png",
]

_Location = str | os.PathLike[str]
_PILLOW_MODES = {"GRAY": "L", "GRAY_ALPHA": "LA", "RGB": "RGB", "RGB_ALPHA": "RGBA"}


def decode_image(
    input: Tensor | _Location,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
    *,
    max_pixels: int = MAX_PIXELS,
) -> Tensor:
    """Decodes a file, or its bytes in a uint8 tensor. The content decides the format.

    `UNCHANGED` gives the file's own values: a palette's indices, and 16-bit values as int32. The
    other modes give bytes. An image of more than `max_pixels` is refused before it is decoded.
    """
    mode = _as_mode(mode)
    options = decode_options(apply_exif_orientation, max_pixels)
    source: Any = _bytes_of("decode_image", input) if isinstance(input, Tensor) else input
    try:
        if isinstance(input, Tensor):
            return _vision.decode_image(source, mode, options)
        return _vision.read_image(source, mode, options)
    except _vision.UnknownFormatError:
        pass
    file = io.BytesIO(source) if isinstance(input, Tensor) else source
    image = open_with_pillow(file, options, _PILLOW_MODES.get(mode.name))
    return pil_to_tensor(image.convert("L") if image.mode == "1" else image)


def read_image(
    path: _Location,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
    *,
    max_pixels: int = MAX_PIXELS,
) -> Tensor:
    """`decode_image` of a file."""
    return decode_image(os.fspath(path), mode, apply_exif_orientation, max_pixels=max_pixels)


def read_file(path: _Location) -> Tensor:
    """The file's bytes."""
    return plait.from_numpy(np.frombuffer(bytearray(Path(path).read_bytes()), np.uint8))


def write_file(filename: _Location, data: Tensor) -> None:
    """Writes the bytes. A file already at the path is replaced atomically."""
    _vision.write_file(filename, _bytes_of("write_file", data))


def encode_jpeg(input: Tensor, quality: int = 75) -> Tensor:
    """The bytes of a JPEG file of a uint8 image with 1 or 3 channels."""
    if not 1 <= quality <= 100:
        raise ValueError(f"encode_jpeg: expected a quality from 1 to 100, but got {quality}")
    return _encode("JPEG", input, (1, 3), quality=quality)


def encode_png(input: Tensor, compression_level: int = 6) -> Tensor:
    """The bytes of a PNG file of a uint8 image with 1 to 4 channels."""
    if not 0 <= compression_level <= 9:
        raise RuntimeError(
            f"encode_png: expected a compression_level from 0 to 9, but got {compression_level}"
        )
    return _encode("PNG", input, (1, 2, 3, 4), compress_level=compression_level)


def write_jpeg(input: Tensor, filename: _Location, quality: int = 75) -> None:
    """`encode_jpeg`, then `write_file`."""
    write_file(filename, encode_jpeg(input, quality))


def write_png(input: Tensor, filename: _Location, compression_level: int = 6) -> None:
    """`encode_png`, then `write_file`."""
    write_file(filename, encode_png(input, compression_level))


def _as_mode(mode: ImageReadMode | str) -> ImageReadMode:
    if isinstance(mode, ImageReadMode):
        return mode
    name = str(mode).upper().replace("RGBA", "RGB_ALPHA")
    if name not in ImageReadMode.__members__:
        names = ", ".join(ImageReadMode.__members__)
        raise ValueError(f"decode_image: expected one of the modes {names}, but got {mode!r}")
    return ImageReadMode[name]


def _bytes_of(op: str, data: Tensor) -> Any:
    if data.dtype != plait.uint8 or data.ndim != 1:
        raise RuntimeError(
            f"{op}: expected a 1-d uint8 tensor, but got {data.dtype} of shape {list(data.shape)}"
        )
    return data.cpu().numpy().tobytes()


def _encode(format: str, image: Tensor, channels: tuple[int, ...], **options: int) -> Tensor:
    if not isinstance(image, Tensor):
        raise TypeError(f"encode_{format.lower()}: expected a tensor, but got {type(image)}")
    if image.dtype != plait.uint8 or image.ndim != 3 or len(image) not in channels:
        raise RuntimeError(
            f"encode_{format.lower()}: expected a uint8 image (C, H, W) with C in {channels}, but "
            f"got {image.dtype} of shape {list(image.shape)}"
        )
    file = io.BytesIO()
    to_pil_image(image).save(file, format, **options)
    return plait.from_numpy(np.frombuffer(bytearray(file.getvalue()), np.uint8))
