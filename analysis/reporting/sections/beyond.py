"""Train short, test long: scores and verdicts at the points of `test_args`."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis import text
from analysis.findings import Findings
from analysis.plots.beyond import against_test_args
from analysis.reporting.page import Block, Table, paged
from analysis.tables import beyond


def blocks(findings: Findings) -> Iterator[Block]:
    results = findings.results
    for key, panels in beyond.stretches(results).items():
        caption = (
            f"The test runs' policies, played at other values of {key} with no further training: the mean return and "
            "its 95% interval. The dashed line marks the value in training."
        )
        yield from paged(f"test_{key}", caption, list(panels.items()), partial(against_test_args, results, key))
    if len(table := beyond.pairs(results)):
        shown = {
            "Environment": table.env,
            "Tested at": table.label,
            "A": table.arch_a,
            "B": table.arch_b,
            f"A {text.MINUS} B": findings.numbers(table, "difference"),
            "95% interval": findings.intervals(table.assign(low=table.difference_low, high=table.difference_high)),
            "Holm p": list(map(text.p_value, table.p_holm)),
            "A is": table.verdict,
        }
        caption = (
            "Verdicts at the arguments that the policies did not train on, with a Holm correction of their own. Each "
            "configuration was chosen by its score at the arguments of training. An interval may include 0 even "
            "where there is a verdict."
        )
        yield Table("test_pairs", caption, table, pd.DataFrame(shown), tuple(n for n in shown if n != "Holm p"))
