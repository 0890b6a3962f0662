"""Random rotations, affine maps, changes of perspective and distortions. Angles are in degrees."""

from __future__ import annotations

from typing import Any

from plait.vision import transforms as v1
from plait.vision.transforms.v2 import functional as F
from plait.vision.transforms.v2._queries import query_size
from plait.vision.transforms.v2._transform import Params, Sometimes, Transform, fill_for
from plait.vision.transforms.v2.functional._dispatch import Function

__all__ = ["ElasticTransform", "RandomAffine", "RandomPerspective", "RandomRotation"]


def _warp(owner: Any, functional: Function, inpt: Any, **arguments: Any) -> Any:
    settings = {"interpolation": owner.interpolation, "fill": fill_for(owner.fill, inpt)}
    return owner._call_kernel(functional, inpt, **arguments, **settings)


class RandomRotation(Transform, v1.RandomRotation):
    """Turns by an angle from (min, max), or by up to `degrees` either way."""

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"angle": self.get_params(self.degrees)}

    def transform(self, inpt: Any, params: Params) -> Any:
        return _warp(self, F.rotate, inpt, **params, expand=self.expand, center=self.center)


class RandomAffine(Transform, v1.RandomAffine):
    """Shears, turns, scales and moves by random amounts.

    `translate` is the largest move (x, y), as fractions of the image. `scale` is (min, max).
    `shear` is like `degrees` for a shear along x, or (min x, max x, min y, max y).
    """

    def make_params(self, flat_inputs: list[Any]) -> Params:
        size = query_size(flat_inputs)[::-1]
        drawn = self.get_params(self.degrees, self.translate, self.scale, self.shear, size)
        return dict(zip(("angle", "translate", "scale", "shear"), drawn, strict=True))

    def transform(self, inpt: Any, params: Params) -> Any:
        return _warp(self, F.affine, inpt, **params, center=self.center)


class RandomPerspective(Sometimes, v1.RandomPerspective):
    """With probability `p` pulls each corner up to `distortion_scale` of its way to the middle."""

    def make_params(self, flat_inputs: list[Any]) -> Params:
        height, width = query_size(flat_inputs)
        before, after = self.get_params(width, height, self.distortion_scale)
        return {"startpoints": before, "endpoints": after}

    def transform(self, inpt: Any, params: Params) -> Any:
        return _warp(self, F.perspective, inpt, **params)


class ElasticTransform(Transform, v1.ElasticTransform):
    """Moves pixels by random noise that is blurred by `sigma` and scaled by `alpha`.

    Each is one number, or (x, y).
    """

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {"displacement": self.get_params(self.alpha, self.sigma, query_size(flat_inputs))}

    def transform(self, inpt: Any, params: Params) -> Any:
        return _warp(self, F.elastic, inpt, **params)
