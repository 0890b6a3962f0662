"""What the op table leaves out of plait.vision.ops: large inputs, ties, edges and layers."""

import numpy as np
import pytest
import torch

import plait
from oracle import assert_same
from plait.vision import ops
from snippets import error_lines, evaluate, lines
from vision_oracle import LIBRARIES


def run(fw, source):
    rng = np.random.default_rng(0)

    def boxes(*count, reach=100):
        starts = rng.uniform(-0.2, 1, (*count, 2)) * reach
        return fw.from_numpy(
            np.concatenate([starts, starts + rng.random((*count, 2)) * reach / 2], -1)
        )

    def with_gradient(function, x):
        result = function(x.requires_grad_())
        weights = fw.from_numpy(rng.random(tuple(result.shape))).to(x.dtype)
        return result, fw.autograd.grad((result * weights).sum(), x)[0]

    scope = {"ops": LIBRARIES[fw].ops, "boxes": boxes, "with_gradient": with_gradient}
    return evaluate(fw, source, **scope)


@lines("""
    ops.nms(boxes(1500).float(), r(1500, dtype="float32"), 0.4)
    ops.nms(boxes(300).round(), r(300).round(), 0.5)
    ops.nms(boxes(0), r(0), 0.5)
    ops.nms(T([[0, 0, 10, 1], [0, 0, 1, 1.0]]), T([2, 1.0]), 0.1)
    ops.nms(T([[0, 0, 0, 0], [0, 0, 0, 0], [0, 0, nan, 1], [0, 0, 1, 1]]), T([4, 3, 2, 1.0]), 0)
    ops.batched_nms(boxes(3000), r(3000), fw.arange(3000) % 7, 0.3)
    ops.batched_nms(boxes(0), r(0), fw.arange(0), 0.3)
    ops.box_iou(boxes(2, 3).int(), boxes(1, 5).int())
    ops.box_iou(boxes(3, reach=1).half(), boxes(0).half())
    ops.box_area(T([[0, 0, 200, 200]], dtype=fw.uint8))
    ops.box_convert(T([[1, 2, 4, 7]]), "xyxy", "cxcywh")
    ops.masks_to_boxes(r(4, 5, 6).gt(1.2) * T([1, 0, 1, 1])[:, None, None])
    ops.generalized_box_iou_loss(boxes(0), boxes(0), "mean")
    ops.sigmoid_focal_loss(T([-90, 90, 0.5]), T([1, 1, 0.0]), -1, 1.5, "sum")
    with_gradient(lambda x: ops.complete_box_iou(x, boxes(6)), boxes(5))
    with_gradient(lambda x: ops.complete_box_iou_loss(x, boxes(9)), boxes(9))
    with_gradient(lambda x: ops.generalized_box_iou_loss(x, x.detach()), boxes(3))
    with_gradient(lambda x: ops.roi_align(x, [boxes(30), boxes(9)], 3, 0.2), r(2, 83, 17, 19))
    with_gradient(lambda x: ops.roi_align(x, [boxes(1)], 1, 0.2, 3, True), r(1, 11, 30, 30))
    with_gradient(lambda x: ops.roi_align(x, [boxes(4).flip(1)], 2, 0.1, 3, True), r(1, 2, 9, 9))
    with_gradient(lambda x: ops.roi_align(x, [boxes(0)], 2), r(1, 2, 3, 3))
    ops.RoIAlign((2, 5), 0.1, -1, True)(r(1, 150, 8, 9).float(), [boxes(40).float()])
    ops.stochastic_depth(r(2, 3), 1.0, "row"), ops.stochastic_depth(r(2, 3), 0.5, "batch", False)
""")
def test_results(source):
    assert_same(run(plait, source), run(torch, source))


@error_lines("""
    ops.nms(r(3, 5), r(3), 0.5) -> nms: expected boxes of shape .N, 4., but got .3, 5.
    ops.nms(r(3, 4), r(2), 0.5) -> nms: expected scores of shape .3.
    ops.batched_nms(r(3, 4), r(3), r(2), 0.5) -> batched_nms: expected idxs of shape .3.
    ops.box_iou(r(4), r(1, 4)) -> box_iou: expected boxes of shape
    ops.box_convert(r(1, 5), "xywhr", "xyxy") -> xywhr
    ops.distance_box_iou_loss(r(2, 4), r(3, 4)) -> distance_box_iou_loss
    ops.roi_align(r(2, 1, 3, 3), T([[2, 0, 0, 1, 1.0]]), 2) -> one of 2 images, but got 2
    ops.roi_align(r(1, 1, 3, 3), [r(2, 5)], 2) -> boxes .L, 4. for each image
    ops.roi_align(r(1, 1, 3, 3), [r(2, 4)], 0) -> a positive output_size
    ops.roi_align(r(1, 1, 3, 3), [r(2, 4)], 2, 1, 2**40) -> a sampling_ratio of at most
    ops.sigmoid_focal_loss(r(2), r(2), 2) -> an alpha from 0 to 1
    ops.stochastic_depth(r(2), 0.5, "column") -> column
    ops.stochastic_depth(r(2), 1.5, "row") -> p from 0 to 1
""")
def test_errors(source, match):
    with pytest.raises((RuntimeError, ValueError), match=match):
        run(plait, source)


def test_absurd_regions_give_zeros():
    boxes = plait.tensor([[-1e30, -1e30, 1e30, 1e30], [np.nan] * 4, [0, 0, np.inf, np.inf]])
    assert not ops.roi_align(plait.ones(1, 2, 3, 3), [boxes], 2).any()


@pytest.mark.parametrize(("mode", "kinds"), [("row", {0, 4}), ("batch", {0})])
def test_stochastic_depth_drops_rows_or_batches_whole(mode, kinds):
    plait.manual_seed(0)
    layer = ops.StochasticDepth(0.75, mode)
    results = plait.stack([layer(plait.ones(20, 3)) for _ in range(400)])
    assert set(results.unique().tolist()) == {0, 4} and abs(results.mean() - 1) < 0.25
    assert (results == results[..., :1]).all()
    assert set((results.amax(1) - results.amin(1)).unique().tolist()) == kinds


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        ("FrozenBatchNorm2d(4, 0.1)", (2, 4, 3, 3)),
        ("Conv2dNormActivation(4, 6, (3, 5), 2, groups=2, dilation=2)", (2, 4, 7, 7)),
        ("Conv2dNormActivation(4, 2, 1, norm_layer=None, activation_layer=None)", (2, 4, 3, 3)),
        ("Conv3dNormActivation(4, 2, activation_layer=fw.nn.GELU, inplace=None)", (2, 4, 3, 3, 3)),
        ("SqueezeExcitation(4, 2, fw.nn.SiLU)", (2, 4, 3, 3)),
        ("MLP(4, [5, 3], fw.nn.LayerNorm, bias=False)", (2, 4)),
        ("Permute([1, 0])", (2, 4)),
    ],
)
def test_layers(layer, shape):
    ours, theirs = (run(fw, f"ops.{layer}.double()") for fw in (plait, torch))
    torch.manual_seed(0)
    state = {key: x.uniform_(0.5, 1) if x.ndim else x for key, x in theirs.state_dict().items()}
    ours.load_state_dict({key: plait.from_numpy(x.numpy()) for key, x in state.items()})
    assert repr(ours) == repr(theirs)
    assert_same(ours(run(plait, f"r{shape}")), theirs(run(torch, f"r{shape}")))


def test_a_frozen_norm_takes_the_state_of_a_learning_one():
    learning, frozen = plait.nn.BatchNorm2d(2), ops.FrozenBatchNorm2d(2)
    learning(x := plait.arange(16.0).view(2, 2, 2, 2))
    frozen.load_state_dict(learning.state_dict())
    plait.testing.assert_close(frozen(x), learning.eval()(x))
    assert not list(frozen.parameters())
