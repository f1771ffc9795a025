"""A new run among those that earlier imports stored: it joins its fellow seeds, and stays apart from the rest."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from analysis.errors import InputError
from analysis.importers.logs import LoggedRun, Warn
from analysis.importers.naming import as_evaluation
from analysis.importers.settings import named_by_settings, varied_keys
from analysis.importers.stored import StoredRun, cell_of


def placed(
    run: LoggedRun, options: Mapping[str, Any], copies: list[StoredRun], others: list[StoredRun], warn: Warn
) -> LoggedRun:
    """The run under the name that it gets in a store where it replaces `copies`, and `others` stay."""
    # A guessed name depends on what else is imported. So a seed that comes alone takes the name of its fellows.
    earlier_cells = {cell_of(old.run) for old in copies if old.run.lineage}
    for old in (stored.run for stored in others if run.guessed):
        if cell_of(old) in earlier_cells or _are_fellow_seeds(run, old):
            names = {key: getattr(old, key) for key in run.guessed}
            run = replace(run, **names, lineage=old.lineage)
            break
    wanted = run.arch
    while unlike := next(filter(None, (_apart(run, options, old) for old in others)), None):
        run = unlike
    if run.arch != wanted:
        warn(f"The store holds other runs named {wanted} on {run.env}, so these are {run.arch}. --arch names them.")
    return run


def _are_fellow_seeds(run: LoggedRun, old: LoggedRun) -> bool:
    if "arch" not in run.guessed or (run.guessed, run.lineage) != (old.guessed, old.lineage):
        return False
    same_env = "env" in run.guessed or run.env == old.env
    return same_env and run.evaluation == old.evaluation and run.settings == old.settings


def _apart(run: LoggedRun, options: Mapping[str, Any], stored: StoredRun) -> LoggedRun | None:
    """The run under a longer name, if it would otherwise be pooled with something unlike it."""
    old = stored.run
    if cell_of(old) != cell_of(run):
        return None
    refusal = InputError(
        f"The store holds runs with other settings or another --metric of {run.arch} on {run.env}, "
        f"from {old.path}. Choose another --arch."
    )
    if run.evaluation != old.evaluation and not options.get("metric"):
        return as_evaluation(run) if run.evaluation else replace(run, arch=f"{run.arch} (training)")
    metrics = {options.get("metric"), stored.options.get("metric")} - {None}
    if run.evaluation != old.evaluation or len(metrics) > 1:
        raise refusal
    if varied := varied_keys([run.settings, old.settings]):
        if "arch" in run.chosen:
            raise refusal
        return named_by_settings(run, varied)
    if run.guessed and old.guessed and run.lineage != old.lineage and "arch" not in run.chosen:
        own = [name for name in run.lineage if name not in old.lineage] or run.lineage[-2:] or [run.path.parent.name]
        return replace(run, arch=f"{run.arch} ({'/'.join(own)})")
    return None
