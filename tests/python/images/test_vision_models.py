"""ResNets and picture grids, beside torchvision's."""

import io

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image

import plait
from oracle import assert_same, random_array
from plait.vision import models, utils
from snippets import error_lines, lines, run_script
from vision_oracle import check, check_error


def test_vision_is_imported_on_first_use():
    output = run_script("""
        import sys, plait
        print({"plait.vision", "PIL", "numpy", "multiprocessing"} & set(sys.modules))
        print(plait.vision.models.resnet18.__name__, plait.multiprocessing.__name__)
        print({"torch", "torchvision", "tqdm", "urllib.request"} & set(sys.modules))
    """)
    assert output.splitlines() == ["set()", "resnet18 plait.multiprocessing", "set()"]


@pytest.mark.parametrize("depth", [18, 34, 50, 101, 152])
def test_layers_and_keys(depth):
    def described(fw, library):
        with fw.device("meta"):
            model = getattr(library, f"resnet{depth}")()
        shapes = [(key, tuple(x.shape)) for key, x in model.state_dict().items()]
        layers = [(name, type(layer).__name__) for name, layer in model.named_modules()]
        return shapes, layers

    assert described(plait, models) == described(torch, torchvision.models)


@pytest.mark.parametrize(
    ("block", "options"),
    [
        ("BasicBlock", {}),
        ("Bottleneck", {"groups": 2, "width_per_group": 4}),
        ("Bottleneck", {"width_per_group": 8, "replace_stride_with_dilation": [False, True, True]}),
    ],
)
def test_a_file_of_torchvisions_weights_gives_its_logits_and_gradients(block, options):
    torch.manual_seed(0)
    ours, theirs = (
        library.ResNet(getattr(library, block), [1, 2, 2, 1], num_classes=5, **options).double()
        for library in (models.resnet, torchvision.models.resnet)
    )
    torch.save(theirs.state_dict(), file := io.BytesIO())
    ours.load_state_dict(plait.load(io.BytesIO(file.getvalue())))
    results = []
    for fw, model in ((plait, ours), (torch, theirs)):
        logits = model(fw.from_numpy(random_array((3, 3, 40, 36), "float64")))
        logits.square().sum().backward()
        results.append([logits, model.conv1.weight.grad, model.layer4[0].bn2.running_var])
    assert_same(*results, tolerance=1e-8)


def test_initial_weights_have_torchvisions_spread():
    plait.manual_seed(0), torch.manual_seed(0)
    ours, theirs = (
        library.resnet18(zero_init_residual=True).state_dict()
        for library in (models, torchvision.models)
    )
    for key, expected in theirs.items():
        a, b = ours[key].numpy(), expected.numpy()
        np.testing.assert_allclose([a.mean(), a.std()], [b.mean(), b.std()], atol=b.std() / 10)


@pytest.mark.parametrize("options", [{"weights": "DEFAULT"}, {"pretrained": True}])
def test_weights_are_refused(options):
    with pytest.raises(ValueError, match="resnet50: expected weights=None.*load_state_dict"):
        models.resnet50(**options)


@lines("""
    r(11, 3, 4, 5)
    r(5, 1, 4, 5), nrow=2, padding=1, pad_value=0.5
    [r(3, 4, 5), r(3, 4, 5)], padding=0
    r(4, 5)
    r(1, 4, 5), normalize=True
    r(3, 4, 2, 2), normalize=True, scale_each=True
    r(3, 3, 2, 2), normalize=True, value_range=(-1, 1)
    fw.ones(2, 3, 2, 2), normalize=True
    r(3, 3, 2, 2, dtype="uint8")
""")
def test_make_grid(source):
    check(f"vision.utils.make_grid({source})")


@error_lines("""
    vision.utils.make_grid(pixels) -> a tensor or a list of tensors, but got ndarray
    vision.utils.save_image(fw.ones(3, 2, 2).byte(), "never.png") -> floats from 0 to 1
""")
def test_errors(source, match):
    check_error(source, match)


def test_save_image_writes_torchvisions_pixels(tmp_path):
    batch = random_array((5, 3, 6, 7))
    torchvision.utils.save_image(torch.from_numpy(batch), tmp_path / "theirs.png", nrow=3)
    utils.save_image(plait.from_numpy(batch).requires_grad_(), tmp_path / "ours.png", nrow=3)
    utils.save_image(plait.from_numpy(batch), stream := io.BytesIO(), "bmp", nrow=3)
    for file in (tmp_path / "ours.png", stream):
        np.testing.assert_array_equal(Image.open(file), Image.open(tmp_path / "theirs.png"))


def test_a_failed_save_keeps_the_old_file(tmp_path):
    path = tmp_path / "picture.jpg"
    path.write_bytes(b"old")
    with pytest.raises(OSError, match="cannot write mode RGBA"):
        utils.save_image(plait.ones(4, 2, 2), path)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_save_image_keeps_a_files_permissions(tmp_path):
    path = tmp_path / "private.png"
    path.touch(0o600)
    utils.save_image(plait.ones(3, 2, 2), path)
    assert path.read_bytes().startswith(b"\x89PNG") and path.stat().st_mode & 0o777 == 0o600
