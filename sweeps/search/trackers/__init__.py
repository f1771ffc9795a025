"""Sends a results folder to Weights & Biases or MLflow, while its sweep runs or afterwards.

A child process reads the store and sends what the tracker lacks. Only it loads the tracker's library, and training
never waits for it. The child is in `sender.py`, and each tracker is one file beside it.
"""

import math
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil

from analysis.errors import InputError
from analysis.store import STORE_NAME, reading
from analysis.text import one_line
from sweeps import terminal
from sweeps.child import Child
from sweeps.search.logs import log

TRACKERS = ("wandb", "mlflow")
POLL_SECONDS = 5
RETRY_SECONDS = 60
EXIT_SECONDS = 3  # kept free before a deadline, to end the child and the command
# How long a tracker may take without getting any further: after a sweep, and when sending is all that was asked for.
SWEEP_PATIENCE = 30
EXPORT_PATIENCE = 300

_NO_TELEMETRY = {"WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
# A request that is repeated could create a run twice. We ask what the tracker holds before we try again.
_DEFAULTS = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
# These belong to a W&B run of the caller's own, and would take the place of our ids and settings.
_NOT_INHERITED = ("WANDB_SERVICE", "WANDB_SWEEP_ID", "WANDB_LAUNCH", "WANDB_RESUME")


class NotSent(Exception):
    """The tracker still lacks something, for the reason in the message."""


def check_tracker(to: str) -> None:
    if to not in TRACKERS:
        raise InputError(f"There is no tracker '{to}'. Choose {' or '.join(TRACKERS)}.")
    if not getattr(find_spec(to), "origin", None):  # W&B's own folder of runs would pass for a package
        raise InputError(f"{to} is not installed. In the checkout, run pip install '.[{to}]'")


def send_folder(folder: Path, to: str) -> None:
    """Send the finished runs and the report, as far as the tracker lacks them. Raises InputError if that fails."""
    check_tracker(to)
    with reading(folder):  # refuses a folder without a sound store
        courier = Courier(folder, to)
    try:
        terminal.say(courier.deliver(True, lambda heard: heard + EXPORT_PATIENCE))
    except NotSent as error:
        raise InputError(f"{to} did not get all of {folder}: {error}\nThe same command sends the rest.") from None
    finally:
        courier.stop()


@contextmanager
def tracking(folder: Path, to: str | None, deadline: float = math.inf) -> Iterator[None]:
    """Send runs as they finish, and the rest when the block ends, but not after `deadline` by `time.monotonic`.

    Whatever goes wrong with the tracker is a warning.
    """
    if to is None:
        yield
        return
    courier, over, ended, outcome = Courier(folder, to), threading.Event(), math.inf, ""

    def limit(heard: float) -> float:
        return min(max(heard, ended) + SWEEP_PATIENCE, deadline - EXIT_SECONDS) if over.is_set() else math.inf

    def follow() -> None:
        nonlocal outcome
        has_warned, pause = False, POLL_SECONDS
        while not outcome:
            is_last = over.wait(pause)
            try:
                if is_last or (folder / STORE_NAME).exists():
                    holdings, pause = courier.deliver(is_last, limit), POLL_SECONDS
                    outcome = holdings if is_last else ""
            except NotSent as error:
                log.info("%s: %s", to, error)
                if is_last or time.monotonic() >= limit(courier.heard):
                    export = terminal.command("memsweep", "export", folder, "--to", to)
                    outcome = f"warning: {to} did not get everything: {error} To send the rest, run: {export}"
                elif not has_warned:
                    terminal.say(f"warning: {to}: {error} Training goes on, and it is tried again.", stderr=True)
                has_warned, pause = True, RETRY_SECONDS

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
        ended = time.monotonic()
        over.set()
        thread.join()
        terminal.say(outcome, stderr=outcome.startswith("warning:"))
    finally:
        deadline = -math.inf  # after an error or Ctrl-C, the launch that resumes sends the rest
        over.set()
        thread.join()
        courier.stop()


class Courier:
    """Our end of the child. It starts one when it has none."""

    def __init__(self, folder: Path, to: str) -> None:
        self._folder, self._to = folder.resolve(), to
        self._child: Child | None = None
        self._new_runs = 0
        self.heard = time.monotonic()

    def deliver(self, with_report: bool, limit: Callable[[float], float]) -> str:
        """Says what the tracker now holds. `limit` turns the time of the child's last news into that of giving up."""
        self.heard = time.monotonic()
        try:
            if self._child is None:
                self._child = self._start()
                self._receive(self._child, limit)
            self._child.send("send", with_report)
            while isinstance(news := self._receive(self._child, limit), int):
                self._new_runs += news
            return f"{news}; {self._new_runs:,} new."
        except (InputError, ValueError, RuntimeError, OSError) as error:  # all that `Child` raises
            self.stop()
            raise NotSent(f"{one_line(str(error))[:1000].rstrip('.')}.") from error

    def stop(self) -> None:
        if self._child is not None:
            self._child.kill()
        self._child = None

    def _start(self) -> Child:
        inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        scratch = Path(tempfile.mkdtemp(prefix="ms"))  # W&B removes its temporary folders only on a clean exit
        environment = _DEFAULTS | inherited | _NO_TELEMETRY | {"TMPDIR": str(scratch)}
        sender = f"{__name__}.sender:Sender"
        child = Child(sender, self._folder, self._to, environment=environment, log=log, scratch=scratch)
        with suppress(psutil.Error):
            for process in child.processes():  # training comes first
                process.nice(max(process.nice(), 10))
        return child

    def _receive(self, child: Child, limit: Callable[[float], float]) -> Any:
        while time.monotonic() < limit(self.heard):
            if child.has_answered(0.1):
                self.heard = time.monotonic()
                return child.receive()
        raise TimeoutError("It did not finish in time")
