"""What recurrent cores share: stacking layers, and the diagonal linear recurrence."""

from typing import Any

from keras import ops
from pydantic import Field

from archs.backend import Tensor, scan
from archs.core import Core, State
from archs.layers import Module, keep_factor
from archs.options import Settings

Parts = tuple[Tensor, ...]  # a real number as (x,), or a complex one as (real, imaginary)
PARALLEL_FROM = 512  # steps; on shorter sequences the loop measures faster


class RecurrentLayer(Module):
    """One layer of a `Stacked` core. Its state starts at zero."""

    state_shapes: tuple[tuple[int, ...], ...]

    def unroll(self, x: Tensor, keep: Tensor, state: State) -> tuple[Tensor, State]:
        """`keep` is `[T, B, 1]`, and 0 where the state is wiped before the step."""
        raise NotImplementedError


class StackOptions(Settings):
    size: int = Field(64, ge=1, le=8192, description="Width of each layer")
    layers: int = Field(1, ge=1, le=32, description="Stacked layers")


class Stacked(Core):
    Options: Any = StackOptions

    def make_layer(self, inputs: int) -> RecurrentLayer:
        raise NotImplementedError

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self.output_size = self.options.size
        widths = [input_shape[-1]] + [self.output_size] * (self.options.layers - 1)
        self.stack = [self.make_layer(width) for width in widths]

    def initial_state(self, batch_size: int) -> State:
        return tuple(ops.zeros((batch_size, *shape)) for layer in self.stack for shape in layer.state_shapes)

    def unroll(self, x: Tensor, first: Tensor, state: State) -> tuple[Tensor, State]:
        keep = keep_factor(first)
        next_state: State = ()
        for layer in self.stack:
            own = state[len(next_state) : len(next_state) + len(layer.state_shapes)]
            x, own = layer.unroll(x, keep, tuple(own))
            next_state += own
        return x, next_state


def linear_recurrence(decay: Parts, drive: Parts, start: Parts) -> Parts:
    """Every `h_t = decay_t * h_(t-1) + drive_t`, real or complex, for `[T, B, N]` sequences."""
    return (in_parallel if drive[0].shape[0] >= PARALLEL_FROM else in_a_loop)(decay, drive, start)


def in_a_loop(decay: Parts, drive: Parts, start: Parts) -> Parts:
    def step(h: Parts, inputs: tuple[Parts, Parts]) -> tuple[Parts, Parts]:
        h = _plus(times(inputs[0], h), inputs[1])
        return h, h

    return scan(step, tuple(start), (decay, drive), ("float32",) * len(drive))[1]


def in_parallel(decay: Parts, drive: Parts, start: Parts) -> Parts:
    """Hillis and Steele's scan: each pass doubles how far back a step has looked."""
    h = tuple(ops.concatenate([ops.expand_dims(first, 0), rest]) for first, rest in zip(start, drive, strict=True))
    decay = tuple(ops.concatenate([ops.zeros_like(part[:1]), part]) for part in decay)
    for power in range(drive[0].shape[0].bit_length()):
        h = _plus(h, times(decay, _delayed(h, 2**power)))
        decay = times(decay, _delayed(decay, 2**power))
    return tuple(part[1:] for part in h)


def _delayed(parts: Parts, steps: int) -> Parts:
    return tuple(ops.pad(part[:-steps], [(steps, 0)] + [(0, 0)] * (len(part.shape) - 1)) for part in parts)


def _plus(a: Parts, b: Parts) -> Parts:
    return tuple(x + y for x, y in zip(a, b, strict=True))


def times(a: Parts, b: Parts) -> Parts:
    if len(a) == 1:
        return (a[0] * b[0],)
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]
