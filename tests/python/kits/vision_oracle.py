"""Runs a line of source on plait.vision and on torchvision."""

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image

import plait
from oracle import dtype_name, to_numpy
from snippets import ERRORS, evaluate

LIBRARIES = {plait: plait.vision, torch: torchvision}

# Noise, so that no misplaced pixel goes unnoticed. The sides differ, and one is odd.
PIXELS = np.random.default_rng(0).integers(8, 248, (23, 30, 4), dtype=np.uint8)


def picture(mode="RGB"):
    return Image.fromarray(PIXELS if "A" in mode else PIXELS[..., :3]).convert(mode)


def image(fw, kind):
    """`kind` is a mode of Pillow's, or says what tensor to make."""
    if kind.isupper() or kind == "1":
        return picture(kind)
    planes = fw.from_numpy(PIXELS[..., :3].transpose(2, 0, 1).copy())
    return {
        "bytes": planes,
        "floats": planes / 255,
        "doubles": planes.double() / 255,
        "grey": planes[:1] / 255,
        "batch": fw.stack([planes, planes.flip(0) // 2]) / 255,
    }[kind]


def run(fw, source, kind="RGB"):
    vision = LIBRARIES[fw]
    T = vision.transforms
    scope = {"vision": vision, "T": T, "F": T.functional, **T.InterpolationMode.__members__}
    return evaluate(fw, source, x=image(fw, kind), pixels=PIXELS.copy(), **scope)


def assert_alike(ours, theirs, levels=0, strays=0.0):
    """Bytes agree within `levels` and floats within 2e-5, but for a share of `strays`."""
    if isinstance(theirs, tuple | list):
        assert type(ours) is type(theirs)
        for a, b in zip(ours, theirs, strict=True):
            assert_alike(a, b, levels, strays)
        return
    if isinstance(theirs, Image.Image):
        assert (ours.mode, ours.size) == (theirs.mode, theirs.size)
        assert ours.getpalette() == theirs.getpalette()
        a, b = np.asarray(ours), np.asarray(theirs)
    elif isinstance(theirs, torch.Tensor):
        assert (tuple(ours.shape), dtype_name(ours)) == (tuple(theirs.shape), dtype_name(theirs))
        a, b = to_numpy(ours), to_numpy(theirs)
    else:
        assert ours == theirs
        return
    error = np.abs(a.astype(float) - b.astype(float))
    wrong = ~(error <= (2e-5 if b.dtype.kind == "f" else levels))
    assert wrong.sum() <= strays * wrong.size, f"{wrong.mean():.2%} differ, by up to {error.max()}"


def check(source, kind="RGB", **tolerance):
    assert_alike(run(plait, source, kind), run(torch, source, kind), **tolerance)


def check_error(source, match, kind="RGB"):
    with pytest.raises(ERRORS) as theirs:
        run(torch, source, kind)
    with pytest.raises(theirs.type, match=match):
        run(plait, source, kind)
