"""The contract of a task: an environment that can step inside the compiled program."""

from abc import ABC, abstractmethod
from functools import reduce
from operator import getitem
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from pydantic import ValidationError, model_validator

from analysis.cells import MemoryKind
from archs.interface import Interface
from archs.options import Settings
from archs.references import suggest
from sweeps.envs.arrays import NUMPY, Array, Namespace

State = tuple[Array, ...]
Transition = tuple[State, Array, Array, Array]


class DelayOptions(Settings):
    """For a task that asks, at each step of an episode, about the step `delay` earlier."""

    delay: int
    length: int

    @model_validator(mode="after")
    def _delay_fits(self) -> "DelayOptions":
        if self.delay >= self.length:
            raise ValueError(f"delay {self.delay} must be below length {self.length}; raise length")
        return self


class Task(ABC):
    """An environment as pure functions of a batch, which run on NumPy and inside XLA.

    A state is a flat tuple of batch-first float32 arrays. `noise` is uniform on [0, 1), `[B, noise_size]`.
    Subclass this, and name it in a space as `id: "file.py:MyTask"`. `sweeps.check_task` tests the contract.
    """

    Options: ClassVar[type[Settings]] = Settings
    memory_kind: ClassVar[MemoryKind | None] = None
    delay_key: ClassVar[str | None] = None  # the argument that sets `dependency`
    truncates: ClassVar[bool] = False  # whether an episode can end at a time limit
    needs_jax: ClassVar[bool] = False  # only JAX can compile it

    observation_space: spaces.Space
    action_space: spaces.Space
    score_range: tuple[float, float] | None = None
    dependency: int | None = None  # steps between a cue and its use
    max_steps: int | None = None
    limits_apart: int = 1  # no copy is truncated twice within this many steps
    noise_size: int = 1

    def __init__(self, full_state: bool = False, **args: Any) -> None:
        known = self.Options.model_fields
        for name in args.keys() - known.keys():
            takes = ", ".join(known) or "none"
            raise ValueError(f"There is no argument '{name}'. The task takes: {takes}.{suggest(name, known)}")
        try:
            self.options: Any = self.Options(**args)
        except ValidationError as error:
            faults = (": ".join([*map(str, each["loc"]), each["msg"]]) for each in error.errors())
            raise ValueError("; ".join(faults).replace("Value error, ", "") + ".") from None
        self.configure()
        if full_state:
            shape = self.reveal(NUMPY, self.reset(NUMPY, np.zeros((1, self.noise_size), np.float32))).shape[1:]
            self.observation_space = spaces.Box(-np.inf, np.inf, shape, np.float32)
            self.observe = self.reveal  # type: ignore[method-assign]

    @classmethod
    def as_env(cls, **args: Any) -> gymnasium.Env:
        cls(**args)  # refuses `task` and `render_mode`, which TaskEnv would take
        return TaskEnv(cls, **args)

    def as_observation(self, row: np.ndarray) -> Any:
        """One copy's row of `observe`, as a value of the observation space."""
        space = self.observation_space
        if isinstance(space, spaces.Discrete | spaces.Tuple):
            return int(row) if isinstance(space, spaces.Discrete) else tuple(map(int, row))
        return row.astype(space.dtype)

    def within_bounds(self, xp: Namespace, action: Array) -> Array:
        """A Gaussian's sample may lie beyond -1 or 1."""
        return xp.clip(action, -1, 1) if isinstance(self.action_space, spaces.Box) else action

    @abstractmethod
    def configure(self) -> None:
        """Set the attributes above from `self.options`."""

    @abstractmethod
    def reset(self, xp: Namespace, noise: Array) -> State: ...

    @abstractmethod
    def observe(self, xp: Namespace, state: State) -> Array:
        """`[B, *observation_space.shape]`: uint8 for an image, and otherwise float32, categories too."""

    def reveal(self, xp: Namespace, state: State) -> Array:
        """`[B, n]`: all that a policy needs in order to do without memory. `full_state` observes this instead."""
        raise ValueError(f"{type(self).__name__} has no `reveal` method, which `full_state: true` needs.")

    @abstractmethod
    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        """The next state, reward, terminated and truncated (never both), from the action. Does not reset.

        `action` is `[B, n]`: the index of each choice, or values from -1 to 1 that stand for a Box's bounds.
        """


class TaskEnv(gymnasium.Env):
    """A task as an ordinary Gymnasium environment."""

    def __init__(self, task: type[Task], render_mode: None = None, **args: Any) -> None:
        self.task = task(**args)
        self.observation_space, self.action_space = self.task.observation_space, self.task.action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self.task.reset(NUMPY, self._noise())
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        packed, space = np.array(action, np.float32).reshape(1, -1), self.action_space
        if isinstance(space, spaces.Box):
            packed = self.task.within_bounds(
                NUMPY, 2 * (packed - space.low.ravel()) / (space.high - space.low).ravel() - 1
            )
        self._state, reward, terminated, truncated = self.task.step(NUMPY, self._state, packed, self._noise())
        return self._observe(), float(reward[0]), bool(terminated[0]), bool(truncated[0]), {}

    def _noise(self) -> np.ndarray:
        return self.np_random.random((1, self.task.noise_size), np.float32)

    def _observe(self) -> Any:
        return self.task.as_observation(_first_row(self.task.observe(NUMPY, self._state)))


def _first_row(seen: Any) -> Any:
    if isinstance(seen, dict):
        return {key: _first_row(part) for key, part in seen.items()}
    return tuple(map(_first_row, seen)) if isinstance(seen, tuple) else seen[0]


def packed_observation(xp: Namespace, task: Task, state: State, interface: Interface) -> tuple[Array, ...]:
    """As `Interface.pack` would give it. A gymnax environment may observe dictionaries and tuples of arrays."""
    seen, space = task.observe(xp, state), task.observation_space
    paths = [field.path for field in interface.vector_fields] + ([] if interface.mask is None else [interface.mask])
    if isinstance(space, spaces.Tuple) and not isinstance(seen, tuple):  # a column for each category
        if paths == [(index,) for index in range(len(space))]:
            paths = [()]
        else:
            seen = tuple(seen[:, index] for index in range(len(space)))
    columns = [xp.flatten(xp.to_float(reduce(getitem, path, seen))) for path in paths]
    images = [
        (xp.to_bytes if field.dtype == "uint8" else xp.to_float)(reduce(getitem, field.path, seen))
        for field in interface.image_fields
    ]
    columns = columns or [xp.to_float(xp.flatten(images[0])[:, :0])]
    return columns[0] if len(columns) == 1 else xp.join(columns), *images


def sign(xp: Namespace, condition: Array, size: float = 1.0) -> Array:
    """`size` where `condition` holds, and `-size` elsewhere."""
    return (2 * xp.to_float(condition) - 1) * size


def one_hot(xp: Namespace, index: Array, size: int) -> Array:
    """From `[B, 1]` to `[B, size]`."""
    return xp.to_float(index == np.arange(size, dtype=np.float32))
