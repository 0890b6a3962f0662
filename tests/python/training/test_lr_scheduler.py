"""Learning rates, against PyTorch's."""

import pickle

import numpy as np
import pytest
import torch

import cpp_references
import plait
from oracle import compare_error

pytestmark = pytest.mark.filterwarnings("ignore:.*(lr_scheduler.step|epoch parameter)")


class Growing:
    """A factor with state."""

    def __init__(self):
        self.calls = 0

    def __call__(self, epoch):
        self.calls += 1
        return 1 + self.calls / 100


SINGLE = {
    "lambda": lambda S, o, **k: S.LambdaLR(o, [lambda e: 0.9**e, lambda e: 1 / (e + 2)], **k),
    "multiplicative": lambda S, o, **k: S.MultiplicativeLR(o, Growing(), **k),
    "step": lambda S, o, **k: S.StepLR(o, 3, 0.5, **k),
    "multi_step": lambda S, o, **k: S.MultiStepLR(o, [0, 6, 6, 11], 0.5, **k),
    "constant": lambda S, o, **k: S.ConstantLR(o, 0.25, 6, **k),
    "linear": lambda S, o, **k: S.LinearLR(o, 0.1, 0.8, 9, **k),
    "linear_to_zero": lambda S, o, **k: S.LinearLR(o, 1, 0, 9, **k),
    "exponential": lambda S, o, **k: S.ExponentialLR(o, 0.8, **k),
    "polynomial": lambda S, o, **k: S.PolynomialLR(o, 12, 2, **k),
    "cosine": lambda S, o, **k: S.CosineAnnealingLR(o, 5, 0.01, **k),
    "restarts": lambda S, o, **k: S.CosineAnnealingWarmRestarts(o, 4, **k),
    "longer_restarts": lambda S, o, **k: S.CosineAnnealingWarmRestarts(o, 3, 2, 0.01, **k),
    "cyclic": lambda S, o, **k: S.CyclicLR(o, 0.01, [0.1, 0.2], 3, 5, **k),
    "halving": lambda S, o, **k: S.CyclicLR(o, 0.01, 0.1, 2, mode="triangular2", **k),
    "exp_range": lambda S, o, **k: S.CyclicLR(o, 0.01, 0.1, 4, mode="exp_range", gamma=0.9, **k),
    "scaled": lambda S, o, **k: S.CyclicLR(
        o, 0.01, 0.1, 2, scale_fn=lambda c: 1 / c, cycle_momentum=False, **k
    ),
    "one_cycle": lambda S, o, **k: S.OneCycleLR(o, [0.1, 0.2], 20, **k),
    "three_phase": lambda S, o, **k: S.OneCycleLR(
        o, 0.1, None, 5, 4, 0.22, "linear", three_phase=True, **k
    ),
}
COMBINED = {
    "warm_up": lambda S, o: S.SequentialLR(
        o, [S.LinearLR(o, 0.1, 1, 4), S.CosineAnnealingLR(o, 16)], [4]
    ),
    "three_parts": lambda S, o: S.SequentialLR(
        o, [SINGLE[n](S, o) for n in ("constant", "step", "lambda")], [3, 11]
    ),
    "then_restarts": lambda S, o: S.SequentialLR(
        o, [SINGLE[n](S, o) for n in ("linear", "longer_restarts")], [5]
    ),
    "chained": lambda S, o: S.ChainedScheduler(
        [SINGLE[n](S, o) for n in ("constant", "cosine", "step")]
    ),
    "nested": lambda S, o: S.SequentialLR(
        o, [S.ChainedScheduler([S.LinearLR(o), S.StepLR(o, 4)]), S.ExponentialLR(o, 0.5)], [9]
    ),
}
SCHEDULES = SINGLE | COMBINED


def make_optimizer(fw, name="SGD"):
    groups = [{"params": [fw.zeros(1, requires_grad=True)], "lr": lr} for lr in (0.1, 0.5)]
    return getattr(fw.optim, name)(groups)


def trace(scheduler, steps):
    """Each group's rate and momentum at each step."""
    rows = []
    for _ in range(steps):
        groups = scheduler.optimizer.param_groups
        assert scheduler.get_last_lr() == [group["lr"] for group in groups]
        rows.append([(g["lr"], *g.get("betas", [g.get("momentum")])) for g in groups])
        scheduler.optimizer.step()
        scheduler.step()
    return rows


def assert_like_torch(run):
    ours, theirs = (run(fw, fw.optim.lr_scheduler) for fw in (plait, torch))
    np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-15)


@pytest.mark.parametrize("optimizer", ["SGD", "Adam"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_rates(name, optimizer):
    assert_like_torch(lambda fw, S: trace(SCHEDULES[name](S, make_optimizer(fw, optimizer)), 20))


def test_resuming_after_longer_restarts_continues_the_schedule():
    make, S = SINGLE["longer_restarts"], plait.optim.lr_scheduler
    optimizer = make_optimizer(plait)
    expected = trace(make(S, optimizer), 30)
    assert trace(make(S, optimizer, last_epoch=11), 18) == expected[12:]


# There PyTorch loses its place.
@pytest.mark.parametrize("name", [name for name in SINGLE if name != "longer_restarts"])
def test_resuming_by_epoch(name):
    def run(fw, S):
        optimizer = make_optimizer(fw)
        trace(SINGLE[name](S, optimizer), 6)
        return trace(SINGLE[name](S, optimizer, last_epoch=5), 8)

    assert_like_torch(run)


@pytest.mark.parametrize("name", SINGLE)
def test_jumping_to_an_epoch(name):
    def run(fw, S):
        scheduler = SINGLE[name](S, make_optimizer(fw))
        rows = []
        for epoch in (7, 2, 9.5 if "restarts" in name else 9):
            scheduler.step(epoch)
            rows += trace(scheduler, 3)
        return rows

    assert_like_torch(run)


@pytest.mark.parametrize("source", [plait, torch])
@pytest.mark.parametrize("name", SCHEDULES)
def test_resuming_from_a_file(name, source, tmp_path):
    first = SCHEDULES[name](source.optim.lr_scheduler, make_optimizer(source))
    trace(first, 5)
    plait.save([first.state_dict(), first.optimizer.state_dict()], tmp_path / "state")
    second = SCHEDULES[name](plait.optim.lr_scheduler, make_optimizer(plait))
    scheduler_state, optimizer_state = plait.load(tmp_path / "state")
    second.load_state_dict(scheduler_state)
    second.optimizer.load_state_dict(optimizer_state)
    np.testing.assert_allclose(trace(second, 12), trace(first, 12), rtol=1e-10, atol=1e-15)


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("threshold_mode", ["rel", "abs"])
def test_plateau(mode, threshold_mode, tmp_path):
    metrics = 3 + np.random.default_rng(0).standard_normal(60).cumsum() / 4

    def run(fw, S):
        optimizer = make_optimizer(fw)
        scheduler = S.ReduceLROnPlateau(
            optimizer, mode, 0.5, 2, 0.05, threshold_mode, 1, [0.02, 0], 0.01
        )
        rates = []
        for epoch, metric in enumerate(metrics):
            state = scheduler.state_dict()
            if epoch % 20 == 0:
                plait.save(state, tmp_path / "state")
                state = plait.load(tmp_path / "state")
            scheduler = S.ReduceLROnPlateau(optimizer)
            scheduler.load_state_dict(state)
            scheduler.step(fw.tensor(metric))
            rates.append(scheduler.get_last_lr())
        assert rates[-1] != rates[0]
        return rates

    assert_like_torch(run)


def test_a_subclass():
    def run(fw, S):
        class Noam(S._LRScheduler):
            def get_lr(self):
                scale = min(self._step_count**-0.5, (self.last_epoch + 1) / 8)
                return [base * scale for base in self.base_lrs]

        return trace(Noam(make_optimizer(fw)), 8)

    assert_like_torch(run)


def test_a_tensor_rate_is_updated_in_place():
    rate = plait.tensor(1.0)
    optimizer = plait.optim.SGD([plait.zeros(1, requires_grad=True)], rate)
    plait.optim.lr_scheduler.ExponentialLR(optimizer, 0.5).step()
    assert optimizer.param_groups[0]["lr"] is rate
    assert rate.item() == 0.5


def test_resuming_needs_initial_rates():
    with pytest.raises(KeyError, match="initial_lr"):
        plait.optim.lr_scheduler.StepLR(make_optimizer(plait), 2, last_epoch=3)


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda S, o: S.StepLR([], 1), "not an Optimizer"),
        (lambda S, o: S.LambdaLR(o, [abs]), "2 values of lr_lambda"),
        (lambda S, o: S.ConstantLR(o, 2), "factor"),
        (lambda S, o: S.LinearLR(o, 0), "start_factor"),
        (lambda S, o: S.CosineAnnealingWarmRestarts(o, 0), "T_0"),
        (lambda S, o: S.CosineAnnealingWarmRestarts(o, 2).step(-1), "non-negative"),
        (lambda S, o: S.CyclicLR(o, 0.1, 1, mode="square"), "square"),
        (lambda S, o: S.OneCycleLR(o, 1, epochs=3), "steps_per_epoch"),
        (lambda S, o: trace(S.OneCycleLR(o, 1, 10), 11), "11 times"),
        (lambda S, o: S.ReduceLROnPlateau(o, factor=1), "below 1"),
        (lambda S, o: S.SequentialLR(o, [S.StepLR(o, 1)], [1]), "0 milestones"),
        (lambda S, o: S.ChainedScheduler([S.ReduceLROnPlateau(o)]), "metric"),
    ],
)
def test_errors(call, match):
    compare_error(lambda fw: call(fw.optim.lr_scheduler, make_optimizer(fw)), match)


@pytest.mark.parametrize("name", cpp_references.SCHEDULES)
def test_stored_states_and_pickles_resume(name):
    stored = plait.load(cpp_references.PATH)["schedules"][name]
    loaded = cpp_references.make_scheduler(plait, name)
    loaded.optimizer.load_state_dict(stored["optimizer"])
    # C++ saves the same state, but for the flags that hold only within a step.
    flags = ("_is_initial", "_get_lr_called_within_step")
    loaded.load_state_dict({k: v for k, v in stored["scheduler"].items() if k not in flags})
    for scheduler in (loaded, pickle.loads(stored["pickle"])):
        values = cpp_references.run(scheduler, range(cpp_references.SAVED_AT, cpp_references.STEPS))
        np.testing.assert_allclose(values, stored["values"][-len(values) :], rtol=1e-10, atol=1e-15)


def test_numbers_of_any_kind():
    def run(fw, S):
        optimizer = make_optimizer(fw)
        parts = [
            S.MultiStepLR(optimizer, [0.5 * 8, 6.5, np.int64(7)], np.float64(0.5)),
            S.CosineAnnealingLR(optimizer, 12.5),
            S.MultiplicativeLR(optimizer, lambda epoch: [0.9, 1][epoch % 2]),
        ]
        return trace(S.ChainedScheduler(parts), 10)

    assert_like_torch(run)


@pytest.mark.filterwarnings("ignore:The epoch parameter")
def test_a_subclass_calls_and_overrides_the_closed_form():
    def run(fw, S):
        class Floored(S.CosineAnnealingLR):
            def _get_closed_form_lr(self):
                return [max(rate, 0.06) for rate in super()._get_closed_form_lr()]

        scheduler = Floored(make_optimizer(fw), 8)
        rows = trace(scheduler, 2)
        scheduler.step(6)
        return rows + trace(scheduler, 2)

    assert_like_torch(run)


def test_attributes_and_overrides_are_honoured():
    def run(fw, S):
        class Doubled(S.CosineAnnealingWarmRestarts):
            def get_lr(self):
                return [2 * rate for rate in super().get_lr()]

        scheduler = Doubled(make_optimizer(fw), 4)
        rows = trace(scheduler, 3)
        scheduler.eta_min, scheduler.base_lrs = 0.01, [1, 2]
        return rows + trace(scheduler, 6)

    assert_like_torch(run)


@pytest.mark.parametrize(
    ("call", "error", "match"),
    [
        (lambda S, o: S.StepLR(o, "3"), TypeError, "StepLR: .* number for step_size, but got '3'"),
        (lambda S, o: S.StepLR(o, 0), ValueError, "StepLR: .* step_size"),
        (lambda S, o: S.StepLR(o, 1, last_epoch=None), TypeError, "StepLR: .* last_epoch"),
        (lambda S, o: S.MultiStepLR(o, ["a"]), TypeError, "MultiStepLR: .* milestones"),
        (lambda S, o: S.LambdaLR(o, lambda epoch: None), TypeError, "LambdaLR: .* function"),
        (lambda S, o: S.CyclicLR(o, None, 1), TypeError, "CyclicLR: .* base_lr"),
        (lambda S, o: S.CyclicLR(o, 0.1, 1, 0), ValueError, "CyclicLR: .* step_size_up"),
        (lambda S, o: S.OneCycleLR(o, [1], 9), ValueError, "OneCycleLR: .* 2 values of max_lr"),
        (lambda S, o: S.ReduceLROnPlateau(o, 1), ValueError, "ReduceLROnPlateau: .* mode"),
        (lambda S, o: trace(S.ConstantLR(o, 0, 1), 1), ValueError, "ConstantLR: .* factor of 0"),
        (lambda S, o: trace(S.CosineAnnealingLR(o, 0), 1), ValueError, "T_max"),
    ],
)
def test_a_wrong_argument_is_named(call, error, match):
    with pytest.raises(error, match=match):
        call(plait.optim.lr_scheduler, make_optimizer(plait))
