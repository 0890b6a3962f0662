"""Filters, colour spaces, warps, morphology, a homography, a loss and augmentation, with gradients.

Timed: a blur, a rotation, edges and SSIM on 8 images of 256 pixels, with gradients.
"""

import kornia
import torch

import kit


def check():
    images = kit.normal(2, 3, 24, 24).sigmoid().requires_grad_()
    corners = torch.tensor([[[0.0, 0], [23, 0], [23, 23], [0, 23]]]).repeat(2, 1, 1)
    homography = kornia.geometry.get_perspective_transform(corners, corners + kit.normal(2, 4, 2))
    made = {
        "blur": kornia.filters.gaussian_blur2d(images, (5, 5), (1.0, 1.0)),
        "median": kornia.filters.median_blur(images, (3, 3)),
        "edges": kornia.filters.sobel(images),
        "lab": kornia.color.rgb_to_lab(images),
        "warp": kornia.geometry.warp_perspective(images, homography, (20, 20)),
        "dilation": kornia.morphology.dilation(images, torch.ones(3, 3)),
        "ssim": kornia.losses.ssim_loss(images, images.flip(0), 5),
        "augmented": kornia.augmentation.AugmentationSequential(
            kornia.augmentation.RandomHorizontalFlip(p=1.0),
            kornia.augmentation.RandomAffine((10.0, 10.0), p=1.0),
        )(images),
    }
    sum(each.mean() for each in made.values()).backward()
    return {name: kit.digest(each) for name, each in {**made, "gradient": images.grad}.items()}


def timed():
    images, angles = kit.normal(8, 3, 256, 256).sigmoid().requires_grad_(), kit.normal(8)

    def work():
        blurred = kornia.filters.gaussian_blur2d(images, (5, 5), (1.0, 1.0))
        edges = kornia.filters.sobel(kornia.geometry.rotate(blurred, angles))
        kornia.losses.ssim_loss(edges, images, 5).backward()

    return work


if __name__ == "__main__":
    kit.main(check, timed)
