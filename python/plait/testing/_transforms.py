"""The checks of an op under forward mode and under `vmap`."""

from collections.abc import Sequence
from typing import Any

from plait import _C
from plait._C import Tensor
from plait.autograd import grad
from plait.autograd._gradcheck_base import _is_floating
from plait.autograd.function import _NO_JVP
from plait.func import jvp, vjp, vmap
from plait.testing._case import (
    _GRADIENT_FACTOR,
    _Case,
    _checking,
    _Outcome,
    _require_close,
    _tensors,
)
from plait.testing._comparison import to_array

_SAMPLES = 3


def _replaced(inputs: list[Any], positions: Sequence[int], values: Sequence[Any]) -> list[Any]:
    given = dict(zip(positions, values, strict=True))
    return [given.get(i, x) for i, x in enumerate(inputs)]


def _tangents(case: _Case, inputs: list[Any]) -> list[Tensor]:
    def function(*variables: Tensor) -> list[Tensor]:
        results = _tensors(case.call(case.op, *_replaced(inputs, case.variables, variables)))
        return [y for y in results if _is_floating(y)]

    primals = tuple(inputs[i] for i in case.variables)
    # These positions are those of no result.
    directions = tuple(case.weight(1000 + i, inputs[i]) for i in case.variables)
    tangents: list[Tensor] = jvp(function, primals, directions)[1]
    return tangents


def check_jvp(case: _Case, order: int) -> None:
    """Against finite differences in float64, also of the gradient; and elsewhere against that."""
    try:
        _compare_tangents(case, order)
    except AssertionError as error:
        # A custom Function need not support forward mode.
        if str(error.__cause__) != _NO_JVP:
            raise


def _compare_tangents(case: _Case, order: int) -> None:
    if case.dtype.to_real() == _C.float64:
        for level in range(1, order + 1):
            with _checking("jvp", case.dtype, f"order {level}"):
                jacobians, outputs = case.derivatives(level)
                jacobians.compare_forward(outputs)
    elif not case.random and any(_is_floating(y) for y in case.plain.results):
        with _checking("jvp", case.dtype, "against float64"):
            pairs = zip(
                _tangents(case, case.copies()), _tangents(case, case.widened()), strict=True
            )
            for i, (tangent, exact) in enumerate(pairs):
                allowance = _GRADIENT_FACTOR * case.allowance(tangent)
                _require_close(f"tangent {i}", tangent, to_array(exact), allowance)


def _samples_of(case: _Case, position: int) -> list[Tensor]:
    """The input and rearrangements of it, where the op takes those and gives the same shapes."""
    original = case.inputs[position]
    samples = [original]
    for shift in range(1, _SAMPLES):
        other = original.roll(shift)
        if _is_floating(other):
            other = other * (1 - shift / 8)
        try:
            results = _tensors(case.call(case.op, *_replaced(case.copies(), [position], [other])))
        except (RuntimeError, ValueError, IndexError):
            results = []
        # Near a pole, two right ways to compute a result need not agree.
        is_usable = len(results) == len(case.plain.results) and all(
            y.shape == plain.shape and y.isfinite().sum() >= plain.isfinite().sum()
            for y, plain in zip(results, case.plain.results, strict=False)
        )
        samples.append(other if is_usable else original)
    return samples


class _Mapped:
    """The op under a `vmap` of some inputs, whose samples lie along `dim`."""

    def __init__(self, case: _Case, samples: dict[int, list[Tensor]], dim: int) -> None:
        self.case, self.positions, self.dim = case, list(samples), dim
        self.stacked = [_C.stack(column, dim) for column in samples.values()]
        self.alone = [
            case.run(case.op, self.inputs([column[k].clone() for column in samples.values()]))
            for k in range(_SAMPLES)
        ]
        self.live = [i for i, y in enumerate(self.alone[0].results) if y.requires_grad]

    def inputs(self, mapped: Sequence[Tensor]) -> list[Any]:
        return _replaced(self.case.copies(), self.positions, mapped)

    def run(self, function: Any, stacked: Sequence[Tensor], randomness: str = "same") -> Any:
        # The last argument is for an op without inputs.
        mapped = vmap(
            lambda *xs: function(xs[:-1]),
            self.dim,
            randomness=randomness if self.case.random else "error",
        )
        return self.case.call(mapped, *stacked, _C.zeros(_SAMPLES))

    def results(self, randomness: str) -> None:
        found = self.run(
            lambda xs: _tensors(self.case.op(*self.inputs(xs))), self.stacked, randomness
        )
        for k, alone in enumerate(self.alone):
            self.case.require_results([y[k] for y in found], alone.results, randomness == "same")

    def gradients_within(self) -> None:
        """Each sample's gradients, also of the inputs that the samples share."""
        case = self.case

        def gradients(mapped: Sequence[Tensor]) -> Any:
            inputs = self.inputs(mapped)

            def function(*variables: Tensor) -> list[Tensor]:
                results = _tensors(case.op(*_replaced(inputs, case.variables, variables)))
                return [results[i] for i in self.live]

            results, pull_back = vjp(function, *(inputs[i] for i in case.variables))
            return pull_back([case.weight(i, y) for i, y in zip(self.live, results, strict=True)])

        found = dict(zip(case.variables, self.run(gradients, self.stacked), strict=True))
        for k, alone in enumerate(self.alone):
            case.require_gradients(_Outcome([], {i: g[k] for i, g in found.items()}), alone)

    def gradients_outside(self) -> None:
        """Those of the mapped inputs, by a backward pass through the `vmap`."""
        case = self.case
        leaves = {i: x.detach() for i, x in zip(self.positions, self.stacked, strict=True)}
        wanted = {i: x.requires_grad_() for i, x in leaves.items() if i in case.variables}
        if not wanted:
            return
        results = self.run(lambda xs: _tensors(case.op(*self.inputs(xs))), list(leaves.values()))
        if not (live := [i for i in self.live if results[i].requires_grad]):
            return
        weights = [case.weight(i, results[i][0]).expand(results[i].shape) for i in live]
        found = grad(
            [results[i] for i in live], list(wanted.values()), weights, materialize_grads=True
        )
        for k, alone in enumerate(self.alone):
            case.require_gradients(
                _Outcome(
                    [], {i: g.select(self.dim, k) for i, g in zip(wanted, found, strict=True)}
                ),
                _Outcome([], {i: alone.gradients[i] for i in wanted}),
            )


def check_vmap(case: _Case, must_map: bool, thorough: bool) -> None:
    """Against a loop. With `thorough`, also with each input alone mapped, and with gradients."""
    with _checking("vmap", case.dtype):
        samples = {i: _samples_of(case, i) for i in case.positions}
    groups = {"every input": (case.positions, 0)}
    if thorough:
        groups |= {f"input {i} along its last dimension": ([i], -1) for i in case.positions}
    for name, (positions, dim) in groups.items():
        with _checking("vmap", case.dtype, name):
            try:
                mapped = _Mapped(case, {i: samples[i] for i in positions}, dim)
                mapped.results("same")
                if case.random:
                    mapped.results("different")
                if thorough and mapped.live:
                    mapped.gradients_within()
                    mapped.gradients_outside()
            except RuntimeError as error:
                if must_map or "stands for every sample of a vmap" not in str(error):
                    raise
