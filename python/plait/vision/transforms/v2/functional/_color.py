"""Changes of colour, tone and sharpness, to images and videos.

White is 1 in a tensor of floats, and the largest value of its dtype in one of integers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import plait
from plait import Tensor
from plait.vision import io
from plait.vision.transforms import functional as v1
from plait.vision.transforms.functional._convert import white
from plait.vision.transforms.v2.functional._dispatch import (
    IMAGES,
    TENSOR_IMAGES,
    Function,
    keeping_kind,
    takes,
)

__all__ = [
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "autocontrast",
    "equalize",
    "gaussian_blur",
    "gaussian_noise",
    "grayscale_to_rgb",
    "invert",
    "jpeg",
    "permute_channels",
    "posterize",
    "rgb_to_grayscale",
    "solarize",
    "to_grayscale",
]


@takes(IMAGES)
def adjust_brightness(inpt: Any, brightness_factor: float) -> Any:
    """A factor of 0 gives black, and 1 the image."""
    return keeping_kind(v1.adjust_brightness, inpt, brightness_factor)


@takes(IMAGES)
def adjust_contrast(inpt: Any, contrast_factor: float) -> Any:
    """A factor of 0 gives the image's mean grey, and 1 the image."""
    return keeping_kind(v1.adjust_contrast, inpt, contrast_factor)


@takes(IMAGES)
def adjust_saturation(inpt: Any, saturation_factor: float) -> Any:
    """A factor of 0 gives the image in grey, and 1 the image."""
    return keeping_kind(v1.adjust_saturation, inpt, saturation_factor)


@takes(IMAGES)
def adjust_sharpness(inpt: Any, sharpness_factor: float) -> Any:
    """A factor of 0 blurs, 1 gives the image, and more sharpens."""
    return keeping_kind(v1.adjust_sharpness, inpt, sharpness_factor)


@takes(IMAGES)
def adjust_hue(inpt: Any, hue_factor: float) -> Any:
    """Moves every hue by a fraction of the colour wheel, from -0.5 to 0.5."""
    return keeping_kind(v1.adjust_hue, inpt, hue_factor)


@takes(IMAGES)
def autocontrast(inpt: Any) -> Any:
    """Stretches each channel to run from black to white."""
    return keeping_kind(v1.autocontrast, inpt)


@takes(IMAGES)
def rgb_to_grayscale(inpt: Any, num_output_channels: int = 1) -> Any:
    """The luma of ITU-R BT.601, in one channel or in three equal ones."""
    return keeping_kind(v1.rgb_to_grayscale, inpt, num_output_channels)


@takes(IMAGES)
def gaussian_blur(
    inpt: Any, kernel_size: int | Sequence[int], sigma: float | Sequence[float] | None = None
) -> Any:
    """Blurs, reflecting the image at its edges. Pairs are (x, y)."""
    return keeping_kind(v1.gaussian_blur, inpt, kernel_size, sigma)


to_grayscale = rgb_to_grayscale


def _on_planes(function: Function, inpt: Any, *args: Any) -> Any:
    """For a function of grey images, which then serves any number of channels."""
    if not isinstance(inpt, Tensor):
        return function(inpt, *args)
    return keeping_kind(lambda image: function(image.unsqueeze(-3), *args).squeeze(-3), inpt)


def _on_tensors(function: Function, inpt: Any) -> Any:
    """For a function of tensors, which then serves Pillow images too."""
    if isinstance(inpt, Tensor):
        return keeping_kind(function, inpt)
    return v1.to_pil_image(function(v1.pil_to_tensor(inpt)))


def _is_bytes(image: Any) -> bool:
    return not isinstance(image, Tensor) or image.dtype == plait.uint8


@takes(IMAGES)
def adjust_gamma(inpt: Any, gamma: float, gain: float = 1) -> Any:
    """gain * image ** gamma, where white is 1."""
    return _on_planes(v1.adjust_gamma, inpt, gamma, gain)


@takes(IMAGES)
def invert(inpt: Any) -> Any:
    """The negative."""
    return _on_planes(v1.invert, inpt)


@takes(IMAGES)
def solarize(inpt: Any, threshold: float) -> Any:
    """Inverts the values from `threshold` up."""
    return _on_planes(v1.solarize, inpt, threshold)


def _equalize(image: Any) -> Any:
    if _is_bytes(image):
        return v1.equalize(image)
    levels = v1.convert_image_dtype(image, plait.uint8)
    return v1.convert_image_dtype(v1.equalize(levels), image.dtype)


@takes(IMAGES)
def equalize(inpt: Any) -> Any:
    """Flattens the histogram of each channel. Whatever the dtype, that has 256 levels."""
    return _on_planes(_equalize, inpt)


def _posterize(image: Any, bits: int) -> Any:
    if _is_bytes(image) or not 0 <= bits <= 8:
        return v1.posterize(image, bits)
    if image.is_floating_point():
        return (image * 2**bits).floor_().clamp_(0, 2**bits - 1) / 2**bits
    brightest = white(image.dtype)
    return image & (brightest - (brightest >> bits))


@takes(IMAGES)
def posterize(inpt: Any, bits: int) -> Any:
    """Leaves 2 ** `bits` levels, for `bits` from 0 to 8."""
    return _on_planes(_posterize, inpt, bits)


def _as_rgb(image: Any) -> Any:
    if not isinstance(image, Tensor):
        return image.convert("RGB")
    return image if v1.get_image_num_channels(image) >= 3 else v1.rgb_to_grayscale(image, 3)


@takes(IMAGES)
def grayscale_to_rgb(inpt: Any) -> Any:
    """Gives a grey image three channels. A tensor with three or more stays as it is."""
    return keeping_kind(_as_rgb, inpt)


@takes(IMAGES)
def permute_channels(inpt: Any, permutation: Sequence[int] | Tensor) -> Any:
    """Channel i of the result is channel `permutation[i]`."""

    def permute(image: Tensor) -> Tensor:
        if image.ndim < 3 or len(permutation) != image.shape[-3]:
            raise ValueError(
                f"permute_channels: expected (..., {len(permutation)}, H, W), but got "
                f"{list(image.shape)}"
            )
        return image[..., permutation, :, :]

    return _on_tensors(permute, inpt)


def _with_noise(image: Tensor, mean: float, sigma: float, clip: bool) -> Tensor:
    if not sigma >= 0:
        raise ValueError(f"gaussian_noise: expected a sigma of 0 or more, but got {sigma}")
    if image.is_floating_point():
        noisy = plait.empty_like(image).normal_(mean, sigma).add_(image)
    elif image.dtype == plait.uint8:
        noise = plait.empty_like(image, dtype=plait.float32).normal_(255 * mean, 255 * sigma)
        noisy = noise.int().add_(image)
    else:
        raise ValueError(f"gaussian_noise: expected floats or uint8, but got {image.dtype}")
    return (noisy.clamp(0, white(image.dtype)) if clip else noisy).to(image.dtype)


@takes(TENSOR_IMAGES)
def gaussian_noise(inpt: Tensor, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> Any:
    """Adds normal noise, on the scale where white is 1. Without `clip`, bytes wrap around."""
    return keeping_kind(_with_noise, inpt, mean, sigma, clip)


@takes(IMAGES)
def jpeg(inpt: Any, quality: int) -> Any:
    """What is left of bytes after a JPEG file of this quality, from 1 to 100."""

    def compress(images: Tensor) -> Tensor:
        result = plait.empty_like(images, memory_format=plait.contiguous_format)
        shape = -1, *v1.get_dimensions(images)
        for image, place in zip(images.reshape(shape), result.view(shape), strict=True):
            place.copy_(io.decode_image(io.encode_jpeg(image, quality)))
        return result

    return _on_tensors(compress, inpt)
