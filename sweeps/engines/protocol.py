"""What every engine offers, and the records it yields."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from sweeps.spec import RunSpec

ExtraKind = Literal["info", "test_args", "memory_length", "memory_wipe"]
Result = TypeVar("Result")


class Diverged(Exception):
    """The loss or the weights stopped being finite. Any other exception from a trainer means the run failed."""


class Diagnostics(NamedTuple):
    """What an iteration's updates showed, as docs/diagnosis.md defines it. NaN stands for unknown."""

    replay_error: float = math.nan
    entropy: float = math.nan
    value_loss: float = math.nan
    explained_variance: float = math.nan
    approx_kl: float = math.nan
    clip_fraction: float = math.nan
    grad_norm: float = math.nan


@dataclass(slots=True)  # a frozen one takes five times as long to make, and a pack makes one for each run
class Progress:
    """One iteration: a row of the `curves` table. `steps` and `seconds` are totals; `episodes` ended in it."""

    steps: int
    seconds: float
    episodes: int
    return_mean: float | None
    return_last100: float | None
    replay_error: float | None
    entropy: float | None = None
    value_loss: float | None = None
    explained_variance: float | None = None
    approx_kl: float | None = None
    clip_fraction: float | None = None
    grad_norm: float | None = None
    episode_length: float | None = None
    discounted_return: float | None = None


@dataclass(frozen=True)
class ExtraScore:
    """A row of the `evaluations` table."""

    kind: ExtraKind
    label: str
    score: float


@dataclass(frozen=True)
class Evaluation:
    score: float
    extras: tuple[ExtraScore, ...] = ()
    notes: list[str] = field(default_factory=list)


class Trainer(Protocol):
    spec: RunSpec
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

    def cost(self) -> dict[str, Any]:
        """What docs/store.md lists under `machine`, such as `flops_per_step` and `latency`; empty if unknown."""

    def close(self) -> None: ...


class Pack(Protocol):
    """Trainers of one shape that train together. Each call names those of them that are still wanted.

    For each it returns the result, or the exception that ends that run alone. One that is raised ends them all.
    """

    def train(self, runs: Sequence[Any], seconds: float) -> list[list[Progress | Exception]]:
        """One iteration, or several if they fit in `seconds` and finish no run early. An exception is a run's last."""

    def evaluate(self, runs: Sequence[Any]) -> list[Evaluation | Exception]: ...


class Alone:
    """For an engine without packs, whose trainer does its own work."""

    def train(self, runs: Sequence[Trainer], seconds: float) -> list[list[Progress | Exception]]:
        return [[run.train()] for run in runs]

    def evaluate(self, runs: Sequence[Trainer]) -> list[Evaluation | Exception]:
        return [run.evaluate() for run in runs]


def attempt(function: Callable[..., Result], *arguments: Any) -> Result | Exception:
    """For one run's own work, whose failure must not end its packmates. A process's death is no run's failure."""
    try:
        return function(*arguments)
    except ChildProcessError:
        raise
    except Exception as error:
        return error
