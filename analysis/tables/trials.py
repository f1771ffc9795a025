"""The one view of stored trials: what the searches tried, what they chose, and which keys mattered."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from analysis.results import Results
from analysis.text import is_number, setting

MIN_TRIALS = 12  # for importance, which also needs TRIALS_PER_KEY for each searched key
TRIALS_PER_KEY = 3
EDGE = 0.05  # of a continuous range


def trials(results: Results) -> pd.DataFrame:
    """One row per trial that has started. `value` is the search metric's mean, and NaN unless the trial is complete."""
    rows = [
        (*key, number, search.metric, search.trials[number].value if number in search.trials else None, draw)
        for key, search in sorted(results.searches.items())
        for number, draw in search.draws.items()
        if not search.info.is_ceiling
    ]
    columns = ["arch", "env", "repeat", "trial", "metric", "value", "draw"]
    return pd.DataFrame(rows, columns=columns).astype({"value": float})


def winners(results: Results, tried: pd.DataFrame) -> pd.DataFrame:
    """The trial behind each search's test runs, with the keys that lie at an edge of their range."""
    by_trial = {(row.arch, row.env, row.repeat, row.trial): row for row in tried.itertuples()}
    tested = {(run.arch, run.env, run.repeat): run for run in results.tests.itertuples()}
    scores = results.seeds.groupby(["arch", "env", "repeat"]).score.mean().to_dict()
    rows: list[tuple[Any, ...]] = []
    for (arch, env), info in results.cells.items():
        for key in [(arch, env, repeat) for repeat in range(info.repeats) if info.searched]:
            if run := tested.get(key):
                trial = by_trial.get((*key, run.trial))
                draw = trial.draw if trial else json.loads(run.draw)
                edges = {name: edge for name in draw if (edge := edge_of(draw[name], info.searched.get(name, {})))}
                found = (trial.metric, trial.value) if trial else ("score", np.nan)
                rows.append((arch, env, run.trial, *found, draw, edges, scores.get(key, np.nan), run.repeat))
    rows.sort(key=lambda row: results.envs.index(row[1]))
    columns = ["arch", "env", "trial", "metric", "search_score", "draw", "edges", "test_score", "repeat"]
    return pd.DataFrame(rows, columns=columns)


def edge_of(value: Any, distribution: Mapping[str, Sequence[Any]]) -> str | None:
    """`lowest` or `highest`. Of two choices either is an end, which says nothing, so those are not flagged."""
    for kind, values in distribution.items():
        if not all(map(is_number, [value, *values])) or (kind == "choice" and len(values) < 3):
            return None
        low, high, at = (np.log(x) if kind == "loguniform" else x for x in (min(values), max(values), value))
        margin = 0 if kind == "choice" else EDGE * (high - low)
        if at <= low + margin or at >= high - margin:
            return "lowest" if at <= low + margin else "highest"
    return None


def importance(results: Results, tried: pd.DataFrame) -> pd.DataFrame:
    """For each cell with enough finished trials, the share of the variance in their ranks that a key explains."""
    rows = []
    for (arch, env), cell in tried.dropna(subset="value").groupby(["arch", "env"], sort=False):
        searched = results.cells[arch, env].searched
        if len(cell) >= max(MIN_TRIALS, TRIALS_PER_KEY * len(searched)) and cell.value.nunique() > 1:
            for key in searched:
                share = explained_share([draw.get(key) for draw in cell.draw], cell.value.rank().to_numpy())
                rows.append((arch, env, key, share, len(cell)))
    rows.sort(key=lambda row: (results.envs.index(row[1]), results.archs.index(row[0])))
    return pd.DataFrame(rows, columns=["arch", "env", "key", "importance", "trials"])


def explained_share(values: Sequence[Any], ranks: np.ndarray) -> float:
    """Adjusted R^2 of the ranks on the key's values, or on its thirds when it takes more than four numbers."""
    labels: Any = [setting(value) for value in values]
    if all(map(is_number, values)) and len(set(labels)) > 4:
        labels = np.digitize(values, np.quantile(values, [1 / 3, 2 / 3]))
    groups = np.unique(labels, return_inverse=True)[1]
    sizes = np.bincount(groups)
    if len(sizes) == len(ranks):
        return np.nan
    residuals = ranks - (np.bincount(groups, ranks) / sizes)[groups]
    return max(float(1 - (residuals**2).sum() / (len(ranks) - len(sizes)) / ranks.var(ddof=1)), 0.0)
