"""`plait.save(..., format="pytorch")`."""

import argparse
import io
import zipfile
from collections import OrderedDict

import numpy as np
import pytest
import torch

import plait

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
    "complex128",
    "float8_e4m3fn",
    "float8_e5m2",
]


def contents(fw):
    base = fw.arange(24.0).view(2, 3, 4)
    image = fw.nn.functional.conv2d(base[None], fw.ones(3, 2, 1, 1))
    return {
        "dtypes": [base[1, :, 1:].to(getattr(fw, name)) for name in DTYPES],
        "views": (
            base,
            base.permute(2, 0, 1)[1:],
            base[0, 0, :1].expand(5),
            base[:0],
            base[1, 1, 1],
        ),
        "image": image,
        "leaves": OrderedDict(a=fw.nn.Parameter(base.clone()), b=base.clone().requires_grad_()),
    }


@pytest.mark.parametrize("mmap", [False, True])
def test_pytorch_opens_it(mmap, tmp_path):
    others = [plait.Size([2]), plait.half, plait.device("cpu"), plait.strided, {1, 2}, b"x", 1j]
    plait.save([contents(plait), others], tmp_path / "file.pt", format="pytorch")
    found, others = torch.load(tmp_path / "file.pt", mmap=mmap)
    torch.testing.assert_close(found, contents(torch), rtol=0, atol=0, check_stride=True)
    assert others == [
        torch.Size([2]),
        torch.half,
        torch.device("cpu"),
        torch.strided,
        {1, 2},
        b"x",
        1j,
    ]
    assert isinstance(found["leaves"]["a"], torch.nn.Parameter)
    assert found["leaves"]["b"].requires_grad
    assert len({x.untyped_storage().data_ptr() for x in found["views"]}) == 1
    assert found["image"].data_ptr() % 64 == 0


def test_plait_opens_it():
    state = plait.nn.BatchNorm1d(2).state_dict()
    run = {"state": state, "array": np.arange(3), "options": argparse.Namespace(lr=0.1)}
    plait.save(run, file := io.BytesIO(), format="pytorch")
    assert zipfile.ZipFile(file).testzip() is None
    found = plait.load(io.BytesIO(file.getvalue()))
    plait.testing.assert_close(found["state"], state)
    assert found["state"]._metadata == state._metadata
    assert (found["array"].tolist(), found["options"].lr) == ([0, 1, 2], 0.1)


def test_a_failure_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file.pt").write_bytes(b"old")
    with pytest.raises(TypeError, match=r"but got plait.nn.modules.activation.ReLU; .*state_dict"):
        plait.save([plait.ones(1), plait.nn.ReLU()], path, format="pytorch")
    with pytest.raises(ValueError, match="'safetensors' or 'pytorch', but got 'torch'"):
        plait.save(1, path, format="torch")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
