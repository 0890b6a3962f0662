"""Fits a Gaussian process to noisy measurements of a curve, and draws what it predicts.

python examples/gaussian_process.py
"""

import argparse
import math
import time
from pathlib import Path

from PIL import Image, ImageDraw

import plait as torch
from plait import nn

NOISE = 0.2
# The picture's size in pixels, and the ranges of its axes.
WIDTH, HEIGHT = 900, 450
LEFT, RIGHT, BOTTOM, TOP = -6.5, 6.5, -3.0, 3.0


def curve(x: torch.Tensor) -> torch.Tensor:
    return torch.sin(2 * x) + 0.6 * torch.cos(0.7 * x)


def measure(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Places from -5 to 5, with a gap between 0.5 and 2.5, and the noisy values there."""
    x = torch.rand(count, dtype=torch.float64) * 8 - 5
    x = torch.where(x > 0.5, x + 2, x)
    return x, curve(x) + NOISE * torch.randn_like(x)


class GaussianProcess(nn.Module):
    """A squared-exponential covariance, with independent noise on each measurement."""

    def __init__(self, x: torch.Tensor, y: torch.Tensor) -> None:
        super().__init__()
        self.x, self.y = x, y
        # Their logarithms keep the length scale, the amplitude and the noise positive.
        self.logarithms = nn.Parameter(torch.zeros(3, dtype=x.dtype))

    def covariance(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        length, amplitude, _ = self.logarithms.exp()
        return amplitude**2 * torch.exp(-0.5 * ((a[:, None] - b) / length) ** 2)

    def factor(self) -> torch.Tensor:
        """The Cholesky factor of the measurements' covariance."""
        noise = self.logarithms[2].exp() ** 2 * torch.eye(len(self.x), dtype=self.x.dtype)
        return torch.linalg.cholesky(self.covariance(self.x, self.x) + noise)

    def forward(self) -> torch.Tensor:
        """The negative logarithm of the marginal likelihood, for each measurement."""
        factor = self.factor()
        whitened = torch.linalg.solve_triangular(factor, self.y[:, None], upper=False)
        misfit = 0.5 * whitened.square().mean()
        return misfit + factor.diagonal().log().mean() + 0.5 * math.log(2 * math.pi)

    def predict(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The mean and the covariance of the curve at `x`, given the measurements."""
        cross = self.covariance(self.x, x)
        weights = torch.cholesky_solve(cross, self.factor())
        return weights.mT @ self.y, self.covariance(x, x) - cross.mT @ weights


def sample(mean: torch.Tensor, covariance: torch.Tensor, count: int) -> torch.Tensor:
    """The covariance is nearly singular, which rules out a Cholesky factor."""
    variances, directions = torch.linalg.eigh(covariance)
    draws = torch.randn(count, len(mean), dtype=mean.dtype)
    return mean + draws * variances.clamp(min=0).sqrt() @ directions.mT


def pixels(x: torch.Tensor, y: torch.Tensor) -> list[tuple[float, float]]:
    """At twice the picture's size, so that shrinking it smooths the lines."""
    columns = (x - LEFT) / (RIGHT - LEFT) * 2 * WIDTH
    rows = (TOP - y) / (TOP - BOTTOM) * 2 * HEIGHT
    return list(zip(columns.tolist(), rows.tolist(), strict=True))


def save_picture(model: GaussianProcess, path: Path) -> None:
    x = torch.linspace(LEFT, RIGHT, 300, dtype=torch.float64)
    mean, covariance = model.predict(x)
    spread = 2 * covariance.diagonal().clamp(min=0).sqrt()
    picture = Image.new("RGB", (2 * WIDTH, 2 * HEIGHT), "white")
    pen = ImageDraw.Draw(picture)
    pen.polygon(pixels(x, mean + spread) + pixels(x, mean - spread)[::-1], fill="#d3e4f5")
    for column, row in pixels(model.x, model.y):
        pen.ellipse((column - 3, row - 3, column + 3, row + 3), fill="#777777")
    for y in sample(mean, covariance, 4):
        pen.line(pixels(x, y), fill="#8ab4dd", width=2)
    pen.line(pixels(x, curve(x)), fill="#d95f02", width=4)
    pen.line(pixels(x, mean), fill="#1b4f8a", width=4)
    legend = {
        "measurements": "#777777",
        "true curve": "#d95f02",
        "predicted mean": "#1b4f8a",
        "two standard deviations, and four samples": "#5b92c7",
    }
    for line, (text, colour) in enumerate(legend.items()):
        pen.text((240, 16 + 34 * line), text, fill=colour, font_size=28)
    picture.reduce(2).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits a Gaussian process to a noisy curve.")
    parser.add_argument("--points", type=int, default=500)
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--picture", type=Path, default=Path("gaussian_process.png"))
    parser.add_argument("--compile", action="store_true", help="run each step as one graph")
    args = parser.parse_args()

    torch.manual_seed(0)
    model = GaussianProcess(*measure(args.points))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)

    @torch.compile(fullgraph=True, disable=not args.compile)
    def train_step() -> torch.Tensor:
        loss = model()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    start = time.perf_counter()
    for step in range(1, args.steps + 1):
        loss = train_step()
        if step % 25 == 0 or step == args.steps:
            length, amplitude, noise = model.logarithms.exp().tolist()
            print(
                f"step {step}: loss {loss.item():.4f}, length scale {length:.3f}, amplitude "
                f"{amplitude:.3f}, noise {noise:.3f}, {time.perf_counter() - start:.1f} s"
            )

    with torch.no_grad():
        x, _ = measure(200)
        error = (model.predict(x)[0] - curve(x)).square().mean().sqrt()
        print(f"at new places, the mean has error {error.item():.3f}; one measurement has {NOISE}")
        save_picture(model, args.picture)
    print(f"wrote {args.picture}")


if __name__ == "__main__":
    main()
