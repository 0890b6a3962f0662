"""Trains a small convolutional network on CIFAR-10, with augmentation in worker processes.

python examples/cifar10.py FOLDER

Kill it at any moment and run the same command again: it goes on from its last checkpoint, and ends
with the same weights as a run that was never interrupted.
"""

import argparse
import time
from pathlib import Path

import plait as torch
from plait import nn
from plait.nn import functional as F
from plait.utils.data import DataLoader
from plait.vision import datasets, transforms

MEAN, STD = (0.491, 0.482, 0.447), (0.247, 0.243, 0.262)


def network(width: int) -> nn.Module:
    def stage(inputs: int, outputs: int) -> nn.Module:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())

    return nn.Sequential(
        stage(3, width),
        nn.MaxPool2d(2),
        stage(width, 2 * width),
        stage(2 * width, 2 * width),
        nn.MaxPool2d(2),
        stage(2 * width, 4 * width),
        stage(4 * width, 4 * width),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.Linear(4 * width, 10),
    )


@torch.no_grad()
def accuracy(model: nn.Module, loader: DataLoader) -> float:
    model.eval()
    right = [model(images).argmax(1) == labels for images, labels in loader]
    return torch.cat(right).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Trains on CIFAR-10, and resumes if it was killed."
    )
    parser.add_argument("folder", type=Path, help="holds cifar-10-batches-py or -bin")
    parser.add_argument("--download", action="store_true", help="fetch the data if it is missing")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--width", type=int, default=32, help="channels of the first layer")
    parser.add_argument("--workers", type=int, default=2, help="does not change the result")
    parser.add_argument("--checkpoint", type=Path, default=Path("cifar10.safetensors"))
    parser.add_argument("--save-every", type=int, default=100, help="steps between checkpoints")
    parser.add_argument("--compile", action="store_true", help="run each step as one graph")
    args = parser.parse_args()

    torch.manual_seed(0)
    normalize = transforms.ImageNormalize(MEAN, STD)
    augment = transforms.Compose(
        [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip(), normalize]
    )
    loader = DataLoader(
        datasets.CIFAR10(args.folder, transform=augment, download=args.download),
        args.batch_size,
        shuffle=True,
        drop_last=True,
        num_workers=args.workers,
        persistent_workers=args.workers > 0,
    )
    step, steps = 0, args.epochs * len(loader)
    model = network(args.width)
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9, weight_decay=5e-4, nesterov=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.1, total_steps=steps)
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule, "loader": loader}
    settings = {"epochs": args.epochs, "batch_size": args.batch_size, "width": args.width}

    if args.checkpoint.exists():
        saved = torch.load(args.checkpoint)
        if saved["settings"] != settings:
            parser.error(f"{args.checkpoint} is from a run with {saved['settings']}")
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        torch.set_rng_state(saved["random"])
        step = saved["step"]
        print(f"resuming after step {step}")

    @torch.compile(fullgraph=True, disable=not args.compile)
    def train_step(images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        loss = F.cross_entropy(model(images), labels, label_smoothing=0.1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    start = time.perf_counter()
    while step < steps:
        for images, labels in loader:
            loss = train_step(images, labels)
            schedule.step()
            step += 1
            if step % args.save_every == 0 or step == steps:
                state = {name: part.state_dict() for name, part in parts.items()}
                state |= {"step": step, "random": torch.get_rng_state(), "settings": settings}
                torch.save(state, args.checkpoint)  # replaces the old file only once it is whole
                seconds = time.perf_counter() - start
                print(
                    f"step {step} of {steps}: loss {loss.item():.3f}, {seconds:.0f} s", flush=True
                )

    held_out = datasets.CIFAR10(args.folder, train=False, transform=normalize)
    print(f"test accuracy: {accuracy(model, DataLoader(held_out, 250)):.1%}")


if __name__ == "__main__":
    main()
