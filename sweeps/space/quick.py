"""`--quick`: shrinks any valid space to a smoke run. Its time goes on compiling and starting, not on steps."""

import copy
from collections.abc import Callable
from typing import Any

from sweeps.space.editing import put
from sweeps.space.grids import Variant, find_named
from sweeps.space.plan import Draft, Plan, make_plan
from sweeps.space.problems import KeyPath, Problems
from sweeps.space.searching import trials_of
from sweeps.space.values import Distribution
from sweeps.spec import SCALAR_KEYS

Document = dict[str, Any]

STEPS = 2048
_MOST = {
    ("search", "trials"): 2,
    ("search", "seeds"): 1,
    ("test", "seeds"): 2,
    ("test", "episodes"): 8,
    ("test", "max_episode_steps"): 1000,
}
_SMALL_BATCH = {"num_envs": 8, "num_minibatches": 2, "num_epochs": 2}
_GRID_VALUES = 2
# Estimates in CPU seconds. The budget leaves room, in 2 minutes on 2 cores, for imports, Ray and the report.
_BUDGET, _PER_SHAPE, _PER_RLLIB_RUN = 80, 6, 20


def shrink(document: Document, problems: Problems) -> tuple[Document, list[str]]:
    """The smaller document, and the architectures and environments that it leaves out. A --set budget is kept."""
    small = copy.deepcopy(document)
    full = _plan(small)
    is_pinned = problems.overridden.__contains__
    _shrink_budgets(small, full, is_pinned)
    for variant in [*full.archs, *full.envs]:
        _cut_grids(small, variant, _GRID_VALUES)
    for draft in full.drafts:
        for path, distribution in draft.searched().items():
            if path[0] != "train" or path[1] not in (*SCALAR_KEYS, "lambda"):
                put(small, draft.settings[path].origin, {"choice": [_smallest(distribution)]})
    _shrink_batches(small, full, is_pinned)
    plan = _drop_dangling_names(small)
    while _cost(plan) > _BUDGET and _cut_once(small, plan, is_pinned):
        plan = _drop_dangling_names(small)
    if not any(draft.searched() for draft in plan.drafts):
        small.pop("search", None)
    kept = {variant.family for variant in [*plan.archs, *plan.envs]}
    return small, list(dict.fromkeys(each.family for each in [*full.archs, *full.envs] if each.family not in kept))


def _plan(document: Document) -> Plan:
    return make_plan(document, Problems(""))


def _shrink_budgets(document: Document, plan: Plan, is_pinned: Callable[[KeyPath], bool]) -> None:
    for (block, key), most in _MOST.items():
        if not is_pinned((block, key)):
            put(document, (str(block), key), min(most, getattr(getattr(plan, block), key)))
    if plan.test.memory_length:
        put(document, ("test", "memory_length"), list(plan.test.memory_length[:1]))
    for draft in plan.drafts:
        origin = draft.origin("steps") if ("steps",) in draft.settings else ("steps",)
        if not is_pinned(origin):
            put(document, origin, min(STEPS, draft.value("steps", default=STEPS)))


def _shrink_batches(document: Document, plan: Plan, is_pinned: Callable[[KeyPath], bool]) -> None:
    """These keys have to fit each other, so they change together or not at all."""
    origins: set[KeyPath] = {("train", key) for key in _SMALL_BATCH}
    for draft in plan.drafts:
        for path, setting in draft.settings.items():
            if path[:2] in (("train", "num_env_runners"), ("train", "rllib_config")) and setting.value:
                return
            if path[0] == "train" and path[1] in _SMALL_BATCH:
                if path in draft.arch.gridded | draft.env.gridded or is_pinned(setting.origin):
                    return
                origins.add(setting.origin)
    for origin in sorted(origins, key=str):
        put(document, origin, _SMALL_BATCH[str(origin[-1])])


def _smallest(distribution: Distribution) -> Any:
    are_numbers = all(isinstance(value, int | float) for value in distribution.values)
    return min(distribution.values) if are_numbers else distribution.values[0]


def _cut_grids(document: Document, variant: Variant, most: int) -> bool:
    """Whether any grid was longer."""
    was_cut = False
    for setting in variant.gridded.values():
        value: Any = document
        for key in setting.origin:
            value = value[key]
        if isinstance(value, dict) and len(value["grid"]) > most:
            del value["grid"][most:]
            was_cut = True
    return was_cut


def _is_rllib(draft: Draft) -> bool:
    return draft.value("engine") == "rllib"


def _cost(plan: Plan) -> int:
    return sum(
        _PER_RLLIB_RUN * (trials_of(draft, plan.search) + plan.test.seeds) if _is_rllib(draft) else _PER_SHAPE
        for draft in plan.drafts
    )


def _cut_once(document: Document, plan: Plan, is_pinned: Callable[[KeyPath], bool]) -> bool:
    """Give up the least valuable thing that is left: repeats, then environments, grids and architectures."""
    slow = [draft for draft in plan.drafts if _is_rllib(draft)]
    if any(draft.searched() for draft in slow) and not is_pinned(("search", "trials")):
        for draft in slow:
            for path, distribution in draft.searched().items():
                put(document, draft.settings[path].origin, _smallest(distribution))
    elif slow and plan.test.seeds > 1 and not is_pinned(("test", "seeds")):
        put(document, ("test", "seeds"), 1)
    elif len(document["envs"]) > 1:
        del document["envs"][-1]
    elif not any(_cut_grids(document, variant, 1) for variant in [*reversed(plan.archs), *plan.envs]):
        if len(document["archs"]) == 1:
            return False
        document["archs"].popitem()
    return True


def _drop_dangling_names(document: Document) -> Plan:
    """Make each architecture's `envs`, and `compare`, name only what is left."""
    plan = _plan(document)
    for name, entry in list(document["archs"].items()):
        if entry.get("envs") is None:
            continue
        envs = {draft.env.name: draft.env for draft in plan.drafts if draft.arch.origin == ("archs", name)}
        if not envs and len(document["archs"]) > 1:
            del document["archs"][name]
        elif not envs:
            del entry["envs"]
        elif isinstance(entry["envs"], dict):
            entry["envs"] = {key: own for key, own in entry["envs"].items() if find_named(key, plan.envs)}
        else:
            entry["envs"] = list(envs)
    plan = _plan(document)
    if plan.compare is not None:
        document["compare"] = [list(pair) for pair in plan.compare] or None
    return plan
