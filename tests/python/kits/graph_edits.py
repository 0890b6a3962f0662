"""Edits saved graphs in every place, and runs those that still load. A fault ends the process."""

import contextlib
import io
import math
import random
import re

import plait
from plait.nn import functional as F

DTYPES = [plait.bool, plait.uint8, plait.int32, plait.int64, plait.uint64]
DTYPES += [plait.float16, plait.bfloat16, plait.float32, plait.float64, plait.complex64]
REFUSALS = (RuntimeError, ValueError, IndexError, TypeError)


def description(path, function, *examples, **options):
    plait.trace(function, *examples, **options).save(path)
    return plait.load(path)


def trace_row(row, dtype):
    """The graph of a row of the op table, and of its gradients."""
    call = row.on_tensors(plait, row.function(plait))

    def make_inputs():
        inputs = row.tensors(plait, dtype)
        for x, kind in zip(inputs, row.inputs, strict=True):
            x.requires_grad_(x.is_floating_point() and kind.grad and row.order > 0)
        return inputs

    def function(*inputs):
        result = call(*(x.clone() for x in inputs))
        results = result if isinstance(result, tuple | list) else [result]
        results = [y for y in results if plait.is_tensor(y)]
        terms = [y.sum().real for y in results if y.requires_grad]
        leaves = [x for x in inputs if x.requires_grad]
        grads = plait.autograd.grad(terms, leaves, allow_unused=True) if terms else ()
        return [y.detach() for y in results], grads

    if row.data_dependent:
        # A trace knows the values of the tensors that it makes.
        return plait.trace(lambda: function(*make_inputs()))
    return plait.trace(function, *make_inputs())


def kernel_nodes(rows, path):
    """Two nodes of each kernel that the rows use: the plainest, and the one with most to edit."""
    found = {}
    for row in rows:
        # Some kernels run only where no gradient is wanted.
        for mode in (plait.enable_grad, plait.no_grad):
            with mode():
                trace_row(row, row.dtypes[0]).save(path)
            for node in plait.load(path)["nodes"]:
                if "kernel" in node:
                    found.setdefault(node["kernel"], []).append(node)

    def richness(node):
        return sum(bool(holder[key]) for holder, key in places(node))

    return {
        kernel: [min(nodes, key=richness), max(nodes, key=richness)]
        for kernel, nodes in found.items()
    }


def contiguous(dtype, shape):
    strides = [math.prod(max(n, 1) for n in shape[d + 1 :]) for d in range(len(shape))]
    return [0, dtype, plait.Size(shape), plait.Size(strides), 0]


def places(value):
    """Each container within `value`, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def replacements(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [-1, 0, 1, value - 1, value + 1, 2 * value + 1, 2**31, 2**62, -(2**63)]
    if isinstance(value, float):
        return [0.0, -1.0, 1e300, math.nan]
    if isinstance(value, plait.dtype):
        return DTYPES
    if isinstance(value, list):
        return [None, value[1:], value[:-1], value + value[-1:], value[::-1]]
    if isinstance(value, plait.Size):
        sizes = list(value)
        edits = [sizes[1:], [1, *sizes], sizes[::-1]]
        for d, size in enumerate(sizes):
            edits += [[*sizes[:d], new, *sizes[d + 1 :]] for new in (0, 1, size - 1, size + 1, 99)]
        return [plait.Size(edit) for edit in edits]
    return ["", "sqrt", "gcd", "{}{}"] if isinstance(value, str) else [3]


def copied(value):
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list) else value


def single_edits(original):
    """Yields the same object, with one place changed each time."""
    edited = copied(original)
    for holder, key in list(places(edited)):
        old = holder[key]
        for holder[key] in replacements(old):
            yield edited
        holder[key] = old


def everywhere(value, old, new):
    """Such edits keep a node consistent, and so reach its kernel."""
    if isinstance(value, dict):
        return {key: everywhere(item, old, new) for key, item in value.items()}
    if isinstance(value, list | plait.Size):
        return type(value)(everywhere(item, old, new) for item in value)
    return new if type(value) is type(old) and value == old else value


def node_edits(node):
    """Of one place, and of one size or dtype everywhere."""
    node = {key: node[key] for key in ("kernel", "attributes", "inputs", "outputs")}
    yield from single_edits(node)
    pairs = [(size, new) for size in range(1, 13) for new in (0, 1, size + 1, 33)]
    pairs += [(old, new) for old in (plait.float32, plait.int64) for new in DTYPES]
    for old, new in pairs:
        if (edited := everywhere(node, old, new)) != node:
            yield edited


def alone(node, rng):
    """A graph of only this node. Each operand's buffer suits it, so only the kernel can object."""
    node = copied(node) | {"name": "edited", "draw": 0, "has_effects": False}
    buffers, inputs = [], []
    for side in ("inputs", "outputs"):
        for i, ref in enumerate(node[side]):
            if ref is None:
                continue
            _, dtype, shape, strides, _ = ref
            ref = node[side][i] = [len(buffers), dtype, shape, strides, 0]
            if len(shape) != len(strides):
                ref[3] = strides = contiguous(dtype, shape)[3]
            last = sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
            extent = 0 if 0 in shape else last + 1
            buffers.append({"bytes": extent * dtype.itemsize, "shape": shape, "dtype": dtype})
            if side == "inputs":
                fill = rng.choice([0, 0, 1, 1, -1, 255, 10**9, math.nan])
                values = plait.full(shape, float(fill)).to(dtype)
                inputs.append({"ref": ref, "name": "", "values": values})
    names = [str(i) for i in range(len(node["outputs"]))]
    return {
        "plait.graph": 1,
        "input_names": [],
        "output_names": names,
        "structure": "",
        "draws": 1,
        "buffers": buffers,
        "inputs": inputs,
        "nodes": [node],
        "results": node["outputs"],
    }


def load(content, path):
    # Saving to a path would wait for the disk.
    plait.save(content, file := io.BytesIO())
    path.write_bytes(file.getvalue())
    return plait.Graph.load(path)


def run_alone(node, path, rng):
    """Whether it ran. Outputs that the shape rule refuses become those that it asks for."""
    node = copied(node)
    for _ in range(12):
        try:
            load(alone(node, rng), path)()
        except REFUSALS as error:
            wanted = re.search(r"output (\d) to (?:be (\w+)|have strides) \[(.*?)\]", str(error))
            if wanted is None:
                return False
            k, sizes = int(wanted[1]), [int(n) for n in wanted[3].split(",") if n]
            if not wanted[2]:
                node["outputs"][k][3] = plait.Size(sizes)
            elif math.prod(sizes) < 10**6:
                node["outputs"][k] = contiguous(getattr(plait, wanted[2]), sizes)
        else:
            return True
    return False


def edit_kernel(nodes, path, share, seed=0):
    """Tries a `share` of the edits. Returns how many ran, and how many were refused."""
    rng, outcomes = random.Random(seed), []
    for node in nodes:
        for edited in node_edits(node):
            if rng.random() < share:
                print(edited, flush=True)
                outcomes.append(run_alone(edited, path, rng))
    return outcomes.count(True), outcomes.count(False)


def edit_graph(path, share, dynamic_shapes=None, seed=0):
    """The same for every place in a file with loops, constants and packed buffers."""
    weight, x = plait.ones(2, 2, 1, 1), plait.ones(1, 2, 3, 2)

    def function(x):
        y = F.conv2d(x, weight).relu() + plait.tensor([1.0, 2.0]).exp()
        return y, (y.long() // 2).amax(1)

    rng, outcomes = random.Random(seed), []
    for edited in single_edits(description(path, function, x, dynamic_shapes=dynamic_shapes)):
        if rng.random() < share:
            outcomes.append(False)
            with contextlib.suppress(*REFUSALS):
                graph = load(edited, path)
                if graph.planned_bytes < 2**24:
                    graph(plait.ones(2, 2, 3, 2) if dynamic_shapes else x)
                outcomes[-1] = True
    return outcomes.count(True), outcomes.count(False)


ARITIES = {
    1: "neg abs floor ceil trunc round sqrt exp exp2 expm1 log log1p log2 log10 sin cos tanh erf "
    "erfc lgamma",
    2: "atan2 erfinv polygamma add sub mul div fmod pow min max less less_equal equal not_equal "
    "and or xor copysign shift_left shift_right gcd",
    3: "fma select",
}


def random_loop(rng):
    """Of any size, with instructions and dtypes that no op combines."""
    opcodes = [(name, arity) for arity, names in ARITIES.items() for name in names.split()]
    opcodes = rng.sample(opcodes, rng.choice([1, 2, 3]))
    shape = [rng.choice([0, 1, 3, 70, 70]) for _ in range(rng.randrange(3))]
    count, reducer = rng.choice([0, 1, 2, 40]), rng.choice([0, 0, 0, 1, 2, 3, 4])
    dtypes = rng.choice([DTYPES, [plait.float32], [plait.uint8]])
    program = [["input", i] for i in range(count)]
    program.append(["constant", rng.choice([0.0, -1.0, 2.0, 1e300, math.nan, -(2.0**63)])])
    for _ in range(rng.choice([0, 1, 3, 300])):
        name, arity = rng.choice(opcodes)
        program.append([name, *(rng.randrange(len(program)) for _ in range(arity))])
    more = 0 if reducer else rng.choice([0, 0, 1, 30])
    values = [len(program) - 1, *(rng.randrange(len(program)) for _ in range(more))]
    reduced = [rng.choice([1, n]) if reducer else n for n in shape]
    return {
        "inputs": [contiguous(rng.choice(dtypes), shape) for _ in range(count)],
        "outputs": [contiguous(rng.choice(dtypes), reduced) for _ in values],
        "compute": rng.choice([plait.int32, plait.int64, plait.float32, plait.float64]),
        "program": program,
        "values": values,
        "shape": plait.Size(shape),
        "reducer": reducer,
    }


def run_loops(path, count, seed=0):
    rng, outcomes = random.Random(seed), []
    for _ in range(count):
        print(loop := random_loop(rng), flush=True)
        outcomes.append(run_alone(loop, path, rng))
    return outcomes.count(True), outcomes.count(False)
