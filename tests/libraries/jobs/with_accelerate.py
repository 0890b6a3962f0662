"""A prepared loop with accumulation, `save_state` and `load_state`, and weights offloaded to disk.

Timed: an epoch of a perceptron of width 512 on 2,048 samples.
"""

import tempfile

import accelerate
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import kit


def network(width):
    return nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 4))


def prepared(width, count, size):
    accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=2)
    model = kit.filled(network(width))
    data = DataLoader(TensorDataset(kit.normal(count, width), kit.integers(4, count)), size)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
    model, optimizer, data = accelerator.prepare(model, optimizer, data)

    def epoch():
        for inputs, labels in data:
            with accelerator.accumulate(model):
                accelerator.backward(nn.functional.cross_entropy(model(inputs), labels))
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                optimizer.zero_grad()
        return kit.digest(model[2].weight)

    return accelerator, model, epoch


def check():
    accelerator, model, epoch = prepared(8, 32, 4)
    results = {"first epoch": epoch()}
    with tempfile.TemporaryDirectory() as folder:
        accelerator.save_state(f"{folder}/state")
        results["second epoch"] = epoch()
        accelerator.load_state(f"{folder}/state")
        assert epoch() == results["second epoch"]

        accelerator.save_model(model, f"{folder}/model")
        with accelerate.init_empty_weights():
            empty = network(8)
        assert empty[0].weight.is_meta
        offloaded = accelerate.load_checkpoint_and_dispatch(
            empty, f"{folder}/model", {"0": "cpu", "2": "disk"}, offload_folder=f"{folder}/disk"
        )
        results["offloaded"] = kit.digest(offloaded(kit.normal(3, 8)))
    return results


def timed():
    return prepared(512, 2048, 64)[2]


if __name__ == "__main__":
    kit.main(check, timed)
