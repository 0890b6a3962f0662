"""The built-in pipes over streams."""

from plait.utils.data.datapipes.iter.callable import CollatorIterDataPipe as Collator
from plait.utils.data.datapipes.iter.callable import MapperIterDataPipe as Mapper
from plait.utils.data.datapipes.iter.combinatorics import SamplerIterDataPipe as Sampler
from plait.utils.data.datapipes.iter.combinatorics import ShufflerIterDataPipe as Shuffler
from plait.utils.data.datapipes.iter.combining import ConcaterIterDataPipe as Concater
from plait.utils.data.datapipes.iter.combining import DemultiplexerIterDataPipe as Demultiplexer
from plait.utils.data.datapipes.iter.combining import ForkerIterDataPipe as Forker
from plait.utils.data.datapipes.iter.combining import MultiplexerIterDataPipe as Multiplexer
from plait.utils.data.datapipes.iter.combining import ZipperIterDataPipe as Zipper
from plait.utils.data.datapipes.iter.filelister import FileListerIterDataPipe as FileLister
from plait.utils.data.datapipes.iter.fileopener import FileOpenerIterDataPipe as FileOpener
from plait.utils.data.datapipes.iter.grouping import BatcherIterDataPipe as Batcher
from plait.utils.data.datapipes.iter.grouping import GrouperIterDataPipe as Grouper
from plait.utils.data.datapipes.iter.grouping import UnBatcherIterDataPipe as UnBatcher
from plait.utils.data.datapipes.iter.routeddecoder import RoutedDecoderIterDataPipe as RoutedDecoder
from plait.utils.data.datapipes.iter.selecting import FilterIterDataPipe as Filter
from plait.utils.data.datapipes.iter.sharding import ShardingFilterIterDataPipe as ShardingFilter
from plait.utils.data.datapipes.iter.streamreader import StreamReaderIterDataPipe as StreamReader
from plait.utils.data.datapipes.iter.utils import IterableWrapperIterDataPipe as IterableWrapper

__all__ = [
    "Batcher",
    "Collator",
    "Concater",
    "Demultiplexer",
    "FileLister",
    "FileOpener",
    "Filter",
    "Forker",
    "Grouper",
    "IterableWrapper",
    "Mapper",
    "Multiplexer",
    "RoutedDecoder",
    "Sampler",
    "ShardingFilter",
    "Shuffler",
    "StreamReader",
    "UnBatcher",
    "Zipper",
]
