"""Random programs of views, writes and ops over tensors that share memory."""

import math
import random

import torch

from snippets import ERRORS, names

# These save only private copies, so no later write can spoil a gradient. `apart` copies an operand
# for PyTorch, which leaves overlaps undefined, and not for plait, which has to handle them.
WRITES = [
    "{a}.add_(apart({b}))",
    "{a}.copy_(apart({b}))",
    "{a}.mul_(({b} * 1).cos())",
    "{a}.sub_({c}.mean() * r(*{a}.shape))",
    "{a}.mul_(-0.5)",
    "{a}.sin_()",
    "{a}.fill_({c}.mean())",
    "{a}.zero_()",
    "{a}.masked_fill_(r(*{a}.shape) > 0, 2)",
]
OPS = [
    "{a} + {b}",
    "({a} * 1).sin()",
    "{a}.clone()",
    "{a}.contiguous()",
    "{a}.detach()",
    "{a}.sum(-1, keepdim=True)",
    "{a} - {a}.mean(0)",
    "fw.cat([{a}, {b}], -1)",
    "fw.stack([{a}, {b}], 0)",
    "fw.where(r(*{a}.shape) > 0, {a}, {b})",
    "fw.zeros_like({a})",
]


def random_shape(rng, count):
    shape = []
    for _ in range(rng.randrange(4)):
        shape.append(rng.choice([n for n in range(1, count + 1) if count % n == 0]))
        count //= shape[-1]
    return rng.sample([*shape, count], len(shape) + 1)


def random_view(rng, shape):
    """A method call or subscript for a tensor of this shape. PyTorch may refuse it."""
    rank = len(shape)
    if rank == 0:
        return ".unsqueeze(0)"
    dim = rng.randrange(rank)
    start = rng.randrange(shape[dim])
    views = [
        f".view({random_shape(rng, math.prod(shape))})",
        f".reshape({random_shape(rng, math.prod(shape))})",
        f".flatten({dim}, {rng.randrange(dim, rank)})",
        f".unflatten({dim}, {random_shape(rng, shape[dim])[:2]} + [-1])",
        f".permute({rng.sample(range(rank), rank)})",
        f".transpose({dim}, -1)",
        f".movedim({dim}, {rng.randrange(rank)})",
        f".narrow({dim}, {start}, {rng.randint(1, shape[dim] - start)})",
        f".select({dim}, {start})",
        f"[{':, ' * dim}{start}::{rng.randint(1, 3)}]",
        f".chunk(2, {dim})[-1]",
        f".unbind({dim})[{start}]",
        f".squeeze({dim})",
        f".unsqueeze({rng.randint(0, rank)})",
        f".expand({[2 if size == 1 else size for size in shape]})",
    ]
    return rng.choice(views)


def step(line, scope):
    exec(line, scope)
    if scope["fw"] is torch:
        # PyTorch brings a view's history up to date, or refuses to, only when the view is used.
        for tensor in scope.get("t", []):
            tensor.clone()


def run(fw, program, **variables):
    """Returns the program's variables. Its tensors are the list `t`."""
    scope = names(fw) | {"apart": torch.clone if fw is torch else lambda x: x} | variables
    for line in program:
        step(line, scope)
    return scope


def random_program(seed, start, steps, **variables):
    """Extends the lines of `start` with steps that PyTorch accepts."""
    rng = random.Random(seed)
    program = list(start)
    scope = run(torch, program, **variables)
    while len(program) < len(start) + steps:
        t = scope["t"]
        a = max(rng.randrange(len(t)), rng.randrange(len(t)))
        b = rng.choice([i for i in range(len(t)) if t[i].shape == t[a].shape])
        operands = {"a": f"t[{a}]", "b": f"t[{b}]", "c": f"t[{rng.randrange(len(t))}]"}
        line = rng.choice(
            [f"t.append(t[{a}]{random_view(rng, t[a].shape)})"] * 3
            + [rng.choice(WRITES).format(**operands)] * 2
            + [f"t.append({rng.choice(OPS).format(**operands)})"]
        )
        # PyTorch lets some writes to repeated elements pass, with no defined result.
        if not line.startswith("t.append") and 0 in t[a].stride():
            continue
        try:
            step(line, scope)
            program.append(line)
        except ERRORS:
            # The refused step may have been half done.
            scope = run(torch, program, **variables)
    return program


def show(program):
    """pytest prints this when a test fails."""
    print("\n".join(program))
