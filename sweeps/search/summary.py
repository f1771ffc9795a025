"""A stored sweep as the terminal shows it, for `run`, `resume`, `status` and `best`.

The functions import pandas only when called, so that it takes none of the driver's memory while a sweep trains.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from analysis import text
from analysis.cells import CellKey
from analysis.rules import BROKEN, SearchResults, Trial, best_of
from sweeps import terminal
from sweeps.search.logs import LOG_PATH
from sweeps.space.stored import read_sweep_meta

if TYPE_CHECKING:
    import pandas as pd

    from analysis.findings import Findings
    from analysis.results import Results

MOST_CAUSES_PER_CELL = 3
MOST_DIAGNOSES = 8
MOST_ENVS, MOST_CORES = 6, 4
LONGEST_CAUSE = 400


@dataclass(frozen=True)
class StoredSweep:
    """The cells and runs of a folder's sweep, without those that were imported or superseded."""

    folder: Path
    meta: dict[str, Any]
    cells: dict[CellKey, list[SearchResults]]
    runs: "pd.DataFrame"
    results: "Results"  # the whole folder

    def winner(self, cell: CellKey) -> Trial | None:
        """The trial that the report shows for a cell or, until a winner has been tested, the best so far."""
        from analysis.findings.recommendation import chosen_run

        run, searches = chosen_run(self.results, *cell), self.cells[cell]
        if run is None:
            return best_of(searches)
        search = searches[run["repeat"]]
        return best if (best := search.best) and best.number == run.trial else search.trials.get(run.trial)


def read_sweep(folder: Path) -> StoredSweep:
    meta = read_sweep_meta(folder)
    from analysis.loading import read_results

    results = read_results(folder, curves=False)
    imported = results.runs[results.runs.source == "imported"]
    swept = {(arch, env) for arch, env, _ in meta["plans"]} - set(zip(imported.arch, imported.env, strict=True))
    cells = defaultdict(list)
    for (arch, env, _), search in results.searches.items():
        if (arch, env) in swept:
            cells[arch, env].append(search)
    return StoredSweep(folder, meta, cells, results.runs.query("source == 'trained' and not superseded"), results)


def print_summary(folder: Path) -> None:
    """What a sweep prints when it ends: the report's table of scores, what went wrong, and last the answer."""
    from analysis.findings import Findings
    from analysis.loading import load

    findings = Findings(load(folder))
    rows = []
    for row in findings.scores[~findings.scores.env.isin(findings.results.rungs)].to_dict("records"):
        places = findings.places(row["env"])
        typical = (text.number(row["median"], places), findings.solved(row["arch"], row["env"]) or text.ABSENT)
        mean = (text.number(row["mean"], places), text.interval(row["low"], row["high"], places))
        rows.append(
            (row["env"], row["arch"], *typical, *mean, row["searches"], row["n"], row["failed"], row["diagnosis"])
        )
    headings = [
        "env",
        "arch",
        ">median",
        ">solved",
        ">mean",
        ">95% interval",
        ">searches",
        ">seeds",
        ">failed",
        "diagnosis",
    ]
    if rows:  # the cells of a horizon are many, and have a table of their own
        terminal.console().print(terminal.table(headings, rows))
    sweep = read_sweep(folder)
    print_problems(sweep)
    if sweep.meta["quick"]:
        terminal.say("This was a --quick run: it shows that the space works, and its scores mean nothing.")
    else:
        print_ranking(findings)
        print_horizons(findings)
        _print_answer(findings, folder)


def print_ranking(findings: "Findings") -> None:
    from analysis.findings.ranking import possible_ranks, ranking

    rows = [
        (row.rank, row.arch, text.score(row.score, 2), possible_ranks(row.best_rank, row.worst_rank), row.groups)
        for row in ranking(findings).itertuples()
    ]
    if rows:
        headings = [">rank", "arch", ">normalised score", ">possible ranks", "groups not told apart"]
        terminal.console().print(terminal.table(headings, rows))


def print_horizons(findings: "Findings") -> None:
    from analysis.findings import horizons

    if findings.results.rungs and len(table := findings.horizons):
        shown = horizons.by_architecture(findings.results, table)
        headings = ["arch", *(f">{task}" for task in shown.columns[1:])]
        terminal.console().print(terminal.table(headings, shown.to_numpy().tolist()))
        for line in [horizons.RULE, *horizons.advice(findings)]:
            terminal.say(line)


def _print_answer(findings: "Findings", folder: Path) -> None:
    from analysis.findings import answer
    from analysis.findings.answer import need_for_memory
    from analysis.findings.recommendation import chosen_run, recommendations
    from analysis.findings.sizes import how_big

    found, sizes = recommendations(findings), {each.env: each for each in findings.sizes}
    steps, lines = answer.next_steps(findings, found), []
    _print_remedies(findings, but={step.command for step in steps if step.command})
    for each in found[:MOST_ENVS]:
        lines += ["", f"On {each.env}, use {answer.choice(findings, each)}." if each.arch else f"On {each.env}:"]
        score = f"Test score: {answer.score(findings, each)}." if each.arch else ""
        details = [score, each.reason, each.cost, need_for_memory(findings, each.env) if len(found) == 1 else ""]
        details += how_big(findings, sizes[each.env])[:MOST_CORES] if each.env in sizes else []
        run = chosen_run(findings.results, each.arch, each.env) if each.arch else None
        if run is not None and isinstance(run.policy, str):
            details.append(f"The recommended policy is saved in {folder / run.policy}")
        lines += [f"  {detail}" for detail in details if detail]
    more = f"The report has {text.counted(len(found) - MOST_ENVS, 'more environment')}." * (len(found) > MOST_ENVS)
    lines += ["", *filter(None, [more, answer.overall(findings), answer.basis(findings)])]
    for step in steps:
        lines += [f"Next: {step.why}", f"  {step.command}"] if step.command else [step.why]
    for line in lines:
        terminal.say(line)


def _print_remedies(findings: "Findings", but: set[str]) -> None:
    """The first few diagnoses, grouped by the command that may mend them, unless it is one of `but`."""
    from analysis.diagnosis import WORDS
    from analysis.findings.remedies import remedy

    found = [(*cell, symptom) for cell, symptoms in findings.symptoms.items() for symptom in symptoms]
    found = [(arch, env, symptom) for arch, env, symptom in found if env not in findings.results.rungs]
    by_command = defaultdict(list)
    for arch, env, symptom in found[:MOST_DIAGNOSES]:
        each = remedy(findings.results, (arch, env), symptom)
        if each.command not in but:
            by_command[each.command].append(f"{arch} on {env} {WORDS[symptom]}. {each.cause}")
    for command, lines in by_command.items():
        for line in [*lines, *[f"  Try: {command}"] * bool(command)]:
            terminal.say(line)
    if len(found) > MOST_DIAGNOSES:
        terminal.say(f"The report explains {len(found) - MOST_DIAGNOSES} more of these training problems.")


def print_problems(sweep: StoredSweep) -> None:
    """What went wrong in each cell, each cause once."""
    broken: dict[CellKey, Counter[str]] = defaultdict(Counter)
    for run in sweep.runs[sweep.runs.status.isin(BROKEN)].itertuples():
        broken[run.arch, run.env][f"{run.status}: {run.error}"] += 1
    for (arch, env), searches in sweep.cells.items():
        causes = [f"{count} {cause}" for cause, count in broken[arch, env].items()]
        searched = [run for search in searches for trial in search.trials.values() for run in trial.runs]
        if unranked := sum(run.status == "done" and run.value is None for run in searched):
            causes.append(f"{unranked} gave no value for search.metric '{searches[0].metric}', so could not be ranked.")
        if causes:
            has_hope = any(search.has_result or search.runs_left for search in searches)
            is_empty = not has_hope and (arch, env) not in sweep.results.samples
            terminal.say(f"{arch} on {env}{' has no result' * is_empty}:")
        for cause in causes[:MOST_CAUSES_PER_CELL]:
            terminal.say(f"  {text.one_line(cause)[:LONGEST_CAUSE]}")
    if (sweep.runs.status == "failed").any():
        terminal.say(f"Tracebacks are in {sweep.folder / LOG_PATH}. --retry-failed runs the failures again.")
