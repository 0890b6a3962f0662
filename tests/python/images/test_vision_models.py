"""Models, their weights and picture grids, beside torchvision's."""

import hashlib
import io
import pickle
import re

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image

import plait
from oracle import assert_same, random_array
from plait.vision import models, utils
from snippets import error_lines, lines, run_script
from vision_oracle import LIBRARIES, assert_alike, check, check_error, image


def test_vision_is_imported_on_first_use():
    output = run_script("""
        import sys, plait
        print({"plait.vision", "PIL", "numpy", "multiprocessing"} & set(sys.modules))
        print(plait.vision.models.resnet18.__name__, plait.multiprocessing.__name__)
        print({"torch", "torchvision", "tqdm", "urllib.request"} & set(sys.modules))
    """)
    assert output.splitlines() == ["set()", "resnet18 plait.multiprocessing", "set()"]


@pytest.fixture
def no_initial_values(monkeypatch):
    """On the meta device, PyTorch takes longer to draw nothing than to build the layers."""
    for name in ("kaiming_normal_", "kaiming_uniform_", "normal_", "trunc_normal_", "uniform_"):
        monkeypatch.setattr(torch.nn.init, name, lambda *_, **__: None)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in models.list_models()),
        ("mobilenet_v2", {"width_mult": 0.35, "dropout": 0.1}),
        ("mobilenet_v3_large", {"width_mult": 0.75, "reduced_tail": True, "dilated": True}),
        ("efficientnet_b0", {"dropout": 0.5, "stochastic_depth_prob": 0.1, "num_classes": 3}),
        ("vit_b_32", {"image_size": 64, "representation_size": 5}),
    ],
)
def test_layers_and_keys(name, options, no_initial_values):
    def described(fw):
        with fw.device("meta"):
            model = LIBRARIES[fw].models.get_model(name, **options)
        # These two layers of `nn` print themselves otherwise than PyTorch's.
        text = re.sub(r"NonDynamicallyQuantizable|(?<=Hardswish\()inplace=True", "", repr(model))
        return [(key, tuple(x.shape)) for key, x in model.state_dict().items()], text

    assert described(plait) == described(torch)


@lines("""
    M.SqueezeNet("1_1", 3)
    M.vgg.make_layers([4, "M", 8], True)
    M.MobileNetV2(3, 0.25, [[1, 16, 1, 1], [6, 24, 2, 2]])
    M.mobilenet_v3_small(width_mult=0.25, dilated=True, num_classes=50)
    M.EfficientNet([E.FusedMBConvConfig(2, 3, 2, 8, 16, 2), E.MBConvConfig(4, 5, 2, 16, 8, 2)], 0.1)
    M.ConvNeXt([M.convnext.CNBlockConfig(16, 24, 2), M.convnext.CNBlockConfig(24, None, 1)], 0.1)
    M.VisionTransformer(64, 16, 2, 2, 32, 48, representation_size=20)
    M.VisionTransformer(64, 16, 1, 2, 32, 48, conv_stem_configs=[V.ConvStemConfig(8, 3, 4)] * 2)
""")
def test_small_models_start_and_compute_as_torchvisions(source):
    plait.manual_seed(0), torch.manual_seed(0)
    ours, theirs = (
        eval(source, {"M": M, "E": M.efficientnet, "V": M.vision_transformer}).double().eval()
        for M in (models, torchvision.models)
    )
    state = theirs.state_dict()
    for key, x in ours.state_dict().items():
        a, b = x.numpy(), state[key].numpy()
        slack = 6 * b.std() / b.size**0.5 + 1e-12
        np.testing.assert_allclose(
            [a.mean(), a.std()], [b.mean(), b.std()], atol=slack, err_msg=key
        )
        # Some start so small that the layers behind them would not show.
        state[key] += 0.05 * torch.randn(b.shape) if x.is_floating_point() else 0
    torch.save(state, file := io.BytesIO())
    ours.load_state_dict(plait.load(io.BytesIO(file.getvalue())))
    results = []
    for fw, model in ((plait, ours), (torch, theirs)):
        logits = model(fw.from_numpy(random_array((2, 3, 64, 64), "float64")))
        results.append([logits, fw.autograd.grad(logits.square().sum(), next(model.parameters()))])
    assert_same(*results, tolerance=1e-8)


@pytest.mark.parametrize("name", ["alexnet", "vgg11_bn"])
def test_the_large_classifiers_fit_their_features(name):
    with plait.device("meta"):
        assert models.get_model(name, num_classes=7)(plait.empty(2, 3, 99, 99)).shape == (2, 7)


def test_intermediate_layers():
    model = models.ResNet(models.BasicBlock, [1, 1, 1, 1]).eval()
    getter = models._utils.IntermediateLayerGetter(model, {"layer1": "fine", "maxpool": "stem"})
    found = getter(plait.rand(1, 3, 16, 16))
    assert list(found) == ["stem", "fine"] and list(getter)[-1] == "layer1"
    assert found["fine"].equal(model.layer1(found["stem"]))
    with pytest.raises(ValueError, match="expected return_layers among .*, but got .'head'."):
        models._utils.IntermediateLayerGetter(model, {"head": "0"})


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


def test_weights_are_those_that_torchvision_publishes():
    for name in models.list_models():
        ours, theirs = (M.get_model_weights(name) for M in (models, torchvision.models))
        assert ours is getattr(models, theirs.__name__) and getattr(models, name).__name__ == name
        assert list(ours.__members__) == list(theirs.__members__)
        for key, expected in theirs.__members__.items():
            found = models.get_weight(f"{ours.__name__}.{key}")
            assert found.url == expected.url and found.meta.items() <= expected.meta.items()
            a, b = found.transforms(), expected.transforms()
            assert (a.resize_size, a.crop_size, a.mean) == (b.resize_size, b.crop_size, b.mean)
            assert (a.std, a.interpolation.value) == (b.std, b.interpolation.value)
    assert pickle.loads(pickle.dumps([found, models.vgg16])) == [found, models.vgg16]
    options = {"include": ["vgg*", "*next*"], "exclude": "*_bn"}
    expected = torchvision.models.list_models(torchvision.models, **options)
    assert models.list_models(models, **options) == expected


@pytest.mark.parametrize("kind", ["RGB", "floats", "batch"])
def test_the_transform_of_weights(kind):
    ours, theirs = (
        LIBRARIES[fw].models.ResNet50_Weights.DEFAULT.transforms(resize_size=12, crop_size=9)(
            image(fw, kind)
        )
        for fw in (plait, torch)
    )
    assert_alike(ours, theirs)


@pytest.fixture
def no_real_host(server, tmp_path, monkeypatch):
    """Every model's weights are at the test's server, and the cache is empty."""
    monkeypatch.setattr(plait.hub, "_chosen_dir", str(tmp_path))
    for name in models.list_models():
        for weights in models.get_model_weights(name):
            monkeypatch.setattr(weights.value, "url", f"{server.url}{name}-0.pth")
    return server


def test_weights_are_fetched_checked_and_loaded(no_real_host):
    theirs = torchvision.models.mobilenet_v3_small().state_dict()
    # The oldest files have the format from before zip, and norms that count no batches.
    state = {key: x for key, x in theirs.items() if "num_batches" not in key}
    torch.save(state, file := io.BytesIO(), _use_new_zipfile_serialization=False)
    name = f"small-{hashlib.sha256(file.getvalue()).hexdigest()[:8]}.pth"
    weights = models.MobileNet_V3_Small_Weights.DEFAULT
    weights.value.url, no_real_host.files[name] = no_real_host.url + name, file.getvalue()
    for options in ({"weights": weights}, {"weights": "DEFAULT"}, {"pretrained": True}):
        model = models.mobilenet_v3_small(**options, progress=False)
        assert_same(model.classifier[3].weight.detach(), state["classifier.3.weight"])
    assert no_real_host.requests == [f"/{name}"]


def test_a_transformer_takes_the_older_keys_of_the_published_files():
    new, old = (models.VisionTransformer(8, 4, 1, 1, 4, 6) for _ in range(2))
    names = {"0": "mlp.linear_1", "3": "mlp.linear_2"}
    state = old.state_dict().items()
    new.load_state_dict({re.sub(r"mlp\.(\d)", lambda m: names[m[1]], key): x for key, x in state})
    plait.testing.assert_close(new.state_dict(), old.state_dict())


@error_lines("""
    resnet18(weights="V9") -> one of ResNet18_Weights's .*, but got 'V9'
    resnet18(weights=VGG16_Weights.DEFAULT) -> but got VGG16_Weights.IMAGENET1K_V1
    resnet18(weights="DEFAULT", pretrained=True) -> either weights or pretrained
    resnet18(weights="DEFAULT", num_classes=10) -> expected num_classes=1000 with ResNet18_Weights
    vit_l_16(weights="IMAGENET1K_SWAG_E2E_V1", image_size=224) -> expected image_size=512
    resnet18(True) -> cannot download http://127.0.0.1.*404
    get_model("lenet") -> Unknown model lenet
    get_weight("DEFAULT") -> a name such as
""")
def test_errors_of_weights(source, match, no_real_host):
    with pytest.raises((KeyError, TypeError, ValueError, RuntimeError), match=match):
        eval(source, dict(vars(models)))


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
