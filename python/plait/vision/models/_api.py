"""Published weights, and the models by their names."""

from __future__ import annotations

import dataclasses
import enum
import fnmatch
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, Protocol, Self, TypeVar

from plait import hub, nn

__all__ = [
    "Weights",
    "WeightsEnum",
    "get_model",
    "get_model_builder",
    "get_model_weights",
    "get_weight",
    "list_models",
]

_Model_co = TypeVar("_Model_co", bound=nn.Module, covariant=True)


@dataclasses.dataclass(eq=False)
class Weights:
    """A file's address, a function that makes the transform it expects, and facts about it."""

    url: str
    transforms: Callable[..., Any]
    meta: dict[str, Any]


class WeightsEnum(enum.Enum):
    """The published weights of one model. `DEFAULT` is another name for the recommended ones."""

    _value_: Weights

    @classmethod
    def verify(cls, obj: object) -> Self | None:
        """The member that `obj` is or names. None stays None."""
        if obj is None or isinstance(obj, cls):
            return obj
        name = obj.removeprefix(f"{cls.__name__}.") if isinstance(obj, str) else None
        if name is None or name not in cls.__members__:
            error = TypeError if name is None else KeyError
            raise error(
                f"expected one of {cls.__name__}'s {list(cls.__members__)}, but got {obj!r}"
            )
        return cls[name]

    @property
    def url(self) -> str:
        """Where the file is published."""
        return self._value_.url

    @property
    def transforms(self) -> Callable[..., Any]:
        """Call it for the transform that prepares an image as these weights expect."""
        return self._value_.transforms

    @property
    def meta(self) -> dict[str, Any]:
        """The names of the "categories", and the "min_size" of an image."""
        return self._value_.meta

    def get_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """`hub.load_state_dict_from_url` of the file."""
        return hub.load_state_dict_from_url(self.url, *args, **kwargs)

    def __repr__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return getattr, (type(self), self.name)


class Builder(Protocol[_Model_co]):
    __name__: str

    def __call__(
        self, weights: WeightsEnum | str | bool | None = None, progress: bool = True, **kwargs: Any
    ) -> _Model_co: ...


_BUILDERS: dict[str, Builder[nn.Module]] = {}
_WEIGHTS: dict[str, type[WeightsEnum]] = {}


def _chosen(name: str, weights: object, pretrained: object) -> WeightsEnum | None:
    if pretrained is not None and weights is not None:
        raise ValueError(f"{name}: expected either weights or pretrained, but got both")
    # Much code still says `pretrained=True`, or just `True`, and means the first release.
    wanted = weights if pretrained is None else bool(pretrained)
    if isinstance(wanted, bool):
        wanted = "IMAGENET1K_V1" if wanted else None
    return _WEIGHTS[name].verify(wanted)


def builder(
    name: str,
    published: type[WeightsEnum],
    make: Callable[..., _Model_co],
    needs: Callable[[Weights], dict[str, Any]] = lambda _: {},
) -> Builder[_Model_co]:
    """The function that users call for a model. `needs` gives options that weights decide."""

    def build(
        weights: WeightsEnum | str | bool | None = None, progress: bool = True, **kwargs: Any
    ) -> _Model_co:
        chosen = _chosen(name, weights, kwargs.pop("pretrained", None))
        if chosen is None:
            return make(**kwargs)
        categories = chosen.meta["categories"]
        needed = needs(chosen.value) | ({"num_classes": len(categories)} if categories else {})
        for option, value in needed.items():
            if kwargs.setdefault(option, value) != value:
                raise ValueError(
                    f"{name}: expected {option}={value} with {chosen!r}, but got {kwargs[option]}"
                )
        state = chosen.get_state_dict(progress=progress, check_hash=True)
        model = make(**kwargs)
        model.load_state_dict(state)
        return model

    build.__name__ = build.__qualname__ = name
    build.__module__ = published.__module__
    build.__doc__ = (
        f"The model {name}, untrained or with one of `{published.__name__}`.\n\n"
        "Weights are fetched into `plait.hub`'s cache. `kwargs` go to the model's class."
    )
    _BUILDERS[name], _WEIGHTS[name] = build, published
    return build


def _matching(names: Iterable[str], patterns: str | Iterable[str]) -> set[str]:
    every = [patterns] if isinstance(patterns, str) else list(patterns)
    return {name for name in names if any(fnmatch.fnmatch(name, pattern) for pattern in every)}


def list_models(
    module: ModuleType | None = None,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
) -> list[str]:
    """The models' names, in `module` if one is given. Filters are patterns such as "vgg*"."""
    names = [name for name in _BUILDERS if module is None or hasattr(module, name)]
    return sorted(_matching(names, include or "*") - _matching(names, exclude or ()))


def get_model_builder(name: str) -> Callable[..., nn.Module]:
    """The function of this name, such as `resnet50`."""
    if name.lower() not in _BUILDERS:
        raise ValueError(f"Unknown model {name}: expected one of {', '.join(list_models())}")
    return _BUILDERS[name.lower()]


def get_model(name: str, **config: Any) -> nn.Module:
    """Calls the function of this name."""
    return get_model_builder(name)(**config)


def get_model_weights(name: str | Callable[..., nn.Module]) -> type[WeightsEnum]:
    """The enum of a model, which is given by its name or its function."""
    return _WEIGHTS[get_model_builder(name if isinstance(name, str) else name.__name__).__name__]


def get_weight(name: str) -> WeightsEnum:
    """The weights with a name such as "ResNet50_Weights.DEFAULT"."""
    for published in _WEIGHTS.values():
        if name.startswith(f"{published.__name__}.") and (found := published.verify(name)):
            return found
    raise ValueError(
        f"get_weight: expected a name such as 'ResNet50_Weights.DEFAULT', but got {name!r}"
    )
