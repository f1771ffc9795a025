"""The keys of a space, where each belongs and what values it takes. A run's own keys are in `sweeps/spec.py`."""

import copy
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    Field,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic.fields import FieldInfo

from analysis.cells import DEFAULT_MARGIN
from archs.options import ModelOptions, Settings
from archs.references import suggest
from sweeps.space.document import Document, value_at
from sweeps.space.foreign import translate_key
from sweeps.space.problems import KeyPath, Problems
from sweeps.space.values import KINDS, label
from sweeps.space.yaml import NotFinite, is_finite, parse_number
from sweeps.spec import EnvConfig, EvaluationConfig, TrainConfig

DEFAULT_STEPS = 200_000
LONGEST_SWEEP_NAME = 100
AUTO = "auto"


@cache
def fields_of(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """By the key that a space uses."""
    return {field.alias or name: field for name, field in model.model_fields.items()}


def defaults_of(model: type[BaseModel]) -> dict[str, Any]:
    return {
        key: _adapter(model, key).dump_python(field.get_default(call_default_factory=True), mode="json", warnings=False)
        for key, field in fields_of(model).items()
        if not field.is_required()
    }


def clean_value(model: type[BaseModel], key: str, value: Any) -> Any:
    """`value` as JSON data in its one clean form, so that `3.0` and `"3"` give the same run. Raises ValueError."""
    adapter = _adapter(model, key)
    errors: list[ValidationError] = []
    for reading in _readings(value):
        try:
            clean = adapter.dump_python(adapter.validate_python(reading), mode="json", exclude_defaults=True)
        except ValidationError as error:
            errors.append(error)
            continue
        if _turns_flag_into_number(reading, clean):
            raise ValueError(f"Needs a number, not {label(value)}.")
        if not is_finite(clean) or (clean is None and reading is not None):
            raise ValueError(f"{label(value)} is not a finite number.")
        return clean
    raise ValueError(_explain(errors[0], value))


class _SweepWide(Settings):
    """Keys with one value for the whole sweep, which can be neither searched nor gridded."""

    @field_validator("*", mode="before")
    @classmethod
    def _clean(cls, value: Any, info: ValidationInfo) -> Any:
        if info.field_name in ("repeats", "trials") and value == AUTO and cls is SearchConfig:
            return SearchConfig.model_fields[info.field_name].default  # `Space.is_auto` reads the document
        if info.field_name in ("prune", "screen"):
            return {} if value is True else None if value is False else value
        if info.field_name in ("search", "test"):
            return {} if value is None else value
        if isinstance(value, dict):
            raise ValueError(f"Takes one fixed value, not {label(value)}.")
        return clean_value(cls, str(info.field_name), value)


class PruneConfig(_SweepWide):
    grace_steps: int = Field(50_000, ge=0)
    every_steps: PositiveInt = 10_000


class SearchConfig(_SweepWide):
    repeats: PositiveInt = 8
    trials: PositiveInt = 2
    finalists: int = Field(0, ge=0)
    seeds: PositiveInt = 1
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    batch: PositiveInt = 2
    metric: str = "score"
    prune: PruneConfig | None = None

    @field_validator("metric")
    @classmethod
    def _our_metrics_in_any_case(cls, metric: str) -> str:
        return metric.lower() if metric.lower() in ("score", "auc") else metric


class ScreenConfig(_SweepWide):
    trials: PositiveInt = 3
    seeds: PositiveInt = 2
    confirm: PositiveInt | None = None


class TestConfig(_SweepWide, EvaluationConfig):
    seeds: PositiveInt = 1
    margin: float = Field(DEFAULT_MARGIN, gt=0, lt=1)


class SweepKeys(_SweepWide):
    name: str = "sweep"
    seed: int = Field(0, ge=0, lt=2**63)
    minutes: PositiveFloat | None = None
    checkpoint_seconds: PositiveFloat = 60.0
    stall_seconds: PositiveFloat | None = 600.0
    files: tuple[str, ...] = ()
    preset: Literal["auto"] | None = "auto"
    # In a stored space alone: an earlier release began it, under that release's rules, which made cells of a grid in
    # `test_args`. A grid that was added since makes none.
    earlier_release: bool | Literal["test_grid_added"] = False
    screen: ScreenConfig | None = None
    search: SearchConfig = SearchConfig()
    test: TestConfig = TestConfig()

    @field_validator("name")
    @classmethod
    def _can_name_a_folder(cls, name: str) -> str:
        has_bad_character = any(c in "/\\" or unicodedata.category(c) == "Cc" for c in name)
        if not name.strip(". ") or has_bad_character or len(name.encode(errors="replace")) > LONGEST_SWEEP_NAME:
            raise ValueError(f"Names the results folder, so it needs 1 to {LONGEST_SWEEP_NAME} bytes and no slash.")
        return name


class RunKeys(Settings):
    """Keys of a run that sit outside `train` and `model`."""

    engine: Literal["fused", "rllib"] = "fused"
    steps: int = Field(DEFAULT_STEPS, gt=0, le=10**12)
    core: str
    params: int | None = Field(None, gt=0, le=10**9)
    init_from: str | None = None


class EnvKeys(Settings):
    """Keys of an environment that do not change its runs."""

    name: str
    label: str | None = None
    score_range: tuple[float, float] | None = None
    full_state: bool | dict[str, Any] | None = None
    horizon: str | None = None


CELL_KEYS = ("engine", "steps", "envs", "train", "model", "archs", "compare")  # top-level keys that `expand` reads
TOP_KEYS = (*(key for key in SweepKeys.model_fields if key != "earlier_release"), *CELL_KEYS)
ARCH_KEYS = ("core", "label", "params", "init_from", "engine", "train", "model", "rllib_model", "envs")
ENV_OVERRIDES = ("steps", "train", "model")
# The mappings that an engine hands on to its library, which imports any dotted name in them.
LIBRARY_BLOCKS: tuple[KeyPath, ...] = (("rllib_model",), ("train", "rllib_config"))
# The keys of an architecture that can name code, as in `file.py:Name`.
ARCH_CODE_KEYS: tuple[KeyPath, ...] = (("core",), ("model", "encoder"), ("rllib_model", "custom_model"))

_KEYS_IN: dict[KeyPath, Iterable[str]] = {
    (): TOP_KEYS,
    ("screen",): fields_of(ScreenConfig),
    ("search",): fields_of(SearchConfig),
    ("search", "prune"): fields_of(PruneConfig),
    ("test",): fields_of(TestConfig),
}
_COMMON_NAMES = {
    "hidden_size": "size",
    "num_layers": "layers",
    "kwargs": "args",
    "environments": "envs",
    "architectures": "archs",
}
_HOMES = {
    "under `train`": fields_of(TrainConfig),
    "under `model`": fields_of(ModelOptions),
    "under `search`": fields_of(SearchConfig),
    "under `test`": fields_of(TestConfig),
    "on an environment": fields_of(EnvConfig),
    "on an architecture": (
        "core",
        "params",
        "init_from",
        "size",
        "layers",
        "memory_length",
        "num_heads",
        "rllib_model",
    ),
    "at the top level or on an environment, so that every architecture gets the same budget": ("steps",),
    "at the top level or on an architecture": ("engine",),
    "on an environment or an architecture": ("label",),
}


def read_sweep_keys(document: Document, problems: Problems) -> SweepKeys:
    """A key with a problem is reported at pydantic's `loc` and takes its default, so that the checks can go on."""
    values = copy.deepcopy({key: value for key, value in document.items() if key not in CELL_KEYS})
    try:
        return SweepKeys.model_validate(values)
    except ValidationError as error:
        for detail in error.errors():
            loc, given = detail["loc"], detail["input"]
            if detail["type"] == "extra_forbidden":
                problems.add(loc, unknown_key(str(loc[-1]), _KEYS_IN[loc[:-1]]))
            elif detail["type"] == "model_type":
                mapping_at(given, loc, problems)
            elif not isinstance(given, NotFinite):
                problems.add(loc, detail["msg"].removeprefix("Value error, "))
            del value_at(values, loc[:-1])[loc[-1]]
    return SweepKeys.model_validate(values)


def mapping_at(raw: Any, origin: KeyPath, problems: Problems) -> dict[str, Any]:
    """`raw` if it is a mapping, and otherwise an empty one. Anything but a mapping or no value is a problem."""
    if raw is not None and not isinstance(raw, dict):
        problems.add(origin, f"Should be a mapping of `key: value`, but is {label(raw)}.")
    return raw if isinstance(raw, dict) else {}


def unknown_key(key: str, known: Iterable[str]) -> str:
    """What to tell someone who typed `key` in a place that takes only the `known` keys."""
    known = list(known)
    if sentence := translate_key(key):
        return f"Unknown key. {sentence}"
    if homes := [home for home, keys in _HOMES.items() if key in keys]:
        return f"Unknown key here. `{key}` belongs {' or '.join(homes)}."
    if ":" in key:
        return "Unknown key. Put a space after the colon."
    if key.isdigit():
        return "Unknown key. Write a number without commas, as in 200_000 or 0.001."
    return "Unknown key." + (suggest(_COMMON_NAMES.get(key, key), known) or f" The keys here are: {', '.join(known)}.")


@cache
def _adapter(model: type[BaseModel], key: str) -> TypeAdapter[Any]:
    field = fields_of(model)[key]
    annotation: Any = Annotated[field.annotation, *field.metadata] if field.metadata else field.annotation
    return TypeAdapter(annotation)


def _readings(value: Any) -> list[Any]:
    """What was typed, then what may have been meant: `ReLU`, `None`, a quoted `200k`, or one item for a list."""
    readings = [value, _unquoted(value)]
    if isinstance(value, str):
        readings += [value.strip().lower(), *([None] if value.strip().lower() == "none" else [])]
    if value is not None and not isinstance(value, dict | list):
        readings.append([value])
    return readings


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, dict):
        return {key: _unquoted(item) for key, item in value.items()}
    number = parse_number(value) if isinstance(value, str) else None
    return value if number is None else number


def _turns_flag_into_number(given: Any, clean: Any) -> bool:
    if isinstance(given, list) and isinstance(clean, list):
        return any(map(_turns_flag_into_number, given, clean))
    if isinstance(given, dict) and isinstance(clean, dict):
        return any(_turns_flag_into_number(given[key], clean[key]) for key in given if key in clean)
    return isinstance(given, bool) and not isinstance(clean, bool)


def _explain(error: ValidationError, value: Any) -> str:
    details = error.errors()
    if not is_finite(_unquoted(value)):
        return f"{value} is not a finite number."
    if isinstance(value, dict):
        in_schedule = [each for each in details if each["loc"][:1] == ("Schedule",)]
        if "linear" in value and not in_schedule:
            return "This key cannot follow a schedule. Give it one value."
        if "linear" in value:
            return f"Write a schedule as {{linear: [start, end], over: steps}}, none negative, not {label(value)}."
        hint = "".join(suggest(key, [*KINDS, "linear"]) for key in list(value)[:1])
        return f"{label(value)} is not a value, nor one of {', '.join(KINDS)} or linear.{hint}"
    # A union gives one error for each member. The one whose `loc` goes deepest into the value is the one meant.
    detail = max(details, key=lambda each: sum(isinstance(step, int) for step in each["loc"]))
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "Should").split(", unable to")[0]
    message = message.replace("a valid tuple", "a list")
    is_inside = any(isinstance(step, int) for step in detail["loc"])
    given = label(detail["input"])
    if detail["type"] == "missing":
        return f"{given} has too few entries."
    hint = ""
    if isinstance(value, list) and not is_inside:
        hint = " To try several values, write {choice: [...]} or {grid: [...]}."
    elif parse_number(given.replace(",", "")) is not None and "," in given:
        hint = " Write a number without commas, as in 200_000 or 0.001."
    elif detail["type"] == "literal_error":
        hint = suggest(given, detail["ctx"]["expected"].split("'")[1::2])
    if is_inside:
        return f"In {label(value)}, {given} {message[0].lower()}{message[1:]}.{hint}"
    return f"{message}, but is {'empty' if value is None else given}.{hint}"
