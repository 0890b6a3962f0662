"""Simulates a two-dimensional flow, and trains a Fourier neural operator to predict it.

python examples/fourier_operator.py

The flow obeys the Navier-Stokes equations in a periodic square. The operator learns to give the
vorticity at the end from that at the start. It learns on a coarse grid, and can then predict on a
fine one too.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from PIL import Image

import plait as torch
from plait import nn
from plait.nn import functional as F

GRID = 64
VISCOSITY = 0.02
DURATION = 0.5
TIME_STEPS = 10


def wave_numbers() -> tuple[torch.Tensor, torch.Tensor]:
    """Along y and x, for a square of side 2 pi."""
    return torch.fft.fftfreq(GRID, 1 / GRID)[:, None], torch.fft.rfftfreq(GRID, 1 / GRID)


def random_vorticity(count: int) -> torch.Tensor:
    """Smooth fields with a mean of 0 and a deviation of 2."""
    ky, kx = wave_numbers()
    amplitude = (kx**2 + ky**2 + 9) ** -2.5
    amplitude[0, 0] = 0
    fields = torch.fft.irfft2(torch.fft.rfft2(torch.randn(count, GRID, GRID)) * amplitude)
    return 2 * fields / fields.std((1, 2), keepdim=True)


def simulate(vorticity: torch.Tensor) -> torch.Tensor:
    """A pseudo-spectral solver, with Runge-Kutta steps. Viscosity acts exactly, as a decay."""
    ky, kx = wave_numbers()
    squared = kx**2 + ky**2
    inverse = 1 / squared.clamp(min=1)
    to_velocity = 1j * torch.stack([ky * inverse, -kx * inverse])[:, None]
    to_gradient = 1j * torch.stack(torch.broadcast_tensors(kx, ky))[:, None]
    # Products of the shortest waves would be mistaken for long ones.
    is_resolved = squared < (GRID / 3) ** 2
    step = DURATION / TIME_STEPS
    decay = torch.exp(-VISCOSITY * squared * step / 2)

    def change(spectrum: torch.Tensor) -> torch.Tensor:
        velocity = torch.fft.irfft2(to_velocity * spectrum)
        gradient = torch.fft.irfft2(to_gradient * spectrum)
        return torch.fft.rfft2((velocity * gradient).sum(0)) * (is_resolved * -step)

    spectrum = torch.fft.rfft2(vorticity)
    for _ in range(TIME_STEPS):
        midway, first = decay * spectrum, decay * change(spectrum)
        second = change(midway + first / 2)
        third = change(midway + second / 2)
        fourth = change(decay * (midway + third))
        spectrum = decay * (midway + (first + 2 * (second + third)) / 6) + fourth / 6
    return torch.fft.irfft2(spectrum)


class SpectralConvolution(nn.Module):
    """Mixes the channels with one complex matrix for each long wave, and drops the short waves."""

    def __init__(self, width: int, modes: int) -> None:
        super().__init__()
        self.modes = modes
        self.weight = nn.Parameter(torch.randn(width, width, 2 * modes, modes, 2) / width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        modes, (height, width) = self.modes, x.shape[2:]
        spectrum = torch.fft.rfft2(x)[..., :modes]
        low = torch.cat([spectrum[:, :, :modes], spectrum[:, :, -modes:]], dim=2)
        mixed = torch.einsum("biyx,ioyx->boyx", low, torch.view_as_complex(self.weight))
        positive, negative = mixed.chunk(2, dim=2)
        gap = mixed.new_zeros(*x.shape[:2], height - 2 * modes, modes)
        return torch.fft.irfft2(torch.cat([positive, gap, negative], dim=2), s=(height, width))


class FourierOperator(nn.Module):
    def __init__(self, width: int = 16, modes: int = 8, depth: int = 4) -> None:
        super().__init__()
        self.lift = nn.Conv2d(1, width, 1)
        self.spectral = nn.ModuleList([SpectralConvolution(width, modes) for _ in range(depth)])
        self.local = nn.ModuleList([nn.Conv2d(width, width, 1) for _ in range(depth)])
        self.project = nn.Sequential(
            nn.Conv2d(width, 2 * width, 1), nn.GELU(), nn.Conv2d(2 * width, 1, 1)
        )

    def forward(self, vorticity: torch.Tensor) -> torch.Tensor:
        x = self.lift(vorticity[:, None])
        for spectral, local in zip(self.spectral, self.local, strict=True):
            x = F.gelu(spectral(x) + local(x))
        return vorticity + self.project(x)[:, 0]


def relative_error(predicted: torch.Tensor, true: torch.Tensor) -> torch.Tensor:
    return ((predicted - true).flatten(1).norm(dim=1) / true.flatten(1).norm(dim=1)).mean()


def save_picture(rows: list[torch.Tensor], path: Path) -> None:
    """Each row is (flows, GRID, GRID). Positive vorticity is red, and negative vorticity blue."""
    tiles = F.pad(torch.stack(rows) / 5, (1, 1, 1, 1))
    sheet = tiles.transpose(1, 2).flatten(2).flatten(0, 1).numpy()
    colours = [(20, 60, 150), (255, 255, 255), (170, 20, 30)]
    planes = [np.interp(sheet, (-1, 0, 1), levels) for levels in zip(*colours, strict=True)]
    picture = Image.fromarray(np.dstack(planes).astype(np.uint8))
    picture.resize((2 * picture.width, 2 * picture.height)).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a Fourier neural operator on a flow.")
    parser.add_argument("--flows", type=int, default=1200, help="how many to train on")
    parser.add_argument("--steps", type=int, default=2500)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--picture", type=Path, default=Path("fourier_operator.png"))
    parser.add_argument("--compile", action="store_true", help="run each step as one graph")
    args = parser.parse_args()

    torch.manual_seed(0)
    start = time.perf_counter()
    tested = max(args.flows // 8, 1)
    before = random_vorticity(tested + args.flows)
    after = torch.cat([simulate(some) for some in before.split(32)])
    coarse_before, coarse_after = before[:, ::2, ::2], after[:, ::2, ::2]
    print(f"simulated {len(before)} flows in {time.perf_counter() - start:.0f} s")

    model = FourierOperator()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=args.steps)

    @torch.compile(fullgraph=True, disable=not args.compile)
    def train_step() -> torch.Tensor:
        batch = torch.randint(tested, len(before), (args.batch_size,))
        loss = relative_error(model(coarse_before[batch]), coarse_after[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    for step in range(1, args.steps + 1):
        loss = train_step()
        schedule.step()
        if step % 250 == 0 or step == args.steps:
            print(f"step {step}: error {loss.item():.2%}, {time.perf_counter() - start:.0f} s")

    before, after = before[:tested], after[:tested]
    with torch.no_grad():
        error = relative_error(model(coarse_before[:tested]), coarse_after[:tested])
        predicted = model(before)
    print(f"test error: {error.item():.2%}")
    print(f"on the fine grid: {relative_error(predicted, after).item():.2%}")
    print(f"if nothing moved: {relative_error(before, after).item():.2%}")
    save_picture([row[:6] for row in (before, after, predicted, predicted - after)], args.picture)
    print(f"wrote {args.picture}, whose rows are the start, the end, the prediction and its error")


if __name__ == "__main__":
    main()
