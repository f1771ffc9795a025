"""An object that lives in a child process. Neither the child nor anything that it starts outlives the parent.

This is the one way in which memsweep starts a process and talks to it.
"""

import atexit
import gc
import logging
import os
import shutil
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import psutil

from analysis.errors import InputError

_GRACE_SECONDS = 10
_KILL_SECONDS = 5
_REWIND_CODE = 75


class ChildDied(ChildProcessError):
    """A process crashed or was killed, which need not happen again."""


class Child:
    """Builds `module:Class` from `args` in a new interpreter. The first `receive` waits for that.

    `environment` replaces this process's environment variables, and `import_path` its `sys.path`. What the child prints
    goes to `log`, or else to our standard error. The folder `scratch` is removed when the child ends, in whatever way.
    An error in the child is raised here as a RuntimeError, unless it is an InputError, a ValueError or one of `raises`.
    """

    def __init__(
        self,
        reference: str,
        *args: Any,
        environment: Mapping[str, str] | None = None,
        import_path: Sequence[str] | None = None,
        log: logging.Logger | None = None,
        scratch: Path | None = None,
        raises: Sequence[type[Exception]] = (),
    ) -> None:
        kinds: list[type[Exception]] = [ChildDied, InputError, ValueError, *raises]
        self._raises = {kind.__name__: kind for kind in kinds}
        self._connection, theirs = Pipe()
        self._scratch = scratch
        path = os.pathsep.join(filter(None, sys.path if import_path is None else import_path))
        arguments = [str(theirs.fileno()), str(os.getpid()), reference, str(scratch or "")]
        # Not `multiprocessing`, which would run the parent's main script again or fork TensorFlow's threads.
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import main; main()", *arguments],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE if log else 2,  # never our standard output, which may hold a table
                stderr=subprocess.STDOUT,
                # Without a fixed hash seed, an environment that walks a set of names differs in every process.
                env={"PYTHONHASHSEED": "0", **(environment or os.environ), "PYTHONPATH": path},
                start_new_session=True,  # by which we find all that it starts
            )
        self._copier = threading.Thread(target=_copy_lines, args=[self._process.stdout, log], daemon=True)
        if log:
            self._copier.start()
        self._is_busy, self._is_gone = True, False
        self._write(args)

    def send(self, method: str, *args: Any) -> None:
        self._is_busy = True
        self._write((method, args))

    def receive(self) -> Any:
        """The result of the last call or, before that, each thing that the child gave to `tell_parent`."""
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
        error = self._raises[kind](message) if kind in self._raises else RuntimeError(f"{kind}: {message}")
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
        # Not `poll`, which would reap a dead child. Until `kill` does that, no other process can be given its id.
        return not self._is_gone and _is_alive(self._process.pid)

    def processes(self) -> list[psutil.Process]:
        """The child and all that it has started."""
        return [] if self._is_gone else _with_descendants(self._process.pid)

    def close(self) -> None:
        """An idle child gets time to clean up. One in the middle of a call, as after Ctrl-C, is not waited for."""
        self._connection.close()
        deadline = time.monotonic() + (1 if self._is_busy else _GRACE_SECONDS)
        while self.alive and time.monotonic() < deadline:
            time.sleep(0.01)
        self.kill()

    def kill(self) -> None:
        """End the child and all that it has started, at once."""
        if not self._is_gone:
            _clean_up(self._process.pid, self._scratch)
            self._is_gone = True
            self._process.wait()
            self._connection.close()
            if self._copier.is_alive():
                self._copier.join(1)  # its last lines may say why it died

    def _write(self, message: Any) -> None:
        with suppress(OSError):  # `receive` reports a dead child
            self._connection.send(message)


def _copy_lines(output: IO[bytes], log: logging.Logger) -> None:
    with output:
        for line in iter(partial(output.readline, 10_000), b""):
            log.info("%s", line.decode(errors="replace").rstrip())


def _clean_up(child: int, scratch: Path | None) -> None:
    """Kill the child and all that it started, except the calling process, and remove its scratch folder."""
    deadline = time.monotonic() + _KILL_SECONDS
    while (survivors := _survivors(child)) and time.monotonic() < deadline:
        for process in survivors:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.01)
    if scratch is not None:
        shutil.rmtree(scratch, ignore_errors=True)


def _survivors(child: int) -> set[psutil.Process]:
    """The child's living descendants, including orphans, which are found by their session.

    A session has the id of the process that began it, and only that process's descendants can be in it.
    """
    family = set(_with_descendants(child))
    sessions = {child, *(process.pid for process in family)}
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if pid and os.getsid(pid) in sessions:
                family.add(psutil.Process(pid))
    return {process for process in family if process.pid != os.getpid() and _is_alive(process.pid)}


def _with_descendants(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    return []


def _is_alive(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


# The rest runs in the child.

_parent: Connection
_is_fork = False


def tell_parent(news: Any) -> None:
    """In the middle of a call."""
    _parent.send((None, news))


def import_quickly(module: str) -> ModuleType:
    """Without collecting garbage, which takes a fifth of the time that Ray or a backend needs to load."""
    gc.disable()
    try:
        return import_module(module)
    finally:
        gc.freeze()
        gc.enable()


def rewind() -> None:
    """Go back to the state that this process had at its first call of `rewind`, and return from that call once more.

    The first call forks. The original only waits, and forks again whenever its fork rewinds. So that call must come
    before TensorFlow has run anything: a fork lacks its threads, and would wait for ever for their work or their locks.
    """
    global _is_fork
    if _is_fork:
        sys.stdout.flush()
        os._exit(_REWIND_CODE)
    while fork := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])
        if code != _REWIND_CODE:
            sys.exit(code if code >= 0 else 128 - code)  # for a signal, as a shell reports it
    _is_fork = True


def main() -> None:
    global _parent
    descriptor, parent_id, reference, scratch = sys.argv[1:]
    os.set_inheritable(int(descriptor), False)
    _parent = Connection(int(descriptor))

    def clean_up() -> None:
        _clean_up(os.getpid(), Path(scratch) if scratch else None)

    def end_with_parent() -> None:
        while os.getppid() == int(parent_id):  # this changes when the parent dies, even by `kill -9`
            time.sleep(0.1)
        clean_up()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    atexit.register(clean_up)  # for a child that finds the pipe closed and exits before that thread wakes
    with suppress(EOFError, ConnectionError):
        _serve(_parent, reference)


def _failure(error: Exception) -> tuple[tuple[str, str], str]:
    return (type(error).__name__, str(error)), traceback.format_exc()


def _serve(connection: Connection, reference: str) -> None:
    module, name = reference.split(":")
    args = connection.recv()
    try:
        served = getattr(import_quickly(module), name)(*args)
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
