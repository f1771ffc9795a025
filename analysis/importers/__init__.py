"""Other people's logs as runs with curves. An ordinary log is read, and an ambiguous one refused with the flag for it.

This file finds the logs and keeps one for each run. A file for each format reads them, with the help of `parsing`.
`runs` makes their curves, `grouping` sorts them into cells, and only `store` touches a store.
"""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np

from analysis.errors import InputError
from analysis.importers import evaluations, monitor, spinning_up, tensorboard, tidy, tune, wandb
from analysis.importers.grouping import is_evaluation_log, named_by_flags, named_by_paths, run_folder, settled
from analysis.importers.parsing import read_table
from analysis.importers.runs import LoggedRun, NotALog, Options, grouped, holds, is_evaluation, with_curves
from analysis.store import STORE_NAME

# A table is read by the first of these whose header it has.
TABLES: tuple[Any, ...] = (wandb, tune, spinning_up, tensorboard, tidy)


def _read_table(path: Path, options: Options) -> list[LoggedRun]:
    kind, table = read_table(path, TABLES, options)
    return kind.read(table, options)


# A trainer often logs a run several times over, so its folder is read in the first of these that gives a curve.
_OTHER_TABLES = "*.[ct]sv"
READERS: dict[str, Callable[[Any, Options], list[LoggedRun]]] = {
    "result*.json": tune.read_json,
    "*monitor.csv": monitor.read,
    "progress.csv": _read_table,
    "*tfevents*": tensorboard.read_events,
    "progress*.txt": _read_table,
    "*evaluations*.npz": evaluations.read,
    _OTHER_TABLES: _read_table,
}
_READ_TOGETHER = ("*monitor.csv", "*tfevents*")
_BY_SUFFIX = {".json": "result*.json", ".jsonl": "result*.json", ".npz": "*evaluations*.npz"}
_BEST_FIRST = ("tune", "monitor", "sb3", "events", "spinning_up", "evaluations", "chart", "table", "")


def read_logs(*paths: str | Path, warn: Callable[[str], None] = warnings.warn, **options: Any) -> list[LoggedRun]:
    """Every run in the files and folders. `options` are the fields of `Options`, and `warn` gets each note."""
    given = Options(**options)
    runs = find_runs([Path(path) for path in paths], given)
    for note in given.notes():
        warn(note)
    return runs


def find_runs(paths: Sequence[Path], options: Options) -> list[LoggedRun]:
    if options.step_scale is not None and not 0 < options.step_scale < np.inf:
        raise InputError(f"--step-scale must be above 0, not {options.step_scale}.")
    try:
        found = _read_all(list(dict.fromkeys(path.resolve() for path in paths)), options)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    runs = [run for logged in _one_log_for_each_folder(found, options) for run in with_curves(logged, options)]
    if not runs:
        raise InputError(f"No run with a return was found in {', '.join(map(str, paths))}.")
    runs = [_standing_for(run, others) for run, others in repeats_among(named_by_paths(runs, options)).items()]
    return settled(named_by_flags(runs, options), options)


def _pattern(path: Path) -> str | None:
    return next((pattern for pattern in READERS if fnmatch(path.name.lower(), pattern)), None)


def _files(root: Path) -> Iterator[Path]:
    """A link to a log that is also under `root` itself counts as that log."""
    seen = set(root.parents)
    for folder, inner, names in os.walk(root, onerror=_raise, followlinks=True):
        here = Path(folder).resolve()
        if here in seen or (here.name == "report" and (here.parent / STORE_NAME).exists()):
            inner.clear()
            continue
        seen.add(here)
        inner[:] = sorted(name for name in inner if name == ".summary" or not name.startswith((".", "lost+found")))
        for file in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            if _pattern(file) and file.is_file():
                yield file.resolve() if file.resolve().is_relative_to(root) and _pattern(file.resolve()) else file


def _raise(error: OSError) -> None:
    raise error


def _read_all(roots: list[Path], options: Options) -> list[LoggedRun]:
    root_of: dict[Path, Path] = {}
    for root in roots:
        if not root.exists():
            raise InputError(f"{root} does not exist.")
        if not (files := list(_files(root)) if root.is_dir() else [root]):
            raise InputError(f"{root} holds no CSV, result.json, progress.txt, evaluations.npz or event file.")
        root_of |= {file: root for file in files if root_of.get(file) != file}
    batches = defaultdict(list)
    for file in sorted({(file.stat().st_dev, file.stat().st_ino): file for file in reversed(root_of)}.values()):
        pattern = _pattern(file) or _BY_SUFFIX.get(file.suffix.lower(), _OTHER_TABLES)
        batches[file.parent, list(READERS).index(pattern), pattern, pattern in _READ_TOGETHER or file].append(file)
    found, refusals = [], {}
    trainers: dict[Path, str] = {}  # the folders that hold a training log, and its pattern
    for (folder, _, pattern, _), files in sorted(batches.items()):
        is_spare = pattern != _OTHER_TABLES and trainers.get(folder, pattern) != pattern
        if is_spare and trainers[folder] != "*monitor.csv":  # a monitor needs the trainer's count of steps
            continue
        if pattern == _OTHER_TABLES and root_of[files[0]] != files[0] and trainers.keys() & set(files[0].parents):
            options.note("Skipped tables in the folder of a trainer's logs; name one to import it", files[0])
            continue
        try:
            batch = files if pattern in _READ_TOGETHER else files[0]
            runs = READERS[pattern](batch, Options() if is_spare else options)
        except InputError as refusal:
            if not is_spare and not isinstance(refusal, NotALog):
                raise
            refusals[files[0]] = refusal
            continue
        for run in runs:
            evaluation = run.evaluation or is_evaluation(run.metric) or is_evaluation_log(run.path)
            found.append(replace(run, evaluation=evaluation))
            if not evaluation and not run.titles and run.curve.return_mean.notna().any():
                trainers.setdefault(folder, pattern)
    fruitful = {place for run in found for place in (run.path, *run.path.parents)}
    for file, reason in refusals.items():
        if file.parent not in trainers or _pattern(file) in (_OTHER_TABLES, None):
            if root_of[file] not in fruitful:  # nothing could be read where the user pointed
                raise reason
            options.note("Skipped files without a curve", reason)
    return found


def rank(run: LoggedRun) -> tuple[bool, bool, int]:
    """Of the logs of one run, the one with the lowest rank is kept."""
    return not len(run.known[0]), run.evaluation, _BEST_FIRST.index(run.source)


def _one_log_for_each_folder(found: list[LoggedRun], options: Options) -> list[LoggedRun]:
    """Of the logs in a run's folder and beneath it, keeps the training log in the best format."""
    logs = [run for run in found if run.evaluation or _pattern(run.path) not in (_OTHER_TABLES, None)]
    beneath = defaultdict(list)
    for run in logs:
        for folder in run.path.parents:
            beneath[folder].append(run)
    kept = dict(zip(found, found, strict=True))
    for home, runs in sorted(grouped(logs, lambda run: run_folder(run.path)).items()):
        best = min((run for run in runs if run in kept and run.source != "table"), key=rank, default=None)
        if best is None:
            continue
        nearby = [run for run in dict.fromkeys(runs + beneath[best.path.parent]) if run in kept]
        own = [run for run in nearby if _belongs_to(best, run, at_home=run_folder(run.path) == home)]
        inner = {run_folder(run.path) for run in own if not run.evaluation and run.source != best.source} - {home}
        if len(inner) > 1:
            raise InputError(
                f"{best.path} may hold the last of the {len(inner)} runs in the folders beneath it, or all of them. "
                "Name either those folders or that log, in place of the folder above."
            )
        for run in own:
            del kept[run]
            if run.evaluation > best.evaluation:
                options.note("Read the training logs, and not the same runs' evaluations", run.path)
        is_alone = sum(rank(run) == rank(best) for run in runs if run in kept) == 1
        whole = monitor.in_trainers_steps(best, sorted(own, key=rank), options) if is_alone else best
        kept[best] = _standing_for(whole, own)
    return list(kept.values())


def _belongs_to(best: LoggedRun, run: LoggedRun, *, at_home: bool) -> bool:
    """In another format a log in the run's folder is the run again. In the same one it has to show that."""
    if rank(run) != rank(best):
        return at_home or run.evaluation >= best.evaluation
    return run.source == "monitor" and run.path.parent != best.path.parent and holds([best], run, 0.95)


def _standing_for(run: LoggedRun, others: list[LoggedRun]) -> LoggedRun:
    return replace(run, repeated_in=(*run.repeated_in, *(log for other in others for log in other.logs)))


def repeats_among(runs: Sequence[LoggedRun]) -> dict[LoggedRun, list[LoggedRun]]:
    """The best log of each run, and the others: its copies, and logs in another format that show its episodes."""
    ranked = sorted(runs, key=lambda run: (rank(run), -run.steps, len(str(run.path))))
    shapes = np.array([_shape(run) for run in ranked])
    sources = np.array([run.source for run in ranked])
    repeats: dict[LoggedRun, list[LoggedRun]] = {}
    by_mark: dict[Any, list[LoggedRun]] = defaultdict(list)
    for index, run in enumerate(ranked):
        alike = (other for mark in _marks(run) for other in by_mark[mark] if is_copy(run, other))
        foreign = np.flatnonzero(sources[:index] != run.source)
        nearest = foreign[np.argsort(np.abs(shapes[foreign] - shapes[index]).sum(axis=1))[:3]]
        showing = (ranked[at] for at in nearest if ranked[at] in repeats and _shows(ranked[at], run))
        if first := next(alike, None) or next(showing, None):
            repeats[first].append(run)
            continue
        repeats[run] = []
        for mark in _marks(run):
            by_mark[mark].append(run)
    return {run: repeats[run] for run in runs if run in repeats}


def _shape(run: LoggedRun) -> np.ndarray:
    places = np.linspace(0.1, 1, 10) * run.steps
    return np.interp(places, run.known[0], run.drawn) if len(run.drawn) else np.full(10, np.nan)


def _marks(run: LoggedRun) -> Iterator[Any]:
    """Keys, of which a log and its copy share at least one."""
    returns = run.known[1]
    yield run.identity if run.unique else (run.identity, run.family, run.chosen.get("env"))
    # No other run has just these returns, unless they stay flat or climb by even stairs.
    if len(np.unique(np.diff(returns).round(6))) >= 10:
        yield len(returns), f"{returns.sum():.5g}"


def are_told_apart(one: LoggedRun, other: LoggedRun) -> bool:
    pairs = [(one.seed, other.seed), (one.chosen.get("arch"), other.chosen.get("arch"))]
    other_env = one.env != other.env and "env" not in one.guessed + other.guessed
    return other_env or any(None not in pair and pair[0] != pair[1] for pair in pairs)


def is_copy(one: LoggedRun, other: LoggedRun) -> bool:
    """Whether the returns of one are those with which the other begins."""
    shorter, longer = sorted([one.known[1], other.known[1]], key=len)
    if are_told_apart(one, other) or one.evaluation != other.evaluation:
        return False
    if one.path == other.path and one.identity != other.identity and one.named_seed and other.named_seed:
        return False
    # A seed or a folder's name recurs in other places, and so does a flat curve.
    telling = one.unique or len(np.unique(shorter)) > 1 or one.lineage == other.lineage or not one.guessed
    return telling and np.allclose(shorter, longer[: len(shorter)], rtol=1e-6, atol=0)


def _shows(whole: LoggedRun, run: LoggedRun) -> bool:
    """Whether a run's points are those of another log, or the means that a trainer took of that log's episodes."""
    steps, returns = run.known
    distinct = np.unique(returns, return_index=True)[1]
    if len(distinct) < 5 or not len(whole.drawn) or are_told_apart(whole, run) or whole.evaluation != run.evaluation:
        return False
    probes = distinct[:: len(distinct) // 10 + 1]
    # A monitor's count lags the trainer's by the episodes that are still going on.
    of_means = whole.per_episode and not run.per_episode
    near = np.searchsorted(whole.known[0], steps[probes])[:, None] + (np.arange(-32, 2) if of_means else 0)
    values = (whole.drawn if of_means else whole.known[1]).take(near, mode="clip")
    return np.isclose(values, returns[probes, None], rtol=1e-6).any(axis=1).mean() >= 0.8
