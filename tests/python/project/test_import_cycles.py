"""The check of `./dev lint` that no modules depend on each other in a circle."""

import pytest

from import_cycles import find_cycle


def cycle_with(tmp_path, source):
    files = {
        "__init__": "from top.high import f as g\nfrom top.high import *\nfrom top.other import h",
        "high": "from top.inner import low\ndef f(): ...",
        "other": "def h(): ...",
        "inner/__init__": "from top.inner import low",
        "inner/low": source,
    }
    (tmp_path / "top/inner").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / f"top/{name}.py").write_text(text)
    return find_cycle(tmp_path / "top")


@pytest.mark.parametrize(
    "source",
    [
        "import top.high",
        "from top import high",
        "from top.high import f",
        "from ..high import f",
        "def later():\n    from top.high import f",
        "if TYPE_CHECKING:\n    from top.high import f",
        "from top import g",
        "from top import f",
        "import top\ndef later():\n    top.g()",
        "import top as t\nt.high.f()",
    ],
)
def test_a_cycle_is_found(tmp_path, source):
    assert set(cycle_with(tmp_path, source)) == {"top.high", "top.inner.low"}


@pytest.mark.parametrize(
    "source", ["import os", "from top import h", "import top\ntop.h()", "from top import inner"]
)
def test_the_other_names_that_a_package_gathers_make_no_cycle(tmp_path, source):
    assert not cycle_with(tmp_path, source)
