"""Figures of many panels, spread over as many sheets as they need."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from matplotlib.figure import Figure

from analysis.grids import Lines
from analysis.plots import settings
from analysis.reporting.page import Plot
from analysis.results import Results

T = TypeVar("T")


def paged(
    name: str, caption: str, panels: Sequence[T], draw: Callable[[Sequence[T]], Figure], most: int = 12
) -> Iterator[Plot]:
    """As many figures as it takes for each to fit on a sheet of paper; none without panels."""
    for start in range(0, len(panels), most):
        yield Plot(name, caption, draw(panels[start : start + most]))


def grid_plots(results: Results, name: str, by_key: dict[str, Lines]) -> Iterator[Plot]:
    for key, panels in by_key.items():
        caption = f"Test return against {key}: the mean and its 95% interval. A dotted line marks solved."
        draw = partial(settings.grid_lines, results, key)
        yield from paged(f"{name}_{key}", caption, list(panels.items()), draw)
