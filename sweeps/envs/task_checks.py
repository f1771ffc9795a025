"""The contract of a task, as checks that run on ours and on the user's own."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from archs.interface import Interface
from sweeps.envs import arrays
from sweeps.envs.arrays import NUMPY, Array, Namespace
from sweeps.envs.task import State, Task
from sweeps.envs.tasks import task_class

COPIES, STEPS = 7, 300
TOLERANCE = 1e-4
ROUNDING_FLIPS = 2  # compiled steps that may differ because a value lay on a threshold


class Move(NamedTuple):
    """One step's arguments, each with a row for every copy."""

    state: State
    action: Array
    step_noise: Array
    reset_noise: Array


def check_task(task: str | type[Task], **args: Any) -> None:
    """Raise AssertionError, saying which rule is broken, unless the task keeps the contract with these arguments."""
    task_type = task_class(task) if isinstance(task, str) else task
    if task_type is None:
        raise ValueError(f"'{task}' is neither a built-in task nor a subclass of sweeps.Task.")
    subject = task_type(**args)
    _check_declarations(subject)
    moves = _Player(subject).play()
    _check_purity(subject, moves)
    _check_compiled(subject, moves)


def _require(holds: Any, rule: str) -> None:
    if not holds:
        raise AssertionError(rule)


def _check_declarations(task: Task) -> None:
    for name in ("observation_space", "action_space"):
        space = getattr(task, name, None)
        is_categories = isinstance(space, spaces.Tuple) and all(isinstance(each, spaces.Discrete) for each in space)
        parts = space if is_categories and name == "observation_space" else [space]
        kinds = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
        fits = all(isinstance(each, kinds) and not np.any(getattr(each, "start", 0)) for each in parts)  # type: ignore[union-attr]
        _require(fits, f"`configure` must set `{name}` to a Box, or to categories that start at 0, not {space}.")
    if isinstance(box := task.action_space, spaces.Box):
        _require(
            box.is_bounded() and np.dtype(box.dtype).kind == "f",
            "A Box of actions must hold floats between finite bounds.",
        )
    span = task.score_range
    _require(span is None or (len(span) == 2 and span[0] < span[1]), "`score_range` must be (lowest, highest).")


class _Player:
    """Plays at random on NumPy, and looks at all that the task returns."""

    def __init__(self, task: Task) -> None:
        self.task, self.random = task, np.random.default_rng(0)
        self.interface = Interface.of(task.observation_space, task.action_space)
        self.returns, self.lengths = np.zeros(COPIES), np.zeros(COPIES)

    def play(self) -> list[Move]:
        state, moves = self._reset(self._noise()), []
        for _ in range(STEPS):
            moves.append(move := Move(state, self._action(), self._noise(), self._noise()))
            self._check_observation(state)
            outcome = _call(self.task.step, state, move.action, move.step_noise)
            _require(len(outcome) == 4, "`step` must return (state, reward, terminated, truncated).")
            stepped, ended = outcome[0], self._check_ending(*outcome[1:])
            shapes = [np.shape(part) for part in state]
            is_alike = isinstance(stepped, tuple | list) and [np.shape(part) for part in stepped] == shapes
            _require(is_alike, f"`step` must return a state with the shapes that `reset` gives, {shapes}.")
            self._check_observation(stepped)
            state = tuple(
                np.where(ended, new.T, old.T).T for new, old in zip(self._reset(move.reset_noise), stepped, strict=True)
            )
        return moves

    def _noise(self) -> Array:
        return self.random.random((COPIES, self.task.noise_size), np.float32)

    def _action(self) -> Array:
        choices = self.random.integers(self.interface.choice_sizes, size=(COPIES, len(self.interface.choice_sizes)))
        return np.hstack([choices, self.random.uniform(-1, 1, (COPIES, self.interface.continuous_size))], dtype="f")

    def _reset(self, noise: Array) -> State:
        state = _call(self.task.reset, noise)
        fits = isinstance(state, tuple | list) and all(np.shape(part)[:1] == (COPIES,) for part in state)
        _require(fits, "`reset` must return a tuple of arrays, each with a row for every copy.")
        _require(all(part.dtype.kind == "f" for part in state), "A state holds floats alone. Use `xp.to_float`.")
        return tuple(part.astype(np.float32) for part in state)

    def _check_observation(self, state: State) -> None:
        seen, space = np.asarray(_call(self.task.observe, state)), self.task.observation_space
        shape = (COPIES, *((len(space),) if isinstance(space, spaces.Tuple) else space.shape or ()))
        _require(seen.shape == shape, f"`observe` must return the shape {shape} for {COPIES} copies, not {seen.shape}.")
        for row in seen:
            is_whole = (space.dtype is not None and space.dtype.kind == "f") or np.array_equal(row, np.floor(row))
            fits = np.isfinite(row).all() and is_whole and space.contains(self.task.as_observation(row))
            _require(
                fits, f"`observe` gave {np.array2string(row, precision=4, threshold=8)}, which is outside {space}."
            )

    def _check_ending(self, reward: Array, terminated: Array, truncated: Array) -> Array:
        task = self.task
        for name, values, kind in (
            ("reward", reward, "f"),
            ("terminated", terminated, "b"),
            ("truncated", truncated, "b"),
        ):
            fits = np.shape(values) == (COPIES,) and values.dtype.kind == kind
            _require(fits, f"`step` must return `{name}` as one {'float' if kind == 'f' else 'bool'} for each copy.")
        _require(np.isfinite(reward).all(), "`step` gave a reward that is not finite.")
        _require(not (terminated & truncated).any(), "`step` may not end an episode as both terminated and truncated.")
        _require(task.truncates or not truncated.any(), "`step` truncated an episode, so set `truncates = True`.")
        ended, self.returns, self.lengths = terminated | truncated, self.returns + reward, self.lengths + 1
        if task.max_steps:
            _require(
                (ended | (self.lengths < task.max_steps)).all(), f"An episode outlasted `max_steps`, {task.max_steps}."
            )
        if task.max_steps and task.score_range:  # without a time limit, a range may be that of sensible play
            low, high = task.score_range
            for total in self.returns[ended]:
                fits = low - TOLERANCE * (high - low) <= total <= high + TOLERANCE * (high - low)
                _require(fits, f"An episode returned {total:.4g}, which is outside `score_range`, {task.score_range}.")
        self.returns[ended] = self.lengths[ended] = 0
        return ended


def _call(method: Callable[..., Any], *arguments: Any) -> Any:
    given = deepcopy(arguments)
    try:
        result = method(NUMPY, *given)
    except Exception as error:
        raise _failure(f"`{method.__name__}` raised", error) from error
    _require(
        all(map(_same, _flat(given), _flat(arguments))), f"`{method.__name__}` may not change its arguments in place."
    )
    return result


def _advance(task: Task, xp: Namespace, move: Move) -> dict[str, Any]:
    """What each method gives, in the order of a compiled rollout, which resets every copy at every step."""
    return {
        "reset": tuple(task.reset(xp, move.reset_noise)),
        "observe": task.observe(xp, move.state),
        "step": task.step(xp, move.state, move.action, move.step_noise),
    }


def _check_purity(task: Task, moves: list[Move]) -> None:
    """The same moves must give the same results in another order, after other resets, and a copy at a time."""
    expected = [_advance(task, NUMPY, move) for move in moves]
    for move, before in reversed(list(zip(moves, expected, strict=True))):
        again = _advance(task, NUMPY, move)
        task.reset(NUMPY, move.step_noise)
        again |= {"observe": task.observe(NUMPY, move.state), "step": task.step(NUMPY, *move[:3])}
        for name in before:
            _require(
                all(map(np.array_equal, _flat(again[name]), _flat(before[name]))),
                f"`{name}` gave two results for the same arguments. Keep nothing on `self`, where it would survive a "
                "reset: it belongs in the state. Take all randomness from `noise`.",
            )
        alone = _advance(task, NUMPY, Move(tuple(part[-1:] for part in move.state), *(each[-1:] for each in move[1:])))
        for name in before:
            rows = (each[-1:] for each in _flat(before[name]))
            _require(all(map(_same, _flat(alone[name]), rows)), f"In `{name}`, one copy depends on the others.")


def _check_compiled(task: Task, moves: list[Move]) -> None:
    from archs import backend

    compiled, flips = backend.jit(lambda move: _advance(task, arrays.compiled(), move)), 0
    for move in moves:
        try:
            found = compiled(Move(tuple(map(backend.as_tensor, move.state)), *map(backend.as_tensor, move[1:])))
        except Exception as error:
            advice = "Use operators, slices and `xp` alone, with no `if` on an array and no call of NumPy."
            raise _failure(f"The task cannot be compiled. {advice} It raised", error) from error
        for name, expected in _advance(task, NUMPY, move).items():
            flips += not all(map(_same, _flat(found[name]), _flat(expected)))
            _require(flips <= ROUNDING_FLIPS, f"`{name}` gives other values when compiled than on NumPy.")
    floats = [*found["reset"], *found["step"][0], found["step"][1]]
    _require(all(np.asarray(each).dtype == np.float32 for each in floats), "States and rewards must be float32.")


def _failure(opening: str, error: Exception) -> BaseException:
    """It keeps the traceback, which leads to the user's own line."""
    cause = next(iter(str(error).strip().splitlines()), "")[:200]
    return AssertionError(f"{opening} {type(error).__name__}: {cause}").with_traceback(error.__traceback__)


def _flat(values: Any) -> Iterator[np.ndarray]:
    if isinstance(values, tuple | list):
        for each in values:
            yield from _flat(each)
    else:
        yield np.asarray(values)


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and np.allclose(a, b, rtol=TOLERANCE, atol=TOLERANCE, equal_nan=True)
