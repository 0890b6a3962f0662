"""Small names that programs written for PyTorch take for granted."""

import copy
import importlib
import operator
import typing

import numpy as np
import pytest
import torch

import plait

COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod"]


@pytest.mark.parametrize("name", [*COMPARISONS, *ARITHMETIC, "pow", "and_", "lshift", "iadd"])
def test_operators_refuse_a_wide_integer_beside_integers(name):
    for x in (plait.tensor([1]), plait.tensor([True])):
        for wide in (2**63, -(2**63) - 1, 10**400):
            for operands in ((x, wide), (wide, x)):
                with pytest.raises(OverflowError, match="int64"):
                    getattr(operator, name)(*operands)
        with pytest.raises(OverflowError, match="int64"):
            getattr(operator, name)(x, np.uint64(2**63))


@pytest.mark.parametrize("name", [*COMPARISONS, *ARITHMETIC, "imul"])
def test_operators_take_a_wide_integer_as_a_float_beside_floats(name):
    op, values = getattr(operator, name), [2.0**63, -(2.0**65)]
    for wide in (2**63, -(2**70)):
        x = plait.tensor(values, dtype=plait.float64)
        assert op(wide, x).tolist() == [op(float(wide), value) for value in values]
        assert op(x, wide).tolist() == [op(value, float(wide)) for value in values]
    with pytest.raises(OverflowError):
        op(x, 10**400)


def test_operators_still_decline_other_objects():
    assert operator.eq(plait.ones(1), "one") is False


def agree(program):
    ours, theirs = (repr(program(fw)).replace(fw.__name__, "") for fw in (plait, torch))
    assert ours == theirs


def test_autocast_leaves_dot_products_and_bilinear_alone():
    def program(fw):
        x = fw.ones(3, 4)
        with fw.autocast("cpu"):
            results = [
                fw.tensordot(x, x),
                fw.tensordot(x[:1], x[:1], ([1], [1])),
                fw.tensordot(x[:1], x, ([1], [1])),
                fw.inner(x[0], x[0]),
                fw.nn.functional.bilinear(x, x, fw.ones(2, 4, 4)),
                fw.nn.Bilinear(4, 4, 2)(x, x),
                x @ x.T,
            ]
        return [y.dtype for y in results]

    agree(program)


def test_module_type_takes_legacy_types():
    def program(fw):
        targets = (fw.HalfTensor, "torch.DoubleTensor", fw.FloatTensor, fw.bfloat16)
        modules = [fw.nn.BatchNorm1d(2).type(target) for target in targets]
        return [[x.dtype for x in module.state_dict().values()] for module in modules]

    agree(program)


def test_new_takes_sizes_or_data():
    def program(fw):
        x = fw.ones(2, 3, dtype=fw.int16)
        sized = [x.new(), x.new(4), x.new(4, 5), x.new(x.shape), x.new(size=(1, 2), device="cpu")]
        filled = [x.new([1, 2]), x.new((4, 5)), x.new(np.arange(3)), x.new(x)]
        assert filled[-1].data_ptr() == x.data_ptr()
        assert x.to("meta").new(2).is_meta
        with pytest.raises(TypeError):
            x.new(x.float())
        with pytest.raises(RuntimeError):
            x.new(2, device="meta")
        return [(y.shape, y.dtype) for y in sized], filled

    agree(program)


def test_queries():
    def program(fw):
        x = fw.ones(2)
        fw._assert(x.sum() == 2, "unseen")
        with pytest.raises(AssertionError, match="seen"):
            fw._assert(False, "seen")
        assert fw.jit.Final is typing.Final
        modes = fw.jit.is_scripting(), fw.jit.is_tracing(), fw.compiler.is_compiling()
        return x.is_sparse, x.is_mps, x.get_device(), x[fw.newaxis].shape, modes

    agree(program)


def test_asarray_shares_or_copies_as_asked():
    def program(fw):
        array, x = np.zeros(2), fw.zeros(2)
        made = [fw.asarray(a, copy=c) for a in (array, x) for c in (None, True, False)]
        array += 1
        x += 1
        for source, dtype in (([1], None), (array, fw.int64), (x, fw.int64)):
            with pytest.raises(ValueError, match="copy|alias"):
                fw.asarray(source, dtype=dtype, copy=False)
        return made, fw.asarray([1, 2], dtype=fw.float64, requires_grad=True)

    agree(program)


@pytest.mark.parametrize("name", ["from_numpy", "tensor", "as_tensor", "asarray"])
def test_an_unknown_dtype_is_refused_by_name(name):
    with pytest.raises(TypeError, match="datetime64"):
        getattr(plait, name)(np.ones(2, "M8[s]"))


@pytest.mark.parametrize("padding", [-2, -1, 0])
def test_embedding_counts_no_padding_from_the_end(padding):
    def program(fw):
        weight = fw.ones(3, 1, requires_grad=True)
        fw.embedding(weight, fw.tensor([0, 1, 2, 2]), padding).sum().backward()
        return weight.grad

    agree(program)


def test_helpers_for_layers():
    def program(fw):
        assert fw.nn.utils.__name__ == f"{fw.__name__}.nn.utils"
        utils = fw.nn.modules.utils
        parsers = utils._single, utils._pair, utils._triple, utils._quadruple, utils._ntuple(5)
        return [parse(value) for parse in parsers for value in (3, [1, 2], None)]

    agree(program)
    assert typing.get_args(plait.nn.common_types._size_2_t) == (int, tuple[int, int])


def test_a_required_option_must_be_in_every_group():
    def program(fw):
        required = importlib.import_module(f"{fw.__name__}.optim.optimizer").required
        optimizer = fw.optim.Optimizer([{"params": [fw.ones(1)], "lr": 0.5}], {"lr": required})
        with pytest.raises(ValueError, match="required optimization parameter lr"):
            optimizer.add_param_group({"params": [fw.ones(1)]})
        return [group["lr"] for group in optimizer.param_groups], required

    agree(program)
    assert copy.deepcopy(plait.optim.optimizer.required) is plait.optim.optimizer.required


@pytest.mark.parametrize("use_buffers", [False, True])
@pytest.mark.parametrize("kind", [None, "avg_fn", "multi_avg_fn"])
def test_averaged_model(kind, use_buffers):
    def program(fw):
        swa, random = fw.optim.swa_utils, np.random.default_rng(0)
        model = fw.nn.Sequential(fw.nn.Linear(3, 2), fw.nn.BatchNorm1d(2)).double()
        options = {kind: getattr(swa, f"get_ema_{kind}")(0.75)} if kind else {}
        averaged = swa.AveragedModel(model, use_buffers=use_buffers, **options)
        for _ in range(3):
            for x in model.state_dict().values():
                if x.is_floating_point():
                    x.copy_(fw.tensor(random.random(tuple(x.shape))))
            averaged.update_parameters(model)
        before = {name: x.numpy().copy() for name, x in averaged.state_dict().items()}
        swa.update_bn([(fw.tensor(x), 0) for x in random.random((2, 5, 3))], averaged.eval())
        assert (averaged.training, averaged.module[1].momentum) == (False, 0.1)
        return before | {f"then {name}": x.numpy() for name, x in averaged.state_dict().items()}

    ours, theirs = program(plait), program(torch)
    assert list(ours) == list(theirs)
    for name, value in theirs.items():
        np.testing.assert_allclose(ours[name], value, rtol=1e-6, err_msg=name)
