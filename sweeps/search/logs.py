"""The sweep's log: the runs' starts, ends and tracebacks, and all that Ray and TensorFlow print."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

LOG_PATH = "logs/sweep.log"
LOG_BYTES = 5_000_000

log = logging.getLogger("memsweep")
log.setLevel(logging.INFO)
log.addHandler(logging.NullHandler())
log.propagate = False


class QuietLogFile(RotatingFileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the store, and not for every line of chatter."""


def log_to_parent() -> None:
    """In the driver. Its caller writes the file, so that the last words of a crash reach it too."""
    log.addHandler(logging.StreamHandler(sys.stderr))


@contextmanager
def logging_to(folder: Path) -> Iterator[None]:
    path = folder / LOG_PATH
    path.parent.mkdir(exist_ok=True)
    handler = QuietLogFile(path, maxBytes=LOG_BYTES, backupCount=1, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        with suppress(OSError):
            handler.close()
