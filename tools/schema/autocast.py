"""The public functions of the ops with an `autocast(...)` rule, which cast and call the op."""

from schema.rows import Row, Schema, includes

WRAPPER = """\
{result} {name}_uncast({declared});

{result} {name}({declared}) {{
  if (!is_autocasting(){unless}) return {name}_uncast({plain});
  const AutocastCall cast(AutocastRule::{rule}, {{{tensors}}});
{options}  return {name}_uncast({converted});
}}

"""


def wrapper(schema: Schema, row: Row) -> str:
    if not row.clauses["autocast"]:
        raise row.error("expected a rule of src/ops/autocast.h in autocast()")
    rule, *condition = row.clauses["autocast"]
    tensors = [each.name for each in row.parameters if each.value_type in ("Tensor", "Operand")]
    if any(each.value_type == "std::vector<Tensor>" for each in row.parameters):
        raise row.error("autocast() cannot cast a list of tensors")
    converted = {each.name: each.name for each in row.parameters}
    if rule == "Float32OnAccelerators" and "dtype" in converted:
        # The op widens as it reads, which saves a copy.
        converted["dtype"] = f"dtype ? dtype : cast.dtype_for({tensors[0]})"
    else:
        converted |= {name: f"cast({name})" for name in tensors}
    options = ""
    for struct in row.parameters:
        held = [x.name for x in schema.options.get(struct.value_type, []) if x.type == "Tensor"]
        if held:
            copy = converted[struct.name] = f"cast_{struct.name}"
            options += f"  {struct.value_type} {copy} = {struct.name};\n"
            options += "".join(f"  {copy}.{name} = cast({copy}.{name});\n" for name in held)
    return WRAPPER.format(
        result=row.result,
        name=row.name,
        declared=", ".join(f"{each.type} {each.name}" for each in row.parameters),
        unless="".join(f" || !({each})" for each in condition),
        plain=", ".join(converted),
        rule=rule,
        tensors=", ".join(tensors),
        options=options,
        converted=", ".join(converted.values()),
    )


def files(schema: Schema) -> dict[str, str]:
    rows = [row for row in schema.rows if "autocast" in row.clauses]
    wrappers = "".join(wrapper(schema, row) for row in rows)
    head = f'#include "ops/autocast.h"\n{includes(rows)}'
    return {"src/autocast_ops.cpp": f"{head}\nnamespace plait {{\n\n{wrappers}}}\n"}
