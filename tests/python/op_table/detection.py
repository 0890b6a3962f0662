"""The ops of plait.vision.ops, whose reference is torchvision."""

import importlib

import numpy as np

from op_table import Dim, K, M, custom, distinct, index, mask, normal, row, unit

WIDE = ("float32", "float64")
MANY = Dim(12, 5000)
FEATURES = (2, Dim(3, 128), Dim(7, 64), Dim(6, 64))


def corners(rng, shape):
    starts = rng.uniform(0, 4, (*shape[:-1], 2))
    return np.concatenate([starts, starts + rng.uniform(1, 4, starts.shape)], -1)


def boxes(count, **options):
    return custom(count, 4, values=corners, **options)


def numbered_corners(rng, shape):
    return np.concatenate([rng.integers(0, 2, (shape[0], 1)), corners(rng, shape)], 1)


REGIONS = custom(Dim(4, 200), 5, values=numbered_corners, grad=False)


def op(name, /, *args, dtypes=WIDE, **keywords):
    def rival(_, *arguments, **options):
        return getattr(importlib.import_module("torchvision.ops"), name)(*arguments, **options)

    def reference(*arguments, **options):
        torch = importlib.import_module("torch")
        tensors = (torch.from_numpy(x) if isinstance(x, np.ndarray) else x for x in arguments)
        return rival(torch, *tensors, **options).numpy()

    keywords |= {"dtypes": dtypes, "reference": reference, "rival": rival}
    return row(f"vision.ops.{name}", *args, **keywords)


ROWS = [
    op("box_area", boxes(M), dtypes=(*WIDE, "int64")),
    op("box_convert", boxes(M), "xyxy", "cxcywh"),
    op("box_convert", boxes(M), "cxcywh", "xywh"),
    op("box_convert", boxes(M), "xywh", "xyxy", dtypes=(*WIDE, "int64")),
    op("clip_boxes_to_image", boxes(M), (5, 3), dtypes=(*WIDE, "int64")),
    op("remove_small_boxes", boxes(M), 2, order=0, data_dependent=True),
    op("masks_to_boxes", mask(Dim(3, 100), Dim(2, 100), Dim(3, 100)), dtypes=("bool",), order=0),
    op("box_iou", boxes(M), boxes(K)),
    op("box_iou", boxes(M), boxes(K), "cxcywh"),
    op("generalized_box_iou", boxes(M), boxes(K)),
    op("distance_box_iou", boxes(M), boxes(K)),
    op("generalized_box_iou_loss", boxes(M), boxes(M)),
    op("distance_box_iou_loss", boxes(M), boxes(M), "mean"),
    # Their gradients hold one factor constant, so test_vision_ops.py checks those.
    op("complete_box_iou", boxes(M), boxes(K), order=0),
    op("complete_box_iou_loss", boxes(M), boxes(M), "sum", order=0),
    op("sigmoid_focal_loss", normal(M, K), unit(M, K)),
    op("nms", boxes(MANY), distinct(MANY), 0.2, order=0, data_dependent=True),
    op(
        "batched_nms",
        boxes(MANY),
        distinct(MANY),
        index(MANY, below=Dim(2, 80)),
        0.2,
        order=0,
        data_dependent=True,
    ),
    op("roi_align", normal(*FEATURES), REGIONS, (Dim(2, 7), Dim(3, 7))),
    op("roi_align", normal(*FEATURES), REGIONS, Dim(2, 7), 0.9, 2, True),
    op("stochastic_depth", normal(), 0.5, "row", random=True),
]
