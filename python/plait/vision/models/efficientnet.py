"""EfficientNet (arXiv:1905.11946) and its second version (arXiv:2104.00298)."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial

from plait import Tensor, nn
from plait.vision.models._api import WeightsEnum, builder
from plait.vision.models._imagenet import imagenet
from plait.vision.models._utils import _make_divisible, check_stride, initialise, kaiming_by_outputs
from plait.vision.ops import StochasticDepth
from plait.vision.ops.misc import Conv2dNormActivation, Layer, SqueezeExcitation

__all__ = [
    "EfficientNet",
    "EfficientNet_B0_Weights",
    "EfficientNet_B1_Weights",
    "EfficientNet_B2_Weights",
    "EfficientNet_B3_Weights",
    "EfficientNet_B4_Weights",
    "EfficientNet_B5_Weights",
    "EfficientNet_B6_Weights",
    "EfficientNet_B7_Weights",
    "EfficientNet_V2_L_Weights",
    "EfficientNet_V2_M_Weights",
    "EfficientNet_V2_S_Weights",
    "efficientnet_b0",
    "efficientnet_b1",
    "efficientnet_b2",
    "efficientnet_b3",
    "efficientnet_b4",
    "efficientnet_b5",
    "efficientnet_b6",
    "efficientnet_b7",
    "efficientnet_v2_l",
    "efficientnet_v2_m",
    "efficientnet_v2_s",
]


class MBConvConfig:
    """A stage of `num_layers` blocks, of which the first strides and changes the channels."""

    def __init__(
        self,
        expand_ratio: float,
        kernel: int,
        stride: int,
        input_channels: int,
        out_channels: int,
        num_layers: int,
        width_mult: float = 1.0,
        depth_mult: float = 1.0,
        block: Layer | None = None,
    ) -> None:
        self.expand_ratio, self.kernel, self.stride = expand_ratio, kernel, stride
        self.input_channels = self.adjust_channels(input_channels, width_mult)
        self.out_channels = self.adjust_channels(out_channels, width_mult)
        self.num_layers, self.block = math.ceil(num_layers * depth_mult), block or MBConv

    @staticmethod
    def adjust_channels(channels: int, width_mult: float, min_value: int | None = None) -> int:
        """Scaled, and rounded to a multiple of 8."""
        return _make_divisible(channels * width_mult, 8, min_value)


class FusedMBConvConfig(MBConvConfig):
    """A stage of `FusedMBConv` blocks. Its channels are not rounded."""

    def __init__(
        self,
        expand_ratio: float,
        kernel: int,
        stride: int,
        input_channels: int,
        out_channels: int,
        num_layers: int,
        block: Layer | None = None,
    ) -> None:
        shape = expand_ratio, kernel, stride, input_channels, out_channels, num_layers
        super().__init__(*shape, block=block or FusedMBConv)
        self.input_channels, self.out_channels = input_channels, out_channels


class _Block(nn.Module):
    def __init__(self, cnf: MBConvConfig, drop: float, *layers: nn.Module) -> None:
        super().__init__()
        check_stride(self, cnf.stride)
        self.block, self.stochastic_depth = nn.Sequential(*layers), StochasticDepth(drop, "row")
        self.out_channels = cnf.out_channels
        self.use_res_connect = cnf.stride == 1 and cnf.input_channels == cnf.out_channels

    def forward(self, input: Tensor) -> Tensor:
        y: Tensor = self.block(input)
        return input + self.stochastic_depth(y) if self.use_res_connect else y


def _convolutions(norm: Layer) -> Layer:
    return partial(Conv2dNormActivation, norm_layer=norm, activation_layer=nn.SiLU)


class MBConv(_Block):
    """Widens, convolves each channel alone, squeezes and excites, and narrows."""

    def __init__(
        self,
        cnf: MBConvConfig,
        stochastic_depth_prob: float,
        norm_layer: Layer,
        se_layer: Layer = SqueezeExcitation,
    ) -> None:
        conv, inputs = _convolutions(norm_layer), cnf.input_channels
        wide = cnf.adjust_channels(inputs, cnf.expand_ratio)
        super().__init__(
            cnf,
            stochastic_depth_prob,
            *([] if wide == inputs else [conv(inputs, wide, 1)]),
            conv(wide, wide, cnf.kernel, cnf.stride, groups=wide),
            se_layer(wide, max(inputs // 4, 1), activation=partial(nn.SiLU, inplace=True)),
            conv(wide, cnf.out_channels, 1, activation_layer=None),
        )


class FusedMBConv(_Block):
    """Widens by a full convolution, and narrows again if it did widen."""

    def __init__(self, cnf: MBConvConfig, stochastic_depth_prob: float, norm_layer: Layer) -> None:
        conv, inputs = _convolutions(norm_layer), cnf.input_channels
        wide = cnf.adjust_channels(inputs, cnf.expand_ratio)
        layers = [
            conv(inputs, cnf.out_channels if wide == inputs else wide, cnf.kernel, cnf.stride)
        ]
        if wide != inputs:
            layers.append(conv(wide, cnf.out_channels, 1, activation_layer=None))
        super().__init__(cnf, stochastic_depth_prob, *layers)


def _uniform_by_outputs(weight: Tensor) -> None:
    bound = len(weight) ** -0.5
    nn.init.uniform_(weight, -bound, bound)


class EfficientNet(nn.Module):
    """A stage for each setting. The chance to drop a block rises to `stochastic_depth_prob`."""

    def __init__(
        self,
        inverted_residual_setting: Sequence[MBConvConfig],
        dropout: float,
        stochastic_depth_prob: float = 0.2,
        num_classes: int = 1000,
        norm_layer: Layer | None = None,
        last_channel: int | None = None,
    ) -> None:
        super().__init__()
        if not (stages := inverted_residual_setting):
            raise ValueError("EfficientNet: expected the settings of some stages, but got none")
        norm = norm_layer or nn.BatchNorm2d
        conv, depth = _convolutions(norm), sum(stage.num_layers for stage in stages)
        drops = (stochastic_depth_prob * place / depth for place in range(depth))
        self.features = nn.Sequential(conv(3, stages[0].input_channels, 3, 2))
        for first in stages:
            later = copy.copy(first)
            later.input_channels, later.stride = first.out_channels, 1
            settings = (later if place else first for place in range(first.num_layers))
            self.features.append(nn.Sequential(*(s.block(s, next(drops), norm) for s in settings)))
        channels = last_channel or 4 * stages[-1].out_channels
        self.features.append(conv(stages[-1].out_channels, channels, 1))
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(nn.Dropout(dropout, True), nn.Linear(channels, num_classes))
        initialise(self, kaiming_by_outputs, _uniform_by_outputs)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.avgpool(self.features(x)).flatten(1))
        return logits


def _first_version(
    width: float, depth: float, dropout: float, slow_norm: bool = False
) -> Callable[..., EfficientNet]:
    """The baseline B0, scaled. The largest were trained with TensorFlow's settings of the norm."""
    table = (
        (1, 3, 1, 32, 16, 1),
        (6, 3, 2, 16, 24, 2),
        (6, 5, 2, 24, 40, 2),
        (6, 3, 2, 40, 80, 3),
        (6, 5, 1, 80, 112, 3),
        (6, 5, 2, 112, 192, 4),
        (6, 3, 1, 192, 320, 1),
    )
    norm = partial(nn.BatchNorm2d, eps=0.001, momentum=0.01) if slow_norm else None
    stages = [MBConvConfig(*row, width, depth) for row in table]
    return partial(EfficientNet, stages, dropout=dropout, norm_layer=norm)


def _second_version(
    widths: Sequence[int], depths: Sequence[int], dropout: float
) -> Callable[..., EfficientNet]:
    """The first three stages are fused."""
    expansions, strides = (1, 4, 4, 4, 6, 6, 6), (1, 2, 2, 2, 1, 2, 1)
    stages = [
        (FusedMBConvConfig if i < 3 else MBConvConfig)(
            expansions[i], 3, strides[i], widths[max(i - 1, 0)], widths[i], depth
        )
        for i, depth in enumerate(depths)
    ]
    norm = partial(nn.BatchNorm2d, eps=0.001)
    return partial(EfficientNet, stages, dropout=dropout, norm_layer=norm, last_channel=1280)


class EfficientNet_B0_Weights(WeightsEnum):
    """The published weights of `efficientnet_b0`."""

    IMAGENET1K_V1 = imagenet("efficientnet_b0_rwightman-7f5810bc", 256, 224, "bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_B1_Weights(WeightsEnum):
    """The published weights of `efficientnet_b1`."""

    IMAGENET1K_V1 = imagenet("efficientnet_b1_rwightman-bac287d4", 256, 240, "bicubic")
    IMAGENET1K_V2 = imagenet("efficientnet_b1-c27df63c", 255, 240)
    DEFAULT = IMAGENET1K_V2


class EfficientNet_B2_Weights(WeightsEnum):
    """The published weights of `efficientnet_b2`."""

    IMAGENET1K_V1 = imagenet("efficientnet_b2_rwightman-c35c1473", 288, 288, "bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_B3_Weights(WeightsEnum):
    """The published weights of `efficientnet_b3`."""

    IMAGENET1K_V1 = imagenet("efficientnet_b3_rwightman-b3899882", 320, 300, "bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_B4_Weights(WeightsEnum):
    """The published weights of `efficientnet_b4`."""

    IMAGENET1K_V1 = imagenet("efficientnet_b4_rwightman-23ab8bcd", 384, 380, "bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_B5_Weights(WeightsEnum):
    """The published weights of `efficientnet_b5`."""

    IMAGENET1K_V1 = imagenet("efficientnet_b5_lukemelas-1a07897c", 456, 456, "bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_B6_Weights(WeightsEnum):
    """The published weights of `efficientnet_b6`."""

    IMAGENET1K_V1 = imagenet("efficientnet_b6_lukemelas-24a108a5", 528, 528, "bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_B7_Weights(WeightsEnum):
    """The published weights of `efficientnet_b7`."""

    IMAGENET1K_V1 = imagenet("efficientnet_b7_lukemelas-c5b4e57e", 600, 600, "bicubic")
    DEFAULT = IMAGENET1K_V1


class EfficientNet_V2_S_Weights(WeightsEnum):
    """The published weights of `efficientnet_v2_s`."""

    IMAGENET1K_V1 = imagenet("efficientnet_v2_s-dd5fe13b", 384, 384, min_size=33)
    DEFAULT = IMAGENET1K_V1


class EfficientNet_V2_M_Weights(WeightsEnum):
    """The published weights of `efficientnet_v2_m`."""

    IMAGENET1K_V1 = imagenet("efficientnet_v2_m-dc08266a", 480, 480, min_size=33)
    DEFAULT = IMAGENET1K_V1


class EfficientNet_V2_L_Weights(WeightsEnum):
    """The published weights of `efficientnet_v2_l`."""

    IMAGENET1K_V1 = imagenet(
        "efficientnet_v2_l-59c71312",
        480,
        480,
        "bicubic",
        min_size=33,
        mean=(0.5,) * 3,
        std=(0.5,) * 3,
    )
    DEFAULT = IMAGENET1K_V1


efficientnet_b0 = builder("efficientnet_b0", EfficientNet_B0_Weights, _first_version(1.0, 1.0, 0.2))
efficientnet_b1 = builder("efficientnet_b1", EfficientNet_B1_Weights, _first_version(1.0, 1.1, 0.2))
efficientnet_b2 = builder("efficientnet_b2", EfficientNet_B2_Weights, _first_version(1.1, 1.2, 0.3))
efficientnet_b3 = builder("efficientnet_b3", EfficientNet_B3_Weights, _first_version(1.2, 1.4, 0.3))
efficientnet_b4 = builder("efficientnet_b4", EfficientNet_B4_Weights, _first_version(1.4, 1.8, 0.4))
efficientnet_b5 = builder(
    "efficientnet_b5", EfficientNet_B5_Weights, _first_version(1.6, 2.2, 0.4, slow_norm=True)
)
efficientnet_b6 = builder(
    "efficientnet_b6", EfficientNet_B6_Weights, _first_version(1.8, 2.6, 0.5, slow_norm=True)
)
efficientnet_b7 = builder(
    "efficientnet_b7", EfficientNet_B7_Weights, _first_version(2.0, 3.1, 0.5, slow_norm=True)
)
efficientnet_v2_s = builder(
    "efficientnet_v2_s",
    EfficientNet_V2_S_Weights,
    _second_version((24, 48, 64, 128, 160, 256), (2, 4, 4, 6, 9, 15), 0.2),
)
efficientnet_v2_m = builder(
    "efficientnet_v2_m",
    EfficientNet_V2_M_Weights,
    _second_version((24, 48, 80, 160, 176, 304, 512), (3, 5, 5, 7, 14, 18, 5), 0.3),
)
efficientnet_v2_l = builder(
    "efficientnet_v2_l",
    EfficientNet_V2_L_Weights,
    _second_version((32, 64, 96, 192, 224, 384, 640), (4, 7, 7, 10, 19, 25, 7), 0.4),
)
