"""Reads the shared settings, an environment or an architecture as a layer: a flat mapping of settings.

A layer's keys are paths into a RunConfig, such as ("train", "lr"), so that a later layer overrides key by key.
"""

from functools import partial
from typing import Any

from pydantic import BaseModel

from archs.options import ModelOptions
from archs.references import suggest
from archs.registry import CORE_NAMES
from sweeps.engines.rllib.support import STOCK_CORE
from sweeps.envs.tasks import TASKS
from sweeps.space.fields import check_field, fields_of
from sweeps.space.hints import unknown_key
from sweeps.space.problems import KeyPath, Problems
from sweeps.space.schema import ENV_OVERRIDES, EnvKeys, RunKeys
from sweeps.space.tune_forms import tune_form
from sweeps.space.values import Distribution, Refused, Setting, checked, is_varied, label, read_setting
from sweeps.spec import EnvConfig, TrainConfig

Layer = dict[KeyPath, Setting]

_BLOCKS: dict[str, type[BaseModel]] = {"train": TrainConfig, "model": ModelOptions}
_FREE_FORM = ("rllib_config", "args", "test_args", "reset_options")
# A search over these would pick the easiest task or the largest budget.
_NEVER_SEARCHED = ("engine", "core", "steps", "env")


def mapping_at(raw: Any, origin: KeyPath, problems: Problems) -> dict[str, Any]:
    if raw is not None and not isinstance(raw, dict):
        problems.add(origin, f"Should be a mapping of `key: value`, but is {label(raw)}.")
    return raw if isinstance(raw, dict) else {}


def shared_layer(document: dict[str, Any], problems: Problems) -> Layer:
    builder = _Builder(problems)
    for key in ("engine", "steps", "train", "model"):
        if key in document:
            builder.add_run_key(key, document[key], (key,))
    return builder.layer


def env_layer(entry: dict[str, Any], origin: KeyPath, problems: Problems) -> Layer:
    builder = _Builder(problems)
    for key, raw in entry.items():
        if key in ENV_OVERRIDES:
            builder.add_run_key(key, raw, (*origin, key))
        elif key == "wrappers":
            builder.add_wrappers(raw, (*origin, key))
        elif key in fields_of(EnvConfig):
            builder.add_field(EnvConfig, ("env", key), raw, (*origin, key))
        elif key not in fields_of(EnvKeys):
            known = [*fields_of(EnvKeys), *fields_of(EnvConfig), *ENV_OVERRIDES]
            is_argument = entry["id"] in TASKS and key in fields_of(TASKS[entry["id"]].Options)
            message = "Unknown key here." if is_argument else unknown_key(key, known)
            problems.add((*origin, key), f"{message} The environment's own arguments go under `args`.")
    for path, setting in builder.layer.items():
        if entry["id"] in TASKS and path[:2] in (("env", "args"), ("env", "test_args")) and len(path) == 3:
            builder.layer[path] = _task_argument(entry["id"], str(path[2]), setting, problems)
    return builder.layer


def _task_argument(task: str, key: str, setting: Setting, problems: Problems) -> Setting:
    """In its clean form, so that `3.0` and `3` name the same cell."""
    options = TASKS[task].Options
    if key in fields_of(options):
        return checked(setting, partial(check_field, options, key), problems)
    known = fields_of(options)
    problems.add(setting.origin, f"Unknown key. {task} takes: {', '.join(known)}.{suggest(key, known)}")
    return Setting(Refused(), setting.origin)


def arch_layer(entry: dict[str, Any], origin: KeyPath, problems: Problems) -> Layer:
    """Any key that is not ours is taken for an option of the core, which the probe checks."""
    builder = _Builder(problems)
    for key, raw in entry.items():
        if key in ("engine", "core", "params", "train", "model"):
            builder.add_run_key(key, raw, (*origin, key))
        elif key in fields_of(ModelOptions):
            builder.add_field(ModelOptions, ("model", key), raw, (*origin, key))
        elif key == "rllib_model":
            builder.add_free_form((key,), raw, (*origin, key))
        else:
            builder.put(("core_options", key), read_setting(raw, (*origin, key), problems))
    return builder.layer


def clean_core_name(name: str) -> str:
    lowered = name.strip().lower().replace("-", "_")
    return lowered if lowered in (*CORE_NAMES, STOCK_CORE) else name


def nest(values: dict[KeyPath, Any]) -> dict[str, Any]:
    """The inverse of flattening. Wrappers are keyed by their position in a layer, and become a list again."""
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


def under(layer: Layer, block: str) -> Layer:
    return {path: setting for path, setting in layer.items() if path[0] == block}


def is_refused(layer: Layer) -> bool:
    return any(isinstance(setting.value, Refused) for setting in layer.values())


def _hides_a_search(raw: Any) -> bool:
    """Only a warning is due, since a list of levels may well hold {grid: [[0, 1], [1, 0]]}."""
    parts = raw.values() if isinstance(raw, dict) else raw if isinstance(raw, list) else ()
    return any((is_varied(part) and len(part) == 1) or _hides_a_search(part) for part in parts)


class _Builder:
    def __init__(self, problems: Problems) -> None:
        self.layer: Layer = {}
        self._problems = problems

    def put(self, path: KeyPath, setting: Setting) -> None:
        if path in self.layer:
            self._problems.add(setting.origin, "Repeated key: it is set both under `model` and beside it.")
        if path[0] in _NEVER_SEARCHED and isinstance(setting.value, Distribution):
            self._problems.add(setting.origin, "Cannot be searched. Use {grid: [...]} to give each value its own cell.")
            setting = Setting(Refused(), setting.origin)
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
        setting = checked(read_setting(raw, origin, self._problems), partial(check_field, model, key), self._problems)
        self.put(path, checked(setting, clean_core_name, self._problems) if key == "core" else setting)

    def add_free_form(self, path: KeyPath, raw: Any, origin: KeyPath) -> None:
        if tune_form(raw):
            self.put(path, read_setting(raw, origin, self._problems))
            return
        for key, value in mapping_at(raw, origin, self._problems).items():
            # An environment may well have an argument such as {grid: true, size: 5}.
            varied = is_varied(value) and len(value) == 1
            if isinstance(value, dict) and value and not varied:
                self.add_free_form((*path, key), value, (*origin, key))
            else:
                self.put((*path, key), read_setting(value, (*origin, key), self._problems))
                if _hides_a_search(value):
                    message = "A grid or a search inside a list is handed on as it is. Vary the whole list instead."
                    self._problems.warn((*origin, key), message)

    def add_wrappers(self, raw: Any, origin: KeyPath) -> None:
        for index, wrapper in enumerate(raw if isinstance(raw, list) else [] if raw is None else [raw]):
            path, place = ("env", "wrappers", index), (*origin, index) if isinstance(raw, list) else origin
            entry = wrapper if isinstance(wrapper, dict) else {"id": wrapper}
            for key in entry:
                if key not in ("id", "args"):
                    self._problems.add((*place, key), unknown_key(key, ("id", "args")))
            self.add_field(EnvConfig, (*path, "id"), entry.get("id"), (*place, "id") if entry is wrapper else place)
            self.add_free_form((*path, "args"), entry.get("args"), (*place, "args"))
