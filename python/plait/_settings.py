"""Settings that programs make as they start."""

from plait import _C

__all__ = [
    "are_deterministic_algorithms_enabled",
    "get_float32_matmul_precision",
    "get_num_interop_threads",
    "is_deterministic_algorithms_warn_only_enabled",
    "set_float32_matmul_precision",
    "set_num_interop_threads",
    "use_deterministic_algorithms",
]


class _Settings:
    deterministic = False
    warn_only = False
    matmul_precision = "highest"


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Asks that the same inputs and thread count give the same results, as they always do."""
    if not isinstance(mode, bool):
        raise TypeError(
            f"use_deterministic_algorithms: expected a bool, but got {type(mode).__name__}"
        )
    _Settings.deterministic, _Settings.warn_only = mode, warn_only


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` was last given."""
    return _Settings.deterministic


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` that `use_deterministic_algorithms` was last given."""
    return _Settings.warn_only


def set_float32_matmul_precision(precision: str) -> None:
    """Below "highest", float32 products on CUDA may round their operands to TensorFloat-32."""
    if precision not in ("highest", "high", "medium"):
        raise ValueError(
            "set_float32_matmul_precision: expected 'highest', 'high' or 'medium', "
            f"but got {precision!r}"
        )
    _Settings.matmul_precision = precision
    settings = _C._accelerator_settings()
    settings.tf32_products = precision != "highest"
    _C._set_accelerator_settings(settings)


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was last given."""
    return _Settings.matmul_precision


def get_num_interop_threads() -> int:
    """One, since each op runs on the thread that calls it."""
    return 1


def set_num_interop_threads(num: int) -> None:
    """A speed hint, without effect."""
    if num < 1:
        raise RuntimeError(f"set_num_interop_threads: expected a positive number, but got {num}")
