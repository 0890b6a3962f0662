"""Fused attention, MultiheadAttention and the Transformer layers."""

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import plait
from oracle import assert_same, compare, compare_error, random_array, to_numpy
from twins import compare_layers

attention = plait.nn.functional.scaled_dot_product_attention


@pytest.fixture(autouse=True)
def plain_oracle():
    """PyTorch's fused kernel has no second derivative."""
    with sdpa_kernel(SDPBackend.MATH):
        yield


def check(shapes, mask=None, order=1, dtype="float64", tolerance=1e-9, **options):
    def attend(fw, *tensors):
        return fw.nn.functional.scaled_dot_product_attention(*tensors, **options)

    arrays = [random_array(shape, "float64", seed) for seed, shape in enumerate(shapes)]
    masks = [] if mask is None else [mask]
    compare(attend, *arrays, *masks, dtype=dtype, order=order, tolerance=tolerance)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(1, 600), (300, 300), (530, 70), (50, 530)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-9)])
def test_several_blocks(queries, keys, is_causal, dtype, tolerance):
    shapes = [(3, queries, 20), (3, keys, 20), (3, keys, 9)]
    check(shapes, dtype=dtype, tolerance=tolerance, is_causal=is_causal)


@pytest.mark.parametrize("dtype", ["bool", "float64"])
@pytest.mark.parametrize("shape", [(60, 270), (2, 1, 1, 270), (3, 60, 1), (2, 3, 60, 270), (1, 1)])
def test_masks_broadcast(shape, dtype):
    check([(2, 3, 60, 4), (2, 3, 270, 4), (2, 3, 270, 5)], random_array(shape, dtype))


def test_queries_that_see_few_keys_or_none():
    mask = np.zeros((4, 600))
    mask[0] = mask[1, :300] = mask[2, 10:] = -np.inf
    mask[3] = np.finfo("float64").min
    shapes = [(4, 3), (600, 3), (600, 2)]
    check(shapes, mask)
    check(shapes, mask == 0)
    check(shapes, mask == 0, order=2)


def test_nan_reaches_its_query_alone():
    query, key = plait.randn(3, 4), plait.randn(300, 4)
    query[1, 2] = plait.nan
    assert attention(query, key, key).isnan().all(1).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("shapes", "enable_gqa"),
    [
        ([(2, 6, 4, 3), (2, 2, 5, 3), (2, 3, 5, 2)], True),
        ([(4, 4, 3), (2, 2, 5, 3), (1, 5, 2)], True),
        ([(2, 3, 4, 3), (2, 1, 5, 3), (5, 2)], False),
        ([(4, 3), (2, 1, 2, 5, 3), (2, 3, 1, 5, 2)], False),
        ([(2, 0, 3), (2, 5, 3), (2, 5, 2)], False),
        ([(2, 4, 3), (2, 0, 3), (2, 0, 2)], False),
    ],
)
def test_shared_heads_and_empty_inputs(shapes, enable_gqa):
    check(shapes, enable_gqa=enable_gqa)
    if all(map(all, shapes)):
        check(shapes, order=2, enable_gqa=enable_gqa, is_causal=True)


def test_heads_are_joined_without_a_copy():
    q, k, v = (x.view(2, 5, 3, 4).transpose(1, 2) for x in plait.randn(2, 5, 36).split(12, 2))
    assert attention(q, k, v).transpose(1, 2).is_contiguous()


@pytest.mark.parametrize("is_causal", [False, True])
def test_dropout_is_that_of_the_stored_weights(is_causal):
    arrays = [random_array((2, n, 5), "float64", seed) for seed, n in enumerate([70, 271, 271, 70])]
    plait.manual_seed(1)
    kept = torch.tensor(to_numpy(plait.nn.functional.dropout(plait.ones(2, 70, 271).double(), 0.3)))

    def attend(fw, q, k, v, grad):
        if fw is plait:
            plait.manual_seed(1)
            return attention(q, k, v, dropout_p=0.3, is_causal=is_causal) * grad
        hidden = torch.full((70, 271), -torch.inf).triu(1) if is_causal else 0
        return ((q @ k.mT / 5**0.5 + hidden).softmax(-1) * kept) @ v * grad

    for order in (1, 2):
        compare(attend, *arrays, order=order, tolerance=1e-9)
    assert not attention(*map(plait.tensor, arrays[:3]), dropout_p=1).any()


@pytest.mark.parametrize("dropout_p", [0, 0.1])
def test_memory_is_linear_in_length(dropout_p):
    def peak(length):
        q, k, v = (plait.randn(1, 2, length, 16, requires_grad=True) for _ in range(3))
        padding = plait.ones(length, dtype=plait.bool).expand(1, 2, length, length)
        plait.cpu.reset_peak_memory_stats()
        before = plait.cpu.memory_stats()["allocated_bytes"]
        attention(q, k, v, padding, dropout_p, is_causal=True).sum().backward()
        return plait.cpu.memory_stats()["peak_allocated_bytes"] - before

    threads = plait.get_num_threads()
    assert peak(4096) < 4.5 * peak(1024)
    # The weights alone would take 134 MB.
    assert peak(4096) < 5e6 + 3e5 * threads


@pytest.mark.parametrize(
    ("shapes", "options", "match"),
    [
        ([(3,), (3,), (3,)], {}, "at least 2 dimensions"),
        ([(2, 3), (2, 4), (2, 4)], {}, "key"),
        ([(2, 3), (2, 3), (4, 3)], {}, "value"),
        ([(4, 2, 3), (2, 2, 3), (2, 2, 3)], {}, "attention"),
        ([(4, 2, 3), (3, 2, 3), (3, 2, 3)], {"enable_gqa": True}, "divide"),
        ([(2, 3), (2, 3), (2, 3), (3, 2)], {}, "broadcast"),
        ([(2, 3), (2, 3), (2, 3)], {"dropout_p": 2}, "probability"),
    ],
)
def test_errors(shapes, options, match):
    def attend(fw):
        return fw.nn.functional.scaled_dot_product_attention(*map(fw.ones, shapes), **options)

    compare_error(attend, match)


def padding(fw, *lengths):
    return fw.arange(max(lengths)) >= fw.tensor(lengths)[:, None]


def causal(fw, size):
    return fw.nn.Transformer.generate_square_subsequent_mask(size, dtype=fw.float64)


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bias": False, "batch_first": True},
        {"add_bias_kv": True, "add_zero_attn": True},
        {"kdim": 5, "vdim": 7},
    ],
)
def test_multihead_attention(options, need_weights):
    def call(fw, layer, *inputs):
        hidden = fw.tensor(random_array((4, 3, 5), "bool")) & (fw.arange(5) > 0)
        single = [x[:, 0] for x in inputs]
        if layer.batch_first:
            inputs = [x.transpose(0, 1) for x in inputs]
        return [
            layer(*inputs, need_weights=need_weights),
            layer(*inputs, padding(fw, 5, 2), need_weights, hidden, average_attn_weights=False),
            layer(*single, padding(fw, 5, 2)[1], need_weights, hidden[0]),
        ]

    shapes = [(3, 2, 6), (5, 2, options.get("kdim", 6)), (5, 2, options.get("vdim", 6))]
    compare_layers(lambda nn: nn.MultiheadAttention(6, 2, **options), call, *shapes)


def test_self_attention_with_a_causal_hint_and_a_learned_mask():
    def call(fw, layer, x, mask):
        hint = {"attn_mask": causal(fw, 4), "is_causal": True}
        return [layer(x, x, x, need_weights=False, **hint), layer(x, x, x, attn_mask=mask)]

    compare_layers(lambda nn: nn.MultiheadAttention(6, 3), call, (4, 2, 6), (4, 4), order=2)


def test_static_keys_and_values():
    def call(fw, x, weight, static):
        return fw.nn.functional.multi_head_attention_forward(
            *(x, x, x, 4, 2, weight, None, None, None, True, 0.0, weight[:4], None),
            static_k=static,
            static_v=static * 2,
        )

    compare(call, *(random_array(s, "float64") for s in [(3, 2, 4), (12, 4), (4, 5, 2)]), order=1)


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize(
    "options", [{}, {"norm_first": True, "batch_first": True, "activation": "gelu", "bias": False}]
)
def test_transformer(options):
    def call(fw, model, source, target):
        if model.batch_first:
            source, target = source.transpose(0, 1), target.transpose(0, 1)
        masks = {f"{name}_key_padding_mask": padding(fw, 5, 3) for name in ("src", "memory")}
        return [
            model(source, target, tgt_mask=causal(fw, 4), **masks),
            model(source, target, causal(fw, 5).t(), causal(fw, 4) < 0, causal(fw, 5)[:4]),
        ]

    def make(nn):
        return nn.Transformer(6, 2, 2, 2, 8, dropout=0, **options)

    compare_layers(make, call, (5, 2, 6), (4, 2, 6))


def test_dropout_acts_in_training_alone():
    layer, x = plait.nn.MultiheadAttention(8, 2, dropout=0.5), plait.randn(6, 2, 8)
    for need_weights in (False, True):
        for training in (False, True):
            first, second = (layer.train(training)(x, x, x, None, need_weights) for _ in range(2))
            assert plait.equal(first[0], second[0]) != training


def test_autocast():
    def run(fw):
        layer, x = fw.nn.TransformerEncoderLayer(8, 2, 16), fw.ones(3, 2, 8)
        with fw.autocast("cpu", dtype=fw.bfloat16):
            fused = fw.nn.functional.scaled_dot_product_attention(x, x.bfloat16(), x)
            return [str(y.dtype)[6:] for y in (fused, layer(x), *layer.self_attn(x, x, x))]

    assert_same(run(plait), run(torch))


def test_multihead_errors():
    layer, x = plait.nn.MultiheadAttention(4, 2), plait.ones(3, 2, 4)
    for options, match in [
        ({"attn_mask": plait.ones(2, 3, 3)}, "attn_mask of shape"),
        ({"attn_mask": plait.ones(3, 3).long()}, "bool or floating-point"),
        ({"key_padding_mask": plait.ones(3, 2)}, "key_padding_mask of shape"),
        ({"is_causal": True}, "hint"),
    ]:
        with pytest.raises(RuntimeError, match=match):
            layer(x, x, x, **options)
    with pytest.raises(RuntimeError, match="one batch size"):
        layer(x, x[:, :1], x[:, :1])
