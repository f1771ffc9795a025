"""Copy a results folder in the form that results/reference keeps: no policies, logs or search curves.

python benchmarks/compact_results.py results/gtrxl_vs_lstm results/reference/gtrxl_vs_lstm
"""

import argparse
import shutil
from pathlib import Path

from PIL import Image

from analysis import store

MAIN_FIGURES = ("scores", "curves", "curves_steps", "horizon_cost", "sizes_flops")
MAIN_TABLES = ("scores", "scales", "pairs", "aggregate", "recommendation", "longest_delay")
MAIN_TABLES += ("checkpoints", "controls", "throughput", "throughput_peers", "sizes")


def compact(source: Path, target: Path, every: int) -> None:
    target.mkdir(parents=True, exist_ok=True)
    (target / store.STORE_NAME).unlink(missing_ok=True)
    with store.reading(source) as original:
        original.copy_compactly(target / store.STORE_NAME, every)
    for path in (source / "report" / f"{name}.csv" for name in MAIN_TABLES):
        if path.exists():
            shutil.copy(path, target)
    for path in (source / "report" / "figures" / f"{name}.png" for name in MAIN_FIGURES):
        if path.exists():
            Image.open(path).convert("RGB").quantize().save(target / path.name, optimize=True)  # a third of the size


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument(
        "--every", type=int, default=1, help="merge this many points of a curve, which can change what is read from it"
    )
    compact(**vars(parser.parse_args()))
