"""A packed tensor lies channels-last behind row-major strides, which no program may notice."""

import threading

import pytest
import torch

import plait
from oracle import assert_same, packed
from programs import random_program, run, show
from snippets import comparable, evaluate, lines

SHAPES = [(2, 3, 4), (2, 4, 3, 2), (1, 6, 2, 2), (3, 2, 1, 4), (2, 2, 2, 3, 2)]


def compare_program(program):
    show(program)
    ours = run(plait, program, pack=packed)["results"]
    theirs = run(torch, program, pack=torch.clone)["results"]
    assert_same(comparable(ours, strides=True), comparable(theirs, strides=True), 1e-9)


@pytest.mark.parametrize("seed", range(200))
def test_random_programs(seed):
    shape = SHAPES[seed % len(SHAPES)]
    start = [f"t = [r{shape}, pack(r{shape}), pack(r{shape})]"]
    compare_program([*random_program(seed, start, 4 + seed % 16, pack=torch.clone), "results = t"])


@pytest.mark.parametrize("seed", range(50))
def test_gradients_of_random_programs(seed):
    shape = SHAPES[seed % len(SHAPES)]
    start = [f"x = leaf{shape}", f"t = [pack(r{shape}), pack(x)]"]
    program = random_program(seed, start, 12, pack=torch.clone)
    loss = "sum(((a * r(*a.shape)).sin().sum() for a in t), x.sum())"
    compare_program([*program, f"{loss}.backward()", "results = t, x.grad"])


@lines("""
    x[1, 2, 1, 0].item(), x.tolist(), x.float(), x.long(), x.to('meta'), x.argmax(), x.max(1)
    x.var((0, 2, 3)), x.logsumexp(1), x.prod(2), x.flatten(1).sum(1), fw.cat([x, x], 1)
    v = x[:, 1]; a = x.numpy(); v.zero_(); a[0] = 7; x, v, T(a)
    flat = x.view(-1); x[1].fill_(3); flat[::5].zero_(); x[:, 0].add_(1); x, flat
    x[0].view(-1).copy_(x[1].view(-1)); x[1].add_(x.view(-1)[:12].view(3, 2, 2)); x
    x[:, 0].add_(x.view(-1)[4:12].view(2, 2, 2)); x.mT.copy_(x.clone()); x
    fw.mul(x, 2, out=x); fw.exp(x[0], out=x[1]); x
    y = r(1); y.data = x; y.view(2, -1)[0].zero_(); x
    y = x.detach(); x.requires_grad_(); z = x * x; y.view(-1).sum(); z.sum().backward(); x.grad
    x.contiguous(memory_format=fw.channels_last), fw.ones_like(x).view(-1), x.is_contiguous()
""")
def test_reads_and_writes(source):
    ours = evaluate(plait, source, x=packed(evaluate(plait, "r(2, 3, 2, 2)")))
    theirs = evaluate(torch, source, x=evaluate(torch, "r(2, 3, 2, 2)"))
    assert_same(comparable(ours, strides=True), comparable(theirs, strides=True))


def test_a_write_survives_unpacking_by_another_thread():
    for _ in range(5):
        x = packed(plait.zeros(2, 8, 128, 256, dtype=plait.float64))
        started = threading.Event()

        def write(sample=x[0], started=started):
            started.set()
            sample.cos_()

        writer = threading.Thread(target=write)
        writer.start()
        started.wait()
        x[1].view(-1)[:40_000].fill_(2)
        writer.join()
        assert (x[0].sum().item(), x[1].sum().item()) == (8 * 128 * 256, 80_000)
