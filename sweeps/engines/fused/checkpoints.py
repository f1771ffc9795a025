"""A run's state as bytes: a NumPy archive of what it has learned and where it stands, in order, and named counters."""

import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from keras import tree

from sweeps.engines.fused.episodes import EpisodeTally
from sweeps.engines.fused.iteration import RunState


class SavedRun(NamedTuple):
    state: RunState
    seconds: float
    recent: list[float]  # the latest returns


def save(run: SavedRun) -> bytes:
    (iteration, learned, position, tally), file = run.state, io.BytesIO()
    counters = {"iteration": iteration, "seconds": run.seconds, "recent": run.recent, "discounted": tally.discounted}
    unfinished = {"open_returns": tally.returns, "open_lengths": tally.lengths}
    np.savez(file, *tree.flatten((learned, position)), **counters, **unfinished)
    return file.getvalue()


def iteration_of(checkpoint: bytes) -> int:
    return int(np.load(io.BytesIO(checkpoint), allow_pickle=False)["iteration"])


def load(checkpoint: bytes, like: RunState) -> SavedRun:
    """`like` is the same run at its start."""
    saved = dict(np.load(io.BytesIO(checkpoint), allow_pickle=False))
    arrays, nest = [array for name, array in saved.items() if name.startswith("arr_")], (like.learned, like.position)
    shapes = [part.shape for part in tree.flatten(nest)]
    if [array.shape for array in arrays] != shapes:
        arrays = list(_from_first_release(arrays, shapes))
    learned, position = tree.pack_sequence_as(nest, arrays)
    returns, recent = saved["open_returns"], saved["recent"].tolist()
    lengths = saved.get("open_lengths", np.nan * returns)  # the first release saved none
    padded, discounted = [*like.tally.recent[len(recent) :], *recent], saved.get("discounted", like.tally.discounted)
    tally = EpisodeTally(*(np.array(part, np.float32) for part in (returns, lengths, padded, discounted)))
    return SavedRun(RunState(np.int32(saved["iteration"]), learned, position, tally), float(saved["seconds"]), recent)


def _from_first_release(arrays: list[np.ndarray], shapes: list[tuple[int, ...]]) -> Iterator[np.ndarray]:
    """There each transformer layer kept one step more than it read, and after that perhaps its keys and values."""
    remaining = iter(arrays)
    for shape in shapes:
        array = next(array for array in remaining if array.ndim == len(shape))
        yield array if array.shape == shape else array[:, 1:].reshape(shape)
