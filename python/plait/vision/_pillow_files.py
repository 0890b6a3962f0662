"""Decodes files with Pillow, which alone would drop pages and clip values of more than 8 bits."""

from __future__ import annotations

import contextlib
import io
import os
import re
import warnings
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageOps
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import TiffImageFile

import plait
from plait import Tensor, _vision
from plait.vision.transforms.functional._convert import pil_to_tensor, white
from plait.vision.transforms.functional._image import is_deep

Source = str | os.PathLike[str] | bytes
"""A path, or a file's content."""

# Their further frames are a camera's previews and a drawing's layers.
_ONE_PICTURE = ("MPO", "PSD")
# The bits of a TIFF's NewSubfileType that mark a smaller copy and a mask of another page.
_NO_PAGE = 0b101
_READ_WHOLE = "plait.vision.io.read_image gives {}, and can be an ImageFolder's loader"


def read_bytes_image(source: Source, options: _vision.DecodeOptions, mode: str) -> Image.Image:
    """The file's only page, in a mode with 8 bits."""
    name = _name_of(source)
    with _opened(source, options) as (file, pages), _blaming(name):
        if len(pages) > 1:
            raise ValueError(
                f"expected one image, but it has {len(pages)} pages or frames; "
                + _READ_WHOLE.format("them all")
            )
        image = _decoded(file, pages[0], options)
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image, np.uint16) >> 8).astype(np.uint8))
    with _blaming(name):
        return _as_bytes(image, mode)


def read_tensor(source: Source, options: _vision.DecodeOptions, mode: str | None) -> Tensor:
    """(C, H, W), or (pages, C, H, W), with the channels of a mode of Pillow's or else its own."""
    with _opened(source, options) as (file, pages), _blaming(_name_of(source)):
        if mode is None and file.format == "GIF" and len(pages) > 1:
            mode = "RGBA" if file.has_transparency_data else "RGB"  # frames share no palette
        first = _page_values(file, pages[0], options, mode)
        if len(pages) == 1:
            return first
        stack = first.new_empty(len(pages), *first.shape)
        for place, page in enumerate(pages):
            values = _page_values(file, page, options, mode) if place else first
            if (values.shape, values.dtype) != (first.shape, first.dtype):
                raise ValueError(
                    f"expected pages that are alike, but page 0 is {list(first.shape)} of "
                    f"{first.dtype} and page {place} is {list(values.shape)} of {values.dtype}; "
                    "PIL.ImageSequence.Iterator gives them one by one"
                )
            stack[place] = values
        return stack


def _name_of(source: Source) -> str:
    return "the image" if isinstance(source, bytes) else f"'{os.fsdecode(source)}'"


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


@contextlib.contextmanager
def _opened(
    source: Source, options: _vision.DecodeOptions
) -> Iterator[tuple[Image.Image, list[int]]]:
    """The file and the numbers of its pages, which together are within the limit of pixels."""
    name = _name_of(source)
    with _blaming(name), warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # `max_pixels` decides
        opened = Image.open(io.BytesIO(source) if isinstance(source, bytes) else source)
    with opened as file:
        with _blaming(name):
            sizes = _page_sizes(file)
        rows = sum(height for _, height in sizes.values())
        width = max(width for width, _ in sizes.values())
        whole = name if len(sizes) == 1 else f"the {len(sizes)} pages of {name}"
        _vision.check_pixel_count(rows, width, options.max_pixels, _printable(whole))
        yield file, list(sizes)


def _page_sizes(file: Image.Image) -> dict[int, tuple[int, int]]:
    """By the number that `seek` takes."""
    if file.format in _ONE_PICTURE:
        return {file.tell(): file.size}
    frames = range(file.tell(), file.tell() + getattr(file, "n_frames", 1))
    if not isinstance(file, TiffImageFile):
        return dict.fromkeys(frames, file.size)
    # In a stack of more than 4 GiB, ImageJ lists only the first page.
    description = str(file.tag_v2.get(Tag.ImageDescription))
    noted = re.match(r"ImageJ=.*\nimages=(\d+)", description)
    if noted and len(frames) == 1 < int(noted[1]):
        raise ValueError(
            f"ImageJ noted {noted[1]} pages, but listed only one; tifffile.imread reads them"
        )
    sizes, first = {}, {0: file.size}
    for frame in frames:
        file.seek(frame)
        if not file.tag_v2.get(Tag.NewSubfileType, 0) & _NO_PAGE:
            sizes[frame] = file.size
    return sizes or first


def _decoded(file: Image.Image, page: int, options: _vision.DecodeOptions) -> Image.Image:
    file.seek(page)
    file.load()
    image = ImageOps.exif_transpose(file) if options.apply_exif_orientation else file.copy()
    # Pillow inverts such a TIFF only if it has up to 8 bits.
    is_white_zero = (
        isinstance(file, TiffImageFile) and file.tag_v2.get(Tag.PhotometricInterpretation) == 0
    )
    if is_white_zero and image.mode.startswith("I;16"):
        return Image.fromarray(~np.asarray(image, np.uint16))
    # These formats have at most 16 bits, which Pillow may give in 32.
    return image.convert("I;16") if file.mode == "I" and file.format in ("PNG", "PPM") else image


def _has_deep_colour(file: Image.Image) -> bool:
    """Whether the page that is about to be decoded has more bits than its mode."""
    if is_deep(file):
        return False
    if isinstance(file, TiffImageFile):
        return bool(file.tag_v2.get(Tag.BitsPerSample, (1,))[0] > 8)
    # A tile ends in the layout of its pixels, which for PPM may end in the largest value.
    layouts = [tile[3] for tile in getattr(file, "tile", None) or ()]
    if file.format == "PPM":
        return any(isinstance(layout, tuple) and layout[-1] > 255 for layout in layouts)
    return file.format == "PNG" and any(";16" in layout for layout in layouts)


def _page_values(
    file: Image.Image, page: int, options: _vision.DecodeOptions, mode: str | None
) -> Tensor:
    file.seek(page)
    # Decoding forgets the file's layout.
    has_deep_colour = _has_deep_colour(file)
    image = _decoded(file, page, options)
    if mode is None and has_deep_colour:
        raise ValueError(
            "Pillow keeps only the upper 8 of its 16 bits in each colour; read_image gives those "
            'with mode="RGB", and tifffile.imread gives all of a TIFF file'
        )
    if mode is not None and (image.mode == "F" or image.mode.startswith("I;16")):
        grey = pil_to_tensor(image)
        return plait.cat(
            [plait.full_like(grey, white(grey.dtype)) if c == "A" else grey for c in mode]
        )
    if mode is not None or image.mode == "1":
        return pil_to_tensor(_as_bytes(image, mode or "L"))
    values = pil_to_tensor(image)
    if not isinstance(file, TiffImageFile):
        return values
    # Pillow reads unsigned integers as signed ones.
    is_unsigned = image.mode == "I" and file.tag_v2.get(Tag.SampleFormat, (1,))[0] == 1
    return values.view(plait.uint32) if is_unsigned else values


def _as_bytes(image: Image.Image, mode: str) -> Image.Image:
    if image.mode in ("I", "F"):
        values = np.asarray(image)
        if image.mode == "F" or not 0 <= values.min() <= values.max() < 256:
            raise ValueError(
                f"its {'floats' if image.mode == 'F' else 'integers'} run from {values.min()} to "
                f"{values.max()}, and have no scale for 8 bits; "
                + _READ_WHOLE.format("them unchanged")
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
