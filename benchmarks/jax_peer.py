"""The training steps of `mlp` and `gpt` in JAX, from the weights of PyTorch's models."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import models
import numpy as np
from framework import Module, Tensor

Weights = dict[str, jax.Array]


def linear(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def norm(weights: Weights, name: str, x: jax.Array) -> jax.Array:
    return jax.nn.standardize(x, epsilon=1e-5) * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def mlp(weights: Weights, x: jax.Array) -> jax.Array:
    for name in ("0", "2"):
        x = jax.nn.relu(linear(weights, name, x))
    return linear(weights, "4", x)


def gpt(weights: Weights, x: jax.Array) -> jax.Array:
    x = weights["tokens.weight"][x] + weights["places.weight"]
    for block in (f"body.{number}" for number in range(4)):
        joined = linear(weights, f"{block}.qkv", norm(weights, f"{block}.n1", x))
        q, k, v = (part.reshape(*x.shape[:2], 4, -1) for part in jnp.split(joined, 3, 2))
        y = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        x += linear(weights, f"{block}.out", y.reshape(x.shape))
        y = linear(weights, f"{block}.mlp.0", norm(weights, f"{block}.n2", x))
        x += linear(weights, f"{block}.mlp.2", jax.nn.gelu(y, approximate=False))
    scores = linear(weights, "body.5", norm(weights, "body.4", x))
    return scores.reshape(-1, scores.shape[-1])


def training_step(model: Module, x: Tensor, y: Tensor) -> Callable[[], Tensor]:
    """With PyTorch's defaults for AdamW."""
    forward = gpt if isinstance(model, models.GPT) else mlp

    def loss_of(weights: Weights, x: jax.Array, y: jax.Array) -> jax.Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(forward(weights, x)), y[:, None], 1).mean()

    @functools.partial(jax.jit, donate_argnums=0)
    def step(state: Tensor, x: jax.Array, y: jax.Array) -> Tensor:
        weights, means, squares, count = state
        loss, grads = jax.value_and_grad(loss_of)(weights, x, y)
        count += 1
        for name, grad in grads.items():
            means[name] = 0.9 * means[name] + 0.1 * grad
            squares[name] = 0.999 * squares[name] + 0.001 * grad**2
            spread = jnp.sqrt(squares[name] / (1 - 0.999**count)) + 1e-8
            weights[name] = (
                weights[name] * (1 - 1e-5) - 1e-3 * means[name] / (1 - 0.9**count) / spread
            )
        return (weights, means, squares, count), loss

    first = {name: jnp.array(value.numpy()) for name, value in model.state_dict().items()}
    state = first, *(jax.tree.map(jnp.zeros_like, first) for _ in range(2)), jnp.zeros(())
    inputs = jnp.array(x.numpy()), jnp.array(y.numpy())

    def call() -> Tensor:
        nonlocal state
        state, loss = step(state, *inputs)
        return np.array(loss)

    return call
