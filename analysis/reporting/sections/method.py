"""How the numbers were made, and every caution about them."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pandas as pd

from analysis import text
from analysis.diagnosis import blind_cores
from analysis.findings import Findings
from analysis.reporting.page import Block, Bullets, Paragraph
from analysis.stats.intervals import identical, splits
from analysis.stats.verdicts import ALPHA

ENOUGH = {"seed": 5, "search": 4}
PARAMS_APART = 2.0
BUDGETS_APART = 1.1  # a run trains on whole rollouts, so equal budgets can end a little apart


def blocks(findings: Findings) -> Iterator[Block]:
    results = findings.results
    if findings.envs:
        yield Paragraph(
            f"Intervals and tests count each {findings.unit} once. Where a score range is declared, a mean has "
            "Gaffke's interval (Learned-Miller and Thomas, 2019), which allows for any outcome in that range, and the "
            "interval of a difference combines those of the two means in quadrature. Without a range, a mean has "
            "Student's interval and a difference has Welch's. Those are too narrow if a rare outcome, such as a "
            "failed run, did not occur in these runs."
        )
    if findings.pairs.p_value.notna().any():
        yield Paragraph(
            "A verdict must pass both Welch's test and a permutation test, and needs a gap above 1% of the scale. "
            f"Scores share one Holm correction at {100 * findings.alpha:.2g}%, and AUCs another. The level is below "
            f"{text.percent(ALPHA)} so that the total rate of false verdicts stays within that if runs are added and "
            "tested again. A test asks whether the observed runs could come from one distribution, while an interval "
            "also allows for outcomes that were not observed, so it may include 0 even where there is a verdict. Two "
            "architectures are equivalent if the interval of their difference lies within "
            f"{text.percent(results.margin)} of the scale. Where the data cannot tell two apart, they may still differ."
        )
    yield Bullets(list(cautions(findings)), caution=True)


def cautions(findings: Findings) -> Iterator[str]:
    """What a reader must know before quoting the answer."""
    yield from _seeds(findings)
    yield from _fairness(findings)
    results = findings.results
    for env in findings.envs:
        if blind := list(blind_cores(results, env)):
            yield f"On {env}: {' '.join(blind)}"
    if observed := [env for env in findings.envs if not results.ranges[env].declared]:
        yield (
            f"No score range gives the best that can be had on {text.listing(observed)}. The top of the scale is then "
            "the best cell, which moves when runs are added, and no seed is called solved. Without any range, a "
            "mean's interval is too narrow if runs sometimes fail: give score_range, or --score-range to an import."
        )
    if narrow := [env for env in findings.envs if results.ranges[env].is_narrow]:
        yield (
            f"The known low and high scores lie too close together to make a scale on {text.listing(narrow)}, so no "
            "aggregate counts them."
            + " Give a score range: score_range in a space, or --score-range to memsweep import."
            * any(not results.ranges[env].declared for env in narrow)
        )
    if (results.tests.source == "imported").any():
        yield "An imported run is scored by the end of its log, not by our evaluation on fresh episodes."
    yield from dict.fromkeys(note for notes in results.launches.notes for note in json.loads(notes))
    yield from results.notes
    yield from dict.fromkeys(note for meta in results.meta.values() for note in meta.get("notes", ()))


def _cells(table: pd.DataFrame) -> str:
    return text.listing((f"{row.arch} on {row.env}" for row in table.itertuples()), most=3)


def _seeds(findings: Findings) -> Iterator[str]:
    results, scores = findings.results, findings.scores
    if len(empty := scores[scores.n == 0]):
        yield f"No result for {_cells(empty)}."
    if len(lacking := scores[(scores.n > 0) & (scores.missing > 0)]):
        yield f"{text.counted(lacking.missing.sum(), 'test seed')} missing, and left out: {_cells(lacking)}."
    if len(diverged := scores[scores.diverged > 0]):
        count = text.counted(diverged.diverged.sum(), "test seed")
        yield f"{count} diverged, and counted at the low end of the scale or below it: {_cells(diverged)}."
    if len(lost := results.seeds[results.seeds.phase == "search"]):
        count, where = text.counted(len(lost), "search"), _cells(lost.drop_duplicates(["arch", "env"]))
        yield f"Every trial diverged in {count}, each of which counts as one diverged seed: {where}."
    cells = list(zip(scores.arch, scores.env, strict=True))
    scores = scores.assign(
        unit=[results.unit(*cell) for cell in cells], units=[len(results.samples.get(cell, ())) for cell in cells]
    )
    for unit, own in scores.groupby("unit"):
        if len(single := own[own.units == 1]):
            yield f"One {unit} gives no interval and no verdict: {_cells(single)}."
        if len(few := own[own.units.between(2, (enough := ENOUGH[str(unit)]) - 1)]):
            yield f"Fewer than {text.counted(enough, str(unit))}, so intervals and verdicts are fragile: {_cells(few)}."
    several = scores[scores.units > 1]
    samples = [results.ranges[row.env].normalise(results.samples[row.arch, row.env]) for row in several.itertuples()]
    if len(split := several.loc[[splits(sample) for sample in samples]]):
        yield f"Scores split into a high and a low group: {_cells(split)}. Few runs score near the mean."
    unbroken = several[(several.solved == several.n).fillna(False) & (several.solved_low < 0.8)]
    if len(unbroken):
        yield (
            f"Every seed solved its task for {_cells(unbroken)}. With so few runs, up to "
            f"{1 - unbroken.solved_low.min():.0%} of further ones could still fail, which the interval allows for."
        )
    if len(same := several.loc[[identical(sample) for sample in samples]]):
        yield (
            f"Every seed scored the same: {_cells(same)}. That is not certainty: the interval allows for other "
            "outcomes in the score range, and without a range there is no interval."
        )


def _fairness(findings: Findings) -> Iterator[str]:
    results = findings.results
    apart = []
    for pair in findings.pairs.itertuples():
        cells = [(arch, pair.env) for arch in (pair.arch_a, pair.arch_b)]
        if all(cell in results.samples and pd.notna(findings.cells[cell].params) for cell in cells):
            small, large = sorted((findings.cells[cell] for cell in cells), key=lambda row: row.params)
            if large.params > PARAMS_APART * small.params > 0:
                with_floor = any(results.cells[cell].memoryless for cell in cells)
                apart.append((with_floor, -large.params / small.params, large.arch, small.arch, pair.env))
    if apart:
        named = [f"{a} has {text.ratio(-ratio)} those of {b} on {env}" for _, ratio, a, b, env in sorted(set(apart))]
        yield f"Parameter counts are more than 2{text.TIMES} apart: {text.listing(named, most=3)}."
    if named := list(_at_edges(findings)):
        yield (
            f"Winners at the edge of a searched range, where a wider one might score higher: "
            f"{text.listing(named, most=3)}."
        )
    finished = results.seeds[results.seeds.status == "done"].groupby("env").steps.agg(["min", "max"])
    uneven = [f"{env} ({low:,} to {high:,})" for env, low, high in finished.itertuples() if high > BUDGETS_APART * low]
    if uneven:
        yield f"Test runs trained for different numbers of steps on {text.listing(uneven)}."
    if not findings.winners.empty:
        searched = findings.winners
        budgets = searched.assign(trials=[results.cells[row.arch, row.env].trials for row in searched.itertuples()])
        if unequal := [str(env) for env, trials in budgets.groupby("env").trials if trials.nunique() > 1]:
            yield f"Architectures were searched with different numbers of trials on {text.listing(unequal)}."


def _at_edges(findings: Findings) -> Iterator[str]:
    """The cells in which at least half of the winners lie at the same edge, those with memory first."""
    cells = findings.results.cells
    by_cell: dict[Any, Any] = findings.winners.groupby(["arch", "env"], sort=False).edges.agg(list).to_dict()
    for (arch, env), winners in sorted(by_cell.items(), key=lambda item: cells[item[0]].memoryless):
        counts = Counter(edge for edges in winners for edge in edges.items())
        if keys := dict.fromkeys(key for (key, _), count in counts.items() if 2 * count >= len(winners)):
            yield f"{arch} on {env} ({', '.join(keys)})"
