"""The spaces that come with the package. Each opens with comments that give its question and its cost."""

import itertools
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[1] / "spaces"


def shipped_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.yaml"))}


def shipped_spaces() -> list[tuple[str, str]]:
    """The name of each, and the question that it answers."""
    return [(name, header(path)[0]) for name, path in shipped_files().items()]


def header(path: Path) -> tuple[str, str]:
    """The opening comment, split where a line starts with "Cost:". A bare "#" line ends it."""
    lines = itertools.takewhile(lambda line: line.startswith("# "), path.read_text(encoding="utf-8").splitlines())
    question, _, cost = " ".join(line[2:] for line in lines).partition(" Cost: ")
    return question, cost
