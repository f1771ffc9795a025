"""Looks inside a run, from the child process where RLlib lives."""

from sweeps.engines.rllib.run import Host

# isort: split
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.models import MODEL_DEFAULTS
from ray.rllib.utils.sgd import standardized

from sweeps.engines.rllib.settings import ONE_THREAD, algorithm_config
from sweeps.engines.rllib.without_ray import SetsUpWithoutRay
from sweeps.envs.make import describe_env

# Optimising a graph takes longer than these few iterations do. test_rllib_trainer.py runs optimised ones.
ONE_THREAD["graph_options"] = {"rewrite_options": {"disable_meta_optimizer": True}}


class Insider(Host):
    def restart(self, spec):
        self.close()
        return self.start(spec)

    def set_up_and_train(self, spec, by_rllib):
        """The attributes that setting up leaves, and the weights after one iteration."""
        with ExitStack() as patches:
            if by_rllib:
                patches.enter_context(patch("ray.put"))
                patches.enter_context(patch.object(SetsUpWithoutRay, "setup", Algorithm.setup))
            self.restart(spec)
        algorithm = self._run.algorithm
        attributes = {*dir(algorithm), *dir(algorithm.env_runner_group)}
        self._run.train()
        return attributes, list(self.weights().values())

    def model_keys(self):
        return list(MODEL_DEFAULTS)

    def settings(self, spec):
        config = algorithm_config(spec, describe_env(spec.config.env).interface, {})
        nested = ("model", "lr_schedule")
        return {key: value for key, value in vars(config).items() if isinstance(value, int | float) or key in nested}

    def weights(self):
        return self._run.policy.get_weights()

    def updates_and_schedules(self):
        policy = self._run.policy
        return policy.num_grad_updates, *policy.get_session().run([policy.cur_lr, policy.entropy_coeff])

    def ppo_on_one_batch(self, nudge):
        """A sampled batch, and RLlib's losses and gradient on it once the weights have moved."""
        policy = self._run.policy
        for name in ("vf_preds", "values_bootstrapped"):
            policy.view_requirements[name].used_for_training = True
        batch = self._sample()
        columns = {key: np.array(batch[key]) for key in batch if key not in ("obs", "new_obs", "infos")}
        columns["obs"] = np.array(batch["obs"][0])
        ((name, weights),) = policy.get_weights().items()
        weights = weights + nudge * np.random.default_rng(0).standard_normal(weights.shape, np.float32)
        policy.set_weights({name: weights})
        batch["advantages"] = standardized(batch["advantages"])
        (gradient,), results = policy.compute_gradients(batch)
        return columns, weights, results["learner_stats"], gradient

    def sampler_and_actor(self):
        """What RLlib's sampler decided on a rollout, and what evaluation's actor decides on the same steps."""
        policy, env = self._run.policy, self._run.algorithm.env_runner.env
        decisions, steps = [], []
        decide, reset, step = policy.compute_actions_from_input_dict, env.envs.reset, env.envs.step

        def deciding(*args, **kwargs):
            result = decide(*args, **kwargs)
            decisions.append(result[2]["action_dist_inputs"])
            return result

        def resetting(seed):
            steps.append([reset(seed), np.zeros(env.num_envs, np.float32), np.ones(env.num_envs, bool)])
            return steps[-1][0]

        def stepping(actions):
            result = step(actions)
            actions_taken.append(actions)
            steps.append([result.observation, result.reward, result.terminated | result.truncated])
            return result

        actions_taken = []
        policy.compute_actions_from_input_dict, env.envs.reset, env.envs.step = deciding, resetting, stepping
        self._sample()
        count = len(decisions)
        actor = self._run.actor()
        actor.begin(env.num_envs, 0, True)
        actions = [actor.step(*inputs) for inputs in steps[:count]]
        ends = sum(first.sum() for *_, first in steps[1:])
        return ends, (actions_taken, actions), (decisions[:count], decisions[count:])

    def _sample(self):
        return self._run.algorithm.env_runner.sample().as_multi_agent()["default_policy"]
