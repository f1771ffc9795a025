"""Twins of POPGym's card tasks (Morad et al., 2023). An episode deals a whole deck of `length + 1` cards."""

import numpy as np
from gymnasium import spaces
from pydantic import Field

from archs.options import Settings
from sweeps.envs.arrays import Array, Namespace
from sweeps.envs.task import DelayOptions, State, Task, Transition, one_hot, sign

SUITS = 4


def _full_deck(cards: int) -> np.ndarray:
    """A deck is the running total of the cards left in each suit, `[B, 4]`, so that dealing needs no shuffle."""
    return np.bincount(np.arange(cards) % SUITS, minlength=SUITS).cumsum().astype(np.float32)


def _deal(xp: Namespace, deck: Array, noise: Array) -> tuple[Array, Array]:
    """Draw without replacement: the suit, `[B, 1]`, and the deck that is left."""
    taken = xp.to_float(noise * deck[..., -1:] < deck)
    return SUITS - xp.row_sum(taken)[:, None], deck - taken


class RepeatPrevious(Task):
    """Name the suit seen `delay` steps ago."""

    class Options(DelayOptions):
        delay: int = Field(3, ge=0, description="Steps between seeing a suit and naming it")
        length: int = Field(51, ge=1, le=10**6, description="Steps in an episode")

    delay_key = "delay"

    def configure(self) -> None:
        self.observation_space, self.action_space = spaces.Discrete(SUITS), spaces.Discrete(SUITS)
        self.score_range = (-1.0, 1.0)
        self.dependency, self.max_steps = self.options.delay, self.options.length
        self._deck = _full_deck(self.options.length + 1)
        self._is_newest = np.eye(1, self.options.delay + 1, self.options.delay, np.float32)

    def reset(self, xp: Namespace, noise: Array) -> State:
        suit, deck = _deal(xp, self._deck, noise)
        return (suit + 1) * self._is_newest - 1, deck  # the suits seen, oldest first; -1 before the first

    def observe(self, xp: Namespace, state: State) -> Array:
        return state[0][:, -1]

    def reveal(self, xp: Namespace, state: State) -> Array:
        return one_hot(xp, state[0][:, :1], SUITS)

    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        seen, deck = state
        wanted = seen[:, 0]
        reward = sign(xp, action[:, 0] == wanted, 1 / (self.options.length - self.options.delay))
        suit, deck = _deal(xp, deck, noise)
        ended = deck[:, -1] < 1
        return (xp.join([seen[:, 1:], suit]), deck), reward * xp.to_float(wanted >= 0), ended, xp.zeros_like(ended)


class RepeatFirst(Task):
    """Name the episode's first suit at every step."""

    class Options(Settings):
        length: int = Field(51, ge=1, le=10**6, description="Steps in an episode")

    delay_key = "length"

    def configure(self) -> None:
        self.observation_space, self.action_space = spaces.Discrete(SUITS), spaces.Discrete(SUITS)
        self.score_range = (-1.0, 1.0)
        self.dependency, self.max_steps = self.options.length - 1, self.options.length
        self._deck = _full_deck(self.options.length + 1)

    def reset(self, xp: Namespace, noise: Array) -> State:
        suit, deck = _deal(xp, self._deck, noise)
        return suit, suit, deck

    def observe(self, xp: Namespace, state: State) -> Array:
        return state[1][:, 0]

    def reveal(self, xp: Namespace, state: State) -> Array:
        return one_hot(xp, state[0], SUITS)

    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        first, _, deck = state
        reward = sign(xp, action[:, 0] == first[:, 0], 1 / self.options.length)
        suit, deck = _deal(xp, deck, noise)
        ended = deck[:, -1] < 1
        return (first, suit, deck), reward, ended, xp.zeros_like(ended)
