"""Where `plait.tiled` reads and writes, how much memory it takes, and what it refuses."""

import re
import subprocess
import sys

import numpy as np
import pytest

import plait
from plait import nn
from plait.nn import functional as F

IMAGE = np.random.default_rng(0).integers(256, size=(90, 110, 3), dtype=np.uint8)


def brightest(image):
    """From and to arrays as they lie on disk."""
    return F.max_pool2d(image.permute(2, 0, 1)[None] / 255, 5, 1, 2).argmax(1)[0].byte()


LABELS = brightest(plait.tensor(IMAGE)).numpy()


def tiled(model=brightest, memory="50kB"):
    return plait.tiled(model, memory=memory, progress=False)


class Sliced:
    """Has only what HDF5's and Zarr's arrays share with NumPy's."""

    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype
        self.uses = np.zeros(self.shape, int)

    def __getitem__(self, index):
        self.uses[index] += 1
        return self.values[index].copy()

    def __setitem__(self, index, part):
        self.uses[index] += 1
        self.values[index] = part


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "image.npy", IMAGE)
    return tmp_path / "image.npy"


def test_from_file_to_file(path, monkeypatch, capsys):
    monkeypatch.setattr("plait._tiled.arrays.SLAB_BYTES", 1000)
    function = plait.tiled(brightest, memory="50kB")
    labels = function(np.load(path, mmap_mode="r"), out=path.with_name("labels.npy"))
    np.testing.assert_array_equal(labels, LABELS, strict=True)
    np.testing.assert_array_equal(np.load(path.with_name("labels.npy")), LABELS)
    assert sorted(file.name for file in path.parent.iterdir()) == ["image.npy", "labels.npy"]
    plan = function.plan(IMAGE)
    assert plan.tiles > 4
    assert (plan.outputs.shape, plan.outputs.dtype) == ((90, 110), plait.uint8)
    assert f"{plan.tiles}/{plan.tiles}" in capsys.readouterr().err


def test_any_array_with_slicing():
    source = Sliced(IMAGE)
    sink = tiled()(source, out=lambda shape, dtype: Sliced(np.empty(shape, dtype)))
    np.testing.assert_array_equal(sink.values, LABELS)
    assert (sink.uses == 1).all()
    assert source.uses.mean() < 1.6
    assert 1 < tiled().plan(source).relative_work < source.uses.mean() + 0.2


@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, plait.tensor, lambda x: x.astype(">u2"), lambda x: x[::-1].copy()[::-1]],
)
def test_layouts_and_dtypes(convert):
    out = np.empty((110, 90), np.int32).T
    assert tiled()(convert(IMAGE), out=out) is out
    np.testing.assert_array_equal(out, LABELS)


def test_a_private_map_keeps_its_changes(path):
    image = np.load(path, mmap_mode="c")
    image[...] = IMAGE[..., ::-1]
    np.testing.assert_array_equal(tiled(lambda x: x + 0)(image), IMAGE[..., ::-1])
    np.testing.assert_array_equal(image, IMAGE[..., ::-1])


def test_results_in_containers(tmp_path):
    function = tiled(lambda x: {"labels": brightest(x), "more": [x.sum(), x[:0]]})
    results = function(
        IMAGE, out={"more": [tmp_path / "0.npy", tmp_path / "1.npy"], "labels": None}
    )
    np.testing.assert_array_equal(results["labels"], LABELS)
    assert results["more"][0] == IMAGE.sum()
    assert results["more"][1].shape == (0, 110, 3)
    with pytest.raises(ValueError, match="expected out to be like the result"):
        function(IMAGE, out=LABELS.copy())


def test_an_interrupt_leaves_the_old_file(path):
    class Interrupted(Sliced):
        def __getitem__(self, index):
            if self.uses.any():
                raise KeyboardInterrupt
            return super().__getitem__(index)

    with pytest.raises(KeyboardInterrupt):
        tiled()(Interrupted(IMAGE), out=path)
    assert list(path.parent.iterdir()) == [path]
    np.testing.assert_array_equal(np.load(path), IMAGE)


def test_the_output_must_not_be_the_input(path):
    array, sliced, mapped = IMAGE.copy(), Sliced(IMAGE.copy()), np.load(path, mmap_mode="r+")
    again = np.load(path, mmap_mode="r+")
    for source, out in [(array, array[::-1]), (sliced, sliced), (mapped, mapped), (mapped, again)]:
        with pytest.raises(ValueError, match="share no memory or file with an input"):
            tiled(lambda x: x + 1)(source, out=out)
    tiled(lambda x: x + 1)(mapped[:45], out=again[45:])
    np.testing.assert_array_equal(mapped[45:], IMAGE[:45] + 1)


def test_a_path_must_not_be_the_file_of_another_array(path):
    link = path.with_name("link.npy")
    link.symlink_to(path.name)
    mapped = np.load(path, mmap_mode="r+")
    for out in (path, str(link)):
        with pytest.raises(ValueError, match="share no memory or file with an input"):
            tiled()(mapped[1:], out=out)
    with pytest.raises(ValueError, match="two overlap"):
        tiled(lambda x: (x + 1, x + 2))(IMAGE, out=(mapped, path))
    assert sorted(path.parent.iterdir()) == [path, link]
    np.testing.assert_array_equal(np.load(path), IMAGE)


def test_a_replaced_file_keeps_its_links_and_permissions(path):
    link = path.with_name("link.npy")
    link.symlink_to(path.name)
    path.chmod(0o640)
    tiled()(IMAGE, out=link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    np.testing.assert_array_equal(np.load(path), LABELS)


def test_outputs_that_would_lose_the_result(path):
    source, folder = Sliced(IMAGE), path.with_name("folder.npy")
    folder.mkdir()
    for out, message in [
        (folder, "a regular file"),
        (np.load(path, mmap_mode="c")[..., 0], "mode 'c'"),
        (plait.zeros(1).expand(90, 110), "separate memory for each element"),
        (plait.zeros(199).unfold(0, 110, 1), "separate memory for each element"),
    ]:
        with pytest.raises(ValueError, match=message):
            tiled()(source, out=out)
    assert not source.uses.any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tiled(memory="much"), ValueError, "expected memory as a positive number"),
        (lambda: tiled(memory=0), ValueError, "expected memory as a positive number"),
        (lambda: tiled("model"), TypeError, "expected a module or a function, but got str"),
        (tiled(), TypeError, "at least one input"),
        (lambda: tiled()([1, 2]), TypeError, "each input to be an array"),
        (lambda: tiled(lambda x: 1)(IMAGE), TypeError, "tensors as results, but got int"),
        (lambda: tiled()(IMAGE, out=IMAGE.copy()), ValueError, r"out of shape \(90, 110\)"),
        (lambda: tiled()(IMAGE, out=LABELS > 0), TypeError, "holds the result's uint8"),
        (lambda: tiled()(IMAGE, out=np.broadcast_to(0, (90, 110))), ValueError, "read-only"),
        (lambda: tiled()(IMAGE, out="labels.png"), ValueError, r"ends in \.npy"),
        (lambda: tiled(lambda x: (x, x))(IMAGE, out=[IMAGE + 0] * 2), ValueError, "two overlap"),
        (lambda: tiled(lambda x: x * x.max().item())(IMAGE), RuntimeError, "reads a tensor's"),
        (lambda: tiled(lambda x: x[x > 0])(IMAGE), RuntimeError, "reads a tensor's"),
        (lambda: tiled(lambda x: x.argmax())(IMAGE / 2), NotImplementedError, "tile by tile"),
        (lambda: tiled()(np.ma.masked_less(IMAGE, 9)), TypeError, "input to have no mask"),
        (lambda: tiled()(IMAGE, out=np.ma.array(LABELS + 0)), TypeError, "out to have no mask"),
        (lambda: tiled(lambda x: x * 1j)(IMAGE), NotImplementedError, "no complex"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dilation", [7, 20, 33, 50])
def test_too_little_memory_says_how_much(dilation):
    model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.Conv2d(8, 8, 3, dilation=dilation))
    image = np.empty((1, 3000, 3000), np.float32)
    with pytest.raises(ValueError, match="smallest useful tiles") as caught:
        tiled(model, memory="10kB")(image)
    plan = tiled(model, memory=re.search(r"about (\S+ MB)", str(caught.value))[1]).plan(image)
    assert 8 < plan.relative_work <= 16


def test_unrelated_results_are_no_halo_of_each_other():
    signal = np.broadcast_to(np.float32(0), 1_000_000)
    assert tiled(lambda a, b: (a + 1, b + 1)).plan(signal, signal).planned_bytes <= 50_000


class Ranks(nn.Module):
    def forward(self, x):
        return x.flatten().sort().values


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (Ranks(), r"sort \(.*test_tiled_arrays.py, line \d+\) cannot run tile by tile"),
        (nn.Dropout(), "draws random numbers"),
    ],
)
def test_what_cannot_be_exact_is_named(layer, message):
    model = nn.Sequential(nn.ReLU(), nn.Sequential(nn.Tanh(), layer))
    with pytest.raises(NotImplementedError, match=message) as caught:
        tiled(model)(IMAGE / 255)
    assert caught.value.__notes__ == [f"This was in the layer '1.1' ({type(layer).__name__})."]


def test_checks_of_values_still_raise():
    function = tiled(lambda x: F.binary_cross_entropy(x, x * 0, reduction="none"))
    np.testing.assert_allclose(function(IMAGE / 256), -np.log1p(IMAGE / -256))
    with pytest.raises(RuntimeError, match="binary_cross_entropy"):
        function(IMAGE / 254)


MEASURE = """
import re, sys, numpy as np, plait
from plait import nn

def kilobytes(name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

model = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.Conv2d(4, 1, 1))
function = plait.tiled(model, memory="30MB", progress=False)
function(np.ones((1, 1, 64, 64), np.float32))
image = np.memmap(sys.argv[1] + "/image", np.float32, "w+", shape=(1, 1, 4096, 4096))
before = kilobytes("VmRSS")
function(image, out=sys.argv[1] + "/out.npy")
print((kilobytes("VmHWM") - before) * 1024 / 1e6)
"""


@pytest.mark.uninstrumented
def test_the_pages_of_maps_do_not_pile_up(tmp_path):
    """Each of the two files has 67 MB."""
    command = [sys.executable, "-c", MEASURE, tmp_path]
    assert float(subprocess.run(command, capture_output=True, check=True).stdout) < 55
