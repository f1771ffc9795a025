"""A document as a plan: its sweep-wide settings and a draft of every cell. Imports no user code."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel

from archs.references import suggest
from sweeps.space import limits
from sweeps.space.fields import check_field, fields_of
from sweeps.space.grids import Variant, arch_variants, env_variants, find_named
from sweeps.space.hints import unknown_key
from sweeps.space.layers import Layer, arch_layer, mapping_at, shared_layer
from sweeps.space.problems import KeyPath, Problems, dotted
from sweeps.space.reading import NotFinite
from sweeps.space.schema import TOP_KEYS, PruneConfig, SearchConfig, SweepKeys, TestConfig
from sweeps.space.values import Distribution, Grid, label

Model = TypeVar("Model", bound=BaseModel)
LONGEST_NAME = 100


@dataclass
class Draft:
    """A cell before its core and its environment have been consulted."""

    arch: Variant
    env: Variant
    settings: Layer

    def value(self, *path: str, default: Any = None) -> Any:
        return self.settings[path].value if path in self.settings else default

    def origin(self, *path: str) -> KeyPath:
        """Where the space sets this key, or a key under it; else the architecture."""
        found = (setting.origin for key, setting in self.settings.items() if key[: len(path)] == path)
        return next(found, self.arch.origin)

    def searched(self) -> dict[KeyPath, Distribution]:
        return {path: each.value for path, each in self.settings.items() if isinstance(each.value, Distribution)}


@dataclass
class Plan:
    sweep: SweepKeys
    search: SearchConfig
    test: TestConfig
    archs: list[Variant]
    envs: list[Variant]
    drafts: list[Draft]
    compare: tuple[tuple[str, str], ...] | None


def make_plan(document: dict[str, Any], problems: Problems) -> Plan:
    for key in document:
        if key not in TOP_KEYS:
            problems.add((key,), unknown_key(key, TOP_KEYS))
    sweep = _read_block(
        SweepKeys, {key: document[key] for key in fields_of(SweepKeys) if key in document}, (), problems
    )
    _check_folder_name(sweep.name, problems)
    shared = shared_layer(document, problems)
    # A grid of budgets makes environments, since all architectures on one environment get the same budget.
    budget: Layer = {path: setting for path, setting in shared.items() if path == ("steps",)}
    envs = env_variants(document.get("envs"), budget, problems)
    archs = arch_variants(
        document.get("archs"), {path: shared[path] for path in shared if path not in budget}, problems
    )
    drafts = _draft_cells(archs, envs, problems)
    _warn_of_unused(shared, envs, drafts, problems)
    return Plan(
        sweep=sweep,
        search=_read_search(document.get("search"), problems),
        test=_read_block(TestConfig, document.get("test"), ("test",), problems),
        archs=archs,
        envs=envs,
        drafts=drafts,
        compare=_read_compare(document.get("compare"), archs, problems),
    )


def _read_block(model: type[Model], raw: Any, origin: KeyPath, problems: Problems) -> Model:
    values = {}
    for key, value in mapping_at(raw, origin, problems).items():
        if key not in fields_of(model):
            problems.add((*origin, key), unknown_key(key, fields_of(model)))
        elif isinstance(value, dict):
            problems.add((*origin, key), f"Takes one fixed value, not {label(value)}.")
        elif not isinstance(value, NotFinite):
            try:
                values[key] = check_field(model, key, value)
            except ValueError as error:
                problems.add((*origin, key), str(error))
    return model.model_validate(values)


def _read_search(raw: Any, problems: Problems) -> SearchConfig:
    entry = dict(mapping_at(raw, ("search",), problems))
    prune = entry.pop("prune", None)
    search = _read_block(SearchConfig, entry, ("search",), problems)
    if search.metric.lower() in ("score", "auc"):
        search = search.model_copy(update={"metric": search.metric.lower()})
    if prune is None or prune is False:
        return search
    pruning = _read_block(PruneConfig, None if prune is True else prune, ("search", "prune"), problems)
    return search.model_copy(update={"prune": pruning})


def _check_folder_name(name: str, problems: Problems) -> None:
    has_bad_character = any(c in "/\\" or unicodedata.category(c) == "Cc" for c in name)
    if not name.strip(". ") or has_bad_character or len(name.encode(errors="replace")) > LONGEST_NAME:
        problems.add(("name",), f"Names the results folder, so it needs 1 to {LONGEST_NAME} bytes and no slash.")


def _draft_cells(archs: list[Variant], envs: list[Variant], problems: Problems) -> list[Draft]:
    drafts = []
    for arch in archs:
        own_envs = _own_envs(arch, envs, problems)
        for env in envs:
            if env.name in own_envs:
                drafts.append(Draft(arch, env, arch.inherited | env.layer | arch.layer | own_envs[env.name]))
        if len(drafts) > limits.CELLS:
            problems.stop(("archs",), f"More than {limits.CELLS:,} cells. Shorten a grid, or split the space.")
    position = {env.name: index for index, env in enumerate(envs)}
    return sorted(drafts, key=lambda draft: position[draft.env.name])


def _own_envs(arch: Variant, envs: list[Variant], problems: Problems) -> dict[str, Layer]:
    """The environments that an architecture runs on, each with the settings that it has only there."""
    raw, origin = arch.entry.get("envs"), (*arch.origin, "envs")
    if raw is None:
        return {env.name: {} for env in envs}
    listed = raw.items() if isinstance(raw, dict) else enumerate(raw if isinstance(raw, list) else [raw])
    if not raw:
        problems.add(origin, "List at least one environment, or leave the key out to run on all.")
    layers: dict[str, Layer] = {}
    for key, value in listed:
        place = (*origin, key)
        name, entry = (key, mapping_at(value, place, problems)) if isinstance(key, str) else (label(value), {})
        layer = arch_layer(entry, place, problems)
        for path, setting in list(layer.items()):
            if path == ("core",) or isinstance(setting.value, Grid):
                problems.add(setting.origin, "A core or a grid belongs on the architecture itself.")
                del layer[path]
        found = find_named(name, envs)
        if envs and not found:
            names = [each for env in envs for each in (env.family, env.name)]
            problems.add(place, f"'{name}' is not among the space's `envs`.{suggest(name, names)}")
        for env in found:
            layers[env.name] = layers.get(env.name, {}) | layer
    return layers


def _warn_of_unused(shared: Layer, envs: list[Variant], drafts: list[Draft], problems: Problems) -> None:
    cells_per_env = Counter(draft.env.name for draft in drafts)
    for env in envs:
        if drafts and not cells_per_env[env.name]:
            problems.warn(env.origin, f"No architecture runs on {env.name}.")
    for draft in drafts:
        for path, setting in draft.settings.items():
            beaten = [variant.gridded[path] for variant in (draft.arch, draft.env) if path in variant.gridded]
            if path in shared and problems.is_overridden(shared[path].origin):
                beaten.append(shared[path])
            for loser in beaten:
                if loser.origin != setting.origin:
                    problems.warn(
                        loser.origin, f"Has no effect where {dotted(setting.origin)} applies, which beats it."
                    )


def _read_compare(raw: Any, archs: list[Variant], problems: Problems) -> tuple[tuple[str, str], ...] | None:
    if raw is None:
        return None
    if not isinstance(raw, list) or (raw and not isinstance(raw[0], list)):
        raw = [raw]  # one pair on its own
    pairs: dict[frozenset[str], tuple[str, str]] = {}
    for index, pair in enumerate(raw):
        if not isinstance(pair, list) or len(pair) != 2 or not all(isinstance(name, str) for name in pair):
            problems.add(
                ("compare", index), f"Should be a pair of architectures, as in [gtrxl, lstm], not {label(pair)}."
            )
            continue
        sides = [find_named(name, archs) for name in pair]
        for name, side in zip(pair, sides, strict=True):
            if archs and not side:
                names = [each for arch in archs for each in (arch.family, arch.name)]
                problems.add(("compare", index), f"'{name}' is not among the space's `archs`.{suggest(name, names)}")
        named = [(a.name, b.name) for a in sides[0] for b in sides[1] if a is not b]
        if all(sides) and not named:
            problems.add(("compare", index), f"Compares '{pair[0]}' with itself.")
        for names_of_pair in named:
            pairs.setdefault(frozenset(names_of_pair), names_of_pair)
    return tuple(pairs.values())
