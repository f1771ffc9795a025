"""The rules that decide whether a published result was matched."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from analysis.results import Results
from analysis.text import counted, listing
from sweeps.reproduction.target import Protocol, Published, TargetFile

DEVIATIONS = 2
SHARE_OF_RANGE = 0.05
SHARE_WITHIN = 0.8
WORDS = {"reproduce": "reproduced", "reach": "reached", "pass": "passed"}


@dataclass(frozen=True)
class Verdict:
    passed: bool
    sentence: str
    checkpoints: pd.DataFrame
    controls: pd.DataFrame  # the same rows for the architectures that must miss


def seed_curves(results: Results, arch: str, env: str, column: str) -> list[pd.Series]:
    """Each finished test run's values by step."""
    curves = results.curves[results.curves.run_id.isin(_finished(results, arch, env).run_id)].dropna(subset=column)
    return [curve.set_index("steps")[column] for _, curve in curves.groupby("run_id")]


def values_at(curve: pd.Series, steps: np.ndarray) -> np.ndarray:
    """Interpolated between a run's points, and missing outside them."""
    return np.interp(steps, curve.index, curve, left=np.nan, right=np.nan)


def judge(protocol: Protocol, results: Results) -> Verdict:
    target, planned = protocol.target, protocol.space.test.seeds
    cells = [_judged(target, cell, results) for cell in target.published]
    as_controls = [cell.model_copy(update={"arch": cell.control}) for cell in target.published if cell.control]
    controls = [_judged(target, cell, results) for cell in as_controls]
    table = pd.concat(cells, ignore_index=True)
    trained = [rows for rows in cells + controls if (rows.arch[0], rows.env[0]) not in protocol.removed]
    seeds = min((int(rows.seeds.min()) for rows in trained), default=0)
    objections = []
    if protocol.removed:
        objections.append(f"--set removed {listing(f'{arch} on {env}' for arch, env in protocol.removed)}.")
    elif seeds < planned:
        objections.append(
            f"Only {seeds} of {planned} seeds finished, and leaving the others out would flatter the mean."
        )
    elif seeds < target.min_seeds:
        objections.append(f"A verdict needs at least {target.min_seeds} seeds.")
    if protocol.changes and target.claim != "reach":
        objections.append(f"This is another protocol: --set changed {', '.join(protocol.changes)}.")
    if matching := [f"{rows.arch[0]} on {rows.env[0]}" for rows in controls if _matches(rows)]:
        objections.append(f"The figures say nothing about memory, since {listing(matching)} matches them too.")
    passed = all(map(_matches, cells)) and not objections
    opening = WORDS[target.claim].capitalize() if passed else f"Not {WORDS[target.claim]}"
    facts = ", ".join([*_facts(target, cells), counted(seeds, "seed")])
    of_controls = ["Each control fails, as it must."] if controls and not objections else []
    sentence = " ".join([f"{opening}: {facts}.", *objections, *of_controls])
    return Verdict(passed, sentence, table, pd.concat([table[:0], *controls], ignore_index=True))


def _matches(rows: pd.DataFrame) -> bool:
    return bool(rows.within.mean() >= SHARE_WITHIN and rows.within.iloc[-1])


def _facts(target: TargetFile, cells: list[pd.DataFrame]) -> Iterator[str]:
    within, is_curve = pd.concat(cells).within, bool(target.published[0].curve)
    what = {
        "reproduce": f"{'checkpoints' if is_curve else 'cells'} within the published band",
        "reach": "cells reached",
        "pass": "thresholds crossed by most seeds",
    }
    yield f"{within.sum()} of {len(within)} {what[target.claim]}"
    if is_curve and len(cells) > 1:
        yield from (f"{rows.arch[0]} on {rows.env[0]} misses" for rows in cells if not _matches(rows))
    elif is_curve and not within.iloc[-1]:
        yield "the last one is not"
    yield from filter(None, [target.scope])


def _judged(target: TargetFile, cell: Published, results: Results) -> pd.DataFrame:
    rule = _threshold_row if target.claim == "pass" else _curve_rows if cell.curve else _table_row
    return rule(target, cell, results)


def _allowed(cell: Published, sd: Any, our_seeds: int, least: float) -> Any:
    """Where seeds either solve or fail, two deviations of one run would cover nearly every score."""
    error_of_difference = np.sqrt(1 / cell.seeds + 1 / max(our_seeds, 1)) if cell.seeds else 1
    return np.maximum(DEVIATIONS * sd * error_of_difference, least)


def _curve_rows(target: TargetFile, cell: Published, results: Results) -> pd.DataFrame:
    steps, mean, sd = np.array(cell.curve).T
    seeds = [values_at(curve, steps) for curve in seed_curves(results, cell.arch, cell.env, target.metric)]
    allowed = _allowed(cell, sd, len(seeds), SHARE_OF_RANGE * (cell.range or np.ptp(mean)))
    return _rows(cell, steps.astype(int), mean, sd, allowed, np.reshape(seeds, (-1, len(steps))))


def _table_row(target: TargetFile, cell: Published, results: Results) -> pd.DataFrame:
    runs = _finished(results, cell.arch, cell.env)
    seeds = (runs.score if target.metric == "score" else _best_returns(results, runs, target.epoch_steps)).to_numpy()
    least = SHARE_OF_RANGE * cell.range if cell.seeds and cell.range else target.tolerance
    allowed = _allowed(cell, cell.sd, len(seeds), least)
    row = _rows(cell, np.array([runs.steps.max()]), cell.mean, cell.sd, allowed, seeds.reshape(-1, 1))
    if target.metric == "best_return":
        row["test_score"] = runs.score.mean()
    if target.claim == "reach":
        row["within"] = row.gap >= -allowed
        row["share_of_published_steps"] = row.steps / (target.published_steps or np.nan)
    return row


def _best_returns(results: Results, runs: pd.DataFrame, epoch_steps: int | None) -> pd.Series:
    """Each run's highest mean over the episodes of a whole epoch. Shorter epochs are noisier, and so flatter a run."""
    points = results.curves[results.curves.run_id.isin(runs.run_id)]
    if epoch_steps is None:
        return points.groupby("run_id").return_mean.max().dropna()
    points = points.assign(epoch=(points.steps - 1) // epoch_steps, total=points.return_mean * points.episodes)
    points = points[points.epoch < points.groupby("run_id").steps.transform("max") // epoch_steps]
    sums = points.groupby(["run_id", "epoch"])[["total", "episodes"]].sum()
    return (sums.total / sums.episodes).groupby("run_id").max()


def _threshold_row(target: TargetFile, cell: Published, results: Results) -> pd.DataFrame:
    """A run rounds its budget up to whole rollouts, and what it does in the extra steps does not count."""
    budget = results.cells[cell.arch, cell.env].steps if (cell.arch, cell.env) in results.cells else 0
    curves = [curve.loc[:budget] for curve in seed_curves(results, cell.arch, cell.env, target.metric)]
    crossings = [curve.index[curve >= cell.threshold].min() for curve in curves]
    crossed = int(np.isfinite(crossings).sum())
    row = {"arch": cell.arch, "env": cell.env, "steps": budget, "published": cell.threshold}
    row |= {"ours": pd.Series([curve.max() for curve in curves], dtype=float).mean(), "seeds": len(curves)}
    row["seed_steps"] = " ".join("never" if np.isnan(steps) else str(steps) for steps in crossings)
    return pd.DataFrame([row | {"crossed": crossed, "within": 2 * crossed > len(curves)}])


def _finished(results: Results, arch: str, env: str) -> pd.DataFrame:
    return results.tests.query("arch == @arch and env == @env and status == 'done'")


def _rows(
    cell: Published, steps: np.ndarray, mean: object, sd: object, allowed: object, seeds: np.ndarray
) -> pd.DataFrame:
    """`seeds` is `[seeds, checkpoints]`."""
    ours = pd.DataFrame(seeds, columns=range(len(steps)))
    rows = pd.DataFrame({"arch": cell.arch, "env": cell.env, "steps": steps, "published": mean, "published_sd": sd})
    rows = rows.assign(ours=ours.mean(skipna=False), our_sd=ours.std(skipna=False), seeds=len(seeds))
    rows = rows.assign(gap=rows.ours - rows.published, allowed=allowed)
    return rows.assign(within=rows.gap.abs() <= rows.allowed)
