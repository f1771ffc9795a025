"""Completes what was asked for with what playing the environments shows: the shapes to screen, and the episodes."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Any

from analysis import text
from analysis.errors import InputError
from archs.filters import derive_filters
from sweeps import terminal
from sweeps.comparing.request import FLOOR
from sweeps.space import Cell, Probe, Space, load_space, preset
from sweeps.space.cores import defaults_of_core
from sweeps.space.document import Document, put
from sweeps.space.environments import endless_message, never_ends
from sweeps.space.expand import expand
from sweeps.space.load import read_document
from sweeps.space.problems import Invalid, KeyPath

SHORTEST_WINDOW, SHORTEST_SEQUENCE = 4, 8
FEWEST_EPISODES = 10
EVALUATION_SHARE = 0.003  # of the minutes, that one evaluation may spend in its environment


def planned_space(draft: Document, overrides: Sequence[str], probe: Probe) -> Space:
    """Whatever `overrides` set is kept, and is not screened."""
    document = read_document(draft, overrides, called="compare")[0]
    asked, planned = expand(document), copy.deepcopy(draft)
    if not asked.preset:
        raise InputError("compare needs `preset: auto`. Leave `preset` as it is.")
    of_envs = [each for each in overrides if each.lstrip().startswith(("envs", "test", "seed", "steps", "files"))]
    floors = load_space(draft | {"archs": {FLOOR: {"core": FLOOR}}}, of_envs, called="compare", probe=probe)
    played = {cell.env: _playable(cell, floors) for cell in floors.cells if not cell.is_ceiling}
    for cell in asked.cells if asked.screen else ():
        if cell.env in played and cell.architecture.family in draft["archs"] and cell.value("core") != FLOOR:
            entry = planned["archs"].get(cell.architecture.family, {})
            where = ("envs", cell.env) if len(played) > 1 else ()
            if where:
                entry.setdefault("envs", {env: {} for env in played})
            for path, values in _ladders(cell, played[cell.env], probe):
                put(entry, (*where, *path), {"choice": values})
    if asked.minutes and (episodes := _episodes(list(played.values()), asked)) < asked.test.episodes:
        put(planned, ("test", "episodes"), episodes)
    return load_space(planned, overrides, called="compare", probe=probe)


def print_random_play(space: Space) -> None:
    for env, play in {cell.env: cell.random_play for cell in space.cells if not cell.info.is_ceiling}.items():
        assert play is not None
        size = f", and observations are about {text.number(play.observation_size)}" if play.observation_size else ""
        terminal.say(
            f"{env}: at random, an episode lasts {text.number(play.episode_length)} steps and returns "
            f"{text.number(play.mean_return)} (deviation {text.number(play.return_deviation)}){size}."
        )


def _playable(cell: Cell, space: Space) -> Cell:
    if cell.random_play is None:
        raise InputError(f"No random episode of {cell.env} ended in time, so no plan can be made. End them sooner.")
    if never_ends(cell.random_play, space.test):
        limit = f"envs.{cell.info.env_family}.wrappers=[{{id: TimeLimit, args: {{max_episode_steps: 500}}}}]"
        raise InputError(f"{endless_message(cell.env)} Here, add: {terminal.command('--set', limit)}")
    return cell


def _ladders(cell: Cell, played: Cell, probe: Probe) -> Iterator[tuple[KeyPath, list[Any]]]:
    """Doublings around what the preset would choose, of each size that the cell leaves open and its core allows."""
    defaults, env, play = defaults_of_core(cell, probe), played.inspection, played.random_play
    options = {str(path[1]): list(each.samples()) for path, each in cell.under("core_options").items()}
    size, heads, window = (defaults.get(key) for key in ("size", "num_heads", "memory_length"))
    span = preset.power_of_two_above(preset.memory_span(env, play))
    wanted = {
        "size": size and not cell.under("params") and _halvings(size if window else 2 * size, size // 4),
        "memory_length": window and _halvings(span, SHORTEST_WINDOW),
        "num_heads": heads and _halvings(min(2 * heads, max(heads, 8)), heads // 4),
    }
    for key, values in wanted.items() if not cell.under("init_from") else ():
        if values and key not in options and _allows(cell, options | {key: values}, probe):
            options[key] = values
            yield (key,), values
    if defaults and not any(cell.under("train", key) for key in preset.BATCH_KEYS) and not cell.under("engine"):
        sequence = preset.sequence_length(env, play)
        yield ("train", "max_seq_len"), _halvings(sequence, max(sequence // 4, SHORTEST_SEQUENCE))
    images = env.interface.image_fields
    if defaults and len(images) == 1 and not any(cell.under("model", key) for key in ("conv_filters", "encoder")):
        usual = derive_filters(*images[0].shape[images[0].height_axis :][:2])
        yield ("conv_filters",), [[[width * n // 2, *rest] for width, *rest in usual] for n in (1, 2, 4)]


def _halvings(largest: int, least: int) -> list[int]:
    """The smallest first."""
    return sorted({largest, *(largest >> n for n in range(largest.bit_length()) if largest >> n >= least)})


def _allows(cell: Cell, options: dict[str, list[Any]], probe: Probe) -> bool:
    with suppress(Invalid):
        draws = [dict(zip(options, values, strict=True)) for values in product(*options.values())]
        return bool(probe.ask("reaches", core=cell.value("core"), draws=draws, any_size="size" not in options))
    return False


def _episodes(played: Sequence[Cell], space: Space) -> int:
    """Fewer than usual, where the environment is so slow that evaluating would take the time to train."""
    seconds = max(play.episode_length * play.step_seconds for cell in played if (play := cell.random_play))
    return max(round(int(EVALUATION_SHARE * 60 * (space.minutes or 0) / max(seconds, 1e-9)), -1), FEWEST_EPISODES)
