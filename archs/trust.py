"""Remembers which code this user has run on this machine, so that a folder from someone else runs no other."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from archs.user_folders import user_folder

_FOLDERS_KEPT = 8


def remember(keys: Iterable[str], folder: Path) -> None:
    """A key stands for a reference or for one version of a file, and `folder` is where the user keeps it."""
    with suppress(OSError):  # without a writable home, the user names the folder each time
        for key in keys:
            path, folders = _entry(key), dict.fromkeys(map(str, [folder.resolve(), *folders_of(key)]))
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps(list(folders)[:_FOLDERS_KEPT]))
            draft.replace(path)


def folders_of(key: str) -> list[Path]:
    """The latest first. Empty if the user has never run it."""
    try:
        return [Path(folder) for folder in json.loads(_entry(key).read_text())]
    except (OSError, ValueError):
        return []


def _entry(key: str) -> Path:
    return user_folder("state") / "trusted" / hashlib.sha256(key.encode(errors="replace")).hexdigest()
