"""Tables of vectors that are looked up by index."""

from __future__ import annotations

from typing import Any, TypeVar

import plait
from plait import _C, Tensor
from plait.nn import functional as F
from plait.nn import init
from plait.nn.modules._arguments import Device, DType, check_integers
from plait.nn.modules.module import Module
from plait.nn.parameter import Parameter

__all__ = ["Embedding", "EmbeddingBag"]

_TableT = TypeVar("_TableT", bound="_Table")


class _Table(Module):
    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        name = self._get_name()
        if padding_idx is not None:
            rows, index = check_integers(
                self, num_embeddings=num_embeddings, padding_idx=padding_idx
            )
            padding_idx = _C._padding_row(name, rows, index)
        self.num_embeddings = num_embeddings
        self.embedding_dim = embedding_dim
        self.padding_idx = padding_idx
        self.max_norm = max_norm
        self.norm_type = norm_type
        self.scale_grad_by_freq = scale_grad_by_freq
        self.sparse = sparse
        shape = [num_embeddings, embedding_dim]
        weight = plait.empty(shape, device=device, dtype=dtype) if _weight is None else _weight
        if list(weight.shape) != shape:
            raise ValueError(
                f"{name}: expected a weight of shape {shape}, but got {list(weight.shape)}"
            )
        self.weight = Parameter(weight, requires_grad=not _freeze)
        if _weight is None:
            self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws normal vectors, and zeroes the one at `padding_idx`."""
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def _fill_padding_idx_with_zero(self) -> None:
        if self.padding_idx is not None:
            self.weight.detach()[self.padding_idx].zero_()

    def _plait_describe(self, **defaults: object) -> str:
        changed = [name for name, default in defaults.items() if getattr(self, name) != default]
        options = [f"{name}={getattr(self, name)!r}" for name in changed]
        return ", ".join([str(self.num_embeddings), str(self.embedding_dim), *options])


def _around(cls: type[_TableT], embeddings: Tensor, **options: Any) -> _TableT:
    if embeddings.dim() != 2:
        raise ValueError(
            f"{cls.__name__}: expected a matrix, but got shape {list(embeddings.shape)}"
        )
    rows, columns = embeddings.shape
    return cls(num_embeddings=rows, embedding_dim=columns, _weight=embeddings, **options)


class Embedding(_Table):
    """Gives each index its row of `weight`. The row `padding_idx` gets no gradient.

    With `sparse`, the gradient is dense all the same, but knows its rows. Computing it, and a step
    of SparseAdam, SGD or Adagrad, then visits only those.
    """

    def forward(self, input: Tensor) -> Tensor:
        return F.embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.sparse,
        )

    def extra_repr(self) -> str:
        return self._plait_describe(
            padding_idx=None, max_norm=None, norm_type=2, scale_grad_by_freq=False, sparse=False
        )

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
    ) -> Embedding:
        """A layer whose weight shares the values of `embeddings`."""
        return _around(
            cls,
            embeddings,
            _freeze=freeze,
            padding_idx=padding_idx,
            max_norm=max_norm,
            norm_type=norm_type,
            scale_grad_by_freq=scale_grad_by_freq,
            sparse=sparse,
        )


class EmbeddingBag(_Table):
    """Gives each bag of indices the sum, mean or maximum of their rows of `weight`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        _weight: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(
            num_embeddings,
            embedding_dim,
            padding_idx,
            max_norm,
            norm_type,
            scale_grad_by_freq,
            sparse,
            _weight,
            device=device,
            dtype=dtype,
        )
        self.mode = mode
        self.include_last_offset = include_last_offset

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return F.embedding_bag(
            input,
            self.weight,
            offsets,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.mode,
            self.sparse,
            per_sample_weights,
            self.include_last_offset,
            self.padding_idx,
        )

    def extra_repr(self) -> str:
        return self._plait_describe(
            max_norm=None, norm_type=2, scale_grad_by_freq=False, mode=None, padding_idx=None
        )

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Tensor,
        freeze: bool = True,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> EmbeddingBag:
        """A layer whose weight shares the values of `embeddings`."""
        layer = _around(
            cls,
            embeddings,
            max_norm=max_norm,
            norm_type=norm_type,
            scale_grad_by_freq=scale_grad_by_freq,
            mode=mode,
            sparse=sparse,
            include_last_offset=include_last_offset,
            padding_idx=padding_idx,
        )
        layer.weight.requires_grad_(not freeze)
        return layer
