"""A Space, and its Cells, each of which turns a draw into a run's config.

`expand.py` makes them from the document alone. `build.py` then fills in what only the environments and cores can tell.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from analysis.cells import SIZE_KEYS, CellInfo, CellKey
from analysis.fingerprints import Fingerprint
from analysis.rules import FINALIST_SEEDS
from archs.saved_code import original_of
from sweeps.engines import ENGINES, STOCK_CORES
from sweeps.engines.engine import Engine, StockCore
from sweeps.engines.memory import Footprint
from sweeps.envs.behaviour import Behaviour
from sweeps.envs.inspection import Inspection
from sweeps.envs.random_play import RandomPlay
from sweeps.space.document import Document
from sweeps.space.layers import Layer, nest
from sweeps.space.preset import with_batch
from sweeps.space.problems import KeyPath, dotted
from sweeps.space.schema import AUTO, DEFAULT_STEPS, ScreenConfig, SearchConfig, TestConfig
from sweeps.space.values import Distribution, label
from sweeps.spec import RunConfig

Draw = Mapping[str, Any]  # a value for each of a cell's `searched` keys


@dataclass(frozen=True)
class Variant:
    """An entry of `archs` or of `envs`, at one point of its grids."""

    name: str  # as in gtrxl[num_heads=2]
    family: str  # as in gtrxl
    origin: KeyPath
    entry: dict[str, Any]  # as the document has it
    layer: Layer
    inherited: Layer  # the shared settings that an architecture leaves alone, and so an environment may override
    gridded: Layer  # this variant's value of each grid
    score_range: tuple[float, float] | None = None
    rung: int | None = None  # the place of its value in the grid that `horizon` names

    @property
    def label(self) -> str | None:
        return self.entry.get("label")

    @property
    def horizon(self) -> KeyPath | None:
        """The gridded argument along which an environment gets harder."""
        return next((path for path in self.gridded if path == ("env", "args", self.entry.get("horizon"))), None)

    @property
    def grid(self) -> dict[str, Any]:
        return {key: self.gridded[path].value for key, path in _by_short_key(self.gridded).items()}


@dataclass(eq=False, repr=False)
class Cell:
    """One architecture on one environment."""

    architecture: Variant
    environment: Variant
    settings: Layer  # by path in a RunConfig: a fixed value or a Distribution, and where the document gives it
    evaluation: dict[str, Any]
    is_ceiling: bool = False

    # What building it finds.
    inspection: Inspection = field(init=False)  # of its environment, as are the next two
    behaviour: Behaviour = field(default_factory=Behaviour)
    random_play: RandomPlay | None = None  # unless that failed or was too slow
    core_defaults: dict[str, Any] = field(default_factory=dict)
    chosen: set[KeyPath] = field(default_factory=set)  # the settings that are the preset's
    sequence: int | None = None  # the length that the preset wants, if it fits the batch to each draw
    matches_lstm: bool = False  # the preset picks its size
    shape_keys: tuple[str, ...] = ()  # the searched keys on which a matched size depends
    sizes: dict[str, int] = field(default_factory=dict)  # the matched size, by the `label` of those keys' values
    default_draw: dict[str, Any] = field(init=False)  # the searched keys whose default the space allows
    typical_draw: dict[str, Any] = field(init=False)  # those defaults, and a middling value for the other keys
    idle: dict[KeyPath, str] = field(default_factory=dict)  # the keys that have no effect, and why
    params: int | None = field(init=False)  # of the typical draw; None for a stock core
    footprint: Footprint = field(init=False)
    corrections: tuple[tuple[str, ...], ...] = ()  # what each earlier release got wrong here, as the ends of sentences
    is_compiled: bool = False  # its environment is a task that steps inside the program
    info: CellInfo = field(init=False)  # what the store keeps of it

    screened: dict[str, Any] = field(default_factory=dict)  # the searched keys that a screen has fixed

    def config(self, draw: Draw) -> RunConfig:
        tree = nest(self.values(draw))
        options = tree.get("core_options", {})
        tree.pop("params", None)
        if self.sizes:
            options["size"] = self.sizes[label([{**draw, **self.screened}[key] for key in self.shape_keys])]
        # A default that is spelled out must give the same run id as one that is left out.
        tree["core_options"] = {
            key: value for key, value in sorted(options.items()) if (key, value) not in self.core_defaults.items()
        }
        tree["evaluation"] = self.evaluation | tree.get("evaluation", {})
        return RunConfig.model_validate({"steps": DEFAULT_STEPS} | tree)

    def resolved(self, draw: Draw) -> dict[str, Any]:
        return self.spelled_out(self.config(draw))

    def spelled_out(self, config: RunConfig) -> dict[str, Any]:
        """As JSON data, with every default filled in, the core's too."""
        return config.resolved() | {"core_options": self.core_defaults | config.core_options}

    def values(self, draw: Draw) -> dict[KeyPath, Any]:
        fixed = {path: each.value for path, each in self.settings.items() if not isinstance(each.value, Distribution)}
        draw = {**draw, **self.screened}
        return with_batch(fixed | {path: draw[key] for key, path in self.paths.items()}, self.sequence)

    @property
    def arch(self) -> str:
        return self.architecture.name

    @property
    def env(self) -> str:
        return self.environment.name

    @property
    def key(self) -> CellKey:
        return self.arch, self.env

    @property
    def paths(self) -> dict[str, KeyPath]:
        """Where each searched key goes in the config."""
        return _by_short_key(path for path, each in self.settings.items() if isinstance(each.value, Distribution))

    @property
    def searched(self) -> dict[str, Distribution]:
        return {key: self.settings[path].value for key, path in self.paths.items() if key not in self.screened}

    @property
    def ladders(self) -> dict[str, list[Any]]:
        """The choices of each searched size, the smallest first. Filters stay in the order in which they are listed."""
        choices = {key: list(each.values) for key, each in self.searched.items() if each.kind == "choice"}
        choices = {key: choices[key] for key in SIZE_KEYS if key in choices and self.paths[key][0] != "rllib_model"}
        return {key: values if key == "conv_filters" else sorted(values) for key, values in choices.items()}

    @property
    def grid_size(self) -> int:
        """How many draws the grid sampler can make."""
        return math.prod(each.count or 1 for each in self.searched.values())

    @property
    def steps(self) -> int:
        return self.value("steps", default=DEFAULT_STEPS)

    @property
    def engine(self) -> Engine | None:
        """None if the space's choice has been refused."""
        return ENGINES.get(self.value("engine", default="fused"))

    @property
    def stock_core(self) -> StockCore | None:
        return STOCK_CORES.get(self.value("core"))

    def value(self, *path: str, default: Any = None) -> Any:
        return self.settings[path].value if path in self.settings else default

    def under(self, *path: str | int) -> Layer:
        """The settings at `path` or inside it."""
        return {key: setting for key, setting in self.settings.items() if key[: len(path)] == path}

    def origin(self, *path: str | int) -> KeyPath:
        """Where the document sets this key or one inside it. If it sets none, where the architecture stands."""
        return next((setting.origin for setting in self.under(*path).values()), self.architecture.origin)


@dataclass(frozen=True)
class Space:
    document: Document  # after --set and --quick
    name: str
    seed: int
    preset: str | None
    minutes: float | None
    screen: ScreenConfig | None
    search: SearchConfig
    test: TestConfig
    checkpoint_seconds: float
    stall_seconds: float | None
    files: tuple[str, ...]
    earlier_release: bool | str  # one began it, so that release's rules hold
    shared: Layer = field(repr=False)  # the settings at the top level
    archs: list[Variant] = field(repr=False)
    envs: list[Variant] = field(repr=False)
    cells: tuple[Cell, ...]
    compare: tuple[tuple[str, str], ...] | None

    # What loading it adds.
    quick: bool = False
    folder: Path = Path()  # of the user's files. For a stored space, a temporary one that holds the saved copy
    user_files: dict[str, bytes] = field(default_factory=dict, repr=False)  # by path from `folder`, even "../"
    # By "env" or "arch" and then by its name, keys of `user_files`.
    files_used: dict[str, dict[str, list[str]]] = field(default_factory=dict, repr=False)
    references: list[str] = field(default_factory=list)  # what the document names that runs code
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for the report: the warnings, and what playing showed
    fingerprints: dict[str, Fingerprint] = field(default_factory=dict)  # by environment

    @property
    def stored_document(self) -> dict[str, Any]:
        """With the defaults spelled out, so that a later release's do not reach it."""
        search = self.search.model_dump(mode="json", exclude={"trials"} if self.search.sampler == "grid" else None)
        test = self.test.model_dump(mode="json", exclude={"max_episode_steps"} if self.bounds_episodes else None)
        defaults = {"seed": self.seed, "preset": self.preset, "engine": "fused"}
        blocks = {"search": search | (self.document.get("search") or {}), "test": test}
        if self.screen:
            blocks["screen"] = self.screen.model_dump(mode="json")
        else:
            defaults["steps"] = DEFAULT_STEPS
        return self.document | {key: value for key, value in defaults.items() if key not in self.document} | blocks

    def is_auto(self, key: str) -> bool:
        """Whether a deadline may change this key of `search` from its default."""
        return (self.document.get("search") or {}).get(key) == AUTO

    @property
    def climbs(self) -> bool:
        return any(env.horizon for env in self.envs)

    @property
    def bounds_episodes(self) -> bool:
        """Whether the preset chooses where evaluation cuts an episode off."""
        return bool(self.preset) and not self.earlier_release and "max_episode_steps" not in self.test.model_fields_set

    @property
    def original(self) -> Path:
        """Where the user keeps the space's files."""
        return original_of(self.folder)

    @property
    def runs(self) -> int:
        return sum(map(self.runs_of, self.cells))

    @property
    def steps(self) -> int:
        return sum(self.runs_of(cell) * cell.steps for cell in self.cells)

    def trials_of(self, cell: Cell) -> int:
        if not cell.searched:
            return 0
        return min(self.search.trials, cell.grid_size) if self.search.sampler == "grid" else self.search.trials

    def finalists_of(self, cell: Cell) -> int:
        count = min(self.search.finalists, self.trials_of(cell))
        return count if count > 1 else 0

    def runs_of(self, cell: Cell) -> int:
        searching = self.trials_of(cell) * self.search.seeds + self.finalists_of(cell) * FINALIST_SEEDS
        return self.search.repeats * (searching + self.test.seeds)


def _by_short_key(paths: Iterable[KeyPath]) -> dict[str, KeyPath]:
    """Each path under its last word, or under its dotted form where two end in the same word."""
    paths = list(paths)
    uses = Counter(path[-1] for path in paths)
    return {str(path[-1]) if uses[path[-1]] == 1 else dotted(path): path for path in paths}
