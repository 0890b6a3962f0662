"""Shared tensors, and `plait.multiprocessing`."""

import os
import signal
import sys

import numpy as np
import pytest

import loader_kit as kit
import plait
import plait.multiprocessing as mp
from loader_kit import START_METHODS
from plait import nn


def add_one(*tensors):
    for tensor in tensors:
        tensor.add_(1)


def add_one_and_return(inbox, outbox):
    tensor = inbox.get()
    outbox.put((tensor.add_(1), plait.arange(3)))
    inbox.get()


def take_a_step(_index, model):
    model(plait.ones(1, 2)).sum().backward()
    plait.optim.SGD(model.parameters(), 1.0).step()


def fail(index, how):
    if index == 0:
        signal.pause()
    if how == "signal":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "exit":
        sys.exit(3)
    raise ValueError("long " * 10**5)


def test_sharing_keeps_values_views_and_arrays_alive():
    x = plait.arange(6.0)
    view, array = x[2:], x.numpy()
    assert not x.is_shared() and x.share_memory_() is x and view.is_shared()
    view.zero_()
    assert x.tolist() == [0, 1, 0, 0, 0, 0]
    np.testing.assert_array_equal(array, np.arange(6))
    assert plait.empty(0).share_memory_().is_shared()
    with pytest.raises(RuntimeError, match="on the CPU"):
        plait.empty(1, device="meta").share_memory_()


def test_a_packed_result_can_be_shared():
    y = nn.Conv2d(4, 8, 3)(plait.randn(1, 4, 6, 6)).detach()
    expected = y + 1
    (process := mp.get_context("fork").Process(target=add_one, args=[y.share_memory_()])).start()
    process.join()
    assert y.equal(expected)


@pytest.mark.parametrize("method", START_METHODS)
def test_a_process_writes_to_the_views_that_it_is_given(method):
    x = plait.zeros(2, 3).share_memory_()
    (process := mp.get_context(method).Process(target=add_one, args=(x[1], x[:, 2]))).start()
    process.join()
    assert (process.exitcode, x.tolist()) == (0, [[0, 0, 1], [1, 1, 2]])


@pytest.mark.parametrize("method", START_METHODS)
def test_queues_share_in_both_directions(method):
    context, x = mp.get_context(method), plait.zeros(3, dtype=plait.bfloat16)
    there, back = context.Queue(), context.Queue()
    (process := context.Process(target=add_one_and_return, args=(there, back))).start()
    there.put(x)
    same, new = back.get(timeout=kit.PATIENCE_IN_SECONDS)
    there.put(None)
    process.join()
    assert (x.tolist(), same.data_ptr(), new.tolist()) == ([1, 1, 1], x.data_ptr(), [0, 1, 2])


def test_a_tensor_with_a_history_is_refused():
    with pytest.raises(RuntimeError, match="non-leaf"):
        mp.Pipe()[0].send(plait.ones(1, requires_grad=True) * 2)


def test_processes_train_one_shared_model():
    model = nn.Linear(2, 1).share_memory()
    expected = model.weight.detach() - 1
    assert mp.spawn(take_a_step, (model,)) is None
    plait.testing.assert_close(model.weight.detach(), expected)


@pytest.mark.parametrize(
    ("how", "kind", "match"),
    [
        ("raise", mp.ProcessRaisedException, "(?s)Process 1 .*ValueError: long"),
        ("exit", mp.ProcessExitedException, "process 1 terminated with exit code 3"),
        ("signal", mp.ProcessExitedException, "process 1 terminated with signal SIGKILL"),
    ],
)
def test_one_failure_ends_all_processes(how, kind, match):
    context = mp.start_processes(fail, (how,), 2, join=False, start_method="fork")
    with pytest.raises(kind, match=match) as caught:
        while not context.join():
            pass
    assert caught.value.error_index == 1 and not any(map(kit.is_running, context.pids()))


def test_the_file_system_strategy_lifts_the_limit_on_shared_tensors():
    printed = kit.output_of("""
        import resource
        import plait.multiprocessing as mp
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 256))
        mp.set_sharing_strategy("file_system")
        kept = [plait.ones(1).share_memory_() for _ in range(100)]
        print(mp.get_sharing_strategy(), sum(kept).item())
    """)
    assert printed == "file_system 100.0"
    with pytest.raises(AssertionError, match="invalid sharing strategy"):
        mp.set_sharing_strategy("pigeon")
