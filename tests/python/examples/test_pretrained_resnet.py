"""ResNet-18 with its published weights, which are downloaded from Hugging Face."""

import csv
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

import plait
from hub import download
from oracle import random_array


def resnet18(fw):
    nn, F = fw.nn, fw.nn.functional

    class Block(nn.Module):
        def __init__(self, inputs, outputs, stride):
            super().__init__()
            self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
            self.bn1 = nn.BatchNorm2d(outputs)
            self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
            self.bn2 = nn.BatchNorm2d(outputs)
            self.downsample = nn.Identity()
            if stride > 1:
                shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
                self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(outputs))

        def forward(self, x):
            y = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(x)), inplace=True)))
            y += self.downsample(x)
            return F.relu(y, inplace=True)

    def stage(inputs, outputs):
        return nn.Sequential(Block(inputs, outputs, outputs // inputs), Block(outputs, outputs, 1))

    class ResNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
            self.bn1 = nn.BatchNorm2d(64)
            self.layer1, self.layer2 = stage(64, 64), stage(64, 128)
            self.layer3, self.layer4 = stage(128, 256), stage(256, 512)
            self.fc = nn.Linear(512, 1000)

        def forward(self, x):
            x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, 2, 1)
            x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
            return self.fc(fw.flatten(F.adaptive_avg_pool2d(x, 1), 1))

    return ResNet()


@pytest.fixture(scope="module")
def models():
    path = download("timm/resnet18.a1_in1k", "model.safetensors")
    ours, theirs = resnet18(plait), resnet18(torch)
    ours.load_state_dict(plait.load(path))
    theirs.load_state_dict(safetensors.torch.load_file(path))
    return {plait: ours.eval(), torch: theirs.eval()}


def logits(models, fw, batch):
    with fw.no_grad():
        return models[fw](batch).numpy()


def prepare(fw, path):
    """Scales the short side to 235, crops the centre and normalizes, as the model was trained."""
    image = fw.from_numpy(np.array(Image.open(path).convert("RGB"))).permute(2, 0, 1)[None] / 255
    size = [side * 235 // min(image.shape[2:]) for side in image.shape[2:]]
    image = fw.nn.functional.interpolate(image, size, mode="bicubic", antialias=True)
    top, left = ((side - 224) // 2 for side in size)
    mean, std = fw.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return (image[..., top : top + 224, left : left + 224] - mean) / std


def test_logits_are_pytorchs(models):
    batch = random_array((2, 3, 224, 224))
    ours, theirs = (logits(models, fw, fw.from_numpy(batch)) for fw in (plait, torch))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3)


@pytest.mark.skipif("PLAIT_TEST_DATA" not in os.environ, reason="PLAIT_TEST_DATA is not set")
def test_photos_are_classified_rightly(models):
    folder = Path(os.environ["PLAIT_TEST_DATA"]) / "photos"
    photos = list(csv.DictReader((folder / "labels.csv").read_text().splitlines()))[::16]
    ours, theirs = (
        logits(models, fw, fw.cat([prepare(fw, folder / photo["file"]) for photo in photos]))
        for fw in (plait, torch)
    )
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3)
    # The published accuracy is 71%, and guessing gives 0.1%.
    assert np.mean(ours.argmax(1) == [int(photo["class_index"]) for photo in photos]) > 0.5
