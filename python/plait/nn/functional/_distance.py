"""Lengths of vectors, and distances between them."""

from plait import _C
from plait._C import cosine_similarity, pairwise_distance

__all__ = ["cosine_similarity", "normalize", "pairwise_distance"]

normalize = _C._normalize
