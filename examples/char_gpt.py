"""Trains a small GPT on the characters of a text, and prints a sample of what it has learned.

python examples/char_gpt.py tinyshakespeare.txt
"""

import argparse
import time
from pathlib import Path

import plait as torch
from plait import nn
from plait.nn import functional as F

CONTEXT = 64
WIDTH = 128
HEADS = 4
LAYERS = 4


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.project = nn.Linear(WIDTH, WIDTH)
        self.norm2 = nn.LayerNorm(WIDTH)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, length, _ = x.shape
        q, k, v = (
            part.view(batch, length, HEADS, -1).transpose(1, 2)
            for part in self.qkv(self.norm1(x)).split(WIDTH, dim=2)
        )
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.project(attended.transpose(1, 2).reshape(batch, length, WIDTH))
        x = x + self.mlp(self.norm2(x))
        return x


class GPT(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, WIDTH)
        self.places = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(*[Block() for _ in range(LAYERS)])
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, vocabulary, bias=False)
        for embedding in (self.tokens, self.places):
            nn.init.normal_(embedding.weight, std=0.05)
        self.head.weight = self.tokens.weight

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x = self.tokens(tokens) + self.places(torch.arange(tokens.size(1)))
        logits: torch.Tensor = self.head(self.norm(self.blocks(x)))
        return logits


def loss_at(model: GPT, text: torch.Tensor, starts: torch.Tensor) -> torch.Tensor:
    """The mean loss over the windows of `text` that begin at `starts`."""
    windows = text[starts[:, None] + torch.arange(CONTEXT + 1)]
    return F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


@torch.no_grad()
def evaluate(model: GPT, text: torch.Tensor) -> float:
    starts = torch.arange(0, len(text) - CONTEXT, CONTEXT)
    total = sum(loss_at(model, text, part).item() * len(part) for part in starts.split(32))
    return total / len(starts)


@torch.no_grad()
def sample(model: GPT, tokens: torch.Tensor, count: int) -> torch.Tensor:
    for _ in range(count):
        logits, candidates = model(tokens[None, -CONTEXT:])[0, -1].topk(10)
        choice = torch.multinomial(F.softmax(logits / 0.8, dim=-1), 1)
        tokens = torch.cat([tokens, candidates[choice]])
    return tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 text of about a million characters")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--sample", type=int, default=500, help="how many characters to generate")
    parser.add_argument("--compile", action="store_true", help="run each step as one graph")
    options = parser.parse_args()
    torch.manual_seed(0)

    text = options.text.read_text(encoding="utf-8-sig")
    alphabet = sorted(set(text))
    codes = {character: code for code, character in enumerate(alphabet)}
    data = torch.tensor([codes[character] for character in text])
    train, validation = data[: len(data) * 9 // 10], data[len(data) * 9 // 10 :]

    model = GPT(len(alphabet))
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.99), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 3e-3, total_steps=options.steps, pct_start=0.15, cycle_momentum=False
    )

    @torch.compile(fullgraph=True, disable=not options.compile)
    def train_step() -> torch.Tensor:
        loss = loss_at(model, train, torch.randint(len(train) - CONTEXT, (options.batch_size,)))
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss

    start = time.perf_counter()
    for step in range(1, options.steps + 1):
        loss = train_step()
        schedule.step()
        if step % 200 == 0 or step == options.steps:
            print(f"step {step}: loss {loss.item():.3f}, {time.perf_counter() - start:.1f} s")

    model.eval()
    print(f"validation loss: {evaluate(model, validation):.3f}\n")
    print("".join(alphabet[code] for code in sample(model, data[:1], options.sample).tolist()))


if __name__ == "__main__":
    main()
