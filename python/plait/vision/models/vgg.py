"""The Visual Geometry Group's networks of 3 x 3 convolutions (arXiv:1409.1556)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from plait import Tensor, nn
from plait.vision.models._api import WeightsEnum, builder
from plait.vision.models._imagenet import imagenet
from plait.vision.models._utils import initialise, kaiming_by_outputs, small_normal

__all__ = [
    "VGG",
    "VGG11_BN_Weights",
    "VGG11_Weights",
    "VGG13_BN_Weights",
    "VGG13_Weights",
    "VGG16_BN_Weights",
    "VGG16_Weights",
    "VGG19_BN_Weights",
    "VGG19_Weights",
    "vgg11",
    "vgg11_bn",
    "vgg13",
    "vgg13_bn",
    "vgg16",
    "vgg16_bn",
    "vgg19",
    "vgg19_bn",
]


class VGG(nn.Module):
    """Three linear layers on `features`, which must end in 512 channels."""

    def __init__(
        self,
        features: nn.Module,
        num_classes: int = 1000,
        init_weights: bool = True,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.features, self.avgpool = features, nn.AdaptiveAvgPool2d((7, 7))
        self.classifier = nn.Sequential()
        for inputs in (512 * 7 * 7, 4096):
            self.classifier.extend([nn.Linear(inputs, 4096), nn.ReLU(True), nn.Dropout(dropout)])
        self.classifier.append(nn.Linear(4096, num_classes))
        if init_weights:
            initialise(self, kaiming_by_outputs, small_normal)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.avgpool(self.features(x)).flatten(1))
        return logits


def make_layers(cfg: Sequence[int | str], batch_norm: bool = False) -> nn.Sequential:
    """A convolution to each number of channels in `cfg`, and a pooling for each "M"."""
    layers, channels = nn.Sequential(), 3
    for entry in cfg:
        if entry == "M":
            layers.append(nn.MaxPool2d(2, 2))
            continue
        layers.append(nn.Conv2d(channels, channels := int(entry), 3, padding=1))
        if batch_norm:
            layers.append(nn.BatchNorm2d(channels))
        layers.append(nn.ReLU(True))
    return layers


def _stages(*depths: int) -> list[int | str]:
    entries: list[int | str] = []
    for width, depth in zip((64, 128, 256, 512, 512), depths, strict=True):
        entries += [*[width] * depth, "M"]
    return entries


# By the letters of the paper's first table.
cfgs = {
    "A": _stages(1, 1, 2, 2, 2),
    "B": _stages(2, 2, 2, 2, 2),
    "D": _stages(2, 2, 3, 3, 3),
    "E": _stages(2, 2, 4, 4, 4),
}


def _vgg(letter: str, batch_norm: bool = False) -> Callable[..., VGG]:
    def make(**options: Any) -> VGG:
        return VGG(make_layers(cfgs[letter], batch_norm), **options)

    return make


class VGG11_Weights(WeightsEnum):
    """The published weights of `vgg11`."""

    IMAGENET1K_V1 = imagenet("vgg11-8a719046", min_size=32)
    DEFAULT = IMAGENET1K_V1


class VGG11_BN_Weights(WeightsEnum):
    """The published weights of `vgg11_bn`."""

    IMAGENET1K_V1 = imagenet("vgg11_bn-6002323d", min_size=32)
    DEFAULT = IMAGENET1K_V1


class VGG13_Weights(WeightsEnum):
    """The published weights of `vgg13`."""

    IMAGENET1K_V1 = imagenet("vgg13-19584684", min_size=32)
    DEFAULT = IMAGENET1K_V1


class VGG13_BN_Weights(WeightsEnum):
    """The published weights of `vgg13_bn`."""

    IMAGENET1K_V1 = imagenet("vgg13_bn-abd245e5", min_size=32)
    DEFAULT = IMAGENET1K_V1


class VGG16_Weights(WeightsEnum):
    """The published weights of `vgg16`."""

    IMAGENET1K_V1 = imagenet("vgg16-397923af", min_size=32)
    IMAGENET1K_FEATURES = imagenet(
        "vgg16_features-amdegroot-88682ab5",
        min_size=32,
        categories=None,
        mean=(0.48235, 0.45882, 0.40784),
        std=(1 / 255,) * 3,
    )
    DEFAULT = IMAGENET1K_V1


class VGG16_BN_Weights(WeightsEnum):
    """The published weights of `vgg16_bn`."""

    IMAGENET1K_V1 = imagenet("vgg16_bn-6c64b313", min_size=32)
    DEFAULT = IMAGENET1K_V1


class VGG19_Weights(WeightsEnum):
    """The published weights of `vgg19`."""

    IMAGENET1K_V1 = imagenet("vgg19-dcbb9e9d", min_size=32)
    DEFAULT = IMAGENET1K_V1


class VGG19_BN_Weights(WeightsEnum):
    """The published weights of `vgg19_bn`."""

    IMAGENET1K_V1 = imagenet("vgg19_bn-c79401a0", min_size=32)
    DEFAULT = IMAGENET1K_V1


vgg11 = builder("vgg11", VGG11_Weights, _vgg("A"))
vgg11_bn = builder("vgg11_bn", VGG11_BN_Weights, _vgg("A", batch_norm=True))
vgg13 = builder("vgg13", VGG13_Weights, _vgg("B"))
vgg13_bn = builder("vgg13_bn", VGG13_BN_Weights, _vgg("B", batch_norm=True))
vgg16 = builder("vgg16", VGG16_Weights, _vgg("D"))
vgg16_bn = builder("vgg16_bn", VGG16_BN_Weights, _vgg("D", batch_norm=True))
vgg19 = builder("vgg19", VGG19_Weights, _vgg("E"))
vgg19_bn = builder("vgg19_bn", VGG19_BN_Weights, _vgg("E", batch_norm=True))
