"""Changes of colour, tone and sharpness.

White is 1 in a tensor of floats, and the largest value of its dtype in one of integers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from PIL import Image, ImageEnhance, ImageOps

import plait
from plait import Tensor
from plait.nn import functional as F
from plait.vision.transforms.functional._convert import (
    convert_image_dtype,
    pil_to_tensor,
    to_pil_image,
    white,
)
from plait.vision.transforms.functional._image import (
    Img,
    as_float_batch,
    check_image,
    clamp_to_fit,
    is_deep,
    pair,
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
    "invert",
    "posterize",
    "rgb_to_grayscale",
    "solarize",
    "to_grayscale",
]


def _check_grey_or_rgb(op: str, img: Tensor) -> None:
    check_image(op, img)
    if img.ndim > 2 and img.shape[-3] not in (1, 3):
        raise TypeError(
            f"{op}: expected 1 or 3 channels in (..., C, H, W), but got {list(img.shape)}"
        )


def _check_bytes(op: str, img: Tensor) -> None:
    _check_grey_or_rgb(op, img)
    if img.dtype != plait.uint8:
        raise TypeError(f"{op}: expected a tensor of uint8, but got {img.dtype}")


def _check_not_deep(op: str, img: Image.Image) -> None:
    if is_deep(img):
        raise TypeError(
            f"{op}: expected a Pillow image with 8 bits, but got mode {img.mode}; make it a tensor "
            "first, with PILToTensor"
        )


def _check_factor(op: str, factor: float) -> None:
    if not factor >= 0:
        raise ValueError(f"{op}: expected a factor of 0 or more, but got {factor}")


def _is_rgb(img: Tensor) -> bool:
    return img.ndim > 2 and img.shape[-3] == 3


def _grey(img: Tensor) -> Tensor:
    if not _is_rgb(img):
        return img
    red, green, blue = img.split(1, -3)
    return (0.2989 * red + 0.587 * green + 0.114 * blue).to(img.dtype)


def _away_from(base: Tensor | float, img: Tensor, factor: float) -> Tensor:
    """`base` at factor 0 and the image at 1."""
    mixed = float(factor) * img + (1.0 - factor) * base
    return clamp_to_fit(mixed, 0, white(img.dtype)).to(img.dtype)


def rgb_to_grayscale(img: Img, num_output_channels: int = 1) -> Img:
    """The luma of ITU-R BT.601, in one channel or in three equal ones."""
    if num_output_channels not in (1, 3):
        raise ValueError(
            f"rgb_to_grayscale: expected 1 or 3 channels, but got {num_output_channels}"
        )
    if isinstance(img, Image.Image):
        if is_deep(img) and num_output_channels == 1:
            return img
        _check_not_deep("rgb_to_grayscale", img)
        return img.convert("L") if num_output_channels == 1 else img.convert("L").convert("RGB")
    _check_grey_or_rgb("rgb_to_grayscale", img)
    grey = _grey(img if img.ndim > 2 else img[None])
    return plait.cat([grey] * num_output_channels, -3)


def to_grayscale(img: Image.Image, num_output_channels: int = 1) -> Image.Image:
    """`rgb_to_grayscale`, for Pillow images only."""
    if not isinstance(img, Image.Image):
        raise TypeError(f"to_grayscale: expected a Pillow image, but got {type(img).__name__}")
    return rgb_to_grayscale(img, num_output_channels)


def adjust_brightness(img: Img, brightness_factor: float) -> Img:
    """A factor of 0 gives black, and 1 the image."""
    _check_factor("adjust_brightness", brightness_factor)
    if isinstance(img, Image.Image):
        return ImageEnhance.Brightness(img).enhance(brightness_factor)
    _check_grey_or_rgb("adjust_brightness", img)
    return _away_from(0, img, brightness_factor)


def adjust_contrast(img: Img, contrast_factor: float) -> Img:
    """A factor of 0 gives the image's mean grey, and 1 the image."""
    _check_factor("adjust_contrast", contrast_factor)
    if isinstance(img, Image.Image):
        return ImageEnhance.Contrast(img).enhance(contrast_factor)
    _check_grey_or_rgb("adjust_contrast", img)
    grey = _grey(img) if img.is_floating_point() else _grey(img).float()
    return _away_from(grey.mean((-2, -1), keepdim=True), img, contrast_factor)


def adjust_saturation(img: Img, saturation_factor: float) -> Img:
    """A factor of 0 gives the image in grey, and 1 the image."""
    _check_factor("adjust_saturation", saturation_factor)
    if isinstance(img, Image.Image):
        return ImageEnhance.Color(img).enhance(saturation_factor)
    _check_grey_or_rgb("adjust_saturation", img)
    return _away_from(_grey(img), img, saturation_factor) if _is_rgb(img) else img


def adjust_sharpness(img: Img, sharpness_factor: float) -> Img:
    """A factor of 0 blurs, 1 gives the image, and more sharpens. The outermost pixels stay."""
    _check_factor("adjust_sharpness", sharpness_factor)
    if isinstance(img, Image.Image):
        return ImageEnhance.Sharpness(img).enhance(sharpness_factor)
    _check_grey_or_rgb("adjust_sharpness", img)
    if min(img.shape[-2:]) <= 2:
        return img
    blurred = img.clone()
    blurred[..., 1:-1, 1:-1] = as_float_batch(img, _smoothed)
    return _away_from(blurred, img, sharpness_factor)


def _smoothed(batch: Tensor) -> Tensor:
    """Pillow's filter, of the inner pixels: each weighs 5, and its eight neighbours 1."""
    rows = batch[..., :-2, :] + batch[..., 1:-1, :] + batch[..., 2:, :]
    squares = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
    return squares.add_(batch[..., 1:-1, 1:-1], alpha=4).div_(13)


def adjust_hue(img: Img, hue_factor: float) -> Img:
    """Moves every hue by a fraction of the colour wheel, from -0.5 to 0.5."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"adjust_hue: expected a factor from -0.5 to 0.5, but got {hue_factor}")
    if isinstance(img, Image.Image):
        if Image.getmodebase(img.mode) == "L":
            return img
        same, step = list(range(256)), int(hue_factor * 255)
        return img.convert("HSV").point(same[step:] + same[:step] + same * 2).convert(img.mode)
    _check_grey_or_rgb("adjust_hue", img)
    if not _is_rgb(img):
        return img
    rgb = _as_floats(img)
    red, green, blue = rgb.split(1, -3)
    value = rgb.amax(-3, keepdim=True)
    chroma = value - rgb.amin(-3, keepdim=True)
    unit = chroma.masked_fill(chroma == 0, 1)
    # In sixths of the wheel: red is 0, green 2 and blue 4.
    hue = plait.where(value == green, 2 + (blue - red) / unit, 4 + (red - green) / unit)
    hue = plait.where(value == red, (green - blue) / unit, hue) + 6 * hue_factor
    distance = ((hue - rgb.new_tensor([0, 2, 4])[:, None, None] + 3) % 6 - 3).abs()
    return convert_image_dtype(value - chroma * (distance - 1).clamp(0, 1), img.dtype)


def _as_floats(img: Tensor) -> Tensor:
    return img if img.dtype == plait.float64 else convert_image_dtype(img, plait.float32)


def adjust_gamma(img: Img, gamma: float, gain: float = 1) -> Img:
    """gain * img ** gamma, where white is 1."""
    _check_factor("adjust_gamma", gamma)
    if isinstance(img, Image.Image):
        _check_not_deep("adjust_gamma", img)
        table = [int(255.999 * gain * (level / 255) ** gamma) for level in range(256)]
        return img.convert("RGB").point(table * 3).convert(img.mode)
    _check_grey_or_rgb("adjust_gamma", img)
    return convert_image_dtype((gain * _as_floats(img) ** gamma).clamp(0, 1), img.dtype)


def invert(img: Img) -> Img:
    """The negative."""
    if isinstance(img, Image.Image):
        return ImageOps.invert(img)
    _check_grey_or_rgb("invert", img)
    return white(img.dtype) - img


def posterize(img: Img, bits: int) -> Img:
    """Keeps the highest `bits` of each byte."""
    if not 0 <= bits <= 8:
        raise ValueError(f"posterize: expected 0 to 8 bits, but got {bits}")
    if isinstance(img, Image.Image):
        return ImageOps.posterize(img, bits)
    _check_bytes("posterize", img)
    return img & (256 - (1 << (8 - bits)))


def solarize(img: Img, threshold: float) -> Img:
    """Inverts the values from `threshold` up."""
    if isinstance(img, Image.Image):
        return ImageOps.solarize(img, math.ceil(threshold))
    _check_grey_or_rgb("solarize", img)
    if threshold > white(img.dtype):
        raise TypeError(
            f"solarize: expected a threshold up to {white(img.dtype)} for {img.dtype}, but got "
            f"{threshold}"
        )
    return plait.where(img >= threshold, invert(img), img)


def autocontrast(img: Img) -> Img:
    """Stretches each channel to run from black to white."""
    if isinstance(img, Image.Image):
        return ImageOps.autocontrast(img)
    _check_grey_or_rgb("autocontrast", img)
    values = img if img.is_floating_point() else img.float()
    low, high = values.amin((-2, -1), keepdim=True), values.amax((-2, -1), keepdim=True)
    stretched = (values - low) * (white(img.dtype) * (high - low).reciprocal())
    stretched = plait.where(high > low, stretched, values)
    return clamp_to_fit(stretched, 0, white(img.dtype)).to(img.dtype)


def equalize(img: Img) -> Img:
    """Flattens the histogram of each channel's bytes, by Pillow's rule."""
    if isinstance(img, Image.Image):
        return ImageOps.equalize(img)
    _check_bytes("equalize", img)
    levels = img.reshape(-1, img.shape[-2] * img.shape[-1]).long()
    counts = levels.new_zeros((len(levels), 256)).scatter_add_(1, levels, plait.ones_like(levels))
    darker = counts.cumsum(1) - counts
    step = darker.gather(1, levels.amax(1, keepdim=True)) // 255
    table = ((darker + step // 2) // step.clamp(min=1)).clamp(max=255)
    return plait.where(step > 0, table.gather(1, levels), levels).to(img.dtype).reshape(img.shape)


def as_kernel_size(op: str, kernel_size: int | Sequence[int]) -> tuple[int, int]:
    sizes = pair(op, "kernel_size", kernel_size)
    if any(size < 1 or size % 2 != 1 for size in sizes):
        raise ValueError(f"{op}: expected an odd, positive kernel_size, but got {kernel_size}")
    return sizes


def gaussian_blur(
    img: Img, kernel_size: int | Sequence[int], sigma: float | Sequence[float] | None = None
) -> Img:
    """Blurs, reflecting the image at its edges. Pairs are (x, y).

    `sigma` is by default 0.15 * kernel_size + 0.35.
    """
    if isinstance(img, Image.Image):
        return to_pil_image(gaussian_blur(pil_to_tensor(img), kernel_size, sigma), img.mode)
    check_image("gaussian_blur", img)
    across, down = as_kernel_size("gaussian_blur", kernel_size)
    if sigma is None:
        sigma = 0.15 * across + 0.35, 0.15 * down + 0.35
    sigma_x, sigma_y = pair("gaussian_blur", "sigma", sigma)
    if min(sigma_x, sigma_y) <= 0:
        raise ValueError(f"gaussian_blur: expected a positive sigma, but got {sigma}")

    def blur(batch: Tensor) -> Tensor:
        channels = batch.shape[1]
        batch = F.pad(batch, [across // 2] * 2 + [down // 2] * 2, "reflect")
        for shape, deviation in (((1, across), sigma_x), ((down, 1), sigma_y)):
            reach = max(shape) // 2
            bell = batch.new_tensor([-0.5 * (i / deviation) ** 2 for i in range(-reach, reach + 1)])
            weight = bell.softmax(0).view(shape).expand(channels, 1, *shape)
            batch = F.conv2d(batch, weight, groups=channels)
        return batch

    return as_float_batch(img, blur)
