"""Each rank builds all ranks' values from seeds, and holds its result against NumPy's."""

import functools
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import plait
from graph_kit import fuses
from plait import distributed as dist
from plait.testing import assert_close
from rank_kit import launch, on_ranks, program_for, run_job, run_on, wait_for

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()  # noqa: SIM905
OPS = {
    "SUM": np.add,
    "PRODUCT": np.multiply,
    "MIN": np.minimum,
    "MAX": np.maximum,
    "BAND": np.bitwise_and,
    "BOR": np.bitwise_or,
    "BXOR": np.bitwise_xor,
}


def values(rank, dtype="float32", shape=(3, 5)):
    """With gaps, and column-major. Sums of the integers overflow the small dtypes."""
    rng = np.random.default_rng(rank)
    numbers = rng.integers(-120, 120, shape) if "int" in dtype else rng.integers(-2, 3, shape)
    room = plait.zeros(*shape[::-1], 2, dtype=getattr(plait, dtype))
    return room[..., 0].permute(*range(len(shape))[::-1]).copy_(plait.from_numpy(numbers))


def as_array(tensor):
    return (tensor.float() if tensor.is_floating_point() else tensor).numpy()


@on_ranks(1, 3)
def test_reductions_of_every_dtype():
    rank, size = dist.get_rank(), dist.get_world_size()
    for dtype in DTYPES:
        for name, function in OPS.items():
            op, own = getattr(dist.ReduceOp, name), values(rank, dtype)
            if "float" in dtype and name.startswith("B"):
                with pytest.raises(RuntimeError, match="expected an integer tensor"):
                    dist.all_reduce(own, op)
                continue
            everyone = [as_array(values(other, dtype)) for other in range(size)]
            expected = functools.reduce(function, everyone)
            dist.all_reduce(own, op)
            np.testing.assert_array_equal(as_array(own), expected)
            own = values(rank, dtype)
            dist.reduce(own, size - 1, op)
            np.testing.assert_array_equal(
                as_array(own), expected if rank == size - 1 else everyone[rank]
            )
            share = plait.empty(5, dtype=own.dtype)
            dist.reduce_scatter(share, list(values(rank, dtype)[:size]), op)
            np.testing.assert_array_equal(as_array(share), expected[rank])


@on_ranks(2)
def test_nan_wins_and_an_average_of_halves_does_not_overflow():
    rank = dist.get_rank()
    for op in (dist.ReduceOp.MIN, dist.ReduceOp.MAX):
        x = plait.tensor([np.nan, 1.0] if rank else [1.0, np.nan])
        dist.all_reduce(x, op)
        assert x.isnan().all()
    x = plait.full((2,), 60000.0 + 64 * rank, dtype=plait.float16)
    dist.all_reduce(x, dist.ReduceOp.AVG)
    assert x.tolist() == [60032, 60032]


@on_ranks(1, 3)
def test_collectives_that_move_values():
    rank, size = dist.get_rank(), dist.get_world_size()
    same = functools.partial(assert_close, rtol=0, atol=0)
    for dtype in DTYPES:
        everyone = [values(other, dtype) for other in range(size)]
        blank = functools.partial(values, 99, dtype)
        x = values(rank, dtype)
        dist.broadcast(x, size - 1)
        same(x, everyone[-1])
        gathered = [blank() for _ in range(size)]
        dist.all_gather(gathered, everyone[rank])
        same(gathered, everyone)
        for join in (plait.cat, plait.stack):
            joined = plait.empty_like(join(everyone))
            dist.all_gather_into_tensor(joined, everyone[rank])
            same(joined, join(everyone))
        uneven = [blank((other, 5)) for other in range(size)]
        dist.all_gather(uneven, everyone[rank][:rank])
        same(uneven, [everyone[other][:other] for other in range(size)])
        gathered = [blank() for _ in range(size)] if rank == 0 else None
        dist.gather(everyone[rank], gathered)
        same(gathered, everyone if rank == 0 else None)
        dist.scatter(x, everyone if rank == 0 else None)
        same(x, everyone[rank])
        rows = blank((size, 5))
        dist.all_to_all_single(rows, everyone[rank][:size])
        same(rows, plait.stack([other[rank] for other in everyone]))
        rows = blank((rank * size, 5))
        dist.all_to_all_single(rows, everyone[rank][: sum(range(size))], [rank] * size, range(size))
        first = sum(range(rank))
        same(rows, plait.cat([other[first : first + rank] for other in everyone]))


@on_ranks(3)
def test_messages_handles_and_groups():
    rank = dist.get_rank()
    after, before = (rank + 1) % 3, (rank - 1) % 3
    large, small = plait.empty(300_000), values(9)
    sent = plait.full((300_000,), float(rank))
    calls = [(dist.isend, sent, after, None, 7), (dist.isend, values(rank), after)]
    calls += [(dist.irecv, small, before), (dist.irecv, large, before, None, 7)]
    handles = dist.batch_isend_irecv([dist.P2POp(*call) for call in calls])
    sent.zero_()
    assert all(handle.wait() for handle in handles)
    assert (large == before).all()
    assert_close(small, values(before))

    if rank == 0:
        x = plait.empty(1)
        assert sorted((dist.recv(x), x.item()) for _ in range(2)) == [(1, 10), (2, 20)]
    else:
        dist.send(plait.tensor([10.0 * rank]), 0)

    ends = dist.new_group([2, 0])
    x = plait.tensor([1.0 + rank])
    if rank == 1:
        assert dist.get_rank(ends) == dist.get_world_size(ends) == -1
        with pytest.warns(UserWarning, match="not in the group"):
            dist.all_reduce(x, group=ends)
    else:
        dist.all_reduce(x, group=ends.group_name)
        y = plait.tensor(rank)
        dist.broadcast(y, 2, pickle.loads(pickle.dumps(ends)))
        assert (x.item(), y.item(), dist.get_global_rank(ends, 1)) == (4, 2, 2)

    # Handles may be finished in any order, by polling, or by a barrier.
    sums = [plait.full((50_000,), float(i + rank)) for i in range(3)]
    handles = [dist.all_reduce(total, async_op=True) for total in sums]
    handles[2].wait()
    while not handles[1].is_completed():
        time.sleep(0.001)
    dist.barrier()
    assert [total[-1].item() for total in sums] == [3, 6, 9]


def overlapping_job(flag):
    x = plait.ones(1_000_000)
    work = dist.all_reduce(x, async_op=True)
    if dist.get_rank() == 0:
        wait_for(flag)
    work.wait()
    Path(flag).touch()
    assert x[0].item() == 2


def test_a_collective_proceeds_while_its_rank_computes(tmp_path):
    run_on(2, overlapping_job, tmp_path / "flag")


@on_ranks(2)
def test_reductions_of_wide_unsigned_integers():
    rank = dist.get_rank()
    for dtype in (np.uint16, np.uint32, np.uint64):
        most = np.iinfo(dtype).max
        everyone = np.array([[most, 1, most - 2], [3, most // 2 + 1, most]], dtype)
        for name, function in OPS.items():
            own = plait.from_numpy(everyone[rank].copy())
            dist.all_reduce(own, getattr(dist.ReduceOp, name))
            np.testing.assert_array_equal(own.numpy(), function(*everyone))


# Stands between plait and MPI, as an MPI with few tags.
FEW_TAGS = """
    #include <mpi.h>
    #include <stdio.h>
    #include <stdlib.h>
    static int bound = 3;
    int MPI_Comm_get_attr(MPI_Comm among, int key, void* value, int* found) {
      if (key != MPI_TAG_UB) return PMPI_Comm_get_attr(among, key, value, found);
      fputs("asked for the bound\\n", stderr);
      *(int**)value = &bound;
      *found = 1;
      return MPI_SUCCESS;
    }
    #define BOUNDED(name, Memory) \\
      int name(Memory* memory, int count, MPI_Datatype type, int peer, int tag, MPI_Comm among, \\
               MPI_Request* request) { \\
        if (tag > bound) return MPI_ERR_TAG; \\
        return P##name(memory, count, type, peer, tag, among, request); \\
      }
    BOUNDED(MPI_Isend, const void)
    BOUNDED(MPI_Issend, const void)
    BOUNDED(MPI_Irecv, void)
"""


def many_tags_job():
    rank, rng = dist.get_rank(), np.random.default_rng(0)
    for _ in range(3):
        tags = [0, 1, 2**31 - 1, *rng.integers(2**22, size=17).tolist()]
        sent = {tag: plait.full((int(rng.choice([0, 5, 40_000])),), tag) for tag in tags}
        sending = [dist.isend(x + rank, 1 - rank, tag=tag) for tag, x in sent.items()]
        dist.barrier()
        for tag in rng.permutation(tags).tolist():
            x = plait.empty_like(sent[tag])
            dist.recv(x, 1 - rank, tag=tag)
            assert plait.equal(x, sent[tag] + 1 - rank)
        assert all(work.wait() for work in sending)


def test_tags_do_not_depend_on_those_of_mpi(tmp_path):
    library = tmp_path / "few_tags.so"
    command = ["mpicc", "-xc", "-shared", "-fPIC", "-o", library, "-"]
    subprocess.run(command, input=FEW_TAGS, text=True, check=True)
    preloads = f"LD_PRELOAD={os.environ.get('LD_PRELOAD', '')} {library}"
    program = ["--no-python", "env", preloads, sys.executable, *program_for(many_tags_job)]
    done = launch(2, "--transport", "mpi", *program)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("asked for the bound") == 2


@on_ranks(2)
def test_handles_that_are_dropped():
    rank = dist.get_rank()
    x = plait.ones(3)
    dist.all_reduce(x, async_op=True)
    dist.barrier()
    assert x.tolist() == [2] * 3

    # Whatever starts next in the group frees those that are done.
    before = plait.cpu.memory_stats()["allocated_bytes"]
    for _ in range(20):
        dist.all_reduce(plait.ones(2**16), async_op=True)
    while plait.cpu.memory_stats()["allocated_bytes"] > before + 2**18:
        dist.isend(x, 1 - rank, tag=5)

    dist.irecv(x, 1 - rank, tag=1)
    with pytest.raises(RuntimeError, match=r"irecv: the handle of recv\(.* was dropped"):
        dist.barrier()
    dist.barrier()


@on_ranks(2)
def test_handles_that_cross_a_compiled_function():
    rank = dist.get_rank()

    @plait.compile(fullgraph=True)
    def within(x):
        dist.all_reduce(x, async_op=True)
        dist.barrier()

    @plait.compile
    def start(x):
        dist.all_reduce(x, async_op=True)

    finish = plait.compile(dist.barrier)
    finish()
    for i in range(4):
        xs = [plait.full((2,), float(i)) for _ in range(2)]
        within(xs[0])
        start(xs[1])
        finish()
        assert [x.tolist() for x in xs] == [[2 * i] * 2] * 2

    @plait.compile(fullgraph=True)
    def pass_on(x):
        dist.isend(x, 1 - rank)
        dist.recv(x, 1 - rank)
        dist.barrier()

    x, used = plait.ones(2**18), []
    for _ in range(12):
        pass_on(x)
        used.append(plait.cpu.memory_stats()["allocated_bytes"])
    assert max(used) < used[2] + 3 * 2**20


@on_ranks(1, 3)
def test_objects():
    rank, size = dist.get_rank(), dist.get_world_size()
    everyone = [{"rank": other, "text": "é" * other} for other in range(size)]
    found = [None] * size
    dist.all_gather_object(found, everyone[rank])
    assert found == everyone
    found = [None] * size
    dist.gather_object(everyone[rank], found if rank == 0 else None)
    assert found == (everyone if rank == 0 else [None] * size)
    found = [everyone[rank], rank]
    dist.broadcast_object_list(found, size - 1)
    assert found == [everyone[-1], size - 1]
    dist.scatter_object_list(found, everyone if rank == 0 else None)
    assert found[0] == everyone[rank]


@on_ranks(2)
def test_a_message_above_2_gib():
    rank, count = dist.get_rank(), 2**31 + 12
    marks = [0, 2**30 - 1, 2**30, 2**31, count - 1]
    x = plait.zeros(count, dtype=plait.uint8)
    x[marks] = 1 + rank
    dist.all_reduce(x)
    assert x[marks].tolist() == [3] * 5
    x[marks] = 7 * rank
    dist.send(x, 0) if rank else dist.recv(x, 1)
    assert x[marks].tolist() == [7] * 5


@on_ranks(2)
def test_communication_compiles():
    rank = dist.get_rank()

    @plait.compile(fullgraph=True)
    def step(x):
        count = plait.ones(())
        work = dist.all_reduce(count, async_op=True)
        y, other = x * 2, plait.empty_like(x)
        sending = dist.isend(y, 1 - rank)
        y.add_(100)
        dist.recv(other, 1 - rank)
        sending.wait()
        work.wait()
        dist.all_reduce(x)
        return other / count

    step(plait.zeros(3))
    for i in range(3):
        x = plait.full((3,), float(i + 10 * rank))
        assert fuses(step, x).tolist() == [i + 10 * (1 - rank)] * 3
        assert x.tolist() == [2 * i + 10] * 3

    @plait.compile
    def count():
        x = plait.ones(())
        dist.all_reduce(x)
        return x * x.item()

    assert count().item() == 4


def test_one_rank_needs_no_launcher_and_no_mpi():
    source = """if True:
        import plait, plait.distributed as dist
        dist.init_process_group("gloo")
        x = plait.ones(2)
        dist.all_reduce(x)
        with dist.dry_run(4, 1):
            dist.all_reduce(x)
        assert (dist.get_rank(), dist.get_world_size(), x.tolist()) == (0, 1, [1, 1])
        assert "mpi" not in open("/proc/self/maps").read().replace("compi", "")
    """
    subprocess.run([sys.executable, "-c", source], check=True)


def test_the_launcher_passes_arguments_as_text_and_shares_the_cores(tmp_path):
    script = tmp_path / "my script.py"
    script.write_text(
        "import os, sys, plait\n"
        "place = [os.environ[name] for name in ('RANK', 'WORLD_SIZE')]\n"
        "os.write(1, (repr((place, sys.argv[1:], plait.get_num_threads())) + '\\n').encode())"
    )
    arguments = [":", "$HOME; 'a b'", "-n", ""]
    done = launch(2, script, *arguments)
    threads = max(1, plait.get_num_threads() // 2)
    assert sorted(done.stdout.splitlines()) == [
        repr(([rank, "2"], arguments, threads)) for rank in "01"
    ]


def test_a_world_without_a_rank_is_refused():
    source = "import plait; plait.distributed.init_process_group()"
    done = run_job([sys.executable, "-c", source], WORLD_SIZE="2")
    assert "expected a rank for this process of 2" in done.stderr


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: dist.broadcast(x, 4), ValueError, "as src one of the group's 4 ranks"),
        (dist.broadcast, ValueError, "either src or group_src"),
        (lambda x: dist.send(x, 0), ValueError, "another rank"),
        (lambda x: dist.send(x, 1, tag=-1), ValueError, "a tag from 0"),
        (lambda x: dist.all_gather([x], x), ValueError, "a list of 4 tensors"),
        (lambda x: dist.all_gather([x.double()] * 4, x), ValueError, "2 elements of float"),
        (lambda x: dist.all_to_all_single(x, x), ValueError, "that 4 ranks can share"),
        (lambda x: dist.all_reduce(x.expand(2, 2)), RuntimeError, "distinct elements"),
        (lambda x: dist.all_reduce(x.int(), dist.ReduceOp.AVG), RuntimeError, "floating-point"),
        (lambda x: dist.all_reduce(x, group="nobody"), ValueError, "the name of a group"),
        (lambda x: dist.all_reduce(x, group=0), TypeError, "a group's name or None"),
        (lambda x: dist.new_group([0, 0]), ValueError, "distinct ranks below 4"),
        (lambda x: dist.init_process_group("nccl"), ValueError, "the backend 'mpi'"),
        (lambda x: dist.init_process_group(world_size=2), RuntimeError, "rank 0 of 4"),
        (lambda x: dist.init_process_group(timeout=0.0), ValueError, "positive timeout"),
    ],
)
def test_bad_arguments(call, error, message):
    with dist.dry_run(4), pytest.raises(error, match=message):
        call(plait.ones(2))


@on_ranks(2)
def test_complex_and_float8():
    rank = dist.get_rank()
    each = [plait.complex(values(r), values(r + 2)) for r in range(2)]
    total, mean, first = (each[rank].clone() for _ in range(3))
    dist.all_reduce(total)
    dist.all_reduce(mean, dist.ReduceOp.AVG)
    dist.broadcast(first, 0)
    gathered = [plait.empty_like(total) for _ in each]
    dist.all_gather(gathered, each[rank])
    assert_close([total, 2 * mean, first, gathered], [sum(each), sum(each), each[0], each])
    with pytest.raises(ValueError, match="has a MAX"):
        dist.all_reduce(total, dist.ReduceOp.MAX)

    narrow = plait.full((3,), rank + 1.0, dtype=plait.float8_e5m2)
    dist.broadcast(narrow, 1)
    assert narrow.tolist() == [2, 2, 2]

    layer = plait.nn.Linear(5, 1, bias=False, dtype=plait.cfloat)
    model = plait.nn.parallel.DistributedDataParallel(layer)
    model(each[rank]).real.sum().backward()
    assert_close(layer.weight.grad[0], mean.sum(0).conj())
