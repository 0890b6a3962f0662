"""Handlers that turn a file's bytes into a value. None of them runs code from the file."""

from __future__ import annotations

import functools
import io
import json
import os
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import plait

__all__ = [
    "Decoder",
    "ImageHandler",
    "basichandlers",
    "extension_extract_fn",
    "handle_extension",
    "imagehandler",
]

Handler = Callable[[str, bytes], Any]

_IMAGES = ("jpg", "jpeg", "png", "ppm", "pgm", "pbm", "pnm")
_MODES = ("L", "RGB", "RGBA")
# For each spec: what holds the pixels, Pillow's mode, and whether they stay bytes.
_IMAGE_SPECS = {
    "pil": ("pil", "RGB", True),
    "torch": ("torch", "RGB", False),
    **{f"pil{mode.lower()}": ("pil", mode, True) for mode in _MODES},
    **{
        f"{holder}{mode.lower()}{depth}": (holder, mode, bool(depth))
        for holder in ("", "torch")
        for mode in _MODES
        for depth in ("", "8")
    },
}


def basichandlers(extension: str, data: bytes) -> Any:
    """Decodes text, integers, JSON, checkpoints, and pickles of plain values."""
    match extension.lower():
        case "txt" | "text" | "transcript":
            return data.decode("utf-8-sig")
        case "cls" | "cls2" | "class" | "count" | "index" | "inx" | "id":
            try:
                return int(data.decode("utf-8-sig"))
            except ValueError:
                return None
        case "json" | "jsn":
            return json.loads(data)
        case "pt":
            return plait.load(io.BytesIO(data))
        case "pyd" | "pickle":
            from plait._torch_files.unpickle import Unpickler  # few programs need it

            return Unpickler({}, _refuse_objects, _refuse_objects).load(io.BytesIO(data))
    return None


def _refuse_objects(*parts: object) -> NoReturn:
    raise ValueError("it holds objects, and plait never runs pickled code")


class ImageHandler:
    """Decodes images as `imagespec` says.

    That is "l", "rgb" or "rgba" for an (H, W, C) array in [0, 1], which has no C if grey. "torch"
    in front gives a (C, H, W) tensor, and "pil" a Pillow image. An "8" behind keeps the bytes.
    Floats keep all 16 bits of a file, and all its pages, as a further first dimension.
    """

    def __init__(self, imagespec: str) -> None:
        if imagespec not in _IMAGE_SPECS:
            raise AssertionError(f"unknown image specification: {imagespec}")
        self.imagespec = imagespec

    def __call__(self, extension: str, data: bytes) -> Any:
        if extension.lower() not in _IMAGES:
            return None
        import numpy as np  # these are slow to import

        from plait.vision import _decoding, _pillow_files
        from plait.vision.io import ImageReadMode
        from plait.vision.transforms.functional import convert_image_dtype

        holder, mode, as_bytes = _IMAGE_SPECS[self.imagespec]
        options = _decoding.decode_options(False, _decoding.MAX_PIXELS)
        if as_bytes:
            image = _pillow_files.read_bytes_image(bytes(data), options, mode)
            if holder == "pil":
                return image
            planes = plait.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)
        else:
            # The number of a read mode is its count of channels.
            channels = ImageReadMode(len(mode))
            values = _decoding.decode(bytes(data), channels, options, _decoding.left_to_pillow())
            planes = convert_image_dtype(values, plait.float32)
        if holder == "torch":
            return planes.contiguous()
        return planes.movedim(-3, -1).squeeze(-1).contiguous().numpy()


def imagehandler(imagespec: str) -> ImageHandler:
    """The same as `ImageHandler(imagespec)`."""
    return ImageHandler(imagespec)


def handle_extension(extensions: str, f: Callable[[bytes], Any]) -> Handler:
    """A handler that calls `f` for keys that end in one of `extensions`, such as "jpg seg.png"."""
    return functools.partial(_handle, tuple(f".{name}" for name in extensions.lower().split()), f)


def _handle(suffixes: tuple[str, ...], f: Callable[[bytes], Any], key: str, data: bytes) -> Any:
    return f(data) if f".{key.lower()}".endswith(suffixes) else None


def extension_extract_fn(pathname: str) -> str:
    """The last extension, without its dot."""
    return os.path.splitext(pathname)[1][1:]


class Decoder:
    """Tries handlers in turn. What none of them accepts stays bytes."""

    def __init__(
        self, *handler: Handler, key_fn: Callable[[str], str] = extension_extract_fn
    ) -> None:
        self.handlers = list(handler)
        self.key_fn = key_fn

    def add_handler(self, *handler: Handler) -> None:
        """Adds handlers that are tried before the others."""
        self.handlers[:0] = handler

    def decode1(self, key: str, data: Any) -> Any:
        """Decodes bytes, or a binary stream, which it closes."""
        if hasattr(data, "read"):
            stream, data = data, data.read()
            stream.close()
            if isinstance(data, str):
                raise TypeError('expected a binary stream, as from `open_files("b")`')
        for handler in self.handlers:
            if (value := handler(key, data)) is not None:
                return value
        return data

    def decode(self, data: tuple[str, Any] | Iterable[tuple[str, Any]]) -> dict[str, Any]:
        """The value for each path, of one pair of a path and its content or of a list of them."""
        values = {}
        for path, content in [data] if isinstance(data, tuple) else data:
            try:
                values[path] = self.decode1(self.key_fn(path), content)
            except Exception as error:
                raise RuntimeError(f"cannot decode {path}: {error}") from error
        return values

    __call__ = decode
