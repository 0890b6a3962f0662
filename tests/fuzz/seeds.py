"""Writes sound files for each parser into the given folder, for the fuzzer to start from."""

import gzip
import io
import pickle
import struct
import sys
import tarfile
import zipfile
from argparse import Namespace
from collections import Counter, OrderedDict
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import plait
from plait import nn


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def unsealed(data):
    """The inverse of `sealed` in targets.py."""
    end = 8 + int.from_bytes(data[:8], "little")
    return data[8:end] + b"\0" + data[end:]


def values(fw):
    x = fw.arange(6.0).view(2, 3)
    yield x
    yield OrderedDict(a=x.t(), b=x[1], c=x > 2, d=fw.nn.Parameter(x.half()), e=x[:0].long())
    yield {1: [None, True, 2.5, float("inf"), "é", b"\1"], "t": (x.shape, x.dtype, x.device)}
    yield [x[:, 1:], x[:, :2], Namespace(a=Path("b"), c={1}), {0.5: range(2**70)}, Counter([1])]
    yield [np.arange(2), np.array(["a", None]), np.float32(1), np.random.default_rng(0)]


def checkpoint(_):
    for value in values(plait):
        yield unsealed(written(lambda file, value=value: plait.save(value, file)))


def graph(scratch):
    model = nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.Dropout())
    for function in (
        lambda x: {"sum": (x.exp() * 2).sum(1), "x": x},
        lambda x: (x @ x).softmax(-1).sort(2).values[..., [0, 2]].cumsum(3),
        model,
    ):
        plait.trace(function, plait.ones(2, 1, 3, 3)).save(scratch)
        yield unsealed(scratch.read_bytes())


def pytorch(_):
    for value in values(torch):
        for zipped in (True, False):
            options = {"_use_new_zipfile_serialization": zipped}
            yield written(lambda file, v=value, o=options: torch.save(v, file, **o))


def idx(_):
    for data in (struct.pack(">4I", 0x803, 2, 2, 2), struct.pack(">2I", 0xD01, 2)):
        yield data + bytes(8)
        yield gzip.compress(data + bytes(8))


def cifar(_):
    for protocol in (2, 4, 5):
        yield pickle.dumps({b"data": np.zeros((1, 3072), np.uint8), "labels": [3]}, protocol)


def image(_):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 255, (9, 17, 3), np.uint8))
    exif = Image.Exif()
    exif[0x112] = 6
    for kind, modes in {"JPEG": "RGB L CMYK", "PNG": "RGB RGBA L LA P 1"}.items():
        for number, mode in enumerate(modes.split()):
            options = {"exif": exif, "progressive": number == 1}
            yield written(lambda f, m=mode, k=kind, o=options: picture.convert(m).save(f, k, **o))
    yield written(lambda file: picture.convert("L").convert("I;16").save(file, "PNG"))


def archive(_):
    def write_tar(file):
        with tarfile.open(fileobj=file, mode="w") as tar:
            tar.addfile(tarfile.TarInfo("a/b"))

    def write_zip(file):
        with zipfile.ZipFile(file, "w") as zipped:
            zipped.writestr("a/b", "text", zipfile.ZIP_DEFLATED)
            zipped.writestr("d", "text", zipfile.ZIP_BZIP2)
            zipped.writestr("e", "text", zipfile.ZIP_LZMA)
            zipped.mkdir("c")

    yield from (written(write_tar)[:2048], written(write_zip))


if __name__ == "__main__":
    for make in (checkpoint, graph, pytorch, idx, cifar, image, archive):
        folder = Path(sys.argv[1], make.__name__)
        folder.mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(make(folder.with_suffix(".scratch"))):
            (folder / f"seed-{number}").write_bytes(data)
