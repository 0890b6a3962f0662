"""Holds split tensors against whole ones, on which every rank runs the same ops."""

import itertools
import math

import plait
from plait import distributed as dist
from plait.testing import assert_close


def meshes(spatial_rank=2):
    """Every way to arrange the world."""
    size = dist.get_world_size()
    shapes = itertools.product(range(1, size + 1), repeat=1 + spatial_rank)
    return [dist.Mesh(shape[0], shape[1:]) for shape in shapes if math.prod(shape) == size]


def unevenly(mesh, x, rng):
    """`x` in tiles of random sizes, which may be empty."""
    dims = [0, *range(x.dim() - len(mesh.shape) + 1, x.dim())]
    if any(count > 1 and x.size(dim) == 1 for dim, count in zip(dims, mesh.shape, strict=True)):
        return mesh.split(x)
    for dim, count, place in zip(dims, mesh.shape, mesh.coordinates, strict=True):
        bounds = [0, *sorted(rng.randint(0, x.size(dim)) for _ in range(count - 1)), x.size(dim)]
        x = x.narrow(dim, bounds[place], bounds[place + 1] - bounds[place])
    return mesh.wrap(x.clone())


def check(mesh, function, x, weights=(), rng=None, tolerance=1e-10, note=""):
    """Values and all gradients."""
    outcomes = []
    split = mesh.split(x) if rng is None else unevenly(mesh, x, rng)
    for given in (x.clone(), split):
        plait.manual_seed(0)
        y = function(given.requires_grad_(), *weights)
        grads = ()
        if y.requires_grad:
            factors = plait.randn(y.shape, dtype=y.dtype)
            grads = plait.autograd.grad((y * factors).sum(), [given, *weights], allow_unused=True)
        assert not any(dist.is_split(grad) for grad in grads[1:] if grad is not None)
        outcomes.append([None if part is None else mesh.gather(part) for part in (y, *grads)])
    assert_close(
        *outcomes[::-1], rtol=tolerance, atol=tolerance, msg=lambda text: f"{mesh} {note}: {text}"
    )


def check_in_bfloat16(mesh, function, x, weights, rng=None, note=""):
    """Under autocast. Tiles round at other places, so results are compared by their norms."""
    outcomes = []
    for given in (x.clone(), mesh.split(x) if rng is None else unevenly(mesh, x, rng)):
        plait.manual_seed(0)
        with plait.autocast("cpu", dtype=plait.bfloat16):
            y = function(given.requires_grad_(), *weights)
        grads = ()
        if y.requires_grad:
            loss = (y * plait.randn(y.shape)).sum()
            grads = plait.autograd.grad(loss, [given, *weights], allow_unused=True)
        outcomes.append([mesh.gather(part) for part in (y, *grads) if part is not None])
    for whole, joined in zip(*outcomes, strict=True):
        assert whole.dtype == joined.dtype, note
        whole, joined = whole.double(), joined.double()
        error = (whole - joined).norm()
        assert error <= 2**-5 * (whole.norm() + whole.numel() ** 0.5), f"{mesh} {note}: {error}"


def leaf(*shape, dtype=plait.float64):
    return plait.randn(shape, dtype=dtype, requires_grad=True)


def write(destination, index, values):
    destination[index] = values
    return destination
