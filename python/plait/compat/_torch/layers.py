"""Private and deprecated names of `nn` and `optim`."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import plait
from plait import Tensor, nn
from plait.compat._additions import answer, at, provide
from plait.nn.modules import _hooks, _state, transformer
from plait.nn.utils import _reparametrize
from plait.utils._pytree import tree_map_only

for _name in nn.init.__all__:
    if _name.endswith("_") and _name not in ("ones_", "zeros_", "trunc_normal_"):
        at(f"nn.init.{_name[:-1]}")(
            lambda *arguments, _name=_name, **options: getattr(nn.init, _name)(
                *arguments, **options
            )
        )
provide("nn.init._no_grad_fill_", nn.init.constant_)
provide("nn.init._no_grad_normal_", nn.init.normal_)
provide("nn.init._no_grad_uniform_", nn.init.uniform_)
provide("nn.init._no_grad_trunc_normal_", nn.init.trunc_normal_)
provide("nn.utils.clip_grad_norm", nn.utils.clip_grad_norm_)
provide("nn.modules.module._EXTRA_STATE_KEY_SUFFIX", _state.EXTRA_STATE)
at("nn.modules.module._IncompatibleKeys")(_state.IncompatibleKeys)
at("nn.modules.module._WrappedHook")(_hooks._WrappedHook)
provide("nn.modules.module._global_forward_hooks", _hooks.GLOBAL_HOOKS)
provide("nn.modules.module._global_forward_pre_hooks", _hooks.GLOBAL_PRE_HOOKS)
provide("nn.modules.transformer._get_activation_fn", transformer._activation)
provide("nn.utils.stateless.functional_call", plait.func.functional_call)
provide("functional.F", nn.functional)


@at("nn.modules.linear.NonDynamicallyQuantizableLinear")
class _Projection(nn.Linear):
    """The class of `MultiheadAttention.out_proj` in PyTorch's pickles."""


at("nn.utils.weight_norm.WeightNorm")(_reparametrize._WeightNorm)
at("nn.utils.spectral_norm.SpectralNorm")(_reparametrize._SpectralNorm)


@at("""
    nn.utils.spectral_norm.SpectralNormStateDictHook
    nn.utils.spectral_norm.SpectralNormLoadStateDictPreHook
""")
class _OldWeightsHook:
    """In PyTorch's pickles. There it converts weights from before 1.0, which plait refuses."""

    def __call__(self, *_arguments: object) -> None:
        pass


@at("nn.modules.module._addindent")
def _indent_later_lines(text: str, count: int) -> str:
    return text.replace("\n", "\n" + " " * count)


@at("nn.parallel.data_parallel.DataParallel nn.parallel.DataParallel nn.DataParallel")
class _DataParallel(nn.Module):
    """Runs the module on its one device, as PyTorch's does where there is only one."""

    def __init__(
        self,
        module: nn.Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        named = {*(device_ids or ()), *([] if output_device is None else [output_device])}
        if len(named) > 1 and plait.cuda.is_available():
            raise NotImplementedError(
                f"DataParallel: plait cannot split a batch over the devices {named} in one "
                "process; use DistributedDataParallel"
            )
        self.device_ids = list(named or [0]) if plait.cuda.is_available() else []
        self.module = module.cuda(self.device_ids[0]) if self.device_ids else module
        self.dim = dim

    def forward(self, *arguments: Any, **options: Any) -> Any:
        if self.device_ids:
            move = functools.partial(Tensor.cuda, device=self.device_ids[0])
            arguments, options = tree_map_only(Tensor, move, (arguments, options))
        return self.module(*arguments, **options)


@at("optim.optimizer._use_grad_for_differentiable")
def _without_grad(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def call(self: plait.optim.Optimizer, *arguments: Any, **options: Any) -> Any:
        with plait.set_grad_enabled(self.defaults.get("differentiable", False)):
            return step(self, *arguments, **options)

    return call


answer("optim.optimizer._default_to_fused_or_foreach", (False, False))
answer("optim.optimizer._get_capturable_supported_devices", [])
provide(
    "optim.optimizer.ParamsT optim.optimizer.params_t", Iterable[Tensor] | Iterable[dict[str, Any]]
)
provide("optim.optimizer.StateDict", dict[str, Any])
