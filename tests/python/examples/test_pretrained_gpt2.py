"""DistilGPT2 with its published weights, which are downloaded from Hugging Face."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import plait
from hub import download

MODEL = "distilbert/distilgpt2"
WIDTH, HEADS, LAYERS = 768, 12, 6


def gpt2(fw, weights, tokens):
    """The logits for a batch of tokens."""
    F = fw.nn.functional

    def pair(name):
        return weights[f"transformer.{name}.weight"], weights[f"transformer.{name}.bias"]

    def norm(x, name):
        return F.layer_norm(x, (WIDTH,), *pair(name))

    def dense(x, name):
        weight, bias = pair(name)
        return fw.addmm(bias, x.flatten(0, 1), weight).unflatten(0, x.shape[:2])

    tokens = fw.tensor(tokens)
    embeddings = weights["transformer.wte.weight"]
    x = F.embedding(tokens, embeddings) + weights["transformer.wpe.weight"][: tokens.size(1)]
    for layer in (f"h.{i}" for i in range(LAYERS)):
        parts = dense(norm(x, f"{layer}.ln_1"), f"{layer}.attn.c_attn").split(WIDTH, dim=2)
        heads = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + dense(attended.transpose(1, 2).flatten(2), f"{layer}.attn.c_proj")
        inner = F.gelu(dense(norm(x, f"{layer}.ln_2"), f"{layer}.mlp.c_fc"), approximate="tanh")
        x = x + dense(inner, f"{layer}.mlp.c_proj")
    return F.linear(norm(x, "ln_f"), embeddings).numpy()


@pytest.fixture(scope="module")
def path():
    return download(MODEL, "model.safetensors")


@pytest.fixture(scope="module")
def weights(path):
    return plait.load(path)


@pytest.fixture(scope="module")
def encode():
    """For texts in which every word is one token."""
    vocabulary = json.loads(Path(download(MODEL, "vocab.json")).read_bytes())
    return lambda text: [vocabulary[word] for word in text.replace(" ", " \u0120").split()]


def test_logits_are_pytorchs(path, weights, encode):
    prose = encode("It was the best of times and it was the worst of times") * 5
    tokens = [prose, np.random.default_rng(0).integers(0, 50257, len(prose)).tolist()]
    theirs = gpt2(torch, safetensors.torch.load_file(path), tokens)
    np.testing.assert_allclose(gpt2(plait, weights, tokens), theirs, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    "text",
    ["The President of the United States", "It was signed by President Barack Obama"],
)
def test_predicts_the_last_word(weights, encode, text):
    *prompt, last = encode(text)
    assert gpt2(plait, weights, [prompt])[0, -1].argmax() == last
