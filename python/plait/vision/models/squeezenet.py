"""SqueezeNet (arXiv:1602.07360)."""

from __future__ import annotations

from functools import partial

import plait
from plait import Tensor, nn
from plait.vision.models._api import WeightsEnum, builder
from plait.vision.models._imagenet import imagenet
from plait.vision.models._utils import initialise, small_normal

__all__ = [
    "SqueezeNet",
    "SqueezeNet1_0_Weights",
    "SqueezeNet1_1_Weights",
    "squeezenet1_0",
    "squeezenet1_1",
]

# The stem's channels and size, and the blocks that a pooling precedes.
_VERSIONS = {"1_0": (96, 7, (0, 3, 7)), "1_1": (64, 3, (0, 2, 4))}


class Fire(nn.Module):
    """Narrows the channels, then widens them by 1 x 1 and by 3 x 3 convolutions side by side."""

    def __init__(
        self, inplanes: int, squeeze_planes: int, expand1x1_planes: int, expand3x3_planes: int
    ) -> None:
        super().__init__()
        self.inplanes = inplanes
        self.squeeze, self.squeeze_activation = (
            nn.Conv2d(inplanes, squeeze_planes, 1),
            nn.ReLU(True),
        )
        self.expand1x1 = nn.Conv2d(squeeze_planes, expand1x1_planes, 1)
        self.expand1x1_activation = nn.ReLU(True)
        self.expand3x3 = nn.Conv2d(squeeze_planes, expand3x3_planes, 3, padding=1)
        self.expand3x3_activation = nn.ReLU(True)

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.squeeze_activation(self.squeeze(x))
        points = self.expand1x1_activation(self.expand1x1(narrow))
        return plait.cat([points, self.expand3x3_activation(self.expand3x3(narrow))], 1)


class SqueezeNet(nn.Module):
    """Eight `Fire` blocks. The `version` "1_1" pools earlier than "1_0", and so is cheaper."""

    def __init__(self, version: str = "1_0", num_classes: int = 1000, dropout: float = 0.5) -> None:
        super().__init__()
        if version not in _VERSIONS:
            raise ValueError(
                f"SqueezeNet: expected the version '1_0' or '1_1', but got {version!r}"
            )
        channels, size, pooled = _VERSIONS[version]
        self.num_classes = num_classes
        self.features = nn.Sequential(nn.Conv2d(3, channels, size, 2), nn.ReLU(True))
        for block, narrow in enumerate((16, 16, 32, 32, 48, 48, 64, 64)):
            if block in pooled:
                self.features.append(nn.MaxPool2d(3, 2, ceil_mode=True))
            self.features.append(Fire(channels, narrow, 4 * narrow, 4 * narrow))
            channels = 8 * narrow
        self.classifier = nn.Sequential(
            nn.Dropout(dropout),
            nn.Conv2d(channels, num_classes, 1),
            nn.ReLU(True),
            nn.AdaptiveAvgPool2d((1, 1)),
        )
        initialise(self.features, nn.init.kaiming_uniform_, small_normal)
        initialise(self.classifier, small_normal, small_normal)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.features(x)).flatten(1)
        return logits


class SqueezeNet1_0_Weights(WeightsEnum):
    """The published weights of `squeezenet1_0`."""

    IMAGENET1K_V1 = imagenet("squeezenet1_0-b66bff10", min_size=21)
    DEFAULT = IMAGENET1K_V1


class SqueezeNet1_1_Weights(WeightsEnum):
    """The published weights of `squeezenet1_1`."""

    IMAGENET1K_V1 = imagenet("squeezenet1_1-b8a52dc0", min_size=17)
    DEFAULT = IMAGENET1K_V1


squeezenet1_0 = builder("squeezenet1_0", SqueezeNet1_0_Weights, partial(SqueezeNet, "1_0"))
squeezenet1_1 = builder("squeezenet1_1", SqueezeNet1_1_Weights, partial(SqueezeNet, "1_1"))
