"""Gathers the user's files, which travel to the workers and whose changes a resumed sweep must notice."""

import ast
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from archs.references import suggest
from sweeps.envs.tasks import TASKS
from sweeps.space import limits
from sweeps.space.plan import Draft, Plan
from sweeps.space.problems import KeyPath, Problems
from sweeps.space.values import Distribution, Setting

_OUR_PACKAGES = ("archs", "sweeps", "analysis")


def is_reference_key(path: KeyPath) -> bool:
    match path:
        case ("core",) | ("env", "id") | ("env", "wrappers", _, "id") | ("rllib_model", "custom_model"):
            return True
    return False


def make_references_relative(plan: Plan, folder: Path) -> None:
    """A worker gets copies of the files, so no config may name one by its absolute path."""

    def relative(reference: object) -> object:
        location, _, name = str(reference).rpartition(":")
        if not (location.endswith(".py") and location.startswith(("/", "~/"))):
            return reference
        return f"{os.path.relpath(os.path.expanduser(location), folder)}:{name}"  # noqa: PTH111 (pathlib's can raise)

    for draft in plan.drafts:
        for path, setting in draft.settings.items():
            if is_reference_key(path) and isinstance(setting.value, str):
                draft.settings[path] = Setting(relative(setting.value), setting.origin)


def user_files(plan: Plan, folder: Path, problems: Problems) -> dict[str, bytes]:
    """The files that references name, those that they import from beside them, and those listed under `files`."""
    pending = list(_referenced(plan.drafts, ("core", "env", "rllib_model"), folder, problems))
    listed = _listed(plan, folder, problems)  # lazily, so that a huge folder meets the limit before it is all walked
    found: dict[str, bytes] = {}
    room = limits.USER_FILE_BYTES
    while item := pending.pop() if pending else next(listed, None):
        path, origin = item
        key = _key(path, folder)
        if key in found:
            continue
        try:
            with path.open("rb") as file:
                found[key] = file.read(room + 1)
        except OSError as error:
            problems.add(origin, f"Cannot read {key}: {error.strerror}.")
            continue
        if (room := room - len(found[key])) < 0:
            problems.stop(origin, f"With {key}, the files for the workers pass {limits.USER_FILE_BYTES:,} bytes.")
        if path.suffix == ".py":
            pending += [(imported, origin) for imported in _imported(found[key], path.parent, folder)]
    return dict(sorted(found.items()))


def files_used(plan: Plan, folder: Path, files: dict[str, bytes]) -> dict[str, dict[str, list[str]]]:
    """Which of `files` each `env` and each `arch` depends on. Any code may read those that are listed under `files`."""
    unreported = Problems("")
    imports = {
        key: {_key(path, folder) for path in _imported(source, (folder / key).parent, folder)}
        for key, source in files.items()
        if key.endswith(".py")
    }
    listed = {_key(path, folder) for path, _ in _listed(plan, folder, unreported)}

    def used_by(draft: Draft, *blocks: str) -> set[str]:
        used = [_key(path, folder) for path, _ in _referenced([draft], blocks, folder, unreported)]
        for key in used:
            used += imports.get(key, set()).difference(used)
        return set(used)

    envs: dict[str, set[str]] = {}
    archs: dict[str, set[str]] = {}
    for draft in plan.drafts:
        of_env, of_arch = used_by(draft, "env"), used_by(draft, "core", "rllib_model")
        envs[draft.env.name] = of_env | listed if of_env or draft.value("env", "id") not in TASKS else set()
        archs.setdefault(draft.arch.name, set()).update(of_arch | listed if of_arch else ())
    return {
        kind: {name: sorted(used) for name, used in by_name.items()}
        for kind, by_name in (("env", envs), ("arch", archs))
    }


def _key(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def _referenced(
    drafts: Iterable[Draft], blocks: tuple[str, ...], folder: Path, problems: Problems
) -> Iterator[tuple[Path, KeyPath]]:
    references = {
        (reference, setting.origin, path[0])
        for draft in drafts
        for path, setting in draft.settings.items()
        if is_reference_key(path) and path[0] in blocks
        for reference in (setting.value.values if isinstance(setting.value, Distribution) else [setting.value])
        if isinstance(reference, str) and ":" in reference
    }
    for reference, origin, block in references:
        location = reference.rpartition(":")[0]
        if not location.endswith(".py"):
            yield from ((path, origin) for path in _module_files(location, folder))
        elif _is_file(folder / location):
            yield folder / location, origin
        elif block == "rllib_model":  # the probe reports the others
            nearest = suggest(location, [path.name for path in folder.glob("*.py")])
            problems.add(origin, f"There is no file {folder / location}.{nearest}")


def _listed(plan: Plan, folder: Path, problems: Problems) -> Iterator[tuple[Path, KeyPath]]:
    for index, name in enumerate(plan.sweep.files):
        origin = ("files", index)
        if _is_file(folder / name):
            yield folder / name, origin
        elif name and os.path.isdir(folder / name):  # noqa: PTH112 (pathlib's can raise)
            yield from ((path, origin) for path in (folder / name).rglob("*") if _is_worth_sending(path))
        else:
            problems.add(origin, f"There is no file or folder {folder / name}.")


def _imported(source: bytes, beside: Path, folder: Path) -> Iterator[Path]:
    """Reads the imports instead of running them, to find those inside functions too."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules = [".".join(filter(None, [node.module, alias.name])) for alias in node.names]
        else:
            continue
        level = getattr(node, "level", 0)
        for root in [beside.joinpath(*[".."] * (level - 1))] if level else {beside, folder}:
            for module in modules:
                yield from _module_files(module, root, is_relative=bool(level))


def _module_files(module: str, root: Path, is_relative: bool = False) -> Iterator[Path]:
    """The files under `root` that importing `module` runs."""
    parts = module.split(".")
    if parts[0] in _OUR_PACKAGES and not is_relative:
        return
    for length in range(1, len(parts) + 1):
        stem = root.joinpath(*parts[:length])
        yield from filter(_is_file, [stem / "__init__.py", Path(f"{stem}.py")])


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (pathlib's raises on a name that is too long)


def _is_worth_sending(path: Path) -> bool:
    return _is_file(path) and "__pycache__" not in path.parts
