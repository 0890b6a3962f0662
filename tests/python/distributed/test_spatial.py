"""Split tensors against whole ones, on which every rank runs the same ops."""

import itertools
import random

import pytest

import plait
from graph_kit import fuses
from model_kit import UNet, assert_same_training, batches, train, training_cases
from plait import distributed as dist
from plait import nn
from plait.nn import functional as F
from plait.testing import assert_close
from rank_kit import on_ranks
from split_kit import check, check_in_bfloat16, leaf, meshes, write


# Four ranks also form a mesh with two along each axis, so two ranks would show nothing new.
@on_ranks(3, 4)
def test_training_matches_one_process():
    arrangements = meshes()
    for name, build, dtype, compiles in training_cases():
        expected = train(build(), batches(name, dtype, size=4))
        for mesh in arrangements:
            model = dist.SpatialParallel(build(seed=dist.get_rank()), mesh)
            data = ((mesh.split(x), mesh.split(y)) for x, y in batches(name, dtype, size=4))
            outputs, *rest = train(model, data, compiles)
            assert_same_training(([mesh.gather(y) for y in outputs], *rest), expected, dtype)


def random_window_op(rng, rank, channels, dtype):
    """A line of source, and the weights that it uses."""

    def each(low, high):
        return tuple(rng.randint(low, high) for _ in range(rank))

    kernel, stride, dilation = each(1, 4), each(1, 3), each(1, 2)
    groups = rng.choice([1, 1, channels])
    weights = [
        leaf(channels, channels // groups, *kernel, dtype=dtype),
        leaf(channels, dtype=dtype),
    ]
    half = tuple(rng.randint(0, size // 2) for size in kernel)
    extra = tuple(rng.randrange(max(pair)) for pair in zip(stride, dilation, strict=True))
    ceil, flag = rng.random() < 0.5, rng.random() < 0.5
    widths = [rng.randint(-1, 3) for _ in range(2 * rank)]
    smooth = rng.choice([["bilinear", "bicubic"], ["trilinear"]][rank - 2])
    scale = rng.choice([f"size={each(1, 20)}", f"scale_factor={rng.choice([0.4, 0.5, 1.5, 2, 3])}"])
    source = rng.choice(
        [
            *[f"conv{rank}d(x, w, b, {stride}, {each(0, 3)}, {dilation}, {groups})"] * 3,
            f"conv{rank}d(x, w, None, 1, 'same', {dilation}, {groups})",
            *[
                f"conv_transpose{rank}d(x, w, b, {stride}, {each(0, 2)}, {extra}, {groups}, "
                f"{dilation})"
            ]
            * 3,
            f"max_pool{rank}d(x, {kernel}, {stride}, {half}, {dilation}, {ceil})",
            f"avg_pool{rank}d(x, {kernel}, {stride}, {half}, {ceil}, {flag})",
            f"adaptive_{rng.choice(['max', 'avg'])}_pool{rank}d(x, {rng.choice([1, each(1, 9)])})",
            f"interpolate(x, {scale}, mode={rng.choice(['nearest', 'nearest-exact', 'area'])!r})",
            f"interpolate(x, {scale}, mode={smooth!r}, align_corners={flag}, "
            f"antialias={ceil and rank == 2})",
            *[f"pad(x, {widths}, {rng.choice(['constant', 'reflect', 'replicate', 'circular'])!r})"]
            * 2,
        ]
    )
    return f"F.{source}", weights


@on_ranks(3, 4)
def test_random_windows_on_random_tilings(cases=400):
    rng = random.Random(dist.get_world_size())
    arrangements = {rank: meshes(rank) for rank in (2, 3)}
    checked = 0
    for _ in range(int(cases)):
        rank = rng.choice([2, 2, 3])
        dtype, tolerance = rng.choice([(plait.float64, 1e-10), (plait.float32, 2e-4)])
        plait.manual_seed(rng.randrange(1000))
        channels = rng.randint(1, 3)
        x = plait.randn(
            rng.randint(1, 3),
            channels,
            *(rng.randint(2, 34 - 8 * rank) for _ in range(rank)),
            dtype=dtype,
        )
        if rng.random() < 0.3:
            x = x.contiguous(memory_format=[plait.channels_last, plait.channels_last_3d][rank - 2])
        source, weights = random_window_op(rng, rank, channels, dtype)
        function = eval(f"lambda x, w, b: {source}")
        try:
            function(x, *weights)
        except RuntimeError:
            continue
        tiling = rng if rng.random() < 0.4 else None
        check(
            rng.choice(arrangements[rank]),
            function,
            x,
            weights,
            tiling,
            tolerance,
            f"{source} {x.shape}",
        )
        checked += 1
    assert checked > int(cases) * 0.8


OPS = """
    x * w[:, None, None] + whole
    plait.where(x > 0, x.exp(), x.flip(-1))
    x + x.transpose(2, 3)
    (x * 1).mul_(x).relu_()
    plait.cat([x, x * 2, whole], 1) + 1
    plait.cat([x, whole, x[:, :, 3:]], 2)
    plait.stack([x, -x], 2)
    x.chunk(2, 1)[1]
    x[:, 1:3, 2:-3:2, 1:]
    x[1, :, 4]
    x[..., 6:7] * x
    x.roll((2, -3), (2, 3))
    x.flip(0, 2)
    write(x * 1, (..., slice(2, 8), 3), x[..., :6, 0])
    write(whole.clone(), (slice(None), 0), x[:, 1])
    x.sum()
    x.mean((2, 3))
    x.sum(0) + x.amax(2, keepdim=True) - x.amin()
    x.prod(3) + x.var(3) + x.logsumexp(2)
    x.norm()
    x.max(2).values + x.min(1).values[:, :4]
    x.argmax(1) + x.argmax(2)[:, :1] + (x > 0).sum() + (x > 2).any(3)[:, :1]
    x.softmax(1) + x.log_softmax(2)
    x.cumsum(1) + x.sort(1).values + x.cummax(1).values
    x + (x > 0).cumsum(1)
    plait.zeros_like(x) + plait.rand_like(x) * plait.randn_like(x) * x
    F.dropout(x, 0.3) + F.dropout2d(x, 0.5) + F.alpha_dropout(x, 0.2, True)
    F.dropout(x[:, :, 1:].transpose(1, 3), 0.5)
    F.batch_norm(x, None, None, w, w.cos(), True)
    F.batch_norm(x, w.detach(), w.detach().exp(), w, w.cos())
    F.group_norm(x, 2, w, w.cos())
    F.instance_norm(x, weight=w)
    F.layer_norm(x, (4, 9, 9)) + F.layer_norm(x.movedim(1, -1), (4,), w).movedim(-1, 1)
    F.linear(x.movedim(1, -1), w[:, None] * w.cos(), w)
    F.linear(F.adaptive_avg_pool2d(x, 1).flatten(1), w[None])
    x * F.adaptive_max_pool2d(x.round(), 1).sigmoid() + F.adaptive_max_pool2d(x.clamp(max=0), 1)
    F.prelu(x, w) + F.gelu(x) + F.normalize(x)
    F.cross_entropy(x, classes, w.detach().abs(), ignore_index=1, label_smoothing=0.1)
    F.cross_entropy(x, (x.detach() * whole).argmax(1), reduction="none")
    F.cross_entropy(x, whole.softmax(1), reduction="sum")
    F.mse_loss(x, whole) + F.l1_loss(x, whole) + F.smooth_l1_loss(x, whole)
    F.binary_cross_entropy_with_logits(x, whole.sigmoid())
    F.binary_cross_entropy(x.sigmoid(), whole.sigmoid())
    F.one_hot(x.argmax(1), 4).movedim(-1, 1) * x.gather(1, classes[:, None])
    grad(F.conv2d(x, w.expand(2, 3, 3, 4).movedim(-1, 1)).sin().sum(), x, create_graph=True)[0]
    checkpoint(lambda x: F.dropout(F.avg_pool2d(x, 3)), x, use_reentrant=False)
""".strip().splitlines()


@on_ranks(4)
def test_random_windows_in_bfloat16(cases=300):
    rng = random.Random(dist.get_world_size())
    arrangements = {rank: meshes(rank) for rank in (2, 3)}
    checked = 0
    for _ in range(cases):
        rank, channels = rng.choice([2, 2, 3]), rng.choice([1, 3, 16])
        plait.manual_seed(rng.randrange(1000))
        sizes = [rng.randint(2, rng.choice([4, 34 - 8 * rank])) for _ in range(rank)]
        x = plait.randn(rng.randint(1, 3), channels, *sizes).bfloat16()
        source, weights = random_window_op(rng, rank, channels, plait.float32)
        function = eval(f"lambda x, w, b: {source}")
        try:
            function(x.float(), *weights)
        except RuntimeError:
            continue
        tiling = rng if rng.random() < 0.4 else None
        mesh = rng.choice(arrangements[rank])
        check_in_bfloat16(mesh, function, x, weights, tiling, f"{source} {x.shape}")
        checked += 1
    assert checked > cases * 0.6


@on_ranks(3)
def test_training_in_bfloat16_follows_one_process():
    def losses(name, model, place, compiles):
        optimizer = plait.optim.SGD(model.parameters(), 0.01, momentum=0.9)

        @plait.compile(fullgraph=True, disable=not compiles)
        def step(x, y):
            optimizer.zero_grad()
            with plait.autocast("cpu", dtype=plait.bfloat16):
                loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
            return loss.detach()

        return [step(place(x), place(y)) for x, y in batches(name, dtype, size=4, steps=4)]

    arrangements = meshes()
    for name, build, dtype, _ in training_cases():
        if dtype != plait.float32:
            continue
        alone = build()
        expected = losses(name, alone, lambda x: x, False)
        for mesh, compiles in zip(arrangements, itertools.cycle([False, True])):
            model = dist.SpatialParallel(build(), mesh)
            assert_close(losses(name, model, mesh.split, compiles), expected, rtol=1e-2, atol=0)
            assert_close(list(model.parameters()), list(alone.parameters()), rtol=0, atol=1e-2)


@on_ranks(4)
def test_other_ops():
    rng = random.Random(0)
    plait.manual_seed(0)
    x, w = plait.randn(3, 4, 9, 9, dtype=plait.float64), leaf(4)
    scope = globals() | {"whole": plait.randn_like(x), "classes": plait.randint(4, (3, 9, 9))}
    scope |= {"grad": plait.autograd.grad, "checkpoint": plait.utils.checkpoint.checkpoint}
    scope |= {"write": write}
    for mesh, source, tiling in itertools.product(meshes(), OPS, (None, rng)):
        check(mesh, eval(f"lambda x, w: {source}", scope), x, [w], tiling, note=source)
    x, w = x.bfloat16(), leaf(4, dtype=plait.float32)
    scope["whole"] = scope["whole"].bfloat16()
    # Autocast refuses `binary_cross_entropy`, as in PyTorch.
    sources = [source for source in OPS if "F.binary_cross_entropy(" not in source]
    for mesh, source in itertools.product(meshes(), sources):
        check_in_bfloat16(mesh, eval(f"lambda x, w: {source}", scope), x, [w], rng, source)


@on_ranks(2)
def test_layers_with_fast_kernels_and_half_types():
    plait.manual_seed(0)
    for mesh in meshes():
        for channels, mode in [(32, "zeros"), (64, "circular"), (16, "reflect")]:
            layer = nn.Conv2d(channels, channels, 3, padding=1, padding_mode=mode)
            x = plait.randn(2, channels, 44, 46)
            check(mesh, lambda x, *_, f=layer: f(x) / 30, x, list(layer.parameters()), None, 2e-4)
            check_in_bfloat16(mesh, lambda x, *_, f=layer: f(x), x, list(layer.parameters()))
        model = UNet()
        x, y = next(batches("unet", plait.float32))
        with plait.autocast("cpu"):
            losses = [F.cross_entropy(model(a), b) for a, b in [(x, y), map(mesh.split, (x, y))]]
        assert_close(*losses, rtol=2e-3, atol=0)
        losses[1].backward()


@on_ranks(2)
def test_wrapping_and_tiles():
    rank, mesh = dist.get_rank(), dist.Mesh(spatial=(2, 1))
    x = plait.arange(10.0).view(1, 5, 2)
    tile = x[mesh.slices(x.shape)].clone().requires_grad_()
    for split in (mesh.wrap(tile), mesh.wrap(tile, x.shape)):
        assert dist.is_split(split)
        assert split.shape == x.shape
        assert_close((mesh.gather(split), mesh.tile(split)), (x, x[:, 2:] if rank else x[:, :2]))
        assert_close(plait.autograd.grad(mesh.gather(split).square().sum(), tile)[0], 2 * tile)
    assert repr(split) == "tensor(split, size=[1, 5, 2], dtype=plait.float32)"
    with pytest.raises(ValueError, match=r"rank 1 has \[1, 2, 3\]"):
        mesh.wrap(plait.ones(1, 2, 2 + rank))
    y = split.exp()
    mesh.tile(y).detach().zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()

    plait.manual_seed(rank)
    with pytest.raises(RuntimeError, match="equal random generators"):
        F.dropout(split)
    with pytest.raises(ValueError, match="the same on all ranks"):
        mesh.split(x.flip(1) if rank else x)
    model = dist.SpatialParallel(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Dropout()), mesh)
    compiled, split = plait.compile(model, fullgraph=True), mesh.split(x)
    compiled(split)
    fuses(compiled, split)
    graph = plait.trace(model, split)
    graph(split)
    if rank == 0:
        plait.rand(1)
    for form in (model, compiled, graph):
        with pytest.raises(RuntimeError, match="equal random generators"):
            form(split)


@on_ranks(2)
def test_compiled_models_take_and_return_split_tensors():
    plait.manual_seed(0)
    mesh = dist.Mesh(spatial=(1, 2))
    model = nn.Sequential(UNet(), nn.Dropout(0.2)).double()
    compiled = plait.compile(model, fullgraph=True)
    x = plait.randn(2, 2, 16, 20, dtype=plait.float64)
    compiled(mesh.split(x))
    graph = plait.trace(model, mesh.split(x))
    outcomes = []
    for form in (
        lambda x: model(mesh.gather(x)),
        lambda x: fuses(compiled, x),
        graph,
        graph.decompose(),
    ):
        plait.manual_seed(1)
        y = form(mesh.split(x * 2))
        outcomes.append(
            (mesh.gather(y), plait.autograd.grad(y.sin().sum(), list(model.parameters())))
        )
    assert_close(outcomes[1:], outcomes[:1] * 3, rtol=1e-9, atol=1e-9)


def test_interiors_compute_while_halos_travel():
    with dist.dry_run(9, 4):
        mesh, conv = dist.Mesh(spatial=(3, 3)), nn.Conv2d(1, 1, 3, padding=1)
        text = str(plait.trace(conv, mesh.split(plait.empty(1, 1, 30, 30))))
    interior = text.index("float32[1, 1, 10, 10] = convolution")
    assert text.index("# halo_exchange") < interior < text.index("# wait")


@pytest.mark.parametrize(
    "source",
    [
        "x.numpy()",
        "x.tolist()",
        "x[0, 0, 0, 0].item()",
        "plait.save(x, path)",
        "dist.all_reduce(x)",
        "x + dist.Mesh(2, (2, 1)).split(plait.ones(2, 4, 8, 8))",
    ],
)
def test_what_cannot_run_on_tiles_says_what_to_do(source, tmp_path):
    with dist.dry_run(4):
        x = dist.Mesh(spatial=(2, 2)).split(plait.ones(2, 4, 8, 8))
        with pytest.raises(RuntimeError, match=r"mesh\.gather\(\)"):
            eval(source, globals() | {"x": x, "path": tmp_path / "file"})


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("x.median()", "median"),
        ("x.flatten().argsort()", "argsort"),
        ("plait.fft.fft(x.flatten())", "fft"),
        ("plait.linalg.det(x)", "det"),
        ("x.view(plait.int16)", "view"),
    ],
)
def test_a_refusal_names_the_op_that_was_called(source, name):
    with dist.dry_run(4):
        x = dist.Mesh(spatial=(2, 2)).split(plait.ones(2, 4, 8, 8))
        with pytest.raises(NotImplementedError, match=rf"^{name}: cannot .*mesh\.gather\(\)"):
            eval(source, globals() | {"x": x})


def test_bad_meshes():
    with dist.dry_run(4):
        for arguments in [(), (3,), (-2, (-2,)), (1, (1, 1, 2, 2))]:
            with pytest.raises(ValueError, match="whose product is the 4 ranks"):
                dist.Mesh(*arguments)
        mesh = dist.Mesh(2, (2, 1))
        with pytest.raises(ValueError, match="at least one dimension"):
            mesh.split(plait.ones(()))
        assert mesh.wrap(plait.ones(3)).shape == (6,)
        with pytest.raises(ValueError, match=r"expected the tile \[0:1, 0:2, 0:4\]"):
            mesh.wrap(plait.ones(2, 2, 4), (2, 4, 4))
        x = mesh.split(plait.ones(2, 4, 4))
    with pytest.raises(RuntimeError, match="from within a dry run"):
        x.sum()
