"""The training process: it carries out a `Job` with an engine, and gives an `Update` about once a second.

It knows nothing of Ray. Jobs and updates hold files as bytes, because the driver may be on another machine.
"""

import math
import os
import time
import traceback
from contextlib import chdir, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from analysis.rules import Ending
from analysis.store import is_out_of_space
from archs import compile_cache, definitions
from archs.references import using_code_root
from archs.saved_code import unpack
from sweeps import engines, machine
from sweeps.activity import Stage
from sweeps.backends import DEFAULT_BACKEND, Backend, install_command
from sweeps.child import ChildDied, import_quickly, rewind
from sweeps.engines.protocol import Diverged, Evaluation, ExtraScore, Pack, Progress, Trainer, attempt
from sweeps.spec import RunConfig, RunSpec

UPDATE_SECONDS = 1.0
LONGEST_ERROR = 2000
RESTART_NOTE = "Resumed from a checkpoint. The environment could not be saved, so its episodes started again there."

Thresholds = tuple[tuple[int, float], ...]  # (steps, return): a run whose recent return there is lower is pruned


@dataclass(frozen=True)
class Assignment:
    """One of a job's runs, and where it goes on from."""

    spec: RunSpec
    checkpoint: bytes | None = None
    pruning_thresholds: Thresholds = ()
    policy: Path | None = None  # a finished run's, which is only evaluated, on the driver's machine

    def resumed_from(self, steps: int, checkpoint: bytes) -> "Assignment":
        still_ahead = tuple((at, lowest) for at, lowest in self.pruning_thresholds if at > steps)
        return replace(self, checkpoint=checkpoint, pruning_thresholds=still_ahead)


@dataclass(frozen=True)
class Job:
    """Runs of one shape and phase, to train in a pack that has `pack` places."""

    runs: tuple[Assignment, ...]
    checkpoint_seconds: float
    pack: int = 1
    backend: Backend = DEFAULT_BACKEND
    user_files: dict[str, bytes] = field(default_factory=dict)  # empty for a worker that has had them before
    definitions: dict[str, bytes] = field(default_factory=dict)  # likewise
    needs_gpu: bool = False
    stall_seconds: float | None = None
    keeps_shapes: bool = False  # in rounds, every shape will soon be back
    # Only on the driver's own machine, where an environment expects to find its data files.
    space_folder: str | None = None
    working_folder: str | None = None

    @property
    def config(self) -> RunConfig:
        """The first run's. The others differ from it only in settings that need no new program."""
        return self.runs[0].spec.config


@dataclass(frozen=True)
class Outcome:
    status: Ending
    score: float | None = None
    extras: tuple[ExtraScore, ...] = ()
    notes: tuple[str, ...] = ()
    policy_files: dict[str, bytes] = field(default_factory=dict)
    error: str | None = None
    traceback: str | None = None


@dataclass
class RunUpdate:
    """What a run did since its last update. A checkpoint belongs to the last of the points."""

    points: list[Progress] = field(default_factory=list)
    checkpoint: bytes | None = None
    outcome: Outcome | None = None
    params: int | None = None
    machine: dict[str, Any] | None = None


@dataclass
class Update:
    """What a job did since its last update."""

    runs: dict[str, RunUpdate] = field(default_factory=dict)  # by id
    stage: Stage = Stage.TRAINING
    resident_bytes: int = 0
    lost: str | None = None  # how one of the job's processes died; its unfinished runs are then tried again
    stop: str | None = None  # why the sweep cannot go on, if the fault is the machine's and not a run's

    @property
    def all_ended(self) -> bool:
        """An update that has any run has every one that had not ended before."""
        return bool(self.runs) and all(run.outcome is not None for run in self.runs.values())

    @property
    def is_last(self) -> bool:
        return self.all_ended or self.lost is not None


@dataclass(eq=False)
class LiveRun:
    assignment: Assignment
    trainer: Any = None
    update: RunUpdate = field(default_factory=RunUpdate)

    def __post_init__(self) -> None:
        self._thresholds = list(self.assignment.pruning_thresholds)

    def is_pruned(self, point: Progress) -> bool:
        while self._thresholds and self._thresholds[0][0] <= point.steps:
            _, threshold = self._thresholds.pop(0)
            if point.return_last100 is not None and point.return_last100 < threshold:
                return True
        return False


class Runner:
    """One job. The clock decides only when an update or a checkpoint is sent, never what is computed."""

    def __init__(self, job: Job, scratch: Path) -> None:
        self._job = job
        self._scratch = scratch
        self._code_root: Path | None = None
        self._pack: Pack | None = None
        self._live = list(map(LiveRun, job.runs))  # those without an outcome
        self._checkpointed = time.monotonic()

    def advance(self) -> Update:
        """Train for about a second."""
        self._update = update = Update()
        for run in self._live:
            run.update = update.runs[run.assignment.spec.run_id] = RunUpdate()
        try:
            self._code_root = self._code_root or unpack_user_files(self._job, self._scratch)
            folder = self._job.working_folder
            with using_code_root(self._code_root), chdir(folder) if folder else nullcontext():
                self._evaluate_saved()
                self._pack = self._pack or (self._start() if self._live else None)
                if self._pack is not None and update.stop is None:
                    self._train(self._pack)
        except ChildDied as death:
            update.lost = str(death)
        except (Exception, SystemExit) as error:
            for run in list(self._live):
                self._fail(run, error)
        return update

    def checkpoints(self) -> dict[str, bytes]:
        """By run, each taken at the last point of the last update. Empty if the engine has none."""
        return {run.assignment.spec.run_id: saved for run in self._live if (saved := run.trainer.checkpoint())}

    def _evaluate_saved(self) -> None:
        from sweeps.engines.saved import evaluate_saved  # loads Gymnasium, which a Tune actor does without

        for run in list(self._live):
            if run.assignment.policy:
                found = evaluate_saved(run.assignment.policy, run.assignment.spec)
                self._end(run, Outcome("done", found.score, found.extras, tuple(found.notes)))

    def _start(self) -> Pack | None:
        job = self._job
        for run in list(self._live):
            started = attempt(engines.start, run.assignment.spec, run.assignment.checkpoint)
            if isinstance(started, Exception):
                self._fail(run, started)
                continue
            run.trainer, run.update.params, run.update.machine = started, started.params, self._machine(run)
        if job.needs_gpu and not _sees_a_gpu():
            install = install_command(job.backend, gpu=True)
            self._update.stop = f"A worker's {job.backend} backend sees no GPU. In its checkout, run {install}."
        return engines.pack(_trainers(self._live), job.pack) if self._live else None

    def _train(self, pack: Pack) -> None:
        deadline = time.monotonic() + min(UPDATE_SECONDS, self._job.checkpoint_seconds)
        while self._live:
            self._iterate(pack, deadline - time.monotonic())
            if time.monotonic() >= deadline:
                break
        if self._live and time.monotonic() - self._checkpointed >= self._job.checkpoint_seconds:
            for run_id, checkpoint in self.checkpoints().items():
                self._update.runs[run_id].checkpoint = checkpoint
            self._checkpointed = time.monotonic()

    def _iterate(self, pack: Pack, seconds: float) -> None:
        finished = []
        for run, points in list(zip(self._live, pack.train(_trainers(self._live), seconds), strict=True)):
            for point in points:
                if isinstance(point, Exception):
                    self._fail(run, point)
                    break
                run.update.points.append(point)
                if point is points[-1] and run.trainer.finished:
                    finished.append(run)
                elif run.is_pruned(point):
                    self._end(run, Outcome("pruned"))
                    break
        if finished:
            for run, evaluation in zip(finished, pack.evaluate(_trainers(finished)), strict=True):
                self._score(run, evaluation)

    def _score(self, run: LiveRun, evaluation: Evaluation | Exception) -> None:
        if isinstance(evaluation, Exception):
            self._fail(run, evaluation)
        elif not math.isfinite(evaluation.score):
            self._fail(run, Diverged(f"The final weights scored {evaluation.score}."))
        else:
            restarted = run.assignment.checkpoint is not None and _restarts_episodes(self._job.config)
            notes = (*evaluation.notes, *[RESTART_NOTE] * restarted)
            files = run.trainer.policy_files() if run.assignment.spec.phase == "test" else {}
            if run.assignment.spec.phase != "search":
                # Counted last, since tracing before the programs would change their keys in the compile cache.
                with suppress(Exception):  # a user's core that cannot be counted has still earned its score
                    run.update.params, run.update.machine = run.trainer.params, self._machine(run) | run.trainer.cost()
            self._end(run, Outcome("done", evaluation.score, tuple(evaluation.extras), notes, files))

    def _machine(self, run: LiveRun) -> dict[str, Any]:
        how = {"backend": self._job.backend, "pack": self._job.pack, "plain": run.assignment.spec.plain}
        return _this_machine() | how

    def _fail(self, run: LiveRun, error: BaseException) -> None:
        if isinstance(error, Diverged):
            self._end(run, Outcome("diverged", error=str(error) or "The loss stopped being finite."))
        else:
            if isinstance(error, OSError) and is_out_of_space(error):
                self._update.stop = "A worker's disk is full. Free some space."
            stack = "".join(traceback.format_exception(error))
            self._end(run, Outcome("failed", error=self._cause(error), traceback=stack))

    def _end(self, run: LiveRun, outcome: Outcome) -> None:
        run.update.outcome = outcome
        self._live.remove(run)
        if run.trainer is not None:
            with suppress(Exception):  # an environment that cannot close has still earned its score
                run.trainer.close()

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
        import_quickly("archs.policy")
        rewind()

    def assign(self, job: Job) -> None:
        self._runner = Runner(job, self._scratch)

    def advance(self) -> Update:
        return self._runner.advance()

    def checkpoints(self) -> dict[str, bytes]:
        return self._runner.checkpoints()

    def close(self) -> None:
        """A runner closes each trainer when its run ends."""


def unpack_user_files(job: Job, scratch: Path) -> Path:
    """Write out the user's files as they were at the launch, so that a later edit cannot reach a running sweep."""
    definitions.adopt(job.definitions, scratch / "definitions")
    unpacked = scratch / "root"
    if not unpacked.exists():
        original = None if job.space_folder is None else Path(job.space_folder)
        unpacked.symlink_to(unpack(job.user_files, scratch, original))
    return unpacked.resolve()


def _trainers(runs: list[LiveRun]) -> list[Trainer]:
    return [run.trainer for run in runs]


def _restarts_episodes(config: RunConfig) -> bool:
    from sweeps.envs.tasks import compiled_task

    return not engines.ENGINES[config.engine].uses_device or compiled_task(config.env) is None


def _sees_a_gpu() -> bool:
    from archs import backend

    return backend.is_gpu(backend.default_device())


@cache
def _this_machine() -> dict[str, Any]:
    return {"versions": machine.versions(), "hardware": machine.hardware()}
