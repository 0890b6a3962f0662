"""Decodes files: JPEG and PNG as on the native path, and the rest with Pillow."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import SupportsIndex

from PIL import Image, ImageFile

from plait import Tensor, _vision
from plait.vision._pillow_files import Source, read_bytes_image, read_tensor

MAX_PIXELS: int = _vision.MAX_PIXELS

_PILLOW_MODES = {"GRAY": "L", "GRAY_ALPHA": "LA", "RGB": "RGB", "RGB_ALPHA": "RGBA"}


def decode_options(apply_exif_orientation: bool, max_pixels: int) -> _vision.DecodeOptions:
    """Checks a user's arguments."""
    if not isinstance(max_pixels, SupportsIndex):
        raise TypeError(f"expected an integer for max_pixels, but got {max_pixels!r}")
    return _vision.DecodeOptions(bool(apply_exif_orientation), min(int(max_pixels), sys.maxsize))


def left_to_pillow() -> type[OSError]:
    """The error of plait's decoders after which Pillow tries, for those who heed its switch."""
    return OSError if ImageFile.LOAD_TRUNCATED_IMAGES else _vision.UnknownFormatError


def load_rgb(
    path: str | os.PathLike[str], apply_exif_orientation: bool = False, max_pixels: int = MAX_PIXELS
) -> Image.Image:
    """The content decides the format, and an error names the file."""
    options = decode_options(apply_exif_orientation, max_pixels)
    with contextlib.suppress(left_to_pillow()):
        pixels, exif = _vision.read_pixels(path, options)
        (height, width, _), stride = pixels.shape, pixels.stride(0)
        rows = pixels.as_strided((height * stride,), (1,)).numpy()
        image = Image.frombytes("RGB", (width, height), rows, "raw", "RGBX", stride)
        if exif and not apply_exif_orientation:
            image.info["exif"] = b"Exif\0\0" + exif
        return image
    return read_bytes_image(path, options, "RGB")


def decode(
    source: Source,
    mode: _vision.ImageReadMode,
    options: _vision.DecodeOptions,
    tries_pillow_after: type[OSError] = _vision.UnknownFormatError,
) -> Tensor:
    """(C, H, W) in the file's own depth, or (pages, C, H, W) if it has several."""
    with contextlib.suppress(tries_pillow_after):
        if isinstance(source, bytes):
            return _vision.decode_image(source, mode, options)
        return _vision.read_image(source, mode, options)
    return read_tensor(source, options, _PILLOW_MODES.get(mode.name))
