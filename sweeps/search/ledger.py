"""A run's rows in the store, from its start to its end. The caller commits."""

import json
import os
import shutil
import sqlite3
from dataclasses import asdict
from pathlib import Path

from analysis.store import Store
from sweeps.search.messages import Outcome, Update
from sweeps.search.plan import CellPlan
from sweeps.search.standing import UNFINISHED, metric_of
from sweeps.search.trials import RunResult, area_under_curve, marks_at
from sweeps.spec import RunSpec

POLICY_FOLDER = "policies"
LARGEST_CHECKPOINT = 900_000_000  # SQLite refuses a value of 1 GB


class Ledger:
    def __init__(self, store: Store, launch: int, code_root: Path | None) -> None:
        self.store = store
        self.db = store.db
        self._launch = launch
        self._code_root = code_root

    def begin(self, plan: CellPlan, spec: RunSpec) -> tuple[int, bytes | None]:
        """Mark the run as running and cut its curve back to its checkpoint. Returns that one's steps and data."""
        run_id = spec.run_id
        saved = self.db.execute("SELECT steps, data FROM checkpoints WHERE run_id = ?", [run_id]).fetchone()
        steps, checkpoint = saved or (0, None)
        if not self.db.execute("SELECT 1 FROM runs WHERE run_id = ?", [run_id]).fetchone():
            draw = plan.draws[spec.trial]
            row = spec.model_dump(exclude={"config", "plain"}) | {"config": plan.cell.resolved(draw), "draw": draw}
            self.store.put("runs", [row | {"run_id": run_id, "status": "running", "launch": self._launch}])
        self.db.execute("DELETE FROM curves WHERE run_id = ? AND steps > ?", [run_id, steps])
        self.db.execute(
            "UPDATE runs SET status = 'running', steps = ?, seconds = NULL, error = NULL WHERE run_id = ?",
            [steps, run_id],
        )
        return steps, checkpoint

    def advance(self, run_id: str, update: Update) -> None:
        self.store.put("curves", ({"run_id": run_id, **asdict(point)} for point in update.points))
        if update.machine is not None:
            machine = json.dumps(update.machine)
            self.db.execute(
                "UPDATE runs SET params = ?, machine = ? WHERE run_id = ?", [update.params, machine, run_id]
            )
        if update.points:
            last = update.points[-1]
            self.db.execute(
                "UPDATE runs SET steps = ?, seconds = ? WHERE run_id = ?", [last.steps, last.seconds, run_id]
            )
            if update.checkpoint is not None and len(update.checkpoint) <= LARGEST_CHECKPOINT:
                self.store.put("checkpoints", [{"run_id": run_id, "steps": last.steps, "data": update.checkpoint}])

    def finish(self, spec: RunSpec, outcome: Outcome) -> None:
        run_id = spec.run_id
        auc = area_under_curve(_curve(self.db, run_id, "return_mean")) if outcome.status == "done" else None
        policy = self._save_policy(spec, outcome.policy_files) if outcome.policy_files else None
        self.store.put("evaluations", ({"run_id": run_id, **asdict(extra)} for extra in outcome.extras))
        self.db.execute("DELETE FROM checkpoints WHERE run_id = ?", [run_id])
        self.db.execute(
            "UPDATE runs SET status = ?, score = ?, auc = ?, error = ?, policy = ?, notes = ? WHERE run_id = ?",
            [outcome.status, outcome.score, auc, outcome.error, policy, json.dumps(outcome.notes), run_id],
        )

    def crown(self, plan: CellPlan) -> None:
        """Once a search is over, only its winner's test runs count."""
        others = "arch = ? AND env = ? AND source = 'trained' AND phase = 'test' AND trial IS NOT ?"
        forget_runs(self.db, f"{others} AND status IN (?, ?)", [*plan.key, plan.winner, *UNFINISHED])
        self.db.execute(
            "UPDATE runs SET superseded = trial IS NOT ? WHERE arch = ? AND env = ? AND phase = 'test'",
            [plan.winner, *plan.key],
        )

    def interrupt(self, run_id: str) -> None:
        self.db.execute("UPDATE runs SET status = 'interrupted' WHERE run_id = ?", [run_id])

    def interrupt_all(self) -> None:
        self.db.execute("UPDATE runs SET status = 'interrupted' WHERE status = 'running'")

    def _save_policy(self, spec: RunSpec, files: dict[str, bytes]) -> str:
        """The files reach the disk before the row that names them does."""
        relative = f"{POLICY_FOLDER}/{spec.run_id}"
        folder = self.store.folder / relative
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        code_root = str(self._code_root) if self._code_root and uses_user_code(spec) else None
        origin = {"spec": spec.model_dump(mode="json", by_alias=True), "code_root": code_root}
        for name, content in (files | {"origin.json": json.dumps(origin, indent=2).encode()}).items():
            with (folder / name).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        return relative


def uses_user_code(spec: RunSpec) -> bool:
    config = spec.config
    names = [config.core, config.env.id, *(wrapper.id for wrapper in config.env.wrappers)]
    return any(":" in str(name) for name in [*names, *config.rllib_model.values()])


def recall(db: sqlite3.Connection, plan: CellPlan, run: sqlite3.Row) -> None:
    """Tell a plan about a stored run. New results take this way too, so a resumed sweep sees the very same numbers."""
    plan.draws.setdefault(run["trial"], json.loads(run["draw"]))
    if run["status"] in UNFINISHED:
        return
    value = metric_of(db, run, plan.search.metric)
    marks = marks_at(plan.checks, _curve(db, run["run_id"], "return_last100")) if plan.checks else ()
    plan.record(run["phase"], run["trial"], run["seed"], RunResult(run["status"], value, run["auc"], marks))


def forget_runs(db: sqlite3.Connection, condition: str, values: list[object]) -> None:
    """Delete runs with all that hangs on them. The condition is ours, never a user's."""
    for table in ("curves", "evaluations", "checkpoints", "runs"):
        db.execute(f"DELETE FROM {table} WHERE run_id IN (SELECT run_id FROM runs WHERE {condition})", values)


def _curve(db: sqlite3.Connection, run_id: str, column: str) -> list[tuple[int, float | None]]:
    return [*map(tuple, db.execute(f"SELECT steps, {column} FROM curves WHERE run_id = ? ORDER BY steps", [run_id]))]
