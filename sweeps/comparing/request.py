"""What the user asked to compare, as the document of a space that has no sizes yet."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from analysis.errors import InputError
from analysis.text import slug
from archs.registry import CORE_NAMES
from sweeps.space.document import Document
from sweeps.space.objects import with_references
from sweeps.space.problems import Problems

Environment = str | Callable[..., Any]
FLOOR = "none"
SCREEN = {"trials": 6, "seeds": 4, "confirm": 2}  # the first two only if there is time to spare
SEARCH = {"repeats": "auto", "trials": "auto", "sampler": "random"}


def draft_document(
    envs: Sequence[Environment],
    archs: Sequence[str | Callable[..., Any]],
    steps: int | str | None,
    env_args: Mapping[str, Any],
    full_state: Mapping[str, Any] | bool | None,
) -> Document:
    if built := [type(each).__name__ for each in (*envs, *archs) if not (isinstance(each, str) or callable(each))]:
        raise InputError(f"Each run builds its own environment and core. Pass a class or a function, not a {built[0]}.")
    archs = [core for each in archs for core in (CORE_NAMES if each == "all" else [each])]
    shared = {key: value for key, value in {"args": dict(env_args), "full_state": full_state}.items() if value}
    asked = {"envs": [{"id": env} | shared for env in envs], "archs": list(dict.fromkeys([FLOOR, *archs]))}
    named = with_references(asked, Problems("compare"))
    entries = named["envs"]
    short_names = [entry.get("name") or entry["id"].rpartition(":")[2] for entry in entries]
    for entry, name in zip(entries, short_names, strict=True):
        if name != entry["id"] and short_names.count(name) == 1:
            entry["name"] = name
    given = named["archs"] if isinstance(named["archs"], dict) else dict.fromkeys(named["archs"])
    cores = {name.rpartition(":")[2]: entry or {"core": name} for name, entry in given.items()}
    if len(cores) < len(given):
        raise InputError(f"Two of the cores {', '.join(given)} have the same name. Rename one.")
    name = slug("-".join(["compare", *short_names]))
    document = {"name": name, "envs": entries, "archs": cores, "screen": SCREEN, "search": SEARCH}
    return document if steps is None else document | {"steps": steps}
