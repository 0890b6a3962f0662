"""A pretrained ResNet-18 with its transform, features, and training with timm's optimizers and EMA.

Timed: a training step of ConvNeXt-T on 8 images of 224 pixels.
"""

import timm
import timm.data
import timm.optim
import timm.utils
import torch
from PIL import Image
from torch.nn import functional as F

import kit


def check():
    kit.download("timm/resnet18.a1_in1k", "model.safetensors")
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    photo = Image.fromarray(kit.integers(256, 24, 32, 3).byte().numpy()).resize((320, 240))
    results = {"logits": kit.digest(model(transform(photo)[None]))}

    images, labels = kit.normal(4, 3, 64, 64), kit.integers(5, 4)
    backbone = kit.filled(timm.create_model("test_efficientnet", features_only=True))
    results["features"] = kit.digest(*backbone(images))
    for name in ("adamw", "lamb", "lion", "adan"):
        model = kit.filled(timm.create_model("test_convnext", num_classes=5))
        optimizer = timm.optim.create_optimizer_v2(model, name, lr=1e-4, weight_decay=0.05)
        average = timm.utils.ModelEmaV3(model, decay=0.5)
        for _ in range(3):
            optimizer.zero_grad()
            F.cross_entropy(model(images), labels).backward()
            optimizer.step()
            average.update(model)
        with torch.no_grad():
            results[name] = kit.digest(average(images))
    return results


def timed():
    model = timm.create_model("convnext_tiny")
    images, labels = kit.normal(8, 3, 224, 224), kit.integers(1000, 8)
    return kit.trainer(model, lambda: F.cross_entropy(model(images), labels), 1e-5)


if __name__ == "__main__":
    kit.main(check, timed)
