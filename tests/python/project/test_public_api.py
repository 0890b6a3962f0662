import ast
import inspect

import pytest

import includes
import public_api
import python_api


@pytest.mark.parametrize("language", public_api.LANGUAGES)
def test_nothing_is_removed_and_every_promise_is_recorded(language):
    recorded, present = public_api.recorded(language), public_api.LANGUAGES[language]()
    assert not public_api.lacking(present, recorded), "programs may rely on these"
    promised = public_api.promised(language)
    assert not public_api.lacking(recorded, promised), "record these with tools/public_api.py"


@pytest.mark.parametrize(
    ("name", "is_promised"),
    [
        ("plait.nn.modules.conv.Conv2d", True),
        ("plait.vision.transforms.RandomGrayscale", True),
        ("plait.utils.data.BatchedDataset", True),
        ("plait.utils.data.DataLoader.explain", True),
        ("plait.utils.data.batched.BatchedDataset", False),
        ("plait.optim.adaptive.Adagrad", False),
        ("plait::from_blob", True),
        ("plait::conv3d", True),
        ("plait::ConvOptions::dilation", True),
        ("plait::nn::Conv1d::Conv1d", True),
        ("plait::optim::NAdamOptions::momentum_decay", True),
        ("plait::nn::Conv::Conv", False),
    ],
)
def test_only_the_manual_and_pytorch_make_promises(name, is_promised):
    assert (name in public_api.promised("cpp" if "::" in name else "python")) == is_promised


def test_a_removal_is_noticed_but_a_further_option_is_not():
    def api_of(function):
        return {"f": set(python_api.facts(function))}

    old = api_of(lambda x, dim=0: None)
    assert public_api.lacking({}, old) == ["f"]
    assert not public_api.lacking(api_of(lambda x, dim=0, keepdim=False: None), old)
    by_keyword = api_of(lambda x, *, dim=0: None)
    assert not public_api.lacking(old, by_keyword)
    assert public_api.lacking(by_keyword, old)
    for new in (lambda x: 0, lambda x, dim=1: 0, lambda x, dim: 0, lambda x, k=1, dim=0: 0):
        assert public_api.lacking(api_of(new), old)


def test_public_functions_and_classes_have_docstrings():
    def is_bare(value):
        if overloads := python_api.overloads(value):
            return not any(map(ast.get_docstring, overloads))
        text = value.__doc__ if inspect.isclass(value) else inspect.getdoc(value)
        return python_api.is_ours(value) and not text

    bare = [
        name
        for name, value in python_api.names()
        if callable(value) and not name.endswith("__") and is_bare(value)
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
