"""Three solvers on a neural ODE, with direct and adjoint gradients.

Timed: a training step of a neural ODE of width 64 on 256 states, with the adjoint method.
"""

import torch
import torchdiffeq
from torch import nn

import kit


class Field(nn.Sequential):
    def __init__(self, width):
        super().__init__(nn.Linear(2, width), nn.Tanh(), nn.Linear(width, 2))

    def forward(self, time, state):
        return super().forward(state)


def check():
    results, times = {}, torch.linspace(0, 1, 5).double()
    for solve in (torchdiffeq.odeint, torchdiffeq.odeint_adjoint):
        for method in ("dopri5", "rk4", "adaptive_heun"):
            field = kit.filled(Field(8)).double()
            path = solve(
                field, kit.normal(3, 2).double(), times, method=method, rtol=1e-4, atol=1e-6
            )
            path.square().sum().backward()
            results[f"{solve.__name__} {method}"] = kit.digest(path, field[0].weight.grad)
    return results


def timed():
    field, states, times = kit.filled(Field(64)), kit.normal(256, 2), torch.linspace(0, 1, 10)
    solve = torchdiffeq.odeint_adjoint
    return kit.trainer(
        field, lambda: solve(field, states, times, rtol=1e-4, atol=1e-6).mean(), 1e-6
    )


if __name__ == "__main__":
    kit.main(check, timed)
