"""What a screen chose on each environment, and the space that is then confirmed with fresh searches."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from analysis.cells import LARGER
from sweeps.space.document import Document, value_at
from sweeps.space.expand import expand
from sweeps.space.space import Cell, Space
from sweeps.space.values import SpaceSetting


class Screened(BaseModel):
    """One environment's choices. Some depend on the clock, so the store keeps each from the moment it is made."""

    pilots: list[int] = []  # the steps of each pilot run
    steps: int | None = None
    trials: int = 1  # that tune the first shape
    seeds: int = 1  # of each shape
    shapes: dict[str, dict[str, Any]] | None = None  # each architecture's smallest that is enough, once all is chosen
    left_out: list[str] = []  # the architectures that need not be confirmed
    larger: tuple[str, dict[str, Any]] | None = None  # the best architecture and shape, unless that is its smallest
    is_cut_short: bool = False  # the deadline came while it still had runs to try
    searches: bool = True  # false if there is only time to test the first guess


def read_screened(meta: Mapping[str, Any]) -> dict[str, Screened]:
    return {env: Screened(**choices) for env, choices in meta.get("screened", {}).items()}


def first_shape(cell: Cell) -> dict[str, Any]:
    """Where a screen starts: with a middling width, and with the longest memory, so that no core starts blind."""
    starts = {key: cell.typical_draw[key] for key in cell.ladders}
    for key, values in cell.ladders.items():
        if key != "num_heads":
            starts[key] = values[-1 if key in ("memory_length", "max_seq_len") else len(values) // 2]
    return starts


def is_screened(space: Space, screened: Mapping[str, Screened]) -> bool:
    return not space.screen or all(screened.get(cell.env, Screened()).shapes for cell in space.cells)


def to_confirm(space: Space, screened: Mapping[str, Screened]) -> Space:
    """An architecture that any environment needs is confirmed on all, so that scores can be aggregated."""
    if not space.screen:
        return space
    screened = {cell.env: screened.get(cell.env, Screened()) for cell in space.cells}
    wanted = {cell.arch for cell in space.cells if cell.arch not in screened[cell.env].left_out}
    cells = []
    for cell in (cell for cell in space.cells if cell.arch in wanted):
        choices = screened[cell.env]
        if choices.shapes is None:  # its screen is still to come
            cells.append(cell)
            continue
        shape = first_shape(cell) | choices.shapes.get(cell.arch, {})
        cells.append(fixed(space, cell, shape, choices))
        if choices.larger and choices.larger[0] == cell.arch:
            cells.append(_as_larger(fixed(space, cell, choices.larger[1], choices)))
    return replace(space, cells=tuple(cells))


def fixed(space: Space, cell: Cell, shape: Mapping[str, Any], choices: Screened) -> Cell:
    """The cell with one shape, and with the screen's steps unless it has its own."""
    ladders, new = cell.ladders, copy.copy(cell)
    new.screened = {} if choices.searches else dict(cell.typical_draw)
    new.screened |= {key: shape[key] for key in ladders if key in shape}
    new.settings = {("steps",): SpaceSetting(choices.steps, ("steps",))} | cell.settings
    new.default_draw = {key: value for key, value in cell.default_draw.items() if key in new.searched}
    new.typical_draw = {key: cell.typical_draw[key] for key in new.searched}
    window = cell.info.window
    if window and "memory_length" in ladders:
        window = window * shape["memory_length"] // ladders["memory_length"][-1]
    new.info = cell.info.model_copy(
        update={
            "searched": {key: cell.info.searched[key] for key in new.searched},
            "screened": new.screened,
            "steps": new.steps,
            "trials": space.trials_of(new),
            "finalists": space.finalists_of(new),
            "window": window,
            "sequence": cell.info.sequence and new.config(new.typical_draw).train.max_seq_len,
        }
    )
    return new


def with_repeats(space: Space, repeats: int) -> Space:
    cells = tuple(map(copy.copy, space.cells))
    for cell in cells:
        cell.info = cell.info.model_copy(update={"repeats": repeats})
    return replace(space, cells=cells, search=space.search.model_copy(update={"repeats": repeats}))


def with_budget_spent(document: Mapping[str, Any], meta: Mapping[str, Any]) -> Document:
    """A stored space with the steps, searches and trials that its screen and its deadline chose, and no deadline."""
    result, screened = copy.deepcopy(dict(document)), read_screened(meta)
    space = expand(result)
    for cell in space.cells:
        if ("steps",) not in cell.settings and (steps := screened.get(cell.env, Screened()).steps):
            entry = value_at(result, cell.environment.origin)
            entry["steps"] = max(entry.get("steps", 0), steps)  # the points of a grid get the most of any
    if space.is_auto("repeats"):
        result["search"]["repeats"] = meta["search"]["repeats"]
    if space.is_auto("trials"):
        result["search"]["trials"] = space.search.trials if all(each.searches for each in screened.values()) else 1
    result.pop("minutes", None)
    return result


def _as_larger(cell: Cell) -> Cell:
    label = cell.info.arch_label and cell.info.arch_label + LARGER
    cell.info = cell.info.model_copy(update={"larger_than": cell.arch, "arch_label": label})
    cell.architecture = replace(cell.architecture, name=cell.arch + LARGER)
    return cell
