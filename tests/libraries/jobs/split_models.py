"""One rank of a job that holds timm's and MONAI's models on split images against whole ones."""

import copy

import torch

from plait import distributed as dist

# This release of MONAI needs the name, which PyTorch 2.16 has dropped.
if not hasattr(torch.jit, "interface"):
    torch.jit.interface = lambda kind: kind

import monai
import timm
from monai.networks import nets


def classifier(name, **options):
    return timm.create_model(name, num_classes=3, **options), (2, 3, 64, 64)


def loss_of(scores, x):
    if scores.dim() == 2:
        return scores.square().mean()
    return monai.losses.DiceCELoss(to_onehot_y=True, softmax=True)(scores, (x > 0).long())


def outcome(model, x):
    torch.manual_seed(1)
    loss = loss_of(model(x), x)
    return loss, torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)


torch.manual_seed(0)
mesh = dist.Mesh(spatial=(dist.get_world_size(), 1))
for model, shape in [
    classifier("convnext_atto"),
    classifier("vit_tiny_patch16_224", img_size=64, depth=2),
    classifier("swin_tiny_patch4_window7_224", img_size=64, embed_dim=12, depths=(2, 2, 1, 1)),
    (nets.UNETR(1, 3, (16, 48, 32), 4, 24, 32, 2), (1, 1, 16, 48, 32)),
    (nets.SwinUNETR(1, 3, feature_size=12, spatial_dims=2), (1, 1, 96, 64)),
]:
    x = torch.randn(shape, dtype=torch.float64)
    split = dist.SpatialParallel(copy.deepcopy(model.double()), mesh)
    torch.testing.assert_close(outcome(split, mesh.split(x)), outcome(model, x), rtol=0, atol=1e-9)
