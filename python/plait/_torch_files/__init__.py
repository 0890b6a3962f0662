"""Reads the files that `torch.save` writes, without running any of their code."""

#: A file in the format from before PyTorch 1.6 begins with a pickle of this number.
LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
