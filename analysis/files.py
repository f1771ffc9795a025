"""Writes into a folder that may hold a user's own files. Only what we wrote, and nobody has edited, is replaced.

A hidden manifest in the folder lists our files by group, such as `report`, each with the digests that it may have.
"""

import fcntl
import glob
import hashlib
import json
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import TypeAdapter

from analysis.errors import InputError

MANIFEST = ".memsweep-files"
_EARLIER_MANIFEST = ".files"  # of a report from a release that listed only the names

Manifest = dict[str, dict[str, list[str]]]


def write_files(folder: Path, group: str, files: Mapping[str, bytes]) -> None:
    """Replace the group's files. Those that it no longer has are removed, so that no stale figure reaches a paper."""
    with _changing(folder) as manifest:
        earlier, digests = manifest.get(group, {}), {name: _digest(data) for name, data in files.items()}
        for name, digest in digests.items():
            _check_ours(folder, name, [digest, *earlier.get(name, ())])
        for name in earlier.keys() - files.keys():
            if _digest_at(folder, name) in earlier[name]:
                (folder / name).unlink()
        # With the old digest too, so that a kill between two files leaves every one of them ours.
        manifest[group] = {name: sorted({new, _digest_at(folder, name) or new}) for name, new in digests.items()}
        replace_file(folder / MANIFEST, json.dumps(manifest).encode())
        for name, data in files.items():
            replace_file(folder / name, data)


def write_file(path: Path, data: bytes) -> None:
    write_files(path.parent, path.name, {path.name: data})


def read_files(folder: Path, group: str) -> dict[str, bytes]:
    """The group's files that are still as we wrote them."""
    ours = _read_manifest(folder).get(group, {})
    return {name: (folder / name).read_bytes() for name, digests in ours.items() if _digest_at(folder, name) in digests}


def check_replaceable(folder: Path, group: str, names: Iterable[str]) -> None:
    """Refuses before slow work what `write_files` would after it."""
    ours = _read_manifest(folder).get(group, {})
    for name in names:
        _check_ours(folder, name, ours.get(name, []))


def report_folder(results: Path) -> Path:
    """Where a results folder's report goes, if it can."""
    folder = results / "report"
    if folder.is_symlink():
        raise InputError(f"{folder} is a symbolic link. Remove it, or give `memsweep report` its target as --out.")
    check_replaceable(folder, "report", ["index.html", "report.md"])
    return folder


def check_unclaimed(folder: Path, patterns: Iterable[str]) -> None:
    """Refuses if a file matches one of the glob patterns, unless we have claimed that pattern in this folder."""
    claimed = _read_manifest(folder).get("claimed", {})
    for pattern in patterns:
        for path in (folder / name for name in glob.glob(pattern, root_dir=folder)):  # noqa: PTH207 (finds broken links)
            if pattern not in claimed or path.is_symlink():
                raise _refusal(path)


def claim(folder: Path, patterns: Iterable[str]) -> None:
    """For files that grow, such as logs, and so have no digest."""
    with _changing(folder) as manifest:
        manifest["claimed"] = manifest.get("claimed", {}) | {pattern: [] for pattern in patterns}
        replace_file(folder / MANIFEST, json.dumps(manifest).encode())


def has_claims(folder: Path) -> bool:
    return "claimed" in _read_manifest(folder)


def replace_file(path: Path, data: bytes, durable: bool = False) -> None:
    """Rename a finished file into place, which leaves no half-written file and never writes through a link."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        with draft.open("xb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _changing(folder: Path) -> Iterator[Manifest]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            with suppress(OSError):  # NFS cannot lock a folder
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield _read_manifest(folder)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise InputError(f"Cannot write to {folder} ({error.strerror}). Mend that, or choose another --out.") from error


def _read_manifest(folder: Path) -> Manifest:
    if not os.path.lexists(folder / MANIFEST):
        return _from_earlier_manifest(folder)
    try:
        return TypeAdapter(Manifest).validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValueError) as error:
        raise _refusal(folder / MANIFEST) from error


def _from_earlier_manifest(folder: Path) -> Manifest:
    with suppress(OSError, ValueError):
        names = (folder / _EARLIER_MANIFEST).read_text().splitlines()
        if names[-2:] == ["report.md", "index.html"]:
            return {"report": {name: [_digest_at(folder, name) or ""] for name in [*names, _EARLIER_MANIFEST]}}
    return {}


def _check_ours(folder: Path, name: str, digests: list[str]) -> None:
    if not _is_plainly_inside(folder, name):
        raise InputError(f"{folder / name} is behind a symbolic link. Remove the link, or write somewhere else.")
    if os.path.lexists(folder / name) and _digest_at(folder, name) not in digests:
        raise _refusal(folder / name)


def _is_plainly_inside(folder: Path, name: str) -> bool:
    """With no link and no `..` on the way, which a manifest from someone else might hold."""
    return not Path(name).is_absolute() and Path(os.path.realpath(folder / name)) == folder.resolve() / name


def _digest_at(folder: Path, name: str) -> str | None:
    path = folder / name
    return _digest(path.read_bytes()) if _is_plainly_inside(folder, name) and path.is_file() else None


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _refusal(path: Path) -> InputError:
    return InputError(
        f"{path} is not as memsweep wrote it, so it is left alone. Move it away, or choose another place to write."
    )
