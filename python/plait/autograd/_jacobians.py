"""The numerics of `gradcheck`, which imports this on first use, since it needs NumPy."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _C
from plait._C import Tensor
from plait.autograd._engine import grad
from plait.autograd._gradcheck_base import (
    GradcheckError,
    _Function,
    _is_floating,
    _is_variable,
    _listed,
)
from plait.autograd.forward_ad import dual_level, make_dual, unpack_dual

_Array = NDArray[np.float64]


@dataclass(frozen=True)
class Limits:
    eps: float
    atol: float
    rtol: float
    nondet_tol: float = 0.0


def _parts(tensor: Tensor) -> Tensor:
    """A complex element counts as two real ones throughout."""
    return _C.view_as_real(tensor.detach()) if tensor.is_complex() else tensor.detach()


def _count(tensor: Tensor) -> int:
    return _parts(tensor).numel()


def _flat(tensor: Tensor) -> _Array:
    parts = _parts(tensor)
    return np.asarray(_C.empty(parts.shape, dtype=_C.float64).copy_(parts).numpy()).reshape(-1)


def _shaped_like(model: Tensor, values: _Array) -> Tensor:
    elements = values.view(np.complex128) if model.is_complex() else values
    return _C.tensor(elements.reshape(tuple(model.shape)), dtype=model.dtype, device=model.device)


def _one_hots(count: int) -> Iterator[_Array]:
    return (np.eye(1, count, i)[0] for i in range(count))


def _position(flat: int, tensor: Tensor) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(flat, tuple(_parts(tensor).shape))))


class Jacobians:
    """The derivatives of a function at one point, by backward passes and by differences."""

    def __init__(self, function: _Function, inputs: Sequence[Any], limits: Limits) -> None:
        self.function, self.inputs, self.limits = function, inputs, limits
        self.variables = [i for i, x in enumerate(inputs) if _is_variable(x)]
        self.outputs = _listed(function(*inputs))

    def backward(self, output: int, weights: _Array) -> dict[int, _Array]:
        """For each variable, `weights` times the Jacobian."""
        y, variables = self.outputs[output], [self.inputs[i] for i in self.variables]
        if not y.requires_grad:
            return {i: np.zeros(_count(self.inputs[i])) for i in self.variables}
        given = _shaped_like(y, weights)
        first, second = (
            [_flat(g) for g in grad(y, variables, given, retain_graph=True, materialize_grads=True)]
            for _ in range(2)
        )
        for i, a, b in zip(self.variables, first, second, strict=True):
            if np.any(np.abs(a - b) > self.limits.nondet_tol):
                raise GradcheckError(
                    f"Backward is not reentrant: two passes gave input {i} gradients that differ "
                    f"by more than nondet_tol={self.limits.nondet_tol}"
                )
        return dict(zip(self.variables, first, strict=True))

    def differences(self, variable: int, direction: _Array) -> dict[int, _Array]:
        """For each floating-point output, the Jacobian times `direction`."""
        # The input itself is moved, since the function may also reach it by another way, as a
        # module does its parameters. Writing through `data` leaves the graph valid.
        data = self.inputs[variable].data
        center, sides = _flat(data), []
        try:
            for step in (self.limits.eps, -self.limits.eps):
                data.copy_(_shaped_like(data, center + step * direction))
                outputs = _listed(self.function(*self.inputs))
                sides.append({j: _flat(y) for j, y in enumerate(outputs) if _is_floating(y)})
        finally:
            data.copy_(_shaped_like(data, center))
        above, below = sides
        with np.errstate(invalid="ignore"):
            # An output that stays at infinity, as a masked score does, has not moved.
            return {
                j: np.where(above[j] == below[j], 0, above[j] - below[j]) / (2 * self.limits.eps)
                for j in above
            }

    def disagree(self, analytical: Any, numerical: Any) -> Any:
        allowed = self.limits.atol + self.limits.rtol * np.abs(numerical)
        return ~(np.abs(analytical - numerical) <= allowed)

    def compare_elements(self, output: int, variable: int) -> None:
        x, y = self.inputs[variable], self.outputs[output]
        analytical = np.array([self.backward(output, e)[variable] for e in _one_hots(_count(y))])
        numerical = np.array([self.differences(variable, e)[output] for e in _one_hots(_count(x))])
        wrong = self.disagree(analytical, numerical.T)
        if wrong.any():
            errors = np.where(wrong, np.abs(analytical - numerical.T), -1)
            row, column = map(int, np.unravel_index(np.argmax(errors), errors.shape))
            raise GradcheckError(
                f"Jacobian mismatch for output {output} with respect to input {variable}: "
                f"{np.count_nonzero(wrong)} of {wrong.size} entries differ. For output element "
                f"{_position(row, y)} and input element {_position(column, x)}, backward gives "
                f"{analytical[row, column]:.8g} and finite differences {numerical[column, row]:.8g}"
            )

    def compare(self, outputs: Sequence[int], fast: bool) -> None:
        """With `fast`, only the pairs that disagree along random directions are looked into."""
        outputs = [j for j in outputs if _count(self.outputs[j])]
        rng = np.random.default_rng(0)
        weights = {j: rng.standard_normal(_count(self.outputs[j])) for j in outputs}
        products = {j: self.backward(j, weights[j]) for j in outputs}
        for i in self.variables:
            if not _count(self.inputs[i]):
                continue
            direction = rng.standard_normal(_count(self.inputs[i]))
            direction /= np.linalg.norm(direction)
            moved = self.differences(i, direction)
            for j in outputs:
                analytical, numerical = products[j][i] @ direction, weights[j] @ moved[j]
                if not fast or self.disagree(analytical, numerical):
                    self.compare_elements(j, i)

    def forward(self, directions: dict[int, _Array]) -> dict[int, _Array]:
        """For each floating-point output, the Jacobian times the variables' directions."""
        inputs = list(self.inputs)
        with dual_level():
            for i, direction in directions.items():
                inputs[i] = make_dual(inputs[i], _shaped_like(inputs[i], direction))
            outputs = _listed(self.function(*inputs))
            tangents = {j: unpack_dual(y).tangent for j, y in enumerate(outputs) if _is_floating(y)}
        return {
            j: np.zeros(_count(outputs[j])) if t is None else _flat(t) for j, t in tangents.items()
        }

    def compare_forward(self, outputs: Sequence[int]) -> None:
        """Along a random direction of each variable, and then of all at once."""
        rng = np.random.default_rng(0)
        directions = {i: rng.standard_normal(_count(self.inputs[i])) for i in self.variables}
        moved = {i: self.differences(i, direction) for i, direction in directions.items()}
        groups = [[i] for i in self.variables] + [self.variables] * (len(self.variables) > 1)
        for group in groups:
            tangents = self.forward({i: directions[i] for i in group})
            for j in outputs:
                numerical = np.sum([moved[i][j] for i in group], 0)
                if (wrong := np.flatnonzero(self.disagree(tangents[j], numerical))).size:
                    raise GradcheckError(
                        f"Jacobian computed with forward mode mismatch for output {j} with respect "
                        f"to inputs {group}: at {_position(wrong[0], self.outputs[j])}, jvp gives "
                        f"{tangents[j][wrong[0]]:.8g} and finite differences "
                        f"{numerical[wrong[0]]:.8g}"
                    )

    def compare_batched(self, outputs: Sequence[int]) -> None:
        """A backward pass under `vmap` against one for each row."""
        rng = np.random.default_rng(0)
        variables = [self.inputs[i] for i in self.variables]
        for j in (j for j in outputs if self.outputs[j].requires_grad):
            y = self.outputs[j]
            rows = rng.standard_normal((2, _count(y)))
            given = _C.stack([_shaped_like(y, row) for row in rows])
            batched = grad(y, variables, given, True, is_grads_batched=True, materialize_grads=True)
            for k, row in enumerate(rows):
                for (i, alone), found in zip(self.backward(j, row).items(), batched, strict=True):
                    if self.disagree(_flat(found[k]), alone).any():
                        raise GradcheckError(
                            f"For output {j} and input {i}, the batched gradient differs from the "
                            "gradient of each row"
                        )


def gradient_as_function(
    function: _Function, inputs: Sequence[Any], weights: Sequence[Any] | None, gaps: bool = False
) -> tuple[_Function, list[Any]]:
    """The backward pass as a function of the inputs and the outputs' gradients, and those."""
    count = len(inputs)
    outputs = _listed(function(*inputs))
    live = [j for j, y in enumerate(outputs) if _is_variable(y)]
    if weights is None:
        rng = np.random.default_rng(1)
        weights = [_shaped_like(outputs[j], rng.uniform(-1, 1, _count(outputs[j]))) for j in live]
        if gaps:
            weights = [_C.stack([w, w], -1).select(-1, 0).detach() for w in weights]
        weights = [w.requires_grad_() for w in weights]

    def gradient(*arguments: Any) -> Sequence[Tensor | None]:
        if not live:
            return []
        outputs = _listed(function(*arguments[:count]))
        variables = [x for x in arguments[:count] if _is_variable(x)]
        wanted = [outputs[j] for j in live]
        return grad(wanted, variables, arguments[count:], create_graph=True, allow_unused=True)

    return gradient, [*inputs, *weights]


def derivatives_of(
    function: _Function, inputs: Sequence[Any], order: int, limits: Limits
) -> tuple[Jacobians, list[int]]:
    """Those of one order, and the positions of the floating-point outputs."""
    for _ in range(order - 1):
        function, inputs = gradient_as_function(function, inputs, None)
    jacobians = Jacobians(function, inputs, limits)
    return jacobians, [j for j, y in enumerate(jacobians.outputs) if _is_floating(y)]
