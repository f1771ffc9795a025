"""Other people's logs as runs with curves. Nothing here but `storing` touches a store."""

import json
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from analysis.errors import InputError
from analysis.importers import monitor, tensorboard, tune
from analysis.importers.logs import LoggedRun, NotALog, Warn
from analysis.store import STORE_NAME

__all__ = ["LoggedRun", "read_logs"]

Reader = Callable[[Sequence[Path], str | None, Warn], list[LoggedRun]]


class Format(NamedTuple):
    pattern: str
    read: Reader
    per_folder: bool  # all such files of one folder are one run


def _single(read: Callable[[Path, str | None, Warn], list[LoggedRun]]) -> Reader:
    return lambda paths, metric, warn: read(paths[0], metric, warn)


# A run is often logged several times over, so a folder is read in the first of these formats that gives a curve.
FORMATS = (
    Format("result*.json", _single(tune.read_json), per_folder=False),
    Format("*monitor.csv", monitor.read, per_folder=True),
    Format("progress.csv", _single(tune.read_csv), per_folder=False),
    Format("*tfevents*", tensorboard.read, per_folder=True),
    Format("*.[ct]sv", _single(tune.read_csv), per_folder=False),
)


def read_logs(
    *paths: str | Path,
    arch: str | None = None,
    env: str | None = None,
    metric: str | None = None,
    step_scale: float = 1,
    step_offset: float = 0,
    warn: Warn = warnings.warn,
) -> list[LoggedRun]:
    """Every run in the files and folders, with environment steps = (logged step + step_offset) x step_scale."""
    if not 0 < step_scale < float("inf"):
        raise InputError(f"--step-scale must be above 0, not {step_scale}.")
    try:
        found = list(_read_paths([Path(path) for path in paths], metric, warn))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    runs = []
    for run, group in found:
        if run.curve.return_mean.isna().all():
            warn(f"{run.path}: skipped a run without any return ({run.identity}).")
            continue
        if run.curve.return_mean.isna().iloc[-1]:
            warn(f"{run.path}: a run ({run.identity}) ends without a return, so its score is the last that it has.")
        steps = ((run.curve.steps + step_offset) * step_scale).round()
        if not steps.between(0, 2**62).all() or steps.duplicated().any():
            raise InputError(f"{run.path}: steps must be distinct whole numbers from 0 up. Check --step-scale.")
        curve = run.curve.assign(steps=steps.astype("int64"))
        runs.append(replace(run, curve=curve, arch=arch or run.arch or group, env=env or run.env or group))
    if not runs:
        raise InputError(f"No run with a return was found in {', '.join(map(str, paths))}.")
    for option, given in (("arch", arch), ("env", env)):
        logged = sorted({getattr(run, option) for run, _ in found} - {""})
        if given and len(logged) > 1:
            raise InputError(f"--{option} would pool {', '.join(logged)} under one name. Leave it out.")
    return _split_by_settings(runs, warn)


def _read_paths(paths: list[Path], metric: str | None, warn: Warn) -> Iterator[tuple[LoggedRun, str]]:
    """Each run, with the name of the folder that holds it and any fellow seeds."""
    batches: dict[tuple[Reader, Path], list[Path]] = defaultdict(list)
    for path in dict.fromkeys(path.resolve() for path in paths):
        if path.is_dir():
            yield from _read_tree(path, metric, warn)
        elif not path.exists():
            raise InputError(f"{path} does not exist.")
        else:
            fallback = FORMATS[0] if path.suffix.lower() in (".json", ".jsonl") else FORMATS[-1]
            kind = _format_of(path) or fallback
            batches[kind.read, path.parent if kind.per_folder else path].append(path)
    for (read, _), files in batches.items():
        yield from ((run, files[0].parent.name) for run in read(sorted(files), metric, warn))


def _read_tree(root: Path, metric: str | None, warn: Warn) -> list[tuple[LoggedRun, str]]:
    folders: dict[Path, list[Path]] = defaultdict(list)
    for path in sorted(root.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
        if path.is_file() and not hidden:
            folders[path.parent].append(path)
    found: list[LoggedRun] = []
    refusals: list[NotALog] = []
    read_already: dict[Path, Format] = {}
    for folder, files in sorted(folders.items()):
        if folder.name == "report" and (folder.parent / STORE_NAME).exists():
            continue
        above = next((parent for parent in folder.parents if parent in read_already), None)
        for kind in FORMATS:
            matches = [file for file in files if _format_of(file) is kind]
            if matches and above and kind is not read_already[above]:
                warn(f"Skipped {folder}: it lies inside the run in {above}.")
                break
            runs = []
            for batch in [matches] if kind.per_folder and matches else [[file] for file in matches]:
                try:
                    runs += kind.read(batch, metric, warn)
                except NotALog as refusal:
                    refusals.append(refusal)
            found += runs
            if runs and kind is not FORMATS[-1]:
                read_already[folder] = kind
                break
    if not found:
        raise refusals[0] if refusals else InputError(f"{root} holds no CSV, result.json, monitor or event file.")
    for passed_over in refusals:
        warn(f"Skipped: {passed_over}")
    siblings = Counter(folder.parent for folder in {run.path.parent for run in found})
    return [(run, run.path.parents[1 if siblings[run.path.parent.parent] > 1 else 0].name) for run in found]


def _format_of(path: Path) -> Format | None:
    return next((kind for kind in FORMATS if fnmatch(path.name.lower(), kind.pattern)), None)


def _split_by_settings(runs: list[LoggedRun], warn: Warn) -> list[LoggedRun]:
    """The trials of a hyperparameter search are not seeds of one another: each setting gets a name of its own."""
    cells = defaultdict(list)
    for run in runs:
        cells[run.arch, run.env].append(run)
    named = []
    for (arch, _), fellows in cells.items():
        known = [run.settings for run in fellows if run.settings]
        keys = sorted({key for values in known for key in values})
        varied = [key for key in keys if len({json.dumps(values.get(key)) for values in known}) > 1]
        if varied:
            warn(f"The runs of {arch} differ in {', '.join(varied)}, so each setting keeps a name of its own.")
        for run in fellows:
            suffix = ",".join(f"{key}={run.settings.get(key)}" for key in varied)
            named.append(replace(run, arch=f"{arch}[{suffix}]") if varied else run)
    return named
