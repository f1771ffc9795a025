"""The training process: it carries out a job with an engine, about a second at a time. It knows nothing of Ray."""

import math
import os
import time
import traceback
from contextlib import chdir, nullcontext, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from analysis.store import is_out_of_space
from archs import compile_cache
from archs.references import using_code_root
from sweeps import engines, machine
from sweeps.child import ChildDied, rewind
from sweeps.engines.protocol import Diverged, Progress, Trainer
from sweeps.search.messages import Job, Outcome, Update

UPDATE_SECONDS = 1.0
LONGEST_ERROR = 2000
RESTART_NOTE = "Resumed from a checkpoint. The environment could not be saved, so its episodes started again there."


class Runner:
    """One job. The clock decides only when an update or a checkpoint is sent, never what is computed."""

    def __init__(self, job: Job, scratch: Path) -> None:
        self._job = job
        self._scratch = scratch
        self._code_root: Path | None = None
        self._trainer: Trainer | None = None
        self._thresholds = list(job.pruning_thresholds)
        self._checkpointed = time.monotonic()

    def advance(self) -> Update:
        """Train for about a second. The update that ends the run has an outcome."""
        update = Update()
        try:
            self._code_root = self._code_root or unpack_user_files(self._job, self._scratch)
            folder = self._job.working_folder
            with using_code_root(self._code_root), chdir(folder) if folder else nullcontext():
                update.outcome = self._train(update)
        except ChildDied as death:
            update.lost = str(death)
        except Diverged as error:
            update.outcome = Outcome("diverged", error=str(error) or "The loss stopped being finite.")
        except (Exception, SystemExit) as error:
            if isinstance(error, OSError) and is_out_of_space(error):
                update.stop = "A worker's disk is full. Free some space."
            update.outcome = Outcome("failed", error=self._cause(error), traceback=traceback.format_exc())
        if update.outcome is not None and self._trainer is not None:
            with suppress(Exception):  # an environment that cannot close has still earned its score
                self._trainer.close()
        return update

    def checkpoint(self) -> bytes | None:
        """Taken at the last point of the last update."""
        return None if self._trainer is None else self._trainer.checkpoint()

    def _train(self, update: Update) -> Outcome | None:
        if self._trainer is None:
            self._trainer = engines.start(self._job.spec, self._job.checkpoint)
            update.params, update.machine = self._trainer.params, _this_machine() | {"plain": self._job.spec.plain}
            if self._job.needs_gpu and not _sees_a_gpu():
                update.stop = "A worker's TensorFlow sees no GPU. In its checkout, run pip install '.[gpu]'."
                return None
        trainer = self._trainer
        deadline = time.monotonic() + min(UPDATE_SECONDS, self._job.checkpoint_seconds)
        while True:
            update.points.append(trainer.train())
            if trainer.finished:
                return self._evaluate(trainer)
            if self._is_pruned(update.points[-1]):
                return Outcome("pruned")
            if time.monotonic() >= deadline:
                break
        if time.monotonic() - self._checkpointed >= self._job.checkpoint_seconds:
            update.checkpoint = trainer.checkpoint()
            self._checkpointed = time.monotonic()
        return None

    def _is_pruned(self, point: Progress) -> bool:
        while self._thresholds and self._thresholds[0][0] <= point.steps:
            _, threshold = self._thresholds.pop(0)
            if point.return_last100 is not None and point.return_last100 < threshold:
                return True
        return False

    def _evaluate(self, trainer: Trainer) -> Outcome:
        spec = self._job.spec
        evaluation = trainer.evaluate()
        if not math.isfinite(evaluation.score):
            raise Diverged(f"The final weights scored {evaluation.score}.")
        notes = list(evaluation.notes)
        if self._job.checkpoint is not None and _restarts_episodes(self._job):
            notes.append(RESTART_NOTE)
        files = trainer.policy_files() if spec.phase == "test" else {}
        return Outcome("done", evaluation.score, tuple(evaluation.extras), tuple(notes), files)

    def _cause(self, error: BaseException) -> str:
        """The exception in a line or so, with the place in the user's own file if it came from one."""
        cause = f"{type(error).__name__}: {error}".strip()[:LONGEST_ERROR]
        if self._code_root is None:
            return cause
        root = f"{self._code_root}{os.sep}"
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(root)]
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        return (cause + place).replace(root, "")


class TrainingProcess:
    """The object that a worker's child process serves. It takes one job after another."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch

    def rewind(self) -> None:
        """Forget every run so far, without the seconds that it takes to import TensorFlow again."""
        compile_cache.enable(self._scratch)
        import_module("archs.policy")
        rewind()

    def assign(self, job: Job) -> None:
        runner = Runner(job, self._scratch)
        self.advance, self.checkpoint = runner.advance, runner.checkpoint

    def close(self) -> None:
        """A runner closes its trainer when the run ends."""


def unpack_user_files(job: Job, scratch: Path) -> Path:
    """Write out the user's files as they were at the launch, so that a later edit cannot reach a running sweep."""
    unpacked = scratch / "root"
    if not unpacked.exists():
        names = [Path(name) for name in job.user_files]
        # A file named as ../envs.py needs room above the root.
        depth = max((name.parts.count("..") for name in names), default=0)
        root = scratch.resolve().joinpath(*["_"] * (depth + 1))
        root.mkdir(parents=True, exist_ok=True)
        for name, content in zip(names, job.user_files.values(), strict=True):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
        if job.space_folder is not None:
            for folder in {parent for name in names for parent in name.parents}:
                _link_the_rest(Path(job.space_folder, folder), root / folder)
        unpacked.symlink_to(root)
    return unpacked.resolve()


def _link_the_rest(original: Path, copy: Path) -> None:
    """Link whatever else lies beside the user's code, so that the code still finds its data files."""
    for entry in original.iterdir() if original.is_dir() else ():
        if entry.name != "__pycache__" and not os.path.lexists(copy / entry.name):
            (copy / entry.name).symlink_to(entry.resolve())


def _restarts_episodes(job: Job) -> bool:
    from sweeps.envs.tasks import compiled_task

    return job.spec.config.engine != "fused" or compiled_task(job.spec.config.env) is None


def _sees_a_gpu() -> bool:
    from archs import backend

    return backend.target_of(backend.default_device()) == "gpu"


@cache
def _this_machine() -> dict[str, Any]:
    return {"versions": machine.versions(), "hardware": machine.hardware()}
