"""Edits a document, which is a space as plain data: its shorthands, `--set KEY=VALUE`, and changes by path."""

import re
from collections.abc import Iterable
from functools import reduce
from operator import getitem
from typing import Any

from archs.references import suggest
from sweeps.engines import ENGINES
from sweeps.space.problems import KeyPath, Problems, dotted
from sweeps.space.yaml import read_text

Document = dict[str, Any]

# The key ends at the first "=" outside brackets, because a cell's name holds one.
_ASSIGNMENT = re.compile(r"((?:[^=\[\]]|\[[^\[\]]*\])+)=(.*)", re.DOTALL)
_STEP = re.compile(r"(?:[^.\[\]]|\[[^\[\]]*\])+")


def value_at(document: Document, path: KeyPath) -> Any:
    return reduce(getitem, path, document)  # type: ignore[arg-type]


def put(document: Document, path: KeyPath, value: Any) -> None:
    parent: Any = document
    for key in path[:-1]:
        if isinstance(parent, dict) and parent.get(key) is None:
            parent[key] = {}
        parent = parent[key]
    parent[path[-1]] = value


def expand_shorthands(document: Document, problems: Problems) -> None:
    """Give `envs` and `archs` their long forms: a list of mappings, and a mapping of mappings."""
    envs, archs = document.get("envs"), document.get("archs")
    if isinstance(envs, str) or (isinstance(envs, dict) and "id" in envs):
        envs = [envs]
    if isinstance(envs, list):
        document["envs"] = [{"id": env} if isinstance(env, str) else env for env in envs]
    if isinstance(archs, str):
        archs = [archs]
    if isinstance(archs, list) and all(isinstance(name, str) for name in archs):
        for index, name in enumerate(archs):
            if ("archs", name) in problems.lines or name in archs[:index]:
                problems.add(("archs", index), f"'{name}' is listed twice.")
            elif ("archs", index) in problems.lines:
                problems.lines["archs", name] = problems.lines["archs", index]
        archs = dict.fromkeys(archs)
    if isinstance(archs, dict):
        document["archs"] = {
            name: {} if arch is None else {"core": arch} if isinstance(arch, str) else arch
            for name, arch in archs.items()
        }


def apply_overrides(document: Document, overrides: Iterable[str], problems: Problems) -> None:
    for override in overrides:
        match = _ASSIGNMENT.fullmatch(override)
        steps = _STEP.findall(match[1].strip()) if match else []
        if not match or not steps:
            problems.add((), f"--set {override}: write KEY=VALUE, as in archs.gtrxl.size=128.")
            continue
        try:
            _assign(document, steps, match[2], problems)
        except LookupError as error:
            problems.add((), f"--set {override}: {error.args[0]}")
        expand_shorthands(document, problems)


def spare_normalizing(document: Document, problems: Problems) -> None:
    """`--set engine=...` must work on a shipped space, even for an engine that refuses to normalise."""
    archs, envs = document.get("archs"), document.get("envs")
    if not isinstance(archs, dict) or not isinstance(envs, list):
        return
    able = [None, *(name for name, engine in ENGINES.items() if engine.normalizes)]
    unable = " or ".join(name for name in ENGINES if name not in able)
    shipped = [env["train"] for env in envs if isinstance(env, dict) and isinstance(env.get("train"), dict)]
    asked_for = {path[-1] for path in problems.overridden}
    for key in ("normalize_obs", "normalize_reward"):
        if key in asked_for or not any(train.get(key) for train in shipped):
            continue
        for arch in archs.values():
            is_unable = isinstance(arch, dict) and arch.get("engine", document.get("engine")) not in able
            if is_unable and isinstance(train := arch.setdefault("train", {}), dict):
                train.setdefault(key, False)
                problems.warn((), f"The {unable} engine cannot honour this space's {key}, and trains without it.")


def _assign(document: Document, steps: list[str], text: str, problems: Problems) -> None:
    parent: Any = document
    path: KeyPath = ()
    while True:
        key, steps = _next_key(parent, steps, path)
        path = (*path, key)
        if not steps:
            break
        child = parent.get(key) if isinstance(parent, dict) else parent[key]
        if not isinstance(child, dict | list):
            child = parent[key] = {}
            problems.forget_lines(path)
        parent = child
    problems.forget_lines(path)
    problems.overridden.append(path)
    value = read_text(text, problems, at=path, with_lines=False)
    if value is None and path[:-1] == ("envs",) and isinstance(key, int):
        _drop_env(document, key, problems)
    elif value is None and len(path) == 2 and path[0] == "archs":
        if parent.pop(key, None) is None:
            raise LookupError(f"there is no architecture '{key}' to remove.{suggest(str(key), parent)}")
    else:
        parent[key] = value


def _drop_env(document: Document, index: int, problems: Problems) -> None:
    """Also takes it out of each architecture's `envs`, and removes an architecture that ran only there."""
    dropped = document["envs"].pop(index)
    problems.forget_entry("envs", index)
    family = str(dropped.get("name") or dropped.get("id")).lower() if isinstance(dropped, dict) else None
    archs = document.get("archs")
    for name, arch in list(archs.items()) if isinstance(archs, dict) else ():
        own = arch.get("envs") if isinstance(arch, dict) else None
        if not own:
            continue
        listed = own if isinstance(own, dict | list) else [own]
        kept = [each for each in listed if not re.fullmatch(rf"{re.escape(str(family))}(\[.*\])?", str(each).lower())]
        if not kept:
            del document["archs"][name]
        elif len(kept) < len(listed):
            arch["envs"] = {each: own[each] for each in kept} if isinstance(own, dict) else kept


def _next_key(parent: Any, steps: list[str], path: KeyPath) -> tuple[str | int, list[str]]:
    """A list's entry is picked by its name, its id or its index. A name may hold dots."""
    names: dict[str, str | int] = {key: key for key in parent} if isinstance(parent, dict) else {}
    if isinstance(parent, list):
        names = {str(index): index for index in range(len(parent))}
        for index, entry in enumerate(parent):
            if isinstance(entry, dict) and isinstance(name := entry.get("name", entry.get("id")), str):
                names.setdefault(name, index)
    for length in range(len(steps), 0, -1):
        if (name := ".".join(steps[:length])) in names:
            return names[name], steps[length:]
    if isinstance(parent, dict):
        return steps[0], steps[1:]
    raise LookupError(f"{dotted(path)} has no entry '{steps[0]}'. It has: {', '.join(names) or 'none'}.")
