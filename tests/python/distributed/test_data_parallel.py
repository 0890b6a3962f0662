import copy

import pytest

import plait
from model_kit import assert_same_training, batches, resnet, train, training_cases
from plait import distributed as dist
from plait import nn
from plait.nn.parallel import DistributedDataParallel
from plait.testing import assert_close
from plait.utils.checkpoint import checkpoint
from plait.utils.data import (
    BatchedDataset,
    DataLoader,
    DistributedSampler,
    RandomSampler,
    TensorDataset,
)
from rank_kit import on_ranks, run_on


def from_all(value):
    everyone = [None] * dist.get_world_size()
    dist.all_gather_object(everyone, value)
    return everyone


@on_ranks(2, 3, 4)
def test_training_matches_one_process():
    rank, size = dist.get_rank(), dist.get_world_size()
    for name, build, dtype, compiles in training_cases():
        outputs, *rest = train(build(), batches(name, dtype))
        model = nn.SyncBatchNorm.convert_sync_batchnorm(build(seed=rank))
        shares = ((x[rank::size], y[rank::size]) for x, y in batches(name, dtype))
        actual = train(DistributedDataParallel(model, bucket_cap_mb=0.002), shares, compiles)
        assert_same_training(actual, ([y[rank::size] for y in outputs], *rest), dtype)


@on_ranks(3)
def test_sync_batch_norm_with_uneven_and_empty_batches():
    plait.manual_seed(0)
    x = (plait.randn(7, 3, 5, dtype=plait.float64) + 1e4).requires_grad_()
    own = [slice(0, 5), slice(5, 5), slice(5, 7)][dist.get_rank()]
    plain, shared = nn.BatchNorm1d(3).double(), nn.SyncBatchNorm(3).double()
    expected, actual = plain(x), shared(x[own])
    (whole,), (part,) = (plait.autograd.grad(y.sin().sum(), x) for y in (expected, actual))
    assert_close(
        (actual, part[own], shared.state_dict()),
        (expected[own], whole[own], plain.state_dict()),
        rtol=1e-9,
        atol=1e-9,
    )


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = nn.ParameterList([nn.Parameter(plait.ones(2)) for _ in range(3)])
        self.half_weight = nn.Parameter(plait.ones(2, dtype=plait.bfloat16))
        self.register_buffer("seen", plait.zeros(()))

    def forward(self, x, used=(0, 1, 2)):
        self.seen += x
        return sum((self.weights[i] * x).sum() for i in used) + (self.half_weight * x).sum()

    def gradients(self):
        return [
            None if w.grad is None else w.grad[0].item() for w in (*self.weights, self.half_weight)
        ]


@on_ranks(2)
def test_accumulation_unused_parameters_and_buffers():
    rank = dist.get_rank()
    x = plait.tensor(2.0 + 2 * rank)
    for wrap in (lambda model: model, plait.compile, copy.deepcopy):
        model = wrap(DistributedDataParallel(Branches(), bucket_cap_mb=0))
        for _ in range(3):
            model.zero_grad()
            with model.no_sync():
                model(x).backward()
            assert model.module.gradients() == [x.item()] * 4
            model(x).backward()
            assert model.module.gradients() == [6] * 4
        assert model.module.seen.item() == 12

        model.zero_grad()
        model(x, (0,) if rank else (0, 1)).backward()
        assert model.module.gradients() == [3, 1, None, 3]

    # Gradients that grow in nested passes, of which the ranks take different numbers.
    model = DistributedDataParallel(Branches(), bucket_cap_mb=0)
    start = x.clone().requires_grad_()
    sum(
        checkpoint(model.module.forward, start * 1, use_reentrant=True) for _ in range(1 + 3 * rank)
    ).backward()
    assert model.module.gradients() == [9] * 4

    # A pass that fails on every rank leaves the next one alone.
    model.zero_grad()
    failing = start * 1
    failing.register_hook(lambda grad: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model(failing).backward()
    model.zero_grad()
    model(x).backward()
    assert model.module.gradients() == [3] * 4


@on_ranks(2)
def test_a_compiled_step_follows_no_sync_and_the_wrapper():
    x, module = plait.tensor(2.0 + 2 * dist.get_rank()), Branches()

    @plait.compile(fullgraph=True)
    def step():
        module.zero_grad()
        module(x).backward()

    def gradient():
        for _ in range(3):
            step()
        return module.gradients()[0]

    assert gradient() == x.item()
    model = DistributedDataParallel(module)
    assert gradient() == 3
    with model.no_sync():
        assert gradient() == x.item()
    assert gradient() == 3


@on_ranks(2)
def test_an_unused_parameter_beside_sync_batch_norm():
    layers = [nn.Linear(2, 2), nn.SyncBatchNorm(2), nn.Linear(2, 2)]
    model = DistributedDataParallel(nn.Sequential(*layers), bucket_cap_mb=0)
    model.module[: 2 + dist.get_rank()](plait.randn(3, 2)).sin().sum().backward()
    assert_close(*from_all([p.grad for p in model.parameters()]), rtol=0, atol=0)


def test_buckets_leave_during_the_backward_pass():
    with dist.dry_run(2):
        model = DistributedDataParallel(resnet(), bucket_cap_mb=0.002)
        graph = plait.trace(lambda x: model(x).sum().backward(), plait.empty(2, 2, 32, 32))
    text = str(graph)
    assert (
        text.index("# gradient_average")
        < text.rindex("# convolution_weight")
        < text.index("# wait")
    )


def test_a_sampler_without_padding_counts_no_sample_twice():
    shares = []
    for rank in range(4):
        with dist.dry_run(4, rank):
            sampler = DistributedSampler(range(10), pad=False)
        shares.append(list(sampler))
        assert len(sampler) == len(shares[-1])
    assert sorted(index for share in shares for index in share) == list(range(10))


class Numbers(BatchedDataset):
    def __getitem__(self, index):
        return index, plait.rand(())


@on_ranks(2)
def test_a_batched_dataset_shards_itself():
    plait.manual_seed(dist.get_rank())
    dataset = Numbers(total_len=160, batch_size=16, shuffle=True, num_workers=2)
    epochs = [[batch[0].tolist() for batch in dataset] for _ in range(2)]
    assert epochs[0] != epochs[1]
    for epoch in epochs:
        assert [len(batch) for batch in epoch] == [8] * dataset.num_batches == [8] * 10
        assert sorted(i for share in from_all(epoch) for batch in share for i in batch) == list(
            range(160)
        )

    dataset.set_attrs(shuffle=False, num_workers=0, sampler=RandomSampler(range(160)))
    assert (
        len({i for share in from_all([i for b in dataset for i in b[0].tolist()]) for i in share})
        == 160
    )
    plait.manual_seed(0)
    draws = from_all(next(iter(dataset))[1].tolist())
    assert draws[0] != draws[1]


@on_ranks(3)
def test_a_sample_repeats_only_to_fill_an_empty_batch():
    for count, sizes in [(15, [[3, 3], [3, 2], [2, 2]]), (9, [[3, 1], [3, 1], [2, 1]])]:
        shares = from_all([b[0].tolist() for b in Numbers(total_len=count, batch_size=8)])
        assert [[len(batch) for batch in share] for share in shares] == sizes
        assert {i for share in shares for batch in share for i in batch} == set(range(count))
    # Alone, a rank would take its share for the whole.
    with pytest.raises(RuntimeError, match="(?s)rank 0: broadcast.*ranks 1-2: barrier"):
        dist.barrier() if dist.get_rank() else list(Numbers(total_len=9, batch_size=3))
    with pytest.raises(ValueError, match="at least the 3 ranks"):
        iter(Numbers(total_len=9, batch_size=2))


def resumable_job(steps, source, destination):
    """Trains on batches of 8 over all ranks, and stops in the middle of an epoch."""
    plait.manual_seed(0)
    data = TensorDataset(plait.randn(32, 2, 16, 16, dtype=plait.float64), plait.randint(3, (32,)))
    loader = DataLoader(data, 8 // dist.get_world_size(), sampler=DistributedSampler(data))
    model = DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(resnet().double()))
    optimizer = plait.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    for name, state in plait.load(source).items() if source else ():
        parts[name].load_state_dict(state)
    endless = (batch for _ in range(9) for batch in loader)
    for _, (x, y) in zip(range(int(steps)), endless, strict=False):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    if dist.get_rank() == 0:
        plait.save({name: part.state_dict() for name, part in parts.items()}, destination)


def test_a_checkpoint_from_four_ranks_resumes_on_one_or_two(tmp_path):
    middle, end, unbroken = (tmp_path / name for name in ("middle", "end", "unbroken"))
    resumable_job(10, None, unbroken)
    run_on(4, resumable_job, 5, "", middle)
    for ranks in (1, 2):
        run_on(ranks, resumable_job, 5, middle, end)
        assert_close(plait.load(end)["model"], plait.load(unbroken)["model"], rtol=1e-9, atol=1e-9)


@on_ranks(2)
def test_sparse_embeddings_get_the_rows_of_all_ranks():
    for rule in (plait.optim.SGD, plait.optim.SparseAdam):
        plait.manual_seed(0)
        whole = nn.Embedding(30, 4, sparse=True)
        shared = DistributedDataParallel(copy.deepcopy(whole))
        steps = plait.randint(30, (4, 2, 3))
        for model, rows in ((whole, steps), (shared, steps[:, dist.get_rank()])):
            optimizer = rule(model.parameters(), lr=0.1)
            for batch in rows:
                optimizer.zero_grad()
                model(batch).square().mean().backward()
                optimizer.step()
        assert_close(shared.module.weight, whole.weight)
