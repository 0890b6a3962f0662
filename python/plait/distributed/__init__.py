"""Training across processes, over MPI or sockets. Until ranks meet, the world has one."""

from plait.distributed import _faults
from plait.distributed import algorithms as algorithms
from plait.distributed import nn as nn
from plait.distributed import optim as optim
from plait.distributed._backends import *
from plait.distributed._collectives import *
from plait.distributed._dry_run import *
from plait.distributed._groups import *
from plait.distributed._joining import *
from plait.distributed._messages import *
from plait.distributed._neighbors import *
from plait.distributed._objects import *
from plait.distributed._spatial import *
from plait.distributed._work import *
from plait.nn.modules.distributed import NeighborExchange as NeighborExchange
from plait.nn.modules.distributed import SyncBatchNorm as SyncBatchNorm
from plait.nn.parallel import DistributedDataParallel as DistributedDataParallel
from plait.utils.data.distributed import DistributedSampler as DistributedSampler

_faults.exit_soon_after_uncaught_errors()
