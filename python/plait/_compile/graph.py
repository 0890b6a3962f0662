"""`plait.trace`, and the static graphs that it makes."""

from __future__ import annotations

import gc
import inspect
import json
import os
import pickle
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, overload

from plait import _C
from plait._C import Tensor
from plait._compile import structure
from plait._compile.dynamic import DynamicDim, dynamic_dims
from plait._compile.structure import Spec, Unsupported
from plait._compile.surroundings import Surroundings
from plait.nn.modules.module import Module
from plait.optim.optimizer import _traced_states
from plait.overrides import is_tensor_like
from plait.overrides._dispatch import shown_as

_Path = str | os.PathLike[str]


class Graph:
    """What a function does to tensors of given shapes and dtypes; see `plait.trace`.

    It holds the function's weights, and sees changes to their values.
    """

    __module__ = "plait"

    def __init__(
        self, graph: _C._Graph, result: Spec | None = None, states: Sequence[tuple[Any, Any]] = ()
    ) -> None:
        if not isinstance(graph, _C._Graph):
            raise TypeError("Graph: use plait.trace or Graph.load to make one")
        self._graph = graph
        self._inputs = graph.input_names()
        # A graph that C++ traced has only names.
        self._form = json.loads(graph.structure() or "{}")
        self._result = result
        # The optimizers that it steps, each with the `state` that it had.
        self._states = states

    @property
    def input_names(self) -> list[str]:
        """The parameters' names; for tensors within containers, dotted paths."""
        return list(self._inputs)

    @property
    def output_names(self) -> list[str]:
        """The keys, fields or positions of the results; "output" for a single tensor."""
        return self._graph.output_names()

    @property
    def kernel_count(self) -> int:
        """How many kernels a run launches."""
        return self._graph.kernel_count()

    @property
    def planned_bytes(self) -> int:
        """The memory that a run needs beside its inputs and results."""
        return self._graph.planned_bytes()

    def __call__(
        self, /, *args: Any, outputs: str | int | Sequence[str | int] | None = None, **kwargs: Any
    ) -> Any:
        """Takes the function's arguments, of which those that hold no tensor may be left out.

        `outputs` chooses a result or a tuple of them, by name or position. Then only what they and
        the graph's writes need is computed.
        """
        inputs = self._bind(args, kwargs)
        if self._states and any(owner.state is not state for owner, state in self._states):
            raise RuntimeError(
                "graph: expected the optimizer state that was traced, but load_state_dict has "
                "replaced it; trace the step again"
            )
        if outputs is None:
            return self._rebuild(self._graph.run(inputs, []))
        if isinstance(outputs, str | int):
            return self._graph.run(inputs, [self._output_name(outputs)])[0]
        names = [self._output_name(output) for output in outputs]
        return tuple(self._graph.run(inputs, names)[: len(names)])

    def decompose(self) -> Graph:
        """A graph in which structured ops are replaced by primitives, in gradients too."""
        return Graph(self._graph.decompose(), self._result, self._states)

    def dot(self) -> str:
        """The graph in Graphviz's language."""
        return self._graph.dot()

    def save(self, path: _Path) -> None:
        """Writes the graph with its weights. A file already at `path` is replaced atomically."""
        self._graph.save(os.fsencode(path))

    @staticmethod
    def load(path: _Path) -> Graph:
        """Reads what `save` wrote, in Python or in C++."""
        return Graph(_C._Graph.load(os.fsencode(path)))

    def __repr__(self) -> str:
        return self._graph.text()

    def __reduce__(self) -> Any:
        raise TypeError("Graph: cannot be pickled or copied; use save and Graph.load")

    def _output_name(self, output: str | int) -> str:
        if isinstance(output, str):
            return output
        names = self.output_names
        if not -len(names) <= output < len(names):
            raise IndexError(f"graph: expected one of {len(names)} outputs, but got {output}")
        return names[output]

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        parameters = self._form.get("parameters", self._inputs)
        # The usual call, which has nothing to take apart.
        is_flat = not kwargs and len(args) == len(self._inputs) and parameters == self._inputs
        if is_flat and all(map(_is_ordinary_tensor, args)):
            return list(args)
        if len(args) > len(parameters):
            raise TypeError(f"graph: expected the arguments {parameters}, but got {len(args)}")
        named = dict(zip(parameters, args, strict=False))
        if twice := named.keys() & kwargs.keys():
            raise TypeError(f"graph: expected each argument once, but got {sorted(twice)} twice")
        tensors, constants = _by_path(named | kwargs, "graph")
        traced = self._form.get("constants", {})
        for path, text in constants.items():
            if path in self._inputs:
                raise TypeError(f"graph: expected a tensor as '{path}', but got {text}")
            if path not in traced:
                raise TypeError(f"graph: expected the arguments {parameters}, but got '{path}'")
            if traced[path] != text:
                raise ValueError(
                    f"graph: expected '{path}' to be {traced[path]} as when traced, but got {text}"
                )
        if tensors.keys() != set(self._inputs):
            raise TypeError(f"graph: expected the inputs {self._inputs}, but got {list(tensors)}")
        for path in set(_tiles_among(tensors)) - set(self._form.get("tiles", ())):
            if _C.is_grad_enabled():
                raise RuntimeError(
                    f"graph: expected '{path}' to be no tile of mesh.tile(), as when traced, since "
                    "a weight would get only a part of its gradient; use no_grad(), or trace a tile"
                )
        return [tensors[name] for name in self._inputs]

    def _rebuild(self, results: list[Tensor]) -> Any:
        if self._result is not None:
            return structure.rebuild(self._result, iter(results))
        if "result" in self._form:
            return _from_json(self._form["result"], iter(results))
        return results[0] if len(results) == 1 else tuple(results)


def _flatten(value: object, tensors: list[Tensor], op: str) -> Spec:
    try:
        return structure.flatten(value, tensors)
    except Unsupported as error:
        raise TypeError(f"{op}: the function {error}") from None


def _by_path(named: dict[str, Any], op: str) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors among the arguments, and the other values as text."""
    tensors: list[Tensor] = []
    paths, constants = [], {}
    for path, leaf in structure.leaves(_flatten(named, tensors, op)):
        if leaf[0] == structure.TENSOR:
            paths.append(path)
        elif leaf[0] == structure.VALUE:
            constants[path] = repr(leaf[-1].value)
        else:
            constants[path] = object.__repr__(leaf[-1].value)
    if len(set(paths)) < len(paths):
        raise ValueError(f"{op}: expected tensors with distinct dotted paths, but got {paths}")
    return dict(zip(paths, tensors, strict=True)), constants


def _is_ordinary_tensor(value: object) -> bool:
    return isinstance(value, Tensor) and not (_C._is_split(value) or _C._locality(value))


def _tiles_among(tensors: dict[str, Tensor]) -> list[str]:
    return [path for path, tensor in tensors.items() if _C._locality(tensor)]


def _to_json(spec: Spec) -> list[Any]:
    """A file keeps tuples, lists and dicts. Other containers become the nearest of those."""
    if spec[0] == structure.TENSOR:
        return ["tensor"]
    if spec[0] < structure.SEQUENCE:
        return ["value", _plain(spec[-1].value)]
    items = [_to_json(item) for item in spec[-1]]
    if spec[0] == structure.SEQUENCE:
        return ["list" if spec[1] is list else "tuple", items]
    return ["dict", items, [_plain(key) for key in spec[2]]]


def _plain(value: object) -> object:
    return value if value is None or type(value) in (bool, int, float, str) else str(value)


def _from_json(form: list[Any], tensors: Iterator[Tensor]) -> Any:
    if form[0] in ("tensor", "value"):
        return next(tensors) if form[0] == "tensor" else form[1]
    items = [_from_json(item, tensors) for item in form[1]]
    if form[0] == "dict":
        return dict(zip(form[2], items, strict=True))
    return items if form[0] == "list" else tuple(items)


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    """The names of the first `count` positional arguments."""
    try:
        signature = inspect.signature(
            function.forward if isinstance(function, Module) else function
        )
    except ValueError:
        signature = inspect.Signature()
    names, rest = [], "args"
    for parameter in signature.parameters.values():
        if parameter.kind == parameter.VAR_POSITIONAL:
            rest = parameter.name
        if parameter.kind > parameter.POSITIONAL_OR_KEYWORD:
            break
        names.append(parameter.name)
    return names[:count] + [f"{rest}{i}" for i in range(count - len(names))]


@overload
def trace(input: Tensor) -> Tensor: ...
@overload
def trace(
    function: Callable[..., Any],
    /,
    *examples: Any,
    dynamic_shapes: Any = None,
    **named_examples: Any,
) -> Graph: ...
def trace(*args: Any, **kwargs: Any) -> Tensor | Graph:
    """`trace(function, *examples)` builds the function's graph without running it.

    Only the examples' shapes, dtypes and `requires_grad` count, so they may lie on the meta device.
    No tensor changes. Errors about shapes and dtypes are raised here, as eager raises them, and
    reading a value is a RuntimeError.

    `dynamic_shapes` says which dimensions may change from run to run, such as
    `{"images": {0: "batch", 2: 8 * export.Dim("rows")}}`. The function is then called many times.

    `trace(matrix)` is the sum of the main diagonal.
    """
    if args and callable(args[0]):
        shapes = kwargs.pop("dynamic_shapes", None)
        return trace_function(
            args[0], args[1:], kwargs, lambda *given: dynamic_dims(shapes, *given)
        )
    if args and not is_tensor_like(args[0]):
        raise TypeError(f"trace: expected a function, a module or a matrix, but got {args[0]!r}")
    return _C.trace(*args, **kwargs)


shown_as[_C.trace] = trace


def trace_function(
    function: Callable[..., Any],
    examples: tuple[Any, ...],
    named_examples: dict[str, Any],
    find_dynamic: Callable[[Spec, dict[str, tuple[int, ...]]], Iterable[DynamicDim]],
) -> Graph:
    """`find_dynamic` is given the arguments by name, and the shapes of their tensors."""
    parameters = _parameter_names(function, len(examples))
    arguments = dict(zip(parameters, examples, strict=True)) | named_examples
    inputs, constants = _by_path(arguments, "trace")
    shapes = {path: tuple(tensor.shape) for path, tensor in inputs.items()}
    dynamic = list(find_dynamic(_flatten(arguments, [], "trace"), shapes))
    if _C._has_override(tuple(inputs.values())):
        raise RuntimeError(
            "trace: a graph cannot follow a TorchFunctionMode, or an example's __torch_function__; "
            "pass example.as_subclass(Tensor)"
        )
    surroundings = Surroundings(function, [*examples, *named_examples.values()])
    on_meta = any(tensor.is_meta for _, tensor in surroundings.tensors)
    call = _Call(function, _flatten((examples, named_examples), [], "trace"), surroundings)
    device = _C.device("meta" if on_meta else "cpu")
    traced = _C._capture(call, list(inputs.values()), device, surroundings.tensors)
    result = call.results[0]
    leaves = structure.leaves(result)
    outputs = [path or "output" for path, leaf in leaves if leaf[0] == structure.TENSOR]
    form = {"parameters": parameters, "constants": constants, "result": _to_json(result)}
    if tiles := _tiles_among(inputs):
        form["tiles"] = tiles
    graph = _C._Graph(traced, list(inputs), outputs, json.dumps(form))
    graph = graph.with_dynamic(call, list(inputs.values()), device, surroundings.tensors, dynamic)
    if any(other != result for other in call.results):
        raise RuntimeError(
            "trace: the function returns a Python value or container that depends on a dynamic "
            "size, which a graph cannot follow"
        )
    return Graph(graph, result, call.states)


def _random_states() -> tuple[object, object]:
    """Those of Python's and NumPy's global generators."""
    numpy_random = sys.modules.get("numpy.random")
    return random.getstate(), numpy_random and pickle.dumps(numpy_random.get_state())


class _Call:
    """The function as one from a list of tensors to another."""

    def __init__(self, function: Callable[..., Any], given: Spec, held: Surroundings) -> None:
        self._function, self._given, self._held = function, given, held
        self.results: list[Spec] = []
        self.states: list[tuple[Any, Any]] = []

    def __call__(self, stand_ins: list[Tensor]) -> list[Tensor]:
        args, kwargs = structure.rebuild(self._given, iter(stand_ins))
        returned: list[Tensor] = []
        # Those of the first call stand for all.
        token = _traced_states.set([] if self.results else self.states)
        random_states = _random_states()
        try:
            with self._held.kept_whole():
                result = _flatten(self._function(*args, **kwargs), returned, "trace")
        finally:
            _traced_states.reset(token)
        self.results.append(result)
        if random_states[0] != random.getstate() or random_states[1] not in (
            None,
            _random_states()[1],
        ):
            raise RuntimeError(
                "trace: the function draws random numbers from Python or NumPy, which a graph "
                "would repeat in every run; draw them with plait"
            )
        for _, leaf in structure.leaves(result):
            if leaf[0] == structure.OBJECT:
                raise RuntimeError(
                    f"trace: the function returns an object of type {leaf[1].__name__}"
                )
        # A tensor that only a cycle holds would be taken for state that the function keeps.
        gc.collect(1)
        return returned
