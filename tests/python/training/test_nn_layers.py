import math

import numpy as np
import pytest
import torch

import plait
from oracle import assert_same, compare, compare_error, random_array
from plait import nn

LAYERS = [
    (lambda nn: nn.Identity(3, unused=1), (2, 3)),
    (lambda nn: nn.Flatten(), (2, 3, 4)),
    (lambda nn: nn.Unflatten(1, (2, -1)), (2, 6)),
    (lambda nn: nn.Linear(4, 3), (2, 5, 4)),
    (lambda nn: nn.Linear(4, 3, bias=False), (4,)),
    (lambda nn: nn.Conv1d(4, 6, 3, 2, 1, groups=2), (2, 4, 9)),
    (lambda nn: nn.Conv2d(2, 3, (3, 2), dilation=2, bias=False), (2, 2, 7, 6)),
    (lambda nn: nn.Conv2d(2, 3, 3, padding="same"), (2, 5, 5)),
    (lambda nn: nn.Conv3d(2, 3, 2, padding=(1, 0, 1)), (1, 2, 3, 4, 3)),
    (lambda nn: nn.ConvTranspose1d(4, 6, 3, 2, 1, 1, groups=2), (2, 4, 5)),
    (lambda nn: nn.ConvTranspose2d(2, 3, 2, 2, dilation=2), (2, 2, 3, 4)),
    (lambda nn: nn.ConvTranspose3d(2, 3, 2, bias=False), (1, 2, 2, 3, 2)),
    (lambda nn: nn.BatchNorm1d(3, momentum=None), (5, 3)),
    (lambda nn: nn.BatchNorm1d(3, affine=False), (5, 3, 2)),
    (lambda nn: nn.BatchNorm2d(3, 1e-3, 0.3, bias=False), (2, 3, 4, 4)),
    (lambda nn: nn.BatchNorm3d(3, track_running_stats=False), (2, 3, 2, 2, 2)),
    (lambda nn: nn.MaxPool1d(3, 2, 1, ceil_mode=True), (2, 3, 8)),
    (lambda nn: nn.MaxPool2d(2, return_indices=True), (2, 3, 5, 4)),
    (lambda nn: nn.MaxPool3d(2, 1, dilation=2), (1, 2, 4, 4, 4)),
    (lambda nn: nn.AvgPool1d(3, padding=1, count_include_pad=False), (2, 3, 8)),
    (lambda nn: nn.AvgPool2d(2, ceil_mode=True), (2, 3, 5, 5)),
    (lambda nn: nn.AvgPool3d(2, 1, divisor_override=3), (1, 2, 3, 3, 3)),
    (lambda nn: nn.AdaptiveAvgPool1d(3), (2, 3, 8)),
    (lambda nn: nn.AdaptiveAvgPool2d((None, 2)), (2, 3, 4, 5)),
    (lambda nn: nn.AdaptiveAvgPool3d(1), (1, 2, 3, 3, 3)),
    (lambda nn: nn.AdaptiveMaxPool1d(3, return_indices=True), (2, 3, 8)),
    (lambda nn: nn.AdaptiveMaxPool2d((3, 2)), (2, 3, 4, 5)),
    (lambda nn: nn.AdaptiveMaxPool3d(2), (1, 2, 3, 3, 3)),
    (lambda nn: nn.Dropout(1.0), (2, 3)),
    (lambda nn: nn.Dropout1d(1.0, inplace=True), (2, 3, 2)),
    (lambda nn: nn.Dropout2d(1.0), (2, 3, 2, 2)),
    (lambda nn: nn.Dropout3d(1.0), (2, 3, 2, 2, 2)),
    (lambda nn: nn.ReLU(), (9,)),
    (lambda nn: nn.ReLU(inplace=True), (9,)),
    (lambda nn: nn.LeakyReLU(0.2, inplace=True), (9,)),
    (lambda nn: nn.GELU("tanh"), (9,)),
    (lambda nn: nn.SiLU(inplace=True), (9,)),
    (lambda nn: nn.Sigmoid(), (9,)),
    (lambda nn: nn.Tanh(), (9,)),
    (lambda nn: nn.Softmax(0), (3, 4)),
    (lambda nn: nn.LogSoftmax(-1), (3, 4)),
]


@pytest.mark.parametrize(("make", "shape"), LAYERS, ids=[repr(m(torch.nn)) for m, _ in LAYERS])
def test_layers_match_pytorch_in_training_and_evaluation(make, shape):
    def run(fw):
        layer = make(fw.nn).double()
        with fw.no_grad():
            for seed, parameter in enumerate(layer.parameters()):
                parameter.copy_(fw.from_numpy(random_array(tuple(parameter.shape), seed=seed)))
        results = [repr(layer), list(layer.state_dict())]
        for seed, training in enumerate([True, True, False]):
            leaf = fw.from_numpy(random_array(shape, "float64", seed)).requires_grad_()
            x = leaf * 1
            output = layer.train(training)(x)
            (output[0] if isinstance(output, tuple) else output).sin().sum().backward()
            results += [output, x, leaf.grad]
        return [results, list(layer.buffers()), [p.grad for p in layer.parameters()]]

    assert_same(run(plait), run(torch))


@pytest.mark.parametrize(
    "loss",
    [
        lambda nn, x, w, p, c: nn.L1Loss(reduction="sum")(x, p),
        lambda nn, x, w, p, c: nn.MSELoss()(x, p),
        lambda nn, x, w, p, c: nn.NLLLoss(w, ignore_index=1)(x, c),
        lambda nn, x, w, p, c: nn.CrossEntropyLoss(w, ignore_index=0, label_smoothing=0.1)(x, c),
        lambda nn, x, w, p, c: nn.BCELoss(w, reduction="none")(x.sigmoid(), p),
        lambda nn, x, w, p, c: nn.BCEWithLogitsLoss(w, pos_weight=w * 2)(x, p),
    ],
)
def test_losses_match_pytorch(loss):
    def run(fw, x):
        weight = fw.from_numpy(np.array([1.0, 2.0, 0.5]))
        targets = fw.from_numpy(np.linspace(0, 1, 12).reshape(4, 3))
        return loss(fw.nn, x, weight, targets, fw.from_numpy(np.array([0, 2, 1, 2])))

    compare(run, random_array((4, 3), "float64"), order=1)


def test_transposed_convolution_takes_an_output_size():
    layer, x = nn.ConvTranspose2d(1, 1, 3, stride=2, padding=1), plait.zeros(1, 1, 4, 4)
    assert layer(x, output_size=(8, 7)).shape == (1, 1, 8, 7)
    assert layer(x, output_size=(1, 1, 7, 8)).shape == (1, 1, 7, 8)
    with pytest.raises(ValueError, match="from 7 to 8"):
        layer(x, output_size=(9, 8))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda fw: fw.nn.Conv2d(3, 4, 1, groups=2), "in_channels=3"),
        (lambda fw: fw.nn.Conv2d(3, 4, 1, groups=0), "groups=0"),
        (lambda fw: fw.nn.Conv2d(3, 4, 1, padding="full"), "'full'"),
        (lambda fw: fw.nn.Conv2d(3, 4, 1, 2, "same"), "stride"),
        (lambda fw: fw.nn.Conv2d(3, 4, 1, padding_mode="mirror"), "'mirror'"),
        (lambda fw: fw.nn.Linear(-1, 4), "-1"),
        (lambda fw: fw.nn.BatchNorm2d(3)(fw.zeros(2, 3)), "expected 4D input"),
        (lambda fw: fw.nn.Dropout(1.5), "1.5"),
        (lambda fw: fw.nn.init.xavier_normal_(fw.zeros(3)), "2 dimensions"),
        (lambda fw: fw.nn.init.kaiming_normal_(fw.zeros(3, 3), mode="both"), "'both'"),
        (lambda fw: fw.nn.init.calculate_gain("swish"), "swish"),
        (lambda fw: fw.nn.init.eye_(fw.zeros(3)), "matrix"),
    ],
)
def test_bad_settings_raise_pytorchs_exception(mistake, message):
    compare_error(mistake, message)


def test_transposed_convolutions_pad_only_with_zeros():
    with pytest.raises(ValueError, match="reflect"):
        nn.ConvTranspose2d(1, 1, 3, padding=1, padding_mode="reflect")


def test_a_model_built_on_the_meta_device_infers_shapes():
    meta = {"device": "meta"}
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, **meta),
        nn.BatchNorm2d(8, **meta),
        nn.Flatten(),
        nn.Linear(32, 5, **meta),
    )
    assert model(plait.empty(2, 3, 4, 4, **meta)).shape == (2, 5)


@pytest.mark.parametrize(
    "fill",
    [
        lambda nn, x: nn.init.constant_(x, 3),
        lambda nn, x: nn.init.ones_(x),
        lambda nn, x: nn.init.eye_(x.flatten(1).detach()),
        lambda nn, x: nn.init.uniform_(x, -1, 3),
        lambda nn, x: nn.init.normal_(x, 2, 0.5),
        lambda nn, x: nn.init.trunc_normal_(x, std=0.02),
        lambda nn, x: nn.init.trunc_normal_(x, 1, 2, 0, 3),
        lambda nn, x: nn.init.trunc_normal_(x, 0, 1, 1, 30),
        lambda nn, x: nn.init.trunc_normal_(x, 0, 1, -0.1, 0.3),
        lambda nn, x: nn.init.xavier_uniform_(x, nn.init.calculate_gain("tanh")),
        lambda nn, x: nn.init.xavier_normal_(x, nn.init.calculate_gain("leaky_relu", 2)),
        lambda nn, x: nn.init.kaiming_uniform_(x, a=math.sqrt(5)),
        lambda nn, x: nn.init.kaiming_normal_(x, mode="fan_out", nonlinearity="relu"),
        lambda nn, x: nn.Linear(50, 1000).weight,
        lambda nn, x: nn.Linear(3, 50000).bias,
        lambda nn, x: nn.ConvTranspose2d(200, 50, 3, groups=2).weight,
    ],
)
def test_initial_values_have_pytorchs_distribution(fill):
    def quantiles(fw):
        fw.manual_seed(0)
        values = fill(fw.nn, fw.nn.Parameter(fw.zeros(200, 50, 5))).detach().numpy()
        return np.quantile(values, [0.02, 0.25, 0.5, 0.75, 0.98, 0.999]), values.std()

    (ours, _), (theirs, spread) = quantiles(plait), quantiles(torch)
    np.testing.assert_allclose(ours[:5], theirs[:5], rtol=0, atol=0.1 * spread)
    np.testing.assert_allclose(ours[5], theirs[5], rtol=0, atol=0.5 * spread)


def test_trunc_normal_reaches_far_tails_and_refuses_empty_ranges():
    tail = nn.init.trunc_normal_(
        plait.empty(2000).double(), a=50, b=math.inf, generator=plait.Generator()
    )
    # So far out, the excess over the bound is exponential with a mean of 1 / 50.
    assert float((tail - 50).mean()) == pytest.approx(1 / 50, rel=0.1)
    for bad in ({"a": 1, "b": 0}, {"std": 0}, {"mean": math.nan}, {"a": math.inf, "b": math.inf}):
        with pytest.raises(RuntimeError, match="trunc_normal_"):
            nn.init.trunc_normal_(tail, **bad)


@pytest.mark.parametrize(
    ("layer", "arguments", "name"),
    [
        ("Linear", (3.0, 4), "in_features"),
        ("Linear", (3, -4), "out_features"),
        ("Conv2d", (3, 4, 3.0), "kernel_size"),
        ("Conv2d", (3, 4, (3, -1)), "kernel_size"),
        ("Conv1d", (3.0, 4, 3), "in_channels"),
        ("Conv1d", (4, 4, 3, 1, 0, 1, 2.0), "groups"),
        ("ConvTranspose2d", (3, 4.0, 3), "out_channels"),
        ("BatchNorm2d", (3.0,), "num_features"),
    ],
)
def test_a_bad_size_names_the_layer_and_the_argument(layer, arguments, name):
    compare_error(lambda fw: getattr(fw.nn, layer)(*arguments), f"^{layer}: .*{name}")


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda nn: nn.GroupNorm("2", 4), "GroupNorm: .* num_groups"),
        (lambda nn: nn.MultiheadAttention(4, 2, kdim=1.5), "MultiheadAttention: .* kdim"),
        (lambda nn: nn.Embedding(3, 2, "0"), "Embedding: .* padding_idx"),
        (lambda nn: nn.LSTM(3, 2, proj_size=None), "LSTM: .* proj_size"),
        (lambda nn: nn.GRU(3, 2, dropout="0.5"), "GRU: .* dropout"),
        (lambda nn: nn.Conv1d(2, 2, 1, groups=1.0), "Conv1d: .* groups"),
        (lambda nn: nn.BatchNorm1d(2, momentum="0")(plait.ones(2, 2)), "BatchNorm1d: .* momentum"),
    ],
)
def test_an_argument_of_the_wrong_type_is_named(call, match):
    with pytest.raises(TypeError, match=match):
        call(plait.nn)


@pytest.mark.parametrize("base", ["_BatchNorm", "BatchNorm2d"])
def test_a_subclass_of_batch_norm_chooses_its_ranks(base):
    values = np.random.default_rng(0).standard_normal((4, 3, 2), dtype=np.float32)

    def run(fw):
        class AnyRank(getattr(fw.nn.modules.batchnorm, base)):
            def _check_input_dim(self, input):
                pass

        layer = AnyRank(3)
        return layer(fw.tensor(values)).detach().numpy(), layer.running_var.numpy()

    for ours, theirs in zip(run(plait), run(torch), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)
