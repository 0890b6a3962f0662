"""Checks that no modules of python/plait depend on each other in a circle.

Imports inside functions and under TYPE_CHECKING count too. A package only gathers names, so a use
of `plait.nn.Linear` or `plait.save` counts as an import of the file that defines it.
"""

import ast
import graphlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path


def names_used(tree: ast.Module) -> Iterator[str]:
    """In full: what the file imports, and the attributes that it reads of that."""
    imported: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                yield prefix + alias.name
                bound = alias.name if alias.asname else alias.name.partition(".")[0]
                imported[alias.asname or bound] = prefix + bound
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node).partition(".")
            if first in imported:
                yield f"{imported[first]}.{rest}"


def defines(tree: ast.Module, name: str) -> bool:
    for node in tree.body:
        match node:
            case (
                ast.FunctionDef(name=defined)
                | ast.ClassDef(name=defined)
                | ast.Assign(targets=[ast.Name(id=defined)])
                | ast.AnnAssign(target=ast.Name(id=defined))
            ) if defined == name:
                return True
    return False


class Sources:
    """The Python files of a package, by their modules' names."""

    def __init__(self, folder: Path) -> None:
        self.trees: dict[str, ast.Module] = {}
        self.packages: set[str] = set()
        for path in sorted(folder.rglob("*.py")):
            package = ".".join(path.parent.relative_to(folder.parent).parts)
            tree = ast.parse(path.read_text(encoding="utf-8"), path)
            for node in ast.walk(tree):
                if isinstance(node, ast.ImportFrom):
                    relative = "." * node.level + (node.module or "")
                    node.module = importlib.util.resolve_name(relative, package)
            self.trees[f"{package}.{path.stem}".removesuffix(".__init__")] = tree
            self.packages.add(package)

    def home(self, name: str, asking: tuple[str, ...] = ()) -> str | None:
        """The file that a full name comes from, if it is one of these."""
        module, *rest = name.split(".")
        while rest and f"{module}.{rest[0]}" in self.trees:
            module += f".{rest.pop(0)}"
        if module not in self.packages:
            return module if module in self.trees else None
        if not rest or module in asking:
            return None
        if defines(self.trees[module], rest[0]):
            return module
        for node in self.trees[module].body:
            if not isinstance(node, ast.ImportFrom):
                continue
            for alias in node.names:
                is_star = alias.name == "*"
                if is_star or (alias.asname or alias.name) == rest[0]:
                    original = [str(node.module), rest[0] if is_star else alias.name, *rest[1:]]
                    found = self.home(".".join(original), (*asking, module))
                    if found and (not is_star or defines(self.trees[found], rest[0])):
                        return found
        return None

    def imports(self, module: str) -> list[str]:
        homes = map(self.home, set(names_used(self.trees[module])))
        return sorted({home for home in homes if home and home != module})


def find_cycle(folder: Path) -> list[str]:
    """Modules of which each imports the next, with the first again at the end; or none."""
    sources = Sources(folder)
    try:
        graphlib.TopologicalSorter(
            {name: sources.imports(name) for name in sources.trees}
        ).prepare()
    except graphlib.CycleError as error:
        return list(reversed(error.args[1]))
    return []


if __name__ == "__main__":
    if cycle := find_cycle(Path(__file__).resolve().parents[1] / "python/plait"):
        sys.exit("Each of these modules imports the next:\n  " + "\n  ".join(cycle))
