"""Transforms that look at the boxes, or change only those."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from plait import Tensor
from plait.utils._pytree import tree_flatten, tree_unflatten
from plait.vision import ops
from plait.vision.transforms._base import as_range, below, uniform
from plait.vision.transforms.v2 import functional as F
from plait.vision.transforms.v2._queries import (
    ALL_IMAGES,
    LabelsGetter,
    check_labels_getter,
    get_bounding_boxes,
    has_any,
    labels_in,
    query_size,
)
from plait.vision.transforms.v2._transform import Params, Transform, as_sample
from plait.vision.transforms.v2.functional._boxes import corners_of
from plait.vision.transforms.v2.functional._dispatch import keeping_kind
from plait.vision.tv_tensors import BoundingBoxes, Mask, wrap
from plait.vision.tv_tensors._boxes import Format, as_format, check_clamping_mode

__all__ = [
    "ClampBoundingBoxes",
    "ConvertBoundingBoxFormat",
    "RandomIoUCrop",
    "SanitizeBoundingBoxes",
    "SetClampingMode",
]

# Without a least IoU of 1 to choose, a sample that no crop suits would be tried for ever.
_MOST_ROUNDS = 50


class RandomIoUCrop(Transform):
    """The crop of SSD (arXiv:1512.02325). Follow it with `SanitizeBoundingBoxes`.

    It chooses a least IoU from `sampler_options`, where 1 means no crop, and makes `trials` tries
    at a crop that has this IoU with a box whose centre it holds. The other boxes become zeros.
    """

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
    ) -> None:
        super().__init__()
        self.min_scale, self.max_scale = as_range(self, "the scales", (min_scale, max_scale), 0, 1)
        ratios = as_range(self, "the aspect ratios", (min_aspect_ratio, max_aspect_ratio), 0)
        self.min_aspect_ratio, self.max_aspect_ratio = ratios
        usual = [0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0]
        self.options, self.trials = usual if sampler_options is None else sampler_options, trials
        if not self.options:
            raise ValueError("RandomIoUCrop: expected sampler_options, but got an empty list")

    def check_inputs(self, flat_inputs: list[Any]) -> None:
        if not (has_any(flat_inputs, BoundingBoxes) and has_any(flat_inputs, *ALL_IMAGES)):
            raise TypeError("RandomIoUCrop: expected a sample with an image and BoundingBoxes")

    def _plait_windows(self, rows: int, columns: int) -> list[tuple[int, int, int, int]]:
        """The tries that have fitting proportions, as boxes."""
        windows = []
        for _ in range(self.trials):
            width, height = (
                int(n * uniform(self.min_scale, self.max_scale)) for n in (columns, rows)
            )
            if (
                width
                and height
                and self.min_aspect_ratio <= width / height <= self.max_aspect_ratio
            ):
                left, top = int(uniform(0, columns - width)), int(uniform(0, rows - height))
                windows.append((left, top, left + width, top + height))
        return windows

    def make_params(self, flat_inputs: list[Any]) -> Params:
        size, boxes = query_size(flat_inputs), corners_of(get_bounding_boxes(flat_inputs))
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        for _ in range(_MOST_ROUNDS):
            least_iou = self.options[below(len(self.options))]
            if least_iou >= 1:
                break
            windows = self._plait_windows(*size)
            corners = boxes.new_tensor(windows).view(len(windows), 1, 4)
            holds = ((corners[..., :2] < centres) & (centres < corners[..., 2:])).all(-1)
            suits = (holds & (ops.box_iou(corners[:, 0], boxes) >= least_iou)).any(1).tolist()
            if True in suits:
                left, top, right, bottom = windows[first := suits.index(True)]
                crop = top, left, bottom - top, right - left
                return {"crop": crop, "is_within_crop_area": holds[first]}
        return {}

    def transform(self, inpt: Any, params: Params) -> Any:
        if not params:
            return inpt
        cropped = self._call_kernel(F.crop, inpt, *params["crop"])
        if not isinstance(cropped, BoundingBoxes):
            return cropped
        return keeping_kind(Tensor.masked_fill, cropped, ~params["is_within_crop_area"][:, None], 0)


class SanitizeBoundingBoxes(Transform):
    """Removes boxes that are too small or leave the image, with their labels and their masks.

    `labels_getter` is a function of the sample that gives a tensor or a tuple of them, or else None
    if there are no labels. By default they are found under a key such as "labels". A `Mask` counts
    as one for each box if its first dimension is as long.
    """

    def __init__(
        self, min_size: float = 1.0, min_area: float = 1.0, labels_getter: LabelsGetter = "default"
    ) -> None:
        super().__init__()
        if min(min_size, min_area) < 1:
            raise ValueError(
                "SanitizeBoundingBoxes: expected a min_size and a min_area of at least 1, but got "
                f"{min_size} and {min_area}"
            )
        check_labels_getter(self, labels_getter)
        self.min_size, self.min_area, self.labels_getter = min_size, min_area, labels_getter

    def _plait_labels(self, sample: Any, count: int) -> Sequence[Tensor]:
        found = labels_in(self, sample, self.labels_getter)
        labels = () if found is None else found if isinstance(found, tuple | list) else (found,)
        for label in labels:
            if not isinstance(label, Tensor) or label.shape[:1] != (count,):
                got = list(label.shape) if isinstance(label, Tensor) else type(label).__name__
                raise ValueError(
                    f"SanitizeBoundingBoxes: expected a tensor of {count} labels, one for each "
                    f"box, but got {got}"
                )
        return labels

    def forward(self, *inputs: Any) -> Any:
        sample = as_sample(inputs)
        leaves, structure = tree_flatten(sample)
        _, valid = F.sanitize_bounding_boxes(
            get_bounding_boxes(leaves), min_size=self.min_size, min_area=self.min_area
        )
        params = {"valid": valid, "labels": self._plait_labels(sample, len(valid))}
        return tree_unflatten((self.transform(leaf, params) for leaf in leaves), structure)

    def transform(self, inpt: Any, params: Params) -> Any:
        valid = params["valid"]
        is_label = any(inpt is label for label in params["labels"])
        # A mask (H, W) is of the whole image, whatever its height.
        is_listed = isinstance(inpt, BoundingBoxes) or (isinstance(inpt, Mask) and inpt.ndim > 2)
        if is_label or (is_listed and len(inpt) == len(valid)):
            return keeping_kind(Tensor.__getitem__, inpt, valid)
        return inpt


class ClampBoundingBoxes(Transform):
    """Cuts boxes to their image, unless the mode is None. "auto" is the boxes' own mode."""

    _transformed_types = (BoundingBoxes,)

    def __init__(self, clamping_mode: str | None = "auto") -> None:
        super().__init__()
        self.clamping_mode = clamping_mode

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.clamp_bounding_boxes(inpt, clamping_mode=self.clamping_mode)


class SetClampingMode(Transform):
    """Sets the `clamping_mode` of boxes, for the transforms that follow."""

    _transformed_types = (BoundingBoxes,)

    def __init__(self, clamping_mode: str | None) -> None:
        super().__init__()
        check_clamping_mode("SetClampingMode", clamping_mode)
        self.clamping_mode = clamping_mode

    def transform(self, inpt: Any, params: Params) -> Any:
        return wrap(inpt.clone(), like=inpt, clamping_mode=self.clamping_mode)


class ConvertBoundingBoxFormat(Transform):
    """Gives boxes another format."""

    _transformed_types = (BoundingBoxes,)

    def __init__(self, format: Format) -> None:
        super().__init__()
        self.format = as_format("ConvertBoundingBoxFormat", format)

    def transform(self, inpt: Any, params: Params) -> Any:
        return F.convert_bounding_box_format(inpt, new_format=self.format)
