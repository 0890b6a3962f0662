"""What an editor learns about users' code from the annotations and stubs."""

import re
import subprocess
import sys

PROGRAM = """
import plait
import plait.nn.functional as F
from plait import nn
from plait.utils.data import DataLoader, TensorDataset
from plait.vision import models


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.Linear(4, 3)

    def forward(self, x: plait.Tensor) -> plait.Tensor:
        return F.relu(2 * x[:, :4] @ self.layer.weight.T + 1).softmax(dim=-1).view(-1, 3)


model = Net().to("cpu").eval()
x = plait.randn(8, 4, dtype=plait.float32)
optimizer = plait.optim.AdamW(model.parameters(), lr=1e-3)
with plait.no_grad():
    values, indices = x.max(1)
for inputs, labels in DataLoader(TensorDataset(x, indices), batch_size=2):
    F.cross_entropy(model(inputs), labels).backward()
    optimizer.step()
plait.save(models.resnet18().state_dict(), "weights")

reveal_type(model)  # Net
reveal_type(plait.cat([x, values]).sum(0).exp())  # Tensor
reveal_type(x.shape[0])  # int
x.resahpe(2, 16)  # "reshape"
plait.zeros(3, dtype="float32")  # error
nn.Linear(4, "three")  # expected "int"
F.dropout(x, probability=0.1)  # Unexpected keyword
"""


def test_sound_code_passes_and_mistakes_are_found(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    said = {}
    for number, text in re.findall(r"^program.py:(\d+): (.*)", done.stdout, re.M):
        said.setdefault(int(number), text)
    lines = enumerate(PROGRAM.splitlines(), 1)
    expected = {number: line.partition("  # ")[2] for number, line in lines if "  # " in line}
    assert said.keys() == expected.keys(), done.stdout + done.stderr
    assert all(expected[number] in said[number] for number in said), done.stdout
