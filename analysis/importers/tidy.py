"""A CSV with one row per point: arch, env, seed, steps, return, and optionally seconds and episode."""

import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from analysis.importers.curves import points_of
from analysis.importers.delimited import Sheet, read_sheet
from analysis.importers.logs import LoggedRun, NotALog, Warn, no_metric
from analysis.importers.metrics import is_episodic
from analysis.importers.settings import seed_of
from analysis.text import one_line

STEPS = ("steps", "step")


def read(path: Path, metric: str | None, warn: Warn) -> list[LoggedRun]:
    expected = "the columns arch, env, seed, steps and return"
    sheet = read_sheet(path, lambda header: len(header) > 1 and bool(set(STEPS) & set(header)), expected, warn)
    column = sheet.find([metric or "return"])
    if column is None:
        raise no_metric(path, metric or "return", sheet.header)
    if not sheet.rows:
        raise NotALog(f"{path} has a header but no rows.")
    counter = sheet.find(STEPS)
    steps, returns, seconds = sheet.numbers(counter, column, sheet.find(["seconds"]), count=counter)
    episodes = sheet.texts("episode") if "episode" in sheet.header else [""] * len(steps)
    runs: dict[tuple[str, str, str], dict[tuple[float, str], int]] = defaultdict(dict)
    for row, (arch, env, seed) in enumerate(
        zip(*(_labels(sheet, n, warn) for n in ("arch", "env", "seed")), strict=True)
    ):
        if not np.isfinite(steps[row]):
            raise sheet.fail(row, "steps is empty. Fill it in, or remove the line.")
        points, point = runs[arch, env, seed.removesuffix(".0")], (steps[row], episodes[row])
        earlier = points.setdefault(point, row)
        if np.isnan(returns[earlier]):
            points[point] = row
        elif returns[earlier] != returns[row] and not np.isnan(returns[row]):
            raise sheet.fail(
                row,
                f"line {sheet.lines[earlier]} gives another return for the same arch, env, seed and steps. "
                "Give each run a seed of its own.",
            )
    found = []
    for (arch, env, seed), points in runs.items():
        rows = sorted(points.values(), key=lambda row: steps[row])
        curve = points_of(steps=steps[rows], return_mean=returns[rows], seconds=seconds[rows])
        number = seed_of(seed)
        identity = f"seed {seed if number is None else number}" if seed else path.name
        run = LoggedRun(
            path, curve, identity, arch, env, number, named_seed=bool(seed), metric=column, titles=(path.stem,)
        )
        per_episode = is_episodic(column) or _counts_up([episodes[row] for row in rows])
        chosen = {key: name for key, name in (("arch", arch), ("env", env)) if name}
        found.append(replace(run, per_episode=per_episode, chosen=chosen))
    return found


def _counts_up(episodes: list[str]) -> bool:
    """Whether the rows are of consecutive episodes, and not of every tenth or hundredth."""
    numbers = sorted(int(episode) for episode in episodes if episode.isdecimal())
    return len(numbers) == len(episodes) > 1 and bool((np.diff(numbers) == 1).all())


def _labels(sheet: Sheet, column: str, warn: Warn) -> list[str]:
    if column not in sheet.header:
        return [""] * len(sheet.rows)
    cleaned = {text: one_line(unicodedata.normalize("NFC", text)) for text in dict.fromkeys(sheet.texts(column))}
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(cleaned.values()):
        if (first := spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)) != label:
            warn(f"{sheet.path}: {column} is spelled both {first!r} and {label!r}. They were kept apart.")
    labels = [cleaned[text] for text in sheet.texts(column)]
    if "" in labels:
        raise sheet.fail(labels.index(""), f"{column} is empty. Fill it in, or remove the line.")
    return labels
