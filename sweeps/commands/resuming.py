"""What a command that trains says when it has to stop."""

import sys
from collections.abc import Callable


def resumable(work: Callable[[], int], command: str) -> int:
    """The exit code of `work`. If it stops early, print the command that resumes it."""
    resume = f"Finished runs are kept.\nTo resume, run: {command}"
    try:
        from sweeps.search.messages import SweepStopped

        try:
            return work()
        except SweepStopped as stop:
            print(f"error: {stop} {resume}", file=sys.stderr)
            return 1
    except KeyboardInterrupt:
        print(f"\nInterrupted. {resume}", file=sys.stderr)
        raise
