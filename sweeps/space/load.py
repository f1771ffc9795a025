"""From a name, a file or a mapping to a checked Space: `read_document`, and then `build_space`."""

import os
from collections.abc import Iterable, Mapping
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from analysis.cells import CellInfo, CellKey
from analysis.errors import InputError
from analysis.store import STORE_NAME, reading
from archs.references import suggest
from archs.saved_code import original_of, read_copy
from sweeps.backends import DEFAULT_BACKEND, Backend
from sweeps.shipped import shipped_files
from sweeps.space.build import build_cell
from sweeps.space.checks import check_horizons, check_search, cover_grids
from sweeps.space.document import Document, apply_overrides, expand_shorthands, spare_normalizing
from sweeps.space.effects import check_effects
from sweeps.space.expand import expand, fill_in_budget
from sweeps.space.foreign import translate_file
from sweeps.space.objects import with_references
from sweeps.space.probe import Probe
from sweeps.space.problems import Problems
from sweeps.space.quick import shrink
from sweeps.space.space import Space
from sweeps.space.stored import Vouching, read_stored_space, recall_code
from sweeps.space.user_files import gather_user_files, make_references_relative, normalise_starts, references_in
from sweeps.space.yaml import read_file, read_mapping

Source = str | os.PathLike[str] | Mapping[str, Any]


class SpaceRefused(InputError):
    """A space that could be read, but not accepted."""

    name: str  # the space's


def load_space(
    source: Source,
    overrides: Iterable[str] = (),
    quick: bool = False,
    backend: Backend = DEFAULT_BACKEND,
    vouching: Vouching = Vouching(),  # noqa: B008 (it is frozen)
    *,
    called: str = "space",
    probe: Probe | None = None,
) -> Space:
    """Read a shipped name, a file, a results folder or a mapping. Raises one InputError with every problem.

    `called` stands for a mapping in messages. Spaces in one folder can share a `probe`, which is asked nothing twice.
    """
    document, folder, problems = read_document(source, overrides, vouching, called)
    with nullcontext(probe) if probe else closing(Probe(folder, backend)) as probe:
        try:
            return build_space(document, folder, problems, probe, quick)
        except InputError as error:
            refusal = SpaceRefused(str(error))
            refusal.name = str(document["name"])
            raise refusal from None


def stored_space(
    results: Path,
    overrides: Iterable[str] = (),
    backend: Backend = DEFAULT_BACKEND,
    vouching: Vouching = Vouching(),  # noqa: B008
) -> Space:
    """A sweep's space as it began, to go on with it. `--set` and `--quick` were applied before it was stored."""
    stored = read_stored_space(results)
    folder, was_quick = stored.code(vouching).root(), stored.meta["quick"]
    document, _, problems = read_document(stored.document, overrides, called=f"The space in {results}")
    problems.is_lenient = was_quick
    if document.get("earlier_release") and _has_test_grid(document) and not _has_test_grid(stored.document):
        document["earlier_release"] = "test_grid_added"
    with reading(results) as store:
        cells = store.cells()
    with closing(Probe(folder, backend)) as probe:
        return replace(build_space(document, folder, problems, probe, stored=cells), quick=was_quick)


def _has_test_grid(document: Document) -> bool:
    envs = expand(document | {"earlier_release": True}).envs
    return any(path[:2] == ("env", "test_args") for env in envs for path in env.gridded)


def read_document(
    source: Source,
    overrides: Iterable[str] = (),
    vouching: Vouching = Vouching(),  # noqa: B008
    called: str = "space",
) -> tuple[Document, Path, Problems]:
    """The file as plain data after the overrides, the folder of its relative files, and what is wrong so far."""
    is_shipped = False
    if isinstance(source, Mapping):
        problems, folder, name = Problems(called), Path.cwd(), "sweep"
        document = read_mapping(with_references(source, problems), problems)
    elif os.fspath(source) not in shipped_files() and os.path.isfile(os.path.join(source, STORE_NAME)):  # noqa: PTH113, PTH118
        stored = read_stored_space(Path(source))
        problems, folder, name = Problems(f"The space in {source}"), stored.code(vouching).root(), "sweep"
        document = read_mapping(stored.document, problems)
    else:
        path, is_shipped = _find(os.fspath(source))
        problems, name = Problems(path.name if is_shipped else os.fspath(source)), path.stem
        # A shipped space names a file only through --set, so that file is looked for in the current folder.
        folder = Path.cwd() if is_shipped else path.absolute().parent.resolve()
        document = read_file(path, problems)
    if not isinstance(document, dict):
        problems.stop((), "A space is a mapping with at least `envs` and `archs`.")
    if advice := translate_file(document):
        problems.stop((), advice)
    document = {"name": name} | document
    root = document.pop("root", ".")
    copy = read_copy(folder / root) if isinstance(root, str) else None
    if not isinstance(root, str) or not (copy or os.path.isdir(folder / root)):  # noqa: PTH112
        problems.stop(("root",), "Should be the folder in which your files are found, as a path from this file.")
    expand_shorthands(document, problems)
    with suppress(InputError):  # the same fault is found again later, with its line
        fill_in_budget(document)
    apply_overrides(document, overrides, problems)
    if is_shipped:
        spare_normalizing(document, problems)
    if copy:  # as in a file of winners. The user has named this file, and so vouches for its code
        code = recall_code(problems.source, (), copy, replace(vouching, code=vouching.code or copy.copy))
        return document, replace(code, is_own=True).root(), problems
    return document, (folder / root).resolve(), problems


def build_space(
    document: Document,
    folder: Path,
    problems: Problems,
    probe: Probe,
    quick: bool = False,
    stored: Mapping[CellKey, CellInfo] | None = None,
) -> Space:
    """The whole space is checked even with `quick`, so that a smoke run finds the mistakes in what it leaves out.

    A cell that is among the `stored` ones keeps what the preset chose for it then.
    """
    make_references_relative(document, original_of(folder))
    space = cover_grids(expand(document, problems), problems)
    check_search(space, problems)
    normalise_starts(space)
    user_files, files_used = gather_user_files(space, folder, problems)
    for cell in space.cells:
        build_cell(cell, space, probe, problems, (stored or {}).get(cell.key))
    problems.raise_if_any()
    check_effects(space, problems)
    check_horizons(space, problems)
    problems.raise_if_any()
    if quick:
        return _smoke_run(document, folder, problems, probe)
    behaviours = {cell.env: cell.behaviour for cell in space.cells if not cell.is_ceiling}
    return replace(
        space,
        folder=folder,
        user_files=user_files,
        files_used=files_used,
        references=references_in(space),
        warnings=problems.warnings,
        notes=[*problems.notes, *(note for env, each in behaviours.items() for note in each.notes(env))],
        fingerprints={env: each.fingerprint for env, each in behaviours.items() if each.fingerprint},
    )


def _smoke_run(document: Document, folder: Path, problems: Problems, probe: Probe) -> Space:
    small, left_out = shrink(document, pinned=problems.overridden)
    of_small = Problems(f"{problems.source} (--quick)")
    of_small.is_lenient = True  # the cells that a key was meant for may have been left out
    space = build_space(small, folder, of_small, probe)
    warnings = [f"--quick leaves out {', '.join(left_out)}."] if left_out else []
    return replace(space, quick=True, warnings=problems.warnings + warnings, notes=space.notes + warnings)


def _find(name: str) -> tuple[Path, bool]:
    """The file, and whether it is a shipped one. The user's own file of that name comes first."""
    shipped = shipped_files()
    if os.path.exists(name) and not os.path.isdir(name):  # noqa: PTH110, PTH112 (pathlib's raise on a long name)
        return Path(name), False
    if (stem := name.lower().removesuffix(".yaml")) in shipped:
        return shipped[stem], True
    files = []
    with suppress(OSError, ValueError):
        files = [str(path) for path in Path(name).parent.iterdir() if path.suffix in (".yaml", ".yml", ".json")]
    nearest = suggest(name, [*shipped, *files])
    raise InputError(f"There is no space or file {name!r}.{nearest or ' Shipped spaces: ' + ', '.join(shipped) + '.'}")
