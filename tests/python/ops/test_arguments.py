"""The argument parser: its errors, the forms of ops, and functions as Python objects."""

import copy
import inspect
import pickle
import re

import pytest
import torch

import plait
from plait.nn import functional as F
from snippets import check, evaluate, lines

CONVERT = "a PyTorch tensor; convert it with plait.from_dlpack"
# Each call is a TypeError in PyTorch too.
MESSAGES = {
    "F.conv2d(r(1, 3, 3), r(1, 1, 2, 2), stride='a')": (
        "conv2d(): argument 'stride' must be a tuple of ints, not str"
    ),
    "r(4).view(2, 'a')": "view(): argument 'size' must be a tuple of ints, but item 1 is str",
    "r(2).add([1])": "add(): argument 'other' must be a tensor or a number, not list",
    "fw.cat([r(2), None])": (
        "cat(): argument 'tensors' must be a sequence of tensors, but item 1 is NoneType"
    ),
    "fw.cat(r(2, 2))": "cat(): argument 'tensors' must be a sequence of tensors, not Tensor",
    "fw.sort(r(2), out=r(2))": "sort(): argument 'out' must be a sequence of tensors, not Tensor",
    "fw.linspace(0, 1, 2.5)": "linspace(): argument 'steps' must be an int, not float",
    "F.softplus(r(2), leaf())": "softplus(): argument 'beta' must be a number, not Tensor",
    "fw.arange('a')": "arange(): argument 'end' must be a number, not str",
    "r(2).sum(dims=0)": "sum() got an unexpected keyword argument 'dims'",
    "r(2).sum(0, dim=0)": "sum() got multiple values for argument 'dim'",
    "fw.mm(r(2, 2))": "mm() missing 1 required positional argument: 'mat2'",
    "fw.exp(r(2), r(2))": "exp() takes 1 positional argument but 2 were given",
    "F.dropout(r(2), 'a')": "dropout(): argument 'p' must be a number, not str",
    "F.relu([1.0])": "relu(): argument 'input' must be a tensor, not list",
    "fw.Generator(1.5)": (
        "Generator(): argument 'device' must be a device, a str or an int, not float"
    ),
    "fw.dtype()": "cannot create 'plait.dtype' instances",
    "setattr(r(2), 'data', 3)": "attribute 'data' must be a tensor, not int",
}


@pytest.mark.parametrize(("source", "message"), MESSAGES.items(), ids=MESSAGES)
def test_messages(source, message):
    with pytest.raises(TypeError):
        evaluate(torch, source)
    with pytest.raises(TypeError) as ours:
        evaluate(plait, source)
    assert str(ours.value) == message


@lines("""
    fw.exp(theirs)
    r(2) + theirs
    theirs * r(2)
    fw.stack([r(2), theirs])
    fw.add(r(2), 1, out=theirs)
    setattr(r(2), 'grad', theirs)
    F.softmax(theirs)
    F.dropout2d(theirs)
    F.adaptive_avg_pool2d(theirs, (None, 1))
    fw.nn.Linear(2, 2)(theirs)
    fw.nn.init.xavier_uniform_(theirs)
""")
def test_a_tensor_of_pytorchs_is_named(source):
    with pytest.raises(TypeError, match=re.escape(CONVERT)):
        evaluate(plait, source, theirs=torch.ones(2))


@lines("""
    fw.exp(ours)
    F.relu(ours)
    r(2).add(ours)
""")
def test_pytorch_is_told_about_a_tensor_of_ours(source):
    with pytest.raises(TypeError, match="got a plait tensor; convert it with torch"):
        evaluate(torch, source, ours=plait.ones(2))


def parsed_functions():
    scopes = [plait, plait.Tensor, plait.Generator, plait.device, F, plait.linalg, plait.special]
    values = [value for scope in scopes for value in vars(scope).values()]
    return list(dict.fromkeys(value for value in values if hasattr(value, "_overloads")))


def test_no_error_shows_a_signature_or_a_private_name():
    functions = parsed_functions()
    assert len(functions) > 800
    for function in functions:
        with pytest.raises(TypeError) as raised:
            function(no_such_keyword=1)
        name = function.__name__.removeprefix("_") if function.__name__[1:2] != "_" else r"\w+"
        assert re.fullmatch(
            rf"{name}\(\) got an unexpected keyword argument 'no_such_keyword'", str(raised.value)
        )


def test_the_vision_extension_uses_the_parser():
    from plait import _vision

    with pytest.raises(TypeError, match=r"^Size\(\): argument 'width' must be an int, not str$"):
        _vision.Size(1, "a")


def test_an_object_is_constructed_only_once():
    generator = plait.Generator().manual_seed(3)
    with pytest.raises(TypeError, match="must be a new Generator"):
        generator.__init__()
    assert generator.initial_seed() == 3


@lines("""
    x = r(2, 3); x.max(), x.max(1), x.max(T(1)), x.max(dim=0, keepdim=True), fw.min(x, other=-x)
    x = r(6); x.view(2, 3), x.view((2, 3)), x.view(size=[6]), x.view(fw.int64), x.view_as(r(3, 2))
    x = r(5); x.split(2), x.split([1, 4]), x.tensor_split(T([2])), x.tensor_split(T(2))
    x = r(2, 3); x.var(False), x.var(1, False), fw.std_mean(x, dim=0, correction=2 - 1)
    x = r(3); x.where(x > 0, 2.0), x.abs().polygamma(2), fw.where(x > 0)
    x = r(2, 2); x.addmm_(r(2, 2), r(2, 2), beta=2) is x, x, x.div_(2, rounding_mode='floor') is x
    x = leaf(3); y = x.sigmoid().clone().logit_(); y.sum().backward(); y, x.grad
    x = r(3); F.elu(x, inplace=1) is x, x, F.hardtanh(x, -0.5, 0.5, False), F.threshold(x, 0, 2)
    out = r(0).clone(); fw.tril(r(2, 2), out=out) is out, out
    out = r(3), T([0, 0, 0]); fw.sort(r(3), out=out).values is out[0], out
    fw.cumsum(T([1, 2]), 0, out=r(2)), fw.arange(2, out=r(2)), fw.tril_indices(2, 2)
    F.max_pool1d(r(1, 4), 2, return_indices=True), F.normalize(r(2, 3), dim=None)
    fw.linspace(T(0.0), 1, 3), F.softplus(r(2), np.float32(2))
""")
def test_forms_and_overloads_are_pytorchs(source):
    check(source)


@pytest.mark.parametrize("legacy", ["size_average=False", "reduce=False", "reduce=1"])
def test_the_deprecated_reductions_warn_at_the_call(legacy):
    source = f"F.mse_loss(r(3), r(3), {legacy})"
    with pytest.warns(UserWarning, match="deprecated; pass reduction=") as caught:
        evaluate(plait, source)
    assert caught[0].filename == "<string>"
    with pytest.warns(UserWarning):
        check(source)


@pytest.mark.parametrize(
    "name", ["cross_entropy", "embedding_bag", "grid_sample", "hardtanh", "interpolate", "unfold"]
)
def test_signatures_are_pytorchs(name):
    def described(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    assert described(getattr(F, name)) == described(getattr(torch.nn.functional, name))


def test_functions_describe_themselves():
    assert str(inspect.signature(plait.tril)) == "(input, diagonal=0, *, out=None)"
    assert str(inspect.signature(plait.ones(1).tril_)) == "(diagonal=0)"
    assert plait.tril.__doc__ == "Each matrix with zeros above `diagonal`."
    assert "max(input, dim, keepdim=False, *, out=None)" in plait.max.__doc__
    assert (F.linear.__module__, F.linear.__name__) == ("plait.nn.functional", "linear")
    assert F.conv2d is plait.conv2d


def test_every_function_is_its_own_copy():
    for function in parsed_functions():
        assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function


@pytest.mark.parametrize(
    ("module", "name", "function"),
    [
        ("plait.nn.functional._activation", "gelu", F.gelu),
        ("plait.nn.functional._loss", "cross_entropy", F.cross_entropy),
        ("plait._C", "_linear", F.linear),
        ("plait._C", "_im2col", F.unfold),
        ("plait._C", "_linalg_norm", plait.linalg.norm),
    ],
)
def test_functions_that_an_earlier_version_pickled(module, name, function):
    assert pickle.loads(f"c{module}\n{name}\n.".encode()) is function
