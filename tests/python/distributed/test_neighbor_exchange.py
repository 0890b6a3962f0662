import pytest

import plait
from device_kit import prepare
from plait import distributed as dist
from plait import nn
from plait.testing import assert_close
from rank_kit import on_ranks, run_on

NOBODY = [-1] * 8


def at(**slots):
    """`at(s4=1)` has rank 1 in slot 4."""
    return [slots.get(f"s{slot}", -1) for slot in range(8)]


def step_through(*lists):
    linear, exchange = nn.Linear(16, 16), nn.NeighborExchange(*lists)
    optimizer = plait.optim.SGD(linear.parameters(), 0.01, momentum=0.9)

    def step(x):
        optimizer.zero_grad()
        y = exchange(linear(x)) + 1
        y.sum().backward()
        optimizer.step()
        return y

    return step


def forms(function, x):
    """The function eagerly, compiled and traced."""
    return [function, plait.compile(function, fullgraph=True), plait.trace(function, x)]


# As rank 0 has them, with the height of its result.
CASES = [
    ((at(s4=1), [0, 1, 0, 0], at(s4=1), [0, 1, 0, 0]), 33),
    ((at(s4=1), [0, 32, 0, 0], at(s4=1), [0, 1, 0, 0]), 33),
    ((NOBODY, [1, 2, 3, 4], at(s4=1), [0, 1, 0, 0]), 33),
    ((at(s4=1), [0, 1, 0, 0], NOBODY, [1, 2, 3, 4]), 32),
    ((NOBODY, [0, 1, 0, 0], NOBODY, [1, 2, 3, 4]), 32),
]


@pytest.mark.parametrize(("lists", "height"), CASES)
def test_shapes_in_a_dry_run(lists, height):
    x = plait.ones(1, 1, 32, 16)
    with dist.dry_run(world_size=8, rank=0):
        graph = plait.trace(step_through(*lists), x.to("meta"))
        for form in [graph, *forms(step_through(*lists), x)]:
            assert form(x).shape == (1, 1, height, 16)
    with pytest.raises(RuntimeError, match="dry run that this was traced in has ended"):
        graph(x)


@on_ranks(8)
def test_shapes_on_eight_ranks_of_which_two_take_part():
    rank, x = dist.get_rank(), plait.ones(1, 1, 32, 16)
    dist.init_process_group()
    for (sends, sent, receives, received), height in CASES:
        mirrored = [at(s0=0) if ranks[4] == 1 else NOBODY for ranks in (receives, sends)]
        lists = (mirrored[0], [received[1], 0, 0, 0], mirrored[1], [sent[1], 0, 0, 0])
        if rank == 0:
            for form in forms(step_through(sends, sent, receives, received), x):
                assert form(x).shape == (1, 1, height, 16)
        elif rank == 1:
            for form in forms(step_through(*lists), x):
                assert form(x).shape == (1, 1, 32 + (sent[1] if sends[4] == 1 else 0), 16)


GOOD = {"send_rank_ids": at(s4=1), "send_lens": [0, 1, 0, 0]}
GOOD |= {"recv_rank_ids": at(s4=1), "recv_lens": [0, 1, 0, 0]}
BAD = [(TypeError, {name: tuple(value)}) for name, value in GOOD.items()]
BAD += [(TypeError, {name: [odd, *GOOD[name][1:]]}) for name in GOOD for odd in (1.0, True)]
BAD += [(TypeError, {"send_lens": 1}), (TypeError, {"group": 1}), (TypeError, {"group": [0]})]
BAD += [(ValueError, {name: value[1:]}) for name, value in GOOD.items()]
BAD += [(ValueError, {name: [*value, -1]}) for name, value in GOOD.items()]
BAD += [
    (ValueError, {name: ranks})
    for name in ("send_rank_ids", "recv_rank_ids")
    for ranks in (at(s4=-2), at(s4=8), at(s0=1, s4=1), at(s4=2**70))
]
BAD += [
    (ValueError, change)
    for change in (
        {"send_lens": [0, -1, 0, 0]},
        {"recv_lens": [0, 1, 0, -1]},
        {"send_lens": [0, 35, 0, 0]},
        {"send_lens": [0, 1, 17, 0]},
        {"data_format": "NHWC"},
        {"recv_rank_ids": at(s3=2, s4=1)},
        {"recv_rank_ids": at(s2=2, s4=1)},
        {"recv_rank_ids": at(s0=2, s6=1)},
    )
]


def check_errors():
    x = plait.ones(1, 1, 32, 16)
    for wrap in (lambda f: f, plait.compile, lambda f: lambda *xs: plait.trace(f, *xs)):
        for error, change in BAD:
            with pytest.raises(error, match="neighbor_exchange: expected"):
                wrap(nn.NeighborExchange(**GOOD | change))(x)
            with pytest.raises(error, match="neighbor_exchange: expected"):
                wrap(lambda x, given=GOOD | change: dist.neighbor_exchange(x, **given))(x)
        for inputs in [(), (x, x), (x[0],), (x[None],), ([x],)]:
            with pytest.raises(ValueError, match="neighbor_exchange: expected"):
                wrap(nn.NeighborExchange(**GOOD))(*inputs)


def test_errors_in_a_dry_run():
    with dist.dry_run(world_size=8, rank=0):
        check_errors()


@on_ranks(2)
def test_errors_under_mpi():
    dist.init_process_group()
    check_errors()


SQUARE = [at(s2=1, s3=3, s4=2), at(s4=3, s5=2, s6=0), at(s0=0, s1=1, s2=3), at(s0=1, s6=2, s7=0)]


@on_ranks(4)
def test_values_and_gradients_on_a_square():
    check_a_square()


def check_a_square_on(name):
    prepare(name)
    with plait.device(name):
        check_a_square()


@pytest.mark.needs_device
def test_a_square_of_devices(device):
    assert run_on(4, check_a_square_on, device.type, timeout=500).count("passed") == 4


def check_a_square():
    rank = dist.get_rank()
    top, left = rank // 2, rank % 2
    image = plait.arange(16.0).view(1, 1, 4, 4)
    tile = image[..., 2 * top : 2 * top + 2, 2 * left : 2 * left + 2].clone().requires_grad_()
    layer = nn.NeighborExchange(SQUARE[rank], [1] * 4, SQUARE[rank], [1] * 4, group="world")
    for form in forms(layer, tile):
        y = form(tile)
        (grad,) = plait.autograd.grad(y, tile, plait.ones_like(y))
        assert_close(y, image[..., top : top + 3, left : left + 3])
        assert_close(grad[0, 0], plait.tensor([[1.0, 2], [2, 4]]).flip([0] * top + [1] * left))

    # Strips of other sizes, which overlap, against slices of the whole.
    plait.manual_seed(0)
    image = plait.randn(2, 3, 8, 10, dtype=plait.float64, requires_grad=True)
    windows = [
        image[..., 4 * i - 3 * i : 4 * i + 4 + 2 * (1 - i), 5 * j - 5 * j : 5 * j + 5 + (1 - j)]
        for i in (0, 1)
        for j in (0, 1)
    ]
    (expected,) = plait.autograd.grad(sum(window.sin().sum() for window in windows), image)
    own = (..., slice(4 * top, 4 * top + 4), slice(5 * left, 5 * left + 5))
    y = dist.neighbor_exchange(image[own], SQUARE[rank], [2, 3, 1, 5], SQUARE[rank], [3, 2, 5, 1])
    assert_close(y, windows[rank])
    assert_close(plait.autograd.grad(y.sin().sum(), image)[0][own], expected[own])


@on_ranks(3)
def test_messages_pair_by_rank_within_the_group():
    group, rank = dist.new_group([1, 2]), dist.get_rank() - 1
    if rank < 0:
        return
    # Each has the other below it, so pairing by opposite slots would find nobody.
    below, lengths = at(s4=1 - rank), [0, 1, 0, 0]
    x = plait.tensor([[[[1.0], [2]]]]).add(10 * rank).requires_grad_()
    y = dist.neighbor_exchange(x, below, lengths, below, lengths, group=group)
    y.backward(plait.tensor([[[[1.0], [2], [3]]]]) * (1 + rank))
    assert y.flatten().tolist() == [[1, 2, 12], [11, 12, 2]][rank]
    assert x.grad.flatten().tolist() == [[1, 8], [2, 7]][rank]
    with pytest.raises(ValueError, match="2"):
        dist.neighbor_exchange(x, at(s4=2), lengths, NOBODY, lengths, group=group)


def test_a_rank_may_be_its_own_neighbour():
    x = plait.arange(6.0, dtype=plait.float64).view(1, 1, 3, 2).requires_grad_()

    def wrap_around(x):
        return dist.neighbor_exchange(x, at(s0=0), [1, 0, 0, 0], at(s4=0), [0, 1, 0, 0])

    assert_close(wrap_around(x), plait.cat([x, x[:, :, :1]], 2))
    assert plait.autograd.gradgradcheck(lambda x: wrap_around(x).sin(), x)


@on_ranks(2)
def test_a_mismatch_shows_both_sides():
    rank, x = dist.get_rank(), plait.ones(1, 1, 4, 4)
    other = at(s4=1) if rank == 0 else at(s0=0)
    with pytest.raises(
        RuntimeError, match=r"(?s)rank 0: .*\[1, 1, 1, 4\].*rank 1: .*\[1, 1, 2, 4\]"
    ):
        dist.neighbor_exchange(x, other, [1] * 4, other, [1 + rank] * 4)
    with pytest.raises(RuntimeError, match=r"(?s)rank 0: .*float32.*rank 1: .*0 sends nothing"):
        dist.neighbor_exchange(x, other, [1] * 4, NOBODY if rank else other, [1] * 4)
    sides = r"(?s)rank 0: waits in .*0 sends float32.*rank 1: waits in barrier.*with nobody"
    if rank == 1:
        dist.neighbor_exchange(x, NOBODY, [1] * 4, NOBODY, [1] * 4)
    with pytest.raises(RuntimeError, match=sides):
        dist.barrier() if rank else dist.neighbor_exchange(x, other, [1] * 4, other, [1] * 4)
