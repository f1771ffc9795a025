"""An object that lives in a child process, which never outlives its parent."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

import psutil

from sweeps.engines.protocol import Diverged

_GRACE_SECONDS = 10


class ChildDied(ChildProcessError):
    """A process crashed or was killed, which need not happen again."""


_RERAISED: dict[str, type[Exception]] = {kind.__name__: kind for kind in (ChildDied, Diverged, ValueError)}


class Child:
    """Builds `module:Class` from `args` in a new interpreter. The first `receive` waits for that.

    `environment` replaces this process's environment variables.
    """

    def __init__(self, reference: str, *args: Any, environment: Mapping[str, str] | None = None) -> None:
        ours, theirs = socket.socketpair()
        # Not `multiprocessing`, which would run the parent's main script again or fork TensorFlow's threads.
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(os.getpid()), reference],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,  # its chatter must not land in a table that the parent prints
                env={**(environment or os.environ), "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                start_new_session=True,  # a group of its own, so that whatever it starts ends with it
            )
        self._connection = Connection(ours.detach())
        self._connection.send(args)
        self._is_busy, self._is_gone = True, False

    def send(self, method: str, *args: Any) -> None:
        self._is_busy = True
        with suppress(OSError):  # `receive` reports a dead child
            self._connection.send((method, args))

    def receive(self) -> Any:
        try:
            while not self._connection.poll(1):
                if not self.alive and not self._connection.poll():  # a process that it forked holds the pipe open
                    raise EOFError
            failure, value = self._connection.recv()
        except (EOFError, OSError):
            self.close()
            raise ChildDied(f"A child process died with exit code {self._process.returncode}.") from None
        self._is_busy = False
        if failure is None:
            return value
        kind, message = failure
        error = _RERAISED[kind](message) if kind in _RERAISED else RuntimeError(f"{kind}: {message}")
        error.add_note(f"In a child process:\n{value}")
        raise error

    def has_answered(self, within: float) -> bool:
        """Whether `receive` need not wait for the child."""
        return self._connection.poll(within) or not self.alive

    def call(self, method: str, *args: Any) -> Any:
        self.send(method, *args)
        return self.receive()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def processes(self) -> list[psutil.Process]:
        """The child and all that it has started."""
        with suppress(psutil.Error):
            own = psutil.Process(self._process.pid)
            return [own, *own.children(recursive=True)]
        return []

    def close(self) -> None:
        """An idle child gets time to clean up. One in the middle of a call, as after Ctrl-C, is not waited for."""
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1 if self._is_busy else _GRACE_SECONDS)
        self.kill()

    def kill(self) -> None:
        """Also ends what the child has left behind in its group, or started outside it."""
        if self._is_gone:
            return
        self._is_gone = True
        for process in self.processes() if self.alive else ():
            with suppress(psutil.Error):
                process.kill()
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._connection.close()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)


def _failure(error: Exception) -> tuple[tuple[str, str], str]:
    return (type(error).__name__, str(error)), traceback.format_exc()


def _serve(connection: Connection, reference: str) -> None:
    module, name = reference.split(":")
    args = connection.recv()
    try:
        served = getattr(import_module(module), name)(*args)
    except Exception as error:
        connection.send(_failure(error))
        return
    try:
        connection.send((None, None))
        while True:
            method, args = connection.recv()
            reply: tuple[Any, Any]
            try:
                reply = None, getattr(served, method)(*args)
            except Exception as error:
                reply = _failure(error)
            connection.send(reply)
    finally:
        served.close()


if __name__ == "__main__":
    threading.Thread(target=_end_with, args=[int(sys.argv[2])], daemon=True).start()
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])), sys.argv[3])
