"""Image files as tensors of shape (C, H, W), and back."""

from __future__ import annotations

import io
import os
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import plait
from plait import Tensor, _vision
from plait._vision import ImageReadMode
from plait.vision._decoding import MAX_PIXELS, decode, decode_options
from plait.vision.transforms.functional import to_pil_image

__all__ = [
    "MAX_PIXELS",
    "ImageReadMode",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "encode_jpeg",
    "encode_png",
    "read_file",
    "read_image",
    "write_file",
    "write_jpeg",
    "write_png",
]

_Location = str | os.PathLike[str]


def decode_image(
    input: Tensor | _Location,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
    *,
    max_pixels: int = MAX_PIXELS,
) -> Tensor:
    """Decodes a file, or its bytes in a uint8 tensor. The content decides the format.

    `mode` chooses the channels; `UNCHANGED` gives the file's own, or a palette's indices. A 16-bit
    file gives uint16, and a file of several pages gives (pages, C, H, W). A file of more than
    `max_pixels` is refused before it is decoded.
    """
    mode = _as_mode(mode)
    options = decode_options(apply_exif_orientation, max_pixels)
    source = _bytes_of("decode_image", input) if isinstance(input, Tensor) else os.fsdecode(input)
    return decode(source, mode, options)


def decode_jpeg(
    input: Tensor | Sequence[Tensor],
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    device: str | plait.device = "cpu",
    apply_exif_orientation: bool = False,
) -> Any:
    """`decode_image` of a JPEG file's bytes, or of each in a list, which then goes to `device`."""
    if isinstance(input, Sequence) and not isinstance(input, str):
        return [decode_jpeg(data, mode, device, apply_exif_orientation) for data in input]
    _check_signature("decode_jpeg", input, b"\xff\xd8\xff")
    return decode_image(input, mode, apply_exif_orientation).to(device)


def decode_png(
    input: Tensor,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """`decode_image` of a PNG file's bytes."""
    _check_signature("decode_png", input, b"\x89PNG")
    return decode_image(input, mode, apply_exif_orientation)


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
    return _as_tensor(Path(path).read_bytes())


def write_file(filename: _Location, data: Tensor) -> None:
    """Writes the bytes. A file already at the path is replaced atomically."""
    _vision.write_file(filename, _bytes_of("write_file", data))


def encode_jpeg(input: Tensor, quality: int = 75) -> Tensor:
    """The bytes of a JPEG file of a uint8 image with 1 or 3 channels."""
    if not 1 <= quality <= 100:
        raise ValueError(f"encode_jpeg: expected a quality from 1 to 100, but got {quality}")
    _check_encodable("encode_jpeg", input, (plait.uint8,), (1, 3))
    return _encode_with_pillow("JPEG", input, quality=quality)


def encode_png(input: Tensor, compression_level: int = 6) -> Tensor:
    """The bytes of a PNG file of a uint8 or uint16 image with 1 to 4 channels."""
    if not 0 <= compression_level <= 9:
        raise RuntimeError(
            f"encode_png: expected a compression_level from 0 to 9, but got {compression_level}"
        )
    _check_encodable("encode_png", input, (plait.uint16, plait.uint8), (1, 2, 3, 4))
    if input.dtype == plait.uint16:
        return _as_tensor(_encode_16_bit_png(input, compression_level))
    return _encode_with_pillow("PNG", input, compress_level=compression_level)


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


def _check_signature(op: str, data: object, signature: bytes) -> None:
    if not isinstance(data, Tensor):
        raise TypeError(f"{op}: expected a file's bytes in a tensor, but got {type(data).__name__}")
    start = _bytes_of(op, data[: len(signature)] if data.ndim == 1 else data)
    if start != signature:
        raise RuntimeError(
            f"{op}: expected a file that starts with {signature!r}, but got {start!r}"
        )


def _as_tensor(content: bytes) -> Tensor:
    return plait.from_numpy(np.frombuffer(bytearray(content), np.uint8))


def _check_encodable(
    op: str, image: Tensor, dtypes: tuple[plait.dtype, ...], channels: tuple[int, ...]
) -> None:
    if not isinstance(image, Tensor):
        raise TypeError(f"{op}: expected a tensor, but got {type(image)}")
    if image.dtype not in dtypes or image.ndim != 3 or len(image) not in channels:
        names = " or ".join(str(dtype).removeprefix("plait.") for dtype in dtypes)
        raise RuntimeError(
            f"{op}: expected a {names} image (C, H, W) with C in {channels}, but got {image.dtype} "
            f"of shape {list(image.shape)}"
        )
    if image.numel() == 0:
        raise ValueError(f"{op}: expected an image with pixels, but got shape {list(image.shape)}")


def _encode_with_pillow(format: str, image: Tensor, **options: int) -> Tensor:
    file = io.BytesIO()
    to_pil_image(image).save(file, format, **options)
    return _as_tensor(file.getvalue())


def _encode_16_bit_png(image: Tensor, compression_level: int) -> bytes:
    """Pillow has no mode for 16 bits in more than one channel."""
    channels, height, width = image.shape
    color_type = (0, 4, 2, 6)[channels - 1]
    rows = image.cpu().permute(1, 2, 0).numpy().astype(">u2", "C").reshape(height, -1).view("u1")
    # A row starts with the number of its filter. Filter 2 subtracts the row above.
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)
    chunks = (
        b"IHDR" + struct.pack(">IIBBxxx", width, height, 16, color_type),
        b"IDAT" + zlib.compress(filtered.tobytes(), compression_level),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
