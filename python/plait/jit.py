"""What models ask about TorchScript. plait neither scripts nor traces."""

from typing import Final

from plait._gaps import explain_gaps as _explain_gaps

__all__ = ["Final", "is_scripting", "is_tracing"]


def is_scripting() -> bool:
    """False."""
    return False


def is_tracing() -> bool:
    """False."""
    return False


_explain_gaps(globals())
