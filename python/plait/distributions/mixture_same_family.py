"""Mixtures whose components are of one family."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import plait
from plait._C import Tensor
from plait.distributions import constraints
from plait.distributions.categorical import Categorical
from plait.distributions.distribution import Distribution

__all__ = ["MixtureSameFamily"]


class MixtureSameFamily(Distribution):
    """`mixture_distribution` picks a component from the last batch dimension of the other."""

    arg_constraints: Any = {}
    _batched = ("_component_distribution",)
    _unbatched = ("_mixture_distribution",)

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        weights, components = mixture_distribution, component_distribution
        if not isinstance(weights, Categorical) or not isinstance(components, Distribution):
            raise ValueError(
                "MixtureSameFamily: expected a Categorical and a Distribution, but got "
                f"{type(weights).__name__} and {type(components).__name__}"
            )
        ours, theirs = weights.param_shape, components.batch_shape
        sizes = zip(reversed(ours), reversed(theirs), strict=False)
        if ours[-1:] != theirs[-1:] or any(1 != a != b != 1 for a, b in sizes):
            raise ValueError(
                f"MixtureSameFamily: expected components whose batch shape suits weights of shape "
                f"{tuple(ours)}, but got {tuple(theirs)}"
            )
        shape = plait.broadcast_shapes(ours, theirs)
        self._mixture_distribution = weights
        self._component_distribution = components if shape == theirs else components.expand(shape)
        super().__init__(shape[:-1], components.event_shape, validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: Self | None = None) -> Self:
        new = super().expand(batch_shape, _instance)
        new._mixture_distribution = self._mixture_distribution.expand(batch_shape)
        return new

    @property
    def mixture_distribution(self) -> Categorical:
        return self._mixture_distribution

    @property
    def component_distribution(self) -> Distribution:
        return self._component_distribution

    @constraints.dependent_property
    def support(self) -> Any:
        return constraints.MixtureSameFamilyConstraint(self._component_distribution.support)

    @property
    def _component_dim(self) -> int:
        return -1 - len(self._event_shape)

    def _average(self, values: Tensor) -> Tensor:
        weights = self._mixture_distribution.probs
        weights = weights.reshape(*weights.shape, *(1,) * len(self._event_shape))
        return (weights * values).sum(self._component_dim)

    @property
    def mean(self) -> Tensor:
        return self._average(self._component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        components = self._component_distribution
        gaps = components.mean - self.mean.unsqueeze(self._component_dim)
        return self._average(components.variance + gaps.square())

    def cdf(self, value: Tensor) -> Tensor:
        return self._average(self._component_distribution.cdf(value.unsqueeze(self._component_dim)))

    def log_prob(self, value: Tensor) -> Tensor:
        each = self._component_distribution.log_prob(
            self._checked(value).unsqueeze(self._component_dim)
        )
        return (each + self._mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        weights, dim = self._mixture_distribution, self._component_dim
        with plait.no_grad():
            # Batch members that share their weights still choose on their own.
            if weights.batch_shape != self._batch_shape:
                weights = weights.expand(self._batch_shape)
            choices = weights.sample(sample_shape)
            choices = choices.reshape(*choices.shape, *(1,) * -dim)
            return (
                self._component_distribution.sample(sample_shape)
                .take_along_dim(choices, dim)
                .squeeze(dim)
            )

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self._mixture_distribution}, {self._component_distribution})"
        )
