"""Numbers as people read them, and users' text made inert for each format."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

ABSENT = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"
TIMES = "\N{MULTIPLICATION SIGN}"


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def number(value: Any, places: int | None = None) -> str:
    """With `places` decimals, or else about three significant digits."""
    if pd.isna(value):
        return ABSENT
    if places is None and (abs(value) < 100 or math.isinf(value)):
        return re.sub("^-", MINUS, f"{value:z.3g}")
    return f"{value:z,.{places or 0}f}".replace("-", MINUS)


def places_for(width: float) -> int:
    """Decimals that resolve about a thousandth of a range."""
    return min(max(3 - math.floor(math.log10(width)), 0), 8) if width > 0 else 3


def interval(low: Any, high: Any, places: int | None = None) -> str:
    return ABSENT if pd.isna(low) else f"[{number(low, places)}, {number(high, places)}]"


def score(value: Any, places: int | None = None) -> str:
    """A return with `places` decimals, or with three significant digits where those decimals would hide it."""
    if places is None or pd.isna(value):
        return number(value)
    rounding_error = 10.0 ** -(places + 6)  # what is left when float32 rewards should have summed to 0
    hidden = rounding_error < abs(value) < 10.0 ** (1 - places)
    return number(value, None if hidden else places)


def score_interval(low: Any, high: Any, places: int | None = None) -> str:
    return ABSENT if pd.isna(low) else f"[{score(low, places)}, {score(high, places)}]"


def compact(value: float) -> str:
    """1500000 as 1.5M."""
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.4g}{suffix}"
    return f"{value:g}"


def percent(share: Any) -> str:
    return ABSENT if pd.isna(share) else f"{share:.0%}"


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else number(value, 3)


def ratio(value: Any) -> str:
    return ABSENT if pd.isna(value) else f"{value:.{1 if value >= 1 else 2}f}{TIMES}"


def setting(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}" if float(f"{value:.6g}") == value else f"{value:.{3 if abs(value) < 0.9 else 5}g}"
    return value if isinstance(value, str) else json.dumps(value)


def settings(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={setting(value)}" for key, value in values.items())


def listing(items: Iterable[str], most: int = 4, separator: str = ", ") -> str:
    names = list(items)
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [separator.join(names[:-1]), *names[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('ch') else 's'}"


def one_line(text: str) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", text).strip()


def markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|^[-+]|(?<=^\d)[.)](?!\d)", r"\\\g<0>", one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def slug(text: str) -> str:
    """Safe as a file name on every system, and as a LaTeX path."""
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:80] or "unnamed"


def csv_text(frame: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""

    def inert(value: Any) -> Any:
        return "'" + value if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    texts = [name for name in frame.columns if not pd.api.types.is_numeric_dtype(frame[name])]
    safe = frame.assign(**{name: frame[name].map(inert) for name in texts}).rename(columns=inert)
    return safe.to_csv(index=False, lineterminator="\n")
