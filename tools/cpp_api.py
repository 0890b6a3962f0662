"""Lists the declarations of the public headers, and says which of them are promised."""

import functools
import json
import re
import subprocess
from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, NamedTuple

INCLUDE = Path(__file__).resolve().parents[1] / "include"
FUNCTIONS = ("FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXConversionDecl")
VALUES = ("FieldDecl", "VarDecl", "EnumConstantDecl")
BASE = "base"
#: Where else Python may have what C++ has in each namespace.
PYTHON_SCOPES = {
    "plait": ("Tensor", "linalg", "nn.functional", "special", "vision.ops"),
    "plait.nn": ("utils",),
    "plait.vision": ("io", "transforms"),
}


class Declaration(NamedTuple):
    name: str
    kind: str
    type: str


def declared(node: dict[str, Any], scope: str) -> Iterator[Declaration]:
    """From a node of clang's dump. A function has one for each number of arguments."""
    kind, children = node["kind"], node.get("inner", [])
    last = re.sub(r"<\w.*>", "", node.get("name", ""))  # a template's constructor has arguments
    name = f"{scope}::{last}".strip(":")
    comments = json.dumps([child for child in children if child.get("kind") == "FullComment"])
    is_internal = "plait's own use" in comments or re.search(r"::(detail|SmallVector)\b", name)
    if node.get("isImplicit") or is_internal:
        return
    if kind in ("FunctionTemplateDecl", "ClassTemplateDecl"):
        patterns = (c for c in children if c["kind"].startswith(("Function", "CXX")))
        yield from declared(next(patterns), scope)
    elif kind in ("NamespaceDecl", "CXXRecordDecl", "EnumDecl"):
        for base in node.get("bases", []):
            if base["access"] == "public":
                yield Declaration(name, BASE, type_of(base))
        is_public = node.get("tagUsed") != "class"
        for child in children:
            is_public = child.get("access", "public" if is_public else "") == "public"
            if is_public:
                yield from declared(child, name)
    elif kind in FUNCTIONS:
        given = [child for child in children if child["kind"] == "ParmVarDecl"]
        types = [type_of(child) for child in given]
        result = type_of(node).partition("(")[0]
        for count in range(sum("init" not in child for child in given), len(given) + 1):
            yield Declaration(name, kind, f"{result}({', '.join(types[:count])})")
    elif kind in (*VALUES, "TypeAliasDecl"):
        yield Declaration(name, kind, type_of(node))


def type_of(node: dict[str, Any]) -> str:
    return str(node["type"]["qualType"]).replace("plait::", "")


def inherited(found: list[Declaration]) -> Iterator[Declaration]:
    """The data members of each class's bases in its namespace, so that one may move to a base."""
    for derived in (each for each in found if each.kind == BASE):
        base = f"{derived.name.rpartition('::')[0]}::{derived.type.rpartition('::')[2]}::"
        for member in found:
            if member.kind == "FieldDecl" and member.name.startswith(base):
                yield member._replace(name=f"{derived.name}::{member.name.removeprefix(base)}")


def through_aliases(found: list[Declaration]) -> Iterator[Declaration]:
    """Programs name `Conv2d`, and not the template behind it, so it gets that one's members."""
    for alias in (each for each in found if each.kind == "TypeAliasDecl"):
        scope, _, name = alias.name.rpartition("::")
        template = f"{scope}::{alias.type.partition('<')[0]}::"
        for member in (each for each in found if each.name.startswith(template)):
            is_constructor = member.kind == "CXXConstructorDecl"
            last = name if is_constructor else member.name.removeprefix(template)
            yield member._replace(name=f"{alias.name}::{last}")


@functools.cache
def declarations() -> list[Declaration]:
    source = "".join(f'#include "{path}"\n' for path in sorted(INCLUDE.rglob("*.h")))
    command = ["clang++", "-std=c++20", f"-I{INCLUDE}", "-fsyntax-only", "-xc++", "-"]
    command += ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=plait"]
    dump = subprocess.check_output(command, input=source, text=True)
    nodes = json.loads("[" + dump.replace("}\n{", "},{") + "]")
    found = [each for n in nodes if n["kind"] == "NamespaceDecl" for each in declared(n, "")]
    found = [each for each in (*found, *inherited(found)) if each.kind != BASE]
    return [*found, *through_aliases(found)]


def everything() -> dict[str, set[str]]:
    api: dict[str, set[str]] = defaultdict(set)
    for name, kind, type in declarations():
        api[name] |= set() if kind == "TypeAliasDecl" else {type}
    return dict(api)


def has_python_twin(name: str, python: Container[str]) -> bool:
    """Whether Python promises an op, or a layer or optimizer or a member of one, by this name."""
    *scope, last = name.removesuffix("_out").split("::")
    owner = ".".join(scope)
    if last == scope[-1]:  # a constructor
        return owner in python
    places = [owner, *(f"{owner}.{inner}" for inner in PYTHON_SCOPES.get(owner, ()))]
    return any(f"{place}.{last}" in python for place in places)


def promised(words: set[str], python: Container[str]) -> dict[str, set[str]]:
    """What code with these words shows or Python has too, and what is needed to call those."""

    def is_shown(name: str) -> bool:
        parts = name.split("::")
        return all(part in words or part.startswith("operator") for part in parts[1:])

    api = everything()
    names = {name for name in api if is_shown(name) or has_python_twin(name, python)}
    templates = {d.type.partition("<")[0] for d in declarations() if d.kind == "TypeAliasDecl"}
    basics = [
        each.name
        for each in declarations()
        if each.kind in (*VALUES, "CXXConstructorDecl") or each.name.endswith("operator()")
    ]
    # Structs of options hold enumerations and further structs.
    while True:
        types = {w for d in declarations() if d.name in names for w in re.findall(r"\w+", d.type)}
        types -= templates
        needed = {name for name in basics if name.split("::")[-2] in types}
        if needed <= names:
            return {name: api[name] for name in names}
        names |= needed
