import json
import threading

import pytest

import plait
from plait.profiler import ProfilerActivity, profile, record_function


def work(x):
    return (x @ x).softmax(0).sin().cos()


def test_eager_ops_sections_and_the_table():
    x = plait.randn(64, 64)
    with profile(activities=[ProfilerActivity.CPU], record_shapes=True) as run:
        with record_function("twice"):
            work(x), work(x[:8, :8])
        thread = threading.Thread(target=x.exp)
        thread.start()
        thread.join()
    x.tanh()
    events = run.events()
    assert [event.name for event in events] == [
        "twice",
        *["matmul", "softmax", "sin", "cos"] * 2,
        "exp",
    ]
    assert events[1].input_shapes == [(64, 64), (64, 64)]
    assert events[-1].thread != events[0].thread
    inner = sum(event.cpu_time_total for event in events[1:-1])
    assert events[0].self_cpu_time_total == pytest.approx(events[0].cpu_time_total - inner)

    rows = {row.key: row for row in run.key_averages()}
    assert rows["matmul"].count == 2
    assert rows["matmul"].cpu_time == pytest.approx(rows["matmul"].cpu_time_total / 2)
    assert len(run.key_averages(group_by_input_shape=True)) == 10
    lines = run.key_averages().table(sort_by="cpu_time_total", row_limit=2).splitlines()
    assert [len(lines), lines[0].split()[0], lines[1].split()[0]] == [4, "Name", "twice"]


def test_a_graph_shows_its_kernels_in_a_chrome_trace(tmp_path):
    compiled, x = plait.compile(work), plait.randn(64, 64)
    compiled(x), compiled(x)
    with profile() as run, record_function('a "name"\n'):
        compiled(x)
    run.export_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events] == [
        'a "name"\n',
        "graph",
        "matmul",
        "softmax",
        "sin+cos",
    ]
    assert {event["ph"] for event in events} == {"X"}
    assert (
        events[1]["ts"] + events[1]["dur"] >= events[-1]["ts"] + events[-1]["dur"] > events[1]["ts"]
    )


def test_misuse():
    with profile() as run:
        with pytest.raises(RuntimeError, match="no other profile"):
            profile().start()
        with pytest.raises(RuntimeError, match="to have ended"):
            run.events()
    with pytest.raises(ValueError, match="sort_by"):
        run.key_averages().table(sort_by="cuda_time_total")
    with pytest.raises(NotImplementedError, match="CPU or CUDA"):
        profile(activities=[ProfilerActivity.CUDA, "XPU"])
