"""Ops that merge, divide or mix the dimensions along which a tensor is split."""

import itertools
import math
import random
import re

import pytest

import plait
from plait import distributed as dist
from plait import nn
from plait.nn import functional as F
from plait.testing import assert_close
from rank_kit import on_ranks
from split_kit import check, check_in_bfloat16, leaf, meshes, write


def random_view(rng, shape):
    """The source of a method that gives a view, or a copy where it must."""
    dim = rng.randrange(len(shape))
    size, count = shape[dim], math.prod(shape)
    start = rng.randrange(size)

    def divisor(n):
        return rng.choice([k for k in range(1, n + 1) if n % k == 0])

    first = divisor(count)
    return rng.choice(
        [
            f".reshape({first}, {divisor(count // first)}, -1)",
            f".flatten({dim}, {rng.randrange(dim, len(shape))})",
            f".flatten({dim})",
            f".unflatten({dim}, ({divisor(size)}, -1))",
            f".unflatten({dim}, ({divisor(size)}, -1))",
            f".permute({rng.sample(range(len(shape)), len(shape))})",
            f"[{':, ' * dim}{start}::{rng.randint(1, 3)}]",
            f".select({dim}, {start})[None]",
            f".unfold({dim}, {min(size, rng.randint(1, 3))}, {rng.randint(1, 3)})",
            f".unsqueeze({dim}).expand({[*shape[:dim], 2, *shape[dim:]]})",
            ".contiguous()",
            ".mul(2)",
        ]
    )


@on_ranks(3, 4)
def test_random_views_are_read_and_written(cases=300):
    rng, arrangements = random.Random(dist.get_world_size()), meshes()
    for _ in range(int(cases)):
        plait.manual_seed(0)
        x = plait.randn([rng.choice([1, 2, 3, 4, 6, 8, 12]) for _ in range(4)], dtype=plait.float64)
        source = "x"
        for _ in range(rng.randint(1, 4)):
            source += random_view(rng, eval(source).shape)
        mesh, tiling = rng.choice(arrangements), rng.choice([None, rng])
        view, note = eval(f"lambda x: {source}"), f"{source} {x.shape}"
        check(mesh, lambda x, view=view: view(x).sin(), x, rng=tiling, note=note)
        if "unfold" not in source and "expand" not in source:

            def written(x, view=view):
                y = x * 1
                view(y).add_(view(x.cos()).flip(0))
                return y

            check(mesh, written, x, rng=tiling, note=f"write to {note}")


OPS = """
    (x.flatten(2) * whole.flatten(2)).sum(2) + F.dropout(x.flatten(2)).mean(2)
    F.linear(x.flatten(1), whole.flatten(1) * w[0], w[:3])
    plait.einsum("bchw,bdhw->bcd", x, x.sin())
    plait.einsum("bchw,bcvw->bhv", x, x.sin())
    plait.cat([w.expand(3, 1, 4), x.flatten(2).mT], 1)[:, 1:].mT.reshape(x.shape)
    F.conv1d(x.flatten(2), w.expand(2, 3, 4).mT) + F.max_pool1d(x.flatten(2), 3, 1)[:, :2]
    F.conv2d(x.transpose(1, 2), w[0] * whole[:2, :2, :, :2].transpose(1, 2))
    F.pixel_shuffle(x, 2) + F.pixel_unshuffle(F.interpolate(x[:, :1], scale_factor=4), 2)[:, 1:2]
    F.fold(F.unfold(x, 3, padding=1, stride=2), (6, 10), 3, padding=1, stride=2)
    x.cumsum(2) + x.sort(3).values + x.tril() + x.roll(7)
    x.view(plait.int64).flatten(2)[..., 1:]
    x.diagonal(1, 2, 3) * x.topk(6, 3).values[:, :, 0]
    x.round().flatten().topk(300).values + x.round().flatten(2).topk(2, 2, False)[1].sum()
    x.flatten(1).kthvalue(3).values + x.flatten(2).topk(5).values.sum((1, 2))
    plait.cat([x, x.mean((2, 3), True).expand_as(x), F.interpolate(x[..., :1, :1], (6, 10))], 1)
    x.argmax() + x.flatten(2).argmin(2) + x.flatten(2).max(2).values
    x[x > 0.3] * x[whole > 0].mean() + x.masked_select(classes[:, None] == 2).sum()
    x.movedim(1, -1)[classes == 1]
    x[x == x.max()] + x[x > 100].sum()
    (x > 1).nonzero()
    write(x * 1, x < 0, x[x < 0].square())
    plait.bincount(x.argmax(1).flatten(), x[:, 0].detach().flatten())
    F.embedding(x.argmax(1), w[:, None] * whole[0, 0, :4], padding_idx=1) * x[:, 0, ..., None]
    x[:, :, [0, 5, 5, -1]] + x[[2, 0, 0], :, :1][..., [9]]
    x.flatten()[x.argmax(1) * 7 - 3] + x.gather(3, x.argsort(1))[:, 0]
    x.scatter(2, x.argsort(1), x.cos()) + x.scatter_add(3, x.argsort(1), whole)
    x.scatter_reduce(2, x.argsort(1), x.cos(), "amax") + x.index_add(3, classes[0, 0], x.sin())
    F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)
    F.max_pool2d(x, 3, 2, 1, return_indices=True)[1] + F.adaptive_max_pool2d(x, 1, True)[1]
    F.grid_sample(x, x[:, :2].movedim(1, -1).sin() * 1.1, align_corners=False)
    F.grid_sample(x, whole[:, :2, 1:4].movedim(1, -1), "bicubic", "reflection", True)
    F.grid_sample(whole * w[0], x[:, 2:].movedim(1, -1), "nearest", "border", False)
    nn.MultiheadAttention(4, 2, dtype=x.dtype)(*[x.flatten(2).permute(2, 0, 1)] * 3)[0]
""".strip().splitlines()

COMPLEX_OPS = """
    plait.fft.irfft2(plait.fft.rfft2(x, norm="ortho") * w[:, None, None], (7, 9))
    plait.fft.fftn(x).abs() + plait.fft.ifft(x, 6, 2).imag
    plait.view_as_real(plait.fft.fftshift(plait.fft.fft2(x * (1 + 2j), (8, 7)))[:, 1:, 2:5])
    plait.fft.hfft2(plait.view_as_complex(x.unflatten(3, (5, 2))).conj().exp())
    write(plait.view_as_complex((x * 1).unflatten(3, (5, 2))), (..., slice(1, 4)), x[..., :3]).real
    plait.einsum("bixy,ioxy->boxy", plait.fft.fft2(x), w.view(4, 1, 1, 1) * whole[0] * 1j).real
""".strip().splitlines()


@on_ranks(4)
def test_ops():
    rng = random.Random(0)
    plait.manual_seed(0)
    x, w = plait.randn(3, 4, 6, 10, dtype=plait.float64), leaf(4)
    scope = globals() | {"whole": plait.randn_like(x), "classes": plait.randint(4, (3, 6, 10))}
    scope |= {"nn": nn, "write": write}
    for source, mesh in itertools.product(OPS + COMPLEX_OPS, meshes()):
        function = eval(f"lambda x, w: {source}", scope)
        check(mesh, function, x, [w], rng.choice([None, rng]), note=source)


@on_ranks(3, 4)
def test_random_attention(cases=120):
    rng, arrangements = random.Random(dist.get_world_size()), meshes()
    for _ in range(int(cases)):
        plait.manual_seed(0)
        x = plait.randn(2, 24, rng.randint(2, 7), rng.randint(2, 7), dtype=plait.float64)
        count = x[0, 0].numel()
        queries = rng.choice([slice(None), slice(None), slice(1, None), slice(1)])
        keys = rng.choice([slice(None), slice(None), slice(count - 1), slice(2, None)])
        lengths = [len(range(count)[some]) for some in (queries, keys)]
        bias = leaf(*rng.choice([lengths, (4, *lengths), (2, 1, 1, lengths[1])]))
        hidden = plait.rand(bias.shape) < 0.6
        masks = rng.choice([0, 0, 1, 2])
        options = {"is_causal": rng.random() < 0.4, "dropout_p": rng.choice([0, 0, 0.3])}
        shared, ordinary = rng.choice([4, 4, 2, 1]), rng.choice([None, None, None, 0, 1])
        context = leaf(2, 4, count, 2)

        def attend(
            x, bias, context, case=(queries, keys, masks, hidden, options, shared, ordinary)
        ):
            queries, keys, masks, hidden, options, shared, ordinary = case
            q, k, v = x.flatten(2).unflatten(1, (3, 4, 2)).permute(1, 0, 2, 4, 3)
            q, k = context if ordinary == 0 else q, context if ordinary == 1 else k
            mask = [None, ~hidden, bias.masked_fill(hidden, -math.inf)][masks]
            k, v = k[:, :shared, keys], v[:, :shared, keys]
            return F.scaled_dot_product_attention(
                q[:, :, queries], k, v, mask, **options, enable_gqa=True
            )

        mesh, tiling = rng.choice(arrangements), rng.choice([None, rng])
        note = f"{x.shape} {queries} {keys} {masks} {options} {shared} {ordinary}"
        check(mesh, attend, x, [bias, context], tiling, note=note)
        if masks < 2 and ordinary is None:
            check_in_bfloat16(mesh, attend, x.bfloat16(), [bias, context], tiling, note)


def traced(function, mesh, shape):
    return str(plait.trace(function, mesh.split(plait.empty(shape))))


def test_a_flattened_image_keeps_its_tiles():
    with dist.dry_run(4, 3):
        mesh = dist.Mesh(spatial=(2, 2))

        def there_and_back(x):
            tokens = F.layer_norm(x.flatten(2).mT, [4]).sin()
            return F.pixel_shuffle(tokens.mT.reshape(x.shape), 2)

        assert "# wait" not in traced(there_and_back, mesh, (2, 4, 7, 9))
        windows = traced(lambda x: x.unflatten(2, (3, 4)).sin(), mesh, (2, 4, 12, 9))
        assert windows.count("# wait") == 1


def test_keys_travel_while_others_are_multiplied():
    with dist.dry_run(3, 1):
        mesh = dist.Mesh(spatial=(3, 1))
        text = traced(lambda x: F.scaled_dot_product_attention(x, x, x), mesh, (1, 2, 30, 8))
    events = re.findall(r"= (ring|attention|wait)\(", text)
    assert events == ["ring", "attention", "wait"] * 2 + ["attention"]
    assert "30, 8]" not in text


@on_ranks(2)
def test_factories_are_split_like_the_input():
    mesh = dist.Mesh(spatial=(1, 2))
    x = mesh.split(plait.ones(2, 1, 150, 130))
    rows, columns = plait.linspace(0, 1, 150), plait.linspace(1, 2, 130)

    def make():
        plait.manual_seed(0)
        return [
            plait.zeros(x.shape),
            x.new_ones(2, 5, 150, 130).tril_(),
            plait.randn(x.shape),
            plait.stack(plait.meshgrid(rows, columns, indexing="ij"), -1),
            rows[:, None] * columns,
            columns.view(1, 1, 1, -1).repeat(2, 1, 150, 1),
            plait.ones(F.avg_pool2d(x, (1, 2)).shape),
        ]

    with dist.split_like(x):
        found = make()
        assert not any(map(dist.is_split, [plait.zeros(3, 130), plait.zeros(200, 200)]))
        mesh.tile(x)
        assert not dist.is_split(plait.zeros(x.shape))
    assert all(map(dist.is_split, found))
    assert_close([mesh.gather(y) for y in found], make(), rtol=0, atol=0)


@on_ranks(2)
def test_a_stray_index_into_a_split_table():
    mesh = dist.Mesh(spatial=(2,))
    table = mesh.split(plait.arange(10.0))
    with pytest.raises(IndexError, match="index 10 is out of bounds"):
        table[mesh.split(plait.tensor([1, 10, 10, 2]))]
    assert mesh.gather(table[plait.tensor([9, -10, 4])]).tolist() == [9, 0, 4]


@on_ranks(2)
def test_a_model_need_not_know_that_its_factories_are_split():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("grid", None)

        def forward(self, x):
            if self.grid is None:
                self.grid = plait.arange(128.0).repeat(128, 1)
            with dist.split_like():
                assert plait.ones(128, 128).numpy().all()
            y = x.new_empty(x.shape)
            y[:] = x + F.interpolate(plait.arange(4.0).view(1, 1, 2, 2), 128, mode="bilinear")
            return y @ plait.linalg.inv(plait.eye(128) * 2) + self.grid

    mesh, x, alone = dist.Mesh(spatial=(2, 1)), plait.ones(1, 1, 128, 128), Model()
    model = dist.SpatialParallel(Model(), mesh)
    assert_close(mesh.gather(model(mesh.split(x))), alone(x))
    assert not dist.is_split(model.module.grid)
    assert_close(model.state_dict()["module.grid"], alone.grid)
    assert_close(plait.full(x.shape, float(dist.get_rank())).copy_(mesh.split(x)), x)


@on_ranks(4)
def test_tiles_of_other_dimensions_are_not_mistaken():
    mesh, whole = dist.Mesh(spatial=(2, 2)), plait.arange(96.0).view(1, 6, 4, 4)
    x = mesh.split(whole)
    for function in (lambda x: x.mT, lambda x: x.sort(2).values, lambda x: x.flatten(2)):
        with pytest.raises(ValueError, match="split along other dimensions"):
            mesh.wrap(mesh.tile(function(x)) * 2)
        assert_close(mesh.gather(mesh.wrap(mesh.tile(mesh.split(function(x))))), function(whole))
    with pytest.raises(RuntimeError, match="read-only"):
        mesh.tile(x.view(1, 4, 3, 8)[..., 1:]).zero_()


@on_ranks(4)
def test_ranks_with_empty_tiles_add_gradients_as_the_others_do():
    @plait.compile
    def attend(x):
        q, k, v = (x.flatten(2).mT for _ in range(3))
        return F.scaled_dot_product_attention(q, k, v, is_causal=True).mT.reshape(x.shape) + x

    plait.manual_seed(0)
    mesh, x, weights = dist.Mesh(spatial=(4, 1)), leaf(2, 3, 9, 7), plait.randn(2, 3, 9, 7)
    rows = slice(*[0, 0, 1, 1, 9][dist.get_rank() :][:2])
    lopsided = mesh.wrap(x.detach()[:, :, rows]) * 0 + mesh.split(x)
    losses = [(mesh.gather(attend(given)) * weights).sum() for given in (lopsided, x)]
    assert_close(*(plait.autograd.grad(loss, x) for loss in losses))
