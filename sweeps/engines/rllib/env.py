"""Our vector environment in RLlib's interface, so that both engines step environments through the same code."""

from typing import Any

import numpy as np
from ray.rllib.env.env_context import EnvContext
from ray.rllib.env.vector_env import VectorEnv

from archs.interface import Interface
from sweeps import activity
from sweeps.engines.rllib.spaces import NativeView, PackedView, action_space, pack_actions
from sweeps.engines.rllib.stock import STOCK_CORE
from sweeps.envs.vector import Setup, make_vector_env
from sweeps.spec import RunConfig, RunSpec


def view_for(config: RunConfig, interface: Interface) -> NativeView | PackedView:
    if config.core != STOCK_CORE:
        return PackedView(interface)
    return NativeView(interface, channels_last=not config.rllib_model.get("custom_model"))


class SamplerEnvs(VectorEnv):
    def __init__(self, context: EnvContext) -> None:
        spec: RunSpec = context["spec"]
        self._train = spec.config.train
        self._seed = spec.seed + (context.worker_index << 32)
        copies = self._train.num_envs // max(self._train.num_env_runners, 1)
        setup = Setup(self._seed, runner=context.worker_index, runners=self._train.num_env_runners, habits=spec.habits)
        self.envs = make_vector_env(spec.config.env, copies, setup=setup)
        activity.enter(activity.Stage.COMPILING)  # RLlib builds its policy next
        self._view = view_for(spec.config, self.envs.interface)
        super().__init__(self._view.space, action_space(self.envs.interface), copies)

    def vector_reset(self, **_: Any) -> tuple[list[Any], list[dict]]:
        self._current = self._view.each(self.envs.reset(self._seed))
        return self._current, [{} for _ in self._current]

    def reset_at(self, index: Any = 0, **_: Any) -> tuple[Any, dict]:
        """The copy was reset in the step that ended its episode."""
        return self._current[index], {}

    def vector_step(self, actions: list[Any]) -> tuple[list, list, list, list, list]:
        is_mixed = isinstance(actions[0], tuple)
        step = self.envs.step(pack_actions(tuple(zip(*actions, strict=True)) if is_mixed else actions, self.num_envs))
        self._current = self._view.each(step.observation)
        shown, terminated, truncated = list(self._current), step.terminated, step.truncated
        if not self._train.bootstrap_truncated:
            terminated, truncated = terminated | truncated, np.zeros_like(truncated)
        elif step.final_observation is not None:
            finals = self._view.each(step.final_observation)
            for copy in np.flatnonzero(truncated):
                shown[copy] = finals[copy]
        rewards = step.reward * self._train.reward_scale
        return shown, rewards.tolist(), terminated.tolist(), truncated.tolist(), [{} for _ in shown]

    def close(self) -> None:
        self.envs.close()
