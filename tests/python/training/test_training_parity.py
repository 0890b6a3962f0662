"""Whole training runs: they follow PyTorch, keep their memory flat, and can be interrupted."""

import gc
import gzip
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import plait
from plait.demo._dataset import DEFAULT_FOLDER

STEPS = 50
BATCH_SIZE = 32


def cnn(nn, widths=(32, 64), side=28, hidden=128):
    def block(inputs, outputs):
        conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(outputs)), nn.ReLU(), nn.MaxPool2d(2)

    features = widths[1] * (side // 4) ** 2
    head = nn.Flatten(), nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, 10)
    return nn.Sequential(*block(1, widths[0]), *block(*widths), *head)


def train_step(fw, model, optimizer, images, labels):
    optimizer.zero_grad()
    loss = fw.nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    return loss.item()


@pytest.fixture(scope="module")
def batches():
    def read(name, header, *shape):
        with gzip.open(DEFAULT_FOLDER / name) as file:
            content = file.read(header + int(np.prod(shape)))
        return np.frombuffer(content, np.uint8, offset=header).reshape(shape)

    images = read("train-images-idx3-ubyte.gz", 16, STEPS, BATCH_SIZE, 1, 28, 28)
    labels = read("train-labels-idx1-ubyte.gz", 8, STEPS, BATCH_SIZE)
    return list(zip((images - 72.9) / 90, labels.astype(np.int64), strict=True))


def loss_gaps(batches, dtype):
    """How far plait's loss is from PyTorch's at each step."""
    torch.manual_seed(0)
    weights = {key: value.numpy() for key, value in cnn(torch.nn).state_dict().items()}

    def losses(fw):
        model = cnn(fw.nn).to(getattr(fw, dtype))
        model.load_state_dict({key: fw.from_numpy(value) for key, value in weights.items()})
        optimizer = fw.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
        tensors = [(fw.from_numpy(x.astype(dtype)), fw.from_numpy(y)) for x, y in batches]
        return np.array([train_step(fw, model, optimizer, *batch) for batch in tensors])

    ours = losses(plait)
    assert ours[-10:].mean() < ours[0] / 2
    return np.abs(ours - losses(torch))


def test_float64_training_follows_pytorch(batches):
    assert loss_gaps(batches, "float64").max() < 1e-8


def test_float32_training_stays_near_pytorch(batches):
    gaps = loss_gaps(batches, "float32")
    assert gaps[0] < 1e-4
    assert gaps.max() < 0.05


@pytest.mark.uninstrumented
def test_memory_stays_flat_over_ten_thousand_steps():
    plait.manual_seed(0)
    model = cnn(plait.nn, widths=(2, 4), side=8, hidden=8)
    optimizer = plait.optim.AdamW(model.parameters())

    def usage_after(steps):
        for _ in range(steps):
            train_step(plait, model, optimizer, plait.randn(4, 1, 8, 8), plait.randint(10, (4,)))
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return plait.cpu.memory_stats(), pages * resource.getpagesize()

    (early, early_resident), (late, late_resident) = usage_after(500), usage_after(10_000)
    for name in ("allocated_bytes", "reserved_bytes"):
        assert late[name] <= early[name]
    # A leak of 100 bytes a step would exceed this.
    assert late_resident - early_resident < 1_000_000


ENDLESS_TRAINING = """
import itertools, signal
import plait
from plait.demo._training import make_model

# A shell that starts the tests in the background makes its children ignore the signal.
signal.signal(signal.SIGINT, signal.default_int_handler)
model = make_model()
optimizer = plait.optim.Adam(model.parameters())
for step in itertools.count():
    optimizer.zero_grad()
    model(plait.randn(32, 1, 28, 28)).square().mean().backward()
    optimizer.step()
    if step == 1:
        print("training", flush=True)
"""


def test_ctrl_c_stops_training():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", ENDLESS_TRAINING], **pipes) as process:
        try:
            assert process.stdout.readline() == "training\n"
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=600)
        finally:
            process.kill()
    assert errors.splitlines()[-1] == "KeyboardInterrupt"
    assert process.returncode == -signal.SIGINT
