"""The models of the benchmarks, for whichever framework is being timed."""

from collections.abc import Callable

from framework import RUNNER, F, Module, Tensor, fw, nn


def mlp() -> Module:
    return nn.Sequential(
        nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10)
    )


def layer(name: str, rank: int) -> Module:
    return getattr(nn, f"{name}{rank}d")


def conv_bn(
    cin: int, cout: int, kernel: int = 3, stride: int = 1, groups: int = 1, rank: int = 2
) -> Module:
    conv = layer("Conv", rank)(cin, cout, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, layer("BatchNorm", rank)(cout))


def classifier(channels: int, classes: int) -> list[Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes)]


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
        *classifier(512, 1000),
    )


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128), rank: int = 2) -> None:
        super().__init__()

        def double(cin: int, cout: int) -> Module:
            return nn.Sequential(
                conv_bn(cin, cout, rank=rank), nn.ReLU(), conv_bn(cout, cout, rank=rank), nn.ReLU()
            )

        self.down = nn.ModuleList(
            [double(a, b) for a, b in zip((1, *widths), widths, strict=False)]
        )
        pairs = list(zip(widths[:0:-1], widths[-2::-1], strict=True))
        self.grow = nn.ModuleList([layer("ConvTranspose", rank)(a, b, 2, 2) for a, b in pairs])
        self.up = nn.ModuleList([double(2 * b, b) for _, b in pairs])
        self.head = layer("Conv", rank)(widths[0], 2, 1)
        self.pool = layer("MaxPool", rank)(2)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for i, block in enumerate(self.down):
            x = block(self.pool(x) if i else x)
            skips.append(x)
        for grow, block, skip in zip(self.grow, self.up, skips[-2::-1], strict=True):
            x = block(fw.cat([grow(x), skip], 1))
        return self.head(x)


def attend_causally(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.n1, self.n2 = heads, nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor, attend: Callable[..., Tensor] = attend_causally) -> Tensor:
        b, t, c = x.shape
        q, k, v = (
            p.view(b, t, self.heads, -1).transpose(1, 2) for p in self.qkv(self.n1(x)).split(c, 2)
        )
        y = attend(q, k, v)
        x = x + self.out(y.transpose(1, 2).reshape(b, t, c))
        return x + self.mlp(self.n2(x))


class GPT(nn.Module):
    def __init__(
        self, vocab: int = 512, width: int = 256, length: int = 128, depth: int = 4
    ) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(vocab, width), nn.Embedding(length, width)
        blocks = [Block(width, width // 64) for _ in range(depth)]
        self.body = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, vocab))

    def forward(self, x: Tensor) -> Tensor:
        return self.body(self.tokens(x) + self.places.weight).flatten(0, 1)


class Decoder(GPT):
    """One token at a time. `caches` has each block's keys and values for the whole length."""

    def forward(self, token: Tensor, place: Tensor, *caches: Tensor) -> Tensor:  # type: ignore[override]
        seen = fw.arange(self.places.num_embeddings, device=place.device)[None] <= place
        pending, updated = list(caches), []

        def attend(q: Tensor, *new: Tensor) -> Tensor:
            for rows in new:
                cache = pending.pop(0)
                # ONNX has no writes in place.
                write = cache.index_copy if RUNNER == "onnxruntime" else cache.index_copy_
                updated.append(write(2, place, rows))
            return F.scaled_dot_product_attention(q, *updated[-2:], seen)

        x = self.tokens(token) + self.places(place)
        for part in self.body:
            x = part(x, attend) if isinstance(part, Block) else part(x)
        return x, x.argmax(-1), *updated


class Skip(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) + x


def bottleneck() -> Module:
    """A block of ResNet-50's second stage."""
    block = Skip(
        conv_bn(512, 128, 1), nn.ReLU(), conv_bn(128, 128), nn.ReLU(), conv_bn(128, 512, 1)
    )
    return nn.Sequential(block, nn.ReLU(), *classifier(512, 10))


def inverted_residual() -> Module:
    """A block of MobileNetV2's second stage."""
    block = Skip(
        conv_bn(24, 144, 1),
        nn.ReLU6(),
        conv_bn(144, 144, groups=144),
        nn.ReLU6(),
        conv_bn(144, 24, 1),
    )
    return nn.Sequential(block, *classifier(24, 10))


def odd_cnn() -> Module:
    """No size is a multiple of a vector's or a tile's."""
    plan = [(3, 19, 5, 1), (19, 37, 3, 1), (37, 75, 3, 2), (75, 101, 3, 1), (101, 53, 1, 1)]
    return nn.Sequential(
        *[part for p in plan for part in (conv_bn(*p), nn.ReLU())], *classifier(53, 7)
    )


class LSTM(nn.Module):
    def __init__(self, vocab: int = 512, width: int = 256) -> None:
        super().__init__()
        self.tokens, self.head = nn.Embedding(vocab, width), nn.Linear(width, vocab)
        self.body = nn.LSTM(width, width, 2, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(self.tokens(x))[0]).flatten(0, 1)


class ViT(nn.Module):
    """The first four layers of ViT-Tiny."""

    def __init__(self, width: int = 192) -> None:
        super().__init__()
        self.patches, self.places = nn.Conv2d(3, width, 16, 16), nn.Embedding(197, width)
        self.body = nn.Sequential(
            *[
                nn.TransformerEncoderLayer(
                    width, 3, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
                )
                for _ in range(4)
            ]
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 100))

    def forward(self, x: Tensor) -> Tensor:
        x = F.pad(self.patches(x).flatten(2).transpose(1, 2), (0, 0, 1, 0)) + self.places.weight
        return self.head(self.body(x)[:, 0])


class PatchSegmenter(nn.Module):
    """Every patch of the image attends to all others."""

    def __init__(self, width: int = 128, patch: int = 8) -> None:
        super().__init__()
        self.embed = nn.Conv2d(1, width, patch, patch)
        self.blocks = nn.ModuleList(Block(width, 2) for _ in range(2))
        self.head = nn.ConvTranspose2d(width, 2, patch, patch)

    def forward(self, x: Tensor) -> Tensor:
        patches = self.embed(x)
        tokens = patches.flatten(2).transpose(1, 2)
        for block in self.blocks:
            tokens = block(tokens, F.scaled_dot_product_attention)
        return self.head(tokens.transpose(1, 2).reshape(patches.shape))


class SpectralConvolution(nn.Module):
    def __init__(self, width: int, modes: int) -> None:
        super().__init__()
        self.modes = modes
        # Pairs of real numbers, which PyTorch's fused optimizers take. With only three
        # dimensions, a change to channels-last leaves them alone.
        self.weight = nn.Parameter(fw.zeros(width, width, 2 * modes * modes * 2))

    def forward(self, x: Tensor) -> Tensor:
        modes, (height, width) = self.modes, x.shape[2:]
        spectrum = fw.fft.rfft2(x)[..., :modes]
        low = fw.cat([spectrum[:, :, :modes], spectrum[:, :, -modes:]], dim=2)
        weight = fw.view_as_complex(self.weight.view(*self.weight.shape[:2], 2 * modes, modes, 2))
        positive, negative = fw.einsum("biyx,ioyx->boyx", low, weight).chunk(2, dim=2)
        gap = low.new_zeros(*x.shape[:2], height - 2 * modes, modes)
        return fw.fft.irfft2(fw.cat([positive, gap, negative], dim=2), s=(height, width))


class FourierOperator(nn.Module):
    def __init__(self, width: int = 16, modes: int = 8, depth: int = 4) -> None:
        super().__init__()
        self.lift = nn.Conv2d(1, width, 1)
        self.spectral = nn.ModuleList([SpectralConvolution(width, modes) for _ in range(depth)])
        self.local = nn.ModuleList([nn.Conv2d(width, width, 1) for _ in range(depth)])
        self.project = nn.Sequential(
            nn.Conv2d(width, 2 * width, 1), nn.GELU(), nn.Conv2d(2 * width, 1, 1)
        )

    def forward(self, vorticity: Tensor) -> Tensor:
        x = self.lift(vorticity)
        for spectral, local in zip(self.spectral, self.local, strict=True):
            x = F.gelu(spectral(x) + local(x))
        return vorticity + self.project(x)
