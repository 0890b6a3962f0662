import numpy as np
import pytest
import torch

import plait
from oracle import assert_same, random_array, to_numpy

ROWS, WIDTH = 40, 6
RULES = [
    ("SparseAdam", {"betas": (0.8, 0.9)}),
    ("SparseAdam", {"maximize": True, "eps": 0.1}),
    ("SGD", {}),
    ("SGD", {"maximize": True}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.2}),
]


def indices(fw, seed):
    return fw.tensor(np.random.default_rng(seed).integers(0, ROWS, (3, 4)))


def table(fw, kind="Embedding", **options):
    weight = fw.tensor(random_array((ROWS, WIDTH), "float64"))
    return getattr(fw.nn, kind).from_pretrained(weight, freeze=False, **{"sparse": True, **options})


def trained(fw, layer, name, options, set_to_none=True, wrap=lambda step: step):
    optimizer = getattr(fw.optim, name)(layer.parameters(), lr=0.1, **options)

    @wrap
    def step(first, second, third, fourth):
        optimizer.zero_grad(set_to_none)
        (layer(first).sin() * layer(second)).sum().backward()
        # The rows of the fourth have a gradient of zero, but SparseAdam still moves them.
        (layer(third).square() + 0 * layer(fourth)).sum().backward()
        optimizer.step()

    for number in range(6):
        step(*(indices(fw, 4 * number + part) for part in range(4)))
    return layer.weight, optimizer.state[layer.weight]


@pytest.mark.parametrize("set_to_none", [True, False])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Embedding", {}),
        ("Embedding", {"padding_idx": 7}),
        ("EmbeddingBag", {"mode": "sum"}),
        ("EmbeddingBag", {"padding_idx": 7}),
    ],
    ids=str,
)
@pytest.mark.parametrize(("name", "options"), RULES, ids=str)
@pytest.mark.filterwarnings("ignore:Sparse invariant")
def test_training_follows_pytorch(name, options, kind, settings, set_to_none):
    (ours, state), (theirs, expected) = (
        trained(fw, table(fw, kind, **settings), name, options, set_to_none)
        for fw in (plait, torch)
    )
    assert_same(ours, theirs)
    assert_same(ours.grad, theirs.grad.to_dense())
    assert state.keys() == expected.keys()
    for key, value in expected.items():
        assert_same(
            *((state[key].item(), int(value)) if key == "step" else (state[key], value.to_dense()))
        )


@pytest.mark.parametrize(("name", "options"), RULES[::2] + RULES[-1:], ids=str)
def test_compiled_steps_are_the_same(name, options):
    def compiled(step):
        return plait.compile(step, fullgraph=True)

    expected = trained(plait, table(plait), name, options)[0]
    plait.testing.assert_close(
        trained(plait, table(plait), name, options, wrap=compiled)[0], expected
    )


@pytest.mark.parametrize("name", ["SGD", "Adagrad", "SparseAdam"])
def test_a_step_visits_only_the_rows_used(name):
    layer = plait.nn.Embedding(100_000, 8, sparse=True)
    optimizer = getattr(plait.optim, name)(layer.parameters())

    def step(seed):
        optimizer.zero_grad()
        (layer(indices(plait, seed)) * layer(indices(plait, seed + 1))).sum().backward()
        optimizer.step()

    step(0)
    with plait.profiler.profile() as profile:
        step(2)
    on_the_table = {event.name for event in profile.events() if "100000" in str(event.input_shapes)}
    assert on_the_table == {"embedding", "index_select", "index_copy_", "index_add_", "index_fill_"}


@pytest.mark.parametrize(
    "edit",
    [
        lambda grad: grad.add_(1),
        lambda grad: grad.data[30:].fill_(2),
        lambda grad: grad.numpy().fill(3),
        lambda grad: grad.zero_(),
        lambda grad: setattr(grad, "data", grad.flip(0)),
    ],
)
def test_edits_of_the_gradient_count(edit):
    def run(sparse):
        layer = table(plait, sparse=sparse)
        optimizer = plait.optim.SGD(layer.parameters(), lr=0.1)
        for seed in range(3):
            optimizer.zero_grad()
            layer(indices(plait, seed)).sin().sum().backward()
            if seed < 2:
                edit(layer.weight.grad)
            optimizer.step()
        return layer.weight, layer.weight.grad

    plait.testing.assert_close(run(True), run(False))


def test_a_gradient_that_is_kept_is_not_reused():
    layer, kept = table(plait), []
    for seed in range(4):
        layer.zero_grad()
        layer(indices(plait, seed)).sum().backward()
        kept.append((layer.weight.grad[:, 0], layer.weight.grad.numpy()[:, 0])[seed % 2])
    for seed, counts in enumerate(kept):
        assert (
            counts.tolist()
            == np.bincount(to_numpy(indices(plait, seed)).ravel(), minlength=ROWS).tolist()
        )


@pytest.mark.parametrize(
    ("kind", "settings", "name", "options"),
    [
        ("Embedding", {"scale_grad_by_freq": True, "padding_idx": 7}, "SGD", {}),
        ("EmbeddingBag", {"mode": "max"}, "Adagrad", {}),
        ("Embedding", {}, "SGD", {"weight_decay": 0.1}),
        ("Embedding", {}, "Adagrad", {"weight_decay": 0.1}),
        ("Embedding", {}, "AdamW", {}),
    ],
)
def test_what_pytorch_refuses_is_as_without_sparse(kind, settings, name, options):
    sparse, dense = (table(plait, kind, sparse=flag, **settings) for flag in (True, False))
    plait.testing.assert_close(
        trained(plait, sparse, name, options), trained(plait, dense, name, options)
    )


def test_tied_weights_and_second_derivatives():
    def run(sparse):
        layer = table(plait, sparse=sparse)
        loss = (layer(indices(plait, 0).int()) @ layer.weight.t()).sin().sum()
        (grad,) = plait.autograd.grad(loss, layer.weight, create_graph=True)
        grad.square().sum().backward()
        plait.optim.SGD(layer.parameters()).step()
        return grad, layer.weight

    plait.testing.assert_close(run(True), run(False))


def test_sparse_adam_takes_the_rows_of_other_gradients_that_are_not_zero():
    def run(fw):
        weight = fw.nn.Parameter(fw.ones(4, 2))
        optimizer = fw.optim.SparseAdam([weight], lr=0.1)
        for values in ([[1, 2], [0, 0], [0, 3], [0, 0]], [[0, 0], [1, 1], [2, 0], [0, 0]]):
            grad = fw.tensor(values, dtype=fw.float32)
            weight.grad = grad if fw is plait else grad.to_sparse(1)
            optimizer.step()
        return weight

    assert_same(run(plait), run(torch))


def test_a_trace_is_dense_and_refuses_sparse_adam():
    def traced(step):
        return plait.trace(step, *[indices(plait, seed) for seed in range(4)])

    expected = trained(plait, table(plait), "Adagrad", {})[0]
    plait.testing.assert_close(
        trained(plait, table(plait), "Adagrad", {}, wrap=traced)[0], expected
    )
    with pytest.raises(RuntimeError, match="SparseAdam"):
        trained(plait, table(plait), "SparseAdam", {}, wrap=traced)


def test_repr():
    assert repr(table(plait)) == repr(table(torch))
