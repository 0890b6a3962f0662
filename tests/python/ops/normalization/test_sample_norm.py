"""Layer, RMS, group, instance and local response norm."""

import numpy as np
import pytest
import torch

import plait
from oracle import assert_same, compare, compare_error, packed, random_array, to_numpy
from twins import compare_layers, twins

F = plait.nn.functional


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda nn: nn.LayerNorm(5), (2, 3, 5)),
        (lambda nn: nn.LayerNorm([3, 5], eps=0.1, bias=False), (3, 5)),
        (lambda nn: nn.LayerNorm(5, elementwise_affine=False), (2, 5)),
        (lambda nn: nn.RMSNorm((3, 5), eps=0.1), (2, 3, 5)),
        (lambda nn: nn.GroupNorm(2, 6), (3, 6)),
        (lambda nn: nn.GroupNorm(3, 6, affine=False), (2, 6, 2, 3, 2)),
        (lambda nn: nn.InstanceNorm1d(3, affine=True), (3, 5)),
        (lambda nn: nn.InstanceNorm2d(3), (2, 3, 4, 5)),
        (lambda nn: nn.InstanceNorm3d(3, affine=True, bias=False), (2, 3, 2, 2, 2)),
        (lambda nn: nn.LocalResponseNorm(4, alpha=0.5), (2, 6, 3)),
        (lambda nn: nn.LocalResponseNorm(9, alpha=0.5, k=2), (2, 3, 2, 2)),
    ],
)
def test_layers(make, shape):
    assert repr(make(plait.nn)) == repr(make(torch.nn))
    assert_same(list(make(plait.nn).parameters()), list(make(torch.nn).parameters()))
    compare_layers(make, lambda fw, layer, x: layer(x), shape, order=2)


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
@pytest.mark.parametrize("shape", [(3000, 37), (40, 1100), (0, 4)])
def test_many_and_long_rows(name, shape):
    def norm(fw, x, weight):
        return getattr(fw.nn.functional, name)(x, shape[1:], weight)

    compare(norm, random_array(shape), random_array(shape[1:]), order=1, tolerance=3e-4)


@pytest.mark.parametrize("shape", [(2, 22, 25, 25), (3, 4, 40, 40), (2, 12, 1, 3), (0, 4, 2, 2)])
@pytest.mark.parametrize("is_packed", [False, True])
def test_group_norm_in_both_orders(shape, is_packed):
    def norm(fw, x, weight, bias):
        return fw.group_norm(packed(x) if is_packed and fw is plait else x, 2, weight, bias)

    arrays = [random_array(size, "float64") for size in (shape, shape[1], shape[1])]
    compare(norm, *arrays, order=1, tolerance=1e-9)
    compare(norm, *arrays, dtype="float32", order=1, tolerance=3e-4)


@pytest.mark.parametrize(
    "norm", [lambda x: F.layer_norm(x, (8, 600)), lambda x: F.group_norm(x, 1)]
)
def test_a_large_mean_does_not_cancel_the_variance(norm):
    x = random_array((2, 8, 600)) + np.float32(3000)
    exact = x.astype("float64")
    exact = (exact - exact.mean((1, 2), keepdims=True)) / exact.std((1, 2), keepdims=True)
    np.testing.assert_allclose(to_numpy(norm(plait.tensor(x))), exact, atol=1e-3)


def test_float32_parameters_beside_a_half_input():
    def norms(fw, x, weight):
        x = x.bfloat16()
        return fw.layer_norm(x, (4,), weight, weight), fw.group_norm(x, 2, weight, weight)

    compare(norms, random_array((3, 4, 4)), random_array(4))


def test_instance_norm_tracks_running_statistics():
    layers = twins(lambda nn: nn.InstanceNorm2d(3, 0.01, 0.3, True, track_running_stats=True))
    for seed, training in enumerate([True, True, False]):
        x = random_array((2, 3, 4, 5), "float64", seed)
        compare(lambda fw, x, training=training: layers[fw].train(training)(x), x, order=1)
        assert_same(list(layers[plait].buffers()), list(layers[torch].buffers()))


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda fw: fw.layer_norm(fw.ones(2, 3), (2,)), "ends in normalized_shape"),
        (lambda fw: fw.layer_norm(fw.ones(()), (1,)), "ends in normalized_shape"),
        (lambda fw: fw.layer_norm(fw.ones(2, 3), ()), "at least one size"),
        (lambda fw: fw.layer_norm(fw.ones(2, 3), (3,), fw.ones(2)), "weight of shape"),
        (lambda fw: fw.layer_norm(fw.ones(2, 3), (3,), fw.ones(3).double()), "dtype"),
        (lambda fw: fw.layer_norm(fw.ones(2, 3).long(), (3,)), "floating-point"),
        (lambda fw: fw.group_norm(fw.ones(2, 3, 2), 2), "divisible"),
        (lambda fw: fw.nn.GroupNorm(2, 3), "divisible"),
        (lambda fw: fw.nn.functional.instance_norm(fw.ones(2, 3, 1)), "more than 1 spatial"),
        (lambda fw: fw.nn.InstanceNorm2d(3)(fw.ones(2, 3)), "3D or 4D"),
        (lambda fw: fw.nn.InstanceNorm1d(3, affine=True)(fw.ones(2, 4, 5)), "num_features"),
        (lambda fw: fw.nn.LocalResponseNorm(2)(fw.ones(2, 3)), "3 or more"),
    ],
)
def test_errors(call, match):
    compare_error(call, match)
