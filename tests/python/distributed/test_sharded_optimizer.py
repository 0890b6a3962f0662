import copy
import itertools

import pytest

import plait
from plait import distributed as dist
from plait import nn, optim
from plait.distributed.algorithms import Join, Joinable, JoinHook
from plait.distributed.optim import ZeroRedundancyOptimizer
from plait.nn.parallel import DistributedDataParallel
from plait.testing import assert_close
from rank_kit import on_ranks, run_on
from snippets import run_script

EXACT = {"rtol": 1e-10, "atol": 1e-12}


def network():
    plait.manual_seed(0)
    model = nn.Sequential(nn.Linear(5, 9), nn.Tanh(), nn.Linear(9, 7), nn.Tanh(), nn.Linear(7, 2))
    model.unused = nn.Parameter(plait.ones(3))
    model[0].bias.requires_grad_(False)
    return model.double()


def samples(*shape):
    return plait.randn(*shape, 5, dtype=plait.float64, generator=plait.Generator().manual_seed(1))


def groups(model):
    first, *rest = model.parameters()
    return [{"params": rest[:3], "lr": 0.05}, {"params": [first, *rest[3:]]}]


def loss_of(model, x):
    return (model(x) - 1).square().mean()


class Sign(optim.Optimizer):
    """It needs a parameter whole, and keeps more than tensors."""

    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @plait.no_grad()
    def step(self):
        for group in self.param_groups:
            for param in (p for p in group["params"] if p.grad is not None):
                seen = self.state[param].setdefault("seen", [])
                seen.append("step")
                param -= group["lr"] / len(seen) * param.grad / param.grad.norm()


def train(model, optimizer, batches, habit):
    scheduler = optim.lr_scheduler.ExponentialLR(optimizer, 0.8)

    def step(x):
        optimizer.zero_grad()
        if habit == "accumulates":
            loss_of(model, 2 * x).backward()
            with model.no_sync() if hasattr(model, "no_sync") else plait.enable_grad():
                loss_of(model, -x).backward()
        loss_of(model, x).backward()
        if habit == "clips":
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()

    if habit == "compiles":
        step = plait.compile(step, fullgraph=False)
    for x in batches:
        step(x)
        scheduler.step()


@on_ranks(2, 3)
def test_results_equal_those_of_the_plain_optimizer():
    rank, size = dist.get_rank(), dist.get_world_size()
    batches = samples(4, 12)
    rules = [(optim.AdamW, {}), (optim.SGD, {"momentum": 0.9}), (optim.Adagrad, {}), (Sign, {})]
    habits = ["plain", "clips", "accumulates", "compiles"]
    for (rule, options), habit, overlaps in itertools.product(rules, habits, (False, True)):
        whole = network()
        plain = rule(groups(whole), lr=0.1, **options)
        train(whole, plain, batches, habit)
        model = DistributedDataParallel(network(), bucket_cap_mb=0.0005)
        sharded = ZeroRedundancyOptimizer(
            groups(model), rule, overlap_with_ddp=overlaps, lr=0.1, **options
        )
        train(model, sharded, batches[:, rank::size], habit)
        assert_close(model.module.state_dict(), whole.state_dict(), **EXACT)
        assert model.module[4].bias.grad.any() != overlaps
        assert model.module.unused.grad is None

        owned = plait.tensor(len(sharded.state))
        assert 0 < owned < len(plain.state)
        dist.all_reduce(owned)
        assert owned == len(plain.state)
        sharded.consolidate_state_dict(to=1)
        if rank != 1:
            with pytest.raises(RuntimeError, match="not consolidated"):
                sharded.state_dict()
        elif rule is Sign:
            assert sharded.state_dict() == plain.state_dict()
        else:
            assert sharded.state_dict()["param_groups"] == plain.state_dict()["param_groups"]
            assert_close(sharded.state_dict()["state"], plain.state_dict()["state"], **EXACT)


@on_ranks(2)
def test_a_traced_step_and_a_later_group():
    batches = samples(3, 4)
    models = [network(), DistributedDataParallel(network())]
    for model, shares in zip(models, (batches, batches[:, dist.get_rank() :: 2]), strict=True):
        unused, *params = model.parameters()
        unused.requires_grad_(False)
        if model is models[0]:
            optimizer = optim.Adam(params[:3], lr=0.1)
        else:
            optimizer = ZeroRedundancyOptimizer(
                params[:3], optim.Adam, overlap_with_ddp=True, lr=0.1
            )
        optimizer.add_param_group({"params": params[3:], "lr": 0.01})

        def step(x, model=model, optimizer=optimizer):
            optimizer.zero_grad()
            loss_of(model, x).backward()
            optimizer.step()

        graph = plait.trace(step, shares[0])
        for x in shares:
            graph(x)
    assert_close(models[1].module.state_dict(), models[0].state_dict(), **EXACT)


@on_ranks(2)
def test_with_overlap_a_zeroed_gradient_keeps_its_parameter_stepping():
    whole, model = network(), DistributedDataParallel(network())
    options = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1}
    plain = optim.SGD(whole.parameters(), **options)
    sharded = ZeroRedundancyOptimizer(
        model.parameters(), optim.SGD, overlap_with_ddp=True, **options
    )
    for module, optimizer in (whole, plain), (model.module, sharded):
        for step, x in enumerate(samples(6, 2)):
            (module if step % 2 else optimizer).zero_grad(set_to_none=step == 4)
            (loss_of(module, x) + (module.unused.sum() if step == 1 else 0)).backward()
            optimizer.step()
    assert_close(model.module.state_dict(), whole.state_dict(), **EXACT)


def test_with_overlap_no_more_is_sent_than_without_sharding():
    def sent(make_optimizer):
        def program():
            with plait.device("meta"):
                layers = nn.Sequential(*(nn.Linear(64, 64) for _ in range(8)))
                model = DistributedDataParallel(layers, init_sync=False)
                optimizer = make_optimizer(model.parameters())
                model(plait.empty(2, 64)).sum().backward()
                optimizer.step()

        return max(report.sent_bytes for report in dist.check_program(program, 4))

    plain = sent(optim.SGD)
    assert sent(lambda p: ZeroRedundancyOptimizer(p, optim.SGD)) == pytest.approx(1.5 * plain, 0.01)
    assert sent(lambda p: ZeroRedundancyOptimizer(p, optim.SGD, overlap_with_ddp=True)) == plain


def resumable_job(first, end, source, destination):
    model = DistributedDataParallel(network())
    optimizer = ZeroRedundancyOptimizer(groups(model), optim.Adam, lr=0.1)
    parts = {"model": model, "optimizer": optimizer}
    for name, state in plait.load(source).items() if source else ():
        parts[name].load_state_dict(state)
    for x in samples(6, 6)[int(first) : int(end), dist.get_rank() :: dist.get_world_size()]:
        optimizer.zero_grad()
        optimizer.step(lambda x=x: loss_of(model, x).backward())
    optimizer.consolidate_state_dict()
    if dist.get_rank() == 0:
        plait.save({name: part.state_dict() for name, part in parts.items()}, destination)


def test_a_checkpoint_resumes_on_other_numbers_of_ranks(tmp_path):
    path, unbroken = tmp_path / "resumed", tmp_path / "unbroken"
    resumable_job(0, 6, None, unbroken)
    run_on(3, resumable_job, 0, 2, "", tmp_path / "first")
    run_on(2, resumable_job, 2, 4, tmp_path / "first", path)
    resumable_job(4, 6, path, path)
    assert_close(plait.load(path)["model"], plait.load(unbroken)["model"], **EXACT)


def test_bad_arguments():
    with pytest.raises(TypeError, match="one by one, but got LBFGS"):
        ZeroRedundancyOptimizer(network().parameters(), optim.LBFGS)
    optimizer = ZeroRedundancyOptimizer(network().parameters(), optim.SGD, overlap_with_ddp=True)
    with pytest.raises(RuntimeError, match="DistributedDataParallel averages"):
        optimizer.step()
    with pytest.raises(ValueError, match="groups of sizes"):
        optimizer.load_state_dict(optim.SGD(groups(network())).state_dict())
    with pytest.raises(ValueError, match="at least one joinable"):
        Join([])


def test_under_pytorchs_names():
    output = run_script("""
        import plait.compat
        plait.compat.enable()
        import torch
        from torch.distributed.algorithms.join import Join, Joinable
        from torch.distributed.optim import ZeroRedundancyOptimizer
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=0.1)
        with Join([model, optimizer]):
            model(torch.ones(1)).backward()
            optimizer.step()
        print(isinstance(model, Joinable), list(optimizer.state_dict()["state"]))
    """)
    assert output.strip() == "True [0, 1]"


class Counter(Joinable, JoinHook):
    """Counts the steps of all ranks."""

    join_device = plait.device("cpu")
    join_process_group = None
    total = 0

    def __call__(self, count=1):
        Join.notify_join_context(self)
        dist.all_reduce(counts := plait.tensor(count))
        self.total += counts.item()

    def join_hook(self, **kwargs):
        return self

    def main_hook(self):
        self(0)

    def post_hook(self, is_last_joiner):
        self.was_last = is_last_joiner


@on_ranks(3)
def test_join_with_unequal_inputs():
    rank, steps = dist.get_rank(), [1, 4, 2]
    batches = samples(4, 3, 2, 2)
    for divides_by_all, shards, overlaps in [(1, 0, 0), (0, 0, 0), (1, 1, 0), (0, 1, 1)]:

        def finish_step(model, optimizer, scheduler):
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()

        whole = network()
        plain = optim.SGD(whole.parameters(), lr=0.1, momentum=0.9)
        scheduler = optim.lr_scheduler.ExponentialLR(plain, 0.5)
        for step, shares in enumerate(batches):
            working = [share for share, count in zip(shares, steps, strict=True) if step < count]
            total = sum(loss_of(whole, x) for share in working for x in share)
            (total / (3 if divides_by_all else len(working))).backward()
            finish_step(whole, plain, scheduler)

        model = DistributedDataParallel(network(), bucket_cap_mb=0.0005)
        model.module.register_buffer("seen", plait.zeros(()))
        optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        counter = Counter()
        joinables = [model, counter]
        if shards:
            optimizer = ZeroRedundancyOptimizer(
                model.parameters(), optim.SGD, overlap_with_ddp=bool(overlaps), lr=0.1, momentum=0.9
            )
            joinables.append(optimizer)
        scheduler = optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        with Join(joinables, divide_by_initial_world_size=bool(divides_by_all)):
            for first, second in batches[: steps[rank], rank]:
                model.module.seen += 1
                with model.no_sync():
                    loss_of(model, first).backward()
                loss_of(model, second).backward()
                counter()
                finish_step(model, optimizer, scheduler)
        assert_close(list(model.parameters()), list(whole.parameters()), **EXACT)
        assert (model.module.seen.item(), counter.total, counter.was_last) == (4, 7, rank == 1)
        # Afterwards the ranks are in step again, and the wrapper can be copied.
        loss_of(copy.deepcopy(model), batches[0, 0]).backward()

    model = DistributedDataParallel(nn.SyncBatchNorm(5).double())
    exhausted = pytest.raises(RuntimeError, match="inputs of rank 0 are exhausted")
    with exhausted, model.join(throw_on_early_termination=True):
        for shares in batches[: steps[rank]]:
            loss_of(model, shares[rank, 0]).backward()
    dist.barrier()


class Halving(optim.lr_scheduler.LRScheduler):
    """Its state dict cannot be pickled."""

    def __init__(self, optimizer):
        self.rule = lambda epoch: 0.5**epoch
        super().__init__(optimizer)

    def get_lr(self):
        return [rate * self.rule(self.last_epoch) for rate in self.base_lrs]


@on_ranks(3)
def test_idle_ranks_catch_up_when_a_join_ends():
    rank, schedulers = dist.get_rank(), optim.lr_scheduler
    batches = samples(7, 3, 2)

    def in_sequence(optimizer):
        parts = [schedulers.LinearLR(optimizer), schedulers.LambdaLR(optimizer, lambda i: 0.7**i)]
        return schedulers.SequentialLR(optimizer, parts, [2])

    def run(model, optimizer, scheduler, scaler, step, ranks):
        optimizer.zero_grad()
        loss = sum(loss_of(model, batches[step, each]) for each in ranks)
        loss = loss if hasattr(model, "module") else loss / 3
        scaler.scale(loss * (float("inf") if step == 2 else 1)).backward()
        scaler.step(optimizer)
        scaler.update()
        scheduler.step()

    def trainer(model, optimizer, schedule):
        scaler = plait.amp.GradScaler("cpu", init_scale=64.0, growth_interval=3)
        return model, optimizer, schedule(optimizer), scaler

    for shards, schedule in itertools.product((False, True), (in_sequence, Halving)):
        counts, whole = [0, 4, 1], network()
        plain = trainer(whole, optim.Adam(groups(whole), lr=0.1), schedule)
        for step in range(7):
            run(*plain, step, [each for each in range(3) if step < counts[each] or step >= 4])
        model = DistributedDataParallel(network())
        if shards:
            optimizer = ZeroRedundancyOptimizer(groups(model), optim.Adam, lr=0.1)
        else:
            optimizer = optim.Adam(groups(model), lr=0.1)
        own = trainer(model, optimizer, schedule)
        with Join([model, optimizer]) if shards else model.join():
            for step in range(counts[rank]):
                run(*own, step, [rank])
        for step in range(4, 7):
            run(*own, step, [rank])
        assert_close(model.module.state_dict(), whole.state_dict(), **EXACT)
        assert own[2].get_last_lr() == plain[2].get_last_lr()
        assert own[3].state_dict() == plain[3].state_dict()

    with pytest.raises(RuntimeError, match=r"use Join\(\[model, optimizer\]\)"), model.join():
        optimizer.step()
    _extra = plait.amp.GradScaler("cpu") if rank == 0 else None
    with pytest.raises(RuntimeError, match="the GradScaler of rank 0 up to date"), model.join():
        if rank == 1:
            loss_of(model, batches[0, 0]).backward()
