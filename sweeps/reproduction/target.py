"""A target file: a published result, and the protocol that should give it."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError, model_validator

from analysis.cells import CellKey
from analysis.errors import InputError
from archs.options import Settings
from archs.references import suggest
from sweeps.space import Cell, Probe, Space, load_space
from sweeps.space.problems import Problems
from sweeps.space.yaml import read_file

SHIPPED = Path(__file__).parents[1] / "targets"
CURVE_METRICS = ("return_last100", "return_mean", "discounted_return")


class Published(Settings):
    """One cell's figures: a curve of (steps, mean, standard deviation), a mean and its deviation, or a threshold."""

    arch: str
    env: str
    curve: tuple[tuple[PositiveInt, float, NonNegativeFloat], ...] = ()
    range: PositiveFloat | None = None  # of the task's scores, or of the whole curve (by default, its checkpoints)
    mean: float | None = None
    sd: NonNegativeFloat = 0
    seeds: PositiveInt | None = None  # behind the figures; with it, the band is that of a difference of two means
    threshold: float | None = None
    control: str | None = None  # an architecture that must miss these figures

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in ("curve", "mean", "threshold") if getattr(self, kind) not in (None, ())]


class ReferenceLogs(Settings):
    """How `--reference` reads the authors' logs: the options of `memsweep import`."""

    metric: str | None = None
    step_scale: PositiveFloat = 1
    step_offset: float = 0


class TargetFile(Settings):
    title: str
    citation: str
    cost: str = "not stated"
    minutes: PositiveFloat | None = None  # on 2 cores; `reproduce all` skips a target without it
    claim: Literal["reproduce", "reach", "pass"] = "reproduce"
    metric: Literal["return_last100", "return_mean", "discounted_return", "best_return", "score"]
    definition: str
    departures: tuple[str, ...] = ()
    scope: str | None = None  # for a prefix of the published run; the verdict repeats it
    min_seeds: int = Field(5, ge=2)
    published_steps: PositiveInt | None = None
    epoch_steps: PositiveInt | None = None  # over which `best_return` averages, if not over one rollout
    tolerance: NonNegativeFloat = 0.05  # the least gap that a table's cell is allowed
    published: tuple[Published, ...] = Field(min_length=1)
    reference: ReferenceLogs = ReferenceLogs()
    space: dict[str, Any]

    @property
    def judged(self) -> set[CellKey]:
        """The cells with published figures, and their controls."""
        return {(arch, cell.env) for cell in self.published for arch in (cell.arch, cell.control) if arch}

    @model_validator(mode="after")
    def _figures_suit_the_metric(self) -> "TargetFile":
        is_curve = self.metric in CURVE_METRICS
        if self.claim == ("reach" if is_curve else "pass"):
            metrics = "score or best_return" if is_curve else " or ".join(CURVE_METRICS)
            raise ValueError(f"claim: {self.claim} needs metric {metrics}")
        kind = "threshold" if self.claim == "pass" else "curve" if is_curve else "mean"
        if any(cell.kinds != [kind] for cell in self.published):
            raise ValueError(f"metric {self.metric} with claim: {self.claim} needs a {kind} for each published cell")
        if any(list(cell.curve) != sorted(cell.curve) for cell in self.published):
            raise ValueError("a published curve must be in order of its steps")
        if any(cell.mean is not None and cell.seeds and not cell.range for cell in self.published):
            raise ValueError("a published mean with seeds needs the range of the task's scores")
        return self


@dataclass(frozen=True)
class Protocol:
    target: TargetFile
    space: Space
    changes: list[str]  # the keys in which `--set` made the runs differ from the target's
    removed: list[CellKey]  # the judged cells that `--set` took out


def shipped_targets() -> dict[str, TargetFile]:
    return {path.stem: read_target(path) for path in sorted(SHIPPED.glob("*.yaml"))}


def read_target(path: Path) -> TargetFile:
    problems = Problems(path.name if path.parent == SHIPPED else str(path))
    document = read_file(path, problems)
    if not isinstance(document, dict):
        problems.stop((), "A target is a mapping with keys such as `title`, `published` and `space`.")
    try:
        target = TargetFile.model_validate(document)
    except ValidationError as error:
        for detail in error.errors():
            unknown = detail["type"] == "extra_forbidden"
            known = [*TargetFile.model_fields, *Published.model_fields, *ReferenceLogs.model_fields]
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
    # A published protocol never means the preset, unless it says so.
    document = {"name": path.stem, "preset": None} | target.space | {"root": str(folder)}
    with closing(Probe(folder)) as probe:
        intended = load_space(document, called=f"{name}: space", probe=probe)
        space = load_space(document, overrides, called=f"{name}: space", probe=probe) if overrides else intended
    cells = {(cell.arch, cell.env) for cell in intended.cells}
    if absent := sorted(target.judged - cells):
        wanted, known = (", ".join(f"{arch} on {env}" for arch, env in some) for some in (absent, sorted(cells)))
        raise InputError(f"{name}: published: the space has no {wanted}. It has {known}.")
    if target.metric == "discounted_return" and not all(map(_logs_discounted_return, intended.cells)):
        raise InputError(f"{name}: metric: discounted_return needs `log_discounted_return: true` under space.train.")
    ours, theirs = (_settings(each, target) for each in (space, intended))
    removed = sorted(target.judged - {cell.key for cell in space.cells})
    entries = [(cell, key) for cell, key in ours.keys() | theirs.keys() if cell not in removed]
    differing = [entry for entry in entries if ours.get(entry) != theirs.get(entry)]
    return Protocol(target, space, sorted({key for _, key in differing}), removed)


def _logs_discounted_return(cell: Cell) -> bool:
    return cell.config(cell.typical_draw).train.log_discounted_return


def _settings(space: Space, target: TargetFile) -> dict[tuple[tuple[str, str], str], Any]:
    """All that decides the training of each judged cell, by cell and dotted key."""
    settings = {}
    for cell in space.cells:
        if (cell.arch, cell.env) in target.judged:
            config = cell.resolved(cell.typical_draw) | {"searched": cell.info.searched}
            for block, values in config.items():
                for key, value in values.items() if isinstance(values, dict) else [("", values)]:
                    settings[(cell.arch, cell.env), f"{block}.{key}".rstrip(".")] = value
    return settings
