"""Complex tensors beyond single ops: values, views, training, graphs and exchange."""

import copy
import io
import itertools
import pickle

import numpy as np
import pytest
import torch

import plait
from plait.autograd import gradcheck, gradgradcheck
from plait.testing import assert_close, check_op, make_tensor

COMPLEX = ["complex64", "complex128"]
REAL = ["bool", "uint8", "int64", "float32", "float64"]


def values(*shape, dtype="complex128", seed=0):
    parts = np.random.default_rng(seed).standard_normal((*shape, 2))
    return np.array(parts @ [1, 1j], dtype)


def assert_alike(program, rtol=1e-6):
    """`program(fw)` gives the same tensors on both frameworks."""
    for ours, theirs in zip(program(plait), program(torch), strict=True):
        assert_close(ours.numpy(force=True), theirs.numpy(force=True), rtol=rtol, atol=rtol)


@pytest.mark.parametrize(("first", "second"), list(itertools.product(COMPLEX + REAL, COMPLEX)))
def test_promotion(first, second):
    def program(fw):
        a, b = (fw.ones(2, dtype=getattr(fw, name)) for name in (first, second))
        return [a * b, a[0] * b, a * b[0], a[0] * b[0], a * 1j, a[0] * 1j, fw.cat([a, b]), a == b]

    assert_alike(program)
    for a, b in ((first, second), (second, first)):
        ours, theirs = (fw.can_cast(getattr(fw, a), getattr(fw, b)) for fw in (plait, torch))
        assert ours == theirs


def test_half_types_promote_to_complex64():
    assert (plait.ones(2).half() * 1j).dtype == plait.complex64


def test_creation():
    def program(fw):
        z = fw.tensor([[1, 2.5], [1j, np.complex64(2 - 1j)]])
        filled = fw.zeros(3, dtype=fw.cdouble).fill_(0.1 + 0.2j)
        filled[1] = 3j
        filled[fw.tensor([2])] = 1 - 1j
        return [
            z,
            filled,
            fw.tensor([1, 2], dtype=complex),
            fw.full((2,), 1 + 2j),
            fw.full((2,), z[1, 1]),
            fw.full_like(z, 2),
            z.new_full((1,), 1j),
            fw.eye(2, dtype=fw.cfloat),
            fw.linspace(0, 1, 3, dtype=fw.cfloat),
            fw.where(z == 1, 1j, z),
            z.masked_fill(z == 1, 2j),
            fw.add(z, z, alpha=2j),
            z.bool(),
            z * fw.tensor(np.complex64(2j)),
        ]

    assert_alike(program)


def test_python_numbers():
    z = plait.tensor([[0.5 + 2j]])
    assert z.item() == complex(z) == 0.5 + 2j
    assert z.tolist() == [[0.5 + 2j]]
    assert f"{z[0, 0]:.1f}" == "0.5+2.0j"
    assert complex(plait.tensor(2)) == 2
    assert (np.complex64(2j) * z).item() == -4 + 1j
    assert z.type() == "plait.ComplexFloatTensor"
    assert plait.tensor(1j)
    assert not plait.tensor(0j)
    assert float(plait.tensor(2 + 0j)) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: float(z[0]), "expected a real value"),
        (lambda z: z < 1, "lt: expected a real dtype"),
        (lambda z: z.max(), "expected a real dtype"),
        (lambda z: z.real.add_(1j), "complex"),
        (lambda z: z.real.fill_(1j), "fill_: expected a real value"),
        (lambda z: z.real.add(1, alpha=1j), "add: expected a real factor"),
        (lambda z: z.real.clamp(max=1j), "expected a real number"),
        (lambda z: z.real.imag, "imag: expected a complex tensor"),
        (lambda z: plait.view_as_complex(plait.ones(2, 3)[:, 1:]), "even"),
        (lambda z: plait.view_as_complex(plait.ones(2, 3)), "size 2"),
        (lambda z: plait.complex(z.real, z.real.double()), "two float32 or two float64"),
        (lambda z: plait.format_cast(z, "NC1HWC0"), "real dtype"),
        (lambda z: plait.arange(3, dtype=z.dtype), "arange: expected a real dtype"),
        (lambda z: z.requires_grad_().sum().backward(), "only for real scalar outputs"),
        (lambda z: z.requires_grad_().backward(plait.ones(2)), "complex only if the output is"),
        (plait.func.jacrev(plait.abs), "jacrev: expected real inputs"),
        (plait.func.jacfwd(plait.abs), "jacfwd: expected real inputs"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(plait.tensor([1j, 2]))


def test_a_cast_to_real_warns():
    with pytest.warns(UserWarning, match="discards the imaginary part"):
        assert plait.tensor([1 + 2j]).float().tolist() == [1]


@pytest.mark.parametrize(
    "array",
    [
        values(3, 7, dtype="complex64"),
        values(2000) * 1e5,
        np.array([1 + 2j, -30, complex("nan-infj")], "complex64"),
        np.array(1.5 - 0j),
        np.zeros((0, 2), "complex64"),
    ],
)
def test_printing(array):
    assert repr(plait.tensor(array)) == repr(torch.tensor(array)).replace("torch", "plait")


def test_random_numbers_have_variance_one():
    plait.manual_seed(0)
    parts = plait.view_as_real(plait.randn(20000, dtype=plait.cfloat))
    assert_close(parts.T.cov(), plait.eye(2) / 2, rtol=0, atol=0.02)
    parts = plait.view_as_real(plait.rand(20000, dtype=plait.cdouble))
    assert_close(parts.mean(0).tolist(), [0.5, 0.5], rtol=0, atol=0.01)
    assert make_tensor(9, dtype=plait.cfloat, device="cpu", low=1, high=2).imag.min() >= 1


def test_parts_are_views():
    z = plait.zeros(2, dtype=plait.cfloat)
    z.real += 1
    z.imag = plait.tensor([2.0, 3.0])
    plait.view_as_real(z)[0, 0] = 5
    assert z.tolist() == [5 + 2j, 1 + 3j]
    assert z.view(plait.float32).tolist() == [5, 2, 1, 3]


def write_parts(z, x):
    z = z * 2
    earlier = z.imag
    z.real[1:].mul_(x[1:, 0])
    z[0] = z[0].clone() * z[2].clone()
    return z * earlier


def write_pairs(z, x):
    x = x * 2
    earlier = plait.view_as_complex(x)[1:]
    plait.view_as_complex(x)[:2].mul_(z[1:])
    return x, earlier * 2


def overlap(z, x):
    z = z * plait.view_as_complex(x * 1)
    return z.mul_(z.imag.clone()).add_(z.real)


@pytest.mark.on_devices
@pytest.mark.parametrize("program", [write_parts, write_pairs, overlap])
def test_writes_through_views_of_another_dtype(program, device):
    def reference(*arrays):
        results = program(*map(plait.tensor, arrays))
        return [y.numpy() for y in results] if isinstance(results, tuple) else results.numpy()

    inputs = [values(3), values(3, 2, seed=1).real]
    check_op(
        program,
        inputs,
        reference,
        dtypes=[plait.float64],
        device=device,
        skip=["strides", "formats", "vmap"],
    )
    z, x = plait.tensor(values(4, 3)), plait.tensor(values(4, 3, 2).real)
    assert_close(
        plait.utils._pytree.tree_map(lambda y: y[2], plait.vmap(program)(z, x)), program(z[2], x[2])
    )


def test_gradcheck_knows_the_convention():
    class Square(plait.autograd.Function):
        @staticmethod
        def forward(ctx, z, conjugates):
            ctx.slope = 2 * (z.conj() if conjugates else z)
            return z * z

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.slope, None

    z = plait.tensor(values(3), requires_grad=True)
    assert gradcheck(Square.apply, (z, True))
    assert not gradcheck(Square.apply, (z, False), raise_exception=False)
    assert gradgradcheck(lambda z: z.conj() * z.sgn() / z.angle(), z, check_fwd_over_rev=True)


@pytest.mark.parametrize(
    "name", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam"]
)
@pytest.mark.parametrize("compiles", [False, True])
def test_training(name, compiles):
    def program(fw):
        layer = fw.nn.Linear(20, 10, dtype=fw.cdouble)
        state = {"weight": values(10, 20), "bias": values(10, seed=1)}
        layer.load_state_dict({key: fw.tensor(array) for key, array in state.items()})
        optimizer = getattr(fw.optim, name)(layer.parameters(), lr=0.1, weight_decay=0.1)
        x = fw.tensor(values(16, 20, seed=2))

        def step():
            optimizer.zero_grad()
            (layer(x) - 1j).abs().square().mean().backward()
            fw.nn.utils.clip_grad_norm_(layer.parameters(), 1)
            optimizer.step()

        step = fw.compile(step) if compiles and fw is plait else step
        for _ in range(4):
            step()
            optimizer.load_state_dict(optimizer.state_dict())
        return list(layer.parameters())

    assert_alike(program, 1e-7)


def test_modules_keep_imaginary_parts():
    layer = plait.nn.Linear(2, 2).to(plait.cfloat)
    layer.weight.data.fill_(1j)
    assert layer.double().weight.dtype == plait.cfloat
    assert layer.to(plait.float64).weight.dtype == plait.cdouble
    assert layer.weight.eq(1j).all()


def test_saved_graphs_and_dynamic_sizes(tmp_path):
    def function(z):
        table = plait.tensor([1j, 2, 3])
        return ((z * table).exp() @ z.mH).sum(1), table

    z = plait.tensor(values(9, 3))
    plait.trace(function, z, dynamic_shapes=[{0: "rows"}]).save(tmp_path / "z.graph")
    graph = plait.Graph.load(tmp_path / "z.graph")
    for rows in (9, 4, 1):
        assert_close(graph(z[:rows]), function(z[:rows]))


def test_a_custom_op_can_be_traced():
    @plait.library.custom_op("test_complex::turn", mutates_args=())
    def turn(z: plait.Tensor) -> plait.Tensor:
        return plait.from_numpy(z.numpy() * 1j)

    turn.register_fake(plait.empty_like)
    z = plait.tensor(values(3, 2))
    assert_close(plait.trace(lambda z: turn(z.T + 1), z)(z), (z.T + 1) * 1j)


@pytest.mark.parametrize("dtype", COMPLEX)
def test_numpy_and_dlpack_share_memory(dtype):
    array = values(3, 4, dtype=dtype)[:, ::2]
    z = plait.from_numpy(array)
    shared = [z.numpy(), np.from_dlpack(z), torch.from_dlpack(z), plait.from_dlpack(array)]
    z.mul_(1j)
    for other in shared:
        assert other.tolist() == array.tolist() == (values(3, 4, dtype=dtype)[:, ::2] * 1j).tolist()
    assert plait.tensor(array[::-1]).tolist() == array[::-1].tolist()


@pytest.mark.parametrize("dtype", COMPLEX)
def test_files_and_copies(dtype, tmp_path):
    z = plait.tensor(values(3, 4, dtype=dtype))
    saved = {"whole": z, "part": z.T[1:], "imag": z.imag, "leaf": z.clone().requires_grad_()}
    plait.save(saved, tmp_path / "z.pt")
    for loaded in (
        plait.load(tmp_path / "z.pt"),
        pickle.loads(pickle.dumps(saved)),
        copy.deepcopy(saved),
    ):
        assert_close(loaded, saved, rtol=0, atol=0)
        assert loaded["leaf"].requires_grad


@pytest.mark.parametrize("dtype", COMPLEX)
def test_pytorchs_files(dtype):
    z = torch.tensor(values(3, 4, dtype=dtype))
    saved = [z, z.T[1:], z.conj(), z.clone().conj().imag]
    file = io.BytesIO()
    torch.save(saved, file)
    file.seek(0)
    assert [x.tolist() for x in plait.load(file)] == [x.tolist() for x in saved]


@pytest.mark.parametrize("sparse", [False, True])
def test_a_complex_embedding(sparse):
    def run(fw):
        table = fw.tensor([[1j, 2], [3, 4 - 1j], [5j, 6]], requires_grad=True)
        at = fw.tensor([2, 0, 2])
        # PyTorch's embedding has no complex gradient.
        rows = fw.nn.functional.embedding(at, table, sparse=sparse) if fw is plait else table[at]
        (rows * rows).imag.sum().backward()
        return rows.tolist(), table.grad.tolist()

    assert run(plait) == run(torch)


def test_autocast_widens_the_parts_of_a_complex_number():
    def run(fw):
        with fw.autocast("cpu", dtype=fw.bfloat16):
            half = fw.eye(2) @ fw.tensor([[1.0, 0], [2, 0]])
            return fw.polar(half[:, 0], half[:, 1]).tolist(), fw.view_as_complex(half).tolist()

    assert run(plait) == run(torch)
