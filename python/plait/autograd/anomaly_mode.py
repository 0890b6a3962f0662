"""Finds the op behind a NaN gradient or a failed backward pass."""

import contextlib

from plait import _C

__all__ = ["detect_anomaly", "set_detect_anomaly"]


class set_detect_anomaly:
    """Sets the mode at once, for all threads. Used in `with`, it restores the mode afterwards."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = _C.is_anomaly_enabled(), _C.is_anomaly_check_nan_enabled()
        _C.set_anomaly_enabled(mode, check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        _C.set_anomaly_enabled(*self._before)


class detect_anomaly(contextlib.ContextDecorator):
    """Within a `with` block, a backward step that gives a NaN is an error. It slows every op.

    When a step fails, a warning shows the forward call that made it.
    """

    def __init__(self, check_nan: bool = True) -> None:
        self.check_nan = check_nan
        self._entered: list[set_detect_anomaly] = []

    def __enter__(self) -> None:
        self._entered.append(set_detect_anomaly(True, self.check_nan))

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().__exit__()
