import gzip
import re
import struct
import sys

import pytest
from PIL import Image

import plait
from plait.demo import __main__ as demo
from plait.demo import _dataset, _training

SAMPLES = 640


@pytest.fixture
def folder(tmp_path):
    """The start of the real data set, unzipped."""
    for path in _dataset.DEFAULT_FOLDER.glob("*.gz"):
        header, size = (16, 28 * 28) if "images" in path.name else (8, 1)
        with gzip.open(path) as file:
            content = bytearray(file.read(header + SAMPLES * size))
        struct.pack_into(">I", content, 4, SAMPLES)
        (tmp_path / path.stem).write_bytes(content)
    return tmp_path


@pytest.fixture
def run(monkeypatch, tmp_path):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["demo", *map(str, arguments), f"--output={tmp_path}/out"])
        demo.main()

    return run


def test_the_demo_learns_and_writes_its_results(run, folder, capsys):
    run(folder, "--epochs=4")
    assert float(re.search(r"Test accuracy: ([\d.]+)%", capsys.readouterr().out)[1]) > 50
    checkpoint = plait.load(folder / "out/checkpoint.safetensors")
    model = _training.make_model()
    model.load_state_dict(checkpoint["model"])
    plait.optim.AdamW(model.parameters()).load_state_dict(checkpoint["optimizer"])
    assert int(model[0][1].num_batches_tracked) == 4 * SAMPLES // _training.BATCH_SIZE
    with Image.open(folder / "out/results.png") as picture:
        assert len(picture.getcolors(1 << 24)) > 100


def test_a_wrong_folder_or_file_is_named(run, folder):
    with pytest.raises(SystemExit, match="no train-images-idx3-ubyte.gz in .*nowhere"):
        run(folder / "nowhere")
    labels = folder / "t10k-labels-idx1-ubyte"
    labels.write_bytes(labels.read_bytes()[:-1] + b"\x0a")
    with pytest.raises(SystemExit, match="labels from 0 to 9"):
        run(folder)
    labels.write_bytes(labels.read_bytes()[:-1])
    with pytest.raises(SystemExit, match="t10k-labels-idx1-ubyte.*truncated"):
        run(folder)


def test_an_interrupt_ends_the_demo_without_a_traceback(run, folder, monkeypatch, capsys):
    def interrupt(progress):
        raise KeyboardInterrupt

    monkeypatch.setattr(_training, "learning_rate", interrupt)
    with pytest.raises(SystemExit) as stop:
        run(folder)
    assert stop.value.code == 130
    assert capsys.readouterr().err.endswith("Interrupted.\n")
    assert list((folder / "out").iterdir()) == []
