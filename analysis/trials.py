"""The one view of stored trials: what the searches tried, what they chose, and which keys mattered."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from analysis.cells import CellKey
from analysis.results import Results
from analysis.rules import UNFINISHED, CellResults, RunResult, metric_value
from analysis.text import is_number, setting

MIN_TRIALS = 12  # for importance, which also needs TRIALS_PER_KEY for each searched key
TRIALS_PER_KEY = 3
EDGE = 0.05  # of a continuous range


def cell_results(results: Results) -> dict[CellKey, CellResults]:
    """Each cell's stored runs, judged by the same rules as in the sweep that made them."""
    runs = results.runs[~results.runs.superseded]
    searched_in = {(run.arch, run.env): run.store for run in runs[runs.phase == "search"].itertuples()}
    cells = {}
    for key, info in results.cells.items():
        store = searched_in.get(key, next(iter(results.meta)))
        search = results.meta[store].get("search") or {}
        cells[key] = CellResults(info, search.get("seeds", 1), search.get("metric", "score"))

    info_scores: dict[str, dict[str, float | None]] = defaultdict(dict)
    for row in results.evaluations[results.evaluations.kind == "info"].itertuples():
        info_scores[row.run_id][row.label] = _or_none(row.score)
    for run in runs.itertuples():
        cell = cells[run.arch, run.env]
        if run.phase == "search":
            cell.draws.setdefault(run.trial, json.loads(run.draw))
        if run.status not in UNFINISHED:
            value = metric_value(cell.metric, _or_none(run.score), _or_none(run.auc), info_scores[run.run_id])
            cell.add(run.phase, run.trial, run.seed, RunResult(run.status, value, _or_none(run.auc)))
    return cells


def trials(results: Results) -> pd.DataFrame:
    """One row per trial that has started. `value` is the search metric's mean, and NaN unless the trial is complete."""
    rows = [
        (arch, env, number, cell.metric, cell.trials[number].value if number in cell.trials else None, draw)
        for (arch, env), cell in sorted(cell_results(results).items())
        for number, draw in cell.draws.items()
        if not cell.info.is_ceiling
    ]
    return pd.DataFrame(rows, columns=["arch", "env", "trial", "metric", "value", "draw"]).astype({"value": float})


def winners(results: Results, tried: pd.DataFrame) -> pd.DataFrame:
    """The trial behind each searched cell's test runs, with the keys that lie at an edge of their range."""
    by_trial = {(row.arch, row.env, row.trial): row for row in tried.itertuples()}
    tested = {(run.arch, run.env): run for run in results.tests.itertuples()}
    rows: list[tuple[Any, ...]] = []
    for (arch, env), info in results.cells.items():
        if info.searched and (run := tested.get((arch, env))):
            trial = by_trial.get((arch, env, run.trial))
            draw = trial.draw if trial else json.loads(run.draw)
            edges = {key: edge_of(value, info.searched.get(key, {})) for key, value in draw.items()}
            found = (trial.metric, trial.value) if trial else ("score", np.nan)
            rows.append((arch, env, run.trial, *found, draw, {key: edge for key, edge in edges.items() if edge}))
    rows.sort(key=lambda row: results.envs.index(row[1]))
    return pd.DataFrame(rows, columns=["arch", "env", "trial", "metric", "search_score", "draw", "edges"])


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


def _or_none(number: float) -> float | None:
    """pandas reads an empty value as NaN."""
    return None if np.isnan(number) else number
