"""Grids, what the preset chose, and searches and their winners."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from analysis import text
from analysis.findings import Findings
from analysis.findings.recommendation import chosen_run
from analysis.plots import settings
from analysis.reporting.page import Block, Paragraph, Plot, Table, paged
from analysis.results import Results
from analysis.tables import grids, trials


def blocks(findings: Findings) -> Iterator[Block]:
    results, tried = findings.results, findings.trials
    yield from grid_plots(results, "grid", grids.arch_lines(results))
    yield from grid_plots(results, "grid_env", grids.env_lines(results, delays=False))
    caption = "Mean test return and its 95% interval over two gridded keys. Colour spans the scale."
    yield from paged("grid_heatmap", caption, grids.heatmaps(results), partial(settings.grid_heatmaps, results))
    yield from _preset(findings)
    if len(findings.winners):
        yield _winners(findings)

    finished = tried.loc[tried.value.notna() & tried.draw.map(bool).astype(bool)]
    envs = [env for env in results.envs if env in set(finished.env)]
    caption = "The best result so far, as a mean over searches. If it still rises at its end, more trials may help."
    yield from paged(
        "best_so_far", caption, envs, lambda some: settings.best_so_far(results, tried[tried.env.isin(some)])
    )
    for env in envs:
        caption = f"Each finished trial on {env} against each searched key. The other keys vary too."
        yield Plot(f"search_{env}", caption, partial(settings.searched_keys, results, finished[finished.env == env]))
    if len(shares := trials.importance(results, tried)):
        yield _importance(shares)
    elif envs:
        yield Paragraph(
            f"There are too few trials to say which keys matter: that takes {trials.MIN_TRIALS} finished trials in "
            f"a cell, and {trials.TRIALS_PER_KEY} for each searched key."
        )


def grid_plots(results: Results, name: str, by_key: dict[str, grids.Lines]) -> Iterator[Plot]:
    for key, panels in by_key.items():
        caption = f"Test return against {key}: the mean and its 95% interval. A dotted line marks solved."
        draw = partial(settings.grid_lines, results, key)
        yield from paged(f"{name}_{key}", caption, list(panels.items()), draw)


def _winners(findings: Findings) -> Table:
    every = findings.winners
    cells = dict.fromkeys(zip(every.arch, every.env, strict=True))
    chosen = {(*cell, run["repeat"]) for cell in cells if (run := chosen_run(findings.results, *cell)) is not None}
    every = every.assign(chosen=[key in chosen for key in zip(every.arch, every.env, every["repeat"], strict=True)])
    ranked = every.sort_values(["chosen", "search_score"], ascending=False, kind="stable")
    table = ranked.drop_duplicates(["arch", "env"]).sort_index()
    searched = findings.numbers(table, "search_score")
    shown = {
        "Environment": table.env,
        "Architecture": table.arch,
        "Configuration": [_configuration(row) for row in table.itertuples()],
        "Search": [
            value if metric == "score" else f"{value} ({metric})"
            for value, metric in zip(searched, table.metric, strict=True)
        ],
        "Test": findings.numbers(table, "test_score"),
    }
    caption = (
        "The configuration chosen for each cell, which memsweep best writes; the CSV has the winner of every search. "
        "It was picked from several, so its own scores may be too high: quote the cell's mean. A value marked lowest "
        "or highest lies at the edge of its searched range."
    )
    data = every.assign(draw=every.draw.map(json.dumps), edges=every.edges.map(json.dumps))
    return Table("winners", caption, data, pd.DataFrame(shown))


def _configuration(winner: Any) -> str:
    edges = {key: f" ({edge})" for key, edge in winner.edges.items()}
    return ", ".join(f"{key}={text.setting(value)}{edges.get(key, '')}" for key, value in winner.draw.items())


def _importance(shares: pd.DataFrame) -> Table:
    cells = shares.drop_duplicates(["arch", "env"]).reset_index(drop=True)
    found = {(row.arch, row.env, row.key): row.importance for row in shares.itertuples()}
    shown = {"Environment": cells.env, "Architecture": cells.arch, "Trials": cells.trials}
    for key in dict.fromkeys(shares.key):
        shown[key] = [text.percent(found.get((row.arch, row.env, key))) for row in cells.itertuples()]
    caption = (
        "Importance: the share of the variance in the trials' ranks that each key explains alone, adjusted for "
        "chance. It is rough at few trials, and leaves out interactions."
    )
    return Table("importance", caption, shares, pd.DataFrame(shown))


def _preset(findings: Findings) -> Iterator[Table]:
    rows = []
    for env in findings.results.envs:
        chosen = {arch: info.preset for (arch, where), info in findings.results.cells.items() if where == env}
        for key in sorted({key for values in chosen.values() for key in values}):
            by_value: dict[str, list[str]] = {}
            for arch in (arch for arch in chosen if key in chosen[arch]):
                by_value.setdefault(text.setting(chosen[arch][key]), []).append(arch)
            rows += [
                (env, "all" if archs == list(chosen) else ", ".join(archs), key, value)
                for value, archs in by_value.items()
            ]
    if not rows:
        return
    table = pd.DataFrame(rows, columns=["env", "archs", "key", "value"])
    settings = table.assign(setting=table.key.str.rpartition(".")[2] + "=" + table.value)
    shown = settings.groupby(["env", "archs"], sort=False).setting.agg(", ".join).reset_index()
    cells = [(env, arch, *each) for (arch, env), info in findings.results.cells.items() for each in info.preset.items()]
    data = pd.DataFrame(cells, columns=["env", "arch", "key", "value"])
    caption = "What the preset chose. Other keys were searched, were set by the space, or depend on a searched key."
    yield Table("preset", caption, data, shown.set_axis(["Environment", "Architectures", "Settings"], axis=1))
