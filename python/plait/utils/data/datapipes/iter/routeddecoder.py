"""A pipe that decodes files by their names."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from plait.utils.data.datapipes._decorator import functional_datapipe
from plait.utils.data.datapipes._shared import length_of
from plait.utils.data.datapipes.datapipe import IterDataPipe
from plait.utils.data.datapipes.utils.decoder import (
    Decoder,
    Handler,
    basichandlers,
    extension_extract_fn,
    imagehandler,
)

__all__ = ["RoutedDecoderIterDataPipe"]


@functional_datapipe("routed_decode")
class RoutedDecoderIterDataPipe(IterDataPipe[tuple[str, Any]]):
    """Each path with what the first handler that accepts it makes of its bytes or binary stream.

    A handler is called with `key_fn(path)` and the bytes, and declines with None. Without any,
    `basichandlers` and `imagehandler("torch")` are used.
    """

    def __init__(
        self,
        datapipe: Iterable[tuple[str, Any]],
        *handlers: Handler,
        key_fn: Callable[[str], str] = extension_extract_fn,
    ) -> None:
        self.datapipe = datapipe
        self.decoder = Decoder(*(handlers or (basichandlers, imagehandler("torch"))), key_fn=key_fn)

    def add_handler(self, *handler: Handler) -> None:
        """Adds handlers that are tried before the others."""
        self.decoder.add_handler(*handler)

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        for path, content in self.datapipe:
            yield path, self.decoder((path, content))[path]

    def __len__(self) -> int:
        return length_of(self.datapipe, self)
