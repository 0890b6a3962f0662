"""The keywords that whole classes of functions accept, and the legacy spellings of dtypes."""

import copy
import pickle

import pytest

import plait
from oracle import ALL_DTYPES
from snippets import check, check_error, error_lines, lines


@lines("""
    x = r(2, 3); x.sum(axis=1), fw.sum(x, axis=(0, 1), keepdims=True), x.mean(0, keepdims=True)
    x = r(2, 3); x.max(axis=1, keepdims=True), x.argmin(axis=0), x.size(axis=1), x.var(axis=0)
    x = r(2, 3); fw.cat([x, x], axis=1), fw.stack([x, x], axis=2), x.unsqueeze(axis=1)
    x = r(2, 3); x.cumsum(axis=1), x.softmax(axis=0), x.topk(2, axis=1)
    x = r(2, 3); fw.sum(x, axis=0, out=r(3)), fw.linalg.vector_norm(x, axis=1, keepdims=True)
    method = r(2, 3).sum; method(**{''.join(['ax', 'is']): 1})
    fw.zeros(2, layout=fw.strided, pin_memory=False), fw.ones_like(r(2), layout=r(1).layout)
    r(2).new_full((2,), 3, layout=None, pin_memory=False), fw.arange(3, out=None)
    x = T([7, 7]); fw.zeros(2, out=x) is x, x, fw.arange(2, out=r(2)), fw.eye(2, out=fw.empty(0))
    fw.full((2,), 3, out=r(2)), fw.linspace(0, 1, 3, out=r(3)), fw.rand(2, out=r(2)).dtype
    fw.ones(2, out=r(2), requires_grad=True), fw.randperm(1, out=T([5]))
    fw.strided, r(2).layout is fw.strided, isinstance(fw.strided, fw.layout)
    fw.FloatTensor([1, 2]), fw.LongTensor([[1.5]]), fw.BoolTensor([0, 2]), fw.DoubleTensor()
    fw.IntTensor(2, 3).shape, fw.ByteTensor(4).shape, fw.FloatTensor(r(2, 3).shape).shape
    fw.FloatTensor(np.ones(2)), fw.DoubleTensor(leaf(2)), fw.LongTensor(range(3)), fw.HalfTensor
    [isinstance(x, fw.DoubleTensor) for x in (r(2), r(2).float(), r(2).to('meta'), 1.0)]
    x = leaf(2); [x.type(t) for t in (fw.FloatTensor, 'torch.IntTensor', fw.half, fw.Tensor)]
    x = r(2); x.type(), x.to('meta').type(), x.type(x.type()) is x, fw.BFloat16Tensor.dtype
    x = r(2); x.new_tensor(3, dtype=fw.int8), x.new_tensor([1], requires_grad=True)
    r(2).is_complex(), fw.is_complex(r(2)), r(2).is_signed(), T([True]).is_signed()
    fw.finfo(), fw.finfo(float), fw.iinfo(int), fw.finfo() == fw.finfo(fw.float32)
""")
def test_like_pytorch(source):
    check(source)


@pytest.mark.parametrize("dtype", ALL_DTYPES[1:])
def test_ranges_of_dtypes(dtype):
    kind, more = ("finfo", ", i.eps, i.tiny, i.resolution") if "float" in dtype else ("iinfo", "")
    check(f"i = fw.{kind}(fw.{dtype}); i, i.bits, i.min, i.max, i.dtype{more}")


def test_the_layout_is_one_object():
    assert (
        pickle.loads(pickle.dumps(plait.strided)) is copy.deepcopy(plait.strided) is plait.strided
    )


@error_lines(r"""
    r(2).sum(dim=0, axis=0) -> sum.* multiple values for argument 'dim'
    r(2).sum(0, axis=0) -> sum
    r(2).sum(axis=3) -> sum
    r(2).exp(axis=0) -> exp
    r(2).cumsum(0, keepdims=True) -> cumsum
    fw.zeros(2, layout='strided') -> zeros.*'layout' .*plait.strided, not str
    fw.zeros(2, pin_memory='yes') -> zeros.*'pin_memory' must be a bool, not str
    fw.zeros(2, out=[]) -> zeros.*'out' must be a tensor, not list
    fw.zeros(2, out=r(2), dtype=fw.int8) -> zeros: .*int8.*float64
    fw.zeros_like(r(2), out=r(2)) -> zeros_like
    fw.LongTensor(r(2)) -> LongTensor: .*DoubleTensor
    r(2).type('foo') -> type: .*foo
    r(2).type(3) -> type: .*3
    fw.finfo(fw.int8) -> finfo: .*int8
    fw.iinfo(fw.bool) -> iinfo: .*bool
""")
def test_errors(source, match):
    check_error(source, match)
