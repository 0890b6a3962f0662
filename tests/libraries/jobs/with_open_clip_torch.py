"""The tokenizer, and training steps of a small CLIP.

Timed: a training step of a 4-layer CLIP of width 256 on 16 images of 64 pixels.
"""

import open_clip

import kit


def trainer(layers, width, count, size):
    vision = {"layers": layers, "width": width, "patch_size": 8, "image_size": size}
    model = kit.filled(open_clip.CLIP(16, vision, {"layers": layers, "width": width, "heads": 4}))
    images, loss_of = kit.normal(count, 3, size, size), open_clip.ClipLoss()
    texts = open_clip.tokenize([f"a photo of {n} cats" for n in range(count)])
    return kit.trainer(model, lambda: loss_of(*model(images, texts)))


def check():
    step = trainer(1, 64, 3, 16)
    return {"losses": [step() for _ in range(3)]}


def timed():
    return trainer(4, 256, 16, 64)


if __name__ == "__main__":
    kit.main(check, timed)
