"""How busy a sweep keeps the machine, and its peak memory. Run it on an otherwise idle machine.

python benchmarks/sweep_utilisation.py --space gtrxl_vs_lstm [other options of `memsweep run`]
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

LEAST_BUSY = 0.9


def memory_in_use(driver: psutil.Process) -> int:
    """Proportional set size, which counts a shared library once."""
    total = 0
    with suppress(psutil.Error):
        for process in [driver, *driver.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def main() -> int:
    script = Path(__file__).parents[1] / "sweeps/run.py"
    with tempfile.TemporaryDirectory() as out:
        started, peak, timeline = time.monotonic(), 0, []
        psutil.cpu_percent()
        driver = psutil.Popen([sys.executable, script, "--out", out, *sys.argv[1:]])
        while driver.poll() is None:
            before = time.monotonic()
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                driver.wait(5)
            peak = max(peak, memory_in_use(driver))
            timeline.append((time.monotonic() - before, psutil.cpu_percent() / 100))
        seconds = time.monotonic() - started
    busy = sum(length * share for length, share in timeline) / seconds
    print("Busy share, every 5 s:", *(f"{share:.0%}" for _, share in timeline))
    print(f"{seconds:.0f} s, {psutil.cpu_count()} CPUs busy {busy:.1%} of the time, at most {peak / 1e9:.1f} GB")
    return driver.returncode or int(busy < LEAST_BUSY)


if __name__ == "__main__":
    sys.exit(main())
