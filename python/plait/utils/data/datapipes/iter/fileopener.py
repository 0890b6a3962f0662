"""A pipe that opens files."""

from collections.abc import Iterable, Iterator

from plait.utils.data.datapipes._decorator import functional_datapipe
from plait.utils.data.datapipes._shared import stated_length
from plait.utils.data.datapipes.datapipe import IterDataPipe
from plait.utils.data.datapipes.utils.common import (
    Location,
    StreamWrapper,
    get_file_binaries_from_pathnames,
)

__all__ = ["FileOpenerIterDataPipe"]


@functional_datapipe("open_files")
class FileOpenerIterDataPipe(IterDataPipe[tuple[str, StreamWrapper]]):
    """Each path with its file, opened for reading. `length` is what `len` reports."""

    def __init__(
        self,
        datapipe: Iterable[Location],
        mode: str = "r",
        encoding: str | None = None,
        length: int = -1,
    ) -> None:
        if mode not in ("r", "t", "rt", "b", "rb"):
            raise ValueError(f"Invalid mode {mode}")
        if encoding is not None and mode.endswith("b"):
            raise ValueError("binary mode doesn't take an encoding argument")
        self.datapipe = datapipe
        self.mode = mode
        self.encoding = encoding
        self.length = length

    def __iter__(self) -> Iterator[tuple[str, StreamWrapper]]:
        yield from get_file_binaries_from_pathnames(self.datapipe, self.mode, self.encoding)

    def __len__(self) -> int:
        return stated_length(self.length, self)
