"""Adafactor, Muon, SWALR and hooks. ASGD and Rprop are among the rules of test_optim.py."""

import copy
import pickle
import sys

import numpy as np
import pytest
import torch

import plait
from oracle import assert_same, compare_error, random_array, to_numpy

MATRICES = [(6, 9), (12, 5), (4, 4)]


def trained(fw, name, options, shapes, steps=6, dtype="float64", scale=1.0):
    params = [
        fw.nn.Parameter(fw.tensor(random_array(s, "float64")).to(getattr(fw, dtype)))
        for s in shapes
    ]
    optimizer = getattr(fw.optim, name)(params, **options)
    for step in range(steps):
        for param in params:
            grad = scale * random_array(tuple(param.shape), "float64", step + 1)
            param.grad = fw.tensor(grad).to(param.dtype)
        optimizer.step()
    return params, optimizer


def assert_same_state(ours, theirs, tolerance=None):
    ours, theirs = ours.state_dict(), theirs.state_dict()
    assert ours["param_groups"] == theirs["param_groups"]
    for number, state in theirs["state"].items():
        assert_same(list(ours["state"][number].items()), list(state.items()), tolerance)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("scale", [1, 1e-9, 0])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "lr": 0.6,
            "beta2_decay": -0.5,
            "eps": (0.5, 2),
            "d": 1.1,
            "weight_decay": 0.1,
            "maximize": True,
        },
    ],
    ids=str,
)
def test_adafactor(options, scale, dtype):
    shapes = [(2, 3, 4, 5), (6, 7), (67,), (), (1, 3)]
    ours, theirs = (
        trained(fw, "Adafactor", options, shapes, 6, dtype, scale) for fw in (plait, torch)
    )
    assert_same(ours[0], theirs[0])
    assert_same_state(ours[1], theirs[1])


def test_adafactor_takes_half_types_and_empty_parameters():
    halves, _ = trained(plait, "Adafactor", {}, [(300, 300), (0, 3)], 2, "float16", 30)
    exact, _ = trained(torch, "Adafactor", {}, [(300, 300)], 2, "float64", 30)
    assert_same(halves[0], exact[0].half())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nesterov": False, "momentum": 0.5, "adjust_lr_fn": "match_rms_adamw"},
        {"ns_steps": 3, "ns_coefficients": (1.5, -0.5, 0), "adjust_lr_fn": "spectral_unclamped"},
        {"ns_steps": 0, "eps": 100, "weight_decay": 0, "adjust_lr_fn": "original"},
    ],
    ids=str,
)
def test_muon(options):
    ours, theirs = (trained(fw, "Muon", {"lr": 0.1, **options}, MATRICES) for fw in (plait, torch))
    assert_same_state(ours[1], theirs[1])
    for mine, other, shape in zip(ours[0], theirs[0], MATRICES, strict=True):
        # Both round each Newton-Schulz step to bfloat16, but at other places.
        moved = to_numpy(other) - random_array(shape, "float64") * (
            0.99**6 if "eps" not in options else 1
        )
        assert np.linalg.norm(
            to_numpy(mine - plait.tensor(to_numpy(other)))
        ) < 0.06 * np.linalg.norm(moved)


def test_muons_step_is_the_orthogonal_factor_of_its_gradient():
    options = {"lr": 1, "weight_decay": 0, "ns_coefficients": (1.5, -0.5, 0), "ns_steps": 15}
    (param,), _ = trained(plait, "Muon", options, [(6, 9)], steps=1)
    left, _, right = np.linalg.svd(random_array((6, 9), "float64", 1), full_matrices=False)
    np.testing.assert_allclose(
        random_array((6, 9), "float64") - to_numpy(param), left @ right, atol=0.02
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ASGD", {"t0": 1}),
        ("Rprop", {}),
        ("LBFGS", {"lr": 0.5, "max_iter": 2}),
        ("Adagrad", {"initial_accumulator_value": 2}),
    ],
)
def test_complex_parameters(name, options):
    def run(fw):
        z = fw.nn.Parameter(fw.view_as_complex(fw.tensor(random_array((3, 4, 2), "float64"))))
        optimizer = getattr(fw.optim, name)([z], **options)

        def closure():
            optimizer.zero_grad()
            loss = (z * z - 1j).abs().square().mean()
            loss.backward()
            return loss

        for _ in range(4):
            optimizer.step(closure)
            optimizer.load_state_dict(optimizer.state_dict())
        return fw.view_as_real(z)

    assert_same(run(plait), run(torch), 1e-8)


@pytest.mark.parametrize("name", ["Adafactor", "Muon", "SparseAdam"])
def test_what_has_no_complex_form_is_refused(name):
    with pytest.raises(ValueError, match="real.*complex64"):
        getattr(plait.optim, name)([plait.ones(2, 2, dtype=plait.complex64)])


NAMES = ["ASGD", "Rprop", "Adafactor", "Muon"]


@pytest.mark.parametrize("name", NAMES)
def test_pytorchs_checkpoints_resume(name, tmp_path):
    theirs, optimizer = trained(torch, name, {}, MATRICES, 3)
    torch.save(optimizer.state_dict(), tmp_path / "state.pt")
    _, fresh = trained(plait, name, {"lr": 0.5}, MATRICES, 0)
    fresh.load_state_dict(plait.load(tmp_path / "state.pt"))
    assert_same_state(fresh, optimizer)
    with pytest.raises(ValueError, match="of shape"):
        trained(plait, name, {}, [(3, 3)] * len(theirs), 0)[1].load_state_dict(fresh.state_dict())


@pytest.mark.parametrize("mode", ["compile", "trace"])
@pytest.mark.parametrize("name", NAMES)
def test_graphs_take_the_same_steps(name, mode):
    def run(wrap):
        plait.manual_seed(0)
        weights = [
            plait.nn.Parameter(plait.randn(s, dtype=plait.float64)) for s in [(20, 30), (30, 8)]
        ]
        optimizer = getattr(plait.optim, name)(weights, lr=0.01)

        def step(x):
            optimizer.zero_grad()
            loss = ((x @ weights[0]).tanh() @ weights[1]).square().mean()
            loss.backward()
            optimizer.step()
            return loss.detach()

        batches = plait.randn(5, 16, 20, dtype=plait.float64)
        wrapped = wrap(step, batches[0])
        for batch in batches:
            wrapped(batch)
            optimizer.param_groups[0]["lr"] *= 0.8
        return weights

    wraps = {"compile": lambda f, x: plait.compile(f, fullgraph=True), "trace": plait.trace}
    tolerance = 1e-3 if name == "Muon" else 1e-9
    plait.testing.assert_close(run(wraps[mode]), run(lambda f, x: f), rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ASGD", {"lambd": -1}, "lambd"),
        ("Rprop", {"etas": (1, 2)}, "etas"),
        ("Rprop", {"step_sizes": (2, 1)}, "step_sizes"),
        ("Adafactor", {"beta2_decay": 1}, "beta2_decay"),
        ("Adafactor", {"d": 0.5}, "a d of"),
        ("Adafactor", {"eps": (-1, 1)}, "eps"),
        ("Muon", {"adjust_lr_fn": "other"}, "'original'.* but got 'other'"),
        ("Muon", {"ns_steps": 100}, "ns_steps"),
        ("Muon", {"ns_coefficients": (1, 2)}, "3 ns_coefficients"),
        ("SparseAdam", {"lr": 0}, "positive lr"),
    ],
)
def test_mistakes(name, options, message):
    compare_error(lambda fw: trained(fw, name, options, MATRICES, 1), message)


def test_muon_refuses_what_is_no_matrix():
    compare_error(lambda fw: trained(fw, "Muon", {}, [(3,)], 0), r"matrices.*\[3\]")
    _, optimizer = trained(plait, "Muon", {}, MATRICES, 0)
    with pytest.raises(ValueError, match="matrices"):
        optimizer.add_param_group({"params": plait.nn.Parameter(plait.ones(2))})
    assert len(optimizer.param_groups) == 1


@pytest.mark.parametrize("strategy", ["cos", "linear"])
@pytest.mark.parametrize("epochs", [0, 1, 4])
def test_swalr(epochs, strategy):
    def run(fw):
        groups = [{"params": fw.nn.Parameter(fw.ones(1)), "lr": lr} for lr in (0.1, 0.3)]
        optimizer = fw.optim.SGD(groups)
        scheduler = fw.optim.swa_utils.SWALR(optimizer, [0.05, 0.4], epochs, strategy)
        rates = [*scheduler.get_last_lr()]
        for _ in range(6):
            optimizer.step()
            scheduler.step()
            scheduler.load_state_dict(scheduler.state_dict())
            rates += scheduler.get_last_lr()
        return rates, {"anneal_epochs", "_anneal_strategy"} <= scheduler.state_dict().keys()

    assert run(plait) == (pytest.approx(run(torch)[0], abs=1e-14), True)


@pytest.mark.parametrize("kind", ["avg_fn", "multi_avg_fn"])
def test_equal_averages(kind):
    model = plait.nn.Linear(2, 2)
    function = getattr(plait.optim.swa_utils, f"get_swa_{kind}")()
    average = plait.optim.swa_utils.AveragedModel(model, **{kind: function})
    for value in (1, 2, 6):
        plait.nn.init.constant_(model.weight, value)
        average.update_parameters(model)
    assert average.module.weight.tolist() == [[3, 3], [3, 3]]


@pytest.mark.parametrize("name", ["SGD", "LBFGS", "own"])
def test_hooks_run_in_pytorchs_order(name):
    def run(fw):
        class Own(fw.optim.Optimizer):
            def step(self, closure):
                return closure()

        params, log = [fw.nn.Parameter(fw.ones(2))], []
        optimizer = Own(params, {}) if name == "own" else getattr(fw.optim, name)(params)
        module = sys.modules[f"{fw.__name__}.optim.optimizer"]

        def note(label, result=None):
            return lambda given, *rest: log.append((label, given is optimizer, len(rest))) or result

        optimizer.register_step_pre_hook(
            lambda _, args, kwargs: (args[:1], {"closure": lambda: 7.0})
        )
        optimizer.register_step_pre_hook(note("pre"))
        optimizer.register_step_post_hook(note("post"))
        optimizer.register_step_post_hook(note("removed")).remove()
        with (
            module.register_optimizer_step_pre_hook(note("all pre")),
            module.register_optimizer_step_post_hook(note("all post")),
        ):
            log.append(optimizer.step(None))
        optimizer.register_state_dict_pre_hook(note("second"))
        optimizer.register_state_dict_pre_hook(note("first"), prepend=True)
        optimizer.register_state_dict_post_hook(lambda _, state: {"wrapped": state})
        optimizer.register_load_state_dict_pre_hook(lambda _, state: state.pop("wrapped"))
        optimizer.register_load_state_dict_post_hook(note("loaded"))
        state = optimizer.state_dict()
        optimizer.load_state_dict(state)
        return log, list(state)

    assert run(plait) == run(torch)


def test_hooks_run_once_and_stay_out_of_copies():
    class Nested(plait.optim.SGD):
        def step(self):
            return super().step()

    calls = []
    for kind in (Nested, plait.optim.SGD):
        optimizer = kind([plait.nn.Parameter(plait.ones(2))])
        optimizer.register_step_post_hook(lambda *_: calls.append(1))
        optimizer.step()
        copy.deepcopy(optimizer).step()
    pickle.loads(pickle.dumps(optimizer)).step()
    assert calls == [1, 1]
    optimizer.register_step_pre_hook(lambda *_: 1)
    with pytest.raises(RuntimeError, match="args, kwargs"):
        optimizer.step()
