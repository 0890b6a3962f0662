"""Norms over samples, attention, and recurrent layers."""

import plait
from op_table import C, Dim, H, K, M, N, W, mask, normal, row

BATCH, HEADS, QUERIES, KEYS, WIDTH = Dim(2, 8), Dim(2, 8), Dim(3, 256), Dim(5, 256), Dim(4, 64)
GROUPED = Dim(6, 64)
EMBED, JOINED = Dim(4, 256), Dim(12, 768)
QUERY = normal(BATCH, HEADS, QUERIES, WIDTH)
KEY = normal(BATCH, HEADS, KEYS, WIDTH)
ATTENTION = "F.scaled_dot_product_attention"


def self_attention(fw, x, in_weight, out_weight):
    width = x.size(-1)
    return fw.nn.functional.multi_head_attention_forward(
        x, x, x, width, 2, in_weight / width, None, None, None, False, 0.0, out_weight / width, None
    )


def recurrent_row(name, gates):
    """A layer of 3 features and 2 hidden units, as a function of its input and its parameters."""
    # A trace would record the making of a layer too.
    ours = getattr(plait.nn, name)(3, 2, device="meta")

    def call(fw, x, table):
        weight_ih, weight_hh, biases = table.to(x.dtype).reshape(2 * gates, 7).split([3, 2, 2], 1)
        parameters = {"weight_ih_l0": weight_ih, "weight_hh_l0": weight_hh}
        parameters["bias_ih_l0"], parameters["bias_hh_l0"] = biases.unbind(1)
        layer = ours if fw is plait else getattr(fw.nn, name)(3, 2, device="meta")
        return fw.func.functional_call(layer, parameters, x)[0]

    inputs = normal(4, 2, 3), normal(2 * gates, 7)
    # The benchmarks time an LSTM's whole training step instead.
    return row(f"nn.{name}", *inputs, call=call, dtypes=("float32", "float64"), bench=False)


# In half types PyTorch rounds between the steps of these ops, and plait does not.
ROWS = [
    row("F.layer_norm layer_norm", normal(M, K), (K,), normal(K), normal(K), tolerance=4),
    row("F.layer_norm", normal(), (H, W), tolerance=4),
    row("F.rms_norm rms_norm", normal(M, K), (K,), normal(K), tolerance=4),
    row(
        "F.group_norm group_norm",
        normal(N, GROUPED, H, W),
        2,
        normal(GROUPED),
        normal(GROUPED),
        tolerance=4,
    ),
    row("F.instance_norm", normal(), weight=normal(C), bias=normal(C), tolerance=4),
    row("F.local_response_norm", normal(), 3, alpha=0.5, tolerance=4),
    row(ATTENTION, QUERY, KEY, KEY, tolerance=4),
    row(ATTENTION, QUERY, KEY, KEY, is_causal=True, tolerance=4),
    row(ATTENTION, QUERY, KEY, KEY, mask(QUERIES, KEYS), tolerance=4),
    row(ATTENTION, QUERY, KEY, KEY, normal(HEADS, QUERIES, KEYS), scale=0.3, tolerance=4),
    row(
        "F.multi_head_attention_forward",
        normal(QUERIES, BATCH, EMBED),
        normal(JOINED, EMBED),
        normal(EMBED, EMBED),
        call=self_attention,
        tolerance=4,
    ),
    recurrent_row("RNN", 1),
    recurrent_row("GRU", 3),
    recurrent_row("LSTM", 4),
]
