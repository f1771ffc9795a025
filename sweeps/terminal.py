"""Printing. Names and errors come from users, so they are shown as plain text, never as markup or control codes."""

import os
import shlex
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from analysis.text import ABSENT, MINUS, TIMES

PIPED_WIDTH = 240
_IN_ASCII = str.maketrans({MINUS: "-", ABSENT: "-", TIMES: "x"})


class PipeSafeConsole(Console):
    def on_broken_pipe(self) -> None:
        """A reader that has left, as in `memsweep run ... | head -1`, is no reason to stop the work."""
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), self.file.fileno())


def console(stderr: bool = False) -> Console:
    made = PipeSafeConsole(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal and not made.is_jupyter:
        made.width = PIPED_WIDTH
    return made


def plain(text: object) -> Text:
    """What the terminal cannot encode is shown as an escape, which keeps two such names apart."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    shown = "".join(letter if letter.isprintable() else " " for letter in str(text))
    if not encoding.lower().startswith("utf"):
        shown = shown.translate(_IN_ASCII).encode(encoding, "backslashreplace").decode(encoding)
    return Text(shown)


def say(text: str, stderr: bool = False) -> None:
    """One line, unwrapped, so that a path or a command in it can be copied."""
    console(stderr).print(plain(text), soft_wrap=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """A heading that starts with `>` sets its column flush right."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        made.add_column(plain(heading.lstrip(">")), justify="right" if heading[:1] == ">" else "left", overflow="fold")
    for row in rows:
        made.add_row(*map(plain, row))
    return made


def command(*words: str | Path) -> str:
    """A command that can be pasted into a shell. A path that starts with a dash would be read as an option."""
    return shlex.join(f"./{word}" if isinstance(word, Path) and str(word)[0] == "-" else str(word) for word in words)


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "days"), (3600, "h")):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"
