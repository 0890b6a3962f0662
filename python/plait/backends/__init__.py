"""The libraries that compute, and the flags that programs set for them."""

from plait.backends import cpu, cuda, cudnn, mkldnn, mps

__all__ = ["cpu", "cuda", "cudnn", "mkldnn", "mps"]
