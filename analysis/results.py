"""`Results`: the tables of one or more stores, and what counts in a comparison of them."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from analysis.cells import DEFAULT_MARGIN, CellInfo, CellKey, RandomScore, SearchKey
from analysis.rules import UNFINISHED, RunResult, SearchResults, metric_value
from analysis.scale import ScoreRange, scale_of
from analysis.stats.intervals import Bounds

ALL = "all"  # in a column of environments, the aggregate over them
_EXTENSION = re.compile(r"were added later: (\S+) went from (\d+)")  # as a sweep notes it in its launch


class CellWithoutTop(CellInfo):
    """Its environment's returns are bounded, but the best mean that a policy can reach is not known."""

    bounds: Bounds


@dataclass(frozen=True)
class Baselines:
    """An environment's scores lie between a random policy, the memoryless floor and the full-state ceiling."""

    random: RandomScore | None
    floor: str | None  # the best architecture without memory
    ceiling: np.ndarray | None  # a score for each search or seed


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

    @property
    def whole(self) -> "Results":
        """Itself, unless it was picked from a larger one for a figure."""
        return self

    def parts(self) -> dict[str, Any]:
        """The arguments that make it again."""
        return {each.name: getattr(self, each.name) for each in fields(Results)}

    @cached_property
    def archs(self) -> list[str]:
        return list(dict.fromkeys(arch for (arch, _), info in self.cells.items() if not info.is_ceiling))

    @cached_property
    def envs(self) -> list[str]:
        return list(dict.fromkeys(env for _, env in self.cells))

    @cached_property
    def tests(self) -> pd.DataFrame:
        """The test runs that a comparison may use."""
        return self._contenders(self.runs[(self.runs.phase == "test") & ~self.runs.superseded])

    def _contenders(self, runs: pd.DataFrame) -> pd.DataFrame:
        ceilings = [key for key, info in self.cells.items() if info.is_ceiling]
        return runs[~pd.MultiIndex.from_frame(runs[["arch", "env"]]).isin(ceilings)]

    @property
    def _in_searches(self) -> pd.DataFrame:
        """A screen's runs are not among them, and so enter no score and no verdict."""
        return self.runs[~self.runs.superseded & (self.runs.phase != "screen")]

    @cached_property
    def searches(self) -> dict[SearchKey, SearchResults]:
        """Each search's stored runs, judged by the same rules as in the sweep that made them."""
        runs = self._in_searches
        searched_in = {(run.arch, run.env): run.store for run in runs[runs.phase == "search"].itertuples()}
        searches = {}
        for (arch, env), info in self.cells.items():
            store = searched_in.get((arch, env), next(iter(self.meta)))
            search = self.meta[store].get("search") or {}
            for repeat in range(info.repeats):
                searches[arch, env, repeat] = SearchResults(
                    info, repeat, search.get("seeds", 1), search.get("metric", "score")
                )

        info_scores: dict[str, dict[str, float | None]] = defaultdict(dict)
        for row in self.evaluations[self.evaluations.kind == "info"].itertuples():
            info_scores[row.run_id][row.label] = _or_none(row.score)
        for run in runs.itertuples():
            own = searches[run.arch, run.env, run.repeat]
            if run.phase == "search":
                own.draws.setdefault(run.trial, json.loads(run.draw))
            if run.status not in UNFINISHED:
                value = metric_value(own.metric, _or_none(run.score), _or_none(run.auc), info_scores[run.run_id])
                own.add(run.phase, run.trial, run.seed, RunResult(run.status, value, _or_none(run.auc)))
        return searches

    @cached_property
    def _ended(self) -> pd.DataFrame:
        """Finished and diverged test runs, and one diverged run for each search in which every trial diverged."""
        runs, search = self._in_searches, ["arch", "env", "repeat"]
        diverged, is_test = runs.status == "diverged", runs.phase == "test"
        tests = runs[is_test & (diverged | ((runs.status == "done") & np.isfinite(runs.score)))]
        suspects = runs[diverged & ~is_test].drop_duplicates(search)
        lost = suspects.loc[[self.searches[key].has_diverged for key in suspects[search].itertuples(index=False)]]
        ended = pd.concat([tests, lost])
        return ended.assign(**{name: ended[name].where(ended.status == "done") for name in ("score", "auc")})

    @cached_property
    def ranges(self) -> dict[str, ScoreRange]:
        """The scale of each environment that has a score."""
        found = {}
        for env, runs in self._ended.assign(unit=self.unit_ids(self._ended)).groupby("env"):
            cells = {arch: info for (arch, where), info in self.cells.items() if where == env}
            if scale := scale_of(cells, runs, self.episodes):
                found[str(env)] = scale
        return found

    @cached_property
    def counted(self) -> pd.DataFrame:
        """The runs with a score, the ceilings' too. A diverged one does no better than chance, or any other run."""
        runs = self._ended
        failure = runs.env.map({env: span.failure for env, span in self.ranges.items()}).astype(float)
        least_auc = np.fmin(failure, runs.groupby("env").auc.transform("min"))
        runs = runs.assign(score=runs.score.fillna(failure), auc=runs.auc.where(runs.status == "done", least_auc))
        return runs[np.isfinite(runs.score)].sort_values(["seed", "run_id"])

    @cached_property
    def seeds(self) -> pd.DataFrame:
        """Those of them that a comparison uses."""
        return self._contenders(self.counted)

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
    def bounds(self) -> dict[str, Bounds]:
        """The score range of each environment that declares one."""
        return {
            env: ends
            for (_, env), info in reversed(self.cells.items())
            if (ends := info.bounds if isinstance(info, CellWithoutTop) else info.score_range)
        }

    @cached_property
    def extents(self) -> dict[str, Bounds]:
        """Each scored environment's bounds or else the ends of its scale, moved out to hold every score."""
        found = {env: self.bounds.get(env, (span.low, span.high)) for env, span in self.ranges.items()}
        for (_, env), scores in self.samples.items():
            found[env] = (min(found[env][0], scores.min()), max(found[env][1], scores.max()))
        return found

    @cached_property
    def extensions(self) -> int:
        """How often searches or test seeds were added after scores were known.

        Going on from a single search is not counted, since that search made no verdict on architectures.
        """
        searched, count = set(self.runs.store[self.runs.phase == "search"]), 0
        for launch in self.launches.itertuples():
            raised = _EXTENSION.findall(str(launch.notes))
            count += bool(raised) and not (launch.store in searched and ("search.repeats", "1") in raised)
        return count

    @cached_property
    def searched_once(self) -> set[CellKey]:
        """The scored cells whose test runs are all of the one configuration that a single search chose."""
        return {cell for cell in self.samples if self.cells[cell].searched and self.unit(*cell) == "seed"}

    @cached_property
    def margin(self) -> float:
        """`test.margin`; of several stores, the strictest."""
        return min(meta.get("test", {}).get("margin", DEFAULT_MARGIN) for meta in self.meta.values())

    @cached_property
    def episodes(self) -> int:
        """`test.episodes`; of several stores, the fewest."""
        return min(meta.get("test", {}).get("episodes", 100) for meta in self.meta.values())

    @cached_property
    def scored_archs(self) -> list[str]:
        """Those that enter aggregates."""
        scored = {cell[0] for cell in self.samples if not self.cells[cell].larger_than}
        return [arch for arch in self.archs if arch in scored]

    @cached_property
    def shared_envs(self) -> list[str]:
        """Those that enter aggregates: every architecture with any score has one there, and the scale has a width."""
        archs = self.scored_archs
        envs = [env for env in self.envs if archs and all((arch, env) in self.samples for arch in archs)]
        return [env for env in envs if not self.ranges[env].is_narrow and env not in self.rungs]

    @cached_property
    def rungs(self) -> set[str]:
        """The environments of a `horizon`. Scores decided who ran on them, so they enter no verdict or aggregate."""
        return {env for (_, env), info in self.cells.items() if info.rung is not None}

    def normalised(self, samples: Mapping[CellKey, np.ndarray], arch: str, envs: list[str]) -> list[np.ndarray]:
        return [self.ranges[env].normalise(samples[arch, env]) for env in envs]

    @cached_property
    def ceilings(self) -> dict[CellKey, np.ndarray]:
        """The same for the cells that see the full state, which no comparison includes."""
        samples = self.by_unit(self.counted, "score")
        return {key: scores for key, scores in samples.items() if self.cells[key].is_ceiling}

    @cached_property
    def baselines(self) -> dict[str, Baselines]:
        """For each environment that has a score."""
        randoms = {env: info.random for (_, env), info in self.cells.items() if info.random and not info.is_ceiling}
        ceilings = {env: scores for (_, env), scores in self.ceilings.items()}
        floors = [key for key in self.samples if self.cells[key].memoryless]
        best_floors = {env: arch for arch, env in sorted(floors, key=lambda key: self.samples[key].mean())}
        envs = dict.fromkeys(env for _, env in self.samples)
        return {env: Baselines(randoms.get(env), best_floors.get(env), ceilings.get(env)) for env in envs}

    def seeds_of(self, arch: str, env: str) -> pd.DataFrame:
        return self.seeds[(self.seeds.arch == arch) & (self.seeds.env == env)]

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


def _or_none(number: float) -> float | None:
    """pandas reads an empty value as NaN."""
    return None if np.isnan(number) else number
