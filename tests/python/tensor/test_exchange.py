"""Memory shared with NumPy and PyTorch."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import plait
from oracle import ALL_DTYPES, assert_same, compare, compare_error, packed, random_array
from plait.utils import dlpack

NUMPY_DTYPES = [dtype for dtype in ALL_DTYPES if dtype != "bfloat16"]


def misaligned():
    array = np.zeros(13, np.uint8)[1:].view(np.float32)
    array[:] = [1, 2, 3]
    return array


def field():
    return np.array([(1, 2.0), (3, 4.0)], "i1,f4")["f1"]


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (4, 6)])
def test_numpy_shares_both_ways(dtype, shape):
    array = random_array(shape, dtype)
    array = array[:, 1::2].T if shape else array
    x = plait.from_numpy(array)
    assert_same(x, torch.from_numpy(array))
    for back in (x.numpy(), np.asarray(x), np.from_dlpack(x), plait.from_dlpack(array).numpy()):
        assert (back.shape, back.dtype.type) == (array.shape, array.dtype.type)
        if array.size:
            assert (back.ctypes.data, back.strides) == (array.ctypes.data, array.strides)
    assert x.numpy().flags.writeable


@pytest.mark.parametrize("wrap", [plait.from_numpy, plait.from_dlpack, plait.as_tensor])
def test_an_array_lives_as_long_as_its_tensors(wrap):
    array = np.arange(4.0)
    alive = weakref.ref(array)
    view = wrap(array).narrow(0, 2, 2)
    del array
    assert view.tolist() == [2, 3]
    assert alive() is not None
    del view
    assert alive() is None


@pytest.mark.parametrize("export", [plait.Tensor.numpy, torch.from_dlpack, dlpack.to_dlpack])
def test_an_export_holds_its_memory_and_no_longer(export):
    source = np.arange(4.0)
    alive = weakref.ref(source)
    x = plait.from_numpy(source)
    exported = export(x)
    x.data = plait.zeros(1, dtype=x.dtype)
    del x, source
    gc.collect()
    assert alive() is not None
    del exported
    assert alive() is None


def test_packed_storage_is_exported_in_its_logical_order():
    array = random_array((2, 3, 4, 5))
    x = packed(plait.tensor(array))
    shared = x.numpy()
    np.testing.assert_array_equal(shared, array)
    shared[1, 2, 3, 0] = 99
    assert x.tolist()[1][2][3][0] == 99


@pytest.mark.parametrize(
    ("array", "match"),
    [
        (np.arange(6.0).reshape(2, 3)[:, ::-1], "negative stride"),
        (np.arange(3).astype(np.dtype(np.int32).newbyteorder()), "byte order"),
        (field(), "multiple of the element size"),
        (misaligned(), "misaligned"),
    ],
)
def test_awkward_arrays_can_only_be_copied(array, match):
    with pytest.raises(ValueError, match=match):
        plait.from_numpy(array)
    for x in (plait.tensor(array), plait.as_tensor(array), plait.tensor(array, dtype=plait.int8)):
        assert x.tolist() == array.tolist()


@given(st.lists(st.sampled_from([-2, -1, 1, 3]), min_size=3, max_size=3), st.permutations(range(3)))
def test_any_strides_are_copied(steps, order):
    array = random_array((3, 4, 5), "int16")[tuple(slice(None, None, s) for s in steps)]
    array = array.transpose(order)
    assert plait.tensor(array).tolist() == plait.from_dlpack(array).tolist() == array.tolist()


def test_a_foreign_tensor_is_named_in_full():
    for convert in (plait.tensor, plait.as_tensor):
        with pytest.raises(RuntimeError, match=r"for a PyTorch tensor; .*plait\.from_dlpack"):
            convert(torch.ones(2))
    with pytest.raises(TypeError, match="got a PyTorch tensor"):
        plait.from_numpy(torch.ones(2))


def test_copied_bools_are_0_or_1():
    mask = np.array([0, 255, 2], np.uint8).view(bool)
    for x in (plait.tensor(mask), plait.tensor([mask])[0]):
        assert x.numpy().view(np.uint8).tolist() == [0, 1, 1]
    assert plait.tensor(mask[::-1], dtype=plait.int64).tolist() == [1, 1, 0]


@pytest.mark.parametrize("dtype", ["clongdouble", "longdouble", "O", "U2", "M8[s]", "i1,f4"])
def test_other_dtypes_are_refused(dtype):
    with pytest.raises(TypeError, match="from_numpy: expected NumPy data of bool"):
        plait.from_numpy(np.zeros(2, dtype))


def test_numpy_errors():
    compare_error(lambda fw: fw.from_numpy([1]), "list")
    compare_error(lambda fw: fw.from_numpy(np.float32(1)), "float32")
    compare_error(lambda fw: fw.ones(1, requires_grad=True).numpy(), "detach")
    compare_error(lambda fw: fw.ones(1, dtype=fw.bfloat16).numpy(), "bfloat16")
    compare_error(lambda fw: fw.ones(1, device="meta").numpy(), "meta")
    x = plait.ones(1, requires_grad=True)
    assert x.numpy(force=True).tolist() == [1]
    with plait.no_grad():
        assert x.numpy().tolist() == [1]


def test_the_array_protocol():
    x = plait.ones(2)
    assert not np.shares_memory(np.array(x), x.numpy())
    assert np.asarray(x, np.int8).dtype == np.int8
    assert np.array([x, x]).shape == (2, 2)
    with pytest.raises(ValueError, match="copy"):
        np.asarray(x, np.float64, copy=False)


@pytest.mark.filterwarnings("ignore:__array_wrap__ must accept")  # about PyTorch's
def test_mixed_arithmetic():
    array = np.array([1.0, 2.0])
    compare(lambda fw, x: (x + array, x * array, np.float32(2) * x, np.sin(x)), np.float32([3, 4]))
    for fw in (torch, plait):
        with pytest.raises(TypeError):
            array + fw.ones(2)


@pytest.mark.filterwarnings("error")
def test_numpy_functions_give_tensors():
    assert_same(np.negative(plait.tensor(2)), torch.tensor(-2))
    # PyTorch turns these bools into uint8.
    assert_same(np.isnan(plait.ones(2)), torch.zeros(2, dtype=torch.bool))


@pytest.mark.parametrize("dtype", ALL_DTYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (4, 6)])
def test_dlpack_shares_with_pytorch(dtype, shape):
    theirs = torch.from_numpy(random_array(shape, dtype)).to(getattr(torch, dtype))
    theirs = theirs[:, 1::2].t() if shape else theirs
    for ours in (plait.from_dlpack(theirs), dlpack.from_dlpack(torch.to_dlpack(theirs))):
        assert_same(ours, theirs)
        for back in (torch.from_dlpack(ours), torch.from_dlpack(dlpack.to_dlpack(ours))):
            assert (back.shape, back.dtype) == (theirs.shape, theirs.dtype)
            if theirs.numel():
                assert (back.data_ptr(), back.stride()) == (theirs.data_ptr(), theirs.stride())


def test_dlpack_copies_on_request():
    array = np.zeros(2)
    x = plait.from_dlpack(array, copy=False)
    copies = [plait.from_dlpack(array, copy=True), np.from_dlpack(x, copy=True)]
    array += 1
    assert [y.tolist() for y in (x, *copies)] == [[1, 1], [0, 0], [0, 0]]
    assert plait.from_dlpack(array, device="meta").device.type == "meta"
    with pytest.raises(BufferError, match="copy=False"):
        plait.from_dlpack(array[::-1], copy=False)


def test_a_producer_without_versions():
    class Old:
        def __dlpack__(self):
            return np.arange(2).__dlpack__()

    assert plait.from_dlpack(Old()).tolist() == [0, 1]


def test_dlpack_errors():
    capsule = dlpack.to_dlpack(plait.ones(1))
    plait.from_dlpack(capsule)
    with pytest.raises(RuntimeError, match="only once"):
        plait.from_dlpack(capsule)
    compare_error(lambda fw: fw.from_dlpack([1]), "list")
    compare_error(lambda fw: fw.ones(1, device="meta").__dlpack_device__(), "meta")
    for refused in (
        lambda: plait.ones(1, requires_grad=True).__dlpack__(),
        lambda: plait.ones(1, device="meta").__dlpack__(),
        lambda: plait.ones(1).__dlpack__(stream=1),
        lambda: plait.ones(1).__dlpack__(dl_device=(2, 0)),
        lambda: plait.from_dlpack(torch.zeros(1).to(torch.float8_e8m0fnu)),
        lambda: plait.from_dlpack(torch.ones(1, requires_grad=True)),
    ):
        with pytest.raises(BufferError):
            refused()


@pytest.mark.parametrize("modules", ["plait, numpy, torch", "torch, numpy, plait"])
def test_one_process_with_numpy_and_pytorch(modules):
    # The shared tensors are still alive at exit, when each library tears down in turn.
    script = f"""
import {modules}
array = numpy.ones((600, 600), numpy.float32)
ours = plait.from_numpy(array)
theirs = torch.from_dlpack(ours + ours)
back = plait.from_dlpack(theirs @ theirs)
print(back.mean().item(), (ours * 3).numpy().max())
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert (done.stdout, done.stderr) == ("2400.0 3.0\n", "")


def test_plait_imports_neither_numpy_nor_pytorch():
    script = """
import sys, plait
plait.from_dlpack(plait.tensor([[1, 2.0]]) + 1)
assert not {"numpy", "torch"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
