"""Whether a space may go on in a folder that already holds results, and what that changes there."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from analysis.errors import InputError
from analysis.store import Store, read_meta
from sweeps.search.corrections import Corrections, find_corrections
from sweeps.search.ledger import forget_runs
from sweeps.search.plan import CellPlan
from sweeps.search.standing import UNFINISHED, runs_of
from sweeps.search.trials import CellKey
from sweeps.space import Space

KEPT = ("done", "pruned")  # a run that failed or diverged must not stand in the way of mending its settings
MOST_DIFFERENCES_SHOWN = 12


@dataclass
class Continuation:
    corrections: Corrections
    stale_runs: set[str] = field(default_factory=set)  # never gave a result, and the space no longer asks for them
    dropped_cells: list[CellKey] = field(default_factory=list)
    changed_files: list[str] = field(default_factory=list)
    more_test_seeds: tuple[int, int] | None = None

    @property
    def notes(self) -> list[str]:
        """Sentences that a report must disclose."""
        notes = list(self.corrections.notes)
        if self.changed_files:
            notes.append(
                f"{', '.join(self.changed_files)} changed during the sweep, and --accept-code-change let it go on: "
                "earlier runs used other code than later ones."
            )
        if self.more_test_seeds:
            before, now = self.more_test_seeds
            notes.append(
                f"Test seeds were added later: test.seeds went from {before} to {now} after scores were known."
            )
        if self.dropped_cells:
            names = ", ".join(f"{arch} on {env}" for arch, env in self.dropped_cells)
            notes.append(f"Taken out of the space after it had run: {names}. The store keeps those runs as superseded.")
        return notes


def review(
    db: sqlite3.Connection, folder: Path, space: Space, plans: Sequence[CellPlan], accept_code_change: bool
) -> Continuation:
    """Compare a space with what is stored, changing nothing. Raises InputError if results would be altered or mixed."""
    meta = read_meta(db)
    stored_cells = {(arch, env) for arch, env in db.execute("SELECT DISTINCT arch, env FROM runs")}
    if stored_cells and bool(meta.get("quick")) != space.quick:
        held = "a --quick run" if meta.get("quick") else "a full run"
        raise InputError(f"{folder} holds {held}, and quick and full results never mix. Choose another --out.")
    terms = _stored_terms(meta)
    wanted = {plan.key for plan in plans}
    for arch, env in db.execute("SELECT DISTINCT arch, env FROM runs WHERE source = 'imported'").fetchall():
        if (arch, env) in wanted:
            raise InputError(f"{folder} holds imported runs of {arch} on {env}. Rename one, or choose another --out.")
    ours = stored_cells & terms.keys()
    if not ours & wanted and any(run["status"] in KEPT for cell in ours for run in runs_of(db, cell)):
        raise InputError(f"{folder} holds the sweep '{meta.get('name')}', with other cells. Choose another --out.")

    continuation = Continuation(find_corrections(db, space))
    refusals: dict[str, list[CellKey]] = {}
    for plan in plans:
        for difference in _review_cell(runs_of(db, plan.key), space, plan, terms.get(plan.key), continuation):
            refusals.setdefault(difference, []).append(plan.key)
    if refusals:
        raise InputError(_refusal(folder, refusals))

    listed = {(arch, env) for arch, env in db.execute("SELECT arch, env FROM cells")}
    continuation.dropped_cells = sorted((ours & listed) - wanted)
    tested = db.execute("SELECT 1 FROM runs WHERE source = 'trained' AND phase = 'test' AND status = 'done'").fetchone()
    if tested and space.test.seeds > meta["test"]["seeds"]:
        continuation.more_test_seeds = (meta["test"]["seeds"], space.test.seeds)
    before = meta.get("code", {})
    if db.execute("SELECT 1 FROM runs WHERE source = 'trained' AND (steps > 0 OR status = 'failed')").fetchone():
        continuation.changed_files = [name for name, now in _digests(space).items() if before.get(name, now) != now]
    if continuation.changed_files and not accept_code_change:
        raise InputError(
            f"{', '.join(continuation.changed_files)} changed since the runs in {folder} were made. Undo the change, "
            "choose another --out, or pass --accept-code-change, which the report will disclose."
        )
    return continuation


def adopt(
    store: Store, launch: int, space: Space, plans: Sequence[CellPlan], continuation: Continuation, retry: bool
) -> None:
    """Make the store that of this space. The caller commits."""
    db = store.db
    meta = read_meta(db)
    db.execute("UPDATE launches SET notes = ? WHERE launch = ?", [json.dumps(continuation.notes), launch])
    for run_id in continuation.stale_runs:
        forget_runs(db, "run_id = ?", [run_id])
    if continuation.changed_files:
        db.execute("DELETE FROM checkpoints")  # no single run is to be half old code and half new
    for env in continuation.corrections.restarted_envs:
        db.execute("DELETE FROM checkpoints WHERE run_id IN (SELECT run_id FROM runs WHERE env = ?)", [env])
    terms = _stored_terms(meta)
    for cell in terms.keys() - {plan.key for plan in plans}:
        db.execute("DELETE FROM cells WHERE arch = ? AND env = ?", cell)
        db.execute("UPDATE runs SET superseded = 1 WHERE arch = ? AND env = ? AND source = 'trained'", cell)
    for position, plan in enumerate(plans):
        info = plan.cell.info.model_dump(mode="json")
        store.put("cells", [{"arch": plan.cell.arch, "env": plan.cell.env, "position": position, "info": info}])
        db.execute("UPDATE runs SET superseded = 0 WHERE arch = ? AND env = ? AND phase = 'search'", plan.key)
        terms[plan.key] = _terms(space, plan)
        if retry:
            db.execute(
                "UPDATE runs SET status = 'interrupted', error = NULL WHERE arch = ? AND env = ? AND status IN (?, ?)",
                [*plan.key, "failed", "diverged" if continuation.changed_files else "failed"],
            )
    store.set_meta(
        name=space.name,
        launch=launch,
        quick=space.quick,
        space=space.document,
        space_folder=os.path.relpath(space.folder, store.folder.resolve()),
        compare=space.compare,
        search=space.search.model_dump(mode="json"),
        test=space.test.model_dump(mode="json"),
        plans=[[*cell, cell_terms] for cell, cell_terms in terms.items()],
        code=meta.get("code", {}) | _digests(space),
        files_used=space.files_used,
        corrected=continuation.corrections.record,
    )


def _review_cell(
    runs: list[sqlite3.Row], space: Space, plan: CellPlan, before: dict[str, Any] | None, continuation: Continuation
) -> list[str]:
    """The differences that forbid going on with this cell."""
    if not runs or before is None:
        return []
    now = _terms(space, plan)
    last_trial = max(run["trial"] for run in runs)
    if now.get("search.seeds", 0) > before.get("search.seeds", 0) > 0 and not plan.history_length(last_trial):
        now["search.seeds"] = before["search.seeds"]  # no trial so far was shaped by another's result
    differences = list(_differences(before, now))
    if not differences:
        configs = {draw: plan.cell.config(json.loads(draw)) for draw in {run["draw"] for run in runs}}
        for run in runs:
            config = configs[run["draw"]]
            if plan.spec(run["phase"], run["trial"], run["seed"], config).run_id != run["run_id"]:
                stored, wanted = json.loads(run["config"]), plan.cell.resolved(json.loads(run["draw"]))
                differences = list(_differences(_flatten(stored), _flatten(wanted))) or ["a default of its core"]
                break
    if differences:
        continuation.stale_runs.update(run["run_id"] for run in runs)
        return differences if any(run["status"] in KEPT for run in runs) else []

    test_seeds = set(plan.test_seeds)
    for run in runs:
        beyond_trials = run["trial"] >= max(plan.trial_count, 1)
        if beyond_trials or (run["phase"] == "test" and run["seed"] not in test_seeds):
            if run["status"] in UNFINISHED:
                continuation.stale_runs.add(run["run_id"])
            elif beyond_trials:
                differences.append(f"search.trials: {plan.trial_count} is fewer than have finished")
            else:
                differences.append(f"test.seeds: {len(test_seeds)} is fewer than have finished")
    return list(dict.fromkeys(differences))


def _terms(space: Space, plan: CellPlan) -> dict[str, Any]:
    """All that decides a cell's runs besides their configs, and besides the two counts that may be raised."""
    terms: dict[str, Any] = {"seed": space.seed}
    if plan.cell.searched:
        terms |= _flatten({"search": space.search.model_dump(mode="json", exclude={"trials"})})
        terms |= {key: {each.kind: each.values} for key, each in plan.cell.searched.items()}
    return json.loads(json.dumps(terms))


def _stored_terms(meta: Mapping[str, Any]) -> dict[CellKey, dict[str, Any]]:
    return {(arch, env): terms for arch, env, terms in meta.get("plans", [])}


def _digests(space: Space) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in sorted(space.user_files.items())}


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            as_typed = {"core_options": "", "evaluation": "test."}.get(prefix + key, f"{prefix}{key}.")
            flat |= _flatten(value, as_typed)
        else:
            flat[prefix + key] = value
    return flat


def _differences(before: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    for key in dict.fromkeys([*before, *now]):
        was, is_now = (json.dumps(side[key], sort_keys=True) if key in side else "unset" for side in (before, now))
        if was != is_now:
            yield f"{key}: was {was}, is now {is_now}"


def _refusal(folder: Path, refusals: Mapping[str, list[CellKey]]) -> str:
    lines = [f"These changes would alter finished runs in {folder}:"]
    for difference, cells in list(refusals.items())[:MOST_DIFFERENCES_SHOWN]:
        others = f" and {len(cells) - 1} more" if len(cells) > 1 else ""
        lines.append(f"  {difference} ({cells[0][0]} on {cells[0][1]}{others})")
    return "\n".join([*lines, "Undo them, or choose another --out. Nothing was changed."])
