"""ConvNeXt (arXiv:2201.03545)."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial

import plait
from plait import Tensor, nn
from plait.vision.models._api import WeightsEnum, builder
from plait.vision.models._imagenet import imagenet
from plait.vision.models._utils import initialise
from plait.vision.ops import StochasticDepth
from plait.vision.ops.misc import Conv2dNormActivation, Layer, Permute

__all__ = [
    "ConvNeXt",
    "ConvNeXt_Base_Weights",
    "ConvNeXt_Large_Weights",
    "ConvNeXt_Small_Weights",
    "ConvNeXt_Tiny_Weights",
    "convnext_base",
    "convnext_large",
    "convnext_small",
    "convnext_tiny",
]


class LayerNorm2d(nn.LayerNorm):
    """Normalizes the channels at each pixel of (N, C, H, W)."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class CNBlock(nn.Module):
    """Adds to its input a 7 x 7 convolution of each channel, followed by an MLP at each pixel."""

    def __init__(
        self,
        dim: int,
        layer_scale: float,
        stochastic_depth_prob: float,
        norm_layer: Layer | None = None,
    ) -> None:
        super().__init__()
        self.block = nn.Sequential(
            nn.Conv2d(dim, dim, 7, padding=3, groups=dim),
            Permute([0, 2, 3, 1]),
            nn.LayerNorm(dim, eps=1e-6) if norm_layer is None else norm_layer(dim),
            nn.Linear(dim, 4 * dim),
            nn.GELU(),
            nn.Linear(4 * dim, dim),
            Permute([0, 3, 1, 2]),
        )
        self.layer_scale = nn.Parameter(plait.full((dim, 1, 1), float(layer_scale)))
        self.stochastic_depth = StochasticDepth(stochastic_depth_prob, "row")

    def forward(self, input: Tensor) -> Tensor:
        residual: Tensor = self.stochastic_depth(self.block(input) * self.layer_scale)
        return residual + input


@dataclasses.dataclass
class CNBlockConfig:
    """A stage of `num_layers` blocks. Unless `out_channels` is None, it then halves the size."""

    input_channels: int
    out_channels: int | None
    num_layers: int


class ConvNeXt(nn.Module):
    """A stage for each setting. The chance to drop a block rises to `stochastic_depth_prob`."""

    def __init__(
        self,
        block_setting: Sequence[CNBlockConfig],
        stochastic_depth_prob: float = 0.0,
        layer_scale: float = 1e-6,
        num_classes: int = 1000,
        block: Layer | None = None,
        norm_layer: Layer | None = None,
    ) -> None:
        super().__init__()
        if not block_setting:
            raise ValueError("ConvNeXt: expected the settings of some stages, but got none")
        block, norm = block or CNBlock, norm_layer or partial(LayerNorm2d, eps=1e-6)
        depth = sum(stage.num_layers for stage in block_setting)
        drops = (stochastic_depth_prob * place / max(depth - 1, 1) for place in range(depth))
        channels = block_setting[0].input_channels
        self.features = nn.Sequential(
            Conv2dNormActivation(3, channels, 4, 4, 0, 1, norm, activation_layer=None, bias=True)
        )
        for stage in block_setting:
            channels = stage.input_channels
            blocks = (block(channels, layer_scale, next(drops)) for _ in range(stage.num_layers))
            self.features.append(nn.Sequential(*blocks))
            if stage.out_channels is not None:
                halving = nn.Conv2d(channels, stage.out_channels, 2, 2)
                self.features.append(nn.Sequential(norm(channels), halving))
                channels = stage.out_channels
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(
            norm(channels), nn.Flatten(), nn.Linear(channels, num_classes)
        )
        normal = partial(nn.init.trunc_normal_, std=0.02)
        initialise(self, normal, normal)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.avgpool(self.features(x)))
        return logits


def _convnext(width: int, third_depth: int, drop: float) -> Callable[..., ConvNeXt]:
    stages = [
        CNBlockConfig(width * 2**i, width * 2 ** (i + 1) if i < 3 else None, depth)
        for i, depth in enumerate((3, 3, third_depth, 3))
    ]
    return partial(ConvNeXt, stages, stochastic_depth_prob=drop)


class ConvNeXt_Tiny_Weights(WeightsEnum):
    """The published weights of `convnext_tiny`."""

    IMAGENET1K_V1 = imagenet("convnext_tiny-983f1562", 236, min_size=32)
    DEFAULT = IMAGENET1K_V1


class ConvNeXt_Small_Weights(WeightsEnum):
    """The published weights of `convnext_small`."""

    IMAGENET1K_V1 = imagenet("convnext_small-0c510722", 230, min_size=32)
    DEFAULT = IMAGENET1K_V1


class ConvNeXt_Base_Weights(WeightsEnum):
    """The published weights of `convnext_base`."""

    IMAGENET1K_V1 = imagenet("convnext_base-6075fbad", 232, min_size=32)
    DEFAULT = IMAGENET1K_V1


class ConvNeXt_Large_Weights(WeightsEnum):
    """The published weights of `convnext_large`."""

    IMAGENET1K_V1 = imagenet("convnext_large-ea097f82", 232, min_size=32)
    DEFAULT = IMAGENET1K_V1


convnext_tiny = builder("convnext_tiny", ConvNeXt_Tiny_Weights, _convnext(96, 9, 0.1))
convnext_small = builder("convnext_small", ConvNeXt_Small_Weights, _convnext(96, 27, 0.4))
convnext_base = builder("convnext_base", ConvNeXt_Base_Weights, _convnext(128, 27, 0.5))
convnext_large = builder("convnext_large", ConvNeXt_Large_Weights, _convnext(192, 27, 0.5))
