"""What passes between the driver and a worker. Files travel as bytes, because the two need not share a disk."""

from dataclasses import dataclass, field
from typing import Any, Literal

from sweeps.activity import Stage
from sweeps.engines.protocol import ExtraScore, Progress
from sweeps.spec import RunSpec

Ending = Literal["done", "failed", "diverged", "pruned"]


class SweepStopped(Exception):
    """The sweep cannot go on, through no fault of its input. What has finished is stored, and it can be resumed."""


@dataclass(frozen=True)
class Job:
    spec: RunSpec
    checkpoint_seconds: float
    checkpoint: bytes | None = None
    bars: tuple[tuple[int, float], ...] = ()  # (steps, return): the run is pruned if it is below that return there
    user_files: dict[str, bytes] = field(default_factory=dict)  # empty for a worker that has had them before
    needs_gpu: bool = False
    stall_seconds: float | None = None
    # Only on the driver's own machine, where an environment expects to find its data files.
    space_folder: str | None = None
    working_folder: str | None = None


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
class Update:
    """What a run did since its last update. A checkpoint belongs to the last of the points."""

    points: list[Progress] = field(default_factory=list)
    checkpoint: bytes | None = None
    outcome: Outcome | None = None
    params: int | None = None
    machine: dict[str, Any] | None = None
    stage: Stage = Stage.TRAINING
    resident_bytes: int = 0
    forgot_shapes: bool = False  # the process that held the worker's compiled programs has been ended
    lost: str | None = None  # how one of the run's processes died; the run is then tried again
    stop: str | None = None  # why the sweep cannot go on, if the fault is the machine's and not the run's

    @property
    def is_last(self) -> bool:
        return self.outcome is not None or self.lost is not None
