"""Mixed precision."""

from plait.amp.autocast_mode import autocast, custom_bwd, custom_fwd, is_autocast_available
from plait.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]
