"""ImageFolder and DatasetFolder, beside torchvision's."""

import os
import pickle
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torchvision
from PIL import Image, ImageOps

from plait.utils.data import DataLoader
from plait.vision import datasets
from plait.vision import transforms as T
from plait.vision.datasets import ImageFolder
from vision_oracle import PIXELS, assert_alike, picture

FILES = [
    *("cat/b.png", "cat/a.JPG", "cat/10.png", "cat/9.png", "cat/z/deep.bmp", "cat/z z/it's.png"),
    *("Dog/1.jpeg", "Dog/2.webp", "žába/猫.png"),
]


@pytest.fixture
def root(tmp_path):
    for index, name in enumerate(FILES):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        picture().rotate(10 * index).save(tmp_path / name)
    (tmp_path / "cat/notes.txt").write_text("no image")
    (tmp_path / "labels.csv").write_text("no class")
    return tmp_path


def assert_same_dataset(ours, theirs):
    for name in ("root", "classes", "class_to_idx", "samples", "targets", "extensions"):
        assert getattr(ours, name) == getattr(theirs, name), name
    assert_alike([ours[i] for i in range(-1, len(ours))], [theirs[-1], *theirs])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"transform": ImageOps.mirror, "target_transform": str},
        {"loader": os.path.basename},
        {"is_valid_file": lambda path: path.endswith(".png"), "allow_empty": True},
    ],
)
@pytest.mark.parametrize("spelling", [Path, str, "{}/".format])
def test_image_folder(root, options, spelling):
    ours, theirs = (
        library.ImageFolder(spelling(root), **options)
        for library in (datasets, torchvision.datasets)
    )
    assert_same_dataset(ours, theirs)
    assert ours.imgs is ours.samples


def test_dataset_folder(root):
    ours, theirs = (
        library.DatasetFolder(root, os.path.getsize, (".txt", ".jpeg"), allow_empty=True)
        for library in (datasets, torchvision.datasets)
    )
    assert len(ours) == 2
    assert_same_dataset(ours, theirs)


@pytest.mark.parametrize(
    "labels", [{"žába": 0, "cat": 1}, {"cat": 7, "Dog": 7}, {"cat": 0.5, "Dog": "dog"}]
)
def test_a_subclass_chooses_classes_and_labels(root, labels):
    def subclass(base):
        return type("Chosen", (base,), {"find_classes": lambda *_: (list(labels), labels)})(root)

    assert_same_dataset(subclass(ImageFolder), subclass(torchvision.datasets.ImageFolder))


def test_hidden_files_and_folders_change_nothing(root):
    clean = ImageFolder(root)
    for name in (".ipynb_checkpoints/a.png", "cat/.ipynb_checkpoints/a.png", "cat/._b.png"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(b"\x00\x05\x16\x07")
    littered = ImageFolder(root)
    assert (littered.classes, littered.samples) == (clean.classes, clean.samples)


def test_missing_classes_and_files(root):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        ImageFolder(root / "nowhere")
    with pytest.raises(FileNotFoundError, match="Couldn't find any class folder in .*Dog"):
        ImageFolder(root / "Dog")
    (root / "empty").mkdir()
    with pytest.raises(FileNotFoundError, match="Found no valid file for the classes empty"):
        ImageFolder(root)
    with pytest.raises(ValueError, match="extensions or is_valid_file, but got neither"):
        datasets.DatasetFolder(root, open)


@pytest.mark.parametrize(
    "edit",
    [
        lambda d: d.samples.sort(reverse=True),
        lambda d: random.Random(0).shuffle(d.samples),
        lambda d: d.samples.append(d.samples.pop(2)),
        lambda d: d.imgs.extend(d.samples[:2]),
        lambda d: d.samples.__setitem__(0, (d.samples[3][0], 0.5)),
        lambda d: setattr(d, "samples", d.samples[::2] + d.samples),
        lambda d: setattr(d, "samples", [s for s in d.samples if s[1] != 1]),
        lambda d: setattr(d, "targets", [0]),
    ],
)
def test_samples_can_be_edited_like_a_list(root, edit):
    ours, theirs = ImageFolder(root), torchvision.datasets.ImageFolder(root)
    edit(ours), edit(theirs)
    assert_same_dataset(pickle.loads(pickle.dumps(ours)), theirs)


def test_the_file_list_holds_no_python_object_for_each_file(tmp_path):
    (tmp_path / "a").mkdir()
    count = 3000
    for index in range(count):
        (tmp_path / f"a/{index}.png").touch()
    tracemalloc.start()
    try:
        dataset = ImageFolder(tmp_path, is_valid_file=bool)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    # A tuple and a string would take over 150 bytes.
    assert len(dataset) == count and held < 20 * count


def only_image(path, **options):
    return ImageFolder(path.parents[1], is_valid_file=str(path).__eq__, allow_empty=True, **options)


@pytest.mark.parametrize("name", ["cat/b.png", "Dog/1.jpeg", "Dog/2.webp", "cat/z/deep.bmp"])
def test_a_truncated_file_is_named(root, name):
    content = (root / name).read_bytes()
    path = root / "cat" / f"cut{Path(name).suffix}"
    path.write_bytes(content[: len(content) * 3 // 4])
    with pytest.raises(OSError, match=str(path)):
        only_image(path)[0]


def test_sixteen_bits_are_scaled(root):
    Image.fromarray(PIXELS[..., 0] * np.uint16(257)).save(path := root / "cat/deep.png")
    np.testing.assert_array_equal(only_image(path)[0][0], PIXELS[..., [0, 0, 0]])


def test_the_pixel_limit(root):
    path = root / "cat/b.png"
    assert only_image(path, max_pixels=23 * 30)[0][0].size == (30, 23)
    with pytest.raises(ValueError, match=str(path)):
        only_image(path, max_pixels=23 * 30 - 1)[0]


def test_exif_orientation_is_an_option(root):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture().save(path := root / "cat/turned.jpg", exif=exif)
    assert_alike(only_image(path)[0][0], Image.open(path))
    upright = ImageOps.exif_transpose(Image.open(path))
    assert_alike(only_image(path, apply_exif_orientation=True)[0][0], upright)
    with pytest.raises(ValueError, match="need the default loader"):
        ImageFolder(root, loader=Image.open, apply_exif_orientation=True)


def test_only_what_the_native_path_can_do_is_given_to_it(root):
    class Indexed(ImageFolder):
        def __getitem__(self, index):
            return *super().__getitem__(index), index

    class Named(ImageFolder):
        name = "pets"

    class Top(T.CenterCrop):
        def forward(self, img):
            return img.crop((0, 0, *self.size))

    def source(kind=ImageFolder, crop=T.CenterCrop, **options):
        return DataLoader(kind(root, T.Compose([crop(8), T.ToTensor()]), **options)).explain()

    assert "neither JPEG nor PNG" in source()
    (root / "Dog/2.webp").unlink()
    assert source().startswith("native") and source(Named).startswith("native")
    assert "__getitem__" in source(Indexed)
    assert "Top" in source(crop=Top)
    assert "loader" in source(loader=Image.open)
    assert "target_transform" in source(target_transform=str)


def test_printing(root):
    assert repr(ImageFolder(root, T.ToTensor())).splitlines() == [
        "Dataset ImageFolder",
        "    Number of datapoints: 9",
        f"    Root location: {root}",
        "    transform: ToTensor()",
    ]
