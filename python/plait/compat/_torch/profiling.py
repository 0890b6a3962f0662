"""The parts of PyTorch's profilers that plait's lacks."""

import enum

from plait import profiler
from plait.compat._additions import answer, at, provide
from plait.compat._lacking import lack

answer("profiler.kineto_available autograd.kineto_available autograd._profiler_enabled", False)
provide("autograd.profiler.record_function", profiler.record_function)
lack("""
    autograd.profiler.EventList autograd.profiler.emit_nvtx autograd.profiler.profile
    autograd.profiler_util.EventList autograd.profiler_util.FunctionEvent profiler.schedule
    profiler.tensorboard_trace_handler
""")


@at("profiler.ProfilerAction")
class _Action(enum.Enum):
    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3
