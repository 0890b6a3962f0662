"""The attribute structs that `kernel(...)` asks for, which an op shares with its kernels."""

from schema.rows import Row, Schema, Variable

#: What a field can be, without a header that back ends may not include.
FIELD_TYPES = ("bool", "int64_t", "double", "Scalar", "Dims", "DimSet", "RandomStream")

HEADER = """\
#pragma once

#include "core/fields.h"
#include "core/kernel_type.h"

namespace plait {{

struct {struct} {{
  static constexpr std::string_view kName = "{name}";
{members}}};

}}  // namespace plait
"""


def field(row: Row, text: str) -> Variable:
    named = {parameter.name: parameter for parameter in row.parameters}
    if " " not in text.partition("=")[0].strip() and text not in named:
        raise row.error(f"expected a parameter, or a type and a name, in kernel(), but got {text}")
    found = named.get(text) or Variable.parse(text)
    if found.value_type not in (*FIELD_TYPES, "std::optional<int64_t>"):
        raise row.error(
            f"a kernel's field is one of {', '.join(FIELD_TYPES)} or an optional int64_t, "
            f"but {found.name} is {found.value_type}; write such a struct in src/ops/attributes"
        )
    return found


def header(row: Row) -> str:
    struct = f"{row.name.title().replace('_', '')}Attributes"
    fields = [field(row, text) for text in row.clauses["kernel"]]
    members = [f"{each.value_type} {each.name} = {each.default or '{}'};" for each in fields]
    if fields:
        members.append(f"PLAIT_FIELDS({struct}, {', '.join(each.name for each in fields)})")
    if traits := row.clauses.get("traits"):
        flags = "".join(f"traits.{flag} = true; " for flag in traits)
        made = f"[] {{ KernelTraits traits; {flags}return traits; }}()"
        members.insert(0, f"static constexpr KernelTraits kTraits = {made};")
    body = "".join(f"  {member}\n" for member in members)
    return HEADER.format(struct=struct, name=row.name, members=body)


def files(schema: Schema) -> dict[str, str]:
    for row in schema.rows:
        if "traits" in row.clauses and "kernel" not in row.clauses:
            raise row.error("traits() needs kernel()")
    rows = [row for row in schema.rows if "kernel" in row.clauses]
    return {f"src/ops/attributes/{row.name}.h": header(row) for row in rows}
