"""Integrated gradients, Grad-CAM, DeepLift, occlusion and guided backpropagation.

Timed: integrated gradients of a ResNet-18 in 16 steps, on an image of 224 pixels.
"""

import torchvision
from captum import attr
from torch import nn

import kit


def check():
    model = kit.filled(nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(32, 3)))
    images = kit.normal(2, 1, 6, 6)
    made = {
        "integrated": attr.IntegratedGradients(model).attribute(images, target=1),
        "Grad-CAM": attr.LayerGradCam(model, model[0]).attribute(images, target=1),
        "DeepLift": attr.DeepLift(model).attribute(images, target=1),
        "occlusion": attr.Occlusion(model).attribute(images, (1, 2, 2), target=1),
        "guided": attr.GuidedBackprop(model).attribute(images, target=1),
    }
    return {name: kit.digest(each) for name, each in made.items()}


def timed():
    method = attr.IntegratedGradients(torchvision.models.resnet18().eval())
    image = kit.normal(1, 3, 224, 224)
    return lambda: method.attribute(image, target=1, n_steps=16)


if __name__ == "__main__":
    kit.main(check, timed)
