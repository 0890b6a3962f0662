"""The workloads of `libraries.py`: PyTorch's libraries, unchanged, with random weights.

The command line is that of `workloads.py`.
"""

import itertools
from collections.abc import Callable

import workloads
from framework import RUNNER, Tensor, floats, fw, ints
from workloads import Workload, adamw, train

if RUNNER == "plait":
    import plait.compat

    plait.compat.enable()


def distilbert() -> Workload:
    """Fine-tuning on padded sentences."""
    import transformers

    model = transformers.DistilBertForSequenceClassification(transformers.DistilBertConfig())
    workloads.initialize(model)
    optimizer = fw.optim.AdamW(model.parameters(), lr=2e-5, fused=True)  # as in their `Trainer`
    seen = (fw.arange(64) < fw.linspace(64, 20, 8)[:, None]).long()
    tokens, labels, calls = ints(30522, 8, 64) * seen, ints(2, 8), itertools.count()

    def step() -> Tensor:
        # The frameworks drop different values, so dropout begins after the checksum is taken.
        model.train(next(calls) >= 2)
        optimizer.zero_grad()
        loss = model(input_ids=tokens, attention_mask=seen, labels=labels).loss
        loss.backward()
        optimizer.step()
        return loss

    return step


def convnext() -> Workload:
    import timm

    # The default scale of a block, 1e-6, would hide it from the checksum.
    model = timm.create_model("convnext_tiny", ls_init_value=0.125)
    return train(model, floats(4, 3, 224, 224), ints(1000, 4), adamw)


def monai_unet() -> Workload:
    """The network, patch size and loss are those of MONAI's tutorials on segmentation."""
    # This release of MONAI needs the name, which PyTorch 2.16 has dropped.
    if RUNNER == "torch":
        fw.jit.interface = lambda kind: kind
    import monai

    model = monai.networks.nets.UNet(3, 1, 2, (16, 32, 64, 128, 256), (2,) * 4, num_res_units=2)
    loss = monai.losses.DiceCELoss(to_onehot_y=True, softmax=True)
    return train(model, floats(2, 1, 96, 96, 96), ints(2, 2, 1, 96, 96, 96), adamw, loss)


def generate() -> Workload:
    """20 greedy tokens of the smallest GPT-2, after a prompt of 8."""
    import transformers

    model = transformers.GPT2LMHeadModel(transformers.GPT2Config()).eval()
    workloads.initialize(model)
    prompt = ints(50257, 1, 8)
    settings = {"min_new_tokens": 20, "max_new_tokens": 20, "pad_token_id": 50256}
    return lambda: model.generate(prompt, attention_mask=fw.ones_like(prompt), **settings)


def read() -> Workload:
    """Reads 512 MB, which is about the size of GPT-2's weights."""
    return workloads.op(fw.dot, fw.ones(64_000_000), fw.ones(64_000_000))


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "distilbert": distilbert,
    "convnext": convnext,
    "monai_unet": monai_unet,
    "generate": generate,
    "read": read,
}

if __name__ == "__main__":
    workloads.WORKLOADS = WORKLOADS
    workloads.main()
