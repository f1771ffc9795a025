"""The transformers of `archs/cores/transformer.py`, on banded attention and the CPU's products."""

from functools import partial

from keras import ops

from archs.backend import Tensor
from archs.core import State
from archs.cores.gates import GRUGate
from archs.cores.transformer import Block, GTrXL, PostNormBlock, PreNormBlock, TrXL, TrXLI
from archs.cpu.attention import BandedAttention
from archs.cpu.band import Band
from archs.cpu.kernels import gradient_barrier, project, sigmoid
from archs.cpu.symbols import Steps, TakesLookups, dense, stepwise
from archs.layers import Linear, Module, standardize


class FastBlock(Block):
    """Its memory has the batch first, as the state does."""

    attention_type = BandedAttention

    def feed_forward(self, x: Tensor) -> Tensor:
        return _linear(self.contract, ops.relu(_linear(self.expand, x)))


class FastPostNormBlock(FastBlock, PostNormBlock):
    def unroll(self, e: Steps, memory: Tensor, band: Band) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        size = memory.shape[-1:]
        read, memory = self.attention.attend(e, ops.stop_gradient(memory), band, ops.ones(size), ops.zeros(size))
        y = self.attention_norm.apply(dense(e) + read)
        return self.forward_norm.apply(y + self.feed_forward(y)), memory


class FastPreNormBlock(FastBlock, PreNormBlock):
    def unroll(self, e: Steps, memory: Tensor, band: Band) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        norm, memory = self.attention_norm, ops.stop_gradient(memory)
        read, memory = self.attention.attend(stepwise(standardize, e), memory, band, norm.scale, norm.bias)
        y = gradient_barrier(_gated(self.attention_gate, e, ops.relu(read)))
        forward = self.feed_forward(self.forward_norm.apply(y))
        return _gated(self.forward_gate, y, ops.relu(forward)), memory


class FastTrXL(TrXL, TakesLookups):
    block_type: type[Block] = FastPostNormBlock

    def unroll(self, x: Steps, first: Tensor, state: State) -> tuple[Tensor, State]:
        filled, *memories = state
        band = Band(first, filled)
        x = x if self.resize is None else stepwise(self.resize.apply, x)
        next_state = [band.next_filled()]
        for block, memory in zip(self.blocks, memories, strict=True):
            x, next_memory = block.unroll(x, memory, band)
            next_state.append(next_memory)
        return x, tuple(next_state)


class FastTrXLI(FastTrXL, TrXLI):
    block_type = FastPreNormBlock


class FastGTrXL(FastTrXLI, GTrXL):
    pass


def _gated(gate: Module, stream: Steps, y: Tensor) -> Tensor:
    x = dense(stream)
    if not isinstance(gate, GRUGate):
        return gate.apply(x, y)
    r = sigmoid(_linear(gate.w_r, y) + _linear(gate.u_r, stream))
    z = sigmoid(_linear(gate.w_z, y) + _linear(gate.u_z, stream) - gate.b)
    return x + z * (ops.tanh(_linear(gate.w_g, y) + _linear(gate.u_g, r * x)) - x)


def _linear(layer: Linear, x: Steps) -> Tensor:
    product = dense(stepwise(partial(project, kernel=layer.kernel, dtype=layer.product_dtype), x))
    return product if layer.bias is None else product + layer.bias
