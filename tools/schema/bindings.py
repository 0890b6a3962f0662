"""The calls of `Binder::op` that give each row to Python."""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from schema.rows import HOMES, OUT_FORMS, Row, Schema, Variable, enclosed, includes

#: The rows are shared out over this many files, so that an edit compiles only a part of them.
FILES = 4

#: Adapters and casters that only one header's rows need.
OWN_ADAPTERS = {"plait/ops/linalg.h": "ops/linalg_adapters.h"}

#: PyTorch's customary parameters: their C++ type, and what runs before the op. The functions are
#: in python/bindings/ops/conventions.h.
CONVENTIONS = {
    "inplace": ("Truth", ""),
    "return_indices": ("Truth", ""),
    "sym": ("Truth", ""),
    "size_average": ("std::optional<Truth>", ""),
    "reduce": ("std::optional<Truth>", "reduction = reduction_of(size_average, reduce, reduction)"),
    "unbiased": ("std::optional<bool>", "correction = correction_of({op}, unbiased, correction)"),
}
LITERALS = {"true": "True", "false": "False", "{}": "None", "std::nullopt": "None"}


class Parameter(NamedTuple):
    """Of Python's signature."""

    name: str
    annotation: str | None
    may_be_none: bool


def spread(schema: Schema, variables: list[Variable], owner: str = "") -> Iterator[Variable]:
    """With the fields of options in place of those, under names like `options.stride`."""
    for each in variables:
        if each.value_type in schema.options:
            yield from spread(schema, schema.options[each.value_type], f"{owner}{each.name}.")
        else:
            yield Variable(each.type, owner + each.name, each.default)


def bare(slot: Variable) -> str:
    return slot.name.rpartition(".")[2]


def python_default(schema: Schema, row: Row, slot: Variable) -> str:
    text = slot.default or ""
    if choices := schema.choices.get(slot.value_type):
        return next(repr(s) for s, name in choices.enumerators.items() if text.endswith(f":{name}"))
    if text in LITERALS:
        return LITERALS[text]
    if re.fullmatch(r"\{[-\d, ]+\}", text):
        return repr(tuple(int(size) for size in text[1:-1].split(",")))
    if re.fullmatch(r"-?\d[\d.]*(e-?\d+)?", text):
        return repr(float(text)) if slot.value_type == "double" else text
    raise row.error(f"cannot spell the default of {slot.name} in Python; give the row a signature")


def signature_of(schema: Schema, row: Row) -> str:
    """The row's own, or else the one that its declaration gives."""
    if row.signature:
        return row.signature
    keywords = {
        "Generator": "generator=None",
        "MemoryFormat": "memory_format=None",
        "TensorOptions": "**options",
    }
    slots = list(spread(schema, row.parameters))
    items = [
        f"{bare(slot)}={python_default(schema, row, slot)}" if slot.default else bare(slot)
        for slot in slots
        if slot.value_type not in keywords
    ]
    last = [text for type, text in keywords.items() if any(x.value_type == type for x in slots)]
    return f"{row.name}({', '.join([*items, '*', *last] if last else items)})"


def parameters_of(signature: str) -> Iterator[Parameter]:
    for item in enclosed(signature, signature.index("("))[0]:
        found = re.fullmatch(r"\**(\w+)(\??)(?:: ([^=]+))?(?:=(.+))?", item)
        if found and item != "out=None":
            yield Parameter(found[1], found[3], found[2] == "?" or found[4] == "None")


class Call:
    """A lambda that takes the parameters of Python's signature, and calls the C++ function."""

    def __init__(self, schema: Schema, row: Row, signature: str) -> None:
        self.schema, self.row = schema, row
        self.op = json.dumps(signature.partition("(")[0])
        self.declared: list[str] = []
        self.before: list[str] = []
        self.customary: set[str] = set()
        slots = list(spread(schema, row.parameters))
        parameters = list(parameters_of(signature))
        #: The expression for each C++ parameter or option that is given one.
        self.values = {x.name: row.values[bare(x)] for x in slots if bare(x) in row.values}
        if len(self.values) != len(row.values):
            raise row.error(f"not all of {', '.join(row.values)} are among its parameters")
        named = {bare(slot): slot for slot in slots}
        taken = {*row.values, *(each.name for each in parameters)}
        left = (slot for slot in slots if bare(slot) not in taken)
        for parameter in parameters:
            if parameter.annotation:
                self.declared.append(
                    f"[[maybe_unused]] {self.own_type(parameter)} {parameter.name}"
                )
            elif parameter.name in CONVENTIONS and parameter.name not in named:
                self.follow_convention(parameter.name)
            elif slot := named.get(parameter.name) or next(left, None):
                self.connect(parameter, slot)
            else:
                raise row.error(f"has no parameter left for Python's `{parameter.name}`")

    @staticmethod
    def own_type(parameter: Parameter) -> str:
        type = str(parameter.annotation).removesuffix(" | None")
        return f"std::optional<{type}>" if parameter.may_be_none else type

    def follow_convention(self, name: str) -> None:
        type, statement = CONVENTIONS[name]
        self.customary.add(name)
        self.declared.append(f"{type} {name}")
        if statement:
            self.before.append(statement.format(op=self.op))

    def connect(self, parameter: Parameter, slot: Variable) -> None:
        name, choices = parameter.name, self.schema.choices.get(slot.value_type)
        type = "std::string_view" if choices else slot.value_type
        if not type.startswith("std::vector"):
            type = type.replace("double", "Real")
        # The casters of these take None themselves.
        takes_none = type.startswith("std::optional") or type in ("Tensor", "Generator")
        is_optional = parameter.may_be_none and not takes_none
        value = f"*{name}" if is_optional else name
        if choices:
            pairs = (f'{{"{s}", {slot.value_type}::{x}}}' for s, x in choices.enumerators.items())
            choose = f"choose<{slot.value_type}, {choices.error}>"
            value = f'{choose}({self.op}, "{name}", {value}, {{{", ".join(pairs)}}})'
        if is_optional:
            type = f"std::optional<{type}>"
            otherwise = "Dims()" if slot.value_type == "Dims" else self.default_of(slot)
            value = f"{name} ? {slot.value_type}({value}) : {otherwise}"
        is_small = re.fullmatch(r"(std::optional<)?(bool|int64_t|Real|std::string_view)>?", type)
        self.declared.append(f"{type} {name}" if is_small else f"const {type}& {name}")
        self.values[slot.name] = value

    def default_of(self, slot: Variable) -> str:
        if slot.default is None:
            raise self.row.error(f"Python's signature gives no value to `{bare(slot)}`")
        braced = slot.default.startswith("{")
        return slot.value_type + (slot.default if braced else f"({slot.default})")

    def invocation(self, name: str) -> str:
        arguments = [
            each.name
            if each.value_type in self.schema.options
            else self.values.get(each.name) or self.default_of(each)
            for each in self.row.parameters
        ]
        call = f"plait::{name}({', '.join(arguments)})"
        if name.endswith("_with_indices"):
            return f"to_pair({call})"
        is_tuple = self.row.result in ("std::vector<Tensor>", "Unique")
        return f"to_tuple({call})" if is_tuple else call

    def text(self, name: str) -> str:
        structs = [x for x in self.row.parameters if x.value_type in self.schema.options]
        lines = [*self.before, *(f"{each.value_type} {each.name}" for each in structs)]
        lines += [f"{slot} = {value}" for slot, value in self.values.items() if "." in slot]
        result = self.invocation(name)
        if "inplace" in self.customary:
            lines.append(f"if (inplace) return {self.invocation(f'{name}_')}")
        if "return_indices" in self.customary:
            pair = self.invocation(f"{name}_with_indices")
            result = f"AnyObject(return_indices ? nb::cast({pair}) : nb::cast({result}))"
        body = "".join(f"    {line};\n" for line in [*lines, f"return {result}"])
        return f"[]({', '.join(self.declared)}) {{\n{body}  }}"


def flags(forms: set[str]) -> str:
    names = {"in_place": "kInPlaceMethod"}
    return " | ".join(names.get(x, f"k{x.title().replace('_', '')}") for x in sorted(forms))


def statements(schema: Schema, row: Row) -> Iterator[str]:
    homes = [home for home in HOMES if home in row.forms]
    is_private = "function" not in row.forms and bool(homes or "internal" in row.forms)
    forms = row.forms - {*HOMES, "internal"} | ({"function"} if is_private else set())
    if is_private and forms - {"function", *OUT_FORMS}:
        raise row.error("a function outside `plait` needs a row apart from its methods")
    if not forms & {"function", "method"}:
        if forms:
            raise row.error("expected `function` or `method` beside its other forms")
        return
    signature = signature_of(schema, row)
    shown, _, rest = signature.partition("(")
    name = f"_{shown}" if is_private else shown

    def bind(forms: set[str], name: str, callable: str, doc: str) -> str:
        texts = json.dumps(f"{name}({rest}"), json.dumps(doc)
        return f"binder.op({flags(forms)}, {texts[0]}, {callable}, {texts[1]})"

    if adapter := row.clauses.get("via"):
        yield bind(forms, name, f'adapted("{shown}", {adapter[0]})', row.doc)
    else:
        call = Call(schema, row, signature)
        places = {"in_place": "method", "in_place_function": "function"}
        written = {form for form in places if form in forms and row.has_in_place}
        yield bind(forms - written, name, call.text(row.name), row.doc)
        if written:
            in_place = {places[form] for form in written}
            # What is written to is a tensor, even where the op also takes a number there.
            call.declared[0] = call.declared[0].replace("Operand", "Tensor")
            yield bind(in_place, f"{name}_", call.text(f"{row.name}_"), f"`{shown}` in place.")
    yield from (f'binder.show(Home::{home.title()}, "{name}")' for home in homes)
    yield from (f'binder.alias("{alias}", "{name}")' for alias in row.clauses.get("alias", []))


def source(head: str, functions: dict[str, list[str]]) -> str:
    bodies = {name: "".join(f"  {line};\n" for line in lines) for name, lines in functions.items()}
    text = "".join(f"void {name}(Binder& binder) {{\n{body}}}\n\n" for name, body in bodies.items())
    return f"{head}\nnamespace plait::python {{\n\n{text}}}\n"


def files(schema: Schema) -> dict[str, str]:
    def binder_of(row: Row) -> str:
        return f"bind_rows_of_{row.header.rpartition('/')[2].removesuffix('.h')}"

    found = {}
    for number in range(FILES):
        rows = [row for row in schema.rows if zlib.crc32(row.header.encode()) % FILES == number]
        functions: dict[str, list[str]] = {}
        for row in rows:
            functions.setdefault(binder_of(row), []).extend(statements(schema, row))
        head = f'#include "ops/adapters.h"\n#include "ops/conventions.h"\n{includes(rows)}'
        own = {OWN_ADAPTERS[row.header] for row in rows if row.header in OWN_ADAPTERS}
        head += "".join(f'#include "{header}"\n' for header in sorted(own))
        found[f"bindings/rows_{number}.cpp"] = source(head, functions)
    names = list(dict.fromkeys(map(binder_of, schema.rows)))
    declared = "".join(f"void {name}(Binder& binder);\n" for name in names)
    head = f"namespace plait::python {{\nstruct Binder;\n{declared}}}\n"
    found["bindings/rows.cpp"] = source(head, {"bind_rows": [f"{x}(binder)" for x in names]})
    return found
