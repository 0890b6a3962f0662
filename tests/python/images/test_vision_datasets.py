"""MNIST, CIFAR and their downloads. Every URL points at a server that the test starts."""

import bz2
import gzip
import hashlib
import io
import os
import pickle
import struct
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torchvision

import plait
from plait.vision import datasets
from plait.vision.datasets import utils
from vision_oracle import assert_alike

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
ROWS = np.random.default_rng(0).integers(0, 256, (12, 3072), dtype=np.uint8)


def md5(content):
    return hashlib.md5(content).hexdigest()


def archive(files, compression="gz"):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode=f"w:{compression}") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as file:
        for name, content in files.items():
            file.writestr(name, content)
    return stream.getvalue()


def contents(folder):
    files = filter(Path.is_file, folder.rglob("*"))
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def assert_same_dataset(ours, theirs):
    assert (ours.classes, ours.class_to_idx) == (theirs.classes, theirs.class_to_idx)
    assert len(ours) == len(theirs)
    assert_alike([ours[0], ours[-1], ours.targets], [theirs[0], theirs[-1], theirs.targets])
    np.testing.assert_array_equal(np.asarray(ours.data), np.asarray(theirs.data))


def test_addresses_and_checksums_are_the_published_ones():
    for name in ("MNIST", "FashionMNIST", "KMNIST"):
        ours, theirs = getattr(datasets, name), getattr(torchvision.datasets, name)
        assert ours.classes == theirs.classes
        assert (ours.resources, ours.mirrors[0]) == (theirs.resources, theirs.mirrors[0])
    for name in ("CIFAR10", "CIFAR100"):
        ours, theirs = getattr(datasets, name), getattr(torchvision.datasets, name)
        for field in ("url", "filename", "tgz_md5", "base_folder", "meta"):
            assert getattr(ours, field) == getattr(theirs, field)
        assert dict(ours.train_list + ours.test_list) == dict(theirs.train_list + theirs.test_list)


def test_fake_data_depends_only_on_the_index():
    data = datasets.FakeData(30, (3, 4, 5), 3, np.asarray, lambda label: -label)
    state, samples = plait.get_rng_state(), list(data)
    assert plait.get_rng_state().equal(state) and {label for _, label in samples} == {0, -1, -2}
    assert len({pixels.tobytes() for pixels, _ in samples}) == 30
    picture, label = datasets.FakeData(1, (3, 4, 5), 3, random_offset=7)[0]
    assert (picture.mode, picture.size, -label) == ("RGB", (5, 4), samples[7][1])
    np.testing.assert_array_equal(picture, samples[7][0])


# Downloads and archives.


def test_a_download_shows_progress_and_happens_once(server, tmp_path, capsys):
    content = server.files["data.bin"] = ROWS.tobytes() * 5
    for _ in range(2):
        utils.download_url(server.url + "data.bin", tmp_path / "new", md5=md5(content))
    assert contents(tmp_path) == {"new/data.bin": content} and len(server.requests) == 1
    assert "data.bin: 100%" in capsys.readouterr().err
    (tmp_path / "new/data.bin").write_bytes(b"damaged")
    utils.download_url(server.url + "data.bin", tmp_path / "new", md5=md5(content))
    assert contents(tmp_path) == {"new/data.bin": content}


@pytest.mark.parametrize(
    ("path", "checksum", "match"),
    [
        ("gone/data", None, "cannot download http.*gone/data.*404"),
        ("cut/data", None, "ended after 3 of 4 bytes"),
        ("data", md5(b"other"), f"{md5(b'other')} for http.*, but got {md5(b'data')}"),
    ],
)
def test_a_failed_download_leaves_nothing(server, tmp_path, path, checksum, match):
    server.files["data"] = b"data"
    with pytest.raises(RuntimeError, match=match):
        utils.download_url(server.url + path, tmp_path, md5=checksum)
    assert not list(tmp_path.iterdir())


FILES = {"a/b/c.txt": b"deep", "d.txt": ROWS.tobytes()}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("x.tar.gz", archive(FILES), FILES),
        ("x.tar.xz", archive(FILES, "xz"), FILES),
        ("x.zip", zipped(FILES), FILES),
        ("x.txt.gz", gzip.compress(b"one"), {"x.txt": b"one"}),
        ("x.txt.bz2", bz2.compress(b"one"), {"x.txt": b"one"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_archives_unpack_whole_or_not_at_all(tmp_path, name, content, expected):
    (out := tmp_path / "out/a").mkdir(parents=True)
    (out / "mine").write_bytes(b"kept")
    middle = len(content) // 2
    for damaged in (content[:middle], content[:middle] + b"????" + content[middle + 4 :]):
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(RuntimeError, match=f"cannot unpack .*{name}"):
            utils.extract_archive(tmp_path / name, out.parent)
        assert contents(out.parent) == {"a/mine": b"kept"}
    (tmp_path / name).write_bytes(content)
    utils.extract_archive(tmp_path / name, out.parent, remove_finished=True)
    assert contents(out.parent) == expected | {"a/mine": b"kept"}
    assert not (tmp_path / name).exists()


def test_archives_stay_in_their_folder(tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "link").symlink_to(tmp_path)
    cases = [("x.tgz", archive({"first": b"", "up": ".."}))]
    for name in ("../escaped", str(tmp_path / "escaped"), "link/escaped"):
        cases += [("x.tgz", archive({"first": b"", name: b""})), ("x.zip", zipped({name: b""}))]
    for name, content in cases:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(RuntimeError, match="leads out of|neither a file nor a folder"):
            utils.extract_archive(tmp_path / name, out)
    assert sorted(os.listdir(tmp_path)) == ["out", "x.tgz", "x.zip"] and os.listdir(out) == ["link"]


# MNIST.


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def mnist_files():
    images, labels = ROWS[:, :784].reshape(-1, 28, 28), ROWS[:, 0] % 10
    return {
        "train-images-idx3-ubyte": idx(images[:9]),
        "train-labels-idx1-ubyte": idx(labels[:9]),
        "t10k-images-idx3-ubyte": idx(images[9:]),
        "t10k-labels-idx1-ubyte": idx(labels[9:]),
    }


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.mark.parametrize("name", ["MNIST", "FashionMNIST"])
def test_mnist_downloads_from_the_first_mirror_that_works(name, server, tmp_path, monkeypatch):
    kind = getattr(datasets, name)
    server.files = {f"{file}.gz": gzip.compress(data) for file, data in mnist_files().items()}
    monkeypatch.setattr(kind, "mirrors", [server.url + "gone/", server.url])
    monkeypatch.setattr(kind, "resources", [(k, md5(v)) for k, v in server.files.items()])
    with pytest.raises(RuntimeError, match="Dataset not found.*download=True"):
        kind(tmp_path / "ours")
    write(tmp_path / "theirs" / name / "raw", mnist_files())
    write(tmp_path / "flat", server.files)
    for train in (True, False):
        options = {"train": train, "target_transform": float}
        theirs = getattr(torchvision.datasets, name)(tmp_path / "theirs", **options)
        for folder in ("ours", "theirs", "flat"):
            assert_same_dataset(kind(tmp_path / folder, download=True, **options), theirs)
    assert len(server.requests) == 8

    monkeypatch.setattr(kind, "mirrors", [server.url + "gone/", server.url + "cut/"])
    with pytest.raises(RuntimeError, match="(?s)Error downloading train-images.*404.*ended after"):
        kind(tmp_path / "unlucky", download=True)


@pytest.mark.parametrize(
    ("content", "match"),
    [
        (idx(np.zeros(8, np.uint8)), "a label for each in .*train-labels"),
        (idx(np.full(9, 10, np.uint8)), "labels below 10 in .*train-labels"),
        (idx(np.zeros(9, np.uint8))[:-1], "train-labels"),
        (b"<html>", "train-labels"),
    ],
)
def test_bad_mnist_files_are_named(tmp_path, content, match):
    write(tmp_path, mnist_files() | {"train-labels-idx1-ubyte": content})
    with pytest.raises(RuntimeError, match=match):
        datasets.MNIST(tmp_path)


@pytest.mark.skipif(not FASHION_MNIST.is_dir(), reason="dataset-fashion-mnist is not installed")
def test_the_real_fashion_mnist():
    dataset = datasets.FashionMNIST(FASHION_MNIST, train=False)
    pixels = gzip.decompress((FASHION_MNIST / "t10k-images-idx3-ubyte.gz").read_bytes())
    assert dataset.targets.bincount().tolist() == [1000] * 10
    assert dataset[-1][0].tobytes() == pixels[-784:]
    assert dataset.classes[dataset[0][1]] == "Ankle boot"


# CIFAR.


def python2_pickle(value):
    """As the published files were written: with byte strings, and NumPy 1's names."""

    def encode(value):
        if isinstance(value, dict):
            return b"}(" + b"".join(encode(k) + encode(v) for k, v in value.items()) + b"u"
        if isinstance(value, list):
            return b"](" + b"".join(map(encode, value)) + b"e"
        if isinstance(value, int):
            return b"J" + struct.pack("<i", value)
        if isinstance(value, str):
            return b"U" + bytes([len(value)]) + value.encode()
        return (
            b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01"
            + b"".join(map(encode, value.shape))
            + b"\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN"
            + encode(-1) * 2
            + b"K\x00tb\x89T"
            + struct.pack("<i", value.size)
            + value.tobytes()
            + b"tb"
        )

    return b"\x80\x02" + encode(value) + b"."


def cifar_files(kind, dumps):
    """The Python layout and the binary layout of the same pictures."""
    is_fine = kind is datasets.CIFAR100
    classes = [f"class_{index}" for index in range(100 if is_fine else 10)]
    python = {kind.meta["filename"]: dumps({kind.meta["key"]: classes})}
    names = "fine_label_names.txt" if is_fine else "batches.meta.txt"
    binary = {names: "\r\n".join([*classes, "", ""]).encode()}
    for index, (name, _) in enumerate(kind.train_list + kind.test_list):
        rows = ROWS[2 * index : 2 * index + 2]
        labels = rows[:, :1] % len(classes)
        key = "fine_labels" if is_fine else "labels"
        python[name] = dumps({"data": rows, key: labels.ravel().tolist(), "batch_label": name})
        binary[f"{name}.bin"] = np.hstack([labels // 5] * is_fine + [labels, rows]).tobytes()
    return python, binary


def with_checksums(kind, files, **fields):
    """A subclass that expects these files."""
    for split in ("train_list", "test_list"):
        fields[split] = [(name, md5(files[name])) for name, _ in getattr(kind, split)]
    fields["meta"] = kind.meta | {"md5": md5(files[kind.meta["filename"]])}
    return type(kind.__name__, (kind,), fields)


@pytest.mark.parametrize(
    ("name", "folder"), [("CIFAR10", "cifar-10-batches-bin"), ("CIFAR100", "cifar-100-binary")]
)
@pytest.mark.parametrize("protocol", [None, 2, 4, 5])
@pytest.mark.filterwarnings("ignore:numpy.core", "ignore:dtype..:")
def test_cifar_in_both_layouts(name, folder, protocol, server, tmp_path):
    kind = getattr(datasets, name)
    dumps = (lambda value: pickle.dumps(value, protocol)) if protocol else python2_pickle
    python, binary = cifar_files(kind, dumps)
    packed = archive({f"{kind.base_folder}/{file}": data for file, data in python.items()})
    server.files["cifar.tgz"] = packed
    served = with_checksums(kind, python, url=server.url + "cifar.tgz", tgz_md5=md5(packed))
    with pytest.raises(RuntimeError, match="Dataset not found.*is missing.*download=True"):
        served(tmp_path)
    write(tmp_path / "binary" / folder, binary)
    for train in (True, False):
        ours = served(tmp_path, train, download=True)
        theirs = with_checksums(getattr(torchvision.datasets, name), python)(tmp_path, train)
        assert_same_dataset(ours, theirs)
        assert_same_dataset(served(tmp_path / "binary", train, download=True), theirs)

    write(tmp_path / kind.base_folder, {kind.test_list[0][0]: b"damaged"})
    with pytest.raises(RuntimeError, match="test.* has the wrong checksum"):
        served(tmp_path, train=False)
    assert_same_dataset(served(tmp_path, train=False, download=True), theirs)
    assert len(server.requests) == 1


def test_cifar_batches_itself(tmp_path):
    _, binary = cifar_files(datasets.CIFAR10, pickle.dumps)
    doubled = {name: data * (1 + name.endswith(".bin")) for name, data in binary.items()}
    write(tmp_path / "cifar-10-batches-bin", doubled)
    images, labels = next(iter(datasets.CIFAR10(tmp_path).set_attrs(batch_size=16)))
    assert (images.shape, labels.shape) == ((16, 32, 32, 3), (16,))


def test_a_cifar_pickle_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    python, _ = cifar_files(datasets.CIFAR10, pickle.dumps)
    for content, match in [
        (pickle.dumps({"data": MakesFolder()}), "never runs pickled code"),
        (pickle.dumps({"data": ROWS / 2, "labels": []}), "something else than bytes"),
        (pickle.dumps({"data": ROWS}), "no 'labels'"),
        (pickle.dumps({"data": ROWS, "labels": [0]}), "one label each"),
        (python["test_batch"][:-9], "damaged"),
    ]:
        files = python | {"test_batch": content}
        write(tmp_path / "cifar-10-batches-py", files)
        with pytest.raises(RuntimeError, match=match) as error:
            with_checksums(datasets.CIFAR10, files)(tmp_path, train=False)
        assert "test_batch" in str(error.value)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "match"),
    [(bytes(3072), "whole records of 3073 bytes"), (b"\x0a" * 3073, "labels from 0 to 9")],
    ids=["truncated", "label"],
)
def test_bad_cifar_records_are_named(tmp_path, content, match):
    _, binary = cifar_files(datasets.CIFAR10, pickle.dumps)
    write(tmp_path / "cifar-10-batches-bin", binary | {"data_batch_3.bin": content})
    with pytest.raises(RuntimeError, match=f"{match} in .*data_batch_3.bin"):
        datasets.CIFAR10(tmp_path)


@pytest.mark.skipif("PLAIT_TEST_DATA" not in os.environ, reason="PLAIT_TEST_DATA is not set")
def test_the_real_cifar10():
    dataset = datasets.CIFAR10(Path(os.environ["PLAIT_TEST_DATA"]) / "cifar10")
    assert dataset.data.shape == (2500, 32, 32, 3) and dataset.classes[::9] == ["airplane", "truck"]
    # Ships are on blue water, and frogs on brown ground.
    for name, brightest in (("ship", 2), ("frog", 0)):
        pictures = dataset.data[np.equal(dataset.targets, dataset.class_to_idx[name])]
        assert pictures.mean((0, 1, 2)).argmax() == brightest
