"""A stock or custom RLlib model as an actor for the shared evaluation code."""

from typing import Any

import numpy as np
import tree
from ray.rllib.models import ModelCatalog
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils.spaces.space_utils import flatten_to_single_ndarray

from archs.interface import Packed
from sweeps.engines.rllib.spaces import NativeView, pack_actions


class StockActor:
    """Keeps the recent past of each column that the model's view requirements ask for, as RLlib's sampler does."""

    has_window = False

    def __init__(self, policy: Any, view: NativeView, reward_scale: float) -> None:
        self._policy, self._view, self._reward_scale = policy, view, reward_scale
        self._preprocessor = ModelCatalog.get_preprocessor_for_space(view.space, policy.config["model"])
        self._views: dict[str, Any] = {
            name: wanted
            for name, wanted in policy.model.view_requirements.items()
            if wanted.used_for_compute_actions and not name.startswith("state_out_")
        }
        action = flatten_to_single_ndarray(policy.action_space.sample())
        self._blanks = {SampleBatch.ACTIONS: np.zeros_like(action), SampleBatch.REWARDS: np.zeros((), np.float32)}
        for index, state in enumerate(policy.get_initial_state()):
            self._blanks[f"state_out_{index}"] = np.asarray(state, np.float32)
        self._blanks[SampleBatch.OBS] = np.zeros(policy.observation_space.shape, policy.observation_space.dtype)
        self._depths: dict[str, int] = {}
        for name, wanted in self._views.items():
            column = wanted.data_col or name
            if column not in self._blanks:
                raise ValueError(f"Evaluation cannot supply the column '{column}' that the model asks for.")
            self._depths[column] = max(self._depths.get(column, 1), 1 - int(wanted.shift_arr.min()))

    def begin(self, copies: int, seed: int, deterministic: bool) -> None:
        """The policy's graph has its own seed. `past[column][:, -1]` is the current step."""
        self._explore = not deterministic
        self._past = {
            column: np.tile(self._blanks[column], (copies, depth, *[1] * self._blanks[column].ndim))
            for column, depth in self._depths.items()
        }

    def step(self, observation: Packed, reward: np.ndarray, first: np.ndarray, wipe: Any = False) -> np.ndarray:
        seen = np.array([self._preprocessor.transform(each) for each in self._view.each(observation)])
        self._record(SampleBatch.REWARDS, reward * self._reward_scale)
        fresh = first | wipe
        for column, past in self._past.items():
            past[:] = np.roll(past, -1, axis=1)
            past[fresh] = seen[fresh, None] if column == SampleBatch.OBS else self._blanks[column]
        self._record(SampleBatch.OBS, seen)
        inputs = {}
        for name, wanted in self._views.items():
            window = self._past[wanted.data_col or name][:, wanted.shift_arr - 1]
            inputs[name] = window[:, 0] if isinstance(wanted.shift, int) else window
        actions, states, _ = self._policy.compute_actions_from_input_dict(inputs, explore=self._explore)
        packed = pack_actions(tuple(tree.flatten(actions)), len(first))
        self._record(SampleBatch.ACTIONS, packed.reshape(len(first), *self._blanks[SampleBatch.ACTIONS].shape))
        for index, state in enumerate(states):
            self._record(f"state_out_{index}", state)
        return packed

    def with_memory_length(self, memory_length: int) -> "StockActor":
        raise ValueError("An RLlib model's attention window is fixed.")

    def _record(self, column: str, values: np.ndarray) -> None:
        if column in self._past:
            self._past[column][:, -1] = values
