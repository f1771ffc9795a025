"""A worker trains in a child process, and watches it from outside: for a stall, a death and a growing memory."""

import os
import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from logging import Logger
from pathlib import Path

import psutil

from sweeps.activity import STACK_SIGNAL, Activity
from sweeps.backends import backend_variables
from sweeps.child import Child, ChildDied
from sweeps.engines import ENGINES, KEEP_FREED_MEMORY
from sweeps.search.resources import MIB
from sweeps.search.training import Job, Outcome, RunUpdate, Update

POLL_SECONDS = 0.25
MOST_GROWTH = 768 * MIB  # beyond this, a process is replaced
MOST_REWINDS = 4  # for any one shape
_FRAME = re.compile(r'File "(.+)", line (\d+) in (.+)')


@dataclass(frozen=True)
class WorkerState:
    """What the scheduler should know of a worker before it picks its job."""

    shapes: tuple[str, ...] = ()  # those whose programs its training process holds
    gpu_bytes: int = 0  # of the smallest GPU on its machine


class Worker:
    """The child serves one job after another, so that it keeps what it has compiled."""

    def __init__(self, scratch: Path, variables: dict[str, str] | None = None, log: Logger | None = None) -> None:
        """`variables` are for the child's environment. What it prints goes to `log`, or else to our standard error."""
        self._variables, self._log = variables or {}, log
        scratch.mkdir(parents=True, exist_ok=True)
        self._scratch = scratch.resolve()
        self._activity = Activity(scratch / "activity")
        self._child: Child | None = None
        self._has_forked = False
        self._first_bytes: int | None = None  # the child's size at its first update
        self._idle_bytes: int | None = None  # and after its last run
        self._shapes: list[str] = []  # those that the child has compiled
        self._rewinds: Counter[str] = Counter()
        self._is_keeping = False  # it holds a shape that will soon be back

    @property
    def shapes(self) -> tuple[str, ...]:
        return tuple(self._shapes)

    def assign(self, job: Job) -> None:
        self._job, self._job_is_new = job, True
        self._is_waiting = False
        self._steady_bytes: int | None = None  # the child's size once this run was under way

    def advance(self) -> Update:
        """The run's next update, or an empty one as soon as it enters another stage."""
        try:
            update = self._next_update()
        except ChildDied as death:
            update = Update(lost=str(death))
        update.stage = self._stage = self._activity.stage
        if update.lost is not None:
            self.close()
        return update

    def close(self) -> None:
        if self._child is not None:
            self._child.kill()  # it holds nothing to save, and TensorFlow is slow to shut down
        self._child, self._has_forked = None, False
        self._forget_child()

    def _forget_child(self) -> None:
        self._first_bytes, self._idle_bytes, self._shapes, self._is_keeping = None, None, [], False

    def _next_update(self) -> Update:
        child = self._started_child()
        if not self._is_waiting:
            self._ask_for_more(child)
        while not child.has_answered(POLL_SECONDS):
            if self._has_stalled():
                return self._end_stalled(child)
            if self._activity.stage != self._stage:
                return Update()
        self._is_waiting = False
        update: Update = child.receive()
        size = self._resident_bytes(child)
        self._first_bytes = self._first_bytes or size
        update.resident_bytes = size + psutil.Process().memory_info().rss
        if update.all_ended:
            self._recycle_between_runs(size)
        elif update.lost is None and update.stop is None:
            self._recycle_within_run(child, size, update)
            if not self._job_is_new:  # it trains on while the driver stores this, which takes long for a large pack
                self._ask_for_more(child)
        return update

    def _ask_for_more(self, child: Child) -> None:
        child.send("advance")
        self._is_waiting, self._last_moved = True, time.monotonic()

    def _started_child(self) -> Child:
        if self._job_is_new:
            self._activity.restart()
            self._stage = self._activity.stage
            is_too_late_to_fork = self._needs_rewind() and not self._has_forked  # its jobs may have run TensorFlow
            if self._child is None or not self._child.alive or is_too_late_to_fork:
                self.close()
                environment = KEEP_FREED_MEMORY | os.environ | self._activity.environment
                environment |= backend_variables(self._job.backend) | self._variables
                self._child = Child(
                    "sweeps.search.training:TrainingProcess", self._scratch, environment=environment, log=self._log
                )
                self._child.receive()
            self._prepare_for_shape(self._child)
            self._child.call("assign", self._job)
            self._job_is_new = False
        assert self._child is not None
        return self._child

    def _needs_rewind(self) -> bool:
        """A new shape starts from a rewound process, because only there does TensorFlow find it in the cache on disk.

        Loading it from there still takes seconds. So once shapes keep coming back, the child holds them all instead.
        """
        config = self._job.config
        compiles = ENGINES[config.engine].uses_device and self._job.backend == "tensorflow"
        keeps_shapes = self._is_keeping or max(self._rewinds.values(), default=0) >= MOST_REWINDS
        return compiles and not keeps_shapes and config.shape_key() not in self._shapes

    def _prepare_for_shape(self, child: Child) -> None:
        if (shape := self._job.config.shape_key()) in self._shapes:
            return
        if self._needs_rewind():
            child.call("rewind")
            self._rewinds[shape] += 1
            self._has_forked = True
            self._forget_child()
        self._shapes.append(shape)
        self._is_keeping = self._job.keeps_shapes

    def _has_stalled(self) -> bool:
        if self._activity.has_moved() or not self._activity.stage.can_stall:
            self._last_moved = time.monotonic()
        limit = self._job.stall_seconds
        return limit is not None and time.monotonic() - self._last_moved > limit

    def _end_stalled(self, child: Child) -> Update:
        """Which of several runs hangs is not known, so they count as lost, and are tried again."""
        stage = self._activity.stage
        for process in child.processes():
            with suppress(psutil.Error):
                process.send_signal(STACK_SIGNAL)
                time.sleep(0.05)  # one stack at a time
        stacks = self._activity.stacks()
        self.close()
        error = (
            f"No progress for {self._job.stall_seconds:g} s while {stage}{self._place_in(stacks)}. "
            "If it is only slow, raise stall_seconds."
        )
        if len(self._job.runs) > 1:
            return Update(lost=error)
        outcome = Outcome("failed", error=error, traceback=f"{error}\n{stacks}")
        return Update({self._job.runs[0].spec.run_id: RunUpdate(outcome=outcome)})

    def _place_in(self, stacks: str) -> str:
        """The latest call in the user's own files, or else the latest call of the innermost process."""
        own = [frame for frame in _FRAME.findall(stacks) if Path(frame[0]).is_relative_to(self._scratch)]
        frames = own or _FRAME.findall(stacks.rpartition("Stack (")[2])
        return next((f", in {name} ({Path(file).name}, line {line})" for file, line, name in frames), "")

    def _recycle_between_runs(self, size: int) -> None:
        """End the child if another run that grows as much as the last would make it too large.

        It grows because compiled programs are never freed, and because some environments leak. What it needs from the
        start, such as CUDA's libraries, is no growth.
        """
        fresh = max(ENGINES[self._job.config.engine].process_bytes, self._first_bytes or 0)
        growth = max(size - (self._idle_bytes or fresh), 0)
        self._idle_bytes = size
        if size + growth > fresh + MOST_GROWTH:
            self.close()

    def _recycle_within_run(self, child: Child, size: int, update: Update) -> None:
        """A run that keeps growing goes on from a checkpoint in a new process, if its engine has checkpoints."""
        self._steady_bytes = self._steady_bytes or size
        allowed = max(MOST_GROWTH, self._steady_bytes // 2)  # a large run's size also swings more
        if size > self._steady_bytes + allowed and (checkpoints := child.call("checkpoints")):
            resumed = []
            for run in self._job.runs:
                if checkpoint := checkpoints.get(run.spec.run_id):
                    latest = update.runs[run.spec.run_id]
                    latest.checkpoint = checkpoint
                    resumed.append(run.resumed_from(latest.points[-1].steps, checkpoint))
            self.close()
            self.assign(replace(self._job, runs=tuple(resumed)))

    def _resident_bytes(self, child: Child) -> int:
        """Of the child and all that it started. Once it has forked to rewind, its pages are counted in the fork."""
        total = 0
        for process in child.processes()[1 if self._has_forked else 0 :]:
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total
