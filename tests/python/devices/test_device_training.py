"""Whole models on a device: the CPU's losses, with no help from the CPU."""

import pytest

import plait
from graph_kit import fuses
from model_kit import UNet, assert_same_training, batches, resnet, train
from plait import nn
from plait.demo._training import make_model
from plait.nn import functional as F
from plait.testing import assert_close

pytestmark = pytest.mark.needs_device


class GPT(nn.Module):
    def __init__(self, vocabulary=50, width=32, length=16):
        super().__init__()
        self.tokens, self.places = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 2, 64, 0.1, "gelu", batch_first=True, norm_first=True)
            for _ in range(2)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocabulary))
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(length))

    def forward(self, x):
        x = self.tokens(x) + self.places(plait.arange(x.shape[1], device=x.device))
        for layer in self.layers:
            x = layer(x, self.mask, is_causal=True)
        return self.head(x).transpose(1, 2)


def sgd(parameters):
    return plait.optim.SGD(parameters, 0.01, momentum=0.9)


def text():
    tokens = (plait.randint(50, (4, 1)) + plait.arange(17)) % 50
    return tokens[:, :-1], tokens[:, 1:]


def images(shape, label):
    x = plait.randn(shape)
    return x, label(x).long()


# A model, its optimizer and a batch, whose labels can be learnt.
TASKS = {
    "cnn": (make_model, sgd, lambda: images((4, 1, 28, 28), lambda x: x.mean((1, 2, 3)) > -0.1)),
    "unet": (UNet, sgd, lambda: images((2, 2, 16, 20), lambda x: x[:, 0] > 0)),
    "gpt": (GPT, lambda parameters: plait.optim.AdamW(parameters, 0.01), text),
}


def losses(name, device, compiles=False, half=None, steps=21):
    make, make_optimizer, batch = TASKS[name]
    plait.manual_seed(0)
    model = make().to(device)
    optimizer = make_optimizer(model.parameters())
    schedule = plait.optim.lr_scheduler.ExponentialLR(optimizer, 0.98)

    @plait.compile(fullgraph=True, disable=not compiles)
    def step(x, y):
        optimizer.zero_grad()
        with plait.autocast(x.device.type, half, enabled=half is not None):
            loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.detach()

    kept = []
    for _ in range(steps):
        inputs = [x.to(device) for x in batch()]
        kept.append(fuses(step, *inputs) if compiles else step(*inputs))
        schedule.step()
    return plait.stack(kept).cpu()


@pytest.fixture
def no_fallback():
    before = plait.get_cpu_fallback()
    plait.set_cpu_fallback("error")
    yield
    plait.set_cpu_fallback(before)


@pytest.mark.parametrize("compiles", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", TASKS)
def test_losses(name, compiles, device, no_fallback):
    actual, expected = losses(name, device, compiles), losses(name, "cpu")
    assert expected[-5:].mean() < 0.9 * expected[0]
    assert abs(actual[0] - expected[0]) < 1e-4
    assert (actual - expected).abs().max() < 0.05


@pytest.mark.parametrize(
    ("name", "half"), [("unet", plait.float16), ("gpt", plait.bfloat16)], ids=str
)
def test_losses_under_autocast(name, half, device, no_fallback):
    actual = losses(name, device, True, half, steps=6)
    assert_close(actual, losses(name, "cpu", steps=6), rtol=0.02, atol=0)


@pytest.mark.parametrize("compiles", [False, True], ids=["eager", "compiled"])
def test_gradients_and_weights_in_float64(compiles, device, no_fallback):
    def run(place):
        plait.manual_seed(0)
        data = [[x.to(place) for x in pair] for pair in batches("resnet", plait.float64, 2, 5)]
        outputs, gradients, state = train(resnet().to(place, plait.float64), data, compiles)
        return [[x.cpu() for x in part] for part in (outputs, gradients[-1], state)]

    assert_same_training(run(device), run("cpu"), plait.float64)


@pytest.mark.parametrize(
    "name", ["ASGD", "Rprop", "Adafactor", "Muon", "LBFGS", "SparseAdam", "SGD"]
)
def test_optimizers_on_a_sparse_table(name, device):
    def trained(device):
        plait.manual_seed(0)
        table, rows = nn.Embedding(30, 8, 2, sparse=True).to(device), plait.randint(30, (20,))
        options = {"max_iter": 2, "line_search_fn": "strong_wolfe"} if name == "LBFGS" else {}
        optimizer = getattr(plait.optim, name)(table.parameters(), lr=0.05, **options)

        def closure():
            optimizer.zero_grad()
            loss = (table(rows.to(device)) - 1).square().mean()
            loss.backward()
            return loss

        for _ in range(3):
            optimizer.step(closure)
        return table.weight.cpu()

    assert_close(trained(device), trained("cpu"), rtol=0, atol=5e-3 if name == "Muon" else 1e-4)
