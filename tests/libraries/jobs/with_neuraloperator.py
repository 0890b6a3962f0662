"""Training steps of an FNO and a Tucker-factorized one, with the library's losses and optimizer.

Timed: a training step of an FNO of width 32 on 8 fields of 64 by 64.
"""

import neuralop
from neuralop.models import FNO, TFNO
from neuralop.training import AdamW

import kit


def check():
    results = {}
    fields, targets = kit.normal(2, 1, 16, 16), kit.normal(2, 1, 16, 16, seed=1)
    for kind, loss_of in ((FNO, neuralop.LpLoss(d=2)), (TFNO, neuralop.H1Loss(d=2))):
        model = kit.filled(kind(n_modes=(6, 6), in_channels=1, out_channels=1, hidden_channels=8))
        optimizer, losses = AdamW(model.parameters(), lr=1e-3), []
        for _ in range(3):
            optimizer.zero_grad()
            loss = loss_of(model(fields), targets)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        results[kind.__name__] = losses
        results[f"{kind.__name__} on a finer grid"] = kit.digest(model(kit.normal(1, 1, 24, 24)))
    return results


def timed():
    model = FNO(n_modes=(16, 16), in_channels=1, out_channels=1, hidden_channels=32)
    fields, loss_of = kit.normal(8, 1, 64, 64), neuralop.LpLoss(d=2)
    return kit.trainer(model, lambda: loss_of(model(fields), fields), 1e-5)


if __name__ == "__main__":
    kit.main(check, timed)
