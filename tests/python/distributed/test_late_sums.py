"""A split model's backward pass goes on while weight gradients are summed over ranks."""

import copy

import pytest

import plait
from plait import distributed as dist
from plait import nn
from plait.testing import assert_close
from rank_kit import on_ranks


def layers():
    plait.manual_seed(0)
    return nn.Sequential(*(nn.Conv2d(2, 2, 3, padding=1) for _ in range(3)))


@pytest.mark.parametrize("casts", [False, True])
def test_no_sum_is_waited_for_before_the_last_has_started(casts):
    with dist.dry_run(2):
        mesh, model = dist.Mesh(spatial=(2, 1)), nn.Sequential(*(nn.Conv2d(2, 2, 1) for _ in "abc"))

        def step(x):
            with plait.autocast("cpu", enabled=casts):
                y = model(x)
            y.backward(y.detach())

        text = str(plait.trace(step, mesh.split(plait.empty(1, 2, 8, 8))))
    assert text.count("# wait") == 3
    assert text.rindex("# convolution_weight") < text.index("# wait")


class Peek(plait.autograd.Function):
    """Sums over ranks within a backward pass, and shows that sum to `look`."""

    @staticmethod
    def forward(ctx, x, look):
        ctx.look = look
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        ctx.look(grad.sum((2, 3)))
        return grad, None


@on_ranks(2)
def test_nothing_sees_a_partial_sum():
    mesh, whole = dist.Mesh(spatial=(2, 1)), layers().double()
    image = plait.randn(1, 2, 9, 6, dtype=plait.float64)

    def observed(model, x):
        seen = []
        model[2].weight.register_hook(lambda grad: seen.append(grad.numpy().copy()))
        model[2].bias.register_post_accumulate_grad_hook(lambda p: seen.append(p.grad.tolist()))
        read = []
        for look in (plait.Tensor.tolist, plait.Tensor.numpy, plait.compile(plait.sin), copy.copy):
            y = Peek.apply(model(x), lambda total, look=look: read.append(look(total)))
            model(y).square().sum().backward()
        (first,) = plait.autograd.grad(model(x).sin().sum(), model[1].weight, create_graph=True)
        first.square().sum().backward()
        return seen, read, [p.grad for p in model.parameters()]

    assert_close(observed(copy.deepcopy(whole), mesh.split(image)), observed(whole, image))

    kept = []
    y = Peek.apply(mesh.split(image).requires_grad_(), lambda total: kept.append(total) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        y.square().sum().backward()
    assert_close(kept[0], 2 * image.sum((2, 3)))
    dist.barrier()
