"""Attention."""

from __future__ import annotations

from plait import _C
from plait._C import Tensor

__all__ = ["multi_head_attention_forward", "scaled_dot_product_attention"]


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`, in memory linear in the lengths.

    The shapes are (..., L, E), (..., S, E) and (..., S, V), and `scale` is by default 1 / sqrt(E).
    A bool mask is true where a query may see a key; any other hides a key with `-inf`. Not even NaN
    reaches a query from a hidden key or value, and a query that sees none gives zeros. With
    `enable_gqa`, runs of query heads share one head of the keys and values.
    """
    return _C._scaled_dot_product_attention(
        query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa
    )


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes, for inputs of shape (L, N, E) or (L, E)."""
    if query.size(-1) != embed_dim_to_check:
        raise RuntimeError(
            f"multi_head_attention: expected a query of width {embed_dim_to_check}, but got "
            f"{query.size(-1)}"
        )
    projections = [in_proj_weight, None, None, None]
    if use_separate_proj_weight:
        projections = [None, q_proj_weight, k_proj_weight, v_proj_weight]
    return _C._multi_head_attention(
        query,
        key,
        value,
        [*projections, in_proj_bias, bias_k, bias_v, out_proj_weight, out_proj_bias],
        num_heads,
        False,
        add_zero_attn,
        dropout_p if training else 0.0,
        key_padding_mask,
        attn_mask,
        is_causal,
        need_weights,
        average_attn_weights,
        static_k,
        static_v,
    )
