"""`python -m memsweep` is the `memsweep` command."""

import sys

from sweeps.cli import main

if __name__ == "__main__":
    sys.exit(main())
