"""How big: every shape that was tried, and what `sizes.csv` holds."""

import json
from collections import defaultdict

import numpy as np
import pandas as pd

from analysis.cells import LARGER, SIZE_KEYS
from analysis.results import Results
from analysis.rules import SCORED
from analysis.shapes import Shape, enough, shape_of
from analysis.tables.grids import name_without
from analysis.text import is_number, setting

COLUMNS = ["env", "arch", "key", "value", "params", "flops_per_step", "n", "mean", "enough", "confirmed"]


class Shapes:
    """One environment's shapes. Those of a cell with one shape have its test scores, and count as confirmed."""

    def __init__(self, results: Results, env: str) -> None:
        self.env, self._results = env, results
        runs = results.runs[(results.runs.env == env) & ~results.runs.superseded & results.runs.status.isin(SCORED)]
        tests = results.seeds[(results.seeds.env == env) & (results.seeds.phase == "test")]
        self.is_screened = bool((runs.phase == "screen").any())
        screened = self._gather(runs[runs.phase == ("screen" if self.is_screened else "search")])
        tested = self._gather(tests)
        for key, shape in tested.items():
            shape.costs = (screened[key].costs if key in screened else {}) | shape.costs
            if shape.cell is None and key in screened:  # the winner of a search among shapes
                screened[key].costs = shape.costs
        confirmed = {key: shape for key, shape in tested.items() if shape.cell}
        self.shapes = [shape for shape in (screened | confirmed).values() if shape.values]
        self.of_core: dict[str, list[Shape]] = defaultdict(list)
        for shape in self.shapes:
            self.of_core[shape.arch].append(shape)

        # Like is compared with like, since test runs were tuned, and the best of a screen's few runs has been lucky.
        margin = results.margin * results.ranges[env].width
        best = max((scores.mean() for (_, where), scores in results.samples.items() if where == env), default=0)
        self._enough = enough(screened.values(), margin)
        self._enough += [shape for shape in confirmed.values() if shape.mean >= best - margin]

    def _gather(self, runs: pd.DataFrame) -> dict[tuple[str, str], Shape]:
        found: dict[tuple[str, str], Shape] = {}
        for run in runs[runs.source == "trained"].to_dict("records"):
            core, info = run["arch"], self._results.cells.get((run["arch"], self.env))
            if info and info.is_ceiling:
                continue
            if info and info.larger_than:
                core = core.replace(LARGER, "")
            if info and info.arch_grid:
                core = name_without(core.partition("[")[0], info.arch_grid, *SIZE_KEYS)
            values = shape_of(json.loads(run["config"]))
            shape = found.setdefault((core, json.dumps(values)), Shape(core, values))
            if run["phase"] == "test" and info and not info.searched.keys() & set(SIZE_KEYS):
                shape.cell = run["arch"]
            score = run["score"] if np.isfinite(run["score"]) else self._results.ranges[self.env].failure
            params, machine = (None if pd.isna(run[name]) else run[name] for name in ("params", "machine"))
            shape.add(score, params, machine)
        return found

    @property
    def vary(self) -> bool:
        return self.is_screened or any(len(shapes) > 1 for shapes in self.of_core.values())

    def is_enough(self, shape: Shape) -> bool:
        """Whether its mean lies within the margin of the best of any core."""
        return shape in self._enough

    def smallest(self, core: str) -> Shape | None:
        """That is enough; a confirmed one if there is any."""
        good = [shape for shape in self.of_core[core] if self.is_enough(shape)]
        return min(good, key=lambda shape: (not shape.cell, shape.bulk), default=None)

    def by_value(self, core: str, key: str) -> list[Shape]:
        """The best shape with each value of the key, a confirmed one if there is any. The smallest value is first."""
        best: dict[str, Shape] = {}
        for shape in sorted(self.of_core[core], key=lambda each: (bool(each.cell), each.mean)):
            if key in shape.values:
                best[setting(shape.values[key])] = shape
        return sorted(best.values(), key=lambda each: each.values[key] if is_number(each.values[key]) else each.bulk[1])


def sizes_of(results: Results) -> list[Shapes]:
    """For each environment on which a screen ran, or some core was tried at several shapes."""
    return [each for env in results.envs if env in results.ranges and (each := Shapes(results, env)).vary]


def sizes(found: list[Shapes]) -> pd.DataFrame:
    rows = []
    for own in found:
        for core, key in ((core, key) for core in own.of_core for key in SIZE_KEYS):
            for shape in own.by_value(core, key):
                value = shape.values[key]
                value = json.dumps(value) if isinstance(value, list) else value
                costs = map(shape.costs.get, ("params", "flops_per_step"))
                scores = len(shape.scores), shape.mean, own.is_enough(shape), bool(shape.cell)
                rows.append((own.env, core, key, value, *costs, *scores))
    return pd.DataFrame(rows, columns=COLUMNS).astype({"params": "Int64", "flops_per_step": float})
