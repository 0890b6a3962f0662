"""Files as Pillow images. JPEG and PNG are decoded as on the native path, the rest by Pillow."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import warnings
from collections.abc import Iterator
from typing import SupportsIndex

import numpy as np
from PIL import Image, ImageFile, ImageOps

from plait import _vision

MAX_PIXELS: int = _vision.MAX_PIXELS


def decode_options(apply_exif_orientation: bool, max_pixels: int) -> _vision.DecodeOptions:
    """Checks a user's arguments."""
    if not isinstance(max_pixels, SupportsIndex):
        raise TypeError(f"expected an integer for max_pixels, but got {max_pixels!r}")
    return _vision.DecodeOptions(bool(apply_exif_orientation), min(int(max_pixels), sys.maxsize))


def load_rgb(
    path: str | os.PathLike[str], apply_exif_orientation: bool = False, max_pixels: int = MAX_PIXELS
) -> Image.Image:
    """The content decides the format, and an error names the file."""
    options = decode_options(apply_exif_orientation, max_pixels)
    left_to_pillow = OSError if ImageFile.LOAD_TRUNCATED_IMAGES else _vision.UnknownFormatError
    with contextlib.suppress(left_to_pillow):
        pixels, exif = _vision.read_pixels(path, options)
        (height, width, _), stride = pixels.shape, pixels.stride(0)
        rows = pixels.as_strided((height * stride,), (1,)).numpy()
        image = Image.frombytes("RGB", (width, height), rows, "raw", "RGBX", stride)
        if exif and not apply_exif_orientation:
            image.info["exif"] = b"Exif\0\0" + exif
        return image
    return open_with_pillow(path, options, "RGB")


def open_with_pillow(
    source: str | os.PathLike[str] | io.BytesIO, options: _vision.DecodeOptions, mode: str | None
) -> Image.Image:
    """The decoded image, in a mode with 8 bits or else in its own."""
    name = "the image" if isinstance(source, io.BytesIO) else f"'{os.fsdecode(source)}'"
    with _blaming(name), warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # `max_pixels` decides
        opened = Image.open(source)
    with opened as image:
        shown = os.fsencode(name).decode(errors="replace")
        _vision.check_pixel_count(image.height, image.width, options.max_pixels, shown)
        with _blaming(name):
            image.load()
            is_wide = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
            turned = (
                ImageOps.exif_transpose(image) if options.apply_exif_orientation else image.copy()
            )
            return _as_bytes(turned, mode, is_wide) if mode else turned


def _as_bytes(image: Image.Image, mode: str, has_16_bits: bool) -> Image.Image:
    """Pillow alone would clip large values to white."""
    if has_16_bits:
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "I" and not 0 <= (values := np.asarray(image)).min() <= values.max() < 256:
        raise ValueError(
            f"its integers run from {values.min()} to {values.max()}, and have no scale for 8 "
            "bits; read_image gives them unchanged"
        )
    if "transparency" in image.info:
        image = image.convert("RGBA")
    return image if image.mode == mode else image.convert(mode)


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise ValueError(f"cannot decode {name}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:  # Pillow's readers raise many kinds
        raise OSError(f"cannot decode {name}: {error}") from error
