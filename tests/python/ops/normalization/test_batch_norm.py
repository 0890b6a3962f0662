import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import plait
import plait.nn.functional as F
from layouts import LAYOUTS, in_layout
from oracle import compare, compare_error, random_array


def arrays(shape, dtype):
    return [random_array(shape, dtype), *(random_array(shape[1], dtype, seed) for seed in (1, 2))]


def normalizer(layout="row_major", training=True, affine=(True, True)):
    def run(fw, x, weight, bias):
        mean, var = weight.detach() * 0.5, bias.detach().abs() + 0.5
        parameters = [p if used else None for p, used in zip((weight, bias), affine, strict=True)]
        if fw is not plait and affine == (False, True):
            # PyTorch's second derivative raises for a bias without a weight.
            parameters[0] = fw.ones_like(weight)
        x = in_layout(fw, x, layout)
        return (
            fw.nn.functional.batch_norm(x, mean, var, *parameters, training, 0.3, 1e-2),
            mean,
            var,
        )

    return run


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(
    st.integers(1, 5),
    st.sampled_from([1, 2, 3, 16, 21, 131]),
    st.lists(st.integers(1, 6), max_size=3),
    st.sampled_from(LAYOUTS),
    st.booleans(),
    st.tuples(st.booleans(), st.booleans()),
    st.integers(1, 2),
)
def test_values_statistics_and_gradients(batch, channels, sizes, layout, training, affine, order):
    assume(not training or batch * np.prod(sizes) > 1)
    compare(
        normalizer(layout, training, affine),
        *arrays((batch, channels, *sizes), "float64"),
        order=order,
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(7, 5, 67, 71), (9, 32, 28, 28), (70, 50, 7, 7), (3000, 70)])
def test_large_float32_inputs(layout, shape):
    run = normalizer(layout)

    def in_float32(fw, *tensors):
        # PyTorch stays in float64, since its own float32 sums are too coarse to judge by.
        dtype = fw.float32 if fw is plait else fw.float64
        y, mean, var = run(fw, *(t.to(dtype) for t in tensors))
        return y.double() / 16, mean.double(), var.double()

    compare(in_float32, *arrays(shape, "float64"), order=1, tolerance=1e-5)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_input_with_float32_parameters(dtype, training):
    def run(fw, x, weight, bias):
        x = x.to(getattr(fw, dtype))
        return normalizer("packed", training)(fw, x, weight, bias)

    tolerance = {"float16": 2e-3, "bfloat16": 1.6e-2}[dtype]
    compare(run, *arrays((4, 6, 5, 5), "float32"), order=1, tolerance=tolerance)


@pytest.mark.parametrize("layout", ["row_major", "packed"])
@pytest.mark.parametrize("outlier_row", [0, 1, 2, 63])
def test_a_large_mean_costs_no_accuracy(layout, outlier_row):
    x = random_array((8, 3, 64, 64)) + np.float32(1e5)
    x[0, 0, outlier_row, 0] += 300
    mean, var = plait.zeros(3), plait.ones(3)
    y = F.batch_norm(in_layout(plait, plait.from_numpy(x), layout), mean, var, None, None, True, 1)
    exact = x.astype(np.float64)
    np.testing.assert_allclose(mean.numpy(), exact.mean((0, 2, 3)), rtol=1e-7)
    np.testing.assert_allclose(var.numpy(), exact.var((0, 2, 3), ddof=1), rtol=2e-6)
    np.testing.assert_allclose(y.numpy().std((0, 2, 3), dtype=np.float64), 1, rtol=1e-5)


def test_results_do_not_depend_on_the_thread_count():
    def step():
        x = plait.from_numpy(random_array((16, 24, 33, 35))).requires_grad_()
        y = F.batch_norm(in_layout(plait, x, "packed"), None, None, training=True)
        y.backward(y.detach().exp())
        return y, x.grad

    threads = plait.get_num_threads()
    try:
        plait.set_num_threads(1)
        alone = step()
        plait.set_num_threads(3)
        assert all(map(plait.equal, alone, step()))
    finally:
        plait.set_num_threads(threads)


def test_training_between_evaluation_and_its_backward_pass():
    x = plait.from_numpy(random_array((4, 2))).requires_grad_()
    mean, var = plait.zeros(2), plait.full((2,), 4.0)
    y = F.batch_norm(x, mean, var, eps=0)
    F.batch_norm(x, mean, var, training=True)
    y.sum().backward()
    assert plait.equal(x.grad, plait.full((4, 2), 0.5))


def test_empty_and_meta():
    compare(normalizer(), *arrays((0, 3, 4), "float32"), order=1)
    x, stats = plait.empty(2, 3, 4, device="meta"), plait.empty(2, 3, device="meta")
    assert F.batch_norm(x, *stats.unbind(), training=True).shape == (2, 3, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda z: (z(1, 2), z(2), z(2), None, None, True), "more than 1 value per channel"),
        (lambda z: (z(3), z(3), z(3)), r"\(N, C, ...\)"),
        (lambda z: (z(3, 2), None, None), "outside training"),
        (lambda z: (z(3, 2), z(2), None, None, None, True), "or neither"),
        (lambda z: (z(3, 2), z(3), z(3)), "running_mean of shape"),
        (lambda z: (z(3, 2), z(2), z(2), z(5)), "weight of shape"),
        (lambda z: (z(3, 2), z(2).double(), z(2).double()), "float64"),
        (lambda z: (z(3, 2).long(), z(2), z(2)), "floating-point"),
        (lambda z: (z(3, 2), z(2).requires_grad_(), z(2)), "without a gradient"),
        (lambda z: (z(3, 2), z(2), z(2), None, None, True, 0.1, 0), "positive eps"),
    ],
)
def test_bad_arguments(arguments, message):
    compare_error(lambda fw: fw.nn.functional.batch_norm(*arguments(fw.zeros)), message)
