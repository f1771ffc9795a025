"""What Mamba-2, xLSTM and Gated DeltaNet share: the residual block, a short convolution and some small layers."""

from typing import Any

import numpy as np
from keras import ops
from pydantic import Field, model_validator

from archs.backend import Tensor
from archs.core import State
from archs.cores.recurrence import RecurrentLayer, StackOptions
from archs.layers import LayerNorm, Linear, Module, recent_steps, reshape

CONV_STEPS = 4


class BlockOptions(StackOptions):
    num_heads: int = Field(4, ge=1, le=256, description="Heads")

    @model_validator(mode="after")
    def _heads_fit(self) -> Any:
        if self.size % self.num_heads:
            raise ValueError(f"num_heads {self.num_heads} must divide size {self.size}")
        return self


class ResidualBlock(RecurrentLayer):
    """`y = x + mix(LN(x))`. An input of another width is projected first."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.resize = Linear(inputs, size) if inputs != size else None
        self.norm = LayerNorm(size)

    def unroll(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        x = x if self.resize is None else self.resize.apply(x)
        mixed, state = self.mix(self.norm.apply(x), keep, state)
        return x + mixed, state

    def mix(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        raise NotImplementedError


class ShortConvolution(Module):
    """`silu` of a causal convolution of each channel by itself. Its earlier inputs are state."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.state_shape = (CONV_STEPS - 1, width)
        self.kernel = self.weight_from(np.random.uniform(-1, 1, (CONV_STEPS, width)) / np.sqrt(CONV_STEPS), "kernel")
        self.bias = self.add_weight((width,), "zeros", name="bias")
        self.built = True

    def apply(self, x: Tensor, keep: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        steps, past = recent_steps(x, keep[..., 0] == 0, past)
        terms = (step * self.kernel[age] for age, step in enumerate(ops.split(steps, CONV_STEPS, axis=-1)))
        return ops.silu(sum(terms) + self.bias), past


class BlockDiagonal(Module):
    """A linear map of each of `blocks` equal slices by itself, `[..., blocks * inputs]` to `[..., blocks, outputs]`."""

    def __init__(self, blocks: int, inputs: int, outputs: int, deviation: float) -> None:
        super().__init__()
        self.kernel = self.weight_from(np.random.normal(0, deviation, (blocks, inputs, outputs)), "kernel")
        self.built = True

    def apply(self, x: Tensor) -> Tensor:
        blocks, inputs, outputs = self.kernel.shape
        mapped = self.einsum("nbi,bio->nbo", ops.reshape(x, (-1, blocks, inputs)), self.kernel)
        return reshape(mapped, (*x.shape[:-1], blocks, outputs))


def split_heads(x: Tensor, heads: int) -> Tensor:
    return reshape(x, (*x.shape[:-1], heads, x.shape[-1] // heads))


def join_heads(x: Tensor) -> Tensor:
    return reshape(x, (*x.shape[:-2], x.shape[-2] * x.shape[-1]))


def outer(key: Tensor, value: Tensor) -> Tensor:
    """`k v^T` for each head."""
    return ops.einsum("bhk,bhv->bhkv", key, value)


def recall(matrix: Tensor, key: Tensor) -> Tensor:
    """`S^T k` for each head."""
    return ops.einsum("bhkv,bhk->bhv", matrix, key)


def rms_normalize(x: Tensor) -> Tensor:
    return x * ops.rsqrt(ops.mean(ops.square(x), axis=-1, keepdims=True) + 1e-5)


def step_size_bias(heads: int) -> np.ndarray:
    """Biases whose softplus is log-uniform from 0.001 to 0.1."""
    return np.log(np.expm1(np.exp(np.random.uniform(np.log(0.001), np.log(0.1), heads))))


def exponential_gates(raw_input: Tensor, log_kept: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """xLSTM's input and forget gates, both divided by the larger so that neither overflows, and the log of that."""
    m = ops.maximum(log_kept, raw_input)
    return ops.exp(raw_input - m), ops.exp(log_kept - m), m
