"""Dual tensors, and what autograd's own functions do with the transforms."""

import pytest

import plait
from oracle import compare, random_array
from plait.autograd import forward_ad, gradcheck, gradgradcheck
from plait.testing import check_op

X, T = (random_array((2, 3), "float64", seed) for seed in range(2))


def test_tangents_follow_views_and_writes():
    def program(fw, x, t):
        ad = fw.autograd.forward_ad
        with ad.dual_level():
            dual = ad.make_dual(x.clone(), t.clone())
            plain = fw.ones(3, 3, dtype=x.dtype)
            column = plain[:, 1]
            plain[1:] *= dual.sin()
            dual[0] = 5
            assert ad.unpack_dual(dual.detach()).tangent is None
            found = [*ad.unpack_dual(column), *ad.unpack_dual(dual.exp_())]
        assert ad.unpack_dual(dual).tangent is None
        return found

    compare(program, X, T)


def test_either_mode_differentiates_the_other():
    def program(fw, x, t):
        ad = fw.autograd.forward_ad
        with ad.dual_level():
            dual = ad.make_dual(x, t)
            y = (dual**3 @ dual.T).tanh()
            (gradient,) = fw.autograd.grad(y[0, 0], dual, create_graph=True)
            return ad.unpack_dual(y).tangent, ad.unpack_dual(gradient).tangent

    compare(program, X, T, order=1, tolerance=1e-9)


def test_levels_are_kept_in_order():
    x = plait.ones(2)
    with pytest.raises(RuntimeError, match="within dual_level"):
        forward_ad.make_dual(x, x)
    with forward_ad.dual_level():
        with pytest.raises(RuntimeError, match="cannot be nested"):
            forward_ad.enter_dual_level()
        with pytest.raises(RuntimeError, match="began after the level"):
            plait.vmap(lambda y: forward_ad.exit_dual_level())(x)
    plait.vmap(lambda y: y + forward_ad.enter_dual_level())(x)
    with forward_ad.dual_level():
        assert forward_ad.unpack_dual(forward_ad.make_dual(x, x) * 3).tangent.tolist() == [3, 3]


@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_vectorized_jacobians(strategy):
    def program(fw, x, t):
        functional = fw.autograd.functional
        jacobian = functional.jacobian(
            lambda a, b: (a * b.sum(), a.exp()), (x, t), vectorize=True, strategy=strategy
        )
        hessian = functional.hessian(
            lambda a, b: (a**3 * b).sum(), (x, t), vectorize=True, outer_jacobian_strategy=strategy
        )
        return [block for row in (*jacobian, *hessian) for block in row]

    compare(program, X, T)


def test_batched_gradients():
    def program(fw, x, t):
        rows = fw.stack([t, t * t]).detach()
        grads = fw.autograd.grad(x.sin(), (x, t), rows, None, True, True, True, True)
        assert grads[1] is None
        return grads[0]

    compare(program, X, T, order=1)


def square(forward_factor, batching=None):
    class Square(plait.autograd.Function):
        @staticmethod
        def forward(x):
            return x * x

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(*inputs)
            ctx.save_for_forward(*inputs)

        @staticmethod
        def backward(ctx, grad):
            return 2 * grad * ctx.saved_tensors[0]

        @staticmethod
        def jvp(ctx, tangent):
            return forward_factor * tangent * ctx.saved_tensors[0]

    if batching:
        Square.vmap = staticmethod(lambda info, dims, x: (batching(Square.apply(x)), 0))
    return Square.apply


def test_the_checks_find_wrong_rules():
    x = plait.tensor(X, requires_grad=True)
    assert gradcheck(square(2), x, check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(square(2), x, check_fwd_over_rev=True, check_batched_grad=True)
    assert not gradcheck(square(3), x, check_forward_ad=True, raise_exception=False)
    check_op(square(2, lambda y: y), [X], lambda x: x * x)
    with pytest.raises(AssertionError, match="the jvp check failed"):
        check_op(square(3), [X], lambda x: x * x)
    with pytest.raises(AssertionError, match="the vmap check failed"):
        check_op(square(2, lambda y: y.flip(0)), [X], lambda x: x * x)
