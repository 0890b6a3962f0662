import random

import numpy as np
import pytest
import torch

import plait
from oracle import ALL_DTYPES, assert_same, compare, random_array
from programs import random_view
from snippets import check, check_error, compare_outcome, error_lines, evaluate, lines

VIEWS = lines("""
    x.view(6, -1), x.view((4, 3, 2)), x.view(-1), x.view_as(r(24))
    x.reshape(4, 6), fw.reshape(x, (-1, 2)), x[:, 1].reshape(2, 2, 2), x.reshape_as(r(24))
    x.flatten(), x.flatten(1), fw.flatten(x, 0, -2), x.flatten(1, 1), x[0, 0, 0].flatten()
    x.unflatten(2, (2, -1)), fw.unflatten(x, -3, (1, 2))
    x.permute(2, 0, 1), fw.permute(x, (-1, 1, 0)), x.transpose(0, -1), x.transpose(1, 1)
    x[0].t(), x[0, 0].t(), x[0, 0, 0].t(), x[0].T, x.mT
    x.movedim(0, -1), fw.movedim(x, (0, 1), (2, 0)), x[0, 0, 0].movedim(0, 0)
    x[:, :1].expand(5, -1, 3, 4), x[0, 0, 0].expand(2, 2), x[:1].expand_as(x), x.expand(1, 2, 3, 4)
    x[:1, :, :1].squeeze(), x[:1].squeeze(0), x.squeeze(1), x[:1, :1].squeeze((0, 1, 2))
    x.unsqueeze(0), x.unsqueeze(-1), x.mT.unsqueeze(2), x[0, 0, 0].unsqueeze(0)
    x.narrow(1, 1, 2), fw.narrow(x, -1, -3, 2), x.narrow(0, 2, 0), x.select(1, -1)
    x.split(2, 1) + fw.split(x, [1, 0, 3], -1) + x.split(9) + x.split_with_sizes([1, 1])
    x.chunk(3, 2) + fw.chunk(x, 5) + x.unbind() + fw.unbind(x, -1)
""")
COPIES = lines("""
    x.mT.reshape(-1), x.mT.flatten(1), x.mT.contiguous(), x.mT.clone(), x[:, ::2].mT.clone()
    x.mT.expand(2, 2, 4, 3).clone(), x.mT.clone(memory_format=fw.contiguous_format)
    fw.cat([x, x * 2]), fw.cat((x, x[:, :1], x[:, :0]), 1), fw.cat([x.mT, x.mT], dim=-1)
    fw.cat([T([]), x]), fw.cat([x, r(2, 3, 1, dtype='int8')], 2), fw.cat([x])
    fw.stack([x, -x]), fw.stack((x, x, x), -1), fw.stack([x[0, 0, 0], x[1, 1, 1]])
    image = x.permute(2, 0, 1); fw.stack([image, image]), fw.cat([image[None], image[None]])
    y = x[None].contiguous(memory_format=fw.channels_last); y, y.clone(), fw.cat([y, y], 1)
    y = x[None].to(memory_format=fw.channels_last); fw.cat([y, x[None]]), y[:, :, 1:].clone()
    y = x[None, None].contiguous(memory_format=fw.channels_last_3d); y, y.contiguous(), y * 2
    r(5, 2, 3, 4).copy_(x), r(2, 3, 4).copy_(x[0, 0, 0]), r(3).fill_(x.sum()), (x * 2).zero_()
""")


@VIEWS
def test_views(source):
    check(f"x = leaf(2, 3, 4); {source}", strides=True)
    places = "[(v.storage_offset(), v.stride()) for v in views]"
    check(f"x = r(2, 3, 4); views = {source}; x.mul_(2); views, {places}")


@COPIES
def test_copies(source):
    check(f"x = leaf(2, 3, 4); {source}", strides=True)


def check_derivatives(source):
    def function(fw, x):
        return [result.sin() for result in evaluate(fw, source, x=x)]

    compare(function, random_array((2, 3, 4), "float64"), order=2)


@VIEWS
def test_derivatives_of_views(source):
    check_derivatives(source)


@COPIES
def test_derivatives_of_copies(source):
    check_derivatives(source)


@pytest.mark.parametrize("seed", range(10))
def test_chains_of_views_have_pytorchs_strides_and_limits(seed):
    rng, results = random.Random(seed), "x.clone(), -x, fw.cat([x[None]] * 2)"
    for _ in range(20):
        source = f"r(*{[rng.choice([1, 2, 3, 4, 6]) for _ in range(rng.randint(1, 4))]})"
        for _ in range(6):
            longer = source + random_view(rng, evaluate(torch, source).shape)
            print(longer)
            probe = f"x = {longer}; x, x.storage_offset(), x.is_contiguous(), {results}"
            compare_outcome(lambda fw, probe=probe: evaluate(fw, probe), strides=True)
            try:
                evaluate(torch, longer)
            except RuntimeError:
                continue
            source = longer


@lines("""
    x = r(0, 3); x.view(3, 0), x.reshape(-1), x.t().flatten(), x.unsqueeze(1), x.expand(2, 0, 3)
    x = r(0, 3); x.split(2), x.split(0), x.chunk(3), x.unbind(), fw.cat([x, x], 1), fw.stack([x])
    x = r(2, 1).expand(2, 3); x.fill_(4), x.zero_()
    r(1).expand(0), fw.cat([T([]), T([])]), r(5)[7:], r(5)[::2**62], r(*[1] * 64).squeeze()
    x = r(2, 3); x.contiguous() is x, x.flatten(1) is x, x.clone() is x, x.view(2, 3) is x
    x = r(2, 3, 4, 5); [y.is_contiguous(memory_format=fw.channels_last) for y in (x, x[0])]
    x = r(2, 4, 5, 3).permute(0, 3, 1, 2); x.is_contiguous(memory_format=fw.channels_last)
    out = T([]); fw.cat([r(2), r(3)], out=out) is out, out, fw.stack([r(2), r(2)], out=r(2, 2))
    T([1, 2]).fill_(2.7), T([False]).fill_(0.5), T([0]).fill_(2**63 - 1), r(2).fill_(True)
    r(300, 170, dtype='int16').t().contiguous(), r(33, 9, 65).permute(2, 0, 1).float().contiguous()
    T([0.5, -0.0, nan, inf]).bool(), T([-1.9, 2.9]).long(), T([257, -1]).to(fw.uint8)
    T([2**53 + 1]).double(), T([2**31]).int(), T([1e300], dtype=fw.float64).float()
""")
def test_edge_cases(source):
    check(source)


@pytest.mark.parametrize("source", ALL_DTYPES)
def test_casts(source):
    for target in ALL_DTYPES:
        x = f"x = (r(3, 67).abs() * 20).to(fw.{source})"
        check(f"{x}; x.to(fw.{target}), x.t()[::2].to(fw.{target})", strides=True)
        check(f"{x}; r(67, 3, dtype='{target}').t().copy_(x)")


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_round_exactly(dtype):
    every = torch.arange(-(2**15), 2**15).short().view(getattr(torch, dtype)).float()
    # Each value, the ties between neighbours, and the floats on both sides of those.
    ties = (every[1:] / 2 + every[:-1] / 2).numpy()
    with np.errstate(invalid="ignore"):
        x = np.concatenate([every, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
    ours, theirs = (fw.from_numpy(x).to(getattr(fw, dtype)).float() for fw in (plait, torch))
    np.testing.assert_array_equal(ours.numpy(), theirs.numpy())


def test_an_image_with_its_channels_moved_first_gives_row_major_results():
    image = "x = r(5, 6, 3).permute(2, 0, 1)"
    check(f"{image}; F.conv2d(x[None], r(4, 3, 3, 3)).view(1, -1), fw.stack([x, x]).view(2, -1)")


def test_copies_between_overlapping_views():
    x = plait.arange(5000)
    x[1:].copy_(x[:-1])
    assert x.tolist() == [0, *range(4999)]
    square = plait.arange(2500).view(50, 50)
    assert_same(square.copy_(square.t()), torch.arange(2500).view(50, 50).t())


@error_lines(r"""
    r(2, 3).view(4) -> view: .*\[4\].*6
    r(2, 3).view(-1, -1) -> view: .*-1
    r(2, 3).view(-2, -3) -> view: .*-2
    r(0).view(0, -1) -> view: .*-1
    r(2, 3).t().view(6) -> view: .*reshape
    r(2).reshape(2**62, 2**62) -> reshape:
    r(2, 3).view(2.0, 3) -> view
    r(2, 3).flatten(1, 0) -> flatten: .*1 and 0
    r(2, 3).flatten(2) -> flatten: .*\[-2, 1\].*2
    r(2, 3).unflatten(1, (2, 2)) -> unflatten: .*\[2, 2\]
    r(2, 3).permute(0) -> permute: .*\[0\]
    r(2, 3).permute(0, -2) -> permute: .*distinct
    r(2, 3).permute(0, 2) -> permute: .*2
    r(2, 3).transpose(0, -3) -> transpose: .*-3
    r(2, 3, 4).t() -> t: .*\[2, 3, 4\]
    r(2, 3).movedim((0, 1), (0,)) -> movedim:
    r(2, 3).expand(2, 4) -> expand: .*\[2, 3\].*\[2, 4\]
    r(2, 3).expand(3) -> expand:
    r(3).expand(-1, 3) -> expand: .*-1
    r(3).squeeze(1) -> squeeze: .*1
    r(3).unsqueeze(2) -> unsqueeze: .*2
    r(3).narrow(0, 2, 2) -> narrow: .*2
    r(3).narrow(0, 4, 0) -> narrow: .*4
    r(3).narrow(0, 0, -1) -> narrow: .*-1
    r(3).select(0, 3) -> select: .*3
    r().select(0, 0) -> select: .*0-d
    r(3).split(0) -> split: .*0
    r(3).split([1, 1]) -> split: .*3.*\[1, 1\]
    r(3).split([4, -1]) -> split: .*-1
    r().split(1) -> split: .*0-d
    r(3).chunk(0) -> chunk: .*0
    r().unbind() -> unbind:
    r(3).unbind(1) -> unbind: .*1
    fw.cat([]) -> cat: .*none
    fw.cat([r(), r()]) -> cat: .*0-d
    fw.cat([r(2, 3), r(2, 4)]) -> cat: .*\[2, 3\].*\[2, 4\]
    fw.cat([r(2, 3), r(3)]) -> cat: .*\[3\]
    fw.cat([r(2)], 1) -> cat: .*1
    fw.cat([r(2), None]) -> cat
    fw.stack([]) -> stack: .*none
    fw.stack([r(2), r(3)]) -> stack: .*\[2\].*\[3\]
    r(2).copy_(r(3)) -> copy_: .*\[2\].*\[3\]
    r(1).expand(2).copy_(r(2)) -> copy_: more than one element
    r(2).fill_(r(2)) -> fill_: .*\[2\]
    T([1], dtype=fw.int8).fill_(300) -> fill_: .*300.*int8
    T([1]).fill_(nan) -> fill_: .*nan.*int64
    r(2, 3).contiguous(memory_format=fw.channels_last) -> contiguous: .*rank 4
""")
def test_errors(source, match):
    check_error(source, match)
