"""Small models with batch norm, and a way to train them, for tests across ranks."""

import plait
from graph_kit import fuses
from plait import nn
from plait.nn import functional as F
from plait.testing import assert_close


def conv_norm(inputs, outputs, kernel=3, stride=1):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class UNet(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.first, self.second = conv_norm(2, width), conv_norm(width, 2 * width)
        self.bottom = nn.Sequential(conv_norm(2 * width, 2 * width), nn.ReLU(inplace=True))
        self.grow = nn.ConvTranspose2d(2 * width, 2 * width, 2, 2)
        self.third, self.head = conv_norm(4 * width, width), nn.Conv2d(2 * width, 3, 1)

    def forward(self, x):
        top = self.first(x).relu()
        middle = self.second(F.max_pool2d(top, 2)).relu()
        x = self.grow(self.bottom(F.max_pool2d(middle, 2)))
        x = self.third(plait.cat([x, middle], 1)).relu()
        x = F.interpolate(x, size=top.shape[2:], mode="bilinear")
        return self.head(plait.cat([x, top], 1))


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(
            conv_norm(width, 2 * width, 3, 2), nn.ReLU(), conv_norm(2 * width, 2 * width)
        )
        self.skip = conv_norm(width, 2 * width, 1, 2)

    def forward(self, x):
        x, skipped = self.body(x), self.skip(x)
        x += skipped
        return x.relu_()


def resnet():
    stem = [conv_norm(2, 4, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 3)]
    return nn.Sequential(*stem, Residual(4), Residual(8), *head)


def batches(name, dtype, size=12, steps=10):
    generator = plait.Generator().manual_seed(1)
    for _ in range(steps):
        x = plait.randn(size, 2, 28, 36, dtype=dtype, generator=generator)
        yield (
            x,
            plait.randint(3, (size, 28, 36) if name == "unet" else (size,), generator=generator),
        )


def train(model, data, compiles=False):
    """Every step's output and gradients, and then the state."""
    optimizer = plait.optim.SGD(model.parameters(), 0.01, momentum=0.9)

    @plait.compile(fullgraph=True, disable=not compiles)
    def step(x, y):
        optimizer.zero_grad()
        output = model(x)
        F.cross_entropy(output, y).backward()
        optimizer.step()
        return output.detach()

    outputs, gradients = [], []
    for x, y in data:
        outputs.append(fuses(step, x, y) if compiles else step(x, y))
        gradients.append([p.grad.clone() for p in model.parameters()])
    return outputs, gradients, list(model.state_dict().values())


def training_cases():
    """Each with a seeded model."""
    for name, make in (("unet", UNet), ("resnet", resnet)):
        for dtype, compiles in (
            (plait.float64, False),
            (plait.float64, True),
            (plait.float32, False),
        ):

            def build(seed=0, make=make, dtype=dtype):
                plait.manual_seed(seed)
                return make().to(dtype)

            yield name, build, dtype, compiles


def assert_same_training(actual, expected, dtype):
    if dtype == plait.float64:
        assert_close(actual, expected, rtol=1e-9, atol=1e-9)
        return
    # Rounding can move an activation across a kink, after which gradients differ by more.
    assert_close(
        [part[0] for part in actual[:2]], [part[0] for part in expected[:2]], rtol=1e-4, atol=2e-5
    )
    assert_close(actual[2], expected[2], rtol=1e-3, atol=1e-3)
