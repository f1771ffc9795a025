"""A rollout on a task, which steps inside the compiled program."""

from functools import partial
from typing import Any, NamedTuple

from keras import ops, tree

from archs import backend
from archs.acting import Tensors, decide, refreshed
from archs.backend import Tensor
from archs.core import State
from archs.interface import Interface
from archs.network import Inputs, Network
from archs.weights import Weights, unflatten
from sweeps.engines.fused.columns import Columns
from sweeps.engines.fused.rollout import Position, Trajectory
from sweeps.envs.arrays import compiled
from sweeps.envs.task import Task, packed_observation
from sweeps.envs.tasks import TASKS


class Moved(NamedTuple):
    state: Any  # the next episode's first, where one ended
    reward: Tensor
    terminated: Tensor
    truncated: Tensor
    final_state: Any


def can_compile_here(task: Task) -> bool:
    return backend.NAME == "jax" or not task.needs_jax


class TaskWorld:
    """A task as a program sees it: packed observations, and a reset in the step that ends an episode."""

    def __init__(self, task: Task, interface: Interface) -> None:
        if not can_compile_here(task):
            raise ValueError("A gymnax environment trains on JAX alone. Choose that backend, or set KERAS_BACKEND=jax.")
        self.task, self.interface, self.xp = task, interface, compiled()

    def step(self, state: Any, action: Tensor, for_step: Tensor, for_reset: Tensor, cut: Tensor | None = None) -> Moved:
        """`cut` resets further copies."""
        action = self.task.within_bounds(self.xp, action)
        final, reward, terminated, truncated = self.task.step(self.xp, state, action, for_step)
        resets = terminated | truncated if cut is None else terminated | truncated | cut
        state = _chosen(resets, tuple(self.task.reset(self.xp, for_reset)), tuple(final))
        return Moved(state, reward, terminated, truncated, tuple(final))

    def observe(self, state: Any) -> Tensors:
        return packed_observation(self.xp, self.task, state, self.interface)


class _AtLimit(NamedTuple):
    """Each copy as it was at its time limit, before the reset."""

    is_reached: Tensor
    world: Any
    action: Tensor
    reward: Tensor
    memory: State


class TaskRollout:
    """Three loops: over chunks of `max_seq_len`, whose first memory is kept, over their spans, and over steps.

    In a span no copy reaches a time limit twice, so one forward pass at its end gives every value to bootstrap from.
    """

    def __init__(self, network: Network, world: TaskWorld, bootstrap_truncated: bool) -> None:
        self.network, self.world, task = network, world, world.task
        self.bootstraps = bootstrap_truncated and task.truncates
        self.noise_size = network.distribution.noise_size + 2 * task.noise_size
        # Our tasks truncate only at `max_steps`, and a user's may at any step.
        length, apart = network.spec.max_seq_len, (type(task) in TASKS.values() and task.max_steps) or task.limits_apart
        self.span = max(n for n in range(1, min(apart, length) + 1) if length % n == 0) if self.bootstraps else length
        self._compiled_loop = backend.jit(self._loop)

    def run(self, flat: Weights, position: Position, uniform: Tensor) -> tuple[Position, Trajectory]:
        """`uniform` is `[T, B, noise_size]`: all the randomness that the actions and the task will need."""
        weights = unflatten(self.network, flat)
        start = position._replace(memory=refreshed(self.network, weights, position.memory))
        for_actions, for_task = ops.split(uniform, [self.network.distribution.noise_size], -1)
        noise = ops.concatenate([self.network.distribution.shape_noise(for_actions), for_task], -1)
        noise = ops.reshape(noise, (-1, self.network.spec.max_seq_len // self.span, self.span, *noise.shape[1:]))
        end, (at_limit, *records), memories, last_value = self._compiled_loop(weights, start, noise)

        table, *images = (ops.reshape(x, (uniform.shape[0], *x.shape[3:])) for x in records)
        vector, (action, logits, value), reward, ended, truncated = self._columns.split(table)
        at_limit = ops.where(ops.reshape(truncated, noise.shape[:4]), ops.expand_dims(at_limit, 2), 0.0)
        earlier = zip(position.inputs[1:], (action, reward, ended), strict=True)
        inputs = Inputs((vector, *images), *(ops.concatenate([before[None], x[:-1]]) for before, x in earlier))
        at_limit = ops.reshape(at_limit, value.shape)
        return end, Trajectory(inputs, logits, value, action, reward, ended, at_limit, last_value, memories)

    def _loop(self, weights: Tensors, position: Position, noise: Tensor) -> tuple[Position, Tensors, State, Tensor]:
        of_step = ["float32", *(image.dtype for image in position.inputs.observation[1:])]
        of_span = ["float32", *of_step]

        def span(start: Position, noise: Tensor) -> tuple[Position, Tensors]:
            _, action, reward, first = start.inputs
            none = _AtLimit(ops.zeros_like(first), start.world, action, reward, start.memory) if self.bootstraps else ()
            (end, at_limit), records = backend.scan(partial(self._step, weights), (start, none), noise, of_step)
            return end, (self._bootstrap(weights, at_limit) if self.bootstraps else ops.zeros_like(reward), *records)

        def chunk(start: Position, noise: Tensor) -> tuple[Position, Tensors]:
            end, records = backend.scan(span, start, noise, of_span)
            return end, (*records, *start.memory)

        end, records = backend.scan(chunk, position, noise, [*of_span, *(part.dtype for part in position.memory)])
        return end, records[: len(of_span)], records[len(of_span) :], self._value(weights, end.inputs, end.memory)

    def _step(self, weights: Tensors, carry: tuple[Position, Any], noise: Tensor) -> tuple[Any, Tensors]:
        (now, at_limit), for_actions = carry, self.network.distribution.noise_size
        for_action, *for_task = ops.split(noise, [for_actions, for_actions + self.world.task.noise_size], -1)
        decision, memory = decide(self.network, weights, now.inputs, now.memory, for_action)
        moved = self.world.step(now.world, decision.action, *for_task)
        if self.bootstraps:
            final = _AtLimit(moved.truncated, moved.final_state, decision.action, moved.reward, memory)
            at_limit = _chosen(moved.truncated, final, at_limit)
        (vector, *images), ended = now.inputs.observation, moved.terminated | moved.truncated
        record = (vector, decision, moved.reward, ended, moved.truncated)
        self._columns = Columns(record, axes=1)
        inputs = Inputs(self.world.observe(moved.state), decision.action, moved.reward, ended)
        return (Position(inputs, memory, moved.state), at_limit), (self._columns.join(record), *images)

    def _bootstrap(self, weights: Tensors, final: _AtLimit) -> Tensor:
        def value() -> Tensor:
            goes_on = ops.zeros_like(final.is_reached)
            inputs = Inputs(self.world.observe(final.world), final.action, final.reward, goes_on)
            return self._value(weights, inputs, final.memory)

        return backend.branch(ops.any(final.is_reached), value, lambda: ops.zeros_like(final.reward))

    def _value(self, weights: Tensors, inputs: Inputs, memory: State) -> Tensor:
        """Of a step that is not taken."""
        no_noise = ops.zeros((inputs.first.shape[0], self.network.distribution.noise_size))
        return decide(self.network, weights, inputs, memory, no_noise)[0].value


def _chosen(copies: Tensor, new: Any, old: Any) -> Any:
    """`new` for these copies and `old` for the others, through a nest."""
    return tree.map_structure(
        lambda a, b: ops.where(ops.reshape(copies, (-1, *[1] * (len(a.shape) - 1))), a, b), new, old
    )
