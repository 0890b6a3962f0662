"""Checks every row of op_table, and that every op has a row."""

import functools
import inspect

import numpy as np
import pytest
import torch

import plait
from op_table import all_rows
from op_table._row import find, is_inplace
from plait.testing import CHECKS, check_op

ROWS = all_rows()

# Public callables that compute no tensor from others: queries, settings and Python's protocols.
NOT_OPS = """
    __array__ __array_wrap__ __bool__ __contains__ __copy__ __deepcopy__ __delitem__ __dlpack__
    __dlpack_device__ __float__ __format__ __hash__ __index__ __init__ __int__ __iter__ __len__
    __new__ __reduce__ __repr__ __reversed__ are_deterministic_algorithms_enabled as_tensor backward
    is_set_to is_storage scalar_tensor set_ storage untyped_storage
    empty_strided new_empty_strided frombuffer is_nonzero is_same_size typename
    broadcast_shapes can_cast clear_autocast_cache cpu cuda data_ptr dim element_size enable_grad
    from_dlpack from_numpy get_autocast_dtype get_default_device get_default_dtype
    get_float32_matmul_precision get_num_interop_threads get_num_threads get_rng_state initial_seed
    is_anomaly_check_nan_enabled is_anomaly_enabled is_autocast_cache_enabled is_autocast_enabled
    is_complex is_contiguous is_deterministic_algorithms_warn_only_enabled is_floating_point
    is_grad_enabled is_inference_mode_enabled is_signed is_tensor item load manual_seed ndimension
    nelement numel numpy promote_types register_hook register_post_accumulate_grad_hook
    requires_grad_ result_type retain_grad save seed set_anomaly_enabled set_default_device
    set_default_dtype set_float32_matmul_precision set_num_interop_threads set_num_threads
    set_printoptions set_rng_state size storage_offset stride tensor tolist
    use_deterministic_algorithms asarray get_device new share_memory_ is_shared
    compile stop_fuse alias_device cpu_fallbacks get_cpu_fallback is_pinned load_device opencl
    pin_memory record_stream reset_cpu_fallbacks set_cpu_fallback vmap as_subclass sync lazy tiled
    __complex__ is_conj is_neg
"""


def to_numpy(result):
    if isinstance(result, (tuple, list)):
        return [to_numpy(item) for item in result]
    return result.numpy(force=True) if isinstance(result, torch.Tensor) else result


def on_a_copy(function):
    return lambda first, *args, **kwargs: function(first.clone(), *args, **kwargs)


def reference_of(row):
    if row.reference:
        return row.on_tensors(np, row.reference)
    call = row.on_tensors(torch, row.function(torch))
    return lambda *arrays: to_numpy(call(*(torch.from_numpy(array) for array in arrays)))


def other_names(row):
    """The aliases and methods that take the row's arguments."""
    if row.call:
        return []
    names = list(row.names[1:])
    if row.args and row.args[0] in row.inputs and "method" not in row.skip:
        names += [f"Tensor.{name}" for name in row.names if "." not in name]
    return names


def inplace_names(row):
    if row.call or "inplace" in row.skip or not row.args or row.args[0] not in row.inputs:
        return []
    names = dict.fromkeys([row.names[0], *other_names(row)])
    return [f"{name}_" for name in names if not name.endswith("_")]


def takes_out(fw, row):
    """Whether the row's function accepts `out=`."""
    name = row.names[0]
    if row.call or "out" in row.skip or name.startswith("Tensor.") or find(fw, name) is None:
        return False
    call = row.on_tensors(fw, row.function(fw))
    result = call(*row.tensors(fw, row.dtypes[0]))
    if isinstance(result, (tuple, list)) and all(isinstance(y, fw.Tensor) for y in result):
        out = tuple(fw.empty_like(y) for y in result)
    elif isinstance(result, fw.Tensor):
        out = fw.empty_like(result)
    else:
        return False
    try:
        call(*row.tensors(fw, row.dtypes[0]), out=out)
    except TypeError:
        return False
    return True


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.on_devices
@pytest.mark.parametrize("label", ROWS)
def test_row(label, device):
    row = ROWS[label]
    skip = {row.skip} if isinstance(row.skip, str) else set(row.skip)
    skip = skip - {"method"} | ({"meta"} if row.data_dependent else set())
    dtypes = [getattr(plait, name) for name in row.dtypes]
    check = functools.partial(
        check_op,
        inputs=lambda dtype: row.tensors(plait, str(dtype).removeprefix("plait.")),
        reference=reference_of(row),
        order=row.order,
        constants=[i for i, x in enumerate(row.inputs) if not x.grad],
        tolerance=row.tolerance,
        random=row.random,
        fullgraph=not row.data_dependent,
        device=device,
    )

    def existing(names):
        return [row.on_tensors(plait, f) for name in names if (f := find(plait, name))]

    op, inplace = row.on_tensors(plait, row.function(plait)), existing(inplace_names(row))
    others = existing(other_names(row))
    if is_inplace(row.names[0]) and not row.call:
        inplace, op, others = [op, *others], on_a_copy(op), []
    out = op if takes_out(plait, row) else None
    check(op, dtypes=dtypes, inplace=inplace[0] if inplace else None, out=out, skip=skip)

    for other in others:
        check(other, dtypes=dtypes[:1], skip=skip | set(CHECKS) - {"values", "dtypes"})
    for other in inplace[1:]:
        check(op, dtypes=dtypes[:1], inplace=other, skip=set(CHECKS) - {"inplace"})

    # A factory has no input to move to the meta device.
    if not row.inputs and not row.call and "meta" not in skip:
        result, described = op(), op(device="meta")
        assert described.is_meta
        assert (described.shape, described.dtype) == (result.shape, result.dtype)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_each_op_has_the_forms_that_it_has_in_pytorch():
    missing = set()
    for row in ROWS.values():
        for name in (*row.names, *other_names(row), *inplace_names(row)):
            if find(torch, name) and not find(plait, name):
                missing.add(name)
        # Some of PyTorch's layer functions take an `out` that it does not document.
        documented = not row.names[0].startswith("F.")
        if documented and not row.reference and takes_out(torch, row) and not takes_out(plait, row):
            missing.add(f"{row.names[0]}(out=)")
    assert not missing, " ".join(sorted(missing))


def public_callables():
    for prefix in ("", "F.", "linalg.", "special.", "fft.", "signal.windows.", "Tensor."):
        scope = plait.nn.functional if prefix == "F." else find(plait, prefix[:-1]) or plait
        for name, value in vars(scope).items():
            is_operator = prefix == "Tensor." and name.startswith("__") and name.endswith("__")
            is_public = is_operator or not name.startswith("_")
            if is_public and callable(value) and not inspect.isclass(value):
                yield prefix + name, value


def test_every_op_has_a_row():
    covered = set()
    for name in [*(name for row in ROWS.values() for name in row.names), *NOT_OPS.split()]:
        for form in (name, f"Tensor.{name}"):
            covered |= {form, f"{form}_"}
    callables = dict(public_callables())
    # An alias is the same object under another name.
    objects = {id(value) for name, value in callables.items() if name in covered}
    missing = [name for name, value in callables.items() if id(value) not in objects]
    assert not missing, " ".join(missing)


def test_every_listed_name_exists():
    names = {*(name for row in ROWS.values() for name in row.names), *NOT_OPS.split()}
    assert not [name for name in names if not (find(plait, name) or find(plait, f"Tensor.{name}"))]
