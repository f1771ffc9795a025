"""Turn one or more results folders into a report. The same as `memsweep report`."""

import argparse
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

    from analysis.commands import report
    from analysis.errors import InputError

    parser = argparse.ArgumentParser(description=report.__doc__)
    report.add_arguments(parser)
    try:
        sys.exit(report.run(parser.parse_args()))
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")
    except KeyboardInterrupt:
        sys.exit(130)
