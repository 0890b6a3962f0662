"""Models that reshape, attend and transform across the positions of an image, and their losses.

They are written as for one process. Images have two channels, and results three.
"""

import plait
from plait import nn
from plait.nn import functional as F

WIDTH = 16


def mlp(width):
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
    )


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.mlp = nn.LayerNorm(WIDTH), mlp(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        batch, tokens, _ = x.shape
        q, k, v = self.qkv(self.norm(x)).view(batch, tokens, 3, 2, -1).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v)
        x = x + self.out(mixed.transpose(1, 2).reshape(x.shape))
        return x + self.mlp(x)


class Unetr(nn.Module):
    def __init__(self, size, patch=4):
        super().__init__()
        self.embed = nn.Conv2d(2, WIDTH, patch, patch)
        self.places = nn.Parameter(plait.randn(1, size[0] * size[1] // patch**2, WIDTH))
        self.blocks = nn.Sequential(Transformer(), Transformer())
        self.grow = nn.ConvTranspose2d(WIDTH, 8, patch, patch)
        self.skip = nn.Conv2d(2, 8, 3, padding=1)
        self.head = nn.Sequential(
            nn.Conv2d(16, 8, 3, padding=1), nn.InstanceNorm2d(8), nn.GELU(), nn.Conv2d(8, 3, 1)
        )

    def forward(self, x):
        patches = self.embed(x)
        tokens = self.blocks(patches.flatten(2).transpose(1, 2) + self.places)
        patches = tokens.transpose(1, 2).reshape(patches.shape)
        return self.head(plait.cat([self.grow(patches), self.skip(x)], 1))


class Swin(nn.Module):
    SIDE, SHIFT = 4, 2

    def __init__(self, size):
        super().__init__()
        self.embed, self.head = nn.Conv2d(2, WIDTH, 1), nn.Conv2d(WIDTH, 3, 1)
        self.norm, self.mlp = nn.LayerNorm(WIDTH), mlp(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.biases = nn.Parameter(plait.randn((2 * self.SIDE - 1) ** 2, 2))

    def windows(self, x):
        batch, height, width, channels = x.shape
        x = x.view(batch, height // self.SIDE, self.SIDE, width // self.SIDE, self.SIDE, channels)
        return x.permute(0, 1, 3, 2, 4, 5).contiguous().view(-1, self.SIDE**2, channels)

    def seams(self, x):
        """Hides from each other the pixels that the shift has brought together."""
        regions = x.new_zeros(1, *x.shape[1:3], 1)
        regions[:, -self.SHIFT :] += 1
        regions[:, :, -self.SHIFT :] += 2
        regions = self.windows(regions).squeeze(-1)
        return (regions[:, None] != regions[:, :, None]) * -100.0

    def bias(self):
        places = plait.arange(self.SIDE**2, device=self.biases.device)
        rows, columns = (a[:, None] - a + self.SIDE - 1 for a in (places // 4, places % 4))
        return self.biases[rows * (2 * self.SIDE - 1) + columns].permute(2, 0, 1)

    def forward(self, x):
        x = self.embed(x).permute(0, 2, 3, 1)
        batch, height = x.shape[:2]
        windows = self.windows(self.norm(x).roll((-self.SHIFT, -self.SHIFT), (1, 2)))
        q, k, v = self.qkv(windows).reshape(*windows.shape[:2], 3, 2, -1).permute(2, 0, 3, 1, 4)
        scores = q @ k.mT / 3 + self.bias()
        scores = scores.view(batch, -1, *scores.shape[1:]) + self.seams(x)[:, None]
        mixed = scores.flatten(0, 1).softmax(-1).to(v.dtype) @ v
        windows = self.out(mixed.transpose(1, 2).reshape(windows.shape))
        image = windows.view(batch, height // self.SIDE, -1, self.SIDE, self.SIDE, WIDTH)
        image = image.transpose(2, 3).contiguous().view(x.shape)
        x = x + image.roll((self.SHIFT, self.SHIFT), (1, 2))
        return self.head((x + self.mlp(x)).permute(0, 3, 1, 2))


class Spectral(nn.Module):
    MODES = 4

    def __init__(self):
        super().__init__()
        self.weights = nn.Parameter(plait.randn(2, WIDTH, WIDTH, self.MODES, self.MODES, 2) / WIDTH)
        self.local = nn.Conv2d(WIDTH, WIDTH, 1)

    def forward(self, x):
        spectrum = plait.fft.rfft2(x.to(self.weights.dtype))
        mixed = plait.zeros(spectrum.shape, dtype=spectrum.dtype, device=x.device)
        corners = slice(self.MODES), slice(-self.MODES, None)
        for rows, weight in zip(corners, plait.view_as_complex(self.weights), strict=True):
            modes = spectrum[:, :, rows, : self.MODES]
            mixed[:, :, rows, : self.MODES] = plait.einsum("bixy,ioxy->boxy", modes, weight)
        return F.gelu(plait.fft.irfft2(mixed, x.shape[2:]) + self.local(x))


class FourierOperator(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(4, WIDTH, 1), Spectral(), Spectral(), nn.Conv2d(WIDTH, 3, 1)
        )

    def forward(self, x):
        lines = [plait.linspace(0, 1, n, dtype=x.dtype, device=x.device) for n in x.shape[2:]]
        grid = plait.stack(plait.meshgrid(*lines, indexing="ij"))
        return self.layers(plait.cat([x, grid.repeat(len(x), 1, 1, 1)], 1))


def shuffler(size):
    body = [nn.Conv2d(8, 32, 3, padding=1), nn.GELU(), nn.Conv2d(32, 32, 3, padding=1), nn.Tanh()]
    return nn.Sequential(
        nn.PixelUnshuffle(2), *body, nn.PixelShuffle(2), nn.Conv2d(8, 3, 3, padding=1)
    )


MODELS = {"unetr": Unetr, "swin": Swin, "fourier": FourierOperator, "shuffler": shuffler}


def dice_loss(scores, classes):
    found = scores.softmax(1).flatten(2)
    wanted = plait.zeros_like(scores).scatter_(1, classes[:, None], 1).flatten(2)
    return 1 - (2 * (found * wanted).sum(2) / (found + wanted).sum(2)).mean()


def masked_loss(scores, classes):
    """The mask's values decide the shapes, so this cannot run on meta tensors."""
    known = classes != 1
    return F.cross_entropy(scores.movedim(1, -1)[known], classes[known])


def weighted_loss(scores, classes):
    """The same by a product."""
    known = classes != 1
    return (F.cross_entropy(scores, classes, reduction="none") * known).sum() / known.sum()
