"""Checks the `search` block against the cells that it will search."""

import math

from sweeps.space import limits
from sweeps.space.plan import Draft, Plan
from sweeps.space.problems import Problems
from sweeps.space.schema import DEFAULT_STEPS, SearchConfig


def trials_of(draft: Draft, search: SearchConfig) -> int:
    if not draft.searched():
        return 0
    return min(search.trials, _grid_points(draft)) if search.sampler == "grid" else search.trials


def check_search(plan: Plan, problems: Problems) -> None:
    """Also gives the grid sampler, when `trials` is not set, as many trials as its largest grid has points."""
    searching = [draft for draft in plan.drafts if draft.searched()]
    if plan.search.sampler == "grid":
        _check_grid_sampler(plan, searching, problems)
    metric = plan.search.metric
    for draft in searching:
        offered = draft.value("env", "info_metrics", default=[])
        if isinstance(offered, list) and metric not in (known := ["score", "auc", *offered]):
            fix = f"Use {' or '.join(known)}, or add it to the `info_metrics` of {draft.env.family}."
            problems.add(("search", "metric"), f"Unknown metric '{metric}'. {fix}")
    budgets = [steps for draft in searching if isinstance(steps := draft.value("steps", default=DEFAULT_STEPS), int)]
    if plan.search.prune and budgets and plan.search.prune.grace_steps >= max(budgets):
        problems.warn(("search", "prune"), "Every run ends within `grace_steps`, so nothing can be pruned.")
    runs = sum(trials_of(draft, plan.search) * plan.search.seeds + plan.test.seeds for draft in plan.drafts)
    if runs > limits.RUNS:
        key = ("test", "seeds") if plan.test.seeds * len(plan.drafts) > runs / 2 else ("search", "trials")
        problems.stop(
            key, f"{runs:,} runs are more than the limit of {limits.RUNS:,}. Use fewer trials, seeds or cells."
        )


def _grid_points(draft: Draft) -> int:
    return math.prod(each.count or 1 for each in draft.searched().values())


def _check_grid_sampler(plan: Plan, drafts: list[Draft], problems: Problems) -> None:
    for draft in drafts:
        for path, distribution in draft.searched().items():
            if distribution.count is None:
                message = (
                    f"`sampler: grid` cannot list a `{distribution.kind}` range. Use `choice`, or another sampler."
                )
                problems.add(draft.settings[path].origin, message)
    points = max(map(_grid_points, drafts), default=0)
    if points and "trials" not in plan.search.model_fields_set:
        plan.search = plan.search.model_copy(update={"trials": points})
    elif points > plan.search.trials:
        problems.warn(("search", "trials"), f"{plan.search.trials} trials do not cover a grid of {points} points.")
