"""What every importer returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from analysis.errors import InputError

Warn = Callable[[str], None]
CURVE_COLUMNS = ["steps", "seconds", "episodes", "return_mean", "return_last100"]


class NotALog(InputError):
    """The file holds no learning curve. It is passed over when it was only found in a folder."""


@dataclass(frozen=True)
class LoggedRun:
    """One run of someone else's. `curve` has the columns of the `curves` table, in order of steps."""

    path: Path
    curve: pd.DataFrame = field(repr=False)
    identity: str  # stays the same when the log is moved or grows
    arch: str = ""
    env: str = ""
    seed: int | None = None
    named_seed: bool = False  # `identity` is a seed that the user wrote, so two runs may not share it
    settings: dict[str, Any] = field(default_factory=dict, repr=False)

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


def curve_of(**columns: Any) -> pd.DataFrame:
    """Where a restarted run logged steps again, the later rows replace all that it had logged from there on."""
    curve = pd.DataFrame(columns, dtype=float).reindex(columns=CURVE_COLUMNS).replace([np.inf, -np.inf], np.nan)
    curve = curve.dropna(subset="steps")
    lowest_later = curve.steps[::-1].cummin()[::-1].shift(-1, fill_value=np.inf)
    return curve[curve.steps < lowest_later].reset_index(drop=True)


def no_metric(path: Path, metric: str | None, available: Iterable[str]) -> NotALog:
    names = list(available)
    nearest = get_close_matches(metric or "episode_reward_mean", names, n=6, cutoff=0)
    wanted = repr(metric) if metric else "return under a name that is known"
    return NotALog(f"{path} has no {wanted}. Name one with --metric; the nearest are: {', '.join(nearest) or 'none'}.")
