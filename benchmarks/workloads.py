"""The benchmark workloads, written once against the PyTorch API.

    python workloads.py FRAMEWORK NAME [MODE] [bf16] [on=DEVICE] [scale=N]

FRAMEWORK is `torch` or `plait`; or `jax` for mlp and gpt, or `onnxruntime` for classify and decode.
MODE is `eager`, `channels_last` or `compile`; or for plait's classify and decode, `trace`.
`scale` multiplies resnet18's batch and unet's area. Prints one JSON line: the fastest and the
median seconds per call, the seconds of the first call, the memory after importing and at its peak,
and a checksum by which two frameworks are seen to do the same work. The mode `count` prints
PyTorch's count of arithmetic operations instead.
"""

import contextlib
import json
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterable

import models
import numpy as np
from framework import (
    BF16,
    DEVICE,
    IMPORT_MEGABYTES,
    MODE,
    RUNNER,
    SCALE,
    F,
    Module,
    Optimizer,
    Tensor,
    floats,
    fw,
    ints,
    nn,
    peak_megabytes,
    rng,
)

Workload = Callable[[], Tensor]


def initialize(model: Module) -> None:
    """Both frameworks start from the same weights."""
    with fw.no_grad():
        for _, p in sorted(model.named_parameters(), key=lambda item: item[0]):
            if p.ndim > 1:
                p.copy_(floats(*p.shape) / float(np.sqrt(np.prod(tuple(p.shape)[1:]))))
            elif p.numel() == 1 or p.std().item() > 0:
                p.zero_()


def prepared(model: Module, x: Tensor) -> tuple[Module, Tensor]:
    initialize(model.to(DEVICE))
    if MODE == "eager" or x.ndim < 4:
        return model, x
    order = fw.channels_last if x.ndim == 4 else fw.channels_last_3d
    return model.to(memory_format=order), x.contiguous(memory_format=order)


def precision() -> contextlib.AbstractContextManager[object]:
    return fw.autocast(DEVICE, dtype=fw.bfloat16) if BF16 else contextlib.nullcontext()


def train(
    model: Module,
    x: Tensor,
    y: Tensor,
    optimizer: Callable[..., Optimizer],
    criterion: Callable[[Tensor, Tensor], Tensor] = F.cross_entropy,
) -> Workload:
    """One whole training step."""
    model, x = prepared(model, x)
    if RUNNER == "jax":
        from jax_peer import training_step

        return training_step(model, x, y)
    # PyTorch is given its fastest optimizer path wherever it is tuned at all.
    tuned = {"fused": True} if fw.__name__ == "torch" and MODE != "eager" else {}
    opt = optimizer(model.parameters(), **tuned)

    def forward(x: Tensor, y: Tensor) -> Tensor:
        with precision():
            return criterion(model(x), y)

    if MODE == "compile" and fw.__name__ == "torch":
        forward = fw.compile(forward)

    def step(x: Tensor, y: Tensor) -> Tensor:
        opt.zero_grad()
        loss = forward(x, y)
        loss.backward()
        opt.step()
        return loss

    if MODE == "compile" and fw.__name__ == "plait":
        step = fw.compile(step)
    return lambda: step(x, y)


def inference(model: Module, *examples: Tensor) -> Callable[..., Tensor]:
    if RUNNER == "onnxruntime":
        from onnx_peer import session_for

        return session_for(model.eval(), examples)
    forward = fw.compile(model.eval()) if MODE == "compile" else model.eval()
    if MODE == "trace":
        with fw.no_grad(), precision():
            forward = fw.trace(model, *examples)

    def call(*inputs: Tensor) -> Tensor:
        with fw.no_grad(), precision():
            return forward(*inputs)

    return call


def classify(model: Module, x: Tensor) -> Workload:
    model, x = prepared(model, x)
    call = inference(model, x)
    return lambda: call(x)


def decode(length: int = 128) -> Workload:
    """Greedy decoding of a whole sequence."""
    model, first = prepared(models.Decoder(length=length), ints(512, 1, 1))
    places = [fw.tensor([place], device=DEVICE) for place in range(length)]
    empty = [fw.zeros(1, 4, length, 64, device=DEVICE) for _ in range(8)]
    step = inference(model, first, places[0], *empty)

    def sequence() -> Tensor:
        token, caches = first, empty
        for place in places:
            scores, token, *caches = step(token, place, *caches)
        return scores

    return sequence


def unet() -> Workload:
    side = round(64 * SCALE**0.5) * 8
    return train(models.UNet(), floats(1, 1, side, side), ints(2, 1, side, side), momentum)


def gpt2() -> Workload:
    """GPT-2's smallest size, which is work for a GPU."""
    vocab, length = 50304, 1024
    model = models.GPT(vocab, 768, length, 12)
    return train(model, ints(vocab, 8, length), ints(vocab, 8 * length), adamw)


def fourier() -> Workload:
    """The training step of examples/fourier_operator.py."""

    def error(predicted: Tensor, true: Tensor) -> Tensor:
        return ((predicted - true).flatten(1).norm(dim=1) / true.flatten(1).norm(dim=1)).mean()

    before, after = floats(16, 1, 32, 32), floats(16, 1, 32, 32)
    return train(models.FourierOperator(), before, after, adamw, error)


def momentum(params: Iterable[Tensor], **more: bool) -> Optimizer:
    return fw.optim.SGD(params, lr=0.01, momentum=0.9, **more)


def adamw(params: Iterable[Tensor], **more: bool) -> Optimizer:
    return fw.optim.AdamW(params, lr=1e-3, **more)


def op(function: Callable[..., Tensor], *args: Tensor) -> Workload:
    function = fw.compile(function) if MODE == "compile" else function
    return lambda: function(*args)


def scatter_sum(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    if fw.__name__ == "plait":
        return fw.scatter_rows(x, index, updates, overwrite=False)
    return x.index_fill(0, index, 0).index_add_(0, index, updates)


def scatter_set(x: Tensor, index: Tensor, updates: Tensor) -> Tensor:
    if fw.__name__ == "plait":
        return fw.scatter_rows(x, index, updates)
    return x.index_copy(0, index, updates)


def chain(x: Tensor, y: Tensor) -> Tensor:
    for j in range(6):
        y = F.relu(y * 0.9 + x) - j * 0.1
    return fw.tanh(y)


def per_sample_gradients(model: Module, x: Tensor, y: Tensor) -> Workload:
    model, _ = prepared(model.eval(), x)
    parameters = {name: p.detach() for name, p in model.named_parameters()}

    def loss(weights: dict[str, Tensor], sample: Tensor, label: Tensor) -> Tensor:
        logits = fw.func.functional_call(model, weights, sample.unsqueeze(0))
        return F.cross_entropy(logits, label.unsqueeze(0))

    gradients = fw.func.vmap(fw.func.grad(loss), (None, 0, 0))
    return lambda: next(iter(gradients(parameters, x, y).values()))


def hessian(width: int, batch: int) -> Workload:
    """By all the weights of a network with two hidden layers."""
    x, y = floats(batch, 8), ints(4, batch)
    layers = [nn.Linear(8, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()]
    model, _ = prepared(nn.Sequential(*layers, nn.Linear(width, 4)), x)
    parameters = {name: p.detach() for name, p in model.named_parameters()}
    second = fw.func.hessian(lambda p: F.cross_entropy(fw.func.functional_call(model, p, x), y))
    return lambda: second(parameters)["0.weight"]["2.weight"]


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "mlp": lambda: train(models.mlp(), floats(64, 784), ints(10, 64), adamw),
    "cnn": lambda: train(models.cnn(), floats(128, 1, 28, 28), ints(10, 128), momentum),
    "resnet18": lambda: train(
        models.resnet18(), floats(16 * SCALE, 3, 224, 224), ints(1000, 16 * SCALE), momentum
    ),
    "unet": unet,
    "gpt": lambda: train(models.GPT(), ints(512, 8, 128), ints(512, 1024), adamw),
    "gpt2": gpt2,
    "bottleneck": lambda: train(
        models.bottleneck(), floats(16, 512, 28, 28), ints(10, 16), momentum
    ),
    "mobilenet": lambda: train(
        models.inverted_residual(), floats(16, 24, 56, 56), ints(10, 16), momentum
    ),
    "unet3d": lambda: train(
        models.UNet((16, 32, 64), 3), floats(1, 1, 48, 48, 48), ints(2, 1, 48, 48, 48), momentum
    ),
    "lstm": lambda: train(models.LSTM(), ints(512, 32, 64), ints(512, 2048), adamw),
    "vit": lambda: train(models.ViT(), floats(8, 3, 224, 224), ints(100, 8), adamw),
    "odd": lambda: train(models.odd_cnn(), floats(13, 3, 67, 83), ints(7, 13), momentum),
    "fourier": fourier,
    "classify": lambda: classify(models.resnet18(), floats(1, 3, 224, 224)),
    "decode": decode,
    "per_sample": lambda: per_sample_gradients(models.cnn(), floats(64, 1, 28, 28), ints(10, 64)),
    "hessian": lambda: hessian(16, 32),
    "hessian_wide": lambda: hessian(48, 100),
    "matmul": lambda: op(fw.matmul, floats(1024, 1024), floats(1024, 1024)),
    "tiny_add": lambda: op(fw.add, floats(8), floats(8)),
    "lt_f32": lambda: op(fw.lt, floats(128, 3, 224, 224), floats(128, 3, 224, 224)),
    "lt_f16": lambda: op(fw.lt, floats(128, 3, 224, 224).half(), floats(128, 3, 224, 224).half()),
    "scatter_sum": lambda: op(
        scatter_sum, floats(183826, 256), ints(183826, 400000), floats(400000, 256)
    ),
    "scatter_set": lambda: op(
        scatter_set,
        floats(183826, 256),
        fw.from_numpy(rng.permutation(183826)).to(DEVICE),
        floats(183826, 256),
    ),
    "chain": lambda: op(chain, floats(1 << 24), floats(1 << 24)),
}


def seconds_for(call: Workload, repeat: int = 1) -> float:
    """Of each call, until the device has done it."""
    start = time.perf_counter()
    for _ in range(repeat):
        call()
    getattr(fw, DEVICE).synchronize()
    return (time.perf_counter() - start) / repeat


def count_operations(call: Workload) -> int:
    """Those of products and direct convolutions. The counter does not know fused kernels."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    # The counter's own formula overlooks groups.
    def convolution_backward(*shapes_and_options: Tensor, **_: object) -> int:
        grad, x, weight, *_rest, transposed, _padding, _groups, wanted = shapes_and_options
        return int(
            2 * math.prod(x if transposed else grad) * math.prod(weight[1:]) * sum(wanted[:2])
        )

    fw.backends.mkldnn.enabled = False
    formulas = {fw.ops.aten.convolution_backward: convolution_backward}
    with (
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False, custom_mapping=formulas) as counter,
    ):
        call()
    return int(counter.get_total_flops())


def checksum_of(call: Workload) -> float:
    """Taken from the second call, so that a training step's backward pass and update count too."""
    return float(np.abs(fw.as_tensor(call()).detach().float().cpu().numpy()).mean(dtype=np.float64))


def timings(call: Workload, seconds: float, between_waits: float = 0.02) -> list[float]:
    repeat = max(1, min(20000, int(between_waits / seconds_for(call))))
    times: list[float] = []
    stop = time.perf_counter() + seconds
    while len(times) < 4 or time.perf_counter() < stop:
        times.append(seconds_for(call, repeat))
    return times


def serve() -> None:
    """For devices.py: warms up, prints the checksum, and then a median for each line of input."""
    call = WORKLOADS[sys.argv[2]]()
    call()
    checksum = checksum_of(call)
    seconds_for(call, 6 if DEVICE == "cuda" else 1)
    print(checksum, flush=True)
    for _ in sys.stdin:
        seconds = seconds_for(call)
        # A quick one runs several times between waits, so that the host runs ahead as in training.
        times = [seconds] if seconds > 0.5 else timings(call, 0, between_waits=0.15)
        print(statistics.median(times), flush=True)


def main() -> None:
    call = WORKLOADS[sys.argv[2]]()
    if MODE == "count":
        print(json.dumps({"operations": count_operations(call)}))
        return
    first = seconds_for(call)
    checksum = checksum_of(call)
    times = timings(call, 2)
    print(
        json.dumps(
            {
                "best": min(times),
                "median": statistics.median(times),
                "first": first,
                "peak_mb": peak_megabytes(),
                "import_mb": IMPORT_MEGABYTES,
                "checksum": checksum,
            }
        )
    )


if __name__ == "__main__":
    main()
