"""Time the report, start-up included, on made-up stores: one like the default sweep, and two of 5,000 runs.

python benchmarks/report_scale.py [default] [searched] [tested]
"""

import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
STORES: dict[str, tuple[list[str], int, dict[str, Any]]] = {
    "default": (["none", "lstm", "gtrxl"], 3, {"trials": 6, "seeds": 5, "points": 100}),
    "searched": ([f"gtrxl_{index}" for index in range(10)], 10, {"trials": 40, "seeds": 10, "points": 500}),
    "tested": ([f"gtrxl_{index}" for index in range(10)], 20, {"trials": 0, "seeds": 25, "points": 500}),
}


def main() -> None:
    write_sweep = runpy.run_path(str(ROOT / "tests" / "analysis" / "synthetic.py"))["write_sweep"]
    for name in sys.argv[1:] or STORES:
        archs, envs, sizes = STORES[name]
        with tempfile.TemporaryDirectory() as folder:
            write_sweep(folder, {arch: {} for arch in archs}, {f"task_{index}": {} for index in range(envs)}, **sizes)
            started = time.perf_counter()
            report = subprocess.Popen(
                [sys.executable, ROOT / "analysis" / "report.py", folder], stdout=subprocess.DEVNULL
            )
            _, status, usage = os.wait4(report.pid, 0)
            seconds = time.perf_counter() - started
        if status:
            sys.exit(f"The report of {name} failed.")
        runs = len(archs) * envs * (sizes["trials"] + sizes["seeds"])
        print(f"{name}: {runs:,} runs x {sizes['points']} points: {seconds:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
