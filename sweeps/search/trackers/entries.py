"""A results folder as any tracker sees it: an entry for each finished run, and one for the report.

A run that is unfinished has none, since resuming it rewinds its curve, and a tracker cannot take a point back.
"""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from analysis.files import read_files, replace_file
from analysis.rules import BROKEN, UNFINISHED
from analysis.store import reading

Point = tuple[int, dict[str, float]]  # the environment steps, and what was measured there


@dataclass(frozen=True)
class Entry:
    """One run of the tracker's. Under one key, only `numbers`, `labels` and `files` ever change."""

    key: str  # begins with the id of its sweep
    name: str
    group: str
    job: str
    config: dict[str, Any]
    run_id: str | None = None
    failed: bool = False
    numbers: dict[str, float] = field(default_factory=dict)
    labels: dict[str, Any] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)

    @property
    def version(self) -> str:
        return digest(
            self.numbers, self.labels, {name: hashlib.sha256(x).hexdigest() for name, x in self.files.items()}
        )

    def write_files(self, folder: Path) -> Iterator[Path]:
        for name, data in self.files.items():
            replace_file(folder / name, data)
            yield folder / name


RETIRED = "retired"  # the version of an entry whose run has left the store


class Tracker(Protocol):
    """Built from a `TrackedFolder`'s name and id. A kill at any moment must leave it fit to be sent to again."""

    place: str

    def held(self) -> dict[str, str | None]:
        """The version of each of the sweep's entries, by key; None for one that is only partly there."""

    def put(self, entry: Entry, curve: list[Point]) -> Iterator[None]:
        """Add the entry, or complete it, or bring it up to date. Yields whenever it has got further."""

    def retire(self, key: str) -> None:
        """Mark the entry as superseded."""


class TrackedFolder:
    """The store is open only for a moment at a time, since a reader keeps a sweep from folding its log."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with reading(folder) as store:
            meta, launches = store.meta(), store.table("launches")
            self._columns = list(store.table("curves", with_rows=False).columns.drop(["run_id", "steps"]))
        self.is_begun = not launches.empty
        self.name = str(meta.get("name") or folder.name) + "-quick" * bool(meta.get("quick"))
        # A folder that is moved or copied keeps its id, and another sweep of the same space has its own.
        self.id = digest(self.name, launches[["started", "command", "hardware"]].head(1).to_numpy().tolist())
        self.report_key = f"{self.id}-report"

    def runs(self) -> list[Entry]:
        with reading(self._folder) as store:
            runs, evaluations = store.table("runs"), store.table("evaluations")
        scores: dict[str, dict[str, float]] = defaultdict(dict)
        for run_id, kind, label, score in evaluations.itertuples(index=False):
            scores[run_id][f"{kind}/{label}"] = score
        finished = runs[~runs["status"].isin(UNFINISHED)].sort_values("phase", ascending=False, kind="stable")
        rows = finished.astype(object).where(finished.notna(), None).to_dict("records")
        return [self._entry(row, scores[row["run_id"]]) for row in rows]

    def report(self) -> list[Entry]:
        files = read_files(self._folder / "report", "report")
        entry = Entry(self.report_key, "report", "report", "report", {"sweep": self.id}, files=files)
        return [entry] if "index.html" in files else []

    def curve(self, entry: Entry) -> list[Point]:
        with reading(self._folder) as store:
            points = store.curve(entry.run_id, "steps", *self._columns) if entry.run_id else []
        return [(steps, _measured(dict(zip(self._columns, values, strict=True)))) for steps, *values in points]

    def _entry(self, run: Mapping[str, Any], scores: dict[str, float]) -> Entry:
        cell = f"{run['arch']} on {run['env']}"
        role = f"trial {run['trial']}" if run["phase"] == "search" else run["phase"]
        place = {name: run[name] for name in ("run_id", "arch", "env", "phase", "repeat", "trial", "seed")}
        numbers = {name: run[name] for name in ("score", "auc", "params")}
        numbers |= {"total_steps": run["steps"], "total_seconds": run["seconds"]}
        labels = {"status": run["status"], "superseded": bool(run["superseded"]), "error": run["error"]}
        labels["notes"] = " ".join(json.loads(run["notes"])) or None
        return Entry(
            # A run that is trained again keeps its id, but has another curve.
            key=f"{self.id}-{digest(run['run_id'], run['status'], numbers, run['config'])}",
            name=f"{cell}, search {run['repeat']}, {role}, seed {run['seed']}",
            group=cell,
            job=run["phase"],
            config={"sweep": self.id, "cell": cell, **place, "config": json.loads(run["config"])},
            run_id=run["run_id"],
            failed=run["status"] in BROKEN,
            numbers=_measured(numbers | scores),
            labels={name: label for name, label in labels.items() if label is not None},
        )


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def _measured(numbers: Mapping[str, float | None]) -> dict[str, float]:
    return {name: number for name, number in numbers.items() if number is not None and not math.isnan(number)}
