"""plait.testing and gradcheck: each check passes a sound op and catches a planted fault."""

import math
import subprocess
import sys

import numpy as np
import pytest
import torch

import plait
from oracle import ALL_DTYPES, random_array
from plait.autograd import Function, gradcheck, gradgradcheck
from plait.autograd.gradcheck import GradcheckError
from plait.testing import CHECKS, assert_close, check_op, make_tensor

X = random_array((2, 3, 4), "float64")


def sine_with(derivative):
    class Sine(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.sin()

        @staticmethod
        def backward(ctx, gradient):
            return gradient * derivative(*ctx.saved_tensors)

    return Sine.apply


def spoiled(x):
    """The same but for element (1, 2, 3)."""
    error = plait.zeros(x.shape, dtype=x.dtype, device=x.device)
    error[1, 2, 3] = 0.5
    return x + error


def sine_spoiled_if(condition):
    return lambda x: spoiled(x.sin()) if condition(x) else x.sin()


def overwrites_its_input(x):
    result = x.sin()
    x.data[1, 2, 3] = 7
    return result


def test_a_sound_op_passes():
    check_op(plait.sin, [X], np.sin, inplace=plait.Tensor.sin_, out=plait.sin)
    check_op(sine_with(plait.cos), [plait.tensor(X)], np.sin, order=3)
    check_op(plait.sum, [X, 1], np.sum)


@pytest.mark.parametrize(
    ("op", "options", "message"),
    [
        (sine_spoiled_if(lambda x: True), {}, r"values check.*float32.*index \(1, 2, 3\)"),
        (sine_spoiled_if(lambda x: x.dtype == plait.bfloat16), {}, "values check.*bfloat16"),
        (lambda x: x.sin()[0], {}, "values check.*shape of result 0"),
        (lambda x: x.sin().double(), {}, "dtypes check.*float32.*float64"),
        (lambda x: x.float().sin(), {"dtypes": [plait.float16]}, "dtypes check.*float16"),
        (overwrites_its_input, {}, r"inputs check.*input 0.*index \(1, 2, 3\)"),
        (lambda x: x.sin()[:1] if x.is_meta else x.sin(), {}, "meta check.*shape of result 0"),
        (lambda x: x.sin() + 0 * x.sum().item(), {}, "meta check"),
        (
            sine_with(lambda x: spoiled(x.cos())),
            {},
            r"gradients check.*float64, order 1.*input element \(1, 2, 3\)",
        ),
        (sine_with(lambda x: x.cos() * 1.001), {}, "gradients check.*order 1"),
        (lambda x: x.detach().sin(), {}, "gradients check.*order 1"),
        (sine_with(lambda x: x.detach().cos()), {}, "gradients check.*order 2"),
        (
            sine_with(lambda x: spoiled(x.cos()) if x.dtype == plait.float16 else x.cos()),
            {},
            "gradients check.*float16, against float64",
        ),
        (sine_spoiled_if(lambda x: x.stride(-1) == 2), {}, "strides check.*with gaps"),
        (sine_spoiled_if(lambda x: x.stride(0) == 1), {}, "strides check.*column-major"),
        (sine_spoiled_if(lambda x: x.format == "NC1HWC0"), {}, "formats check.*NC1HWC0"),
        (plait.sin, {"inplace": plait.Tensor.cos_}, "inplace check.*result 0 is wrong"),
        (plait.sin, {"inplace": plait.sin}, "inplace check.*return its first input"),
        (plait.sin, {"out": plait.cos}, "out check.*result 0 is wrong"),
        (plait.sin, {"out": lambda x, out: x.sin()}, "out check.*return `out`"),
    ],
)
def test_a_planted_fault_is_caught(op, options, message):
    with pytest.raises(AssertionError, match=f"(?s){message}"):
        check_op(op, [X], np.sin, **options)


def test_a_wrong_decomposition_is_caught(monkeypatch):
    # Python cannot give an op a decomposition, so this op looks at the scope that it runs in.
    scopes, call_decomposed = [], plait._C._call_decomposed

    def in_scope(function):
        scopes.append(function)
        return call_decomposed(function)

    monkeypatch.setattr(plait._C, "_call_decomposed", in_scope)
    with pytest.raises(AssertionError, match="decomposition check"):
        check_op(sine_spoiled_if(lambda x: scopes), [X], np.sin)


def test_decompositions_replace_kernels_within_the_scope():
    def node():
        return plait.tensor(X, requires_grad=True).softmax(1).grad_fn.name()

    assert plait._C._call_decomposed(node) != node()


def test_a_random_op_must_follow_the_seed():
    state = plait.get_rng_state()
    check_op(lambda x: x * plait.rand_like(x), [X], np.copy, random=True)
    assert plait.equal(plait.get_rng_state(), state)
    own = plait.Generator()
    with pytest.raises(AssertionError, match="the same seed again"):
        check_op(lambda x: x.clone().normal_(generator=own), [X], np.copy, random=True)


def test_checks_can_be_skipped_by_name():
    check_op(lambda x: x.detach().sin(), [X], np.sin, skip=["gradients"])
    check_op(plait.cos, [X], np.sin, skip=CHECKS)
    with pytest.raises(ValueError, match="gradient'"):
        check_op(plait.sin, [X], np.sin, skip=["gradient"])


@pytest.mark.parametrize("fast_mode", [False, True])
def test_gradcheck(fast_mode):
    x = plait.tensor(X, requires_grad=True)
    assert gradcheck(lambda x, k: (x.sin() * k, x.argmax()), (x, 2), fast_mode=fast_mode)
    assert gradgradcheck(sine_with(plait.cos), x, fast_mode=fast_mode)
    assert gradgradcheck(plait.sin, x, gen_non_contig_grad_outputs=True, fast_mode=fast_mode)
    wrong = sine_with(lambda x: spoiled(x.cos()))
    with pytest.raises(GradcheckError, match=r"1 of 576 entries.*input element \(1, 2, 3\)"):
        gradcheck(wrong, x, fast_mode=fast_mode)
    assert not gradcheck(wrong, x, raise_exception=False, fast_mode=fast_mode)
    flat = sine_with(lambda x: x.detach().cos())
    assert gradcheck(flat, x, fast_mode=fast_mode)
    assert not gradgradcheck(flat, x, raise_exception=False, fast_mode=fast_mode)
    np.testing.assert_array_equal(x.detach().numpy(), X)
    assert x.grad is None


def test_gradcheck_moves_the_parameters_of_a_module():
    layer, x = plait.nn.Linear(4, 2).double(), plait.tensor(X)
    assert gradcheck(lambda *parameters: layer(x), tuple(layer.parameters()))


def test_gradcheck_refuses_what_it_cannot_check():
    x = plait.tensor(X, requires_grad=True)
    with pytest.raises(ValueError, match="requires a gradient"):
        gradcheck(plait.sin, x.detach())
    with pytest.raises(NotImplementedError, match="jvp"):
        gradcheck(sine_with(plait.cos), x, check_forward_ad=True)
    with pytest.warns(UserWarning, match="float32"):
        gradcheck(plait.sin, x.detach().float().requires_grad_(), raise_exception=False)
    with pytest.raises(GradcheckError, match="reentrant"):
        gradcheck(sine_with(plait.rand_like), x)


CLOSENESS = [
    lambda fw: (fw.tensor([1.0, 2.0]), fw.tensor([1.0, 2.00001]), {}),
    lambda fw: (fw.tensor([1.0, 2.0]), fw.tensor([1.0, 2.00002]), {}),
    lambda fw: (fw.tensor([1.0]).half(), fw.tensor([1.001]).half(), {}),
    lambda fw: (fw.tensor([1.0]).bfloat16(), fw.tensor([1.03]).bfloat16(), {}),
    lambda fw: (fw.tensor(1.0), fw.tensor(1.1), {"rtol": 0.1, "atol": 0}),
    lambda fw: (fw.tensor(1.0), fw.tensor(1.2), {"rtol": 0.1, "atol": 0}),
    lambda fw: (fw.tensor(1.0), fw.tensor(1.0), {"rtol": 0.1}),
    lambda fw: (fw.tensor([math.nan]), fw.tensor([math.nan]), {}),
    lambda fw: (fw.tensor([math.nan]), fw.tensor([math.nan]), {"equal_nan": True}),
    lambda fw: (fw.tensor([math.inf]), fw.tensor([math.inf]), {}),
    lambda fw: (fw.tensor([1.0]), fw.tensor([math.inf]), {}),
    lambda fw: (fw.tensor([2**62]), fw.tensor([2**62 + 1]), {}),
    lambda fw: (fw.tensor([-3]), fw.tensor([-1]), {"rtol": 0, "atol": 2}),
    lambda fw: (fw.tensor([True]), fw.tensor([False]), {}),
    lambda fw: (fw.ones(2), fw.ones(1, 2), {}),
    lambda fw: (fw.ones(0), fw.ones(0), {}),
    lambda fw: (fw.ones(2), fw.ones(2).double(), {}),
    lambda fw: (fw.ones(2), fw.ones(2).double() + 1e-6, {"check_dtype": False}),
    lambda fw: (fw.ones(2, 2), fw.ones(2, 2).t(), {}),
    lambda fw: (fw.ones(2, 2), fw.ones(2, 2).t(), {"check_stride": True}),
    lambda fw: (fw.ones(2), fw.ones(2, device="meta"), {}),
    lambda fw: (fw.ones(2, device="meta"), fw.zeros(2, device="meta"), {}),
    lambda fw: ({"a": [fw.ones(1), 2, None]}, {"a": (fw.ones(1), 2, None)}, {}),
    lambda fw: ({"a": 1}, {"b": 1}, {}),
    lambda fw: ([1, 2], [1], {}),
    lambda fw: (1.0, 1 + 1e-8, {}),
    lambda fw: (1.0, 1, {}),
    lambda fw: (True, True, {}),
    lambda fw: (np.ones(2), np.zeros(2), {}),
    lambda fw: (fw.ones(2), np.ones(2, "float32"), {}),
    lambda fw: (fw.tensor(1.0), 1.0, {}),
    lambda fw: ("a", "a", {}),
]


@pytest.mark.parametrize("case", CLOSENESS)
def test_assert_close_gives_pytorchs_verdict(case):
    def verdict(fw):
        actual, expected, options = case(fw)
        try:
            fw.testing.assert_close(actual, expected, **options)
        except (AssertionError, TypeError, ValueError) as error:
            return type(error)
        return None

    assert verdict(plait) is verdict(torch)


def test_assert_close_says_where():
    a, b = {"w": plait.tensor([[1.0, 2.0]])}, {"w": plait.tensor([[1.0, 4.0]])}
    with pytest.raises(AssertionError, match=r"(?s)1 / 2.*: 2 at index \(0, 1\).*item \['w'\]"):
        assert_close(a, b)
    with pytest.raises(AssertionError, match=r"^mine$"):
        assert_close(a, b, msg="mine")
    with pytest.raises(AssertionError, match=r"^step 3: Tensor-likes"):
        assert_close(a, b, msg=lambda message: f"step 3: {message}")


@pytest.mark.parametrize("name", ALL_DTYPES)
def test_make_tensor(name):
    plait.manual_seed(0)
    dtype = getattr(plait, name)
    x = make_tensor(20, 50, dtype=dtype, device="cpu", low=0, high=4, noncontiguous=True)
    assert (x.shape, x.dtype, x.is_contiguous()) == ((20, 50), dtype, False)
    assert 0 <= x.min() < 1 <= x.max() <= (4 if x.is_floating_point() else 3)
    assert make_tensor((99,), dtype=dtype, device="cpu", low=0, high=2, exclude_zero=True).all()
    widest = make_tensor(99, dtype=dtype, device="cpu", low=-math.inf, high=math.inf)
    assert widest.isfinite().all()
    with pytest.raises(ValueError, match="low below high"):
        make_tensor((), dtype=dtype, device="cpu", low=1, high=0)


def test_the_kit_loads_on_first_use_and_without_pytorch():
    program = (
        "import sys, plait; assert 'plait.testing' not in sys.modules; "
        "plait.testing.assert_close(1, 1); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
