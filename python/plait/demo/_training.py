"""The model and its training loop."""

from __future__ import annotations

from tqdm import tqdm

import plait
from plait import Tensor, nn
from plait.demo._dataset import normalize
from plait.nn import functional as F
from plait.utils.data import DataLoader, TensorDataset

BATCH_SIZE = 128
PEAK_LEARNING_RATE = 3e-3
WARM_UP = 0.15


def make_model() -> nn.Sequential:
    """Two blocks of convolution, batch norm and pooling, then two dense layers."""

    def conv_bn(in_channels: int, out_channels: int) -> nn.Sequential:
        conv = nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(out_channels))

    return nn.Sequential(
        conv_bn(1, 32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        conv_bn(32, 64),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )


def learning_rate(progress: float) -> float:
    """Rises in a line through the warm-up, then falls in a line to zero at a progress of 1."""
    return PEAK_LEARNING_RATE * min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP))


def train(
    model: nn.Module,
    optimizer: plait.optim.Optimizer,
    dataset: TensorDataset,
    epochs: int,
    device: plait.device,
) -> list[float]:
    """Returns the loss of every step."""
    loader = DataLoader(dataset, BATCH_SIZE, shuffle=True, device=device)
    steps = epochs * len(loader)
    losses: list[float] = []
    model.train()
    with tqdm(total=steps, unit="step", dynamic_ncols=True) as bar:
        for epoch in range(epochs):
            bar.set_description(f"Epoch {epoch + 1}/{epochs}")
            for images, labels in loader:
                optimizer.param_groups[0]["lr"] = learning_rate((len(losses) + 0.5) / steps)
                optimizer.zero_grad()
                loss = F.cross_entropy(model(normalize(images)), labels)
                loss.backward()
                optimizer.step()

                losses.append(float(loss.item()))
                recent = losses[-50:]
                bar.set_postfix_str(f"loss {sum(recent) / len(recent):.3f}", refresh=False)
                bar.update()
    return losses


def predict(model: nn.Module, images: Tensor) -> Tensor:
    """The probability of each class, for each image."""
    model.eval()
    with plait.no_grad():
        logits = plait.cat([model(normalize(batch)) for batch in images.split(BATCH_SIZE)])
    return logits.softmax(1)
