"""Scores against a key of `test_args`, with its value in training marked."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from analysis.plots import marks, style
from analysis.results import Results
from analysis.stats.intervals import mean_interval
from analysis.tables.beyond import Stretch

_UNKNOWN = "as trained"
_TRAINED_LINE = style.Look(style.INK, "", (0, (4, 2)))


@style.styled
def against_test_args(results: Results, key: str, titled: Sequence[tuple[str, Stretch]]) -> Figure:
    """Where the value in training is not known, the test score stands apart from its line."""
    figure, axes = style.panels([title for title, _ in titled], x=style.label(f"{key} in the test"), y="Test return")
    looks, entries = style.looks(results), {}
    for ax, (_, stretch) in zip(axes, titled, strict=True):
        trained_at = _UNKNOWN if stretch.trained_at is None else stretch.trained_at
        is_marked = stretch.as_trained or stretch.trained_at is not None
        position = style.value_axis(ax, [trained_at] * is_marked + [value for value, _ in stretch.points])
        archs = [arch for arch in results.archs if any(arch in each.samples for _, each in stretch.points)]
        for arch, nudge in zip(archs, marks.nudges(len(archs)), strict=True):
            line = {
                position(value): (each.samples[arch].mean(), *mean_interval(each.samples[arch], each.bounds))
                for value, each in stretch.points
                if arch in each.samples
            }
            tested = {position(trained_at): marks.estimate(results, arch, stretch.env)} if stretch.as_trained else {}
            for part in filter(None, [line, tested] if stretch.trained_at is None else [line | tested]):
                marks.with_intervals(ax, list(part), list(part.values()), looks[arch], nudge=nudge)
            entries[arch] = looks[arch]
        if is_marked:
            ax.axvline(position(trained_at), color=_TRAINED_LINE.color, ls=_TRAINED_LINE.linestyle, lw=0.8, zorder=1)
            entries["Trained here"] = _TRAINED_LINE
    style.legend(figure, dict(sorted(entries.items(), key=lambda entry: entry[1] is _TRAINED_LINE)))
    return figure
