"""Writes a sweep's winners as a space that reruns exactly them."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from sweeps.space.editing import put, remove
from sweeps.space.files import is_reference_key
from sweeps.space.grids import short_keys
from sweeps.space.layers import nest
from sweeps.space.plan import Plan, make_plan
from sweeps.space.problems import KeyPath, Problems
from sweeps.space.scalars import parse_word
from sweeps.space.values import Distribution


def winners_document(
    document: Mapping[str, Any], winners: Mapping[tuple[str, str], Mapping[str, Any]], folder: Path | None = None
) -> dict[str, Any]:
    """`winners` holds the draw of each (arch, env) to keep. With `folder`, files are named by absolute paths."""
    result = copy.deepcopy(dict(document))
    if folder is not None:
        _make_references_absolute(result, Path(folder))
    plan = make_plan(result, Problems(""))
    own: dict[str, dict[str, Any]] = {}
    for draft in plan.drafts:
        if (draw := winners.get((draft.arch.name, draft.env.name))) is not None:
            drawn = {path: draw[key] for path, key in short_keys(draft.searched()).items()}
            per_env = {path: each.value for path, each in draft.settings.items() if each.origin[2:3] == ("envs",)}
            own.setdefault(draft.arch.name, {})[draft.env.name] = _as_arch_entry(per_env | drawn)
    for origin in _searched_origins(plan):
        remove(result, origin)
    archs = {}
    for arch in plan.archs:
        if arch.name in own:
            entry = copy.deepcopy(result["archs"][arch.origin[1]]) | {"envs": own[arch.name]}
            entry.setdefault("core", arch.layer["core",].value)
            for path, setting in arch.gridded.items():
                put(entry, setting.origin[2:] if path in arch.layer else setting.origin, {"grid": [setting.value]})
            archs[arch.name] = entry
    _keep_precedence(plan, archs)
    for origin in {each.origin for arch in plan.archs for path, each in arch.gridded.items() if path not in arch.layer}:
        remove(result, origin)
    result.pop("search", None)
    if plan.compare is not None:
        result["compare"] = [list(pair) for pair in plan.compare if all(name in archs for name in pair)]
    return result | {"name": f"{plan.sweep.name}-best", "archs": archs}


def dump_document(document: Mapping[str, Any]) -> str:
    """YAML that `load_space` reads back as `document`."""
    return yaml.dump(
        dict(document), Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120
    )


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        # To us, though not to YAML, an unquoted `200k` or `1e-4` is a number.
        return self.represent_scalar("tag:yaml.org,2002:str", data, None if parse_word(data, ()) == data else '"')


_Dumper.add_representer(str, _Dumper.represent_str)


def _as_arch_entry(values: dict[KeyPath, Any]) -> dict[str, Any]:
    entry = nest(values)
    return entry.pop("core_options", {}) | entry.pop("model", {}) | entry


def _searched_origins(plan: Plan) -> set[KeyPath]:
    """Of every searched value, also of one that all cells override."""
    layers = [layer for variant in [*plan.archs, *plan.envs] for layer in (variant.layer, variant.inherited)]
    return {each.origin for layer in layers for each in layer.values() if isinstance(each.value, Distribution)}


def _keep_precedence(plan: Plan, archs: dict[str, Any]) -> None:
    """A shared grid's value has moved onto the architecture, where it would beat an environment's own."""
    for draft in plan.drafts:
        own = archs.get(draft.arch.name, {}).get("envs", {}).get(draft.env.name)
        for path, setting in draft.arch.gridded.items():
            beater = draft.settings[path]
            if own is not None and beater.origin != setting.origin and path not in draft.searched():
                put(own, path[1:] if path[0] in ("model", "core_options") else path, beater.value)


def _make_references_absolute(document: dict[str, Any], folder: Path) -> None:
    def absolute(reference: Any) -> Any:
        location, _, name = str(reference).rpartition(":")
        file = folder / (location if location.endswith(".py") else f"{location}.py")
        return f"{file}:{name}" if location and file.is_file() else reference

    plan = make_plan(document, Problems(""))
    for env in plan.envs:
        if absolute(env.entry["id"]) != env.entry["id"]:
            put(document, (*env.origin, "name"), env.entry.get("name") or env.entry["id"])
    for draft in plan.drafts:
        for path, setting in draft.settings.items():
            if is_reference_key(path) and path not in draft.arch.gridded and absolute(setting.value) != setting.value:
                origin = (*setting.origin, "core") if setting.origin == draft.arch.origin else setting.origin
                put(document, origin, absolute(setting.value))
    if plan.sweep.files:
        document["files"] = [str(folder / name) for name in plan.sweep.files]
