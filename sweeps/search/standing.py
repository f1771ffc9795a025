"""Where each cell of a stored sweep stands, read from the store alone."""

import json
import sqlite3
from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from analysis.cells import CellInfo
from analysis.errors import InputError
from analysis.store import read_meta
from sweeps.search.pasting import command
from sweeps.search.trials import CellKey, RunResult, Trial, best_trial

UNFINISHED = ("running", "interrupted")


@dataclass(frozen=True)
class CellStanding:
    arch: str
    env: str
    info: CellInfo
    search_seeds: int
    metric: str
    runs: list[sqlite3.Row]  # without the superseded ones
    trials: list[Trial]  # the finished ones

    @property
    def best(self) -> Trial | None:
        return best_trial(self.trials)

    @property
    def search_over(self) -> bool:
        return len(self.trials) >= self.info.trials

    @property
    def has_result(self) -> bool:
        return any(run["phase"] == "test" and run["status"] == "done" for run in self.runs)

    @property
    def runs_left(self) -> int:
        finished = Counter(run["phase"] for run in self.runs if run["status"] not in UNFINISHED)
        if self.search_over and self.info.trials and self.best is None:
            return 0
        return self.info.trials * self.search_seeds + self.info.test_seeds - finished.total()

    @property
    def causes(self) -> list[str]:
        """What went wrong, each thing once."""
        broken = Counter((run["status"], run["error"]) for run in self.runs if run["status"] in ("failed", "diverged"))
        causes = [f"{count} {status}: {error}" for (status, error), count in broken.items()]
        if unmeasured := sum(run.status == "done" and run.value is None for each in self.trials for run in each.runs):
            causes.append(f"{unmeasured} gave no value for search.metric '{self.metric}', so could not be ranked.")
        return causes


def read_standings(db: sqlite3.Connection, folder: str | Path) -> tuple[dict[str, Any], list[CellStanding]]:
    """The store's meta table, and its sweep's cells in the space's order."""
    meta = read_meta(db)
    if "plans" not in meta:
        raise InputError(
            f"{folder} holds no sweep. To see what it does hold, run: {command('memsweep', 'report', Path(folder))}"
        )
    swept = {(arch, env) for arch, env, _ in meta["plans"]}
    seeds, metric = meta["search"]["seeds"], meta["search"]["metric"]
    standings = []
    for arch, env, info in db.execute("SELECT arch, env, info FROM cells ORDER BY position").fetchall():
        if (arch, env) not in swept:
            continue
        runs = [run for run in runs_of(db, (arch, env)) if not run["superseded"]]
        finished = (run for run in runs if run["phase"] == "search" and run["status"] not in UNFINISHED)
        trials = []
        for (number, draw), group in groupby(finished, key=lambda run: (run["trial"], run["draw"])):
            results = tuple(RunResult(run["status"], metric_of(db, run, metric), run["auc"]) for run in group)
            if len(results) == seeds:
                trials.append(Trial(number, json.loads(draw), results))
        standings.append(CellStanding(arch, env, CellInfo.model_validate_json(info), seeds, metric, runs, trials))
    return meta, standings


def runs_of(db: sqlite3.Connection, cell: CellKey) -> list[sqlite3.Row]:
    return db.execute("SELECT * FROM runs WHERE arch = ? AND env = ? ORDER BY phase, trial, seed", cell).fetchall()


def metric_of(db: sqlite3.Connection, run: sqlite3.Row, metric: str) -> float | None:
    if metric in ("score", "auc"):
        return run[metric]
    query = "SELECT score FROM evaluations WHERE run_id = ? AND kind = 'info' AND label = ?"
    return next((row[0] for row in db.execute(query, [run["run_id"], metric])), None)
