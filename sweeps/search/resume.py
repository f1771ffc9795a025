"""Whether a space may go on in a folder that already holds results, and what that changes in the store."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from analysis import fingerprints
from analysis.cells import CellKey
from analysis.errors import InputError
from analysis.files import write_files
from analysis.rules import BROKEN, ENDED_AS_PLANNED, UNFINISHED
from analysis.store import STORE_NAME, Store, StoredRun, StoreReader, reading
from archs import saved_code
from archs.saved_code import digests_of
from sweeps import terminal
from sweeps.search import added, climbing
from sweeps.search.migration import Corrections, find_corrections
from sweeps.search.options import REMEMBERED_OPTIONS, LaunchOptions
from sweeps.search.protocol import SearchPlan, plans_of, read_stored_runs
from sweeps.space import Cell, Space
from sweeps.space.screened import read_screened, to_confirm, with_repeats

MOST_DIFFERENCES_SHOWN = 12
_UNITS = {"test.seeds": "Test seeds", "search.repeats": "Searches"}


@dataclass
class Changes:
    corrections: Corrections
    stale_runs: set[str] = field(default_factory=set)  # never gave a result, and the space no longer asks for them
    retried_statuses: tuple[str, ...] = ()
    dropped_cells: list[CellKey] = field(default_factory=list)
    changed_files: list[str] = field(default_factory=list)
    changed_envs: list[str] = field(default_factory=list)  # by their fingerprints
    raised: dict[str, tuple[int, int | str]] = field(default_factory=dict)  # after scores were known: from, to
    evaluations: list[str] = field(default_factory=list)  # what to say of those that were added

    @property
    def changed(self) -> list[str]:
        return [*self.changed_files, *(f"the behaviour of {env}" for env in self.changed_envs)]

    @property
    def notes(self) -> list[str]:
        """Sentences that a report must disclose."""
        notes = [*self.corrections.notes, *self.evaluations]
        if self.changed:
            notes.append(
                f"{', '.join(self.changed)} changed during the sweep, and --accept-code-change let it go on: "
                "earlier runs used other code than later ones."
            )
        for key, (before, now) in self.raised.items():
            notes.append(f"{_UNITS[key]} were added later: {key} went from {before} to {now} after scores were known.")
        if self.dropped_cells:
            names = ", ".join(f"{arch} on {env}" for arch, env in self.dropped_cells)
            notes.append(f"Taken out of the space after it had run: {names}. The store keeps those runs as superseded.")
        return notes


def preview(space: Space, folder: Path, options: LaunchOptions) -> list[SearchPlan]:
    """The plans with the results that the folder holds. Refuses what a launch would, and writes nothing."""
    if not (folder / STORE_NAME).exists():
        return plans_of(climbing.reached(space, ()))
    with reading(folder) as store:
        plans = plans_of(space := as_it_stands(space, store))
        read_stored_runs(store, plans, without=find_changes(store, space, plans, options).stale_runs)
        return [] if has_used_its_time(space, store.meta(), options) else plans


def as_it_stands(space: Space, store: StoreReader) -> Space:
    """With what its screen has chosen, the values that its horizons have reached, and the rounds a deadline allowed."""
    space = to_confirm(space, read_screened(store.meta()))
    if space.climbs:
        space = climbing.reached(space, store.cells().keys() | {run.cell for run in store.runs()})
    if not space.is_auto("repeats"):
        return space
    return with_repeats(space, max([space.search.repeats, *(run.repeat + 1 for run in store.runs(source="trained"))]))


def has_used_its_time(space: Space, meta: Mapping[str, Any], options: LaunchOptions) -> bool:
    """A sweep that goes on until its deadline is finished then, unless `--minutes` gives it another."""
    is_known = {cell.key for cell in space.cells} <= _stored_settings(meta).keys()
    has_ended = (rounds := meta.get("rounds")) and rounds["done"] and not rounds["planned"]
    return bool(space.is_auto("repeats") and has_ended and is_known and not (options.minutes or options.retry_failed))


def find_changes(store: StoreReader, space: Space, plans: Sequence[SearchPlan], options: LaunchOptions) -> Changes:
    """Compare a space with what is stored, changing nothing. Raises InputError if results would be altered or mixed."""
    meta, runs, wanted = store.meta(), store.runs(), {cell.key for cell in space.cells}
    _refuse_mixing(store.folder, meta, runs, space, wanted)
    changes = Changes(find_corrections(store, space))

    settings, runs_by_cell, refusals = _stored_settings(meta), defaultdict(list), defaultdict(list)
    for run in (run for run in runs if run.phase != "screen"):
        runs_by_cell[run.cell].append(run)
    for cell, searches in groupby(plans, lambda plan: plan.cell.key):
        if cell in runs_by_cell and cell in settings:
            for difference in _compare_cell(space, list(searches), runs_by_cell[cell], settings[cell], changes):
                refusals[difference].append(cell)
    if refusals:
        raise InputError(_refusal(store.folder, refusals))

    trained = [run for run in runs if run.source == "trained"]
    changes.dropped_cells = sorted((runs_by_cell.keys() & settings.keys() & store.cells().keys()) - wanted)
    has_new_defaults = is_from_earlier_release(meta) and not space.document.get("earlier_release")
    if has_new_defaults and (changes.dropped_cells or changes.stale_runs):  # which the user may not have meant
        raise InputError(f"This space no longer matches the runs in {store.folder}. {how_to_finish(store.folder)}")
    if any(run.phase == "test" and run.status == "done" for run in trained):
        counts = {
            "test.seeds": (meta["test"]["seeds"], space.test.seeds),
            "search.repeats": (meta["search"].get("repeats", 1), space.search.repeats),
        }
        changes.raised = {key: (before, now) for key, (before, now) in counts.items() if now > before}
        if space.is_auto("repeats"):  # only a deadline that was reached has shown its scores
            changes.raised.pop("search.repeats", None)
            if (done := (meta.get("rounds") or {}).get("done")) and not has_used_its_time(space, meta, options):
                changes.raised["search.repeats"] = done, "as many as the time allowed"
    if any(run.steps or run.status == "failed" for run in trained):
        digests = meta.get("code", {})
        changes.changed_files = [
            name for name, now in digests_of(space.user_files).items() if digests.get(name, now) != now
        ]
        played = {run.env for run in trained if run.steps}
        changed_envs = fingerprints.changed(meta.get("fingerprints", {}), space.fingerprints)
        changes.changed_envs = [env for env in changed_envs if env in played]
    if changes.changed and not options.accept_code_change:
        cause = "" if changes.changed_files else " Has a data file or an installed package changed?"
        raise InputError(
            f"Since the runs in {store.folder} were made, {', '.join(changes.changed)} changed.{cause} Undo the "
            "change, choose another --out, or pass --accept-code-change, which the report will disclose."
        )
    if options.retry_failed:  # a diverged run would only diverge again, unless the code has changed
        changes.retried_statuses = BROKEN if changes.changed else ("failed",)
    changes.evaluations = added.disclosures(store, space)
    for cell in space.cells:  # other evaluations give a run another id, so one that is still to finish starts again
        for run in runs_by_cell[cell.key]:
            is_open = run.status in (*UNFINISHED, *changes.retried_statuses) and run.run_id not in changes.stale_runs
            if is_open and added.spec_of(run, cell.config(json.loads(run.draw))).run_id != run.run_id:
                changes.stale_runs.add(run.run_id)
    return changes


def is_from_earlier_release(meta: Mapping[str, Any]) -> bool:
    return bool(meta.get("space", {}).get("earlier_release"))


def how_to_finish(folder: Path) -> str:
    return f"To go on with that sweep as it began, run: {terminal.command('memsweep', 'resume', folder)}"


def apply_changes(store: Store, launch: int, space: Space, changes: Changes, options: LaunchOptions) -> None:
    """Make the store that of this space. The caller commits."""
    meta, wanted = store.meta(), {cell.key for cell in space.cells}
    store.delete_runs(changes.stale_runs)
    for run in store.runs(source="trained"):
        if changes.changed_files or run.env in (*changes.changed_envs, *changes.corrections.restarted_envs):
            store.delete_checkpoint(run.run_id)  # so that no run is made half by old code and half by new
        if run.cell in wanted and run.phase != "screen" and run.status in changes.retried_statuses:
            store.update_run(run.run_id, status="interrupted", error=None)
    store.set_meta(
        name=space.name,
        launch=launch,
        quick=space.quick,
        space=space.stored_document,
        space_folder=os.path.relpath(space.original, store.folder.resolve()),
        compare=space.compare,
        search=space.search.model_dump(mode="json"),
        test=space.test.model_dump(mode="json"),
        code=meta.get("code", {}) | digests_of(space.user_files),
        code_copy=_keep_code(space, store.folder),
        fingerprints=meta.get("fingerprints", {}) | space.fingerprints,
        notes=space.notes,
        options={name: getattr(options, name) for name in REMEMBERED_OPTIONS},
        files_used=space.files_used,
        **changes.corrections.records,
    )


def put_cells(store: Store, space: Space) -> None:
    settings = _stored_settings(store.meta())
    for key in settings.keys() - {cell.key for cell in space.cells}:
        store.remove_cell(key)
    for position, cell in enumerate(space.cells):
        store.put_cell(cell.key, position, cell.info)
        store.restore_search(cell.key)
        settings[cell.key] = _search_settings(space, cell)
    store.set_meta(plans=[[*cell, cell_settings] for cell, cell_settings in settings.items()])


def _keep_code(space: Space, results: Path) -> str | None:
    """The folder of the copy, from `results`."""
    folder, files = saved_code.copy_of(space.user_files, results, space.original)
    saved_code.remember(space.references, space.user_files, space.folder, results / folder)
    if not space.user_files:
        return None
    write_files(results, folder, {f"{folder}/{name}": content for name, content in files.items()})
    return folder


def _refuse_mixing(
    folder: Path, meta: dict[str, Any], runs: list[StoredRun], space: Space, wanted: set[CellKey]
) -> None:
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
        raise InputError(
            f"{folder} holds the sweep '{meta.get('name')}', with other cells. Choose another --out. "
            + how_to_finish(folder)
        )


def _any_to_keep(runs: list[StoredRun]) -> bool:
    """Runs that failed or diverged must not stand in the way of mending their settings."""
    return any(run.status in ENDED_AS_PLANNED for run in runs)


def _compare_cell(
    space: Space, plans: list[SearchPlan], runs: list[StoredRun], before: dict[str, Any], changes: Changes
) -> list[str]:
    """The differences that forbid going on with this cell. Runs that can simply be dropped are added to `changes`."""
    cell = plans[0].cell
    now = _search_settings(space, cell)
    last_trial = max(run.trial for run in runs)
    if now.get("search.seeds", 0) > before.get("search.seeds", 0) > 0 and not plans[0].history_needed(last_trial):
        now["search.seeds"] = before["search.seeds"]  # allowed, since no trial so far has learned from another
    if differences := list(_differences(before, now)) or _config_differences(cell, runs):
        changes.stale_runs.update(run.run_id for run in runs)
        return differences if _any_to_keep(runs) else []

    for run in runs:
        if lowered := _lowered_past(run, plans):
            if run.status in UNFINISHED:
                changes.stale_runs.add(run.run_id)
            else:
                differences.append(f"{lowered} is fewer than have finished")
    return list(dict.fromkeys(differences))


def _lowered_past(run: StoredRun, plans: list[SearchPlan]) -> str | None:
    """The count, and its value, that no longer reaches this run."""
    info = plans[0].info
    if run.repeat >= info.repeats:
        return f"search.repeats: {info.repeats}"
    if run.trial >= max(info.trials, 1):
        return f"search.trials: {info.trials}"
    if run.phase == "test" and run.seed not in plans[run.repeat].test_seeds:
        return f"test.seeds: {info.test_seeds}"
    return None


def _config_differences(cell: Cell, runs: list[StoredRun]) -> list[str]:
    """What differs in the first run to which the space would now give another id. Evaluations may differ."""
    configs = {draw: cell.config(json.loads(draw)) for draw in {run.draw for run in runs}}
    for run in runs:
        config = added.as_trained(configs[run.draw], run)
        if added.spec_of(run, config).run_id != run.run_id:
            stored = json.loads(run.config)
            wanted = cell.spelled_out(config)
            return list(_differences(_flatten(stored), _flatten(wanted))) or ["a default of its core"]
    return []


def _search_settings(space: Space, cell: Cell) -> dict[str, Any]:
    """All that decides a cell's runs besides their configs and how many searches, trials and test seeds there are."""
    settings: dict[str, Any] = {"seed": space.seed}
    if cell.searched:
        settings |= _flatten({"search": space.search.model_dump(mode="json", exclude={"repeats", "trials"})})
        settings |= {key: {each.kind: each.values} for key, each in cell.searched.items()}
        if not space.search.finalists:  # as in a store that is older than the key
            del settings["search.finalists"]
    return json.loads(json.dumps(settings))


def _stored_settings(meta: Mapping[str, Any]) -> dict[CellKey, dict[str, Any]]:
    """The `_search_settings` of every cell that a space in this folder has had."""
    return {(arch, env): settings for arch, env, settings in meta.get("plans", [])}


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
    lines = [f"This space does not match {folder}. These changes would alter finished runs:"]
    for difference, cells in list(refusals.items())[:MOST_DIFFERENCES_SHOWN]:
        others = f" and {len(cells) - 1} more" if len(cells) > 1 else ""
        lines.append(f"  {difference} ({cells[0][0]} on {cells[0][1]}{others})")
    return "\n".join([*lines, "Undo them, or choose another --out. Nothing was changed.", how_to_finish(folder)])
