"""Writes the event files that TensorBoard reads."""

from __future__ import annotations

import operator
import os
import socket
import time
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from plait.nn import Module
from plait.utils.tensorboard import _summaries
from plait.utils.tensorboard._arrays import as_array, as_pixels, drawn, tiled, with_boxes
from plait.utils.tensorboard._graph import graph_of
from plait.utils.tensorboard._projector import write_embedding

__all__ = ["SummaryWriter"]


def _close_all(files: dict[str, Any], process: int) -> None:
    # A forked child lacks the threads that closing would wait for.
    while files and os.getpid() == process:
        files.popitem()[1].close()


class SummaryWriter:
    """Logs values by tag and step in the folder `log_dir`. They may be tensors, arrays or numbers.

    A thread writes them within `flush_secs` seconds, and all that is left when the program ends.

    Args:
        log_dir: By default runs/TIME_HOST, followed by `comment`.
        purge_step: Has TensorBoard hide what earlier runs in this folder logged from that step on.
        max_queue: The most entries that wait for the thread before logging blocks.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        default = f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        self.log_dir = os.fspath(log_dir or os.path.join("runs", default))
        self.purge_step = purge_step
        self.max_queue = max_queue
        self.flush_secs = flush_secs
        self.filename_suffix = filename_suffix
        # By run, which is a folder within the log.
        self._files: dict[str, Any] = {}
        self._opened_runs: set[str] = set()
        self._process = os.getpid()
        weakref.finalize(self, _close_all, self._files, self._process)
        self._file("")

    def _file(self, run: str) -> Any:
        if os.getpid() != self._process:
            raise RuntimeError(
                "SummaryWriter: expected the process that made it, but got a forked one; make "
                "another writer there"
            )
        if run not in self._files:
            folder = os.path.join(self.log_dir, run)
            file = EventFileWriter(folder, self.max_queue, self.flush_secs, self.filename_suffix)
            if self.purge_step is not None and run not in self._opened_runs:
                restart = SessionLog(status=SessionLog.START)
                file.add_event(
                    Event(wall_time=time.time(), step=self.purge_step, session_log=restart)
                )
            self._opened_runs.add(run)
            self._files[run] = file
        return self._files[run]

    def _add(self, value: Any, step: int | None, walltime: float | None, run: str = "") -> None:
        event = Event(
            wall_time=time.time() if walltime is None else walltime, summary={"value": [value]}
        )
        if step is not None:
            event.step = int(step)
        self._file(run).add_event(event)

    def get_logdir(self) -> str:
        """The folder of the log."""
        return self.log_dir

    def flush(self) -> None:
        """Returns once all that has been logged is in the files."""
        for run in list(self._files):
            self._file(run).flush()

    def close(self) -> None:
        """Flushes and closes the files. Logging after that opens new ones."""
        _close_all(self._files, self._process)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # Numbers.

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """One point of a chart. It is rounded to float32 without `double_precision`."""
        value = _summaries.scalar(tag, scalar_value, new_style, double_precision)
        self._add(value, global_step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """One point of each of several lines in one chart. Each line is a run of its own."""
        for tag, value in tag_scalar_dict.items():
            run = f"{main_tag.replace('/', '_')}_{tag}"
            self._add(_summaries.scalar(main_tag, value), global_step, walltime, run)

    def add_custom_scalars(self, layout: Mapping[str, Mapping[str, Sequence[Any]]]) -> None:
        """Combines tags into charts: `{category: {title: ["Multiline", tags]}}`. Call it once.

        A "Margin" chart has three tags: its line, and the lower and upper bound of a band.
        """
        self._add(_summaries.layout(layout), None, None)

    def add_custom_scalars_multilinechart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """`add_custom_scalars` for one chart of several lines."""
        self.add_custom_scalars({category: {title: ["Multiline", tags]}})

    def add_custom_scalars_marginchart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """`add_custom_scalars` for one chart of a line and its band."""
        self.add_custom_scalars({category: {title: ["Margin", tags]}})

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
        run_name: str | None = None,
        global_step: int | None = None,
    ) -> None:
        """One row of the table of experiments, as a run named `run_name` or after the time."""
        if not (isinstance(hparam_dict, Mapping) and isinstance(metric_dict, Mapping)):
            raise TypeError(
                f"add_hparams: expected two dicts, but got {type(hparam_dict).__name__} and "
                f"{type(metric_dict).__name__}"
            )
        values = _summaries.hparams(hparam_dict, metric_dict, hparam_domain_discrete or {})
        values += [_summaries.scalar(name, value) for name, value in metric_dict.items()]
        run = run_name or str(time.time())
        for value in values:
            self._add(value, global_step, None, run)
        self._files.pop(run).close()

    def add_tensor(
        self, tag: str, tensor: Any, global_step: int | None = None, walltime: float | None = None
    ) -> None:
        """All values of a tensor, for programs that read the log."""
        value = _summaries.for_plugin("tensor", tag, as_array("add_tensor", tensor))
        self._add(value, global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: int | None = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """`bins` is "tensorflow", where each is 10% wider than the last, or as in NumPy."""
        self._add(_summaries.histogram(tag, values, bins, max_bins), global_step, walltime)

    def add_histogram_raw(
        self,
        tag: str,
        min: float,
        max: float,
        num: int,
        sum: float,
        sum_squares: float,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """A histogram that is counted already. Each bucket has its upper limit."""
        totals = (min, max, num, sum, sum_squares)
        value = _summaries.raw_histogram(tag, totals, bucket_limits, bucket_counts)
        self._add(value, global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: int | None = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Precision and recall of probabilities against binary labels."""
        rows = _summaries.curve_rows(labels, predictions, operator.index(num_thresholds), weights)
        self._add(_summaries.curve(tag, rows, num_thresholds), global_step, walltime)

    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: Any,
        false_positive_counts: Any,
        true_negative_counts: Any,
        false_negative_counts: Any,
        precision: Any,
        recall: Any,
        global_step: int | None = None,
        num_thresholds: int = 127,
        weights: None = None,
        walltime: float | None = None,
    ) -> None:
        """A curve that is counted already, with one value for each threshold."""
        if weights is not None:
            raise ValueError("add_pr_curve_raw: expected no weights, as the counts are given")
        positives = (true_positive_counts, false_positive_counts)
        rows = (*positives, true_negative_counts, false_negative_counts, precision, recall)
        self._add(_summaries.curve(tag, rows, num_thresholds), global_step, walltime)

    # Media.

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """A picture of bytes or of values in [0, 1]. `dataformats` names its dimensions."""
        picture = tiled(as_pixels("add_image", img_tensor, dataformats))
        self._add(_summaries.image(tag, picture), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """`add_image` for a batch, in rows of eight."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Any,
        box_tensor: Any,
        global_step: int | None = None,
        walltime: float | None = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: Sequence[str] | None = None,
    ) -> None:
        """`add_image` with rectangles, each given as left, top, right and bottom in pixels."""
        op = "add_image_with_boxes"
        picture = tiled(as_pixels(op, img_tensor, dataformats))
        picture = with_boxes(picture, as_array(op, box_tensor), labels, rescale)
        self._add(_summaries.image(tag, picture), global_step, walltime)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: int | None = None,
        close: bool = True,
        walltime: float | None = None,
    ) -> None:
        """A Matplotlib figure, or a list of them of one size."""
        figures = figure if isinstance(figure, list | tuple) else [figure]
        pixels = np.stack([drawn(each, close) for each in figures])
        self.add_image(tag, pixels, global_step, walltime, "NHWC")

    def add_video(
        self,
        tag: str,
        vid_tensor: Any,
        global_step: int | None = None,
        fps: float = 4,
        walltime: float | None = None,
    ) -> None:
        """Clips of shape (N, T, C, H, W), side by side in an animated picture."""
        frames = [tiled(frame) for frame in as_pixels("add_video", vid_tensor, "NTCHW", "TNHWC")]
        self._add(_summaries.video(tag, frames, fps), global_step, walltime)

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: int | None = None,
        sample_rate: int = 44100,
        walltime: float | None = None,
    ) -> None:
        """One channel of samples, which are clipped to [-1, 1]."""
        self._add(_summaries.audio(tag, snd_tensor, sample_rate), global_step, walltime)

    def add_text(
        self,
        tag: str,
        text_string: str,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Markdown."""
        self._add(_summaries.text(tag, text_string), global_step, walltime)

    def add_mesh(
        self,
        tag: str,
        vertices: Any,
        colors: Any = None,
        faces: Any = None,
        config_dict: Mapping[str, Any] | None = None,
        global_step: int | None = None,
        walltime: float | None = None,
    ) -> None:
        """Points or triangles, each part of shape (B, N, 3). `config_dict` sets up the viewer."""
        for value in _summaries.mesh(tag, vertices, colors, faces, config_dict):
            self._add(value, global_step, walltime)

    # Models.

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: int | None = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """The rows of `mat` as points for the projector, each with its label and picture."""
        step = 0 if global_step is None else int(global_step)
        write_embedding(Path(self.log_dir), tag, step, mat, metadata, metadata_header, label_img)

    def add_graph(
        self,
        model: Module,
        input_to_model: Any = None,
        verbose: bool = False,
        use_strict_trace: bool = True,
    ) -> None:
        """The ops of one call in evaluation mode, by module. `verbose` also prints them.

        Inputs and results may be in any containers, whatever `use_strict_trace` says.
        """
        graph = graph_of(model, input_to_model)
        for node in graph.node if verbose else ():
            print(f"{node.name} = {node.op}({', '.join(node.input)})")
        self._file("").add_event(Event(wall_time=time.time(), graph_def=graph.SerializeToString()))
