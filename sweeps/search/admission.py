"""What is refused before a sweep writes anything, unless its folder shows that those runs are already made."""

from pathlib import Path

from analysis import store as stores
from analysis.errors import InputError
from sweeps.search.launch import rehearse
from sweeps.search.plan import CellPlan
from sweeps.search.resources import Node, check_memory, fits_memory
from sweeps.space import Space


def refuse_new_normalizers(space: Space, folder: Path) -> None:
    """A folder that already holds runs on such an environment goes on, and its report says what is wrong."""
    refusals = {env: caveats.refusal for env, caveats in space.caveats.items() if caveats.refusal}
    if refusals and (folder / stores.STORE_NAME).exists():
        with stores.reading(folder) as db:
            for (env,) in db.execute("SELECT DISTINCT env FROM runs WHERE source = 'trained'"):
                refusals.pop(env, None)
    if refusals:
        raise InputError("\n  ".join(dict.fromkeys(refusals.values())))


def refuse_oversized(space: Space, folder: Path, node: Node, accept_code_change: bool) -> None:
    """A sweep that was finished on a larger machine can still be opened here."""
    if all(fits_memory(cell, [node]) for cell in space.cells):
        return
    plans = [CellPlan(space, cell) for cell in space.cells]
    rehearse(space, plans, folder, accept_code_change)
    for plan in plans:
        if plan.runs_left:
            check_memory(plan.cell, [node])
