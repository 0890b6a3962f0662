import copy
import gc
import pickle
import weakref

import pytest

import plait
from oracle import ALL_DTYPES
from snippets import check, check_error, error_lines, lines


@lines("""
    x = r(2, 3, 4).mT[1:]; x.ndim, x.dim(), x.numel(), x.size(-1), x.stride(), x.stride(-1)
    x = r(); x.ndim, x.numel(), x.stride(), repr(x.shape)[5:], x.is_contiguous()
    x = r(2); x.device, x.dtype, x.is_meta, x.is_cuda, x.grad, x.grad_fn, x.is_leaf
    x = r(4); x[1:].data_ptr() - x.data_ptr(), x.detach().data_ptr() == x.data_ptr()
    fw.is_tensor(r(2)), fw.is_tensor([1]), fw.numel(r(2, 3)), fw.is_floating_point(r(2))
""")
def test_properties(source):
    check(source)


@lines("""
    s = r(2, 3, 4).shape; str(s)[5:], isinstance(s, tuple), s == (2, 3, 4), s[-1], s.numel()
    s = r(2, 3, 4).size(); [type(part) is fw.Size for part in (s, s[1:], s + (1,), s * 2)]
    fw.Size([2, 3]) == r(2, 3).shape, fw.Size().numel(), hash(fw.Size([2])) == hash((2,))
""")
def test_size(source):
    check(source)


@pytest.mark.parametrize("name", ALL_DTYPES)
def test_dtypes(name):
    check(f"d = fw.{name}; d, str(d)[5:], d.itemsize, d.is_floating_point, isinstance(d, fw.dtype)")
    check(f"x = r(2, dtype='{name}'); x.dtype is fw.{name}, x.element_size(), x[0].item()")
    for other in ALL_DTYPES:
        check(f"a, b = fw.{name}, fw.{other}; fw.promote_types(a, b), fw.can_cast(a, b), a == b")


@lines("""
    fw.float, fw.double, fw.half, fw.long, fw.int, fw.short, fw.channels_last
    d = fw.device('cpu'); d, str(d), d.type, d.index, d == fw.device(d), d != fw.device('meta')
    d = fw.device('cpu', 1); d, str(d), d.index, d == fw.device('cpu:1'), d == fw.device('cpu')
    len({fw.device('cpu'), r(1).device}), fw.device('cpu') == 3, fw.zeros(1, device='cpu:0').device
""")
def test_devices_and_aliases(source):
    check(source)


@pytest.mark.parametrize("value", [plait.float16, plait.device("cpu:1"), plait.Size([2, 3])])
def test_small_values_survive_copying(value):
    for twin in pickle.loads(pickle.dumps(value)), copy.deepcopy(value):
        assert twin == value and type(twin) is type(value)


@lines("""
    x = r(2); [y is x for y in (x.to(x), x.to('cpu'), x.to(fw.float64), x.cpu(), x.to())]
    x = r(2); x.to(x, copy=True) is x, x.to(copy=True).data_ptr() == x.data_ptr()
    x = r(2); x.to(T([1])), x.to('cpu', fw.float16), x.to(dtype=fw.int8, non_blocking=True)
    x = r(2, dtype='float32'); x.float() is x, x.double(), x.half(), x.bfloat16()
    x = r(2).abs(); x.long(), x.int(), x.short(), x.char(), x.byte(), x.bool()
    x = leaf(2); x.to(fw.float32), x.to(fw.int64), x.to('meta'), x.type_as(T([1.0]))
    x = r(2, 3).t(); x.to('meta'), x.to(device='meta', dtype=fw.int8), x.float(), x.to(x.to('meta'))
    r(2, 3, 4, 5).to(fw.float32, memory_format=fw.channels_last)
""")
def test_to(source):
    check(source, strides=True)


@lines("""
    len(r(3, 2)), len(r(0)), list(r(3, 2)), list(r(0)), [*reversed(r(3))]
    float(T([2])), int(T(-2.7)), bool(T([[0.0]])), bool(T(nan)), int(T(True)), int(T(2**62 + 1))
    [10, 20, 30][T(1)], list(range(T([2]))), f'{T(1.256):.2f} {T(3):03d} {T(1.5)}'
    x = r(2); x == None, x != None, x == 'a', {x: 1}[x], x in {x}, r(2) in {x}
    2 in T([1, 2]), 5 in T([[1, 2]]), sum(r(3, 2)), max(T([1, 3, 2]))
    x = r(2); x.note = 'kept'; x.note
""")
def test_python_protocols(source):
    check(source)


@lines("""
    x = r(2, 3).to('meta'); x.is_meta, x.device, (x * T(2.0)).sum(0), fw.cat([x, x]), x.t()[1:]
    x = r(2, 3).to('meta'); x.add_(1), x.copy_(r(3)), x.max(1), x.reshape(-1).clone(), x > 0
    x = fw.ones(3, device='meta', requires_grad=True); (x * x).sum().backward(); x.grad
""")
def test_meta(source):
    check(source)


def test_a_tensor_has_one_python_object():
    x = plait.ones(2, requires_grad=True)
    (x * 2).sum().backward()
    grad = x.grad
    assert x.grad is grad and x.requires_grad_() is x
    del grad
    assert x.grad.tolist() == [2, 2]


def test_subclasses_keep_their_identity():
    weight = plait.nn.Parameter(plait.ones(2))
    assert weight.to(plait.float32) is weight and weight.contiguous() is weight
    assert type(weight * 2) is plait.Tensor and type(weight.detach()) is plait.Tensor


def test_tensors_in_cycles_are_collected():
    x = plait.ones(2)
    x.itself = x
    alive = weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None


@lines("""
    import copy; x = leaf(3); x.grad = r(3); y = copy.deepcopy(x); x.data.zero_(); y, y.grad
    import pickle; pickle.loads(pickle.dumps([leaf(2), r(3).bfloat16(), r(2, 3).t(), r(0)]))
    x = leaf(3); x.data = r(2, 2, dtype='float32'); x, x.data, x.is_leaf
    x = r(3); view = x[1:]; x.data = r(3); x.zero_(); view
""")
def test_copying_and_data(source):
    check(source)


@error_lines(r"""
    r(2).size(1) -> size: .*1
    r().stride(0) -> stride: .*0
    r(2).item() -> \[2\]
    bool(r(2)) -> ambiguous
    bool(r(0)) -> ambiguous
    float(r(2)) -> \[2\]
    int(T(nan)) -> NaN
    int(T(inf)) -> infinity
    [1, 2][T(0.0)] -> index|indices
    len(r()) -> 0-d
    iter(r()) -> 0-d
    r(2).to('abacus') -> abacus
    r(2).to([]) -> to
    fw.device('cpu:x') -> cpu:x
    fw.device('cpu', -1) -> -1
    r(1).to('meta').item() -> meta
    r(1).to('meta').cpu() -> meta
    r(1).copy_(r(1).to('meta')) -> meta
    setattr(r(2), 'shape', (1, 2)) -> .
    setattr(r(2), 'data', None) -> .
    setattr(leaf(2), 'data', T([1, 2])) -> data: .*int64
    fw.Size([1.5]) -> .
""")
def test_errors(source, match):
    check_error(source, match)
