"""Trains a deep convolutional GAN on Fashion-MNIST, and draws samples from it.

python examples/dcgan.py /usr/share/datasets/fashion-mnist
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

LATENT = 64


def make_generator() -> nn.Sequential:
    return nn.Sequential(
        nn.ConvTranspose2d(LATENT, 64, 7, bias=False),
        nn.BatchNorm2d(64),
        nn.ReLU(inplace=True),
        nn.ConvTranspose2d(64, 32, 4, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(32),
        nn.ReLU(inplace=True),
        nn.ConvTranspose2d(32, 1, 4, stride=2, padding=1, bias=False),
        nn.Tanh(),
    )


def make_discriminator() -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(1, 32, 4, stride=2, padding=1, bias=False),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv2d(32, 64, 4, stride=2, padding=1, bias=False),
        nn.BatchNorm2d(64),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv2d(64, 1, 7, bias=False),
        nn.Sigmoid(),
        nn.Flatten(0),
    )


def initialize(module: nn.Module) -> None:
    if isinstance(module, (nn.Conv2d, nn.ConvTranspose2d)):
        nn.init.normal_(module.weight, 0.0, 0.02)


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
    parser = argparse.ArgumentParser(description="Trains a DCGAN on Fashion-MNIST.")
    parser.add_argument("folder", type=Path, help="holds train-images-idx3-ubyte.gz")
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--picture", type=Path, default=Path("dcgan.png"))
    parser.add_argument("--compile", action="store_true", help="run each step as one graph")
    args = parser.parse_args()

    torch.manual_seed(0)
    images = read_images(args.folder)
    generator = make_generator().apply(initialize)
    discriminator = make_discriminator().apply(initialize)
    generator_optimizer = torch.optim.Adam(generator.parameters(), 1e-3, betas=(0.5, 0.999))
    discriminator_optimizer = torch.optim.Adam(discriminator.parameters(), 4e-4, betas=(0.5, 0.999))
    criterion = nn.BCELoss()
    is_real, is_fake = torch.ones(args.batch_size), torch.zeros(args.batch_size)

    @torch.compile(fullgraph=True, disable=not args.compile)
    def train_step() -> tuple[torch.Tensor, torch.Tensor]:
        real = images[torch.randint(len(images), (args.batch_size,))] / 127.5 - 1
        fake = generator(torch.randn(args.batch_size, LATENT, 1, 1))

        discriminator.zero_grad()
        discriminator_loss = criterion(discriminator(real), is_real)
        discriminator_loss += criterion(discriminator(fake.detach()), is_fake)
        discriminator_loss.backward()
        discriminator_optimizer.step()

        generator.zero_grad()
        generator_loss = criterion(discriminator(fake), is_real)
        generator_loss.backward()
        generator_optimizer.step()
        return discriminator_loss, generator_loss

    start = time.perf_counter()
    for step in range(1, args.steps + 1):
        discriminator_loss, generator_loss = train_step()
        if step % 100 == 0 or step == args.steps:
            print(
                f"step {step}: discriminator {discriminator_loss.item():.3f}, "
                f"generator {generator_loss.item():.3f}, {time.perf_counter() - start:.0f} s"
            )

    generator.eval()
    with torch.no_grad():
        save_picture((generator(torch.randn(64, LATENT, 1, 1)) + 1) / 2, args.picture)
    print(f"wrote {args.picture}")


if __name__ == "__main__":
    main()
