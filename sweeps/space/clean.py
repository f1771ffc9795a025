"""Checks one value against its field of a pydantic model, and words the error for someone who is typing a space."""

from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from archs.references import suggest
from sweeps.space.scalars import is_finite, parse_number
from sweeps.space.values import KINDS, label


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
