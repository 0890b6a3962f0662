"""For functions in Python that read an argument before the extension's parser has seen it."""

from numbers import Real

from plait import _C
from plait._C import Tensor

_KINDS: dict[type, tuple[str, type | tuple[type, ...]]] = {
    Tensor: ("a tensor", Tensor),
    float: ("a number", (float, int, Real, Tensor)),
    bool: ("a bool", bool),
    str: ("a str", str),
}


def expect(function: str, name: str, value: object, kind: type) -> None:
    """Raises the parser's TypeError unless the argument is a Tensor, a float, a bool or a str."""
    wanted, types = _KINDS[kind]
    if not isinstance(value, types):
        raise TypeError(
            f"{function}(): argument '{name}' must be {wanted}, not {_C._type_of(value)}"
        )
