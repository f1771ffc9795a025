"""Expands a document into a Space whose cells have their settings, and nothing yet that needs the user's code.

Each entry of `envs` and `archs` has one variant for every point of its grids. A cell pairs one variant of each.
"""

import itertools
import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

from analysis.text import is_number
from archs.references import suggest
from sweeps.envs.tasks import TASKS
from sweeps.space import preset
from sweeps.space.document import Document
from sweeps.space.layers import Layer, arch_layer, clean_core_name, env_layer, full_state_layer, shared_layer
from sweeps.space.limits import MAX_CELLS
from sweeps.space.problems import KeyPath, Problems
from sweeps.space.schema import EnvKeys, SearchConfig, TestConfig, clean_value, mapping_at, read_sweep_keys
from sweeps.space.space import Cell, Space, Variant
from sweeps.space.values import Grid, SpaceSetting, label
from sweeps.spec import EvaluationConfig

LONGEST_NAME = 200
CEILING = "ceiling"
_TOO_MANY_CELLS = f"More than {MAX_CELLS:,} cells. Shorten a grid, or split the space."
_TRIALS_OF_ONE_SEARCH, _SEEDS_OF_ONE_SEARCH = 8, 5
_TRIALS_PER_KEY = 2  # for each searched key after the first


def expand(document: Document, problems: Problems | None = None) -> Space:
    """Without `problems`, whatever is wrong is passed over, as far as it can be."""
    problems = problems or Problems("")
    sweep = read_sweep_keys(document, problems)
    problems.is_lenient |= bool(sweep.earlier_release)
    shared = shared_layer(document, problems)
    # A grid of `steps` multiplies the environments, since all architectures on one environment get the same budget.
    budget: Layer = {path: setting for path, setting in shared.items() if path == ("steps",)}
    envs = _env_variants(document.get("envs"), budget, sweep.earlier_release is True, problems)
    archs = _arch_variants(document.get("archs"), _without(shared, budget), problems)
    for variants in (envs, archs):
        _check_labels(variants, problems)
    evaluation = {key: getattr(sweep.test, key) for key in EvaluationConfig.model_fields}
    cells = _cells(archs, envs, evaluation, problems)
    for env in envs:
        if cells and not any(cell.environment is env for cell in cells):
            problems.warn(env.origin, f"No architecture runs on {env.name}.")
    cells += _ceilings(archs, envs, shared, evaluation, problems)
    if sweep.preset and sweep.search.trials > 1 and sweep.search.sampler != "grid":
        for cell in cells:
            cell.settings = preset.beneath(cell.settings, preset.SEARCHED) | cell.settings
    compare = _read_compare(document.get("compare"), archs, problems)
    return Space(document, **dict(sweep), shared=shared, archs=archs, envs=envs, cells=tuple(cells), compare=compare)


def fill_in_budget(document: Document) -> None:
    """The searches, trials and test seeds that it leaves unsaid. They follow from the file alone, before `--set`."""
    search, test = (document.get(block) or {} for block in ("search", "test"))
    if not (isinstance(search, dict) and isinstance(test, dict)):
        return
    # A file that states its budget keeps its number of runs.
    is_one_search = "repeats" not in search and ("trials" in search or "seeds" in test)
    defaults = {"repeats": 1 if is_one_search else SearchConfig().repeats}
    if str(search.get("sampler")).lower() != "grid":  # which tries every point
        defaults["trials"] = search["trials"] if "trials" in search else _default_trials(document, is_one_search)
    seeds = _SEEDS_OF_ONE_SEARCH if is_one_search else TestConfig().seeds
    document["search"], document["test"] = defaults | search, {"seeds": seeds} | test


def _default_trials(document: Document, is_one_search: bool) -> int:
    """All cells get the same number, so the one that searches most keys decides."""
    space = expand(document | {"preset": document.get("preset")} if is_one_search else document)
    keys = max((len(cell.searched) - len(cell.ladders) * bool(space.screen) for cell in space.cells), default=0)
    if is_one_search:
        return _TRIALS_OF_ONE_SEARCH if keys else 1
    return max(SearchConfig().trials, _TRIALS_PER_KEY * (keys - 1))


def find_named(name: str, variants: list[Variant]) -> list[Variant]:
    """A family's name stands for all its variants. Letter case counts only where it tells two names apart."""
    exact = [each for each in variants if name in (each.name, each.family)]
    return exact or [each for each in variants if name.lower() in (each.name.lower(), each.family.lower())]


def _env_variants(raw: Any, budget: Layer, trains_for_each_test: bool, problems: Problems) -> list[Variant]:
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
        if _check_name(name, origin, problems):
            own = env_layer(entry, origin, problems)
            own |= {} if trains_for_each_test else _test_grids(own)
            score_range = _read_score_range(entry.get("score_range"), (*origin, "score_range"), problems)
            family = Variant(name, name, origin, entry, _without(budget, own) | own, {}, {}, score_range)
            variants += _with_rungs(family, _grid_points(family, MAX_CELLS - len(variants), problems), problems)
    return _unique(variants, "Give each its own `name`.", problems)


def _with_rungs(family: Variant, points: list[Variant], problems: Problems) -> list[Variant]:
    if family.entry.get("horizon") is None:
        return points
    path = points[0].horizon
    if path and all(map(is_number, values := family.layer[path].value.values)):
        return [replace(point, rung=values.index(point.gridded[path].value)) for point in points]
    message = (
        "Name a key of `args` that has a grid of numbers, the easiest first, as in `args: {delay: {grid: [4, 8, 16]}}, "
        "horizon: delay`. To limit an episode's length, use the wrapper `TimeLimit`."
    )
    problems.add((*family.origin, "horizon"), message)
    return points


def _test_grids(layer: Layer) -> Layer:
    """A grid in `test_args` makes no cells. It stays in the config, and one policy is evaluated at each value."""
    return {
        path: SpaceSetting({"grid": list(setting.value.values)}, setting.origin)
        for path, setting in layer.items()
        if path[:2] == ("env", "test_args") and isinstance(setting.value, Grid)
    }


def _arch_variants(raw: Any, shared: Layer, problems: Problems) -> list[Variant]:
    if not isinstance(raw, dict) or not raw:
        problems.add(("archs",), "A space needs architectures by name, as in `archs: {lstm: {core: lstm, size: 64}}`.")
        return []
    variants: list[Variant] = []
    for name, value in raw.items():
        origin = ("archs", name)
        entry = mapping_at(value, origin, problems)
        if _check_name(name, origin, problems) and isinstance(value, dict):
            own = arch_layer({key: entry[key] for key in entry if key not in ("envs", "label")}, origin, problems)
            own.setdefault(("core",), SpaceSetting(clean_core_name(name), origin))
            family = Variant(name, name, origin, entry, own, _without(shared, own), {})
            variants += _grid_points(family, MAX_CELLS - len(variants), problems)
    return _unique(variants, "Rename one.", problems)


def _grid_points(family: Variant, most: int, problems: Problems) -> list[Variant]:
    grids = {path: each for path, each in (family.inherited | family.layer).items() if isinstance(each.value, Grid)}
    count = math.prod(len(setting.value.values) for setting in grids.values())
    if count > most:
        problems.stop(family.origin, _TOO_MANY_CELLS)
    variants = []
    for values in itertools.product(*(setting.value.values for setting in grids.values())):
        point = {path: SpaceSetting(value, grids[path].origin) for path, value in zip(grids, values, strict=True)}
        variant = replace(
            family,
            layer={path: point.get(path, setting) for path, setting in family.layer.items()},
            inherited={path: point.get(path, setting) for path, setting in family.inherited.items()},
            gridded=point,
        )
        if point and count == 1 and family.name.endswith("]") and "[" in family.name[1:]:
            # Already named as one point of a grid, as in a file of winners.
            variant = replace(variant, family=family.name[: family.name.index("[", 1)])
        elif point:
            suffix = ",".join(f"{key}={label(value)}" for key, value in variant.grid.items())
            variant = replace(variant, name=f"{family.name}[{suffix}]")
        variants.append(variant)
    return variants


def _cells(archs: list[Variant], envs: list[Variant], evaluation: dict[str, Any], problems: Problems) -> list[Cell]:
    cells = []
    for arch in archs:
        per_env = _per_env_layers(arch, envs, problems)
        for env in envs:
            if env.name in per_env:  # below, a later layer overrides an earlier one
                cells.append(Cell(arch, env, arch.inherited | env.layer | arch.layer | per_env[env.name], evaluation))
        if len(cells) > MAX_CELLS:
            problems.stop(("archs",), _TOO_MANY_CELLS)
    position = {env.name: index for index, env in enumerate(envs)}
    return sorted(cells, key=lambda cell: position[cell.env])


def _ceilings(
    archs: list[Variant], envs: list[Variant], shared: Layer, evaluation: dict[str, Any], problems: Problems
) -> list[Cell]:
    """A network with no core, on each environment that can reveal its state. It takes a shared grid's first value."""
    inherited = {
        path: SpaceSetting(each.value.values[0], each.origin) if isinstance(each.value, Grid) else each
        for path, each in shared.items()
    }
    cells = []
    for env in envs:
        if revealing := full_state_layer(env.entry, env.origin, problems):
            origin = (*env.origin, "full_state")
            arch = Variant(CEILING, CEILING, origin, {}, {("core",): SpaceSetting("none", origin)}, inherited, {})
            cells.append(Cell(arch, env, inherited | env.layer | arch.layer | revealing, evaluation, is_ceiling=True))
    if cells and any(arch.name == CEILING for arch in archs):
        problems.add(("archs", CEILING), "`full_state` needs this name for its own runs. Rename the architecture.")
    return cells


def _per_env_layers(arch: Variant, envs: list[Variant], problems: Problems) -> dict[str, Layer]:
    """The environments that an architecture runs on, each with the settings that it has only there."""
    raw, origin = arch.entry.get("envs"), (*arch.origin, "envs")
    if raw is None:
        return {env.name: {} for env in envs}
    if not raw:
        problems.add(origin, "List at least one environment, or leave the key out to run on all.")
    layers: dict[str, Layer] = {}
    for key, value in raw.items() if isinstance(raw, dict) else enumerate(raw if isinstance(raw, list) else [raw]):
        place = (*origin, key)
        name, entry = (key, mapping_at(value, place, problems)) if isinstance(key, str) else (label(value), {})
        layer = arch_layer(entry, place, problems)
        for path, setting in list(layer.items()):
            if path == ("core",) or isinstance(setting.value, Grid):
                problems.add(setting.origin, "A core or a grid belongs on the architecture itself.")
                del layer[path]
        for env in _look_up(name, envs, place, problems):
            layers[env.name] = layers.get(env.name, {}) | layer
    return layers


def _read_compare(raw: Any, archs: list[Variant], problems: Problems) -> tuple[tuple[str, str], ...] | None:
    if raw is None:
        return None
    if not isinstance(raw, list) or (raw and not isinstance(raw[0], list)):
        raw = [raw]  # one pair on its own
    pairs: dict[frozenset[str], tuple[str, str]] = {}
    for index, pair in enumerate(raw):
        origin = ("compare", index)
        if not isinstance(pair, list) or len(pair) != 2 or not all(isinstance(name, str) for name in pair):
            problems.add(origin, f"Should be a pair of architectures, as in [gtrxl, lstm], not {label(pair)}.")
            continue
        left, right = (_look_up(name, archs, origin, problems) for name in pair)
        named = [(a.name, b.name) for a in left for b in right if a is not b]
        if left and right and not named:
            problems.add(origin, f"Compares '{pair[0]}' with itself.")
        for names in named:
            pairs.setdefault(frozenset(names), names)
    return tuple(pairs.values())


def _look_up(name: str, variants: list[Variant], origin: KeyPath, problems: Problems) -> list[Variant]:
    found = find_named(name, variants)
    if variants and not found:
        known = [each for variant in variants for each in (variant.family, variant.name)]
        problems.add(origin, f"'{name}' is not among the space's `{variants[0].origin[0]}`.{suggest(name, known)}")
    return found


def _without(layer: Layer, other: Layer) -> Layer:
    return {path: setting for path, setting in layer.items() if path not in other}


def _with_clean_id(entry: dict[str, Any]) -> dict[str, Any]:
    """`package.module.Class` stands for `package.module:Class`. Its name stays as it was typed."""
    env_id = entry["id"].strip()
    module, _, name = env_id.rpartition(".")
    if module and name != "py" and all(part.isidentifier() for part in env_id.split(".")):
        return entry | {"id": f"{module}:{name}", "name": entry.get("name") or env_id}
    return entry | {"id": env_id.lower() if env_id.lower() in TASKS else env_id}


def _check_name(name: Any, origin: KeyPath, problems: Problems) -> bool:
    visible = name.replace("\N{ZERO WIDTH JOINER}", "") if isinstance(name, str) else ""
    fits = bool(visible.strip()) and visible.isprintable() and len(name) <= LONGEST_NAME
    if not fits:
        problems.add(origin, f"A name is one line of 1 to {LONGEST_NAME} characters, not '{label(name)}'.")
    return fits


def _check_labels(variants: list[Variant], problems: Problems) -> None:
    families = {variant.family: variant for variant in variants}
    shown = {name: name for name, variant in families.items() if variant.label is None}
    for name, variant in families.items():
        origin = (*variant.origin, "label")
        is_text = variant.label is not None and _check_name(variant.label, origin, problems)
        if is_text and (other := shown.setdefault(str(variant.label), name)) != name:
            problems.add(origin, f"Figures would show '{variant.label}' for {other} too. Choose another label.")


def _read_score_range(raw: Any, origin: KeyPath, problems: Problems) -> tuple[float, float] | None:
    with suppress(ValueError):
        ends = clean_value(EnvKeys, "score_range", raw)
        if ends is None or (None not in ends and -math.inf < ends[0] < ends[1] < math.inf):
            return ends and tuple(ends)
    problems.add(origin, f"Should be [lowest, highest], the lower first, but is {label(raw)}.")
    return None


def _unique(variants: list[Variant], fix: str, problems: Problems) -> list[Variant]:
    by_name: dict[str, Variant] = {}
    for variant in variants:
        if by_name.setdefault(variant.name, variant) is not variant:
            problems.add(variant.origin, f"Two entries are called '{variant.name}'. {fix}")
    return list(by_name.values())
