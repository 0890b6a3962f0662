"""The base class. Most transforms also derive from their first version, for its settings."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any

import PIL.Image

from plait import Tensor, _vision, nn
from plait.utils._pytree import tree_flatten, tree_unflatten
from plait.vision.transforms._base import describe
from plait.vision.transforms.functional._image import Fill, named_interpolation
from plait.vision.transforms.v2 import functional as F
from plait.vision.transforms.v2._queries import MARKED_IMAGES, Kind, check_type, has_any
from plait.vision.transforms.v2.functional._dispatch import Function, kernel_for

__all__ = ["Transform"]

Params = dict[str, Any]
Fills = Fill | Mapping[type | str, Fill]

_PRINTED = (int, float, str, tuple, list, enum.Enum)


def as_sample(inputs: tuple[Any, ...]) -> Any:
    if not inputs:
        raise TypeError("a transform expected a sample, but got no argument")
    return inputs if len(inputs) > 1 else inputs[0]


def fill_for(fill: Fills, inpt: object) -> Fill:
    """A dict has a value for each class, or under "others". What it lacks is filled with zeros."""
    return fill.get(type(inpt), fill.get("others")) if isinstance(fill, Mapping) else fill


class Transform(nn.Module):
    """A subclass defines `transform`, and `make_params` if it draws random numbers.

    Calling it changes each Pillow image and TVTensor in a sample. A plain tensor is taken for an
    image only if it is the sample's first, and the sample has no other image or video. All else,
    such as labels, stays as it is.
    """

    _transformed_types: tuple[Kind, ...] = (Tensor, PIL.Image.Image)
    _plait_interpolation = staticmethod(named_interpolation)

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        """May refuse a sample, of which it gets all leaves."""

    def make_params(self, flat_inputs: list[Any]) -> Params:
        """What `transform` needs, drawn once for the leaves that it will get."""
        return {}

    def transform(self, inpt: Any, params: Params) -> Any:
        """The new value of one leaf."""
        raise NotImplementedError(f"{type(self).__name__}: expected a method named transform")

    def forward(self, *inputs: Any) -> Any:
        sample = as_sample(inputs)
        leaves, structure = tree_flatten(sample)
        self.check_inputs(leaves)
        if not self._plait_acts():
            return sample
        places = self._plait_places(leaves)
        params = self.make_params([leaves[place] for place in places])
        for place in places:
            leaves[place] = self.transform(leaves[place], params)
        return tree_unflatten(leaves, structure)

    def _plait_acts(self) -> bool:
        return True

    def _plait_places(self, leaves: list[Any]) -> list[int]:
        """Those of the leaves to change."""
        places, has_image = [], has_any(leaves, *MARKED_IMAGES)
        for place, leaf in enumerate(leaves):
            if not check_type(leaf, self._transformed_types):
                continue
            is_plain = F.is_pure_tensor(leaf)
            if not (is_plain and has_image):
                places.append(place)
            has_image |= is_plain
        return places

    def _plait_refuse(self, leaves: list[Any], *kinds: type) -> None:
        for leaf in leaves:
            if isinstance(leaf, kinds):
                got = "a Pillow image" if isinstance(leaf, PIL.Image.Image) else type(leaf).__name__
                raise TypeError(f"{type(self).__name__}: cannot transform a sample with {got}")

    def _call_kernel(self, functional: Function, inpt: Any, *args: Any, **kwargs: Any) -> Any:
        """Leaves alone a kind that the function does not take. Subclasses call this by name."""
        kernel = kernel_for(functional, type(inpt))
        return inpt if kernel is None else kernel(inpt, *args, **kwargs)

    def extra_repr(self) -> str:
        settings = {name: x for name, x in vars(self).items() if isinstance(x, _PRINTED)}
        settings.pop("training")
        return describe(settings)


class Sometimes(Transform):
    """Changes a sample with probability `p`."""

    p: float

    def _plait_acts(self) -> bool:
        return _vision.draw_chance(self.p)
