"""The messages in which TensorBoard's dashboards expect their data."""

from __future__ import annotations

import functools
import io
import json
import wave
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary, SummaryMetadata
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.custom_scalar import metadata as layout_metadata
from tensorboard.plugins.hparams import api_pb2, plugin_data_pb2
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.plugins.mesh import metadata as mesh_metadata
from tensorboard.plugins.mesh.plugin_data_pb2 import MeshPluginData
from tensorboard.plugins.pr_curve import metadata as curve_metadata
from tensorboard.util.tensor_util import make_tensor_proto

from plait.utils.tensorboard._arrays import Array, as_array, as_number

# A `Summary.Value`.
Value = Any


def _of_tensor(tag: str, values: object, metadata: Any) -> Value:
    return Summary.Value(tag=tag, tensor=make_tensor_proto(values), metadata=metadata)


def for_plugin(plugin: str, tag: str, values: object) -> Value:
    return _of_tensor(tag, values, SummaryMetadata(plugin_data={"plugin_name": plugin}))


def scalar(tag: str, value: object, new_style: bool = False, double: bool = False) -> Value:
    number = as_number("add_scalar", value)
    if new_style or double:
        return for_plugin("scalars", tag, np.array(number, np.float64 if double else np.float32))
    return Summary.Value(tag=tag, simple_value=number)


@functools.cache
def _geometric_edges() -> Array:
    """TensorFlow's: from 1e-12 to 1e20, each 10% beyond the last, on both sides of zero."""
    positive = 1e-12 * 1.1 ** np.arange(np.ceil(np.log(1e32) / np.log(1.1)))
    return np.concatenate([-positive[::-1], [0], positive])


def histogram(tag: str, values: object, bins: Any, max_bins: int | None) -> Value:
    array = as_array("add_histogram", values).astype(np.float64).ravel()
    if array.size == 0 or not np.isfinite(array).all():
        raise ValueError(
            f"add_histogram: expected finite values for '{tag}', but got "
            f"{'NaN or infinity' if array.size else 'none'}"
        )
    if max_bins is not None and max_bins < 1:
        raise ValueError(f"add_histogram: expected a positive max_bins, but got {max_bins}")
    if isinstance(bins, str) and bins == "tensorflow":
        edges = _geometric_edges()
        counts, edges = np.histogram(array.clip(edges[0], edges[-1]), edges)
    else:
        counts, edges = np.histogram(array, bins)
    if max_bins is not None and len(counts) > max_bins:
        starts = np.arange(0, len(counts), -(-len(counts) // max_bins))
        counts, edges = np.add.reduceat(counts, starts), np.append(edges[starts], edges[-1])
    if not counts.any():
        raise ValueError(f"add_histogram: expected some values of '{tag}' within the bins")
    first, last = np.flatnonzero(counts)[[0, -1]]
    # A bucket has only its upper limit, so an empty one gives the first its lower limit.
    totals = (array.min(), array.max(), array.size, array.sum(), array @ array)
    return raw_histogram(tag, totals, edges[first : last + 2], [0, *counts[first : last + 1]])


def raw_histogram(tag: str, totals: Sequence[object], limits: object, counts: object) -> Value:
    op = "add_histogram_raw"
    limits, counts = as_array(op, limits).tolist(), as_array(op, counts).tolist()
    if np.ndim(limits) != 1 or np.shape(limits) != np.shape(counts):
        raise ValueError(
            f"{op}: expected one limit for each count, but got shapes {np.shape(limits)} and "
            f"{np.shape(counts)}"
        )
    names = ("min", "max", "num", "sum", "sum_squares")
    fields = {name: as_number(op, total) for name, total in zip(names, totals, strict=True)}
    return Summary.Value(
        tag=tag, histo=HistogramProto(**fields, bucket_limit=limits, bucket=counts)
    )


def image(tag: str, picture: Image.Image, format: str = "PNG", **options: Any) -> Value:
    file = io.BytesIO()
    picture.save(file, format, **options)
    sizes = {"height": picture.height, "width": picture.width, "colorspace": len(picture.mode)}
    return Summary.Value(tag=tag, image={**sizes, "encoded_image_string": file.getvalue()})


def video(tag: str, frames: Sequence[Image.Image], fps: float) -> Value:
    if not fps > 0:
        raise ValueError(f"add_video: expected a positive fps, but got {fps}")
    options = {"save_all": True, "append_images": frames[1:], "duration": 1000 / fps, "loop": 0}
    return image(tag, frames[0], "GIF", **options)


def audio(tag: str, sound: object, sample_rate: int) -> Value:
    samples = as_array("add_audio", sound)
    if samples.squeeze().ndim > 1:
        raise ValueError(f"add_audio: expected one channel, but got shape {list(samples.shape)}")
    file = io.BytesIO()
    with wave.open(file, "wb") as track:
        track.setparams((1, 2, sample_rate, samples.size, "NONE", ""))
        levels = np.nan_to_num(samples.astype(np.float64)).clip(-1, 1) * np.iinfo(np.int16).max
        track.writeframes(levels.astype(np.int16).tobytes())
    sizes = {"sample_rate": sample_rate, "num_channels": 1, "length_frames": samples.size}
    content = {"encoded_audio_string": file.getvalue(), "content_type": "audio/wav"}
    return Summary.Value(tag=tag, audio={**sizes, **content})


def text(tag: str, content: str) -> Value:
    if not isinstance(content, str):
        raise TypeError(f"add_text: expected a str, but got {type(content).__name__}")
    return for_plugin("text", f"{tag}/text_summary", [content.encode()])


def curve_rows(
    labels: object, predictions: object, thresholds: int, weights: object
) -> list[Array]:
    """The true and false positives, the true and false negatives, precision and recall."""
    op = "add_pr_curve"
    truth, scores = as_array(op, labels) != 0, as_array(op, predictions)
    if truth.shape != scores.shape or not ((scores >= 0) & (scores <= 1)).all() or thresholds < 2:
        raise ValueError(
            f"{op}: expected one prediction in [0, 1] for each label and at least 2 thresholds, "
            f"but got shapes {list(truth.shape)} and {list(scores.shape)}, and {thresholds}"
        )
    shares = as_array(op, 1 if weights is None else weights).astype(np.float64)
    buckets = np.floor(scores * (thresholds - 1.0)).astype(np.int64).ravel()
    hits, false_alarms = (
        np.bincount(buckets, (kind * shares).ravel(), thresholds)[::-1].cumsum()[::-1]
        for kind in (truth, ~truth)
    )
    least = 1e-7
    precision, recall = hits / np.maximum(hits + false_alarms, least), hits / max(hits[0], least)
    return [hits, false_alarms, false_alarms[0] - false_alarms, hits[0] - hits, precision, recall]


def curve(tag: str, rows: Sequence[object], thresholds: int) -> Value:
    arrays = [as_array("add_pr_curve_raw", row) for row in rows]
    if any(array.shape != (thresholds,) for array in arrays):
        raise ValueError(
            f"add_pr_curve_raw: expected vectors of num_thresholds={thresholds} values, but got "
            f"shapes {[list(array.shape) for array in arrays]}"
        )
    metadata = curve_metadata.create_summary_metadata(None, None, thresholds)
    return _of_tensor(tag, np.array(arrays, np.float32), metadata)


def layout(categories: Mapping[str, Mapping[str, Sequence[Any]]]) -> Value:
    message = layout_pb2.Layout()
    for title, charts in categories.items():
        category = message.category.add(title=title)
        for name, (kind, tags) in charts.items():
            if kind == "Multiline":
                category.chart.add(title=name, multiline={"tag": tags})
            elif kind == "Margin" and len(tags) == 3:
                series = dict(zip(("value", "lower", "upper"), tags, strict=True))
                category.chart.add(title=name, margin={"series": [series]})
            else:
                raise ValueError(
                    "add_custom_scalars: expected 'Multiline' with tags or 'Margin' with 3, but "
                    f"got {kind!r} with {len(tags)}"
                )
    metadata = layout_metadata.create_summary_metadata()
    return _of_tensor(layout_metadata.CONFIG_SUMMARY_TAG, message.SerializeToString(), metadata)


def mesh(tag: str, vertices: object, colors: object, faces: object, config: object) -> list[Value]:
    parts = {
        MeshPluginData.VERTEX: vertices,
        MeshPluginData.FACE: faces,
        MeshPluginData.COLOR: colors,
    }
    arrays = {kind: as_array("add_mesh", part) for kind, part in parts.items() if part is not None}
    components, settings = (
        mesh_metadata.get_components_bitmask(list(arrays)),
        json.dumps(config or {}),
    )
    values = []
    for kind, array in arrays.items():
        if array.ndim != 3 or array.shape[2] != 3:
            raise ValueError(f"add_mesh: expected shape (B, N, 3), but got {list(array.shape)}")
        if kind == MeshPluginData.COLOR and array.dtype.kind == "f":
            array = array * 255
        metadata = mesh_metadata.create_summary_metadata(
            tag, None, kind, components, array.shape, json_config=settings
        )
        name = mesh_metadata.get_instance_name(tag, kind)
        values.append(_of_tensor(name, array.astype(np.float32), metadata))
    return values


def hparams(
    settings: Mapping[str, Any], metrics: Mapping[str, Any], domains: Mapping[str, Sequence[Any]]
) -> list[Value]:
    """The experiment, and the start and the end of its one session."""
    if unknown := [name for name in domains if name not in settings]:
        raise TypeError(
            f"add_hparams: expected domains of hyperparameters, but got those of {unknown}"
        )
    experiment = api_pb2.Experiment(metric_infos=[{"name": {"tag": name}} for name in metrics])
    start = plugin_data_pb2.SessionStartInfo()
    for name, value in settings.items():
        if value is None:
            continue
        if isinstance(value, str):
            kind, start.hparams[name].string_value = api_pb2.DATA_TYPE_STRING, value
        elif isinstance(value, bool | np.bool_):
            kind, start.hparams[name].bool_value = api_pb2.DATA_TYPE_BOOL, bool(value)
        else:
            number = as_number(f"add_hparams: '{name}'", value)
            kind, start.hparams[name].number_value = api_pb2.DATA_TYPE_FLOAT64, number
        info = experiment.hparam_infos.add(name=name, type=kind)
        if name in domains:
            info.domain_discrete.extend(domains[name])
    end = plugin_data_pb2.SessionEndInfo(status=api_pb2.STATUS_SUCCESS)
    parts = {"experiment": experiment, "session_start_info": start, "session_end_info": end}
    return [
        Summary.Value(
            tag=f"_hparams_/{field}",
            metadata=hparams_metadata.create_summary_metadata(
                plugin_data_pb2.HParamsPluginData(**{field: part})
            ),
        )
        for field, part in parts.items()
    ]
