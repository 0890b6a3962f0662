import inspect

import pytest

import includes
import public_api


@pytest.mark.parametrize("language", public_api.LANGUAGES)
def test_nothing_is_removed_and_everything_is_recorded(language):
    recorded, present = public_api.recorded(language), public_api.present(language)
    assert not public_api.lacking(present, recorded), "programs may rely on these"
    assert not public_api.lacking(recorded, present), "record these with tools/public_api.py"


def test_a_removal_is_noticed_but_a_further_option_is_not(monkeypatch):
    def api_of(function):
        monkeypatch.setattr(public_api, "python_names", lambda: [("f", function)])
        return public_api.present("python")

    old = api_of(lambda x, dim=0: None)
    assert not public_api.lacking(api_of(lambda x, dim=0, keepdim=False: None), old)
    for new in (lambda x: 0, lambda x, dim=1: 0, lambda x, dim: 0, lambda x, k=1, dim=0: 0):
        assert public_api.lacking(api_of(new), old)


def test_public_functions_and_classes_have_docstrings():
    def is_documented(value):
        if overloads := getattr(value, "__nb_signature__", None):
            return any(doc for _, doc, _ in overloads)
        return value.__doc__ if inspect.isclass(value) else inspect.getdoc(value)

    def is_ours(value):
        return hasattr(value, "__nb_signature__") or public_api.is_ours(value)

    bare = [
        name
        for name, value in public_api.python_names()
        if callable(value) and is_ours(value) and not name.endswith("__")
        if not is_documented(value)
    ]
    assert not bare, " ".join(bare)


def test_includes_against_the_direction_are_found():
    for name, line in (
        ("ops/sum.cpp", '#include "autograd/history.h"'),
        ("core/op.h", '#include "plait/graph.h"'),
        ("backends/cpu/pad.cpp", '#include "plait/ops/pad.h"'),
        ("plait/tensor.h", "#include <fmt/core.h>"),
        ("plait/tensor.h", '#include "core/op.h"'),
    ):
        assert list(includes.faults(name, line)), name
    assert not list(includes.faults("graph/ir.h", '#include "ops/pointwise.h"'))
