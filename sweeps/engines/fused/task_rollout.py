"""A rollout on a built-in task, which steps inside the compiled program."""

from functools import partial
from typing import Any

from keras import ops

from archs import backend
from archs.backend import Tensor
from archs.core import State
from archs.network import Inputs, Network
from archs.weights import Weights, unflatten
from sweeps.engines.fused.columns import Columns
from sweeps.engines.fused.rollout import Position, Tensors, Trajectory, decide, refreshed, value_of
from sweeps.engines.fused.task_world import TaskWorld


class TaskRollout:
    def __init__(self, network: Network, world: TaskWorld, bootstrap_truncated: bool) -> None:
        self.network, self.world = network, world
        self.bootstraps = bootstrap_truncated and world.task.truncates
        self.noise_size = network.distribution.noise_size + world.noise_size
        self.run = backend.Program(backend.trace(self.roll_out))

    def roll_out(self, flat: Weights, position: Position, uniform: Tensor) -> tuple[Position, Trajectory]:
        """`uniform` is `[T, B, noise_size]`: all the randomness that the actions and the task will need."""
        weights = unflatten(self.network, flat)
        start = position._replace(memory=refreshed(self.network, weights, position.memory))
        for_actions, for_task = self._split(uniform)
        noise = ops.concatenate([self.network.distribution.shape_noise(for_actions), for_task], -1)
        noise = ops.reshape(noise, (-1, self.network.spec.max_seq_len, *noise.shape[1:]))
        # Only the loop is compiled, since a kernel costs far more to compile than to run once.
        end, records, memories, last_value = backend.jit(self._loop)(weights, start, noise)

        table, *images = (ops.reshape(x, (uniform.shape[0], *x.shape[2:])) for x in records)
        vector, (action, logits, value), reward, ended, value_at_limit = self._columns.split(table)
        earlier = zip(position.inputs[1:], (action, reward, ended), strict=True)
        inputs = Inputs((vector, *images), *(ops.concatenate([before[None], x[:-1]]) for before, x in earlier))
        return end, Trajectory(inputs, logits, value, action, reward, ended, value_at_limit, last_value, memories)

    def _loop(self, weights: Tensors, position: Position, noise: Tensor) -> tuple[Position, Tensors, State, Tensor]:
        """Over chunks of `max_seq_len`, and over the steps of each, so that only a chunk's first memory is kept."""
        of_step = ["float32", *(image.dtype for image in position.inputs.observation[1:])]
        of_chunk = [*of_step, *(part.dtype for part in position.memory)]

        def chunk(start: Position, noise: Tensor) -> tuple[Position, Tensors]:
            end, records = backend.scan(partial(self._step, weights), start, noise, of_step)
            return end, (*records, *start.memory)

        end, records = backend.scan(chunk, position, noise, of_chunk)
        last_value = value_of(self.network, weights, end.inputs, end.memory)
        return end, records[: len(of_step)], records[len(of_step) :], last_value

    def _step(self, weights: Tensors, now: Position, noise: Tensor) -> tuple[Position, Tensors]:
        for_action, for_task = self._split(noise)
        decision, memory = decide(self.network, weights, now.inputs, now.memory, for_action)
        moved = self.world.step(now.world, decision.action, for_task)
        value_at_limit = nothing = ops.zeros_like(decision.value)
        if self.bootstraps:

            def bootstrap() -> Any:
                observation = self.world.observe(moved.final_state)
                final = Inputs(observation, decision.action, moved.reward, ops.zeros_like(moved.ended))
                return ops.where(moved.truncated, value_of(self.network, weights, final, memory), 0.0)

            value_at_limit = backend.branch(ops.any(moved.truncated), bootstrap, lambda: nothing)
        vector, *images = now.inputs.observation
        record = (vector, decision, moved.reward, moved.ended, value_at_limit)
        self._columns = Columns(record, axes=1)
        following = Position(Inputs(moved.observation, decision.action, moved.reward, moved.ended), memory, moved.state)
        return following, (self._columns.join(record), *images)

    def _split(self, noise: Tensor) -> list[Tensor]:
        """The actions' share of the noise, and the task's."""
        return ops.split(noise, [self.network.distribution.noise_size], -1)
