"""The functional transforms, beside torchvision's."""

import numpy as np
import pytest
import torch
from PIL import Image

import plait
from plait.vision.transforms import functional as F
from snippets import error_lines, lines
from vision_oracle import PIXELS, assert_alike, check, check_error, image, picture, run

TENSORS = ["bytes", "floats", "doubles", "grey", "batch"]


@lines("""
    F.get_dimensions(x), F.get_image_size(x), F.get_image_num_channels(x)
    F.hflip(x), F.vflip(x)
    F.crop(x, 2, 3, 10, 20), F.crop(x, -2, -3, 10, 40), F.crop(x, 20, 25, 10, 10)
    [F.center_crop(x, size) for size in (10, 11, 12, 13, [9], (20, 27), (26, 7), (28, 35), 40)]
    F.five_crop(x, (10, 13)), F.ten_crop(x, 8), F.ten_crop(x, [8], vertical_flip=True)
    F.pad(x, 3), F.pad(x, [1, 2], fill=1), F.pad(x, (1, 2, 3, 4)), F.pad(x, [-1, 2, 3, -4])
    [F.pad(x, [1, 2, 3, 4], padding_mode=mode) for mode in ("edge", "reflect", "symmetric")]
    F.pad(x, [-1, 2, 3, -4], padding_mode="symmetric")
    F.resize(x, 23), F.resize(x, [11, 45], NEAREST), F.resize(x, 12, NEAREST_EXACT)
""")
def test_moving_pixels_is_exact(source):
    for kind in ["RGB", "L", "RGBA", "P", "F", *TENSORS]:
        check(source, kind)


@lines("""
    F.resize(x, 12), F.resize(x, [40]), F.resize(x, (9, 50)), F.resize(x, 20, max_size=22)
    F.resize(F.crop(x, 0, 0, 23, 7), 10), F.resize(F.crop(x, 0, 0, 23, 7), 10, max_size=25)
    F.resize(x, 12, BICUBIC), F.resize(x, 50, BICUBIC), F.resize(x, 12, 3)
    F.resized_crop(x, 2, 3, 15, 20, [8, 8]), F.resized_crop(x, -2, 20, 15, 20, [30, 9], BICUBIC)
    [F.adjust_brightness(x, factor) for factor in (0, 0.6, 1.7)]
    [F.adjust_contrast(x, factor) for factor in (0, 0.6, 1.7)]
    [F.adjust_saturation(x, factor) for factor in (0, 0.6, 1.7)]
    [F.adjust_sharpness(x, factor) for factor in (0, 0.6, 1.7)]
    [F.adjust_hue(x, factor) for factor in (-0.5, -0.13, 0, 0.3, 0.5)]
    F.adjust_gamma(x, 0.5), F.adjust_gamma(x, 2.2, gain=1.3)
    F.rgb_to_grayscale(x), F.rgb_to_grayscale(x, F.get_image_num_channels(x))
    F.invert(x), F.autocontrast(x), F.solarize(x, 0.5)
""")
def test_resizing_and_colour(source):
    for kind in ["RGB", "L"]:
        check(source, kind)
    # Floats that differ in their last bit can round to neighbouring bytes.
    for kind in TENSORS:
        check(source, kind, levels=1)


@lines("""
    F.gaussian_blur(x, 5), F.gaussian_blur(x, [3, 7], [0.7, 2.0]), F.gaussian_blur(x, 1, 1.0)
    fw.manual_seed(0); F.elastic_transform(x, r(1, 23, 30, 2, dtype="float32") / 9)
    F.elastic_transform(x, r(1, 23, 30, 2, dtype="float32") / 9, NEAREST, fill=[1.0])
""")
def test_what_runs_on_tensors_for_pillow_images_too(source):
    for kind in ["RGB", "L", "bytes", "floats", "grey", "batch"]:
        check(source, kind, levels=1)


@pytest.mark.parametrize(
    ("source", "kinds"),
    [
        ("[F.resize(x, 12, mode) for mode in (BOX, HAMMING, LANCZOS)]", ["RGB", "L"]),
        ("F.resize(x, 9, antialias=False), F.resize(x, 9, BICUBIC, antialias=None)", ["floats"]),
        ("F.pad(x, 2, fill=(1, 2, 3)), F.to_grayscale(x, 3)", ["RGB"]),
        ("F.equalize(x), F.equalize(F.crop(x, 0, 0, 5, 5)), F.solarize(x, 99.5)", ["RGB", "bytes"]),
        ("[F.posterize(x, bits) for bits in (1, 5, 8)]", ["RGB", "L", "bytes"]),
        ("F.autocontrast(x * 0 + 1), F.adjust_hue(x * 0, 0.2)", ["bytes", "floats"]),
        ("F.erase(x, 1, 2, 5, 40, 1), x, F.erase(x, 3, 3, 1, 1, 0, True) is x", TENSORS),
        ("F.to_tensor(x), F.pil_to_tensor(x)", ["RGB", "L", "RGBA", "CMYK", "P", "I", "F"]),
        ("F.to_tensor(x)", ["1", "LA"]),
        ("F.to_tensor(pixels), F.to_tensor(pixels[..., 0]), F.to_tensor(pixels / 7)", ["RGB"]),
        ("F.to_pil_image(x)", ["bytes", "floats", "doubles", "grey"]),
        ("F.to_pil_image(x, 'F'), F.to_pil_image(x[0]), F.to_pil_image((x * 999).int())", ["grey"]),
        ("F.to_pil_image(pixels), F.to_pil_image(pixels, 'CMYK')", ["RGB"]),
        ("F.normalize(x, [0.1, 0.2, 0.3], (1, 2, 3)), F.normalize(x, 0.5, 0.5), x", ["floats"]),
        ("F.normalize(x, fw.ones(3), np.full(3, 2.0), inplace=True), x", ["batch", "doubles"]),
        ("[F.convert_image_dtype(x, t) for t in (fw.uint8, fw.int16, fw.double)]", TENSORS),
        ("F.convert_image_dtype(F.convert_image_dtype(x, fw.int32), fw.uint8)", ["bytes"]),
    ],
)
def test_some_kinds_of_image(source, kinds):
    for kind in kinds:
        check(source, kind)


WARPS = lines("""
    F.rotate(x, 33, MODE), F.rotate(x, -100.5, MODE, fill=[1.0]), \
        F.rotate(x, 20, MODE, center=[3, 9])
    F.rotate(x, 33, MODE, expand=True), F.rotate(x, 180, MODE, expand=True)
    F.affine(x, 0, [3, -2], 1, 0, MODE), F.affine(x, 21, [1, 2], 1.3, 11, MODE, fill=[1.0])
    F.affine(x, -70, [0, 0], 0.8, [10, -20], MODE, center=[5, 4])
    F.perspective(x, [[0, 0], [29, 0], [29, 22], [0, 22]], [[3, 1], [27, 4], [22, 21], [1, 17]], \
        MODE)
""")


@WARPS
def test_bilinear_warps(source):
    for kind in ["RGB", "L", *TENSORS]:
        check(source.replace("MODE", "BILINEAR"), kind, levels=1)


@WARPS
def test_nearest_warps(source):
    # A point on the border between two pixels may fall to either.
    for kind in ["RGB", "P", "bytes", "batch"]:
        check(source.replace("MODE", "NEAREST"), kind, strays=0.005)


def test_a_grey_tensor_gets_the_channels_that_are_asked_for():
    grey = image(plait, "grey")
    assert F.rgb_to_grayscale(grey, 3).equal(grey.expand(3, -1, -1))


def test_gradients_flow_through_transforms():
    # Where two channels are equal, the hue has no one gradient.
    source = (
        "x += r(3, 1, 1) / 9999; x.requires_grad_(); "
        "y = F.rotate(F.resize(F.adjust_hue(x, 0.1), 16), 10, BILINEAR); "
        "F.normalize(F.gaussian_blur(F.pad(y, 1), 3), 0.5, 2).square().sum().backward(); x.grad"
    )
    check(source, "doubles")


@error_lines("""
    F.to_tensor([1]) -> to_tensor: expected a Pillow image or an array, but got list
    F.to_tensor(pixels[None]) -> to_tensor: expected .H, W. or .H, W, C.
    F.pil_to_tensor(pixels) -> expected a Pillow image, but got ndarray
    F.to_pil_image(fw.ones(5, 2, 2)) -> 1 to 4 channels
    F.to_pil_image(fw.ones(1, 3, 2, 2)) -> one image
    F.to_pil_image(pixels, "RGB") -> expected mode RGBA
    F.to_pil_image(fw.ones(3, 2, 2).long()) -> no mode
    F.normalize(x, 0, 1) -> as from ToTensor, but got Image
    F.normalize(F.pil_to_tensor(x), 0, 1) -> uint8
    F.normalize(F.to_tensor(x), 0, [1, 0, 1]) -> no zero in std
    F.normalize(F.to_tensor(x)[:1], [0, 0, 0], 1) -> image with 1 channels, but got 3
    F.normalize(fw.ones(2, 2), 0, 1) -> C, H, W
    F.convert_image_dtype(fw.ones(1), fw.int32) -> without overflow
    F.resize(pixels, 4) -> resize: expected a Pillow image or a tensor, but got ndarray
    F.resize(x, [1, 2, 3]) -> one or two numbers
    F.resize(x, 0) -> positive size
    F.resize(x, 8, max_size=8) -> max_size above
    F.resize(x, [8, 8], max_size=9) -> only with one size
    F.resize(x, 8, "bilinear") -> InterpolationMode
    F.pad(x, [1, 2, 3]) -> 1, 2 or 4 integers
    F.pad(x, 1, padding_mode="wrap") -> padding_mode
    F.pad(x, 1, fill=(1, 2)) -> 1 or 3 fill values
    F.five_crop(x, 24) -> within .23, 30.
    F.hflip(fw.ones(3)) -> hflip: expected an image
    F.adjust_hue(x, 0.6) -> from -0.5 to 0.5
    F.adjust_contrast(F.to_tensor(x), -1) -> factor of 0 or more
    F.adjust_brightness(fw.ones(2, 4, 4), 1) -> 1 or 3 channels
    F.posterize(F.to_tensor(x), 4) -> uint8
    F.solarize(F.to_tensor(x), 128) -> threshold up to 1
    F.gaussian_blur(x, 4) -> odd
    F.gaussian_blur(x, 3, 0.0) -> positive sigma
    F.rotate(x, "9") -> angle
    F.rotate(F.to_tensor(x), 9, BICUBIC) -> NEAREST or BILINEAR
    F.affine(x, 0, [0, 0], 0, 0) -> positive scale
    F.perspective(x, [[0, 0]], [[0, 0]]) -> 4 startpoints
    F.elastic_transform(x, fw.ones(1, 2, 2, 2)) -> 1, 23, 30, 2
    F.erase(x, 0, 0, 1, 1, 0) -> expected a tensor
""")
def test_errors(source, match):
    check_error(source, match)


@pytest.mark.parametrize("kind", ["RGB", "bytes", "floats", "batch"])
def test_image_normalize_is_to_tensor_then_normalize(kind):
    statistics = "[0.4, 0.5, 0.6], [0.2, 0.3, 0.25]"
    theirs = run(torch, f"F.normalize(x, {statistics})", "batch" if kind == "batch" else "floats")
    assert_alike(run(plait, f"T.ImageNormalize({statistics})(x)", kind), theirs)


def test_image_normalize_takes_arrays_and_grey_images():
    for given in (PIXELS, PIXELS[::-1, ::2, 1], PIXELS / np.float32(255), picture("L")):
        two_steps = F.normalize(F.to_tensor(given), 0.3, 0.7)
        assert plait.equal(F.image_normalize(given, 0.3, 0.7), two_steps)
    with pytest.raises(TypeError, match="bytes or floats, but got plait.int32"):
        F.image_normalize(picture("I"), 0, 1)


def test_to_tensor_follows_the_default_dtype():
    plait.set_default_dtype(plait.float64)
    try:
        converted = F.to_tensor(picture())
    finally:
        plait.set_default_dtype(plait.float32)
    np.testing.assert_array_equal(converted.numpy(), PIXELS[..., :3].transpose(2, 0, 1) / 255)


def test_values_do_not_wrap_around():
    bright = Image.fromarray(np.array([[0, 40000, 65535]], np.uint16))
    assert F.to_tensor(bright).tolist() == F.pil_to_tensor(bright).tolist() == [[[0, 40000, 65535]]]
    overshoot = plait.tensor([[-0.1, 0.5, 1.1]])
    assert np.asarray(F.to_pil_image(overshoot)).tolist() == [[0, 127, 255]]
    assert F.convert_image_dtype(overshoot, plait.uint8).tolist() == [[0, 127, 255]]


def test_tensors_pad_with_a_colour_like_pillow_images():
    padded = F.pad(image(plait, "bytes"), 2, fill=(1, 2, 3))
    assert_alike(padded, run(torch, "F.pil_to_tensor(F.pad(x, 2, fill=(1, 2, 3)))"))


@pytest.mark.parametrize("mode", ["1", "CMYK", "I", "LA"])
def test_reflecting_keeps_the_mode(mode):
    padded, pixels = F.pad(picture(mode), 2, padding_mode="reflect"), np.asarray(picture(mode))
    expected = np.pad(pixels, [(2, 2), (2, 2), (0, 0)][: pixels.ndim], "reflect")
    assert padded.mode == mode
    np.testing.assert_array_equal(np.asarray(padded), expected)
