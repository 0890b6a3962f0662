"""Turns a graph into an ONNX model."""

from __future__ import annotations

from typing import Any

from onnx import ModelProto, ValueInfoProto, helper

from plait import _C
from plait._compile import Graph
from plait.onnx._builder import ELEMENT_TYPES, Builder, Ref, Value
from plait.onnx._kernels import CONVERTERS, FOR_DYNAMIC_SIZES, Call
from plait.onnx._loops import convert_loop
from plait.onnx._sizes import Dynamic, Unsupported, filled_in

# Protocol buffers, which ONNX files are, hold no more.
_MOST_BYTES = 2**31 - 1


def convert(
    graph: Graph, inputs: list[str], outputs: list[str], opset: int, axes: dict[str, dict[int, str]]
) -> ModelProto:
    """A kernel whose converter refuses some use of it is decomposed, and the export restarts.

    `axes` has names for the dynamic dimensions of some inputs and outputs.
    """
    kept = set(CONVERTERS) - (set() if graph._graph.is_dynamic() else FOR_DYNAMIC_SIZES)
    while True:
        description, variables = filled_in(graph._graph.describe("onnx.export", sorted(kept)))
        builder = Builder(description["buffers"], inputs, outputs)
        arguments = _add_inputs(builder, description, inputs)
        _check_is_inference(description)
        read = _buffers_read(description)
        for node in description["nodes"]:
            try:
                _add_node(builder, node, read)
            except Unsupported as error:
                if node.get("kernel") not in kept:
                    raise NotImplementedError(
                        f"onnx.export: {node['name']} uses {error}, which cannot be exported"
                    ) from None
                kept.remove(node["kernel"])
                break
        else:
            results = _add_outputs(builder, description["results"], outputs)
            declared = [
                [_declared(x, axes.get(x.name, {}), variables) for x in values]
                for values in (arguments, results)
            ]
            return _finish(builder, declared[0], declared[1], opset)


def _check_is_inference(description: dict[str, Any]) -> None:
    names = {entry["ref"][0]: entry["name"] for entry in description["inputs"] if "values" in entry}
    for node in description["nodes"]:
        if node.get("draw") is not None:
            raise NotImplementedError(
                f"onnx.export: expected an inference graph, but {node['name']} draws random numbers"
            )
        if written := [names[ref[0]] for ref in node["outputs"] if ref[0] in names]:
            raise NotImplementedError(
                f"onnx.export: expected an inference graph, but {node['name']} writes to "
                f"{written[0] or 'a weight'}"
            )


def _buffers_read(description: dict[str, Any]) -> set[int]:
    inputs = (ref for node in description["nodes"] for ref in node["inputs"])
    return {ref[0] for ref in (*inputs, *description["results"]) if ref}


def _add_inputs(builder: Builder, description: dict[str, Any], names: list[str]) -> list[Value]:
    weights = [entry["values"] for entry in description["inputs"] if "values" in entry]
    if (size := sum(weight.nbytes for weight in weights)) > _MOST_BYTES:
        raise NotImplementedError(
            f"onnx.export: expected under 2 GiB of weights, but got {size} bytes"
        )
    arguments = {}
    for entry in description["inputs"]:
        ref = Ref.of(entry["ref"])
        if ref.dtype not in ELEMENT_TYPES:
            raise NotImplementedError(f"onnx.export: an input of {ref.dtype} cannot be exported")
        if "values" in entry:
            value = builder.weight(entry["values"], entry["name"] or "weight")
        else:
            value = arguments[entry["argument"]] = Value(
                names[entry["argument"]], ref.dtype, ref.shape
            )
        builder.write(ref, value)
    return [arguments[i] for i in range(len(names))]


def _add_node(builder: Builder, node: dict[str, Any], read: set[int]) -> None:
    if "kernel" not in node:
        convert_loop(builder, node)
        return
    if node["kernel"] not in CONVERTERS:
        raise Unsupported(f"the kernel {node['kernel']}")
    inputs = [builder.read(Ref.of(ref)) if ref else None for ref in node["inputs"]]
    outputs = [Ref.of(ref) for ref in node["outputs"]]
    values = CONVERTERS[node["kernel"]](Call(builder, node["attributes"], inputs, outputs))
    if any(ref.buffer in read for ref in outputs[len(values) :]):
        raise Unsupported(f"further results of {node['kernel']}")
    for ref, value in zip(outputs, values, strict=False):
        builder.write(ref, value)


def _add_outputs(builder: Builder, results: list[Any], names: list[str]) -> list[Value]:
    outputs = []
    for saved, name in zip(results, names, strict=True):
        try:
            value = builder.read(Ref.of(saved))
        except Unsupported as error:
            raise NotImplementedError(
                f"onnx.export: {name} is {error}, which cannot be exported"
            ) from None
        builder.nodes.append(helper.make_node("Identity", [value.name], [name]))
        outputs.append(value._replace(name=name))
    return outputs


def _declared(value: Value, given: dict[int, str], known: dict[int, str]) -> ValueInfoProto:
    """`known` has the names of sizes, and gains those that are new."""
    shape: list[int | str] = []
    for d, size in enumerate(value.shape):
        name = given.get(d, given.get(d - len(value.shape)))
        if name is None and isinstance(size, Dynamic):
            name = known.setdefault(size, f"{value.name}_{d}")
        shape.append(name or size)
    return helper.make_tensor_value_info(value.name, ELEMENT_TYPES[value.dtype], shape)


def _finish(
    builder: Builder, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto], opset: int
) -> ModelProto:
    used, nodes = {output.name for output in outputs}, []
    for node in reversed(builder.nodes):
        if used.intersection(node.output):
            used.update(node.input)
            nodes.append(node)
    weights = [weight for weight in builder.initializers if weight.name in used]
    graph = helper.make_graph(nodes[::-1], "plait", inputs, outputs, weights)
    return helper.make_model_gen_version(
        graph,
        opset_imports=[helper.make_opsetid("", opset)],
        producer_name="plait",
        producer_version=_C._version(),
    )
