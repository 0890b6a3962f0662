"""Embeddings and padding, which need no Python around them."""

from plait import _C

__all__ = ["embedding", "embedding_bag", "pad"]

embedding = _C._embedding
embedding_bag = _C._embedding_bag
pad = _C._pad
