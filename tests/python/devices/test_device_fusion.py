"""What graphs do to save a device's launches and memory traffic changes no bit."""

import pytest

import plait
from plait import nn
from plait.nn import functional as F

pytestmark = pytest.mark.needs_device


class Images(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(4, 8, 3, padding=1), nn.Conv2d(8, 8, 1, bias=False)
        self.norms = nn.ModuleList([nn.BatchNorm2d(8), nn.BatchNorm2d(8)])
        self.head = nn.Conv2d(16, 3, 1)

    def forward(self, x):
        x = self.norms[0](self.first(x)).relu()
        return self.head(plait.cat([x, (self.norms[1](self.second(x)) + x).relu()], 1))


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(11, 32), nn.LayerNorm(32)
        self.project, self.head = nn.Linear(32, 96), nn.Linear(32, 11)

    def forward(self, tokens):
        x = self.table(tokens.flip(1))
        parts = self.project(self.norm(x)).chunk(3, 2)
        q, k, v = (part.unflatten(2, (2, 16)).transpose(1, 2) for part in parts)
        y = F.scaled_dot_product_attention(q, k, v, dropout_p=0.2).transpose(1, 2).flatten(2)
        return self.head(F.dropout(x + F.gelu(y), 0.1)).mT


def batch(kind):
    if kind is Images:
        return plait.randn(2, 4, 20, 18), plait.randint(3, (2, 20, 18))
    return plait.randint(11, (2, 2, 24))


def trainer(kind, device, in_bfloat16=False):
    plait.manual_seed(0)
    model = kind().to(device)
    optimizer = plait.optim.AdamW(model.parameters(), 0.01)

    def step(x, y):
        optimizer.zero_grad()
        with plait.autocast(device.type, plait.bfloat16, enabled=in_bfloat16):
            loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return model, step


@pytest.mark.parametrize("in_bfloat16", [False, True])
@pytest.mark.parametrize("kind", [Images, Tokens])
def test_compiled_steps_keep_the_bits_of_eager_ones(kind, in_bfloat16, device):
    def train(wrap):
        model, step = trainer(kind, device, in_bfloat16)
        step = wrap(step)
        losses = [step(*(x.to(device) for x in batch(kind))).item() for _ in range(7)]
        return losses, model.state_dict()

    plait.testing.assert_close(train(plait.compile), train(lambda step: step), rtol=0, atol=0)


@pytest.mark.parametrize("spoiled", range(2), ids=["embedding", "cross_entropy"])
def test_a_bad_index_in_a_replayed_step_raises_before_the_weights_change(spoiled, device):
    model, step = trainer(Tokens, device)
    step = plait.compile(step)
    tokens = batch(Tokens).to(device)
    for _ in range(6):
        step(*tokens)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    bad = tokens.cpu().to(device)
    bad[spoiled, 1, 7] = 11
    for given in (bad, bad.cpu().to(device)):
        with pytest.raises(IndexError, match=f"{['embedding', 'cross_entropy'][spoiled]}: .*11"):
            step(*given)
    plait.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert step(*tokens).isfinite()


@pytest.mark.parametrize("stray", [-101, -1, 3, 254, 256])
@pytest.mark.parametrize("ignored", [-100, 255])
def test_an_ignored_target_hides_no_stray_one(ignored, stray, device):
    scores = plait.zeros(4, 3, device=device)
    targets = plait.tensor([ignored, 2, ignored, 0])
    assert F.cross_entropy(scores, targets.to(device), ignore_index=ignored).isfinite()
    targets[3] = stray
    with pytest.raises(IndexError, match=f"got {stray}"):
        F.cross_entropy(scores, targets.to(device), ignore_index=ignored)


@pytest.mark.parametrize("look_up", [lambda x, i: F.embedding(i, x), F.cross_entropy])
def test_indices_that_change_unseen_before_the_backward_pass_are_checked_again(look_up, device):
    index = plait.tensor([0, 1]).to(device)
    loss = look_up(plait.ones(2, 3, device=device, requires_grad=True), index).sum()
    index.data.add_(50)
    with pytest.raises(IndexError, match="50"):
        loss.backward()
