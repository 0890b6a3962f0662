"""Work of the kinds that users bring. It takes the arguments of workloads.py.

compare.py --script benchmarks/field.py --mode compile --peer tuned organ wavenet
"""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import workloads
from framework import DEVICE, MODE, F, Module, Tensor, floats, fw, ints, nn
from models import classifier, conv_bn
from workloads import Workload, adamw, momentum, train


class Squeezed(nn.Module):
    """An EfficientNet block."""

    def __init__(self, cin: int, cout: int, kernel: int, stride: int) -> None:
        super().__init__()
        wide = 6 * cin
        self.body = nn.Sequential(
            conv_bn(cin, wide, 1), nn.SiLU(), conv_bn(wide, wide, kernel, stride, wide), nn.SiLU()
        )
        self.gate = nn.Sequential(
            nn.Conv2d(wide, cin // 4, 1), nn.SiLU(), nn.Conv2d(cin // 4, wide, 1), nn.Sigmoid()
        )
        self.out, self.same = conv_bn(wide, cout, 1), cin == cout and stride == 1

    def forward(self, x: Tensor) -> Tensor:
        y = self.body(x)
        y = self.out(y * self.gate(y.mean((2, 3), keepdim=True)))
        return x + y if self.same else y


def efficient() -> Workload:
    plan = [
        (16, 24, 3, 2),
        (24, 24, 3, 1),
        (24, 40, 5, 2),
        (40, 40, 5, 1),
        (40, 80, 3, 2),
        (80, 80, 3, 1),
    ]
    model = nn.Sequential(conv_bn(3, 16, 3, 2), *[Squeezed(*p) for p in plan], *classifier(80, 17))
    return train(model, floats(8, 3, 224, 224), ints(17, 8), momentum)


class Denoising(nn.Module):
    """A block of a diffusion U-Net, with attention between pixels."""

    def __init__(self, width: int) -> None:
        super().__init__()

        def half() -> list[Module]:
            return [nn.GroupNorm(32, width), nn.SiLU(), nn.Conv2d(width, width, 3, padding=1)]

        self.convs, self.norm = nn.Sequential(*half(), *half()), nn.GroupNorm(32, width)
        self.qkv, self.out = nn.Conv2d(width, 3 * width, 1), nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.convs(x)
        b, c, h, w = x.shape
        parts = self.qkv(self.norm(x)).chunk(3, 1)
        q, k, v = (p.reshape(b, 4, c // 4, h * w).transpose(2, 3) for p in parts)
        y = F.scaled_dot_product_attention(q, k, v)
        return x + self.out(y.transpose(2, 3).reshape(b, c, h, w))


def diffusion() -> Workload:
    model = nn.Sequential(
        nn.Conv2d(3, 128, 3, padding=1),
        Denoising(128),
        Denoising(128),
        nn.Conv2d(128, 3, 3, padding=1),
    )
    return train(model, floats(4, 3, 32, 32), ints(3, 4, 32, 32), adamw)


class Llama(nn.Module):
    """With grouped queries, a real vocabulary, and norms and rotations as libraries write them."""

    def __init__(
        self, vocab: int = 32000, width: int = 384, layers: int = 3, length: int = 256
    ) -> None:
        super().__init__()
        self.tokens, self.head = nn.Embedding(vocab, width), nn.Linear(width, vocab, bias=False)
        sizes = {
            "q": (width, width),
            "k": (width, 128),
            "v": (width, 128),
            "o": (width, width),
            "gate": (width, 1024),
            "up": (width, 1024),
            "down": (1024, width),
        }
        self.layers = nn.ModuleList(
            nn.ModuleDict({name: nn.Linear(*size, bias=False) for name, size in sizes.items()})
            for _ in range(layers)
        )
        rates = np.tile(1e4 ** -(np.arange(32) / 32), 2)
        angles = np.outer(np.arange(length), rates).astype(np.float32)
        self.cos, self.sin = (fw.from_numpy(f(angles)).to(DEVICE) for f in (np.cos, np.sin))

    def forward(self, x: Tensor) -> Tensor:
        def norm(t: Tensor) -> Tensor:
            return t * fw.rsqrt(t.pow(2).mean(-1, keepdim=True) + 1e-6)

        def turn(t: Tensor) -> Tensor:
            return t * self.cos + fw.cat((-t[..., 32:], t[..., :32]), -1) * self.sin

        b, t = x.shape
        x = self.tokens(x)
        for layer in self.layers:
            y = norm(x)
            q, k, v = (layer[name](y).view(b, t, -1, 64).transpose(1, 2) for name in "qkv")
            y = F.scaled_dot_product_attention(turn(q), turn(k), v, is_causal=True, enable_gqa=True)
            x = x + layer["o"](y.transpose(1, 2).reshape(b, t, -1))
            y = norm(x)
            x = x + layer["down"](F.silu(layer["gate"](y)) * layer["up"](y))
        return self.head(norm(x)).flatten(0, 1)


class Messages(nn.Module):
    """Message passing over a graph's edges."""

    def __init__(self, nodes: int, edges: int, width: int = 64) -> None:
        super().__init__()
        self.source, self.target = ints(nodes, edges), ints(nodes, edges)
        self.layers = nn.ModuleList([nn.Linear(width, width) for _ in range(3)])

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = F.relu(layer(x + 0.1 * fw.zeros_like(x).index_add(0, self.target, x[self.source])))
        return x


class Gated(nn.Module):
    """A WaveNet block."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.conv = nn.Conv1d(width, 2 * width, 3, padding=dilation, dilation=dilation)
        self.out = nn.Conv1d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        a, b = self.conv(x).chunk(2, 1)
        return x + self.out(fw.tanh(a) * fw.sigmoid(b))


def wavenet() -> Workload:
    model = nn.Sequential(nn.Conv1d(1, 48, 1), *[Gated(48, 2**i) for i in range(6)])
    return train(model, floats(4, 1, 8000), ints(48, 4, 8000), adamw)


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(40, 160, 2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(320, 17)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.gru(x)[0].mean(1))


def organ() -> Workload:
    """Segmentation of a volume."""

    def cube(cin: int, cout: int, stride: int = 1) -> Module:
        conv = nn.Conv3d(cin, cout, 3, stride, 1)
        return nn.Sequential(conv, nn.InstanceNorm3d(cout, affine=True), nn.LeakyReLU())

    model = nn.Sequential(
        cube(1, 32),
        cube(32, 32),
        cube(32, 64, 2),
        cube(64, 64),
        nn.Upsample(scale_factor=2, mode="trilinear"),
        cube(64, 32),
        nn.Conv3d(32, 3, 1),
    )
    return train(model, floats(1, 1, 48, 64, 64), ints(3, 1, 48, 64, 64), momentum)


def upscale() -> Workload:
    model = nn.Sequential(
        nn.Conv2d(3, 64, 9, padding=4, padding_mode="reflect"),
        nn.PReLU(),
        nn.Conv2d(64, 32, 5, padding=2),
        nn.PReLU(),
        nn.Conv2d(32, 27, 3, padding=1),
        nn.PixelShuffle(3),
    )
    return train(model, floats(8, 3, 64, 64), ints(3, 8, 192, 192), adamw)


def seeded(model: Module) -> Module:
    """Both frameworks start from the same weights, and no bias is zero."""
    with fw.no_grad():
        for _, p in sorted(model.to(DEVICE).named_parameters(), key=lambda item: item[0]):
            if p.ndim > 1:
                p.copy_(floats(*p.shape) / math.sqrt(p.shape[-1]))
            else:
                p.fill_(0.5)
    return model


def tanh_network(*widths: int) -> Module:
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.Tanh())]
    return seeded(nn.Sequential(*layers[:-1]))


def physics() -> Workload:
    """Burgers' equation: the loss holds second derivatives of the network."""
    model = tanh_network(2, 64, 64, 64, 64, 64, 1)
    optimizer, points = adamw(model.parameters()), floats(4096, 2)

    def step(points: Tensor) -> Tensor:
        optimizer.zero_grad()
        points = points.detach().requires_grad_()
        u = model(points)
        (first,) = fw.autograd.grad(u.sum(), points, create_graph=True)
        (second,) = fw.autograd.grad(first[:, 0].sum(), points, create_graph=True)
        loss = (first[:, 1] + u[:, 0] * first[:, 0] - 0.01 * second[:, 0]).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    # torch.compile cannot differentiate twice.
    return workloads.op(step, points) if fw.__name__ == "plait" else lambda: step(points)


def policy() -> Workload:
    """An agent's loop: 100 single observations from NumPy, each giving a Python action."""
    model = tanh_network(8, 64, 64, 4)
    observations = floats(100, 8).cpu().numpy()

    def act(observation: np.ndarray) -> int:
        scores = model(fw.as_tensor(observation, device=DEVICE).unsqueeze(0))
        return int(scores.softmax(-1).argmax().item())

    def episode() -> Tensor:
        with fw.no_grad():
            return fw.tensor([act(row) + 1 for row in observations])

    return episode


def sentences() -> Workload:
    """A BERT-sized encoder on padded batches whose length changes with every call."""
    layer = nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu", batch_first=True)
    model = seeded(nn.TransformerEncoder(layer, 6)).eval()
    forward = fw.compile(model) if MODE == "compile" else model
    batches = [
        (floats(8, n, 384), (fw.arange(n) >= fw.linspace(n // 3, n, 8)[:, None]).to(DEVICE))
        for n in (23, 37, 58, 91)
    ]

    def serve() -> Tensor:
        with fw.no_grad():
            return fw.stack([forward(x, src_key_padding_mask=mask)[:, 0] for x, mask in batches])

    return serve


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "efficient": efficient,
    "diffusion": diffusion,
    "llama": lambda: train(Llama(), ints(32000, 4, 256), ints(32000, 1024), adamw),
    "graph": lambda: train(Messages(30000, 300000), floats(30000, 64), ints(64, 30000), adamw),
    "wavenet": wavenet,
    "gru": lambda: train(Recurrent(), floats(24, 120, 40), ints(17, 24), adamw),
    "organ": organ,
    "upscale": upscale,
    "physics": physics,
    "policy": policy,
    "sentences": sentences,
}

if __name__ == "__main__":
    workloads.WORKLOADS.update(WORKLOADS)
    workloads.main()
