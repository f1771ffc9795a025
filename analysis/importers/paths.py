"""What a run's path says about its architecture, its environment and its seed."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from analysis.importers.labels import Label, is_algorithm, read_label, run_folder
from analysis.importers.logs import LoggedRun, Warn
from analysis.text import listing


@dataclass(frozen=True)
class Reading:
    """What a run's log says or else its path. `env` is empty if neither names one, and then `holder` stands in."""

    run: LoggedRun
    arch: str
    env: str
    holder: str  # the folder that holds the run and its fellow seeds
    lineage: tuple[str, ...]  # every name in the path that may tell the run from others, outermost first
    sure_arch: bool
    sure_env: bool


def read_paths(runs: list[LoggedRun], given_env: str, warn: Warn) -> list[Reading]:
    siblings = Counter(folder.parent for folder in {run.path.parent for run in runs})
    numbered = _numbered_seeds(runs, given_env, warn)
    readings = []
    for run in runs:
        labels = _labels(run, given_env, is_numbered=_own_path(run) in numbered)
        readings.append(_reading(run, labels, given_env, has_siblings=siblings[run.path.parent.parent] > 1))
    if len({_cell(each) for each in readings}) < len({(_cell(each), each.lineage) for each in readings}):
        return _told_apart(readings, given_env)
    return readings


def _cell(reading: Reading) -> tuple[str, str]:
    return reading.arch, reading.env or reading.holder


def _names(run: LoggedRun) -> list[str]:
    """The folders down to the run's own, and then what tells it from others in that folder."""
    titles = [title for title in run.titles if read_label(title, counted=True) != Label()]
    return [*(run_folder(run.path).parts[1:] or [""]), *titles]


def _own_path(run: LoggedRun) -> Path:
    return Path(*_names(run))


def _numbered_seeds(runs: list[LoggedRun], given_env: str, warn: Warn) -> set[Path]:
    """The runs whose names differ in a number that counts, as in `mine_1` and `mine_2`, but not in `lstm_64`."""
    series: dict[tuple[Path, str], dict[Path, str]] = defaultdict(dict)
    for run in runs:
        label = read_label(_names(run)[-1], counted=True, known_env=run.env or given_env)
        if label.doubtful_count and not run.chosen.get("arch"):
            series[_own_path(run).parent, label.text][_own_path(run)] = label.doubtful_count
    seeds: set[Path] = set()
    for counts in series.values():
        numbers = sorted(int(count) if count.isdecimal() else ord(count) for count in counts.values())
        if len(numbers) > 1 and (numbers[0] <= 1 or numbers[-1] - numbers[0] < len(numbers)):
            seeds.update(counts)
            names = listing(sorted(path.name for path in counts))
            warn(f"Guessed that {names} are seeds. If they are not, import each with its own --arch.")
    return seeds


def _labels(run: LoggedRun, given_env: str, *, is_numbered: bool) -> list[Label]:
    """A number counts runs only at the end of a path. Above a seed or a real name it is part of a name."""
    labels: list[Label] = []
    for name in reversed(_names(run)):
        counted = all(label.seed is None and (label.of_one_run or not label.text) for label in labels)
        label = read_label(name, counted=counted, known_env=run.env or given_env)
        if label.doubtful_count and (labels or not is_numbered):
            label = read_label(name, counted=False, known_env=run.env or given_env)
        if run.settings and label.of_one_run:  # they say more than the few of them in a Tune trial's name
            label = label._replace(text=label.text.partition("[")[0])
        labels.append(label)
    return labels[::-1]


def _reading(run: LoggedRun, labels: list[Label], given_env: str, *, has_siblings: bool) -> Reading:
    folders = run_folder(run.path).parts[1:] or ("",)
    # `outer` ends with the folder that holds the seeds. `inner` is the run's own folders and titles.
    depth = 1 + max((index for index in range(len(folders)) if not labels[index].of_one_run), default=0)
    outer, inner = labels[:depth], labels[depth:]
    holder = folders[depth - 1]
    if depth == len(folders):
        holder = run.path.parents[1 if has_siblings and not run.titles else 0].name
    if run.seed is None and not run.chosen:
        run = replace(run, seed=next((label.seed for label in inner[::-1] if label.seed is not None), None))
    path_env = next((label.env for label in [*outer[-3:], *inner][::-1] if label.env), "")
    env = run.env or path_env
    lineage = tuple(label.text for label in labels if label.text)
    if stated := run.arch or next((label.text for label in inner if label.stated), ""):
        return Reading(run, stated, env, holder, () if env or given_env else lineage, True, bool(env))

    # The nearest folder that is not an environment's names the architecture. In `ALGORITHM/ENV_1` that is no guess.
    above, nearest = ["", "", *(label.text for label in outer if label.text or not (label.env or label.of_one_run))][
        -2:
    ]
    own = "/".join(label.text for label in inner if label.text)
    arch = nearest or own or (above if is_algorithm(above) else folders[depth - 1])
    sure_arch = bool(nearest and not own and inner and inner[0].env)
    if run.titles and is_algorithm(labels[-1].text):
        arch = labels[-1].text
    elif depth == len(folders) and run.path.parent.name != folders[-1] and not is_algorithm(arch) and not path_env:
        arch = run.path.parent.name
    elif nearest and not env and not given_env and is_algorithm(above) and not is_algorithm(arch):
        arch, env = above, nearest
    if run.env and path_env not in ("", run.env):  # a folder named after another environment may hold a variant
        lineage = (*lineage, path_env)
    return Reading(run, arch, env, holder, lineage, sure_arch, bool(run.env or path_env))


def _told_apart(readings: list[Reading], given_env: str) -> list[Reading]:
    """Names made of all that the paths do not share, for when the nearest folder's name stands for several things."""
    lineages = [reading.lineage for reading in readings if reading.lineage]
    start = _shared_length(lineages)
    end = _shared_length([lineage[start:][::-1] for lineage in lineages])
    renamed = []
    for reading in readings:
        own = [name for name in reading.lineage[start : len(reading.lineage) - end] if name != reading.env]
        envs = [] if reading.env or given_env else _likely_envs(reading, own)
        archs = [name for name in own if name not in envs]
        if archs and is_algorithm(reading.arch) and not any(map(is_algorithm, archs)):
            archs.append(reading.arch)
        arch = reading.run.arch or "/".join(archs) or reading.arch
        renamed.append(replace(reading, arch=arch, env="/".join(envs) or reading.env))
    return renamed


def _likely_envs(reading: Reading, names: list[str]) -> list[str]:
    """Beside an architecture, the other names. Without one, the second of two, as in `ALGORITHM/ENV`."""
    if reading.run.named_seed and not reading.run.arch and len(reading.run.titles) > 1:
        return []  # the name of a line in a chart is not that of an environment
    others = [name for name in names if not is_algorithm(name)]
    if reading.sure_arch or is_algorithm(reading.arch) or len(others) < len(names):
        return others
    return names[1:][-1:]


def _shared_length(sequences: list[tuple[str, ...]]) -> int:
    differing = (index for index, items in enumerate(zip(*sequences, strict=False)) if len(set(items)) > 1)
    return next(differing, min(map(len, sequences)))
