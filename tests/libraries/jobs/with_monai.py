"""`MetaTensor` transforms and their inverse, loader workers, a 3-D U-Net, and sliding windows.

Timed: a training step of a 3-D U-Net on 2 volumes of 64 voxels a side.
"""

import io

import torch

import kit

# This release of MONAI needs the name, which PyTorch 2.16 has dropped.
if not hasattr(torch.jit, "interface"):
    torch.jit.interface = lambda kind: kind

import monai
from monai import transforms as T

BOTH = ["image", "label"]


def trainer(model, images, labels):
    loss_of = monai.losses.DiceCELoss(to_onehot_y=True, softmax=True)
    return kit.trainer(model, lambda: loss_of(model(images), labels))


def unet(widths):
    strides = (2,) * (len(widths) - 1)
    return kit.filled(monai.networks.nets.UNet(3, 1, 2, widths, strides, num_res_units=2))


def scan(seed):
    # A spacing of 2 would put new voxels halfway between old ones, where rounding picks the label.
    affine = torch.diag(torch.tensor([1.5, 1.0, 1.9, 1.0]))
    image = monai.data.MetaTensor(kit.normal(1, 14, 20, 12, seed=seed), affine)
    return {"image": image, "label": (image > 0).float()}


def check():
    spatial = T.Compose(
        [
            T.Spacingd(BOTH, (1.0, 1.0, 1.0), mode=("bilinear", "nearest")),
            T.NormalizeIntensityd("image"),
            T.RandFlipd(BOTH, prob=1.0, spatial_axis=0),
            T.RandAffined(BOTH, prob=1.0, rotate_range=0.3, mode=("bilinear", "nearest")),
            T.RandSpatialCropd(BOTH, (16, 16, 16)),
            T.GaussianSmoothd("image", 0.7),
        ]
    ).set_random_state(0)
    samples = [spatial(scan(seed)) for seed in range(2)]
    undone = spatial.inverse(samples[0])["image"]
    data = monai.data.Dataset(samples, T.ScaleIntensityd("image"))
    (batch,) = monai.data.DataLoader(data, batch_size=2, num_workers=1)
    images, labels = batch["image"], batch["label"]
    assert isinstance(images, monai.data.MetaTensor)
    torch.save(images, file := io.BytesIO())
    assert torch.equal(
        torch.load(io.BytesIO(file.getvalue()), weights_only=False).affine, images.affine
    )

    model = unet((4, 8, 16))
    step = trainer(model, images, labels)
    losses = [step() for _ in range(3)]
    with torch.no_grad():
        volume = scan(2)["image"][None]
        logits = monai.inferers.sliding_window_inference(
            volume, 8, 4, model.eval(), mode="gaussian"
        )
    found = T.AsDiscrete(argmax=True)(monai.data.decollate_batch(logits)[0])
    return {
        "images": kit.digest(images),
        "labels": kit.digest(labels),
        "affines": kit.digest(images.affine),
        "undone": kit.digest(undone),
        "losses": losses,
        "windows": kit.digest(logits),
        "dice": monai.metrics.DiceMetric()(found[None], volume > 0).item(),
    }


def timed():
    images = kit.normal(2, 1, 64, 64, 64)
    return trainer(unet((16, 32, 64, 128)), images, (images > 0).float())


if __name__ == "__main__":
    kit.main(check, timed)
