"""Residual networks. A bottleneck strides in its 3 x 3 convolution, which is known as V1.5."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from plait import Tensor, nn
from plait.vision.models._api import WeightsEnum, builder
from plait.vision.models._imagenet import imagenet

__all__ = [
    "BasicBlock",
    "Bottleneck",
    "ResNeXt50_32X4D_Weights",
    "ResNeXt101_32X8D_Weights",
    "ResNeXt101_64X4D_Weights",
    "ResNet",
    "ResNet18_Weights",
    "ResNet34_Weights",
    "ResNet50_Weights",
    "ResNet101_Weights",
    "ResNet152_Weights",
    "Wide_ResNet50_2_Weights",
    "Wide_ResNet101_2_Weights",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
    "resnext50_32x4d",
    "resnext101_32x8d",
    "resnext101_64x4d",
    "wide_resnet50_2",
    "wide_resnet101_2",
]

_Norm = Callable[[int], nn.Module]


def conv3x3(
    in_planes: int, out_planes: int, stride: int = 1, groups: int = 1, dilation: int = 1
) -> nn.Conv2d:
    """Has no bias, and is padded so that only `stride` changes the size."""
    return nn.Conv2d(in_planes, out_planes, 3, stride, dilation, dilation, groups, bias=False)


def conv1x1(in_planes: int, out_planes: int, stride: int = 1) -> nn.Conv2d:
    """Has no bias."""
    return nn.Conv2d(in_planes, out_planes, 1, stride, bias=False)


class BasicBlock(nn.Module):
    """Adds two 3 x 3 convolutions of its input to that input, or to `downsample` of it."""

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: _Norm | None = None,
    ) -> None:
        super().__init__()
        if (groups, base_width) != (1, 64):
            raise ValueError(
                "BasicBlock: expected groups=1 and base_width=64, but got "
                f"{groups} and {base_width}"
            )
        if dilation > 1:
            raise NotImplementedError(f"BasicBlock: expected dilation=1, but got {dilation}")
        norm = norm_layer or nn.BatchNorm2d
        self.conv1, self.bn1 = conv3x3(inplanes, planes, stride), norm(planes)
        self.relu = nn.ReLU(inplace=True)
        self.conv2, self.bn2 = conv3x3(planes, planes), norm(planes)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        y = self.relu(self.bn1(self.conv1(x)))
        return _join(self, x, self.bn2(self.conv2(y)))


class Bottleneck(nn.Module):
    """A residual block that narrows, convolves by 3 x 3, and widens to 4 * `planes` channels."""

    expansion = 4

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: _Norm | None = None,
    ) -> None:
        super().__init__()
        norm = norm_layer or nn.BatchNorm2d
        narrow, wide = planes * base_width // 64 * groups, planes * self.expansion
        self.conv1, self.bn1 = conv1x1(inplanes, narrow), norm(narrow)
        self.conv2, self.bn2 = conv3x3(narrow, narrow, stride, groups, dilation), norm(narrow)
        self.conv3, self.bn3 = conv1x1(narrow, wide), norm(wide)
        self.relu = nn.ReLU(inplace=True)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        y = self.relu(self.bn1(self.conv1(x)))
        y = self.relu(self.bn2(self.conv2(y)))
        return _join(self, x, self.bn3(self.conv3(y)))


def _join(block: BasicBlock | Bottleneck, x: Tensor, residual: Tensor) -> Tensor:
    residual += x if block.downsample is None else block.downsample(x)
    result: Tensor = block.relu(residual)
    return result


_Block = type[BasicBlock] | type[Bottleneck]


class ResNet(nn.Module):
    """Four stages of `layers[i]` blocks each, between a 7 x 7 stem and a linear classifier.

    `zero_init_residual` makes each block start as its shortcut. `replace_stride_with_dilation`
    says for each of the last three stages whether it keeps the resolution.
    """

    def __init__(
        self,
        block: _Block,
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: _Norm | None = None,
    ) -> None:
        super().__init__()
        dilate = replace_stride_with_dilation or (False, False, False)
        if len(layers) != 4 or len(dilate) != 3:
            raise ValueError(
                "ResNet: expected 4 layers and 3 values of replace_stride_with_dilation, but got "
                f"{len(layers)} and {len(dilate)}"
            )
        self._norm_layer = norm_layer or nn.BatchNorm2d
        self.groups, self.base_width = groups, width_per_group
        self.inplanes, self.dilation = 64, 1

        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), self._norm_layer(64)
        self.relu, self.maxpool = nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)
        self.layer1 = self._make_layer(block, 64, layers[0])
        self.layer2 = self._make_layer(block, 128, layers[1], 2, dilate[0])
        self.layer3 = self._make_layer(block, 256, layers[2], 2, dilate[1])
        self.layer4 = self._make_layer(block, 512, layers[3], 2, dilate[2])
        self.avgpool, self.fc = nn.AdaptiveAvgPool2d((1, 1)), nn.Linear(self.inplanes, num_classes)

        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
            elif zero_init_residual and isinstance(module, BasicBlock | Bottleneck):
                last = module.bn3 if isinstance(module, Bottleneck) else module.bn2
                if last.weight is not None:
                    nn.init.zeros_(last.weight)

    def _make_layer(
        self, block: _Block, planes: int, blocks: int, stride: int = 1, dilate: bool = False
    ) -> nn.Sequential:
        """The next stage. Subclasses written for torchvision call this by name."""
        inputs, first_dilation, norm = self.inplanes, self.dilation, self._norm_layer
        outputs = self.inplanes = planes * block.expansion
        if dilate:
            self.dilation, stride = self.dilation * stride, 1
        shortcut = None
        if (stride, inputs) != (1, outputs):
            shortcut = nn.Sequential(conv1x1(inputs, outputs, stride), norm(outputs))
        width = self.groups, self.base_width
        return nn.Sequential(
            block(inputs, planes, stride, shortcut, *width, first_dilation, norm),
            *(
                block(outputs, planes, 1, None, *width, self.dilation, norm)
                for _ in range(blocks - 1)
            ),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        logits: Tensor = self.fc(self.avgpool(x).flatten(1))
        return logits


def _bottlenecks(third_depth: int, **options: Any) -> Callable[..., ResNet]:
    return partial(ResNet, Bottleneck, (3, 4, third_depth, 3), **options)


class ResNet18_Weights(WeightsEnum):
    """The published weights of `resnet18`."""

    IMAGENET1K_V1 = imagenet("resnet18-f37072fd")
    DEFAULT = IMAGENET1K_V1


class ResNet34_Weights(WeightsEnum):
    """The published weights of `resnet34`."""

    IMAGENET1K_V1 = imagenet("resnet34-b627a593")
    DEFAULT = IMAGENET1K_V1


class ResNet50_Weights(WeightsEnum):
    """The published weights of `resnet50`."""

    IMAGENET1K_V1 = imagenet("resnet50-0676ba61")
    IMAGENET1K_V2 = imagenet("resnet50-11ad3fa6", 232)
    DEFAULT = IMAGENET1K_V2


class ResNet101_Weights(WeightsEnum):
    """The published weights of `resnet101`."""

    IMAGENET1K_V1 = imagenet("resnet101-63fe2227")
    IMAGENET1K_V2 = imagenet("resnet101-cd907fc2", 232)
    DEFAULT = IMAGENET1K_V2


class ResNet152_Weights(WeightsEnum):
    """The published weights of `resnet152`."""

    IMAGENET1K_V1 = imagenet("resnet152-394f9c45")
    IMAGENET1K_V2 = imagenet("resnet152-f82ba261", 232)
    DEFAULT = IMAGENET1K_V2


class ResNeXt50_32X4D_Weights(WeightsEnum):
    """The published weights of `resnext50_32x4d`."""

    IMAGENET1K_V1 = imagenet("resnext50_32x4d-7cdf4587")
    IMAGENET1K_V2 = imagenet("resnext50_32x4d-1a0047aa", 232)
    DEFAULT = IMAGENET1K_V2


class ResNeXt101_32X8D_Weights(WeightsEnum):
    """The published weights of `resnext101_32x8d`."""

    IMAGENET1K_V1 = imagenet("resnext101_32x8d-8ba56ff5")
    IMAGENET1K_V2 = imagenet("resnext101_32x8d-110c445d", 232)
    DEFAULT = IMAGENET1K_V2


class ResNeXt101_64X4D_Weights(WeightsEnum):
    """The published weights of `resnext101_64x4d`."""

    IMAGENET1K_V1 = imagenet("resnext101_64x4d-173b62eb", 232)
    DEFAULT = IMAGENET1K_V1


class Wide_ResNet50_2_Weights(WeightsEnum):
    """The published weights of `wide_resnet50_2`."""

    IMAGENET1K_V1 = imagenet("wide_resnet50_2-95faca4d")
    IMAGENET1K_V2 = imagenet("wide_resnet50_2-9ba9bcbe", 232)
    DEFAULT = IMAGENET1K_V2


class Wide_ResNet101_2_Weights(WeightsEnum):
    """The published weights of `wide_resnet101_2`."""

    IMAGENET1K_V1 = imagenet("wide_resnet101_2-32ee1156")
    IMAGENET1K_V2 = imagenet("wide_resnet101_2-d733dc28", 232)
    DEFAULT = IMAGENET1K_V2


resnet18 = builder("resnet18", ResNet18_Weights, partial(ResNet, BasicBlock, (2, 2, 2, 2)))
resnet34 = builder("resnet34", ResNet34_Weights, partial(ResNet, BasicBlock, (3, 4, 6, 3)))
resnet50 = builder("resnet50", ResNet50_Weights, _bottlenecks(6))
resnet101 = builder("resnet101", ResNet101_Weights, _bottlenecks(23))
resnet152 = builder("resnet152", ResNet152_Weights, partial(ResNet, Bottleneck, (3, 8, 36, 3)))
resnext50_32x4d = builder(
    "resnext50_32x4d", ResNeXt50_32X4D_Weights, _bottlenecks(6, groups=32, width_per_group=4)
)
resnext101_32x8d = builder(
    "resnext101_32x8d", ResNeXt101_32X8D_Weights, _bottlenecks(23, groups=32, width_per_group=8)
)
resnext101_64x4d = builder(
    "resnext101_64x4d", ResNeXt101_64X4D_Weights, _bottlenecks(23, groups=64, width_per_group=4)
)
wide_resnet50_2 = builder(
    "wide_resnet50_2", Wide_ResNet50_2_Weights, _bottlenecks(6, width_per_group=128)
)
wide_resnet101_2 = builder(
    "wide_resnet101_2", Wide_ResNet101_2_Weights, _bottlenecks(23, width_per_group=128)
)
