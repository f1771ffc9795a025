"""Has the probe build and play each environment, and says what is wrong with it before any training."""

import math
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from analysis.text import number
from sweeps.envs.behaviour import Behaviour, disturbance_message
from sweeps.envs.inspection import Inspection, normalizer_message
from sweeps.envs.random_play import LONGEST_EPISODE, RandomPlay
from sweeps.envs.wrapper_chain import shared_object_message
from sweeps.space.layers import BAD_FULL_STATE, is_refused, nest, origin_of
from sweeps.space.limits import MAX_BEHAVIOUR_SECONDS, MAX_PLAY_PATIENCE, MAX_PLAY_SECONDS
from sweeps.space.probe import Probe
from sweeps.space.problems import Invalid, Problems
from sweeps.space.schema import TestConfig
from sweeps.space.space import Cell, Space
from sweeps.spec import EnvConfig, TrainConfig

OBSERVATION_SIZES = (0.01, 10.0)  # beyond these, a size is far from 1
RETURN_SIZES = (0.01, 50.0)
_DEFAULT = TrainConfig()


def check_env(cell: Cell, probe: Probe, problems: Problems) -> Inspection | None:
    """What the probe learnt by building the environment, or None after a problem."""
    layer = cell.under("env")
    if is_refused(layer):
        return None
    config, entry, origin = _env_config(cell), cell.environment.entry, cell.environment.origin
    try:
        if cell.is_ceiling and entry["full_state"] is True and not probe.ask("is_task", env_id=config["id"]):
            problems.add((*origin, "full_state"), BAD_FULL_STATE)
            return None
        if ":" in config["id"] and probe.ask("is_task", env_id=config["id"]):
            probe.ask("check_task", env=config)
        env = Inspection.model_validate(probe.ask("env_facts", env=config))
    except Invalid as error:
        without_ids = {path: setting for path, setting in layer.items() if path[-1] != "id"}
        problems.add(origin_of(error, without_ids) or origin, str(error))
        return None
    copies = cell.settings.get(("train", "num_envs"))
    if env.is_shared and (copies is None or copies.samples() != (1,)):
        problems.add((*origin, "id"), shared_object_message(cell.value("env", "id")))
    if env.is_unbatched:
        message = (
            f"Each copy of {cell.environment.family} gets a vector of its own, which is right but slower. Copies share "
            "one if its autoreset_mode is SAME_STEP or DISABLED, and it has no `wrappers` or `reset_options` here."
        )
        problems.warn((*origin, "id"), message)
    if env.normalizers:
        key = "wrappers" if entry.get("wrappers") else "id"
        problems.doubt((*origin, key), normalizer_message(cell.environment.family, env.normalizers))
    return env


def check_play(cell: Cell, space: Space, probe: Probe, problems: Problems) -> tuple[Behaviour, RandomPlay | None]:
    """What playing showed, as far as it worked. Without the preset, which needs it, a fault is left to the runs."""
    patience = MAX_PLAY_PATIENCE if space.preset else MAX_PLAY_SECONDS
    seconds = patience if space.earlier_release else MAX_PLAY_SECONDS
    env, behaviour = _env_config(cell), Behaviour()
    copies = cell.settings["train", "num_envs"].samples() if ("train", "num_envs") in cell.settings else [None]
    shares = not all(isinstance(count, int) and count <= (env.get("workers") or 1) for count in copies)
    try:
        behaviour = Behaviour.model_validate(
            probe.ask("behaviour", within=MAX_BEHAVIOUR_SECONDS, env=env, shares_a_process=shares)
        )
        if behaviour.disturbed:
            message = disturbance_message(cell.environment.family, behaviour.disturbed)
            problems.doubt((*cell.environment.origin, "id"), message)
        how = {"step_limit": space.test.max_episode_steps, "seconds": seconds, "habits": behaviour.habits.model_dump()}
        play = probe.ask("random_play", within=2 * patience + 10, env=env, patience=patience, **how)
        return behaviour, play and RandomPlay.model_validate(play)
    except Invalid as error:
        if space.preset:
            fix = "Mend the environment, and try it with gymnasium.utils.env_checker.check_env."
            problems.add(cell.environment.origin, f"Random play on {cell.env} failed. {error} {fix}")
        return behaviour, None
    finally:
        if cell.inspection.needs_jax:  # no sooner, since the new process must compile the environment again
            probe.switch_to("jax")


def behaviours_of(envs: Iterable[EnvConfig], folder: Path) -> list[Behaviour]:
    """Outside a space: each is played in a new process, as before training. One that fails shows nothing."""

    def behaviour_of(env: EnvConfig) -> Behaviour:
        try:
            return Behaviour(**probe.ask("behaviour", env=env.model_dump(mode="json"), shares_a_process=False))
        except ValueError:
            return Behaviour()

    with closing(Probe(folder)) as probe:
        return [behaviour_of(env) for env in envs]


def _env_config(cell: Cell) -> dict[str, Any]:
    return nest({path: setting.value for path, setting in cell.under("env").items()})["env"]


def never_ends(play: RandomPlay, test: TestConfig) -> bool:
    """With a low `max_episode_steps`, the space has chosen where evaluation ends an episode."""
    return not play.ever_ends and test.max_episode_steps > LONGEST_EPISODE


def endless_message(name: str) -> str:
    return (
        f"No episode of {name} ended in {LONGEST_EPISODE:,} random steps, so it has no return to score. End its "
        "episodes, or give it `wrappers: [{id: TimeLimit, args: {max_episode_steps: 500}}]`."
    )


def warn_of_environment(cell: Cell, play: RandomPlay, test: TestConfig, problems: Problems) -> None:
    name, origin = cell.env, cell.environment.origin
    if never_ends(play, test):
        problems.warn(origin, endless_message(name))
    elif not play.largest_reward:
        message = (
            f"{name} paid nothing in {play.episodes:,} random episodes, so training may never find a reward. "
            "Check what `step` returns. If rewards are just rare, start with an easier level or a shaped reward."
        )
        problems.warn(origin, message)
    if play.out_of_bounds and not cell.value("env", "id").startswith("gymnax:"):  # its own are not the user's to mend
        message = f"{name} breaks its own space: {play.out_of_bounds}. Mend the observation, or widen the Box."
        problems.warn(origin, message)
    if cell.engine and cell.engine.normalizes and (unscaled := _unscaled(cell, play)):
        keys = " and ".join(f"`train.{key}: true`" for key in unscaled)
        message = (
            f"On {name}, {' and '.join(unscaled.values())}, which is far from unit scale, and nothing normalises them. "
            f"A verdict may then say more about these settings than about memory. Set {keys}."
        )
        problems.warn(origin, message)


def _unscaled(cell: Cell, play: RandomPlay) -> dict[str, str]:
    """What is too large or too small, by the key that would normalise it. A key that the space sets is its choice."""

    def fixed(key: str) -> float:
        value = cell.value("train", key)
        return value if isinstance(value, int | float) else getattr(_DEFAULT, key)

    found = {}
    if play.observation_size and not OBSERVATION_SIZES[0] <= play.observation_size <= OBSERVATION_SIZES[1]:
        found["normalize_obs"] = f"observations are about {number(play.observation_size)}"
    # The critic predicts discounted returns, which span no more of an episode than the horizon does.
    share = 1 / max((1 - fixed("gamma")) * play.episode_length, 1)
    size = max(math.hypot(play.mean_return, play.return_deviation) * share, play.largest_reward) * fixed("reward_scale")
    if size and not RETURN_SIZES[0] <= size <= RETURN_SIZES[1]:
        found["normalize_reward"] = f"discounted returns are about {number(size)}"
    return {key: words for key, words in found.items() if cell.value("train", key, default=False) is False}
