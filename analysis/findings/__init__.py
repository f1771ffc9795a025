"""What the tables say. `Findings` works them out once, and the other files here turn them into advice."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from analysis import tables, text
from analysis.diagnosis import WORDS
from analysis.results import ALL, Results
from analysis.stats import verdicts
from analysis.tables import trials
from analysis.tables.comparisons import difference
from analysis.tables.horizons import longest_delays
from analysis.tables.sizes import Shapes, sizes_of

_OPPOSITE = {"better": "worse", "worse": "better", "unclear": "unclear"}


class Findings:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.scores = tables.scores(results)
        self.cells: dict[tuple[str, str], Any] = {(row.arch, row.env): row for row in self.scores.itertuples()}
        self.baselines = results.baselines
        self.symptoms = {key: row.diagnosis.split() for key, row in self.cells.items() if row.n}
        self.pairs = tables.pairs(results)
        self.trials = trials.trials(results)
        self.winners = trials.winners(results, self.trials)
        self.envs = list(dict.fromkeys(self.scores.env[self.scores.n > 0]))
        self.verdicts, self.auc_verdicts = self._both_ways("verdict"), self._both_ways("auc_verdict")
        self.unit = " or ".join(sorted({results.unit(*cell) for cell in results.samples})) or "seed"
        self.alpha = verdicts.level(results.extensions)
        is_own_test = (self.pairs.env != ALL) | (len(results.shared_envs) > 1)
        self._corrected = self.pairs.p_holm[is_own_test].dropna()

    @cached_property
    def sizes(self) -> list[Shapes]:
        return sizes_of(self.results)

    @cached_property
    def horizons(self) -> pd.DataFrame:
        return longest_delays(self.results)

    def _both_ways(self, column: str) -> dict[tuple[str, str, str], Any]:
        found = {(row.arch_a, row.arch_b, row.env): getattr(row, column) for row in self.pairs.itertuples()}
        return found | {(b, a, env): _OPPOSITE[verdict] for (a, b, env), verdict in found.items()}

    def name(self, arch: str) -> str:
        """A bare `better than none` would be misread."""
        cells = [info for (name, _), info in self.results.cells.items() if name == arch]
        return f'the memoryless "{arch}"' if any(info.memoryless and not info.arch_label for info in cells) else arch

    def places(self, env: str) -> int:
        low, high = self.results.extents.get(env, (0, 1))
        return text.places_for(high - low)

    def numbers(self, table: pd.DataFrame, column: str) -> list[str]:
        """A column of returns, each with as many decimals as its environment's range calls for."""
        return [text.score(value, self.places(env)) for value, env in zip(table[column], table.env, strict=True)]

    def intervals(self, table: pd.DataFrame) -> list[str]:
        return [text.score_interval(row.low, row.high, self.places(row.env)) for row in table.itertuples()]

    def solved(self, arch: str, env: str) -> str:
        """As in `7 of 8`; empty where no top is declared."""
        cell = self.cells[arch, env]
        return "" if pd.isna(cell.solved) else f"{cell.solved} of {cell.n}"

    @property
    def open_tests(self) -> int:
        """Those among which Holm's correction still divides the level; at least 1."""
        return max(int((self._corrected > self.alpha).sum()), 1)

    def too_few(self, arch: str, other: str, env: str) -> bool:
        """Whether the two have so few units that no gap, however wide, could get a verdict in this report."""
        sizes = [len(self.results.samples[name, env]) for name in (arch, other)]
        is_open = self.verdicts.get((arch, other, env), "unclear") == "unclear"
        return is_open and (min(sizes) < 2 or verdicts.least_p(*sizes) * self.open_tests > self.alpha)

    def nothing_learned(self, env: str) -> bool:
        return all("not_learning" in symptoms for (_, where), symptoms in self.symptoms.items() if where == env)

    def doubts(self, archs: Sequence[str], envs: Sequence[str]) -> str:
        """A clause with the symptoms of these cells, to end a sentence that rests on them; empty if they have none."""
        clauses = [
            f"{self.name(arch)} {text.listing(WORDS[each] for each in symptoms)}{f' on {env}' * (len(envs) > 1)}"
            for env in envs
            for arch in archs
            if (symptoms := self.symptoms.get((arch, env)))
        ]
        shown = clauses if len(clauses) <= 4 else [*clauses[:3], f"{len(clauses) - 3} more cells have a diagnosis"]
        return f", but {'; '.join(shown)}" if shown else ""

    def floor_mark(self, env: str) -> str | None:
        """Why an environment may say nothing about memory."""
        if (floor := self.baselines[env].floor) is None:
            return None
        span = self.results.ranges[env]
        if span.declared and span.solves(self.cells[floor, env].mean):
            return "the memoryless floor solves it"
        return "nothing clearly beats the memoryless floor" if self.needs_no_memory(env) else None

    def cores(self, env: str) -> list[str]:
        """The architectures with memory that have a score there."""
        results = self.results
        return [a for a in results.archs if (a, env) in results.samples and not results.cells[a, env].memoryless]

    def needs_no_memory(self, env: str) -> bool:
        """No core beats the floor, and that is not just for want of runs or because of the correction."""
        floor, cores = self.baselines[env].floor, self.cores(env)
        if floor is None or not cores:
            return False
        return not any(self.beats(arch, floor, env) or self._may_beat(arch, floor, env) for arch in cores)

    def beats(self, arch: str, floor: str, env: str) -> bool:
        """By the pair's verdict or, if `compare` left the pair out, by the same test without a correction."""
        return (self.verdicts.get((arch, floor, env)) or self._alone(arch, floor, env)) == "better"

    def _may_beat(self, arch: str, floor: str, env: str) -> bool:
        found = difference(self.results, arch, floor, env)
        if found.gap <= self.results.margin:
            return found.units < 2
        own, floors = (self.cells[name, env].solved for name in (arch, floor))
        only_it_solves = pd.notna(own) and own > floors == 0
        return only_it_solves or self.too_few(arch, floor, env) or self._alone(arch, floor, env) == "better"

    def _alone(self, arch: str, other: str, env: str) -> str:
        found = difference(self.results, arch, other, env)
        return verdicts.verdict(verdicts.p_value([found.a], [found.b]), found.gap, self.alpha)
