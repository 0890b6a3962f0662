"""Reads the files that `torch.save` writes, without running any of their code."""
