"""Checks and measures what was asked for, and says what the time allows."""

import math
from dataclasses import replace
from time import monotonic

from analysis import text
from analysis.errors import InputError
from analysis.rules import FINALIST_SEEDS
from sweeps import machine, terminal
from sweeps.comparing.budget import MOST_SEARCHES, TRIALS, Budget, Planner, Workload
from sweeps.comparing.timing import Timing, time_cells
from sweeps.search import resources
from sweeps.search.options import LaunchOptions
from sweeps.space import Cell, Probe, Space, load_space
from sweeps.space.document import Document, apply_overrides, put
from sweeps.space.environments import endless_message, never_ends
from sweeps.space.problems import Problems

_SPLIT_KEYS = (("search", "repeats"), ("search", "trials"), ("test", "seeds"))


def check(draft: Document, overrides: list[str], probe: Probe) -> Space:
    space = load_space(draft, overrides, called="compare", probe=probe)
    if not space.preset:
        raise InputError("compare needs `preset: auto`. Leave `preset` as it is.")
    for cell in space.cells:
        if cell.random_play is None:
            raise InputError(
                f"No random episode of {cell.env} ended in time, so no plan can be made. End its episodes sooner."
            )
        if never_ends(cell.random_play, space.test):
            limit = f"envs.{cell.info.env_family}.wrappers=[{{id: TimeLimit, args: {{max_episode_steps: 500}}}}]"
            raise InputError(f"{endless_message(cell.env)} Here, add: {terminal.command('--set', limit)}")
    return space


def with_budget(space: Space, overrides: list[str], options: LaunchOptions, deadline: float) -> Document:
    """The space's document with the steps and the split that will end by `deadline`, a reading of `monotonic`."""
    at_once = _runs_at_once(space, options)
    packs = (resources.pack_size(cell, MOST_SEARCHES * TRIALS, options, machine.gpu_memory()) for cell in space.cells)
    options = replace(options, pack=options.pack or min(packs))
    terminal.say(f"Timing {text.counted(len(space.cells), 'cell')} ...")
    timings = time_cells(space, options, at_once)
    workloads = [_workload(space, *each) for each in zip(space.cells, timings, strict=True)]
    planner = Planner(workloads, at_once, options.pack or 1, space.search.finalists * FINALIST_SEEDS)
    asked: Document = {}
    apply_overrides(asked, [each for each in overrides if each.lstrip().startswith(("search", "test"))], Problems(""))
    given = (
        getattr(getattr(space, block), key) if key in (asked.get(block) or {}) else None for block, key in _SPLIT_KEYS
    )
    budget = planner.fit(deadline - monotonic(), *given)
    _print_plan(space, timings, budget, at_once)

    document = space.document
    if "steps" not in document:
        for entry in document["envs"]:
            entry.setdefault("steps", budget.steps[entry.get("name") or entry["id"]])
        if len(document["envs"]) == 1:
            document["steps"] = document["envs"][0].pop("steps")
    for path, count in zip(_SPLIT_KEYS, budget.split, strict=True):
        put(document, path, count)
    return document


def _runs_at_once(space: Space, options: LaunchOptions) -> int:
    node = resources.this_node(options)
    counts = []
    for cell in space.cells:
        request = resources.ResourceRequest.typical(cell, options.gpus_per_run)
        resources.check_memory(cell, [node], options)
        resources.check_fit(request, [node], f"{cell.arch} on {cell.env}")
        counts.append(resources.runs_at_once(request, [node], resources.estimate_memory(cell, options)))
    return min(counts)


def _workload(space: Space, cell: Cell, timing: Timing) -> Workload:
    family = cell.info.env_family
    entry = next(each for each in space.document["envs"] if family.lower() == (each.get("name") or each["id"]).lower())
    steps = cell.info.steps if "steps" in space.document | entry else None
    # An environment's cells share their steps, so the longest episodes of any of them count.
    length = max(
        each.random_play.episode_length for each in space.cells if each.random_play and each.info.env_family == family
    )
    return Workload(entry.get("name") or entry["id"], length, *timing, space.test.episodes, steps)


def _print_plan(space: Space, timings: list[Timing], budget: Budget, at_once: int) -> None:
    for env, play in {cell.env: cell.random_play for cell in space.cells if not cell.info.is_ceiling}.items():
        assert play is not None
        size = f", and observations are about {text.number(play.observation_size)}" if play.observation_size else ""
        terminal.say(
            f"{env}: at random, an episode lasts {text.number(play.episode_length)} steps and returns "
            f"{text.number(play.mean_return)} (deviation {text.number(play.return_deviation)}){size}."
        )
    steps = {name.lower(): count for name, count in budget.steps.items()}
    rows = [
        (
            cell.env,
            cell.arch,
            text.number(cell.params, 0),
            f"{1 / timing.per_step:,.0f}",
            f"{steps[cell.info.env_family.lower()]:,}",
        )
        for cell, timing in zip(space.cells, timings, strict=True)
    ]
    terminal.console().print(terminal.table(["env", "arch", ">parameters", ">steps a second", ">steps a run"], rows))
    searches, trials, seeds = budget.split
    search = f"{trials} search trials" if trials > 1 else "no search trials (the preset's first guess)"
    terminal.say(
        f"Plan: {search} and {text.counted(seeds, 'test seed')}{f', {searches} times over,' * (searches > 1)} "
        "for each cell, "
        f"{text.counted(at_once, 'run')} at a time, in about {terminal.duration(budget.seconds)}."
    )
    if budget.seconds_needed:
        minutes = math.ceil(budget.seconds_needed / 60) + 1  # and one to plan
        terminal.say(
            f"This time is too short to decide anything. About {minutes} minutes would do: --minutes {minutes}"
        )
