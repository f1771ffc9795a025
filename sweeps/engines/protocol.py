"""What every engine offers, and the records it yields."""

from dataclasses import dataclass, field
from typing import Literal, Protocol


class Diverged(Exception):
    """The loss or the weights stopped being finite. Any other exception from a trainer means the run failed."""


@dataclass(frozen=True)
class Progress:
    """One iteration: a row of the `curves` table. `steps` and `seconds` are totals; `episodes` ended in it."""

    steps: int
    seconds: float
    episodes: int
    return_mean: float | None
    return_last100: float | None
    replay_error: float | None


@dataclass(frozen=True)
class ExtraScore:
    """A row of the `evaluations` table."""

    kind: Literal["info", "test_args", "memory_length", "memory_wipe"]
    label: str
    score: float


@dataclass(frozen=True)
class Evaluation:
    score: float
    extras: tuple[ExtraScore, ...] = ()
    notes: list[str] = field(default_factory=list)


class Trainer(Protocol):
    params: int

    @property
    def finished(self) -> bool: ...

    def train(self) -> Progress:
        """Run one iteration. The first may also compile, which `seconds` leaves out."""

    def checkpoint(self) -> bytes | None:
        """All that `start` needs to go on from here; None if the run can only start again."""

    def evaluate(self) -> Evaluation:
        """Score the current weights on fresh episodes."""

    def policy_files(self) -> dict[str, bytes]:
        """The files of a folder that `archs.load_policy` reads; empty for a model that is not one of ours."""

    def close(self) -> None: ...
