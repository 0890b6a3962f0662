"""An optimizer whose state and step are shared out among ranks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import plait
from plait import _C, Tensor, _live
from plait.distributed import _groups
from plait.distributed._objects import broadcast_object_list, gather_object
from plait.distributed.algorithms.join import Joinable, JoinHook
from plait.nn.parallel._join import check_is_joined
from plait.optim import _hooks
from plait.optim.optimizer import ParamsT

__all__ = ["ZeroRedundancyOptimizer"]

_NAME = "ZeroRedundancyOptimizer"


def _of_optim(name: str) -> Any:
    """An attribute that is the wrapped optimizer's, which replaces it when it loads."""
    return property(
        lambda self: getattr(self.optim, name), lambda self, value: setattr(self.optim, name, value)
    )


class _StepHook(JoinHook):
    def __init__(self, optimizer: ZeroRedundancyOptimizer) -> None:
        self._optimizer = optimizer

    def main_hook(self) -> None:
        self._optimizer.step()


class ZeroRedundancyOptimizer(plait.optim.Optimizer, Joinable):
    """Gives each parameter to one rank, which keeps its state, updates it and sends it to all.

    The ranks must have equal gradients, as `DistributedDataParallel` gives them.

    Args:
        optimizer_class: Any that treats its parameters one by one, and skips those that have no
            gradient. It is made with `defaults`, as `self.optim`.
        parameters_as_bucket_view: A speed hint, which changes nothing.
        overlap_with_ddp: The backward pass sends each gradient only to its parameter's rank. Using
            a `.grad` before the step is then a collective, and the step zeroes the gradients.
    """

    # By this a `Join` knows that the state is each rank's own.
    _plait_shard = property(lambda self: self.optim)
    defaults = _of_optim("defaults")
    param_groups = _of_optim("param_groups")
    #: That of this rank's parameters.
    state = _of_optim("state")

    def __init__(
        self,
        params: ParamsT,
        optimizer_class: Callable[..., plait.optim.Optimizer],
        process_group: _groups.GroupLike = None,
        parameters_as_bucket_view: bool = False,
        overlap_with_ddp: bool = False,
        **defaults: Any,
    ) -> None:
        group = _groups.native(_NAME, process_group)
        self._plait_shards = _C._OptimizerShards(group, overlap_with_ddp)
        self.optim = optimizer_class(params, **defaults)
        if not isinstance(self.optim, plait.optim.Optimizer) or isinstance(
            self.optim, plait.optim.LBFGS
        ):
            raise TypeError(
                f"{_NAME}: expected an optimizer that treats its parameters one by one, but got "
                f"{type(self.optim).__name__}"
            )
        self.process_group = _groups.group.WORLD if process_group is None else process_group
        self.rank, self.world_size = group.rank(), group.size()
        self.parameters_as_bucket_view = parameters_as_bucket_view
        self._plait_consolidated: dict[Any, Any] | None = None
        self._plait_share_out()
        _live.note(self)

    def _plait_params(self) -> list[Tensor]:
        return [param for group in self.param_groups for param in group["params"]]

    def _plait_share_out(self) -> None:
        params = self._plait_params()
        self._plait_shards.add(params)
        # Some optimizers make their state at once.
        for param in params:
            if not self._plait_shards.owns(param):
                self.state.pop(param, None)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """All ranks must add the same. Earlier parameters stay with their ranks."""
        self.optim.add_param_group(param_group)
        self._plait_share_out()

    def step(self, closure: Callable[[], Any] | None = None, **kwargs: Any) -> Any:
        """A collective. `kwargs` go to the wrapped optimizer's `step`."""
        if self.world_size > 1:
            check_is_joined(self)
        loss = None
        if closure is not None:
            with plait.enable_grad():
                loss = closure()
        self._plait_consolidated = None
        self._plait_shards.step(lambda: self.optim.step(**kwargs), self._plait_share_options)
        return loss

    def _plait_share_options(self, working: list[int]) -> None:
        """A rank that is done no longer steps its scheduler."""
        options = [
            {name: value for name, value in group.items() if name != "params"}
            for group in self.param_groups
        ]
        broadcast_object_list(options, group=self.process_group, group_src=working[0])
        if self.rank not in working:
            for group, present in zip(self.param_groups, options, strict=True):
                group.update(present)

    def consolidate_state_dict(self, to: int = 0) -> None:
        """A collective, after which `state_dict` works on the group's rank `to`, until a step."""
        from plait.utils.data._loading.placing import map_tensors

        parts: list[Any] = [None] * self.world_size
        own = map_tensors(self.optim.state_dict()["state"], Tensor.cpu)
        gather_object(own, parts, group=self.process_group, group_dst=to)
        if self.rank == to:
            merged = {key: value for part in parts if part for key, value in part.items() if value}
            numbered = sorted(key for key in merged if isinstance(key, int))
            self._plait_consolidated = dict.fromkeys(numbered) | merged

    def state_dict(self) -> dict[str, Any]:
        """That of the plain optimizer, with nothing of the ranks in it."""
        _hooks.notify(self, "state_dict_pre")
        state_dict = self.optim.state_dict()
        if self._plait_consolidated is not None:
            state_dict["state"] = dict(self._plait_consolidated)
        elif self.world_size > 1:
            raise RuntimeError(
                f"{_NAME}: the state is not consolidated on this rank; first call "
                f"consolidate_state_dict(to={self.rank}) on every rank"
            )
        return _hooks.edited(self, "state_dict_post", state_dict)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Each rank is given the whole, and keeps its part."""
        state_dict = _hooks.edited(self, "load_pre", dict(state_dict))
        numbers = (number for group in state_dict["param_groups"] for number in group["params"])
        # The wrapped optimizer refuses groups of other sizes.
        pairs = zip(numbers, self._plait_params(), strict=False)
        others = {number for number, param in pairs if not self._plait_shards.owns(param)}
        own = {key: value for key, value in state_dict["state"].items() if key not in others}
        self.optim.load_state_dict({**state_dict, "state": own})
        self._plait_consolidated = None
        _hooks.notify(self, "load_post")

    def join_hook(self, **kwargs: Any) -> JoinHook:
        """A rank that is done goes on updating its parameters, as the others would."""
        return _StepHook(self)

    @property
    def join_device(self) -> _C.device:
        """That of the first parameter."""
        return self._plait_params()[0].device

    @property
    def join_process_group(self) -> _groups.GroupLike:
        """The optimizer's group."""
        return self.process_group

    def _plait_joined_parameters(self) -> list[Tensor]:
        return self._plait_params()

    def _plait_take_seat(self, seat: _C._JoinSeat | None, hook: JoinHook) -> None:
        if seat is not None:
            self._plait_shards.take_seat(seat)
