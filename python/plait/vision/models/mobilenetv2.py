"""MobileNet V2 (arXiv:1801.04381)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from plait import Tensor, nn
from plait.vision.models._api import WeightsEnum, builder
from plait.vision.models._imagenet import imagenet
from plait.vision.models._utils import (
    _make_divisible,
    check_stride,
    initialise,
    kaiming_by_outputs,
    small_normal,
)
from plait.vision.ops.misc import Conv2dNormActivation, Layer

__all__ = ["MobileNetV2", "MobileNet_V2_Weights", "mobilenet_v2"]

# The paper's second table: the expansion, channels, blocks and first stride of each stage.
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


class InvertedResidual(nn.Module):
    """Widens, convolves each channel alone, and narrows. It adds its input if the shapes agree."""

    def __init__(
        self, inp: int, oup: int, stride: int, expand_ratio: float, norm_layer: Layer | None = None
    ) -> None:
        super().__init__()
        check_stride(self, stride)
        norm, wide = norm_layer or nn.BatchNorm2d, round(inp * expand_ratio)
        conv = partial(Conv2dNormActivation, norm_layer=norm, activation_layer=nn.ReLU6)
        self.conv = nn.Sequential(
            *([] if expand_ratio == 1 else [conv(inp, wide, 1)]),
            conv(wide, wide, 3, stride, groups=wide),
            nn.Conv2d(wide, oup, 1, bias=False),
            norm(oup),
        )
        self.stride, self.out_channels = stride, oup
        self.use_res_connect = stride == 1 and inp == oup

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.conv(x)
        return x + y if self.use_res_connect else y


class MobileNetV2(nn.Module):
    """Stages of `InvertedResidual`, whose channels are scaled by `width_mult` and then rounded.

    `inverted_residual_setting` has (expansion, channels, blocks, first stride) for each stage.
    """

    def __init__(
        self,
        num_classes: int = 1000,
        width_mult: float = 1.0,
        inverted_residual_setting: Sequence[Sequence[int]] | None = None,
        round_nearest: int = 8,
        block: Layer | None = None,
        norm_layer: Layer | None = None,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        stages = _STAGES if inverted_residual_setting is None else inverted_residual_setting
        if {len(stage) for stage in stages} != {4}:
            raise ValueError(f"MobileNetV2: expected four numbers for each stage, but got {stages}")
        block, norm = block or InvertedResidual, norm_layer or nn.BatchNorm2d
        conv = partial(Conv2dNormActivation, norm_layer=norm, activation_layer=nn.ReLU6)
        channels = _make_divisible(32 * width_mult, round_nearest)
        self.last_channel = _make_divisible(1280 * max(width_mult, 1), round_nearest)
        self.features = nn.Sequential(conv(3, channels, 3, 2))
        for expansion, width, depth, first_stride in stages:
            outputs = _make_divisible(width * width_mult, round_nearest)
            for stride in [first_stride, *[1] * depth][:depth]:
                self.features.append(
                    block(channels, outputs, stride, expand_ratio=expansion, norm_layer=norm)
                )
                channels = outputs
        self.features.append(conv(channels, self.last_channel, 1))
        self.classifier = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(self.last_channel, num_classes)
        )
        initialise(self, kaiming_by_outputs, small_normal)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.features(x).mean((2, 3)))
        return logits


class MobileNet_V2_Weights(WeightsEnum):
    """The published weights of `mobilenet_v2`."""

    IMAGENET1K_V1 = imagenet("mobilenet_v2-b0353104")
    IMAGENET1K_V2 = imagenet("mobilenet_v2-7ebf99e0", 232)
    DEFAULT = IMAGENET1K_V2


mobilenet_v2 = builder("mobilenet_v2", MobileNet_V2_Weights, MobileNetV2)
