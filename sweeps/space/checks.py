"""Checks a space's settings against each other, and against each cell's engine."""

from collections.abc import Iterator
from dataclasses import replace

from analysis.scale import attainable_range
from sweeps.space.layers import is_refused, nest, report_clash
from sweeps.space.limits import MAX_RUNS
from sweeps.space.preset import BATCH_KEYS, with_batch
from sweeps.space.problems import Invalid, Problems
from sweeps.space.space import Cell, Space
from sweeps.space.values import Refused, combinations
from sweeps.spec import RunConfig, TrainConfig


def cover_grids(space: Space, problems: Problems) -> Space:
    """Gives the grid sampler, when `trials` is not set, as many trials as its largest grid has points."""
    if space.search.sampler != "grid":
        return space
    for cell in space.cells:
        for key, each in cell.searched.items():
            if each.count is None:
                message = f"`sampler: grid` cannot list a `{each.kind}` range. Use `choice`, or another sampler."
                problems.add(cell.settings[cell.paths[key]].origin, message)
    points = max((cell.grid_size for cell in space.cells if cell.searched), default=0)
    if points and "trials" not in space.search.model_fields_set:
        return replace(space, search=space.search.model_copy(update={"trials": points}))
    if points > space.search.trials:
        problems.warn(("search", "trials"), f"{space.search.trials} trials do not cover a grid of {points} points.")
    return space


def check_search(space: Space, problems: Problems) -> None:
    searching = [cell for cell in space.cells if cell.searched]
    search, test = space.search, space.test
    if (
        searching
        and search.trials == 1
        and not space.screen
        and any(problems.touches(cell.origin(*path)) for cell in searching for path in cell.paths.values())
    ):
        problems.warn(("search", "trials"), "One trial tries only one of the searched values. Raise it with --set.")
    for cell in searching:
        offered = cell.value("env", "info_metrics", default=[])
        if isinstance(offered, list) and search.metric not in (known := ["score", "auc", *offered]):
            fix = f"Use {' or '.join(known)}, or add it to the `info_metrics` of {cell.environment.family}."
            problems.add(("search", "metric"), f"Unknown metric '{search.metric}'. {fix}")
    budgets = [cell.steps for cell in searching if isinstance(cell.steps, int)]
    if search.prune and budgets and search.prune.grace_steps >= max(budgets):
        message = "Every run ends within `grace_steps`, so nothing can be pruned. Lower that, or remove `prune`."
        (problems.doubt if problems.touches(("search", "prune")) else problems.warn)(("search", "prune"), message)
    if (runs := space.runs) > MAX_RUNS:
        counts = {("search", "trials"): search.trials * search.seeds, ("search", "repeats"): search.repeats}
        counts["test", "seeds"] = test.seeds
        message = f"{runs:,} runs are more than the limit of {MAX_RUNS:,}. Use fewer searches, trials, seeds or cells."
        problems.stop(max(counts, key=counts.__getitem__), message)


def check_horizons(space: Space, problems: Problems) -> None:
    """Of a space whose cells have been built."""
    for cell in {cell.env: cell for cell in space.cells if cell.environment.horizon and not cell.is_ceiling}.values():
        origin, declared = (*cell.environment.origin, "horizon"), cell.info.score_range
        config = cell.config(cell.typical_draw).env.model_dump()
        if space.screen or space.minutes:
            other = "screen" if space.screen else "minutes"
            problems.add(origin, f"Needs every search of one value before the next, so it cannot go with `{other}`.")
        elif not (cell.environment.score_range or (declared and attainable_range(config, declared))):
            problems.add(origin, "Needs to know which score solves the task. Give the environment a `score_range`.")
        elif cell.random_play is None:
            problems.add(origin, "Needs the score of random play, which failed or was too slow here. Leave it out.")


def check_batches(cell: Cell, problems: Problems) -> bool:
    """Whether a rollout divides into sequences and minibatches in every draw."""
    keys = (*BATCH_KEYS, "minibatch_sequences")
    layer = {path: setting for path, setting in cell.under("train").items() if path[1] in keys}
    if is_refused(layer):
        return False
    try:
        for values in combinations(layer):
            TrainConfig.model_validate(nest(with_batch(values, cell.sequence)).get("train", {}))
    except ValueError as error:
        report_clash(Invalid.of(error), layer, ("train",), problems)
        return False
    return True


def check_engine_keys(cell: Cell, problems: Problems) -> None:
    samples = {path: each.samples() for path, each in cell.settings.items() if not isinstance(each.value, Refused)}
    for path, message in cell.engine.refused_keys(samples, cell.architecture.family) if cell.engine else ():
        problems.add(cell.origin(*path), message)


def check_engine_runs(cell: Cell, problems: Problems) -> None:
    """Raises ValueError if some draw makes no config."""

    def configs() -> Iterator[RunConfig]:
        return map(cell.config, combinations({key: cell.settings[path] for key, path in cell.paths.items()}))

    assert cell.engine is not None
    for key, message in cell.engine.doubts(configs()):
        problems.doubt(cell.origin(*key.split(".")), message)
    for key, message in cell.engine.refusals(configs()):
        problems.add(cell.origin(*key.split(".")), message)
