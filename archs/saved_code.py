"""The copy of a user's code that a results folder keeps, and which code a stored sweep or policy may run.

A file's name is its path from the space's folder, and may start with `../`.
"""
# ruff: noqa: PTH112, PTH113 (pathlib's versions raise on a name that is too long)

import atexit
import hashlib
import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from archs import definitions, trust
from archs.local_imports import files_run_by
from archs.references import UNPACKED, own_modules

COPIES = "code"
MANIFEST = ".memsweep-code"
_IMPORTABLE = (".py", ".pyc", ".so")

Files = dict[str, bytes]
Digests = Mapping[str, str]


class Untrusted(ValueError):
    """The user has not run this code here. It would run if they named `folder`."""

    def __init__(self, message: str, folder: Path) -> None:
        super().__init__(message)
        self.folder = folder

    def with_fix(self, command: str | None = None) -> str:
        if command is None:
            return f"{self} If you trust it, pass code={str(self.folder)!r}."
        return f"{self} If you trust it, run: {command} --code {shlex.quote(str(self.folder))}"


@dataclass(frozen=True)
class Record:
    """What a stored sweep or policy says of its code. Earlier releases kept no copy, and a policy no digests."""

    digests: Digests = field(default_factory=dict)
    copy: Path | None = None
    original: Path | None = None  # the space's folder


@dataclass(frozen=True)
class SavedCode:
    files: Files
    original: Path  # the folder whose data files the code may read
    is_own: bool = False  # whether the user has run or named that folder, so that its other modules may be imported
    edited: tuple[str, ...] = ()  # the files that are different there now

    def root(self) -> Path:
        """A temporary folder to run it from, which lasts as long as this process."""
        if self.is_own and not self.files:
            return self.original if os.path.isdir(self.original) else Path.cwd()
        scratch = Path(tempfile.mkdtemp(prefix="memsweep"))
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        return unpack(self.files, scratch, self.original, self.is_own)


def digests_of(files: Files) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in sorted(files.items())}


def copy_of(files: Files, results: Path, original: Path) -> tuple[str, Files]:
    """The folder within `results` that keeps these files, and all that it holds. Each version has its own."""
    digests = digests_of(files)
    folder = f"{COPIES}/{hashlib.sha256(json.dumps(digests).encode()).hexdigest()[:12]}"
    manifest = {"files": digests, "original": os.path.relpath(original, results.resolve() / folder)}
    return folder, {_inside(name): content for name, content in files.items()} | {
        MANIFEST: json.dumps(manifest).encode()
    }


def remember(references: Iterable[str], files: Files, root: Path, copy: Path) -> None:
    """The user is running these from `root`. A folder that we only took data from does not become their own."""
    is_own = not os.path.isfile(root / UNPACKED) or json.loads((root / UNPACKED).read_bytes())["is_own"]
    trust.remember([*references, *_keys(digests_of(files))], original_of(root) if is_own else copy)
    trust.remember([f"copy {copy.name}"] if files else [], copy)


def read_copy(copy: Path) -> Record | None:
    """Also finds the copy of a policy or a `best.yaml` that was moved away from it."""
    for place in (copy, *trust.folders_of(f"copy {copy.name}")):
        with suppress(OSError, ValueError, LookupError, TypeError):
            manifest = json.loads((place / MANIFEST).read_bytes())
            return Record(dict(manifest["files"]), place, (place / manifest["original"]).resolve())
    return None


def policy_record(folder: Path) -> Record:
    if not (folder / "origin.json").is_file():
        return Record()
    origin = json.loads((folder / "origin.json").read_bytes())
    if code := origin.get("code"):
        copy = read_copy((folder / code["copy"]).resolve()) or Record()
        return Record(code["files"], copy.copy, copy.original)
    return Record(original=Path(origin["code_root"]) if origin.get("code_root") else None)


def recall(
    references: Collection[str],
    record: Record,
    named: Path | None = None,
    accept_change: bool = False,
    is_harmless: Callable[[str], bool] = lambda _: False,
) -> SavedCode:
    """The code behind the references, as it was. Raises Untrusted, or ValueError if it is lost or has changed.

    `named` is a folder that the user vouches for. With `accept_change`, today's files take the copy's place.
    """
    if named is not None and not os.path.isdir(named := named.resolve()):
        raise ValueError(f"There is no folder {named}. Name the one that holds the code.")
    definitions.require(references, are_stored=True)
    keys = _keys(record.digests) or [f"moved {record.original}"]
    known = list(dict.fromkeys(folder for key in keys for folder in trust.folders_of(key)))
    original = _find_original(references, record, named, known)
    current = _read(record.digests, original) | files_run_by(references, original)
    edited = tuple(name for name, digest in digests_of(current).items() if record.digests.get(name, digest) != digest)

    choices: list[tuple[Files, Path]] = []
    if record.copy and not (accept_change and edited):
        saved = _read(record.digests, record.copy, _inside)
        choices += [(saved, record.copy)] if digests_of(saved) == record.digests else []
    if (accept_change or not edited) and record.digests.keys() <= current.keys():
        choices.append((current, original))
    refusal = None
    for files, place in (choice for choice in choices if not _missing(references, choice[0])):
        is_current = place == original
        paths = {name: _resolved(place / (name if is_current else _inside(name))) for name in files}
        is_own_edit = accept_change and is_current and original in known
        strange = [each for each in references if not _is_vouched(each, named) and not is_harmless(each)]
        strange += [] if is_own_edit else _strange_files(files, paths, named, bool(references))
        if not strange:
            is_own = original in known or not (references or files) or _is_within(original, named)
            if named or is_own_edit:
                trust.remember([*references, *keys, *_keys(digests_of(files))], original if is_own else place)
            return SavedCode(files, original, is_own, () if is_current else edited)
        what = ascii(", ".join(strange))[1:-1]
        folder = Path(os.path.commonpath([place, *paths.values()]))
        refusal = refusal or Untrusted(f"It would run {what}, which you have not run on this machine.", folder)
    if refusal:
        raise refusal
    if edited and not accept_change:
        fix = "Undo the change, or pass --accept-code-change."
        raise ValueError(f"{', '.join(edited)} changed since it was run, and there is no copy. {fix}")
    lost = ", ".join(sorted({*record.digests.keys() - current.keys(), *_missing(references, current)}))
    raise ValueError(f"It needs {lost}, from {record.original or 'your space'}. Give their folder as --code.")


def unpack(files: Files, scratch: Path, original: Path | None, with_modules: bool = True) -> Path:
    """Write the files out, among links to whatever else lies beside the originals. Returns the folder to run from."""
    depth = max((Path(name).parts.count("..") for name in files), default=0)  # ../envs.py needs room above the root
    root = scratch.resolve().joinpath(*["_"] * (depth + 1))
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    marker = {"original": original and str(original), "is_own": with_modules, "modules": own_modules(files)}
    (root / UNPACKED).write_text(json.dumps(marker))
    if original is not None:
        for folder in {Path(), *(parent for name in files for parent in Path(name).parents)}:
            link_the_rest(original / folder, root / folder, with_modules)
    return root


def link_the_rest(original: Path, copy: Path, with_modules: bool = True) -> None:
    for entry in original.iterdir() if os.path.isdir(original) else ():
        is_wanted = entry.name != "__pycache__" and not os.path.lexists(copy / entry.name)
        if is_wanted and (with_modules or not _holds_modules(entry)):
            (copy / entry.name).symlink_to(_resolved(entry))


def original_of(root: Path) -> Path:
    """The space's folder, for which `root` may stand in."""
    marker = root / UNPACKED
    return Path(json.loads(marker.read_bytes())["original"] or Path.cwd()) if os.path.isfile(marker) else root


def _holds_modules(entry: Path) -> bool:
    inside = (name for _, _, names in os.walk(entry, followlinks=True) for name in names)
    return entry.name.endswith(_IMPORTABLE) or any(name.endswith(_IMPORTABLE) for name in inside)


def _find_original(references: Collection[str], record: Record, named: Path | None, known: list[Path]) -> Path:
    """The first likely folder that holds the code. If the code is gone, its data may still be where it was."""
    parts = record.original.parts[1:] if record.original else ()
    within_named = [named.joinpath(*parts[start:]) for start in range(len(parts), -1, -1)] if named else []
    here = [Path.cwd()] if record.digests else []  # without digests, a file of the same name there proves nothing
    likely = [*within_named, *filter(None, [record.original]), *known, *here]
    likely = [each.resolve() for each in likely if os.path.isdir(each) and not os.path.isfile(each / MANIFEST)]
    wanted = [name for name in record.digests if name.endswith(".py")] or [*record.digests, *_missing(references, {})]
    holding = [folder for folder in likely if all(os.path.isfile(folder / name) for name in wanted)]
    return [*holding, *(folder for folder in likely if folder in known), record.original or Path.cwd()][0]


def _missing(references: Collection[str], files: Files) -> list[str]:
    locations = (reference.rpartition(":")[0] for reference in references)
    return [each for each in locations if each.endswith(".py") and os.path.normpath(each) not in files]


def _is_vouched(reference: str, named: Path | None) -> bool:
    """Naming a folder covers the installed packages that its sweep used, but nothing of Python's own library."""
    location = reference.rpartition(":")[0] or reference
    is_standard = location.partition(".")[0] in sys.stdlib_module_names and not location.endswith(".py")
    return bool(trust.folders_of(reference)) or (named is not None and not is_standard)


def _strange_files(files: Files, paths: dict[str, Path], named: Path | None, any_code_runs: bool) -> list[str]:
    """Those that the user has neither run here nor named. Data counts if there is code that may unpickle it."""
    return [
        name
        for name, key in zip(sorted(files), _keys(digests_of(files)), strict=True)
        if (any_code_runs or name.endswith(_IMPORTABLE))
        and not (trust.folders_of(key) or _is_within(paths[name], named))
    ]


def _is_within(path: Path, folder: Path | None) -> bool:
    return folder is not None and path.is_relative_to(folder)


def _keys(digests: Digests) -> list[str]:
    return [f"file {digest} {name}" for name, digest in sorted(digests.items())]


def _read(names: Iterable[str], folder: Path, stored_as: Callable[[str], str] = str) -> Files:
    paths = {name: folder / stored_as(name) for name in names if not Path(name).is_absolute()}
    return {name: path.read_bytes() for name, path in paths.items() if os.path.isfile(path)}


def _inside(name: str) -> str:
    return "/".join("_up" if part == ".." else part for part in Path(name).parts)


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))
