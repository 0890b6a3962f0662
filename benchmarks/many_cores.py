"""Predicts how a workload would scale to more cores than this machine has. It is a model.

    many_cores.py plait NAME [MODE] [bf16] [scale=N] [threads=N]

The arguments are those of workloads.py, and NAME may be one of field.py. Each kernel cuts up its
work for that many threads, by default 64, and one thread does the parts in turn. A region of parts
is taken to last as long as its longest, plus the time to start and join threads. oneDNN cannot be
rehearsed, so its work is taken to divide evenly. Memory is taken to keep up, which it will not.
"""

import sys
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import field as field_work
import workloads
from framework import fw

#: For the threads to start on a region and to be joined again.
REGION_MICROSECONDS = 5
ROUNDS = 3


@dataclass
class Kernel:
    """Times are in microseconds, summed over its calls."""

    work: float = 0
    serial: float = 0
    #: That of oneDNN.
    assumed: float = 0
    predicted: float = 0
    #: For each region, its time on one thread and its tasks.
    regions: list[tuple[float, int]] = field(default_factory=list)


def profiled(call: workloads.Workload) -> list[list[Any]]:
    """The events of several calls, which line up with each other."""
    for _ in range(3):
        call()
    rounds = []
    for _ in range(ROUNDS):
        with fw.profiler.profile() as profile, fw.profiler.record_function("outside kernels"):
            call()
        rounds.append(profile.events())
    # Winograd's checks depend on the values, and add regions to some calls.
    return [one for one in rounds if [e.name for e in one] == [e.name for e in rounds[-1]]]


def model(rounds: list[list[Any]], threads: int) -> dict[str, Kernel]:
    kernels: dict[str, Kernel] = defaultdict(Kernel)
    events = rounds[-1]
    times = [min(e.self_cpu_time_total for e in same) for same in zip(*rounds, strict=True)]
    callers: list[Any] = []
    for index, event in enumerate(events):
        while callers and callers[-1].start + callers[-1].cpu_time_total <= event.start:
            callers.pop()
        if event.category != "rehearsal":
            callers.append(event)
        kernel, time = kernels[callers[-1].name], times[index]
        if event.name == "parallel":
            end = index + 1
            while end < len(events) and events[end].name == "part":
                end += 1
            parts = times[index + 1 : end]
            kernel.work += sum(parts)
            kernel.predicted += max(parts) + REGION_MICROSECONDS
            kernel.regions.append((sum(parts), event.input_shapes[0][0]))
        elif event.name == "oneDNN":
            kernel.work += time
            kernel.assumed += time
            kernel.predicted += min(time, time / threads + REGION_MICROSECONDS)
        elif event.name != "part":
            kernel.work += time
            kernel.serial += time
            kernel.predicted += time
    return kernels


def typical_tasks(kernel: Kernel) -> str:
    """Half of the time in its regions is spent in those with this many tasks or fewer."""
    left = sum(time for time, _ in kernel.regions) / 2
    for time, tasks in sorted(kernel.regions, key=lambda region: region[1]):
        if (left := left - time) <= 0:
            return str(tasks)
    return ""


def main() -> None:
    threads = next((int(word[8:]) for word in sys.argv if word.startswith("threads=")), 64)
    call = (workloads.WORKLOADS | field_work.WORKLOADS)[sys.argv[2]]()
    fw.set_num_threads(1)
    alone = min(workloads.seconds_for(call) for _ in range(2 + ROUNDS)) * 1e6
    fw.set_num_threads(threads)
    fw._C._set_rehearsing(True)
    kernels = model(profiled(call), threads)
    work = sum(kernel.work for kernel in kernels.values())
    predicted = sum(kernel.predicted for kernel in kernels.values())

    print(
        f"| Kernel | Share | Tasks | Serial | In oneDNN | Share on {threads} threads | Speed-up |"
    )
    print("|---" * 7 + "|")
    for name, k in sorted(kernels.items(), key=lambda item: -item[1].predicted):
        if k.predicted >= predicted / 100:
            print(
                f"| {name} | {k.work / work:.1%} | {typical_tasks(k)} | {k.serial / k.work:.1%} "
                f"| {k.assumed / k.work:.0%} | {k.predicted / predicted:.1%} "
                f"| {k.work / k.predicted:.1f} |"
            )
    print(
        f"\nOne thread takes {alone / 1e3:.1f} ms, and {work / 1e3:.1f} ms for the parts of "
        f"{threads}.\nA model, not a measurement: {threads} threads would take "
        f"{predicted / 1e3:.2f} ms, and be {min(alone, work) / predicted:.1f} times as fast."
    )


if __name__ == "__main__":
    main()
