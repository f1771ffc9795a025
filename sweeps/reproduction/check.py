"""Train a target's protocol, judge it and report."""

import math
from collections.abc import Sequence
from pathlib import Path

from analysis.files import report_folder
from analysis.importers import read_logs
from analysis.loading import load
from analysis.text import counted
from sweeps.reproduction.page import shown_checkpoints, write_overview, write_report
from sweeps.reproduction.target import load_protocol, shipped_targets
from sweeps.reproduction.verdict import Verdict, judge
from sweeps.search.summary import print_problems, read_sweep
from sweeps.search.sweep import run_sweep
from sweeps.space.stored import results_folder
from sweeps.terminal import console, say, table

MOST_MINUTES = 30  # of a target that `all` runs


def reproduce(name: str, out: Path | None, overrides: Sequence[str], reference: Path | None, command: str) -> int:
    """Returns the exit code: 0 only if the target was reproduced, reached or passed."""
    return 0 if _check(name, out, overrides, reference, command).passed else 1


def reproduce_all(out: Path, overrides: Sequence[str], command: str) -> int:
    """Each affordable target into a folder of its own name, the cheapest first."""
    targets = shipped_targets()
    minutes = {name: target.minutes or math.inf for name, target in targets.items()}
    chosen = sorted((name for name in targets if minutes[name] < MOST_MINUTES), key=minutes.__getitem__)
    say(f"{counted(len(chosen), 'target')}, about {sum(minutes[name] for name in chosen):.0f} minutes on 2 cores.")
    for name in sorted(targets.keys() - chosen):
        say(f"Skipping {name}: {targets[name].cost}.")
    verdicts = {name: _check(name, out / name, overrides, None, command) for name in chosen}
    say("")
    for name, verdict in verdicts.items():
        say(f"{name}: {verdict.sentence}")
    say(f"All verdicts: {write_overview(verdicts, targets, out / 'reproductions')}")
    return 0 if all(verdict.passed for verdict in verdicts.values()) else 1


def _check(name: str, out: Path | None, overrides: Sequence[str], reference: Path | None, command: str) -> Verdict:
    protocol = load_protocol(name, overrides)
    logs = []
    if reference is not None:  # before training, so that a wrong path costs nothing
        options = protocol.target.reference.model_dump()
        logs = read_logs(reference, **options, warn=lambda message: say(f"warning: {message}", stderr=True))
    report_folder(results_folder(protocol.space.name, False, out))  # refuses now what it would after training
    folder = run_sweep(protocol.space, out, report=False, command=command, summary=False).folder
    print_problems(read_sweep(folder))
    results = load(folder)
    verdict = judge(protocol, results)
    shown = shown_checkpoints(protocol.target, verdict.checkpoints)
    console().print(table([f">{heading}" for heading in shown.columns], shown.itertuples(index=False)))
    say(verdict.sentence)
    say(f"Report: {write_report(protocol, verdict, results, logs, report_folder(folder))}")
    return verdict
