"""The files of TensorBoard's embedding projector."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from google.protobuf import text_format
from PIL import Image
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig

from plait import Tensor
from plait.utils.tensorboard._arrays import as_array, as_pixels, tiled

_OP = "add_embedding"


def _table(labels: Any, header: Sequence[str] | None) -> str:
    labels = labels.tolist() if isinstance(labels, Tensor) else labels
    rows = [[label] for label in labels] if header is None else [header, *labels]
    if any(len(row) != len(rows[0]) for row in rows):
        raise ValueError(
            f"{_OP}: expected a value for each of the columns {header} in all metadata"
        )
    # The projector takes a first line for a header only if there are several columns.
    if header is not None and len(header) == 1:
        del rows[0]
    blanks = str.maketrans("\t\n\r", "   ")
    return "".join("\t".join(str(cell).translate(blanks) for cell in row) + "\n" for row in rows)


def write_embedding(
    log_dir: Path,
    tag: str,
    step: int,
    points: object,
    labels: Any,
    header: Sequence[str] | None,
    images: object,
) -> None:
    matrix = as_array(_OP, points)
    if matrix.ndim != 2:
        raise ValueError(f"{_OP}: expected a matrix, but got shape {list(matrix.shape)}")
    pixels = None if images is None else as_pixels(_OP, images, "NCHW")
    for name, given in (("metadata", labels), ("label_img", pixels)):
        if given is not None and len(given) != len(matrix):
            raise ValueError(
                f"{_OP}: expected {name} for {len(matrix)} points, but got {len(given)}"
            )
    table = None if labels is None else _table(labels, header)

    # Whatever the tag, the files stay within the log.
    folder = f"{step:05}/{quote(tag, safe=' ').replace('..', '%2E%2E')}"
    (log_dir / folder).mkdir(parents=True, exist_ok=True)
    config, config_path = ProjectorConfig(), log_dir / "projector_config.pbtxt"
    if config_path.exists():
        text_format.Parse(config_path.read_text(), config)
    name = f"{tag}:{step:05}"
    others = [entry for entry in config.embeddings if entry.tensor_name != name]
    config = ProjectorConfig(embeddings=others)
    entry = config.embeddings.add(tensor_name=name, tensor_path=f"{folder}/tensors.tsv")
    np.savetxt(log_dir / entry.tensor_path, matrix, "%.9g", "\t")
    if table is not None:
        entry.metadata_path = f"{folder}/metadata.tsv"
        (log_dir / entry.metadata_path).write_text(table, encoding="utf-8")
    if pixels is not None:
        count, height, width, _ = pixels.shape
        entry.sprite.image_path = f"{folder}/sprite.png"
        entry.sprite.single_image_dim.extend([width, height])
        side = math.isqrt(count - 1) + 1
        # The projector wants as many rows as columns.
        sprite = Image.new("RGB", (side * width, side * height))
        sprite.paste(tiled(pixels, side))
        sprite.save(log_dir / entry.sprite.image_path)
    config_path.write_text(text_format.MessageToString(config))
