import copy
import math

import pytest
import torch

import plait
from oracle import assert_same, random_array, to_numpy

SEARCHES = [None, "strong_wolfe"]


class Problem:
    """A smooth convex loss of a matrix and a number, beside a parameter that it does not use."""

    def __init__(self, fw, dtype="float64", **options):
        self.fw, self.calls, self.sign = fw, 0, -1 if options.get("maximize") else 1
        self.params = [
            fw.nn.Parameter(fw.tensor(random_array(shape, "float64")).to(getattr(fw, dtype)).t())
            for shape in [(4, 5), (), (3,)]
        ]
        if fw is torch:
            # It takes only contiguous parameters.
            self.params[0].data = self.params[0].data.contiguous()
        self.optimizer = fw.optim.LBFGS(self.params, **options)

    def __call__(self):
        self.calls += 1
        self.optimizer.zero_grad()
        weight, bias, _ = self.params
        inputs = self.fw.tensor(random_array((30, 5), "float64", 1)).to(weight.dtype)
        loss = (
            self.sign * ((inputs @ weight + bias - 1).square() + 1).sqrt().mean()
            + self.sign * weight.square().mean()
        )
        loss.backward()
        return loss

    def step(self):
        return self.optimizer.step(self)


@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.5},
        {"max_iter": 1},
        {"lr": 0.3, "max_iter": 5, "history_size": 2, "maximize": True},
        {"lr": 0.3, "max_eval": 4},
        {"lr": 0.5, "tolerance_grad": 1e-2},
        {"lr": 0.5, "tolerance_change": 1e-3},
    ],
    ids=str,
)
def test_fixed_steps_and_state_follow_pytorch(options):
    ours, theirs = Problem(plait, **options), Problem(torch, **options)
    for _ in range(3):
        assert_same(ours.step(), theirs.step(), 1e-8)
        assert ours.calls == theirs.calls
    assert_same(ours.params, theirs.params, 1e-7)
    mine, other = ours.optimizer.state_dict(), theirs.optimizer.state_dict()
    assert mine["param_groups"] == other["param_groups"]
    mine, other = mine["state"][0], other["state"][0]
    # "al" is PyTorch's scratch space.
    assert mine.keys() == other.keys() - {"al"}
    for key in ("func_evals", "n_iter", "d", "old_dirs", "old_stps", "prev_flat_grad"):
        assert_same(mine[key], other[key], 1e-6)


def minimize(fw, function, start, **options):
    x = fw.tensor(start, dtype=fw.float64, requires_grad=True)
    optimizer = fw.optim.LBFGS([x], line_search_fn="strong_wolfe", **options)

    def closure():
        optimizer.zero_grad()
        loss = function(x)
        loss.backward()
        return loss

    optimizer.step(closure)
    return x, optimizer.state[x]["func_evals"]


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


@pytest.mark.parametrize("size", [2, 20])
def test_the_search_needs_no_more_calls_than_pytorchs(size):
    options = {"max_iter": 500, "tolerance_change": 1e-14}
    start = [-1.2, 1] * (size // 2)
    (x, calls), (_, theirs) = (minimize(fw, rosenbrock, start, **options) for fw in (plait, torch))
    assert to_numpy(x) == pytest.approx(1, abs=1e-6)
    assert calls <= 1.1 * theirs


@pytest.mark.parametrize("lr", [1e-6, 1e-2, 1, 30, 1e4])
@pytest.mark.parametrize(
    ("function", "slope"),
    [
        # Two of Moré and Thuente's hard cases, and one that is NaN beyond its minimum.
        (lambda x: -x / (x * x + 2), lambda x: (x * x - 2) / (x * x + 2) ** 2),
        (
            lambda x: (x + 0.1) ** 5 - 2 * (x + 0.1) ** 4,
            lambda x: 5 * (x + 0.1) ** 4 - 8 * (x + 0.1) ** 3,
        ),
        (lambda x: -2 * x - (1 - x) ** 0.5, lambda x: -2 + 0.5 / (1 - x) ** 0.5),
    ],
)
def test_a_step_meets_the_strong_wolfe_conditions(function, slope, lr):
    x = minimize(plait, function, 0.0, lr=lr, max_iter=1, max_eval=30)[0].item()
    assert x > 0
    assert function(x) <= function(0) + 1e-4 * x * slope(0)
    assert abs(slope(x)) <= 0.9 * abs(slope(0))


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
def test_training_resumes_exactly(dtype, search, tmp_path):
    first = Problem(plait, dtype, lr=0.5, max_iter=3, line_search_fn=search)
    first.step()
    plait.save(first.optimizer.state_dict(), tmp_path / "state")
    second = Problem(plait, dtype)
    second.params = copy.deepcopy(first.params)
    second.optimizer = plait.optim.LBFGS(second.params)
    second.optimizer.load_state_dict(plait.load(tmp_path / "state"))
    assert first.step().item() == second.step().item()
    assert first.params[0].tolist() == second.params[0].tolist()


def test_each_framework_resumes_the_others_state(tmp_path):
    def converted(value):
        if isinstance(value, dict):
            return {key: converted(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(converted, value))
        return torch.tensor(to_numpy(value)) if isinstance(value, plait.Tensor) else value

    ours, theirs, unbroken = (Problem(fw, lr=0.5, max_iter=4) for fw in (plait, torch, torch))
    for problem in (ours, theirs, unbroken, unbroken):
        problem.step()
    torch.save(theirs.optimizer.state_dict(), tmp_path / "state.pt")
    theirs.optimizer.load_state_dict(converted(ours.optimizer.state_dict()))
    ours.optimizer.load_state_dict(plait.load(tmp_path / "state.pt"))
    ours.step(), theirs.step()
    assert_same(ours.params, unbroken.params)
    assert_same(ours.params, theirs.params)


@pytest.mark.parametrize("search", SEARCHES)
def test_compiled_steps_are_the_same(search):
    eager, inner, outer = (
        Problem(plait, lr=0.5, max_iter=6, line_search_fn=search) for _ in range(3)
    )
    eager.step()
    inner.optimizer.step(plait.compile(inner.__call__, fullgraph=True))
    plait.compile(outer.step)()
    plait.testing.assert_close([inner.params, outer.params], [eager.params] * 2)
    with pytest.raises(RuntimeError, match="LBFGS"):
        plait.trace(eager.step)


def test_an_interrupted_search_leaves_the_last_iterate():
    broken, whole = (Problem(plait, line_search_fn="strong_wolfe", lr=50) for _ in range(2))

    def closure():
        if broken.calls == 2:
            raise KeyboardInterrupt
        return broken()

    with pytest.raises(KeyboardInterrupt):
        broken.optimizer.step(closure)
    assert broken.params[0].tolist() == whole.params[0].tolist()
    assert broken.step().item() > broken.step().item()


def test_a_nan_gradient_does_not_reach_the_parameters():
    x, _ = minimize(plait, lambda x: x * math.nan, 2.0)
    assert x.item() == 2


def test_mistakes():
    problem = Problem(plait)
    a, b, _ = problem.params
    with pytest.raises(ValueError, match="one parameter group"):
        plait.optim.LBFGS([{"params": a}, {"params": b}])
    with pytest.raises(ValueError, match="'strong_wolfe'.*but got 'armijo'"):
        plait.optim.LBFGS([a], line_search_fn="armijo")
    with pytest.raises(ValueError, match="whole number.*max_iter"):
        plait.optim.LBFGS([a], max_iter=1.5)
    with pytest.raises(TypeError, match="closure"):
        problem.optimizer.step()
    with pytest.raises(TypeError, match="closure's result, but got None"):
        problem.optimizer.step(lambda: None)
    problem.step()
    with pytest.raises(ValueError, match=r"d of shape \[4\]"):
        plait.optim.LBFGS([b, plait.ones(1), plait.ones(2)]).load_state_dict(
            problem.optimizer.state_dict()
        )
