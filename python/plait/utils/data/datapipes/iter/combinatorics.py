"""Pipes that change the order of a stream."""

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, TypeVar

from plait.utils.data.datapipes._decorator import functional_datapipe
from plait.utils.data.datapipes._shared import Shuffling, length_of
from plait.utils.data.datapipes.datapipe import IterDataPipe
from plait.utils.data.sampler import SequentialSampler

__all__ = ["SamplerIterDataPipe", "ShufflerIterDataPipe"]

T_co = TypeVar("T_co", covariant=True)


class SamplerIterDataPipe(IterDataPipe[T_co]):
    """What `sampler(*sampler_args, data_source=datapipe, **sampler_kwargs)` yields: indices."""

    def __init__(
        self,
        datapipe: IterDataPipe[Any],
        sampler: Callable[..., Iterable[Any]] = SequentialSampler,
        sampler_args: tuple[Any, ...] | None = None,
        sampler_kwargs: dict[str, Any] | None = None,
    ) -> None:
        if not isinstance(datapipe, Sized):
            raise AssertionError("Sampler class requires input datapipe implemented `__len__`")
        self.datapipe = datapipe
        self.sampler_args = sampler_args or ()
        self.sampler_kwargs = {**(sampler_kwargs or {}), "data_source": datapipe}
        self.sampler = sampler(*self.sampler_args, **self.sampler_kwargs)

    def __iter__(self) -> Iterator[T_co]:
        return iter(self.sampler)

    def __len__(self) -> int:
        return length_of(self.sampler, self)


@functional_datapipe("shuffle")
class ShufflerIterDataPipe(Shuffling[T_co]):
    """Holds `buffer_size` items, and lets a random one go for each that comes.

    The order is uniformly random if the whole stream fits. `unbatch_level` unbatches first.
    """

    def __init__(
        self, datapipe: IterDataPipe[T_co], *, buffer_size: int = 10000, unbatch_level: int = 0
    ) -> None:
        if buffer_size <= 0:
            raise AssertionError("buffer_size should be larger than 0")
        self.datapipe: IterDataPipe[T_co] = (
            datapipe.unbatch(unbatch_level) if unbatch_level else datapipe
        )
        self.buffer_size = buffer_size

    def __iter__(self) -> Iterator[T_co]:
        if not self._enabled:
            yield from self.datapipe
            return
        generator = self._plait_take_generator()
        held: list[T_co] = []
        for item in self.datapipe:
            if len(held) < self.buffer_size:
                held.append(item)
            else:
                slot = generator.randrange(len(held))
                item, held[slot] = held[slot], item
                yield item
        generator.shuffle(held)
        while held:
            yield held.pop()

    def __len__(self) -> int:
        return length_of(self.datapipe, self)
