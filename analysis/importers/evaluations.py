"""Stable-Baselines3's `evaluations.npz`: a row of episodes for each evaluation."""

import zlib
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from analysis.errors import InputError
from analysis.importers.curves import points_of
from analysis.importers.logs import LoggedRun, NotALog, Warn, no_metric

# The names under which the same means are logged.
_ARRAYS = {"eval/mean_reward": "results", "eval/mean_ep_length": "ep_lengths", "eval/success_rate": "successes"}


def read(path: Path, metric: str | None, warn: Warn) -> list[LoggedRun]:
    name = _ARRAYS.get(metric, metric) if metric else "results"
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            if "timesteps" not in arrays:
                raise NotALog(f"{path} has no array named timesteps, as Stable-Baselines3's evaluations.npz has.")
            if name not in arrays:
                raise no_metric(path, metric, arrays)
            steps, results = (np.asarray(arrays[key], dtype=float) for key in ("timesteps", name))
    except (BadZipFile, EOFError, zlib.error) as error:
        raise NotALog(f"{path} is not a whole .npz file ({error}). Restore it from a copy.") from None
    except (TypeError, ValueError):
        raise NotALog(
            f"{path}: timesteps and {name} must be plain arrays of numbers. Pickled objects are never loaded, "
            "because that can run code. Save them again as numbers, or as a CSV."
        ) from None
    if steps.ndim != 1 or results.shape[:1] != steps.shape:
        raise InputError(f"{path}: {name} needs one row for each of the timesteps. Save the file again.")
    if not results.size:
        raise NotALog(f"{path} holds no evaluation.")
    episodes = results.reshape(len(steps), -1)
    points = points_of(steps=steps, return_mean=episodes.mean(axis=1), episodes=episodes.shape[1])
    titles = () if path.stem.lower() == "evaluations" else (path.stem,)
    return [LoggedRun(path, points, f"{path.parent.name}/{path.name}", metric=name, evaluation=True, titles=titles)]
