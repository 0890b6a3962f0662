"""`__torch_function__`, modes and subclasses, against PyTorch's running the same programs."""

import copy
import inspect
import io
import pickle
import threading

import pytest
import torch

import plait
import plait.nn.functional as F
from oracle import assert_same
from plait import overrides
from snippets import comparable, evaluate, lines


def same(program):
    """`program(framework)` gives equal results in both."""
    assert_same(comparable(program(plait)), comparable(program(torch)))


def classes(value):
    if isinstance(value, (tuple, list)):
        return [classes(item) for item in value]
    return type(value).__name__


def subclass(fw, name="Sub", base=None, **members):
    return type(name, (base or fw.Tensor,), members)


def spy(fw, log, base=None):
    """A subclass that notes each call."""

    class Spy(base or fw.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            log.append((func, args))
            return super().__torch_function__(func, types, args, kwargs)

    return Spy


def logging_mode(fw, log, label=""):
    class Mode(fw.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            log.append((label, func.__name__, [kind.__name__ for kind in types]))
            return func(*args, **(kwargs or {}))

    return Mode()


@lines("""
    s + 1, 2 * s, 1 - s, p / s, s @ p, p @ s, s**2, 2**s, -s, abs(s), s // 2, s % 2, s > p, p == s
    s == None, s != None, bool(s[0, 0]), float(s[0, 0]), len(s), s.tolist(), 1 in s
    s[0], s[..., None], s[s > 0], p[s > 0], p[0, s.argmax(0)], p[[0, 1], s.argmax(0)]
    list(s), [row for row in s], reversed(s), s.split(1), s.unbind(), s.max(0), fw.sort(s)
    s.T, s.mT, s.data, s.grad, s.dtype, s.ndim, tuple(s.shape), s.requires_grad
    s.clone(), s.detach(), s.float(), s.to(fw.int32), s.contiguous() is s, s.cpu() is s, p.to(s)
    s.new_zeros(2), s.new_tensor([1.0]), fw.zeros_like(s), fw.full_like(s, 2), p.type_as(s)
    fw.cat([p, s]), fw.stack((p, s), dim=1), fw.where(p > 0, p, other=s), fw.einsum("ij,jk", p, s)
    fw.linalg.norm(s), fw.special.expit(s), fw.trace(s), fw.broadcast_tensors(p, s)
    F.relu(s), F.linear(p, s), F.linear(p, p, bias=s[0]), F.softmax(s, 1), F.pad(s, (1, 1))
    F.mse_loss(p, s), F.layer_norm(s, [2]), F.interpolate(s[None, None], scale_factor=2)
    F.embedding(T([0]), s), F.dropout(s, 0.0), F.max_pool1d(s, 2), F.normalize(s)
    s.add_(1) is s, s.mul_(p) is s, p.add_(s), fw.add(p, p, out=s) is s, F.relu(s, True) is s
    t = s; s += 1; s[0] = 3; p[1] = s[0]; t is s, s, p
    fw.tensor(s.tolist()), fw.as_tensor(s) is s, fw.as_tensor(s, dtype=fw.int32), fw.Tensor(s)
    s.as_subclass(fw.Tensor), type(s)(p), type(s)([1, 2]), type(s)(2, 0), type(s)(), fw.is_tensor(s)
    w = fw.nn.Parameter(p); w * 2, w.T, w.data, w.detach(), w[0], w + s, fw.cat([w, w])
    b = fw.nn.Buffer(p); b * 2, b + s
    s.format = "xyxy"; [s.format]
    s.requires_grad = True; (s * s).sum().backward(); s.grad, s.is_leaf
    w = leaf(2); y = w.as_subclass(type(s)) * 3; y.sum().backward(); y, w.grad
    w = leaf(2); type(s)(w.expand(2, 2)).square().sum().backward(); [w.grad]
    w = leaf(2, 2); y = (w * s).sub_(1); y[0] *= 2; fw.autograd.grad(y.sum(), w)
    t = fw.Tensor._make_subclass(type(s), leaf(2) * 2, True); t, t.is_leaf
    [repr(s.long()), repr(s.long().sum()), f"{s.long()}"]
    fw.nn.init.ones_(s) is s, fw.nn.init.constant_(s, 2.0) is s, s
    [np.asarray(s).tolist(), s.numpy().tolist(), fw.from_dlpack(s), s * np.float64(2)]
""")
def test_a_subclass_survives_as_in_pytorch(source):
    def program(fw):
        p = fw.tensor([[1.0, -2.0], [3.0, 0.5]], dtype=fw.float64)
        results = evaluate(fw, source, p=p, s=(p * 1.5).as_subclass(subclass(fw)))
        return results, classes(results)

    same(program)


@pytest.mark.parametrize("layer", ["Linear", "LayerNorm", "Conv1d", "LSTM", "BatchNorm1d", "PReLU"])
def test_a_subclass_goes_through_layers(layer):
    def program(fw):
        sizes = {"Conv1d": (4, 4, 1), "Linear": (4, 4), "LSTM": (4, 4)}.get(layer, (4,))
        module = getattr(fw.nn, layer)(*sizes)
        result = module(fw.ones(2, 4, 4).as_subclass(subclass(fw)))
        (result[0] if layer == "LSTM" else result).sum().backward()
        return classes(result), [classes(weight.grad) for weight in module.parameters()]

    same(program)


OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "<<", ">>"]
CALLS = [
    *(form.format(op) for op in OPERATORS for form in ("s {} p", "p {} s", "2 {} s", "s {}= p; 0")),
    *(form.format(op) for op in ("<", "<=", "==", "!=") for form in ("s {} p", "2 {} s")),
    *("s @ p", "-s", "+s", "~s", "abs(s)", "len(s)", "repr(s)", "s[0]", "p[i]", "s[0] = 1; 0"),
    *("s.shape", "s.T", "s.data", "s.grad", "s.requires_grad = True; 0", "s.sum(0)", "s.numpy()"),
    *("fw.add(p, s)", "fw.sum(s)", "fw.cat([p, s])", "fw.einsum('ij', s)", "fw.linalg.norm(s)"),
    *("F.linear(p, s)", "F.relu(s)", "F.dropout(s)", "F.gelu(s)", "F.cross_entropy(s, p)"),
    *("s.to(fw.int8)", "s.clone()", "s.detach()", "s.tolist()", "s.requires_grad_()", "s.size()"),
]


@pytest.mark.parametrize("source", CALLS)
def test_an_override_gets_one_call_with_pytorchs_function(source):
    def program(fw):
        is_bitwise = any(sign in source for sign in ("&", "|", "^", "~", "<<", ">>"))
        p = fw.ones(2, 2, dtype=fw.int64 if is_bitwise else fw.float32)
        kind = spy(fw, log := [])
        s, i = p.clone().as_subclass(kind), fw.tensor([0]).as_subclass(kind)
        evaluate(fw, source, p=p, s=s, i=i)
        return log[:]

    [(theirs, their_args)], [(ours, our_args)] = program(torch), program(plait)
    name = torch.overrides.resolve_name(theirs).replace(".functional.einsum", ".einsum")
    assert ours == eval(name, {"torch": plait})
    assert ours == eval(overrides.resolve_name(ours))
    assert classes(our_args) == classes(their_args)


def test_every_function_reaches_an_override():
    class Duck:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func

    listed = overrides.get_overridable_functions()
    public = [value for name, value in vars(F).items() if name[0] != "_" and callable(value)]
    assert set(listed[F]) == set(public)
    assert {plait.cat, plait.einsum, plait.sin} <= set(listed[plait])
    for module in (plait, F, plait.linalg, plait.special, plait.nn.init, plait.autograd):
        for function in set(listed[module]) - {plait.tensor, plait.as_tensor, plait.asarray}:
            assert function(Duck()) is function
    methods = {name for name in dir(plait.Tensor) if name[0] != "_"} - {"as_subclass"}
    for name in methods:
        member = getattr(plait.Tensor, name)
        function = member.__get__ if isinstance(member, property) else member
        assert overrides.is_tensor_method_or_property(function), name
    assert not overrides.is_tensor_method_or_property(plait.sin)
    assert overrides.resolve_name(len) is None


def test_functions_written_in_python_still_act_as_functions():
    assert pickle.loads(pickle.dumps(F.dropout)) is copy.deepcopy(F.dropout) is F.dropout
    assert list(inspect.signature(F.dropout).parameters) == ["input", "p", "training", "inplace"]
    assert F.dropout.__name__ == "dropout" and F.dropout.__doc__ and inspect.isroutine(F.dropout)


def test_the_order_of_precedence():
    def program(fw):
        log = []

        def decline(cls, func, types, args=(), kwargs=None):
            log.append((cls.__name__, [kind.__name__ for kind in types]))
            return "answer" if cls.__name__ == "Last" else NotImplemented

        members = {"__torch_function__": classmethod(decline)}
        base, other, last = (type(name, (), members) for name in ("Base", "Other", "Last"))
        derived = type("Derived", (base,), {})
        answer = fw.cat([other(), base(), fw.ones(1), derived(), base(), last()])
        with pytest.raises(TypeError):
            fw.add(base(), other=other())
        with pytest.raises(TypeError, match="unsupported operand"):
            fw.ones(1) * base()
        return answer, fw.ones(1) + last(), log

    same(program)


def test_unrelated_subclasses_do_not_mix():
    def program(fw):
        first, second = subclass(fw, "First"), subclass(fw, "Second")
        a, b, c = (fw.ones(1).as_subclass(k) for k in (first, second, subclass(fw, "Third", first)))
        with pytest.raises(
            TypeError, match="add" if fw is torch else r"'plait.add'.*First, Second"
        ):
            fw.add(a, b)
        return classes([a + c, c + a])

    same(program)


def test_modes_nest_and_come_before_arguments():
    def program(fw):
        log = []
        s = fw.ones(2).as_subclass(subclass(fw))
        with logging_mode(fw, log, "outer"), logging_mode(fw, log, "inner"):
            x = fw.zeros(2)
            results = [fw.nn.functional.relu(x + 1), fw.mul(x, s), fw.tensor([1]), x[0], x.ndim]
            with fw._C.DisableTorchFunctionSubclass():
                results.append(s.sin())
            with fw._C.DisableTorchFunction():
                results.append(s.cos())
        return results, classes(results), classes(x + s), [entry[:2] for entry in log], log[6]

    same(program)


def test_a_mode_ends_with_an_error_and_stays_on_its_thread():
    class Failing(overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return NotImplemented if func is plait.ones else {}[func.__name__]

    made = []
    with pytest.raises(KeyError, match="zeros"), Failing():
        thread = threading.Thread(target=lambda: made.append(plait.zeros(1)))
        thread.start()
        thread.join()
        with pytest.raises(TypeError, match="no implementation.*plait.ones.*mode Failing"):
            plait.ones(1)
        plait.zeros(1)
    assert made[0] == plait.zeros(1)


def test_a_model_trains_alike_within_a_mode():
    def train():
        plait.manual_seed(0)
        nn = plait.nn
        model = nn.Sequential(
            nn.Conv1d(2, 4, 1), nn.BatchNorm1d(4), nn.TransformerEncoderLayer(4, 2)
        )
        optimizer = plait.optim.Adam(model.parameters())
        for (x,) in plait.utils.data.DataLoader(
            plait.utils.data.TensorDataset(plait.randn(4, 2, 4)), 2
        ):
            optimizer.zero_grad()
            model(x).square().sum().backward()
            optimizer.step()
        plait.save(copy.deepcopy(model).double().state_dict(), file := io.BytesIO())
        return plait.load(io.BytesIO(file.getvalue()))

    with overrides.BaseTorchFunctionMode():
        within = train()
    plait.testing.assert_close(within, train(), rtol=0, atol=0)


def test_a_function_of_ones_own_can_be_overridden():
    def program(fw):
        tools, log = fw.overrides, []

        @tools.wrap_torch_function(lambda a, b: (a,))
        def wrapped(a, b):
            return b

        def by_hand(a, *, b):
            if tools.has_torch_function_variadic(a, b):
                return tools.handle_torch_function(by_hand, (a, b), a, b=b)
            return a

        @fw.library.custom_op("tests::overridden", mutates_args=())
        def custom(x: fw.Tensor) -> fw.Tensor:
            return x + 1

        p, s = fw.ones(1), fw.ones(1).as_subclass(spy(fw, log))
        results = wrapped(s, p), wrapped(p, p), by_hand(p, b=s), by_hand(p, b=p), custom(s)
        assert [func for func, _ in log[:2]] == [wrapped, by_hand]
        values = (p, s, fw.nn.Parameter(p), 1.0)
        answers = [(tools.is_tensor_like(x), tools.has_torch_function([x])) for x in values]
        return classes(results), answers

    same(program)


def tagged(fw):
    """A subclass in the manner of the libraries that keep facts with an image."""

    class Tagged(fw.Tensor):
        def __new__(cls, data, tag=None):
            return fw.as_tensor(data).as_subclass(cls)

        def __init__(self, data, tag=None):
            super().__init__()
            self.tag = tag

        def new_empty(self, size):
            return type(self)(self.as_subclass(fw.Tensor).new_empty(size))

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            result = super().__torch_function__(func, types, args, kwargs or {})
            sources = args[0] if func is fw.stack else args
            tags = [x.tag for x in sources if isinstance(x, Tagged)]
            if isinstance(result, Tagged) and not hasattr(result, "tag"):
                result.tag = tags if func is fw.stack else tags[0]
            return result

    Tagged.__qualname__ = f"Tagged_{fw.__name__}"
    return Tagged


Tagged_plait, Tagged_torch = tagged(plait), tagged(torch)


def test_attributes_go_through_ops_copies_and_loaders():
    def program(fw):
        class Twice(fw.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x * 2

            @staticmethod
            def backward(ctx, grad):
                return grad * 2

        kind = Tagged_plait if fw is plait else Tagged_torch
        x, y = kind([1.0, 2.0], "x"), kind(fw.ones(2), tag=["y"])
        results = [x[0] * 2, 1 / y, copy.copy(x), copy.deepcopy(y), pickle.loads(pickle.dumps(y))]
        results += [*fw.utils.data.DataLoader([x, y], 2), Twice.apply(x.requires_grad_())]
        assert results[3].tag is not y.tag
        results[-1].sum().backward()
        return results, classes(results), [z.tag for z in results], x.grad

    same(program)


def test_a_subclass_is_made_in_new():
    def program(fw):
        class Made(fw.Tensor):
            def __new__(cls, data, tag):
                return super().__new__(cls, data)

        class Initialized(fw.Tensor):
            def __init__(self, data):
                self.count = len(data)

        class Passing(fw.Tensor):
            def __init__(self, data):
                super().__init__(data)

        with pytest.raises(TypeError):
            Passing([1.0])
        with pytest.raises(TypeError):
            fw.ones(1).as_subclass(int)
        results = Made([1, 2], "tag"), Initialized([3.0])
        return results, classes(results), results[1].count

    same(program)


def test_a_parameter_never_drops_an_override():
    x = Tagged_plait([1.0], "x")
    for kind in (plait.nn.Parameter, plait.nn.Buffer):
        with pytest.raises(NotImplementedError, match="__torch_function__ of Tagged"):
            kind(x)
        assert type(kind(x.as_subclass(subclass(plait)))) is kind
    both = spy(plait, log := [], plait.nn.Parameter)
    layer = plait.nn.Linear(1, 1, bias=False)
    layer.weight = both(plait.ones(1, 1))
    layer(plait.ones(1)).backward()
    assert F.linear in [func for func, _ in log] and next(layer.parameters()).grad == 1


@pytest.mark.parametrize("base", [plait.Tensor, plait.nn.Parameter])
def test_torch_dispatch_is_refused(base):
    kind = subclass(plait, "Logged", base, __torch_dispatch__=classmethod(lambda *_: None))
    for make in (kind, lambda x: x.as_subclass(kind)):
        with pytest.raises(NotImplementedError, match="Logged.*__torch_dispatch__"):
            make(plait.ones(2))


def test_a_graph_never_bypasses_an_override():
    x, log = Tagged_plait([1.0], "x"), []
    compiled = plait.compile(lambda x: x.sin())
    with plait._C.DisableTorchFunctionSubclass():
        assert type(compiled(x)) is plait.Tensor
    assert [compiled(x).tag for _ in range(3)] == ["x"] * 3
    plain = plait.ones(1)
    compiled(plain)
    with logging_mode(plait, log):
        compiled(plain)
    assert log == [("", "sin", [])]
    for function, example in [(plait.sin, x), (lambda y: x + y, plain), (Tagged_plait, plain)]:
        with pytest.raises(RuntimeError, match="__torch_function__"):
            plait.trace(function, example)
