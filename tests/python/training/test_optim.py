import copy
import itertools

import pytest
import torch

import plait
from oracle import assert_same, compare_error, random_array

SHAPES = [(3, 2, 4, 5), (67,), (), (0, 2)]
SWITCH = [False, True]

RULES = [
    *(
        ("SGD", {"weight_decay": decay, "maximize": maximize, **momentum})
        for decay, maximize, momentum in itertools.product(
            [0, 0.1],
            SWITCH,
            [
                {},
                {"momentum": 0.9},
                {"momentum": 0.8, "dampening": 0.3},
                {"momentum": 0.9, "nesterov": True},
            ],
        )
    ),
    *(
        (
            name,
            {
                "weight_decay": decay,
                "maximize": maximize,
                "amsgrad": amsgrad,
                "betas": (0.8, 0.6),
                "eps": 1e-3,
            },
        )
        for name, decay, maximize, amsgrad in itertools.product(
            ["Adam", "AdamW"], [0, 0.1], SWITCH, SWITCH
        )
    ),
    ("Adam", {"weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("AdamW", {}),
    *(
        (name, {**options, **shared})
        for name, options in [
            ("RMSprop", {}),
            ("RMSprop", {"momentum": 0.5}),
            ("RMSprop", {"centered": True, "alpha": 0.8}),
            ("RMSprop", {"centered": True, "momentum": 0.5}),
            ("Adagrad", {}),
            ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.3}),
            ("Adadelta", {"rho": 0.7}),
            ("Adamax", {"betas": (0.8, 0.6)}),
            ("NAdam", {"momentum_decay": 0.1}),
            ("NAdam", {"decoupled_weight_decay": True}),
            ("RAdam", {}),
            ("RAdam", {"decoupled_weight_decay": True, "betas": (0.8, 0.9)}),
        ]
        for shared in [{}, {"weight_decay": 0.1, "maximize": True, "eps": 1e-3}]
    ),
    ("ASGD", {}),
    ("ASGD", {"t0": 3, "lambd": 0.2, "alpha": 0.5, "weight_decay": 0.1, "maximize": True}),
    ("Rprop", {}),
    ("Rprop", {"etas": (0.3, 2), "step_sizes": (0.025, 0.1), "maximize": True}),
]
STATEFUL = [
    ("SGD", {"momentum": 0.9}),
    ("Adam", {"amsgrad": True}),
    ("AdamW", {}),
    ("RMSprop", {"momentum": 0.5, "centered": True}),
    *((name, {}) for name in ("Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam", "Rprop")),
    ("ASGD", {"t0": 2}),
]


def make(fw, name, options, dtype="float64"):
    params = [
        fw.from_numpy(random_array(shape, "float64")).to(getattr(fw, dtype)) for shape in SHAPES
    ]
    params[0] = params[0].contiguous(memory_format=fw.channels_last)
    params = [fw.nn.Parameter(param) for param in params]
    groups = [{"params": params[:1], "lr": 0.02}, {"params": params[1:]}]
    return params, getattr(fw.optim, name)(groups, lr=0.05, **options)


def take_steps(fw, params, optimizer, steps):
    for step in steps:
        optimizer.zero_grad()
        # The second parameter sometimes has no gradient, so its step count falls behind.
        for param in params if step % 3 else [params[0], *params[2:]]:
            grad = random_array(tuple(param.shape), "float64", seed=step + 1)
            param.grad = fw.from_numpy(grad).to(param.dtype)
        optimizer.param_groups[1]["lr"] *= 0.9
        optimizer.step()


def assert_same_state(ours, theirs):
    assert ours["param_groups"] == theirs["param_groups"]
    assert list(ours["state"]) == list(theirs["state"])
    for number, state in theirs["state"].items():
        assert_same(list(ours["state"][number].items()), list(state.items()), tolerance=1e-14)


@pytest.mark.parametrize(("name", "options"), RULES, ids=str)
def test_steps_and_state_follow_pytorch(name, options):
    ours, theirs = make(plait, name, options), make(torch, name, options)
    take_steps(plait, *ours, range(12))
    take_steps(torch, *theirs, range(12))
    assert_same(ours[0], theirs[0], tolerance=1e-14)
    assert_same_state(ours[1].state_dict(), theirs[1].state_dict())
    assert repr(ours[1]) == repr(theirs[1])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("name", "options"), STATEFUL)
def test_narrow_dtypes_follow_pytorch(name, options, dtype):
    ours, theirs = make(plait, name, options, dtype), make(torch, name, options, dtype)
    take_steps(plait, *ours, range(3))
    take_steps(torch, *theirs, range(3))
    assert_same(ours[0], theirs[0])


@pytest.mark.parametrize(("name", "options"), STATEFUL)
def test_training_resumes_exactly_from_a_file_or_a_copy(name, options, tmp_path):
    params, optimizer = make(plait, name, options)
    take_steps(plait, params, optimizer, range(4))
    plait.save(optimizer.state_dict(), tmp_path / "state")
    runs = [copy.deepcopy((params, optimizer))]
    for state in (optimizer.state_dict(), plait.load(tmp_path / "state")):
        twins = copy.deepcopy(params)
        fresh = getattr(plait.optim, name)([{"params": twins[:1]}, {"params": twins[1:]}])
        fresh.load_state_dict(state)
        runs.append((twins, fresh))
    take_steps(plait, params, optimizer, range(4, 8))
    for twins, resumed in runs:
        take_steps(plait, twins, resumed, range(4, 8))
        assert [p.tolist() for p in twins] == [p.tolist() for p in params]


def test_loaded_state_takes_the_parameters_dtype():
    params, optimizer = make(plait, "Adam", {})
    take_steps(plait, params, optimizer, range(2))
    halves, other = make(plait, "Adam", {}, "float16")
    other.load_state_dict(optimizer.state_dict())
    state = other.state[halves[0]]
    assert (state["exp_avg"].dtype, state["step"].dtype) == (plait.float16, plait.float32)


def test_state_that_does_not_fit_is_refused():
    params, optimizer = make(plait, "Adam", {})
    take_steps(plait, params, optimizer, range(2))
    state = copy.deepcopy(optimizer.state_dict())
    state["state"][1]["exp_avg"] = plait.zeros(1)
    state["param_groups"][0]["lr"] = 7
    with pytest.raises(ValueError, match="exp_avg of shape"):
        optimizer.load_state_dict(state)
    assert optimizer.param_groups[0]["lr"] == 0.02
    with pytest.raises(ValueError, match="groups of sizes"):
        plait.optim.Adam(params).load_state_dict(state)

    optimizer.state[params[0]]["exp_avg"] = plait.zeros(1)
    with pytest.raises(RuntimeError, match="parameter's shape"):
        optimizer.step()
    optimizer.state[params[0]]["exp_avg"] = "text"
    with pytest.raises(TypeError, match="exp_avg"):
        optimizer.step()


def test_closures_tensor_rates_and_named_parameters():
    def run(fw):
        weight = fw.nn.Parameter(fw.ones(2))
        optimizer = fw.optim.SGD([("weight", weight)], lr=fw.full((), 0.25))

        def closure():
            optimizer.zero_grad(set_to_none=False)
            loss = (weight * weight).sum()
            loss.backward()
            return loss

        with fw.no_grad():
            losses = [optimizer.step(closure) for _ in range(3)]
        return losses, weight, optimizer.state_dict()["param_groups"][0]["param_names"]

    assert_same(run(plait), run(torch))


def test_a_step_invalidates_graphs_that_saved_the_parameter():
    weight = plait.nn.Parameter(plait.ones(2))
    loss = (weight * weight).sum()
    loss.backward(retain_graph=True)
    plait.optim.SGD([weight]).step()
    with pytest.raises(RuntimeError, match="modified|changed"):
        loss.backward()


def test_users_can_write_their_own_optimizer():
    def run(fw):
        class SignDescent(fw.optim.Optimizer):
            def __init__(self, params, lr):
                super().__init__(params, {"lr": lr})

            @fw.no_grad()
            def step(self):
                for group in self.param_groups:
                    for param in (p for p in group["params"] if p.grad is not None):
                        self.state[param]["calls"] = self.state[param].get("calls", 0) + 1
                        param.sub_(param.grad.sign(), alpha=group["lr"])

        params, _ = make(fw, "SGD", {})
        optimizer = SignDescent(params[:1], 0.1)
        optimizer.add_param_group({"params": params[1:], "lr": 0.3})
        take_steps(fw, params, optimizer, range(4))
        optimizer.load_state_dict(optimizer.state_dict())
        return params, optimizer.state_dict()

    assert_same(run(plait), run(torch))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda optim, p: optim.SGD([]), "empty"),
        (lambda optim, p: optim.SGD(p), "iterable"),
        (lambda optim, p: optim.SGD([1.0]), "float"),
        (lambda optim, p: optim.SGD([p * 2]), "non-leaf"),
        (lambda optim, p: optim.SGD([{"params": {p}}]), "set"),
        (lambda optim, p: optim.SGD([{"params": p}, {"params": p}]), "more than one"),
        (lambda optim, p: optim.SGD([p], lr=-1), "lr, but got -1"),
        (lambda optim, p: optim.SGD([p], nesterov=True), "nesterov"),
        (lambda optim, p: optim.Adam([p], betas=(0.9, 1.0)), "betas"),
        (lambda optim, p: optim.AdamW([p], eps=-1), "eps"),
        (lambda optim, p: optim.RMSprop([p], alpha=-1), "alpha"),
        (lambda optim, p: optim.Adagrad([p], lr_decay=-1), "lr_decay"),
        (lambda optim, p: optim.Adadelta([p], rho=2), "rho"),
        (lambda optim, p: optim.RAdam([p], betas=(1.0, 0.5)), "RAdam: expected betas"),
    ],
)
def test_mistakes_raise_pytorchs_exception(mistake, message):
    compare_error(lambda fw: mistake(fw.optim, fw.nn.Parameter(fw.ones(2))), message)


@pytest.mark.parametrize("option", ["differentiable", "capturable"])
def test_unsupported_options_are_refused(option):
    with pytest.raises(NotImplementedError, match=option):
        plait.optim.Adam([plait.nn.Parameter(plait.ones(2))], **{option: True})


@pytest.mark.parametrize(("name", "other"), [("Adam", "SGD"), ("SGD", "AdamW")])
def test_the_state_of_another_rule_is_refused(name, other):
    with pytest.raises(ValueError, match=f"groups of {name}, but got one without"):
        make(plait, name, {})[1].load_state_dict(make(plait, other, {})[1].state_dict())


@pytest.mark.parametrize("option", ["capturable", "differentiable"])
def test_unsupported_options_are_refused_when_set_later_or_loaded(option):
    _, optimizer = make(plait, "Adam", {})
    optimizer.param_groups[-1][option] = True
    with pytest.raises(NotImplementedError, match=option):
        optimizer.step()
    with pytest.raises(NotImplementedError, match=option):
        make(plait, "Adam", {})[1].load_state_dict(optimizer.state_dict())


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [("Adam", "eps", "1e-8"), ("Adam", "betas", 0.9), ("SGD", "lr", None)],
)
def test_an_option_of_the_wrong_type_is_named(name, option, value):
    compare_error(
        lambda fw: getattr(fw.optim, name)([fw.nn.Parameter(fw.ones(2))], **{option: value}),
        f"^{name}: .*{option}",
    )


def test_a_subclass_reloads_its_own_state():
    class Tracking(plait.optim.Adam):
        def __setstate__(self, state):
            super().__setstate__(state)
            self.loads = getattr(self, "loads", 0) + 1

    weight = plait.nn.Parameter(plait.ones(2))
    optimizer = Tracking([weight])
    optimizer.state[weight]["norm"] = plait.tensor(3.0)
    optimizer.load_state_dict(optimizer.state_dict())
    assert optimizer.state[weight]["norm"].item() == 3
    assert (optimizer.loads, copy.deepcopy(optimizer).loads) == (1, 2)
