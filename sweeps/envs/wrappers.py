"""Wrappers that make any Gymnasium environment partially observed. Gymnasium's own `DelayObservation` is a fourth."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class _BoxWrapper(gymnasium.ObservationWrapper):
    """Changes the observation as a Box. Any other space is flattened first, so that zeros mean no category at all."""

    observation_space: Any  # a Box

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._is_box = isinstance(env.observation_space, spaces.Box)
        box = env.observation_space if self._is_box else spaces.flatten_space(env.observation_space)
        if not isinstance(box, spaces.Box):
            raise ValueError(f"{type(self).__name__} cannot flatten {env.observation_space}.")
        self.observation_space = box
        self._random = np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:  # apart from the environment's generator, whose episodes stay as they were
            self._random = np.random.default_rng([seed, *type(self).__name__.encode()])
        return super().reset(seed=seed, options=options)

    def observation(self, observation: Any) -> np.ndarray:
        values = observation if self._is_box else spaces.flatten(self.env.observation_space, observation)
        return self.change(np.asarray(values)).astype(self.observation_space.dtype)

    def change(self, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class HideObservation(_BoxWrapper):
    """Leaves out the values at `indices` of the last axis."""

    def __init__(self, env: gymnasium.Env, indices: Sequence[int] | int) -> None:
        super().__init__(env)
        box, hidden = self.observation_space, np.ravel(indices).tolist()
        count = box.shape[-1] if box.shape else 1
        self._kept = [index for index in range(count) if index not in hidden]
        if not self._kept or not set(hidden) <= set(range(count)):
            raise ValueError(f"HideObservation needs indices from 0 to {count - 1} that leave a value, not {indices}.")
        self.observation_space = spaces.Box(self.change(box.low), self.change(box.high), dtype=box.dtype)

    def change(self, values: np.ndarray) -> np.ndarray:
        return values[..., self._kept]


class NoisyObservation(_BoxWrapper):
    """Adds Gaussian noise, with one deviation or one for each value of the last axis. Bytes stay bytes."""

    def __init__(self, env: gymnasium.Env, deviation: Sequence[float] | float) -> None:
        super().__init__(env)
        box, self._deviation = self.observation_space, np.asarray(deviation)
        if (
            self._deviation.dtype.kind not in "if"
            or self._deviation.shape not in ((), box.shape[-1:])
            or np.any(self._deviation < 0)
        ):
            raise ValueError(
                f"NoisyObservation needs a deviation of 0 or more, or one for each value, not {deviation}."
            )
        if box.dtype != np.uint8:
            self.observation_space = spaces.Box(-np.inf, np.inf, box.shape, np.float32)

    def change(self, values: np.ndarray) -> np.ndarray:
        box, noisy = self.observation_space, self._random.normal(values, self._deviation)
        return np.clip(np.rint(noisy), box.low, box.high) if box.dtype == np.uint8 else np.asarray(noisy)


class DropObservation(_BoxWrapper):
    """Shows zeros in place of each observation with this probability (Hausknecht and Stone, 2015)."""

    def __init__(self, env: gymnasium.Env, probability: float) -> None:
        super().__init__(env)
        if not isinstance(probability, int | float) or not 0 <= probability <= 1:
            raise ValueError(f"DropObservation needs a probability from 0 to 1, not {probability}.")
        box, self._probability = self.observation_space, probability
        self.observation_space = spaces.Box(np.minimum(box.low, 0), np.maximum(box.high, 0), dtype=box.dtype)

    def change(self, values: np.ndarray) -> np.ndarray:
        return np.zeros_like(values) if self._random.random() < self._probability else values


WRAPPERS = {each.__name__: each for each in (HideObservation, NoisyObservation, DropObservation)}
