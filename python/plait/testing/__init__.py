"""Tools for testing tensor code and new ops."""

from plait.testing._check_op import CHECKS, check_op
from plait.testing._comparison import assert_close
from plait.testing._creation import make_tensor

__all__ = ["CHECKS", "assert_close", "check_op", "make_tensor"]
