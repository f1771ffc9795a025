"""A CSV with one row per point: arch, env, seed, steps, return, and optionally seconds."""

import unicodedata
from collections import defaultdict
from pathlib import Path

import numpy as np

from analysis.importers.delimited import Sheet, read_sheet
from analysis.importers.logs import LoggedRun, NotALog, Warn, curve_of, no_metric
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
    steps, returns, seconds = sheet.numbers(sheet.find(STEPS), column, sheet.find(["seconds"]))
    runs: dict[tuple[str, str, str], dict[float, int]] = defaultdict(dict)
    for row, (arch, env, seed) in enumerate(
        zip(*(_labels(sheet, n, warn) for n in ("arch", "env", "seed")), strict=True)
    ):
        if not np.isfinite(steps[row]):
            raise sheet.fail(row, "steps is empty. Fill it in, or remove the line.")
        earlier = runs[arch, env, seed.removesuffix(".0")].setdefault(steps[row], row)
        if earlier != row and not np.array_equal(returns[earlier], returns[row], equal_nan=True):
            raise sheet.fail(
                row,
                f"line {sheet.lines[earlier]} gives another return for the same arch, env, seed and steps. "
                "Give each run a seed of its own.",
            )
    found = []
    for (arch, env, seed), by_step in runs.items():
        rows = [by_step[step] for step in sorted(by_step)]
        curve = curve_of(steps=steps[rows], return_mean=returns[rows], seconds=seconds[rows])
        number = int(seed) if seed.isdecimal() and len(seed) < 19 else None
        identity = f"seed {seed if number is None else number}" if seed else path.name
        found.append(LoggedRun(path, curve, identity, arch, env, number, named_seed=bool(seed)))
    return found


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
