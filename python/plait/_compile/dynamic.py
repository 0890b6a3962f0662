"""Reads `dynamic_shapes`, which is nested as the arguments are."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from plait._compile import structure
from plait._compile.structure import Spec
from plait.export import Dim

# The fields of a C++ DynamicDim.
DynamicDim = tuple[int, int, str, int, int | None, int, int]


def _wrong(path: str, expected: str, given: object) -> ValueError:
    where = f" for '{path}'" if path else ""
    return ValueError(f"trace: expected dynamic_shapes{where} to be {expected}, but got {given!r}")


def _by_label(given: Any, labels: list[Any], path: str) -> Mapping[Any, Any]:
    if isinstance(given, Mapping) and given.keys() <= set(labels):
        return given
    if isinstance(given, tuple | list) and len(given) == len(labels):
        return dict(zip(labels, given, strict=True))
    raise _wrong(path, f"a dict with keys among {labels}, or a tuple of {len(labels)}", given)


def _for_tensors(spec: Spec, given: Any, path: str) -> Iterator[tuple[str, Any]]:
    if given is None:
        return
    if spec[0] == structure.TENSOR:
        yield path, given
    elif spec[0] < structure.SEQUENCE:
        raise _wrong(path, "None, as it is no tensor", given)
    else:
        labels = structure.labels(spec)
        items = dict(zip(labels, spec[-1], strict=True))
        for label, item in _by_label(given, labels, path).items():
            yield from _for_tensors(items[label], item, f"{path}.{label}" if path else str(label))


def dynamic_dims(
    given: Any, arguments: Spec, shapes: dict[str, tuple[int, ...]]
) -> Iterator[DynamicDim]:
    """`arguments` are a dict by the parameters' names, and `shapes` those of its tensors."""
    for path, entry in _for_tensors(arguments, given, ""):
        shape = shapes[path]
        places = [*range(len(shape)), *range(-len(shape), 0)]
        is_by_key = isinstance(entry, Mapping)
        for place, dim in _by_label(
            entry, places[: None if is_by_key else len(shape)], path
        ).items():
            if dim is None or dim is Dim.STATIC or (type(dim) is int and dim == shape[place]):
                continue
            own = f"{path}_{place % len(shape)}" if dim is Dim.DYNAMIC else dim
            found = Dim(own) if isinstance(own, str) else own
            if not isinstance(found, Dim):
                raise _wrong(path, f"a Dim, a name, None or {shape[place]} at {place}", dim)
            bounds = found._min, found._max, found._scale, found._shift
            yield list(shapes).index(path), place, found._name, *bounds
