"""The check that no layer calls upwards through a declaration in its own header."""

import symbols

GRAD_FN = "plait::grad_fn(plait::Tensor const&)"


def callers(**uses):
    table = {"autograd/history.cpp": [("T", GRAD_FN)], "graph/ir.cpp": [("W", "plait::inlined()")]}
    table |= {f"{layer}/user.cpp": [("U", name)] for layer, name in uses.items()}
    return [source for source, _ in symbols.upward_calls(table)]


def test_a_call_into_a_higher_layer_is_found():
    assert callers(core=GRAD_FN, transforms=GRAD_FN, graph=GRAD_FN) == ["core/user.cpp"]


def test_inline_functions_and_other_libraries_belong_to_no_layer():
    assert not callers(core="plait::inlined()", ops="memcpy")
