"""The base class of the image datasets."""

from __future__ import annotations

import dataclasses
import os
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from plait.utils.data import Dataset

__all__ = ["VisionDataset"]

Location = str | os.PathLike[str]
Transform = Callable[..., Any] | None

_Sample_co = TypeVar("_Sample_co", covariant=True)


@dataclasses.dataclass
class _Separately:
    transform: Transform
    target_transform: Transform

    def __call__(self, image: Any, target: Any) -> tuple[Any, Any]:
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )


class VisionDataset(Dataset[_Sample_co]):
    """Keeps a root folder and transforms. Subclasses define `__getitem__` and `__len__`.

    `transforms` takes an image and its target together. If `transform` or `target_transform` is
    given instead, it applies those.
    """

    def __init__(
        self,
        root: Location | None = None,
        transforms: Transform = None,
        transform: Transform = None,
        target_transform: Transform = None,
    ) -> None:
        if transform is not None or target_transform is not None:
            if transforms is not None:
                raise ValueError(
                    f"{type(self).__name__}: expected either transforms, or transform and "
                    "target_transform, but got both"
                )
            transforms = _Separately(transform, target_transform)
        self.root: Any = os.path.expanduser(root) if isinstance(root, str) else root
        self.transforms = transforms
        self.transform, self.target_transform = transform, target_transform

    def __len__(self) -> int:
        raise NotImplementedError("Subclasses of VisionDataset should implement __len__.")

    def extra_repr(self) -> str:
        """Lines that a subclass adds to its description."""
        return ""

    def __repr__(self) -> str:
        lines = [f"Number of datapoints: {len(self)}"]
        if self.root is not None:
            lines.append(f"Root location: {self.root}")
        lines += self.extra_repr().splitlines()
        for name in ("transform", "target_transform", "transforms"):
            value = getattr(self, name)
            if value is not None and not isinstance(value, _Separately):
                lines.append(f"{name}: {value}")
        return f"Dataset {type(self).__name__}\n" + textwrap.indent("\n".join(lines), "    ")

    def _plait_transformed(self, image: Any, target: Any) -> tuple[Any, Any]:
        return _Separately(self.transform, self.target_transform)(image, target)
