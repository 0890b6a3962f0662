"""A pipe of the files in folders."""

import os
from collections.abc import Iterable, Iterator

from plait.utils.data.datapipes._decorator import functional_datapipe
from plait.utils.data.datapipes._shared import stated_length
from plait.utils.data.datapipes.datapipe import IterDataPipe
from plait.utils.data.datapipes.iter.utils import IterableWrapperIterDataPipe
from plait.utils.data.datapipes.utils.common import Location, get_file_pathnames_from_root

__all__ = ["FileListerIterDataPipe"]


@functional_datapipe("list_files")
class FileListerIterDataPipe(IterDataPipe[str]):
    """The paths of the files under each root whose names match one of `masks`, such as "*.jpg".

    They are sorted, unless `non_deterministic`. `length` is what `len` reports.
    """

    def __init__(
        self,
        root: Location | Iterable[Location] = ".",
        masks: str | list[str] = "",
        *,
        recursive: bool = False,
        abspath: bool = False,
        non_deterministic: bool = False,
        length: int = -1,
    ) -> None:
        roots = [root] if isinstance(root, (str, os.PathLike)) else root
        self.datapipe = (
            roots if isinstance(roots, IterDataPipe) else IterableWrapperIterDataPipe(roots)
        )
        self.masks = masks
        self.recursive = recursive
        self.abspath = abspath
        self.non_deterministic = non_deterministic
        self.length = length

    def __iter__(self) -> Iterator[str]:
        for root in self.datapipe:
            yield from get_file_pathnames_from_root(
                root, self.masks, self.recursive, self.abspath, self.non_deterministic
            )

    def __len__(self) -> int:
        return stated_length(self.length, self)
