"""What a store knows about a cell besides its runs."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

CellKey = tuple[str, str]  # arch, env
SearchKey = tuple[str, str, int]  # arch, env, repeat
MemoryKind = Literal["holding a cue", "recalling in order", "counting", "inferring a hidden state", "assigning credit"]

DEFAULT_MARGIN = 0.05
SIZE_KEYS = ("size", "memory_length", "num_heads", "max_seq_len", "conv_filters")  # a value of each makes a shape
LARGER = " (larger)"  # ends the name of a cell that has `larger_than`
CORRECTION_RECORDS = ("corrected", "mended")  # keys of `meta`: one for each release that corrected how runs are made


class RandomScore(BaseModel, frozen=True):
    """The returns of a policy that acts at random."""

    mean: float
    deviation: float
    episodes: int


class CellInfo(BaseModel):
    """Keys in `arch_grid`, `env_grid` and `searched` are the short names that appear in cell names and columns."""

    model_config = ConfigDict(frozen=True)

    arch_family: str  # the name before any grid: "gtrxl" for "gtrxl[num_heads=2]"
    env_family: str
    arch_label: str | None = None  # what a report shows in place of the family
    env_label: str | None = None
    core: str | None = None
    memoryless: bool = False
    is_ceiling: bool = False  # it sees its environment's full state, so it is a baseline and no contender
    random: RandomScore | None = None
    arch_grid: dict[str, Any] = {}
    env_grid: dict[str, Any] = {}
    searched: dict[str, dict[str, list[Any]]] = {}  # as in a space: {"lr": {"loguniform": [1e-4, 3e-3]}}
    score_range: tuple[float, float] | None = None
    trained_args: dict[str, Any] = {}  # the value in training of each key of `test_args`, where it is known
    delay_key: str | None = None  # the key of `env_grid` that sets the task's dependency, or that `horizon` names
    rung: int | None = None  # under `horizon`, the place of that key's value in its grid
    memory_kind: MemoryKind | None = None  # what the task tests
    dependency: int | None = None  # the task's, if it is known: the steps between a cue and its use
    window: int | None = None  # how many steps back the core can see in its best draw, if there is a limit
    sequence: int | None = None  # the longest `max_seq_len`
    preset: dict[str, Any] = {}  # what the preset chose for every draw, by dotted key
    screened: dict[str, Any] = {}  # the searched keys that a screen has fixed, and their values
    larger_than: str | None = None  # the cell beside which a screen put this, its best shape. It enters no aggregate
    steps: int | None = None
    repeats: int = 1  # independent searches, to each of which the next three apply
    trials: int = 0
    finalists: int = 0
    test_seeds: int = 0
    seed: int = 0  # the space's

    @property
    def shape(self) -> dict[str, Any]:
        """The sizes that a screen has fixed. A verdict on this cell holds for them alone."""
        return {key: self.screened[key] for key in SIZE_KEYS if key in self.screened and not self.memoryless}
