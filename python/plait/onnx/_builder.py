"""Collects ONNX nodes, and gives the strided parts of a graph's buffers as ONNX values."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from plait import _C
from plait.onnx._sizes import Dynamic, Real, Unsupported

ELEMENT_TYPES = {
    _C.bool: TensorProto.BOOL,
    _C.uint8: TensorProto.UINT8,
    _C.uint16: TensorProto.UINT16,
    _C.uint32: TensorProto.UINT32,
    _C.uint64: TensorProto.UINT64,
    _C.int8: TensorProto.INT8,
    _C.int16: TensorProto.INT16,
    _C.int32: TensorProto.INT32,
    _C.int64: TensorProto.INT64,
    _C.float16: TensorProto.FLOAT16,
    _C.bfloat16: TensorProto.BFLOAT16,
    _C.float32: TensorProto.FLOAT,
    _C.float64: TensorProto.DOUBLE,
}

# Any of the sizes may be Dynamic.
Shape = tuple[int, ...]


class Value(NamedTuple):
    name: str
    dtype: _C.dtype
    shape: Shape


class Ref(NamedTuple):
    buffer: int
    dtype: _C.dtype
    shape: Shape
    strides: Shape
    offset: int

    @classmethod
    def of(cls, saved: Sequence[Any]) -> Ref:
        return cls(saved[0], saved[1], tuple(saved[2]), tuple(saved[3]), saved[4])

    def moving_dims(self) -> list[int]:
        """The dimensions along which it reaches other elements, from the slowest on."""
        dims = [d for d, size in enumerate(self.shape) if size > 1 and self.strides[d] > 0]
        return sorted(dims, key=lambda d: -self.strides[d])

    def covers(self, length: int) -> bool:
        """Whether it reaches each of a buffer's `length` elements."""
        step = 1
        for d in reversed(self.moving_dims()):
            if self.strides[d] != step:
                return False
            step *= self.shape[d]
        return step == length


def row_major(buffer: int, dtype: _C.dtype, shape: Shape) -> Ref:
    strides = tuple(math.prod(shape[d + 1 :]) for d in range(len(shape)))
    return Ref(buffer, dtype, shape, strides, 0)


class Builder:
    def __init__(
        self, buffers: list[dict[str, Any]], inputs: list[str], outputs: list[str]
    ) -> None:
        self.nodes: list[NodeProto] = []
        self.initializers: list[TensorProto] = []
        self._buffers = buffers
        self._inputs = inputs
        self._taken = {*inputs, *outputs}
        # For each buffer, a value with all its elements and how those lie in it.
        self._contents: dict[int, tuple[Value, Ref]] = {}
        self._lists: dict[Shape, Value] = {}
        self._sizes: dict[Dynamic, Value] = {}

    def _fresh(self, hint: str) -> str:
        name = hint
        while name in self._taken:
            name = f"{name}_{len(self._taken)}"
        self._taken.add(name)
        return name

    def add_many(
        self,
        op: str,
        inputs: Iterable[Value | None],
        results: Sequence[tuple[_C.dtype, Shape]],
        **attributes: Any,
    ) -> list[Value]:
        for name, given in attributes.items():
            items = given if isinstance(given, list) else [given]
            if any(isinstance(item, Dynamic | Real) for item in items):
                raise Unsupported(f"{name} that depend on a dynamic size")
        outputs = [Value(self._fresh(op), dtype, tuple(shape)) for dtype, shape in results]
        names = [value.name if value else "" for value in inputs]
        while names and not names[-1]:
            names.pop()
        self.nodes.append(helper.make_node(op, names, [y.name for y in outputs], **attributes))
        return outputs

    def add(
        self,
        op: str,
        *inputs: Value | None,
        dtype: _C.dtype | None = None,
        shape: Shape | None = None,
        **attributes: Any,
    ) -> Value:
        """By default the result has the last input's dtype, and the shape that all broadcast to."""
        given = [value for value in inputs if value]
        if shape is None:
            shape = _broadcast([value.shape for value in given])
        return self.add_many(op, inputs, [(dtype or given[-1].dtype, shape)], **attributes)[0]

    def weight(self, tensor: _C.Tensor, name: str) -> Value:
        value = Value(self._fresh(name), tensor.dtype, tuple(tensor.shape))
        bits = tensor.detach().clone().contiguous().view(-1).view(_C.uint8).numpy().tobytes()
        kind = ELEMENT_TYPES[tensor.dtype]
        self.initializers.append(helper.make_tensor(value.name, kind, value.shape, bits, raw=True))
        return value

    def constant(self, values: Any, dtype: _C.dtype = _C.int64) -> Value:
        if isinstance(values, Dynamic | Real):
            return self.cast(self._computed(values), dtype)
        if dtype == _C.bfloat16:
            return self.cast(self.constant(values, _C.float32), dtype)
        with np.errstate(over="ignore"):
            array = np.asarray(values).astype(helper.tensor_dtype_to_np_dtype(ELEMENT_TYPES[dtype]))
        value = Value(self._fresh("constant"), dtype, array.shape)
        self.initializers.append(numpy_helper.from_array(array, value.name))
        return value

    def integers(self, numbers: Iterable[int]) -> Value:
        key = tuple(numbers)
        if key in self._lists:
            return self._lists[key]
        if not any(isinstance(number, Dynamic) for number in key):
            value = self.constant(key)
        elif len(key) == 1:
            value = self.add("Unsqueeze", self.constant(key[0]), self.integers([0]), shape=(1,))
        else:
            parts = (self.integers([number]) for number in key)
            value = self.add("Concat", *parts, shape=(len(key),), axis=0)
        return self._lists.setdefault(key, value)

    def _computed(self, number: Dynamic | Real) -> Value:
        if isinstance(number, Real):
            value = self.constant(number.factor, _C.float64)
            for base, exponent in number.powers:
                power = [self.constant(x, _C.float64) for x in (base, abs(exponent))]
                value = self.add("Mul" if exponent > 0 else "Div", value, self.add("Pow", *power))
            return value
        if number in self._sizes:
            return self._sizes[number]
        if number.op == "Shape":
            input = Value(self._inputs[number.operands[0]], _C.int64, ())
            value = self.add("Gather", self.add("Shape", input), self.constant(number.operands[1]))
        else:
            a, b = map(self.constant, number.operands)
            # ONNX's quotient rounds towards zero.
            a = self.add("Sub", a, self.add("Mod", a, b)) if number.op == "Div" else a
            value = self.add(number.op, a, b)
        return self._sizes.setdefault(number, value)

    def steps(self, count: int, step: int = 1, start: int = 0, trailing: int = 0) -> Value:
        """`count` integers from `start` on, with `trailing` further dimensions of size 1."""
        bounds = map(self.constant, (start, start + count * step, step))
        return self.reshape(self.add("Range", *bounds, shape=(count,)), [count, *[1] * trailing])

    def _positions(self, ref: Ref) -> Value:
        """Where its elements lie, with size 1 where it repeats them."""
        total = self.constant(ref.offset)
        for d in ref.moving_dims():
            steps = self.steps(ref.shape[d], ref.strides[d], trailing=len(ref.shape) - d - 1)
            total = self.add("Add", total, steps)
        return self.reshape(total, [1] * (len(ref.shape) - len(total.shape)) + [*total.shape])

    def cast(self, x: Value, dtype: _C.dtype) -> Value:
        return x if x.dtype == dtype else self.add("Cast", x, dtype=dtype, to=ELEMENT_TYPES[dtype])

    def reshape(self, x: Value, shape: Iterable[int]) -> Value:
        sizes = tuple(shape)
        if x.shape == sizes:
            return x
        return self.add("Reshape", x, self.integers(sizes), dtype=x.dtype, shape=sizes, allowzero=1)

    def flatten(self, x: Value) -> Value:
        return self.reshape(x, [math.prod(x.shape)])

    def permute(self, x: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return x
        return self.add("Transpose", x, shape=tuple(x.shape[d] for d in order), perm=list(order))

    def expand(self, x: Value, shape: Shape) -> Value:
        if math.prod(x.shape) == math.prod(shape) != 0:
            return self.reshape(x, shape)
        return self.add("Expand", x, self.integers(shape), dtype=x.dtype, shape=shape)

    def narrow(self, x: Value, starts: Sequence[int], shape: Sequence[int]) -> Value:
        ends = [start + size for start, size in zip(starts, shape, strict=True)]
        bounds = self.integers(starts), self.integers(ends)
        return self.add("Slice", x, *bounds, dtype=x.dtype, shape=tuple(shape))

    def write(self, ref: Ref, value: Value) -> None:
        if 0 in ref.shape:
            return
        value = self.expand(self.cast(value, ref.dtype), ref.shape)
        length = self._length(ref)
        if ref.covers(length) and math.prod(ref.shape) == length:
            self._contents[ref.buffer] = value, ref
            return
        positions = self.flatten(self.expand(self._positions(ref), ref.shape))
        before = self.flatten(self._memory(ref))
        after = self.add("ScatterElements", before, positions, self.flatten(value), shape=(length,))
        self._contents[ref.buffer] = after, row_major(ref.buffer, ref.dtype, (length,))

    def read(self, ref: Ref) -> Value:
        return self.expand(self.read_unexpanded(ref), ref.shape)

    def read_unexpanded(self, ref: Ref) -> Value:
        """It has size 1 where `ref` repeats elements."""
        if 0 in ref.shape:
            return self.reshape(self.constant([], ref.dtype), ref.shape)
        dims, length = ref.moving_dims(), self._length(ref)
        shape = [size if d in dims else 1 for d, size in enumerate(ref.shape)]
        value, held = self._content(ref)
        if _steps(ref) == _steps(held):
            return self.reshape(value, shape)
        memory, sizes = self._memory(ref), [ref.shape[d] for d in dims]
        if not ref.covers(length):
            box = _as_box(ref, length)
            if box is None:
                positions = self._positions(ref)
                return self.add(
                    "Gather", self.flatten(memory), positions, dtype=ref.dtype, shape=tuple(shape)
                )
            memory = self.narrow(self.reshape(memory, box[0]), box[1], [*sizes, 1])
        if dims == sorted(dims):
            return self.reshape(memory, shape)
        return self.reshape(
            self.permute(self.reshape(memory, sizes), np.argsort(dims).tolist()), shape
        )

    def _length(self, ref: Ref) -> int:
        size: int = self._buffers[ref.buffer]["bytes"]
        return size // ref.dtype.itemsize

    def _content(self, ref: Ref) -> tuple[Value, Ref]:
        if ref.buffer not in self._contents:
            values = self._buffers[ref.buffer].get("values")
            if values is None:
                value = self.expand(self.constant(0, ref.dtype), (self._length(ref),))
            else:
                value = self.weight(values, "constant")
            self._contents[ref.buffer] = value, row_major(ref.buffer, value.dtype, value.shape)
        if self._contents[ref.buffer][0].dtype != ref.dtype:
            raise Unsupported("a view as another dtype")
        return self._contents[ref.buffer]

    def _memory(self, ref: Ref) -> Value:
        """The buffer's elements in the order in which they lie, in some shape."""
        value, held = self._content(ref)
        dims = held.moving_dims()
        if dims == sorted(dims):
            return value
        return self.permute(value, [d for d in range(len(held.shape)) if d not in dims] + dims)


def _broadcast(shapes: list[Shape]) -> Shape:
    columns = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return tuple(next((size for size in sizes if size != 1), 1) for sizes in columns)[::-1]


def _steps(ref: Ref) -> list[tuple[int, int]]:
    return [(ref.shape[d], ref.strides[d]) for d in sorted(ref.moving_dims())]


def _as_box(ref: Ref, length: int) -> tuple[list[int], list[int]] | None:
    """A shape for the buffer in which `ref` is a box, and that box's corner, if there is one."""
    dims = ref.moving_dims()
    steps = [length, *(ref.strides[d] for d in dims), 1]
    if any(outer % inner for outer, inner in pairwise(steps)):
        return None
    shape = [outer // inner for outer, inner in pairwise(steps)]
    corner = [ref.offset % outer // inner for outer, inner in pairwise(steps)]
    fits = all(corner[i] + ref.shape[d] <= shape[i] for i, d in enumerate(dims))
    return (shape, corner) if fits else None
