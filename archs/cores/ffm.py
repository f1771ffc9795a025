from typing import Any

import numpy as np
from keras import ops
from pydantic import Field

from archs.backend import Tensor
from archs.core import State
from archs.cores.recurrence import RecurrentLayer, Stacked, StackOptions, linear_recurrence
from archs.layers import Linear, reshape, standardize

KEPT_AT_HORIZON = 0.01
FASTEST_DECAY = 0.69  # about a half per step, the paper's limit for double precision over 1,024 steps


class FFMLayer(RecurrentLayer):
    def __init__(self, inputs: int, options: Any) -> None:
        super().__init__()
        traces, contexts = options.trace_size, options.context_size
        self.state_shapes = ((traces, contexts), (traces, contexts))
        slowest_decay = -np.log(KEPT_AT_HORIZON) / options.horizon
        self.decay_rate = self.weight_from(np.linspace(slowest_decay, FASTEST_DECAY, traces), "decay_rate")
        self.frequency = self.weight_from(2 * np.pi / np.linspace(options.horizon, 1, contexts), "frequency")
        self.write = Linear(inputs, 2 * traces)
        self.read = Linear(2 * traces * contexts, options.size)
        self.bypass = Linear(inputs, 2 * options.size)
        self.built = True

    def unroll(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        traces, contexts = self.state_shapes[0]
        value, write_gate = ops.split(self.write.apply(x), 2, axis=-1)
        written = ops.expand_dims(value * ops.sigmoid(write_gate), -1) * ops.ones(contexts)
        radius = ops.expand_dims(keep * ops.exp(-ops.abs(self.decay_rate)), -1)
        decay = (radius * ops.cos(self.frequency), -radius * ops.sin(self.frequency))
        parts = linear_recurrence(decay, (written, ops.zeros_like(written)), state)
        memory = ops.concatenate([reshape(part, (*x.shape[:2], traces * contexts)) for part in parts], axis=-1)
        gate_scores, direct = ops.split(self.bypass.apply(x), 2, axis=-1)
        gate = ops.sigmoid(gate_scores)
        return standardize(self.read.apply(memory)) * gate + direct * (1 - gate), tuple(part[-1] for part in parts)


class FFM(Stacked):
    """Fast and forgetful memory: decaying, rotating traces (Morad et al., 2023, arXiv 2310.04128)."""

    class Options(StackOptions):
        trace_size: int = Field(32, ge=1, le=4096, description="Traces, each with its own decay")
        context_size: int = Field(4, ge=1, le=256, description="Rotation frequencies per trace")
        horizon: int = Field(128, ge=2, description="At first, the slowest trace keeps 1% after this many steps")

    def make_layer(self, inputs: int) -> RecurrentLayer:
        return FFMLayer(inputs, self.options)
