"""Writes tests/data/training.safetensors, which holds the C++ layers and schedulers to Python's.

States are written by plait's Python classes, and the expected values are PyTorch's. Run it only
to add a case: the states in the file also show that those of earlier releases still load.
"""

import pickle
from pathlib import Path

import torch

import plait

PATH = Path(__file__).parents[2] / "data" / "training.safetensors"
SAVED_AT, STEPS = 5, 18
METRICS = [5, 4, 4, 4, 3, 3, 3.5, 3, 3, 3, 3, 1, 2, 2, 2, 2, 2, 2]


def decay(epoch):
    return 1 / (epoch + 1)


SCHEDULES = {
    "lambda": lambda S, o: S.LambdaLR(o, decay),
    "multiplicative": lambda S, o: S.MultiplicativeLR(o, decay),
    "step": lambda S, o: S.StepLR(o, 3),
    "multi_step": lambda S, o: S.MultiStepLR(o, [2, 7, 7]),
    "constant": lambda S, o: S.ConstantLR(o),
    "linear": lambda S, o: S.LinearLR(o),
    "exponential": lambda S, o: S.ExponentialLR(o, 0.8),
    "polynomial": lambda S, o: S.PolynomialLR(o),
    "cosine": lambda S, o: S.CosineAnnealingLR(o, 7),
    "restarts": lambda S, o: S.CosineAnnealingWarmRestarts(o, 3, 2),
    "cyclic": lambda S, o: S.CyclicLR(o, 0.01, [0.1, 0.2], 3, 4, "triangular2"),
    "scaled": lambda S, o: S.CyclicLR(o, 0.01, 0.1, 2, scale_fn=decay),
    "one_cycle": lambda S, o: S.OneCycleLR(o, [0.1, 0.2], 20),
    "plateau": lambda S, o: S.ReduceLROnPlateau(o, patience=1, cooldown=1),
    "sequential": lambda S, o: S.SequentialLR(
        o, [S.LinearLR(o), S.CosineAnnealingWarmRestarts(o, 3, 2)], [7]
    ),
    "chained": lambda S, o: S.ChainedScheduler([S.LinearLR(o), S.StepLR(o, 3)]),
}

MASK = torch.nn.Transformer.generate_square_subsequent_mask(4)
PADDING = torch.tensor([[False] * 5, [False] * 3 + [True] * 2])
# The layer, the shapes of its inputs, and how it is called.
LAYERS = {
    "group_norm": (lambda nn: nn.GroupNorm(2, 4), [(2, 4, 3)], lambda m, x: [m(x)]),
    "instance_norm": (
        lambda nn: nn.InstanceNorm2d(3, affine=True, track_running_stats=True),
        [(2, 3, 2, 3)],
        lambda m, x: [m.train()(x), m.eval()(x[0])],
    ),
    "batch_norm": (
        lambda nn: nn.BatchNorm1d(3, momentum=None),
        [(4, 3)],
        lambda m, x: [m.train()(x), m.train()(x * 2), m.eval()(x)],
    ),
    "attention": (
        lambda nn: nn.MultiheadAttention(4, 2, add_bias_kv=True, kdim=3, vdim=2, batch_first=True),
        [(2, 4, 4), (2, 5, 3), (2, 5, 2)],
        lambda m, q, k, v: m(q, k, v, PADDING, average_attn_weights=False),
    ),
    "encoder": (
        lambda nn: nn.TransformerEncoderLayer(4, 2, 6),
        [(4, 2, 4)],
        lambda m, x: [m(x), m(x, MASK, is_causal=True)],
    ),
    "decoder": (
        lambda nn: nn.TransformerDecoderLayer(4, 2, 6, activation="gelu", norm_first=True),
        [(4, 2, 4), (5, 2, 4)],
        lambda m, x, memory: [m(x, memory, MASK, memory_key_padding_mask=PADDING)],
    ),
}


def make_scheduler(fw, name):
    groups = [{"params": [fw.zeros(1, requires_grad=True)], "lr": lr} for lr in (0.1, 0.5)]
    return SCHEDULES[name](fw.optim.lr_scheduler, fw.optim.Adam(groups))


def run(scheduler, steps):
    """Each group's rate and first beta before each of these steps."""
    values = []
    for step in steps:
        for group in scheduler.optimizer.param_groups:
            values += [float(group["lr"]), group["betas"][0]]
        scheduler.optimizer.step()
        scheduler.step(*[METRICS[step]] if hasattr(scheduler, "patience") else [])
    return values


def schedule_case(name):
    scheduler = make_scheduler(plait, name)
    run(scheduler, range(SAVED_AT))
    return {
        "scheduler": scheduler.state_dict(),
        "optimizer": scheduler.optimizer.state_dict(),
        "pickle": pickle.dumps(scheduler),
        "values": run(make_scheduler(torch, name), range(STEPS)),
    }


def layer_case(make, shapes, call):
    ours, theirs = make(plait.nn), make(torch.nn).eval()
    for parameter in ours.parameters():
        plait.nn.init.normal_(parameter)
    theirs.load_state_dict({key: torch.tensor(x.numpy()) for key, x in ours.state_dict().items()})
    inputs = [torch.randn(shape) for shape in shapes]
    return {
        "state": ours.state_dict(),
        "inputs": [plait.tensor(x.numpy()) for x in inputs],
        "outputs": [plait.tensor(x.detach().numpy()) for x in call(theirs, *inputs)],
    }


def main():
    plait.manual_seed(0)
    torch.manual_seed(0)
    schedules = {name: schedule_case(name) for name in SCHEDULES}
    layers = {name: layer_case(*case) for name, case in LAYERS.items()}
    plait.save(
        {"schedules": schedules, "metrics": list(map(float, METRICS)), "layers": layers}, PATH
    )


if __name__ == "__main__":
    # Pickles must name `decay` by this module, and not as a part of the main program.
    import cpp_references

    cpp_references.main()
