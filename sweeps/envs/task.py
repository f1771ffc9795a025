"""The contract of a built-in task."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import ValidationError, model_validator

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
    """

    Options: ClassVar[type[Settings]]
    delay_key: ClassVar[str | None] = None  # the argument that sets `dependency`
    truncates: ClassVar[bool] = False  # whether an episode can end at a time limit

    observation_space: spaces.Space
    action_space: spaces.Space
    score_range: tuple[float, float]
    dependency: int | None  # steps between a cue and its use
    max_steps: int | None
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
        """The next state, reward, terminated and truncated (never both), from a packed action. Does not reset."""


def sign(xp: Namespace, condition: Array, size: float = 1.0) -> Array:
    """`size` where `condition` holds, and `-size` elsewhere."""
    return (2 * xp.to_float(condition) - 1) * size


def one_hot(xp: Namespace, index: Array, size: int) -> Array:
    """From `[B, 1]` to `[B, size]`."""
    return xp.to_float(index == np.arange(size, dtype=np.float32))
