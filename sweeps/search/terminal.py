"""Printing. Names and errors come from users, so they are shown as plain text, never as markup or control codes."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

PIPED_WIDTH = 240


def console(stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal and not made.is_jupyter:
        made.width = PIPED_WIDTH
    return made


def plain(text: object) -> Text:
    return Text("".join(letter if letter.isprintable() else " " for letter in str(text)))


def say(text: str, stderr: bool = False) -> None:
    """One line, unwrapped, so that a path or a command in it can be copied."""
    out = console(stderr)
    out.print(plain(text.encode(out.encoding, "replace").decode(out.encoding)), soft_wrap=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """A heading that starts with `>` sets its column flush right."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        made.add_column(plain(heading.lstrip(">")), justify="right" if heading[:1] == ">" else "left", overflow="fold")
    for row in rows:
        made.add_row(*map(plain, row))
    return made


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "days"), (3600, "h")):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"
