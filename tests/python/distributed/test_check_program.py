import pytest

import plait
from plait import distributed as dist
from plait import nn


def spatial_program(side, odd_rank=None):
    def program():
        mesh = dist.Mesh(spatial=(side, side))
        kernel = 5 if dist.get_rank() == odd_rank else 3
        model = nn.Sequential(
            nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.AvgPool2d(kernel, 1, kernel // 2)
        )
        model = dist.SpatialParallel(model, mesh)
        tile = plait.empty(1, 1, 512, 512, device="meta")
        model.to("meta")(mesh.wrap(tile)).mean().backward()

    return program


def test_a_planted_mismatch_among_1024_ranks():
    with pytest.raises(RuntimeError, match=r"halo_exchange: the ranks do not match") as caught:
        dist.check_program(spatial_program(32, odd_rank=777), 1024)
    assert "rank 777: " in str(caught.value)


def test_memory_and_traffic():
    def program():
        rank, x = dist.get_rank(), plait.empty(2**20, device="meta")
        plait.trace(lambda: dist.all_reduce(plait.ones(1000)))
        if rank < 2:
            dist.send(x * 2, 1) if rank == 0 else dist.recv(x, 0)

    report = dist.check_program(program, 4)
    assert [rank.sent_bytes for rank in report] == [6000 + 2**22, 6000, 6000, 6000]
    assert [(rank.collectives, rank.messages) for rank in report] == [(1, 1)] + [(1, 0)] * 3
    assert [rank.peak_bytes // 2**20 for rank in report] == [8, 4, 4, 4]
    assert "memory, MiB        4.0       8.0  (rank 0)" in str(report)

    corner, edge, *_, middle = dist.check_program(spatial_program(3), 9)[:5]
    assert corner.messages * 8 == middle.messages * 3
    assert corner.sent_bytes < edge.sent_bytes < middle.sent_bytes


def ring(blocks):
    rank, size, x = dist.get_rank(), dist.get_world_size(), plait.ones(1)
    sending = dist.isend(x, (rank + 1) % size)
    if blocks:
        sending.wait()
    dist.recv(x)
    sending.wait()


def crossed_groups():
    groups = [dist.new_group(), dist.new_group()]
    for group in groups[:: 1 if dist.get_rank() else -1]:
        dist.barrier(group)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda: ring(blocks=True), r"rank \d: waits in send.*\n  rank \d: waits in send"),
        (
            lambda: dist.get_rank() == 2 or dist.barrier(),
            "ranks 0-1, 3: waits in barrier.*\n  rank 2: has exited",
        ),
        (
            lambda: dist.all_reduce(plait.ones(1 + dist.get_rank() // 3)),
            r"ranks 0-2: .*\n  rank 3: .*\[2\]",
        ),
        (lambda: dist.get_rank() or dist.isend(plait.ones(1), 3), "rank 0: has exited during send"),
        (
            crossed_groups,
            "rank 0: waits in barrier.* group 2\n  ranks 1-3: waits in barrier.* group 1",
        ),
    ],
)
def test_unmatched_and_misordered_messages(program, message):
    with pytest.raises(RuntimeError, match=message):
        dist.check_program(program, 4)


def test_a_ring_that_does_not_block_passes():
    assert len(dist.check_program(lambda: ring(blocks=False), 5)) == 5


def test_an_error_names_its_rank_and_ends_the_dry_run():
    with pytest.raises(ZeroDivisionError, match="this was rank 2 of 4"):
        dist.check_program(lambda: 1 / (dist.get_rank() - 2), 4)
    assert dist.get_world_size() == 1


def test_a_compiled_function_belongs_to_its_world():
    function = plait.compile(lambda x: x + dist.get_rank(), fullgraph=True)
    for rank in (1, 2):
        with dist.dry_run(4, rank):
            assert [function(plait.zeros(())).item() for _ in range(2)] == [rank] * 2
    assert function(plait.zeros(())).item() == 0
