"""The Vision Transformer (arXiv:2010.11929)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import plait
from plait import Tensor, nn
from plait.vision.models._api import Builder, Weights, WeightsEnum, builder
from plait.vision.models._imagenet import imagenet
from plait.vision.models._utils import Initializer, initialise, kaiming_by_outputs
from plait.vision.ops.misc import MLP, Conv2dNormActivation, Layer

__all__ = [
    "ViT_B_16_Weights",
    "ViT_B_32_Weights",
    "ViT_H_14_Weights",
    "ViT_L_16_Weights",
    "ViT_L_32_Weights",
    "VisionTransformer",
    "vit_b_16",
    "vit_b_32",
    "vit_h_14",
    "vit_l_16",
    "vit_l_32",
]

_LayerNorm = partial(nn.LayerNorm, eps=1e-6)


class ConvStemConfig(NamedTuple):
    """One of the convolutions that may stand in for the cutting of patches (arXiv:2106.14881)."""

    out_channels: int
    kernel_size: int
    stride: int
    norm_layer: Layer = nn.BatchNorm2d
    activation_layer: Layer = nn.ReLU


class MLPBlock(MLP):
    """Two linear layers with a GELU between."""

    def __init__(self, in_dim: int, mlp_dim: int, dropout: float) -> None:
        super().__init__(in_dim, [mlp_dim, in_dim], activation_layer=nn.GELU, dropout=dropout)
        for layer in self:
            if isinstance(layer, nn.Linear) and layer.bias is not None:
                nn.init.xavier_uniform_(layer.weight)
                nn.init.normal_(layer.bias, std=1e-6)

    def _load_from_state_dict(
        self, state_dict: Any, prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        # The published files are from a time when these two layers had names.
        for old, new in (("linear_1", "0"), ("linear_2", "3")):
            for part in ("weight", "bias"):
                if f"{prefix}{old}.{part}" in state_dict:
                    state_dict[f"{prefix}{new}.{part}"] = state_dict.pop(f"{prefix}{old}.{part}")
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class EncoderBlock(nn.Module):
    """Adds attention, and then an MLP, to tokens (N, L, hidden_dim). Each reads them normalized."""

    def __init__(
        self,
        num_heads: int,
        hidden_dim: int,
        mlp_dim: int,
        dropout: float,
        attention_dropout: float,
        norm_layer: Layer = _LayerNorm,
    ) -> None:
        super().__init__()
        self.num_heads, self.ln_1 = num_heads, norm_layer(hidden_dim)
        self.self_attention = nn.MultiheadAttention(
            hidden_dim, num_heads, attention_dropout, batch_first=True
        )
        self.dropout = nn.Dropout(dropout)
        self.ln_2, self.mlp = norm_layer(hidden_dim), MLPBlock(hidden_dim, mlp_dim, dropout)

    def forward(self, input: Tensor) -> Tensor:
        normal = self.ln_1(input)
        x = input + self.dropout(self.self_attention(normal, normal, normal, need_weights=False)[0])
        result: Tensor = x + self.mlp(self.ln_2(x))
        return result


class Encoder(nn.Module):
    """Adds learned positions to `seq_length` tokens, and runs `num_layers` blocks and a norm."""

    def __init__(
        self,
        seq_length: int,
        num_layers: int,
        num_heads: int,
        hidden_dim: int,
        mlp_dim: int,
        dropout: float,
        attention_dropout: float,
        norm_layer: Layer = _LayerNorm,
    ) -> None:
        super().__init__()
        self.pos_embedding = nn.Parameter(plait.randn(1, seq_length, hidden_dim) * 0.02)
        self.dropout, self.layers = nn.Dropout(dropout), nn.Sequential()
        settings = num_heads, hidden_dim, mlp_dim, dropout, attention_dropout, norm_layer
        for place in range(num_layers):
            self.layers.add_module(f"encoder_layer_{place}", EncoderBlock(*settings))
        self.ln = norm_layer(hidden_dim)

    def forward(self, input: Tensor) -> Tensor:
        tokens: Tensor = self.ln(self.layers(self.dropout(input + self.pos_embedding)))
        return tokens


def _with(initializer: Initializer, layer: nn.Module) -> nn.Module:
    initialise(layer, initializer, initializer)
    return layer


def _by_inputs(weight: Tensor) -> None:
    nn.init.trunc_normal_(weight, std=weight[0].numel() ** -0.5)


def _convolutional_stem(configs: Sequence[ConvStemConfig], hidden_dim: int) -> nn.Sequential:
    stem, channels = nn.Sequential(), 3
    for place, (outputs, size, stride, norm, activation) in enumerate(configs):
        layer = Conv2dNormActivation(channels, outputs, size, stride, None, 1, norm, activation)
        stem.add_module(f"conv_bn_relu_{place}", layer)
        channels = outputs
    stem.add_module("conv_last", _with(kaiming_by_outputs, nn.Conv2d(channels, hidden_dim, 1)))
    return stem


class VisionTransformer(nn.Module):
    """Classifies square images of `image_size` by a token that attends to their patches.

    `representation_size` puts a hidden layer before the last, which starts as zeros.
    """

    def __init__(
        self,
        image_size: int,
        patch_size: int,
        num_layers: int,
        num_heads: int,
        hidden_dim: int,
        mlp_dim: int,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        num_classes: int = 1000,
        representation_size: int | None = None,
        norm_layer: Layer = _LayerNorm,
        conv_stem_configs: Sequence[ConvStemConfig] | None = None,
    ) -> None:
        super().__init__()
        if image_size % patch_size:
            raise ValueError(
                f"VisionTransformer: expected an image_size that is a multiple of {patch_size}, "
                f"but got {image_size}"
            )
        self.image_size, self.patch_size = image_size, patch_size
        self.hidden_dim, self.mlp_dim, self.num_classes = hidden_dim, mlp_dim, num_classes
        self.dropout, self.attention_dropout = dropout, attention_dropout
        self.representation_size, self.norm_layer = representation_size, norm_layer
        self.seq_length = 1 + (image_size // patch_size) ** 2

        self.conv_proj: nn.Module = (
            _with(_by_inputs, nn.Conv2d(3, hidden_dim, patch_size, patch_size))
            if conv_stem_configs is None
            else _convolutional_stem(conv_stem_configs, hidden_dim)
        )
        self.class_token = nn.Parameter(plait.zeros(1, 1, hidden_dim))
        sizes = self.seq_length, num_layers, num_heads, hidden_dim, mlp_dim
        self.encoder = Encoder(*sizes, dropout, attention_dropout, norm_layer)
        self.heads = nn.Sequential()
        if representation_size is not None:
            hidden = _with(_by_inputs, nn.Linear(hidden_dim, representation_size))
            self.heads.add_module("pre_logits", hidden)
            self.heads.add_module("act", nn.Tanh())
        head = nn.Linear(representation_size or hidden_dim, num_classes)
        self.heads.add_module("head", _with(nn.init.zeros_, head))

    def _process_input(self, x: Tensor) -> Tensor:
        """The patches as tokens. Programs written for torchvision call this by name."""
        if x.shape[2:] != (self.image_size,) * 2:
            raise ValueError(
                f"VisionTransformer: expected images (N, 3, {self.image_size}, {self.image_size}), "
                f"but got {list(x.shape)}"
            )
        patches: Tensor = self.conv_proj(x)
        return patches.flatten(2).transpose(1, 2)

    def forward(self, x: Tensor) -> Tensor:
        patches = self._process_input(x)
        tokens = plait.cat([self.class_token.expand(len(patches), -1, -1), patches], 1)
        logits: Tensor = self.heads(self.encoder(tokens)[:, 0])
        return logits


# The layers, the heads and the width.
_SIZES = {"b": (12, 12, 768), "l": (24, 16, 1024), "h": (32, 16, 1280)}


def _vit(size: str, patch: int, published: type[WeightsEnum]) -> Builder[VisionTransformer]:
    layers, heads, width = _SIZES[size]

    def make(*, image_size: int = 224, **options: Any) -> VisionTransformer:
        return VisionTransformer(image_size, patch, layers, heads, width, 4 * width, **options)

    def needs(weights: Weights) -> dict[str, Any]:
        return {"image_size": weights.meta["min_size"][0]}

    return builder(f"vit_{size}_{patch}", published, make, needs)


class ViT_B_16_Weights(WeightsEnum):
    """The published weights of `vit_b_16`."""

    IMAGENET1K_V1 = imagenet("vit_b_16-c867db91", min_size=224)
    IMAGENET1K_SWAG_E2E_V1 = imagenet("vit_b_16_swag-9ac1b537", 384, 384, "bicubic", min_size=384)
    IMAGENET1K_SWAG_LINEAR_V1 = imagenet(
        "vit_b_16_lc_swag-4e70ced5", 224, 224, "bicubic", min_size=224
    )
    DEFAULT = IMAGENET1K_V1


class ViT_B_32_Weights(WeightsEnum):
    """The published weights of `vit_b_32`."""

    IMAGENET1K_V1 = imagenet("vit_b_32-d86f8d99", min_size=224)
    DEFAULT = IMAGENET1K_V1


class ViT_L_16_Weights(WeightsEnum):
    """The published weights of `vit_l_16`."""

    IMAGENET1K_V1 = imagenet("vit_l_16-852ce7e3", 242, min_size=224)
    IMAGENET1K_SWAG_E2E_V1 = imagenet("vit_l_16_swag-4f3808c9", 512, 512, "bicubic", min_size=512)
    IMAGENET1K_SWAG_LINEAR_V1 = imagenet(
        "vit_l_16_lc_swag-4d563306", 224, 224, "bicubic", min_size=224
    )
    DEFAULT = IMAGENET1K_V1


class ViT_L_32_Weights(WeightsEnum):
    """The published weights of `vit_l_32`."""

    IMAGENET1K_V1 = imagenet("vit_l_32-c7638314", min_size=224)
    DEFAULT = IMAGENET1K_V1


class ViT_H_14_Weights(WeightsEnum):
    """The published weights of `vit_h_14`."""

    IMAGENET1K_SWAG_E2E_V1 = imagenet("vit_h_14_swag-80465313", 518, 518, "bicubic", min_size=518)
    IMAGENET1K_SWAG_LINEAR_V1 = imagenet(
        "vit_h_14_lc_swag-c1eb923e", 224, 224, "bicubic", min_size=224
    )
    DEFAULT = IMAGENET1K_SWAG_E2E_V1


vit_b_16 = _vit("b", 16, ViT_B_16_Weights)
vit_b_32 = _vit("b", 32, ViT_B_32_Weights)
vit_l_16 = _vit("l", 16, ViT_L_16_Weights)
vit_l_32 = _vit("l", 32, ViT_L_32_Weights)
vit_h_14 = _vit("h", 14, ViT_H_14_Weights)
