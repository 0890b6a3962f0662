"""The ops of one call of a model, for TensorBoard's graph view."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from tensorboard.compat.proto.graph_pb2 import GraphDef

import plait
from plait import Tensor
from plait.nn import Module
from plait.overrides import TorchFunctionMode, resolve_name
from plait.overrides._dispatch import DisableTorchFunction
from plait.utils._pytree import tree_leaves

# TensorBoard refuses graphs that claim to be of an older TensorFlow.
_PRODUCER = 22


def _tensors_in(value: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def _identity(module: Module) -> int:
    """The same for a compiled module and its original, which is the one that hooks are given."""
    return id(vars(module))


class _Recorder(TorchFunctionMode):
    """Gives each op a node, within the scopes of the modules that are running."""

    def __init__(self) -> None:
        super().__init__()
        self.graph = GraphDef(versions={"producer": _PRODUCER})
        self.scopes: list[str] = []
        self._uses: Counter[str] = Counter()
        # By id. The tensors are held so that no id is used twice.
        self._sources: dict[int, tuple[Tensor, str]] = {}

    def add(self, name: str, op: str, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> None:
        for tensor in inputs:
            if id(tensor) not in self._sources:
                self.add("/".join([*self.scopes, "constant"]), "Constant", [], [tensor])
        self._uses[name] += 1
        if self._uses[name] > 1:
            name += f"_{self._uses[name]}"
        node = self.graph.node.add(
            name=name, op=op, input=[self._sources[id(x)][1] for x in inputs]
        )
        for number, tensor in enumerate(results):
            sizes = [{"size": size} for size in tensor.shape]
            node.attr["_output_shapes"].list.shape.add(dim=sizes)
            self._sources[id(tensor)] = (tensor, f"{name}:{number}" if number else name)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        op = (resolve_name(func) or func.__name__).removesuffix(".__get__").rpartition(".")[2]
        if results := _tensors_in(args[0] if op == "__setitem__" else result):
            op = op.strip("_")
            with DisableTorchFunction():
                self.add("/".join([*self.scopes, op]), op, _tensors_in((args, kwargs)), results)
        return result


def graph_of(model: Module, inputs: Any) -> Any:
    """Runs the model once, in evaluation mode."""
    if not isinstance(model, Module):
        raise TypeError(f"add_graph: expected a Module, but got {type(model).__name__}")
    arguments = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    if inputs is None:
        arguments = ()
    recorder, scopes = _Recorder(), {_identity(model): model._get_name()}
    for tensor in _tensors_in(arguments):
        recorder.add("input/input", "Input", [], [tensor])

    def enter(module: Module, args: Any) -> None:
        outer_scopes.append(recorder.scopes)
        recorder.scopes = [scopes[_identity(module)]]

    def leave(module: Module, args: Any, result: Any) -> None:
        recorder.scopes = outer_scopes.pop()

    outer_scopes: list[list[str]] = []
    with contextlib.ExitStack() as undo:
        for module in model.modules():
            scope = scopes[_identity(module)]
            for name, child in module.named_children():
                scopes.setdefault(_identity(child), f"{scope}/{child._get_name()}[{name}]")
            for name, state in (*module._parameters.items(), *module._buffers.items()):
                if state is not None:
                    recorder.add(f"{scope}/{name}", "Variable", [], [state])
            undo.callback(setattr, module, "training", module.training)
            module.training = False
            undo.enter_context(module.register_forward_pre_hook(enter, prepend=True))
            undo.enter_context(module.register_forward_hook(leave))
        with plait.no_grad(), recorder:
            result = model(*arguments)
    for tensor in _tensors_in(result):
        recorder.add("output/output", "Output", [tensor], [])
    return recorder.graph
