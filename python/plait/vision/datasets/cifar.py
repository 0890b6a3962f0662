"""Colour pictures, 32 pixels square: 50,000 to train on and 10,000 to test.

They were collected for the report "Learning Multiple Layers of Features from Tiny Images" (2009).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from PIL import Image

from plait.vision.datasets._pickled_arrays import read_fields, text
from plait.vision.datasets.utils import check_integrity, download_and_extract_archive
from plait.vision.datasets.vision import Location, Transform, VisionDataset

__all__ = ["CIFAR10", "CIFAR100"]

_PIXELS = 3 * 32 * 32

_Files = Sequence[tuple[str, str | None]]
# Rows of three colour planes each, and their labels.
_Part = tuple[np.ndarray, list[int]]


class CIFAR10(VisionDataset[tuple[Any, Any]]):
    """Ten classes. `root` holds the folder of the Python layout, or else of the binary layout.

    `data` is a uint8 array (N, 32, 32, 3), and `targets` a list.
    """

    url = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
    filename = "cifar-10-python.tar.gz"
    tgz_md5: str | None = "c58f30108f718f92721af3b95e74349a"
    base_folder = "cifar-10-batches-py"
    train_list: ClassVar[_Files] = [
        ("data_batch_1", "c99cafc152244af753f735de768cd75f"),
        ("data_batch_2", "d4bba439e000b95fd0a9bffe97cbabec"),
        ("data_batch_3", "54ebc095f3ab1f0389bbae665268c751"),
        ("data_batch_4", "634d18415352ddfa80567beed471001a"),
        ("data_batch_5", "482c414d41f54cd18b22e5b47cb7c3cb"),
    ]
    test_list: ClassVar[_Files] = [("test_batch", "40351d587109b95175f43aff81a1287e")]
    meta: Mapping[str, Any] = {
        "filename": "batches.meta",
        "key": "label_names",
        "md5": "5ff9c542aee3614f3951f8cda6e48888",
    }

    _plait_label_key: ClassVar[str] = "labels"
    _plait_binary_folder: ClassVar[str] = "cifar-10-batches-bin"
    _plait_binary_names: ClassVar[str] = "batches.meta.txt"
    _plait_label_bytes: ClassVar[int] = 1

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
        files = self.train_list if train else self.test_list
        folder = Path(self.root, self.base_folder)
        binary = Path(self.root, self._plait_binary_folder)
        if binary.is_dir() and not folder.is_dir():
            lines = _existing(binary / self._plait_binary_names).read_text("utf-8-sig").splitlines()
            names = list(filter(None, map(str.strip, lines)))
            paths = [_existing(binary / f"{name}.bin") for name, _ in files]
            parts = [_read_records(path, self._plait_label_bytes) for path in paths]
        else:
            if download:
                self.download()
            elif problem := self._plait_problem(files):
                raise RuntimeError(
                    f"Dataset not found or corrupted: {problem}. Pass download=True to fetch it."
                )
            (names,) = read_fields(folder / self.meta["filename"], self.meta["key"])
            paths = [folder / name for name, _ in files]
            parts = [_read_pickle(path, self._plait_label_key) for path in paths]

        self.classes = [text(name) for name in names]
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}
        self.targets: list[int] = []
        for path, (_, labels) in zip(paths, parts, strict=True):
            if strays := set(labels).difference(range(len(names))):
                raise RuntimeError(
                    f"expected labels from 0 to {len(names) - 1} in {path}, but got {max(strays)}"
                )
            self.targets += labels
        self.data = np.empty((len(self.targets), 32, 32, 3), np.uint8)
        planes = [rows.reshape(-1, 3, 32, 32) for rows, _ in parts]
        np.concatenate(planes, out=self.data.transpose(0, 3, 1, 2))

    def download(self) -> None:
        """Fetches the Python layout, unless it is there and sound."""
        files = [*self.train_list, *self.test_list]
        if self._plait_problem(files):
            download_and_extract_archive(self.url, self.root, None, self.filename, self.tgz_md5)
            if problem := self._plait_problem(files):
                raise RuntimeError(f"Dataset corrupted: after unpacking {self.url}, {problem}")

    def _plait_problem(self, files: _Files) -> str | None:
        for name, md5 in (*files, (self.meta["filename"], self.meta["md5"])):
            path = Path(self.root, self.base_folder, name)
            if not check_integrity(path, md5):
                return f"{path} {'has the wrong checksum' if path.exists() else 'is missing'}"
        return None

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return self._plait_transformed(Image.fromarray(self.data[index]), self.targets[index])

    def __len__(self) -> int:
        return len(self.data)

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"


class CIFAR100(CIFAR10):
    """A hundred classes. The targets are the fine labels."""

    url = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
    filename = "cifar-100-python.tar.gz"
    tgz_md5 = "eb9058c3a382ffc7106e4002c42a8d85"
    base_folder = "cifar-100-python"
    train_list: ClassVar[_Files] = [("train", "16019d7e3df5f24257cddd939b257f8d")]
    test_list: ClassVar[_Files] = [("test", "f0ef6b0ae62326f3e7ffdfab6717acfc")]
    meta: Mapping[str, Any] = {
        "filename": "meta",
        "key": "fine_label_names",
        "md5": "7973b15100ade9c7d40fb424638fde48",
    }

    _plait_label_key = "fine_labels"
    _plait_binary_folder = "cifar-100-binary"
    _plait_binary_names = "fine_label_names.txt"
    _plait_label_bytes = 2


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise RuntimeError(f"Dataset not found or corrupted: {path} is missing")
    return path


def _read_records(path: Path, label_bytes: int) -> _Part:
    """A record is its labels, the finest one last, and then its pixels."""
    content, size = np.fromfile(path, np.uint8), label_bytes + _PIXELS
    if not content.size or content.size % size:
        raise RuntimeError(
            f"expected whole records of {size} bytes in {path}, but got {content.size} bytes"
        )
    records = content.reshape(-1, size)
    return records[:, label_bytes:], records[:, label_bytes - 1].tolist()


def _read_pickle(path: Path, label_key: str) -> _Part:
    rows, labels = read_fields(path, "data", label_key)
    if not (
        isinstance(rows, np.ndarray)
        and isinstance(labels, list)
        and all(isinstance(label, int) for label in labels)
        and rows.shape == (len(labels), _PIXELS)
    ):
        raise RuntimeError(f"expected rows of {_PIXELS} bytes with one label each in {path}")
    return rows, labels
