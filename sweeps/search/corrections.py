"""Runs that the first release made in a way that has since been corrected, in a folder that now goes on."""

import sqlite3
from dataclasses import dataclass, field
from typing import Any

from analysis.store import read_meta
from analysis.text import counted
from sweeps.space import Space


@dataclass
class Corrections:
    """`record` says, by environment, which runs had the corrections: `all`, the `later` ones, or `none` applied."""

    record: dict[str, Any]
    restarted_envs: list[str] = field(default_factory=list)  # their checkpoints hold another network, or other levels
    notes: list[str] = field(default_factory=list)


def find_corrections(db: sqlite3.Connection, space: Space) -> Corrections:
    """An environment with runs but no record was last run by the first release."""
    found = Corrections(read_meta(db).get("corrected", {}))
    for env, caveats in space.caveats.items():
        if env in found.record:
            continue
        query = "SELECT status FROM runs WHERE env = ? AND source = 'trained'"
        statuses = [status for (status,) in db.execute(query, [env])]
        finished = sum(status in ("done", "pruned", "diverged") for status in statuses)
        found.record[env] = "none" if not caveats.corrections else "later" if finished else "all"
        if caveats.corrections and statuses:
            found.restarted_envs.append(env)
        if caveats.corrections and finished:
            found.notes.append(
                f"An earlier release made {counted(finished, 'run')} on {env}, and "
                f"{' and '.join(caveats.corrections)}. Later runs there are corrected, so the two kinds are not "
                "comparable. Sweep it again in a new folder."
            )
        if caveats.normalizers:
            found.notes.append(
                f"{env} is wrapped in {' and '.join(caveats.normalizers)}, whose running statistics evaluation and "
                "saved policies never get, so its scores are not to be trusted. Sweep it again without that."
            )
    return found
