"""Test scores on each environment, and the verdicts between architectures."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from analysis import tables, text
from analysis.findings import Findings
from analysis.findings.answer import need_for_memory
from analysis.plots import per_task
from analysis.reporting.page import Block, Bullets, Table, paged
from analysis.reporting.paper import PaperTable
from analysis.results import ALL
from analysis.tables.beyond import with_test_columns

_EXTRAS = {
    "info": "info metric",
    "test_args": "return with changed arguments",
    "memory_length": "return with attention window",
}


def blocks(findings: Findings) -> Iterator[Block]:
    if not findings.results.cells:
        return
    caption = (
        "Test return: the mean with its 95% interval, and below it each seed as a dot and the median as a tick. "
        "Within a declared range, the interval allows for outcomes too rare to have been seen. "
        "A cross is a diverged seed. Where the top is declared, a dotted line marks solved, 90% of the way from chance."
    )
    most = 12 if len(findings.results.archs) <= 7 else 9
    yield from paged("scores", caption, findings.envs, partial(per_task.scores, findings.results), most)
    marks = {env: mark for env in findings.envs if (mark := findings.floor_mark(env))}
    yield _scores(findings, marks)
    yield Bullets(
        [f"{env}{' *' * (env in marks)}: {need}" for env in findings.envs if (need := need_for_memory(findings, env))]
    )
    yield _pairs(findings)
    yield _scales(findings)
    yield from _extras(findings)


def _scores(findings: Findings, marks: dict[str, str]) -> Table:
    table = findings.scores
    shown = {
        "Environment": [f"{env} *" if env in marks else env for env in table.env],
        "Architecture": table.arch,
        "Searches": table.searches,
        "n": table.n,
        "Median": findings.numbers(table, "median"),
        "Solved": [findings.solved(row.arch, row.env) or text.ABSENT for row in findings.cells.values()],
        "Mean": findings.numbers(table, "mean"),
        "95% interval": findings.intervals(table),
        "Failures": [_failures(row) for row in table.itertuples()],
        "AUC": findings.numbers(table, "auc"),
        "Steps to solve": [text.number(steps, 0) for steps in table.steps_to_solve],
        "Diagnosis": table.diagnosis,
    }
    caption = (
        "Test scores over n seeds. The interval is the mean's, and Solved counts seeds. AUC is the mean "
        "training return. Steps to solve is a median, shown if most seeds solve the task in training."
    )
    latex = str(PaperTable(findings)) if findings.envs else ""
    return Table("scores", caption, table.assign(note=table.env.map(marks)), pd.DataFrame(shown), latex=latex)


def _failures(row: Any) -> str:
    counts = {"diverged": row.diverged, "missing": row.missing}
    return ", ".join(f"{count} {kind}" for kind, count in counts.items() if count) or "0"


def _pairs(findings: Findings) -> Table:
    order = {env: index for index, env in enumerate([*findings.results.envs, ALL])}
    data = findings.pairs.sort_values("env", key=lambda envs: envs.map(order), kind="stable")
    table = data.fillna({f"difference{end}": data[f"gap{end}"] for end in ("", "_low", "_high")})
    shown = {
        "Environment": table.env,
        "A": _at_shape(table.arch_a, table.shape_a),
        "B": _at_shape(table.arch_b, table.shape_b),
        f"A {text.MINUS} B": findings.numbers(table, "difference"),
        "95% interval": findings.intervals(table.assign(low=table.difference_low, high=table.difference_high)),
        "Of scale": [f"{text.number(100 * gap, 1)}%" for gap in table.gap],
        "P(A > B)": [
            f"{text.number(row.p_improve, 2)} {text.interval(row.low, row.high, 2)}" for row in table.itertuples()
        ],
        "Holm p": list(map(text.p_value, table.p_holm)),
        "A is": [_verdict(row) for row in table.itertuples()],
        "A's AUC is": table.auc_verdict,
    }
    caption = (
        "Verdicts on the test score, and on the area under the training curve. Across several environments the "
        f"difference is in normalised scores. P(A > B) is the chance that a {findings.unit} of A beats one of B. "
        "An interval allows for outcomes that were not seen, so it may include 0 even where there is a verdict."
    )
    paper = ("Environment", "A", "B", f"A {text.MINUS} B", "95% interval", "A is")
    return Table("pairs", caption, data, pd.DataFrame(shown), paper)


def _at_shape(archs: pd.Series, shapes: pd.Series) -> list[str]:
    return [f"{arch} ({shape})" if shape else arch for arch, shape in zip(archs, shapes.fillna(""), strict=True)]


def _verdict(row: Any) -> str:
    if not row.equivalent:
        return row.verdict
    return "equivalent" if row.verdict == "unclear" else f"slightly {row.verdict}"


def _scales(findings: Findings) -> Table:
    table = tables.scales(findings.results)
    shown = {
        "Environment": table.env,
        "From": findings.numbers(table, "low"),
        "The low end is": table.low_is,
        "To": findings.numbers(table, "high"),
        "The top is": table.high_is,
        "Solved from": findings.numbers(table, "solved"),
        "In aggregates": ["yes" if aggregated else "no" for aggregated in table.aggregated],
    }
    caption = "The scale on which gaps, margins and normalised scores are measured."
    return Table("scales", caption, table, pd.DataFrame(shown))


def _extras(findings: Findings) -> Iterator[Table]:
    table = tables.extra_scores(findings.results)
    table = table[table.kind.isin(_EXTRAS)]
    if len(table):
        places = [None if row.kind == "info" else findings.places(row.env) for row in table.itertuples()]
        rows = list(zip(table.itertuples(), places, strict=True))
        shown = {
            "Environment": table.env,
            "Evaluation": [f"{_EXTRAS[row.kind]}: {row.label}" for row, _ in rows],
            "Architecture": table.arch,
            "n": table.n,
            "Mean": [text.score(row.mean, digits) for row, digits in rows],
            "95% interval": [text.score_interval(row.low, row.high, digits) for row, digits in rows],
        }
        caption = (
            "Other evaluations of the same test runs, which enter none of the verdicts above. Changed arguments and "
            "attention windows are outside what the policies trained on."
        )
        yield Table("other_evaluations", caption, with_test_columns(table), pd.DataFrame(shown))
