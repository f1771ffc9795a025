"""Commands that we print, in a form that can be pasted into a shell."""

import argparse
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_LAUNCH = re.compile(r"(?:memsweep |python .*?)(?P<name>run|reproduce)(?:\.py'?)? (?P<arguments>.*)", re.DOTALL)


def command(*words: str | Path) -> str:
    """A path that starts with a dash would be read as an option."""
    return shlex.join(f"./{word}" if isinstance(word, Path) and str(word)[0] == "-" else str(word) for word in words)


def how_to_resume(launched_as: str, folder: Path, meta: Mapping[str, Any]) -> str:
    """The sweep's own command, for where its folder is now and for the folder that the reader is in."""
    launch = _LAUNCH.fullmatch(launched_as)
    if launch is None:
        return f"To resume, call run_sweep with the same space and out={str(folder)!r}."
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--out")
    parser.add_argument("--space")
    known, others = parser.parse_known_args(shlex.split(launch["arguments"]))
    space = ["--space", _space_now(known.space, folder, meta["space_folder"])] if known.space else []
    return f"To resume, run: {command('memsweep', launch['name'], *space, *others, '--out', folder)}"


def _space_now(typed: str, folder: Path, way_to_space: str | None) -> str | Path:
    """The store knows the way from itself to the space's folder, which holds until only one of the two is moved."""
    found = folder.resolve() / way_to_space / Path(typed).name if way_to_space else None
    return Path(os.path.relpath(found)) if found and found.is_file() else typed
