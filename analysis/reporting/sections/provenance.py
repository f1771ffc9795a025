"""Where the numbers come from, and every run that did not end well."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
import yaml

from analysis import text
from analysis.findings import Findings
from analysis.reporting.page import Block, Bullets, Code, Paragraph, Table
from analysis.results import Results
from analysis.rules import ENDED_AS_PLANNED

_ERROR_LENGTH = 200


def blocks(findings: Findings) -> Iterator[Block]:
    results = findings.results
    runs = results.runs[~results.runs.superseded]
    for phase, statuses in runs.groupby("phase").status:
        counts = [f"{count:,} {status}" for status, count in statuses.value_counts().items()]
        yield Paragraph(f"{phase.capitalize()} runs: {text.listing(counts, most=6)}.")
    yield from _launches(results)
    workers = runs.machine[runs.source == "trained"].dropna().map(_worker).value_counts().sort_index()
    if len(workers):
        yield Code("Workers", "\n".join(f"{text.counted(count, 'run')}: {facts}" for facts, count in workers.items()))
    for store, meta in results.meta.items():
        if meta.get("space"):
            yield Code(
                f"The space of {store}",
                yaml.safe_dump(meta["space"], sort_keys=False, default_flow_style=None, allow_unicode=True),
            )
    notes = pd.Series([note for notes in runs.notes for note in json.loads(notes)], dtype="str")
    yield Bullets([f"{text.counted(count, 'run')}: {note}" for note, count in notes.value_counts().items()])
    if pd.notna(largest := results.curves.replay_error[results.curves.run_id.isin(runs.run_id)].max()):
        yield Paragraph(f"A log-probability differed between acting and training by at most {largest:.2g}.")
    if len(troubled := runs[~runs.status.isin(ENDED_AS_PLANNED)]):
        columns = ["env", "arch", "phase", "trial", "seed", "status", "steps"]
        shown = troubled[columns].rename(columns=str.capitalize).assign(Error=[_gist(e) for e in troubled.error])
        caption = "Every failed, diverged or unfinished run. The CSV has each whole error."
        yield Table("problem_runs", caption, troubled[["run_id", *columns, "error"]], shown)
    if len(failed := results.throughput[results.throughput.status != "done"]):
        yield Bullets(
            [
                f"Not measured: {point.arch} on {point.env}, {point.engine}, {point.device}, "
                f"{text.settings(json.loads(point.grid)) or 'no grid'}: {_gist(point.error) or point.status}"
                for point in failed.itertuples()
            ]
        )


def _launches(results: Results) -> Iterator[Block]:
    launches = results.launches
    shown = {"Folder": launches.store, "Started": launches.started, "Command": launches.command}
    yield Table("launches", "The commands that wrote these results.", launches, pd.DataFrame(shown))
    for column in ("hardware", "versions"):
        distinct = launches.drop_duplicates(["store", column])
        several = distinct[column].nunique() > 1
        described = {
            f"{column.capitalize()}{f' of {row.store} from {row.started}' if several else ''}: {facts}.": None
            for row in distinct.itertuples()
            if (facts := _facts(json.loads(getattr(row, column))))
        }
        yield from map(Paragraph, described)


def _worker(machine: str) -> str:
    """Without the cell's own costs, which have their section."""
    return _facts(json.loads(machine) | {"flops_per_step": None, "shortcuts": None})


def _facts(values: Mapping[str, Any]) -> str:
    def fact(key: str, value: Any) -> str:
        if isinstance(value, dict):
            return _facts(value)
        if key.endswith("_bytes"):
            return f"{key.removesuffix('_bytes')} {value / 2**30:.1f} GiB"
        return f"{key} {', '.join(map(str, value)) if isinstance(value, list) else value}"

    return "; ".join(fact(key, value) for key, value in values.items() if value)


def _gist(error: Any) -> str:
    """A traceback ends with its cause."""
    if pd.isna(error) or not error.strip():
        return ""
    lines = error.strip().splitlines()
    line = lines[-1] if lines[0].startswith("Traceback") else lines[0]
    return line if len(line) <= _ERROR_LENGTH else line[: _ERROR_LENGTH - 3] + "..."
