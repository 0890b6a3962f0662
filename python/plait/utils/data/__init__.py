"""Datasets, samplers and the loader that batches them."""

from plait.utils.data._collate import default_collate, default_convert
from plait.utils.data.dataloader import DataLoader
from plait.utils.data.dataset import Dataset, IterableDataset, Subset, TensorDataset, random_split
from plait.utils.data.sampler import BatchSampler, RandomSampler, Sampler, SequentialSampler

__all__ = [
    "BatchSampler",
    "DataLoader",
    "Dataset",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Subset",
    "TensorDataset",
    "default_collate",
    "default_convert",
    "random_split",
]
