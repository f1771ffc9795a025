"""The formats that can be imported, and the files that each is tried on."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from analysis.importers import evaluations, monitor, spinning_up, tensorboard, tensorboard_export, tidy, tune, wandb
from analysis.importers.logs import LoggedRun, Warn

Reader = Callable[[Sequence[Path], str | None, Warn], list[LoggedRun]]


class Format(NamedTuple):
    pattern: str
    read: Reader
    per_folder: bool = False  # all such files of one folder are read together
    owns_folder: bool = False  # a tool writes it into a folder for one run, so other logs there repeat that run

    def matches(self, path: Path) -> bool:
        return fnmatch(path.name.lower(), self.pattern)


def _single(read: Callable[[Path, str | None, Warn], list[LoggedRun]]) -> Reader:
    return lambda paths, metric, warn: read(paths[0], metric, warn)


# A run is often logged several times over, so its folder is read in the first of these formats that gives a curve.
FORMATS = (
    Format("result*.json", _single(tune.read_json), owns_folder=True),
    Format("*monitor.csv", monitor.read, per_folder=True, owns_folder=True),
    Format("progress.csv", _single(tune.read_csv), owns_folder=True),
    Format("*tfevents*", tensorboard.read, per_folder=True, owns_folder=True),
    Format("progress*.txt", _single(spinning_up.read)),
    Format("*evaluations*.npz", _single(evaluations.read)),
    # A table with any other name is read by the first of these whose header it has.
    Format("*.[ct]sv", _single(wandb.read)),
    Format("*.[ct]sv", _single(tune.read_csv)),
    Format("*.[ct]sv", _single(spinning_up.read)),
    Format("*.[ct]sv", _single(tensorboard_export.read)),
    Format("*.[ct]sv", _single(tidy.read)),
)


def formats_of(path: Path, *, named: bool) -> list[Format]:
    """A file that the user named is tried whatever its name."""
    found = [kind for kind in FORMATS if kind.matches(path)]
    if found or not named:
        return found
    by_suffix = {".json": "result.json", ".jsonl": "result.json", ".npz": "evaluations.npz"}
    usual_name = Path(by_suffix.get(path.suffix.lower(), "table.csv"))
    return formats_of(usual_name, named=False)
