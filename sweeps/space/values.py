"""The forms a value takes in a space: fixed, searched or gridded."""

import itertools
import json
import math
import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from sweeps.space.foreign import refuse_tune_forms
from sweeps.space.problems import KeyPath, Problems
from sweeps.space.yaml import NotFinite, parse_number

KINDS = ("choice", "uniform", "loguniform", "int", "grid")
_INTEGERS_CHECKED = 64
_DRAWS_CHECKED = 2_000
_LARGEST_END = 2**53

Key = TypeVar("Key")
Check = Callable[[Any], Any]  # returns the value in its clean form, or raises ValueError


@dataclass(frozen=True)
class Distribution:
    """`values` are the choices, or the low and high ends, both included."""

    kind: Literal["choice", "uniform", "loguniform", "int"]
    values: tuple[Any, ...]

    @property
    def count(self) -> int | None:
        """How many values there are; None for a continuous range."""
        if self.kind == "int":
            return self.values[1] - self.values[0] + 1
        return len(self.values) if self.kind == "choice" else None

    def __contains__(self, value: Any) -> bool:
        if self.kind == "choice":
            return value in self.values
        is_number = isinstance(value, int) or (isinstance(value, float) and self.kind != "int")
        return is_number and self.values[0] <= value <= self.values[1]

    def samples(self) -> tuple[Any, ...]:
        """The values to check: every choice, the ends of a range, and enough integers in a row to test divisibility."""
        if self.kind != "int":
            return self.values
        low, high = self.values
        return (*range(low, min(high, low + _INTEGERS_CHECKED)), high)

    def typical(self, default: Any) -> Any:
        """The default if it can be drawn, and otherwise the middle choice or the low end."""
        if default in self:
            return self.values[self.values.index(default)] if self.kind == "choice" else default
        return self.values[(len(self.values) - 1) // 2]


@dataclass(frozen=True)
class Grid:
    values: tuple[Any, ...]


@dataclass(frozen=True)
class Refused:
    """In place of a value whose problem has been reported, so that checks which depend on it stay silent."""


@dataclass(frozen=True)
class SpaceSetting:
    value: Any  # plain data, a Distribution, a Grid or Refused
    origin: KeyPath  # where it stands in the document

    def samples(self) -> tuple[Any, ...]:
        return self.value.samples() if isinstance(self.value, Distribution) else (self.value,)


def is_varied(raw: Any) -> bool:
    """Whether `raw` is written as a search or a grid."""
    return isinstance(raw, dict) and any(key in KINDS for key in raw)


def read_setting(raw: Any, origin: KeyPath, problems: Problems) -> SpaceSetting:
    if _holds_not_finite(raw):
        return SpaceSetting(Refused(), origin)
    try:
        refuse_tune_forms(raw)
        return SpaceSetting(_read_varied(raw) if is_varied(raw) else raw, origin)
    except ValueError as error:
        return refuse(origin, str(error), problems)


def checked(setting: SpaceSetting, check: Check, problems: Problems) -> SpaceSetting:
    """The setting with each value that it can take in its clean form."""
    try:
        return SpaceSetting(_checked_value(setting.value, check), setting.origin)
    except ValueError as error:
        return refuse(setting.origin, str(error), problems)


def refuse(origin: KeyPath, message: str, problems: Problems) -> SpaceSetting:
    problems.add(origin, message)
    return SpaceSetting(Refused(), origin)


def combinations(settings: Mapping[Key, SpaceSetting]) -> Iterator[dict[Key, Any]]:
    """Every combination of the settings' samples or, when there are too many, a seeded selection."""
    samples = [setting.samples() for setting in settings.values()]
    rows: Iterator[Any] = itertools.product(*samples)
    if math.prod(map(len, samples)) > _DRAWS_CHECKED:
        picker = random.Random(0)
        rows = ([picker.choice(values) for values in samples] for _ in range(_DRAWS_CHECKED))
    return (dict(zip(settings, row, strict=True)) for row in rows)


def label(value: Any) -> str:
    """A value as a cell's name shows it."""
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _holds_not_finite(raw: Any) -> bool:
    if isinstance(raw, dict | list):
        return any(map(_holds_not_finite, raw.values() if isinstance(raw, dict) else raw))
    return isinstance(raw, NotFinite)


def _read_varied(raw: dict[str, Any]) -> Distribution | Grid:
    if len(raw) > 1:
        raise ValueError(f"Give one of {', '.join(KINDS)} and nothing beside it, not {' and '.join(raw)}.")
    [(kind, values)] = raw.items()
    if kind in ("choice", "grid"):
        if not isinstance(values, list) or not values:
            raise ValueError(f"`{kind}` needs a list that is not empty, as in {{{kind}: [16, 32]}}.")
        if any(map(is_varied, values)):
            raise ValueError(f"The values of a `{kind}` must be fixed.")
        _refuse_repeats(values)
        return Grid(tuple(values)) if kind == "grid" else Distribution("choice", tuple(values))
    return Distribution(kind, _read_range(kind, values))  # type: ignore[arg-type]


def _read_range(kind: str, values: Any) -> tuple[Any, Any]:
    ends = [parse_number(end) if isinstance(end, str) else end for end in values] if isinstance(values, list) else []
    if len(ends) != 2 or not all(type(end) in (int, float) and abs(end or 0) < _LARGEST_END for end in ends):
        raise ValueError(f"`{kind}` needs two numbers, [low, high], not {label(values)}.")
    low: Any = ends[0]
    high: Any = ends[1]
    if kind == "loguniform" and min(low, high) <= 0:
        raise ValueError(f"A `loguniform` range must be positive, not [{low}, {high}]. Use `uniform` to include 0.")
    if low > high:
        raise ValueError(f"The range [{low}, {high}] is reversed. Write [{high}, {low}].")
    if low == high:
        raise ValueError(f"The range [{low}, {high}] is empty. Widen it, or write the fixed value {low}.")
    if kind != "int":
        return float(low), float(high)
    if low != int(low) or high != int(high):
        raise ValueError(f"`int` needs whole numbers, not [{low}, {high}].")
    return int(low), int(high)


def _refuse_repeats(values: list[Any]) -> None:
    for text, count in Counter(map(label, values)).items():
        if count > 1:
            raise ValueError(f"{text} is listed twice.")


def _checked_value(value: Any, check: Check) -> Any:
    if isinstance(value, Refused):
        return value
    if not isinstance(value, Distribution | Grid):
        return check(value)
    values = [check(each) for each in value.values]
    if isinstance(value, Grid) or value.kind == "choice":
        _refuse_repeats(values)
        return Grid(tuple(values)) if isinstance(value, Grid) else Distribution("choice", tuple(values))
    if value.kind != "int":
        low, high = value.values
        try:
            check(low + (high - low) / math.pi)  # a value inside the range that is not a whole number
        except ValueError:
            raise ValueError(
                f"`{value.kind}` draws fractions, which this key refuses. Use `int` or `choice`."
            ) from None
    return value
