"""Datasets with one folder for each class."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, MutableSequence, Sequence
from typing import Any

import numpy as np
from PIL import Image

from plait import _vision
from plait.vision._decoding import MAX_PIXELS, decode_options, load_rgb
from plait.vision._native import NativeSource, native_source
from plait.vision._samples import Samples, scan
from plait.vision.datasets.vision import Location, Transform, VisionDataset

__all__ = [
    "IMG_EXTENSIONS",
    "DatasetFolder",
    "ImageFolder",
    "default_loader",
    "find_classes",
    "has_file_allowed_extension",
    "is_image_file",
    "make_dataset",
    "pil_loader",
]

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")

_Extensions = str | Sequence[str]
_Filter = Callable[[str], bool] | None
_Samples = MutableSequence[tuple[str, int]]


def _suffixes(extensions: _Extensions) -> tuple[str, ...]:
    return tuple(map(str.lower, [extensions] if isinstance(extensions, str) else extensions))


def has_file_allowed_extension(filename: str, extensions: _Extensions) -> bool:
    """Case does not matter."""
    return filename.lower().endswith(_suffixes(extensions))


def is_image_file(filename: str) -> bool:
    """Whether the name ends in one of `IMG_EXTENSIONS`."""
    return has_file_allowed_extension(filename, IMG_EXTENSIONS)


def default_loader(path: Location) -> Image.Image:
    """The file as an RGB image. Its content decides the format, and an error names it."""
    return load_rgb(path)


pil_loader = default_loader


def find_classes(directory: Location) -> tuple[list[str], dict[str, int]]:
    """The sorted names of the folders that are not hidden, and each one's position."""
    classes = _vision.find_classes(directory)
    if not classes:
        raise FileNotFoundError(
            f"Couldn't find any class folder in {directory}. Expected a folder per class, with "
            "that class's files inside."
        )
    return classes, {name: index for index, name in enumerate(classes)}


def make_dataset(
    directory: Location,
    class_to_idx: dict[str, int] | None = None,
    extensions: _Extensions | None = None,
    is_valid_file: _Filter = None,
    allow_empty: bool = False,
) -> _Samples:
    """(path, label) for each file, at any depth, that has one of `extensions` or `is_valid_file`.

    Hidden files and folders are skipped. A class without files is an error unless `allow_empty`.
    """
    directory = os.path.expanduser(directory)
    if class_to_idx is None:
        class_to_idx = find_classes(directory)[1]
    if not class_to_idx:
        raise ValueError("make_dataset: expected at least one class in class_to_idx, but got none")
    if (extensions is None) == (is_valid_file is None):
        got = "neither" if extensions is None else "both"
        raise ValueError(f"make_dataset: expected extensions or is_valid_file, but got {got}")
    suffixes = None if extensions is None else _suffixes(extensions)
    # Labels are the caller's, so two classes may share one, and it may be no integer.
    positions = {name: position for position, name in enumerate(class_to_idx)}
    samples = scan(directory, positions, suffixes)
    if is_valid_file is not None:
        samples = Samples(sample for sample in samples if is_valid_file(sample[0]))
    found = set(samples.labels())
    empty = sorted(name for name, position in positions.items() if position not in found)
    if empty and not allow_empty:
        wanted = "" if suffixes is None else f" Supported extensions are: {', '.join(suffixes)}."
        raise FileNotFoundError(
            f"Found no valid file for the classes {', '.join(empty)}. They are in {directory}."
            f"{wanted} Pass allow_empty=True to keep them as classes without samples."
        )
    labels = list(class_to_idx.values())
    relabelled = ((path, labels[position]) for path, position in samples)
    if any(type(label) is not int for label in labels):
        return list(relabelled)
    return samples if class_to_idx == positions else Samples(relabelled)


class DatasetFolder(VisionDataset[tuple[Any, Any]]):
    """Files in `root`/class/..., each read by `loader(path)`.

    `samples` acts as a list of (path, label). It is packed until it is changed, so that workers
    share its memory. It alone decides what the dataset gives: `targets` is a list of the labels
    that were found at first.
    """

    apply_exif_orientation = False
    max_pixels = MAX_PIXELS

    def __init__(
        self,
        root: Location,
        loader: Callable[[str], Any],
        extensions: _Extensions | None = None,
        transform: Transform = None,
        target_transform: Transform = None,
        is_valid_file: _Filter = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.loader, self.extensions = loader, extensions
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.make_dataset(
            self.root,
            class_to_idx=self.class_to_idx,
            extensions=extensions,
            is_valid_file=is_valid_file,
            allow_empty=allow_empty,
        )
        if isinstance(self.samples, Samples):
            self._plait_labels = np.array(self.samples.labels(), np.int64)
        else:
            self.targets = [sample[1] for sample in self.samples]

    @functools.cached_property
    def targets(self) -> list[int]:
        """The label of each file that was found."""
        labels: list[int] = self._plait_labels.tolist()
        return labels

    def find_classes(self, directory: Location) -> tuple[list[str], dict[str, int]]:
        """Override this to choose the classes, or their labels."""
        return find_classes(directory)

    @staticmethod
    def make_dataset(
        directory: Location,
        class_to_idx: dict[str, int],
        extensions: _Extensions | None = None,
        is_valid_file: _Filter = None,
        allow_empty: bool = False,
    ) -> _Samples:
        """Override this to list the samples in another way."""
        return make_dataset(directory, class_to_idx, extensions, is_valid_file, allow_empty)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        if self.loader is not default_loader:
            return self._plait_transformed(self.loader(path), target)
        image = load_rgb(
            path, apply_exif_orientation=self.apply_exif_orientation, max_pixels=self.max_pixels
        )
        return self._plait_transformed(image, target)

    def __len__(self) -> int:
        return len(self.samples)

    def _plait_native_source(self, threads: int) -> NativeSource | str:
        return native_source(self, DatasetFolder, default_loader, threads)


class ImageFolder(DatasetFolder):
    """Images in `root`/class/..., as RGB.

    `apply_exif_orientation` turns a photo as its camera noted. An image of more than `max_pixels`
    is refused before it is decoded. Both need the default `loader`.
    """

    def __init__(
        self,
        root: Location,
        transform: Transform = None,
        target_transform: Transform = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: _Filter = None,
        allow_empty: bool = False,
        *,
        apply_exif_orientation: bool = False,
        max_pixels: int = MAX_PIXELS,
    ) -> None:
        if loader is not default_loader and (apply_exif_orientation or max_pixels != MAX_PIXELS):
            raise ValueError(
                "ImageFolder: apply_exif_orientation and max_pixels need the default loader, but "
                f"got {loader!r}"
            )
        decode_options(apply_exif_orientation, max_pixels)
        extensions = IMG_EXTENSIONS if is_valid_file is None else None
        super().__init__(
            root, loader, extensions, transform, target_transform, is_valid_file, allow_empty
        )
        self.apply_exif_orientation, self.max_pixels = apply_exif_orientation, max_pixels
        self.imgs = self.samples
