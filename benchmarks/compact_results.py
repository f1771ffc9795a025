"""Copy a results folder in the form that results/reference keeps: no policies, logs or search curves.

python benchmarks/compact_results.py results/gtrxl_vs_lstm results/reference/gtrxl_vs_lstm
"""

import argparse
import shutil
from pathlib import Path

from analysis import store

MAIN_FIGURES = ("scores", "curves", "curves_steps", "ranking", "ranking_cost", "memory_profile", "sizes_flops")
MAIN_TABLES = ("scores", "scales", "pairs", "aggregate", "recommendation", "ranking", "memory_profile")
MAIN_TABLES += ("checkpoints", "controls", "throughput", "throughput_peers", "sizes")


def compact(source: Path, target: Path, every: int) -> None:
    target.mkdir(parents=True, exist_ok=True)
    (target / store.STORE_NAME).unlink(missing_ok=True)
    with store.reading(source) as original:
        original.copy_compactly(target / store.STORE_NAME, every)
    wanted = [f"figures/{name}.png" for name in MAIN_FIGURES] + [f"{name}.csv" for name in MAIN_TABLES]
    for path in (source / "report" / name for name in wanted):
        if path.exists():
            shutil.copy(path, target / path.name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument(
        "--every", type=int, default=1, help="thin the curves, which changes whatever is read from them"
    )
    compact(**vars(parser.parse_args()))
