"""Test runs' scores beyond what they trained on, and verdicts at each point of `test_args`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from analysis import text
from analysis.results import Results
from analysis.stats import verdicts
from analysis.stats.differences import Difference
from analysis.stats.intervals import Bounds
from analysis.tables.comparisons import compared_pairs

_COLUMNS = "env label arch_a arch_b unit difference difference_low difference_high gap p_value p_holm alpha verdict"


class Evaluated(NamedTuple):
    """One further evaluation on one environment."""

    env: str
    kind: str
    label: str
    samples: dict[str, np.ndarray]  # by architecture, a score for each search or seed
    runs: dict[str, int]
    bounds: Bounds | None


def evaluations(results: Results, only: str | None = None) -> Iterator[Evaluated]:
    """A run that diverged, in training or there, scores as in the test or, if that is lower, the lowest seen there.

    An info metric leaves such runs out. `only` is a kind.
    """
    seeds = results.whole.seeds[["run_id", "arch", "env", "repeat", "status"]]
    diverged = seeds[seeds.status == "diverged"]
    scores = results.evaluations[results.evaluations.kind == only] if only else results.evaluations
    for names, runs in seeds.merge(scores, on="run_id").groupby(["env", "kind", "label"]):
        env, kind, label = map(str, names)
        runs, bounds = runs.assign(score=runs.score.where(np.isfinite(runs.score))), None
        if kind == "info":
            runs = runs.dropna(subset="score")
        else:
            runs = pd.concat([runs, diverged.merge(runs[["arch", "env"]].drop_duplicates())])
            runs = runs.fillna({"score": np.fmin(results.ranges[env].failure, runs.score.min())})
            # Changed arguments may give returns that the declared range does not hold.
            bounds = results.bounds.get(env) if runs.score.between(*results.extents[env]).all() else None
        runs = runs[[(arch, env) in results.cells for arch in runs.arch]] if len(runs) else runs
        if samples := {arch: sample for (arch, _), sample in results.by_unit(runs, "score").items()}:
            yield Evaluated(env, kind, label, samples, runs.groupby("arch").size().to_dict(), bounds)  # type: ignore[arg-type]


def arguments(label: str) -> dict[str, Any]:
    """`delay=8,mode=hard` as a mapping. A value is a number or text."""
    found: dict[str, Any] = {}
    for key, _, value in (part.partition("=") for part in re.split(r",(?=[^\s,=]+=)", label)):
        found[key] = value
        with suppress(ValueError):
            found[key] = parsed if text.is_number(parsed := json.loads(value)) else value
    return found


def in_order(label: str) -> list[tuple[bool, Any]]:
    """A key for sorting labels, by which 8 comes before 16."""
    values = arguments(label if "=" in label else f"={label}").values()
    return [(isinstance(value, str), value) for value in values]


def with_test_columns(table: pd.DataFrame) -> pd.DataFrame:
    """A column `test_KEY` for each key of `test_args` in its labels."""
    kinds = table.get("kind", ["test_args"] * len(table))
    rows = [arguments(label) if kind == "test_args" else {} for kind, label in zip(kinds, table.label, strict=True)]
    keys = dict.fromkeys(key for row in rows for key in row)
    return table.assign(**{f"test_{key}": pd.array([row.get(key) for row in rows]) for key in keys})


def trained_args(results: Results, env: str) -> dict[str, Any]:
    """The arguments of its training, as far as they are known, in the form that `arguments` gives."""
    known: dict[str, Any] = {}
    for config in results.tests.config[results.tests.env == env][:1]:
        known |= json.loads(config).get("env", {}).get("args", {})
    for (_, where), info in results.cells.items():
        known |= info.trained_args if where == env and not info.is_ceiling else {}
    return {key: value if text.is_number(value) else str(value) for key, value in known.items()}


def pairs(results: Results) -> pd.DataFrame:
    """A against B at each point of `test_args` but that of training. These tests have their own Holm correction."""
    compared, rows = compared_pairs(results), []
    for each in _of_test_args(results):
        if arguments(each.label).items() <= trained_args(results, each.env).items():
            continue
        for a, b in (pair for pair in compared if set(pair) <= each.samples.keys()):
            found = Difference(each.samples[a], each.samples[b], each.bounds, results.ranges[each.env].width or 1.0)
            unit = "search" if results.unit(a, each.env) == results.unit(b, each.env) == "search" else "seed"
            p_value = verdicts.p_value([found.a], [found.b])
            rows.append((each.env, each.label, a, b, unit, found.value, *found.interval, found.gap, p_value))
    table = pd.DataFrame(rows, columns=_COLUMNS.split()[:-3])
    table["p_holm"], table["alpha"] = verdicts.holm(table.p_value.to_numpy(float)), verdicts.level(results.extensions)
    table["verdict"] = list(map(verdicts.verdict, table.p_holm, table.gap, table.alpha))
    return with_test_columns(table)


class Stretch(NamedTuple):
    """The evaluations on one environment that differ in one key alone."""

    env: str
    points: list[tuple[Any, Evaluated]]
    trained_at: Any  # the key's value in training, or None if that is not known
    as_trained: bool  # no other key is changed, so the test score is a point of it too


def stretches(results: Results) -> dict[str, dict[str, Stretch]]:
    """Key -> title -> stretch, for each key that has a grid, or else for an environment's first."""
    found: dict[str, dict[str, Stretch]] = {}
    evaluated = [(arguments(each.label), each) for each in _of_test_args(results)]
    for changes, each in evaluated:
        others = [other for other, where in evaluated if where.env == each.env and other.keys() == changes.keys()]
        varied = [key for key in changes if any(other[key] != changes[key] for other in others)]
        trained = trained_args(results, each.env)
        for key in varied or list(changes)[:1]:
            held = {name: value for name, value in changes.items() if name != key and value != trained.get(name)}
            title = ", ".join(filter(None, [each.env, text.settings(held)]))
            stretch = found.setdefault(key, {}).setdefault(title, Stretch(each.env, [], trained.get(key), not held))
            stretch.points.append((changes[key], each))
    return found


def _of_test_args(results: Results) -> list[Evaluated]:
    found = evaluations(results, "test_args")
    return sorted(found, key=lambda each: (results.envs.index(each.env), in_order(each.label)))
