"""A wrapper that averages a model's gradients over ranks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import plait
from plait import _C
from plait.nn.modules.module import Module
from plait.nn.parallel._join import Join, Joinable, JoinHook
from plait.nn.parameter import is_lazy

if TYPE_CHECKING:
    from plait.distributed._groups import GroupLike

__all__ = ["DistributedDataParallel"]


def _is_only(name: plait.device | str | int, places: set[plait.device]) -> bool:
    """Whether it names the one accelerator among `places`."""
    if len(places) != 1 or (place := next(iter(places))).index is None:
        return False
    device = plait.device(place.type, name) if isinstance(name, int) else plait.device(name)
    return device.type == place.type and (
        place.index == (_C._current_device(device).index if device.index is None else device.index)
    )


class _Reducer:
    """What libraries call on PyTorch's reducer before a backward pass that they run themselves."""

    def __init__(self, wrapper: DistributedDataParallel) -> None:
        self._wrapper = wrapper

    def prepare_for_backward(self, outputs: Sequence[plait.Tensor]) -> None:
        """Takes up the module's present parameters. The pass itself finds the unused ones."""
        self._wrapper._plait_track()

    def _rebuild_buckets(self) -> bool:
        """Whether buckets were rebuilt now, which they never are, as each pass makes its own."""
        return False


class _AveragingHook(JoinHook):
    def __init__(self, reducer: _C._DataParallel, divides_by_all: bool) -> None:
        self.reducer, self.divides_by_all = reducer, divides_by_all

    def main_hook(self) -> None:
        self.reducer.stand_in()

    def post_hook(self, is_last_joiner: bool) -> None:
        self.reducer.adopt_last_model(is_last_joiner)


class DistributedDataParallel(Module, Joinable):
    """While it lives, each backward pass through the module averages its gradients over ranks.

    They travel in buckets while the pass goes on. A rank that has not used a parameter counts as
    zero, and one that no rank has used gets no gradient.

    Args:
        device_ids: The module's one accelerator, to which tensor arguments are then moved.
        broadcast_buffers: Each backward pass also gives every rank the buffers of the first.
        init_sync: Every rank starts from the parameters and buffers of the first.
        bucket_cap_mb: A bucket's size in MiB, by default 25.
        find_unused_parameters: Unused parameters are always allowed for.
        gradient_as_bucket_view, static_graph: Speed hints, which change nothing.
    """

    # Defaults for wrappers that were pickled without them.
    device_ids: list[plait.device | str | int] | None = None
    output_device: plait.device | str | int | None = None
    find_unused_parameters = False
    gradient_as_bucket_view = False
    static_graph = False
    #: Libraries save and restore it. A forward pass never communicates.
    require_forward_param_sync = True

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[plait.device | str | int] | None = None,
        output_device: plait.device | str | int | None = None,
        dim: int = 0,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: GroupLike = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        *,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        if any(map(is_lazy, (*module.parameters(), *module.buffers()))):
            raise RuntimeError(
                "DistributedDataParallel: expected a module that has had its first input, but got "
                "one with uninitialized parameters or buffers"
            )
        places = {parameter.device for parameter in module.parameters()}
        named = [*(device_ids or ()), *([] if output_device is None else [output_device])]
        if dim != 0 or len(device_ids or ()) > 1 or not all(_is_only(d, places) for d in named):
            raise ValueError(
                "DistributedDataParallel: expected dim=0, and no device_ids or output_device but "
                f"the module's accelerator; it is on {', '.join(sorted(map(str, places)))}, but "
                f"got {dim}, {device_ids} and {output_device}"
            )
        self.device_ids = list(device_ids) if device_ids else None
        self.output_device = output_device
        self.find_unused_parameters = find_unused_parameters
        self.gradient_as_bucket_view = gradient_as_bucket_view
        self.static_graph = static_graph
        self.module = module
        self.process_group = (
            plait.distributed.group.WORLD if process_group is None else process_group
        )
        self.broadcast_buffers = broadcast_buffers
        self.bucket_bytes_cap = int((25 if bucket_cap_mb is None else bucket_cap_mb) * 2**20)
        self._plait_connect(init_sync)

    def _plait_connect(self, init_sync: bool) -> None:
        self._plait_reducer = _C._DataParallel(
            list(self.module.parameters()),
            list(self.module.buffers()),
            plait.distributed._groups.native("DistributedDataParallel", self.process_group),
            self.bucket_bytes_cap,
            self.broadcast_buffers,
            init_sync,
        )

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if plait.is_grad_enabled():
            # The module may communicate too.
            self._plait_reducer.check_seat()
        if self.device_ids:
            from plait.utils.data._loading.placing import map_tensors

            device = next(self.module.parameters()).device
            args, kwargs = map_tensors((args, kwargs), lambda tensor: tensor.to(device))
        result = self.module(*args, **kwargs)
        # The module may have replaced some of them.
        self._plait_track()
        return result

    def _plait_track(self) -> None:
        self._plait_reducer.track(list(self.module.parameters()), list(self.module.buffers()))

    @property
    def reducer(self) -> _Reducer:
        """For libraries that prepare a backward pass themselves, as with manual optimization."""
        return _Reducer(self)

    def _get_ddp_logging_data(self) -> dict[str, Any]:
        """The settings, under PyTorch's names. Lightning reads them after training."""
        return {
            "module_name": type(self.module).__name__,
            "bucket_cap_bytes": self.bucket_bytes_cap,
            "broadcast_buffers": self.broadcast_buffers,
            "find_unused_parameters": self.find_unused_parameters,
            "gradient_as_bucket_view": self.gradient_as_bucket_view,
            "static_graph": self.static_graph,
        }

    @property
    def require_backward_grad_sync(self) -> bool:
        """While it is False, gradients only accumulate on each rank."""
        return self._plait_reducer.syncs()

    @require_backward_grad_sync.setter
    def require_backward_grad_sync(self, syncs: bool) -> None:
        self._plait_reducer.set_syncs(syncs)

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Backward passes within it accumulate gradients, for the next one outside to average."""
        before = self.require_backward_grad_sync
        self.require_backward_grad_sync = False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def join(
        self,
        divide_by_initial_world_size: bool = True,
        enable: bool = True,
        throw_on_early_termination: bool = False,
    ) -> Join:
        """A block around the training loop, in which ranks may take different numbers of steps.

        A rank that is done counts as zero in the average, or without
        `divide_by_initial_world_size` not at all. In the end all get the model of one of the last,
        and the state of its optimizers, schedulers and scalers.
        """
        return Join(
            [self],
            enable,
            throw_on_early_termination,
            divide_by_initial_world_size=divide_by_initial_world_size,
        )

    def join_hook(self, **kwargs: Any) -> JoinHook:
        """For `Join`, which passes on `divide_by_initial_world_size`."""
        divides_by_all = kwargs.get("divide_by_initial_world_size", True)
        return _AveragingHook(self._plait_reducer, divides_by_all)

    @property
    def join_device(self) -> plait.device:
        """That of the first parameter."""
        return next(self.module.parameters()).device

    @property
    def join_process_group(self) -> GroupLike:
        """The wrapper's group."""
        return self.process_group

    def _plait_joined_parameters(self) -> list[plait.Tensor]:
        return list(self.module.parameters())

    def _plait_take_seat(self, seat: _C._JoinSeat | None, hook: JoinHook) -> None:
        if seat is not None:
            self._plait_reducer.take_seat(seat, getattr(hook, "divides_by_all", True))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_plait_reducer"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._plait_connect(init_sync=False)
