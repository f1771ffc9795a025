"""Whether a space may go on in a folder that already holds results, and what that changes in the store."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from analysis.cells import CellKey
from analysis.errors import InputError
from analysis.rules import BROKEN, ENDED_AS_PLANNED, UNFINISHED
from analysis.store import STORE_NAME, Run, Store, StoreReader, reading
from sweeps.search.first_release import Corrections, find_corrections
from sweeps.search.messages import Options
from sweeps.search.protocol import CellPlan
from sweeps.space import Space

MOST_DIFFERENCES_SHOWN = 12


@dataclass
class Changes:
    corrections: Corrections
    stale_runs: set[str] = field(default_factory=set)  # never gave a result, and the space no longer asks for them
    retried_statuses: tuple[str, ...] = ()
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


def preview(space: Space, folder: Path, options: Options) -> list[CellPlan]:
    """The plans with the results that the folder holds. Refuses what a launch would, and writes nothing."""
    plans = {(cell.arch, cell.env): CellPlan(space, cell) for cell in space.cells}
    if (folder / STORE_NAME).exists():
        with reading(folder) as store:
            stale_runs = find_changes(store, space, list(plans.values()), options).stale_runs
            for run in store.runs():
                if run.cell in plans and run.run_id not in stale_runs:
                    plans[run.cell].read(store, run)
    return list(plans.values())


def find_changes(store: StoreReader, space: Space, plans: Sequence[CellPlan], options: Options) -> Changes:
    """Compare a space with what is stored, changing nothing. Raises InputError if results would be altered or mixed."""
    meta, runs, wanted = store.meta(), store.runs(), {plan.key for plan in plans}
    _refuse_mixing(store.folder, meta, runs, space, wanted)
    changes = Changes(find_corrections(store, space))

    settings, runs_by_cell, refusals = _stored_settings(meta), defaultdict(list), defaultdict(list)
    for run in runs:
        runs_by_cell[run.cell].append(run)
    for plan in plans:
        if plan.key in runs_by_cell and plan.key in settings:
            for difference in _compare_cell(space, plan, runs_by_cell[plan.key], settings[plan.key], changes):
                refusals[difference].append(plan.key)
    if refusals:
        raise InputError(_refusal(store.folder, refusals))

    trained = [run for run in runs if run.source == "trained"]
    changes.dropped_cells = sorted((runs_by_cell.keys() & settings.keys() & store.cells().keys()) - wanted)
    if any(run.phase == "test" and run.status == "done" for run in trained):
        before = meta["test"]["seeds"]
        changes.more_test_seeds = (before, space.test.seeds) if space.test.seeds > before else None
    if any(run.steps or run.status == "failed" for run in trained):
        digests = meta.get("code", {})
        changes.changed_files = [name for name, now in _digests(space).items() if digests.get(name, now) != now]
    if changes.changed_files and not options.accept_code_change:
        raise InputError(
            f"{', '.join(changes.changed_files)} changed since the runs in {store.folder} were made. Undo the change, "
            "choose another --out, or pass --accept-code-change, which the report will disclose."
        )
    if options.retry_failed:  # a diverged run would only diverge again, unless the code has changed
        changes.retried_statuses = BROKEN if changes.changed_files else ("failed",)
    return changes


def apply_changes(store: Store, launch: int, space: Space, plans: Sequence[CellPlan], changes: Changes) -> None:
    """Make the store that of this space. The caller commits."""
    meta, wanted = store.meta(), {plan.key for plan in plans}
    store.delete_runs(changes.stale_runs)
    for run in store.runs(source="trained"):
        if changes.changed_files or run.env in changes.corrections.restarted_envs:
            store.delete_checkpoint(run.run_id)  # so that no run is made half by old code and half by new
        if run.cell in wanted and run.status in changes.retried_statuses:
            store.update_run(run.run_id, status="interrupted", error=None)
    settings = _stored_settings(meta)
    for cell in settings.keys() - wanted:
        store.remove_cell(cell)
    for position, plan in enumerate(plans):
        store.put_cell(plan.key, position, plan.info)
        store.restore_search(plan.key)
        settings[plan.key] = _search_settings(space, plan)
    store.set_meta(
        name=space.name,
        launch=launch,
        quick=space.quick,
        space=space.document,
        space_folder=os.path.relpath(space.folder, store.folder.resolve()),
        compare=space.compare,
        search=space.search.model_dump(mode="json"),
        test=space.test.model_dump(mode="json"),
        plans=[[*cell, cell_settings] for cell, cell_settings in settings.items()],
        code=meta.get("code", {}) | _digests(space),
        files_used=space.files_used,
        corrected=changes.corrections.record,
    )


def _refuse_mixing(folder: Path, meta: dict[str, Any], runs: list[Run], space: Space, wanted: set[CellKey]) -> None:
    if runs and bool(meta.get("quick")) != space.quick:
        held = "a --quick run" if meta.get("quick") else "a full run"
        raise InputError(f"{folder} holds {held}, and quick and full results never mix. Choose another --out.")
    for run in runs:
        if run.source == "imported" and run.cell in wanted:
            raise InputError(
                f"{folder} holds imported runs of {run.arch} on {run.env}. Rename one, or choose another --out."
            )
    swept_cells = _stored_settings(meta)
    swept = [run for run in runs if run.cell in swept_cells]
    if _any_to_keep(swept) and not any(run.cell in wanted for run in swept):
        raise InputError(f"{folder} holds the sweep '{meta.get('name')}', with other cells. Choose another --out.")


def _any_to_keep(runs: list[Run]) -> bool:
    """Runs that failed or diverged must not stand in the way of mending their settings."""
    return any(run.status in ENDED_AS_PLANNED for run in runs)


def _compare_cell(space: Space, plan: CellPlan, runs: list[Run], before: dict[str, Any], changes: Changes) -> list[str]:
    """The differences that forbid going on with this cell. Runs that can simply be dropped are added to `changes`."""
    now = _search_settings(space, plan)
    last_trial = max(run.trial for run in runs)
    if now.get("search.seeds", 0) > before.get("search.seeds", 0) > 0 and not plan.history_needed(last_trial):
        now["search.seeds"] = before["search.seeds"]  # allowed, since no trial so far has learned from another
    if differences := list(_differences(before, now)) or _config_differences(plan, runs):
        changes.stale_runs.update(run.run_id for run in runs)
        return differences if _any_to_keep(runs) else []

    test_seeds = set(plan.test_seeds)
    for run in runs:
        beyond_trials = run.trial >= max(plan.info.trials, 1)
        if beyond_trials or (run.phase == "test" and run.seed not in test_seeds):
            if run.status in UNFINISHED:
                changes.stale_runs.add(run.run_id)
            elif beyond_trials:
                differences.append(f"search.trials: {plan.info.trials} is fewer than have finished")
            else:
                differences.append(f"test.seeds: {len(test_seeds)} is fewer than have finished")
    return list(dict.fromkeys(differences))


def _config_differences(plan: CellPlan, runs: list[Run]) -> list[str]:
    """What differs in the first run to which the space would now give another id."""
    configs = {draw: plan.cell.config(json.loads(draw)) for draw in {run.draw for run in runs}}
    for run in runs:
        if plan.spec(run.phase, run.trial, run.seed, configs[run.draw]).run_id != run.run_id:
            stored, wanted = json.loads(run.config), plan.cell.resolved(json.loads(run.draw))
            return list(_differences(_flatten(stored), _flatten(wanted))) or ["a default of its core"]
    return []


def _search_settings(space: Space, plan: CellPlan) -> dict[str, Any]:
    """All that decides a cell's runs besides their configs. `search.trials` and `test.seeds` may change."""
    settings: dict[str, Any] = {"seed": space.seed}
    if plan.cell.searched:
        settings |= _flatten({"search": space.search.model_dump(mode="json", exclude={"trials"})})
        settings |= {key: {each.kind: each.values} for key, each in plan.cell.searched.items()}
    return json.loads(json.dumps(settings))


def _stored_settings(meta: Mapping[str, Any]) -> dict[CellKey, dict[str, Any]]:
    """The `_search_settings` of every cell that a space in this folder has had."""
    return {(arch, env): settings for arch, env, settings in meta.get("plans", [])}


def _digests(space: Space) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in sorted(space.user_files.items())}


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted keys, as a user would type them after --set."""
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
