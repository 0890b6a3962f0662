"""`fit`, resuming from a checkpoint, bfloat16, and two ranks that Lightning starts itself.

Timed: an epoch of a small CNN on 1,024 images of 28 pixels.
"""

import os
import tempfile

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import kit

QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False}


class Classifier(lightning.LightningModule):
    def __init__(self, width=4):
        super().__init__()
        self.save_hyperparameters()
        layers = [nn.Conv2d(1, width, 3), nn.GELU(), nn.Conv2d(width, width, 3), nn.MaxPool2d(4)]
        self.layers = kit.filled(nn.Sequential(*layers, nn.Flatten(), nn.Linear(36 * width, 10)))
        self.example_input_array = torch.zeros(1, 1, 28, 28)

    def forward(self, images):
        return self.layers(images)

    def training_step(self, batch):
        return nn.functional.cross_entropy(self(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("loss", self.training_step(batch), sync_dist=True)

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), 0.01, 0.9)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]


def batches(count=32, size=8):
    return DataLoader(TensorDataset(kit.normal(count, 1, 28, 28), kit.integers(10, count)), size)


def fit(epochs=2, resume=None, size=8, **options):
    model = Classifier()
    trainer = lightning.Trainer(max_epochs=epochs, enable_checkpointing=False, **QUIET, **options)
    trainer.fit(model, batches(size=size), batches(), ckpt_path=resume)
    return trainer, model


def check():
    results = {}
    # Lightning starts the second rank by running this program again.
    if "LOCAL_RANK" not in os.environ:
        trainer, whole = fit(gradient_clip_val=1.0)
        results["weights"] = kit.digest(*whole.parameters())
        results["loss"] = trainer.callback_metrics["loss"].item()
        results["flops"] = lightning.pytorch.utilities.model_summary.summarize(whole).total_flops
        with tempfile.TemporaryDirectory() as folder:
            fit(1, gradient_clip_val=1.0)[0].save_checkpoint(path := f"{folder}/first.ckpt")
            _, resumed = fit(resume=path, gradient_clip_val=1.0)
            assert all(map(torch.equal, whole.parameters(), resumed.parameters()))
            assert Classifier.load_from_checkpoint(path).hparams.width == 4
        trainer, _ = fit(precision="bf16-mixed")
        results["loss in bfloat16"] = trainer.callback_metrics["loss"].item()
    # Each step takes all samples, since the two frameworks shuffle differently.
    trainer, model = fit(4, size=16, devices=2, strategy="ddp")
    results["weights on two ranks"] = kit.digest(*model.parameters())
    results["loss on two ranks"] = trainer.callback_metrics["loss"].item()
    (results["validated"],) = trainer.validate(model, batches(), verbose=False)[0].values()
    return results if trainer.is_global_zero else None


def timed():
    model, data = Classifier(32), batches(1024, 64)
    options = {"enable_checkpointing": False, "enable_model_summary": False, **QUIET}
    return lambda: lightning.Trainer(max_epochs=1, **options).fit(model, data)


if __name__ == "__main__":
    kit.main(check, timed)
