"""Writes a sweep's winners as a space that reruns exactly them."""

import copy
from collections.abc import Mapping
from typing import Any

from sweeps.space.document import Document, put, value_at
from sweeps.space.expand import expand
from sweeps.space.layers import nest
from sweeps.space.problems import KeyPath
from sweeps.space.schema import LIBRARY_BLOCKS
from sweeps.space.space import Space
from sweeps.space.values import Distribution

_BLOCKS = ("train", "model", *(path[-1] for path in LIBRARY_BLOCKS))


def winners_document(document: Mapping[str, Any], winners: Mapping[tuple[str, str], Mapping[str, Any]]) -> Document:
    """`winners` holds the draw of each (arch, env) to keep."""
    result = copy.deepcopy(dict(document))
    space = expand(result)
    own: dict[str, dict[str, Any]] = {}
    for cell in space.cells:
        if (draw := winners.get(cell.key)) is not None:
            drawn = {path: draw[key] for key, path in cell.paths.items()}
            per_env = {path: each.value for path, each in cell.settings.items() if each.origin[2:3] == ("envs",)}
            own.setdefault(cell.arch, {})[cell.env] = _as_arch_entry(per_env | drawn)
    for origin in _searched_origins(space):
        _remove(result, origin)
    archs = {}
    for arch in space.archs:
        if arch.name in own:
            entry = copy.deepcopy(result["archs"][arch.origin[1]]) | {"envs": own[arch.name]}
            entry.setdefault("core", arch.layer["core",].value)
            for path, setting in arch.gridded.items():
                put(entry, setting.origin[2:] if path in arch.layer else setting.origin, {"grid": [setting.value]})
            archs[arch.name] = entry
    _keep_precedence(space, archs)
    for origin in {
        each.origin for arch in space.archs for path, each in arch.gridded.items() if path not in arch.layer
    }:
        _remove(result, origin)
    result.pop("screen", None)
    result["search"] = {"repeats": 1, "trials": 1}  # or the preset would search again
    put(result, ("test", "seeds"), space.search.repeats * space.test.seeds)  # as many test runs as its cell had
    for env in result["envs"]:
        env.pop("full_state", None)  # the ceiling is no winner
        env.pop("horizon", None)  # every winner is to run
    if space.compare is not None:
        result["compare"] = [list(pair) for pair in space.compare if all(name in archs for name in pair)]
    return result | {"name": f"{space.name}-best", "archs": archs}


def _remove(document: Document, path: KeyPath) -> None:
    """Also removes a block such as `train` that this leaves empty, but never an architecture or an environment."""
    parent = value_at(document, path[:-1])
    del parent[path[-1]]
    is_entry = path[:-2] == ("archs",) or path[-3:-2] == ("envs",)
    if not parent and not is_entry and len(path) > 1 and path[-2] in _BLOCKS:
        _remove(document, path[:-1])


def _as_arch_entry(values: dict[KeyPath, Any]) -> dict[str, Any]:
    entry = nest(values)
    return entry.pop("core_options", {}) | entry.pop("model", {}) | entry


def _searched_origins(space: Space) -> set[KeyPath]:
    """Where each searched value stands in the document, including one that every cell overrides."""
    layers = [layer for variant in [*space.archs, *space.envs] for layer in (variant.layer, variant.inherited)]
    return {each.origin for layer in layers for each in layer.values() if isinstance(each.value, Distribution)}


def _keep_precedence(space: Space, archs: dict[str, Any]) -> None:
    """A shared grid's value has moved onto the architecture. Repeat there any setting that used to override it."""
    for cell in space.cells:
        own = archs.get(cell.arch, {}).get("envs", {}).get(cell.env)
        for path, setting in cell.architecture.gridded.items():
            in_effect = cell.settings[path]
            if own is not None and in_effect.origin != setting.origin and path not in cell.paths.values():
                put(own, path[1:] if path[0] in ("model", "core_options") else path, in_effect.value)
