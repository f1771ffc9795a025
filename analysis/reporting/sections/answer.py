"""What to use, how sure that is, what it costs and what to run next."""

from collections.abc import Iterator

import pandas as pd

from analysis import text
from analysis.findings import Findings, answer, horizons
from analysis.findings.recommendation import Recommendation, as_table, recommendations
from analysis.reporting.page import Block, Bullets, Command, Paragraph, Table
from analysis.tables import speed


def blocks(findings: Findings) -> Iterator[Block]:
    results = findings.results
    yield Bullets(list(answer.warnings(findings)), caution=True)
    found = recommendations(findings)
    if results.rungs:
        yield from map(Paragraph, horizons.advice(findings))
    if found or (results.cells and not results.rungs):
        yield _recommendations(findings, found)
    if found:
        yield from map(Paragraph, filter(None, [answer.overall(findings)]))
        for step in answer.next_steps(findings, found):
            yield Command(f"Next: {step.why}", step.command) if step.command else Paragraph(step.why)
    elif not results.samples and (results.cells or results.throughput.empty):
        yield Paragraph("No test run has a score yet, so there is nothing to compare.")
    yield Bullets(list(_speeds(findings)))


def _recommendations(findings: Findings, found: list[Recommendation]) -> Table:
    shown = {
        "Environment": [each.env for each in found],
        "Use": [answer.choice(findings, each) for each in found],
        "Score": [answer.score(findings, each) for each in found],
        "How sure": [each.reason for each in found],
        "Cost": [each.cost for each in found],
    }
    caption = f"The cheapest architecture that is as good as the best. {answer.basis(findings)}".strip()
    return Table("recommendation", caption, as_table(found), pd.DataFrame(shown), paper=("Environment", "Use", "Score"))


def _speeds(findings: Findings) -> Iterator[str]:
    measured = speed.points(findings.results)
    for (setup, env), points in speed.ours(measured).groupby(["setup", "env"], sort=False):
        fastest = points.sort_values("steps_per_second", ascending=False).drop_duplicates("arch")
        rates = [f"{point.steps_per_second:,.0f} for {point.arch}" for point in fastest.itertuples()]
        yield f"Highest training steps per second on {env} with {setup}: {text.listing(rates, most=6)}."
    closest = speed.against_peers(measured).drop_duplicates(["env", "arch", "setup", "grid"])
    for engine, points in closest.groupby("engine", sort=False):
        ratios = " to ".join(dict.fromkeys(map(text.ratio, (points.ratio.min(), points.ratio.max()))))
        yield f"The {engine} engine trains at {ratios} the speed of the fastest peer measured on the same workload."
