"""The Ray Tune experiment, in the process that `ray_process` starts.

It decides nothing itself. Each Tune trial is one of the scheduler's slots, and `ask_parent` and `tell_parent` call the
methods of the `Scheduler` in the driver.
"""

import os
import pickle
import signal
import time
from pathlib import Path
from typing import Any, NoReturn

import ray
from ray import tune
from ray.exceptions import OutOfMemoryError
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from analysis.errors import InputError
from sweeps.child import ask_parent, tell_parent
from sweeps.search.resources import MIB, Node
from sweeps.search.worker import Worker

WAIT_SECONDS = 0.05
NODE_CHECK_SECONDS = 2.0


class WorkerActor(tune.Trainable):
    """A `Worker` as Tune sees it. Setup must be instant, because Tune cancels an actor that is slow to start."""

    def setup(self, config: dict[str, Any]) -> None:
        # Ray turns these into exceptions, which would leave the actor and its child in an unknown state.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        os.environ["PYTHONSAFEPATH"] = "1"  # in a child process, a user's analysis.py must not hide our package
        if not config["bundles"][0]["GPU"]:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._worker = Worker(Path(self.logdir).parent / f"code{os.getpid()}")
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._has_job = False
        return True

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory(config["bundles"])

    def assign(self, pickled_job: bytes) -> None:
        self._worker.assign(pickle.loads(pickled_job))
        self._has_job = True

    def step(self) -> dict[str, Any]:
        if not self._has_job:
            time.sleep(WAIT_SECONDS)
            return {}
        update = self._worker.advance()
        return {"update": pickle.dumps(update), "done": update.is_last}

    def cleanup(self) -> None:
        self._worker.close()


class SlotSearcher(Searcher):
    """Opens a Tune trial whenever the scheduler wants another slot."""

    def __init__(self, local_node: Node | None) -> None:
        super().__init__()
        self._local_node = local_node
        self._next_node_check = 0.0

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        if time.monotonic() >= self._next_node_check:
            tell_parent("set_nodes", [self._local_node] if self._local_node else _live_nodes())
            self._next_node_check = time.monotonic() + NODE_CHECK_SECONDS
        bundles = ask_parent("open_slot", trial_id)
        return None if bundles is None else {"bundles": bundles}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """Results reach the scheduler through `Relay`."""

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "") -> None:
        """The store holds all that a resume needs."""


class Relay(tune.Callback):
    """Hands jobs from the scheduler to the actors, and their updates back."""

    def __init__(self) -> None:
        self.dismissed: set[str] = set()

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self._claim(trial)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        if "update" in result:
            tell_parent("report", trial.trial_id, result.pop("update"))  # or Tune would keep it for good
        elif trial.trial_id not in self.dismissed:
            self._claim(trial)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        out_of_memory = OutOfMemoryError.__name__ in str(trial.get_error())
        reason = "The machine ran out of memory." if out_of_memory else "It crashed, was killed, or lost its node."
        tell_parent("lose", trial.trial_id, reason)

    def _claim(self, trial: Trial) -> None:
        actor: Any = trial.temporary_state.ray_actor
        answer = ask_parent("claim", trial.trial_id, actor._actor_id.hex())
        if isinstance(answer, bytes):
            actor.assign.remote(answer)  # an actor takes calls in order, so this precedes the next step
        elif not answer:
            self.dismissed.add(trial.trial_id)


class LiveTrialScheduler(FIFOScheduler):
    """Tune's own scheduler goes through every trial that there has ever been, at each event."""

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        return next((trial for trial in tune_controller.get_live_trials() if trial.status == Trial.PENDING), None)


def run_experiment(scratch: Path, address: str | None, local_node: Node) -> NoReturn:
    """Runs until the driver ends this process."""
    (scratch / "empty").mkdir()
    os.chdir(scratch / "empty")  # Ray puts this folder on its workers' path, where a user's analysis.py would hide ours
    if address is None:
        ray.init(
            address="local",
            num_cpus=int(local_node.cpus),
            num_gpus=int(local_node.gpus),
            object_store_memory=256 * MIB,
            include_dashboard=False,
            _temp_dir=str(scratch),
        )
    else:
        try:
            ray.init(address=address)
        except ConnectionError as error:
            raise InputError(f"--address {address}: {error}") from error
    relay = Relay()
    tune.run(
        WorkerActor,
        name="sweep",
        search_alg=SlotSearcher(local_node if address is None else None),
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
    raise RuntimeError("Tune has ended the experiment.")


def _live_nodes() -> list[Node]:
    totals = (node["Resources"] for node in ray.nodes() if node["Alive"])
    return [
        Node(
            each.get("CPU", 0),
            each.get("GPU", 0),
            memory=each.get("memory", 0),
            memory_per_run=each.get("memory", 0) + each.get("object_store_memory", 0),
        )
        for each in totals
    ]
