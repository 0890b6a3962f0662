"""Constraints on a weight, as parametrizations."""

from __future__ import annotations

import functools
from typing import Any, TypeVar

import plait
from plait import Tensor
from plait.nn import functional as F
from plait.nn.modules.module import Module
from plait.nn.utils._reparametrize import as_matrix, slice_lengths
from plait.nn.utils.parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]

M = TypeVar("M", bound=Module)

_MAPS = ("matrix_exp", "cayley", "householder")
# Enough that the estimate is good before any training.
_FIRST_POWER_ITERATIONS = 15


def _weight_of(op: str, module: Module, name: str) -> Tensor:
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor):
        raise ValueError(f"{op}: expected a tensor '{name}', but {module._get_name()} has none")
    return weight.detach()


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, length: Tensor, direction: Tensor) -> Tensor:
        return direction * (length / slice_lengths(direction, self.dim))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return slice_lengths(weight, self.dim), weight


def _rename_older_keys(
    name: str, module: Module, state: dict[str, Any], prefix: str, *_: Any
) -> None:
    """Those of `nn.utils.weight_norm`."""
    for number, suffix in enumerate(("_g", "_v")):
        if (key := prefix + name + suffix) in state:
            state[f"{prefix}parametrizations.{name}.original{number}"] = state.pop(key)


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Learns the length of each slice along `dim` apart from its direction.

    With `dim` None or -1, the whole weight has one length.
    """
    _weight_of("weight_norm", module, name)
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module.register_load_state_dict_pre_hook(functools.partial(_rename_older_keys, name))
    return module


class _SpectralNorm(Module):
    _u: Tensor
    _v: Tensor

    def __init__(self, weight: Tensor, n_power_iterations: int, dim: int, eps: float) -> None:
        super().__init__()
        if not -weight.dim() <= dim < weight.dim():
            raise IndexError(
                f"spectral_norm: expected a dim in [{-weight.dim()}, {weight.dim()}), but got {dim}"
            )
        if n_power_iterations <= 0:
            raise ValueError(
                f"spectral_norm: expected positive n_power_iterations, but got {n_power_iterations}"
            )
        self.n_power_iterations = n_power_iterations
        self.dim = dim % weight.dim()
        self.eps = eps
        if weight.dim() > 1:
            matrix = as_matrix(weight, dim)
            for name, size in zip(("_u", "_v"), matrix.shape, strict=True):
                self.register_buffer(name, self._unit(weight.new_empty(size).normal_()))
            self._iterate(matrix, _FIRST_POWER_ITERATIONS)

    def _unit(self, vector: Tensor) -> Tensor:
        return F.normalize(vector, dim=0, eps=self.eps)

    @plait.no_grad()
    def _iterate(self, matrix: Tensor, count: int) -> None:
        for _ in range(count):
            self._u.copy_(self._unit(matrix.mv(self._v)))
            self._v.copy_(self._unit(matrix.mH.mv(self._u)))

    def forward(self, weight: Tensor) -> Tensor:
        if weight.dim() == 1:
            return self._unit(weight)
        matrix = as_matrix(weight, self.dim)
        self._iterate(matrix, self.n_power_iterations if self.training else 0)
        # Copies, since a GAN calls a layer again before its backward pass.
        return weight / self._u.conj().clone().dot(matrix.mv(self._v.clone()))

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divides a weight by its largest singular value. Each read in training improves the estimate.

    `dim` is that of the outputs: by default 0, or 1 in transposed convolutions.
    """
    weight = _weight_of("spectral_norm", module, name)
    if dim is None:
        dim = 1 if getattr(module, "transposed", False) and weight.dim() > 1 else 0
    return register_parametrization(
        module, name, _SpectralNorm(weight, n_power_iterations, dim, eps)
    )


def _diagonal_signs(matrix: Tensor) -> Tensor:
    """As a row, to scale columns with."""
    diagonal = matrix.detach().diagonal(dim1=-2, dim2=-1).real
    return (1 - 2 * (diagonal < 0).to(diagonal.dtype)).unsqueeze(-2)


class _Orthogonal(Module):
    """Lezcano-Casado's trivializations. A wide matrix is handled as its transpose."""

    base: Tensor | None

    def __init__(self, weight: Tensor, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        self.shape = weight.shape
        self.orthogonal_map = orthogonal_map
        self.use_trivialization = use_trivialization
        self.register_buffer("base", None)

    def _tall(self, matrix: Tensor) -> Tensor:
        """It is its own inverse."""
        return matrix.mT if self.shape[-2] < self.shape[-1] else matrix

    def forward(self, coordinates: Tensor) -> Tensor:
        lower = self._tall(coordinates).tril()
        rows, columns = lower.shape[-2:]
        if self.orthogonal_map == "householder":
            # Below the diagonal are the reflectors, and on it the signs of the columns.
            reflectors = lower.tril(-1)
            scales = 2 / (1 + reflectors.square().sum(-2))
            result = plait.linalg.householder_product(reflectors, scales) * _diagonal_signs(lower)
        else:
            square = F.pad(lower, (0, rows - columns))
            skew = square - square.mH
            if self.orthogonal_map == "cayley":
                identity = plait.eye(rows, dtype=skew.dtype, device=skew.device)
                result = plait.linalg.solve(
                    identity - skew / 2, (identity + skew / 2)[..., :columns]
                )
            else:
                result = plait.linalg.matrix_exp(skew)[..., :columns]
        return self._tall(result if self.base is None else self.base @ result)

    def right_inverse(self, weight: Tensor) -> Tensor:
        if weight.shape != self.shape:
            raise ValueError(
                f"orthogonal: expected a weight of shape {list(self.shape)}, but got "
                f"{list(weight.shape)}"
            )
        tall = self._tall(weight)
        rows, columns = tall.shape[-2:]
        identity = plait.eye(rows, columns, dtype=tall.dtype, device=tall.device).expand_as(tall)
        # With a positive diagonal in R, the Q of an orthogonal matrix is that matrix.
        if self.use_trivialization:
            q, r = plait.linalg.qr(tall, mode="complete")
            self.base = q * F.pad(_diagonal_signs(r), (0, rows - columns), value=1)
            # Every map turns these coordinates into the identity.
            return self._tall(-identity).contiguous()
        if self.orthogonal_map != "householder":
            raise NotImplementedError(
                f"orthogonal: assigning through {self.orthogonal_map} needs use_trivialization"
            )
        packed, scales = plait.geqrf(tall)
        # A scale of 0 stands for no reflection, which `forward` can only undo by a sign.
        signs = _diagonal_signs(packed) * (1 - 2 * (scales == 0).to(tall.dtype)).unsqueeze(-2)
        return self._tall(packed.tril(-1) + identity * signs).contiguous()


def orthogonal(
    module: M,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> M:
    """Keeps a matrix's columns orthonormal, or its rows if they are fewer. It may be a batch.

    `orthogonal_map` is "matrix_exp", the default for square and complex matrices, "householder",
    the default for the rest, or "cayley". With `use_trivialization`, the map's result turns a fixed
    square matrix, which takes memory and helps training.
    """
    weight = _weight_of("orthogonal", module, name)
    if weight.dim() < 2:
        raise ValueError(f"orthogonal: expected matrices, but got shape {list(weight.shape)}")
    if orthogonal_map is None:
        is_square = weight.shape[-2] == weight.shape[-1]
        orthogonal_map = "matrix_exp" if is_square or weight.is_complex() else "householder"
    if orthogonal_map not in _MAPS:
        raise ValueError(f"orthogonal: expected a map among {_MAPS}, but got {orthogonal_map!r}")
    if orthogonal_map == "householder" and weight.is_complex():
        raise ValueError(
            "orthogonal: expected a real weight for 'householder', but got a complex one"
        )
    parametrization = _Orthogonal(weight, orthogonal_map, use_trivialization)
    return register_parametrization(module, name, parametrization, unsafe=True)
