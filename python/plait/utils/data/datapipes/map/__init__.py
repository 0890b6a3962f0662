"""The built-in pipes over samples by index."""

from plait.utils.data.datapipes.map.callable import MapperMapDataPipe as Mapper
from plait.utils.data.datapipes.map.combinatorics import ShufflerIterDataPipe as Shuffler
from plait.utils.data.datapipes.map.combining import ConcaterMapDataPipe as Concater
from plait.utils.data.datapipes.map.combining import ZipperMapDataPipe as Zipper
from plait.utils.data.datapipes.map.grouping import BatcherMapDataPipe as Batcher
from plait.utils.data.datapipes.map.utils import SequenceWrapperMapDataPipe as SequenceWrapper

__all__ = ["Batcher", "Concater", "Mapper", "SequenceWrapper", "Shuffler", "Zipper"]
