"""The ways in which an (N, C, ...) tensor can lie in memory."""

import plait
from oracle import packed

LAYOUTS = ["row_major", "channels_last", "packed", "strided"]


def in_layout(fw, tensor, layout):
    """The same values, differentiably. PyTorch always gets the plain tensor."""
    if fw is not plait or layout == "row_major":
        return tensor
    if layout == "packed":
        return packed(tensor) if tensor.ndim > 2 else tensor
    if layout == "channels_last":
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1) if tensor.ndim > 1 else tensor
    return plait.stack([tensor, tensor], -1).select(-1, 1)
