"""Prints what building and running plait need, and the named dependency groups, one a line.

Debian 12's pip is too old to read dependency groups itself.
"""

import sys
import tomllib
from pathlib import Path

config = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
requirements = config["build-system"]["requires"] + config["project"]["dependencies"]
for group in sys.argv[1:]:
    requirements += config["dependency-groups"][group]
print(*dict.fromkeys(requirements), sep="\n")
