"""Files as Pillow images. JPEG and PNG are decoded as on the native path, the rest by Pillow."""

from __future__ import annotations

import contextlib
import io
import os
import warnings
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageOps

from plait import _vision

MAX_PIXELS: int = _vision.MAX_PIXELS


def load_rgb(
    path: str | os.PathLike[str], apply_exif_orientation: bool = False, max_pixels: int = MAX_PIXELS
) -> Image.Image:
    """The content decides the format, and an error names the file."""
    options = _vision.DecodeOptions(bool(apply_exif_orientation), max_pixels)
    with contextlib.suppress(_vision.UnknownFormatError):
        pixels, exif = _vision.read_pixels(path, options)
        (height, width, _), stride = pixels.shape, pixels.stride(0)
        rows = pixels.as_strided((height * stride,), (1,)).numpy()
        image = Image.frombytes("RGB", (width, height), rows, "raw", "RGBX", stride)
        if exif and not apply_exif_orientation:
            image.info["exif"] = b"Exif\0\0" + exif
        return image
    return as_bytes(open_with_pillow(path, options), "RGB")


def open_with_pillow(
    source: str | os.PathLike[str] | io.BytesIO, options: _vision.DecodeOptions
) -> Image.Image:
    """The decoded image, in its own mode."""
    name = "the image" if isinstance(source, io.BytesIO) else f"'{os.fsdecode(source)}'"
    with _blaming(name), warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # `max_pixels` decides
        opened = Image.open(source)
    with opened as image:
        shown = os.fsencode(name).decode(errors="replace")
        _vision.check_pixel_count(image.height, image.width, options.max_pixels, shown)
        with _blaming(name):
            image.load()
            return (
                ImageOps.exif_transpose(image) if options.apply_exif_orientation else image.copy()
            )


def as_bytes(image: Image.Image, mode: str) -> Image.Image:
    """Converts to a mode with 8 bits. Pillow alone would clip 16-bit values to white."""
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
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
