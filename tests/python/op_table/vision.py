"""Resampling, shuffles, patches, and the less usual poolings and convolutions."""

from op_table import (
    ALL,
    FLOATS,
    C,
    Dim,
    H,
    N,
    W,
    distinct,
    normal,
    permutation,
    positive,
    row,
    uniform,
)

SEQUENCE = (N, C, Dim(6, 1024))
VOLUME = (Dim(2, 4), Dim(2, 16), Dim(4, 16), H, W)
# A quarter of the usual size, for ops whose result is four times as large.
SMALL = (N, C, Dim(2, 16), Dim(3, 16))
PHOTOS = (Dim(2, 4), 3, Dim(5, 300), Dim(7, 300))
GRID = uniform(Dim(2, 4), Dim(3, 300), Dim(4, 300), 2, low=-1.2, high=1.2)
GROUPED = (N, Dim(4, 64), H, W)


def unpooling(name, *shape):
    """Each value goes to a place of its own among the first ones of its channel."""

    def unpool(fw, x, indices):
        return getattr(fw.nn.functional, name)(x, indices.view(x.shape), 2)

    small, large = (1, 1)
    for dim in shape[2:]:
        small, large = small * dim.small, large * dim.large
    return row(f"F.{name}", normal(*shape), permutation(*shape[:2], Dim(small, large)), call=unpool)


ROWS = [
    row("F.interpolate", normal(*SMALL), scale_factor=2, dtypes=(*FLOATS, "uint8")),
    row("F.interpolate", normal(*SMALL), scale_factor=2, mode="bilinear"),
    row("F.interpolate", normal(*PHOTOS), (Dim(3, 224), Dim(4, 224)), mode="bicubic"),
    row("F.interpolate", normal(*PHOTOS), (Dim(3, 99), 4), mode="bilinear", antialias=True),
    row("F.interpolate", normal(*SEQUENCE), scale_factor=0.7, mode="linear"),
    row("F.interpolate", normal(*VOLUME), scale_factor=1.2, mode="trilinear", align_corners=True),
    row("F.upsample", normal(*SMALL), scale_factor=2, mode="nearest-exact"),
    row("F.upsample_nearest", normal(*SMALL), scale_factor=2),
    row("F.upsample_bilinear", normal(*SMALL), scale_factor=2),
    row("F.grid_sample", normal(*PHOTOS), GRID, align_corners=False),
    row("F.grid_sample", normal(*PHOTOS), GRID, "bicubic", "reflection", align_corners=True),
    row("F.affine_grid", normal(N, 2, 3), (N, 1, Dim(3, 180), Dim(4, 180)), align_corners=False),
    row("pixel_shuffle F.pixel_shuffle", normal(*GROUPED), 2, dtypes=ALL),
    row("pixel_unshuffle F.pixel_unshuffle", normal(), 2, dtypes=ALL),
    row("channel_shuffle F.channel_shuffle", normal(*GROUPED), 2, dtypes=ALL),
    row("F.unfold", normal(N, Dim(2, 8), H, W), 3, padding=1),
    row("F.fold", normal(N, Dim(9, 72), Dim(24, 1024)), (H, W), 3, padding=1),
    row("F.lp_pool1d", positive(*SEQUENCE), 2, 2),
    row("F.lp_pool2d", positive(), 2, 2),
    row("F.lp_pool3d", positive(*VOLUME), 3, 2),
    unpooling("max_unpool1d", N, C, Dim(3, 512)),
    unpooling("max_unpool2d", *SMALL),
    unpooling("max_unpool3d", N, Dim(2, 16), Dim(2, 8), Dim(2, 8), Dim(3, 8)),
    row("F.max_pool1d_with_indices", distinct(*SEQUENCE), 2),
    row("F.max_pool2d_with_indices", distinct(), 2),
    row("F.max_pool3d_with_indices", distinct(1, *VOLUME[1:]), 2),
    row("F.adaptive_max_pool1d_with_indices", distinct(*SEQUENCE), 4),
    row("F.adaptive_max_pool2d_with_indices", distinct(), 3),
    row("F.adaptive_max_pool3d_with_indices", distinct(1, *VOLUME[1:]), 3),
    row("max_pool1d", distinct(*SEQUENCE), 3, 2, 1),
    row("max_pool2d", distinct(), 3, 2, 1),
    row("max_pool3d", distinct(1, *VOLUME[1:]), 3, 2, 1),
    row("avg_pool1d", normal(*SEQUENCE), 3, 2, 1),
    row("adaptive_avg_pool1d", normal(*SEQUENCE), 1),
    row("adaptive_max_pool1d", distinct(*SEQUENCE), 1),
]
