"""Datapipes, beside PyTorch's."""

import functools
import importlib
import io
import json
import operator
import pickle
import warnings

import numpy as np
import pytest
import torch
from PIL import Image

import plait
from plait.utils import data
from plait.utils.data.datapipes.iter import FileLister, IterableWrapper
from plait.utils.data.datapipes.utils.decoder import handle_extension, imagehandler
from snippets import lines

pytestmark = pytest.mark.on_devices


def double(x):
    return 2 * x


def third(x):
    return x % 3


def is_odd(x):
    return x % 2 == 1


def parity_or_none(x):
    return x % 2 if x % 5 else None


def length(pipe):
    try:
        return len(pipe)
    except TypeError:
        return "no length"


def outline(value):
    """A pipe as its length and two passes, and other values without the framework's name."""
    if isinstance(value, (data.IterDataPipe, torch.utils.data.IterDataPipe)):
        return length(value), outline(list(value)), outline(list(value))
    if isinstance(value, (data.MapDataPipe, torch.utils.data.MapDataPipe)):
        return len(value), outline([value[i] for i in range(len(value))])
    if isinstance(value, (list, tuple)):
        return type(value).__name__, [outline(item) for item in value]
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items()}
    if isinstance(value, (plait.Tensor, torch.Tensor, np.ndarray)):
        return str(value.dtype).split(".")[-1], value.tolist()
    return value


def shape_of(graph):
    return [(type(pipe).__name__, shape_of(sources)) for pipe, sources in graph.values()]


def run(fw, source, **variables):
    def module(name):
        return importlib.import_module(f"{fw.__name__}.utils.data{name}")

    class Counter(fw.utils.data.IterDataPipe):
        """Has no length, and state that `reset` clears."""

        count = 0

        def reset(self):
            self.count = 0

        def __iter__(self):
            while self.count < 4:
                self.count += 1
                yield self.count

    scope = {**globals(), **variables, "fw": fw, "Counter": Counter, "add": operator.add}
    for name in ("", ".graph", ".graph_settings", ".datapipes.iter"):
        scope |= {
            key: value
            for key, value in vars(module(name)).items()
            if key[0].isupper() or key not in scope
        }
    wrap = scope["W"] = scope["IterableWrapper"]
    scope["PRIORITIES"] = module(".datapipes.iter.sharding").SHARDING_PRIORITIES
    scope["S"] = module(".datapipes.map").SequenceWrapper
    scope |= {"p": wrap(range(10)), "q": wrap("abc"), "m": scope["S"](range(5))}
    scope |= {"rows": wrap([(1, 2, 3), (4, 5, 6)]), "dicts": wrap([{"x": 1, "y": 2}])}
    statements, _, expression = source.rpartition("; ")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        exec(statements, scope)
        return outline(eval(expression, scope))


@lines("""
    p, W([]), W([1], deepcopy=False).map(double).map(str).concat(q).batch(9).map(len).filter(is_odd)
    items = [[1]]; list(W(items).map(list.pop)), items, list(W(items, False).map(list.pop)), items
    Counter(), Counter().map(double), Counter().batch(3), Counter().zip(p), Counter().concat(p)
    p.map(double), rows.map(double, 1), rows.map(double, 0, 2), rows.map(double, -1, -1)
    rows.map(add, (0, 2)), rows.map(add, [2, 0]), rows.map(add, (0, 1), [2]), \
        rows.map(list).map(double, 1)
    dicts.map(double, "x"), dicts.map(double, "x", "z"), dicts.map(add, ("y", "x"))
    p.filter(is_odd), rows.filter(is_odd, 0), rows.filter(operator.lt, (0, 1))
    p.batch(4), p.batch(4, True), p.batch(20, drop_last=True), p.batch(3, wrapper_class=tuple)
    chunk = next(iter(p.batch(3))); chunk.as_str("-"), list(chunk.raw_iterator()), repr(chunk)
    n = W([[[1], [2, 3]], [[4]]]); n.unbatch(), n.unbatch(2), n.unbatch(-1), n.unbatch(0)
    p.batch(4).collate(), rows.batch(2).collate(), p.batch(4).collate(sum), \
        p.batch(4).collate(collate_fn=len)
    s = p.shuffle(buffer_size=3); sorted(s), len(s), s.set_shuffle(False), p.shuffle(buffer_size=1)
    sorted(p.batch(3).shuffle(unbatch_level=1)), length(Counter().shuffle())
    s = p.shuffle(); list(s.set_seed(1)) == list(s.set_seed(1)), list(s.set_seed(1)) == list(s)
    s = p.shuffle(); fw.manual_seed(0); a = list(s); fw.manual_seed(0); a == list(s), a == list(s)
    Sampler(q), sorted(Sampler(p, RandomSampler)), \
        len(Sampler(p, RandomSampler, sampler_kwargs={"num_samples": 3}))
    p.concat(q), q.concat(), p.zip(q), q.zip(p, W([])), p.mux(q), q.mux(p, W("xy")), p.mux(W([]))
    a, b = p.fork(2); len(a), list(a), list(b), list(zip(a, b)), p.fork(1) is p
    a, b = p.fork(2, buffer_size=1); list(zip(a, b))
    a, b = p.fork(2, buffer_size=10); list(a), list(b)
    a, b = p.fork(2, buffer_size=-1); list(b), list(b), list(a)
    a, b = p.fork(2); i = iter(a); next(i), next(i), list(a), list(b)
    [x is y for copy in (None, "shallow") for x, y in zip(*W([[[1]]]).fork(2, copy=copy))]
    [x[0] is y[0] for copy in ("shallow", "deep") for x, y in zip(*W([[[1]]]).fork(2, copy=copy))]
    a, b = p.fork(2); a.map(double).zip(b)
    a, b, c = p.demux(3, third); length(a), list(b), list(a), list(c), list(zip(a, b, c))
    a, b = p.demux(2, parity_or_none, drop_none=True); list(a), list(b), a.mux(b)
    a, b = p.demux(2, is_odd, buffer_size=5); list(a), list(b)
    p.groupby(third), p.groupby(third, keep_key=True), p.groupby(third, group_size=2)
    p.groupby(third, buffer_size=4), p.groupby(third, buffer_size=4, group_size=3, \
        guaranteed_group_size=2)
    p.groupby(third, buffer_size=3, group_size=2, drop_remaining=True)
    [apply_sharding(W(range(n)).sharding_filter().map(double), \
        3, i) for n in (0, 10) for i in range(3)]
    s = p.sharding_filter(); s.apply_sharding(2, 1, PRIORITIES.DISTRIBUTED); \
        s.apply_sharding(2, 0, PRIORITIES.MULTIPROCESSING); s
    s = p.sharding_filter(PRIORITIES.DISTRIBUTED); \
        s.apply_sharding(2, 1, PRIORITIES.DISTRIBUTED); \
        s.apply_sharding(3, 0, PRIORITIES.MULTIPROCESSING); s
    m, m.map(double), m.map(), m.batch(2), m.batch(2, True), m.concat(S("ab")), m.zip(S("ab"))
    S({"a": 1})["a"], sorted(m.shuffle()), len(m.shuffle()), sorted(m.shuffle(indices=[4, 1]))
    [pickle.loads(pickle.dumps(x)) for x in (p.map(double).filter(is_odd), p.groupby(third), \
        q.mux(p).batch(2).unbatch(), m.map(double).batch(2))]
    a, b = p.fork(2); next(iter(a)); pickle.loads(pickle.dumps(a.zip(b)))
    s = p.shuffle().set_seed(3); list(pickle.loads(pickle.dumps(s))) == list(s)
    a, b = p.fork(2); shape_of(traverse_dps(a.map(double).zip(b, q).batch(2)))
    a, b = p.demux(2, is_odd); len(get_all_graph_pipes(traverse_dps(a.mux(b)))), \
        shape_of(traverse_dps(m.zip(m.map())))
    c = W([]); c.others = {"a": [p, (q,)], "self": c}; shape_of(traverse_dps(c))
    apply_shuffle_settings(p.shuffle().map(double), False), \
        type(apply_shuffle_settings(p, True)).__name__
    s = p.shuffle().map(double); a, b = [list(apply_random_seed(s, \
        fw.Generator())) for _ in "ab"]; a == b
    list(DataLoader(p.shuffle(), 4, shuffle=False)), list(DataLoader(m.map(double), 2)), \
        len(DataLoader(p, 4))
    list(DataLoader(p.sharding_filter(), 2, num_workers=2)), \
        list(DataLoader(q, None, num_workers=2))
    d = DataLoader(p.shuffle().sharding_filter(), None, num_workers=2, persistent_workers=True); \
        a, b = list(d), list(d); sorted(a), sorted(b), a == b
    str(p), repr(p.map(double)), "map" in dir(p), "shuffle" in dir(m), p.map.__doc__ is None
""")
def test_results_match_pytorch(source):
    assert run(plait, source) == run(torch, source)


@lines("""
    p.nothing
    m.nothing
    p.map(3)
    p.map(add)
    rows.map(double, (0, 1))
    p.map(double, output_col=1)
    rows.map(double, 0, (1, 2))
    rows.map(double, 7)
    dicts.map(double, "z")
    p.filter(double)
    p.batch(0)
    p.unbatch()
    p.batch(2).unbatch(-2)
    p.shuffle(buffer_size=0)
    Sampler(Counter())
    Concater()
    p.concat([1])
    p.zip([1])
    len(Counter().concat(p))
    p.fork(0)
    p.fork(2, copy="twice")
    list(p.fork(2, buffer_size=4)[0])
    p.demux(0, third)
    list(p.demux(2, third)[0])
    list(p.demux(2, is_odd, buffer_size=4)[0])
    p.groupby(third, buffer_size=2, group_size=3)
    p.groupby(third, guaranteed_group_size=2)
    p.groupby(third, buffer_size=3, group_size=2)
    p.sharding_filter().apply_sharding(2, 2)
    apply_sharding(p.sharding_filter().sharding_filter(), 2, 0)
    s = p.sharding_filter(); s.apply_sharding(2, 0); s.apply_sharding(2, 0, PRIORITIES.DISTRIBUTED)
    i = iter(p); next(i); next(iter(p)); next(i)
    p.zip(p)
    a, b = p.fork(2); i = iter(a); next(i); next(iter(a)); next(i)
    q.open_files("w")
    q.open_files("b", encoding="utf-8")
    p.open_files()
    len(FileLister())
    m.batch(0)
    m.batch(2)[3]
    m.batch(2, True)[2]
    m.concat(p)
    m.concat(m)[10]
    m.zip(S("ab"))[2]
    traverse_dps([p])
    functional_datapipe("map")(Counter)
""")
def test_errors_match_pytorch(source):
    with pytest.raises(Exception) as theirs:
        run(torch, source)
    with pytest.raises(theirs.type):
        run(plait, source)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "deep").mkdir()
    for name, text in {
        "b.txt": "žába",
        "a.json": '{"a": [1]}',
        "c.cls": "7",
        "deep/d.txt": "d",
    }.items():
        (tmp_path / name).write_text(text, "utf-8")
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    Image.fromarray(pixels).save(tmp_path / "deep/e.png")
    return str(tmp_path)


@lines("""
    FileLister(root), FileLister(root, "*.txt", recursive=True), \
        FileLister([root], ["a*", "c*"], length=2)
    W([root + "/deep", root + "/b.txt"]).list_files(abspath=True)
    [(name, file.read()) for name, file in FileLister(root).open_files(encoding="utf-8")]
    FileLister(root).open_files("b").read_from_stream(), \
        FileLister(root).open_files("rb", length=3).read_from_stream(3)
""")
def test_files_match_pytorch(source, folder):
    assert run(plait, source, root=folder) == run(torch, source, root=folder)


# PyTorch 2.16 has no routed decoder to compare with.
def test_files_are_decoded_by_their_extension(folder):
    def decoded(*handlers):
        return [value for _, value in FileLister(folder).open_files("b").routed_decode(*handlers)]

    assert decoded() == [{"a": [1]}, "žába", 7]
    assert decoded(handle_extension("txt", len))[1] == len("žába".encode())


def test_images_are_decoded_as_specified(folder):
    def decoded(spec):
        files = FileLister(folder + "/deep", "*.png").open_files("b")
        return outline(next(iter(files.routed_decode(imagehandler(spec))))[1])

    with Image.open(folder + "/deep/e.png") as image:
        for mode in ("RGB", "RGBA", "L"):
            assert decoded(f"{mode.lower()}8") == outline(np.array(image.convert(mode)))
        assert decoded("torchrgb8") == outline(np.array(image).transpose(2, 0, 1))
    with pytest.raises(Exception, match="cmyk"):
        imagehandler("cmyk")


@pytest.mark.parametrize("fw", [plait, torch])
def test_a_users_pipe_becomes_a_method(fw):
    d = fw.utils.data

    @d.functional_datapipe("plait_test_repeat")
    class Repeat(d.IterDataPipe[int]):
        def __init__(self, source, times):
            self.source, self.times = source, times

        def __iter__(self):
            for item in self.source:
                yield from [item] * self.times

    wrapped = d.datapipes.iter.IterableWrapper([1, 2])
    assert list(wrapped.plait_test_repeat(2).map(double)) == [2, 2, 4, 4]
    marked = d.non_deterministic(Repeat)
    with d.guaranteed_datapipes_determinism(), pytest.raises(TypeError, match="non-deterministic"):
        marked(wrapped, 1)


def test_validation():
    class Numbers(data.IterDataPipe[tuple[int, str]]):
        @data.argument_validation
        def __init__(self, source: data.IterDataPipe):
            self.source = source

        @data.runtime_validation
        def __iter__(self):
            yield from self.source

    with pytest.raises(TypeError, match="'source' as an IterDataPipe"):
        Numbers([])
    pipe = Numbers(IterableWrapper([(1, "a"), (2, 3)]))
    with pytest.raises(RuntimeError, match="found .2, 3."):
        list(pipe)
    with data.runtime_validation_disabled():
        assert len(list(pipe)) == 2


def test_a_lambda_is_pointed_out():
    with pytest.warns(UserWarning, match="not supported by pickle"):
        IterableWrapper([]).map(lambda x: x)


def test_decoding_runs_no_code_and_names_the_file(tmp_path):
    (tmp_path / "a.pickle").write_bytes(pickle.dumps(functools.partial(print)))
    with pytest.raises(RuntimeError, match="cannot decode .*a.pickle"):
        list(FileLister(tmp_path).open_files("b").routed_decode())
    plait.save({"x": plait.ones(2)}, file := io.BytesIO())
    files = [
        ("a.pickle", pickle.dumps([1])),
        ("b.json", "\ufeff[2]".encode()),
        ("c.pt", file.getvalue()),
    ]
    decoded = [value for _, value in IterableWrapper(files).routed_decode()]
    assert json.dumps(decoded, default=plait.Tensor.tolist) == '[[1], [2], {"x": [1.0, 1.0]}]'


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_pipeline_reaches_spawned_workers(method):
    pipe = IterableWrapper(range(9)).shuffle().sharding_filter().map(operator.neg)
    loader = data.DataLoader(pipe, None, num_workers=2, multiprocessing_context=method)
    assert sorted(loader) == list(range(-8, 1))
