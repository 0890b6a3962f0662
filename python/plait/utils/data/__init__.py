"""Datasets, samplers and the loader that batches them."""

from plait.utils.data import _utils as _utils
from plait.utils.data import datapipes, distributed, graph, graph_settings
from plait.utils.data._collate import collate, collate_batch, default_collate, default_convert
from plait.utils.data._loading.worker_info import get_worker_info
from plait.utils.data.batched import BatchedDataset
from plait.utils.data.dataloader import DataLoader
from plait.utils.data.datapipes._decorator import (
    argument_validation,
    functional_datapipe,
    guaranteed_datapipes_determinism,
    non_deterministic,
    runtime_validation,
    runtime_validation_disabled,
)
from plait.utils.data.datapipes.datapipe import DataChunk, IterDataPipe, MapDataPipe
from plait.utils.data.dataset import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    StackDataset,
    Subset,
    TensorDataset,
    random_split,
)
from plait.utils.data.distributed import DistributedSampler
from plait.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "BatchedDataset",
    "ChainDataset",
    "ConcatDataset",
    "DataChunk",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "IterDataPipe",
    "IterableDataset",
    "MapDataPipe",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "StackDataset",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "argument_validation",
    "collate",
    "collate_batch",
    "datapipes",
    "default_collate",
    "default_convert",
    "distributed",
    "functional_datapipe",
    "get_worker_info",
    "graph",
    "graph_settings",
    "guaranteed_datapipes_determinism",
    "non_deterministic",
    "random_split",
    "runtime_validation",
    "runtime_validation_disabled",
]
