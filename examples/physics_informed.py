"""Solves Burgers' equation with a network that sees no data, only the equation, and draws the flow.

python examples/physics_informed.py

The equation is u_t + u u_x = viscosity * u_xx, for x in [-1, 1] and t in [0, 1]. The flow starts as
-sin(pi x), rests at both walls, and steepens into a front in the middle.
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import plait as torch
from plait import nn

VISCOSITY = 0.02
GRID = 256


class Flow(nn.Module):
    def __init__(self, width: int = 20) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(2, width),
            nn.Tanh(),
            nn.Linear(width, width),
            nn.Tanh(),
            nn.Linear(width, width),
            nn.Tanh(),
            nn.Linear(width, 1),
        )
        for weight in self.parameters():
            if weight.dim() == 2:
                nn.init.xavier_normal_(weight)

    def forward(self, x: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
        """It meets the conditions at the start and at the walls whatever the weights are."""
        free = self.layers(torch.stack([4 * x, 2 * t - 1], dim=-1)).squeeze(-1)
        return (t - 1) * torch.sin(math.pi * x) + t * (1 - x * x) * free


def residual(flow: Flow, x: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
    """The mean square by which the flow misses the equation at these points."""
    x, t = x.detach().requires_grad_(), t.detach().requires_grad_()
    u = flow(x, t)
    u_x, u_t = torch.autograd.grad(u.sum(), (x, t), create_graph=True)
    (u_xx,) = torch.autograd.grad(u_x.sum(), x, create_graph=True)
    return (u_t + u * u_x - VISCOSITY * u_xx).square().mean()


def exact_flow(x: np.ndarray, t: np.ndarray) -> np.ndarray:
    """Cole and Hopf's solution, whose integrals are taken by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite.hermgauss(80)
    angle = np.pi * (x[..., None] - np.sqrt(4 * VISCOSITY * t)[..., None] * nodes)
    heat = weights * np.exp(-np.cos(angle) / (2 * np.pi * VISCOSITY))
    return -(np.sin(angle) * heat).sum(-1) / heat.sum(-1)


def save_picture(panels: dict[str, np.ndarray], path: Path) -> None:
    """Time runs to the right and x upwards. Values from -1 to 1 go from blue to red."""
    sheet = Image.new("RGB", ((GRID + 8) * len(panels), GRID + 24), "white")
    for number, (title, values) in enumerate(panels.items()):
        blue_white_red = np.array([[33, 102, 172], [247, 247, 247], [178, 24, 43]])
        colours = [np.interp(values[::-1], [-1, 0, 1], channel) for channel in blue_white_red.T]
        left = 4 + (GRID + 8) * number
        sheet.paste(Image.fromarray(np.stack(colours, -1).astype(np.uint8)), (left, 20))
        ImageDraw.Draw(sheet).text((left, 4), title, fill="black")
    sheet.save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Solves Burgers' equation with a network.")
    parser.add_argument("--points", type=int, default=2000, help="where the equation is checked")
    parser.add_argument("--steps", type=int, default=500, help="of Adam")
    parser.add_argument("--iterations", type=int, default=1500, help="of L-BFGS")
    parser.add_argument("--picture", type=Path, default=Path("physics_informed.png"))
    parser.add_argument("--compile", action="store_true", help="run each step as one graph")
    args = parser.parse_args()

    torch.manual_seed(0)
    flow = Flow()
    # The points crowd towards the front.
    spread = 2 * torch.rand(args.points) - 1
    x, t = spread * (0.25 + 0.75 * spread.square()), torch.rand(args.points)
    grid = np.meshgrid(np.linspace(-1, 1, GRID), np.linspace(0, 1, GRID), indexing="ij")
    exact = exact_flow(*grid)
    start = time.perf_counter()

    def report(stage: str) -> np.ndarray:
        with torch.no_grad():
            found = flow(*(torch.tensor(axis, dtype=x.dtype) for axis in grid)).numpy()
        error = np.linalg.norm(found - exact) / np.linalg.norm(exact)
        print(
            f"{stage}: residual {residual(flow, x, t).item():.1e}, error {error:.2%}, "
            f"{time.perf_counter() - start:.0f} s"
        )
        return found

    @torch.compile(fullgraph=True, disable=not args.compile)
    def loss_and_gradients() -> torch.Tensor:
        flow.zero_grad()
        loss = residual(flow, x, t)
        loss.backward(inputs=list(flow.parameters()))
        return loss.detach()

    # Adam finds the valley, and L-BFGS, which learns its curvature, the bottom.
    adam = torch.optim.Adam(flow.parameters(), lr=5e-3)
    for _ in range(args.steps):
        adam.step(loss_and_gradients)
    report("Adam")
    lbfgs = torch.optim.LBFGS(
        flow.parameters(),
        max_iter=args.iterations,
        tolerance_change=1e-12,
        history_size=50,
        line_search_fn="strong_wolfe",
    )
    lbfgs.step(loss_and_gradients)
    found = report("L-BFGS")

    panels = {"network": found, "exact": exact, "100 times the difference": 100 * (found - exact)}
    save_picture(panels, args.picture)
    print(f"wrote {args.picture}")


if __name__ == "__main__":
    main()
