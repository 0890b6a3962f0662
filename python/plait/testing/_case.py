"""An op with its inputs in one dtype, and the checks that `check_op` makes of it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from plait import _C
from plait._C import Tensor
from plait._compile import compile, trace
from plait.autograd import grad
from plait.autograd._gradcheck_base import _is_floating
from plait.autograd._jacobians import Jacobians, Limits, derivatives_of
from plait.autograd.grad_mode import no_grad
from plait.testing._comparison import describe_mismatch, to_array, widened
from plait.testing._layouts import Layout, row_major

_HALVES = (_C.float16, _C.bfloat16)
# A few roundings of each dtype; both relative, and absolute in units of a result's typical size.
_TOLERANCES = {_C.float16: 2e-3, _C.bfloat16: 1.6e-2, _C.float32: 1e-5, _C.float64: 1e-10}
# A gradient is several ops, each of which rounds.
_GRADIENT_FACTOR = 4

_Function = Callable[..., Any]


class _Mismatch(Exception):
    pass


def _leaves(result: Any) -> list[Any]:
    if isinstance(result, (tuple, list)):
        return [leaf for item in result for leaf in _leaves(item)]
    return [] if result is None else [result]


def _tensors(result: Any) -> list[Tensor]:
    return [x if isinstance(x, Tensor) else _C.tensor(np.array(x)) for x in _leaves(result)]


def _require(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise _Mismatch(f"expected {what} to be {expected}, but got {actual}")


def _require_close(what: str, actual: Tensor, expected: NDArray[Any], tolerance: float) -> None:
    _require(f"the shape of {what}", tuple(actual.shape), expected.shape)
    values = to_array(actual)
    if (values == expected).all():
        return
    finite = np.abs(widened(expected[np.isfinite(expected)]))
    scale = max(1.0, float(np.median(finite))) if finite.size else 1.0
    if mismatch := describe_mismatch(values, expected, tolerance, tolerance * scale, True):
        raise _Mismatch(f"{what} is wrong\n{mismatch}")


@contextmanager
def _checking(check: str, dtype: _C.dtype, variant: str = "") -> Iterator[None]:
    """Says where a failure happened, whether it is a mismatch or an exception of the op."""
    place = f"check_op: the {check} check failed for {dtype}" + (variant and f", {variant}")
    try:
        yield
    except _Mismatch as mismatch:
        raise AssertionError(f"{place}: {mismatch}") from None
    except Exception as error:
        raise AssertionError(f"{place}: {type(error).__name__}: {error}") from error


def _deferring_all(function: _Function, fullgraph: bool) -> _Function:
    """Compiled, but with no op too small to be deferred."""
    function = compile(function, fullgraph=fullgraph)

    def call(*inputs: Any) -> Any:
        outer = _C._begin_deferring_all()
        try:
            return function(*inputs)
        finally:
            _C._end_lazy(outer)

    return call


@dataclass
class _Outcome:
    results: list[Tensor]
    gradients: dict[int, Tensor]


@dataclass
class _Case:
    """An op and its inputs in one dtype. Each method named after a check makes that check."""

    op: _Function
    inputs: list[Any]
    dtype: _C.dtype
    variables: list[int]
    tolerance: float
    random: bool

    def __post_init__(self) -> None:
        self.positions = [i for i, x in enumerate(self.inputs) if isinstance(x, Tensor)]
        self.weights: dict[int, Tensor] = {}
        with _checking("values", self.dtype):
            self.plain = self.run(self.op, self.copies(), differentiate=False)
        if self.variables:
            with _checking("gradients", self.dtype):
                self.plain.gradients = self.run(self.op, self.copies()).gradients

    def copies(self, layout: Layout = row_major, at: Collection[int] | None = None) -> list[Any]:
        """Fresh inputs, of which those `at` some positions, or all, are in `layout`."""
        inputs = list(self.inputs)
        for i in self.positions:
            inputs[i] = (layout if at is None or i in at else row_major)(inputs[i])
        return inputs

    def call(self, function: _Function, *inputs: Any, **keywords: Any) -> Any:
        if self.random:
            _C.manual_seed(0)
        return function(*inputs, **keywords)

    def weight(self, position: int, result: Tensor) -> Tensor:
        """The gradient that a result is given; the same values in every floating dtype."""
        if position not in self.weights:
            rng = np.random.default_rng(position)
            values = rng.integers(-32, 33, tuple(result.shape)) / 16
            if result.is_complex():
                values = values + 1j * rng.integers(-32, 33, tuple(result.shape)) / 16
            self.weights[position] = _C.tensor(np.array(values), device=result.device)
        return self.weights[position].to(result.dtype)

    def run(
        self,
        function: _Function,
        inputs: list[Any],
        weight_layout: Layout = row_major,
        differentiate: bool = True,
    ) -> _Outcome:
        variables = self.variables if differentiate else []
        for i in variables:
            inputs[i] = inputs[i].detach().requires_grad_()
        results = _tensors(self.call(function, *inputs))
        live = {i: y for i, y in enumerate(results) if y.requires_grad}
        if not variables or not live:
            return _Outcome(results, {})
        gradients = grad(
            live.values(),
            [inputs[i] for i in variables],
            [weight_layout(self.weight(i, y)) for i, y in live.items()],
            materialize_grads=True,
        )
        return _Outcome(results, dict(zip(variables, gradients, strict=True)))

    def allowance(self, result: Tensor) -> float:
        if not _is_floating(result):
            return 0
        own = _TOLERANCES[result.dtype.to_real()]
        return self.tolerance * max(own, _TOLERANCES.get(self.dtype.to_real(), 0))

    def require_results(
        self, actual: list[Tensor], expected: list[Tensor], values: bool = True
    ) -> None:
        _require("the number of results", len(actual), len(expected))
        for i, (a, b) in enumerate(zip(actual, expected, strict=True)):
            _require(f"the dtype of result {i}", a.dtype, b.dtype)
            _require(f"the shape of result {i}", tuple(a.shape), tuple(b.shape))
            if values:
                _require_close(f"result {i}", a, to_array(b), self.allowance(a))

    def require_gradients(self, actual: _Outcome, expected: _Outcome) -> None:
        _require("the inputs with a gradient", list(actual.gradients), list(expected.gradients))
        for i, gradient in actual.gradients.items():
            what = f"the gradient of input {i}"
            _require(f"the dtype of {what}", gradient.dtype, self.inputs[i].dtype)
            allowance = _GRADIENT_FACTOR * self.allowance(gradient)
            _require_close(what, gradient, to_array(expected.gradients[i]), allowance)

    def require_plain(self, outcome: _Outcome, values: bool = True) -> None:
        self.require_results(outcome.results, self.plain.results, values)
        if values:
            self.require_gradients(outcome, self.plain)

    def require_unchanged(self, inputs: list[Any], positions: Collection[int]) -> None:
        for i in positions:
            _require_close(f"input {i} afterwards", inputs[i], to_array(self.inputs[i]), 0)

    def expect(self, reference: _Function, halves_as: type = np.float32) -> list[NDArray[Any]]:
        arrays = list(self.inputs)
        for i in self.positions:
            array = to_array(arrays[i])
            arrays[i] = array.astype(halves_as) if arrays[i].dtype in _HALVES else array
        return [np.asarray(leaf) for leaf in _leaves(reference(*arrays))]

    def values(self, expected: list[NDArray[Any]]) -> None:
        with _checking("values", self.dtype):
            results = self.plain.results
            _require("the number of results", len(results), len(expected))
            for i, (result, array) in enumerate(zip(results, expected, strict=True)):
                _require(f"the shape of result {i}", tuple(result.shape), array.shape)
                if not self.random:
                    # Rounded as the result is, which may overflow.
                    if result.dtype in _HALVES:
                        array = to_array(_C.tensor(array, device="cpu").to(result.dtype))
                    _require_close(f"result {i}", result, array, self.allowance(result))
        if self.random:
            with _checking("values", self.dtype, "with the same seed again"):
                self.require_plain(self.run(self.op, self.copies()))

    def dtypes(self, reference: _Function, expected: list[NDArray[Any]]) -> None:
        with _checking("dtypes", self.dtype):
            wanted = [getattr(_C, array.dtype.name) for array in expected]
            if self.dtype in _HALVES:
                # The reference saw float32. A result whose dtype follows the inputs' is a half.
                wider = self.expect(reference, np.float64)
                for i, (a, b) in enumerate(zip(expected, wider, strict=True)):
                    if a.dtype != b.dtype:
                        wanted[i] = self.dtype
            _require("the results' dtypes", [y.dtype for y in self.plain.results], wanted)

    def unchanged_inputs(self) -> None:
        with _checking("inputs", self.dtype):
            inputs = self.copies()
            self.run(self.op, inputs)
            self.require_unchanged(inputs, self.positions)

    def meta(self) -> None:
        with _checking("meta", self.dtype):
            results = _tensors(self.call(self.op, *self.copies(lambda x: x.to("meta"))))
            self.require_results(results, self.plain.results, values=False)
            for i, result in enumerate(results):
                _require(f"the device of result {i}", result.device.type, "meta")

    def gradients(self, order: int) -> None:
        if self.dtype.to_real() != _C.float64:
            with _checking("gradients", self.dtype, "against float64"):
                exact = self.run(self.op, self.widened())
                # Random draws depend on the dtype.
                if not self.random:
                    self.require_gradients(self.plain, exact)
            return
        for level in range(1, order + 1):
            with _checking("gradients", self.dtype, f"order {level}"):
                jacobians, outputs = self.derivatives(level)
                jacobians.compare(outputs, fast=True)

    def derivatives(self, order: int) -> tuple[Jacobians, list[int]]:
        """For float64."""
        inputs = self.copies()
        for i in self.variables:
            inputs[i].requires_grad_()
        limits = Limits(eps=1e-6, atol=1e-6 * self.tolerance, rtol=1e-5 * self.tolerance)
        return derivatives_of(lambda *xs: _tensors(self.call(self.op, *xs)), inputs, order, limits)

    def widened(self) -> list[Any]:
        def widen(x: Tensor) -> Tensor:
            if x.dtype.to_real() != self.dtype.to_real():
                return x.clone()
            return row_major(x).to(_C.complex128 if x.is_complex() else _C.float64)

        return self.copies(widen)

    def layouts(self, check: str, layouts: dict[str, Layout]) -> None:
        groups = {"every input": self.positions}
        if len(self.positions) > 1:
            groups["the first input"] = self.positions[:1]
            groups["all but the first input"] = self.positions[1:]
        # Like PyTorch, a random op may fill its result in the order of memory.
        values = not (self.random and check == "strides")
        for name, layout in layouts.items():
            for group, positions in groups.items():
                with _checking(check, self.dtype, f"{group} {name}"):
                    weight_layout = layout if positions is self.positions else row_major
                    outcome = self.run(self.op, self.copies(layout, positions), weight_layout)
                    self.require_plain(outcome, values)

    def broadcast_gradient(self) -> None:
        """`sum().backward()` sends a gradient whose strides are all zero."""
        with _checking("strides", self.dtype, "a broadcast output gradient"):
            broadcast = self.run(self.op, self.copies(), lambda g: g.new_ones(()).expand(g.shape))
            self.require_gradients(broadcast, self.run(self.op, self.copies(), _C.ones_like))

    def inplace(self, function: _Function, layouts: dict[str, Layout]) -> None:
        first, *others = self.positions
        target, result = self.inputs[first], self.plain.results[0]
        if result.numel() != target.numel():
            return
        if not _C.can_cast(result.dtype, target.dtype):
            with _checking("inplace", self.dtype):
                inputs = self.copies()
                try:
                    self.call(function, *inputs)
                except (RuntimeError, TypeError):
                    self.require_unchanged(inputs, self.positions)
                    return
                raise _Mismatch(f"expected an error, since the result is {result.dtype}")

        expected = [result.to(target.dtype)]
        for name, layout in {"row-major": row_major, **layouts}.items():
            with _checking("inplace", self.dtype, f"the destination {name}"):
                inputs = self.copies(layout, [first])
                if self.call(function, *inputs) is not inputs[first]:
                    raise _Mismatch("expected it to return its first input")
                values = not self.random or layout is row_major
                self.require_results([inputs[first]], expected, values)
                self.require_unchanged(inputs, others)

        def on_a_copy(*inputs: Any) -> Any:
            return function(*(x.clone() if i == first else x for i, x in enumerate(inputs)))

        if self.plain.gradients:
            with _checking("inplace", self.dtype, "its gradient"):
                self.require_gradients(self.run(on_a_copy, self.copies()), self.plain)

    def out(self, function: _Function, layouts: dict[str, Layout]) -> None:
        destinations: dict[str, Layout] = {"empty": lambda y: y.new_empty(0), **layouts}
        for name, layout in destinations.items():
            with _checking("out", self.dtype, f"the destination {name}"):
                out = [layout(_C.full_like(y, 1)) for y in self.plain.results]
                inputs = self.copies()
                returned = self.call(function, *inputs, out=tuple(out) if out[1:] else out[0])
                if list(map(id, _leaves(returned))) != list(map(id, out)):
                    raise _Mismatch("expected it to return `out`")
                self.require_results(out, self.plain.results, not self.random or name == "empty")
                self.require_unchanged(inputs, self.positions)

    def decomposition(self) -> None:
        with _checking("decomposition", self.dtype):
            outcome: Any = _C._call_decomposed(lambda: self.run(self.op, self.copies()))
            self.require_plain(outcome)

    def replayed(self, function: _Function, layout: Layout, fullgraph: bool) -> _Outcome:
        """The outcome of a deferred function's second call, by which its graph is fused."""
        compiled = _deferring_all(function, fullgraph)
        self.run(compiled, self.copies(layout))
        return self.run(compiled, self.copies(layout))

    def compiled(self, layouts: dict[str, Layout], fullgraph: bool) -> None:
        for name, layout in {"row-major": row_major, **layouts}.items():
            with _checking("compiled", self.dtype, f"every input {name}"):
                values = not self.random or layout is row_major
                self.require_plain(self.replayed(self.op, layout, fullgraph), values)

    def graphs(self, function: _Function, fullgraph: bool) -> dict[str, _Function]:
        """The function traced, as it is and decomposed; nothing if it needs values."""
        examples = self.copies()
        for i in self.variables:
            examples[i].requires_grad_()
        try:
            graph = trace(function, *examples)
        except (RuntimeError, TypeError) as error:
            if fullgraph or not str(error).startswith("trace: "):
                raise
            return {}
        return {"traced": graph, "decomposed": graph.decompose()}

    def decomposed_graph(self, fullgraph: bool) -> None:
        with _checking("decomposed graph", self.dtype):
            graphs = self.graphs(self.op, fullgraph)
        for name, graph in graphs.items():
            with _checking("decomposed graph", self.dtype, name):
                try:
                    outcome = self.run(graph, self.copies())
                except RuntimeError as error:
                    if fullgraph or not str(error).startswith("backward: cannot go through"):
                        raise
                    return
                self.require_plain(outcome)

    def inplace_in_graphs(self, function: _Function, fullgraph: bool) -> None:
        first, *others = self.positions
        target, result = self.inputs[first], self.plain.results[0]
        if result.numel() != target.numel() or not _C.can_cast(result.dtype, target.dtype):
            return
        with _checking("compiled", self.dtype, "in place"), no_grad():
            compiled = _deferring_all(function, fullgraph)
            self.call(compiled, *self.copies())
            for form in (compiled, *self.graphs(function, fullgraph).values()):
                inputs = self.copies()
                if self.call(form, *inputs) is not inputs[first]:
                    raise _Mismatch("expected it to return its first input")
                self.require_results([inputs[first]], [result.to(target.dtype)])
                self.require_unchanged(inputs, others)
