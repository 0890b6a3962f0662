"""Fashion-MNIST: 70,000 grey pictures of clothes, 28 pixels square, in ten classes."""

from __future__ import annotations

from pathlib import Path

import plait
from plait import _C, Tensor
from plait.utils.data import TensorDataset

DEFAULT_FOLDER = Path("/usr/share/datasets/fashion-mnist")
CLASSES = (
    "T-shirt",
    "Trousers",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)


class DatasetError(Exception):
    """The folder does not hold the data set."""


def load(folder: Path, split: str) -> TensorDataset:
    """uint8 images of shape (N, 1, 28, 28) and int64 labels. `split` is "train" or "t10k"."""
    images = _read(folder, f"{split}-images-idx3-ubyte")
    labels = _read(folder, f"{split}-labels-idx1-ubyte")
    if images.shape[1:] != (28, 28) or labels.shape != images.shape[:1] or not len(labels):
        raise DatasetError(
            f"expected 28 x 28 images with one label each in {folder}, but its {split} files have "
            f"shapes {list(images.shape)} and {list(labels.shape)}"
        )
    if (highest := int(labels.max())) >= len(CLASSES):
        raise DatasetError(f"expected labels from 0 to 9 in {folder}, but got {highest}")
    return TensorDataset(images.unsqueeze(1), labels.long())


def normalize(images: Tensor) -> Tensor:
    """Floats with the training set's mean and deviation taken out."""
    return (images.float() - 72.9) / 90.0


def _read(folder: Path, name: str) -> Tensor:
    for path in (folder / f"{name}.gz", folder / name):
        if path.exists():
            try:
                array = _C._read_idx(str(path))
            except (OSError, RuntimeError) as error:
                raise DatasetError(str(error)) from error
            if array.dtype != plait.uint8:
                raise DatasetError(f"expected bytes in {path}, but got {array.dtype}")
            return array
    raise DatasetError(
        f"there is no {name}.gz in {folder}.\nName a folder that holds Fashion-MNIST's four files, "
        f"or install Debian's dataset-fashion-mnist, which puts them in {DEFAULT_FOLDER}."
    )
