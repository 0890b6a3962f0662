"""`rearrange`, `reduce`, `repeat`, `einsum`, `pack` and the layers, with gradients.

Timed: a training step of a mixer block on 32 images of 64 pixels.
"""

import einops
from einops.layers.torch import EinMix, Rearrange, Reduce
from torch import nn

import kit


def mixer(size, width):
    patches = (size // 4) ** 2
    return kit.filled(
        nn.Sequential(
            Rearrange("b c (h p) (w q) -> b (h w) (p q c)", p=4, q=4),
            EinMix("b n d -> b n e", "d e", "e", d=48, e=width),
            nn.GELU(),
            EinMix("b n e -> b m e", "n m", n=patches, m=patches),
            Reduce("b n e -> b e", "mean"),
        )
    )


def check():
    x = kit.normal(2, 3, 8, 8).requires_grad_()
    packed, shapes = einops.pack([x, x[:, 0]], "b * w")
    made = {
        "rearrange": einops.rearrange(x, "b c h w -> (b w) h c"),
        "repeat": einops.repeat(x, "b c h w -> b c (h 2) w n", n=3),
        "einsum": einops.einsum(x, x, "b c h w, b d h w -> b c d"),
        "unpack": einops.unpack(packed * 2, shapes, "b * w")[1],
        "layers": mixer(8, 6)(x),
        **{how: einops.reduce(x, "b c (h 2) w -> b h", how) for how in ("max", "mean", "sum")},
    }
    sum(each.square().sum() for each in made.values()).backward()
    return {name: kit.digest(each) for name, each in {**made, "gradient": x.grad}.items()}


def timed():
    model, images = mixer(64, 128), kit.normal(32, 3, 64, 64)
    return kit.trainer(model, lambda: model(images).square().mean(), 1e-5)


if __name__ == "__main__":
    kit.main(check, timed)
