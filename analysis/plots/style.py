"""One look for every figure: sized for a paper's text width, with one colour per architecture."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from analysis import text
from analysis.results import Results

WIDTH = 7.0  # inches
PNG_DPI = 200
INK = "#333333"
# From Okabe and Ito's and Paul Tol's colour-blind-safe sets. Markers and dashes differ too, for many series.
COLOURS = "#0072B2 #D55E00 #009E73 #CC79A7 #E69F00 #56B4E9 #332288 #882255 #999933 #000000 #44AA99 #AA4499".split()  # noqa: SIM905
FLOOR_COLOUR = "#8A8A8A"
MARKERS = "os^DvP<X>hp"
DASHES: list[Any] = ["-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)), (0, (8, 2)), (0, (3, 1, 1, 1, 1, 1))]
_CHARACTERS_PER_INCH = 15.5
_RC: Any = {
    **sns.axes_style("ticks"),
    **dict.fromkeys(["font.size", "axes.labelsize", "legend.fontsize", "figure.labelsize"], 8),
    "axes.titlesize": 7.5,
    "figure.constrained_layout.h_pad": 0.06,
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize"], 7),
    **dict.fromkeys(["axes.linewidth", "xtick.major.width", "ytick.major.width", "grid.linewidth"], 0.6),
    **dict.fromkeys(["xtick.major.size", "ytick.major.size"], 2.5),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "legend.frameon", "text.usetex"], False),
    "font.sans-serif": ["DejaVu Sans"],  # ships with Matplotlib, so that figures are the same everywhere
    "axes.grid": True,
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "grid.color": "#EBEBEB",
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}

_USERS_AXES: ContextVar[Sequence[Axes]] = ContextVar("axes", default=())

P = ParamSpec("P")
R = TypeVar("R")


class Look(NamedTuple):
    color: str
    marker: str = "o"
    linestyle: Any = "-"


class _NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        return png(self)


def styled(function: Callable[P, R]) -> Callable[P, R]:
    """Draw in the report's style, and leave the caller's Matplotlib settings alone. Their own axes keep theirs."""

    @wraps(function)
    def drawing(*args: P.args, **kwargs: P.kwargs) -> R:
        with mpl.rc_context({} if _USERS_AXES.get() else _RC):
            return function(*args, **kwargs)

    return drawing


def draw_on(ax: Any, draw: Callable[[], Figure]) -> Figure:
    """Have `panels` hand out these axes, one or an array of them. With None, it makes a figure as usual."""
    if ax is None:
        return draw()
    axes = list(np.ravel(ax))
    if not axes or not all(isinstance(each, Axes) for each in axes):
        raise ValueError("ax: give Matplotlib axes, or a list with one for each panel.")
    token = _USERS_AXES.set(axes)
    try:
        draw()
    finally:
        _USERS_AXES.reset(token)
    return axes[0].get_figure(root=True)


def looks(results: Results) -> dict[str, Look]:
    """Each architecture's colour, marker and dash, the same in every figure. The first memoryless one is grey."""
    results = results.whole
    floor = next((arch for (arch, _), info in results.cells.items() if info.memoryless), None)
    archs = dict.fromkeys([*results.archs, *results.throughput.arch])
    coloured = looks_for(arch for arch in archs if arch != floor)
    return {arch: coloured.get(arch, Look(FLOOR_COLOUR, "d")) for arch in archs}


def looks_for(names: Iterable[str]) -> dict[str, Look]:
    return {
        name: Look(COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)], DASHES[index // 6 % len(DASHES)])
        for index, name in enumerate(names)
    }


def label(name: str, width: int = 60) -> str:
    """A user's text, wrapped after punctuation, and never read as mathematics."""
    lines = [""]
    for piece in re.findall(rf"\[?[^\s,\[/_-]{{0,{width - 2}}}[\s,/_-]?", text.one_line(name)):
        if lines[-1] and len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return "\n".join(line.strip() for line in lines).replace("$", r"\$")


def panels(
    titles: Sequence[str], x: str = "", y: str = "", *, height: float = 1.9, margin: float = 0.5, **share: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with one titled panel each, in rows. `margin` is the inches beside a row that its labels take."""
    count = len(titles)
    if given := list(_USERS_AXES.get()):
        if len(given) != count:
            raise ValueError(
                f"ax: this figure has {text.counted(count, 'panel')}, so it needs as many axes, not {len(given)}. "
                "Where a panel is an environment, `envs` picks fewer."
            )
        for ax, title in zip(given, titles, strict=True):
            ax.set(title=label(title), xlabel=x, ylabel=y)
        return Figure(), given  # a spare figure, so that the user's keeps its size and its title
    columns = share.pop("columns", 2 if count == 4 else min(count, 3))
    rows = -(-count // columns)
    width = WIDTH if columns > 1 else 3.6 + margin
    wrapped = [label(title, int(((width - margin) / columns - 0.25) * _CHARACTERS_PER_INCH)) for title in titles]
    row_height = height + 0.14 * max(title.count("\n") for title in wrapped) + (0.4 if columns == 1 else 0)
    figure = _NotebookFigure(figsize=(width, rows * row_height + 0.2), layout="constrained")
    FigureCanvasAgg(figure)
    axes: list[Axes] = []
    for index, title in enumerate(wrapped):
        first = axes[0] if axes else None
        shared = {name: first for name in ("sharex", "sharey") if share.get(name)}
        ax = figure.add_subplot(rows, columns, index + 1, title=title, **shared)
        ax.set(xlabel=x if index + columns >= count else "", ylabel="" if index % columns else y)
        ax.locator_params(nbins=5)
        if share.get("sharey") and index % columns:
            ax.tick_params(labelleft=False)
        axes.append(ax)
    return figure, axes


def legend(figure: Figure, entries: Mapping[str, Look]) -> None:
    """Below the panels, or beside a single one, where it covers no data. The figure grows to make room."""
    if not entries:
        return
    labels = [label(name, 48) for name in entries]
    handles = [Line2D([], [], **look._asdict()) for look in entries.values()]
    if given := _USERS_AXES.get():
        given[-1].legend(handles, labels, fontsize="small")
        return
    width, height = figure.get_size_inches()
    longest = max(len(line) for name in labels for line in name.split("\n"))
    columns = max(1, min(len(labels), int(width / (longest / _CHARACTERS_PER_INCH + 0.6))))
    fits_one_row = sum(len(name) / _CHARACTERS_PER_INCH + 0.55 for name in labels) < width
    rows = 1 if fits_one_row else -(-len(labels) // columns)
    row_height = 0.17 * (1 + max(name.count("\n") for name in labels))
    if rows > 2 and width < WIDTH:
        beside = min(width + longest / _CHARACTERS_PER_INCH + 0.7, WIDTH)
        figure.set_size_inches(beside, max(height, 0.3 + row_height * len(labels)))
        figure.legend(handles, labels, loc="outside right center")
        return
    figure.set_size_inches(width, height + 0.1 + row_height * rows)
    figure.legend(handles, labels, loc="outside lower center", ncols=-(-len(labels) // rows), columnspacing=1.4)


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """One row per name, from the top."""
    ax.set_yticks(range(len(names)), [label(name, 40) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.grid(False, axis="y")


def row_sizes(names: Sequence[str]) -> dict[str, Any]:
    """The `panels` arguments that leave room for `name_rows`."""
    lines = [label(name, 40).split("\n") for name in names]
    margin = 0.2 + max(len(line) for name in lines for line in name) / 16
    return {"height": 0.65 + len(names) * (0.08 + 0.12 * max(map(len, lines))), "margin": margin, "sharey": True}


def compact_ticks(axis: Axis) -> None:
    axis.set_major_formatter(lambda value, _: text.compact(value))


def log_scale(ax: Axes, which: str, values: Iterable[float]) -> None:
    """A log axis with a few plain labels, whatever its span."""
    positive = [value for value in values if value > 0] or [1.0]
    low, high = min(positive), max(positive)
    pad = max((high / low) ** 0.1, 1.2)
    ax.set(**{f"{which}scale": "log", f"{which}lim": (low / pad, high * pad)})
    axis, decades = getattr(ax, f"{which}axis"), np.log10(high / low * pad**2)
    steps = (1,) if decades > 2.5 else (1, 3) if decades > 1.3 else (1, 2, 5)
    axis.set_major_locator(
        ticker.LogLocator(subs=steps, numticks=6) if decades > 0.75 else ticker.MaxNLocator(5, steps=[1, 2, 5, 10])
    )
    axis.set_minor_locator(ticker.NullLocator())
    compact_ticks(axis)


def value_axis(ax: Axes, values: Iterable[Any], *, evenly: bool = False) -> Callable[[Any], float]:
    """Tick the x axis at the values of a setting, and return a value's position."""
    distinct = list({text.setting(value): value for value in values}.values())
    if numeric := all(map(text.is_number, distinct)):
        distinct.sort()
    if evenly or not numeric:
        names = [text.setting(value) for value in distinct]
        ax.set_xticks(range(len(names)), [label(name, 16) for name in names])
        if len(names) * (1 + max(map(len, names))) > 32:
            ax.tick_params(axis="x", labelrotation=35, labelrotation_mode="xtick")
        ax.set_xlim(-0.5, len(names) - 0.5)
        return lambda value: names.index(text.setting(value))
    evenly_spaced = np.ptp(np.diff(distinct)) < 1e-12 if len(distinct) > 1 else True
    if distinct[0] > 0 and not evenly_spaced:
        log_scale(ax, "x", distinct)
    else:
        ax.margins(x=0.1)
    shown = distinct[:: -(-len(distinct) // 7)]
    ax.set_xticks(shown, [text.setting(value) for value in shown])
    return float


def png(figure: Figure) -> bytes:
    return _saved(figure, format="png", dpi=PNG_DPI, pil_kwargs={"compress_level": 3})


def render(figure: Figure) -> tuple[bytes, bytes]:
    """PNG and PDF, without dates so that the same data gives the same files."""
    return png(figure), _saved(figure, format="pdf", metadata={"CreationDate": None})


@styled
def _saved(figure: Figure, **options: Any) -> bytes:
    """A figure is laid out once, for all formats."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(file, **options)
    return file.getvalue()
