"""Acting: one rollout of every copy of the environment."""

from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from archs.core import State
from archs.graph import GraphFunction
from archs.network import Inputs, Network
from archs.timeloop import Tensor, scan
from archs.weights import Weights, unflatten, using
from sweeps.engines.fused.worlds import HostWorld, TaskWorld, Transition

Tensors = tuple[Tensor, ...]


class Position(NamedTuple):
    """Where each copy stands between two steps."""

    inputs: Inputs
    memory: State
    world: Any


class Trajectory(NamedTuple):
    """`[T, B, ...]`, but for `memories`, which holds the state at the start of each chunk: `[chunks, B, ...]`."""

    inputs: Inputs
    logits: Tensor
    value: Tensor
    action: Tensor
    reward: Tensor
    ended: Tensor
    value_at_limit: Tensor  # of the final observation where a time limit ended the episode, else 0
    last_value: Tensor  # [B], of the observation that follows the rollout
    memories: State


class Rollout:
    def __init__(self, network: Network, world: TaskWorld | HostWorld, bootstrap_truncated: bool) -> None:
        self.network, self.world = network, world
        self.bootstraps = bootstrap_truncated and world.truncates
        self.noise_size = network.distribution.noise_size + world.noise_size
        # Only what repeats is compiled, since each kernel costs far more to compile than to run once.
        # XLA cannot call Python, so with a host environment that is the acting step, and otherwise the whole loop.
        compiled = partial(tf.function, jit_compile=True, autograph=False)
        self.act = self._act if world.compiles else compiled(self._act)
        self.loop = compiled(self._loop) if world.compiles else self._loop
        self.run = GraphFunction(self._run)

    def _run(self, flat: Weights, position: Position, uniform: Tensor) -> tuple[Position, Trajectory]:
        """`uniform` is `[T, B, noise_size]`: all the randomness that the actions and the task will need."""
        distribution, length = self.network.distribution, self.network.spec.max_seq_len
        weights = unflatten(self.network, flat)
        action_noise = distribution.shape_noise(uniform[..., : distribution.noise_size])
        noise = (action_noise, uniform[..., distribution.noise_size :])
        with using(self.network, weights):
            position = position._replace(memory=self.network.refresh(position.memory))
        chunked = tuple(tf.reshape(x, (x.shape[0] // length, length, *x.shape[1:])) for x in noise)
        end, records, memories = self.loop(weights, position, chunked)
        logits, value, action, reward, value_at_limit, ended, *observation = (
            tf.reshape(x, (uniform.shape[0], *x.shape[2:])) for x in records
        )
        earlier = zip(position.inputs[1:], (action, reward, ended), strict=True)
        inputs = Inputs(tuple(observation), *(tf.concat([before[None], x[:-1]], 0) for before, x in earlier))
        last_value = (self._act if self.world.compiles else self.act)(weights, end.inputs, end.memory, action_noise[0])[
            2
        ]
        return end, Trajectory(inputs, logits, value, action, reward, ended, value_at_limit, last_value, memories)

    def _loop(self, weights: Tensors, position: Position, noise: Tensors) -> tuple[Position, Tensors, State]:
        """Over chunks, and over the steps of each, so that only a chunk's first memory is kept."""
        dtypes = ["float32"] * 5 + ["bool"] + [part.dtype for part in position.inputs.observation]

        def chunk(start: Position, noise: Tensors) -> tuple[Position, Tensors]:
            end, records = scan(lambda now, noise: self._step(weights, now, *noise), start, noise, dtypes)
            return end, (*records, *start.memory)

        end, records = scan(chunk, position, noise, dtypes + ["float32"] * len(position.memory))
        return end, records[: len(dtypes)], records[len(dtypes) :]

    def _step(
        self, weights: Tensors, now: Position, action_noise: Tensor, world_noise: Tensor
    ) -> tuple[Position, Tensors]:
        action, logits, value, memory = self.act(weights, now.inputs, now.memory, action_noise)
        moved: Transition = self.world.step(now.world, action, world_noise)
        value_at_limit = tf.zeros_like(value)
        if self.bootstraps:

            def bootstrap() -> Tensor:
                final = Inputs(self.world.observe(moved.final_state), action, moved.reward, tf.zeros_like(moved.ended))
                return tf.where(moved.truncated, self.act(weights, final, memory, action_noise)[2], 0.0)

            value_at_limit = tf.cond(tf.reduce_any(moved.truncated), bootstrap, lambda: tf.zeros_like(value))
        following = Position(Inputs(moved.observation, action, moved.reward, moved.ended), memory, moved.state)
        return following, (logits, value, action, moved.reward, value_at_limit, moved.ended, *now.inputs.observation)

    def _act(self, weights: Tensors, inputs: Inputs, memory: State, noise: Tensor) -> tuple[Any, ...]:
        with using(self.network, weights):
            outputs, memory = self.network.unroll(tf.nest.map_structure(lambda x: x[None], inputs), memory)
        logits, value = (tf.squeeze(x, 0) for x in outputs)
        return self.network.distribution.sample(logits, noise), logits, value, memory
