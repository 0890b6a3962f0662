"""Recurrent layers and their cells."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import plait
from plait import _C, Tensor
from plait.nn import init
from plait.nn.modules._arguments import Device, DType, check_integer, check_integers, check_number
from plait.nn.modules.module import Module
from plait.nn.parameter import Parameter
from plait.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_MODES = ["RNN_TANH", "RNN_RELU", "GRU", "LSTM"]
_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")


def _plain_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"RNN: expected the nonlinearity tanh or relu, but got {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


def _pair(hx: tuple[Tensor, Tensor] | None) -> tuple[Tensor | None, Tensor | None]:
    if hx is None:
        return None, None
    if len(hx) != 2:
        raise RuntimeError(f"LSTM: expected two hidden states, but got {len(hx)}")
    return hx[0], hx[1]


@functools.cache
def weight_names(num_layers: int, bidirectional: bool) -> list[list[str]]:
    """All that each direction of each layer can have."""
    directions = ("", "_reverse") if bidirectional else ("",)
    return [
        [f"{name}_l{layer}{direction}" for name in _WEIGHTS]
        for layer in range(num_layers)
        for direction in directions
    ]


def _reset(module: RNNBase | RNNCellBase) -> None:
    hidden_size = check_integer(module, "hidden_size", module.hidden_size)
    bound = hidden_size**-0.5 if hidden_size > 0 else 0.0
    for parameter in module.parameters():
        init.uniform_(parameter, -bound, bound)


def _describe(module: RNNBase | RNNCellBase, **defaults: object) -> str:
    """The sizes, and the settings that differ from their defaults."""
    changed = [
        f", {name}={value}"
        for name, default in defaults.items()
        if (value := getattr(module, name, default)) != default
    ]
    return f"{module.input_size}, {module.hidden_size}{''.join(changed)}"


class RNNBase(Module):
    """A stack of recurrent layers.

    Its input is (L, N, input_size), (N, L, input_size) with `batch_first`, (L, input_size) or a
    PackedSequence. It returns the last layer's hidden state at every step, and every layer's last
    state, of shape (num_layers * directions, N, size).
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        if mode not in _MODES:
            raise ValueError(f"RNN: expected one of the modes {_MODES}, but got {mode!r}")
        if isinstance(dropout, bool):
            raise ValueError(f"{mode}: expected a number for dropout, but got {dropout}")
        inputs, hidden, layers, projection = check_integers(
            self,
            input_size=input_size,
            hidden_size=hidden_size,
            num_layers=num_layers,
            proj_size=proj_size,
        )
        dropout = check_number(self, "dropout", dropout)
        shapes = _C._recurrent_shapes(
            mode, inputs, hidden, layers, bool(bias), dropout, bool(bidirectional), projection
        )
        if dropout > 0 and num_layers == 1:
            warnings.warn(f"{mode}: dropout acts between layers, and there is one", stacklevel=2)
        self.mode = mode
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.bias = bias
        self.batch_first = batch_first
        self.dropout = dropout
        self.bidirectional = bool(bidirectional)
        self.proj_size = proj_size

        for name, shape in shapes:
            if shape is not None:
                values = plait.empty(shape, device=device, dtype=dtype)
                self.register_parameter(name, Parameter(values))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws every parameter uniformly within 1 / sqrt(hidden_size)."""
        _reset(self)

    def flatten_parameters(self) -> None:
        """Does nothing, since the weights serve as they lie."""

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters of each direction of each layer."""
        return [[w for w in weights if w is not None] for weights in self._plait_weights()]

    def _plait_weights(self) -> list[list[Tensor | None]]:
        return [
            [getattr(self, name, None) for name in names]
            for names in weight_names(self.num_layers, self.bidirectional)
        ]

    def _plait_run(
        self, input: Tensor | PackedSequence, hidden: Tensor | None, cell: Tensor | None = None
    ) -> tuple[Any, Any, Any]:
        options = (self.bidirectional, self.batch_first, self.dropout if self.training else 0.0)
        weights = self._plait_weights()
        if not isinstance(input, PackedSequence):
            return _C._recurrent(self.mode, input, weights, hidden, cell, *options, None)

        def ordered(state: Tensor | None, order: Tensor | None) -> Tensor | None:
            # A state of a wrong shape is left for the op to refuse.
            if state is None or order is None or state.shape[1:2] != order.shape:
                return state
            return state.index_select(1, order)

        data, sizes, forth, back = input
        data, hidden, cell = _C._recurrent(
            self.mode, data, weights, ordered(hidden, forth), ordered(cell, forth), *options, sizes
        )
        return PackedSequence(data, sizes, forth, back), ordered(hidden, back), ordered(cell, back)

    def extra_repr(self) -> str:
        return _describe(
            self,
            proj_size=0,
            num_layers=1,
            bias=True,
            batch_first=False,
            dropout=0,
            bidirectional=False,
        )


class RNN(RNNBase):
    """`h = nonlinearity(linear(x) + linear(h))` at each step; see RNNBase for the shapes."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        mode = _plain_mode(nonlinearity)
        options = (bias, batch_first, dropout, bidirectional)
        super().__init__(mode, input_size, hidden_size, num_layers, *options, 0, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(
        self, input: Tensor | PackedSequence, hx: Tensor | None = None
    ) -> tuple[Any, Tensor]:
        return self._plait_run(input, hx)[:2]


class GRU(RNNBase):
    """Gated recurrent units; see RNNBase for the shapes."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        options = (bias, batch_first, dropout, bidirectional)
        super().__init__("GRU", input_size, hidden_size, num_layers, *options, 0, device, dtype)

    def forward(
        self, input: Tensor | PackedSequence, hx: Tensor | None = None
    ) -> tuple[Any, Tensor]:
        return self._plait_run(input, hx)[:2]


class LSTM(RNNBase):
    """Long short-term memory, whose state is a pair (hidden, cell); see RNNBase for the shapes."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        options = (bias, batch_first, dropout, bidirectional, proj_size)
        super().__init__("LSTM", input_size, hidden_size, num_layers, *options, device, dtype)

    def forward(
        self, input: Tensor | PackedSequence, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Any, tuple[Tensor, Tensor]]:
        output, hidden, cell = self._plait_run(input, *_pair(hx))
        return output, (hidden, cell)


class RNNCellBase(Module):
    """One step of a recurrent layer, for an input of shape (N, input_size) or (input_size)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__()
        if hidden_size <= 0:
            raise ValueError(
                f"{self._get_name()}: expected a positive hidden_size, but got {hidden_size}"
            )
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias

        def parameter(*columns: int) -> Parameter:
            shape = (num_chunks * hidden_size, *columns)
            return Parameter(plait.empty(shape, device=device, dtype=dtype))

        self.weight_ih = parameter(input_size)
        self.weight_hh = parameter(hidden_size)
        self.register_parameter("bias_ih", parameter() if bias else None)
        self.register_parameter("bias_hh", parameter() if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws every parameter uniformly within 1 / sqrt(hidden_size)."""
        _reset(self)

    def _plait_step(
        self, mode: str, input: Tensor, hidden: Tensor | None, cell: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        weights = [self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh]
        return _C._recurrent_cell(mode, input, weights, hidden, cell)

    def extra_repr(self) -> str:
        return _describe(self, bias=True, nonlinearity="tanh")


class RNNCell(RNNCellBase):
    """One step of an RNN."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 1, device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._plait_step(_plain_mode(self.nonlinearity), input, hx)[0]


class GRUCell(RNNCellBase):
    """One step of a GRU."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 3, device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._plait_step("GRU", input, hx)[0]


class LSTMCell(RNNCellBase):
    """One step of an LSTM."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, 4, device, dtype)

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        return self._plait_step("LSTM", input, *_pair(hx))
