"""Turns each entry of `envs` and `archs` into its variants: one for every point of its grids."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from sweeps.envs.tasks import TASKS
from sweeps.space import limits
from sweeps.space.fields import check_field
from sweeps.space.layers import Layer, arch_layer, clean_core_name, env_layer, mapping_at
from sweeps.space.problems import KeyPath, Problems, dotted
from sweeps.space.schema import EnvKeys
from sweeps.space.values import Grid, Setting, label

LONGEST_NAME = 200


@dataclass(frozen=True)
class Variant:
    name: str
    family: str
    origin: KeyPath
    entry: dict[str, Any]  # as the space has it
    layer: Layer
    inherited: Layer  # the shared settings that an architecture leaves alone, and so an environment may override
    gridded: Layer  # this variant's point of each grid
    score_range: tuple[float, float] | None = None

    @property
    def grid(self) -> dict[str, Any]:
        return {key: self.gridded[path].value for path, key in short_keys(self.gridded).items()}


def short_keys(paths: Iterable[KeyPath]) -> dict[KeyPath, str]:
    """The last word of each path, or all of it where two would be alike."""
    paths = list(paths)
    uses = Counter(path[-1] for path in paths)
    return {path: str(path[-1]) if uses[path[-1]] == 1 else dotted(path) for path in paths}


def find_named(name: str, variants: list[Variant]) -> list[Variant]:
    """A family's name stands for all its variants. Letter case counts only where it tells two names apart."""
    exact = [each for each in variants if name in (each.name, each.family)]
    return exact or [each for each in variants if name.lower() in (each.name.lower(), each.family.lower())]


def env_variants(raw: Any, shared: Layer, problems: Problems) -> list[Variant]:
    if not isinstance(raw, list) or not raw:
        problems.add(("envs",), "A space needs a list of environments, as in `envs: [repeat_previous]`.")
        return []
    variants: list[Variant] = []
    for index, entry in enumerate(raw):
        origin = ("envs", index)
        if not isinstance(entry, dict) or not isinstance(entry.get("id"), str):
            problems.add(origin, "An environment is an id, or a mapping with one `id`, as in {id: tmaze, args: {...}}.")
            continue
        entry = _with_clean_id(entry)
        name = entry["id"] if entry.get("name") is None else entry["name"]
        if _is_name(name, origin, problems):
            layer = env_layer(entry, origin, problems)
            layer = {path: setting for path, setting in shared.items() if path not in layer} | layer
            score_range = _score_range(entry.get("score_range"), (*origin, "score_range"), problems)
            variants += _expand(Variant(name, name, origin, entry, layer, {}, {}, score_range), len(variants), problems)
    return _unique(variants, "Give each its own `name`.", problems)


def arch_variants(raw: Any, shared: Layer, problems: Problems) -> list[Variant]:
    if not isinstance(raw, dict) or not raw:
        problems.add(("archs",), "A space needs architectures by name, as in `archs: {lstm: {core: lstm, size: 64}}`.")
        return []
    variants: list[Variant] = []
    for name, value in raw.items():
        origin = ("archs", name)
        entry = mapping_at(value, origin, problems)
        if _is_name(name, origin, problems) and entry is value:
            layer = arch_layer({key: entry[key] for key in entry if key != "envs"}, origin, problems)
            layer.setdefault(("core",), Setting(clean_core_name(name), origin))
            inherited = {path: setting for path, setting in shared.items() if path not in layer}
            variants += _expand(Variant(name, name, origin, entry, layer, inherited, {}), len(variants), problems)
    return _unique(variants, "Rename one.", problems)


def _with_clean_id(entry: dict[str, Any]) -> dict[str, Any]:
    """RLlib's `package.module.Class` is our `package.module:Class`. Its name stays as it was typed."""
    env_id = entry["id"].strip()
    module, _, name = env_id.rpartition(".")
    if module and name != "py" and all(part.isidentifier() for part in env_id.split(".")):
        return entry | {"id": f"{module}:{name}", "name": entry.get("name") or env_id}
    return entry | {"id": env_id.lower() if env_id.lower() in TASKS else env_id}


def _is_name(name: Any, origin: KeyPath, problems: Problems) -> bool:
    visible = name.replace("\N{ZERO WIDTH JOINER}", "") if isinstance(name, str) else ""
    fits = bool(visible.strip()) and visible.isprintable() and len(name) <= LONGEST_NAME
    if not fits:
        problems.add(origin, f"A name is one line of 1 to {LONGEST_NAME} characters, not '{label(name)}'.")
    return fits


def _score_range(raw: Any, origin: KeyPath, problems: Problems) -> tuple[float, float] | None:
    try:
        ends = check_field(EnvKeys, "score_range", raw)
    except ValueError:
        ends = []
    if ends is not None and not (ends and None not in ends and -math.inf < ends[0] < ends[1] < math.inf):
        problems.add(origin, f"Should be [lowest, highest], the lower first, but is {label(raw)}.")
        return None
    return None if ends is None else (ends[0], ends[1])


def _expand(family: Variant, made: int, problems: Problems) -> list[Variant]:
    grids = {path: each for path, each in (family.inherited | family.layer).items() if isinstance(each.value, Grid)}
    if made + math.prod(len(setting.value.values) for setting in grids.values()) > limits.CELLS:
        problems.stop(family.origin, f"More than {limits.CELLS:,} cells. Shorten a grid, or split the space.")
    variants = []
    for values in itertools.product(*(setting.value.values for setting in grids.values())):
        point = {path: Setting(value, grids[path].origin) for path, value in zip(grids, values, strict=True)}
        variant = replace(
            family,
            layer={path: point.get(path, setting) for path, setting in family.layer.items()},
            inherited={path: point.get(path, setting) for path, setting in family.inherited.items()},
            gridded=point,
        )
        if point and family.name.endswith("]") and "[" in family.name[1:] and not _spread(grids):
            # Already named as one cell of a grid, as in a file of winners.
            variant = replace(variant, family=family.name[: family.name.index("[", 1)])
        elif point:
            suffix = ",".join(f"{key}={label(value)}" for key, value in variant.grid.items())
            variant = replace(variant, name=f"{family.name}[{suffix}]")
        variants.append(variant)
    return variants


def _spread(grids: Layer) -> int:
    """How many of the grids have more than one value."""
    return sum(len(setting.value.values) > 1 for setting in grids.values())


def _unique(variants: list[Variant], fix: str, problems: Problems) -> list[Variant]:
    by_name: dict[str, Variant] = {}
    for variant in variants:
        if by_name.setdefault(variant.name, variant) is not variant:
            problems.add(variant.origin, f"Two entries are called '{variant.name}'. {fix}")
    return list(by_name.values())
