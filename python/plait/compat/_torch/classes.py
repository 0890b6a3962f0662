"""What plait's own classes gain. Unlike modules, they are the same objects under both names."""

from typing import Any, NoReturn

import plait
from plait import Tensor, nn
from plait._gaps import reasons
from plait.compat._torch import random_states, rebuilding
from plait.utils.data import DataLoader, IterableDataset

_NEVER = """
    is_ipu is_maia is_mkldnn is_mtia is_nested is_quantized is_sparse_csr is_vulkan
    is_xla is_xpu
"""


class _Gap:
    """An attribute that is missing, with an error that says why."""

    def __init__(self, name: str, reason: str) -> None:
        self._message = f"plait's Tensor has no attribute {name!r}. {reason}"

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(self._message, name=None, obj=None)


def _registered(module: nn.Module, name: str) -> Any:
    """Subclasses call this through `super()`, such as for a parameter that a property hides."""
    for registry in ("_parameters", "_buffers", "_modules"):
        if name in (entries := vars(module).get(registry, ())):
            return entries[name]
    raise AttributeError(f"{type(module).__name__!r} object has no attribute {name!r}")


def _new_shared(storage: Any, size: int, *, device: Any = None) -> Any:
    return storage._of(storage._values.new_empty(size, device=device).share_memory_())


def _tensor_members() -> dict[str, Any]:
    gaps = ((path.partition(".")[2], why) for path, why in reasons().items() if "Tensor." in path)
    return {
        **{name: _Gap(name, reason) for name, reason in gaps},
        **dict.fromkeys(_NEVER.split(), False),
        "is_distributed": lambda _: False,
        "is_inference": lambda _: False,
        "_typed_storage": Tensor.storage,
        "_grad": vars(Tensor)["grad"],
        "to_dense": lambda tensor: tensor,
        "__div__": Tensor.__truediv__,
        "__idiv__": Tensor.__itruediv__,
        "__rdiv__": Tensor.__rtruediv__,
        "__reduce_ex__": rebuilding.reduce_tensor,
    }


def extend_classes() -> None:
    storages = {"__reduce_ex__": rebuilding.reduce_storage, "_new_shared": _new_shared}
    members: dict[type, dict[str, Any]] = {
        Tensor: _tensor_members(),
        nn.Parameter: {"__reduce_ex__": rebuilding.reduce_tensor},
        plait.TypedStorage: storages,
        plait.UntypedStorage: storages,
        plait.Generator: {"set_state": random_states.set_state},
        nn.Module: {"__getattr__": _registered, "dump_patches": False},
        plait.distributed.ReduceOp: {"RedOpType": plait.distributed.ReduceOp},
        DataLoader: {
            # plait's loader keeps its workers itself, and no iterator.
            "_iterator": None,
            "_dataset_kind": property(lambda it: int(isinstance(it.dataset, IterableDataset))),
            "_auto_collation": property(lambda it: it.batch_sampler is not None),
            "_index_sampler": property(
                lambda it: it.sampler if it.batch_sampler is None else it.batch_sampler
            ),
        },
    }
    for kind, attributes in members.items():
        for name, value in attributes.items():
            setattr(kind, name, value)
