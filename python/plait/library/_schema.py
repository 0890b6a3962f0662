"""Reads an op's signature from PyTorch's notation, such as "(Tensor x, int dim=0) -> Tensor"."""

import ast
import re
from inspect import Parameter, Signature
from types import GenericAlias
from typing import Any

from plait import _C

_TYPES: dict[str, Any] = {
    "Tensor": _C.Tensor,
    "bool": bool,
    "int": int,
    "SymInt": int,
    "float": float,
    "Scalar": int | float | bool,
    "str": str,
    "ScalarType": _C.dtype,
    "Device": _C.device,
}
# A type, its mark of aliasing, its suffixes for lists and None, and then a name and a default.
_ITEM = re.compile(r"(\w+)(?:\([^()]*\))?((?:\?|\[\d*\])*)(?:\s+(\w+)(?:\s*=\s*(.+))?)?")
_COMMA_OUTSIDE_LISTS = re.compile(r",(?![^\[\]]*\])")


def _items(text: str) -> list[str]:
    return [item.strip() for item in _COMMA_OUTSIDE_LISTS.split(text) if item.strip()]


def _parse(item: str) -> tuple[Any, str, Any]:
    """Its annotation, name and default."""
    found = _ITEM.fullmatch(item)
    if found is None or found[1] not in _TYPES:
        raise ValueError(f"{item!r} has none of the types {', '.join(_TYPES)}")
    annotation = _TYPES[found[1]]
    for suffix in re.findall(r"[?\[]", found[2]):
        annotation = annotation | None if suffix == "?" else GenericAlias(list, annotation)
    return annotation, found[3] or "", ast.literal_eval(found[4]) if found[4] else Parameter.empty


def signature_of(name: str, schema: str) -> Signature:
    try:
        found = re.fullmatch(r"\s*\((.*)\)\s*->\s*(?:\((.*)\)|(\S.*?))\s*", schema, re.DOTALL)
        if found is None:
            raise ValueError("it is not of the form '(arguments) -> results'")
        parameters, kind = [], Parameter.POSITIONAL_OR_KEYWORD
        for item in _items(found[1]):
            if item == "*":
                kind = Parameter.KEYWORD_ONLY  # type: ignore[assignment]
                continue
            annotation, key, default = _parse(item)
            parameters.append(Parameter(key, kind, default=default, annotation=annotation))
        results: Any = tuple(_parse(item)[0] for item in _items(found[2] or found[3] or ""))
        result = tuple[results] if len(results) > 1 else next(iter(results), None)
        return Signature(parameters, return_annotation=result)
    except (ValueError, SyntaxError, IndexError) as error:
        raise ValueError(f"{name}: cannot read the schema {schema!r}: {error}") from None
