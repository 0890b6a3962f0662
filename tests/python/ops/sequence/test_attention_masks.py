"""Nothing passes between a query and a key that is hidden from it, on any of attention's paths."""

import numpy as np
import pytest
import torch

import plait
from oracle import assert_same, random_array, to_numpy
from plait import nn

pytestmark = pytest.mark.on_devices

attention = nn.functional.scaled_dot_product_attention
GARBAGE = [np.nan, np.inf, -np.inf, 3e38]


def with_gradients(function, arrays, dtype=plait.float32, order=1):
    """The result, and the gradients of each order."""
    leaves = [plait.from_numpy(x.copy()).to(dtype).requires_grad_() for x in arrays]
    plait.manual_seed(0)
    found = latest = [function(*leaves)]
    for level in range(order):
        weights = [plait.from_numpy(random_array(y.shape, seed=9)).to(dtype) for y in latest]
        latest = plait.autograd.grad(latest, leaves, weights, create_graph=level + 1 < order)
        found = [*found, *latest]
    return [to_numpy(x) for x in found]


def replayed(function):
    compiled = plait.compile(function)

    def call(*inputs):
        compiled(*(plait.ones_like(x).requires_grad_() for x in inputs))
        plait.manual_seed(0)
        return compiled(*inputs)

    return call


PATHS = {
    "kernel": (lambda f: f, 1),
    "twice": (lambda f: f, 2),
    "decomposed": (lambda f: lambda *x: plait._C._call_decomposed(lambda: f(*x)), 1),
    "compiled": (replayed, 1),
}


def as_mask(seen, kind):
    return plait.from_numpy(seen if kind == "bool" else np.where(seen, 0.5, -np.inf).astype("f"))


def check_garbage(path, queries, keys, kind, dtype=plait.float32, **options):
    """Garbage in keys that no query sees, and in queries that see no key, changes nothing."""
    seen = random_array((2, 1, queries, keys), "bool")
    seen[..., 1::3] = seen[..., -1] = seen[:, :, 1:2] = False
    wrap, order = PATHS[path]
    mask = as_mask(seen, kind)
    function = wrap(lambda q, k, v: attention(q, k, v, mask, enable_gqa=True, **options))
    shapes = [(2, 4, queries, 8), (2, 2, keys, 8), (2, 2, keys, 5)]
    arrays = [random_array(shape, seed=seed) for seed, shape in enumerate(shapes)]
    clean = with_gradients(function, arrays, dtype, order)
    assert not clean[0][:, :, 1:2].any() and clean[0].any()
    for garbage in GARBAGE:
        q, k, v = (x.copy() for x in arrays)
        q[:, :, 1:2] = k[:, :, 1::3, 2] = v[:, :, 1::3, 3] = k[:, :, -1] = v[:, :, -1] = garbage
        tolerance = 1e-4 if dtype == plait.float32 else 4 * plait.finfo(dtype).eps
        for ours, expected in zip(
            with_gradients(function, [q, k, v], dtype, order), clean, strict=True
        ):
            assert np.isfinite(ours).all()
            np.testing.assert_allclose(ours, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("kind", ["bool", "float"])
@pytest.mark.parametrize("options", [{}, {"is_causal": True, "dropout_p": 0.25}], ids=["", "both"])
def test_garbage_behind_a_mask(path, kind, options):
    check_garbage(path, 53, 270, kind, **options)


@pytest.mark.parametrize("dtype", [plait.float16, plait.bfloat16, plait.float32], ids=str)
@pytest.mark.parametrize("queries", [1, 7])
def test_garbage_in_a_cache(queries, dtype):
    check_garbage("kernel", queries, 40, "float", dtype)


def pair_by_pair(q, k, v, seen):
    """Each query alone, with only the keys that it sees."""
    rows = [(k[row] @ query / 2).softmax(0) @ v[row] for query, row in zip(q, seen, strict=True)]
    return torch.stack(rows)


@pytest.mark.parametrize("path", ["kernel", "compiled", "twice"])
@pytest.mark.parametrize("kind", ["causal", "bool", "float"])
@pytest.mark.parametrize("spoiled", range(3), ids=["query", "key", "value"])
def test_nan_reaches_exactly_those_who_see_it(path, kind, spoiled):
    seen = np.tri(60, 70, dtype=bool) if kind == "causal" else random_array((60, 70), "bool")
    arrays = [random_array((n, 4), seed=seed) for seed, n in enumerate([60, 70, 70])]
    arrays[spoiled][55, 2] = np.nan
    leaves = [torch.tensor(x, requires_grad=True) for x in arrays]
    result = pair_by_pair(*leaves, torch.tensor(seen))
    grads = torch.autograd.grad(result, leaves, torch.tensor(random_array((60, 4), seed=9)))
    assert 0 < result.isnan().sum() < result.numel()

    options = {"is_causal": True} if kind == "causal" else {"attn_mask": as_mask(seen, kind)}
    wrap, order = PATHS[path]
    found = with_gradients(wrap(lambda *x: attention(*x, **options)), arrays, order=order)
    for ours, theirs in zip(found[:4], [result, *grads], strict=True):
        np.testing.assert_allclose(ours, to_numpy(theirs), rtol=1e-4, atol=1e-4)


def test_a_learned_mask_gets_no_gradient_where_it_hides():
    seen = np.tri(5, 6, dtype=bool)
    arrays = [random_array((n, 4), seed=n) for n in (5, 6, 6)]
    arrays.append(np.where(seen, 0, -np.inf).astype("f"))
    clean = with_gradients(attention, arrays)[4]
    arrays[1][5] = arrays[2][5] = np.nan
    np.testing.assert_allclose(with_gradients(attention, arrays)[4], clean, atol=1e-6)
    assert not clean[~seen].any() and clean.any()


def outcome_of(model, call, *inputs):
    leaves = [x.clone().requires_grad_() for x in inputs]
    plait.manual_seed(0)
    results = [y for y in call(*leaves) if y is not None]
    loss = sum((y * y).sum() for y in results)
    return [*results, *plait.autograd.grad(loss, [*leaves, *model.parameters()])]


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("kind", ["bool", "float"])
def test_padded_memory(need_weights, batch_first, kind):
    plait.manual_seed(0)
    layer = nn.MultiheadAttention(8, 2, 0.25, bias=False, batch_first=batch_first)
    padding = plait.arange(5) >= plait.tensor([[5], [2], [0]])
    mask = padding if kind == "bool" else plait.where(padding, -plait.inf, 0.0)

    def call(*inputs):
        x, keys, values = (t if batch_first else t.transpose(0, 1) for t in inputs)
        result, weights = layer(x, keys, values, mask, need_weights)
        return result if batch_first else result.transpose(0, 1), weights

    x, memory = plait.randn(3, 4, 8), plait.randn(3, 5, 8)
    clean = outcome_of(layer, call, x, memory, -memory)
    assert all(y.isfinite().all() for y in clean)
    assert not any(y[2].any() for y in clean[: 1 + need_weights])
    memory[padding] = plait.nan
    plait.testing.assert_close(outcome_of(layer, call, x, memory, -memory), clean)
    with plait.no_grad():
        plait.manual_seed(0)
        plait.testing.assert_close(call(x, memory, -memory)[0], clean[0])


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("layout", ["batch_first", "length_first", "unbatched"])
@pytest.mark.parametrize("kind", ["bool", "float", "per_head", "causal", "causal_and_padded"])
def test_memory_that_no_query_sees(need_weights, layout, kind):
    plait.manual_seed(0)
    batch = 1 if layout == "unbatched" else 2
    x, memory = plait.randn(batch, 3, 8), plait.randn(batch, 5, 8)
    hidden = plait.ones(3, 5).triu(1).bool()
    unseen = (plait.arange(5) >= 3).repeat(batch, 1)
    options = {"attn_mask": plait.where(hidden, -plait.inf, 0.0) if kind == "float" else hidden}
    if kind == "per_head":
        options["attn_mask"] = hidden = hidden.repeat(2 * batch, 1, 1)
        hidden[:2, :, 1] = hidden[-1, :, 2] = unseen[0, 1] = True
    if kind == "causal_and_padded":
        padding = plait.zeros(batch, 5, dtype=plait.bool)
        padding[0, 1] = unseen[0, 1] = True
        options["key_padding_mask"] = padding.squeeze(0)
    layer = nn.MultiheadAttention(8, 2, batch_first=layout == "batch_first")
    reference = torch.nn.MultiheadAttention(8, 2, batch_first=layer.batch_first)
    reference.load_state_dict({k: torch.tensor(to_numpy(v)) for k, v in layer.state_dict().items()})

    def weight_gradient(model, convert, **hint):
        inputs = [
            t.transpose(0, 1) if layout == "length_first" else t for t in (x, memory, -memory)
        ]
        inputs = [convert(t.squeeze(0)) for t in inputs]
        masks = {name: convert(mask) for name, mask in options.items()}
        model(*inputs, need_weights=need_weights, **masks, **hint)[0].square().sum().backward()
        return model.in_proj_weight.grad

    expected = weight_gradient(reference, lambda t: torch.tensor(to_numpy(t)))
    memory[unseen] = plait.nan
    assert_same(weight_gradient(layer, plait.clone, is_causal="causal" in kind), expected)


def test_padded_values_beside_keys_that_are_the_queries():
    layer = nn.MultiheadAttention(8, 2)
    x, values, padding = plait.randn(5, 8), plait.randn(5, 8), plait.arange(5) >= 3

    def call(x, values):
        return layer(x, x, values, padding)

    clean = outcome_of(layer, call, x, values)
    values[padding] = plait.nan
    plait.testing.assert_close(outcome_of(layer, call, x, values), clean)


def test_the_weights_are_those_that_made_the_result():
    layer = nn.MultiheadAttention(4, 1, 0.5, bias=False)
    x, hidden = plait.randn(6, 4), plait.ones(6, 6).triu().bool()
    result, weights = layer(x, x, x, attn_mask=hidden)
    values = x @ layer.in_proj_weight[8:].T
    plait.testing.assert_close(result, layer.out_proj(weights @ values))
    assert not weights[hidden].any()


@pytest.mark.parametrize("training", [False, True])
def test_a_transformer_with_an_empty_sample(training):
    plait.manual_seed(0)
    model = nn.Transformer(8, 2, 1, 1, 16, batch_first=True).train(training)
    padding = plait.arange(5) >= plait.tensor([[3], [0]])
    masks = {f"{name}_key_padding_mask": padding for name in ("src", "tgt", "memory")}
    found = outcome_of(model, lambda x: [model(x, x, **masks)], plait.randn(2, 5, 8))
    assert all(y.isfinite().all() for y in found)


def test_an_encoder_keeps_nan_in_its_padding():
    plait.manual_seed(0)
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16), 2).eval()
    x, padding = plait.randn(5, 8), plait.arange(5) >= 3
    expected = model(x[:3])
    x[3:] = plait.nan
    plait.testing.assert_close(model(x, src_key_padding_mask=padding)[:3], expected)


@pytest.mark.host_only
@pytest.mark.parametrize("kind", ["causal", "bool", "float"])
def test_onnx(kind, tmp_path):
    import onnxruntime

    seen = np.tri(6, dtype=bool)
    seen[0] = kind == "causal"
    options = {"is_causal": True} if kind == "causal" else {"attn_mask": as_mask(seen, kind)}

    class Attend(nn.Module):
        def forward(self, q, k, v):
            return attention(q, k, v, **options)

    arrays = {name: random_array((2, 6, 4), seed=seed) for seed, name in enumerate("qkv")}
    inputs = tuple(map(plait.from_numpy, arrays.values()))
    plait.onnx.export(Attend(), inputs, tmp_path / "model.onnx", input_names=list(arrays))
    arrays["k"][:, 5] = arrays["v"][:, 4, 1] = np.nan
    (result,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, arrays)
    assert np.isfinite(result[:, :4]).all() and np.isnan(result[:, 5]).all()
    assert_same(Attend()(*inputs), torch.tensor(result))
