"""Where PyTorch keeps its names. tools/compat_layout.py writes and describes the file."""

import json
from pathlib import Path

_PARTS = json.loads(Path(__file__).with_suffix(".json").read_bytes())

MOVED: dict[str, dict[str, str]] = _PARTS["moved"]
HOMES: dict[str, str] = _PARTS["homes"]
LACKING: dict[str, str] = _PARTS["lacking"]
OPS: dict[str, str] = _PARTS["ops"]
