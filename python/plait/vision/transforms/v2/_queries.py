"""Questions about a sample. `flat_inputs` is the list of its leaves, which a transform is given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import PIL.Image

from plait.vision.transforms.v2 import functional as F
from plait.vision.tv_tensors import BoundingBoxes, Image, Mask, Video

__all__ = ["check_type", "get_bounding_boxes", "has_all", "has_any", "query_chw", "query_size"]

Kind = type | Callable[[Any], bool]
LabelsGetter = Callable[[Any], Any] | str | None

MARKED_IMAGES = (PIL.Image.Image, Image, Video)
ALL_IMAGES = (*MARKED_IMAGES, F.is_pure_tensor)


def check_type(obj: object, types_or_checks: Iterable[Kind]) -> bool:
    """Whether it is an instance of one of the classes, or passes one of the functions."""
    for kind in types_or_checks:
        if isinstance(obj, kind) if isinstance(kind, type) else kind(obj):
            return True
    return False


def has_any(flat_inputs: Iterable[Any], *types_or_checks: Kind) -> bool:
    """Whether any leaf is of any of these kinds."""
    return any(check_type(leaf, types_or_checks) for leaf in flat_inputs)


def has_all(flat_inputs: list[Any], *types_or_checks: Kind) -> bool:
    """Whether there is a leaf of each of these kinds."""
    return all(has_any(flat_inputs, kind) for kind in types_or_checks)


def get_bounding_boxes(flat_inputs: Iterable[Any]) -> BoundingBoxes:
    """The first `BoundingBoxes`."""
    for leaf in flat_inputs:
        if isinstance(leaf, BoundingBoxes):
            return leaf
    raise ValueError("expected BoundingBoxes in the sample, but found none")


def _common(
    flat_inputs: Iterable[Any], kinds: tuple[Kind, ...], measure: Callable[[Any], list[int]]
) -> tuple[int, ...]:
    sizes = {tuple(measure(leaf)) for leaf in flat_inputs if check_type(leaf, kinds)}
    if not sizes:
        raise TypeError("expected an image in the sample, but found none")
    if len(sizes) > 1:
        raise ValueError(f"expected one size throughout the sample, but found {sorted(sizes)}")
    return sizes.pop()


def query_chw(flat_inputs: Iterable[Any]) -> tuple[int, int, int]:
    """The (channels, height, width) that all images and videos share."""
    channels, height, width = _common(flat_inputs, ALL_IMAGES, F.get_dimensions)
    return channels, height, width


def query_size(flat_inputs: Iterable[Any]) -> tuple[int, int]:
    """The (height, width) that all images, videos, masks and boxes share."""
    height, width = _common(flat_inputs, (*ALL_IMAGES, Mask, BoundingBoxes), F.get_size)
    return height, width


def check_labels_getter(owner: object, getter: LabelsGetter) -> None:
    if not (getter in ("default", None) or callable(getter)):
        raise ValueError(
            f"{type(owner).__name__}: expected 'default', a function or None as labels_getter, but "
            f"got {getter!r}"
        )


def labels_in(owner: object, sample: Any, getter: LabelsGetter) -> Any:
    """By default they are a sequence's second item, or what that or a dict has under "labels"."""
    if not isinstance(getter, str):
        return None if getter is None else getter(sample)
    target = sample[1] if isinstance(sample, tuple | list) and len(sample) > 1 else sample
    if F.is_pure_tensor(target):
        return target
    keys = {str(key).lower(): key for key in target} if isinstance(target, Mapping) else {}
    for name in ("labels", *keys):
        if "label" in name and name in keys:
            return target[keys[name]]
    raise ValueError(
        f"{type(owner).__name__}: expected labels as the sample's second item, or under a key such "
        f"as 'labels', but got {list(keys) or type(target).__name__}; pass labels_getter="
    )
