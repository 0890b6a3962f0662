"""The base class of transforms, and the inverse of one."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, ClassVar

from plait._C import Tensor


def _are_equal(a: Any, b: Any) -> bool:
    if a is b:
        return True
    if isinstance(a, Tensor) or isinstance(b, Tensor):
        same = a == b
        return bool(same.all()) if isinstance(same, Tensor) else False
    return bool(a == b)


class Transform:
    """A function from `domain` to `codomain` with an inverse and a known Jacobian.

    A subclass defines `_call`, `_inverse` and `log_abs_det_jacobian`. With `cache_size=1` the last
    pair of values is remembered, so that inverting a result gives its argument back exactly.
    """

    bijective: Any = False
    domain: Any
    codomain: Any
    #: The attributes in which two transforms of a class differ. With None, no two are equal.
    _settings: ClassVar[tuple[str, ...] | None] = None

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(
                f"{type(self).__name__}: expected a cache_size of 0 or 1, but got {cache_size}"
            )
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = None, None
        # Weak, since the inverse holds this transform.
        self._inv: Any = None
        super().__init__()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_inv": None}

    @property
    def event_dim(self) -> int:
        """How many of the last dimensions it treats together."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError(
                f"event_dim: {type(self).__name__} changes it; "
                "use domain.event_dim or codomain.event_dim"
            )
        return int(self.domain.event_dim)

    @property
    def inv(self) -> Transform:
        """The inverse, whose own `inv` is this transform."""
        inverse: Transform | None = self._inv() if self._inv else None
        if inverse is None:
            inverse = self._make_inverse()
            self._inv = weakref.ref(inverse)
        return inverse

    def _make_inverse(self) -> Transform:
        return _InverseTransform(self)

    @property
    def sign(self) -> Any:
        """1 where a transform of numbers rises, and -1 where it falls."""
        raise NotImplementedError(f"{type(self).__name__} has no sign")

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same function with this `cache_size`."""
        if cache_size == self._cache_size:
            return self
        twin = self.__new__(type(self))
        vars(twin).update(vars(self))
        Transform.__init__(twin, cache_size)
        return twin

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        if x is not self._cached_x_y[0]:
            self._cached_x_y = x, self._call(x)
        y: Tensor = self._cached_x_y[1]
        return y

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        if y is not self._cached_x_y[1]:
            self._cached_x_y = self._inverse(y), y
        x: Tensor = self._cached_x_y[0]
        return x

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not implement _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not implement _inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |det dy/dx| of each event, given `y = self(x)`."""
        raise NotImplementedError(f"{type(self).__name__} does not implement log_abs_det_jacobian")

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape of the result for an argument of this shape."""
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The same for the inverse."""
        return shape

    def __eq__(self, other: object) -> bool:
        if self._settings is None or type(other) is not type(self):
            return self is other
        return all(_are_equal(getattr(self, name), getattr(other, name)) for name in self._settings)

    def __hash__(self) -> int:
        return id(self) if self._settings is None else hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _InverseTransform(Transform):
    """What `Transform.inv` gives."""

    _settings = ("_inv",)

    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._inv = transform

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    @property
    def inv(self) -> Transform:
        transform: Transform = self._inv
        return transform

    @property
    def domain(self) -> Any:
        return self.inv.codomain

    @property
    def codomain(self) -> Any:
        return self.inv.domain

    @property
    def bijective(self) -> Any:
        return self.inv.bijective

    @property
    def sign(self) -> Any:
        return self.inv.sign

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self.inv.with_cache(cache_size).inv

    def __call__(self, x: Tensor) -> Tensor:
        return self.inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self.inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.inv.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self.inv.forward_shape(shape)

    def __repr__(self) -> str:
        return f"_InverseTransform({self.inv!r})"
