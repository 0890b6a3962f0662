"""The functions that pickled tensors name.

Stored pickles call them, so this module's name and each function's name and arguments never change.
Another form gets another function.
"""

from plait import _C


def rebuild_tensor_v1(
    subclass: type[_C.Tensor] | None,
    data: bytes | None,
    dtype: str,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    device: str,
    requires_grad: bool,
) -> object:
    """Makes a leaf tensor, without running the constructor of its subclass, if it has one.

    `data` is the little-endian memory from the first element to the last, or None on the meta
    device. `strides` count elements. `dtype` and `device` are names, such as "float32" and "cpu".
    """
    cls = subclass or _C.Tensor
    return _C._rebuild_tensor(cls, data, dtype, shape, strides, device, requires_grad)
