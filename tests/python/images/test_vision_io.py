"""Decoding images, beside Pillow and torchvision."""

import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import torchvision
from PIL import Image, ImageFile, ImageOps

import plait
from plait.utils.data import DataLoader
from plait.vision import io
from plait.vision import transforms as T
from plait.vision.datasets import ImageFolder
from vision_oracle import assert_alike, picture

needs_data = pytest.mark.skipif(
    "PLAIT_TEST_DATA" not in os.environ, reason="PLAIT_TEST_DATA is not set"
)


def pillows(path, turned=False):
    with Image.open(path) as image:
        image = ImageOps.exif_transpose(image) if turned else image
        if image.mode.startswith("I;16"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return np.asarray(image.convert("RGBA"))[..., :3].transpose(2, 0, 1)


@needs_data
@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize("native", [False, True])
def test_every_format_agrees_with_pillow(native, turned):
    root = Path(os.environ["PLAIT_TEST_DATA"], "image-formats")
    folder = ImageFolder(root, T.PILToTensor(), apply_exif_orientation=turned)
    assert len(folder) == len((root / "manifest.csv").read_text().splitlines()) - 1
    # These are several pages, and floats.
    for name in ("multipage.tiff", "10ct_32bit_128.tiff"):
        index = [Path(path).name for path, _ in folder.samples].index(name)
        with pytest.raises(OSError, match=f"{name}.*read_image"):
            folder[index]
        del folder.samples[index]
    paths = [path for path, _ in folder.samples]
    # Enough JPEG files for the native path to take the others too.
    folder.samples += [next(s for s in folder.samples if s[0].endswith(".jpg"))] * 2000
    loader = DataLoader(folder, sampler=range(len(paths)), native=native)
    for path, (image, _) in zip(paths, loader, strict=True):
        np.testing.assert_array_equal(image[0].numpy(), pillows(path, turned), err_msg=path)


@pytest.mark.parametrize("mode", ["UNCHANGED", "GRAY", "GRAY_ALPHA", "RGB", "RGB_ALPHA"])
@pytest.mark.parametrize(
    "name",
    ["RGB.png", "RGBA.png", "L.png", "LA.png", "RGB.jpg", "CMYK.jpg", "RGB.bmp", "RGBA.tiff"],
)
def test_read_modes(name, mode, tmp_path):
    picture(name.split(".")[0]).save(path := tmp_path / name)
    wanted = {"GRAY": "L", "GRAY_ALPHA": "LA", "RGB": "RGB", "RGB_ALPHA": "RGBA"}.get(mode)
    expected = np.atleast_3d(Image.open(path).convert(wanted) if wanted else Image.open(path))
    if name == "CMYK.jpg" and not wanted:
        expected = 255 - expected  # Pillow undoes the file's inversion
    for image in (
        io.read_image(path, io.ImageReadMode[mode]),
        io.decode_image(io.read_file(path), mode),
    ):
        np.testing.assert_array_equal(image.numpy(), expected.transpose(2, 0, 1), strict=True)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_exif_orientation(suffix, orientation, tmp_path):
    (exif := Image.Exif())[0x0112] = orientation
    picture().save(path := tmp_path / f"a.{suffix}", exif=exif)
    for turned in (False, True):
        np.testing.assert_array_equal(
            io.read_image(path, "RGB", turned).numpy(), pillows(path, turned)
        )


def test_writing(tmp_path):
    image = T.PILToTensor()(picture())
    io.write_png(image, tmp_path / "a.png")
    io.write_jpeg(image, tmp_path / "a.jpg", 90)
    picture().save(tmp_path / "b.jpg", quality=90)
    assert_alike(image, torchvision.transforms.PILToTensor()(Image.open(tmp_path / "a.png")))
    assert (tmp_path / "a.jpg").read_bytes() == (tmp_path / "b.jpg").read_bytes()
    with pytest.raises(RuntimeError, match="uint8 image"):
        io.write_png(image.float(), tmp_path / "a.png")
    assert io.read_image(tmp_path / "a.png").equal(image)


@pytest.mark.parametrize(
    "options",
    [{"format": "PNG"}, {"format": "JPEG"}, {"format": "JPEG", "progressive": True}],
    ids=str,
)
def test_a_file_that_is_cut_anywhere_is_named_or_whole(options, tmp_path):
    picture().save(path := tmp_path / "cut.img", **options)
    content, whole = path.read_bytes(), io.read_image(path)
    for length in range(0, len(content), 7):
        path.write_bytes(content[:length])
        try:
            assert io.read_image(path).equal(whole)
            assert length >= len(content) - 16  # only the checksum and end marker of a PNG
        except OSError as error:
            assert "cut.img" in str(error)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_damaged_bytes_give_an_image_or_an_error(suffix, tmp_path):
    picture().save(path := tmp_path / f"a.{suffix}")
    rng, refused = np.random.default_rng(0), 0
    for _ in range(400):
        content = io.read_file(path)
        content[rng.integers(len(content), size=3).tolist()] = int(rng.integers(256))
        try:
            assert io.decode_image(content, "RGB", True, max_pixels=10**6).shape[0] == 3
        except (OSError, ValueError):
            refused += 1
    assert refused > 40


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    picture().save(path := tmp_path / "huge.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", 100_000, 100_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(ValueError, match="huge.png.*at most 178956970 pixels.*100000 x 100000"):
        io.read_image(path)
    picture().save(path := tmp_path / "small.bmp")
    with pytest.raises(ValueError, match="small.bmp.*at most 9 pixels"):
        io.read_image(path, max_pixels=9)


def test_what_is_no_image(tmp_path):
    (tmp_path / "page.jpg").write_text("<html>")
    os.mkfifo(tmp_path / "pipe.jpg")
    for name in ("page.jpg", "pipe.jpg", "absent.jpg", ""):
        with pytest.raises(OSError, match=str(tmp_path / name)):
            io.read_image(tmp_path / name)
    with pytest.raises(RuntimeError, match="1-d uint8"):
        io.decode_image(plait.ones(3))
    with pytest.raises(ValueError, match="'CMYK'"):
        io.read_image(tmp_path / "page.jpg", "CMYK")


def folder_of(root, name, image):
    (root / "a").mkdir()
    image.save(root / "a" / name)
    return root / "a" / name


def test_a_mac_archive_adds_no_class(tmp_path):
    folder_of(tmp_path, "x.png", Image.new("L", (2, 2)))
    (tmp_path / "__MACOSX/a").mkdir(parents=True)
    assert ImageFolder(tmp_path).class_to_idx == {"a": 0}
    with pytest.raises(TypeError, match="integer for max_pixels, but got None"):
        ImageFolder(tmp_path, max_pixels=None)


def test_32_bit_integers_are_bytes_or_refused(tmp_path):
    path = folder_of(tmp_path, "x.tif", Image.fromarray(np.array([[0, 200]], np.int32)))
    assert np.array(ImageFolder(tmp_path)[0][0])[..., 0].tolist() == [[0, 200]]
    Image.fromarray(np.array([[0, 70000]], np.int32)).save(path)
    with pytest.raises(OSError, match=r"x\.tif.*from 0 to 70000"):
        ImageFolder(tmp_path)[0]
    assert plait.vision.io.read_image(path).tolist() == [[[0, 70000]]]


def test_pillows_switch_for_truncated_files_is_honoured(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    path = folder_of(tmp_path, "x.jpg", Image.fromarray(noise))
    path.write_bytes(path.read_bytes()[:-800])
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    folder = ImageFolder(tmp_path, plait.vision.transforms.PILToTensor())
    ((images, _),) = plait.utils.data.DataLoader(folder)
    with Image.open(path) as expected:
        assert np.array_equal(images[0].permute(1, 2, 0).numpy(), np.array(expected))


def test_the_decoders_of_one_format_refuse_the_other():
    pixels = plait.arange(60, dtype=plait.uint8).view(3, 4, 5)
    png, jpeg = io.encode_png(pixels), io.encode_jpeg(pixels)
    assert io.decode_png(png).equal(pixels)
    assert io.decode_jpeg([jpeg], "GRAY")[0].equal(io.decode_image(jpeg, "GRAY"))
    assert io.decode_jpeg(jpeg, device="meta").is_meta
    for decode, data in ((io.decode_png, jpeg), (io.decode_jpeg, png), (io.decode_png, png[:0])):
        with pytest.raises(RuntimeError, match=f"{decode.__name__}: expected a file that starts"):
            decode(data)
