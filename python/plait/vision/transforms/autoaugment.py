"""Augmentations that choose among simple changes. They take Pillow images and uint8 tensors."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable
from typing import Any, ClassVar

import plait
from plait import Tensor
from plait.vision.transforms import functional as F
from plait.vision.transforms._base import Transform, below
from plait.vision.transforms._found_policies import policies_for
from plait.vision.transforms.functional._convert import white
from plait.vision.transforms.functional._image import (
    Fill,
    Img,
    Interpolation,
    InterpolationMode,
)

__all__ = ["AugMix", "AutoAugment", "AutoAugmentPolicy", "RandAugment", "TrivialAugmentWide"]

_ENHANCEMENTS = ("Brightness", "Color", "Contrast", "Sharpness")


class _Policy(Transform):
    # What each kind of change does at full strength.
    _plait_shear: ClassVar[float]
    _plait_degrees: ClassVar[float]
    _plait_enhancement: ClassVar[float]
    _plait_lost_bits: ClassVar[int]
    # The bits that posterizing leaves at no strength.
    _plait_bits: ClassVar[int] = 8
    # The second version's functions also take floats.
    _plait_functions: ClassVar[Any] = F

    def __init__(self, bins: int, interpolation: Interpolation, fill: Fill) -> None:
        super().__init__()
        if bins < 2:
            raise ValueError(
                f"{type(self).__name__}: expected num_magnitude_bins of 2 or more, but got {bins}"
            )
        self.num_magnitude_bins = bins
        self.interpolation, self.fill = self._plait_interpolation(interpolation), fill

    def _plait_reach(self, length: int) -> float:
        """The longest move along a side of this length, in pixels."""
        raise NotImplementedError

    def _plait_augment(self, img: Img, fill: Fill) -> Img:
        raise NotImplementedError

    def forward(self, img: Img) -> Img:
        return self._plait_augment(img, self.fill)

    def _plait_changes(
        self, img: Any, fill: Fill, magnitude: int, sign: int
    ) -> dict[str, Callable[[], Any]]:
        f = self._plait_functions
        if f is F and isinstance(img, Tensor) and img.dtype != plait.uint8:
            raise TypeError(
                f"{type(self).__name__}: expected a Pillow image or a tensor of uint8, but got "
                f"{img.dtype}; put it before ToTensor"
            )
        strongest = self.num_magnitude_bins - 1
        strength = magnitude / strongest
        signed = sign * strength
        x, y = (int(signed * self._plait_reach(length)) for length in F.get_image_size(img))
        shear = math.degrees(math.atan(signed * self._plait_shear))
        factor = 1 + signed * self._plait_enhancement
        bits = self._plait_bits - round(strength * self._plait_lost_bits)
        brightest = white(img.dtype) if isinstance(img, Tensor) else 255
        mode = self.interpolation
        return {
            "Identity": lambda: img,
            "ShearX": lambda: f.affine(img, 0, (0, 0), 1, (shear, 0), mode, fill, center=(0, 0)),
            "ShearY": lambda: f.affine(img, 0, (0, 0), 1, (0, shear), mode, fill, center=(0, 0)),
            "TranslateX": lambda: f.affine(img, 0, (x, 0), 1, 0, mode, fill),
            "TranslateY": lambda: f.affine(img, 0, (0, y), 1, 0, mode, fill),
            "Rotate": lambda: f.rotate(img, signed * self._plait_degrees, mode, fill=fill),
            "Brightness": lambda: f.adjust_brightness(img, factor),
            "Color": lambda: f.adjust_saturation(img, factor),
            "Contrast": lambda: f.adjust_contrast(img, factor),
            "Sharpness": lambda: f.adjust_sharpness(img, factor),
            "Posterize": lambda: f.posterize(img, bits),
            "Solarize": lambda: f.solarize(img, brightest - brightest * magnitude / strongest),
            "AutoContrast": lambda: f.autocontrast(img),
            "Equalize": lambda: f.equalize(img),
            "Invert": lambda: f.invert(img),
        }

    def _plait_change(
        self, img: Img, fill: Fill, magnitude: int, but: tuple[str, ...] = ("Invert",)
    ) -> Img:
        """Makes any one change."""
        changes = self._plait_changes(img, fill, magnitude, sign=2 * below(2) - 1)
        names = [name for name in changes if name not in but]
        changed: Img = changes[names[below(len(names))]]()
        return changed


class AutoAugmentPolicy(enum.Enum):
    """The dataset that a policy of `AutoAugment` was found for."""

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


class AutoAugment(_Policy):
    """Takes one of the 25 pairs of steps in `policies`, which a search found (arXiv:1805.09501)."""

    _plait_shear, _plait_degrees, _plait_enhancement, _plait_lost_bits = 0.3, 30, 0.9, 4

    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        super().__init__(10, interpolation, fill)
        self.policy = AutoAugmentPolicy(policy)
        self.policies = policies_for(self.policy.value)

    def _plait_reach(self, length: int) -> float:
        return length * 150 / 331

    @staticmethod
    def get_params(transform_num: int) -> tuple[int, Tensor, Tensor]:
        """One of that many policies, and for each of its steps a number in [0, 1) and a bit."""
        return (
            below(transform_num),
            plait.rand(2, device="cpu"),
            plait.randint(2, (2,), device="cpu"),
        )

    def _plait_augment(self, img: Img, fill: Fill) -> Img:
        chosen, draws, bits = self.get_params(len(self.policies))
        for step, draw, bit in zip(
            self.policies[chosen], draws.tolist(), bits.tolist(), strict=True
        ):
            name, probability, magnitude = step
            change = self._plait_changes(img, fill, magnitude or 0, sign=2 * bit - 1)[name]
            img = change() if draw < probability else img
        return img

    def extra_repr(self) -> str:
        return f"policy={self.policy}, fill={self.fill}"


class RandAugment(_Policy):
    """Makes `num_ops` random changes of one `magnitude` (arXiv:1909.13719)."""

    _plait_shear, _plait_degrees, _plait_enhancement, _plait_lost_bits = 0.3, 30, 0.9, 4

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)
        if not 0 <= magnitude < num_magnitude_bins:
            raise ValueError(
                f"RandAugment: expected a magnitude from 0 to {num_magnitude_bins - 1}, but got "
                f"{magnitude}"
            )
        self.num_ops, self.magnitude = num_ops, magnitude

    def _plait_reach(self, length: int) -> float:
        return length * 150 / 331

    def _plait_augment(self, img: Img, fill: Fill) -> Img:
        for _ in range(self.num_ops):
            img = self._plait_change(img, fill, self.magnitude)
        return img


class TrivialAugmentWide(_Policy):
    """Makes one random change of a random magnitude (arXiv:2103.10158)."""

    _plait_shear, _plait_degrees, _plait_enhancement, _plait_lost_bits = 0.99, 135, 0.99, 6

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = None,
    ) -> None:
        super().__init__(num_magnitude_bins, interpolation, fill)

    def _plait_reach(self, length: int) -> float:
        return 32

    def _plait_augment(self, img: Img, fill: Fill) -> Img:
        return self._plait_change(img, fill, below(self.num_magnitude_bins))


class AugMix(_Policy):
    """Blends an image with `mixture_width` changed copies of itself (arXiv:1912.02781).

    Each copy gets `chain_depth` changes, or by default one to three, of a strength below
    `severity`. The weights are Dirichlet with concentration `alpha`, drawn for each image of a
    batch. Without `all_ops`, brightness, saturation, contrast and sharpness are left alone.
    """

    _plait_shear, _plait_degrees, _plait_enhancement, _plait_lost_bits = 0.3, 30, 0.9, 4
    _plait_bits = 4

    def __init__(
        self,
        severity: int = 3,
        mixture_width: int = 3,
        chain_depth: int = -1,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        fill: Fill = None,
    ) -> None:
        super().__init__(10, interpolation, fill)
        if not (1 <= severity <= 10 and mixture_width > 0 and alpha > 0):
            raise ValueError(
                "AugMix: expected a severity from 1 to 10, and a positive mixture_width and alpha, "
                f"but got {severity}, {mixture_width} and {alpha}"
            )
        self.severity, self.mixture_width, self.chain_depth = severity, mixture_width, chain_depth
        self.alpha, self.all_ops = alpha, all_ops

    def _plait_reach(self, length: int) -> float:
        return length / 3

    def _plait_chain(self, img: Tensor, fill: Fill) -> Tensor:
        unwanted = ("Identity", "Invert", *(() if self.all_ops else _ENHANCEMENTS))
        for _ in range(self.chain_depth if self.chain_depth > 0 else 1 + below(3)):
            img = self._plait_change(img, fill, below(self.severity), but=unwanted)
        return img

    def _plait_weights(self, count: int, images: Tensor) -> tuple[Tensor, ...]:
        """`count` weights that sum to 1, each of which broadcasts against the images."""
        samples = len(images) if images.ndim > 3 else 1
        alphas = plait.full((samples, count), float(self.alpha), device=images.device)
        weights = plait._sample_dirichlet(alphas).T
        return tuple(weights.reshape(count, samples, *[1] * (images.ndim - 1)))

    def _plait_augment(self, img: Img, fill: Fill) -> Img:
        if not isinstance(img, Tensor):
            return F.to_pil_image(self._plait_augment(F.pil_to_tensor(img), fill))
        kept, changed = self._plait_weights(2, img)
        mix = kept * img
        for share in self._plait_weights(self.mixture_width, img):
            mix.addcmul_(changed * share, self._plait_chain(img, fill))
        return mix.to(img.dtype)
