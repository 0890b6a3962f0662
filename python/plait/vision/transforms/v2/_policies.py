"""Augmentations that choose among simple changes. The sample must have just one image or video."""

from __future__ import annotations

from typing import Any, ClassVar

from plait.vision import transforms as v1
from plait.vision.transforms import autoaugment
from plait.vision.transforms.v2 import functional as F
from plait.vision.transforms.v2._queries import ALL_IMAGES
from plait.vision.transforms.v2._transform import Params, Transform, fill_for
from plait.vision.transforms.v2.functional._dispatch import keeping_kind
from plait.vision.tv_tensors import BoundingBoxes, Mask, Video

__all__ = ["AugMix", "AutoAugment", "RandAugment", "TrivialAugmentWide"]


class _Policy(Transform, autoaugment._Policy):
    _transformed_types = ALL_IMAGES
    _plait_functions: ClassVar[Any] = F

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        self._plait_refuse(flat_inputs, BoundingBoxes, Mask)
        if (count := len(self._plait_places(flat_inputs))) != 1:
            raise TypeError(f"{type(self).__name__}: expected one image or video, but got {count}")

    def transform(self, inpt: Any, params: Params) -> Any:
        augment, fill = self._plait_augment, fill_for(self.fill, inpt)
        if isinstance(inpt, Video) and inpt.ndim == 4:
            # Its frames are no batch, for which AugMix would draw separate weights.
            return keeping_kind(lambda video: augment(video[None], fill)[0], inpt)
        return keeping_kind(augment, inpt, fill)


class AutoAugment(_Policy, v1.AutoAugment):
    """Takes one of the 25 pairs of steps in `policies`, which a search found (arXiv:1805.09501)."""

    extra_repr = v1.AutoAugment.extra_repr


class RandAugment(_Policy, v1.RandAugment):
    """Makes `num_ops` random changes of one `magnitude` (arXiv:1909.13719)."""


class TrivialAugmentWide(_Policy, v1.TrivialAugmentWide):
    """Makes one random change of a random magnitude (arXiv:2103.10158)."""


class AugMix(_Policy, v1.AugMix):
    """Blends an image with `mixture_width` changed copies of itself (arXiv:1912.02781)."""
