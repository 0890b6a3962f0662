"""Records the public Python and C++ API in tests/data, and refuses to drop any of it.

An API is a set of facts about each name. A compatible change only adds facts.
"""

import ast
import importlib
import inspect
import json
import pkgutil
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import plait

ROOT = Path(__file__).resolve().parents[1]
Facts = Iterator[tuple[str, str]]
Api = dict[str, set[str]]


def python_modules() -> Iterator[Any]:
    yield plait
    for module in pkgutil.walk_packages(plait.__path__, "plait."):
        if "._" not in module.name:
            yield importlib.import_module(module.name)


def is_ours(value: object) -> bool:
    home = getattr(value, "__module__", None) or type(value).__module__
    return home.partition(".")[0] == "plait"


def python_names() -> Iterator[tuple[str, Any]]:
    """Every public name with its value. Members stand under their class's shortest name."""
    classes: dict[type, str] = {}
    for module in sorted(python_modules(), key=lambda m: (m.__name__.count("."), m.__name__)):
        for name in getattr(module, "__all__", None) or dir(module):
            if name.startswith("_") or inspect.ismodule(value := getattr(module, name)):
                continue
            home = getattr(value, "__module__", None) or ""
            # What a file merely imports from another public one is not its to offer.
            is_offered = hasattr(module, "__path__") or home == module.__name__
            if hasattr(module, "__all__") or (is_offered and is_ours(value)):
                yield f"{module.__name__}.{name}", value
                if inspect.isclass(value) and is_ours(value):
                    classes.setdefault(value, f"{module.__name__}.{name}")
    for kind, prefix in classes.items():
        inherited = {
            base for parent in kind.__mro__[1:] if parent in classes for base in parent.__mro__
        }
        for base in filter(is_ours, kind.__mro__):
            for name, value in vars(base).items() if base not in inherited else ():
                is_protocol = name.endswith("__") and callable(value) and name != "__new__"
                if is_protocol or not name.startswith("_"):
                    yield f"{prefix}.{name}", getattr(kind, name, value)


def parameters(function: Any) -> Iterator[list[tuple[str, str, str | None]]]:
    """For each overload, each parameter's position or "*", name and default."""
    for text, _, defaults in getattr(function, "__nb_signature__", ()):
        text = re.sub(r"\\=?(\d+)", r"_\1", re.sub(r" -> .*", "", text[text.index("def ") :]))
        arguments = ast.parse(text + ": ...").body[0].args  # type: ignore[attr-defined]
        positional = arguments.posonlyargs + arguments.args
        given = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
        listed = [
            (str(i), a.arg, d) for i, (a, d) in enumerate(zip(positional, given, strict=True))
        ]
        listed += [
            ("*", a.arg, d)
            for a, d in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        ]
        values = {f"_{i}": shown(value) for i, value in enumerate(defaults or ())}
        yield [
            (at, name, d and values.get(ast.unparse(d), ast.unparse(d))) for at, name, d in listed
        ]
    if inspect.isfunction(function) or inspect.ismethod(function):
        yield [
            (
                str(i) if p.kind <= p.POSITIONAL_OR_KEYWORD else "*",
                p.name,
                None if p.default is p.empty and "VAR" not in p.kind.name else shown(p.default),
            )
            for i, p in enumerate(inspect.signature(function).parameters.values())
        ]


def shown(default: object) -> str:
    is_plain = isinstance(default, bool | int | float | str | None) or default == ()
    return repr(default) if is_plain else "..."


def python_facts() -> Facts:
    seen: dict[int, tuple[str, Any]] = {}
    for name, value in python_names():
        yield name, "exists"
        if seen.setdefault(id(value), (name, value))[0] != name:
            continue
        for listed in parameters(value):
            yield name, f"({', '.join(key for _, key, default in listed if default is None)})"
            for at, key, default in listed:
                if default is not None:
                    yield name, f"{at}:{key}={default}"
        for keyword in plait._C._added_keywords(value):
            yield name, f"*:{keyword}"


def declared(node: dict[str, Any], scope: str) -> Facts:
    """The facts of a declaration in clang's dump. A function has one for each argument count."""
    kind, children = node["kind"], node.get("inner", [])
    name = f"{scope}::{node.get('name', '')}".strip(":")
    is_internal = "plait's own use" in json.dumps(
        [c for c in children if c.get("kind") == "FullComment"]
    )
    if node.get("isImplicit") or is_internal or re.search(r"::(detail|SmallVector)\b", name):
        return
    if kind in ("FunctionTemplateDecl", "ClassTemplateDecl"):
        patterns = (c for c in children if c["kind"].startswith(("Function", "CXX")))
        yield from declared(next(patterns), scope)
    elif kind in ("NamespaceDecl", "CXXRecordDecl", "EnumDecl"):
        is_public = node.get("tagUsed") != "class"
        for child in children:
            is_public = child.get("access", "public" if is_public else "") == "public"
            if is_public:
                yield from declared(child, name)
    elif kind in ("FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXConversionDecl"):
        given = [child for child in children if child["kind"] == "ParmVarDecl"]
        types = [child["type"]["qualType"].replace("plait::", "") for child in given]
        result = node["type"]["qualType"].partition("(")[0].replace("plait::", "")
        for count in range(sum("init" not in child for child in given), len(given) + 1):
            yield name, f"{result}({', '.join(types[:count])})"
    elif kind in ("FieldDecl", "VarDecl", "TypeAliasDecl", "EnumConstantDecl"):
        yield name, node["type"]["qualType"].replace("plait::", "")


def cpp_facts() -> Facts:
    source = "".join(f'#include "{path}"\n' for path in sorted(ROOT.glob("include/**/*.h")))
    command = ["clang++", "-std=c++20", f"-I{ROOT}/include", "-fsyntax-only", "-xc++", "-"]
    command += ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=plait"]
    dump = subprocess.check_output(command, input=source, text=True)
    for node in json.loads("[" + dump.replace("}\n{", "},{") + "]"):
        if node["kind"] == "NamespaceDecl":
            yield from declared(node, "")


LANGUAGES: dict[str, Callable[[], Facts]] = {"python": python_facts, "cpp": cpp_facts}


def record_of(language: str) -> Path:
    return ROOT / f"tests/data/api_{language}.txt"


def recorded(language: str) -> Api:
    rows = (line.split(" | ") for line in record_of(language).read_text().splitlines())
    return {name: {"exists", *facts} for name, *facts in rows}


def present(language: str) -> Api:
    api: Api = defaultdict(lambda: {"exists"})
    for name, fact in LANGUAGES[language]():
        api[name].add(fact)
    return api


def lacking(api: Api, other: Api) -> list[str]:
    """What `other` has and `api` has not."""
    return sorted(
        f"{name}: {fact}" for name in other for fact in other[name] - api.get(name, set())
    )


def update(language: str) -> None:
    api = present(language)
    if lost := lacking(api, recorded(language)):
        sys.exit("\n".join(["Programs may rely on these:", *lost]))
    lines = (" | ".join([name, *sorted(api[name] - {"exists"})]) for name in sorted(api))
    record_of(language).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    for each in LANGUAGES:
        update(each)
