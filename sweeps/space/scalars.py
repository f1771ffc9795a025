"""What an unquoted word in a space means. YAML's own rules would read `1e-4` as text, `010` as 8 and `no` as false."""

import math
import re
from decimal import Decimal
from typing import Any

from sweeps.space.errors import KeyPath

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_NUMBER = re.compile(
    rf"(?P<digits>[-+]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS}))(?:[eE](?P<power>[-+]?[0-9]{{1,4}})|(?P<unit>[kKM]))?"
)
_NOT_FINITE = re.compile(r"[-+]?\.?(?:nan|inf|infinity)", re.IGNORECASE)
_UNIT_POWERS = {"k": 3, "K": 3, "M": 6}
_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "null": None, "~": None}
_LONGEST_NUMBER = 64
_ENV_TEXT_KEYS = ("id", "name", "label", "obs_keys", "action_mask", "info_metrics", "wrappers")


class NotFinite(str):
    """Stands in for a NaN or an infinity that has been reported, so that it is not reported again."""


def parse_number(text: str) -> int | float | None:
    """`2e5`, `200_000` and `200k` are one whole number. None if the text is no number."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    match = _NUMBER.fullmatch(text) if len(text) <= _LONGEST_NUMBER else None
    if match is None:
        return None
    power = int(match["power"] or _UNIT_POWERS.get(match["unit"], 0))
    number = Decimal(f"{match['digits']}e{power}")
    if "." not in text and power == 0:
        return int(number)
    is_whole = power > 0 and abs(number) < 2**53 and number == number.to_integral_value()
    return int(number) if is_whole else float(number)


def parse_word(text: str, path: KeyPath) -> Any:
    """The value of unquoted `text` at `path`."""
    if text in ("", "~", "null"):
        return None
    if _is_name(path):
        return text
    if text == "None":
        return None
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    number = parse_number(text)
    return text if number is None else number


def is_finite(value: Any) -> bool:
    return not isinstance(value, float) or math.isfinite(value)


def _is_name(path: KeyPath) -> bool:
    """Whether the value at `path` is a name, which stays text however it looks."""
    match [key for key in path if isinstance(key, str)]:
        case ["name" | "compare" | "files" | "envs" | "archs"] | ["search", "metric"] | ["archs", _]:
            return True
        case ["archs", _, "envs" | "label" | "init_from"] | ["archs", _, "core", *_]:
            return True
        case ["envs", key] | ["envs", key, "grid" | "id"]:
            return key in _ENV_TEXT_KEYS
    return False
