"""What tools/schema makes of a row, and what it says about a faulty one."""

import pytest

from schema import attributes, autocast, bindings
from schema.rows import RowError, Schema

DECLARATION = "Tensor fade(const Tensor& input, int64_t dim, double rate = 1);"


@pytest.fixture
def generate(tmp_path):
    def generate(row, comment="/// Fades."):
        header = tmp_path / "fade.h"
        header.write_text(f"#pragma once\n\n{comment}\nPLAIT_OP({row})\n{DECLARATION}\n")
        schema = Schema([header])
        makers = (attributes, autocast, bindings)
        return "".join(text for maker in makers for text in maker.files(schema).values())

    return generate


def test_one_row_gives_bindings_attributes_and_autocast(generate):
    code = generate("function, out, alias(dim_out), kernel(rate, bool fast), autocast(Half)")
    assert 'binder.op(kFunction | kOut, "fade(input, dim, rate=1.0)"' in code
    assert 'binder.alias("dim_out", "fade")' in code
    assert "PLAIT_FIELDS(FadeAttributes, rate, fast)" in code
    assert "return fade_uncast(cast(input), dim, rate);" in code


@pytest.mark.parametrize(
    ("row", "match"),
    [
        ("funtion", "but got `funtion`"),
        ("out", "expected `function` or `method`"),
        ('function, "fade(input)"', "gives no value to `dim`"),
        ('function, "fade(input, dim, rate, more)"', "no parameter left for Python's `more`"),
        ("function, kernel(speed)", "in kernel.*speed"),
        ("function, kernel(input)", "but input is Tensor"),
        ("function, kernel(rate = 2)", "a type and a name, in kernel.*rate = 2"),
        ("function, autocast()", "expected a rule"),
        ("function, traits(moves_elements)", "needs kernel"),
        ("functional, method", "needs a row apart"),
    ],
)
def test_a_faulty_row_is_placed_and_explained(generate, row, match):
    with pytest.raises(RowError, match=f"^include/plait/ops/fade.h:4: fade: .*{match}"):
        generate(row)


def test_a_row_needs_a_comment(generate):
    with pytest.raises(RowError, match="expected a /// comment"):
        generate("function", comment="")


def test_an_open_bracket_is_placed(generate):
    with pytest.raises(RowError, match=r"fade\.h:4: a bracket is never closed"):
        generate("function, kernel(rate")
