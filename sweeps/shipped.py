"""The spaces, cores and tasks that come with the package, as `memsweep list` shows them. Loads no backend."""

import ast
import itertools
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from archs.registry import CORES
from sweeps.envs.tasks import TASKS


@dataclass(frozen=True)
class Catalog:
    spaces: list[tuple[str, str, str]]  # name, question, cost
    cores: list[tuple[str, str]]  # name, summary
    tasks: list[tuple[str, str]]


def catalog() -> Catalog:
    return Catalog(
        spaces=[(name, *_question_and_cost(path)) for name, path in shipped_files().items()],
        cores=[(name, _first_line(_core_docstring(name))) for name in CORES],
        tasks=[(name, _first_line(task.__doc__)) for name, task in TASKS.items()],
    )


def shipped_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).resolve().parent.glob("spaces/*.yaml"))}


def shipped_spaces() -> list[tuple[str, str]]:
    """The name of each, and the question that it answers."""
    return [(name, _question_and_cost(path)[0]) for name, path in shipped_files().items()]


def _question_and_cost(path: Path) -> tuple[str, str]:
    """The file's opening comment, up to a bare "#" line, split where a line starts with "Cost:"."""
    lines = itertools.takewhile(lambda line: line.startswith("# "), path.read_text(encoding="utf-8").splitlines())
    question, _, cost = " ".join(line[2:] for line in lines).partition(" Cost: ")
    return question, cost


def _core_docstring(name: str) -> str | None:
    """Read from the source, because importing a core would load the backend."""
    module, _, class_name = CORES[name].partition(":")
    nodes = ast.parse((files("archs.cores") / f"{module}.py").read_bytes()).body
    return next(ast.get_docstring(node) for node in nodes if isinstance(node, ast.ClassDef) and node.name == class_name)


def _first_line(docstring: str | None) -> str:
    return (docstring or "").strip().partition("\n")[0]
