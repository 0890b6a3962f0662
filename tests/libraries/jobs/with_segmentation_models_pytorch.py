"""Training steps of a U-Net, an FPN and DeepLabV3+ with a Dice loss, and their scores.

Timed: a training step of a U-Net with a ResNet-18 on 4 images of 128 pixels.
"""

import segmentation_models_pytorch as smp

import kit


def trainer(model, count, size):
    images, masks = kit.normal(count, 3, size, size), kit.integers(3, count, size, size)
    loss_of = smp.losses.DiceLoss("multiclass")
    return kit.trainer(model, lambda: loss_of(model(images), masks), 1e-3)


def check():
    results = {}
    for kind, encoder in (
        (smp.Unet, "resnet18"),
        (smp.FPN, "mobilenet_v2"),
        (smp.DeepLabV3Plus, "resnet18"),
    ):
        # Dropout is random.
        model = kit.filled(kind(encoder, encoder_weights=None, classes=3)).eval()
        step = trainer(model, 2, 32)
        results[kind.__name__] = [step(), step()]
    counts = smp.metrics.get_stats(
        kit.integers(3, 2, 8, 8), kit.integers(3, 2, 8, 8, seed=1), "multiclass", num_classes=3
    )
    results["score"] = smp.metrics.iou_score(*counts, reduction="micro").item()
    return results


def timed():
    return trainer(smp.Unet("resnet18", encoder_weights=None, classes=3), 4, 128)


if __name__ == "__main__":
    kit.main(check, timed)
