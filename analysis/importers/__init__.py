"""Other people's logs as runs with curves. Nothing here but `storing` and `stored` touches a store.

`finding` reads each run once, in one of the `formats`. `curves` gives it one row for each step, `naming` puts it in a
cell, and `continuing` joins the parts of a continued run.
"""

import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path

from analysis.errors import InputError
from analysis.importers.continuing import join_continued
from analysis.importers.curves import curve_of
from analysis.importers.doubts import warn_of_odd_seeds
from analysis.importers.finding import find_runs
from analysis.importers.logs import LoggedRun, Warn
from analysis.importers.metrics import TUNE_PREFIX, has_a_point_per_episode
from analysis.importers.naming import name_runs

__all__ = ["LoggedRun", "read_logs"]


def read_logs(
    *paths: str | Path,
    arch: str | None = None,
    env: str | None = None,
    metric: str | None = None,
    step_scale: float = 1,
    step_offset: float = 0,
    per_episode: bool | None = None,
    warn: Warn = warnings.warn,
) -> list[LoggedRun]:
    """Every run in the files and folders, with environment steps = (logged step + step_offset) x step_scale.

    `per_episode` says whether each point is one episode's return. By default the format and the metric's name tell.
    """
    if not 0 < step_scale < float("inf"):
        raise InputError(f"--step-scale must be above 0, not {step_scale}.")
    warn = cache(warn)  # many runs give the same warning, and once is enough
    try:
        found = find_runs([Path(path) for path in paths], metric, warn)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    runs = []
    for logged in found:
        episodic = has_a_point_per_episode(logged, warn) if per_episode is None else per_episode
        run = replace(logged, curve=curve_of(logged.curve, per_episode=episodic), per_episode=episodic)
        if run.curve.return_mean.isna().all():
            warn(f"{run.path}: skipped a run without any return ({run.identity}).")
            continue
        if run.curve.return_mean.isna().iloc[-1]:
            warn(f"{run.path}: a run ({run.identity}) ends without a return, so its score is the last that it has.")
        runs.append(_in_environment_steps(run, step_scale, step_offset, warn))
    if not runs:
        raise InputError(f"No run with a return was found in {', '.join(map(str, paths))}.")
    runs = join_continued(name_runs(runs, arch, env, warn), warn)
    warn_of_odd_seeds(runs, warn)
    return runs


def _in_environment_steps(run: LoggedRun, scale: float, offset: float, warn: Warn) -> LoggedRun:
    if scale != 1 and run.metric.startswith(TUNE_PREFIX) and run.curve.steps.diff().min() > 1:
        warn("RLlib's event files give environment steps already, and --step-scale multiplied those. Leave it out.")
    steps = ((run.curve.steps + offset) * scale).round()
    if not steps.between(0, 2**62).all() or steps.duplicated().any():
        raise InputError(f"{run.path}: steps must be distinct whole numbers from 0 up. Check --step-scale.")
    return replace(run, curve=run.curve.assign(steps=steps.astype("int64")))
