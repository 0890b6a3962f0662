"""Trains a convolutional variational autoencoder on Fashion-MNIST, and draws samples from it.

python examples/vae.py /usr/share/datasets/fashion-mnist
"""

import argparse
import gzip
import time
from pathlib import Path

import numpy as np
from PIL import Image

import plait as torch
from plait import nn
from plait.nn import functional as F

LATENT = 16


class VAE(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Conv2d(1, 32, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(32, 64, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(64 * 7 * 7, 2 * LATENT),
        )
        self.decoder = nn.Sequential(
            nn.Linear(LATENT, 64 * 7 * 7),
            nn.ReLU(),
            nn.Unflatten(1, (64, 7, 7)),
            nn.ConvTranspose2d(64, 32, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.ConvTranspose2d(32, 1, 4, stride=2, padding=1),
        )

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The two terms of the negative evidence lower bound, in nats for each image."""
        mean, log_variance = self.encoder(images).chunk(2, dim=1)
        logits = self.decoder(mean + torch.randn_like(mean) * torch.exp(0.5 * log_variance))
        reconstruction = F.binary_cross_entropy_with_logits(logits, images, reduction="sum")
        divergence = -0.5 * torch.sum(1 + log_variance - mean.pow(2) - log_variance.exp())
        return reconstruction / len(images), divergence / len(images)


def read_images(folder: Path) -> torch.Tensor:
    """(images, 1, 28, 28), as bytes."""
    with gzip.open(folder / "train-images-idx3-ubyte.gz") as file:
        pixels = np.frombuffer(file.read(), np.uint8, offset=16)
    return torch.from_numpy(pixels.copy()).view(-1, 1, 28, 28)


def save_picture(images: torch.Tensor, path: Path) -> None:
    """Lays out 64 images with values from 0 to 1 in a square, at twice their size."""
    tiles = F.pad(F.interpolate(images, scale_factor=2), (1, 1, 1, 1), value=0.5)
    sheet = tiles.squeeze(1).unflatten(0, (8, 8)).transpose(1, 2).flatten(2).flatten(0, 1)
    Image.fromarray((sheet * 255).round().to(torch.uint8).numpy()).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains a VAE on Fashion-MNIST.")
    parser.add_argument("folder", type=Path, help="holds train-images-idx3-ubyte.gz")
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--picture", type=Path, default=Path("vae.png"))
    parser.add_argument("--compile", action="store_true", help="run each step as one graph")
    args = parser.parse_args()

    torch.manual_seed(0)
    images = read_images(args.folder)
    model = VAE()
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)

    @torch.compile(fullgraph=True, disable=not args.compile)
    def train_step() -> tuple[torch.Tensor, torch.Tensor]:
        batch = images[torch.randint(len(images), (args.batch_size,))] / 255
        reconstruction, divergence = model(batch)
        optimizer.zero_grad()
        (reconstruction + divergence).backward()
        optimizer.step()
        return reconstruction, divergence

    start = time.perf_counter()
    for step in range(1, args.steps + 1):
        reconstruction, divergence = train_step()
        if step % 100 == 0 or step == args.steps:
            print(
                f"step {step}: reconstruction {reconstruction.item():.1f}, "
                f"divergence {divergence.item():.1f}, {time.perf_counter() - start:.0f} s"
            )

    with torch.no_grad():
        save_picture(model.decoder(torch.randn(64, LATENT)).sigmoid(), args.picture)
    print(f"wrote {args.picture}")


if __name__ == "__main__":
    main()
