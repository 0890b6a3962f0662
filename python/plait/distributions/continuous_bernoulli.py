"""The continuous Bernoulli distribution (Loaiza-Ganem and Cunningham, 2019)."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions._probs_or_logits import _ProbsOrLogits
from plait.distributions.exp_family import ExponentialFamily
from plait.distributions.utils import _open_uniform, _where_defined, broadcast_all, clamp_probs

__all__ = ["ContinuousBernoulli"]


# Within these logits of 0 the closed forms cancel, and power series stand in.
_FLAT = 0.3
_FLAT_CDF = 1e-3
#: The series of log(sinh(t / 2) / (t / 2)), by powers of t.
_SERIES = {2: 1 / 24, 4: -1 / 2880, 6: 1 / 181440, 8: -1 / 9676800, 10: 1 / 479001600}


def _series(t: Tensor, derivative: int) -> Tensor:
    terms = [t ** (n - derivative) * (c * math.perm(n, derivative)) for n, c in _SERIES.items()]
    return sum(terms[1:], terms[0])


class ContinuousBernoulli(_ProbsOrLogits, ExponentialFamily):
    """A distribution on [0, 1] whose density goes as exp(logits * x).

    For `probs` within `lims`, moments come from power series, as they do near 1/2 in any case.
    """

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.unit_interval
    has_rsample = True
    _mean_carrier_measure = 0
    _unbatched = ("_is_logits", "_lims")

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._keep(*broadcast_all(self._given(probs, logits)))
        self._lims = lims
        super().__init__(self._param.shape, validate_args=validate_args)
        if not self._is_logits:
            self._keep(clamp_probs(self._param))

    def _piecewise(self, t: Tensor, derivative: int, formula: Callable[[Tensor], Tensor]) -> Tensor:
        """A derivative of log(sinh(t / 2) / (t / 2)), whose closed form is `formula`."""
        probs = t.sigmoid()
        is_flat = (t.abs() < _FLAT) | ((probs > self._lims[0]) & (probs <= self._lims[1]))
        return _where_defined(
            ~is_flat, formula, t, 1, _series(plait.where(is_flat, t, 0), derivative)
        )

    @property
    def mean(self) -> Tensor:
        return 0.5 + self._piecewise(self.logits, 1, lambda t: 0.5 / (t / 2).tanh() - 1 / t)

    @property
    def variance(self) -> Tensor:
        def formula(t: Tensor) -> Tensor:
            return t**-2 - (-t.abs()).exp() / (-t.abs()).expm1().square()

        return self._piecewise(self.logits, 2, formula)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        uniform = _open_uniform(self._extended_shape(sample_shape), self._param)
        return self.icdf(uniform).to(self._param.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._checked(value) * self.logits - self._log_normalizer(self.logits)

    def cdf(self, value: Tensor) -> Tensor:
        x, t = self._checked(value).clamp(0, 1), self.logits
        series = x + t * x * (x - 1) * (0.5 + t * (2 * x - 1) / 12)

        def formula(t: Tensor) -> Tensor:
            return (t.relu() * (x - 1)).exp() * (-t.abs() * x).expm1() / (-t.abs()).expm1()

        return _where_defined(t.abs() > _FLAT_CDF, formula, t, 1, series)

    def icdf(self, value: Tensor) -> Tensor:
        u, t = value, self.logits
        series = u + t * u * (1 - u) * (0.5 + t * (1 - 2 * u) / 6)

        def formula(t: Tensor) -> Tensor:
            # Measured from the heavier end, so that nothing overflows.
            depth = (plait.where(t < 0, u, 1 - u) * (-t.abs()).expm1()).log1p() / -t.abs()
            return plait.where(t < 0, depth, 1 - depth).clamp(0, 1)

        return _where_defined(t.abs() > _FLAT_CDF, formula, t, 1, series)

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.logits) - self.logits * self.mean

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        def formula(t: Tensor) -> Tensor:
            return t.abs() / 2 + ((-t.abs()).expm1() / -t.abs()).log()

        return natural_params[0] / 2 + self._piecewise(natural_params[0], 0, formula)
