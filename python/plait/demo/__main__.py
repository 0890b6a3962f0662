"""Trains a small CNN on Fashion-MNIST, and writes a checkpoint and a picture of the results."""

from __future__ import annotations

import argparse
import signal
import sys
import time
from pathlib import Path

import plait
from plait.demo import _dataset, _picture, _training


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m plait.demo", description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=_dataset.DEFAULT_FOLDER,
        metavar="FOLDER",
        help="holds the four IDX files, gzipped or not (default: %(default)s)",
    )
    parser.add_argument(
        "--epochs",
        type=int,
        default=3,
        metavar="N",
        help="passes over the training set (default: %(default)s)",
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("demo-output"),
        metavar="DIR",
        help="receives the results (default: %(default)s)",
    )
    parser.add_argument(
        "--device", default="cpu", help="such as cuda or opencl (default: %(default)s)"
    )
    arguments = parser.parse_args()
    try:
        arguments.device = plait.empty(0, device=arguments.device).device
    except RuntimeError as error:
        parser.error(str(error))
    if arguments.epochs < 1:
        parser.error(f"expected at least 1 epoch, but got {arguments.epochs}")
    return arguments


def _run(folder: Path, epochs: int, output: Path, device: plait.device) -> None:
    train_set, test_set = _dataset.load(folder, "train"), _dataset.load(folder, "t10k")
    output.mkdir(parents=True, exist_ok=True)

    plait.manual_seed(0)
    model = _training.make_model().to(device)
    optimizer = plait.optim.AdamW(model.parameters(), weight_decay=0.05)
    size = sum(parameter.numel() for parameter in model.parameters())
    means = f"{plait.get_num_threads()} threads" if device.type == "cpu" else device
    print(
        f"Training a CNN of {size:,} parameters on {len(train_set):,} images, with {means}.",
        flush=True,
    )
    start = time.perf_counter()
    losses = _training.train(model, optimizer, train_set, epochs, device)
    seconds = time.perf_counter() - start

    images, labels = test_set.tensors
    probabilities = _training.predict(model, images.to(device)).cpu()
    accuracy = float((probabilities.argmax(1) == labels).float().mean())
    summary = f"Test accuracy: {accuracy:.2%} after {seconds:.0f} s of training"
    print(summary)

    checkpoint, picture = output / "checkpoint.safetensors", output / "results.png"
    plait.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, checkpoint)
    _picture.draw(picture, summary, losses, epochs, images, labels, probabilities)
    print(f"Checkpoint:    {checkpoint}\nPicture:       {picture}")


def main() -> None:
    """Runs the demo with the command line's arguments."""
    arguments = _parse_arguments()
    try:
        _run(arguments.folder, arguments.epochs, arguments.output, arguments.device)
    except (_dataset.DatasetError, OSError) as error:
        sys.exit(f"plait.demo: {error}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
