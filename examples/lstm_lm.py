"""Trains an LSTM to predict the next character of a text, and prints a sample.

python examples/lstm_lm.py tinyshakespeare.txt
"""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import plait as torch
from plait import nn
from plait.nn import functional as F

# How many steps gradients flow back.
WINDOW = 48

State = tuple[torch.Tensor, torch.Tensor]
Step = Callable[[torch.Tensor, State | None], tuple[torch.Tensor, State]]


class LanguageModel(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, 64)
        self.lstm = nn.LSTM(64, 256, num_layers=2, dropout=0.1)
        self.decoder = nn.Linear(256, vocabulary)

    def forward(self, tokens: torch.Tensor, state: State | None) -> tuple[torch.Tensor, State]:
        output, (hidden, cell) = self.lstm(self.embedding(tokens), state)
        return self.decoder(output), (hidden.detach(), cell.detach())

    def loss(self, window: torch.Tensor, state: State | None) -> tuple[torch.Tensor, State]:
        logits, after = self(window[:-1], state)
        return F.cross_entropy(logits.flatten(0, 1), window[1:].flatten()), after


def losses(step: Step, text: torch.Tensor, batch_size: int) -> Iterator[torch.Tensor]:
    """Reads `batch_size` stretches of the text side by side, carrying the state along."""
    columns = text[: len(text) // batch_size * batch_size].view(batch_size, -1).t()
    state = None
    for start in range(0, len(columns) - 1, WINDOW):
        loss, state = step(columns[start : start + WINDOW + 1], state)
        yield loss


@torch.no_grad()
def sample(model: LanguageModel, token: torch.Tensor, count: int) -> Iterator[int]:
    state = None
    for _ in range(count):
        logits, state = model(token, state)
        token = torch.multinomial(F.softmax(logits[0] / 0.8, dim=-1), 1)
        yield int(token)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 text of about a million characters")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--batch-size", type=int, default=24)
    parser.add_argument("--sample", type=int, default=500, help="how many characters to generate")
    parser.add_argument("--compile", action="store_true", help="run each step as one graph")
    options = parser.parse_args()
    torch.manual_seed(0)

    text = options.text.read_text(encoding="utf-8-sig")
    alphabet = sorted(set(text))
    codes = {character: code for code, character in enumerate(alphabet)}
    data = torch.tensor([codes[character] for character in text])
    train, validation = data[: len(data) * 9 // 10], data[len(data) * 9 // 10 :]

    model = LanguageModel(len(alphabet))
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.steps)

    @torch.compile(fullgraph=True, disable=not options.compile)
    def train_step(window: torch.Tensor, state: State | None) -> tuple[torch.Tensor, State]:
        loss, after = model.loss(window, state)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss, after

    epochs = (losses(train_step, train, options.batch_size) for _ in range(options.steps))
    steps = itertools.islice(itertools.chain.from_iterable(epochs), options.steps)
    start = time.perf_counter()
    for step, loss in enumerate(steps, 1):
        schedule.step()
        if step % 100 == 0 or step == options.steps:
            print(f"step {step}: loss {loss.item():.3f}, {time.perf_counter() - start:.1f} s")

    model.eval()
    with torch.no_grad():
        mean = torch.stack(list(losses(model.loss, validation, options.batch_size))).mean()
    print(f"validation loss: {mean.item():.3f}\n")
    print("".join(alphabet[code] for code in sample(model, data[:1], options.sample)))


if __name__ == "__main__":
    main()
