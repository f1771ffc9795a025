"""Reads the shared settings, an environment or an architecture as a layer: a flat mapping of settings.

A layer's keys are paths into a RunConfig, such as ("train", "lr"), so that a later layer overrides key by key.
"""

import re
from functools import partial
from typing import Any

from pydantic import BaseModel

from archs.options import ModelOptions
from archs.references import suggest
from archs.registry import CORE_NAMES
from sweeps.engines import STOCK_CORES
from sweeps.envs.tasks import TASKS
from sweeps.space.foreign import tune_form, wandb_form, wandb_message
from sweeps.space.problems import Invalid, KeyPath, Problems
from sweeps.space.schema import (
    ENV_OVERRIDES,
    LIBRARY_BLOCKS,
    EnvKeys,
    RunKeys,
    clean_value,
    fields_of,
    mapping_at,
    unknown_key,
)
from sweeps.space.values import Distribution, Refused, SpaceSetting, checked, is_varied, read_setting, refuse
from sweeps.spec import EnvConfig, TrainConfig

Layer = dict[KeyPath, SpaceSetting]

_BLOCKS: dict[str, type[BaseModel]] = {"train": TrainConfig, "model": ModelOptions}
_FREE_FORM = ("args", "test_args", "reset_options", *(path[-1] for path in LIBRARY_BLOCKS))
# A search over these would pick the easiest task or the largest budget.
_NEVER_SEARCHED = ("engine", "core", "steps", "env", "init_from")
BAD_FULL_STATE = (
    "Should be the fixed changes to `args` that reveal the state, as in {show_map: true}. Only a task takes `true`."
)


def shared_layer(document: dict[str, Any], problems: Problems) -> Layer:
    reader = _LayerReader(problems)
    for key in ("engine", "steps", "train", "model"):
        if key in document:
            reader.add_run_key(key, document[key], (key,))
    return reader.layer


def env_layer(entry: dict[str, Any], origin: KeyPath, problems: Problems) -> Layer:
    reader = _LayerReader(problems)
    for key, raw in entry.items():
        if key in ENV_OVERRIDES:
            reader.add_run_key(key, raw, (*origin, key))
        elif key == "wrappers":
            reader.add_wrappers(raw, (*origin, key))
        elif key in fields_of(EnvConfig):
            reader.add_field(EnvConfig, ("env", key), raw, (*origin, key))
        elif key not in fields_of(EnvKeys):
            known = [*fields_of(EnvKeys), *fields_of(EnvConfig), *ENV_OVERRIDES]
            is_argument = entry["id"] in TASKS and key in fields_of(TASKS[entry["id"]].Options)
            message = "Unknown key here." if is_argument else unknown_key(key, known)
            problems.add((*origin, key), f"{message} The environment's own arguments go under `args`.")
    for path, setting in reader.layer.items():
        if entry["id"] in TASKS and path[:2] in (("env", "args"), ("env", "test_args")) and len(path) == 3:
            reader.layer[path] = _task_argument(entry["id"], str(path[2]), setting, problems)
    return reader.layer


def full_state_layer(entry: dict[str, Any], origin: KeyPath, problems: Problems) -> Layer:
    """The changes to an environment's `args` that reveal its state; empty if it names none."""
    raw, origin = entry.get("full_state"), (*origin, "full_state")
    if raw is True and (entry["id"] in TASKS or ":" in entry["id"]):  # the probe tells whether the latter is a task
        return {("env", "args", "full_state"): SpaceSetting(True, origin)}
    reader = _LayerReader(problems)
    if raw and (not isinstance(raw, dict) or _hides_a_search(raw) or any(map(is_varied, raw.values()))):
        problems.add(origin, BAD_FULL_STATE)
    elif raw:
        reader.add_free_form(("env", "args"), raw, origin)
    return reader.layer


def _task_argument(task: str, key: str, setting: SpaceSetting, problems: Problems) -> SpaceSetting:
    """In its clean form, so that `3.0` and `3` name the same cell."""
    known = fields_of(TASKS[task].Options)
    if key in known:
        return checked(setting, partial(clean_value, TASKS[task].Options, key), problems)
    if key == "full_state" and isinstance(setting.value, bool):  # every task takes it
        return setting
    return refuse(setting.origin, f"Unknown key. {task} takes: {', '.join(known)}.{suggest(key, known)}", problems)


def arch_layer(entry: dict[str, Any], origin: KeyPath, problems: Problems) -> Layer:
    """Any key that is not ours is taken for an option of the core, which the probe checks."""
    reader = _LayerReader(problems)
    for key, raw in entry.items():
        if key in ("engine", "core", "params", "init_from", "train", "model"):
            reader.add_run_key(key, raw, (*origin, key))
        elif key in fields_of(ModelOptions):
            reader.add_field(ModelOptions, ("model", key), raw, (*origin, key))
        elif (key,) in LIBRARY_BLOCKS:
            reader.add_free_form((key,), raw, (*origin, key))
        else:
            reader.put(("core_options", key), read_setting(raw, (*origin, key), problems))
    return reader.layer


def clean_core_name(name: str) -> str:
    lowered = name.strip().lower().replace("-", "_")
    return lowered if lowered in (*CORE_NAMES, *STOCK_CORES) else name


def nest(values: dict[KeyPath, Any]) -> dict[str, Any]:
    """Flat paths as nested mappings. A layer keys each wrapper by its position, and here they become a list again."""
    tree: dict[Any, Any] = {}
    for path, value in values.items():
        parent = tree
        for key in path[:-1]:
            parent[key] = dict(parent[key]) if isinstance(parent.get(key), dict) else {}
            parent = parent[key]
        parent[path[-1]] = value
    if "wrappers" in tree.get("env", {}):
        tree["env"]["wrappers"] = list(tree["env"]["wrappers"].values())
    return tree


def is_refused(layer: Layer) -> bool:
    return any(isinstance(setting.value, Refused) for setting in layer.values())


def origin_of(error: Invalid, layer: Layer) -> KeyPath | None:
    """Where the space sets the key at fault, among those of one block such as `train`.

    pydantic gives no `loc` for a rule between several keys, and an environment's own exception has none either.
    Such an error is placed at the key that its message names first.
    """
    for path, setting in layer.items():
        if path[1:] == error.loc[: len(path) - 1]:
            return setting.origin
    mentions = {path: re.search(rf"(?<!\w){re.escape(str(path[-1]))}(?!\w)", str(error)) for path in layer}
    positions = {path: mention.start() for path, mention in mentions.items() if mention}
    return layer[min(positions, key=positions.__getitem__)].origin if positions else None


def report_clash(error: Invalid, layer: Layer, otherwise: KeyPath, problems: Problems) -> None:
    is_searched = any(isinstance(setting.value, Distribution) for setting in layer.values())
    note = " Every combination that the search can draw has to fit." if is_searched else ""
    problems.add(origin_of(error, layer) or otherwise, f"{error}{note}")


def _hides_a_search(raw: Any) -> bool:
    """Only one over single values counts, since a list of levels may well hold {grid: [[0, 1], [1, 0]]}."""
    parts = raw.values() if isinstance(raw, dict) else raw if isinstance(raw, list) else ()
    return any(_varies_single_values(part) or _hides_a_search(part) for part in parts)


def _varies_single_values(raw: Any) -> bool:
    values = next(iter(raw.values())) if is_varied(raw) and len(raw) == 1 else None
    return isinstance(values, list) and not any(isinstance(value, dict | list) for value in values)


class _LayerReader:
    def __init__(self, problems: Problems) -> None:
        self.layer: Layer = {}
        self._problems = problems

    def put(self, path: KeyPath, setting: SpaceSetting) -> None:
        if path in self.layer:
            self._problems.add(setting.origin, "Repeated key: it is set both under `model` and beside it.")
        if path[0] in _NEVER_SEARCHED and isinstance(setting.value, Distribution):
            message = "Cannot be searched. Use {grid: [...]} to give each value its own cell."
            setting = refuse(setting.origin, message, self._problems)
        self.layer[path] = setting

    def add_run_key(self, key: str, raw: Any, origin: KeyPath) -> None:
        if key not in _BLOCKS:
            self.add_field(RunKeys, (key,), raw, origin)
            return
        for name, value in mapping_at(raw, origin, self._problems).items():
            if name in fields_of(_BLOCKS[key]):
                self.add_field(_BLOCKS[key], (key, name), value, (*origin, name))
            else:
                self._problems.add((*origin, name), unknown_key(name, fields_of(_BLOCKS[key])))

    def add_field(self, model: type[BaseModel], path: KeyPath, raw: Any, origin: KeyPath) -> None:
        key = str(path[-1])
        if key in _FREE_FORM:
            self.add_free_form(path, raw, origin)
            return
        setting = checked(read_setting(raw, origin, self._problems), partial(clean_value, model, key), self._problems)
        self.put(path, checked(setting, clean_core_name, self._problems) if key == "core" else setting)

    def add_free_form(self, path: KeyPath, raw: Any, origin: KeyPath) -> None:
        """A mapping that is passed on to other code, such as `args`, so that any key is allowed in it."""
        if tune_form(raw):
            self.put(path, read_setting(raw, origin, self._problems))
            return
        for key, value in mapping_at(raw, origin, self._problems).items():
            # An environment may well have an argument such as {grid: true, size: 5}.
            varied = is_varied(value) and len(value) == 1
            if ours := wandb_form(value):
                self._problems.doubt((*origin, key), wandb_message(ours))
            if isinstance(value, dict) and value and not varied:
                self.add_free_form((*path, key), value, (*origin, key))
            else:
                self.put((*path, key), read_setting(value, (*origin, key), self._problems))
                if not varied and _hides_a_search(value):
                    message = "A grid or a search inside a list would be handed on as it is. Vary the whole list."
                    self._problems.doubt((*origin, key), message)

    def add_wrappers(self, raw: Any, origin: KeyPath) -> None:
        for index, wrapper in enumerate(raw if isinstance(raw, list) else [] if raw is None else [raw]):
            path, place = ("env", "wrappers", index), (*origin, index) if isinstance(raw, list) else origin
            entry = wrapper if isinstance(wrapper, dict) else {"id": wrapper}
            for key in entry:
                if key not in ("id", "args"):
                    self._problems.add((*place, key), unknown_key(key, ("id", "args")))
            self.add_field(EnvConfig, (*path, "id"), entry.get("id"), (*place, "id") if entry is wrapper else place)
            self.add_free_form((*path, "args"), entry.get("args"), (*place, "args"))
