"""The flags of matrix products on CUDA."""

from plait.backends._flags import precision, setting

__all__ = ["is_built", "matmul"]


class _Matmul:
    allow_tf32: bool = setting("tf32_products")
    fp32_precision: str = precision("tf32_products", "none")
    # Permissions of which plait makes no use: it always sums in float32.
    allow_fp16_reduced_precision_reduction = True
    allow_bf16_reduced_precision_reduction = True


matmul = _Matmul()


def is_built() -> bool:
    """True, since the plug-in needs nothing of NVIDIA's until it runs."""
    return True
