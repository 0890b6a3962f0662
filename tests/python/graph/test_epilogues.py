"""Loops that run on each part of a kernel's result, against eager mode, bit for bit."""

import pytest

import plait
from plait.testing import assert_close


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1025, 40, 67), (200, 300, 333), (64, 8, 1100)]
)
@pytest.mark.parametrize("dtype", [plait.float32, plait.float64])
def test_an_epilogue_sees_each_element_of_a_product_once(rows, depth, columns, dtype):
    def function(x, weight, row, column, total, places):
        y = x @ weight
        total.add_(y * row + column)
        return (
            (x @ weight * 2).tanh() > 0,
            x @ -weight + places,
            (x * 2) @ weight + total.mT.contiguous().mT,
        )

    shapes = [(2, rows, depth), (depth, columns), (columns,), (2, rows, 1), (2, rows, columns)]
    expected = [plait.randn(shape, dtype=dtype) for shape in [*shapes, (rows, columns)]]
    actual = [x.clone() for x in expected]
    graph = plait.trace(function, *actual)
    assert str(graph).count("# matmul+") >= 3
    assert_close((graph(*actual), actual), (function(*expected), expected), rtol=0, atol=0)


@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (1, 2), (3, 2)])
@pytest.mark.parametrize("dtype", [plait.float32, plait.bfloat16])
def test_a_residual_joins_a_product_of_windows(kernel, stride, dtype):
    def function(x, weight, total):
        total.add_(plait.conv2d(x, weight, None, stride, kernel // 2).relu())

    shapes = [(2, 16, 21 * stride, 23 * stride), (288, 16, kernel, kernel), (2, 288, 21, 23)]
    x, weight, expected = (
        plait.randn(shape, dtype=dtype).contiguous(memory_format=plait.channels_last)
        for shape in shapes
    )
    total, compiled = expected.clone(), plait.compile(function, fullgraph=True)
    for _ in range(4):
        function(x, weight, expected)
        compiled(x, weight, total)
        assert total.equal(expected)


@pytest.mark.parametrize(
    ("channels", "height", "width"), [(32, 33, 41), (64, 24, 24), (64, 39, 15)]
)
def test_an_epilogue_sees_each_pixel_of_a_convolution_once(channels, height, width):
    def function(x, weight, scale, total):
        total.add_(plait.nn.functional.conv2d(x, weight, padding=1) * scale)
        return (plait.nn.functional.conv_transpose2d(x, weight, padding=1) + x).relu()

    image = (3, channels, height, width)
    shapes = [image, (channels, channels, 3, 3), (channels, 1, 1), image]
    expected = [plait.randn(shape) for shape in shapes]
    for i in (0, 3):
        expected[i] = expected[i].contiguous(memory_format=plait.channels_last)
    actual = [x.clone() for x in expected]
    graph = plait.trace(function, *actual)
    assert graph.kernel_count == 2
    assert_close((graph(*actual), actual), (function(*expected), expected), rtol=0, atol=0)


@pytest.mark.parametrize("activation", ["silu", "gelu", "hardswish"])
def test_a_gradient_works_out_the_input_of_an_activation_again(activation):
    functional = plait.nn.functional

    def function(x, scale, shift, weight):
        before = (x * scale + shift).requires_grad_()
        y = functional.conv2d(getattr(functional, activation)(before), weight, padding=1, groups=24)
        return plait.autograd.grad(y.square().sum(), before)

    x = plait.randn(3, 24, 33, 31).contiguous(memory_format=plait.channels_last)
    inputs = x, plait.randn(24, 1, 1), plait.randn(24, 1, 1), plait.randn(24, 1, 3, 3)
    graph = plait.trace(function, *inputs)
    assert str(graph).count("(x * scale) + shift") == 2
    assert_close(graph(*inputs), function(*inputs), rtol=0, atol=0)
