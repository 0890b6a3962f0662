"""Files of every dtype, slices, bytes, and a model with tied weights.

Timed: saving 128 MB, loading it and summing it.
"""

import tempfile
import zlib

import safetensors.torch
import torch
from torch import nn

import kit

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 float8_e4m3fn"


def check():
    values = kit.integers(9, 5, 3)
    tensors = {name: values.to(getattr(torch, name)) for name in DTYPES.split()}
    tensors |= {"empty": torch.zeros(0, 2), "scalar": torch.tensor(2.5)}
    data = safetensors.torch.save(tensors)
    results = {"checksum": str(zlib.crc32(data))}
    with tempfile.TemporaryDirectory() as folder:
        safetensors.torch.save_file(tensors, path := f"{folder}/all.safetensors")
        for loaded in (safetensors.torch.load_file(path), safetensors.torch.load(data)):
            assert {name: x.dtype for name, x in loaded.items()} == {
                name: x.dtype for name, x in tensors.items()
            }
            assert all(torch.equal(loaded[name].float(), x.float()) for name, x in tensors.items())
        with safetensors.safe_open(path, "pt") as file:
            results["slice"] = file.get_slice("int16")[1:4, :2].tolist()

        model, other = (nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5)) for _ in range(2))
        model[1].weight, other[1].weight = model[0].weight, other[0].weight
        safetensors.torch.save_model(model, path := f"{folder}/tied.safetensors")
        results["stored"] = sorted(safetensors.torch.load_file(path))
        safetensors.torch.load_model(other, path)
        assert all(map(torch.equal, model.parameters(), other.parameters()))
    return results


def timed():
    tensors = {str(seed): kit.normal(1024, 1024, seed=seed) for seed in range(32)}

    def work():
        with tempfile.TemporaryDirectory() as folder:
            safetensors.torch.save_file(tensors, path := f"{folder}/file.safetensors")
            return [x.sum().item() for x in safetensors.torch.load_file(path).values()]

    return work


if __name__ == "__main__":
    kit.main(check, timed)
