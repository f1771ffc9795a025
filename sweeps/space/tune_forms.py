"""Ray Tune's ways to write a search. Where a space hands values on, one would be taken for a plain value."""

import re
from typing import Any

_OURS = {
    "grid_search": "{grid: [...]}",
    "choice": "{choice: [...]}",
    "sample_from": "{choice: [...]}",
    **dict.fromkeys(("uniform", "quniform", "randn", "qrandn"), "{uniform: [low, high]}"),
    **dict.fromkeys(("loguniform", "qloguniform"), "{loguniform: [low, high]}"),
    **dict.fromkeys(("randint", "qrandint", "lograndint", "qlograndint"), "{int: [low, high]}"),
}
_SPELT_AS_OURS = ("choice", "uniform", "loguniform")
_CALL = re.compile(r"\s*(?:ray\.)?tune\.(\w+)\(|\s*(grid_search)\(")


def tune_form(raw: Any) -> str | None:
    """The name of the form that `raw` itself is: a mapping such as {grid_search: [...]}, or a call pasted as text."""
    if isinstance(raw, str):
        call = _CALL.match(raw)
        return name if call and (name := call[1] or call[2]) in _OURS else None
    for key, value in raw.items() if isinstance(raw, dict) else ():
        name = key.removeprefix("ray.").removeprefix("tune.")
        stands_alone = len(raw) == 1 or name == "grid_search"
        has_arguments = isinstance(value, str if name == "sample_from" else list)
        if name in _OURS and key not in _SPELT_AS_OURS and stands_alone and has_arguments:
            return name
    return None


def refuse_tune_forms(raw: Any) -> None:
    """Raises ValueError if one stands anywhere in `raw`."""
    if name := tune_form(raw):
        cells = "" if name == "grid_search" else " to search, or {grid: [...]}"
        raise ValueError(
            f"`{name}` is Ray Tune's form, and would be taken for one value. "
            f"Write {_OURS[name]}{cells} to give each value its own cell."
        )
    for part in raw.values() if isinstance(raw, dict) else raw if isinstance(raw, list) else ():
        refuse_tune_forms(part)
