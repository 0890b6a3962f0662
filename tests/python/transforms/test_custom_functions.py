"""`autograd.Function` under the transforms."""

import itertools

import numpy as np
import pytest

import plait
from oracle import compare, random_array
from transform_kit import TRANSFORMS

X = random_array((3,), "float64")


def scaled_cube(fw, with_rule):
    """Its derivatives are on purpose not those of `forward`, so that they show."""

    class Cube(fw.autograd.Function):
        generate_vmap_rule = not with_rule

        @staticmethod
        def forward(x, scale, other):
            return x**3 * scale + other, x.argmax(-1)

        @staticmethod
        def setup_context(ctx, inputs, output):
            x, ctx.scale, _ = inputs
            ctx.mark_non_differentiable(output[1])
            ctx.save_for_backward(x, output[0])
            ctx.save_for_forward(x, output[0])

        @staticmethod
        def backward(ctx, grad, _):
            x, y = ctx.saved_tensors
            return grad * (x + y) * ctx.scale, None, grad * 2

        @staticmethod
        def jvp(ctx, tangent, _, other):
            x, y = ctx.saved_tensors
            return tangent * (x + y) * ctx.scale + other * 2, None

    def rule(info, in_dims, x, scale, other):
        assert info.randomness == "error"
        x, other = (
            y.expand(info.batch_size, *y.shape) if dim is None else y.movedim(dim, 0)
            for y, dim in ((x, in_dims[0]), (other, in_dims[2]))
        )
        return Cube.apply(x, scale, other), (0, 0)

    if with_rule:
        Cube.vmap = staticmethod(rule)
    return lambda x: Cube.apply(x, 0.5, x.cos())[0]


# PyTorch gives no second tangent through a function's `jvp`, where plait does.
ORDERS = [
    pair for pair in itertools.product(TRANSFORMS, repeat=2) if not {*pair} <= {"jvp", "jacfwd"}
]


@pytest.mark.parametrize("with_rule", [False, True])
@pytest.mark.parametrize("names", ORDERS, ids="-".join)
def test_its_own_derivatives_count_under_every_transform(names, with_rule):
    def program(fw, x):
        function = scaled_cube(fw, with_rule)
        for name in names:
            function = TRANSFORMS[name](fw, function)
        return function(x)

    compare(program, X, tolerance=1e-9)


class Sine(plait.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return plait.from_numpy(np.sin(x.detach().numpy()))

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.saved_tensors[0].cos()


def test_a_function_that_reads_values_needs_its_rules():
    x = plait.tensor(X)
    plait.testing.assert_close(plait.func.jacrev(Sine.apply)(x), x.cos().diag())
    with pytest.raises(RuntimeError, match="every sample of a vmap"):
        plait.vmap(Sine.apply)(x)
    with pytest.raises(NotImplementedError, match="jvp"):
        plait.func.jvp(Sine.apply, (x,), (x,))
