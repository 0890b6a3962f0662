"""Transforms of a whole batch, which mix each image with the one before it, and their labels."""

from __future__ import annotations

import math
from typing import Any

import PIL.Image

import plait
from plait import Tensor, nn
from plait.utils._pytree import tree_flatten, tree_unflatten
from plait.vision.transforms._base import below
from plait.vision.transforms.v2._queries import (
    ALL_IMAGES,
    LabelsGetter,
    check_labels_getter,
    labels_in,
    query_size,
)
from plait.vision.transforms.v2._transform import Params, Transform, as_sample
from plait.vision.transforms.v2.functional._dispatch import keeping_kind
from plait.vision.tv_tensors import BoundingBoxes, Mask, Video

__all__ = ["CutMix", "MixUp"]


def _blend(batch: Tensor, own_share: float) -> Tensor:
    return batch.roll(1, 0).lerp_(batch, own_share)


class _Mix(Transform):
    """Its parameter `lam` is the share of its own that each sample keeps."""

    _transformed_types = ALL_IMAGES

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        labels_getter: LabelsGetter = "default",
    ) -> None:
        super().__init__()
        if not alpha > 0:
            raise ValueError(f"{type(self).__name__}: expected a positive alpha, but got {alpha}")
        check_labels_getter(self, labels_getter)
        self.alpha, self.num_classes, self.labels_getter = float(alpha), num_classes, labels_getter

    def make_params(self, flat_inputs: list[Any]) -> Params:
        return {
            "lam": float(plait._sample_dirichlet(plait.full((2,), self.alpha, device="cpu"))[0])
        }

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        self._plait_refuse(flat_inputs, PIL.Image.Image, BoundingBoxes, Mask)

    def forward(self, *inputs: Any) -> Any:
        sample = as_sample(inputs)
        leaves, structure = tree_flatten(sample)
        self.check_inputs(leaves)
        labels = labels_in(self, sample, self.labels_getter)
        probabilities = self._plait_probabilities(labels)
        if not any(leaf is labels for leaf in leaves):
            raise ValueError(f"{type(self).__name__}: expected labels that are in the sample")
        places = self._plait_places([None if leaf is labels else leaf for leaf in leaves])
        params = self.make_params([leaves[place] for place in places])
        for place in places:
            self._plait_check_batch(leaves[place], len(labels))
            leaves[place] = self.transform(leaves[place], params)
        mixed = _blend(probabilities, params["lam"])
        return tree_unflatten((mixed if leaf is labels else leaf for leaf in leaves), structure)

    def _plait_probabilities(self, labels: Any) -> Tensor:
        rank = labels.ndim if isinstance(labels, Tensor) else None
        if rank == 1 and self.num_classes is not None:
            return nn.functional.one_hot(labels, self.num_classes).float()
        if rank == 2 and self.num_classes in (None, labels.shape[1]):
            probabilities: Tensor = labels if labels.is_floating_point() else labels.float()
            return probabilities
        raise ValueError(
            f"{type(self).__name__}: expected labels (N) with num_classes, or (N, num_classes), "
            f"but got {type(labels).__name__ if rank is None else list(labels.shape)} with "
            f"num_classes={self.num_classes}"
        )

    def _plait_check_batch(self, batch: Tensor, count: int) -> None:
        rank = 5 if isinstance(batch, Video) else 4
        if batch.ndim != rank or len(batch) != count:
            raise ValueError(
                f"{type(self).__name__}: expected a batch of {count} with {rank} dimensions, but "
                f"got shape {list(batch.shape)}"
            )


class MixUp(_Mix):
    """Blends float images (N, C, H, W) by a weight from Beta(alpha, alpha) (arXiv:1710.09412).

    Labels (N) or (N, num_classes) become the blended probabilities (N, num_classes).
    """

    def transform(self, inpt: Any, params: Params) -> Any:
        if not inpt.is_floating_point():
            raise TypeError(f"MixUp: expected images of floats, but got {inpt.dtype}")
        return keeping_kind(_blend, inpt, params["lam"])


class CutMix(_Mix):
    """Pastes a rectangle of another image over each of (N, C, H, W) (arXiv:1905.04899).

    Labels (N) or (N, num_classes) become probabilities (N, num_classes), in the ratio of the areas.
    """

    def make_params(self, flat_inputs: list[Any]) -> Params:
        reach = math.sqrt(1 - super().make_params(flat_inputs)["lam"]) / 2
        spans, pasted = [], 1.0
        for length in query_size(flat_inputs):
            centre, half = below(length), int(reach * length)
            start, end = max(centre - half, 0), min(centre + half, length)
            spans.append(slice(start, end))
            pasted *= (end - start) / length
        return {"lam": 1 - pasted, "rectangle": (..., *spans)}

    def transform(self, inpt: Any, params: Params) -> Any:
        def paste(batch: Tensor) -> Tensor:
            result = batch.clone()
            result[params["rectangle"]] = batch[params["rectangle"]].roll(1, 0)
            return result

        return keeping_kind(paste, inpt)
