"""What the terminal shows when a sweep ends."""

from pathlib import Path

from analysis import text
from analysis.store import reading
from sweeps.search import terminal
from sweeps.search.logs import LOG_PATH
from sweeps.search.standing import read_standings

MOST_CAUSES_PER_CELL = 3
LONGEST_CAUSE = 400


def print_scores(folder: Path) -> None:
    from analysis import tables  # with SciPy, which `memsweep status` should not wait for
    from analysis.results import load

    results = load(folder, curves=False)
    rows = []
    for row in tables.scores(results).to_dict("records"):
        places = text.places_for(results.ranges[row["env"]].width) if row["env"] in results.ranges else None
        score = (text.number(row["mean"], places), text.interval(row["low"], row["high"], places))
        rows.append((row["env"], row["arch"], *score, row["n"], text.number(row["solved"]), row["failed"]))
    headings = ["env", "arch", ">test score", ">95% interval", ">seeds", ">solved", ">failed"]
    terminal.console().print(terminal.table(headings, rows))
    if any(meta.get("quick") for meta in results.meta.values()):
        terminal.say("This was a --quick run: it shows that the space works, and its scores mean nothing.")


def print_causes(folder: Path) -> None:
    with reading(folder) as db:
        _, standings = read_standings(db, folder)
    for cell in standings:
        if cell.causes:
            terminal.say(f"{cell.arch} on {cell.env}{'' if cell.has_result or cell.runs_left else ' has no result'}:")
            for cause in cell.causes[:MOST_CAUSES_PER_CELL]:
                terminal.say(f"  {text.one_line(cause)[:LONGEST_CAUSE]}")
    if any(run["status"] == "failed" for cell in standings for run in cell.runs):
        terminal.say(f"Tracebacks are in {folder / LOG_PATH}. --retry-failed runs the failures again.")
