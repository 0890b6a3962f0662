"""The native image loader, beside the general path."""

import io
import itertools
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import loader_kit as kit
import plait
import thread_kit
from plait.utils.data import DataLoader, Subset
from plait.vision import transforms as T
from plait.vision.datasets import ImageFolder
from snippets import lines

STATISTICS = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
FILES = {
    "a/full.jpg": ("RGB", (97, 61), {"subsampling": 0}),
    "a/half.JPEG": ("RGB", (130, 171), {"subsampling": 2}),
    "a/wide.jpg": ("RGB", (333, 40), {"subsampling": 1, "restart_marker_blocks": 3}),
    "a/progressive.jpg": ("RGB", (75, 90), {"progressive": True}),
    "a/grey.jpg": ("L", (50, 50), {}),
    "a/inks.jpg": ("CMYK", (64, 48), {}),
    "b/palette.png": ("P", (33, 57), {}),
    "b/alpha.png": ("RGBA", (80, 31), {}),
    "b/really a png.jpg": ("RGB", (40, 40), {"format": "PNG"}),
    "b/really a bmp.png": ("RGB", (45, 35), {"format": "BMP"}),
    "b/žába's.jpg": ("RGB", (17, 19), {}),
    "b/" + os.fsdecode(b"latin \xe9.png"): ("RGB", (1, 1), {}),
}


@pytest.fixture
def root(tmp_path):
    rng = np.random.default_rng(0)
    for number, (name, (mode, (width, height), options)) in enumerate(FILES.items()):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (exif := Image.Exif())[0x0112] = number % 8 + 1
        noise = Image.fromarray(rng.integers(0, 256, (height, width, 4), np.uint8))
        noise.convert("RGB" if mode == "P" else mode).convert(mode).save(
            tmp_path / name, exif=exif, **options
        )
    return tmp_path


def training(size=24):
    steps = T.RandomResizedCrop(size), T.RandomHorizontalFlip(), T.ToTensor()
    return T.Compose([*steps, T.Normalize(*STATISTICS)])


def epochs(dataset, count=3, batch_size=5, **options):
    plait.manual_seed(0)
    loader = DataLoader(dataset, batch_size, True, **options)
    return [batch for _ in range(count) for batch in loader]


def assert_identical(ours, theirs):
    plait.testing.assert_close(ours, theirs, rtol=0, atol=0)


def native_threads():
    return thread_kit.live_threads().count("plait-images")


@lines("""
    RandomResizedCrop(24), RandomHorizontalFlip(), ToTensor(), Normalize(*STATISTICS)
    RandomResizedCrop((9, 70), (0.01, 0.1), (0.1, 9), BICUBIC), RandomVerticalFlip(), PILToTensor()
    RandomResizedCrop(16, (2, 3), interpolation=NEAREST), ImageNormalize(0.5, 0.25)
    Resize(32), CenterCrop(27), PILToTensor(), ConvertImageDtype(plait.float32), Normalize(0, 2)
    Resize(20, LANCZOS, max_size=30), CenterCrop((24, 21)), ToTensor(), RandomHorizontalFlip()
    plait.vision.models.EfficientNet_B0_Weights.DEFAULT.transforms(resize_size=20, crop_size=17),
    Resize((7, 300), BOX), Resize((40, 40), HAMMING), Compose([Compose([PILToTensor()])])
    RandomCrop(36, 4, pad_if_needed=True, fill=(1, 2, 3)), RandomHorizontalFlip(1), PILToTensor()
    Resize((20, 20)), RandomCrop(20, (1, 2, 3, 25), padding_mode="reflect"), PILToTensor()
    Pad(3, padding_mode="edge"), Pad((-1, 9), padding_mode="symmetric"), CenterCrop(40), ToTensor()
""")
@pytest.mark.parametrize("turned", [False, True])
def test_batches_are_those_of_the_general_path(root, source, turned):
    steps = eval(source, {**vars(T), **T.InterpolationMode.__members__, **globals()})
    folder = ImageFolder(root, T.Compose(steps), apply_exif_orientation=turned)
    assert_identical(epochs(folder, native=True, num_workers=2), epochs(folder, native=False))


@lines("""
    RandomResizedCrop(24), RandomHorizontalFlip(), ToImage(), ToDtype(FLOAT, True), Normalize(0, 2)
    ToImage(), ToDtype(plait.uint8), RandomResizedCrop(24), ToDtype(FLOAT, True), ToPureTensor()
    PILToTensor(), Resize(20, "bicubic", 30), CenterCrop((24, 21)), ConvertImageDtype(), ToImage()
    ToImage(), RandomCrop(36, 4, True, (1, 2, 3)), Pad(2, 0, "edge"), RandomVerticalFlip()
    Resize((9, 9), "nearest"), Compose([Identity(), ToTensor()]), Normalize(*STATISTICS)
""")
def test_batches_of_the_second_version_are_those_of_the_general_path(root, source):
    steps = eval(source, {**vars(T.v2), "FLOAT": plait.float32, **globals()})
    folder = ImageFolder(root, T.v2.Compose(steps))
    assert_identical(epochs(folder, native=True, num_workers=2), epochs(folder, native=False))


@pytest.mark.skipif("PLAIT_TEST_DATA" not in os.environ, reason="PLAIT_TEST_DATA is not set")
def test_the_benchmarks_pipeline_on_photos():
    photos = ImageFolder(Path(os.environ["PLAIT_TEST_DATA"], "photos"), training(224))
    options = {"batch_size": 32, "num_workers": 2, "persistent_workers": True}
    assert DataLoader(photos, **options).explain().startswith("native: 2 threads")
    assert_identical(epochs(photos, 1, **options), epochs(photos, 1, native=False, **options))


def test_threads_subsets_and_self_batching(root):
    part = Subset(Subset(ImageFolder(root, training()), range(11, 0, -1)), [4, -1, 0, 4, 7, 2])
    expected = epochs(part, native=False)
    for workers in (0, 1, 5):
        assert_identical(epochs(part, num_workers=workers, native=True), expected)
    part.set_attrs(batch_size=5, shuffle=True, num_workers=2, keep_numpy_array=True)
    plait.manual_seed(0)
    images, labels = next(batches := iter(part))
    np.testing.assert_array_equal(images, expected[0][0].numpy(), strict=True)
    np.testing.assert_array_equal(labels, expected[0][1].numpy(), strict=True)
    assert part.workers == [] and "2 native threads" in part.worker_status()
    assert native_threads() == 2
    part.terminate()
    assert native_threads() == 0 and list(batches) == []


def test_a_pass_resumes_on_either_path(root):
    def make(native):
        return DataLoader(ImageFolder(root, training()), 2, True, num_workers=2, native=native)

    batches = iter(loader := make(True))
    list(itertools.islice(batches, 2))
    state, expected = loader.state_dict(), list(batches)
    for native in (True, False):
        (loader := make(native)).load_state_dict(state)
        assert_identical(list(loader), expected)


def test_files_are_read_again_in_every_epoch(root):
    folder = ImageFolder(root, training())
    loader = DataLoader(folder, 12, num_workers=2, persistent_workers=True, native=True)
    list(loader)
    Image.new("RGB", (9, 9)).save(folder.samples[0][0])
    assert [channel.unique().numel() for channel in next(iter(loader))[0][0]] == [1, 1, 1]


@pytest.mark.parametrize(
    ("transforms", "options", "reason"),
    [
        ([T.ColorJitter(1), T.ToTensor()], {}, "ColorJitter has no native form"),
        ([T.ToTensor(), T.Resize(9)], {}, "Resize has no native form on tensors"),
        ([T.v2.ToImage(), T.v2.Resize(9, "nearest")], {}, "Resize has no native form on tensors"),
        ([T.v2.ToImage(), T.v2.ToDtype(plait.float32)], {}, "ToDtype has no native form"),
        ([T.v2.Resize(None, max_size=9), T.v2.ToImage()], {}, "refuses a setting"),
        ([T.Resize(9)], {}, "do not end in a tensor"),
        ([T.Pad(1, "red"), T.ToTensor()], {}, "refuses a setting"),
        ([T.ToTensor()], {"collate_fn": list}, "collate_fn"),
        ([T.ToTensor()], {"worker_init_fn": print}, "worker_init_fn"),
        ([T.ToTensor()], {"multiprocessing_context": "fork"}, "multiprocessing_context"),
        ([T.ToTensor()], {"batch_size": None}, "batch_size"),
    ],
)
def test_the_loader_says_why_it_takes_the_general_path(root, transforms, options, reason):
    folder = ImageFolder(root, T.Compose(transforms))
    said = DataLoader(folder, num_workers=2, **options).explain()
    assert said.startswith("general: 2 worker processes") and reason in said
    with pytest.raises(ValueError, match=f"native=True.*{reason}"):
        iter(DataLoader(folder, num_workers=2, native=True, **options))


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("fault", ["cut", "gone", "large"])
def test_a_bad_file_is_named_and_the_pass_goes_on(root, fault, native):
    folder = ImageFolder(root, training(), max_pixels=130 * 171 - (fault == "large"))
    path = root / "a/half.JPEG"
    if fault == "cut":
        path.write_bytes(path.read_bytes()[:-99])
    if fault == "gone":
        path.unlink()
    batches = iter(DataLoader(folder, 4, num_workers=2, native=native))
    with pytest.raises(ValueError if fault == "large" else OSError, match="half.JPEG") as caught:
        next(batches)
    assert caught.match("sample 2") and len(list(batches)) == 2


@pytest.mark.parametrize(
    "options",
    [{"subsampling": n} for n in range(3)] + [{"progressive": True}, {"restart_marker_rows": 1}],
    ids=str,
)
def test_both_paths_refuse_the_same_damaged_photos(options, tmp_path):
    rng, file = np.random.default_rng(0), io.BytesIO()
    photo = Image.fromarray(rng.integers(0, 256, (20, 12, 3), np.uint8)).resize((90, 150))
    photo.save(file, "JPEG", **options)
    (tmp_path / "a").mkdir()
    for number in range(80):
        content = bytearray(file.getvalue())
        at, length = rng.integers(700, len(content) - 2), rng.choice([1, 8, 200])
        content[at : at + length] = (b"", bytes(length), rng.bytes(length))[number % 3]
        (tmp_path / f"a/{number}.jpg").write_bytes(content)
    folder = ImageFolder(tmp_path, T.Compose([T.RandomCrop(16), T.PILToTensor()]))

    def outcomes(native):
        plait.manual_seed(0)
        batches = iter(DataLoader(folder, native=native))
        for _ in range(len(folder)):
            try:
                yield next(batches)[0].tolist()
            except OSError:
                yield None

    general = list(outcomes(False))
    assert list(outcomes(True)) == general and 10 < general.count(None) < len(folder)


@pytest.mark.parametrize("subsampling", range(3))
def test_a_sound_photo_can_be_cropped_to_any_row(subsampling, tmp_path):
    (tmp_path / "a").mkdir()
    for height in (33, 47, 48, 49, 64):
        noise = np.random.default_rng(height).integers(0, 256, (height, 40, 3), np.uint8)
        Image.fromarray(noise).save(tmp_path / f"a/{height}.jpg", subsampling=subsampling)
    folder = ImageFolder(tmp_path, T.Compose([T.RandomCrop((2, 5)), T.PILToTensor()]))
    assert_identical(epochs(folder, 200, native=True), epochs(folder, 200, native=False))


def test_other_faults_name_the_sample(root):
    with pytest.raises(RuntimeError, match="equal size.*full.jpg.*grey.jpg"):
        next(iter(DataLoader(ImageFolder(root, T.ToTensor()), 2, native=True)))
    with pytest.raises(ValueError, match="larger than input.*sample 1.*grey.jpg"):
        list(
            DataLoader(ImageFolder(root, T.Compose([T.RandomCrop(55), T.ToTensor()])), native=True)
        )
    batches = iter(DataLoader(ImageFolder(root, training()), sampler=[0, 12, 1], num_workers=2))
    next(batches)
    with pytest.raises(IndexError, match="12"):
        next(batches)
    assert len(list(batches)) == 1


def test_workers_can_be_forked_while_the_threads_run(root):
    folder = ImageFolder(root, training())
    expected = epochs(folder, 1, native=False)
    for _ in DataLoader(folder, 4, num_workers=2, native=True):
        assert_identical(epochs(folder, 1, native=False, num_workers=1), expected)
    assert native_threads() == 0


@pytest.mark.uninstrumented
def test_200_native_epochs_leak_nothing_and_may_end_in_the_middle(root):
    (root / "folder.pickle").write_bytes(pickle.dumps(ImageFolder(root, training())))
    printed = kit.output_of(f"""
        import pickle, runpy
        live_threads = runpy.run_path({thread_kit.__file__!r})["live_threads"]
        folder = pickle.loads(Path({str(root)!r}, "folder.pickle").read_bytes())
        loader = data.DataLoader(folder, 4, num_workers=2, native=True)
        usage = lambda: (len(os.listdir("/proc/self/fd")), len(live_threads()))
        for epoch in range(230):
            if epoch == 30:
                before, megabytes = usage(), private_megabytes()
            list(loader) if epoch % 2 else next(iter(loader))
        print(usage() == before, private_megabytes() - megabytes < 4)
        batches = iter(loader)
    """)
    assert printed == "True True"


@pytest.mark.uninstrumented
def test_workers_do_not_copy_the_list_of_files(root):
    printed = kit.output_of(f"""
        from plait.vision._samples import Samples
        from plait.vision.datasets import ImageFolder
        folder = ImageFolder({str(root)!r}, loader=len)
        for kind in (Samples, list):
            folder.samples = kind((f"/photos/a/{{n:040}}.jpg", n) for n in range(300_000))
            measure = lambda _: private_megabytes()
            loader = data.DataLoader(folder, 500, num_workers=1, collate_fn=measure)
            first, *_, last = loader
            print(last - first > 10)
    """)
    assert printed.split() == ["False", "True"]
