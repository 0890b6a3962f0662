"""Draws the loss curve and some predictions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from plait import Tensor
from plait.demo._dataset import CLASSES

WIDTH, HEIGHT = 1280, 660
# Pillow does not smooth lines, so the picture is drawn larger and then shrunk.
OVERSAMPLING = 3
ROWS, COLUMNS = 3, 5

PAPER, CARD, GRID = "#f4f5f7", "#ffffff", "#e6e8ec"
INK, FAINT_INK = "#1c2330", "#6b7484"
CURVE, FAINT_CURVE = "#2757d6", "#c3d1f6"
RIGHT, WRONG = "#1a8a55", "#d03a34"

Point = tuple[float, float]
Box = tuple[float, float, float, float]


class _Canvas:
    """Draws in the coordinates of the final picture."""

    def __init__(self) -> None:
        self._image = Image.new("RGB", (WIDTH * OVERSAMPLING, HEIGHT * OVERSAMPLING), PAPER)
        self._draw = ImageDraw.Draw(self._image)

    def text(self, at: Point, text: str, size: int, color: str = INK, anchor: str = "ls") -> None:
        font = ImageFont.load_default(size * OVERSAMPLING)
        self._draw.text((at[0] * OVERSAMPLING, at[1] * OVERSAMPLING), text, color, font, anchor)

    def line(self, points: Sequence[Point], color: str, width: float = 1) -> None:
        scaled = [(x * OVERSAMPLING, y * OVERSAMPLING) for x, y in points]
        self._draw.line(scaled, color, round(width * OVERSAMPLING), joint="curve")

    def box(self, box: Box, color: str, radius: float) -> None:
        scaled = [edge * OVERSAMPLING for edge in box]
        self._draw.rounded_rectangle(scaled, radius * OVERSAMPLING, color)

    def photo(self, at: Point, size: int, pixels: Tensor) -> None:
        photo = Image.fromarray(255 - pixels.numpy())
        photo = photo.resize((size * OVERSAMPLING,) * 2, Image.Resampling.NEAREST)
        self._image.paste(photo, (round(at[0] * OVERSAMPLING), round(at[1] * OVERSAMPLING)))

    def save(self, path: Path) -> None:
        self._image.resize((WIDTH, HEIGHT), Image.Resampling.LANCZOS).save(path)


def draw(
    path: Path,
    summary: str,
    losses: Sequence[float],
    epochs: int,
    images: Tensor,
    labels: Tensor,
    probabilities: Tensor,
) -> None:
    """Writes the picture, with the predictions for the first of `images`."""
    canvas = _Canvas()
    canvas.text((32, 54), "A CNN on Fashion-MNIST, trained with plait", 28)
    canvas.text((32, 84), summary, 17, FAINT_INK)
    for left, right, title in (
        (32, 628, "Training loss"),
        (652, 1248, "Predictions on test images"),
    ):
        canvas.box((left, 108, right, 628), CARD, 12)
        canvas.text((left + 24, 144), title, 19)
    _draw_losses(canvas, (96, 172, 600, 566), losses, epochs)
    _draw_predictions(canvas, (676, 168, 1224, 624), images, labels, probabilities)
    canvas.save(path)


def _draw_losses(canvas: _Canvas, box: Box, losses: Sequence[float], epochs: int) -> None:
    left, top, right, bottom = box
    # A logarithmic axis shows the fast start and the slow end alike.
    raw = np.clip(np.nan_to_num(losses, nan=10), 0.01, 10)
    low, high = math.log(raw.min() / 1.1), math.log(raw.max() * 1.1)

    def height(loss: float) -> float:
        return bottom - (bottom - top) * (math.log(loss) - low) / (high - low)

    for tick in (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10):
        if low <= math.log(tick) <= high:
            canvas.line([(left, height(tick)), (right, height(tick))], GRID)
            canvas.text((left - 10, height(tick)), f"{tick:g}", 14, FAINT_INK, "rm")
    for epoch in range(0, epochs + 1, math.ceil(epochs / 10)):
        x = left + (right - left) * epoch / epochs
        canvas.line([(x, top), (x, bottom)], GRID)
        canvas.text((x, bottom + 22), str(epoch), 14, FAINT_INK, "ms")
    canvas.text(((left + right) / 2, bottom + 46), "epoch", 14, FAINT_INK, "ms")

    # The window is centred, and narrows towards the start, where the loss falls steeply.
    reaches = np.minimum(np.arange(len(raw)) // 2, max(len(raw) // 60, 1))
    smooth = np.array([raw[at - reach : at + reach + 1].mean() for at, reach in enumerate(reaches)])
    xs = np.linspace(left, right, len(raw))
    curves = (("each step", raw, FAINT_CURVE, 0.7), ("running mean", smooth, CURVE, 2.3))
    for place, (name, values, color, width) in enumerate(curves):
        canvas.line([(x, height(value)) for x, value in zip(xs, values, strict=True)], color, width)
        x = right - 236 + 112 * place
        canvas.line([(x, 139), (x + 22, 139)], color, 2.3)
        canvas.text((x + 30, 144), name, 14, FAINT_INK)


def _draw_predictions(
    canvas: _Canvas, box: Box, images: Tensor, labels: Tensor, probabilities: Tensor
) -> None:
    left, top, right, bottom = box
    size = 84
    for index in range(min(ROWS * COLUMNS, len(images))):
        row, column = divmod(index, COLUMNS)
        x = left + (right - left) * (column + 0.5) / COLUMNS - size / 2
        y = top + (bottom - top) * row / ROWS
        guess, truth = int(probabilities[index].argmax()), int(labels[index])
        confidence = float(probabilities[index, guess])
        color = RIGHT if guess == truth else WRONG

        canvas.photo((x, y), size, images[index, 0])
        canvas.box((x, y + size + 6, x + size, y + size + 10), GRID, 2)
        canvas.box((x, y + size + 6, x + size * confidence, y + size + 10), color, 2)
        note = f"{confidence:.0%}" if guess == truth else f"truly {CLASSES[truth]}"
        canvas.text((x + size / 2, y + size + 29), CLASSES[guess], 15, color, "ms")
        canvas.text((x + size / 2, y + size + 46), note, 13, FAINT_INK, "ms")
