import pytest
import torch

import plait
from oracle import ALL_DTYPES
from snippets import check, check_error, compare_outcome, error_lines, evaluate, lines

FACTORIES = [
    "fw.empty(2, 3, **k).fill_(1)",
    "fw.zeros(2, 3, **k)",
    "fw.ones((67,), **k)",
    "fw.full((2, 0, 3), 7, **k)",
    "fw.full((), 7, **k)",
    "fw.arange(2, 90, 3, **k)",
    "fw.linspace(0, 20, 11, **k)",
    "fw.eye(3, 4, **k)",
    "fw.empty_like(r(3), **k).fill_(1)",
    "fw.zeros_like(r(3), **k)",
    "fw.ones_like(r(3), **k)",
    "fw.full_like(r(3), 2, **k)",
    "r(3).new_empty(2, 3, **k).fill_(1)",
    "r(3).new_zeros((2, 3), **k)",
    "r(3).new_ones(2, **k)",
    "r(3).new_full((2,), 5, **k)",
]


@pytest.mark.parametrize("factory", FACTORIES)
def test_keywords(factory):
    keywords = [f"dtype=fw.{dtype}" for dtype in ALL_DTYPES]
    keywords += ["", "device='meta'", "device=fw.device('cpu'), dtype=None", "requires_grad=True"]
    for keyword in keywords:
        source = f"k = dict({keyword}); {factory}"
        compare_outcome(lambda fw, source=source: evaluate(fw, source))


@lines("""
    fw.zeros([2, 3]), fw.zeros(()), fw.zeros(0), fw.ones(r(2, 3).shape), fw.zeros(size=(2,))
    fw.zeros(np.int64(2), T(3)), fw.ones((T(2), 1))
    fw.full((2,), True), fw.full((2,), 2**62 + 1), fw.full((2,), 0.1), fw.full((2,), -inf)
    fw.full((2,), 2.9, dtype=fw.int8), fw.full_like(T([1]), 2.9), fw.full((2,), T(3.0))
    fw.arange(5), fw.arange(5.0), fw.arange(0), fw.arange(3, 3), fw.arange(5, -5, -3)
    fw.arange(0, 1, 0.1), fw.arange(1, 2.5, 0.5), fw.arange(end=3), fw.arange(1, 7, step=2)
    fw.arange(2**62, 2**62 + 5), fw.arange(-(2**61), 2**61, 2**60), fw.arange(100_000)
    fw.arange(0, 1000, 0.01, dtype=fw.float64), fw.arange(T(4)), fw.arange(4.0, dtype=fw.int64)
    fw.linspace(0, 1, 7), fw.linspace(3, -2, 2), fw.linspace(3, 9, 1), fw.linspace(0, 1, steps=0)
    fw.linspace(0, 10, 4, dtype=fw.int64), fw.linspace(0.9, 5.9, 5, dtype=fw.int32)
    fw.linspace(0.1, 0.7, 100, dtype=fw.float64)[[0, -1]].tolist()
    fw.eye(3), fw.eye(4, 2), fw.eye(0), fw.eye(2, 0), fw.eye(1)
    x = r(2, 3, 4).permute(2, 0, 1); fw.zeros_like(x), fw.ones_like(x[::2]), x.new_ones(2, 2)
    fw.zeros_like(r(3, 1).expand(3, 4)), fw.ones_like(leaf(2)), fw.ones_like(r(2).to('meta'))
    fw.zeros_like(r(2, 3).t(), memory_format=fw.contiguous_format)
    fw.empty(2, 3, 4, 5, memory_format=fw.channels_last).zero_()
    fw.full_like(r(2, 3, 4, 5), 1, memory_format=fw.channels_last)
    fw.zeros_like(r(2).to('meta'), device='cpu'), fw.empty(2**20, 2**20, device='meta')
""")
def test_values_and_strides(source):
    check(source, strides=True)


def test_the_default_dtype():
    try:
        for fw in (plait, torch):
            fw.set_default_dtype(fw.float64)
        check("fw.get_default_dtype(), fw.zeros(1), fw.arange(2.0), fw.full((1,), 0.1), fw.eye(1)")
        check("T([1]) / 3, T([2]).sqrt(), T([1]) * 0.1, fw.ones(1, dtype=fw.float32) * 0.1")
    finally:
        for fw in (plait, torch):
            fw.set_default_dtype(fw.float32)


@error_lines(r"""
    fw.empty(2, -1) -> empty: .*\[2, -1\]
    fw.zeros(-1) -> zeros: .*\[-1\]
    fw.ones(2**40, 2**40) -> ones: .*1099511627776
    fw.zeros(2.0) -> zeros
    fw.zeros() -> zeros
    fw.zeros(2, dtype='float32') -> zeros
    fw.zeros(2, device='abacus') -> abacus
    fw.zeros(2, dtype=fw.int64, requires_grad=True) -> int64
    fw.full((2,), 300, dtype=fw.uint8) -> full: .*300.*uint8
    fw.full((2,), 1e39) -> full: .*float32
    fw.empty(2, 3, memory_format=fw.channels_last) -> empty: .*rank 4
    fw.arange(0, 5, 0) -> arange: .*step 0
    fw.arange(5, 0) -> arange: .*start 5, end 0
    fw.arange(5, 4, 2) -> arange: .*start 5, end 4
    fw.arange(inf) -> arange: .*inf
    fw.arange(0, nan) -> arange: .*nan
    fw.linspace(0, 1, -1) -> linspace: .*-1
    fw.eye(-1) -> eye: .*-1
    fw.set_default_dtype(fw.int32) -> set_default_dtype: .*int32
""")
def test_errors(source, match):
    check_error(source, match)
