"""Which runs are seeds of one cell, which logs are parts of one run, and which runs finished."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from analysis.errors import InputError
from analysis.importers.runs import LoggedRun, Options, grouped, spliced
from analysis.text import listing

FINISHED = 0.75  # of the steps of the cell's longest run

_ALGORITHMS = """a2c a3c acer appo ars c51 cql crossq ddpg dqn dreamer dreamerv3 impala marwil maskableppo ppg ppo ppo2
pqn qrdqn r2d2 rainbow recurrentppo reinforce sac td3 tqc trpo vpg"""
_CORES = "attention ffm gru gtrxl lru lstm mamba mamba2 mingru mlp rnn s4 s4d s5 transformer trxl"
_KNOWN = {*_ALGORITHMS.split(), *_CORES.split()}

_KINDS_OF_LOG = r"logs?|tb|tensorboard|events|\.?summar(y|ies)|monitors?|train(ing)?|envs?|files"
_EVALUATION = r"eval(uations?)?|valid(ation)?|test"
_INSIDE_A_RUN = re.compile(rf"(({_KINDS_OF_LOG}|{_EVALUATION})[_-]?)+")
_EMPTY_WORD = re.compile(
    rf"{_INSIDE_A_RUN.pattern}|runs?|results?|outputs?|seeds?|t|trial|agent|rep|version|offline-run|progress|"
)
_CLEANRL = re.compile(r"(?P<env>.+?)__(?P<arch>.+)__(?P<seed>\d{1,18})__\d[\d._-]*")
_TUNE_TRIAL = re.compile(r"(?P<trainable>.+?)(_[0-9a-f]{5}_\d{5}(_\d+)?|_0\d{4}|_[0-9a-f]{8}_\d+)(_(?P<tag>.*))?")
_DATE_ONWARDS = re.compile(r"(?<!\d)(20\d\d-\d\d-\d\d|20\d{6}[_T-]?\d{4}|\d\d-\d\d-\d\d$|[A-Z][a-z]{2}\d\d_\d\d-).*")
_LEADING_DATE = re.compile(r"^20\d\d-?\d\d-?\d\d([_T-]\d\d[:-]?\d\d([:-]?\d\d)?)?[_-](?=[A-Za-z])")
_UNIQUE_ID = re.compile(r"(?<![a-z\d])((?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{8,}|1\d{9}(\.\d+)?)$")
_SEED = re.compile(r"[ _,-]*(?<![a-z\d])(?:seed[ _=:-]*|s)(\d{1,18})(?![a-z\d]|\.\d)", re.IGNORECASE)
_COUNT = re.compile(r"(?:^|(?<!\de)[ _-]|(?<=[^\W\d])(?<!-v))\(?(\d{1,18})\)?$")
_SETTING = re.compile(r"(?<![a-z])(lr|layers?|heads?|size|hidden|len|stack|delay|window|depth|dim|[hklnv])$")
_ENV_ID = re.compile(r".+-v\d+")
_LEADING_ALGORITHMS = re.compile(rf"^(({'|'.join(sorted(_KNOWN))})[_-])+", re.IGNORECASE)
_EDGES = " _-.,="


class Label(NamedTuple):
    """The name of a folder, a file or a run, once seeds, dates and ids are taken out of it."""

    text: str = ""  # empty if nothing is left but a word such as `logs`
    env: str = ""
    seed: int | None = None
    of_one_run: bool = False  # the name held a seed, a counter, a date or an id
    number: int | None = None  # at the end of `text`, where it may count runs or be a setting
    stem: str = ""  # `text` without that number


@cache
def read_label(name: str, known_env: str = "") -> Label:
    if cleanrl := _CLEANRL.fullmatch(name):
        return Label(cleanrl["arch"], cleanrl["env"], int(cleanrl["seed"]), of_one_run=True)
    text = _UNIQUE_ID.sub("", _DATE_ONWARDS.sub("", _LEADING_DATE.sub("", name))).strip(_EDGES)
    seed = next(reversed([*_SEED.finditer(text)]), None)  # the last, because S4 and S5 are also cores
    text = (text[: seed.start()] + text[seed.end() :]).strip(_EDGES) if seed else text
    label = Label(seed=int(seed[1]) if seed else None, of_one_run=text != name.strip(_EDGES))
    if trial := _TUNE_TRIAL.fullmatch(text):
        algorithm, _, env = trial["trainable"].partition("_")
        text, env = (algorithm, env) if algorithms_in(algorithm) else (trial["trainable"], "")
        return label._replace(text=text + (f"[{trial['tag']}]" if trial["tag"] else ""), env=env, of_one_run=True)
    count = _COUNT.search(text)
    if count and re.split(r"[\W_]", text.lower())[-1] not in _KNOWN and text.lower() != known_env.lower():
        stem, env = _split_env(text[: count.start()].strip(_EDGES), known_env)
        if env:
            return label._replace(text=stem, env=env, of_one_run=True)
        if not seed and not _SETTING.search(stem.lower()):
            label = label._replace(number=int(count[1]), stem=stem)
    text, env = _split_env(text, known_env)
    return label._replace(text=text, env=env)


def _split_env(text: str, known_env: str) -> tuple[str, str]:
    """`ppo_CartPole-v1` as `ppo` and `CartPole-v1`."""
    spelled, env = known_env.replace("/", "-"), _LEADING_ALGORITHMS.sub("", text)
    if text and text.lower() == spelled.lower():
        return "", known_env
    if _ENV_ID.fullmatch(spelled) and spelled in text:
        return text.replace(spelled, "").strip(_EDGES), known_env
    if _ENV_ID.fullmatch(env):
        return text.removesuffix(env).strip(_EDGES), env
    return "" if _EMPTY_WORD.fullmatch(text.lower()) else text, ""


def algorithms_in(text: str) -> frozenset[str]:
    """The well-known algorithms and memory cores that a name holds."""
    words = re.findall(r"[^\W_]+", text.lower())
    return frozenset(_KNOWN.intersection([*words, *(word.rstrip("0123456789") for word in words)]))


def run_folder(log: Path) -> Path:
    """The log's folder or, if that only sorts a run's logs by kind as `tb` and `eval` do, the one above."""
    folders = (folder for folder in log.parents if folder.parent.name != ".summary")  # numbered by policy in there
    return next(folder for folder in folders if not _INSIDE_A_RUN.fullmatch(folder.name.lower()))


def is_evaluation_log(log: Path) -> bool:
    """As in `eval.csv`, `run/test/` or `eval/seed0/`. Further up a path, `test` is too common a name to tell."""
    own, *above = [folder.name.lower() for folder in log.parents[:3]]
    names = [log.stem.lower(), own, *(name for name in above if name != "test")]
    return any(_INSIDE_A_RUN.fullmatch(name) and re.search(_EVALUATION, name) for name in names)


def named_by_paths(runs: list[LoggedRun], options: Options) -> list[LoggedRun]:
    """Where a log does not name its architecture, its environment or its seed, its path may."""
    named = [_named(run, labels, options) for run, labels in _labels(runs, options).items()]
    above = {run: run.lineage[-2] for run in named if len(run.lineage) > 1 and run.arch == run.env}
    if len(set(above.values())) > 1:  # as in `old/maze` and `new/maze`
        return [replace(run, arch=above[run], family=above[run]) if run in above else run for run in named]
    return named


def named_by_flags(runs: list[LoggedRun], options: Options) -> list[LoggedRun]:
    """`--arch` may say that folders hold seeds of one thing, but not against what the logs or their names show."""
    flags = {key: name for key, name in (("arch", options.arch), ("env", options.env)) if name}
    for key in flags:
        _refuse_to_pool(key, {getattr(run, key) for run in runs if key not in run.guessed})
    by_folders = kept_apart([replace(run, settings={}, evaluation=False) for run in runs if options.arch])
    for fellows in grouped(by_folders, lambda run: options.env or run.env).values():
        # The same seed, or the same numbered folder, does not come twice among the seeds of one thing.
        seeds = {
            (run_folder(run.path).name, run.titles, run.arch) if run.seed is None else (run.seed, run.arch)
            for run in fellows
        }
        repeats = len({seed[:-1] for seed in seeds}) < len(seeds)
        if repeats or len({algorithms_in(run.arch) for run in fellows} - {frozenset()}) > 1:
            _refuse_to_pool("arch", {run.arch for run in fellows})
    return [with_names(run, flags) for run in runs]


def with_names(run: LoggedRun, chosen: dict[str, str]) -> LoggedRun:
    arch, env = chosen.get("arch", run.family), chosen.get("env", run.env)
    guessed = tuple(key for key in run.guessed if key not in chosen)
    return replace(run, arch=arch, family=arch, env=env, chosen={**run.chosen, **chosen}, guessed=guessed)


def _labels(runs: list[LoggedRun], options: Options) -> dict[LoggedRun, list[Label]]:
    """A number counts runs only near the end of a path. Above a seed or a real name it is part of a name."""
    labelled = {}
    series: dict[tuple[Path, str], list[tuple[list[Label], int]]] = defaultdict(list)
    for run in runs:
        names = [*run_folder(run.path).parts[1:], *run.titles]
        labelled[run] = labels = [read_label(name, run.env or options.env or "") for name in names]
        for index, label in reversed(list(enumerate(labels))):
            is_last = set(labels[index + 1 :]) <= {Label()}
            if label.number is not None and (_counts_runs(label) or is_last) and not run.arch:
                series[Path("/", *names[:index]), label.stem].append((labels, index))
            elif label.seed is not None or (label.text and not label.of_one_run):
                # Above another seed, `s5` is a core.
                labels[:index] = [Label(n) if n.lower() in _KNOWN else labels[i] for i, n in enumerate(names[:index])]
                break
    for (folder, stem), members in series.items():
        if _are_seeds(folder, {labels[index] for labels, index in members}, options):
            for labels, index in members:
                labels[index] = Label(stem, of_one_run=True)
    return labelled


def _counts_runs(label: Label) -> bool:
    """As the numbers in `3`, `run3` and `PPO_3` usually do."""
    return label.stem.lower() in ["", *_ALGORITHMS.split()]


def _are_seeds(folder: Path, labels: set[Label], options: Options) -> bool:
    """As `lstm_1` and `lstm_2` are, and `lstm_64` and `lstm_128` are not."""
    numbers = sorted({label.number or 0 for label in labels})
    doubling = all(number.bit_count() == 1 for number in numbers)
    if _counts_runs(min(labels)) and not (doubling and numbers[0] >= 16 and len(numbers) > 1):
        return True
    if options.numbered:
        return options.numbered == "seeds"
    if len(numbers) == 1 or all(number and number % 8 == 0 for number in numbers):
        return numbers[0] < 8
    nearly_all = numbers[0] <= 1 and numbers[-1] < 2 * len(numbers) and not doubling
    if nearly_all or numbers[-1] - numbers[0] < len(numbers):
        return True
    raise InputError(
        f"{folder}: the numbers in {listing(sorted(label.text for label in labels))} may be seeds or settings. "
        "Say which with --numbered seeds or --numbered settings."
    )


def _named(run: LoggedRun, labels: list[Label], options: Options) -> LoggedRun:
    """The last name in a path is the architecture's, unless it follows a well-known one, as in `ppo/maze`."""
    near = labels[-4 - len(run.titles) :][::-1]
    seed = next((label.seed for label in near if label.seed is not None and not run.chosen), None)
    path_env = next((label.env for label in near if label.env), "")
    cleanrl = (_CLEANRL.fullmatch(name) for name in (run_folder(run.path).name, *run.titles))
    arch, env = run.arch or next((found["arch"] for found in cleanrl if found), ""), run.env or path_env
    guessed = tuple(key for key, name in (("arch", arch), ("env", env)) if not name)
    # Recorded settings say more than the few of them in a Tune trial's name.
    texts = [label.text.partition("[")[0] if run.settings and label.of_one_run else label.text for label in labels]
    lineage = tuple(filter(None, texts))
    if not arch:
        at = max((index for index, text in enumerate(texts) if text), default=0)
        above, arch = ["", *texts, ""][at], ("logs", *lineage)[-1]
        if algorithms_in(above) and arch.lower() in _ALGORITHMS.split() and labels[at].of_one_run:
            arch = above  # Stable-Baselines3 makes a folder `PPO_1` inside the one that the user named
        elif algorithms_in(above) and not (algorithms_in(arch) or env or options.env or run.named_seed):
            arch, env = above, arch
        elif not (algorithms_in(arch) or env) and any(label.of_one_run for label in labels[at + 1 :]):
            env = arch  # the folder of the seeds may be named after either, so it is compared with no other
    others = [name for name in lineage if arch.lower() not in name.lower() and not algorithms_in(name)]
    if run.env and path_env not in ("", run.env):  # a folder named after another environment may hold a variant
        lineage = (*lineage, path_env)
    env, seed = env or ("logs", *others)[-1], seed if run.seed is None else run.seed
    return replace(run, arch=arch, family=arch, env=env, seed=seed, guessed=guessed, lineage=lineage)


def _refuse_to_pool(option: str, names: set[str]) -> None:
    if len(names) > 1:
        raise InputError(
            f"--{option} would pool {', '.join(sorted(names))} under one name. Leave it out, or import each by itself."
        )


def kept_apart(runs: Sequence[LoggedRun]) -> Iterator[LoggedRun]:
    """Runs of one name get longer ones if they differ in their folders or settings, or only some are evaluations."""
    for namesakes in grouped(runs, lambda run: (run.family, run.env)).values():
        by_path = any("arch" in run.guessed for run in namesakes)
        lineages = {run: run.lineage for run in namesakes if by_path and run.lineage and "arch" not in run.chosen}
        start = _shared_length(lineages.values())
        end = _shared_length(lineage[start:][::-1] for lineage in lineages.values())
        by_folders = defaultdict(list)
        for run in namesakes:
            own = lineages.get(run, ())[start : len(run.lineage) - end]
            says_all = own and run.family in (*own, run.env)
            by_folders["/".join(own if says_all else [*own, run.family])].append(run)
        for name, fellows in by_folders.items():
            recorded = [run.settings for run in fellows if run.settings]  # a run that recorded none differs from none
            keys = sorted({key for settings in recorded for key in settings})
            varied = [key for key in keys if len({json.dumps(settings.get(key)) for settings in recorded}) > 1]
            mixed = len({run.evaluation for run in fellows}) > 1
            for run in fellows:
                settings = ",".join(f"{key}={run.settings.get(key)}" for key in varied if run.settings)
                arch = name + " (evaluation)" * (mixed and run.evaluation) + f"[{settings}]" * bool(settings)
                yield replace(run, arch=arch)


def _shared_length(paths: Iterable[tuple[str, ...]]) -> int:
    return len(list(takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))))


def settled(runs: Sequence[LoggedRun], options: Options) -> list[LoggedRun]:
    """The runs in their cells, each joined to the logs that continue it, and marked if it is unfinished."""
    cells = grouped(kept_apart(runs), lambda run: run.cell).values()
    return [run for cell in cells for run in _judged(_join_continued(cell, options), options)]


def _join_continued(cell: list[LoggedRun], options: Options) -> list[LoggedRun]:
    """A log that begins well after step 0 continues the run that ends there."""
    logs = [run for run in cell if not run.named_seed and options.restarts != "separate"]
    begins = {log: log.curve.steps.iloc[0] for log in logs}
    first, runs = min(begins.values(), default=0), dict(zip(cell, cell, strict=True))
    for log in sorted(logs, key=begins.__getitem__):
        if begins[log] <= max(2 * first, 2 * np.diff(log.curve.steps[:6]).max(initial=0), 0.05 * log.steps):
            continue
        earlier = [key for key in logs if key in runs and begins[key] < begins[log] and _may_go_on(log, runs[key])]
        if not earlier:
            continue
        key = min(earlier, key=lambda key: (abs(begins[log] - runs[key].steps), -(key.started or 0)))
        has_its_seed = log.seed is not None and log.seed == key.seed
        if not (runs[key].steps <= begins[log] <= 2 * runs[key].steps or has_its_seed or options.restarts):
            raise InputError(
                f"{log.where} begins at step {begins[log]:,}, which is not where another run ends. Say whether it "
                f"resumes {key.where} (--restarts replace), or is a run of its own (--restarts separate)."
            )
        options.note("Logs whose steps go on from another's were read as one run", log.where)
        runs[key] = spliced(runs[key], runs.pop(log))
    return list(runs.values())


def _may_go_on(later: LoggedRun, earlier: LoggedRun) -> bool:
    other_seed = None not in (later.seed, earlier.seed) and later.seed != earlier.seed
    in_order = not (later.started and earlier.started and later.started < earlier.started)
    return in_order and not other_seed and later.per_episode == earlier.per_episode and len(earlier.curve) > 1


def _judged(cell: list[LoggedRun], options: Options) -> Iterator[LoggedRun]:
    if len({run.has_steps for run in cell}) > 1:
        without, other = (next(run for run in cell if run.has_steps == has) for has in (False, True))
        raise InputError(
            f"{without.where} has no steps, so it may repeat or be unlike {other.where}, which is also a run of "
            f"{other.arch} on {other.env}. Import only one of them, or choose another --arch."
        )
    sound = [run for run in cell if run.status != "diverged"]
    longest = max(sound or cell, key=lambda run: run.steps)
    short = {run for run in sound if run.steps < FINISHED * longest.steps and not _has_as_many_episodes(run, longest)}
    bar = _as_high_as([run for run in sound if run not in short]) if short else np.inf
    for run in cell:
        answer = options.short_runs or run.if_short
        if run not in short:
            yield replace(run, status="done") if run.status == "interrupted" else run
        elif run.score < bar or answer:
            is_done = run.score >= bar and answer == "finished"
            yield replace(run, status="done" if is_done else "interrupted", if_short=answer)
        else:
            raise InputError(
                f"{run.where} ends after {run.steps:,} of {longest.steps:,} steps, but as high as the finished runs, "
                "so it may have stopped on success. Score such runs with --short-runs finished, or leave them out "
                "with --short-runs missing."
            )


def _has_as_many_episodes(run: LoggedRun, longest: LoggedRun) -> bool:
    """Where the budget is a number of episodes, a seed whose episodes are short takes few steps."""
    counted = run.per_episode and not run.sampled and len(run.curve) > 1
    return bool(counted and run.curve.episodes.sum() == longest.curve.episodes.sum())


def _as_high_as(finished: list[LoggedRun]) -> float:
    """A little under the lowest score among the finished runs that learnt."""
    best, start = max(run.score for run in finished), min(run.drawn.min() for run in finished)
    lowest = min(run.score for run in finished if run.score >= (best + start) / 2)
    return lowest - max(0.05 * (best - start), 0.01 * abs(lowest))
