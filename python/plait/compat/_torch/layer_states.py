"""Attributes that PyTorch's layers need once they are unpickled, and plait's do without."""

from typing import Any

from plait import nn
from plait.nn.modules.rnn import weight_names


def pytorchs_state(layer: nn.Module) -> dict[str, Any]:
    if isinstance(layer, nn.RNNBase):
        every = weight_names(layer.num_layers, layer.bidirectional)
        groups = [[name for name in names if hasattr(layer, name)] for names in every]
        flat = [name for names in groups for name in names]
        return {
            "_all_weights": groups,
            "_flat_weights_names": flat,
            "_flat_weights": [getattr(layer, name) for name in flat],
        }
    if isinstance(layer, nn.TransformerEncoderLayer):
        fused = (None, nn.functional.relu, nn.functional.gelu)
        known = layer.activation in fused
        return {"activation_relu_or_gelu": fused.index(layer.activation) if known else 0}
    if isinstance(layer, nn.ReLU6):
        return {"min_val": layer.min_val, "max_val": layer.max_val}
    return {}
