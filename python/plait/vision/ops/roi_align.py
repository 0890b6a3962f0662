"""Features of regions, as Mask R-CNN reads them (arXiv:1703.06870)."""

from __future__ import annotations

from collections.abc import Sequence

import plait
from plait import _C, Tensor, nn
from plait.nn.modules._arguments import settings

__all__ = ["RoIAlign", "roi_align"]


def roi_align(
    input: Tensor,
    boxes: Tensor | Sequence[Tensor],
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Divides each box into `output_size` bins, and averages bilinear samples of `input` in each.

    `input` is (N, C, H, W), and the result (K, C, height, width). `boxes` is (K, 5), with the
    number of an image before each box, or else a list with (L, 4) boxes for each image. They get no
    gradient, and are multiplied by `spatial_scale`. A bin has `sampling_ratio` samples along each
    side, or by default about one for each pixel. With `aligned`, pixels have their centres at 0.5,
    1.5 and so on, in place of the whole numbers.
    """
    if not isinstance(boxes, Tensor):
        boxes = _numbered(boxes)
    return _C._roi_align(input, boxes, output_size, spatial_scale, sampling_ratio, aligned)


def _numbered(lists: Sequence[Tensor]) -> Tensor:
    if not (isinstance(lists, Sequence) and all(isinstance(boxes, Tensor) for boxes in lists)):
        raise TypeError(
            f"roi_align: expected a tensor of boxes or a list of them, but got {lists!r}"
        )
    shapes = [list(boxes.shape) for boxes in lists]
    if not shapes or any(shape[1:] != [4] for shape in shapes):
        raise RuntimeError(f"roi_align: expected boxes (L, 4) for each image, but got {shapes}")
    # The half types cannot count the images of a large batch.
    wide = (boxes.to(plait.promote_types(boxes.dtype, plait.float32)) for boxes in lists)
    return plait.cat([nn.functional.pad(boxes, (1, 0), value=n) for n, boxes in enumerate(wide)])


class RoIAlign(nn.Module):
    """`roi_align` as a layer."""

    def __init__(
        self,
        output_size: int | Sequence[int],
        spatial_scale: float,
        sampling_ratio: int,
        aligned: bool = False,
    ) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale
        self.sampling_ratio, self.aligned = sampling_ratio, aligned

    def forward(self, input: Tensor, rois: Tensor | Sequence[Tensor]) -> Tensor:
        return roi_align(
            input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned
        )

    def extra_repr(self) -> str:
        return settings(self, "output_size", "spatial_scale", "sampling_ratio", "aligned")
