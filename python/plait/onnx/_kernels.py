"""Structured kernels as ONNX nodes. The others are decomposed first."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from plait import _C
from plait.onnx import _nan
from plait.onnx._builder import Builder, Ref, Shape, Value
from plait.onnx._sizes import Dynamic, Unsupported, largest


class Call(NamedTuple):
    builder: Builder
    attributes: dict[str, Any]
    # None where an optional one is left out.
    inputs: list[Any]
    outputs: list[Ref]

    def gives(self, op: str, *inputs: Value | None, **attributes: Any) -> Value:
        """A node whose result is like the first output."""
        output = self.outputs[0]
        return self.builder.add(op, *inputs, dtype=output.dtype, shape=output.shape, **attributes)


# It gives values for the first outputs. A graph that reads any other cannot be exported with it.
Converter = Callable[[Call], list[Value]]

CONVERTERS: dict[str, Converter] = {}
# Their decompositions are exact in every runtime, but hold tables for one size.
FOR_DYNAMIC_SIZES = {"resample"}


def _converter(function: Converter) -> Converter:
    CONVERTERS[function.__name__] = function
    return function


def _need(condition: object, what: str) -> None:
    if not condition:
        raise Unsupported(what)


@_converter
def require(call: Call) -> list[Value]:
    """ONNX has no way to fail."""
    return []


@_converter
def arange(call: Call) -> list[Value]:
    builder, start, step = call.builder, call.attributes["start"], call.attributes["step"]
    is_whole = isinstance(start, int | Dynamic) and isinstance(step, int | Dynamic)
    dtype = _C.int64 if is_whole else _C.float64
    places = builder.cast(builder.steps(call.outputs[0].shape[0]), dtype)
    distances = builder.add("Mul", places, builder.constant(step, dtype))
    return [builder.add("Add", distances, builder.constant(start, dtype))]


@_converter
def cat(call: Call) -> list[Value]:
    parts = [call.builder.cast(x, call.outputs[0].dtype) for x in call.inputs if 0 not in x.shape]
    return [call.gives("Concat", *parts, axis=call.attributes["dim"])]


@_converter
def matmul(call: Call) -> list[Value]:
    a, b, bias = call.inputs
    flags = call.attributes["transpose_a"], call.attributes["transpose_b"]
    if len(a.shape) == len(b.shape) == 2 and a.dtype.is_floating_point:
        return [call.gives("Gemm", a, b, bias, transA=int(flags[0]), transB=int(flags[1]))]
    factors = [
        call.builder.permute(x, [*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2])
        if flag
        else x
        for x, flag in zip((a, b), flags, strict=True)
    ]
    product = call.gives("MatMul", *factors)
    return [call.gives("Add", product, bias) if bias else product]


def _convolve(call: Call, op: str) -> list[Value]:
    geometry = call.attributes["geometry"]
    after = []
    for d, before in enumerate(geometry["padding"]):
        span = (geometry["kernel_size"][d] - 1) * geometry["dilation"][d] + 1
        reach = (geometry["output_size"][d] - 1) * geometry["stride"][d] + span
        after.append(reach - before - geometry["input_size"][d])
    _need(min(geometry["padding"]) >= 0, "a convolution with negative padding")
    if op == "Conv":
        # It rounds the output's size down, so the padding that any size needs does for all.
        after = [largest(size) for size in after]
    unreached = {} if op == "Conv" else {"output_padding": [max(-size, 0) for size in after]}
    result = call.gives(
        op,
        *call.inputs,
        strides=geometry["stride"],
        dilations=geometry["dilation"],
        pads=geometry["padding"] + [max(size, 0) for size in after],
        group=geometry["groups"],
        **unreached,
    )
    return [result]


@_converter
def convolution(call: Call) -> list[Value]:
    return _convolve(call, "Conv")


@_converter
def convolution_data_gradient(call: Call) -> list[Value]:
    return _convolve(call, "ConvTranspose")


def _windows(call: Call) -> dict[str, list[int]]:
    """Padding at the end stands in for rounding the output's size up."""
    axes = call.attributes["axes"][5 - len(call.inputs[0].shape) :]
    for axis in axes:
        if axis["adaptive"]:
            _need(axis["input"] % axis["output"] == 0, "adaptive pooling with uneven windows")
            axis["kernel"] = axis["stride"] = axis["input"] // axis["output"]
    reach = [(x["output"] - 1) * x["stride"] + (x["kernel"] - 1) * x["dilation"] + 1 for x in axes]
    needed = [end - x["padding"] - x["input"] for end, x in zip(reach, axes, strict=True)]
    after = [max(largest(size), 0) for size in needed]
    _need(all(size < x["kernel"] for size, x in zip(after, axes, strict=True)), "such padding")
    return {
        "kernel_shape": [axis["kernel"] for axis in axes],
        "strides": [axis["stride"] for axis in axes],
        "dilations": [axis["dilation"] for axis in axes],
        "pads": [axis["padding"] for axis in axes] + after,
    }


def _is_global(call: Call) -> bool:
    """Whether one window covers an image of dynamic size."""
    axes = call.attributes["axes"][5 - len(call.inputs[0].shape) :]
    return any(isinstance(axis["input"], Dynamic) for axis in axes) and all(
        axis["output"] == 1
        and (axis["adaptive"] or (axis["kernel"], axis["padding"]) == (axis["input"], 0))
        for axis in axes
    )


@_converter
def max_pool(call: Call) -> list[Value]:
    x, builder = call.inputs[0], call.builder
    options: dict[str, Any] = {"shape": call.outputs[0].shape, **_windows(call)}
    pool = partial(builder.add, "MaxPool", **options)
    return [_nan.keeping_nan(builder, pool(x), pool, x)]


@_converter
def avg_pool(call: Call) -> list[Value]:
    _need(call.attributes["divisor_override"] is None, "a divisor_override")
    if _is_global(call):
        return [call.gives("GlobalAveragePool", call.inputs[0])]
    windows, counts_padding = _windows(call), call.attributes["count_include_pad"]
    rank = len(windows.pop("dilations"))
    overhangs = any(a > b for a, b in zip(windows["pads"][rank:], windows["pads"], strict=False))
    _need(not (overhangs and counts_padding), "ceil_mode with count_include_pad")
    return [
        call.gives("AveragePool", call.inputs[0], count_include_pad=int(counts_padding), **windows)
    ]


def _nearest(builder: Builder, axis: dict[str, Any], dtype: _C.dtype) -> Value:
    """The input for each output. Resize would round some of them the other way."""
    if axis["scale_factor"]:
        step = builder.constant(1 / axis["scale_factor"], dtype)
    else:
        step = builder.add(
            "Div", *(builder.constant(axis[key], dtype) for key in ("input", "output"))
        )
    places = builder.cast(builder.steps(axis["output"]), dtype)
    centres = builder.add("Add", places, builder.constant(axis["filter"] / 2, dtype))
    sources = builder.cast(builder.cast(builder.add("Mul", centres, step), _C.float32), _C.int64)
    return builder.add("Min", sources, builder.constant(axis["input"] - 1))


@_converter
def resample(call: Call) -> list[Value]:
    x, builder = call.inputs[0], call.builder
    axes = call.attributes["axes"][5 - len(x.shape) :]
    kind, factors = axes[0]["filter"], [axis["scale_factor"] for axis in axes]
    _need(not (call.attributes["transposed"] or axes[0]["antialias"]), "such a resampling")
    if kind < 2:
        for dim, axis in enumerate(axes, 2):
            shape = (*x.shape[:dim], axis["output"], *x.shape[dim + 1 :])
            places = _nearest(builder, axis, x.dtype if x.dtype == _C.float64 else _C.float32)
            x = builder.add("Gather", x, places, dtype=x.dtype, shape=shape, axis=dim)
        return [x]
    mapping = "align_corners" if axes[0]["align_corners"] else "half_pixel"
    options = {"mode": ("linear", "cubic")[kind - 2], "coordinate_transformation_mode": mapping}
    if all(factors) and not axes[0]["align_corners"]:
        scales = builder.constant([1, 1, *factors], _C.float32)
        return [call.gives("Resize", x, None, scales, **options)]
    return [call.gives("Resize", x, None, None, builder.integers(call.outputs[0].shape), **options)]


@_converter
def batch_norm(call: Call) -> list[Value]:
    x, mean, variance, weight, bias = call.inputs
    _need(x.dtype == mean.dtype != _C.float64 and weight and bias, "such a batch norm")
    return [
        call.gives(
            "BatchNormalization",
            x,
            weight,
            bias,
            mean,
            variance,
            epsilon=float(call.attributes["eps"]),
        )
    ]


@_converter
def layer_norm(call: Call) -> list[Value]:
    x, weight, bias = call.inputs
    options = call.attributes
    _need(options["centered"] and weight and x.dtype == weight.dtype != _C.float64, "such a norm")
    return [
        call.gives(
            "LayerNormalization",
            x,
            weight,
            bias,
            axis=-options["rank"],
            epsilon=float(options["eps"]),
        )
    ]


@_converter
def softmax(call: Call) -> list[Value]:
    op = "LogSoftmax" if call.attributes["logarithm"] else "Softmax"
    return [call.gives(op, call.inputs[0], axis=call.attributes["dim"])]


@_converter
def triangle(call: Call) -> list[Value]:
    diagonal = call.builder.constant(call.attributes["diagonal"])
    return [call.gives("Trilu", call.inputs[0], diagonal, upper=int(call.attributes["upper"]))]


@_converter
def flip(call: Call) -> list[Value]:
    x, dims = call.inputs[0], call.attributes["dims"]
    if not (x.shape and dims):
        return [x]
    lists = [-1] * len(dims), [-(2**63)] * len(dims), dims, [-1] * len(dims)
    return [call.gives("Slice", x, *map(call.builder.integers, lists))]


@_converter
def pad(call: Call) -> list[Value]:
    x, builder = call.inputs[0], call.builder
    shape, before, mode = (call.attributes[key] for key in ("shape", "before", "mode"))
    if mode == 0:
        after = [new - old - start for new, old, start in zip(shape, x.shape, before, strict=True)]
        value = builder.constant(call.attributes["value"], x.dtype)
        return [call.gives("Pad", x, builder.integers(before + after), value)]
    for dim, (size, start) in enumerate(zip(x.shape, before, strict=True)):
        if start or size != shape[dim]:
            places, last = builder.steps(shape[dim], start=-start), builder.constant(size - 1)
            if mode == 1:
                to_last = builder.add("Abs", builder.add("Sub", last, builder.add("Abs", places)))
                sources = builder.add("Sub", last, to_last)
            elif mode == 2:
                sources = builder.add("Clip", places, builder.constant(0), last)
            else:
                sources = builder.add("Mod", places, builder.constant(size))
            padded = (*x.shape[:dim], shape[dim], *x.shape[dim + 1 :])
            x = builder.add("Gather", x, sources, dtype=x.dtype, shape=padded, axis=dim)
    return [x]


@_converter
def scan(call: Call) -> list[Value]:
    _need(call.attributes["combine"] == 0, "a cumulative product or logsumexp")
    axis = call.builder.constant(call.attributes["dim"])
    x, reverse = call.inputs[0], int(call.attributes["reversed"])
    # CumSum takes no narrow integers, and would round each sum of a half type.
    wide = _C.float32 if x.dtype.is_floating_point else _C.int32
    terms = call.builder.cast(x, wide) if x.dtype.itemsize < 4 else x
    sums = call.builder.add(
        "CumSum", terms, axis, dtype=terms.dtype, shape=x.shape, reverse=reverse
    )
    return [call.builder.cast(sums, x.dtype)]


@_converter
def extreme(call: Call) -> list[Value]:
    x, dim, builder = call.inputs[0], call.attributes["dim"], call.builder
    find = partial(builder.add, dtype=_C.int64, shape=call.outputs[1].shape, axis=dim)
    places = find("ArgMax" if call.attributes["largest"] else "ArgMin", x)
    if x.dtype.is_floating_point:
        first_nan = find("ArgMax", _nan.flags(builder, x))
        has_nan = _nan.is_nan(builder, call.gives("GatherElements", x, first_nan, axis=dim))
        places = builder.add("Where", has_nan, first_nan, places)
    return [call.gives("GatherElements", x, places, axis=dim), places]


@_converter
def sort(call: Call) -> list[Value]:
    options, builder, shape = call.attributes, call.builder, call.outputs[0].shape
    _need(options["pick"] == 0, "a median or a mode")
    dim, first = options["dim"], options["first"]
    top = (*shape[:dim], first + options["count"], *shape[dim + 1 :])
    keys = _nan.sort_keys(builder, call.inputs[0])
    _, places = builder.add_many(
        "TopK",
        [keys, builder.integers([top[dim]])],
        [(keys.dtype, top), (_C.int64, top)],
        axis=dim,
        largest=int(options["descending"]),
    )
    if first:
        places = builder.narrow(places, [first * (d == dim) for d in range(len(shape))], shape)
    return [call.gives("GatherElements", call.inputs[0], places, axis=dim), places]


def _positions(
    builder: Builder, index_map: dict[str, Any], table: Shape, indices: list[Value]
) -> Value:
    """For each element of a selection, its place in the flattened table."""
    shape, trailing = tuple(index_map["shape"]), index_map["trailing_dims"]
    terms = []
    for d, followed in enumerate(index_map["follows"]):
        if followed >= 0:
            step = math.prod(table[followed + 1 :])
            terms.append(builder.steps(shape[d], step, trailing=len(shape) - d - 1))
    for index, dim in zip(indices, index_map["indexed"], strict=True):
        index = builder.reshape(builder.cast(index, _C.int64), index.shape + (1,) * trailing)
        # Unlike a remainder, this leaves an index that is too large out of range.
        is_negative = builder.add("Less", index, builder.constant(0), dtype=_C.bool)
        wrapped = builder.add("Add", index, builder.constant(table[dim]))
        index = builder.add("Where", is_negative, wrapped, index)
        terms.append(builder.add("Mul", index, builder.constant(math.prod(table[dim + 1 :]))))
    total = terms[0]
    for term in terms[1:]:
        total = builder.add("Add", total, term)
    return builder.expand(total, shape)


@_converter
def gather(call: Call) -> list[Value]:
    (table, *indices), index_map, builder = call.inputs, call.attributes["map"], call.builder
    dim, index = index_map["indexed"][0], indices[0]
    slices = [*range(dim), *[-1] * len(index.shape), *range(dim + 1, len(table.shape))]
    shape = table.shape[:dim] + index.shape + table.shape[dim + 1 :]
    if len(indices) == 1 and index_map["follows"] == slices and shape == call.outputs[0].shape:
        return [call.gives("Gather", table, index, axis=dim)]
    positions = _positions(builder, index_map, table.shape, indices)
    return [call.gives("Gather", builder.flatten(table), positions)]


@_converter
def scatter(call: Call) -> list[Value]:
    (table, values, *indices), builder = call.inputs, call.builder
    positions = _positions(builder, call.attributes["map"], table.shape, indices)
    table, positions, values = map(
        builder.flatten, (table, positions, builder.expand(values, positions.shape))
    )

    def combine(reduction: str, table: Value, values: Value) -> Value:
        return builder.add(
            "ScatterElements", table, positions, values, shape=table.shape, reduction=reduction
        )

    reduction = ("none", "add", "mul", "max", "min")[call.attributes["combine"]]
    result = combine(reduction, table, values)
    if reduction in ("max", "min"):
        result = _nan.keeping_nan(builder, result, partial(combine, "max"), table, values)
    return [result]
