"""sb3-contrib's RecurrentPPO on one of our workloads."""

import time
from typing import Any

import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.common.vec_env import DummyVecEnv

from sweeps.engines.stopwatch import IterationTimer, Stopwatch
from sweeps.envs.make import make_env
from sweeps.spec import RunSpec, value_at


class _Encoder(BaseFeaturesExtractor):
    def __init__(self, space: Any, widths: list[int]) -> None:
        inputs = get_flattened_obs_dim(space)
        super().__init__(space, [inputs, *widths][-1])
        self.layers = torch.nn.Sequential(torch.nn.Flatten(), *create_mlp(inputs, -1, widths))

    def forward(self, observations: Any) -> Any:
        return self.layers(observations)


class _TimedVecEnv(DummyVecEnv):
    stopwatch: Stopwatch

    def step(self, actions: Any) -> Any:
        with self.stopwatch:
            return super().step(actions)


class _TimedPPO(RecurrentPPO):
    stopwatch: Stopwatch

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        with self.stopwatch:
            return super().collect_rollouts(*args, **kwargs)


class TimedSB3Run:
    """The same sizes, batch and epochs, on one thread. For an observation that is one flat field."""

    def __init__(self, spec: RunSpec) -> None:
        torch.set_num_threads(1)
        config = spec.config
        self.train, shared = config.train, config.model.vf_share_layers
        self.envs = _TimedVecEnv([lambda: make_env(config.env)] * self.train.num_envs)
        self.model = _TimedPPO(
            "MlpLstmPolicy",
            self.envs,
            learning_rate=value_at(self.train.lr, 0, 1),
            n_steps=self.train.rollout_length,
            batch_size=self.train.minibatches[1] * self.train.max_seq_len,
            n_epochs=self.train.num_epochs,
            gamma=self.train.gamma,
            gae_lambda=self.train.lambda_,
            policy_kwargs={
                "features_extractor_class": _Encoder,
                "features_extractor_kwargs": {"widths": list(config.model.fcnet_hiddens)},
                "lstm_hidden_size": config.core_options["size"],
                "n_lstm_layers": config.core_options["layers"],
                "shared_lstm": shared,
                "enable_critic_lstm": not shared,
                "net_arch": list(config.model.head_hiddens),
            },
            device="cpu",
            seed=0,
        )
        self.timer = IterationTimer()
        self.model.stopwatch, self.envs.stopwatch = self.timer.rollout, self.timer.env_step
        self.params = sum(weight.numel() for weight in self.model.policy.parameters())

    def iterate(self) -> tuple[int, float]:
        started = time.perf_counter()
        self.model.learn(self.train.batch_steps, reset_num_timesteps=False)
        return self.train.batch_steps, time.perf_counter() - started

    def split(self) -> tuple[float, float, float]:
        return self.timer.split(self.iterate)

    def actor(self) -> Any:
        state = None

        def act(observation: Any) -> Any:
            nonlocal state
            action, state = self.model.predict(observation, state)
            return action

        return act

    def close(self) -> None:
        self.envs.close()
