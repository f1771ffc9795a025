"""Verdicts between architectures: what `pairs.csv` holds. docs/statistics.md explains the tests."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from analysis.cells import CellKey
from analysis.results import ALL, Results
from analysis.stats import aggregates, verdicts
from analysis.stats.differences import Difference
from analysis.text import settings

_COLUMNS = "arch_a arch_b env p_improve low high verdict difference gap p_value p_holm unit difference_low"
_COLUMNS += " difference_high gap_low gap_high equivalent auc_verdict auc_gap auc_p_value auc_p_holm rests_on"
_COLUMNS += " alpha shape_a shape_b"


def pairs(results: Results) -> pd.DataFrame:
    """A against B on each environment and on `all`. Scores share one Holm correction, and AUCs another.

    `difference` is A's mean less B's in raw returns, and `gap` the same as a share of the scale. A verdict needs
    `p_holm` at or below `alpha`, which falls each time the sweep is extended.
    """
    compared, shared = compared_pairs(results), results.shared_envs
    alpha = verdicts.level(results.extensions)
    rows = [{"arch_a": a, "arch_b": b, "alpha": alpha, **row} for a, b in compared for row in _rows(results, a, b)]
    table = pd.DataFrame(rows, columns=_COLUMNS.split()).astype({"equivalent": bool, "rests_on": object})
    for prefix in ("", "auc_"):
        corrected = table[f"{prefix}p_holm"] = verdicts.holm(table[f"{prefix}p_value"].to_numpy(float))
        table[f"{prefix}verdict"] = list(map(verdicts.verdict, corrected, table[f"{prefix}gap"], table.alpha))
    table["rests_on"] = table.rests_on.where(table.verdict != "unclear")
    if len(shared) == 1:  # `all` is then that environment, and not a second chance at a verdict
        table = pd.concat([table, table[table.env == shared[0]].assign(env=ALL)], ignore_index=True)
    return table


def compared_pairs(results: Results) -> list[tuple[str, str]]:
    """A space's `compare`, or else all pairs but a grid's siblings. Pairs from different stores are all compared."""
    larger = [arch for arch, env in results.samples if results.cells[arch, env].larger_than]
    archs = [arch for arch in results.archs if arch in results.scored_archs or arch in larger]
    family = {arch: info.arch_family for (arch, _), info in results.cells.items()}
    chosen: list[tuple[str, str]] = []
    settled = []
    for store, meta in results.meta.items():
        if meta.get("compare") is not None:
            chosen += [(a, b) for a, b in meta["compare"] if a in archs and b in archs]
            trained = results.runs[(results.runs.store == store) & (results.runs.source == "trained")]
            settled.append(set(trained.arch))
    for b, a in combinations(archs, 2):
        if (family[a] != family[b] or a in larger) and not any({a, b} <= names for names in settled):
            chosen.append((a, b))
    distinct: dict[frozenset[str], tuple[str, str]] = {}
    for pair in chosen:
        distinct.setdefault(frozenset(pair), pair)
    return list(distinct.values())


def difference(results: Results, arch_a: str, arch_b: str, env: str) -> Difference:
    a, b = results.samples[arch_a, env], results.samples[arch_b, env]
    return Difference(a, b, results.bounds.get(env), results.ranges[env].width or 1.0)


def _rows(results: Results, a: str, b: str) -> Iterator[dict[str, Any]]:
    on_env = {
        env: _on_env(results, a, b, env)
        for env in results.envs
        if (a, env) in results.samples and (b, env) in results.samples and env not in results.rungs
    }
    yield from on_env.values()
    if len(results.shared_envs) > 1 and {a, b} <= set(results.scored_archs):
        yield _overall(results, a, b, pd.DataFrame([on_env[env] for env in results.shared_envs]))


def _on_env(results: Results, a: str, b: str, env: str) -> dict[str, Any]:
    found = difference(results, a, b, env)
    low, high = found.interval
    row = {
        "env": env,
        "shape_a": settings(results.cells[a, env].shape),
        "shape_b": settings(results.cells[b, env].shape),
        "unit": "search" if results.unit(a, env) == results.unit(b, env) == "search" else "seed",
        **_improvement([found.a], [found.b]),
        "p_value": verdicts.p_value([found.a], [found.b]),
        "difference": found.value,
        "difference_low": low,
        "difference_high": high,
        "gap": found.gap,
        "gap_low": low / found.width,
        "gap_high": high / found.width,
        "equivalent": found.is_within(results.margin),
    }
    if (a, env) in results.aucs and (b, env) in results.aucs:
        auc_a, auc_b = results.aucs[a, env], results.aucs[b, env]
        row["auc_gap"] = (auc_a.mean() - auc_b.mean()) / found.width
        row["auc_p_value"] = verdicts.p_value([auc_a], [auc_b])
    return row


def _overall(results: Results, a: str, b: str, on_envs: pd.DataFrame) -> dict[str, Any]:
    def test(samples: Mapping[CellKey, np.ndarray], envs: list[str]) -> tuple[float, float]:
        tasks_a, tasks_b = (results.normalised(samples, arch, envs) for arch in (a, b))
        gap = float(aggregates.mean(tasks_a) - aggregates.mean(tasks_b))
        return verdicts.p_value(tasks_a, tasks_b), gap

    envs, alpha = results.shared_envs, verdicts.level(results.extensions)
    p_value, gap = test(results.samples, envs)
    largest = on_envs.env[(np.sign(gap) * on_envs.gap).idxmax()]
    without_it = verdicts.verdict(*test(results.samples, [env for env in envs if env != largest]), alpha)
    row = {
        "env": ALL,
        "unit": "search" if (on_envs.unit == "search").all() else "seed",
        **_improvement(*(results.normalised(results.samples, arch, envs) for arch in (a, b))),
        "p_value": p_value,
        "gap": gap,
        "gap_low": gap - np.linalg.norm(on_envs.gap - on_envs.gap_low) / len(envs),
        "gap_high": gap + np.linalg.norm(on_envs.gap_high - on_envs.gap) / len(envs),
        "equivalent": on_envs.equivalent.all(),  # gaps that only cancel each other are no equivalence
        "rests_on": None if without_it == verdicts.verdict(p_value, gap, alpha) else largest,
    }
    if all((arch, env) in results.aucs for arch in (a, b) for env in envs):
        row["auc_p_value"], row["auc_gap"] = test(results.aucs, envs)
    return row


def _improvement(tasks_a: aggregates.Tasks, tasks_b: aggregates.Tasks) -> dict[str, float]:
    low, high = aggregates.improvement_interval(tasks_a, tasks_b)
    return {"p_improve": aggregates.probability_of_improvement(tasks_a, tasks_b), "low": low, "high": high}
