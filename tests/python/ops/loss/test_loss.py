import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import plait
import plait.nn.functional as F
from layouts import LAYOUTS, in_layout
from oracle import FLOAT_DTYPES, compare, compare_error, random_array

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)
REDUCTIONS = ["none", "mean", "sum"]
scores = st.lists(st.integers(1, 5), min_size=1, max_size=4)
options = [
    st.sampled_from(REDUCTIONS),
    st.booleans(),
    st.sampled_from([0, 0.2]),
    st.sampled_from(LAYOUTS),
    st.integers(1, 2),
]


def classes_and_targets(shape):
    dim = min(1, len(shape) - 1)
    return shape[dim], np.random.default_rng(1).integers(0, shape[dim], np.delete(shape, dim))


def probabilities(shape, seed=0):
    return np.random.default_rng(seed).random(shape)


@quick
@given(scores, st.sampled_from([-100, 1]), *options)
def test_class_indices(shape, ignored, reduction, weighted, smoothing, layout, order):
    classes, target = classes_and_targets(shape)
    target.flat[1::3] = ignored
    target.flat[0] = 0

    def run(fw, x, target):
        x = in_layout(fw, x, layout)
        weight = fw.from_numpy(probabilities(classes)) if weighted else None
        common = {"weight": weight, "ignore_index": ignored, "reduction": reduction}
        entropy = fw.nn.functional.cross_entropy(x, target, label_smoothing=smoothing, **common)
        return entropy, fw.nn.functional.nll_loss(x, target, **common).square()

    compare(run, random_array(shape, "float64"), target, order=order)


@quick
@given(scores, *options)
def test_class_probabilities(shape, reduction, weighted, smoothing, layout, order):
    def run(fw, x, target, weight):
        return fw.nn.functional.cross_entropy(
            in_layout(fw, x, layout),
            target,
            weight if weighted else None,
            reduction=reduction,
            label_smoothing=smoothing,
        )

    weight = probabilities(classes_and_targets(shape)[0])
    compare(run, random_array(shape, "float64"), probabilities(shape), weight, order=order)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_cross_entropy_of_images(layout, reduction):
    def run(fw, x, target):
        return fw.nn.functional.cross_entropy(in_layout(fw, x, layout), target, reduction=reduction)

    shape = (2, 3, 101, 103)
    compare(run, random_array(shape), classes_and_targets(shape)[1], order=1)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_cross_entropy_of_a_vocabulary_whose_scores_change_afterwards(reduction):
    def run(fw, x, target):
        scores = (x * 3)[:, 1:]
        weight = fw.linspace(0.5, 2, 300, dtype=x.dtype)
        loss = fw.nn.functional.cross_entropy(scores, target, weight, None, 7, None, reduction)
        scores.detach().zero_()
        return loss

    compare(run, random_array((5, 301)), np.array([299, 7, 0, 12, 12]))


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
def test_cross_entropy_dtypes(dtype):
    target = classes_and_targets((6, 10))[1].astype(np.uint8)
    compare(
        lambda fw, *both: fw.nn.functional.cross_entropy(*both),
        random_array((6, 10)),
        target,
        dtype=dtype,
        order=1,
    )


def test_half_mean_over_more_targets_than_the_dtype_can_count():
    loss = F.cross_entropy(plait.zeros(70000, 2).half(), plait.zeros(70000).long())
    assert loss.item() == pytest.approx(np.log(2), rel=1e-3)


@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("batch", [0, 2])
def test_no_target_counts(reduction, batch):
    def run(fw, x, target):
        return fw.nn.functional.cross_entropy(x, target, reduction=reduction)

    compare(run, random_array((batch, 3)), np.full(batch, -100), order=1)


def test_meta():
    x, target = plait.empty(4, 3, device="meta"), plait.empty(4, device="meta").long()
    assert F.cross_entropy(x, target, reduction="none").shape == (4,)
    assert F.binary_cross_entropy(x, x).shape == ()


@pytest.mark.parametrize("loss", ["cross_entropy", "nll_loss"])
@pytest.mark.parametrize("target", [3, -1, 2**40])
def test_a_target_out_of_range(loss, target):
    compare_error(
        lambda fw: getattr(fw.nn.functional, loss)(fw.zeros(2, 3), fw.tensor([0, target])),
        f"^{loss}: .* got {target}, which is out of bounds",
    )


@pytest.mark.parametrize(
    "name", ["mse_loss", "l1_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits"]
)
@pytest.mark.parametrize("reduction", REDUCTIONS)
@pytest.mark.parametrize("weighted", [False, True])
def test_elementwise_losses(name, reduction, weighted):
    def run(fw, x, target):
        weight = fw.from_numpy(probabilities((3, 4), 2)) if weighted else None
        return getattr(fw.nn.functional, name)(x, target, reduction=reduction, weight=weight)

    def run_against_the_formula(fw, x, target):
        if fw is plait:
            return run(fw, x, target)
        losses = -target * x.log() - (1 - target) * (1 - x).log()
        losses = losses * fw.from_numpy(probabilities((3, 4), 2)) if weighted else losses
        return losses if reduction == "none" else getattr(losses, reduction)()

    arrays = probabilities((3, 4)), probabilities((3, 4), 1)
    if name == "binary_cross_entropy":
        # PyTorch's second derivative adds an epsilon to its divisors, which costs it digits.
        compare(run, *arrays, order=1)
        compare(run_against_the_formula, *arrays, order=2)
    else:
        compare(run, *arrays, order=2)


def test_logits_at_zero_and_far_from_it():
    def run(fw, x, target):
        pos_weight = fw.from_numpy(3 * probabilities(7))
        return fw.nn.functional.binary_cross_entropy_with_logits(
            x, target, reduction="none", pos_weight=pos_weight
        )

    compare(run, np.array([[0, 1e4, -1e4, 30, -30, 0.5, -2]] * 2), probabilities((2, 7)), order=2)


def test_probabilities_of_zero_and_one():
    def run(fw, x):
        return fw.nn.functional.binary_cross_entropy(x, fw.tensor([0.0, 1, 0, 1]), reduction="none")

    compare(run, np.float32([0, 0, 1, 1]), order=1)


@pytest.mark.parametrize("name", ["mse_loss", "l1_loss"])
def test_broadcasting_warns(name):
    with pytest.warns(UserWarning, match="broadcast"):
        loss = getattr(F, name)(plait.zeros(3, 1), plait.ones(3), reduction="sum")
    assert loss.item() == 9


@pytest.mark.parametrize(
    ("legacy", "reduction"),
    [({"reduce": False}, "none"), ({"size_average": False}, "sum"), ({"reduce": True}, "mean")],
)
def test_deprecated_reduction_arguments(legacy, reduction):
    x, target = plait.ones(3), plait.zeros(3)
    with pytest.warns(UserWarning, match="deprecated"):
        assert plait.equal(
            F.l1_loss(x, target, **legacy), F.l1_loss(x, target, reduction=reduction)
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, z: f.cross_entropy(z(2, 3), z(3).long()), "batch size 2"),
        (lambda f, z: f.cross_entropy(z(2, 3, 4), z(2, 3).long()), r"target of shape \[2, 4\]"),
        (lambda f, z: f.cross_entropy(z(2, 3), z(2)), "int64"),
        (lambda f, z: f.cross_entropy(z(2, 3), z(2, 3).long()), "probabilities"),
        (lambda f, z: f.cross_entropy(z(2, 3), z(2, 3), ignore_index=1), "ignore_index"),
        (lambda f, z: f.cross_entropy(z(2, 3), z(2).long(), z(2)), "each of 3 classes"),
        (lambda f, z: f.cross_entropy(z(2, 3), z(2).long(), z(3).double()), "float64"),
        (lambda f, z: f.cross_entropy(z(2, 3), z(2).long(), z(3).requires_grad_()), "gradient"),
        (lambda f, z: f.cross_entropy(z(2, 3), z(2).long(), label_smoothing=2), "label_smoothing"),
        (lambda f, z: f.cross_entropy(z(2, 3), z(2).long(), reduction="max"), "'max'"),
        (lambda f, z: f.nll_loss(z(()), z(()).long()), "nll_loss"),
        (lambda f, z: f.nll_loss(z(3), z(2).long()), "one target"),
        (lambda f, z: f.mse_loss(z(2), z(2), weight=z(3)), "weight"),
        (lambda f, z: f.binary_cross_entropy(z(2), z(3)), "target"),
        (lambda f, z: f.binary_cross_entropy(z(2) + 2, z(2)), "input between 0 and 1, but got 2"),
        (lambda f, z: f.binary_cross_entropy(z(2), z(2) / 0), "target between 0 and 1"),
        (lambda f, z: f.binary_cross_entropy_with_logits(z(2), z(2), z(3, 2)), "weight"),
        (lambda f, z: f.binary_cross_entropy_with_logits(z(2), z(2).long()), "floating-point"),
    ],
)
def test_bad_arguments(call, message):
    compare_error(lambda fw: call(fw.nn.functional, fw.zeros), message)
