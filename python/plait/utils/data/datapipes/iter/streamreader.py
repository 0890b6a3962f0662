"""A pipe that reads open files."""

from collections.abc import Iterator
from typing import Any

from plait.utils.data.datapipes._decorator import functional_datapipe
from plait.utils.data.datapipes.datapipe import IterDataPipe

__all__ = ["StreamReaderIterDataPipe"]


@functional_datapipe("read_from_stream")
class StreamReaderIterDataPipe(IterDataPipe[tuple[str, Any]]):
    """Each name with its stream's content, whole or in pieces of `chunk`. It closes the streams."""

    def __init__(self, datapipe: IterDataPipe[tuple[str, Any]], chunk: int | None = None) -> None:
        if chunk == 0:
            raise ValueError("read_from_stream: expected a positive chunk or None, but got 0")
        self.datapipe = datapipe
        self.chunk = chunk

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        for name, stream in self.datapipe:
            while piece := stream.read(self.chunk):
                yield name, piece
            stream.close()
