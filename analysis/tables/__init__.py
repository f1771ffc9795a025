"""The comparison as DataFrames. This file has the scores and aggregates, and `comparisons.py` the pairs."""

import json
from itertools import product
from typing import Any, get_args

import numpy as np
import pandas as pd

from analysis.cells import MemoryKind
from analysis.diagnosis import diagnose
from analysis.results import Results, with_grid_columns
from analysis.rules import BROKEN
from analysis.scale import ScoreRange
from analysis.stats import aggregates
from analysis.stats.intervals import Bounds, binomial_interval, mean_interval
from analysis.tables import beyond
from analysis.tables.comparisons import pairs

__all__ = ["aggregate", "pairs", "scores"]

_SCORES = "arch env n failed solved mean low high diverged missing solved_low solved_high auc params seconds steps"
_SCORES += " diagnosis random ceiling flops_per_step seconds_low seconds_high shortcuts searches steps_to_solve"
_SCORES += " median"


def scores(results: Results) -> pd.DataFrame:
    """One row per cell, in raw returns. `n` counts the finished and the diverged test seeds.

    A search in which every trial diverged has no test runs, and counts as one diverged seed.
    """
    statuses = results.tests.groupby(["arch", "env"]).status.agg(list).to_dict()
    counted = dict(list(results.seeds.groupby(["arch", "env"])))
    finished = results.seeds[results.seeds.status == "done"].astype({"params": float})
    seconds = results.by_unit(finished, "seconds")
    costs = {key: _costs(runs, seconds.get(key, np.empty(0))) for key, runs in finished.groupby(["arch", "env"])}  # type: ignore[arg-type]
    symptoms, rows = diagnose(results), []
    for arch, env in [(arch, env) for env in results.envs for arch in results.archs if (arch, env) in results.cells]:
        info, status = results.cells[arch, env], statuses.get((arch, env), [])
        runs = counted.get((arch, env), results.seeds[:0])
        row: dict[str, Any] = {"arch": arch, "env": env, "n": len(runs), **costs.get((arch, env), {})}
        row["searches"] = runs["repeat"].nunique()
        lost = int((runs.phase == "search").sum())
        row["diverged"] = status.count("diverged") + lost
        row["failed"] = sum(each in BROKEN for each in status) + lost
        row["missing"] = max((info.repeats - lost) * info.test_seeds, len(status)) + lost - len(runs)
        row["diagnosis"] = " ".join(symptoms.get((arch, env), ()))
        if len(runs):
            sample, span, own = results.samples[arch, env], results.ranges[env], results.baselines[env]
            row["random"] = own.random.mean if own.random else np.nan
            row["ceiling"] = np.nan if own.ceiling is None else own.ceiling.mean()
            row["mean"], row["median"] = sample.mean(), np.median(sample)
            row["auc"] = results.aucs[arch, env].mean() if (arch, env) in results.aucs else np.nan
            row["low"], row["high"] = mean_interval(sample, results.bounds.get(env))
            if span.declared:  # otherwise the best cell would always count as solved
                solved = span.solves(runs.score)
                row["solved"], by_unit = int(solved.sum()), solved.groupby(np.array(results.unit_ids(runs))).mean()
                row["solved_low"], row["solved_high"] = binomial_interval(by_unit.sum(), len(by_unit))
                row["steps_to_solve"] = _steps_to_solve(results, runs, span)
        rows.append(row)
    table = pd.DataFrame(rows, columns=_SCORES.split())
    counts = ("solved", "params", "steps", "steps_to_solve")
    whole = {column: table[column].astype(float).round().astype("Int64") for column in counts}
    return with_grid_columns(table.assign(**whole), results.cells)


def _steps_to_solve(results: Results, runs: pd.DataFrame, span: ScoreRange) -> float:
    """The median over test runs. One that never gets there counts as slowest, so most must, or there is none."""
    steps = []
    for run in runs.itertuples():
        at, returns = (run.status == "done" and results.curve(str(run.run_id))) or (np.empty(0), np.empty(0))
        solved = span.solves(returns)
        if not solved.all():  # the first episodes to end may be the best ones, so a high start that falls is no success
            solved[: solved.argmin()] = False
        steps.append(at[solved.argmax()] if solved.any() else np.inf)
    return median if np.isfinite(median := float(np.median(steps))) else np.nan


def mean_costs(runs: pd.DataFrame) -> pd.Series:
    """`flops_per_step`, `params` and `seconds` of some finished runs; NaN where none has it."""
    flops = [json.loads(machine).get("flops_per_step") for machine in runs.machine.fillna("{}")]
    return runs.assign(flops_per_step=flops)[["flops_per_step", "params", "seconds"]].astype(float).mean()


def _costs(runs: pd.DataFrame, seconds: np.ndarray) -> dict[str, Any]:
    """Of one cell's finished test runs."""
    low, high = mean_interval(seconds)
    workers = [json.loads(machine) for machine in runs.machine.dropna()]
    return {
        "steps": runs.steps.mean(),
        **mean_costs(runs),
        "seconds_low": np.maximum(low, 0),
        "seconds_high": high,
        "shortcuts": " ".join(sorted({name for worker in workers for name in worker.get("shortcuts", ())})),
    }


def scales(results: Results) -> pd.DataFrame:
    """Each environment's scale, from which its gaps, margins and normalised scores are measured."""
    rows = []
    for env in filter(results.ranges.__contains__, results.envs):
        span = results.ranges[env]
        high_is, solved = ("the declared top", span.solved) if span.declared else ("the best cell", np.nan)
        rows.append((env, span.low, span.low_is, span.high, high_is, solved, env in results.shared_envs))
    return pd.DataFrame(rows, columns=["env", "low", "low_is", "high", "high_is", "solved", "aggregated"])


def shared_tasks(results: Results) -> tuple[list[str], dict[str, list[np.ndarray]]]:
    """The shared environments, and each architecture's normalised scores on them."""
    envs = results.shared_envs
    return envs, {arch: results.normalised(results.samples, arch, envs) for arch in results.scored_archs if envs}


def aggregate(results: Results) -> pd.DataFrame:
    """Normalised scores across the shared environments, with their intervals."""
    archs = shared_tasks(results)[1]
    rows = [(arch, metric, *estimate(results, arch, metric)) for arch in archs for metric in aggregates.METRICS]
    return pd.DataFrame(rows, columns=["arch", "metric", "value", "low", "high"])


def estimate(results: Results, arch: str, metric: str, envs: list[str] | None = None) -> tuple[float, float, float]:
    """One aggregate and the ends of its interval, by default across the shared environments."""
    envs, statistic = envs or results.shared_envs, aggregates.METRICS[metric]
    tasks = results.normalised(results.samples, arch, envs)
    low, high = aggregates.interval(statistic, tasks, normalised_extents(results, envs))
    return float(statistic(tasks)), float(low), float(high)


def normalised_extents(results: Results, envs: list[str]) -> list[Bounds]:
    return [tuple(results.ranges[env].normalise(np.array(results.extents[env]))) for env in envs]


def memory_profile(results: Results) -> pd.DataFrame:
    """The mean normalised score on the shared tasks of each kind of memory."""
    kinds = {env: info.memory_kind for (_, env), info in results.cells.items() if not info.is_ceiling}
    rows = []
    for kind, arch in product(get_args(MemoryKind), results.scored_archs):
        if envs := [env for env in results.shared_envs if kinds[env] == kind]:
            rows.append((kind, arch, len(envs), *estimate(results, arch, "mean", envs)))
    return pd.DataFrame(rows, columns=["kind", "arch", "tasks", "score", "low", "high"])


def extra_scores(results: Results) -> pd.DataFrame:
    """Test runs' other evaluations."""
    rows = [
        (arch, each.env, each.kind, each.label, each.runs[arch], sample.mean(), *mean_interval(sample, each.bounds))
        for each in beyond.evaluations(results)
        for arch, sample in each.samples.items()
    ]
    rows.sort(key=lambda r: (results.envs.index(r[1]), r[2], beyond.in_order(r[3]), r[3], results.archs.index(r[0])))
    return pd.DataFrame(rows, columns=["arch", "env", "kind", "label", "n", "mean", "low", "high"])


def pareto_front(costs: np.ndarray, means: np.ndarray) -> np.ndarray:
    """True for each point that no other matches in both cost and score while beating it in one."""
    no_worse = (costs <= costs[:, None]) & (means >= means[:, None])
    better = (costs < costs[:, None]) | (means > means[:, None])
    return np.logical_not((no_worse & better).any(axis=1))
