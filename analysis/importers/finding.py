"""The runs in the files and folders that a user names. A run that was logged several times over is read once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from analysis.errors import InputError
from analysis.importers.formats import FORMATS, Format, formats_of
from analysis.importers.labels import is_evaluation_log, run_folder
from analysis.importers.logs import LoggedRun, NotALog, OtherFormat, Warn
from analysis.importers.metrics import is_evaluation
from analysis.store import STORE_NAME
from analysis.text import listing


def find_runs(paths: Sequence[Path], metric: str | None, warn: Warn) -> list[LoggedRun]:
    roots = list(dict.fromkeys(path.resolve() for path in paths))
    named = {path for path in roots if not path.is_dir()}
    folders: dict[Path, dict[Path, list[Format]]] = defaultdict(dict)
    for root in roots:
        if not root.exists():
            raise InputError(f"{root} does not exist.")
        files = {file: kinds for file in _files(root) if (kinds := formats_of(file, named=file in named))}
        if not files:
            raise InputError(f"{root} holds no CSV, result.json, progress.txt, evaluations.npz or event file.")
        for file, kinds in files.items():
            folders[file.parent][file] = kinds
    found: list[tuple[LoggedRun, Format]] = []
    refusals: dict[Path, NotALog] = {}
    for _, files in sorted(folders.items()):
        found += _read_folder(files, named, refusals, metric, warn)
    for file, refusal in refusals.items():
        # A file's refusal ends the import if nothing could be read where the user pointed.
        source = file.parent if file in named else next(root for root in roots if file.is_relative_to(root))
        if not any(run.path.is_relative_to(source) and (kind.owns_folder or file not in named) for run, kind in found):
            raise refusal
        warn(f"Skipped: {refusal}")
    return _without_repeats(found, named, warn)


def _files(root: Path) -> Iterator[Path]:
    if not root.is_dir():
        yield root
    for path in sorted(root.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(root).parts)
        in_a_report = path.parent.name == "report" and (path.parents[1] / STORE_NAME).exists()
        if path.is_file() and not hidden and not in_a_report:
            yield path


def _read_folder(
    files: dict[Path, list[Format]], named: set[Path], refusals: dict[Path, NotALog], metric: str | None, warn: Warn
) -> list[tuple[LoggedRun, Format]]:
    """Adds to `refusals` the files that hold no curve."""
    found: list[tuple[LoggedRun, Format]] = []
    unread = dict(sorted(files.items()))
    owned = False
    for kind in FORMATS:
        matches = [file for file, kinds in unread.items() if kind in kinds]
        if owned:  # the rest repeats the run or is no log at all, but for a file that the user asked for
            matches = [file for file in matches if file in named and not kind.owns_folder]
        for batch in [matches] if kind.per_folder and matches else [[file] for file in matches]:
            try:
                runs = [_with_evaluation_marked(run) for run in kind.read(batch, metric, warn)]
                found += [(run, kind) for run in runs]
                owned |= kind.owns_folder and kind.matches(batch[0]) and not all(run.evaluation for run in runs)
            except NotALog as refusal:
                if isinstance(refusal, OtherFormat) and kind != files[batch[0]][-1] and not kind.per_folder:
                    continue
                refusals[batch[0]] = refusal
            for file in batch:
                del unread[file]
    if owned and (npz := [file for file in unread if file.suffix == ".npz"]):
        warn(f"Read the training logs in {npz[0].parent}, and not its {npz[0].name}. Import that file for its scores.")
    return found


def _with_evaluation_marked(run: LoggedRun) -> LoggedRun:
    return replace(run, evaluation=run.evaluation or is_evaluation(run.metric) or is_evaluation_log(run.path))


def _without_repeats(found: list[tuple[LoggedRun, Format]], named: set[Path], warn: Warn) -> list[LoggedRun]:
    """Leaves out a run's logs in other formats and folders, and its evaluations if there is a training log."""
    owners: dict[Path, tuple[LoggedRun, Format]] = {}
    for run, kind in sorted(found, key=lambda pair: (pair[0].evaluation, FORMATS.index(pair[1]))):
        if kind.owns_folder:
            owners.setdefault(run_folder(run.path), (run, kind))
    by_folder = {run.path.parent: (run, kind) for run, kind in owners.values()}
    kept, evaluations = [], []
    for run, kind in found:
        home = run_folder(run.path)
        inside = [by_folder[folder] for folder in run.path.parent.parents if folder in by_folder]
        rivals = [*inside, *([owners[home]] if home in owners else [])]
        if run.evaluation and any(not other.evaluation for other, _ in rivals):
            evaluations.append(str(run.path))
        elif first := next((other for other, its in rivals if its != kind and _repeats(run, kind, other, named)), None):
            warn(f"Skipped {run.path}: it was taken for another log of the run in {first.path.parent}.")
        else:
            kept.append(run)
    if evaluations:
        warn(f"Read the training logs, and not the same runs' evaluations: {listing(evaluations, most=3)}.")
    return kept


def _repeats(run: LoggedRun, kind: Format, owner: LoggedRun, named: set[Path]) -> bool:
    if run.evaluation != owner.evaluation:
        return False
    inside = run.path.parent.is_relative_to(owner.path.parent)
    return kind.owns_folder or run.evaluation or (inside and run.path not in named)
