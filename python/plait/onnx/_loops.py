"""Pointwise programs and reductions as ONNX nodes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from plait import _C
from plait.onnx import _nan
from plait.onnx._builder import Builder, Ref, Shape, Value
from plait.onnx._sizes import Unsupported

_SAME = ["neg", "abs", "sqrt", "exp", "log", "sin", "cos", "tanh", "erf"]
_SAME += ["add", "sub", "mul", "div", "pow"]
_ROUNDINGS = ("floor", "ceil", "round", "trunc")
_COMPARISONS = {"less": "Less", "less_equal": "LessOrEqual", "equal": "Equal"}
_REDUCERS = (None, "ReduceSum", "ReduceProd", "ReduceMin", "ReduceMax")


class _Formulas:
    """Each public method is an instruction. Truths stay bool until arithmetic needs them."""

    def __init__(self, builder: Builder, compute: _C.dtype) -> None:
        self._builder = builder
        self._compute = compute

    def apply(self, name: str, arguments: list[Value]) -> Value:
        if name in _SAME:
            return self._op(name.title(), *arguments)
        if name in ("min", "max"):
            return self._extreme(name.title(), *map(self._number, arguments))
        if name in _ROUNDINGS and not self._compute.is_floating_point:
            return arguments[0]
        if name in _ROUNDINGS[:3]:
            return self._op(name.title(), *arguments)
        if name in _COMPARISONS:
            return self._op(_COMPARISONS[name], *arguments, dtype=_C.bool)
        if name in ("and", "or", "xor"):
            if self._compute.is_floating_point or {x.dtype for x in arguments} == {_C.bool}:
                return self._builder.add(name.title(), *map(self._truth, arguments))
            return self._op(f"Bitwise{name.title()}", *arguments)
        formula: Callable[..., Value] | None = getattr(self, name, None)
        if formula is None:
            raise Unsupported(f"the function {name}")
        return formula(*arguments)

    def _number(self, x: Value | float) -> Value:
        if isinstance(x, Value):
            return self._builder.cast(x, self._compute)
        return self._builder.constant(x, self._compute)

    def _truth(self, x: Value) -> Value:
        return self._builder.cast(x, _C.bool)

    def _op(self, op: str, *arguments: Value | float, **options: Any) -> Value:
        return self._builder.add(op, *map(self._number, arguments), **options)

    def _is_negative(self, x: Value) -> Value:
        """True for -0.0 too."""
        if self._compute.is_floating_point:
            x = self._op("Add", x, self._op("Div", 1, x))
        return self._op("Less", x, 0, dtype=_C.bool)

    def _extreme(self, op: str, a: Value, b: Value) -> Value:
        result = self._op(op, a, b)
        for x in (a, b) if self._compute.is_floating_point else ():
            result = self.select(_nan.is_nan(self._builder, x), x, result)
        return result

    def select(self, condition: Value, yes: Value | float, no: Value | float) -> Value:
        return self._builder.add(
            "Where", self._truth(condition), self._number(yes), self._number(no)
        )

    def not_equal(self, a: Value, b: Value) -> Value:
        return self._builder.add("Not", self._op("Equal", a, b, dtype=_C.bool))

    def fma(self, a: Value, b: Value, c: Value) -> Value:
        return self._op("Add", self._op("Mul", a, b), c)

    def fmod(self, a: Value, b: Value) -> Value:
        return self._op("Mod", a, b, fmod=1)

    def trunc(self, a: Value) -> Value:
        return self._op("Mul", self._op("Sign", a), self._op("Floor", self._op("Abs", a)))

    def exp2(self, a: Value) -> Value:
        return self._op("Pow", 2, a)

    def expm1(self, a: Value) -> Value:
        # Near zero, subtracting 1 would lose every digit; tanh keeps them.
        power = self._op("Exp", a)
        return self._op("Mul", self._op("Tanh", self._op("Mul", a, 0.5)), self._op("Add", power, 1))

    def log1p(self, a: Value) -> Value:
        # The rounding error of 1 + a is put back as a first-order term.
        total = self._op("Add", a, 1)
        lost = self._op("Div", self._op("Sub", a, self._op("Sub", total, 1)), total)
        is_small = self._op("Less", self._op("Abs", a), 0.5, dtype=_C.bool)
        return self._op("Add", self._op("Log", total), self.select(is_small, lost, 0))

    def log2(self, a: Value) -> Value:
        return self._op("Div", self._op("Log", a), math.log(2))

    def log10(self, a: Value) -> Value:
        return self._op("Div", self._op("Log", a), math.log(10))

    def erfc(self, a: Value) -> Value:
        return self._op("Sub", 1, self._op("Erf", a))

    def copysign(self, a: Value, b: Value) -> Value:
        size = self._op("Abs", a)
        return self.select(self._is_negative(b), self._op("Neg", size), size)

    def atan2(self, a: Value, b: Value) -> Value:
        # Two zeros or two infinities have no quotient.
        is_diagonal = self._op("Equal", self._op("Abs", a), self._op("Abs", b), dtype=_C.bool)
        signs = self._op("Mul", self._op("Sign", a), self._op("Sign", b))
        slope = self.select(is_diagonal, signs, self._op("Div", a, b))
        half_turn = self.select(self._is_negative(a), -math.pi, math.pi)
        return self._op(
            "Add", self._op("Atan", slope), self.select(self._is_negative(b), half_turn, 0)
        )


def _reduce(builder: Builder, axes: Value, shape: Shape, op: str, terms: Value) -> Value:
    return builder.add(op, terms, axes, dtype=terms.dtype, shape=shape, noop_with_empty_axes=1)


def convert_loop(builder: Builder, node: dict[str, Any]) -> None:
    compute = node["compute"]
    formulas = _Formulas(builder, compute)
    values: list[Value] = []
    for name, *arguments in node["program"]:
        if name == "input":
            values.append(builder.read_unexpanded(Ref.of(node["inputs"][arguments[0]])))
        elif name == "constant":
            values.append(builder.constant(arguments[0], compute))
        else:
            values.append(formulas.apply(name, [values[i] for i in arguments]))
    for place, saved in zip(node["values"], node["outputs"], strict=True):
        value, output, shape = values[place], Ref.of(saved), tuple(node["shape"])
        if value.dtype != _C.bool:
            value = builder.cast(value, compute)
        if reducer := _REDUCERS[node["reducer"]]:
            axes = builder.integers(d for d, size in enumerate(shape) if size != output.shape[d])
            terms = builder.expand(builder.cast(value, compute), shape)
            reduce = partial(_reduce, builder, axes, output.shape)
            value = reduce(reducer, terms)
            if reducer in ("ReduceMin", "ReduceMax"):
                value = _nan.keeping_nan(builder, value, partial(reduce, "ReduceMax"), terms)
        builder.write(output, value)
