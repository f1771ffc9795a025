"""TrXL, TrXL-I and GTrXL, which differ only in their block (Parisotto et al., 2019, arXiv 1910.06764)."""

from typing import Any

from keras import ops
from pydantic import Field, model_validator

from archs.attention import HeadOptions, RelativeAttention, Window
from archs.core import Core, State
from archs.gates import Gate, GateName
from archs.layers import LayerNorm, Linear, Module
from archs.timeloop import Tensor


class WindowOptions(HeadOptions):
    memory_length: int = Field(16, ge=1, le=16384, description="Earlier steps that each layer attends to")


class Block(Module):
    """One layer. Its state is its last inputs, and their keys and values, so that acting need not recompute them."""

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

    def remember(self, memory: Tensor) -> State:
        memory = ops.stop_gradient(memory)
        return memory, *self.attention.keys_and_values(self._attention_input(memory))

    def unroll(self, x: Tensor, window: Window, state: State) -> tuple[Tensor, State]:
        attended = self._attention_input(x)
        memory = ops.concatenate([state[0], x], axis=1)
        new = self.attention.keys_and_values(attended)
        keys, values = (ops.concatenate(pair, axis=2) for pair in zip(state[1:], new, strict=True))
        read = self.attention.attend(attended, keys, values, window)
        if self.norm_first:
            x = self.attention_gate.apply(x, ops.relu(read))
            x = self.forward_gate.apply(x, ops.relu(self._feed_forward(self.forward_norm.apply(x))))
        else:
            x = self.attention_norm.apply(x + read)
            x = self.forward_norm.apply(x + self._feed_forward(x))
        return x, (memory[:, window.length :], keys[:, :, window.length :], values[:, :, window.length :])

    def _attention_input(self, x: Tensor) -> Tensor:
        return self.attention_norm.apply(x) if self.norm_first else x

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
        cache = ops.zeros((batch_size, options.num_heads, options.memory_length, options.head_width))
        per_layer = (ops.zeros((batch_size, options.memory_length, options.size)), cache, cache)
        return (ops.zeros((batch_size, options.memory_length)), *per_layer * options.layers)

    def refresh(self, state: State) -> State:
        layers = (block.remember(memory) for block, memory in zip(self.blocks, state[1::3], strict=True))
        return (state[0], *(part for layer in layers for part in layer))

    def unroll(self, x: Tensor, first: Tensor, state: State) -> tuple[Tensor, State]:
        window = Window(first, state[0])
        x = ops.transpose(x if self.resize is None else self.resize.apply(x), (1, 0, 2))
        next_state: State = (window.next_filled,)
        for block in self.blocks:
            x, own = block.unroll(x, window, state[len(next_state) : len(next_state) + 3])
            next_state += own
        return ops.transpose(x, (1, 0, 2)), next_state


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
