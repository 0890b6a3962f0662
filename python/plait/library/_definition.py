"""The object that stands for a custom op."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeVar

from plait import _C
from plait.library._call import Call, Rules
from plait.library._schema import signature_of
from plait.library._signature import Signature
from plait.overrides import handle_torch_function, has_torch_function

_Function = TypeVar("_Function", bound=Callable[..., Any])
DeviceTypes = str | Sequence[str] | None

# By "namespace::name". Defining an op again replaces it.
definitions: dict[str, CustomOpDef] = {}


def find(name: str) -> CustomOpDef:
    """Pickles name this function."""
    if name not in definitions:
        raise RuntimeError(f"library: no custom op '{name}' has been defined")
    return definitions[name]


class CustomOpDef:
    """What `custom_op` returns. Call it as you would the function."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        mutates_args: str | Iterable[str],
        schema: str | None = None,
    ) -> None:
        namespace, _, own = name.partition("::")
        if not (namespace.isidentifier() and own.isidentifier()):
            raise ValueError(f"custom_op: expected a name like 'namespace::name', but got {name!r}")
        declared = (
            signature_of(name, schema) if schema else inspect.signature(function, eval_str=True)
        )
        signature = Signature(name, declared, mutates_args)
        functools.update_wrapper(self, function, updated=())
        self.__name__ = own
        # Without results there is nothing for a fake to say.
        fake = (lambda *_, **__: None) if signature.returns_nothing else None
        self._rules = Rules(name, signature, {}, fake)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if has_torch_function(values := (*args, *kwargs.values())):
            return handle_torch_function(self, values, *args, **kwargs)
        args, keywords = self._rules.signature.bind(args, kwargs)
        return Call(self._rules, args, keywords).run(args)

    @property
    def default(self) -> Self:
        """The op itself, which has no other overload."""
        return self

    def __str__(self) -> str:
        return self._rules.name.replace("::", ".")

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._rules.name})>"

    def __reduce__(self) -> tuple[Any, ...]:
        return find, (self._rules.name,)

    def _register(self, **rules: Any) -> None:
        for role, function in rules.items():
            if not callable(function) and (role, function) != ("setup_context", None):
                raise TypeError(
                    f"{self._rules.name}: expected a function as its {role}, but got {function!r}"
                )
        self._replace(**rules)

    def _replace(self, **rules: Any) -> None:
        self._rules = dataclasses.replace(self._rules, **rules)

    def register_kernel(self, device_types: DeviceTypes, fn: Any = None, /) -> Any:
        """Gives the op a kernel for these device types, or with None for all others."""
        if fn is None:
            return functools.partial(self.register_kernel, device_types)
        if not callable(fn):
            raise TypeError(
                f"{self._rules.name}: expected a function as its kernel, but got {fn!r}"
            )
        listed: Any = device_types if isinstance(device_types, list | tuple) else [device_types]
        added = {kind and _C.device(kind).type: fn for kind in listed}
        self._replace(kernels=self._rules.kernels | added)
        return fn

    def register_fake(self, fn: _Function, /) -> _Function:
        """`fn` takes the op's arguments, on the meta device, and gives tensors like its results."""
        self._register(fake=fn)
        return fn

    def register_autograd(
        self, backward: Callable[..., Any], /, *, setup_context: Callable[..., Any] | None = None
    ) -> None:
        """`backward(ctx, *grads)` gives a gradient or None for each positional argument.

        `setup_context(ctx, inputs, output)` saves what that needs. It also gets
        `keyword_only_inputs` if the op has any.
        """
        if self._rules.signature.mutated:
            raise RuntimeError(
                f"{self._rules.name}: cannot register an autograd formula for an op that mutates "
                "its arguments"
            )
        self._register(backward=backward, setup_context=setup_context)

    def register_vmap(self, func: Any = None) -> Any:
        """`func(info, in_dims, *args, **kwargs)` gives `(output, out_dims)` for all samples."""
        if func is None:
            return self.register_vmap
        self._register(vmap=func)
        return func
