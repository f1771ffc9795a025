"""Whether training worked: each diagnosis with its cause and a command, and the diagnostics behind them."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from analysis import text
from analysis.findings import Findings
from analysis.findings.remedies import remedy
from analysis.plots.curves import diagnostics, recorded_diagnostics
from analysis.reporting.page import Block, Code, Paragraph, Plot, Table

MOST_PLOTS = 12


def blocks(findings: Findings) -> Iterator[Block]:
    results = findings.results
    rows = [
        (env, arch, symptom, (found := remedy(results, (arch, env), symptom)).cause, found.command)
        for (arch, env), symptoms in findings.symptoms.items()
        for symptom in symptoms
    ]
    table = pd.DataFrame(rows, columns=["env", "arch", "diagnosis", "cause", "command"])
    if rows:
        numbers = {command: number for number, command in enumerate(table.command.dropna().unique(), start=1)}
        shown = table.assign(command=[str(numbers.get(command, text.ABSENT)) for command in table.command])
        shown.columns = pd.Index(["Environment", "Architecture", "Diagnosis", "Likely cause", "Command"])
        caption = "Cells whose scores may say more about their training than about their memory."
        yield Table("diagnoses", caption, table, shown)
        if numbers:
            yield Code("Commands to try", "\n".join(f"{command}  # {number}" for command, number in numbers.items()))
    elif findings.envs:
        yield Paragraph("No cell has a diagnosis.")
    for env in findings.envs[:MOST_PLOTS]:
        if recorded_diagnostics(results, env):
            caption = f"The diagnostics of training on {env}: the median over test seeds at each iteration."
            yield Plot(f"diagnostics_{env}", caption, partial(diagnostics, results, env))
