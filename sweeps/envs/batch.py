"""A user's Gymnasium `VectorEnv` as ordinary copies, which step together and whose episodes end alike in every mode."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import concatenate, create_empty_array, iterate
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics

from sweeps.envs.wrapper_chain import copied, share_a_layer, shared_object_message, wrapper_chain

_STATELESS_WRAPPERS = "gymnasium.wrappers.vector.vectorize_"


class Batch:
    """`rows` are those of the vector that are used. Any other row imitates one of them, and nobody reads it."""

    def __init__(self, vector: VectorEnv, rows: range, name: str) -> None:
        self._outermost, self._name = vector, name  # a vector's wrapper closes it when it is collected
        while isinstance(vector, RecordEpisodeStatistics | DictInfoToList):  # out here, they add nothing that we need
            vector = vector.env
        self.vector, self.rows = vector, rows
        wrappers, bare = [each for each in wrapper_chain(vector) if isinstance(each, VectorWrapper)], vector.unwrapped
        self._is_of_copies = isinstance(bare, SyncVectorEnv | AsyncVectorEnv)
        self._mode = _autoreset_mode(vector, name)
        if self._mode != AutoresetMode.NEXT_STEP and any(isinstance(w, RecordEpisodeStatistics) for w in wrappers):
            raise ValueError(
                f"{name}: the vector wrapper RecordEpisodeStatistics miscounts in the mode {self._mode.name}. "
                "Take it out, or put the ordinary one around each copy."
            )
        if isinstance(bare, SyncVectorEnv) and share_a_layer(bare.envs):
            raise ValueError(shared_object_message(name))
        # Other vectors ignore `reset_mask` without a word. Without shared memory, a reset leaves an autoreset pending.
        self._resets_rows = self._mode == AutoresetMode.DISABLED or (
            self._is_of_copies
            and getattr(bare, "shared_memory", True)
            and all(type(each).__module__.startswith(_STATELESS_WRAPPERS) for each in wrappers)
        )
        self._leaders = np.clip(np.arange(vector.num_envs), rows[0], rows[-1])
        self._has_begun = False
        self._starts: dict[int, Any] = {}  # by row, the first observation of an episode that has begun
        self._results: dict[int, tuple[Any, ...]] = {}  # by row, a step that has not been read
        self._ended = np.zeros(vector.num_envs, bool)

    def can_share(self, interrupts: bool) -> bool:
        """Whether copies can be rows of one vector. `interrupts`: some reset is not the one that it would make."""
        return self._resets_rows or (self._mode == AutoresetMode.SAME_STEP and not interrupts)

    def begin(self, seeds: Sequence[int | None], options: dict[str, Any] | None = None) -> list[Any]:
        """Resets every row, and gives the first observations."""
        observations = self._reset(dict(zip(self.rows, seeds, strict=True)), options)
        self._has_begun, self._starts = True, {}
        self._ended[:] = False
        return observations[self.rows.start : self.rows.stop]

    def step(self, actions: Sequence[Any]) -> None:
        """Each row then reads its own result."""
        batched, rewards, terminated, truncated, infos = self._step(actions)
        observations, self._ended = self._each(batched), np.logical_or(terminated, truncated)
        self._starts = {}
        outcomes = list(zip(*(np.asarray(each).tolist() for each in (rewards, terminated, truncated)), strict=True))
        for row in self.rows:
            observation, info = observations[row], _row_of(infos, row)
            if self._ended[row] and self._mode == AutoresetMode.SAME_STEP:
                if "final_obs" not in info and not terminated[row]:
                    raise ValueError(f"{self._name} resets in the same step, so a time limit needs info['final_obs'].")
                self._starts[row] = observation
                observation, info = info.get("final_obs", observation), info.get("final_info", info)
            self._results[row] = (observation, *outcomes[row], info)
        if self._mode == AutoresetMode.DISABLED and (unread := self._ended & ~self._ended[self._leaders]).any():
            self._reset({}, {"reset_mask": unread})

    def result(self, row: int, action: Any) -> tuple[Any, ...]:
        if row not in self._results:  # it has the vector to itself
            self.step([action])
        return self._results.pop(row)

    def restart(self, row: int, seed: int | None, options: dict[str, Any] | None) -> Any:
        """The first observation of this row's next episode. It touches no other row that is used."""
        if self._ended[row] and self._mode == AutoresetMode.NEXT_STEP and not self._resets_rows:
            self._starts[row] = self._each(self._step(self._actions)[0])[row]  # this step only resets
        self._ended[row], start = False, self._starts.pop(row, None)
        if start is not None and seed is None and not options:
            return start
        if self._resets_rows and self._has_begun:
            return self._reset({row: seed}, (options or {}) | {"reset_mask": self._leaders == row})[row]
        return self.begin([seed], options)[0]

    def inside(self, row: int) -> gymnasium.Env | None:
        """The row's own environment, or a likeness of it, whose wrappers can be looked at."""
        bare = self.vector.unwrapped
        if isinstance(bare, AsyncVectorEnv):
            with closing(bare.env_fns[row]()) as likeness:
                return likeness
        return bare.envs[row] if isinstance(bare, SyncVectorEnv) else None

    def close(self) -> None:
        if not self.vector.closed:
            self._outermost.close()

    def _step(self, actions: Sequence[Any]) -> tuple[Any, ...]:
        self._actions, space = actions, self.vector.single_action_space
        each = [actions[leader - self.rows.start] for leader in self._leaders.tolist()]
        return self.vector.step(concatenate(space, each, create_empty_array(space, len(each))))

    def _reset(self, seeds: dict[int, int | None], options: dict[str, Any] | None) -> list[Any]:
        """Only Gymnasium's vectors of copies take a seed for each."""
        each = [seeds.get(leader) for leader in self._leaders.tolist()]
        seed: Any = each if self._is_of_copies else next(iter(seeds.values()), None)
        return self._each(self.vector.reset(seed=seed, options=options)[0])

    def _each(self, observations: Any) -> list[Any]:
        return list(iterate(self.vector.observation_space, copied(observations)))


class Row(gymnasium.Env):
    """One copy of a batch. Where several share it, their owner begins and steps the batch for them all."""

    def __init__(self, batch: Batch, row: int) -> None:
        self.batch, self._row = batch, row
        self.observation_space = batch.vector.single_observation_space
        self.action_space = batch.vector.single_action_space
        # As attributes, where `layers_of` finds them. Rows that share a vector are not looked into.
        is_alone = len(batch.rows) == 1
        self.vector: VectorEnv | None = batch.vector if is_alone else None
        self.inside: gymnasium.Env | None = batch.inside(row) if is_alone else None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self.batch.restart(self._row, seed, options), {}

    def step(self, action: Any) -> Any:
        return self.batch.result(self._row, action)

    def close(self) -> None:
        self.batch.close()


def rows_for(vector: VectorEnv, copies: range) -> range:
    """The rows for the first of these copies. They may differ, so copies take turns at those of a fixed size."""
    first = 0 if vector.num_envs == len(copies) else copies.start % vector.num_envs
    return range(first, min(first + len(copies), vector.num_envs))


def _autoreset_mode(vector: VectorEnv, name: str) -> AutoresetMode:
    """The attribute comes first, since Gymnasium's own vectors write their mode into metadata that they share."""
    mode = getattr(vector.unwrapped, "autoreset_mode", None) or vector.metadata.get("autoreset_mode")
    try:
        return AutoresetMode(mode)
    except ValueError:
        raise ValueError(
            f"{name} returned a vector environment that does not say when it resets. "
            "Set its metadata['autoreset_mode'] to a gymnasium.vector.AutoresetMode."
        ) from None


def _row_of(infos: dict[str, Any], row: int) -> dict[str, Any]:
    """`_key` says which rows have `key`. A value that is not an array stands for all rows."""
    return {
        key: _row_of(value, row) if isinstance(value, dict) else _part_of(value, row)
        for key, value in infos.items()
        if not (str(key).startswith("_") and key[1:] in infos) and (f"_{key}" not in infos or infos[f"_{key}"][row])
    }


def _part_of(value: Any, row: int) -> Any:
    has_rows = (isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0) and len(value) > row
    return copied(value[row]) if has_rows else value
