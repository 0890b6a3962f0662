"""Image folders and the classic small datasets. Each sample is (image, label)."""

from plait.vision.datasets import folder, utils
from plait.vision.datasets.cifar import CIFAR10, CIFAR100
from plait.vision.datasets.fakedata import FakeData
from plait.vision.datasets.folder import DatasetFolder, ImageFolder
from plait.vision.datasets.mnist import KMNIST, MNIST, FashionMNIST
from plait.vision.datasets.vision import VisionDataset

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "KMNIST",
    "MNIST",
    "DatasetFolder",
    "FakeData",
    "FashionMNIST",
    "ImageFolder",
    "VisionDataset",
    "folder",
    "utils",
]
