"""Train a target's protocol, judge it and report."""

from collections.abc import Sequence
from pathlib import Path

from analysis.importers import read_logs
from analysis.loading import load
from sweeps.reproduction.page import shown_checkpoints, write_report
from sweeps.reproduction.target import load_protocol
from sweeps.reproduction.verdict import judge
from sweeps.search.sweep import run_sweep
from sweeps.terminal import console, say, table


def reproduce(name: str, out: Path | None, overrides: Sequence[str], reference: Path | None, command: str) -> int:
    """Returns the exit code: 0 only if the target was reproduced, or reached."""
    protocol = load_protocol(name, overrides)
    logs = []
    if reference is not None:  # before training, so that a wrong path costs nothing
        options = protocol.target.reference.model_dump()
        logs = read_logs(reference, **options, warn=lambda message: say(f"warning: {message}", stderr=True))
    folder = run_sweep(protocol.space, out, report=False, command=command).folder
    results = load(folder)
    verdict = judge(protocol, results)
    shown = shown_checkpoints(protocol.target, verdict.checkpoints)
    console().print(table([f">{heading}" for heading in shown.columns], shown.itertuples(index=False)))
    say(verdict.sentence)
    say(f"Report: {write_report(protocol, verdict, results, logs, folder / 'report')}")
    return 0 if verdict.passed else 1
