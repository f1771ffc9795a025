"""Check a published result: `python sweeps/reproduce.py TARGET`. The same as `memsweep reproduce`."""

import shlex
import sys
from pathlib import Path

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    sys.path[:] = [str(here.parent), *(entry for entry in sys.path if entry != str(here))]
    from sweeps.cli import run_command

    sys.exit(run_command("reproduce", sys.argv[1:], program=shlex.join(["python", sys.argv[0]])))
