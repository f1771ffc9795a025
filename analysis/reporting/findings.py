"""What several sections of a report need, worked out once."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import pandas as pd
from matplotlib.figure import Figure

from analysis import tables, text, trials
from analysis.baselines import baselines
from analysis.grids import Lines
from analysis.plots import settings
from analysis.remedies import WORDS
from analysis.reporting.page import Plot
from analysis.results import Results
from analysis.stats import verdicts

T = TypeVar("T")


class Findings:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.scores = tables.scores(results)
        self.cells: dict[tuple[str, str], Any] = {(row.arch, row.env): row for row in self.scores.itertuples()}
        self.baselines = baselines(results)
        self.symptoms = {key: row.diagnosis.split() for key, row in self.cells.items() if row.n}
        self.pairs = tables.pairs(results)
        self.trials = trials.trials(results)
        self.winners = trials.winners(results, self.trials)
        self.envs = list(dict.fromkeys(self.scores.env[self.scores.n > 0]))
        self.verdicts = {(row.arch_a, row.arch_b, row.env): row.verdict for row in self.pairs.itertuples()}
        opposite = {"better": "worse", "worse": "better", "unclear": "unclear"}
        self.verdicts |= {(b, a, env): opposite[verdict] for (a, b, env), verdict in self.verdicts.items()}

    def places(self, env: str) -> int:
        span = self.results.ranges.get(env)
        return text.places_for(span.width if span else 1)

    def numbers(self, table: pd.DataFrame, column: str) -> list[str]:
        """A column of returns, each with as many decimals as its environment's range calls for."""
        return [text.score(value, self.places(env)) for value, env in zip(table[column], table.env, strict=True)]

    def intervals(self, table: pd.DataFrame) -> list[str]:
        return [text.score_interval(row.low, row.high, self.places(row.env)) for row in table.itertuples()]

    def nothing_learned(self, env: str) -> bool:
        return all("not_learning" in symptoms for (_, where), symptoms in self.symptoms.items() if where == env)

    def doubts(self, archs: Sequence[str], envs: Sequence[str]) -> str:
        """A clause with the symptoms of these cells, to end a sentence that rests on them; empty if they have none."""
        clauses = [
            f"{arch} {text.listing(WORDS[each] for each in symptoms)}{f' on {env}' * (len(envs) > 1)}"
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
        archs = [arch for arch in self.results.archs if (arch, env) in self.results.samples]
        floors = [arch for arch in archs if self.results.cells[arch, env].memoryless]
        span = self.results.ranges[env]
        if span.declared and span.solves(self.cells[floor, env].mean):
            return "the memoryless floor solves it"
        others = [arch for arch in archs if arch not in floors and min(self.cells[a, env].n for a in (arch, floor)) > 1]
        if others and not any(self.beats(arch, floor, env) for arch in others):
            return "nothing clearly beats the memoryless floor"
        return None

    def beats(self, arch: str, floor: str, env: str) -> bool:
        """By the pair's verdict or, if `compare` left the pair out, by the same test without a correction."""
        a, b = self.results.samples[arch, env], self.results.samples[floor, env]
        alone = verdicts.verdict(verdicts.welch_p(a, b), (a.mean() - b.mean()) / (self.results.ranges[env].width or 1))
        return self.verdicts.get((arch, floor, env), alone) == "better"


def paged(
    name: str, caption: str, panels: Sequence[T], draw: Callable[[Sequence[T]], Figure], most: int = 12
) -> Iterator[Plot]:
    """As many figures as it takes for each to fit on a sheet of paper; none without panels."""
    for start in range(0, len(panels), most):
        yield Plot(name, caption, draw(panels[start : start + most]))


def grid_plots(results: Results, name: str, by_key: dict[str, Lines]) -> Iterator[Plot]:
    for key, panels in by_key.items():
        caption = f"Test return against {key}: mean and 95% interval over seeds. A dotted line marks solved."
        draw = partial(settings.grid_lines, results, key)
        yield from paged(f"{name}_{key}", caption, list(panels.items()), draw)
