"""Stable-Baselines3's `evaluations.npz`: a row of episodes for each evaluation."""

import zlib
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np

from analysis.errors import InputError
from analysis.importers.parsing import MOST_FILE_BYTES, check_limit, choose_return, settings_in, with_settings
from analysis.importers.runs import LoggedRun, NotALog, Options, points_of

# The names under which the same means are logged.
_ARRAYS = {"eval/mean_reward": "results", "eval/mean_ep_length": "ep_lengths", "eval/success_rate": "successes"}


def read(path: Path, options: Options) -> list[LoggedRun]:
    try:
        with ZipFile(path) as archive:
            check_limit(path, sum(member.file_size for member in archive.infolist()), MOST_FILE_BYTES)
        with np.load(path, allow_pickle=False) as arrays:
            if "timesteps" not in arrays:
                raise NotALog(f"{path} has no array named timesteps, as Stable-Baselines3's evaluations.npz has.")
            name = choose_return(path, arrays, _ARRAYS.get(options.metric or "", options.metric), ["results"])
            steps, results = (np.asarray(arrays[key], dtype=float) for key in ("timesteps", name))
    except (BadZipFile, EOFError, zlib.error, MemoryError, NotImplementedError) as error:
        raise NotALog(f"{path} is not a whole .npz file ({error}). Restore it from a copy.") from None
    except (TypeError, ValueError):
        raise NotALog(
            f"{path}: timesteps and results must be plain arrays of numbers. Pickled objects are never loaded, "
            "because that can run code. Save them again as numbers, or as a CSV."
        ) from None
    if steps.ndim != 1 or results.shape[:1] != steps.shape:
        raise InputError(f"{path}: {name} needs one row for each of the timesteps. Save the file again.")
    if not results.size:
        raise NotALog(f"{path} holds no evaluation.")
    episodes = np.where(np.isfinite(results), results, np.inf).reshape(len(steps), -1)
    points = points_of(steps, episodes.mean(axis=1), episodes=episodes.shape[1])
    titles = () if path.stem.lower() == "evaluations" else (path.stem,)
    identity = f"{path.parent.name}/{path.name}"
    run = LoggedRun(path, points, identity, "evaluations", name, evaluation=True, titles=titles)
    return [with_settings(run, settings_in(path.parent))]
