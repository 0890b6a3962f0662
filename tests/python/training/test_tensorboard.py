"""Reads the logs back with TensorBoard, and compares them with those of PyTorch's writer."""

import io
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.utils.tensorboard
from google.protobuf import text_format
from PIL import Image
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata as hparams
from tensorboard.plugins.mesh import metadata as mesh
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig
from tensorboard.util.tensor_util import make_ndarray

import plait
from oracle import random_array
from plait.utils.tensorboard import SummaryWriter


def read(folder):
    """What TensorBoard's server sees: for each run and tag, the plug-in and the entries."""
    found = {}
    for run in {path.parent for path in folder.rglob("*tfevents*")}:
        log = plugin_event_accumulator.EventAccumulator(str(run)).Reload()
        for tag in log.Tags()["tensors"]:
            entries = [(e.step, make_ndarray(e.tensor_proto)) for e in log.Tensors(tag)]
            found[str(run.relative_to(folder)), tag] = log.SummaryMetadata(tag).plugin_data, entries
    return found


def logged(fw, folder, log):
    with fw.utils.tensorboard.SummaryWriter(folder / fw.__name__) as writer:
        log(writer, fw)
    return read(folder / fw.__name__)


def uniform(fw, *shape):
    return fw.tensor(np.random.default_rng(0).random(shape, np.float32))


def picture(entry):
    return Image.open(io.BytesIO(entry[1][2]))


LOGS = {
    "scalar": lambda w, fw: [
        w.add_scalar("a/b", fw.tensor([i / 3], requires_grad=True), i) for i in range(3)
    ],
    "double": lambda w, fw: w.add_scalar("a", 1 / 3, 2, new_style=True, double_precision=True),
    "scalars": lambda w, fw: w.add_scalars("a/b", {"x": 1, "y": np.float32(2)}, 5),
    "histogram": lambda w, fw: w.add_histogram("h", fw.tensor(random_array((20, 9))), 1),
    "bins": lambda w, fw: w.add_histogram("h", random_array((99,)), bins=12, max_bins=4),
    "raw histogram": lambda w, fw: w.add_histogram_raw("h", 0, 2, 3, 4, 5, [1, 2], [1, 2]),
    "text": lambda w, fw: w.add_text("t", "naïve *text*", 3),
    "tensor": lambda w, fw: w.add_tensor("t", uniform(fw, 2, 3), 3),
    "audio": lambda w, fw: w.add_audio("s", fw.arange(-8, 8)[None] / 8, 1, 8000),
    "curve": lambda w, fw: w.add_pr_curve(
        "c", uniform(fw, 50).flip(0) > 0.5, uniform(fw, 50), 1, 11
    ),
    "raw curve": lambda w, fw: w.add_pr_curve_raw("c", *uniform(fw, 6, 4), num_thresholds=4),
    "layout": lambda w, fw: w.add_custom_scalars(
        {"c": {"m": ["Margin", ["a", "b", "c"]], "l": ["Multiline", ["a"]]}}
    ),
    "lines": lambda w, fw: w.add_custom_scalars_multilinechart(["a", "b"]),
    "margin": lambda w, fw: w.add_custom_scalars_marginchart(["a", "b", "c"], "c", "t"),
}


@pytest.mark.parametrize("name", LOGS)
def test_entries_are_pytorchs(name, tmp_path):
    ours, theirs = (logged(fw, tmp_path, LOGS[name]) for fw in (plait, torch))
    assert ours and ours.keys() == theirs.keys()
    for key, (plugin, entries) in theirs.items():
        assert ours[key][0].plugin_name == plugin.plugin_name
        for (step, values), expected in zip(ours[key][1], entries, strict=True):
            assert (step, values.dtype) == (expected[0], expected[1].dtype)
            if values.dtype.kind == "f":
                np.testing.assert_allclose(values, expected[1], rtol=1e-6)
            else:
                assert values.tolist() == expected[1].tolist()


@pytest.mark.parametrize(
    "log",
    [
        lambda w, fw: w.add_image("i", 1.5 * uniform(fw, 3, 4, 5) - 0.2),
        lambda w, fw: w.add_image("i", uniform(fw, 4, 5), dataformats="WH"),
        lambda w, fw: w.add_image("i", (255 * uniform(fw, 4, 5, 4)).byte(), dataformats="HWC"),
        lambda w, fw: w.add_images("i", uniform(fw, 11, 1, 4, 5)),
    ],
)
def test_pixels_are_pytorchs(log, tmp_path):
    ours, theirs = (picture(logged(fw, tmp_path, log)[".", "i"][1][0]) for fw in (plait, torch))
    np.testing.assert_array_equal(ours, theirs)


def test_boxes_videos_and_figures(tmp_path):
    class Figure:
        def savefig(self, file, format):
            Image.new("RGBA", (5, 4), "blue").save(file, format)

    def log(writer, fw):
        writer.add_image_with_boxes(
            "boxes", fw.zeros(3, 30, 40), fw.tensor([[5, 5, 20, 25]]), rescale=2, labels=["a"]
        )
        writer.add_video(
            "video", (fw.arange(3) / 2).view(1, 3, 1, 1, 1).expand(2, 3, 3, 4, 5).bfloat16(), fps=10
        )
        writer.add_figure("figure", [Figure(), Figure()], close=False)

    found = logged(plait, tmp_path, log)
    boxes, video, figure = (picture(found[".", tag][1][0]) for tag in ("boxes", "video", "figure"))
    assert (boxes.size, boxes.getpixel((40, 40)), boxes.getpixel((30, 40))) == (
        (80, 60),
        (255, 0, 0),
        (0, 0, 0),
    )
    video.seek(2)
    assert (video.size, video.n_frames, video.info["duration"]) == ((10, 4), 3, 100)
    assert video.convert("L").getpixel((0, 0)) == 255
    assert (figure.size, figure.getpixel((9, 3))) == ((10, 4), (0, 0, 255))


def test_hyperparameters_and_meshes(tmp_path):
    def log(writer, fw):
        settings = {"lr": fw.tensor(0.5), "name": "a", "flag": True, "none": None}
        writer.add_hparams(settings, {"loss": 2}, {"name": ["a", "b"]}, "run", 4)
        writer.add_mesh("m", uniform(fw, 1, 4, 3), fw.ones(1, 4, 3), fw.tensor([[[0, 1, 2]]]))

    found = logged(plait, tmp_path, log)
    start = hparams.parse_session_start_info_plugin_data(
        found["run", hparams.SESSION_START_INFO_TAG][0].content
    ).hparams
    assert (
        len(start),
        start["lr"].number_value,
        start["name"].string_value,
        start["flag"].bool_value,
    ) == (3, 0.5, "a", True)
    experiment = hparams.parse_experiment_plugin_data(
        found["run", hparams.EXPERIMENT_TAG][0].content
    )
    assert list(experiment.hparam_infos[1].domain_discrete) == ["a", "b"]
    assert (experiment.metric_infos[0].name.tag, found["run", "loss"][1]) == ("loss", [(4, 2)])
    plugin, ((_, faces),) = found[".", "m_FACE"]
    assert (faces.tolist(), list(mesh.parse_plugin_metadata(plugin.content).shape)) == (
        [[[0, 1, 2]]],
        [1, 1, 3],
    )
    assert (found[".", "m_COLOR"][1][0][1] == 255).all()


def test_embeddings(tmp_path):
    points = uniform(plait, 5, 3)
    with SummaryWriter(tmp_path) as writer:
        writer.add_embedding(points, tag="..")
        for _ in range(2):
            writer.add_embedding(
                points,
                [[i, "a\tb"] for i in range(5)],
                uniform(plait, 5, 3, 2, 4),
                7,
                metadata_header=["n", "s"],
            )
    config = text_format.Parse((tmp_path / "projector_config.pbtxt").read_text(), ProjectorConfig())
    first, second = config.embeddings
    assert ".." not in first.tensor_path
    np.testing.assert_array_equal(np.loadtxt(tmp_path / second.tensor_path, np.float32), points)
    assert (tmp_path / second.metadata_path).read_text().startswith("n\ts\n0\ta b\n")
    assert (
        Image.open(tmp_path / second.sprite.image_path).size,
        second.sprite.single_image_dim,
    ) == ((12, 6), [4, 2])


def test_a_graph_follows_the_data_and_changes_nothing(tmp_path):
    class Block(plait.nn.Module):
        def __init__(self):
            super().__init__()
            self.body = plait.nn.Sequential(plait.nn.Linear(3, 3), plait.nn.BatchNorm1d(3))

        def forward(self, x):
            return (x + self.body(x)).T.chunk(2)[1]

    model = Block()
    with SummaryWriter(tmp_path) as writer:
        writer.add_graph(model, plait.ones(2, 3))
    nodes = {node.name: node for node in EventAccumulator(str(tmp_path)).Reload().Graph().node}
    linear = "Block/Sequential[body]/Linear[0]"
    assert nodes[f"{linear}/linear"].input == ["input/input", f"{linear}/weight", f"{linear}/bias"]
    assert nodes["Block/add"].input == [
        "input/input",
        "Block/Sequential[body]/BatchNorm1d[1]/batch_norm",
    ]
    assert (nodes["Block/T"].input, nodes["output/output"].input) == (
        ["Block/add"],
        ["Block/chunk:1"],
    )
    assert [d.size for d in nodes["Block/T"].attr["_output_shapes"].list.shape[0].dim] == [3, 2]
    assert model.body[1].training and model.body[1].num_batches_tracked == 0
    assert not model._forward_hooks


def test_flushing_reopening_and_purging(tmp_path):
    def steps():
        return [event.step for event in EventAccumulator(str(tmp_path)).Reload().Scalars("a")]

    writer = SummaryWriter(tmp_path, filename_suffix=".log")
    for step in range(4):
        writer.add_scalar("a", 1, step)
    writer.flush()
    assert steps() == [0, 1, 2, 3]
    writer.close()
    with SummaryWriter(tmp_path, purge_step=2) as writer:
        writer.add_scalar("a", 1, 2)
    writer.add_scalar("a", 1, 3)
    writer.close()
    assert (steps(), len(list(tmp_path.glob("*.log")))) == ([0, 1, 2, 3], 1)


def test_the_package_is_optional_and_nothing_is_lost_at_exit(tmp_path):
    program = """
import sys, plait
assert "tensorboard" not in sys.modules
sys.modules["tensorboard"] = None
try:
    plait.utils.tensorboard
except ModuleNotFoundError as error:
    print(error)
del sys.modules["tensorboard"]
writer = plait.utils.tensorboard.SummaryWriter(comment="-mine")
for step in range(50):
    writer.add_scalar("a", step, step)
"""
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
        timeout=120,
    )
    assert "pip install" in done.stdout
    (((run, _), (_, entries)),) = read(tmp_path).items()
    assert (run.startswith("runs/"), run.endswith("-mine"), len(entries)) == (True, True, 50)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (lambda w: w.add_scalar("a", plait.ones(2)), r"one number, but got shape \[2\]"),
        (lambda w: w.add_scalar("a", "text"), "real numbers"),
        (lambda w: w.add_histogram("a", [1, np.nan]), "NaN"),
        (lambda w: w.add_histogram("a", []), "none"),
        (lambda w: w.add_image("a", plait.ones(4, 4)), "'CHW'"),
        (lambda w: w.add_image("a", plait.ones(8, 8, 3)), "channels, but got 8"),
        (lambda w: w.add_audio("a", plait.ones(2, 9)), "one channel"),
        (lambda w: w.add_pr_curve("a", [1], [2.0]), r"\[0, 1\]"),
        (lambda w: w.add_embedding(plait.ones(2, 2), ["a"]), "2 points"),
        (lambda w: w.add_hparams({"a": [1, 2]}, {}), "'a'"),
    ],
)
def test_mistakes_log_nothing(log, message, tmp_path):
    with SummaryWriter(tmp_path) as writer, pytest.raises((ValueError, TypeError), match=message):
        log(writer)
    assert (read(tmp_path), len(list(tmp_path.iterdir()))) == ({}, 1)


def test_compiling_a_model_does_not_change_its_graph():
    from plait.utils.tensorboard._graph import graph_of

    model, x = plait.nn.Sequential(plait.nn.Linear(4, 3)), plait.ones(2, 4)
    expected = graph_of(model, x)
    assert graph_of(plait.compile(model), x) == expected
    assert graph_of(plait.nn.Sequential(plait.compile(model[0])), x) == expected
