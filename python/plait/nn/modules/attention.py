"""Multi-head attention."""

from __future__ import annotations

import plait
from plait import _C, Tensor
from plait.nn import init
from plait.nn.modules._arguments import Device, DType, check_integers
from plait.nn.modules.linear import Linear
from plait.nn.modules.module import Module
from plait.nn.parameter import Parameter

__all__ = ["MultiheadAttention"]


class MultiheadAttention(Module):
    """Projects query, key and value, attends in each of `num_heads` heads, and projects back."""

    in_proj_weight: Parameter | None
    q_proj_weight: Parameter | None
    k_proj_weight: Parameter | None
    v_proj_weight: Parameter | None
    in_proj_bias: Parameter | None
    bias_k: Parameter | None
    bias_v: Parameter | None

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        self.embed_dim = embed_dim
        self.kdim = embed_dim if kdim is None else kdim
        self.vdim = embed_dim if vdim is None else vdim
        sizes = check_integers(
            self, embed_dim=embed_dim, num_heads=num_heads, kdim=self.kdim, vdim=self.vdim
        )
        shapes = _C._attention_shapes(
            sizes[0], sizes[1], sizes[2], sizes[3], bool(bias), bool(add_bias_kv)
        )
        self._qkv_same_embed_dim = self.kdim == self.vdim == embed_dim
        self.num_heads = num_heads
        self.head_dim = embed_dim // num_heads
        self.dropout = dropout
        self.batch_first = batch_first
        self.add_zero_attn = add_zero_attn
        for name, shape in shapes:
            values = None if shape is None else plait.empty(shape, device=device, dtype=dtype)
            self.register_parameter(name, None if values is None else Parameter(values))
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        tensors = self._plait_weights()
        for weight in (x for x in tensors[:4] if x is not None):
            init.xavier_uniform_(weight)
        for bias in (x for x in (self.in_proj_bias, self.out_proj.bias) if x is not None):
            init.constant_(bias, 0.0)
        for extra in (x for x in (self.bias_k, self.bias_v) if x is not None):
            init.xavier_normal_(extra)

    def _plait_weights(self) -> list[Tensor | None]:
        """The members of `MultiHeadWeights` in C++."""
        return [
            *(self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight),
            *(self.in_proj_bias, self.bias_k, self.bias_v),
            *(self.out_proj.weight, self.out_proj.bias),
        ]

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """Returns the output and, with `need_weights`, the attention weights.

        Without them it is faster, and its memory is linear in the lengths. A bool mask is true
        where a query may not see a key. `is_causal` promises that `attn_mask` is the causal mask.
        """
        return _C._multi_head_attention(
            query,
            key,
            value,
            self._plait_weights(),
            self.num_heads,
            self.batch_first,
            self.add_zero_attn,
            self.dropout if self.training else 0.0,
            key_padding_mask,
            attn_mask,
            is_causal,
            need_weights,
            average_attn_weights,
        )
