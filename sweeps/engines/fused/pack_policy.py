"""The policies of a pack's runs, acting together so that they can be evaluated together."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from keras import tree

from archs import backend
from archs.interface import Packed
from archs.network import Inputs, Network
from archs.policy import Policy, acting_step
from archs.spec import NetworkSpec
from archs.weights import Weights, using
from sweeps.envs.task_vector import Noise


class PackPolicy:
    """Like a `Policy`, but `weights` are stacked, and a batch holds each run's copies in turn."""

    def __init__(self, spec: NetworkSpec, weights: Weights) -> None:
        self._weights, self._runs = weights, len(weights.trainable)
        self._first_policy = Policy(spec, Weights(*(stacked[0] for stacked in weights)))
        self.has_window = self._first_policy.has_window

    def begin(self, copies: int, seeds: Sequence[int], deterministic: bool) -> None:
        network = self._first_policy.network
        self._noise = Noise([np.random.default_rng(seed) for seed in seeds], copies, network.distribution.noise_size)
        self._temperature = np.full(self._runs, not deterministic, np.float32)
        self._action = np.zeros((self._runs, copies, network.spec.interface.action_width), np.float32)
        start, self._step = _programs(network, self._runs, copies)
        self._state = start(self._weights)

    def step(self, observation: Packed, reward: np.ndarray, first: np.ndarray, wipe: Any = False) -> np.ndarray:
        def by_run(x: np.ndarray) -> np.ndarray:
            return x.reshape(*self._action.shape[:2], *x.shape[1:])

        given = (tuple(observation), np.asarray(reward, np.float32), first, np.full(len(first), wipe, bool))
        observed, reward, first, wipe, uniform = tree.map_structure(by_run, (*given, self._noise.draw()))
        inputs = Inputs(observed, self._action, reward, first)
        action, self._state, _ = self._step(self._weights, inputs, wipe, self._state, uniform, self._temperature)
        self._action = np.array(action)
        return self._action.reshape(first.size, -1)

    def with_memory_length(self, memory_length: int) -> "PackPolicy":
        return PackPolicy(self._first_policy.with_memory_length(memory_length).spec, self._weights)


@lru_cache(maxsize=16)
def _programs(network: Network, runs: int, copies: int) -> tuple[backend.Program, backend.Program]:
    """The first state, and a step. `runs` only tells entries apart."""

    def start(weights: Weights) -> Any:
        with using(network, weights):
            return network.refresh(network.initial_state(copies))

    return backend.Program(backend.trace(backend.map_runs(start))), backend.Program(
        backend.jit(backend.map_runs(acting_step(network)))
    )
