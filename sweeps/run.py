"""Run a sweep: `python sweeps/run.py --space NAME`. The same as `memsweep run`."""

import shlex
import sys
from pathlib import Path

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    sys.path[:] = [str(here.parent), *(entry for entry in sys.path if entry != str(here))]
    from sweeps.cli import run_command

    sys.exit(run_command("run", sys.argv[1:], program=shlex.join(["python", sys.argv[0]])))
