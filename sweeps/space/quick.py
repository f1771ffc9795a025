"""`--quick`: shrinks any valid space to a smoke run. Most of its time goes on starting and compiling, not on steps."""

import copy
from typing import Any

from sweeps.estimate import CellWork
from sweeps.space.document import Document, put, value_at
from sweeps.space.expand import expand, find_named
from sweeps.space.problems import KeyPath
from sweeps.space.schema import LIBRARY_BLOCKS
from sweeps.space.space import Cell, Space, Variant
from sweeps.space.values import Distribution
from sweeps.spec import SCALAR_KEYS

STEPS = 2048
_MOST = {
    ("search", "repeats"): 2,
    ("search", "trials"): 2,
    ("search", "finalists"): 0,
    ("search", "seeds"): 1,
    ("test", "seeds"): 2,
    ("test", "episodes"): 8,
    ("test", "max_episode_steps"): 1000,
}
_SMALL_BATCH = {"num_envs": 8, "num_minibatches": 2, "num_epochs": 2}
_TIED_TO_THE_BATCH = ("minibatch_sequences", "num_env_runners", *(path[-1] for path in LIBRARY_BLOCKS))
_GRID_VALUES = 2
_BUDGET = 80  # CPU seconds. It leaves room, in 2 minutes on 2 CPUs, for imports, Ray and the report


def shrink(document: Document, pinned: list[KeyPath]) -> tuple[Document, list[str]]:
    """The smaller document, and the architectures and environments that it leaves out. `pinned` keys are kept."""
    small = copy.deepcopy(document)
    small.pop("screen", None)  # each size keeps a single value
    full = expand(small)
    _shrink_budgets(small, full, pinned)
    for variant in [*full.archs, *full.envs]:
        _cut_grids(small, variant, _GRID_VALUES)
    for cell in full.cells:
        for path in cell.paths.values():
            if path[0] != "train" or path[1] not in (*SCALAR_KEYS, "lambda"):
                put(small, cell.settings[path].origin, {"choice": [_smallest(cell.settings[path].value)]})
    _shrink_batches(small, full, pinned)
    space = _drop_dangling_names(small)
    while _cost(space) > _BUDGET and _cut_once(small, space, pinned):
        space = _drop_dangling_names(small)
    if not space.preset and not any(cell.searched for cell in space.cells):
        small["search"] = {"repeats": space.search.repeats, "trials": 1}
    kept = {variant.family for variant in [*space.archs, *space.envs]}
    return small, list(dict.fromkeys(each.family for each in [*full.archs, *full.envs] if each.family not in kept))


def _shrink_budgets(document: Document, space: Space, pinned: list[KeyPath]) -> None:
    for (block, key), most in _MOST.items():
        if (block, key) not in pinned:
            put(document, (str(block), key), min(most, getattr(getattr(space, block), key)))
    if space.test.memory_length:
        put(document, ("test", "memory_length"), list(space.test.memory_length[:1]))
    for cell in space.cells:
        origin = cell.origin("steps") if ("steps",) in cell.settings else ("steps",)
        if origin not in pinned:
            put(document, origin, min(STEPS, cell.value("steps", default=STEPS)))


def _shrink_batches(document: Document, space: Space, pinned: list[KeyPath]) -> None:
    """These keys have to fit each other, so they change together or not at all."""
    origins: set[KeyPath] = {("train", key) for key in _SMALL_BATCH}
    for cell in space.cells:
        for path, setting in cell.settings.items():
            if path[0] == "train" and path[1] in _TIED_TO_THE_BATCH and setting.value:
                return
            if path[0] == "train" and path[1] in _SMALL_BATCH:
                if path in cell.architecture.gridded | cell.environment.gridded or setting.origin in pinned:
                    return
                origins.add(setting.origin)
    for origin in sorted(origins, key=str):
        put(document, origin, _SMALL_BATCH[str(origin[-1])])


def _smallest(distribution: Distribution) -> Any:
    are_numbers = all(isinstance(value, int | float) for value in distribution.values)
    return min(distribution.values) if are_numbers else distribution.values[0]


def _cut_grids(document: Document, variant: Variant, most: int) -> bool:
    """Keep the first `most` values of each of the variant's grids. Returns whether any was longer."""
    was_cut = False
    for setting in variant.gridded.values():
        value = value_at(document, setting.origin)
        if isinstance(value, dict) and len(value["grid"]) > most:
            del value["grid"][most:]
            was_cut = True
    return was_cut


def _starts_slowly(cell: Cell) -> bool:
    return bool(cell.engine and cell.engine.run_seconds)


def _cost(space: Space) -> float:
    return sum(CellWork(cell.engine, space.runs_of(cell)).overhead_seconds for cell in space.cells if cell.engine)


def _cut_once(document: Document, space: Space, pinned: list[KeyPath]) -> bool:
    """Give up the least valuable thing that is left: repeats, then environments, grids and architectures."""
    slow = [cell for cell in space.cells if _starts_slowly(cell)]
    if slow and space.search.repeats > 1 and ("search", "repeats") not in pinned:
        put(document, ("search", "repeats"), 1)
    elif any(cell.searched for cell in slow) and ("search", "trials") not in pinned:
        put(document, ("search", "trials"), 1)  # with which the preset searches nothing
        for cell in filter(_starts_slowly, expand(document).cells):
            for path in cell.paths.values():
                put(document, cell.settings[path].origin, _smallest(cell.settings[path].value))
    elif slow and space.test.seeds > 1 and ("test", "seeds") not in pinned:
        put(document, ("test", "seeds"), 1)
    elif len(document["envs"]) > 1:
        del document["envs"][-1]
    elif not any(_cut_grids(document, variant, 1) for variant in [*reversed(space.archs), *space.envs]):
        if len(document["archs"]) == 1:
            return False
        document["archs"].popitem()
    return True


def _drop_dangling_names(document: Document) -> Space:
    """Make each architecture's `envs`, and `compare`, name only what is left."""
    space = expand(document)
    for name, entry in list(document["archs"].items()):
        if entry.get("envs") is None:
            continue
        envs = {cell.env: cell.environment for cell in space.cells if cell.architecture.origin == ("archs", name)}
        if not envs and len(document["archs"]) > 1:
            del document["archs"][name]
        elif not envs:
            del entry["envs"]
        elif isinstance(entry["envs"], dict):
            entry["envs"] = {key: own for key, own in entry["envs"].items() if find_named(key, space.envs)}
        else:
            entry["envs"] = list(envs)
    space = expand(document)
    if space.compare is not None:
        document["compare"] = [list(pair) for pair in space.compare] or None
    return space
