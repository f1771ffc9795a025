"""The rule that decides whether a published result was matched."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.results import Results
from analysis.text import counted
from sweeps.reproduction.target import Protocol, Published, Target

DEVIATIONS = 2
SHARE_OF_RANGE = 0.05
TABLE_TOLERANCE = 0.05
SHARE_WITHIN = 0.8


@dataclass(frozen=True)
class Verdict:
    passed: bool
    sentence: str
    checkpoints: pd.DataFrame


def seed_curves(results: Results, arch: str, env: str, column: str) -> list[pd.Series]:
    """Each finished test run's values by step."""
    runs = results.tests.query("arch == @arch and env == @env and status == 'done'")
    curves = results.curves[results.curves.run_id.isin(runs.run_id)].dropna(subset=column)
    return [curve.set_index("steps")[column] for _, curve in curves.groupby("run_id")]


def values_at(curve: pd.Series, steps: np.ndarray) -> np.ndarray:
    """Interpolated between a run's points, and missing outside them."""
    return np.interp(steps, curve.index, curve, left=np.nan, right=np.nan)


def judge(protocol: Protocol, results: Results) -> Verdict:
    target = protocol.target
    cells = [(_curve_rows if cell.curve else _table_row)(target, cell, results) for cell in target.published]
    table = pd.concat(cells, ignore_index=True)
    matched = all(rows.within.mean() >= SHARE_WITHIN and rows.within.iloc[-1] for rows in cells)
    seeds, planned = int(table.seeds.min()), protocol.space.test.seeds
    reaching = target.claim == "reach"
    what = "checkpoints" if target.published[0].curve else "cells"
    facts = [f"{table.within.sum()} of {len(table)} {what} {'reached' if reaching else 'within the published band'}"]
    if target.published[0].curve and not all(rows.within.iloc[-1] for rows in cells):
        facts.append("the last one is not")
    facts += filter(None, [target.scope, counted(seeds, "seed")])
    objections = []
    if seeds < planned:
        objections.append(
            f"Only {seeds} of {planned} seeds finished, and leaving the others out would flatter the mean."
        )
    elif seeds < target.min_seeds:
        objections.append(f"A verdict needs at least {target.min_seeds} seeds.")
    if protocol.changes and not reaching:
        objections.append(f"This is another protocol: --set changed {', '.join(protocol.changes)}.")
    passed = matched and not objections
    word = "reached" if reaching else "reproduced"
    opening = word.capitalize() if passed else f"Not {word}"
    return Verdict(passed, " ".join([f"{opening}: {', '.join(facts)}.", *objections]), table)


def _curve_rows(target: Target, cell: Published, results: Results) -> pd.DataFrame:
    steps, mean, sd = np.array(cell.curve).T
    seeds = [values_at(curve, steps) for curve in seed_curves(results, cell.arch, cell.env, target.metric)]
    allowed = np.maximum(DEVIATIONS * sd, SHARE_OF_RANGE * (cell.range or np.ptp(mean)))
    return _rows(cell, steps.astype(int), mean, sd, allowed, np.reshape(seeds, (-1, len(steps))))


def _table_row(target: Target, cell: Published, results: Results) -> pd.DataFrame:
    runs = results.tests[(results.tests.arch == cell.arch) & (results.tests.env == cell.env)]
    runs = runs[runs.status == "done"]
    curves = seed_curves(results, cell.arch, cell.env, "return_mean")
    seeds = runs.score.to_numpy() if target.metric == "score" else np.array([curve.max() for curve in curves])
    allowed = max(DEVIATIONS * cell.sd, TABLE_TOLERANCE)
    row = _rows(cell, np.array([runs.steps.max()]), cell.mean, cell.sd, allowed, seeds.reshape(-1, 1))
    if target.claim == "reach":
        row["within"] = row.gap >= -allowed
        row["share_of_published_steps"] = row.steps / target.published_steps
    return row


def _rows(
    cell: Published, steps: np.ndarray, mean: object, sd: object, allowed: object, seeds: np.ndarray
) -> pd.DataFrame:
    """`seeds` is `[seeds, checkpoints]`."""
    ours = pd.DataFrame(seeds, columns=range(len(steps)))
    rows = pd.DataFrame({"arch": cell.arch, "env": cell.env, "steps": steps, "published": mean, "published_sd": sd})
    rows = rows.assign(ours=ours.mean(skipna=False), our_sd=ours.std(skipna=False), seeds=len(seeds))
    rows = rows.assign(gap=rows.ours - rows.published, allowed=allowed)
    return rows.assign(within=rows.gap.abs() <= rows.allowed)
