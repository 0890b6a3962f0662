"""MobileNet V3 (arXiv:1905.02244)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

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
from plait.vision.ops.misc import Conv2dNormActivation, Layer, SqueezeExcitation

__all__ = [
    "MobileNetV3",
    "MobileNet_V3_Large_Weights",
    "MobileNet_V3_Small_Weights",
    "mobilenet_v3_large",
    "mobilenet_v3_small",
]

# The paper's first two tables: each block's kernel, inner and outer channels, whether it squeezes
# and excites, its activation and its stride.
_Row = tuple[int, int, int, bool, str, int]
_LARGE: list[_Row] = [
    (3, 16, 16, False, "RE", 1),
    (3, 64, 24, False, "RE", 2),
    (3, 72, 24, False, "RE", 1),
    (5, 72, 40, True, "RE", 2),
    *[(5, 120, 40, True, "RE", 1)] * 2,
    (3, 240, 80, False, "HS", 2),
    (3, 200, 80, False, "HS", 1),
    *[(3, 184, 80, False, "HS", 1)] * 2,
    (3, 480, 112, True, "HS", 1),
    (3, 672, 112, True, "HS", 1),
    (5, 672, 160, True, "HS", 2),
    *[(5, 960, 160, True, "HS", 1)] * 2,
]
_SMALL: list[_Row] = [
    (3, 16, 16, True, "RE", 2),
    (3, 72, 24, False, "RE", 2),
    (3, 88, 24, False, "RE", 1),
    (5, 96, 40, True, "HS", 2),
    *[(5, 240, 40, True, "HS", 1)] * 2,
    (5, 120, 48, True, "HS", 1),
    (5, 144, 48, True, "HS", 1),
    (5, 288, 96, True, "HS", 2),
    *[(5, 576, 96, True, "HS", 1)] * 2,
]
_TAIL_BLOCKS = 3

_HardSqueezeExcitation = partial(SqueezeExcitation, scale_activation=nn.Hardsigmoid)


class InvertedResidualConfig:
    """One block. `activation` is "HS" for a hard swish, or "RE" for a ReLU."""

    def __init__(
        self,
        input_channels: int,
        kernel: int,
        expanded_channels: int,
        out_channels: int,
        use_se: bool,
        activation: str,
        stride: int,
        dilation: int,
        width_mult: float,
    ) -> None:
        self.input_channels, self.expanded_channels, self.out_channels = (
            self.adjust_channels(count, width_mult)
            for count in (input_channels, expanded_channels, out_channels)
        )
        self.kernel, self.stride, self.dilation = kernel, stride, dilation
        self.use_se, self.use_hs = use_se, activation == "HS"

    @staticmethod
    def adjust_channels(channels: int, width_mult: float) -> int:
        """Scaled, and rounded to a multiple of 8."""
        return _make_divisible(channels * width_mult, 8)


class InvertedResidual(nn.Module):
    """MobileNet V2's block, which may also squeeze and excite. A dilation replaces its stride."""

    def __init__(
        self,
        cnf: InvertedResidualConfig,
        norm_layer: Layer,
        se_layer: Layer = _HardSqueezeExcitation,
    ) -> None:
        super().__init__()
        check_stride(self, cnf.stride)
        activation, wide = nn.Hardswish if cnf.use_hs else nn.ReLU, cnf.expanded_channels
        conv = partial(Conv2dNormActivation, norm_layer=norm_layer, activation_layer=activation)
        stride = cnf.stride if cnf.dilation == 1 else 1
        self.block = nn.Sequential(
            *([] if wide == cnf.input_channels else [conv(cnf.input_channels, wide, 1)]),
            conv(wide, wide, cnf.kernel, stride, groups=wide, dilation=cnf.dilation),
            *([se_layer(wide, _make_divisible(wide // 4, 8))] if cnf.use_se else []),
            conv(wide, cnf.out_channels, 1, activation_layer=None),
        )
        self.out_channels = cnf.out_channels
        self.use_res_connect = cnf.stride == 1 and cnf.input_channels == cnf.out_channels

    def forward(self, input: Tensor) -> Tensor:
        y: Tensor = self.block(input)
        return y + input if self.use_res_connect else y


class MobileNetV3(nn.Module):
    """A block for each setting, and a classifier whose hidden layer is `last_channel` wide."""

    def __init__(
        self,
        inverted_residual_setting: Sequence[InvertedResidualConfig],
        last_channel: int,
        num_classes: int = 1000,
        block: Layer | None = None,
        norm_layer: Layer | None = None,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        if not (settings := inverted_residual_setting):
            raise ValueError("MobileNetV3: expected the settings of some blocks, but got none")
        norm = norm_layer or partial(nn.BatchNorm2d, eps=0.001, momentum=0.01)
        conv = partial(Conv2dNormActivation, norm_layer=norm, activation_layer=nn.Hardswish)
        channels = settings[-1].out_channels
        self.features = nn.Sequential(
            conv(3, settings[0].input_channels, 3, 2),
            *((block or InvertedResidual)(setting, norm) for setting in settings),
            conv(channels, 6 * channels, 1),
        )
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(
            nn.Linear(6 * channels, last_channel),
            nn.Hardswish(True),
            nn.Dropout(dropout, True),
            nn.Linear(last_channel, num_classes),
        )
        initialise(self, kaiming_by_outputs, small_normal)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.avgpool(self.features(x)).flatten(1))
        return logits


def _from_table(
    rows: list[_Row],
    hidden: int,
    *,
    width_mult: float = 1.0,
    reduced_tail: bool = False,
    dilated: bool = False,
    **options: Any,
) -> MobileNetV3:
    """For detection and segmentation, the last blocks can have half the channels, and dilate."""
    settings, inputs, tail = [], 16, len(rows) - _TAIL_BLOCKS
    divisor = 2 if reduced_tail else 1
    for place, (kernel, wide, outputs, use_se, activation, stride) in enumerate(rows):
        wide //= divisor if place > tail else 1
        outputs //= divisor if place >= tail else 1
        dilation = 2 if dilated and place >= tail else 1
        shape = inputs, kernel, wide, outputs
        settings.append(
            InvertedResidualConfig(*shape, use_se, activation, stride, dilation, width_mult)
        )
        inputs = outputs
    last_channel = InvertedResidualConfig.adjust_channels(hidden // divisor, width_mult)
    return MobileNetV3(settings, last_channel, **options)


class MobileNet_V3_Large_Weights(WeightsEnum):
    """The published weights of `mobilenet_v3_large`."""

    IMAGENET1K_V1 = imagenet("mobilenet_v3_large-8738ca79")
    IMAGENET1K_V2 = imagenet("mobilenet_v3_large-5c1a4163", 232)
    DEFAULT = IMAGENET1K_V2


class MobileNet_V3_Small_Weights(WeightsEnum):
    """The published weights of `mobilenet_v3_small`."""

    IMAGENET1K_V1 = imagenet("mobilenet_v3_small-047dcff4")
    DEFAULT = IMAGENET1K_V1


mobilenet_v3_large = builder(
    "mobilenet_v3_large", MobileNet_V3_Large_Weights, partial(_from_table, _LARGE, 1280)
)
mobilenet_v3_small = builder(
    "mobilenet_v3_small", MobileNet_V3_Small_Weights, partial(_from_table, _SMALL, 1024)
)
