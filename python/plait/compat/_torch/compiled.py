"""`torch.compile`, which wraps a module, so that its state dict's keys start with `_orig_mod.`."""

import functools
from typing import Any

import plait
from plait import nn
from plait.compat._additions import at

_OWN = ("_orig_mod", "_plait_compiled", "forward")


@at("_dynamo.eval_frame.OptimizedModule _dynamo.OptimizedModule")
class _OptimizedModule(nn.Module):
    """Its other attributes are those of the module."""

    def __init__(self, module: nn.Module, options: dict[str, Any]) -> None:
        super().__init__()
        self._orig_mod = module
        # It shares the module's attributes, and is no further child.
        vars(self).update(_plait_compiled=plait.compile(module, **options), _plait_options=options)
        # Libraries read the signature of `forward`.
        vars(self)["forward"] = functools.wraps(module.forward)(
            functools.partial(self._plait_compiled)
        )

    @property
    def training(self) -> bool:
        return bool(self._orig_mod.training)

    @training.setter
    def training(self, mode: bool) -> None:
        self._orig_mod.training = mode

    def __getattr__(self, name: str) -> Any:
        if name == "_orig_mod" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._orig_mod, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _OWN or name in vars(self) or hasattr(type(self), name):
            super().__setattr__(name, value)
        else:
            setattr(self._orig_mod, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._orig_mod, self._plait_options)


@at("compile compiler.compile")
def _compile(model: Any = None, **options: Any) -> Any:
    """`plait.compile`, but a module comes back within another."""
    if model is None:
        return functools.partial(_compile, **options)
    if isinstance(model, nn.Module) and not options.get("disable"):
        return _OptimizedModule(model, options)
    return plait.compile(model, **options)
