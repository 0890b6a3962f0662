"""Lists the public Python names with their parameters, and says which of them are promised."""

import ast
import functools
import importlib
import inspect
import pkgutil
from collections import defaultdict
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import plait

#: A parameter's position, or "*" if it has none; its name; and its default, if it has one.
Parameter = tuple[str, str, str | None]
#: The methods that a manual shows without naming them.
PROTOCOLS = ("__call__", "__enter__", "__exit__", "__getitem__", "__init__", "__iter__", "__len__")


def modules() -> Iterator[Any]:
    yield plait
    for module in pkgutil.walk_packages(plait.__path__, "plait."):
        if "._" not in module.name:
            yield importlib.import_module(module.name)


def is_ours(value: object) -> bool:
    home = getattr(value, "__module__", None) or type(value).__module__
    return home.partition(".")[0] == "plait"


def names(with_inherited: bool = False) -> Iterator[tuple[str, Any]]:
    """Every public name with its value. Members stand under their class's shortest name."""
    classes: dict[type, str] = {}
    for module in sorted(modules(), key=lambda m: (m.__name__.count("."), m.__name__)):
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
            for name, value in (
                vars(base).items() if with_inherited or base not in inherited else ()
            ):
                is_protocol = name.endswith("__") and callable(value) and name != "__new__"
                if is_protocol or not name.startswith("_"):
                    yield f"{prefix}.{name}", getattr(kind, name, value)


@functools.cache
def stubs() -> dict[Any, list[ast.FunctionDef]]:
    """The overloads of the extensions' functions."""
    found = defaultdict(list)

    def read(owner: object, body: list[ast.stmt]) -> None:
        for node in body:
            if isinstance(node, ast.ClassDef):
                read(getattr(owner, node.name, None), node.body)
            elif isinstance(node, ast.FunctionDef):
                value = getattr(owner, node.name, None)
                if callable(value):
                    found[value].append(node)

    for name in ("plait._C", "plait._vision"):
        module = importlib.import_module(name)
        stub = Path(plait.__file__).with_name(f"{name.removeprefix('plait.')}.pyi")
        read(module, ast.parse(stub.read_text(encoding="utf-8")).body)
    return dict(found)


def overloads(value: object) -> list[ast.FunctionDef]:
    """Empty, unless the value is a function of an extension."""
    return stubs().get(value, []) if callable(value) and isinstance(value, Hashable) else []


def shown(default: object) -> str:
    is_plain = isinstance(default, bool | int | float | str | None) or default == ()
    return repr(default) if is_plain else "..."


def stub_parameters(arguments: ast.arguments) -> Iterator[Parameter]:
    def text(default: ast.expr | None) -> str | None:
        try:
            return None if default is None else shown(ast.literal_eval(default))
        except ValueError:
            return "..."

    positional = ["_"] * len(arguments.posonlyargs) + [a.arg for a in arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    for i, (name, default) in enumerate(zip(positional, defaults, strict=True)):
        yield str(i), name, text(default)
    for keyword, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
        yield "*", keyword.arg, text(default)
    for stars, rest in (("*", arguments.vararg), ("**", arguments.kwarg)):
        if rest:
            yield "*", stars, "..."


def signature_parameters(function: Any) -> Iterator[Parameter]:
    for i, p in enumerate(inspect.signature(function).parameters.values()):
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            yield "*", "*" if p.kind == p.VAR_POSITIONAL else "**", "..."
        else:
            at = "*" if p.kind == p.KEYWORD_ONLY else str(i)
            name = "_" if p.kind == p.POSITIONAL_ONLY else p.name
            yield at, name, None if p.default is p.empty else shown(p.default)


def parameters(function: Any) -> list[list[Parameter]]:
    """Those of each overload. A name that no call can use is left out, as `_`, `*` or `**`."""
    if inspect.isfunction(inspect.unwrap(function)) or inspect.ismethod(function):
        return [list(signature_parameters(function))]
    return [list(stub_parameters(stub.args)) for stub in overloads(function)]


def facts(value: Any) -> Iterator[str]:
    """The required parameters of each overload, and every optional one with its place."""
    for listed in parameters(value):
        required = [name for _, name, default in listed if default is None]
        # Whether `self` may be passed by name is of no interest.
        yield f"({', '.join('_' if name in ('self', 'cls') else name for name in required)})"
        yield from (f"{at}:{name}={default}" for at, name, default in listed if default is not None)


def everything() -> dict[str, set[str]]:
    return {name: set(facts(value)) for name, value in names(with_inherited=True)}


def is_pytorchs(name: str) -> bool:
    """Whether PyTorch, or torchvision, defines this name in the same place. OpenCL follows CUDA."""
    twin = name.replace("plait.vision", "torchvision").replace("plait.opencl", "plait.cuda")
    try:
        pkgutil.resolve_name(twin.replace("plait", "torch", 1))
    except (AttributeError, ImportError):
        return False
    return True


def promised(words: set[str]) -> dict[str, set[str]]:
    """What PyTorch defines, and what the manual, whose code has these words, shows."""
    api: dict[str, set[str]] = {}
    values = dict(names())
    promised_as: dict[int, list[str]] = defaultdict(list)
    for name, value in values.items():
        owner, _, last = name.rpartition(".")
        is_first = not promised_as[id(value)]
        if inspect.isclass(values.get(owner)):
            owners = promised_as[id(values[owner])]
            is_shown = last in words or last in PROTOCOLS
            is_promised = any(is_shown or is_pytorchs(f"{each}.{last}") for each in owners)
        else:
            # A further path to something, through the file that defines it, may change.
            is_shown = last in words and (is_first or owner.rpartition(".")[2] in words)
            is_promised = is_shown or is_pytorchs(name)
        if is_promised:
            promised_as[id(value)].append(name)
            api[name] = set(facts(value)) if is_first else set()
    return api
