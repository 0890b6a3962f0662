"""What the jobs share. They are PyTorch programs, and know nothing of plait.

A seed gives other numbers in the two frameworks, so weights and data come from NumPy.
"""

import json
import statistics
import sys
import time
import zlib

import numpy as np
import torch


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape, np.float32))


def integers(below, *shape, seed=0, least=0):
    return torch.from_numpy(np.random.default_rng(seed).integers(least, below, shape))


def filled(model):
    """Gives each parameter values that depend only on its name and shape."""
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            target = torch.view_as_real(parameter) if parameter.is_complex() else parameter
            if not target.is_floating_point():
                continue
            values = normal(*target.shape, seed=zlib.crc32(name.encode()))
            if target.dim() > 1:
                values = values * max(target[0].numel(), 16) ** -0.5
            else:
                values = values * 0.1 + (not name.endswith("bias"))
            target.copy_(values)
    return model


def digest(*tensors):
    """The values' norm, and their products with three random unit vectors, scaled alike."""
    parts = [torch.view_as_real(x) if x.is_complex() else x for x in tensors]
    values = np.concatenate([x.detach().double().numpy().ravel() for x in parts])
    probes = np.random.default_rng(1).standard_normal((3, len(values)), np.float32)
    return [float(np.linalg.norm(values)), *map(float, probes @ values)]


def trainer(model, loss_of, lr=1e-2):
    """A function that takes one step of SGD, and gives the loss."""
    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], lr)

    def step():
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def download(model, file):
    """The path of a published model's file. The job is skipped if that is out of reach."""
    import huggingface_hub

    try:
        return huggingface_hub.hf_hub_download(model, file)
    except huggingface_hub.errors.LocalEntryNotFoundError:
        print(f"{model} cannot be downloaded from Hugging Face")
        sys.exit(77)


def main(check, timed):
    """`check()` gives results by name. `timed()` gives a function, whose median time is wanted."""
    mode, path = sys.argv[1:]
    if mode == "check":
        result = check()
    else:
        work, times = timed(), []
        work(), work()
        while len(times) < 3 or sum(times) < 1.5:
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
        result = statistics.median(times)
    if result is not None:
        with open(path, "w", encoding="utf-8") as file:
            json.dump(result, file)
