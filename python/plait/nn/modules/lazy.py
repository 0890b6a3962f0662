"""Layers that learn a size from their first input, and then become their ordinary kind."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import plait
from plait import _C, Tensor
from plait.nn.modules import batchnorm, conv, instancenorm
from plait.nn.modules._arguments import Device, DType, Sizes
from plait.nn.modules.linear import Linear
from plait.nn.modules.module import Module
from plait.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy

__all__ = [
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
    "LazyInstanceNorm1d",
    "LazyInstanceNorm2d",
    "LazyInstanceNorm3d",
    "LazyLinear",
]


class LazyModuleMixin(Module):
    """Calls `initialize_parameters` with the arguments of the module's first call.

    That must materialize every uninitialized parameter and buffer. The module's class then becomes
    `cls_to_become`, if there is one.
    """

    cls_to_become: ClassVar[type[Module] | None] = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._initialize_hook = self.register_forward_pre_hook(_on_first_call, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Subclasses define it."""
        raise NotImplementedError(f"{self._get_name()} does not define initialize_parameters")

    def has_uninitialized_params(self) -> bool:
        """Whether any of the module's own parameters and buffers has no shape yet."""
        return any(map(is_lazy, (*self._parameters.values(), *self._buffers.values())))


def _on_first_call(module: LazyModuleMixin, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    _C._interrupt_trace("gives a lazy layer its first input")
    module.initialize_parameters(*args, **kwargs)
    if module.has_uninitialized_params():
        raise RuntimeError(
            f"{module._get_name()}: expected initialize_parameters to materialize every parameter "
            "and buffer, but some are left"
        )
    module._initialize_hook.remove()
    del module._initialize_hook
    if module.cls_to_become is not None:
        module.__class__ = module.cls_to_become  # type: ignore[assignment]


class _LazyLayer(LazyModuleMixin):
    """A layer that is constructed with a size of 0, and then forgets the shapes of its tensors."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        vars(self)["_plait_is_constructed"] = False
        super().__init__(*args, **kwargs)
        del self._plait_is_constructed
        for name, parameter in self._parameters.items():
            if parameter is not None:
                self._parameters[name] = UninitializedParameter(
                    True, parameter.device, parameter.dtype
                )
        for name, buffer in self._buffers.items():
            if buffer is not None and buffer.dim() > 0:
                self._buffers[name] = UninitializedBuffer(False, buffer.device, buffer.dtype)

    def reset_parameters(self) -> None:
        """Does nothing until the layer has had its first input, or has been loaded."""
        # The constructors of the ordinary layers call this too, and must draw no numbers.
        if vars(self).get("_plait_is_constructed", True) and not self.has_uninitialized_params():
            super().reset_parameters()  # type: ignore[misc]

    def _plait_size(self, input: Tensor, dim: int, ranks: Sequence[int] | None = None) -> int:
        if input.dim() == 0 or (ranks is not None and input.dim() not in ranks):
            expected = " or ".join(map(str, sorted({*ranks}))) if ranks else "at least 1"
            raise RuntimeError(
                f"{self._get_name()}: expected an input of {expected} dimensions, but got shape "
                f"{list(input.shape)}"
            )
        return input.shape[dim]

    def _plait_materialize(self, shapes: Mapping[str, Sequence[int]]) -> None:
        """Gives these tensors their first values, except for those that have been loaded."""
        tensors = {name: tensor for name in shapes if (tensor := getattr(self, name)) is not None}
        for name, tensor in tensors.items():
            if not is_lazy(tensor) and list(tensor.shape) != list(shapes[name]):
                raise RuntimeError(
                    f"{self._get_name()}: expected an input that fits the loaded {name} of shape "
                    f"{list(tensor.shape)}, but got one that needs {list(shapes[name])}"
                )
        if not self.has_uninitialized_params():
            return
        with plait.no_grad():
            own = (*self.parameters(recurse=False), *self.buffers(recurse=False))
            loaded = [(tensor, tensor.clone()) for tensor in own if not is_lazy(tensor)]
            for name, tensor in tensors.items():
                if is_lazy(tensor):
                    tensor.materialize(shapes[name])
            self.reset_parameters()
            for tensor, values in loaded:
                tensor.copy_(values)


class LazyLinear(_LazyLayer, Linear):
    """A `Linear` that takes `in_features` from its first input."""

    cls_to_become = Linear

    def __init__(
        self, out_features: int, bias: bool = True, device: Device = None, dtype: DType = None
    ) -> None:
        super().__init__(0, out_features, bias, device, dtype)

    def initialize_parameters(self, input: Tensor) -> None:
        inputs, outputs = self._plait_size(input, -1), self.out_features
        self._plait_materialize({"weight": (outputs, inputs), "bias": (outputs,)})
        self.in_features = inputs


class _LazyConvNd(_LazyLayer, conv._ConvNd):
    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        count = self._plait_dimensions
        inputs, outputs = (
            self._plait_size(input, -count - 1, (count + 1, count + 2)),
            self.out_channels,
        )
        kernel = [int(size) for size in self.kernel_size]
        shape = _C._conv_weight_shape(
            self._get_name(), inputs, outputs, kernel, self.groups, self.transposed
        )
        self._plait_materialize({"weight": shape, "bias": (outputs,)})
        self.in_channels = inputs


class _LazyConv(_LazyConvNd):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        geometry = (kernel_size, stride, padding, dilation, groups)
        super().__init__(0, out_channels, *geometry, bias, padding_mode, device, dtype)


class _LazyConvTranspose(_LazyConvNd):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        geometry = (kernel_size, stride, padding, output_padding, groups)
        super().__init__(0, out_channels, *geometry, bias, dilation, padding_mode, device, dtype)


class _LazyNorm(_LazyLayer, batchnorm._NormBase):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Device = None,
        dtype: DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def initialize_parameters(self, input: Tensor) -> None:
        self._check_input_dim(input)
        # Only an instance norm takes a sample without its batch.
        is_batch_norm = isinstance(self, batchnorm._BatchNorm)
        features = input.shape[1 if is_batch_norm else -self._plait_ranks[0]]
        names = ("weight", "bias", "running_mean", "running_var")
        self._plait_materialize(dict.fromkeys(names, (features,)))
        self.num_features = features


class LazyConv1d(_LazyConv, conv.Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input."""

    cls_to_become = conv.Conv1d


class LazyConv2d(_LazyConv, conv.Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input."""

    cls_to_become = conv.Conv2d


class LazyConv3d(_LazyConv, conv.Conv3d):
    """A `Conv3d` that takes `in_channels` from its first input."""

    cls_to_become = conv.Conv3d


class LazyConvTranspose1d(_LazyConvTranspose, conv.ConvTranspose1d):
    """A `ConvTranspose1d` that takes `in_channels` from its first input."""

    cls_to_become = conv.ConvTranspose1d


class LazyConvTranspose2d(_LazyConvTranspose, conv.ConvTranspose2d):
    """A `ConvTranspose2d` that takes `in_channels` from its first input."""

    cls_to_become = conv.ConvTranspose2d


class LazyConvTranspose3d(_LazyConvTranspose, conv.ConvTranspose3d):
    """A `ConvTranspose3d` that takes `in_channels` from its first input."""

    cls_to_become = conv.ConvTranspose3d


class LazyBatchNorm1d(_LazyNorm, batchnorm.BatchNorm1d):
    """A `BatchNorm1d` that takes `num_features` from its first input."""

    cls_to_become = batchnorm.BatchNorm1d


class LazyBatchNorm2d(_LazyNorm, batchnorm.BatchNorm2d):
    """A `BatchNorm2d` that takes `num_features` from its first input."""

    cls_to_become = batchnorm.BatchNorm2d


class LazyBatchNorm3d(_LazyNorm, batchnorm.BatchNorm3d):
    """A `BatchNorm3d` that takes `num_features` from its first input."""

    cls_to_become = batchnorm.BatchNorm3d


class LazyInstanceNorm1d(_LazyNorm, instancenorm.InstanceNorm1d):
    """An `InstanceNorm1d` that takes `num_features` from its first input."""

    cls_to_become = instancenorm.InstanceNorm1d


class LazyInstanceNorm2d(_LazyNorm, instancenorm.InstanceNorm2d):
    """An `InstanceNorm2d` that takes `num_features` from its first input."""

    cls_to_become = instancenorm.InstanceNorm2d


class LazyInstanceNorm3d(_LazyNorm, instancenorm.InstanceNorm3d):
    """An `InstanceNorm3d` that takes `num_features` from its first input."""

    cls_to_become = instancenorm.InstanceNorm3d
