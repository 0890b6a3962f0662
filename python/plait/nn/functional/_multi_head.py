"""Multi-head attention with PyTorch's long list of arguments."""

from __future__ import annotations

from plait import _C
from plait._arguments import expect
from plait._C import Tensor

__all__ = ["multi_head_attention_forward"]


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
    expect("multi_head_attention_forward", "query", query, Tensor)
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
