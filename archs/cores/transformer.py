"""TrXL, TrXL-I and GTrXL, which differ only in their block (Parisotto et al., 2019, arXiv 1910.06764)."""

from typing import Any

from keras import ops
from pydantic import Field, model_validator

from archs.attention import HeadOptions, RelativeAttention
from archs.core import Core, State
from archs.gates import Gate, GateName
from archs.kernels import with_stored_gradient
from archs.layers import LayerNorm, Linear, Module, standardize
from archs.symbols import stepwise
from archs.timeloop import Tensor
from archs.window import Window

MOST_CACHED_PER_HEAD = 64  # steps; a longer memory is cheaper to read directly than through its keys and values


class WindowOptions(HeadOptions):
    memory_length: int = Field(16, ge=1, le=16384, description="Earlier steps that each layer attends to")


class Block(Module):
    """One layer. Its state is its last inputs, standardised if it normalises first, and perhaps their keys and values.

    The state holds one step more than is read, so that what a single step attends to is also the next state.
    """

    def __init__(self, options: Any, norm_first: bool) -> None:
        super().__init__()
        size, hidden = options.size, options.ff_size or options.size
        gate = (getattr(options, "gate", "sum"), size, getattr(options, "gate_bias", None))
        self.norm_first = norm_first
        self.attention = RelativeAttention(options)
        self.expand, self.contract = Linear(size, hidden), Linear(hidden, size)
        self.attention_norm, self.forward_norm = LayerNorm(size), LayerNorm(size)
        self.attention_gate, self.forward_gate = Gate(*gate), Gate(*gate)
        self.built = True

    def refresh(self, state: State) -> State:
        if len(state) == 1:
            return state
        cache = self.attention.remember(ops.stop_gradient(state[0][:, 1:]), self._scale_and_shift()[0])
        return state[0], *(ops.pad(part, [(0, 0), (0, 0), (1, 0), (0, 0)]) for part in cache)

    def unroll(self, x: Tensor, window: Window, state: State) -> tuple[Tensor, State]:
        memory, cache = ops.stop_gradient(state[0][:, 1:]), tuple(part[:, :, 1:] for part in state[1:])
        attended = stepwise(standardize, x) if self.norm_first else x
        read, memory, cache = self.attention.attend(attended, memory, cache, window, *self._scale_and_shift())
        if self.norm_first:
            x = with_stored_gradient(self.attention_gate.apply(x, ops.relu(read)))
            x = self.forward_gate.apply(x, ops.relu(self._feed_forward(self.forward_norm.apply(x))))
        else:
            x = self.attention_norm.apply(x + read)
            x = self.forward_norm.apply(x + self._feed_forward(x))
        return x, (memory[:, window.length - 1 :], *(part[:, :, window.length - 1 :] for part in cache))

    def _scale_and_shift(self) -> tuple[Tensor, Tensor]:
        norm = self.attention_norm
        return (norm.scale, norm.bias) if self.norm_first else (ops.ones(norm.scale.shape), ops.zeros(norm.bias.shape))

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.contract.apply(ops.relu(self.expand.apply(x)))


class TrXL(Core):
    """Transformer-XL: layer normalisation after each residual sum."""

    Options: Any = WindowOptions
    norm_first = False

    @classmethod
    def reach(cls, options: Any) -> int:
        return options.layers * options.memory_length

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.output_size = self.options.size
        self.resize = Linear(input_shape[-1], self.output_size) if input_shape[-1] != self.output_size else None
        self.blocks = [Block(self.options, self.norm_first) for _ in range(self.options.layers)]

    def initial_state(self, batch_size: int) -> State:
        options = self.options
        layer = [ops.zeros((batch_size, options.memory_length + 1, options.size))]
        if options.memory_length <= MOST_CACHED_PER_HEAD * options.num_heads:
            layer += [ops.zeros((batch_size, options.num_heads, options.memory_length + 1, options.head_width))] * 2
        return (ops.zeros((batch_size, options.memory_length)), *layer * options.layers)

    def refresh(self, state: State) -> State:
        return (state[0], *(part for block, own in self._by_block(state) for part in block.refresh(own)))

    def unroll(self, x: Tensor, first: Tensor, state: State) -> tuple[Tensor, State]:
        window = Window(first, state[0])
        x = x if self.resize is None else self.resize.apply(x)
        next_state: State = (window.next_filled,)
        for block, own in self._by_block(state):
            x, own = block.unroll(x, window, own)
            next_state += own
        return x, next_state

    def _by_block(self, state: State) -> list[tuple[Block, State]]:
        count = (len(state) - 1) // len(self.blocks)
        return [(block, tuple(state[1 + i * count :][:count])) for i, block in enumerate(self.blocks)]


class TrXLI(TrXL):
    """TrXL-I: normalisation moves onto each sublayer's input, which leaves an identity path through the block."""

    norm_first = True


class GTrXL(TrXLI):
    """Gated Transformer-XL: TrXL-I with a gate in place of each sum."""

    class Options(WindowOptions):
        gate: GateName = Field("gru", description="`gru`, `input`, `output`, `highway` or `sigtanh`")
        gate_bias: float | None = Field(None, description="The gate's initial bias: 2 for `gru`, else 1, by default")

        @model_validator(mode="after")
        def _gate_has_a_bias(self) -> Any:
            if self.gate == "input" and self.gate_bias is not None:
                raise ValueError("the input gate has no bias, so leave gate_bias out")
            return self
