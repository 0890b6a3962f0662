"""A method calls no public method of its own object that PyTorch's does not.

An override that calls back would recurse for ever, and any other would run when it should not.
"""

import sys

import pytest
import torch

import plait

MODULE = """
    x.float(); x.double(); x.half(); x.bfloat16(); x.cpu(); x.to("cpu"); x.type(fw.float64)
    x.to_empty(device="cpu"); x.share_memory(); x.eval(); x.train(); x.zero_grad()
    x.requires_grad_(); x.apply(id); x.state_dict(); x.load_state_dict(state); repr(x)
    x.register_module("b", one); x.add_module("b", one); setattr(x, "0", one); setattr(x, "b", one)
"""
LIST = """
    x.append(one); x.extend([one]); x.insert(0, one); x.pop(0); x.__delitem__(0)
    x.__setitem__(0, one); x.__iadd__(x[:1])
"""
OPTIMIZER = "x.step(); x.zero_grad(); x.state_dict(); x.load_state_dict(state)"
SUBJECTS = {
    "fw.nn.Sequential(fw.nn.BatchNorm1d(2))": MODULE + LIST,
    "fw.nn.ModuleList([one])": LIST,
    "fw.nn.ParameterDict({'a': one.weight})": "x.popitem(); x.pop('a'); x.clear()",
    "fw.optim.Adam(one.parameters())": OPTIMIZER,
    "fw.amp.GradScaler('cpu')": "x.load_state_dict(state)",
}


def public_calls(fw, subject, call):
    names = {"fw": fw, "one": fw.nn.Linear(2, 2)}
    x = names["x"] = eval(subject, names)
    names["state"], called = x.state_dict(), set()

    def note(frame, event, _):
        if event == "call" and frame.f_locals.get("self") is x:
            called.add(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        eval(call, names)
    finally:
        sys.setprofile(None)
    return {name for name in called if name[0] != "_" and hasattr(x, name)}


@pytest.mark.parametrize("subject", SUBJECTS)
def test_no_more_calls_than_in_pytorch(subject):
    calls = filter(None, map(str.strip, SUBJECTS[subject].replace("\n", ";").split(";")))
    extra = {c: public_calls(plait, subject, c) - public_calls(torch, subject, c) for c in calls}
    assert {call: names for call, names in extra.items() if names} == {}


@pytest.mark.parametrize("method", ["float", "double", "half", "bfloat16", "cpu"])
def test_an_override_of_to_may_call_a_conversion(method):
    def result(fw):
        class Fixed(fw.nn.Linear):
            def to(self, *args):
                return getattr(super().to(*args), method)()

        return str(Fixed(1, 1).to(fw.float64).weight.dtype).partition(".")[2]

    assert result(plait) == result(torch)


@pytest.mark.parametrize("kind", ["Sequential", "ModuleList"])
def test_an_override_of_append_wraps_only_what_is_appended(kind):
    def result(fw):
        class Wrapping(getattr(fw.nn, kind)):
            def append(self, module):
                return super().append(fw.nn.Sequential(module))

        layers = [fw.nn.ReLU(), fw.nn.Tanh()]
        container = Wrapping(*layers) if kind == "Sequential" else Wrapping(layers)
        container.append(fw.nn.GELU())
        del container[0]
        return [type(layer).__name__ for layer in container]

    assert result(plait) == result(torch) == ["Tanh", "Sequential"]
