"""What the op table's random inputs do not reach."""

import array
import math

import numpy as np
import pytest
import torch

import plait
from oracle import assert_same


@pytest.mark.parametrize(
    "source",
    [
        "histogram(t([0.0, 1, 2, 3, 4]), 4)",
        "histogram(t([0.0, 1, 2, 3, 9, math.nan]), t([0.0, 1, 1, 3]))",
        "histogram(t([2.0, 2]), 3)",
        "histogram(empty(0), 2)",
        "histogram(t([1.0, 2]), 2, range=(1, 1)).bin_edges",
        "histogramdd(t([[0.0, 1], [1, 0], [2, 2]]), 2, [0, 2, 0, 1]).hist",
        "gradient(t([1, 4, 9]), spacing=[t([0, 1, 3])])",
        "gradient(t([1.0, 4, 9]), spacing=2.0, dim=0)",
        "trapezoid(empty(3, 0))",
        "trapezoid(t([[1.0, 2, 3]]), t([[0.0, 1, 3], [0, 2, 4]]))",
        "cumulative_trapezoid(t([1j, 2, 3]))",
        "combinations(arange(3), 4)",
        "combinations(arange(3), 0)",
        "nonzero_static(t(3), size=2)",
        "empty_strided((2, 3), (1, 4)).stride(), ones(1).new_empty_strided((0, 2), (5, 1)).shape",
        "is_nonzero(t([0.5])), t(0).is_nonzero(), is_same_size(ones(2), zeros(2))",
        "typename(1), typename(math.sin), typename(ones(1))[5:]",
    ],
)
def test_corners(source):
    ours, theirs = (
        eval(source, vars(fw) | {"t": fw.tensor, "math": math}) for fw in (plait, torch)
    )
    assert_same(ours, theirs)


def test_a_histogram_counts_beyond_float32s_integers():
    points = plait.zeros(1).expand(2**20)
    assert plait.histogram(points, 1, weight=points + 0.1).hist.item() == pytest.approx(0.1 * 2**20)


def test_integers_are_integrated_without_wrapping():
    values = plait.tensor([200, 200, 100], dtype=plait.uint8)
    assert plait.trapezoid(values).item() == 350
    assert plait.gradient(values)[0].tolist() == np.gradient([200.0, 200, 100]).tolist()


def test_steps_between_uint64_points_are_exact():
    x = plait.from_numpy(np.array([2**64 - 1, 2**64 - 3, 2**64 - 7, 1], np.uint64))
    y = plait.tensor([1.0, 3.0, 7.0, 7.0], dtype=plait.float64)
    assert plait.cumulative_trapezoid(y, x).tolist() == [-4, -24, -7 * 2.0**64]
    assert plait.gradient(y, spacing=(x,))[0][:2].tolist() == [-1, -1]


def test_a_value_on_an_edge_falls_where_numpy_puts_it():
    for values in ([0], [0, 0.3, 0.6, 0.9, 1.2, 1.5]):
        expected, _ = np.histogram(np.float32(values), 100)
        assert plait.histogram(plait.tensor(values).float()).hist.tolist() == expected.tolist()


def test_falling_edges_are_refused():
    with pytest.raises(RuntimeError, match="histogram: expected rising edges"):
        plait.histogram(plait.ones(3), plait.tensor([0.0, 2, 1]))


def test_a_part_is_replaced_for_each_sample():
    whole, parts = plait.zeros(2, 3), plait.randn(4, 3)
    each = plait.vmap(lambda part: whole.select_scatter(part, 0, 1))(parts)
    assert each[:, 1].equal(parts) and not each[:, 0].any()


def test_frombuffer_shares_memory():
    numbers = array.array("i", [1, 2, 3, 4])
    middle = plait.frombuffer(numbers, dtype=plait.int32, count=2, offset=4)
    middle += 10
    assert numbers.tolist() == [1, 12, 13, 4]
    for options in ({"count": 5}, {"offset": 16}, {"offset": 2}, {"offset": 2, "count": 1}):
        with pytest.raises(ValueError, match="frombuffer: expected"):
            plait.frombuffer(numbers, dtype=plait.int32, **options)
