"""Compiled programs on disk, so that a shape is compiled once on a machine and not once in each process.

Under TensorFlow, XLA's persistent cache does the saving and loading. But it trusts what it reads, fails the program if
it cannot read or write, and never deletes. So each process gives XLA a private folder, and copies entries between that
and a shared one. An entry is a zip file, whose checksums show damage. Importing this module loads no backend.

XLA finds a program again only if its functions have the same names, and TensorFlow ends each name with a count of all
that the process has made so far. That is why a sweep's worker starts each shape from the same state of its process.
"""

import hashlib
import os
import platform
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from archs.user_folders import user_folder

MOST_BYTES = 256 * 2**20
ROOT_VARIABLE = "MEMSWEEP_COMPILE_CACHE"  # another folder to keep them in

_private: tempfile.TemporaryDirectory[str] | None = None


def enable(scratch: Path | None = None) -> None:
    """Call this before TensorFlow is imported, which reads the flag once. The private folder goes in `scratch`."""
    global _private
    if _private is None:
        _private = tempfile.TemporaryDirectory(prefix="xla", dir=scratch, ignore_cleanup_errors=True)
        flags = f'--tf_xla_persistent_cache_directory="{_private.name}" --tf_xla_persistent_cache_device_types=CPU'
        os.environ["TF_XLA_FLAGS"] = f"{os.environ.get('TF_XLA_FLAGS', '')} {flags}"


def shared_folder() -> Path:
    return Path(os.environ.get(ROOT_VARIABLE) or user_folder("cache"), "compiled")


def jax_folder() -> Path:
    """JAX's own cache checks, locks and bounds its entries, so it needs only a folder."""
    return shared_folder().with_name(f"compiled_by_jax_{_digest(str(_toolchain()).encode())[:8]}")


@contextmanager
def using_entry(key: str) -> Iterator[None]:
    """Around the call that compiles a program: lends XLA the entry, and saves the entry if XLA added to it.

    Programs that share a key share an entry, within which XLA tells them apart.
    """
    if _private is None:
        yield
        return
    private, entry = Path(_private.name), shared_folder() / f"{_digest(f'{key} {_toolchain()}'.encode())}.zip"
    _clear(private)
    loaded = _load(entry, private)
    yield
    if set(private.glob("*.pb")) - loaded:
        with suppress(OSError):
            _save(private, entry)
            _evict(entry.parent)
    _clear(private)


def _load(entry: Path, private: Path) -> set[Path]:
    try:
        with zipfile.ZipFile(entry) as archive:
            archive.extractall(private)
    except Exception:  # a damaged archive raises many kinds, and all mean a miss
        _clear(private)
    with suppress(OSError):
        os.utime(entry)
    return set(private.glob("*.pb"))


def _save(private: Path, entry: Path) -> None:
    """Another worker sees the whole entry or none of it."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    unfinished = entry.with_suffix(f".{private.name}")
    with zipfile.ZipFile(unfinished, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for compiled in private.glob("*.pb"):
            archive.write(compiled, compiled.name)
    unfinished.replace(entry)


def _evict(folder: Path) -> None:
    """Keep the most recently used entries that fit."""
    total = 0
    for path, stat in sorted(((path, path.stat()) for path in folder.iterdir()), key=lambda pair: -pair[1].st_mtime):
        total += stat.st_size
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)


def _clear(folder: Path) -> None:
    for path in folder.glob("*.pb"):
        path.unlink(missing_ok=True)


def _toolchain() -> list[str]:
    """An entry holds machine code, which suits only the processor and the flags that it was made for."""
    features: list[str] = []
    with suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].splitlines()
        features = [
            line for line in lines if line.startswith(("vendor", "model", "cpu family", "flags", "Features", "CPU "))
        ]
    return [platform.platform(), *features, os.environ.get("XLA_FLAGS", "")]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
