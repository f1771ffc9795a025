"""The Ray Tune experiment, which the driver runs. Each Tune trial is one of the scheduler's slots, and does one job."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ray
from ray import tune
from ray.exceptions import OutOfMemoryError
from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from analysis.errors import InputError
from sweeps import machine
from sweeps.child import ChildDied
from sweeps.search.logs import log
from sweeps.search.resources import MIB, Node
from sweeps.search.training import Job
from sweeps.search.worker import Worker, WorkerState

if TYPE_CHECKING:  # each actor imports this file, and needs neither Optuna nor the store
    from sweeps.search.scheduler import Scheduler

WAIT_SECONDS = 0.05
NODE_CHECK_SECONDS = 2.0


def run_experiment(scheduler: "Scheduler", node: Node, scratch: Path, on_step: Callable[[], None]) -> None:
    """Train until no run is left, on a private Ray on `node` or on the options' cluster. Ray ends with this process."""
    address = scheduler.options.address
    try:
        _connect(address, node, scratch)
        tune.run(
            WorkerActor,
            name="sweep",
            search_alg=SlotSearcher(scheduler, _live_nodes if address else lambda: [node], on_step),
            scheduler=SlotScheduler(scheduler),
            callbacks=[JobCallback(scheduler)],
            num_samples=-1,
            reuse_actors=True,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            storage_path=str(scratch / "tune"),
            trial_dirname_creator=lambda trial: trial.trial_id,
            verbose=0,
        )
    except LeaveTune as leaving:
        if leaving.error is None:
            return
        raise leaving.error from None
    except InputError:
        raise
    except Exception:
        log.exception("The experiment ended")
    raise ChildDied("Ray has stopped.")


class SlotSearcher(Searcher):
    """Opens a Tune trial whenever the scheduler has work and room for one. Tune asks it after every event."""

    def __init__(self, scheduler: "Scheduler", nodes: Callable[[], list[Node]], on_step: Callable[[], None]) -> None:
        super().__init__()
        self._scheduler, self._nodes, self._on_step = scheduler, nodes, on_step
        self._next_node_check = 0.0

    def suggest(self, trial_id: str) -> dict[str, Any] | None:
        with _leaving_on_error():
            self._on_step()
            if not self._scheduler.unfinished:
                raise LeaveTune
            if time.monotonic() >= self._next_node_check:
                self._scheduler.set_nodes(self._nodes())
                self._next_node_check = time.monotonic() + NODE_CHECK_SECONDS
            request = self._scheduler.open_slot(trial_id)
        return None if request is None else {"bundles": request.bundles()}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        """Results reach the scheduler through `JobCallback`."""

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "") -> None:
        """The store holds all that a resume needs."""


class JobCallback(tune.Callback):
    """Gives a job to an actor that is ready for one, and has each update stored."""

    def __init__(self, scheduler: "Scheduler") -> None:
        self._scheduler = scheduler

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict[str, Any], **info: Any
    ) -> None:
        # Tune would keep for good whatever stays in the result.
        update, actor, worker = (result.pop(key, None) for key in ("update", "actor", "worker"))
        with _leaving_on_error():
            if update is not None:
                self._scheduler.report(trial.trial_id, update)
            elif not result["done"] and (job := self._scheduler.claim(trial.trial_id, worker)):
                actor.assign.remote(job)  # an actor takes calls in order, so this precedes the next step

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        out_of_memory = OutOfMemoryError.__name__ in str(trial.get_error())
        reason = "The machine ran out of memory." if out_of_memory else "It crashed, was killed, or lost its node."
        with _leaving_on_error():
            self._scheduler.lose(trial.trial_id, reason)


class WorkerActor(tune.Trainable):
    """A `Worker` as Tune sees it. Setup must be instant, because Tune cancels an actor that is slow to start."""

    def setup(self, config: dict[str, Any]) -> None:
        # Ray turns these into exceptions, which would leave the actor and its child in an unknown state.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        os.environ["PYTHONSAFEPATH"] = "1"  # in a child process, a user's analysis.py must not hide our package
        self._has_gpu = bool(config["bundles"][0]["GPU"])
        if not self._has_gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        self._worker = Worker(Path(self.logdir).parent / f"code{os.getpid()}")
        self._handle = ray.get_runtime_context().current_actor
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._has_job = False
        return True

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory(config["bundles"])

    def assign(self, job: Job) -> None:
        self._worker.assign(job)
        self._has_job = True

    def step(self) -> dict[str, Any]:
        if self._has_job:
            update = self._worker.advance()
            return {"update": update, "done": update.is_last}
        if self.iteration:  # it has asked before
            time.sleep(WAIT_SECONDS)
        state = WorkerState(self._worker.shapes, machine.gpu_memory() if self._has_gpu else 0)
        return {"actor": self._handle, "worker": state}

    def cleanup(self) -> None:
        self._worker.close()


class SlotScheduler(FIFOScheduler):
    """Stops a trial whose slot has been closed."""

    def __init__(self, scheduler: "Scheduler") -> None:
        super().__init__()
        self._slots = scheduler.slots

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        return self.CONTINUE if trial.trial_id in self._slots else self.STOP

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """Tune's own goes through every trial that there has ever been, at each event."""
        return next((trial for trial in tune_controller.get_live_trials() if trial.status == Trial.PENDING), None)


class LeaveTune(BaseException):
    """Ends `tune.run` at once. After an `Exception` or a proper end, Tune waits for actors and saves every trial."""

    def __init__(self, error: Exception | None = None) -> None:
        self.error = error


@contextmanager
def _leaving_on_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise LeaveTune(error) from None


def _connect(address: str | None, node: Node, scratch: Path) -> None:
    (scratch / "empty").mkdir()
    with chdir(scratch / "empty"):  # Ray puts this folder on its workers' path, where an analysis.py would hide ours
        if address is None:
            ray.init(
                address="local",
                num_cpus=int(node.cpus),
                num_gpus=int(node.gpus),
                object_store_memory=256 * MIB,
                include_dashboard=False,
                _temp_dir=str(scratch),
            )
            return
        try:
            ray.init(address=address)
        except ConnectionError as error:
            raise InputError(f"--address {address}: {error}") from error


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
