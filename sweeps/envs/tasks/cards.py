"""Twins of POPGym's card tasks (Morad et al., 2023). An episode deals a whole deck."""

import numpy as np
from gymnasium import spaces
from pydantic import Field, model_validator

from archs.options import Settings
from sweeps.envs.arrays import Array, Namespace
from sweeps.envs.task import DelayOptions, State, Task, Transition, one_hot, sign

SUITS = 4


def _full_deck(cards: int, suits: int = SUITS) -> np.ndarray:
    """A deck is the running total of the cards left in each suit, `[B, suits]`, so that dealing needs no shuffle."""
    return np.bincount(np.arange(cards) % suits, minlength=suits).cumsum().astype(np.float32)


def _deal(xp: Namespace, deck: Array, noise: Array) -> tuple[Array, Array]:
    """Draw without replacement: the suit, `[B, 1]`, and the deck that is left."""
    taken = xp.to_float(noise * deck[..., -1:] < deck)
    return taken.shape[-1] - xp.row_sum(taken)[:, None], deck - taken


class RepeatPrevious(Task):
    """Name the suit seen `delay` steps ago.

    The deck has `length` + 1 cards. The right suit earns 1 / (`length` - `delay`), and a miss costs as much.
    """

    class Options(DelayOptions):
        delay: int = Field(3, ge=0, description="Steps between seeing a suit and naming it")
        length: int = Field(51, ge=1, le=10**6, description="Steps in an episode")

    memory_kind = "recalling in order"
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

    memory_kind = "holding a cue"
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


class Autoencode(Task):
    """Watch a deck being dealt, then name its suits in reverse."""

    class Options(Settings):
        cards: int = Field(52, ge=2, le=10**4, description="Cards in the deck")

    memory_kind = "recalling in order"
    delay_key = "cards"

    def configure(self) -> None:
        cards = self.options.cards
        self.observation_space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(SUITS)])
        self.action_space, self.score_range = spaces.Discrete(SUITS), (-1.0, 1.0)
        self.dependency, self.max_steps = 2 * cards - 2, 2 * cards - 1
        self._deck, self._is_top = _full_deck(cards), np.eye(1, cards, dtype=np.float32)

    def reset(self, xp: Namespace, noise: Array) -> State:
        suit, deck = _deal(xp, self._deck, noise)
        return xp.zeros_like(suit), suit * self._is_top, deck  # the time, and the pile from its top

    def observe(self, xp: Namespace, state: State) -> Array:
        time, pile, _ = state
        last = self.options.cards - 1  # the last card is shown at the step at which it is asked for
        return xp.join([xp.to_float(time < last), pile[:, :1] * xp.to_float(time <= last)])

    def reveal(self, xp: Namespace, state: State) -> Array:
        return one_hot(xp, state[1][:, :1], SUITS)

    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        time, pile, deck = state
        watching = time < self.options.cards - 1
        reward = sign(xp, action[:, 0] == pile[:, 0], 1 / self.options.cards) * xp.to_float(~watching[:, 0])
        suit, deck = _deal(xp, deck, noise)
        pile = xp.where(watching, xp.join([suit, pile[:, :-1]]), xp.join([pile[:, 1:], xp.zeros_like(suit)]))
        ended = time[:, 0] + 1 >= self.max_steps
        return (time + 1, pile, deck), reward, ended, xp.zeros_like(ended)


class CountRecall(Task):
    """See a card and a question at each step, and say how many cards of the suit asked for have been dealt."""

    class Options(Settings):
        cards: int = Field(52, ge=2, le=10**4, description="Cards in the deck")
        suits: int = Field(2, ge=2, le=1000, description="Kinds of card to count")

        @model_validator(mode="after")
        def _suits_are_equal(self) -> "CountRecall.Options":
            if self.cards % self.suits:
                raise ValueError(f"suits {self.suits} must divide cards {self.cards}")
            return self

    memory_kind = "counting"
    delay_key = "cards"
    noise_size = 2

    def configure(self) -> None:
        cards, suits = self.options.cards, self.options.suits
        self._answers, self._deck = cards // suits + 1, _full_deck(cards, suits)
        self.observation_space, self.action_space = spaces.MultiDiscrete([suits] * 2), spaces.Discrete(self._answers)
        self.score_range = (-1.0, 1.0)
        self.dependency, self.max_steps = cards - 2, cards - 1

    def reset(self, xp: Namespace, noise: Array) -> State:
        return self._dealt(xp, 0.0, self._deck, self._deck, noise)

    def observe(self, xp: Namespace, state: State) -> Array:
        return state[0]

    def reveal(self, xp: Namespace, state: State) -> Array:
        return one_hot(xp, self._answer(xp, state)[:, None], self._answers)

    def step(self, xp: Namespace, state: State, action: Array, noise: Array) -> Transition:
        reward = sign(xp, action[:, 0] == self._answer(xp, state), 1 / (self.options.cards - 1))
        _, counts, deck, questions = state
        state = self._dealt(xp, counts, deck, questions, noise)
        ended = state[2][:, -1] < 1
        return state, reward, ended, xp.zeros_like(ended)

    def _dealt(self, xp: Namespace, counts: Array, deck: Array, questions: Array, noise: Array) -> State:
        """The questions come from a second deck."""
        (suit, deck), (asked, questions) = _deal(xp, deck, noise[:, :1]), _deal(xp, questions, noise[:, 1:])
        return xp.join([suit, asked]), counts + one_hot(xp, suit, self.options.suits), deck, questions

    def _answer(self, xp: Namespace, state: State) -> Array:
        return xp.row_sum(state[1] * one_hot(xp, state[0][:, 1:], self.options.suits))
