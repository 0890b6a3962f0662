"""`scatter_rows`, through its kernel and through its decomposition, against loops in NumPy."""

import os

import numpy as np
import pytest

import plait
from oracle import ALL_DTYPES, random_array, to_numpy

pytestmark = pytest.mark.on_devices

FORMS = ["kernel", "decomposed", "traced"]
MODES = pytest.mark.parametrize("overwrite", [True, False])


@pytest.fixture(params=[f"{form}{place}" for form in FORMS for place in ("", " in place")])
def scatter(request):
    def call(x, *args, **kwargs):
        if "in place" not in request.param:
            return plait.scatter_rows(x, *args, **kwargs)
        copy = x.clone()
        assert copy.scatter_rows_(*args, **kwargs) is copy
        return copy

    def traced(*args, **kwargs):
        return plait.trace(call, *args, **kwargs)(*args, **kwargs)

    if "traced" in request.param:
        return traced
    if "decomposed" in request.param:
        return lambda *args, **kwargs: plait._C._call_decomposed(lambda: call(*args, **kwargs))
    return call


def reference(x, index, updates, overwrite):
    result = x.copy()
    result[index] = 0
    for position, update in zip(index, updates, strict=False):
        result[position] = update if overwrite else result[position] + update
    return result


def test_sums_leave_out_the_old_row(scatter):
    x = plait.tensor([[1.0, 1], [2, 2], [3, 3]])
    updates = plait.tensor([[1.0, 1], [2, 2], [3, 3], [4, 4]])
    result = scatter(x, plait.tensor([2, 1, 0, 1]), updates, overwrite=False)
    assert result.tolist() == [[3, 3], [6, 6], [1, 1]]
    assert x.tolist() == [[1, 1], [2, 2], [3, 3]]


@pytest.mark.parametrize(
    ("overwrite", "values", "grad"),
    [(True, [1, 30, 10, 4], [0.3, 0, 0.2, 0]), (False, [1, 50, 10, 4], [0.3, 0.2, 0.2, 0])],
)
@pytest.mark.parametrize("count", [3, 4])
def test_values_and_gradients_with_duplicates_and_extra_rows(
    scatter, overwrite, values, grad, count
):
    x = plait.tensor([1, 2, 3, 4], dtype=plait.float64, requires_grad=True)
    updates = plait.tensor([10, 20, 30, 40][:count], dtype=plait.float64, requires_grad=True)
    result = scatter(x, plait.tensor([2, 1, -3]), updates, overwrite)
    result.backward(plait.tensor([0.1, 0.2, 0.3, 0.4], dtype=plait.float64))
    assert result.tolist() == values
    assert x.grad.tolist() == [0.1, 0, 0, 0.4]
    assert updates.grad.tolist() == grad[:count]


@MODES
@pytest.mark.parametrize("dtype", ALL_DTYPES)
@pytest.mark.parametrize(("shape", "count"), [((6, 2, 3), 20), ((400,), 9), ((3, 1100), 8)])
def test_every_dtype(scatter, overwrite, dtype, shape, count):
    kind = getattr(plait, dtype)
    x = plait.from_numpy(random_array(shape, dtype)).to(kind)
    updates = plait.from_numpy(random_array((count + 2, *shape[1:]), dtype, 1)).to(kind)
    index = np.random.default_rng(2).integers(-3, 3, count)
    # Half types sum in float32, and are rounded once.
    wide = plait.float32 if "float16" in dtype else kind
    expected = reference(x.to(wide).numpy(), index, updates.to(wide).numpy(), overwrite)
    result = scatter(x, plait.from_numpy(index), updates, overwrite)
    assert result.dtype == kind
    np.testing.assert_array_equal(to_numpy(result), to_numpy(plait.from_numpy(expected).to(kind)))


@pytest.mark.parametrize("dtype", [plait.float16, plait.bfloat16])
def test_half_sums_do_not_stall(scatter, dtype):
    index = plait.zeros(4096, dtype=plait.int64)
    result = scatter(plait.ones(1, dtype=dtype), index, plait.ones(4096, dtype=dtype), False)
    assert result.item() == 4096


@MODES
@pytest.mark.parametrize("dtype", [plait.int32, plait.int64])
def test_shapes_of_the_index(scatter, overwrite, dtype):
    x, updates = plait.zeros(3, 2), plait.tensor([[1.0, 2], [3, 4]])
    column = plait.tensor([[2], [0]], dtype=dtype)
    assert scatter(x, column, updates, overwrite).tolist() == [[3, 4], [0, 0], [1, 2]]
    one = plait.tensor(-2, dtype=dtype)
    assert scatter(x, one, updates[0], overwrite).tolist() == [[0, 0], [1, 2], [0, 0]]
    assert scatter(x, one.expand(2), updates, overwrite)[1].tolist() == (
        [3, 4] if overwrite else [4, 6]
    )


@MODES
@pytest.mark.parametrize("width", [3, 0])
@pytest.mark.parametrize("bad", [100, -101, 2**63 - 1, -(2**63)])
def test_an_index_out_of_range_is_refused_before_any_write(scatter, overwrite, width, bad):
    x, updates = plait.zeros(100, width), plait.ones(3, width)
    assert scatter(x, plait.tensor([0, 99, -100]), updates, overwrite)[99].sum() == width
    index = plait.tensor([0, 99, bad])
    message = rf"index {bad} is out of bounds.*\[-100, 100\) at position 2"
    with pytest.raises(IndexError, match=message):
        scatter(x, index, updates, overwrite)
    with pytest.raises(IndexError, match=message):
        x.scatter_rows_(index, updates, overwrite)
    assert not x.any()


@pytest.mark.parametrize(
    ("x", "index", "updates"),
    [
        ((), (1,), (1,)),
        ((3, 2), (2, 2), (4, 2)),
        ((3, 2), (2, 1, 1), (2, 2)),
        ((3, 2), (2,), (1, 2)),
        ((3, 2), (2,), (2, 3)),
        ((3, 2), (2,), (2,)),
        ((3, 2), (), (1, 2)),
        ((3,), (1,), ()),
    ],
)
def test_a_wrong_shape_is_a_value_error(scatter, x, index, updates):
    with pytest.raises(ValueError, match="scatter_rows"):
        scatter(plait.zeros(x), plait.zeros(index, dtype=plait.int64), plait.zeros(updates))


@pytest.mark.parametrize(
    ("index", "updates"),
    [
        (plait.float32, plait.float32),
        (plait.int16, plait.float32),
        (plait.bool, plait.float32),
        (plait.int64, plait.float64),
    ],
)
def test_a_wrong_dtype_is_a_value_error(scatter, index, updates):
    with pytest.raises(ValueError, match="scatter_rows"):
        scatter(plait.zeros(3), plait.zeros(1, dtype=index), plait.zeros(1, dtype=updates))


@MODES
@pytest.mark.parametrize(("rows", "count"), [(100, 0), (0, 4)])
def test_an_empty_index_or_input(scatter, overwrite, rows, count):
    x = plait.arange(float(rows)).view(rows, 1).requires_grad_()
    updates = plait.ones(4, 1, requires_grad=True)
    result = scatter(x, plait.zeros(count, dtype=plait.int64), updates, overwrite)
    result.sum().backward()
    assert plait.equal(result, x)
    assert plait.equal(x.grad, plait.ones(rows, 1))
    assert plait.equal(updates.grad, plait.zeros(4, 1))
    assert rows == 0 or result.data_ptr() != x.data_ptr()


@MODES
@pytest.mark.parametrize("crowd", [1, 7, 3000])
def test_the_same_bits_with_any_thread_count(scatter, overwrite, crowd):
    x, updates = random_array((3000, 40)), random_array((5000, 40), seed=1)
    index = np.random.default_rng(2).integers(0, crowd, 5000)
    expected = reference(x, index, updates, overwrite)
    before = plait.get_num_threads()
    try:
        for threads in (1, 2, 5):
            plait.set_num_threads(threads)
            result = scatter(*map(plait.from_numpy, (x, index, updates)), overwrite)
            assert result.numpy().tobytes() == expected.tobytes()
    finally:
        plait.set_num_threads(before)


@MODES
def test_in_place_through_a_view_and_from_itself(overwrite):
    x = plait.arange(6).view(2, 3)
    x.t().scatter_rows_(plait.tensor([2, 0]), x.t(), overwrite)
    assert x.tolist() == [[1, 1, 0], [4, 4, 3]]
    order = plait.tensor([1, 2, 0])
    assert order.scatter_rows_(order, order, overwrite).tolist() == [0, 1, 2]


@pytest.mark.skipif("PLAIT_TEST_HUGE" not in os.environ, reason="needs 11 GB; set PLAIT_TEST_HUGE")
@MODES
def test_more_than_two_billion_elements(overwrite):
    count = 10_759_233
    x, updates = plait.zeros(183_826, 256), plait.ones(count, 256)
    updates[-1] = 2
    result = plait.scatter_rows(x, plait.ones(count, dtype=plait.int64), updates, overwrite)
    assert result[1].tolist() == [2 if overwrite else count + 1] * 256
    assert result.count_nonzero() == 256
