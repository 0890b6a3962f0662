"""Reads the rows of the public headers, and the declarations that they refer to."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

HOMES = ("functional", "special", "linalg", "fft", "windows")
OUT_FORMS = ("out", "exact_out", "deciding_out")
FORMS = ("function", "method", "internal", "in_place", "in_place_function", *HOMES, *OUT_FORMS)
CLAUSES = ("alias", "via", "autocast", "kernel", "traits")

_STRING = r'"(?:[^"\\]|\\.)*"'
_DECLARATION = re.compile(r"\s*(?:inline )?([\w:<>,& ]+?)\s(\w+)\(")


class RowError(Exception):
    """A row that cannot be followed. Its message says where that is."""


@dataclass(frozen=True)
class Variable:
    """A C++ parameter, or a field of a struct."""

    type: str
    name: str
    default: str | None

    @property
    def value_type(self) -> str:
        return self.type.removeprefix("const ").removesuffix("&")

    @staticmethod
    def parse(text: str) -> Variable:
        found = re.fullmatch(r"(.+?)\s+(\w+)(?:\s*=\s*(.+)|(\{\}))?", " ".join(text.split()))
        if not found:
            raise ValueError(f"expected a type and a name, but got `{text}`")
        return Variable(found[1], found[2], found[3] or found[4])


@dataclass
class Row:
    """One PLAIT_OP, with the comment above it and the function that is declared beneath."""

    header: str
    line: int
    doc: str
    result: str
    name: str
    parameters: list[Variable]
    #: Whether the header also declares `name_`.
    has_in_place: bool
    forms: set[str] = field(default_factory=set)
    signature: str | None = None
    clauses: dict[str, list[str]] = field(default_factory=dict)
    values: dict[str, str] = field(default_factory=dict)

    def error(self, message: str) -> RowError:
        return RowError(f"include/{self.header}:{self.line}: {self.name}: {message}")

    def read(self, item: str) -> None:
        if item.startswith('"'):
            self.signature = "".join(part[1:-1] for part in re.findall(_STRING, item))
        elif found := re.fullmatch(r"(\w+) = (.+)", item):
            self.values[found[1]] = found[2]
        elif (found := re.fullmatch(r"(\w+)\((.*)\)", item)) and found[1] in CLAUSES:
            self.clauses[found[1]] = split(found[2])
        elif item in FORMS:
            self.forms.add(item)
        else:
            known = ", ".join([*FORMS, *(f"{clause}(...)" for clause in CLAUSES)])
            raise self.error(f"expected a signature or one of {known}, but got `{item}`")


@dataclass
class Choices:
    """The strings that stand for an enum's values in Python."""

    enumerators: dict[str, str]
    error: str = "ValueError"


def depths(text: str, start: int = 0) -> Iterator[tuple[re.Match[str], int]]:
    """Each bracket and comma outside strings, with how many brackets are open after it."""
    depth = 0
    for token in re.compile(rf"{_STRING}|[()\[\]{{}},]|(?<=\w)<|(?<=[\w>])>").finditer(text, start):
        depth += (token[0] in "([{<") - (token[0] in ")]}>")
        yield token, depth


def split(text: str) -> list[str]:
    """At the commas outside brackets."""
    cuts = [token.start() for token, depth in depths(text) if token[0] == "," and depth == 0]
    bounds = zip([-1, *cuts], [*cuts, len(text)], strict=True)
    return [item for a, b in bounds if (item := " ".join(text[a + 1 : b].split()))]


def enclosed(text: str, start: int) -> tuple[list[str], int]:
    """The items between the bracket at `start` and its partner, and the place after that."""
    end = next((token.end() for token, depth in depths(text, start) if depth == 0), None)
    if end is None:
        raise ValueError("a bracket is never closed")
    return split(text[start + 1 : end - 1]), end


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def doc_above(text: str, place: int) -> str:
    """The last doc comment before `place` that no blank line parts from it."""
    paragraph = text[:place].rpartition("\n\n")[2]
    comments = re.findall(r"(?:^///.*\n)+", paragraph, re.MULTILINE) or [""]
    parts = re.split(r"^///\n", comments[-1], flags=re.MULTILINE)
    return "\n\n".join(" ".join(part.replace("///", "").split()) for part in parts)


class Schema:
    """All rows in the order of their headers, and the structs and enums that they may use."""

    def __init__(self, headers: list[Path], *supporting: Path) -> None:
        self.rows: list[Row] = []
        #: The structs whose names end in Options.
        self.options: dict[str, list[Variable]] = {}
        self.choices: dict[str, Choices] = {}
        for path in [*supporting, *headers]:
            text = path.read_text(encoding="utf-8")
            self._read_types(re.sub(r"//.*", "", text))
            for marker in re.finditer(r"^PLAIT_OP(?=\()", text, re.MULTILINE):
                self.rows.append(self._read_row(f"plait/ops/{path.name}", text, marker.end()))

    def _read_types(self, code: str) -> None:
        for name, body in re.findall(r"^struct (\w+Options) \{(.*?)^\};", code, re.M | re.S):
            self.options[name] = [Variable.parse(each) for each in body.split(";")[:-1]]
        for name, body in re.findall(r"^enum class (\w+)[^{]*\{(.*?)\};", code, re.M | re.S):
            self.choices[name] = Choices({snake_case(each): each for each in split(body)})
        for marker in re.finditer(r"^PLAIT_CHOICES(?=\()", code, re.MULTILINE):
            name, error, *spelled = enclosed(code, marker.end())[0]
            pairs = [each.split(" = ") for each in spelled]
            enumerators = {string.strip('"'): enumerator for enumerator, string in pairs}
            self.choices[name] = Choices(enumerators or self.choices[name].enumerators, error)

    @staticmethod
    def _read_row(header: str, text: str, start: int) -> Row:
        line = text.count("\n", 0, start) + 1
        try:
            items, end = enclosed(text, start)
            while text.startswith("\nPLAIT_OP(", end):
                end = enclosed(text, text.index("(", end))[1]
        except ValueError as error:
            raise RowError(f"include/{header}:{line}: {error}") from None
        if not (declared := _DECLARATION.match(text, end)):
            raise RowError(f"include/{header}:{line}: expected a declaration beneath PLAIT_OP")
        result, name = declared.groups()
        try:
            parameters = [Variable.parse(each) for each in enclosed(text, declared.end() - 1)[0]]
        except ValueError as error:
            raise RowError(f"include/{header}:{line}: {name}: {error}") from None
        doc = doc_above(text, start)
        row = Row(header, line, doc, result, name, parameters, f"& {name}_(" in text)
        if not doc:
            raise row.error("expected a /// comment above PLAIT_OP, which is the docstring")
        for item in items:
            row.read(item)
        return row


def includes(rows: list[Row]) -> str:
    return "".join(f'#include "{header}"\n' for header in sorted({row.header for row in rows}))
