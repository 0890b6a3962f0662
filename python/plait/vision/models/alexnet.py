"""AlexNet, in its form for one device (arXiv:1404.5997)."""

from __future__ import annotations

from plait import Tensor, nn
from plait.vision.models._api import WeightsEnum, builder
from plait.vision.models._imagenet import imagenet

__all__ = ["AlexNet", "AlexNet_Weights", "alexnet"]


class AlexNet(nn.Module):
    """Five convolutions and three linear layers."""

    def __init__(self, num_classes: int = 1000, dropout: float = 0.5) -> None:
        super().__init__()
        self.features = nn.Sequential()
        for inputs, outputs, size, stride, padding, pools in (
            (3, 64, 11, 4, 2, True),
            (64, 192, 5, 1, 2, True),
            (192, 384, 3, 1, 1, False),
            (384, 256, 3, 1, 1, False),
            (256, 256, 3, 1, 1, True),
        ):
            self.features.extend([nn.Conv2d(inputs, outputs, size, stride, padding), nn.ReLU(True)])
            if pools:
                self.features.append(nn.MaxPool2d(3, 2))
        self.avgpool, self.classifier = nn.AdaptiveAvgPool2d((6, 6)), nn.Sequential()
        for inputs in (256 * 6 * 6, 4096):
            self.classifier.extend([nn.Dropout(dropout), nn.Linear(inputs, 4096), nn.ReLU(True)])
        self.classifier.append(nn.Linear(4096, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.avgpool(self.features(x)).flatten(1))
        return logits


class AlexNet_Weights(WeightsEnum):
    """The published weights of `alexnet`."""

    IMAGENET1K_V1 = imagenet("alexnet-owt-7be5be79", min_size=63)
    DEFAULT = IMAGENET1K_V1


alexnet = builder("alexnet", AlexNet_Weights, AlexNet)
