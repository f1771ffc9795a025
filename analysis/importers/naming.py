"""Which runs are seeds of one cell: names from the flags, from the logs themselves, or else from their paths."""

from collections import Counter, defaultdict
from dataclasses import replace

from analysis.errors import InputError
from analysis.importers.labels import algorithms_in
from analysis.importers.logs import LoggedRun, Warn
from analysis.importers.paths import Reading, read_paths
from analysis.importers.settings import named_by_settings, varied_keys
from analysis.text import listing


def name_runs(runs: list[LoggedRun], arch: str | None, env: str | None, warn: Warn) -> list[LoggedRun]:
    readings = read_paths(runs, env or "", warn)
    if env:
        _refuse_to_pool("env", {reading.env for reading in readings if reading.sure_env})
    if arch:
        _check_pooled_archs(readings, env, warn)
    _warn_of_guesses(readings, arch, env, warn)
    return _split_cells([_named(reading, arch, env) for reading in readings], warn)


def as_evaluation(run: LoggedRun) -> LoggedRun:
    return replace(run, arch=f"{run.arch} (evaluation)")


def _refuse_to_pool(option: str, names: set[str]) -> None:
    if len(names) > 1:
        raise InputError(
            f"--{option} would pool {', '.join(sorted(names))} under one name. Leave it out, or import each by itself."
        )


def _check_pooled_archs(readings: list[Reading], env: str | None, warn: Warn) -> None:
    """`--arch` may say that folders hold seeds of one thing, but not against what the logs or their names show."""
    _refuse_to_pool("arch", {reading.run.arch for reading in readings} - {""})
    by_env = defaultdict(list)
    for reading in readings:
        by_env[env or reading.env or reading.holder].append(reading)
    for fellows in by_env.values():
        names = {reading.arch for reading in fellows}
        seeds = Counter(seed for seed, _ in {(each.run.seed, each.arch) for each in fellows} if seed is not None)
        algorithms = {algorithms_in(name) for name in names} - {frozenset()}
        sure = {reading.arch for reading in fellows if reading.sure_arch}
        if len(algorithms) > 1 or len(sure) > 1 or max(seeds.values(), default=0) > 1:
            _refuse_to_pool("arch", names)
        if len(names) > 1:
            warn(f"--arch makes seeds of {listing(sorted(names))}. If they are different things, leave it out.")


def _warn_of_guesses(readings: list[Reading], arch: str | None, env: str | None, warn: Warn) -> None:
    archs = [] if arch else sorted({reading.arch for reading in readings if not reading.sure_arch})
    envs = [] if env else sorted({reading.env or reading.holder for reading in readings if not reading.sure_env})
    for option, what, names in (("arch", "architecture", archs), ("env", "environment", envs)):
        if names:
            advice = f"--{option} gives another name" if len(names) == 1 else f"If they are one, give --{option}"
            warn(f"Guessed the {what} from the path: {listing(names)}. {advice}.")


def _named(reading: Reading, arch: str | None, env: str | None) -> LoggedRun:
    flags = {key: name for key, name in (("arch", arch), ("env", env)) if name}
    stated = {"arch": reading.sure_arch and not reading.lineage, "env": reading.sure_env}
    return replace(
        reading.run,
        arch=arch or reading.arch,
        env=env or reading.env or reading.holder,
        chosen=reading.run.chosen | flags,
        guessed=tuple(key for key in stated if not stated[key] and key not in {**flags, **reading.run.chosen}),
        lineage=reading.lineage,
    )


def _split_cells(runs: list[LoggedRun], warn: Warn) -> list[LoggedRun]:
    """Neither the trials of a hyperparameter search nor training and evaluation logs are seeds of one another."""
    cells = defaultdict(list)
    for run in runs:
        cells[run.arch, run.env].append(run)
    named = []
    for (arch, _), fellows in cells.items():
        if mixed := len({run.evaluation for run in fellows}) > 1:
            warn(f"Some logs of {arch} are of evaluation and some of training, so they were kept apart.")
        if varied := varied_keys([run.settings for run in fellows]):
            warn(f"The runs of {arch} differ in {', '.join(varied)}, so each setting keeps a name of its own.")
        for run in fellows:
            named.append(named_by_settings(as_evaluation(run) if mixed and run.evaluation else run, varied))
    return named
