"""Stores read into DataFrames."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from analysis.cells import DEFAULT_MARGIN, CellInfo, CellKey
from analysis.stats.intervals import Outcomes
from analysis.store import reading

ALL = "all"  # in a column of environments, the aggregate over them
SOLVED = 0.9  # of the way up the score range
UNLEARNT = 0.1  # of the range, above what is to be had without learning to remember


class ScoreRange(NamedTuple):
    low: float
    high: float
    declared: bool

    @property
    def width(self) -> float:
        return self.high - self.low

    def normalise(self, scores: Any) -> Any:
        return (scores - self.low) / (self.width or 1.0)

    def solves(self, scores: Any) -> Any:
        return self.normalise(scores) >= SOLVED - 1e-9


@dataclass(frozen=True, eq=False)
class Results:
    """One or more stores. `runs`, `throughput` and `launches` name their folder in a `store` column."""

    runs: pd.DataFrame = field(repr=False)
    curves: pd.DataFrame = field(repr=False)
    evaluations: pd.DataFrame = field(repr=False)
    throughput: pd.DataFrame = field(repr=False)
    launches: pd.DataFrame = field(repr=False)
    cells: dict[CellKey, CellInfo] = field(repr=False)
    meta: dict[str, dict[str, Any]] = field(repr=False)  # by store
    notes: tuple[str, ...] = ()  # what was pooled or kept apart when stores were combined
    folders: dict[str, Path] = field(default_factory=dict, repr=False)  # by store

    @cached_property
    def archs(self) -> list[str]:
        return list(dict.fromkeys(arch for (arch, _), info in self.cells.items() if not info.is_ceiling))

    @cached_property
    def envs(self) -> list[str]:
        return list(dict.fromkeys(env for _, env in self.cells))

    @cached_property
    def tests(self) -> pd.DataFrame:
        """The test runs that a comparison may use."""
        ceilings = [key for key, info in self.cells.items() if info.is_ceiling]
        is_ceiling = pd.MultiIndex.from_frame(self.runs[["arch", "env"]]).isin(ceilings)
        return self.runs[(self.runs.phase == "test") & ~self.runs.superseded & ~is_ceiling]

    @cached_property
    def ranges(self) -> dict[str, ScoreRange]:
        """Each environment's declared range, or else that of its test scores."""
        done = self.tests[(self.tests.status == "done") & np.isfinite(self.tests.score)]
        ranges = {str(env): ScoreRange(seen.min(), seen.max(), False) for env, seen in done.groupby("env").score}
        for (_, env), info in self.cells.items():
            if info.score_range:
                ranges[env] = ScoreRange(*info.score_range, True)
        return ranges

    @cached_property
    def seeds(self) -> pd.DataFrame:
        """The test runs that count. A diverged one has the bottom of the range as its score and its AUC."""
        bottom = self.tests.env.map({env: span.low for env, span in self.ranges.items()}).astype(float)
        finished = self.tests.score.where(self.tests.status == "done")
        counted = self.tests.assign(score=finished.mask(self.tests.status == "diverged", bottom))
        counted["auc"] = self.tests.auc.mask(self.tests.status == "diverged", bottom)
        return counted[np.isfinite(counted.score)].sort_values(["seed", "run_id"])

    def unit(self, arch: str, env: str) -> Literal["search", "seed"]:
        """What counts once in the cell's intervals and tests."""
        return "search" if self.cells[arch, env].repeats > 1 else "seed"

    def unit_ids(self, runs: pd.DataFrame) -> list[Any]:
        """Equal for those test runs of a cell that count as one."""
        rows = zip(runs.arch, runs.env, runs["repeat"], runs.run_id, strict=True)
        return [str(repeat) if self.unit(arch, env) == "search" else run_id for arch, env, repeat, run_id in rows]

    def by_unit(self, runs: pd.DataFrame, column: str) -> dict[CellKey, np.ndarray]:
        """The column's mean in each unit, for each cell in which these test runs have any value."""
        known = runs[np.isfinite(runs[column].astype(float))]
        means = known.assign(unit=self.unit_ids(known)).groupby(["arch", "env", "unit"], sort=False)[column].mean()
        found = {key: own.to_numpy(float) for key, own in means.groupby(level=["arch", "env"])}
        return {key: found[key] for key in self.cells if key in found}

    @cached_property
    def samples(self) -> dict[CellKey, np.ndarray]:
        """One score for each search or seed, for each cell that has any."""
        return self.by_unit(self.seeds, "score")

    @cached_property
    def aucs(self) -> dict[CellKey, np.ndarray]:
        return self.by_unit(self.seeds, "auc")

    @cached_property
    def outcomes(self) -> dict[CellKey, Outcomes]:
        """What each cell's runs can score. Only a declared range tells solved runs from those that learnt nothing."""
        chances = {
            env: info.random.mean for (_, env), info in self.cells.items() if info.random and not info.is_ceiling
        }
        floors = sorted(
            (scores.mean(), env) for (arch, env), scores in self.samples.items() if self.cells[arch, env].memoryless
        )
        best_floors = {env: mean for mean, env in floors}
        scored = pd.concat([self.runs[(self.runs.status == "done") & ~self.runs.superseded], self.seeds])
        extremes = scored.groupby(["arch", "env"]).score.agg(["min", "max"])
        found = {}
        for arch, env in self.samples:
            low, high, declared = self.ranges[env]
            chance = chances.get(env, low)
            for_free = low if self.cells[arch, env].memoryless else max(chance, best_floors.get(env, low))
            landmarks = (chance, low + (SOLVED - 1e-9) * (high - low), for_free + UNLEARNT * (high - low))
            found[arch, env] = Outcomes(low, high, *extremes.loc[arch, env], *landmarks * declared)
        return found

    @cached_property
    def margin(self) -> float:
        """`test.margin`; of several stores, the strictest."""
        return min(meta.get("test", {}).get("margin", DEFAULT_MARGIN) for meta in self.meta.values())

    @cached_property
    def scored_archs(self) -> list[str]:
        scored = {arch for arch, _ in self.samples}
        return [arch for arch in self.archs if arch in scored]

    @cached_property
    def shared_envs(self) -> list[str]:
        """Those with a range, on which every architecture with any score has one."""
        archs = self.scored_archs
        envs = [env for env in self.envs if archs and all((arch, env) in self.samples for arch in archs)]
        return [env for env in envs if self.ranges[env].width > 0]

    def normalised(self, samples: Mapping[CellKey, np.ndarray], arch: str, envs: list[str]) -> list[np.ndarray]:
        return [self.ranges[env].normalise(samples[arch, env]) for env in envs]

    @cached_property
    def ceilings(self) -> dict[CellKey, np.ndarray]:
        """The same for the cells that see the full state, which no comparison includes."""
        cells = {key: info.model_copy(update={"is_ceiling": False}) for key, info in self.cells.items()}
        samples = replace(self, cells=cells).samples
        return {key: scores for key, scores in samples.items() if self.cells[key].is_ceiling}

    def curve(self, run_id: str, x: str = "steps") -> tuple[np.ndarray, np.ndarray] | None:
        """A run's training return against `x`: the mean of its last 100 episodes, where that was recorded."""
        rows = self.curve_rows.get(run_id, [])
        at, smooth, raw = (self.curves[name].to_numpy()[rows] for name in (x, "return_last100", "return_mean"))
        returns = smooth if np.isfinite(smooth).any() else raw
        known = np.isfinite(at) & np.isfinite(returns)
        order = np.argsort(at[known], kind="stable")
        return (at[known][order].astype(float), returns[known][order]) if known.any() else None

    @cached_property
    def curve_rows(self) -> dict[Any, Any]:
        return self.curves.groupby("run_id", sort=False).indices


def with_grid_columns(frame: pd.DataFrame, cells: Mapping[CellKey, CellInfo]) -> pd.DataFrame:
    """Add a column for each gridded key. One whose name is taken, such as `steps`, becomes `grid_steps`."""
    arch_keys = {key for info in cells.values() for key in info.arch_grid}
    columns: dict[str, dict[CellKey, Any]] = {}
    for cell, info in cells.items():
        env_grid = {f"env_{key}" if key in arch_keys else key: value for key, value in info.env_grid.items()}
        for key, value in {**env_grid, **info.arch_grid}.items():
            name = f"grid_{key}" if key in frame.columns else key
            columns.setdefault(name, {})[cell] = json.dumps(value) if isinstance(value, list | dict) else value
    rows = list(zip(frame.arch, frame.env, strict=True))
    added = {name: pd.array([values.get(row) for row in rows]) for name, values in columns.items()}
    return frame.assign(**added)


def read_results(folder: Path, label: str = "", curves: bool = True) -> Results:
    """One store, under the very names that it holds. `label` is what the `store` columns call it."""
    with reading(folder) as store:
        cells, runs = store.cells(), store.table("runs")
        for (arch, env), last in runs[runs.superseded == 0].groupby(["arch", "env"])["repeat"].max().to_dict().items():
            info = cells.get((arch, env), CellInfo(arch_family=arch, env_family=env))
            cells[arch, env] = info.model_copy(update={"repeats": max(info.repeats, last + 1)})
        return Results(
            runs=runs.assign(superseded=runs.superseded.astype(bool), store=label),
            curves=store.table("curves", with_rows=curves),
            evaluations=store.table("evaluations"),
            throughput=store.table("throughput").assign(store=label),
            launches=store.table("launches").assign(store=label),
            cells=cells,
            meta={label: store.meta()},
            folders={label: folder},
        )
