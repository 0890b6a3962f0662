"""The benchmark workloads, written once against the PyTorch API.

    python workloads.py FRAMEWORK NAME [eager|channels_last|compile] [bf16] [on=DEVICE]

FRAMEWORK is `torch` or `plait`. Prints one JSON line: the fastest and the median seconds per call,
the seconds of the first call, peak memory, and a checksum by which two frameworks are seen to do
the same work.
"""

import contextlib
import importlib
import json
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

fw = importlib.import_module(sys.argv[1])
nn = fw.nn
F = nn.functional
MODE = sys.argv[3] if len(sys.argv) > 3 else "eager"
BF16 = "bf16" in sys.argv[4:]
DEVICE = next((word[3:] for word in sys.argv[4:] if word.startswith("on=")), "cpu")
rng = np.random.default_rng(7)

# The framework is chosen at run time, so its types are unknown.
Tensor = Any
Module = Any
Optimizer = Any
Workload = Callable[[], Tensor]


def floats(*shape: int) -> Tensor:
    return fw.from_numpy(rng.standard_normal(shape, dtype=np.float32)).to(DEVICE)


def ints(high: int, *shape: int) -> Tensor:
    return fw.from_numpy(rng.integers(0, high, shape)).to(DEVICE)


def conv_bn(cin: int, cout: int, kernel: int = 3, stride: int = 1, groups: int = 1) -> Module:
    conv = nn.Conv2d(cin, cout, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(cout))


def cnn() -> Module:
    return nn.Sequential(
        conv_bn(1, 32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        conv_bn(32, 64),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(3136, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )


class Residual(nn.Module):
    def __init__(self, cin: int, cout: int, stride: int) -> None:
        super().__init__()
        self.a, self.b = conv_bn(cin, cout, 3, stride), conv_bn(cout, cout)
        self.skip = conv_bn(cin, cout, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.b(F.relu(self.a(x))) + self.skip(x))


def resnet18() -> Module:
    plan = [
        (64, 64, 1),
        (64, 64, 1),
        (64, 128, 2),
        (128, 128, 1),
        (128, 256, 2),
        (256, 256, 1),
        (256, 512, 2),
        (512, 512, 1),
    ]
    return nn.Sequential(
        conv_bn(3, 64, 7, 2),
        nn.ReLU(),
        nn.MaxPool2d(3, 2, 1),
        *[Residual(*p) for p in plan],
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(512, 1000),
    )


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128)) -> None:
        super().__init__()

        def double(cin: int, cout: int) -> Module:
            return nn.Sequential(conv_bn(cin, cout), nn.ReLU(), conv_bn(cout, cout), nn.ReLU())

        self.down = nn.ModuleList(
            [double(a, b) for a, b in zip((1, *widths), widths, strict=False)]
        )
        pairs = list(zip(widths[:0:-1], widths[-2::-1], strict=True))
        self.grow = nn.ModuleList([nn.ConvTranspose2d(a, b, 2, 2) for a, b in pairs])
        self.up = nn.ModuleList([double(2 * b, b) for _, b in pairs])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for i, block in enumerate(self.down):
            x = block(F.max_pool2d(x, 2) if i else x)
            skips.append(x)
        for grow, block, skip in zip(self.grow, self.up, skips[-2::-1], strict=True):
            x = block(fw.cat([grow(x), skip], 1))
        return self.head(x)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.n1, self.n2 = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        b, t, c = x.shape
        q, k, v = (
            p.view(b, t, self.heads, -1).transpose(1, 2) for p in self.qkv(self.n1(x)).split(c, 2)
        )
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(y.transpose(1, 2).reshape(b, t, c))
        return x + self.mlp(self.n2(x))


class GPT(nn.Module):
    def __init__(self, vocab: int = 512, width: int = 256, length: int = 128) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(vocab, width), nn.Embedding(length, width)
        self.body = nn.Sequential(
            *[Block(width, 4) for _ in range(4)], nn.LayerNorm(width), nn.Linear(width, vocab)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.body(self.tokens(x) + self.places.weight).flatten(0, 1)


def initialize(model: Module) -> None:
    """Both frameworks start from the same weights."""
    with fw.no_grad():
        for _, p in sorted(model.named_parameters(), key=lambda item: item[0]):
            if p.ndim > 1:
                p.copy_(floats(*p.shape) / float(np.sqrt(np.prod(tuple(p.shape)[1:]))))
            elif p.std().item() > 0:
                p.zero_()


def train(model: Module, x: Tensor, y: Tensor, optimizer: Callable[..., Optimizer]) -> Workload:
    """One whole training step."""
    initialize(model.to(DEVICE))
    if MODE != "eager" and x.ndim == 4:
        model, x = (
            model.to(memory_format=fw.channels_last),
            x.contiguous(memory_format=fw.channels_last),
        )
    # PyTorch is given its fastest optimizer path wherever it is tuned at all.
    tuned = {"fused": True} if fw.__name__ == "torch" and MODE != "eager" else {}
    opt = optimizer(model.parameters(), **tuned)

    def forward(x: Tensor, y: Tensor) -> Tensor:
        with fw.autocast(DEVICE, dtype=fw.bfloat16) if BF16 else contextlib.nullcontext():
            return F.cross_entropy(model(x), y)

    if MODE == "compile" and fw.__name__ == "torch":
        forward = fw.compile(forward)

    def step(x: Tensor, y: Tensor) -> Tensor:
        opt.zero_grad()
        loss = forward(x, y)
        loss.backward()
        opt.step()
        return loss

    if MODE == "compile" and fw.__name__ == "plait":
        step = fw.compile(step)
    return lambda: step(x, y)


def momentum(params: Iterable[Tensor], **more: bool) -> Optimizer:
    return fw.optim.SGD(params, lr=0.01, momentum=0.9, **more)


def adamw(params: Iterable[Tensor], **more: bool) -> Optimizer:
    return fw.optim.AdamW(params, lr=1e-3, **more)


def op(function: Callable[..., Tensor], *args: Tensor) -> Workload:
    function = fw.compile(function) if MODE == "compile" else function
    return lambda: function(*args)


def scatter_sum(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    if fw.__name__ == "plait":
        return fw.scatter_rows(x, index, updates, overwrite=False)
    return x.index_fill(0, index, 0).index_add_(0, index, updates)


def scatter_set(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    if fw.__name__ == "plait":
        return fw.scatter_rows(x, index, updates)
    return x.index_copy(0, index, updates)


def chain(x: Tensor, y: Tensor) -> Tensor:
    for j in range(6):
        y = F.relu(y * 0.9 + x) - j * 0.1
    return fw.tanh(y)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "mlp": lambda: train(
        nn.Sequential(
            nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10)
        ),
        floats(64, 784),
        ints(10, 64),
        adamw,
    ),
    "cnn": lambda: train(
        cnn(),
        floats(128, 1, 28, 28),
        ints(10, 128),
        momentum,
    ),
    "resnet18": lambda: train(resnet18(), floats(16, 3, 224, 224), ints(1000, 16), momentum),
    "unet": lambda: train(UNet(), floats(1, 1, 512, 512), ints(2, 1, 512, 512), momentum),
    "gpt": lambda: train(GPT(), ints(512, 8, 128), ints(512, 1024), adamw),
    "matmul": lambda: op(fw.matmul, floats(1024, 1024), floats(1024, 1024)),
    "tiny_add": lambda: op(fw.add, floats(8), floats(8)),
    "lt_f32": lambda: op(fw.lt, floats(128, 3, 224, 224), floats(128, 3, 224, 224)),
    "lt_f16": lambda: op(fw.lt, floats(128, 3, 224, 224).half(), floats(128, 3, 224, 224).half()),
    "scatter_sum": lambda: op(
        scatter_sum, floats(183826, 256), ints(183826, 400000), floats(400000, 256)
    ),
    "scatter_set": lambda: op(
        scatter_set,
        floats(183826, 256),
        fw.from_numpy(rng.permutation(183826)).to(DEVICE),
        floats(183826, 256),
    ),
    "chain": lambda: op(chain, floats(1 << 24), floats(1 << 24)),
}


def seconds_for(call: Workload, repeat: int = 1) -> float:
    """Of each call, until the device has done it."""
    start = time.perf_counter()
    for _ in range(repeat):
        call()
    getattr(fw, DEVICE).synchronize()
    return (time.perf_counter() - start) / repeat


def main() -> None:
    call = WORKLOADS[sys.argv[2]]()
    first = seconds_for(call)
    # Taken from the second call, so that a training step's backward pass and update count too.
    checksum = float(np.abs(call().detach().float().cpu().numpy()).mean(dtype=np.float64))
    repeat = max(1, min(20000, int(0.02 / seconds_for(call))))
    times: list[float] = []
    stop = time.perf_counter() + 2
    while len(times) < 4 or time.perf_counter() < stop:
        times.append(seconds_for(call, repeat))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        json.dumps(
            {
                "best": min(times),
                "median": statistics.median(times),
                "first": first,
                "peak_mb": round(peak),
                "checksum": checksum,
            }
        )
    )


if __name__ == "__main__":
    main()
