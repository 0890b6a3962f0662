"""The options, modules and errors of the robust, likelihood and margin losses."""

import numpy as np
import pytest

import plait
from oracle import compare, compare_error, random_array

X, Y, Z = (random_array((6, 4), "float64", seed) for seed in range(3))
SIGNS = np.sign(Z).astype("int64")
CLASSES = np.array([0, 3, 1, 1, 2, 0])

CASES = [
    ("SmoothL1Loss", {}, [X, Y]),
    ("SmoothL1Loss", {"beta": 0.0}, [X, Y]),
    ("SmoothL1Loss", {"beta": 2.5}, [X, Y]),
    ("HuberLoss", {"delta": 0.4}, [X, Y]),
    ("KLDivLoss", {}, [X, np.abs(Y)]),
    ("KLDivLoss", {"log_target": True}, [X, Y]),
    ("PoissonNLLLoss", {}, [X, np.abs(Y)]),
    ("PoissonNLLLoss", {"log_input": False, "full": True, "eps": 0.1}, [np.abs(X), 3 * np.abs(Y)]),
    ("GaussianNLLLoss", {"full": True}, [X, Y, np.abs(Z)]),
    ("GaussianNLLLoss", {}, [X, Y, np.abs(Z[:, 0])]),
    ("GaussianNLLLoss", {}, [X, Y, np.abs(Z[:, :1])]),
    ("HingeEmbeddingLoss", {"margin": 0.3}, [X, SIGNS]),
    ("MarginRankingLoss", {"margin": 0.3}, [X, Y, SIGNS]),
    ("SoftMarginLoss", {}, [X, SIGNS]),
    ("MultiLabelSoftMarginLoss", {}, [X, (SIGNS + 1) // 2]),
    ("CosineEmbeddingLoss", {"margin": -0.2}, [X, Y, SIGNS[:, 0]]),
    ("CosineEmbeddingLoss", {}, [X[0], Y[0], np.array(1)]),
    ("TripletMarginLoss", {}, [X, Y, Z]),
    ("TripletMarginLoss", {"margin": 0.5, "p": 1, "eps": 0.1, "swap": True}, [X, Y, Z]),
]


@pytest.mark.filterwarnings("ignore:reduction. 'mean' divides")
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize(("name", "options", "arrays"), CASES)
def test_modules(name, options, arrays, reduction):
    compare(
        lambda fw, *xs: getattr(fw.nn, name)(**options, reduction=reduction)(*xs), *arrays, order=1
    )


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_weights(reduction):
    def losses(fw, x, y, classes):
        weight = y.detach().abs()
        return (
            fw.nn.functional.huber_loss(x, y, reduction, weight=weight),
            fw.nn.MultiLabelSoftMarginLoss(weight[0], reduction=reduction)(x, y.sigmoid()),
            fw.nn.MultiMarginLoss(2, 0.5, weight[0], reduction=reduction)(x, classes),
            fw.nn.MultiMarginLoss(reduction=reduction)(x[1], classes[1]),
        )

    compare(losses, X, Y, CLASSES, order=1)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_ctc(reduction):
    # Repeated labels, no labels, too few steps, no steps, and only just enough.
    targets = np.array([[1, 1, 0], [9, 9, 9], [0, 0, 1], [3, 9, 9], [3, 1, 0]])
    steps, counts = np.array([7, 4, 3, 0, 3]), np.array([3, 0, 3, 1, 3])

    def losses(fw, scores, targets, steps, counts):
        loss, log_probs = fw.nn.CTCLoss(2, reduction, True), scores.log_softmax(2)
        return (
            loss(log_probs, targets, steps, counts),
            loss(log_probs, targets[targets < 9].int(), steps.tolist(), counts.tolist()),
            loss(log_probs[:, 0], targets[0], steps[0], counts[0]),
            fw.nn.functional.ctc_loss(log_probs.detach(), targets, steps, counts, 2, reduction),
        )

    compare(losses, random_array((7, 5, 4), "float64"), targets, steps, counts, order=1)


def test_ctc_has_the_true_gradient_and_no_second():
    def loss(log_probs):
        return plait.nn.functional.ctc_loss(log_probs, plait.tensor([1, 1, 3]), [6], [3])

    x = plait.from_numpy(X).requires_grad_()
    assert plait.autograd.gradcheck(loss, [x])
    (grad,) = plait.autograd.grad(loss(x), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        grad.sum().backward()


@pytest.mark.parametrize(
    ("targets", "steps", "counts", "match"),
    [
        ([[4]], [3], [1], r"\[0, 4\), but got 4"),
        ([[-1]], [3], [1], "got -1"),
        ([[1]], [4], [1], "input_lengths"),
        ([[1]], [3], [2], "target_lengths"),
        ([1], [3], [-1], "target_lengths"),
        ([1, 1], [3], [1], "concatenated"),
        ([[1]], [3, 3], [1], "got 2 and 1"),
    ],
)
def test_ctc_checks_every_index(targets, steps, counts, match):
    with pytest.raises(RuntimeError, match=match):
        plait.nn.functional.ctc_loss(plait.zeros(3, 1, 4), plait.tensor(targets), steps, counts)


def test_edge_values():
    def losses(fw, x, y):
        F = fw.nn.functional
        return (
            F.kl_div(x, y.detach().relu(), reduction="batchmean"),
            F.gaussian_nll_loss(x, y, y.abs(), eps=0.5),
            F.gaussian_nll_loss(x, y, 0.25),
            F.smooth_l1_loss(x[:0], y[:0], reduction="sum"),
        )

    compare(losses, X, Y, order=1)


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda F, x: F.smooth_l1_loss(x, x, beta=-1), "beta"),
        (lambda F, x: F.huber_loss(x, x, delta=0), "delta"),
        (lambda F, x: F.huber_loss(x, x, weight=x[0]), "weight"),
        (lambda F, x: F.kl_div(x, x, reduction="median"), "median"),
        (lambda F, x: F.kl_div(x, x.long(), reduction="sum"), "int64"),
        (lambda F, x: F.gaussian_nll_loss(x, x, -x), "non-negative"),
        (lambda F, x: F.gaussian_nll_loss(x, x, x[0]), "var"),
        (lambda F, x: F.margin_ranking_loss(x, x, x[0]), "one rank"),
        (lambda F, x: F.multi_margin_loss(x, 3 * x[:, 0].long()), r"\[0, 3\), but got 3"),
        (lambda F, x: F.multi_margin_loss(x, -x[:, 0].long()), "got -1"),
        (lambda F, x: F.multi_margin_loss(x, x[0].long()), "shapes"),
        (lambda F, x: F.multi_margin_loss(x, x[:, 0].long(), p=3), "1 or 2"),
        (lambda F, x: F.cosine_embedding_loss(x, x, x), "shapes"),
        (lambda F, x: F.triplet_margin_loss(x, x, x, margin=0), "margin"),
    ],
)
def test_errors(call, match):
    compare_error(lambda fw: call(fw.nn.functional, fw.ones(2, 3)), match)
