"""The Ray Tune experiment. It runs in the process that `ray_process` starts, and asks the driver what to do."""

import os
import pickle
import signal
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.exceptions import OutOfMemoryError
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from sweeps.search.resources import MIB, Node
from sweeps.search.supervisor import Supervisor

WAIT_SECONDS = 0.05
CENSUS_SECONDS = 2.0


class Driver:
    """The other end of the pipe: the methods of a `Dispatcher`."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def tell(self, method: str, *arguments: Any) -> None:
        self._pipe.send((method, arguments, False))

    def ask(self, method: str, *arguments: Any) -> Any:
        self._pipe.send((method, arguments, True))
        return self._pipe.recv()


class Worker(tune.Trainable):
    """One trial is one run. Setup is instant, because Tune cancels an actor that is slow to start."""

    def setup(self, config: dict[str, Any]) -> None:
        # Ray turns these into exceptions, which would leave the actor and its child in an unknown state.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        os.environ["PYTHONSAFEPATH"] = "1"  # in a child process, a user's analysis.py must not hide our package
        if not config["bundles"][0]["GPU"]:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._supervisor = Supervisor(Path(self.logdir).parent / f"code{os.getpid()}")
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._has_job = False
        return True

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory(config["bundles"])

    def assign(self, pickled_job: bytes) -> None:
        self._supervisor.assign(pickle.loads(pickled_job))
        self._has_job = True

    def step(self) -> dict[str, Any]:
        if not self._has_job:
            time.sleep(WAIT_SECONDS)
            return {}
        update = self._supervisor.advance()
        return {"update": pickle.dumps(update), "done": update.is_last}

    def cleanup(self) -> None:
        self._supervisor.close()


class SlotSearcher(Searcher):
    def __init__(self, driver: Driver, local_node: Node | None) -> None:
        super().__init__()
        self._driver = driver
        self._local_node = local_node
        self._next_census = 0.0

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        if time.monotonic() >= self._next_census:
            self._driver.tell("set_nodes", [self._local_node] if self._local_node else _live_nodes())
            self._next_census = time.monotonic() + CENSUS_SECONDS
        bundles = self._driver.ask("open_slot", trial_id)
        return None if bundles is None else {"bundles": bundles}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """Results reach the studies through `Relay`."""

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "") -> None:
        """The store holds all that a resume needs."""


class Relay(tune.Callback):
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self.dismissed: set[str] = set()

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._claim(trial)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        if "update" in result:
            self._driver.tell("report", trial.trial_id, result.pop("update"))  # or Tune would keep it for good
        elif trial.trial_id not in self.dismissed:
            self._claim(trial)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        out_of_memory = OutOfMemoryError.__name__ in str(trial.get_error())
        reason = "The machine ran out of memory." if out_of_memory else "It crashed, was killed, or lost its node."
        self._driver.tell("lose", trial.trial_id, reason)

    def _claim(self, trial: Trial) -> None:
        actor: Any = trial.temporary_state.ray_actor
        answer = self._driver.ask("claim", trial.trial_id, actor._actor_id.hex())
        if isinstance(answer, bytes):
            actor.assign.remote(answer)  # an actor takes calls in order, so this precedes the next step
        elif not answer:
            self.dismissed.add(trial.trial_id)


class LiveTrialScheduler(FIFOScheduler):
    """Tune's own goes through every trial that there has ever been, at each event."""

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        return next((trial for trial in tune_controller.get_live_trials() if trial.status == Trial.PENDING), None)


def run_experiment(pipe: Connection, scratch: Path, address: str | None, local_node: Node | None) -> None:
    """Runs until the driver ends this process."""
    driver = Driver(pipe)
    try:
        if local_node is None:
            ray.init(address=address)
        else:
            ray.init(
                address="local",
                num_cpus=int(local_node.cpus),
                num_gpus=int(local_node.gpus),
                object_store_memory=256 * MIB,
                include_dashboard=False,
                _temp_dir=str(scratch),
            )
    except ConnectionError as error:
        driver.tell("refuse", str(error))
        raise
    relay = Relay(driver)
    tune.run(
        Worker,
        name="sweep",
        search_alg=SlotSearcher(driver, local_node),
        scheduler=LiveTrialScheduler(),
        callbacks=[relay],
        stop=lambda trial_id, result: trial_id in relay.dismissed,
        num_samples=-1,
        reuse_actors=True,
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        storage_path=str(scratch / "tune"),
        trial_dirname_creator=lambda trial: trial.trial_id,
        verbose=0,
    )


def _live_nodes() -> list[Node]:
    totals = (node["Resources"] for node in ray.nodes() if node["Alive"])
    return [
        Node(
            each.get("CPU", 0),
            each.get("GPU", 0),
            memory=each.get("memory", 0),
            capacity=each.get("memory", 0) + each.get("object_store_memory", 0),
        )
        for each in totals
    ]
