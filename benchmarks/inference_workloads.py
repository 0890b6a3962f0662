"""The workloads of `inference.py`. The command line is that of `workloads.py`, where `scale` is the
batch size and FRAMEWORK may also be `openvino`."""

import functools
from collections.abc import Callable

import workloads
from framework import BF16, RUNNER, SCALE, F, Module, Tensor, floats, fw, ints, nn
from models import Block, classifier, conv_bn


class Bottleneck(nn.Module):
    def __init__(self, cin: int, width: int, stride: int) -> None:
        super().__init__()
        cout = 4 * width
        self.a, self.b = conv_bn(cin, width, 1), conv_bn(width, width, 3, stride)
        self.c = conv_bn(width, cout, 1)
        self.skip = conv_bn(cin, cout, 1, stride) if cin != cout else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.c(F.relu(self.b(F.relu(self.a(x))))) + self.skip(x))


def resnet50() -> Module:
    layers, channels = [conv_bn(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], 64
    for width, count in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for place in range(count):
            layers.append(Bottleneck(channels, width, 2 if place == 0 and width > 64 else 1))
            channels = 4 * width
    return nn.Sequential(*layers, *classifier(channels, 1000))


class SmallViT(nn.Module):
    """ViT-S/16."""

    def __init__(self, width: int = 384) -> None:
        super().__init__()
        self.patches, self.places = nn.Conv2d(3, width, 16, 16), nn.Embedding(197, width)
        self.blocks = nn.ModuleList([Block(width, 6) for _ in range(12)])
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1000))

    def forward(self, x: Tensor) -> Tensor:
        x = F.pad(self.patches(x).flatten(2).transpose(1, 2), (0, 0, 1, 0)) + self.places.weight
        for block in self.blocks:
            x = block(x, F.scaled_dot_product_attention)
        return self.head(x[:, 0])


class BertLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.n1, self.n2 = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.q, self.k, self.v, self.out = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor, seen: Tensor) -> Tensor:
        parts = (
            p(x).unflatten(2, (self.heads, -1)).transpose(1, 2) for p in (self.q, self.k, self.v)
        )
        y = F.scaled_dot_product_attention(*parts, seen)
        x = self.n1(x + self.out(y.transpose(1, 2).flatten(2)))
        return self.n2(x + self.down(F.gelu(self.up(x))))


class MiniLM(nn.Module):
    """The sentence encoder MiniLM-L6, on 128 tokens. Token 0 is padding."""

    def __init__(self, width: int = 384) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(30522, width), nn.Embedding(128, width)
        self.norm = nn.LayerNorm(width)
        self.layers = nn.ModuleList([BertLayer(width, 12) for _ in range(6)])

    def forward(self, tokens: Tensor) -> Tensor:
        x, seen = self.norm(self.tokens(tokens) + self.places.weight), tokens != 0
        for layer in self.layers:
            x = layer(x, seen[:, None, None])
        return F.normalize((x * seen[..., None]).sum(1))


def sentences() -> Tensor:
    return ints(30522, SCALE, 128) * (fw.arange(128) < fw.linspace(120, 40, SCALE)[:, None])


def images() -> Tensor:
    return floats(SCALE, 3, 224, 224)


def serve(make_model: Callable[[], Module], make_input: Callable[[], Tensor]) -> workloads.Workload:
    model, x = make_model().eval(), make_input()
    workloads.initialize(model)
    if RUNNER == "openvino":
        from openvino_peer import request_for

        return functools.partial(request_for(model, [x]), x)
    if BF16:
        # The weights are converted once, as OpenVINO's are. Batch norm keeps its precision.
        for layer in model.modules():
            if not isinstance(layer, nn.BatchNorm2d) and not list(layer.children()):
                layer.bfloat16()
    return functools.partial(workloads.inference(model, x), x)


workloads.WORKLOADS = {
    "resnet50": lambda: serve(resnet50, images),
    "vit_small": lambda: serve(SmallViT, images),
    "minilm": lambda: serve(MiniLM, sentences),
}

if __name__ == "__main__":
    workloads.main()
