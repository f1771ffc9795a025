"""Starts the child process that holds Ray and runs `tune.py`, and answers its requests.

Ray takes over signal handlers, reads its settings at import, prints freely, and puts the current folder on its
workers' path. In a process of its own it does none of that to the caller, which may be a user's script or notebook.
"""

import os
import secrets
import socket
import sysconfig
import tempfile
from pathlib import Path

from analysis.errors import InputError
from sweeps.child import Child
from sweeps.search.logs import LOG_PATH, log
from sweeps.search.messages import SweepStopped
from sweeps.search.resources import Node
from sweeps.search.scheduler import Scheduler

POLL_SECONDS = 0.5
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


class RayProcess:
    """Starts a private Ray on `local_node`, or joins the cluster at `address`. Nothing of it outlives `close`."""

    def __init__(self, address: str | None, local_node: Node, folder: Path) -> None:
        self._log_path = folder / LOG_PATH
        short_enough = len(os.fsencode(tempfile.gettempdir())) <= LONGEST_TEMP_FOLDER
        scratch = Path(tempfile.mkdtemp(prefix="ms", dir=None if short_enough else "/tmp"))
        self._child = Child(
            "sweeps.search.tune:run_experiment",
            scratch,
            address,
            local_node,
            environment=os.environ | SETTINGS | ({} if address else _private_ray(scratch)),
            import_path=_import_path(),
            log=log,
            scratch=scratch,
        )

    def serve_request(self, scheduler: Scheduler) -> None:
        """Let the scheduler answer Tune's next request, if one comes soon."""
        if not self._child.has_answered(POLL_SECONDS):
            return
        try:
            request = self._child.receive()
        except InputError:
            raise
        except Exception:
            log.exception("The experiment ended")
            raise SweepStopped(f"Ray stopped unexpectedly. {self._log_path} may say why.") from None
        self._child.serve(request, scheduler)

    def close(self) -> None:
        self._child.kill()  # it holds nothing that the store lacks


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


def _private_ray(scratch: Path) -> dict[str, str]:
    """Listen on loopback alone, with a token for this launch, so that Ray writes none into the home folder."""
    return {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_TOKEN": secrets.token_hex(32), "TMPDIR": str(scratch)}


def _import_path() -> list[str]:
    """PYTHONPATH, with our packages first if they are in a clone. Unlike `sys.path`, not the user's own folder."""
    entries = [str(Path(entry).resolve()) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    home = Path(__file__).resolve().parents[2]
    return entries if home == Path(sysconfig.get_path("purelib")).resolve() else [str(home), *entries]
