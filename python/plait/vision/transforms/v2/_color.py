"""Changes of colour, tone and sharpness. They leave masks and boxes alone."""

from __future__ import annotations

from typing import Any

import PIL.Image

from plait import _vision
from plait.vision import transforms as v1
from plait.vision.transforms._base import (
    Range,
    as_probability,
    as_range,
    below,
    permutation,
    uniform,
)
from plait.vision.transforms.functional._image import pair
from plait.vision.transforms.v2 import functional as F
from plait.vision.transforms.v2._queries import query_chw
from plait.vision.transforms.v2._transform import Params, Sometimes, Transform

__all__ = [
    "JPEG",
    "RGB",
    "ColorJitter",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "RandomAdjustSharpness",
    "RandomAutocontrast",
    "RandomChannelPermutation",
    "RandomEqualize",
    "RandomGrayscale",
    "RandomInvert",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomSolarize",
]

_ADJUSTMENTS = {
    "brightness": F.adjust_brightness,
    "contrast": F.adjust_contrast,
    "saturation": F.adjust_saturation,
    "hue": F.adjust_hue,
}


class _Chain(Transform):
    """Applies the `steps` that it drew: pairs of a function and its argument."""

    def transform(self, inpt: Any, params: Params) -> Any:
        for function, argument in params["steps"]:
            inpt = self._call_kernel(function, inpt, argument)
        return inpt


class ColorJitter(_Chain, v1.ColorJitter):
    """Changes brightness, contrast, saturation and hue by random factors, in a random order.

    Each setting is (min, max), or how far the factor may stray from the one that changes nothing.
    """

    def __init__(
        self,
        brightness: float | Range | None = None,
        contrast: float | Range | None = None,
        saturation: float | Range | None = None,
        hue: float | Range | None = None,
    ) -> None:
        super().__init__(brightness or 0, contrast or 0, saturation or 0, hue or 0)

    def make_params(self, flat_inputs: list[Any]) -> Params:
        order, *factors = self.get_params(self.brightness, self.contrast, self.saturation, self.hue)
        steps = list(zip(_ADJUSTMENTS.values(), factors, strict=True))
        return {"steps": [steps[i] for i in order.tolist() if factors[i] is not None]}


class RandomPhotometricDistort(_Chain):
    """The distortions of SSD (arXiv:1512.02325), each with probability `p`.

    They are four factors from their (min, max), and a shuffle of the channels.
    """

    def __init__(
        self,
        brightness: Range = (0.875, 1.125),
        contrast: Range = (0.5, 1.5),
        saturation: Range = (0.5, 1.5),
        hue: Range = (-0.05, 0.05),
        p: float = 0.5,
    ) -> None:
        super().__init__()
        self.brightness = as_range(self, "brightness", brightness, 0)
        self.contrast = as_range(self, "contrast", contrast, 0)
        self.saturation = as_range(self, "saturation", saturation, 0)
        self.hue = as_range(self, "hue", hue, -0.5, 0.5)
        self.p = as_probability(self, p)

    def make_params(self, flat_inputs: list[Any]) -> Params:
        order = list(_ADJUSTMENTS) if below(2) else ["brightness", "saturation", "hue", "contrast"]
        chosen = [name for name in order if _vision.draw_chance(self.p)]
        steps: list[Any] = [(_ADJUSTMENTS[name], uniform(*getattr(self, name))) for name in chosen]
        if _vision.draw_chance(self.p):
            steps.append((F.permute_channels, permutation(query_chw(flat_inputs)[0])))
        return {"steps": steps}


class RandomChannelPermutation(_Chain):
    """Shuffles the channels."""

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"steps": [(F.permute_channels, permutation(query_chw(flat_inputs)[0]))]}


class RGB(Transform):
    """Gives grey images three channels."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.grayscale_to_rgb, inpt)


class RandomGrayscale(Sometimes, v1.RandomGrayscale):
    """With probability `p` makes the image grey. It keeps its number of channels."""

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"num_input_channels": query_chw(flat_inputs)[0]}

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.rgb_to_grayscale, inpt, params["num_input_channels"])


class GaussianBlur(Transform, v1.GaussianBlur):
    """Blurs with a deviation that is `sigma`, or is drawn from (min, max)."""

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"sigma": self.get_params(*self.sigma)}

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.gaussian_blur, inpt, self.kernel_size, **params)


class GaussianNoise(Transform):
    """Adds normal noise to tensors, on the scale where white is 1."""

    def __init__(self, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> None:
        super().__init__()
        self.mean, self.sigma, self.clip = mean, sigma, clip

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        self._plait_refuse(flat_inputs, PIL.Image.Image)

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.gaussian_noise, inpt, self.mean, self.sigma, self.clip)


class JPEG(_Chain):
    """Compresses bytes, and expands them again. `quality` is from 1 to 100, or (min, max)."""

    def __init__(self, quality: int | Range) -> None:
        super().__init__()
        self.quality = as_range(self, "quality", pair("JPEG", "quality", quality), 1, 100)

    def make_params(self, flat_inputs: list[Any]) -> Params:
        low, high = map(int, self.quality)
        return {"steps": [(F.jpeg, low + below(high - low + 1))]}


class Grayscale(Transform, v1.Grayscale):
    """Makes the image grey, with one channel or three equal ones."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.rgb_to_grayscale, inpt, self.num_output_channels)


class RandomInvert(Sometimes, v1.RandomInvert):
    """With probability `p` gives the negative."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.invert, inpt)


class RandomAutocontrast(Sometimes, v1.RandomAutocontrast):
    """With probability `p` stretches each channel to run from black to white."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.autocontrast, inpt)


class RandomEqualize(Sometimes, v1.RandomEqualize):
    """With probability `p` flattens each channel's histogram."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.equalize, inpt)


class RandomPosterize(Sometimes, v1.RandomPosterize):
    """With probability `p` leaves only 2 ** `bits` levels."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.posterize, inpt, self.bits)


class RandomSolarize(Sometimes, v1.RandomSolarize):
    """With probability `p` inverts the values from `threshold` up."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.solarize, inpt, self.threshold)


class RandomAdjustSharpness(Sometimes, v1.RandomAdjustSharpness):
    """With probability `p` blurs (a factor below 1) or sharpens (above 1)."""

    def transform(self, inpt: Any, params: Params) -> Any:
        return self._call_kernel(F.adjust_sharpness, inpt, self.sharpness_factor)
