"""PyTorch's private helpers that libraries import to build their own layers and distributions."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import plait
from plait import Tensor
from plait.compat._additions import answer, at, provide
from plait.compat._layout import MOVED
from plait.nn import functional as F
from plait.nn.modules import module, transformer

provide("nn.modules.module._forward_unimplemented", module._not_implemented)
provide("nn.modules.transformer._get_clones", transformer._copies)
answer("optim.lr_scheduler._warn_get_lr_called_within_step", None)
at("nn.functional._none_or_dtype")(lambda input: None if input is None else input.dtype)
at("optim.optimizer._get_value")(lambda x: x.item() if isinstance(x, Tensor) else x)
at("distributions.kl._x_log_x")(lambda tensor: plait.xlogy(tensor, tensor))


@at("nn.modules.utils._reverse_repeat_tuple")
def _reversed_and_repeated(t: Sequence[int], n: int) -> tuple[int, ...]:
    return tuple(size for size in t[::-1] for _ in range(n))


@at("nn.functional._canonical_mask")
def _additive_mask(
    mask: Tensor | None,
    mask_name: str,
    other_type: object,
    other_name: str,
    target_type: plait.dtype,
    check_other: bool = True,
) -> Tensor | None:
    if mask is None or mask.is_floating_point():
        return mask
    if mask.dtype is not plait.bool:
        raise AssertionError(f"expected a {mask_name} of bools or floats, but got {mask.dtype}")
    return plait.zeros_like(mask, dtype=target_type).masked_fill_(mask, -plait.inf)


@at("nn.functional._in_projection_packed")
def _project(q: Tensor, k: Tensor, v: Tensor, w: Tensor, b: Tensor | None = None) -> list[Tensor]:
    biases = [None] * 3 if b is None else b.chunk(3)
    return [F.linear(*operands) for operands in zip((q, k, v), w.chunk(3), biases, strict=True)]


@at("optim.lr_scheduler._enable_get_lr_call")
@contextlib.contextmanager
def _within_step(scheduler: Any) -> Iterator[None]:
    scheduler._get_lr_called_within_step = True
    try:
        yield
    finally:
        scheduler._get_lr_called_within_step = False


@at("distributions.multivariate_normal._batch_mv")
def _times_vectors(bmat: Tensor, bvec: Tensor) -> Tensor:
    return (bmat @ bvec[..., None])[..., 0]


@at("distributions.multivariate_normal._batch_mahalanobis")
def _squared_distances(factor: Tensor, vectors: Tensor) -> Tensor:
    solved = plait.linalg.solve_triangular(factor, vectors[..., None], upper=False)
    return solved.square().sum((-2, -1))


@at("distributions.transforms._clipped_sigmoid")
def _open_sigmoid(x: Tensor) -> Tensor:
    limits = plait.finfo(x.dtype)
    return x.sigmoid().clamp(limits.tiny, 1 - limits.eps)


# Imported on first use, as few programs ask for it and it slows every start.
MOVED.setdefault("torch.hub", {})["tqdm"] = "tqdm:tqdm"
