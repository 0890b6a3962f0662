"""Images with more than 8 bits or more than one page lose neither."""

import os
import runpy
from pathlib import Path

import numpy as np
import pytest
import torchvision
from PIL import Image

import plait
from plait.utils.data import DataLoader, default_collate
from plait.utils.data.datapipes.utils.decoder import ImageHandler
from plait.vision import io
from plait.vision import transforms as T
from plait.vision.datasets import ImageFolder
from plait.vision.transforms import functional as F

MODES = ["UNCHANGED", "GRAY", "GRAY_ALPHA", "RGB", "RGB_ALPHA"]
DEEP = np.random.default_rng(0).integers(0, 2**16, (4, 9, 12), np.uint16)
DEEP[:, 0, :2] = 0, 65535

needs_data = pytest.mark.skipif(
    "PLAIT_TEST_DATA" not in os.environ, reason="PLAIT_TEST_DATA is not set"
)


@pytest.fixture
def folder(tmp_path):
    """The only class of an image folder."""
    (tmp_path / "a").mkdir()
    return tmp_path / "a"


def assert_equal(tensor, expected):
    np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)


def first_batch(folder, **options):
    return next(iter(DataLoader(ImageFolder(folder.parent, T.PILToTensor()), **options)))[0]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_pngs_are_written_whole_and_read_as_in_torchvision(channels, tmp_path):
    io.write_png(plait.from_numpy(DEEP[:channels]), path := tmp_path / "a.png")
    assert_equal(io.read_image(path), DEEP[:channels])
    for mode in MODES:
        expected = torchvision.io.decode_image(path, mode).numpy()
        assert_equal(io.read_image(path, mode), expected)
        assert_equal(io.decode_image(io.read_file(path), mode), expected)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm", "big-endian.tif"])
def test_16_bits_arrive_whole_and_white_is_one(name, tmp_path):
    stored = DEEP[0].astype(">u2" if name.startswith("big") else "u2")
    Image.fromarray(stored).save(path := tmp_path / name)
    images = [io.read_image(path), io.read_image(path, "GRAY"), io.read_image(path, "RGB")[2:]]
    if name != "a.pgm":  # which Pillow opens as 32 bits
        with Image.open(path) as image:
            images += [F.pil_to_tensor(image), F.to_tensor(image)]
            images.append(default_collate([image]).squeeze(-1))
    for image in images:
        assert_equal(image, DEEP[:1])
    scaled = DEEP[:1].astype(np.float32) / 65535
    assert_equal(T.ConvertImageDtype(plait.float32)(images[0]), scaled)
    assert_equal(T.ImageNormalize(0, 1)(images[0]), scaled)
    assert_equal(ImageHandler("torchl")("png", path.read_bytes()), scaled)
    assert_equal(ImageHandler("torchl8")("png", path.read_bytes()), (DEEP[:1] >> 8).astype("u1"))
    assert io.read_image(path, "GRAY_ALPHA")[1].min().item() == 65535
    assert_equal(F.pil_to_tensor(F.to_pil_image(images[0])), DEEP[:1])


def test_16_bits_convert_to_other_depths_and_back():
    image = plait.from_numpy(DEEP)
    assert_equal(F.convert_image_dtype(image, plait.uint8), (DEEP >> 8).astype(np.uint8))
    for dtype in (plait.uint32, plait.uint64, plait.int32, plait.float32, plait.float64):
        assert_equal(F.convert_image_dtype(F.convert_image_dtype(image, dtype), plait.uint16), DEEP)


@pytest.mark.parametrize(
    "transform",
    [
        lambda x: F.resize(x, [18, 24]),
        lambda x: F.resize(x, [5, 6]),
        lambda x: F.center_crop(F.rotate(x, 20, T.InterpolationMode.BILINEAR), 4),
        lambda x: F.center_crop(F.affine(x, 10, [1, 0], 1.5, 0, T.InterpolationMode.BILINEAR), 4),
        lambda x: F.affine(x, 0, [2, 0], 1, 0, fill=40000),
        lambda x: F.rotate(x, 90, fill=40000, center=(4, 4)),
        lambda x: F.pad(x, 2, fill=40000),
        lambda x: F.pad(x, 2, padding_mode="reflect"),
        lambda x: F.crop(x, -1, 3, 6, 12),
        lambda x: F.gaussian_blur(x, 3),
        F.hflip,
        F.rgb_to_grayscale,
    ],
)
@pytest.mark.parametrize("stored", ["<u2", ">u2"])
def test_a_16_bit_pillow_image_is_transformed_like_its_tensor(transform, stored):
    result = F.pil_to_tensor(transform(Image.fromarray(DEEP[0].astype(stored))))
    expected = transform(plait.from_numpy(DEEP[:1]))
    assert result.dtype == expected.dtype == plait.uint16
    # Pillow rounds after each direction.
    assert (result.int() - expected.int()).abs().max().item() <= 1


@pytest.mark.parametrize("dtype", ["uint16", "int32", "float32"])
def test_colour_transforms_do_not_clip_a_deep_pillow_image(dtype):
    image = Image.fromarray(DEEP[0].astype(dtype))
    for transform in (T.Grayscale(3), lambda x: F.adjust_gamma(x, 1)):
        with pytest.raises(TypeError, match="8 bits.*PILToTensor"):
            transform(image)


@pytest.mark.parametrize("dtype", [plait.uint16, plait.int32, plait.uint32, plait.uint64], ids=str)
def test_white_stays_white_in_every_depth(dtype):
    top = plait.iinfo(dtype).max
    image = plait.tensor([[[0, top - 1, top]]], dtype=dtype)
    nearest = F.resize(image, [1, 6], T.InterpolationMode.NEAREST)[..., ::2]
    assert dtype == plait.uint64 or nearest.equal(image)
    for result in (nearest, F.adjust_brightness(image, 2), F.autocontrast(image)):
        assert result[0, 0, 2].item() == pytest.approx(top, rel=1e-6)


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("content", ["PNG", "TIFF"])
def test_a_folder_keeps_the_upper_byte_however_dark_the_image_is(content, native, folder):
    for values in (DEEP[0], DEEP[0] % 9 * 257, DEEP[0] * 0, DEEP[0] >> 4):
        Image.fromarray(values).save(folder / "a.png", content)
        assert_equal(first_batch(folder, native=native)[0, 1], (values >> 8).astype(np.uint8))
    assert_equal(ImageFolder(folder.parent, loader=io.read_image)[0][0], DEEP[:1] >> 4)


def test_floats_are_given_or_refused(folder):
    floats = DEEP[:1].astype(np.float32) / 65535
    Image.fromarray(floats[0]).save(path := folder / "a.tif")
    assert_equal(io.read_image(path), floats)
    assert_equal(io.read_image(path, "RGB"), floats.repeat(3, 0))
    assert_equal(ImageHandler("torchl")("png", path.read_bytes()), floats)
    with pytest.raises(OSError, match="a.tif.*floats run from 0.0 to 1.0.*read_image"):
        first_batch(folder)
    with pytest.raises(OSError, match="floats.*read_image"):
        ImageHandler("pil")("png", path.read_bytes())


def test_unsigned_32_bit_tiffs_stay_positive(tmp_path):
    values = DEEP[:1].astype(np.uint32) * 65537
    Image.fromarray(values[0].view(np.int32)).save(path := tmp_path / "a.tif")
    signed = bytes.fromhex("5301 0300 01000000 0200")  # the entry for SampleFormat
    path.write_bytes(path.read_bytes().replace(signed, signed[:-2] + b"\1\0"))
    assert_equal(io.read_image(path), values)


@needs_data
def test_a_16_bit_colour_tiff_is_not_silently_narrowed():
    path = Path(os.environ["PLAIT_TEST_DATA"], "image-formats/tiff/tiff_16bit_RGB.tiff")
    with pytest.raises(OSError, match='upper 8 of its 16 bits.*mode="RGB"'):
        io.read_image(path)
    assert io.read_image(path, "RGB").shape == (3, 40, 100)


def test_a_16_bit_colour_ppm_is_not_silently_narrowed(tmp_path):
    (path := tmp_path / "a.ppm").write_bytes(b"P6 1 1 65535\n" + b"\xff" * 6)
    with pytest.raises(OSError, match="upper 8 of its 16 bits"):
        io.read_image(path)
    assert io.read_image(path, "RGB").flatten().tolist() == [255] * 3
    for content in (b"P1 1 1\n0", b"P4 1 1\n\0", b"P2 1 1 9\n9", b"P6 1 1 255\n\xff\xff\xff"):
        path.write_bytes(content)
        assert io.read_image(path).min().item() == 255


def save_pages(path, pages, *format, **options):
    first, *rest = map(Image.fromarray, pages)
    first.save(path, *format, save_all=True, append_images=rest, **options)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float32"])
def test_a_tiff_stack_is_read_whole(dtype, tmp_path):
    save_pages(path := tmp_path / "a.tif", DEEP.astype(dtype))
    assert_equal(io.read_image(path), DEEP.astype(dtype)[:, None])
    assert_equal(io.decode_image(io.read_file(path)), DEEP.astype(dtype)[:, None])
    with pytest.raises(ValueError, match="4 pages of .*a.tif.*max_pixels"):
        io.read_image(path, max_pixels=DEEP.size - 1)


@pytest.mark.parametrize("content", ["TIFF", "GIF", "PNG", "WEBP"])
def test_frames_are_given_or_refused(content, folder):
    frames = np.random.default_rng(0).integers(0, 4, (3, 5, 6, 3), np.uint8) * 85
    save_pages(path := folder / "a.png", frames, content, lossless=True)
    assert_equal(io.read_image(path, "RGB"), frames.transpose(0, 3, 1, 2))
    assert_equal(io.read_image(path)[:, :3], frames.transpose(0, 3, 1, 2))
    floats = ImageHandler("rgb")("png", path.read_bytes())
    np.testing.assert_array_equal(floats, frames.astype(np.float32) / 255)
    for native in (False, True):
        with pytest.raises(OSError, match="a.png.*3 pages or frames.*read_image"):
            first_batch(folder, native=native)
    with pytest.raises(OSError, match="3 pages or frames.*read_image"):
        ImageHandler("pil")("png", path.read_bytes())


def test_pages_that_cannot_be_stacked_are_refused(tmp_path):
    save_pages(path := tmp_path / "a.tif", [DEEP[0], DEEP[1, :5]])
    with pytest.raises(OSError, match=r"a.tif.*page 1 is \[1, 5, 12\].*ImageSequence"):
        io.read_image(path)
    Image.fromarray(DEEP[0]).save(path, description="ImageJ=1.54f\nimages=900\nslices=900\n")
    with pytest.raises(OSError, match="a.tif.*900 pages.*tifffile"):
        io.read_image(path)


def test_previews_are_no_pages(folder):
    photo = (DEEP[:3] >> 8).astype(np.uint8).transpose(1, 2, 0)
    (preview := Image.fromarray(photo[::2, ::2])).encoderinfo = {"tiffinfo": {254: 1}}
    for content in ("TIFF", "MPO"):
        path = folder / "a.jpg"
        Image.fromarray(photo).save(path, content, save_all=True, append_images=[preview])
        assert io.read_image(path).shape == first_batch(folder).shape[1:] == (3, 9, 12)
        assert ImageHandler("pil")("jpg", path.read_bytes()).size == (12, 9)


def test_the_unet_example_scales_each_slice_by_its_depth(tmp_path):
    for number in range(8):
        values = DEEP[0] if number % 2 else (DEEP[0] >> 8).astype(np.uint8)
        Image.fromarray(values).save(tmp_path / f"{number}.png")
    example = runpy.run_path(Path(__file__).parents[3] / "examples/unet.py")
    slices = example["read_slices"](tmp_path)
    assert_equal(slices[1], DEEP[0].astype(np.float32) / 65535)
    assert_equal(slices[0], (DEEP[0] >> 8).astype(np.float32) / 255)


def test_a_16_bit_pgm_that_pillow_opened_keeps_its_white(tmp_path):
    Image.fromarray(DEEP[0]).save(path := tmp_path / "a.pgm")
    with Image.open(path) as image:
        assert_equal(F.pil_to_tensor(image), DEEP[:1])


def test_a_16_bit_tiff_whose_zero_is_white_is_no_negative(tmp_path):
    Image.fromarray(DEEP[0]).save(path := tmp_path / "a.tif")
    black_is_zero = bytes.fromhex("0601 0300 01000000 0100")
    path.write_bytes(path.read_bytes().replace(black_is_zero, black_is_zero[:-2] + bytes(2)))
    assert_equal(io.read_image(path), 65535 - DEEP[:1])
