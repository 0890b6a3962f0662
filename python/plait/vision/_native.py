"""Hands an image folder to the threads in C++, if they would give what `__getitem__` gives."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from PIL import ImageFile

import plait
from plait import Tensor, _vision, nn
from plait.utils.data._loading.fetch import reads_as
from plait.vision import transforms as T
from plait.vision._decoding import decode_options, load_rgb
from plait.vision.transforms._presets import ImageClassification
from plait.vision.transforms.functional._convert import per_channel
from plait.vision.transforms.functional._geometry import as_padding, as_size
from plait.vision.transforms.functional._image import as_interpolation, fill_per_channel, is_nearest

# Other formats are decoded one by one in the main process, so they must be rare.
_SUFFIXES, _PROBES, _MOST_OTHERS = (".jpg", ".jpeg", ".png"), 64, 1 / 8
_FLIPS: dict[type, Any] = {
    T.RandomHorizontalFlip: _vision.RandomHorizontalFlip,
    T.RandomVerticalFlip: _vision.RandomVerticalFlip,
}


class _Unsupported(Exception):
    """Its message is the reason."""


class NativeSource:
    """Implements `Source` of plait/utils/data/_loading/native.py."""

    def __init__(self, folder: Any, threads: int) -> None:
        self.threads = threads
        self._samples = folder.samples
        self._options = bool(folder.apply_exif_orientation), folder.max_pixels
        steps, normalize = _translate(list(_flatten(folder.transform)))
        decoding = decode_options(*self._options)
        self._queue = _vision.BatchQueue(decoding, steps, normalize, threads)
        self._labels: list[list[Any]] = []

    def submit(self, indices: Sequence[Any], seed: int) -> None:
        samples = [self._samples[index] for index in indices]
        pairs = enumerate(zip(indices, samples, strict=True))
        self._queue.submit([(path, int(index), seed + n) for n, (index, (path, _)) in pairs])
        self._labels.append([label for _, label in samples])

    def wait(self, seconds: float) -> bool:
        return self._queue.wait(seconds)

    def take(self) -> tuple[Tensor, list[Any]]:
        labels = self._labels.pop(0)
        return self._queue.take(self._decode), labels

    def close(self) -> None:
        self._queue.close()

    def _decode(self, path: str, index: int) -> Tensor:
        try:
            image = load_rgb(path, *self._options)
        except Exception as error:
            error.add_note(f"DataLoader: raised while loading sample {index}")
            raise
        return T.functional.pil_to_tensor(image.convert("RGBA")).permute(1, 2, 0)


def native_source(folder: Any, base: type[Any], loader: object, threads: int) -> NativeSource | str:
    """Or why there is none. `base` and `loader` are the class and function it stands in for."""
    if not reads_as(folder, base):
        return f"{type(folder).__name__} has a __getitem__ of its own"
    if folder.loader is not loader:
        return "the dataset has a loader of its own"
    if folder.target_transform is not None:
        return "the dataset has a target_transform"
    if ImageFile.LOAD_TRUNCATED_IMAGES:
        return "Pillow's LOAD_TRUNCATED_IMAGES is set"
    probes = folder.samples[:: len(folder.samples) // _PROBES + 1]
    others = sum(not str(path).lower().endswith(_SUFFIXES) for path, _ in probes)
    if others > _MOST_OTHERS * len(probes):
        return "many of the files are neither JPEG nor PNG"
    try:
        return NativeSource(folder, threads)
    except _Unsupported as reason:
        return str(reason)
    except (ValueError, TypeError, RuntimeError) as error:
        return f"the native path refuses a setting ({error})"


@functools.cache
def _first_versions() -> dict[type, type]:
    """The class of the first version that each of the second acts like, on one image."""
    names = "CenterCrop Compose ConvertImageDtype Normalize Pad PILToTensor RandomCrop "
    names += "RandomHorizontalFlip RandomResizedCrop RandomVerticalFlip Resize ToTensor"
    same = {getattr(T.v2, name): getattr(T, name) for name in names.split()}
    return same | {T.v2.ToImage: T.PILToTensor, T.v2.ToDtype: T.ConvertImageDtype}


def _kind(transform: Any) -> type:
    kind = type(transform)
    return _first_versions().get(kind, kind)


def _flatten(transform: Any) -> Iterator[Any]:
    if isinstance(transform, nn.Module) and _is_patched(transform):
        raise _Unsupported(f"the transform {type(transform).__name__} has a hook")
    if _kind(transform) is T.Compose:
        for part in transform.transforms:
            yield from _flatten(part)
    elif type(transform) is ImageClassification:
        yield T.Resize(transform.resize_size, transform.interpolation, None, transform.antialias)
        yield T.CenterCrop(transform.crop_size)
        yield T.ImageNormalize(transform.mean, transform.std)
    elif transform is not None:
        yield transform


def _is_patched(module: nn.Module) -> bool:
    methods = "forward", "get_params", "make_params", "transform"
    is_replaced = any(name in vars(module) for name in methods)
    return is_replaced or bool(module._forward_hooks or module._forward_pre_hooks)


def _changes_nothing(transform: Any, stage: str) -> bool:
    """A batch is a plain tensor, whatever the class of its samples."""
    kind = type(transform)
    if kind is T.v2.ToDtype:
        return bool(
            transform.dtype == (plait.uint8 if stage in ("image", "bytes") else plait.float)
        )
    return kind in (T.v2.Identity, T.v2.ToPureTensor) or (kind is T.v2.ToImage and stage != "image")


def _scales_to_floats(transform: Any) -> bool:
    return (
        _kind(transform) is T.ConvertImageDtype
        and transform.dtype == plait.float32
        and getattr(transform, "scale", True)
    )


def _acts_as_on_images(transform: Any) -> bool:
    """Whether it gives a tensor of bytes the values that it gives a Pillow image."""
    if type(transform) in (T.v2.Resize, T.v2.RandomResizedCrop):
        return bool(transform.antialias) and not is_nearest(
            as_interpolation(transform.interpolation)
        )
    return type(transform) in _first_versions()


def _translate(transforms: list[Any]) -> tuple[list[Any], _vision.Normalize | None]:
    """The steps on pixels, and how the result becomes floats, if it does."""
    steps, stage, statistics = [], "image", None
    for transform in transforms:
        if _changes_nothing(transform, stage):
            continue
        kind = _kind(transform)
        to_floats = plait.get_default_dtype() == plait.float32
        has_pixels = stage == "image" or (stage == "bytes" and _acts_as_on_images(transform))
        if kind in _FLIPS:  # at any stage, as they only move values
            steps.append(_FLIPS[kind](transform.p))
        elif has_pixels and (step := _geometry(transform)):
            steps.append(step)
        elif stage == "image" and kind is T.PILToTensor:
            stage = "bytes"
        elif (stage == "image" and kind is T.ToTensor and to_floats) or (
            stage == "bytes" and _scales_to_floats(transform)
        ):
            stage, statistics = "floats", [[0.0], [1.0]]
        elif stage != "normalized" and (
            kind is T.ImageNormalize or (stage == "floats" and kind is T.Normalize)
        ):
            stage, statistics = "normalized", per_channel("", transform.mean, transform.std, 3)
        else:
            name = getattr(transform, "__name__", type(transform).__name__)
            where = "" if stage == "image" else " on tensors"
            raise _Unsupported(f"the transform {name} has no native form{where}")
    if stage == "image":
        raise _Unsupported("the transforms do not end in a tensor")
    return steps, None if statistics is None else _vision.Normalize(*statistics)


def _geometry(t: Any) -> Any:
    kind = _kind(t)
    if kind is T.Pad:
        return _pad(t)
    if kind not in (T.Resize, T.CenterCrop, T.RandomCrop, T.RandomResizedCrop):
        return None
    height, width = as_size(kind.__name__, t.size)
    size = _vision.Size(height, width)
    if kind is T.CenterCrop:
        return _vision.CenterCrop(size)
    if kind is T.RandomCrop:
        return _vision.RandomCrop(size, _pad(t), bool(t.pad_if_needed))
    if t.antialias is False:
        raise _Unsupported(f"the transform {kind.__name__} has antialias=False")
    method = _vision.Interpolation[as_interpolation(t.interpolation).name.removesuffix("_EXACT")]
    if kind is T.RandomResizedCrop:
        return _vision.RandomResizedCrop(size, t.scale, t.ratio, method)
    if not (isinstance(t.size, Sequence) and len(t.size) == 2):
        return _vision.ResizeShortSide(height, method, t.max_size)
    if t.max_size is not None:
        raise ValueError("Resize has both two sizes and max_size")
    return _vision.Resize(size, method)


def _pad(t: Any) -> _vision.Pad:
    fill = [int(value) for value in fill_per_channel("Pad", t.fill, 3)]
    sides = as_padding("Pad", t.padding or 0, t.padding_mode)
    return _vision.Pad(*sides, _vision.PaddingMode[t.padding_mode], fill)
