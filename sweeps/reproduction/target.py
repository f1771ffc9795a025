"""A target file: a published result, and the protocol that should give it."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError, model_validator

from analysis.errors import InputError
from archs.options import Settings
from archs.references import suggest
from sweeps.space import Probe, Space, build_space, read_document
from sweeps.space.errors import Problems
from sweeps.space.yaml import read_file

SHIPPED = Path(__file__).parents[1] / "targets"
CURVE_METRICS = ("return_last100", "return_mean")


class Published(Settings):
    """One cell's figures: a curve of (steps, mean, standard deviation), or a table's mean and deviation."""

    arch: str
    env: str
    curve: tuple[tuple[PositiveInt, float, NonNegativeFloat], ...] = ()
    range: PositiveFloat | None = None  # of the whole published curve; by default that of the checkpoints
    mean: float | None = None
    sd: NonNegativeFloat = 0


class ReferenceLogs(Settings):
    """How `--reference` reads the authors' logs: the options of `memsweep import`."""

    metric: str | None = None
    step_scale: PositiveFloat = 1
    step_offset: float = 0


class Target(Settings):
    title: str
    citation: str
    cost: str = "not stated"
    claim: Literal["reproduce", "reach"] = "reproduce"
    metric: Literal["return_last100", "return_mean", "best_return", "score"]
    definition: str
    departures: tuple[str, ...] = ()
    scope: str | None = None  # for a prefix of the published run; the verdict repeats it
    min_seeds: int = Field(5, ge=2)
    published_steps: PositiveInt | None = None
    published: tuple[Published, ...] = Field(min_length=1)
    reference: ReferenceLogs = ReferenceLogs()
    space: dict[str, Any]

    @model_validator(mode="after")
    def _figures_suit_the_metric(self) -> "Target":
        is_curve = self.metric in CURVE_METRICS
        if any(bool(cell.curve) != is_curve or (cell.mean is None) != is_curve for cell in self.published):
            raise ValueError(f"metric {self.metric} needs a {'curve' if is_curve else 'mean'} for each published cell")
        if any(list(cell.curve) != sorted(cell.curve) for cell in self.published):
            raise ValueError("a published curve must be in order of its steps")
        if self.claim == "reach" and (is_curve or self.published_steps is None):
            raise ValueError("claim: reach needs published_steps, and metric score or best_return")
        return self


@dataclass(frozen=True)
class Protocol:
    target: Target
    space: Space
    changes: list[str]  # the keys in which `--set` made the runs differ from the target's


def shipped_targets() -> dict[str, Target]:
    return {path.stem: read_target(path) for path in sorted(SHIPPED.glob("*.yaml"))}


def read_target(path: Path) -> Target:
    problems = Problems(path.name if path.parent == SHIPPED else str(path))
    document = read_file(path, problems)
    try:
        target = Target.model_validate(document)
    except ValidationError as error:
        for detail in error.errors():
            unknown = detail["type"] == "extra_forbidden"
            known = [*Target.model_fields, *Published.model_fields, *ReferenceLogs.model_fields]
            message = f"Unknown key.{suggest(str(detail['loc'][-1]), known)}" if unknown else f"{detail['msg']}."
            problems.add(detail["loc"], message.removeprefix("Value error, "))
    problems.raise_if_any()
    return target


def load_protocol(name: str, overrides: Sequence[str]) -> Protocol:
    shipped = {path.stem: path for path in SHIPPED.glob("*.yaml")}
    path = Path(name) if Path(name).is_file() else shipped.get(name)
    if path is None:
        known = f" Shipped targets: {', '.join(sorted(shipped))}."
        raise InputError(f"There is no target or file '{name}'.{suggest(name, shipped) or known}")
    target = read_target(path)
    folder = Path.cwd() if path.parent == SHIPPED else path.resolve().parent
    with closing(Probe(folder)) as probe:

        def build(changes: Sequence[str]) -> Space:
            document, _, problems = read_document({"name": path.stem} | target.space, changes)
            problems.source = f"{name}: space"
            return build_space(document, folder, problems, probe)

        intended = build(())
        space = build(overrides) if overrides else intended
    cells = {(cell.arch, cell.env) for cell in intended.cells}
    for index, cell in enumerate(target.published):
        if (cell.arch, cell.env) not in cells:
            known = ", ".join(f"{arch} on {env}" for arch, env in sorted(cells))
            raise InputError(f"{name}: published.{index}: the space has no {cell.arch} on {cell.env}. It has {known}.")
    ours, theirs = (_settings(each, target) for each in (space, intended))
    differing = [entry for entry in ours.keys() | theirs.keys() if ours.get(entry) != theirs.get(entry)]
    return Protocol(target, space, sorted({key for _, key in differing}))


def _settings(space: Space, target: Target) -> dict[tuple[tuple[str, str], str], Any]:
    """All that decides the training of each published cell, by cell and dotted key."""
    judged = {(cell.arch, cell.env) for cell in target.published}
    settings = {}
    for cell in space.cells:
        if (cell.arch, cell.env) in judged:
            config = cell.resolved(cell.typical_draw) | {"searched": cell.info.searched}
            for block, values in config.items():
                for key, value in values.items() if isinstance(values, dict) else [("", values)]:
                    settings[(cell.arch, cell.env), f"{block}.{key}".rstrip(".")] = value
    return settings
