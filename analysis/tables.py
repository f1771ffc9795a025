"""The comparison as DataFrames: what `scores.csv`, `aggregate.csv` and `pairs.csv` hold."""

import json
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from analysis.baselines import baselines
from analysis.diagnosis import diagnose
from analysis.results import ALL, Results, with_grid_columns
from analysis.rules import BROKEN
from analysis.stats import aggregates, verdicts
from analysis.stats.intervals import binomial_interval, mean_interval

_SCORES = "arch env n failed solved mean low high diverged missing solved_low solved_high auc params seconds steps"
_SCORES += " diagnosis random ceiling flops_per_step seconds_low seconds_high shortcuts"
_PAIRS = "arch_a arch_b env p_improve low high verdict difference gap p_value p_holm"


def scores(results: Results) -> pd.DataFrame:
    """One row per cell, in raw returns. `n` counts the finished and the diverged test seeds."""
    statuses = results.tests.groupby(["arch", "env"]).status.agg(list).to_dict()
    finished = results.seeds[results.seeds.status == "done"].astype({"params": float})
    costs = {key: _costs(runs) for key, runs in finished.groupby(["arch", "env"])}
    symptoms, by_env, rows = diagnose(results), baselines(results), []
    for arch, env in [(arch, env) for env in results.envs for arch in results.archs if (arch, env) in results.cells]:
        sample, status = results.samples.get((arch, env), np.empty(0)), statuses.get((arch, env), [])
        row: dict[str, Any] = {"arch": arch, "env": env, "n": len(sample), **costs.get((arch, env), {})}
        row["diverged"] = status.count("diverged")
        row["failed"] = sum(each in BROKEN for each in status)
        row["missing"] = max(results.cells[arch, env].test_seeds, len(status)) - len(sample)
        row["diagnosis"] = " ".join(symptoms.get((arch, env), ()))
        if len(sample):
            span, own = results.ranges[env], by_env[env]
            row["random"] = own.random.mean if own.random else np.nan
            row["ceiling"] = np.nan if own.ceiling is None else own.ceiling.mean()
            row["mean"] = sample.mean()
            row["low"], row["high"] = mean_interval(sample, span[:2])
            if span.declared:  # in an observed range the best run would always count as solved
                row["solved"] = int(span.solves(sample).sum())
                row["solved_low"], row["solved_high"] = binomial_interval(row["solved"], len(sample))
        rows.append(row)
    table = pd.DataFrame(rows, columns=_SCORES.split())
    whole = {column: table[column].astype(float).round().astype("Int64") for column in ("solved", "params", "steps")}
    return with_grid_columns(table.assign(**whole), results.cells)


def _costs(runs: pd.DataFrame) -> dict[str, Any]:
    """Of one cell's finished test runs."""
    seconds = runs.seconds.dropna().to_numpy(float)
    low, high = mean_interval(seconds)
    workers = [json.loads(machine) for machine in runs.machine.dropna()]
    return {
        **runs[["auc", "params", "seconds", "steps"]].mean(),
        "seconds_low": np.maximum(low, 0),
        "seconds_high": high,
        "flops_per_step": pd.Series([worker.get("flops_per_step") for worker in workers], dtype=float).mean(),
        "shortcuts": " ".join(sorted({name for worker in workers for name in worker.get("shortcuts", ())})),
    }


def scored_archs(results: Results) -> list[str]:
    scored = {arch for arch, _ in results.samples}
    return [arch for arch in results.archs if arch in scored]


def shared_tasks(results: Results) -> tuple[list[str], dict[str, list[np.ndarray]]]:
    """The environments on which every architecture with any score has one, and each one's normalised scores there."""
    archs = scored_archs(results)
    envs = [env for env in results.envs if archs and all((arch, env) in results.samples for arch in archs)]
    envs = [env for env in envs if results.ranges[env].width > 0]
    tasks = {arch: [results.ranges[env].normalise(results.samples[arch, env]) for env in envs] for arch in archs}
    return envs, tasks if envs else {}


def aggregate(results: Results) -> pd.DataFrame:
    """Normalised scores across the shared environments, with stratified-bootstrap intervals."""
    rows = [
        (arch, metric, float(statistic(tasks)), *map(float, aggregates.bootstrap_interval(statistic, tasks)))
        for arch, tasks in shared_tasks(results)[1].items()
        for metric, statistic in aggregates.METRICS.items()
    ]
    return pd.DataFrame(rows, columns=["arch", "metric", "value", "low", "high"])


def pairs(results: Results) -> pd.DataFrame:
    """A against B on each environment and on `all`. Every test in the table shares one Holm correction.

    `difference` is A's mean less B's in raw returns, and `gap` the same as a share of the score range.
    """
    shared, tasks = shared_tasks(results)
    rows: list[dict[str, Any]] = []
    compared = compared_pairs(results)
    family = len(compared) * (len(results.envs) + 1)
    for arch_a, arch_b in compared:
        names = {"arch_a": arch_a, "arch_b": arch_b}
        for env in results.envs:
            a, b = results.samples.get((arch_a, env)), results.samples.get((arch_b, env))
            if a is not None and b is not None:
                difference = a.mean() - b.mean()
                gap = difference / (results.ranges[env].width or 1.0)
                test = {"difference": difference, "gap": gap, "p_value": verdicts.welch_p(a, b)}
                rows.append({**names, "env": env, **_improvement([a], [b]), **test})
        if len(shared) > 1:
            tasks_a, tasks_b = tasks[arch_a], tasks[arch_b]
            gap = aggregates.mean(tasks_a) - aggregates.mean(tasks_b)
            test = {"gap": gap, "p_value": verdicts.permutation_p(tasks_a, tasks_b, family)}
            rows.append({**names, "env": ALL, **_improvement(tasks_a, tasks_b), **test})
    table = pd.DataFrame(rows, columns=_PAIRS.split())
    table["p_holm"] = verdicts.holm(table.p_value.to_numpy(float))
    table["verdict"] = [verdicts.verdict(p, gap) for p, gap in zip(table.p_holm, table.gap, strict=True)]
    if len(shared) == 1:  # `all` is then that environment, and not a second chance at a verdict
        table = pd.concat([table, table[table.env == shared[0]].assign(env=ALL)], ignore_index=True)
    return table


def compared_pairs(results: Results) -> list[tuple[str, str]]:
    """A space's `compare`, or else all pairs but a grid's siblings. Pairs from different stores are all compared."""
    archs = scored_archs(results)
    family = {arch: info.arch_family for (arch, _), info in results.cells.items()}
    chosen: list[tuple[str, str]] = []
    settled = []
    for store, meta in results.meta.items():
        if meta.get("compare") is not None:
            chosen += [(a, b) for a, b in meta["compare"] if a in archs and b in archs]
            trained = results.runs[(results.runs.store == store) & (results.runs.source == "trained")]
            settled.append(set(trained.arch))
    for b, a in combinations(archs, 2):
        if family[a] != family[b] and not any({a, b} <= names for names in settled):
            chosen.append((a, b))
    distinct: dict[frozenset[str], tuple[str, str]] = {}
    for pair in chosen:
        distinct.setdefault(frozenset(pair), pair)
    return list(distinct.values())


def extra_scores(results: Results) -> pd.DataFrame:
    """Test runs' other evaluations. Diverged seeds count at the bottom of the range, except in an info metric."""
    seeds = results.seeds[["run_id", "arch", "env"]]
    extras = seeds.merge(results.evaluations[np.isfinite(results.evaluations.score)], on="run_id")
    diverged = results.seeds[results.seeds.status == "diverged"].groupby(["arch", "env"]).score.agg(list).to_dict()
    rows = []
    for (arch, env, kind, label), found in extras.groupby(["arch", "env", "kind", "label"]).score:
        is_return = kind != "info"
        sample = np.array([*found, *(diverged.get((arch, env), []) if is_return else [])])
        interval = mean_interval(sample, results.ranges[env][:2] if is_return else None)
        rows.append((arch, env, kind, label, len(sample), sample.mean(), *interval))
    rows.sort(key=lambda r: (results.envs.index(r[1]), r[2], r[3].zfill(12), results.archs.index(r[0])))
    return pd.DataFrame(rows, columns=["arch", "env", "kind", "label", "n", "mean", "low", "high"])


def pareto_front(costs: np.ndarray, means: np.ndarray) -> np.ndarray:
    """True for each point that no other matches in both cost and score while beating it in one."""
    no_worse = (costs <= costs[:, None]) & (means >= means[:, None])
    better = (costs < costs[:, None]) | (means > means[:, None])
    return np.logical_not((no_worse & better).any(axis=1))


def _improvement(tasks_a: aggregates.Tasks, tasks_b: aggregates.Tasks) -> dict[str, float]:
    low, high = aggregates.improvement_interval(tasks_a, tasks_b)
    return {"p_improve": aggregates.probability_of_improvement(tasks_a, tasks_b), "low": low, "high": high}
