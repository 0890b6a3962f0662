import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import plait
from oracle import ALL_DTYPES, compare_error, packed, random_array


@pytest.fixture(autouse=True)
def default_options():
    yield
    for fw in (plait, torch):
        fw.set_printoptions(profile="default")


def assert_same_text(make, text=repr):
    assert text(make(plait)) == text(make(torch)).replace("torch.", "plait.")


SPECIAL = [0.0, -0.0, 0.5, -2.5, 1000.0, 1001.0, 1e-4, 1e8, 1.5e8, math.inf, -math.inf, -math.nan]


@given(st.lists(st.sampled_from(SPECIAL) | st.floats(), max_size=4))
@settings(max_examples=300)
def test_notation(values):
    assert_same_text(lambda fw: fw.tensor(values, dtype=fw.float64))
    assert_same_text(lambda fw: fw.tensor(values))


options = st.fixed_dictionaries(
    {"profile": st.sampled_from(["default", "short", "full"])},
    optional={
        "precision": st.integers(0, 20),
        "threshold": st.integers(0, 30),
        "edgeitems": st.integers(0, 3),
        "linewidth": st.integers(0, 100),
        "sci_mode": st.booleans(),
    },
)


@given(st.lists(st.integers(0, 7), max_size=3), st.sampled_from(ALL_DTYPES), options)
@settings(max_examples=400)
def test_layout(shape, dtype, options):
    def make(fw):
        fw.set_printoptions(**options)
        return fw.from_numpy(random_array(shape, dtype)).to(getattr(fw, dtype))

    assert_same_text(make)


@pytest.mark.parametrize(
    "make",
    [
        lambda fw: fw.arange(1001),
        lambda fw: fw.arange(2400).view(2, 8, 10, 15).permute(3, 0, 2, 1).float(),
        lambda fw: fw.ones(1).expand(10**9, 10**9),
        lambda fw: fw.tensor([-(2**63), 2**63 - 1]),
        lambda fw: fw.ones(2, 3, device="meta"),
        lambda fw: fw.ones(0, dtype=fw.int64, device="meta"),
        lambda fw: fw.ones((), device="meta", requires_grad=True),
    ],
)
def test_special_tensors(make):
    assert_same_text(make)
    assert_same_text(make, str)


def test_remarks_wrap():
    for width in range(30, 70):
        for fw in (plait, torch):
            fw.set_printoptions(linewidth=width)
        assert_same_text(lambda fw: fw.ones(2, 3, dtype=fw.float64, requires_grad=True))
        assert_same_text(lambda fw: fw.ones(3, dtype=fw.float16, requires_grad=True))


def test_packed_storage():
    array = random_array((2, 3, 2, 2))
    assert repr(packed(plait.tensor(array))) == repr(torch.tensor(array))


def test_history():
    y = plait.ones(2, requires_grad=True) * 2
    assert repr(y) == f"tensor([2., 2.], grad_fn=<{y.grad_fn.name()}>)"


def test_subclasses_print_their_name():
    def make(fw):
        return type("Image", (fw.Tensor,), {})(fw.ones(2, 2))

    assert_same_text(make)


def test_format():
    assert_same_text(lambda fw: fw.tensor(1.5, requires_grad=True), lambda x: f"{x} {x:8.3f}")
    assert_same_text(lambda fw: fw.tensor(255), lambda x: f"{x} {x:#x}")
    assert_same_text(lambda fw: fw.from_numpy(np.ones(1)), format)
    assert_same_text(lambda fw: fw.ones((), device="meta"), format)
    compare_error(lambda fw: f"{fw.ones(1):.2f}", r"shape \[1\]")


@pytest.mark.parametrize(
    "wrong", [{"precision": -1}, {"precision": 10**9}, {"edgeitems": -1}, {"profile": "long"}]
)
def test_bad_options_change_nothing(wrong):
    with pytest.raises(ValueError, match="set_printoptions"):
        plait.set_printoptions(linewidth=5, **wrong)
    assert repr(plait.tensor([0.5, 1])) == "tensor([0.5000, 1.0000])"
