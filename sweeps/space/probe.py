"""Asks a child process about cores and environments, so that their imports stay out of this process.

Questions and answers are JSON text, so no object made by a user's code is ever unpickled here.
"""

import hashlib
import json
import os
import tempfile
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from archs.references import CODE_ROOT_VARIABLE
from archs.registry import CORE_NAMES
from archs.user_folders import user_folder
from sweeps.backends import DEFAULT_BACKEND, Backend, backend_variables, check_backend
from sweeps.child import Child, ChildDied
from sweeps.space.limits import MAX_PROBE_SECONDS
from sweeps.space.problems import Invalid

_ANSWERS_KEPT = 20_000


class Probe:
    """The child process starts at the first question whose answer is not known. The answers outlast `close`."""

    def __init__(self, folder: Path, backend: Backend = DEFAULT_BACKEND) -> None:
        check_backend(backend)
        self.folder, self._backend = folder, backend
        self._child: Child | None = None
        self._answers: dict[str, Any] = {}
        self._cache = _Cache()

    def ask(self, question: str, within: float | None = None, **arguments: Any) -> Any:
        """What the `Inspector` method of this name returns. Raises Invalid, a ValueError, if that fails or is late."""
        request = json.dumps([question, arguments], sort_keys=True)
        key = hashlib.sha256(request.encode()).hexdigest()[:32]
        own_key = f"{key} {self._backend}" if "network" in arguments else key
        answer = self._answers.get(own_key) or self._cache.saved.get(key)
        if not answer:
            answer = self._answers[own_key] = self._ask_child(request, within or MAX_PROBE_SECONDS)
            # Only our own cores are known to give the same answer next time.
            encoder = arguments.get("network", {}).get("model", {}).get("encoder")
            if arguments.get("core") in CORE_NAMES and not encoder and not answer.get("unexpected"):
                self._cache.new[key] = answer
        if "error" in answer:
            raise Invalid(answer["error"], tuple(answer.get("loc", ())))
        return answer["value"]

    def switch_to(self, backend: Backend) -> None:
        """Cores are checked on this backend from now on, also those that have been checked on the other."""
        if backend != self._backend:
            self._stop_child()
            self._backend = backend

    def close(self) -> None:
        self._stop_child()
        self._cache.write()

    def _ask_child(self, request: str, seconds: float) -> dict[str, Any]:
        deadline = time.monotonic() + seconds
        try:
            if self._child is None:
                self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115 (closed with the child)
                environment = os.environ | {CODE_ROOT_VARIABLE: str(self.folder), "PYTHONDONTWRITEBYTECODE": "1"}
                environment |= backend_variables(self._backend)
                self._child = Child("sweeps.space.inspector:Inspector", self._log.name, environment=environment)
                _receive(self._child, deadline)
            self._child.send("answer", request)
            return json.loads(_receive(self._child, deadline))
        except TimeoutError:
            cause = f"took more than {seconds:g} seconds."
        except ChildDied as error:
            cause = f"ended its process. {error}"
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 200))
        last_line = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        self._stop_child()
        return {"error": " ".join([f"Loading it {cause}", *last_line]), "unexpected": True}

    def _stop_child(self) -> None:
        if self._child:
            self._child.kill()  # it has nothing to save, and a backend is slow to shut down
            self._log.close()
            self._child = None


def _receive(child: Child, deadline: float) -> Any:
    while not child.has_answered(within=1):
        if time.monotonic() > deadline:
            raise TimeoutError
    return child.receive()


class _Cache:
    """Answers about our own cores, kept between commands because they cost an import of the backend."""

    def __init__(self) -> None:
        here = Path(__file__).resolve().parent
        sources = sorted([*(here.parents[1] / "archs").rglob("*.py"), *here.glob("*.py")])
        sources.append(here.parent / "engines" / "sizing.py")
        libraries = f"{version('keras')} {version('pydantic')}".encode()
        self._code_hash = hashlib.sha256(libraries + b"".join(path.read_bytes() for path in sources)).hexdigest()
        self._path = user_folder("cache") / "cores.json"
        self.saved = self._read()
        self.new: dict[str, Any] = {}

    def write(self) -> None:
        """Another command may have written since this one read, and may be reading now."""
        if not self.new:
            return
        answers = dict(list((self._read() | self.new).items())[-_ANSWERS_KEPT:])
        partial = self._path.with_suffix(f".{os.getpid()}")
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            try:
                partial.write_text(json.dumps({self._code_hash: answers}))
                partial.replace(self._path)
            finally:
                partial.unlink(missing_ok=True)

    def _read(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._path.read_text())[self._code_hash])
        except (OSError, ValueError, LookupError, TypeError):
            return {}
