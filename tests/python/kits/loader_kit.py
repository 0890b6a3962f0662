"""Datasets and probes for the tests of loaders. Spawned workers import it, so it has no PyTorch."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np

import plait
from plait.utils import data

START_METHODS = ["fork", "spawn", "forkserver"]
# It ends a test that hangs. No machine is so busy that a sound test takes this long.
PATIENCE_IN_SECONDS = 600


class Noisy(data.Dataset):
    """The index, and a number from each global generator."""

    def __init__(self, length=20):
        self.length = length

    def __getitem__(self, index):
        return index, random.random(), np.random.rand(), plait.rand(())

    def __len__(self):
        return self.length


class Frames(data.Dataset):
    """Samples large enough to cross in shared memory."""

    def __init__(self, length=20, side=128):
        self.length, self.side = length, side

    def __getitem__(self, index):
        return plait.full((self.side, self.side), float(index)), index

    def __len__(self):
        return self.length


class Acting(data.Dataset):
    """Calls `actions[index]` before it gives the index."""

    def __init__(self, actions, length=20):
        self.actions, self.length = actions, length

    def __getitem__(self, index):
        self.actions.get(index, int)()
        return index

    def __len__(self):
        return self.length


class Shares(data.IterableDataset):
    """Worker `w` gives `lengths[w]` samples."""

    def __init__(self, *lengths):
        self.lengths = lengths

    def __iter__(self):
        worker = info.id if (info := data.get_worker_info()) else 0
        return ((100 * worker + n, random.random()) for n in range(self.lengths[worker]))


def describe_worker(_batch):
    info = data.get_worker_info()
    return info.id, info.num_workers, info.seed, len(info.dataset), plait.get_num_threads()


def process_id(_batch):
    return os.getpid()


def stuck():
    """Holds the interpreter's lock, and answers no polite signal."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sum(range(2**62))


def plain(batches):
    return [[column.tolist() for column in batch] for batch in batches]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_IN_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


def shared_mappings():
    """The address ranges of plait's shared memory in this process."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    spans = (line.split()[0].split("-") for line in lines if "memfd:plait" in line)
    return [range(int(start, 16), int(end, 16)) for start, end in spans]


def private_megabytes(pid="self"):
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty")) / 1024


@contextlib.contextmanager
def program(source, *wrapper):
    """A running script that has this module's names, in a process group of its own."""
    # A shell starts its background jobs with Ctrl-C ignored, and children inherit that.
    script = "from loader_kit import *; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    script += textwrap.dedent(source)
    with subprocess.Popen(
        [*wrapper, sys.executable, "-u", "-c", script],
        cwd=Path(__file__).parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def output_of(source, *wrapper):
    with program(source, *wrapper) as process:
        printed, errors = process.communicate(timeout=PATIENCE_IN_SECONDS)
    assert (process.returncode, errors) == (0, "")
    return printed.strip()


GENERATORS = {
    "numpy": np.random.default_rng,
    "philox": lambda seed: np.random.Generator(np.random.Philox(seed)),
    "legacy": np.random.RandomState,
    "legacy_pcg": lambda seed: np.random.RandomState(np.random.PCG64(seed)),
    "python": random.Random,
    "plait": lambda seed: plait.Generator().manual_seed(seed or 0),
}


class Jitter:
    """A transform that gives a number from a generator of its own."""

    __slots__ = ("generator",)

    def __init__(self, kind="numpy", seed=0):
        self.generator = GENERATORS[kind](seed)

    def __call__(self, _=None):
        if isinstance(self.generator, plait.Generator):
            return plait.rand((), generator=self.generator, dtype=plait.float64).item()
        return float(self.generator.random())


class Transformed(data.Dataset):
    def __init__(self, *transforms, length=12):
        self.transforms, self.length = transforms, length

    def __getitem__(self, index):
        return [transform() for transform in self.transforms]

    def __len__(self):
        return self.length


class TransformedStream(data.IterableDataset):
    """Each worker takes its share of a shuffled order."""

    def __init__(self, transform):
        self.transform, self.generator = transform, random.Random(0)

    def __iter__(self):
        self.generator.shuffle(order := list(range(12)))
        info = data.get_worker_info()
        share = order[info.id :: info.num_workers] if info else order
        return ((index, self.transform()) for index in share)


def share_of(order):
    info = data.get_worker_info()
    return order[info.id :: info.num_workers] if info else order


def without_optional_keys(state):
    """The state of a stream's pass, as the first release stored it."""
    position = {k: v for k, v in state["pass"].items() if k not in ("lane_checksums", "repeats")}
    state = {key: value for key, value in state.items() if key not in ("salts", "repeats")}
    for part in (state, position):
        part["sources"] = {k: v for k, v in part["sources"].items() if not k.startswith("held:")}
    return state | {"pass": position | {"checksum": 0}}
