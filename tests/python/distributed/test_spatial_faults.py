"""Programs in which the ranks' tiles would not add up to the whole."""

import copy
import random

import numpy as np
import pytest

import plait
from graph_kit import fuses
from model_kit import UNet, assert_same_training, batches, train
from plait import distributed as dist
from plait import nn
from plait.nn import functional as F
from plait.testing import assert_close
from plait.utils.data import TensorDataset
from rank_kit import on_ranks

# `odd` is 1 on one rank, and 0 on the others.
DIFFERENCES = """
    x.flip(-1) if odd else x
    x.flip(-1 - 2 * odd)
    x.sin() if odd else x.cos()
    x + odd
    x * (1 + 1e-6 * odd)
    x[:, odd] * 2
    x.transpose(0, 1) if odd else x
    y if odd else x
    x - y if odd else y - x
    x.softmax(odd)
    x.sort(1, descending=bool(odd)).values
    (x * 2).relu_() if odd else x * 2
    fill(x.clone(), odd)
    x.clone().transpose(0, odd).copy_(y).transpose(0, odd)
    x + plait.tensor(1.0 + odd)
    x * plait.tensor([1, 2 + odd]).view(2, 1, 1)
    x + fill(plait.zeros(2, 2, 8, 6), odd)
    x + plait.tensor(-np.inf if odd else np.inf)
    F.conv2d(x, w.flip(0) if odd else w)
    F.avg_pool2d(x, (1, 3), 1, (0, 1), count_include_pad=bool(odd))
""".strip().splitlines()


def fill(x, channel):
    x[:, channel] = 7
    return x


def refused():
    return pytest.raises(RuntimeError, match="(?s)do not match.*must run the same ops")


@on_ranks(2, 4)
def test_ranks_that_compute_different_things_get_an_error():
    plait.manual_seed(0)
    mesh, odd = dist.Mesh(spatial=(dist.get_world_size(), 1)), int(dist.get_rank() == 1)
    x, y = (mesh.split(plait.randn(2, 2, 8, 6)) for _ in range(2))
    w = plait.randn(2, 2, 1, 1)
    for source in DIFFERENCES:
        function = eval(f"lambda x, y, w, odd: {source}")
        compiled = plait.compile(function, fullgraph=True)
        for form in (function, compiled, compiled):
            mesh.gather(form(x, y, w, 0))
            result = form(x, y, w, odd)
            with refused():
                mesh.gather(result)
            with refused():
                result.exp().sum()


@on_ranks(2)
def test_a_graph_compares_what_each_run_is_given():
    plait.manual_seed(0)
    rank, mesh = dist.get_rank(), dist.Mesh(spatial=(2, 1))
    x, w = mesh.split(plait.randn(1, 2, 6, 6)), plait.randn(2, 2, 3, 3)

    def function(x, w):
        return F.conv2d(x, w).sum()

    compiled = plait.compile(function, fullgraph=True)
    compiled(x, w)
    for form in (lambda *given: fuses(compiled, *given), plait.trace(function, x, w)):
        for given in [(x * rank, w), (x, w * (1 + rank / 100))]:
            with refused():
                form(*given)
        assert_close(form(x * 2, w * (1 + rank * 1e-6)), function(x * 2, w), rtol=1e-4, atol=1e-4)

    w.requires_grad_()
    with refused():
        (function(x, w) * (1 + rank)).backward()


@on_ranks(2)
def test_ranks_may_differ_in_what_blends_nothing():
    plait.manual_seed(0)
    is_first, mesh = dist.get_rank() == 0, dist.Mesh(spatial=(2, 1))
    model, kept = UNet().double(), []
    images = plait.randn(2, 2, 16, 16, dtype=plait.float64, requires_grad=True)
    mask = plait.rand(16, 1).expand(2, 3, 16, 16)

    def loss_of(x, forward):
        y = forward(x[0:2].relu())
        if is_first:
            mesh.tile(y.argmax(1))
        a, b = y.sin(), y.cos()
        # The backward pass adds in place to whichever gradient nobody else holds.
        c = a + 0
        if is_first:
            c.register_hook(kept.append)
        return (c * b * a * (mask if is_first else mask.contiguous())).sum()

    expected = plait.autograd.grad(loss_of(images, model), images)[0]
    forward = plait.compile(model, fullgraph=True, disable=is_first)
    for _ in range(3):
        x = mesh.split(images.detach()).requires_grad_()
        loss_of(x, forward).backward()
        assert_close(mesh.gather(x.grad), expected)

    step = plait.compile(lambda x: x.mul_(2)[:, :, 1:].exp(), fullgraph=True, disable=is_first)
    for _ in range(3):
        x = mesh.split(images.detach())
        assert_close(mesh.gather(step(x[None])), (images * 2)[None, :, 1:].exp())
        assert_close(mesh.gather(x), images * 2)


@on_ranks(3)
def test_split_compares_every_element():
    rng, mesh, odd = random.Random(0), dist.Mesh(spatial=(3,)), dist.get_rank() == 1
    plait.manual_seed(0)
    for _ in range(80):
        dtype = rng.choice([plait.float64, plait.float32, plait.bfloat16, plait.int64, plait.bool])
        shape = rng.choice([(70_001,), (2, 3, 130, 150), (300, 1, 3), (5, 2500)])
        x = (plait.rand(shape) * 2).long().to(dtype)
        # Neither strides nor rounding count.
        own = x.transpose(0, -1).contiguous().transpose(0, -1) if odd else x.clone()
        if dtype.is_floating_point:
            own *= 1 + 1e-6 * odd * plait.randn(shape)
        mesh.split(own)
        index = tuple(map(rng.randrange, shape))
        wrong = rng.choice([np.nan, np.inf, -1]) if dtype.is_floating_point else not x[index]
        if odd:
            own[index] = wrong
        with pytest.raises(ValueError, match="the same on all ranks"):
            mesh.split(own)

    dataset = TensorDataset(plait.randn(12, 1, 6)).set_attrs(batch_size=6)
    with pytest.raises(ValueError, match="a DataLoader that does not shard"):
        mesh.split(next(iter(dataset))[0])


class Scale(plait.autograd.Function):
    @staticmethod
    def forward(context, x, weight):
        return x * weight


@pytest.mark.parametrize(
    "source",
    [
        "tile * w",
        "layer(tile)",
        "layer(tile.detach().exp()[:, :1].clone())",
        "layer(mesh.tile(x.detach()))",
        "tile.sum() * x.sum()",
        "(w * plait.ones(tile.shape)).copy_(tile.detach())",
        "plait.zeros(tile.shape).copy_(tile) * w",
        "Scale.apply(tile, w)",
        "plait.autocast('cpu')(layer)(tile)",
        "compiled(tile)",
        "plait.compile(mesh.tile)(x) * w",
        "graph(tile)",
        "plait.trace(layer, tile)",
        "mesh.wrap(layer(plait.ones(1, 1, 2, 4)))",
    ],
)
def test_a_weight_on_a_tile_is_refused(source):
    with dist.dry_run(2):
        mesh, layer, w = dist.Mesh(spatial=(2, 1)), nn.Conv2d(1, 1, 1), nn.Parameter(plait.ones(1))
        x = mesh.split(plait.ones(1, 1, 4, 4, requires_grad=True))
        tile, plain = mesh.tile(x), plait.ones(1, 1, 2, 4, requires_grad=True)
        compiled, graph = plait.compile(layer), plait.trace(layer, plain)
        compiled(plain)
        scope = globals() | locals()
        with pytest.raises(RuntimeError, match="would get only"):
            eval(source, scope)
        with plait.no_grad():
            eval(source, scope)


@on_ranks(4)
def test_a_shared_weight_gets_its_whole_gradient():
    plait.manual_seed(0)
    mesh = dist.Mesh(spatial=(2, 2))

    def on_tiles(y, w):
        return (mesh.tile(y) * mesh.share(w, y)).sin()

    compiled = plait.compile(on_tiles, fullgraph=True)
    # The second is the same on both ranks of a row.
    for shape in [(3, 4, 6), (3, 4, 1)]:
        x, w = plait.randn(shape, requires_grad=True), plait.randn(3, 1, 1, requires_grad=True)
        expected = plait.autograd.grad((x * w).sin().sum(), [x, w])
        for form in (on_tiles, compiled, compiled):
            for join in (lambda tile: tile, lambda tile, s=shape: mesh.wrap(tile, s)):
                tile = form(mesh.split(x), w)
                assert_close(plait.autograd.grad(join(tile).sum(), [x, w]), expected)
            with pytest.raises(RuntimeError, match="would get only"):
                tile * w

    # What the ranks have combined is no tile any more.
    total = mesh.tile(mesh.split(x.detach())).sum()
    dist.all_reduce(total)
    assert_close(plait.autograd.grad((total * w).sum(), w)[0], 2 * x.sum().expand(3, 1, 1))


@on_ranks(2)
def test_data_parallel_wrappers_on_a_split_model():
    def build():
        plait.manual_seed(0)
        return UNet().double()

    mesh, data = dist.Mesh(spatial=(2, 1)), list(batches("unet", plait.float64, 2, 3))
    model = nn.parallel.DistributedDataParallel(dist.SpatialParallel(build(), mesh))
    outputs, *rest = train(model, [tuple(map(mesh.split, batch)) for batch in data])
    actual = [mesh.gather(y) for y in outputs], *rest
    assert_same_training(actual, train(build(), data), plait.float64)


def test_sync_batch_norm_is_refused_where_it_would_be_wrong():
    with dist.dry_run(4):
        mesh, layer = dist.Mesh(spatial=(2, 1), group=dist.new_group([0, 1])), nn.SyncBatchNorm(1)
        with pytest.raises(ValueError, match="expected plain BatchNorm"):
            dist.SpatialParallel(layer, mesh)
        with pytest.raises(RuntimeError, match="a group within the mesh"):
            layer(mesh.split(plait.ones(2, 1, 4, 4)))


@pytest.mark.parametrize(
    "source",
    [
        "(tile.sum() + w) * tile",
        "(tile.sum() + w) + tile",
        "(tile.sum() + w) * w",
        "(tile.sum() + w) / tile.detach().sum()",
        "(tile.sum() - w).square()",
        "(tile.sum() + w).div_(2).exp()",
        "plait.compile(plait.add)(tile.sum(), w) * tile",
        "mesh.wrap(tile.sum() + w)",
        "tile + w",
        "tile[..., :1, :1] + w",
        "tile.sum() + w.expand(2)",
        "copy.deepcopy(tile.detach()) * w",
        "copy.copy(tile.detach()) * w",
    ],
)
def test_a_weight_cannot_reach_a_tile_through_a_sum_or_a_copy(source):
    with dist.dry_run(2):
        mesh, w = dist.Mesh(spatial=(2, 1)), nn.Parameter(plait.ones(1))
        tile = mesh.tile(mesh.split(plait.ones(1, 1, 4, 4, requires_grad=True)))
        with pytest.raises(RuntimeError, match="would get only"):
            eval(source, {"copy": copy, "plait": plait, "mesh": mesh, "tile": tile, "w": w})


@on_ranks(2)
def test_an_ordinary_term_of_a_loss_counts_once():
    plait.manual_seed(0)
    mesh, x = dist.Mesh(spatial=(1, 2)), plait.randn(1, 1, 2, 3)
    w = plait.tensor(1.5, requires_grad=True)
    for source in [
        "own + penalty",
        "penalty - own",
        "own.add_(penalty).sub_(y.mean(), alpha=3)",
        "penalty.add_(own)",
        "sum([own, y.mean(), penalty, own])",
        "plait.zeros(1).add_(own).add_(penalty).mean()",
        "-(own + penalty).double() * plait.tensor(8.0) / 3",
        "tile.sum((2, 3), keepdim=True) + penalty",
    ]:
        combine = eval(f"lambda own, penalty, y, tile: {source}")

        def loss_of(x, combine=combine):
            y = x * w
            return combine(mesh.tile(y).square().sum(), 10 * w * w, y, mesh.tile(y))

        expected = plait.autograd.grad(loss_of(x), w)
        compiled = plait.compile(loss_of, fullgraph=True)
        for form in (loss_of, compiled, compiled):
            assert_close(plait.autograd.grad(form(mesh.split(x)), w), expected)

    # A shared term counts once for each tile.
    y = mesh.split(plait.ones(1, 1, 2, 2)) * w
    assert plait.autograd.grad(mesh.tile(y).sum() + mesh.share(10 * w, y), w)[0].item() == 24


@on_ranks(2)
def test_wrapped_tensors_are_told_apart():
    plait.manual_seed(0)
    odd, mesh, x = dist.get_rank(), dist.Mesh(spatial=(1, 2)), plait.randn(1, 1, 2, 4)
    tile = x[mesh.slices(x.shape)].clone()

    def difference(tile, swaps, shape=x.shape):
        a = mesh.wrap(tile, shape)
        if odd:
            mesh.wrap(tile + 1, x.shape)
        b, mask = mesh.wrap(tile * 5, shape), mesh.wrap(tile.sign(), shape)
        return (a * mask - b * mask if swaps else b * mask - a * mask).sum()

    for form in [
        difference,
        lambda *given: difference(*given, None),
        plait.compile(difference, fullgraph=True),
        plait.compile(difference, fullgraph=True, disable=bool(odd)),
    ]:
        for _ in range(3):
            leaf = tile.clone().requires_grad_()
            total = form(leaf, False)
            total.backward()
            assert_close((total, leaf.grad), (4 * x.abs().sum(), 4 * tile.sign()))
        with refused():
            form(tile, bool(odd))

    a, b = mesh.wrap(tile), mesh.wrap(tile * 5)
    with refused():
        (a if odd else b).sum()
