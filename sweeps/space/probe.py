"""Asks a short-lived subprocess about cores and environments, so that their imports stay out of this process."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

from archs.references import CODE_ROOT_VARIABLE
from archs.registry import CORE_NAMES
from sweeps.space import limits

_ROOT = Path(__file__).resolve().parents[2]
# Our packages are imported first, and from where this process found them, so that no file of the user's hides one.
_BOOT = (
    "import sys; sys.path.insert(0, sys.argv[1]); import analysis, archs, sweeps; del sys.path[0];"
    "from sweeps.space.inspector import serve; serve()"
)
_ANSWERS_KEPT = 20_000


class Probe:
    """The subprocess starts at the first question that has no saved answer."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._process: subprocess.Popen[str] | None = None
        self._chatter: IO[bytes] | None = None
        self._answers: dict[str, Any] = {}
        self._saved = _SavedAnswers()

    def ask(self, question: str, **arguments: Any) -> Any:
        """What the inspector's function of this name returns. Raises ValueError with the reason if it fails."""
        request = json.dumps([question, arguments], sort_keys=True)
        key = hashlib.sha256(request.encode()).hexdigest()[:32]
        if key not in self._answers:
            self._answers[key] = self._saved.get(key) or self._exchange(request)
            # Only our own cores are known to answer the same next time.
            if arguments.get("core") in CORE_NAMES and not self._answers[key].get("unexpected"):
                self._saved.put(key, self._answers[key])
        if "error" in self._answers[key]:
            raise ValueError(self._answers[key]["error"])
        return self._answers[key]["value"]

    def close(self) -> None:
        self._stop()
        self._saved.write()

    def _start(self) -> "subprocess.Popen[str]":
        self._chatter = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-B", "-c", _BOOT, str(_ROOT)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._chatter,
            text=True,
            env=os.environ | {CODE_ROOT_VARIABLE: str(self._folder), "TF_CPP_MIN_LOG_LEVEL": "3"},
        )
        return self._process

    def _exchange(self, request: str) -> dict[str, Any]:
        process = self._process or self._start()
        assert process.stdin and process.stdout and self._chatter
        deadline = threading.Timer(limits.PROBE_SECONDS, process.kill)
        deadline.start()
        try:
            with suppress(BrokenPipeError):
                print(request, file=process.stdin, flush=True)
            if reply := process.stdout.readline():
                return json.loads(reply)
            cause = f"ended its process with status {process.wait()}"
            if deadline.finished.is_set():
                cause = f"took more than {limits.PROBE_SECONDS} seconds"
        finally:
            deadline.cancel()
        self._chatter.seek(max(0, os.fstat(self._chatter.fileno()).st_size - 200))
        last_words = self._chatter.read().decode(errors="replace").strip().splitlines()[-1:]
        self._stop()
        return {"error": " ".join([f"Loading it {cause}.", *last_words]), "unexpected": True}

    def _stop(self) -> None:
        if self._process and self._chatter:
            self._process.kill()  # it holds nothing to save, and TensorFlow is slow to shut down
            with suppress(BrokenPipeError), self._process, self._chatter:
                self._process = None


class _SavedAnswers:
    """Answers about our own cores, kept between commands because they cost an import of TensorFlow."""

    def __init__(self) -> None:
        sources = sorted([*(_ROOT / "archs").rglob("*.py"), *Path(__file__).parent.glob("*.py")])
        libraries = f"{version('keras')} {version('pydantic')}".encode()
        self._code = hashlib.sha256(libraries + b"".join(path.read_bytes() for path in sources)).hexdigest()
        home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (pathlib's can raise)
        self._path = Path(home) / "memsweep" / "cores.json"
        self._answers = self._read()
        self._new: dict[str, Any] = {}

    def get(self, key: str) -> Any:
        return self._answers.get(key)

    def put(self, key: str, answer: Any) -> None:
        if key not in self._answers:
            self._new[key] = answer

    def write(self) -> None:
        if not self._new:
            return
        answers = dict(list((self._read() | self._new).items())[-_ANSWERS_KEPT:])
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft = self._path.with_suffix(f".{os.getpid()}")
            try:
                draft.write_text(json.dumps({self._code: answers}))
                draft.replace(self._path)
            finally:
                draft.unlink(missing_ok=True)

    def _read(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._path.read_text())[self._code])
        except (OSError, ValueError, LookupError, TypeError):
            return {}
