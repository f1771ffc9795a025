"""TrXL, TrXL-I and GTrXL, which differ only in their block (Parisotto et al., 2019, arXiv 1910.06764)."""

from typing import Any

from keras import ops
from pydantic import Field, model_validator

from archs.backend import Tensor
from archs.core import Core, State
from archs.cores.attention import HeadOptions, RelativeAttention, Window
from archs.cores.gates import GATES, GateName, Sum
from archs.layers import LayerNorm, Linear, Module, standardize


class WindowOptions(HeadOptions):
    memory_length: int = Field(16, ge=1, le=16384, description="Earlier steps that each layer attends to")


class Block(Module):
    """One layer, with the paper's names: E is its input sequence, and M the inputs before it. Time comes first."""

    attention_type = RelativeAttention

    def __init__(self, options: Any) -> None:
        super().__init__()
        size, hidden = options.size, options.ff_size or options.size
        self.attention = self.attention_type(options)
        self.expand, self.contract = Linear(size, hidden), Linear(hidden, size)
        self.attention_norm, self.forward_norm = LayerNorm(size), LayerNorm(size)
        self.built = True

    def unroll(self, e: Tensor, memory: Tensor, window: Window) -> tuple[Tensor, Tensor]:
        """The layer's output, and its next memory."""
        raise NotImplementedError

    def feed_forward(self, x: Tensor) -> Tensor:
        return self.contract.apply(ops.relu(self.expand.apply(x)))


class PostNormBlock(Block):
    """Transformer-XL's layer, which normalises after each residual sum.

    Y = LayerNorm(E + Attention([StopGrad(M), E]))
    E' = LayerNorm(Y + f(Y))
    """

    def unroll(self, e: Tensor, memory: Tensor, window: Window) -> tuple[Tensor, Tensor]:
        inputs = ops.concatenate([ops.stop_gradient(memory), e])
        y = self.attention_norm.apply(e + self.attention.apply(inputs, window))
        return self.forward_norm.apply(y + self.feed_forward(y)), inputs[window.length :]


class PreNormBlock(Block):
    """The layer of TrXL-I, where g is a sum, and of GTrXL, where it is a gate.

    Y = g(E, ReLU(Attention(LayerNorm([StopGrad(M), E]))))
    E' = g(Y, ReLU(f(LayerNorm(Y))))
    """

    def __init__(self, options: Any) -> None:
        super().__init__(options)
        is_gated = hasattr(options, "gate")
        self.attention_gate, self.forward_gate = (
            GATES[options.gate](options.size, options.gate_bias) if is_gated else Sum() for _ in range(2)
        )

    def unroll(self, e: Tensor, memory: Tensor, window: Window) -> tuple[Tensor, Tensor]:
        # LayerNorm standardises and then rescales. The first half has no weights, so the memory stores its result.
        inputs = ops.concatenate([ops.stop_gradient(memory), standardize(e)])
        read = self.attention.apply(self.attention_norm.rescale(inputs), window)
        y = self.attention_gate.apply(e, ops.relu(read))
        forward = self.feed_forward(self.forward_norm.apply(y))
        return self.forward_gate.apply(y, ops.relu(forward)), inputs[window.length :]


class TrXL(Core):
    """Transformer-XL. Its state is which steps of the memory are of the current episode, then each layer's memory."""

    Options: Any = WindowOptions
    block_type: type[Block] = PostNormBlock

    @classmethod
    def reach(cls, options: Any) -> int:
        return options.layers * options.memory_length

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.output_size = self.options.size
        self.resize = Linear(input_shape[-1], self.output_size) if input_shape[-1] != self.output_size else None
        self.blocks = [self.block_type(self.options) for _ in range(self.options.layers)]

    def initial_state(self, batch_size: int) -> State:
        steps = (batch_size, self.options.memory_length)
        return ops.zeros(steps), *(ops.zeros((*steps, self.options.size)) for _ in self.blocks)

    def unroll(self, x: Tensor, first: Tensor, state: State) -> tuple[Tensor, State]:
        filled, *memories = state
        window = Window(first, filled)
        x = x if self.resize is None else self.resize.apply(x)
        next_state = [window.next_filled()]
        for block, memory in zip(self.blocks, memories, strict=True):
            x, next_memory = block.unroll(x, ops.swapaxes(memory, 0, 1), window)  # a state has the batch first
            next_state.append(ops.swapaxes(next_memory, 0, 1))
        return x, tuple(next_state)


class TrXLI(TrXL):
    """TrXL-I: normalisation moves onto each sublayer's input, which leaves an identity path through the block."""

    block_type = PreNormBlock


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
