"""`FlopCounterMode`, which counts the arithmetic of products, convolutions and attention."""

import math
import types
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Self

import plait
from plait import Tensor, nn
from plait.compat._additions import at
from plait.nn.modules import module as modules

#: The multiplications of a call, from its result and its first two tensors, and those tensors.
_Rule = Callable[[Tensor, Tensor, Tensor], int]


def _product(result: Tensor, left: Tensor, right: Tensor) -> int:
    return result.numel() * left.shape[-1]


def _convolution(result: Tensor, image: Tensor, weight: Tensor) -> int:
    return result.numel() * math.prod(weight.shape[1:])


def _transposed(result: Tensor, image: Tensor, weight: Tensor) -> int:
    return _convolution(image, result, weight)


def _attention(result: Tensor, query: Tensor, key: Tensor) -> int:
    return (result.numel() + query.numel()) * key.shape[-2]


_RULES: dict[str, _Rule] = {
    **dict.fromkeys(("linear", "matmul", "__matmul__", "mm", "bmm", "addmm", "baddbmm"), _product),
    **{f"conv{rank}d": _convolution for rank in "123"},
    **{f"conv_transpose{rank}d": _transposed for rank in "123"},
    "scaled_dot_product_attention": _attention,
}


@at("utils.flop_counter.FlopCounterMode")
class _FlopCounterMode(plait.overrides.TorchFunctionMode):
    """Counts two operations for each multiplication, in all and for each module that is running."""

    def __init__(
        self,
        mods: object = None,
        depth: int = 2,
        display: bool = True,
        custom_mapping: object = None,
    ) -> None:
        if custom_mapping:
            raise NotImplementedError("FlopCounterMode: plait lacks PyTorch's ops to map")
        self.depth, self.display = depth, display
        self.flop_counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.mod_tracker = types.SimpleNamespace(parents={"Global"})
        self._names: dict[nn.Module, str] = {}
        self._hooks: list[plait.utils.hooks.RemovableHandle] = []

    def get_total_flops(self) -> int:
        return self.flop_counts["Global"].total()

    def get_flop_counts(self) -> dict[str, dict[str, int]]:
        return {name: dict(counts) for name, counts in self.flop_counts.items()}

    def get_table(self, depth: int | None = None) -> str:
        rows = self.flop_counts.items()
        shown = ((name, n.total()) for name, n in rows if name.count(".") < (depth or self.depth))
        return "\n".join(f"{name:<40} {count:>20,}" for name, count in sorted(shown))

    def __enter__(self) -> Self:
        self.flop_counts.clear()
        self._hooks = [
            modules.register_module_forward_pre_hook(self._enter_module),
            modules.register_module_forward_hook(self._leave_module, always_call=True),
        ]
        super().__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        while self._hooks:
            self._hooks.pop().remove()
        if self.display:
            print(self.get_table())

    def _enter_module(self, module: nn.Module, _: object) -> None:
        if module not in self._names:
            found = module.named_modules(prefix=type(module).__name__)
            self._names |= {child: name for name, child in found if child not in self._names}
        self.mod_tracker.parents.add(self._names[module])

    def _leave_module(self, module: nn.Module, *_: object) -> None:
        self.mod_tracker.parents.discard(self._names.get(module))

    def __torch_function__(
        self, func: Callable[..., Any], kinds: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name not in _RULES:
            return result
        tensors = [x for x in (*args, *(kwargs or {}).values()) if isinstance(x, Tensor)]
        operands = tensors[1:3] if name in ("addmm", "baddbmm") else tensors[:2]
        flops, places = 2 * _RULES[name](result, *operands), set(self.mod_tracker.parents)

        def count(times: int) -> None:
            for place in places if self._hooks else ():
                self.flop_counts[place][name] += times * flops

        count(1)
        if result.requires_grad:
            # Each operand's gradient takes as much again.
            gradients = sum(operand.requires_grad for operand in operands)
            result.register_hook(lambda _: count(gradients))
        return result
