"""Grey pictures, 28 pixels square, in ten classes: 60,000 to train on and 10,000 to test."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

import plait
from plait import _C, Tensor
from plait.vision.datasets.utils import download_url
from plait.vision.datasets.vision import Location, Transform, VisionDataset

__all__ = ["KMNIST", "MNIST", "FashionMNIST"]

_FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def _with_checksums(*checksums: str) -> list[tuple[str, str]]:
    return list(zip(_FILES, checksums, strict=True))


def _find(name: str, *folders: Location) -> Path | None:
    paths = (Path(folder, form) for folder in folders for form in (name.removesuffix(".gz"), name))
    return next(filter(Path.is_file, paths), None)


class MNIST(VisionDataset[tuple[Any, Any]]):
    """The handwritten digits of the Modified NIST database.

    The files, gzipped or not, are in `raw_folder` or else in `root` itself. `data` is a uint8
    tensor (N, 28, 28), and `targets` an int64 tensor.
    """

    mirrors: Sequence[str] = ["https://ossci-datasets.s3.amazonaws.com/mnist/"]
    resources: Sequence[tuple[str, str | None]] = _with_checksums(
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    )
    classes: Sequence[str] = [f"{digit} - {word}" for digit, word in enumerate(_DIGITS)]

    def __init__(
        self,
        root: Location,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        (images, self.data), (labels, targets) = map(
            self._plait_read, _FILES[:2] if train else _FILES[2:]
        )
        if self.data.ndim != 3 or targets.shape != self.data.shape[:1]:
            raise RuntimeError(
                f"expected images in {images} and a label for each in {labels}, but got the shapes "
                f"{list(self.data.shape)} and {list(targets.shape)}"
            )
        if len(targets) and (highest := int(targets.max())) >= len(self.classes):
            raise RuntimeError(
                f"expected labels below {len(self.classes)} in {labels}, but got {highest}"
            )
        self.targets = targets.long()

    @property
    def raw_folder(self) -> str:
        """Where downloads go."""
        return os.path.join(self.root, type(self).__name__, "raw")

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The label of each name in `classes`."""
        return {name: label for label, name in enumerate(self.classes)}

    def download(self) -> None:
        """Fetches the files that are missing, each from the first of `mirrors` that works."""
        for name, md5 in self.resources:
            # An earlier download goes on to `download_url`, which replaces it if it is damaged.
            if _find(name, self.raw_folder, self.root) not in (None, Path(self.raw_folder, name)):
                continue
            failures = []
            for mirror in self.mirrors:
                try:
                    download_url(mirror + name, self.raw_folder, name, md5)
                    break
                except RuntimeError as error:
                    failures.append(str(error))
            else:
                raise RuntimeError("\n".join([f"Error downloading {name}:", *failures]))

    def _plait_read(self, name: str) -> tuple[Path, Tensor]:
        path = _find(name, self.raw_folder, self.root)
        if path is None:
            raise RuntimeError(
                f"Dataset not found: there is no {name} in {self.raw_folder} or {self.root}. Pass "
                "download=True to fetch it."
            )
        values = _C._read_idx(str(path))
        if values.dtype != plait.uint8:
            raise RuntimeError(f"expected bytes in {path}, but got {values.dtype}")
        return path, values

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image = Image.fromarray(self.data[index].numpy())
        return self._plait_transformed(image, int(self.targets[index]))

    def __len__(self) -> int:
        return len(self.data)

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"


class FashionMNIST(MNIST):
    """Zalando's pictures of clothes, in MNIST's format (arXiv:1708.07747)."""

    mirrors: Sequence[str] = ["http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"]
    resources = _with_checksums(
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    )
    classes: Sequence[str] = [
        *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
        *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
    ]


class KMNIST(MNIST):
    """Ten characters of cursive Japanese, in MNIST's format (arXiv:1812.01718)."""

    mirrors: Sequence[str] = ["http://codh.rois.ac.jp/kmnist/dataset/kmnist/"]
    resources = _with_checksums(
        "bdb82020997e1d708af4cf47b453dcf7",
        "e144d726b3acfaa3e44228e80efcd344",
        "5c965bf0a639b31b8f53240b1b52f4d7",
        "7320c461ea6c1c855c0b718fb2a4b134",
    )
    classes: Sequence[str] = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]
