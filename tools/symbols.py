"""Checks that calls point as includes do, by the symbols in the library's object files.

A header of one layer can declare a function that a higher one defines, which `includes.py` cannot
see. Run this after a build: `python tools/symbols.py build`.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from includes import MAY_INCLUDE, ROOT, layer_of

#: These use the methods of Tensor that autograd defines, such as `requires_grad`.
EXEMPT = ("ops", "io")


def read_symbols(build: Path) -> dict[str, list[tuple[str, str]]]:
    """For each source that has been built, as it is included: nm's kind and name of each symbol."""
    sources = {}
    for folder in build.glob("CMakeFiles/*.dir/src"):
        for path in folder.rglob("*.cpp.o"):
            source = path.relative_to(folder).with_suffix("")
            if (ROOT / "src" / source).exists():
                sources[str(path)] = str(source)
    if not sources:
        sys.exit(f"expected object files in {build}")
    command = ["nm", "--print-file-name", "--extern-only", "--demangle", *sources]
    symbols: dict[str, list[tuple[str, str]]] = {source: [] for source in sources.values()}
    for line in subprocess.check_output(command, text=True).splitlines():
        stem, _, entry = line.partition(".cpp.o:")
        if entry:
            kind, name = entry.lstrip("0123456789abcdef").split(maxsplit=1)
            symbols[sources[f"{stem}.cpp.o"]].append((kind, name))
    return symbols


def upward_calls(symbols: Mapping[str, Iterable[tuple[str, str]]]) -> Iterator[tuple[str, str]]:
    """Each source that uses a symbol of a layer that it may not include, with a message."""
    # Inline functions and templates are weak, and belong to no one file.
    homes = {
        name: source for source, own in symbols.items() for kind, name in own if kind in "TDBR"
    }
    for source, own in sorted(symbols.items()):
        layer = layer_of(source)
        for kind, name in own:
            other = layer_of(homes[name]) if kind == "U" and name in homes else layer
            if other not in {layer, *MAY_INCLUDE[layer]}:
                yield source, f"{source}: {layer} may not use {name}, which is of {other}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--all", action="store_true", help="report on every layer")
    options = parser.parse_args()
    found = [
        message
        for source, message in upward_calls(read_symbols(options.build))
        if options.all or layer_of(source) not in EXEMPT
    ]
    sys.exit("\n".join(found) or None)
