"""A deep-learning framework with a C++20 core and PyTorch's Python API."""

import importlib as _importlib
import typing as _typing
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from plait import _C
from plait import _native_types as _native_types
from plait import overrides as overrides
from plait._C import *
from plait._C import _sample_dirichlet as _sample_dirichlet
from plait._C import _standard_gamma as _standard_gamma
from plait._devices.plugins import get_cpu_fallback as get_cpu_fallback
from plait._devices.plugins import load_device as load_device
from plait._devices.plugins import set_cpu_fallback as set_cpu_fallback
from plait._dtype_info import finfo as finfo
from plait._dtype_info import iinfo as iinfo
from plait._einsum import einsum as einsum
from plait._gaps import no_attribute as _no_attribute
from plait._legacy import *
from plait._settings import *
from plait._size import Size as Size
from plait._spellings import _assert as _assert
from plait._spellings import asarray as asarray
from plait._spellings import embedding as embedding
from plait._spellings import frombuffer as frombuffer
from plait._spellings import scalar_tensor as scalar_tensor
from plait._spellings import typename as typename
from plait.amp.autocast_mode import autocast as autocast
from plait.amp.autocast_mode import get_autocast_dtype as get_autocast_dtype
from plait.amp.autocast_mode import is_autocast_cache_enabled as is_autocast_cache_enabled
from plait.amp.autocast_mode import is_autocast_enabled as is_autocast_enabled
from plait.amp.grad_scaler import GradScaler as GradScaler
from plait.autograd.grad_mode import enable_grad as enable_grad
from plait.autograd.grad_mode import inference_mode as inference_mode
from plait.autograd.grad_mode import no_grad as no_grad
from plait.autograd.grad_mode import set_grad_enabled as set_grad_enabled
from plait.overrides._wrapping import make_overridable as _make_overridable
from plait.serialization import load as load
from plait.serialization import save as save
from plait.storage import TypedStorage as TypedStorage
from plait.storage import UntypedStorage as UntypedStorage
from plait.storage import is_storage as is_storage

# These use the names above while they load.
# isort: split
from plait import amp as amp
from plait import autograd as autograd
from plait import cpu as cpu
from plait import fft as fft
from plait import func as func
from plait import linalg as linalg
from plait import nn as nn
from plait import optim as optim
from plait import random as random
from plait import return_types as return_types
from plait import special as special
from plait import utils as utils
from plait._compile import Graph as Graph
from plait._compile import compile as compile
from plait._compile import lazy as lazy
from plait._compile import trace as trace
from plait._tiled import tiled as tiled
from plait.func import vmap as vmap

_make_overridable(globals(), ("einsum", "embedding"))

__version__ = _C._version()

newaxis: None = None

if _typing.TYPE_CHECKING:
    from plait import accelerator as accelerator
    from plait import backends as backends
    from plait import compiler as compiler
    from plait import cuda as cuda
    from plait import distributed as distributed
    from plait import distributions as distributions
    from plait import export as export
    from plait import hub as hub
    from plait import jit as jit
    from plait import library as library
    from plait import mps as mps
    from plait import multiprocessing as multiprocessing
    from plait import onnx as onnx
    from plait import opencl as opencl
    from plait import ops as ops
    from plait import profiler as profiler
    from plait import signal as signal
    from plait import testing as testing
    from plait import version as version
    from plait import vision as vision
else:

    def __getattr__(name):
        # Not every program needs these, so they are imported on first use.
        if name in (
            "accelerator",
            "backends",
            "compat",
            "compiler",
            "export",
            "cuda",
            "distributed",
            "distributions",
            "hub",
            "jit",
            "library",
            "mps",
            "multiprocessing",
            "onnx",
            "opencl",
            "ops",
            "profiler",
            "signal",
            "testing",
            "version",
            "vision",
        ):
            return _importlib.import_module(f"plait.{name}")
        raise _no_attribute(__name__, name)
