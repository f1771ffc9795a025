"""One run of RLlib. This module belongs in the child process alone."""

import time
from typing import Any

# Before RLlib, which otherwise turns off eager execution, and with it our policies and the drawing of first weights.
import tensorflow  # noqa: F401

# isort: split
import numpy as np
import ray
from ray.exceptions import RayActorError
from ray.rllib.policy.sample_batch import DEFAULT_POLICY_ID
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED

from archs.policy import Policy
from archs.weights import initial_weights
from sweeps import activity
from sweeps.child import ChildDied
from sweeps.engines.evaluation import Actor, evaluate
from sweeps.engines.protocol import Diverged, Evaluation, Progress
from sweeps.engines.replay import check_replay
from sweeps.engines.returns import ReturnLog, ended_on_host
from sweeps.engines.rllib.actor import StockActor
from sweeps.engines.rllib.adapter import Adapter
from sweeps.engines.rllib.custom import find_custom_model
from sweeps.engines.rllib.env import view_for
from sweeps.engines.rllib.settings import algorithm_config, stock_model
from sweeps.engines.rllib.spaces import NativeView
from sweeps.engines.rllib.stock import STOCK_CORE
from sweeps.envs.make import describe_env
from sweeps.spec import RunSpec

OBJECT_STORE_BYTES = 512 * 2**20


class RLlibRun:
    algorithm: Any
    policy: Any

    def __init__(self, spec: RunSpec) -> None:
        self._spec, config = spec, spec.config
        activity.enter(activity.Stage.BUILDING_ENVIRONMENTS)
        self._interface = describe_env(config.env).interface
        activity.enter(activity.Stage.COMPILING)
        self._is_stock = config.core == STOCK_CORE
        if self._is_stock:
            model = stock_model(config, self._interface)
            if model.get("custom_model"):
                find_custom_model(config)  # fails here with a plain message rather than inside an env runner
        else:
            self._network = config.network(self._interface)
            self._start = initial_weights(self._network, spec.seed)
            arguments = {"spec": self._network, "reward_scale": config.train.reward_scale, "start": self._start}
            model = {"custom_model": Adapter, "custom_model_config": arguments}
        rllib_config = algorithm_config(spec, self._interface, model)
        if config.train.num_env_runners:
            _start_private_ray(config.train.num_env_runners)
        self.algorithm = rllib_config.build_algo()
        self.algorithm.env_runner_group.sync_weights()  # or each env runner starts with weights of its own
        self.policy = self.algorithm.get_policy()
        # A stock memory model also holds a value head that nothing reads.
        self.params: int = sum(variable.shape.num_elements() for _, variable in self.policy._grads_and_vars)
        self._log, self._seconds = ReturnLog(), 0.0

    def train(self) -> Progress:
        activity.enter(activity.Stage.TRAINING)
        started = time.perf_counter()
        try:
            result = self.algorithm.train()
        except RayActorError as error:
            raise ChildDied("An env runner's process died.") from error
        self._seconds += time.perf_counter() - started
        stats = result["info"]["learner"].get(DEFAULT_POLICY_ID, {}).get("learner_stats", {})
        losses = [value for key, value in stats.items() if key.endswith("_loss")]
        if not all(np.isfinite(values).all() for values in (losses, *self.policy.get_weights().values())):
            raise Diverged("The loss or the weights stopped being finite.")
        per_runner = self.algorithm.env_runner_group.foreach_env_runner(
            lambda runner: runner.env.envs.finished_episodes(),
            local_env_runner=not self._spec.config.train.num_env_runners,
        )
        ended = ended_on_host([episode for episodes in per_runner for episode in episodes])
        diagnostics, train = self.policy.take_diagnostics(), self._spec.config.train
        # RLlib's own models may differ in training by design. `rllib_config` can change which steps are stale.
        if train.algorithm == "ppo" and not self._is_stock and not train.rllib_config:
            check_replay(diagnostics.replay_error, train.precision, self.policy.rounding)
        return self._log.progress(result[NUM_ENV_STEPS_SAMPLED], self._seconds, ended, diagnostics)

    def actor(self) -> Actor:
        view = view_for(self._spec.config, self._interface)
        if isinstance(view, NativeView):
            return StockActor(self.policy, view, self._spec.config.train.reward_scale)
        return self._our_policy()

    def local_runner(self) -> Any:
        return self.algorithm.env_runner

    def evaluate(self) -> Evaluation:
        return evaluate(self.actor(), self._spec)

    def policy_files(self) -> dict[str, bytes]:
        return {} if self._is_stock else self._our_policy().files()

    def close(self) -> None:
        env = self.algorithm.env_runner.env
        self.algorithm.stop()
        if env is not None:
            env.close()

    def _our_policy(self) -> Policy:
        (trainable,) = self.policy.get_session().run(self.policy.model.variables())
        with activity.compiling():
            return Policy(self._network, self._start._replace(trainable=trainable))


class Host:
    """Serves one run after another."""

    _run: RLlibRun | None = None

    def start(self, spec: RunSpec) -> int:
        self._run = RLlibRun(spec)
        return self._run.params

    def forward(self, method: str) -> Any:
        return getattr(self._run, method)()

    def close(self) -> None:
        run, self._run = self._run, None
        try:
            if run is not None:
                run.close()
        finally:
            if ray.is_initialized():
                ray.shutdown()


def _start_private_ray(runners: int) -> None:
    """The sweep has already set these CPUs aside, so asking its Ray for them could wait for ever."""
    ray.init(
        address="local",
        num_cpus=runners,
        num_gpus=0,
        object_store_memory=OBJECT_STORE_BYTES,
        include_dashboard=False,
        runtime_env={"worker_process_setup_hook": f"{__name__}.prepare_runner"},
    )


def prepare_runner() -> None:
    """Ray imports this module to call this, which loads TensorFlow before RLlib there too."""
