"""RNN, LSTM and GRU, their cells, and packed sequences."""

import pytest
import torch

import plait
from oracle import assert_same, compare, compare_error, random_array
from twins import compare_layers, flat, twins

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")

KINDS = [
    ("RNN", {}),
    ("RNN", {"nonlinearity": "relu"}),
    ("GRU", {}),
    ("LSTM", {}),
    ("LSTM", {"proj_size": 2}),
]
kinds = pytest.mark.parametrize(("name", "kind"), KINDS)


def state_shapes(name, kind, *leading):
    return [(*leading, kind.get("proj_size", 4)), (*leading, 4)][: 2 if "LSTM" in name else 1]


def as_state(tensors):
    return tensors if len(tensors) == 2 else tensors[0]


@kinds
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    ("options", "shape", "leading"),
    [
        ({}, (5, 2, 3), (1, 2)),
        ({"num_layers": 2, "bidirectional": True, "batch_first": True}, (2, 5, 3), (4, 2)),
        ({"num_layers": 2, "bias": False, "batch_first": True}, (5, 3), (2,)),
    ],
)
def test_layers(name, kind, options, shape, leading, order):
    def make(nn):
        return getattr(nn, name)(3, 4, **kind, **options)

    def call(fw, layer, x, *state):
        return layer(x), layer(x, as_state(state))

    assert repr(make(plait.nn)) == repr(make(torch.nn))
    compare_layers(make, call, shape, *state_shapes(name, kind, *leading), order=order)


@kinds
@pytest.mark.parametrize("order", [1, 2])
def test_packed_sequences(name, kind, order):
    def call(fw, layer, x, *state):
        rnn = fw.nn.utils.rnn
        packed = rnn.pack_padded_sequence(x, [2, 5, 1, 4], enforce_sorted=False)
        output, last = layer(packed, as_state(state))
        return rnn.pad_packed_sequence(output), last

    def make(nn):
        return getattr(nn, name)(3, 4, 2, bidirectional=True, **kind)

    compare_layers(make, call, (6, 4, 3), *state_shapes(name, kind, 4, 4), order=order)


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_float32_at_sizes_that_use_threads(name):
    def make(nn):
        return getattr(nn, name)(20, 90)

    def call(fw, layer, x):
        return layer(x)

    compare_layers(make, call, (3, 130, 20), dtype="float32", tolerance=2e-3)


@pytest.mark.parametrize(("name", "kind"), KINDS[:4])
@pytest.mark.parametrize("batch", [(2,), ()])
def test_cells(name, kind, batch):
    def make(nn):
        return getattr(nn, f"{name}Cell")(3, 4, bias=bool(batch), **kind)

    def call(fw, cell, x, *state):
        return cell(x), cell(x, cell(x, as_state(state)))

    assert repr(make(plait.nn)) == repr(make(torch.nn))
    for order in (1, 2):
        compare_layers(make, call, (*batch, 3), *state_shapes(name, kind, *batch), order=order)


@kinds
def test_without_gradients_decomposed_in_half_types_and_on_meta(name, kind):
    layers = twins(lambda nn: getattr(nn, name)(3, 4, 2, bidirectional=True, **kind))
    array = random_array((5, 2, 3), "float64")
    layer, x, expected = layers[plait], plait.tensor(array), layers[torch](torch.tensor(array))
    assert_same(plait._C._call_decomposed(lambda: layer(x)), expected)
    with plait.no_grad():
        assert_same(layer(x), expected)
    assert_same(layer(x[:, :0]), layers[torch](torch.tensor(array)[:, :0]))

    halves = flat(layer.half()(x.half()))
    assert {y.dtype for y in halves} == {plait.float16}
    assert_same([y.double() for y in halves], flat(expected), tolerance=1e-2)
    halves[0].sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in layer.parameters())
    shapes = [y.shape for y in flat(layer.to("meta")(x.half().to("meta")))]
    assert shapes == [y.shape for y in halves]


@kinds
def test_threads_that_each_take_some_sequences(name, kind):
    def call(fw, layer, x, *state):
        rnn = fw.nn.utils.rnn
        packed = rnn.pack_padded_sequence(x, [1 + n % 5 for n in range(37)], enforce_sorted=False)
        output, last = layer(packed, as_state(state))
        with fw.no_grad():
            untraced = layer(packed, as_state(state))[0]
        return rnn.pad_packed_sequence(output)[0] + rnn.pad_packed_sequence(untraced)[0], last

    def make(nn):
        return getattr(nn, name)(3, 4, **kind, bidirectional=True)

    threads = plait.get_num_threads()
    plait.set_num_threads(3)
    try:
        compare_layers(make, call, (5, 37, 3), *state_shapes(name, kind, 2, 37), order=1)
    finally:
        plait.set_num_threads(threads)


def test_saturated_gates_stay_finite():
    def call(fw, layer, x):
        return layer(x * 1e4)

    compare_layers(lambda nn: nn.LSTM(3, 4), call, (5, 2, 3), dtype="float32", tolerance=1e-3)


def test_dropout_acts_between_layers_in_training():
    layers = twins(lambda nn: nn.GRU(3, 4, 2, dropout=1.0))
    for training in (True, False):
        x = random_array((5, 2, 3), "float64")
        compare(lambda fw, x, training=training: layers[fw].train(training)(x), x)


def test_autocast_runs_in_the_dtype_of_the_weights():
    layer, x = plait.nn.LSTM(3, 4), plait.randn(5, 2, 3).bfloat16()
    with plait.autocast("cpu", dtype=plait.bfloat16):
        output, _ = layer(x)
    assert plait.equal(output, layer(x.float())[0])


@pytest.mark.parametrize("batch_first", [False, True])
def test_padding_and_packing(batch_first):
    def call(fw, *items):
        rnn = fw.nn.utils.rnn
        padded = rnn.pad_sequence(items, batch_first, -1.0)
        packed = rnn.pack_sequence(items, enforce_sorted=False)
        ordered = rnn.pack_padded_sequence(padded, fw.tensor([2, 2, 1]), batch_first)
        return flat(
            [
                (padded, packed, ordered),
                rnn.pad_sequence(items, batch_first, padding_side="left"),
                rnn.unpad_sequence(padded.clone(), fw.tensor([2, 4, 3]), batch_first),
                rnn.pad_packed_sequence(packed, batch_first, 7.0, total_length=6),
                rnn.pad_packed_sequence(ordered, batch_first),
                rnn.unpack_sequence(packed),
            ]
        )

    compare(call, *(random_array((length, 2), seed=length) for length in (2, 4, 3)), order=1)


def pack(fw, lengths):
    return fw.nn.utils.rnn.pack_padded_sequence(fw.ones(3, 2, 3), lengths)


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda fw: fw.nn.LSTM(3, 4)(fw.ones(5, 2, 2)), "input_size"),
        (lambda fw: fw.nn.LSTM(3, 4)(fw.ones(0, 2, 3)), "sequence length"),
        (lambda fw: fw.nn.LSTM(3, 4)(fw.ones(1, 5, 2, 3)), "2-D or 3-D"),
        (lambda fw: fw.nn.GRU(3, 4)(fw.ones(5, 2, 3), fw.ones(1, 3, 4)), "hidden state of shape"),
        (lambda fw: fw.nn.GRUCell(3, 4)(fw.ones(2, 3), fw.ones(3, 4)), "hidden state of shape"),
        (lambda fw: fw.nn.LSTM(3, 4, proj_size=4), "proj_size"),
        (lambda fw: fw.nn.LSTM(3, 0), "positive"),
        (lambda fw: fw.nn.RNN(3, 4, nonlinearity="gelu"), "nonlinearity"),
        (lambda fw: pack(fw, [1, 3]), "sorted"),
        (lambda fw: pack(fw, [3, 0]), "lengths from 1"),
        (lambda fw: pack(fw, [3]), "one length"),
    ],
)
def test_errors(call, match):
    compare_error(call, match)


@pytest.mark.parametrize("sizes", [[2, 3], [3, 3], [6, -1], [2**62] * 4 + [5], []])
def test_batch_sizes_are_checked(sizes):
    sequence = plait.nn.utils.rnn.PackedSequence(plait.ones(5, 3), plait.tensor(sizes))
    with pytest.raises(RuntimeError, match="batch_sizes"):
        plait.nn.GRU(3, 4)(sequence)
