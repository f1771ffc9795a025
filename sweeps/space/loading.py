"""From a name, a file or a mapping to a checked Space."""

import os
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from analysis.errors import InputError
from archs.references import suggest
from sweeps.space.building import build_cell
from sweeps.space.cell import Space
from sweeps.space.files import files_used, make_references_relative, user_files
from sweeps.space.hints import RLLIB_EXPERIMENT, is_rllib_experiment
from sweeps.space.overrides import apply_overrides, expand_shorthands
from sweeps.space.plan import make_plan
from sweeps.space.probe import Probe
from sweeps.space.problems import Problems
from sweeps.space.quick import shrink
from sweeps.space.reading import read_file, read_mapping
from sweeps.space.searching import check_search
from sweeps.space.shipped import shipped_files

Source = str | os.PathLike[str] | Mapping[str, Any]


def load_space(source: Source, overrides: Iterable[str] = (), quick: bool = False) -> Space:
    """Read a shipped space's name, a YAML or JSON file, or a mapping. Raises one InputError with every problem."""
    document, folder, problems = read_document(source, overrides)
    with closing(Probe(folder)) as probe:
        return build_space(document, folder, problems, probe, quick)


def read_document(source: Source, overrides: Iterable[str] = ()) -> tuple[dict[str, Any], Path, Problems]:
    """The document after the overrides, the folder of its relative files, and what is wrong with it so far."""
    if isinstance(source, Mapping):
        problems, folder, name = Problems("space"), Path.cwd(), "sweep"
        document = read_mapping(source, problems)
    else:
        path, is_shipped = _find(os.fspath(source))
        problems, name = Problems(path.name if is_shipped else os.fspath(source)), path.stem
        # In a shipped space, only --set can name a file, and that one is the user's.
        folder = Path.cwd() if is_shipped else path.absolute().parent.resolve()
        document = read_file(path, problems)
    if not isinstance(document, dict):
        problems.stop((), "A space is a mapping with at least `envs` and `archs`.")
    if is_rllib_experiment(document):
        problems.stop((), RLLIB_EXPERIMENT)
    document = {"name": name} | document
    expand_shorthands(document, problems)
    apply_overrides(document, overrides, problems)
    return document, folder, problems


def build_space(document: dict[str, Any], folder: Path, problems: Problems, probe: Probe, quick: bool = False) -> Space:
    # Also under --quick, since a smoke run should find the mistakes in what it leaves out.
    space = _build(document, folder, problems, probe, quick)
    if not quick:
        return space
    small, left_out = shrink(document, problems)
    warnings = space.warnings + ([f"--quick leaves out {', '.join(left_out)}."] if left_out else [])
    return replace(_build(small, folder, Problems(f"{problems.source} (--quick)"), probe, quick), warnings=warnings)


def _build(document: dict[str, Any], folder: Path, problems: Problems, probe: Probe, quick: bool) -> Space:
    plan = make_plan(document, problems)
    check_search(plan, problems)
    make_references_relative(plan, folder)
    files = user_files(plan, folder, problems)
    cells = [build_cell(draft, plan, probe, problems) for draft in plan.drafts]
    problems.raise_if_any()
    return Space(
        name=plan.sweep.name,
        seed=plan.sweep.seed,
        quick=quick,
        document=document,
        folder=folder,
        user_files=files,
        files_used=files_used(plan, folder, files),
        warnings=problems.warnings,
        compare=plan.compare,
        cells=tuple(cell for cell in cells if cell),
        search=plan.search,
        test=plan.test,
        checkpoint_seconds=plan.sweep.checkpoint_seconds,
        stall_seconds=plan.sweep.stall_seconds,
    )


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
