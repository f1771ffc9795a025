"""What a run is doing, and whether it still moves, as two bytes of a file that all its processes map.

The process that watches reads them from outside, so it also sees a run that is stuck in native code.
"""

import faulthandler
import mmap
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path

FILE_VARIABLE = "MEMSWEEP_ACTIVITY"
STACK_SIGNAL = signal.SIGUSR2  # makes a process of the run write its stack
_STAGE, _MOVED = range(2)


class Stage(IntEnum):
    STARTING = 0
    BUILDING_ENVIRONMENTS = 1
    COMPILING = 2
    TRAINING = 3
    EVALUATING = 4

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")

    @property
    def can_stall(self) -> bool:
        return self not in (Stage.STARTING, Stage.COMPILING)


class Activity:
    """The watcher's side. Processes started with `environment` report to it."""

    def __init__(self, path: Path) -> None:
        path.write_bytes(bytes(2))
        self.environment = {FILE_VARIABLE: str(path)}
        self._shared, self._stacks = _mapped(path), _stacks_beside(path)

    @property
    def stage(self) -> Stage:
        return Stage(self._shared[_STAGE])

    def restart(self) -> None:
        self._shared[_STAGE] = Stage.STARTING
        self._stacks.write_bytes(b"")

    def has_moved(self) -> bool:
        """Since the last time that this was asked."""
        moved, self._shared[_MOVED] = self._shared[_MOVED], 0
        return bool(moved)

    def stacks(self) -> str:
        """What the run's processes wrote on `STACK_SIGNAL`, each with its latest call first."""
        return self._stacks.read_text(errors="replace")


def moved() -> None:
    """An environment step or a compiled call has returned."""
    _shared[_MOVED] = 1


def enter(stage: Stage) -> None:
    _shared[_STAGE] = stage
    moved()


@contextmanager
def compiling() -> Iterator[None]:
    before = Stage(_shared[_STAGE])
    enter(Stage.COMPILING)
    try:
        yield
    finally:
        enter(before)


def _mapped(path: Path) -> mmap.mmap:
    with path.open("r+b") as file:
        return mmap.mmap(file.fileno(), 2)


def _stacks_beside(path: Path) -> Path:
    return path.with_suffix(".stacks")


def _join_the_run() -> mmap.mmap | bytearray:
    """Outside a sweep nobody watches."""
    if FILE_VARIABLE not in os.environ:
        return bytearray(2)
    path = Path(os.environ[FILE_VARIABLE])
    faulthandler.register(STACK_SIGNAL, _stacks_beside(path).open("ab"), all_threads=False)
    return _mapped(path)


_shared = _join_the_run()
