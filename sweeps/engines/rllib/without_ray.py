"""Sets up an RLlib algorithm that has no env runners, without starting Ray.

RLlib's own setup puts the config in Ray's object store even when no remote env runner will read it, and offers no hook
to avoid that. These classes repeat the part of it that the old API stack needs. A test compares the two.
"""

import logging
from typing import Any

from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.callbacks.utils import make_callback
from ray.rllib.env.env_runner_group import EnvRunnerGroup
from ray.rllib.evaluation.rollout_worker import RolloutWorker
from ray.rllib.utils.actor_manager import FaultTolerantActorManager
from ray.rllib.utils.debug import update_global_seed_if_necessary


class SetsUpWithoutRay(Algorithm):
    """List this after RLlib's class among the bases, so that IMPALA's own `setup` still runs, and calls this one."""

    def setup(self, config: Any) -> None:
        if config.num_env_runners:
            super().setup(config)
            return
        self.evaluation_config = config.get_evaluation_config_object()
        if self._should_create_evaluation_env_runners(self.evaluation_config) or config.off_policy_estimation_methods:
            raise ValueError("rllib_config: RLlib's own evaluation needs Ray. Set train.num_env_runners to 1 or more.")
        self.evaluation_config.validate()
        self.evaluation_config.freeze()
        update_global_seed_if_necessary(config.framework_str, config.seed)
        if config.log_level:
            logging.getLogger("ray.rllib").setLevel(config.log_level)
        self.callbacks = config.callbacks_class()
        self.local_replay_buffer: Any = self._create_local_replay_buffer_if_necessary(config)
        self.env_runner_group = _LocalRunnerGroup(self, config)
        self.spaces = self.env_runner_group.get_spaces()
        self.env_to_module_connector = self.module_to_env_connector = None
        self.evaluation_dataset = self._aggregator_actor_manager = None
        self.reward_estimators = {}
        self._set_up_metrics()
        arguments = {"algorithm": self, "metrics_logger": self.metrics}
        make_callback("on_algorithm_init", self.callbacks, config.callbacks_on_algorithm_init, kwargs=arguments)


class _LocalRunnerGroup(EnvRunnerGroup):
    """Holds only the env runner in this process."""

    def __init__(self, algorithm: Any, config: Any) -> None:
        self.env_runner_cls: Any = config.env_runner_cls or RolloutWorker
        self._env_creator, self._remote_config = algorithm.env_creator, config
        self._policy_class = algorithm.get_default_policy_class(config)
        self._logdir, self._tune_trial_id = algorithm.logdir, algorithm.trial_id
        self._worker_manager = FaultTolerantActorManager(init_id=1)
        self._ignore_ray_errors_on_env_runners, self._num_env_runners_dropped_lifetime = False, 0
        self._setup(validate_env=algorithm.validate_env, config=config)
