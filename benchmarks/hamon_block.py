"""GTrXL with the block that made Hamon's published logs, to see how much of that target's miss it explains.

python sweeps/reproduce.py hamon_memory_chain --out results/hamon-block --set seed=2050 test.seeds=4 \
    archs.gtrxl.core=benchmarks/hamon_block.py:OneLayerGTrXL archs.gtrxl.memory_length=8

An episode has 6 steps, so the shorter window only saves time.
"""

from typing import Any

from keras import ops

from archs.backend import Tensor
from archs.cores.attention import RelativeAttention, Window
from archs.cores.gates import GRUGate
from archs.cores.transformer import GTrXL
from archs.layers import LayerNorm, Linear, Module, standardize


class OneLayerBlock(Module):
    """Y is GTrXL's, but E' = g(W Y + b, ReLU(Y)), so no identity path leads through the block."""

    def __init__(self, options: Any) -> None:
        super().__init__()
        self.attention, self.norm = RelativeAttention(options), LayerNorm(options.size)
        self.dense = Linear(options.size, options.size)
        self.attention_gate, self.forward_gate = (GRUGate(options.size, options.gate_bias) for _ in range(2))
        self.built = True

    def unroll(self, e: Tensor, memory: Tensor, window: Window) -> tuple[Tensor, Tensor]:
        inputs = ops.concatenate([ops.stop_gradient(memory), standardize(e)])
        y = self.attention_gate.apply(e, ops.relu(self.attention.apply(self.norm.rescale(inputs), window)))
        return self.forward_gate.apply(self.dense.apply(y), ops.relu(y)), inputs[window.length :]


class OneLayerGTrXL(GTrXL):
    block_type: Any = OneLayerBlock
