"""Running averages of a model's weights."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import plait
from plait import Tensor
from plait.nn import Module
from plait.nn.modules.batchnorm import _BatchNorm
from plait.optim.lr_scheduler._base import NativeScheduler
from plait.optim.optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

# Both take the averages, the model's values, and the number of models averaged so far.
_Average = Callable[[Tensor, Tensor, Tensor], Tensor]
_MultiAverage = Callable[[Sequence[Tensor], Sequence[Tensor], Tensor], None]


def _check_decay(decay: float) -> None:
    if not 0 <= decay <= 1:
        raise ValueError(f"swa_utils: expected a decay in [0, 1], but got {decay}")


def get_ema_avg_fn(decay: float = 0.999) -> _Average:
    """An `avg_fn` that gives the exponential moving average."""
    _check_decay(decay)

    @plait.no_grad()
    def update(average: Tensor, value: Tensor, _count: Tensor) -> Tensor:
        return decay * average + (1 - decay) * value

    return update


def get_ema_multi_avg_fn(decay: float = 0.999) -> _MultiAverage:
    """A `multi_avg_fn` that keeps the exponential moving average in place."""
    blend = get_ema_avg_fn(decay)

    @plait.no_grad()
    def update(averages: Sequence[Tensor], values: Sequence[Tensor], count: Tensor) -> None:
        for average, value in zip(averages, values, strict=True):
            if average.is_floating_point():
                average.lerp_(value, 1 - decay)
            else:
                average.copy_(blend(average, value, count))

    return update


@plait.no_grad()
def _equal_average(average: Tensor, value: Tensor, count: Tensor) -> Tensor:
    return average + (value - average) / (count + 1)


@plait.no_grad()
def _equal_averages(averages: Sequence[Tensor], values: Sequence[Tensor], count: Tensor) -> None:
    for average, value in zip(averages, values, strict=True):
        average.copy_(_equal_average(average, value, count))


def get_swa_avg_fn() -> _Average:
    """An `avg_fn` in which all models count equally."""
    return _equal_average


def get_swa_multi_avg_fn() -> _MultiAverage:
    """A `multi_avg_fn` in which all models count equally."""
    return _equal_averages


class SWALR(NativeScheduler):
    """Moves the rate to `swa_lr` in `anneal_epochs` epochs and holds it there.

    `anneal_strategy` is "cos" or "linear".
    """

    _plait_schedule = "SWALR"
    anneal_epochs: int

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        self._plait_start(
            optimizer,
            last_epoch,
            swa_lr=swa_lr,
            anneal_epochs=anneal_epochs,
            anneal_strategy=anneal_strategy,
        )
        super().__init__(optimizer, last_epoch)


class AveragedModel(Module):
    """A copy of `model` whose parameters average those given to `update_parameters`.

    All count equally unless `avg_fn` or `multi_avg_fn` is given. Buffers are averaged too if
    `use_buffers` is set, and copied otherwise.
    """

    n_averaged: Tensor

    def __init__(
        self,
        model: Module,
        device: plait.device | str | None = None,
        avg_fn: _Average | None = None,
        multi_avg_fn: _MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("AveragedModel: expected avg_fn or multi_avg_fn, but got both")
        self.module = copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", plait.tensor(0, device=device))
        self.avg_fn = avg_fn
        self.multi_avg_fn = multi_avg_fn
        self.use_buffers = use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @plait.no_grad()
    def update_parameters(self, model: Module) -> None:
        """Takes the present values of `model` into the average."""
        averaged = _pairs(self.module.parameters(), model.parameters())
        copied = _pairs(self.module.buffers(), model.buffers())
        if self.use_buffers:
            averaged, copied = averaged + copied, []
        if self.n_averaged == 0:
            copied += averaged
        elif self.multi_avg_fn is not None:
            # Functions written for PyTorch expect one dtype in each call.
            for dtype in dict.fromkeys(own.dtype for own, _ in averaged):
                group = [pair for pair in averaged if pair[0].dtype is dtype]
                self.multi_avg_fn([a for a, _ in group], [b for _, b in group], self.n_averaged)
        else:
            for own, value in averaged:
                own.copy_((self.avg_fn or _equal_average)(own, value, self.n_averaged))
        for own, value in copied:
            own.copy_(value)
        self.n_averaged += 1


def _pairs(own: Iterable[Tensor], given: Iterable[Tensor]) -> list[tuple[Tensor, Tensor]]:
    return [(a.detach(), b.detach().to(a.device)) for a, b in zip(own, given, strict=True)]


@plait.no_grad()
def update_bn(
    loader: Iterable[Any], model: Module, device: plait.device | str | None = None
) -> None:
    """Recomputes the batch norms' statistics in one pass over inputs, or tuples led by them."""
    momenta = {norm: norm.momentum for norm in model.modules() if isinstance(norm, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    model.train()
    try:
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        for batch in loader:
            inputs = batch[0] if isinstance(batch, (list, tuple)) else batch
            model(inputs if device is None else inputs.to(device))
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        model.train(was_training)
