"""Training a U-Net, saving and loading a pipeline, sampling with three schedulers, and a VAE.

Timed: a training step of a U-Net on 8 images of 32 pixels.
"""

import tempfile

import diffusers
import torch

import kit


def unet(widths, size):
    return kit.filled(
        diffusers.UNet2DModel(
            sample_size=size,
            block_out_channels=widths,
            layers_per_block=1,
            norm_num_groups=8,
            down_block_types=("DownBlock2D", "AttnDownBlock2D"),
            up_block_types=("AttnUpBlock2D", "UpBlock2D"),
        )
    )


def trainer(model, count, size):
    images, noise = (kit.normal(count, 3, size, size, seed=seed) for seed in range(2))
    times = kit.integers(1000, count)
    noisy = diffusers.DDPMScheduler().add_noise(images, noise, times)
    return kit.trainer(
        model, lambda: torch.nn.functional.mse_loss(model(noisy, times).sample, noise)
    )


def check():
    model = unet((16, 32), 8)
    step = trainer(model, 2, 8)
    results = {"losses": [step() for _ in range(3)]}
    with tempfile.TemporaryDirectory() as folder:
        diffusers.DDPMPipeline(model, diffusers.DDPMScheduler()).save_pretrained(folder)
        pipeline = diffusers.DDPMPipeline.from_pretrained(folder)
        assert all(map(torch.equal, model.parameters(), pipeline.unet.parameters()))
        (picture,) = pipeline(num_inference_steps=2, generator=torch.manual_seed(0)).images
        assert picture.size == (8, 8)
    for name in ("DDIMScheduler", "EulerDiscreteScheduler", "DPMSolverMultistepScheduler"):
        scheduler = getattr(diffusers, name)()
        scheduler.set_timesteps(4)
        sample = kit.normal(1, 3, 8, 8) * scheduler.init_noise_sigma
        with torch.no_grad():
            for time in scheduler.timesteps:
                noise = model(scheduler.scale_model_input(sample, time), time).sample
                sample = scheduler.step(noise, time, sample).prev_sample
        results[name] = kit.digest(sample)
    autoencoder = kit.filled(diffusers.AutoencoderKL(block_out_channels=(32,)))
    results["autoencoder"] = kit.digest(autoencoder(kit.normal(1, 3, 8, 8)).sample)
    return results


def timed():
    return trainer(unet((64, 128), 32), 8, 32)


if __name__ == "__main__":
    kit.main(check, timed)
