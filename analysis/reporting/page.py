"""A page of sections, written as HTML and Markdown, with a file for each of its tables and figures."""

import base64
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from matplotlib.figure import Figure

from analysis import text
from analysis.files import write_files
from analysis.plots.style import PNG_DPI, png, render
from analysis.reporting.latex import booktabs

_PIXELS_PER_INCH = 132  # on the page, so that a figure's text is about as large as the text around it
_NUMERIC = re.compile(rf"[\[+<{text.MINUS}-]?\d[\d\s.,e%/\[\]+{text.MINUS}{text.TIMES}{text.ABSENT}-]*|\[.\d.*\]")
T = TypeVar("T")


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: list[str]
    caution: bool = False


@dataclass(frozen=True)
class Code:
    title: str
    text: str


@dataclass(frozen=True)
class Command:
    """Unlike `Code`, it is never folded away."""

    title: str
    text: str


@dataclass(frozen=True)
class Table:
    """`data` goes to NAME.csv. The page and NAME.tex show `shown`, which is formatted text, or else `data`."""

    name: str
    caption: str
    data: pd.DataFrame
    shown: pd.DataFrame | None = None
    paper: tuple[str, ...] = ()  # the columns of NAME.tex, where all of them would not fit a paper's column
    latex: str = ""  # NAME.tex, if it is a table of its own


@dataclass(frozen=True)
class Plot:
    """It is drawn only when it is shown. Axes that `draw` gets from `style.panels` may be a user's."""

    name: str
    caption: str
    draw: Callable[[], Figure]


Block = Paragraph | Bullets | Code | Command | Table | Plot


@dataclass(frozen=True)
class Section:
    """An empty section is left out."""

    title: str
    blocks: Iterable[Block]


def paged(
    name: str, caption: str, panels: Sequence[T], draw: Callable[[Sequence[T]], Figure], most: int = 12
) -> Iterator[Plot]:
    """As many figures as it takes for each to fit on a sheet of paper; none without panels."""
    for start in range(0, len(panels), most):
        yield Plot(name, caption, partial(draw, panels[start : start + most]))


def write_page(title: str, sections: Iterable[Section], out: Path) -> Path:
    """Write index.html, report.md, the tables and figures/ into `out`. All text is plain text, never markup."""
    page = _Page(with_files=True)
    filled = page.lay_out(with_file_names(sections))
    for file, template in (("report.md", "page.md.j2"), ("index.html", "page.html.j2")):
        page.files[file] = page.fill(template, title=title, sections=filled).encode(errors="replace")
    write_files(out, "report", page.files)
    return out / "index.html"


def inline_html(sections: Iterable[Section]) -> str:
    """For a notebook's cell: no links to files, and styles that reach nothing else on the page."""
    page = _Page(with_files=False)
    return page.fill("inline.html.j2", sections=page.lay_out(sections))


def with_file_names(sections: Iterable[Section]) -> list[Section]:
    """Each table and figure under the name of its file, which no other of its kind has."""
    taken: set[tuple[type, str]] = set()

    def named(block: Block) -> Block:
        if not isinstance(block, Table | Plot):
            return block
        name, copy = text.slug(block.name), 1
        while (type(block), name) in taken:
            copy += 1
            name = f"{text.slug(block.name)}-{copy}"
        taken.add((type(block), name))
        return replace(block, name=name)

    return [Section(section.title, list(map(named, section.blocks))) for section in sections]


class _Page:
    def __init__(self, *, with_files: bool) -> None:
        self.with_files = with_files
        self.files: dict[str, bytes] = {}
        self.templates = Environment(
            loader=PackageLoader("analysis.reporting"),
            autoescape=select_autoescape(["html.j2"]),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self.templates.filters |= {"md": text.markdown, "slug": text.slug}

    def fill(self, template: str, **values: Any) -> str:
        return self.templates.get_template(template).render(values, with_files=self.with_files)

    def lay_out(self, sections: Iterable[Section]) -> list[tuple[str, list[dict[str, Any]]]]:
        laid_out = [(section.title, [self.add(block) for block in section.blocks]) for section in sections]
        return [(heading, list(filter(None, blocks))) for heading, blocks in laid_out if any(blocks)]

    def add(self, block: Block) -> dict[str, Any] | None:
        """What the templates need to show a block, or None if it holds nothing."""
        if isinstance(block, Bullets) and not block.items:
            return None
        details: dict[str, Any] | None = {}
        if isinstance(block, Table):
            details = self._add_table(block)
        elif isinstance(block, Plot):
            return {"kind": "plot", "caption": block.caption, **self._add_plot(block)}
        return None if details is None else {"kind": type(block).__name__.lower(), **vars(block), **details}

    def _add_plot(self, plot: Plot) -> dict[str, Any]:
        name, figure = f"figures/{plot.name}", plot.draw()
        picture, pdf = render(figure) if self.with_files else (png(figure), b"")
        self.files |= {f"{name}.png": picture, f"{name}.pdf": pdf}
        width, height = (round(size * _PIXELS_PER_INCH / PNG_DPI) for size in struct.unpack(">II", picture[16:24]))
        return {"name": name, "png": base64.b64encode(picture).decode(), "width": width, "height": height}

    def _add_table(self, table: Table) -> dict[str, Any] | None:
        name = table.name
        self.files[f"{name}.csv"] = text.csv_text(table.data).encode(errors="replace")
        if table.data.empty:
            return None
        shown = table.data if table.shown is None else table.shown
        header = [str(column) for column in shown.columns]
        rows = [[_cell(value) for value in row] for row in shown.itertuples(index=False)]
        columns = list(zip(*rows, strict=True))
        right = [_mostly_numbers(column) for column in columns]
        kept = [index for index, name in enumerate(header) if name in (table.paper or header)]
        head, sides, *body = ([row[index] for index in kept] for row in [header, right, *rows])  # type: ignore[index]
        self.files[f"{name}.tex"] = (table.latex or booktabs(table.caption, head, body, sides)).encode(errors="replace")
        # A first column that repeats, such as the environment, is shown once for each group of rows.
        repeats = [index > 0 and row[0] == rows[index - 1][0] for index, row in enumerate(rows)]
        starts = [any(repeats) and index > 0 and not repeat for index, repeat in enumerate(repeats)]
        rows = [["", *row[1:]] if repeat else row for row, repeat in zip(rows, repeats, strict=True)]
        return {"name": name, "header": header, "rows": rows, "right": right, "starts": starts}


def _cell(value: Any) -> str:
    return text.number(value) if isinstance(value, float) or value is None or value is pd.NA else str(value)


def _mostly_numbers(column: Iterable[str]) -> bool:
    filled = [cell for cell in column if cell not in ("", text.ABSENT)]
    return 2 * sum(bool(_NUMERIC.fullmatch(cell)) for cell in filled) >= len(filled)
