"""Every shape's score against its size and against its arithmetic."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis.plots import marks, style
from analysis.results import Results
from analysis.shapes import Shape
from analysis.tables.sizes import Shapes

_SCREENED = {"Hollow: only screened": style.Look("none", "", "")}


@style.styled
def by_value(results: Results, key: str, found: Sequence[Shapes]) -> Figure:
    figure, axes = style.panels([each.env for each in found], x=key, y="Mean return")
    looks = _looks(results, found)
    for ax, sizes in zip(axes, found, strict=True):
        lines = {core: shapes for core in sizes.of_core if (shapes := sizes.by_value(core, key))}
        position = style.value_axis(ax, [shape.values[key] for shapes in lines.values() for shape in shapes])
        for core, shapes in lines.items():
            x = [position(shape.values[key]) for shape in shapes]
            ax.plot(x, [shape.mean for shape in shapes], **looks[core]._replace(marker="")._asdict(), linewidth=0.9)
            _points(ax, x, shapes, looks)
        marks.mark_solved(ax, results.ranges[sizes.env])
    drawn = {shape.arch for sizes in found for shape in sizes.shapes if key in shape.values}
    style.legend(figure, {core: look for core, look in looks.items() if core in drawn} | _note(found))
    return figure


@style.styled
def by_flops(results: Results, found: Sequence[Shapes]) -> Figure:
    figure, axes = style.panels([each.env for each in found], x="FLOPs a training step", y="Mean return")
    looks = {core: look._replace(linestyle="") for core, look in _looks(results, found).items()}
    for ax, sizes in zip(axes, found, strict=True):
        shapes = [shape for shape in sizes.shapes if "flops_per_step" in shape.costs]
        flops = np.array([shape.costs["flops_per_step"] for shape in shapes])
        _points(ax, flops.tolist(), shapes, looks)
        style.log_scale(ax, "x", flops)
        marks.draw_front(ax, flops, np.array([shape.mean for shape in shapes]))
    style.legend(figure, looks | {"Pareto front": marks.FRONT_LINE} | _note(found))
    return figure


def _points(ax: Axes, x: Sequence[float], shapes: Sequence[Shape], looks: dict[str, style.Look]) -> None:
    for at, shape in zip(x, shapes, strict=True):
        marks.with_intervals(ax, [at], [(shape.mean, np.nan, np.nan)], looks[shape.arch], hollow=not shape.cell)


def _looks(results: Results, found: Sequence[Shapes]) -> dict[str, style.Look]:
    """A core looks as it does in other figures. One that has no cell of its name gets a look that no cell has."""
    cores, known = dict.fromkeys(core for sizes in found for core in sizes.of_core), style.looks(results)
    coloured = [arch for arch, look in known.items() if look.color != style.FLOOR_COLOUR]
    spare = style.looks_for(dict.fromkeys([*coloured, *(core for core in cores if core not in known)]))
    return {core: known.get(core) or spare[core] for core in cores}


def _note(found: Sequence[Shapes]) -> dict[str, style.Look]:
    return _SCREENED if any(not shape.cell for sizes in found for shape in sizes.shapes) else {}
