"""The child process that holds Ray.

Ray takes over signal handlers, reads its settings at import, prints freely, and puts the current folder on its
workers' path. In a process of its own it does none of that to the caller, which may be a user's script or notebook.
"""

import logging
import os
import secrets
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO

import psutil

from analysis.errors import InputError
from sweeps.search.logs import log
from sweeps.search.resources import Node

LONGEST_TEMP_FOLDER = 24  # Ray adds about 80 characters, and a socket's path may have 103
SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_COLOR_PREFIX": "0",
    "RAY_ROTATION_MAX_BYTES": "10000000",
    "RAY_ROTATION_BACKUP_COUNT": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e12",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",
    "TUNE_RESULT_BUFFER_LENGTH": "1",
    "PYTHONUNBUFFERED": "1",
}


def check_address(address: str) -> None:
    """Ray would go on trying a wrong address for minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "/" in address or not host or not port.isdecimal() or int(port) > 65535:
        raise InputError(
            f"--address takes the head node's HOST:PORT or `auto`, on a node of the cluster: not {address}."
        )
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"--address {address}: no Ray cluster answers there ({error}).") from None


@contextmanager
def ray_process(address: str | None, local_node: Node | None) -> Iterator[Connection]:
    """Start the experiment and yield the pipe on which it asks for work. Nothing of it outlives the block."""
    short_enough = len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TEMP_FOLDER
    scratch = Path(tempfile.mkdtemp(prefix="ms", dir=None if short_enough else "/tmp"))
    (scratch / "empty").mkdir()
    ours, theirs = Pipe()
    with theirs:
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"],
            cwd=scratch / "empty",
            env=os.environ | SETTINGS | ({} if address else _private_ray(scratch)) | _import_path(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
    assert child.stdin is not None and child.stdout is not None
    try:
        threading.Thread(target=_copy_to_log, args=[child.stdout], daemon=True).start()
        ours.send((scratch, address, local_node))
        yield ours
    finally:
        _kill_session(child.pid)
        child.wait()
        child.stdin.close()
        ours.close()
        shutil.rmtree(scratch, ignore_errors=True)


def serve(descriptor: int) -> None:
    """The child's main function."""
    pipe = Connection(descriptor)
    os.set_inheritable(descriptor, False)
    scratch, address, local_node = pipe.recv()
    # Not a daemon: if the experiment fails, this thread keeps the process until it has cleaned up.
    threading.Thread(target=_follow_the_driver, args=[scratch]).start()
    try:
        from sweeps.search.experiment import run_experiment

        run_experiment(pipe, scratch, address, local_node)
    except BaseException:
        logging.exception("The experiment ended")
    finally:
        pipe.close()


def _follow_the_driver(scratch: Path) -> None:
    """Our input closes when the driver dies, even by `kill -9`."""
    os.read(0, 1)
    _kill_session(os.getpid())
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _kill_session(leader: int) -> None:
    """Kill the child and all that it started, this process aside. They hold nothing that the store lacks."""
    deadline = time.monotonic() + 5
    while (members := _session_members(leader)) and time.monotonic() < deadline:
        for process in members:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.02)


def _session_members(leader: int) -> set[psutil.Process]:
    """Of the leader's session, and of those that its descendants lead, as each training process does."""
    sessions, members = {leader}, set()
    with suppress(psutil.Error):
        members.update(psutil.Process(leader).children(recursive=True))
    sessions.update(process.pid for process in members)
    for process in psutil.process_iter():
        with suppress(OSError):
            if os.getsid(process.pid) in sessions:
                members.add(process)
    return {process for process in members if process.pid != os.getpid() and _is_alive(process)}


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _private_ray(scratch: Path) -> dict[str, str]:
    """Listen on loopback alone, with a token for this launch, so that Ray writes none into the home folder."""
    return {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_TOKEN": secrets.token_hex(32), "TMPDIR": str(scratch)}


def _import_path() -> dict[str, str]:
    """The child starts in another folder, and in a clone that is not installed it must still find our packages."""
    entries = [str(Path(entry).resolve()) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    home = Path(__file__).resolve().parents[2]
    if home != Path(sysconfig.get_path("purelib")).resolve():
        entries.insert(0, str(home))
    return {"PYTHONPATH": os.pathsep.join(entries)}


def _copy_to_log(output: IO[bytes]) -> None:
    with output:
        for line in iter(partial(output.readline, 10_000), b""):
            log.info("%s", line.decode(errors="replace").rstrip())
