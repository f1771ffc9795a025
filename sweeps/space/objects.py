"""Puts a reference in place of each class, function and partial in a space that is given as Python data."""

import inspect
import os
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from archs.definitions import Contents, define, is_importable, name_of
from archs.references import stop_if_importing
from sweeps.envs.task import Task
from sweeps.space.document import Document
from sweeps.space.probe import Probe
from sweeps.space.problems import Problems
from sweeps.space.values import is_varied, label
from sweeps.space.yaml import is_finite

_CODE_KEYS = ("id", "wrappers", "core", "encoder", "custom_model")
_DATA_KEYS = ("args", "test_args", "full_state", "reset_options")


def with_references(space: Mapping[str, Any], problems: Problems) -> Document:
    try:
        return _replaced(_with_entries(space), "")
    except RecursionError:
        return dict(space)  # reading it will say that it contains itself
    except ValueError as error:
        problems.stop((), str(error))


def _with_entries(space: Mapping[str, Any]) -> Document:
    """Each object among `envs` and `archs` gets a named entry, in which a partial's keywords are settings."""
    document, envs, archs = dict(space), space.get("envs"), space.get("archs")
    envs = [envs] if callable(envs) or (isinstance(envs, Mapping) and "id" in envs) else envs
    if isinstance(envs, list | tuple):
        document["envs"] = _env_entries(envs)
    archs = [archs] if callable(archs) else archs
    if isinstance(archs, list | tuple) and any(map(callable, archs)) and all(map(_is_name_or_code, archs)):
        archs = dict(zip(_names(archs), (core if callable(core) else {} for core in archs), strict=True))
    if isinstance(archs, Mapping):
        document["archs"] = {name: _arch_entry(arch) for name, arch in archs.items()}
    return document


def _reference(found: Any) -> str:
    """One that names its file or module if it can, since only those outlast this process."""
    module, name = inspect.getmodule(found), getattr(found, "__qualname__", "")
    file = getattr(module, "__file__", None) or ""
    if module is None or getattr(module, name, None) is not found or not file:
        return define(found)
    if is_importable(found) and (module.__package__ or "site-packages" in Path(file).parts):
        return f"{module.__name__}:{name}"
    reference = f"{os.path.relpath(file)}:{name}"
    return reference if is_importable(found) or _is_imported_as_it_is(found, reference) else define(found)


def _is_imported_as_it_is(found: Any, reference: str) -> bool:
    """A script may define it under a `__main__` guard, or have it use a value from the command line or from a loop."""
    stop_if_importing()
    try:
        digest = Contents().digest(found)
    except Exception:
        return True  # it cannot be pickled, so importing is the only way
    with closing(Probe(Path.cwd())) as probe, suppress(ValueError):
        return probe.ask("digest", reference=reference) == digest
    return False


def _replaced(value: Any, key: Any) -> Any:
    if isinstance(value, Mapping) and key not in _DATA_KEYS:
        return {name: _replaced(each, key if name in ("grid", "choice") else name) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_replaced(each, key) for each in value]
    return _reference(value) if key in _CODE_KEYS and callable(value) else value


def _env_entries(envs: Sequence[Any]) -> list[Any]:
    entries = [{"id": env} if callable(env) else env for env in envs]
    own = {at: entry for at, entry in enumerate(entries) if isinstance(entry, Mapping) and callable(entry.get("id"))}
    for (index, entry), name in zip(own.items(), _names([entry["id"] for entry in own.values()]), strict=True):
        factory, args = entry["id"], entry.get("args") or {}
        if isinstance(factory, partial) and not factory.args and isinstance(args, Mapping):
            func, keywords = factory.func, factory.keywords
            is_task = isinstance(func, type) and issubclass(func, Task)  # only as a class is it compiled
            if is_task or all(map(_is_plain, keywords.values())):
                factory, args = func, {**keywords, **args}
        entries[index] = {"name": name, **entry, "id": factory} | ({"args": args} if args else {})
    return entries


def _arch_entry(arch: Any) -> Any:
    entry = {"core": arch} if callable(arch) else arch
    if not (isinstance(entry, Mapping) and callable(entry.get("core"))):
        return arch
    core, options = _core_and_options(entry["core"])
    return {**options, **entry, "core": core}


def _core_and_options(core: Any) -> tuple[type, dict[str, Any]]:
    """The network builds a core from its class and its `Options`, so a function or a partial only chooses those."""
    given = core
    if inspect.isfunction(core) and not inspect.signature(core).parameters:
        core = core()
    core, options = (core.func, core.keywords) if isinstance(core, partial) and not core.args else (core, {})
    if not isinstance(core, type):
        raise ValueError(
            f"The core {name_of(given)} must be a subclass of archs.Core, a partial of one that names its options, as "
            "in partial(MyCore, size=32), or a function without arguments that returns one of those."
        )
    return core, options


def _is_name_or_code(value: Any) -> bool:
    return isinstance(value, str) or callable(value)


def _is_plain(value: Any) -> bool:
    """Whether a space would hand it on unchanged. It makes a list of a tuple or an array."""
    if type(value) in (list, dict):
        parts = value if type(value) is list else value.values()
        has_words = type(value) is list or all(type(key) is str for key in value)
        return has_words and not is_varied(value) and all(map(_is_plain, parts))
    return value is None or (type(value) in (bool, int, float, str) and is_finite(value))


def _names(things: Sequence[Any]) -> list[str]:
    """Namesakes are told apart by a partial's keywords, or else by a number."""
    bare = [name_of(each) if callable(each) else each for each in things]
    names = []
    for name, thing in zip(bare, things, strict=True):
        keywords = thing.keywords if isinstance(thing, partial) and bare.count(name) > 1 else {}
        given = ",".join(f"{key}={label(value)}" for key, value in keywords.items() if _is_plain(value))
        names.append(f"{name}({given})" if given else name)
    return [name + f"-{names[: at + 1].count(name)}" * (names.count(name) > 1) for at, name in enumerate(names)]
