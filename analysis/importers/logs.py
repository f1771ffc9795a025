"""What every importer returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from analysis.errors import InputError

Warn = Callable[[str], None]


class NotALog(InputError):
    """The file holds no learning curve. It is passed over when it was only found in a folder."""


class OtherFormat(NotALog):
    """The file lacks this format's header, so the next format may try it."""


class Part(NamedTuple):
    """One log of a run. A run that was continued in another folder has several."""

    log: str
    identity: str


@dataclass(frozen=True)
class LoggedRun:
    """One run of someone else's. `curve` has the columns of the `curves` table.

    A reader gives the points as they were logged. `read_logs` returns one row for each step, in order of steps.
    """

    path: Path
    curve: pd.DataFrame = field(repr=False)
    identity: str  # stays the same when the log is moved or grows
    arch: str = ""
    env: str = ""
    seed: int | None = None
    named_seed: bool = False  # `identity` is a seed or a name that the user wrote, so two runs may not share it
    settings: dict[str, Any] = field(default_factory=dict, repr=False)

    metric: str = ""  # the column or tag that was read
    per_episode: bool | None = False  # each point is one episode's return; None if the format leaves that open
    evaluation: bool = False  # the returns are of evaluation episodes, and not of training
    started: float | None = None  # seconds since 1970
    titles: tuple[str, ...] = ()  # what tells the run from others in its folder: its file's name, or its own in there
    continued_in: tuple[Part, ...] = ()

    chosen: dict[str, str] = field(default_factory=dict)  # the arch and env that a flag or a table's column gave
    guessed: tuple[str, ...] = ()  # which of "arch" and "env" were taken from the path
    lineage: tuple[str, ...] = ()  # the names in the path that the run shares with its fellow seeds

    @property
    def parts(self) -> tuple[Part, ...]:
        return (Part(str(self.path), self.identity), *self.continued_in)

    @property
    def steps(self) -> int:
        return int(self.curve.steps.iloc[-1])

    @property
    def score(self) -> float:
        """The last point of the curve that a report draws."""
        return float(self.curve.return_last100.fillna(self.curve.return_mean).dropna().iloc[-1])

    @property
    def auc(self) -> float:
        """Each return weighs as much as the steps since the one before."""
        known = self.curve.dropna(subset="return_mean")
        weights = np.diff(known.steps, prepend=0)
        return float(np.average(known.return_mean, weights=weights if weights.sum() else None))


def no_metric(path: Path, metric: str | None, available: Iterable[str]) -> NotALog:
    names = list(available)
    nearest = get_close_matches(metric or "episode_reward_mean", names, n=6, cutoff=0)
    wanted = repr(metric) if metric else "return under a name that is known"
    return NotALog(f"{path} has no {wanted}. Name one with --metric; the nearest are: {', '.join(nearest) or 'none'}.")
