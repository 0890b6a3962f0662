"""Runs many architectures forward and backward, and stores samples of what each computes.

usage: sweep.py transformers|timm FOLDER [NAME ...]

For each it writes NAME.npz, or NAME.txt with the error. Those that have either are skipped.
A name that ends in @float64 runs in that dtype.
"""

import importlib
import multiprocessing
import resource
import sys
import traceback
from pathlib import Path

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import kit

SECONDS, BYTES, SAMPLES = 60, 6 << 30, 512


def sample(tensor):
    values = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    values = values.detach().flatten()
    return values[:: max(len(values) // SAMPLES, 1) | 1].double().numpy()


def results_of(output):
    return [x for x in tree_leaves(output) if torch.is_tensor(x) and x.is_floating_point()]


def compute(family, name):
    """An architecture counts only if its result does not depend on the seed."""
    name, _, is_double = name.partition("@")
    runs = []
    for seed in range(1 + family.MAY_BE_RANDOM):
        torch.manual_seed(seed)
        np.random.seed(seed)
        model, inputs = family.build(name, is_reloaded=seed == family.MAY_BE_RANDOM)
        if is_double:
            model = model.double()
            inputs = {k: x.double() if x.is_floating_point() else x for k, x in inputs.items()}
        runs.append(results_of(model.eval()(**inputs)))
    if not all(torch.allclose(a, b, 1e-4, 1e-5) for a, b in zip(runs[0], runs[-1], strict=True)):
        raise ValueError("its result is random or NaN, or changes when it is saved and loaded")
    results = [x.nan_to_num(0, 0, 0).clamp(-1e4, 1e4) for x in runs[-1]]
    sum((x * kit.normal(*x.shape)).sum() for x in results if x.requires_grad).backward()
    gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    return {
        **{f"result {i}": sample(x) for i, x in enumerate(results)},
        **{f"gradient {name}": sample(x) for name, x in gradients.items()},
    }


def store(family, name, folder):
    resource.setrlimit(resource.RLIMIT_DATA, (BYTES, BYTES))
    try:
        np.savez(folder / f"{name}.npz", **compute(family, name))
    except Exception:
        (folder / f"{name}.txt").write_text(traceback.format_exc())


def main(library, folder, *names):
    family, folder = importlib.import_module(f"sweep_{library}"), Path(folder)
    folder.mkdir(parents=True, exist_ok=True)

    def is_stored(name):
        return any((folder / f"{name}.{suffix}").exists() for suffix in ("npz", "txt"))

    for name in names or family.names():
        if is_stored(name):
            continue
        child = multiprocessing.get_context("fork").Process(
            target=store, args=(family, name, folder)
        )
        child.start()
        child.join(SECONDS)
        child.kill()
        if not is_stored(name):
            (folder / f"{name}.txt").write_text(f"its process ended with {child.exitcode}")


if __name__ == "__main__":
    main(*sys.argv[1:])
