"""Checks settings against each other, and against a cell's environment, core and engine.

Each single value has been checked by now, except a core's options, for which the probe has to load the core.
"""

import re
from contextlib import suppress
from typing import Any

from archs.options import ModelOptions
from archs.references import suggest
from archs.registry import CORE_NAMES
from sweeps.engines import fused_support
from sweeps.engines.rllib import support as rllib_support
from sweeps.engines.rllib.support import STOCK_CORE
from sweeps.envs.behaviour import Behaviour, disturbance_message
from sweeps.envs.inspection import Inspection, normalizer_message
from sweeps.envs.random_play import RandomPlay
from sweeps.envs.wrapper_chain import shared_object_message
from sweeps.space.cell import Recipe
from sweeps.space.clean import fields_of
from sweeps.space.errors import Invalid, KeyPath, Problems
from sweeps.space.expand import Draft, Plan
from sweeps.space.layers import BAD_FULL_STATE, Layer, is_refused, nest
from sweeps.space.limits import MAX_BEHAVIOUR_SECONDS, MAX_PLAY_PATIENCE, MAX_PLAY_SECONDS, MAX_RUNS
from sweeps.space.preset import BATCH_KEYS, with_batch
from sweeps.space.probe import Probe
from sweeps.space.schema import ARCH_KEYS, DEFAULT_STEPS, unknown_key
from sweeps.space.values import Distribution, Refused, Setting, checked, combinations, refuse
from sweeps.spec import TrainConfig

_BATCH_KEYS = (*BATCH_KEYS, "minibatch_sequences")


def check_search(plan: Plan, problems: Problems) -> None:
    """Also gives the grid sampler, when `trials` is not set, as many trials as its largest grid has points."""
    searching = [draft for draft in plan.drafts if draft.searched()]
    if plan.search.sampler == "grid":
        _check_grid_sampler(plan, searching, problems)
    search, test = plan.search, plan.test
    if (
        searching
        and search.trials == 1
        and any(problems.touches(draft.origin(*path)) for draft in searching for path in draft.searched())
    ):
        problems.warn(("search", "trials"), "One trial tries only one of the searched values. Raise it with --set.")
    for draft in searching:
        offered = draft.value("env", "info_metrics", default=[])
        if isinstance(offered, list) and search.metric not in (known := ["score", "auc", *offered]):
            fix = f"Use {' or '.join(known)}, or add it to the `info_metrics` of {draft.env.family}."
            problems.add(("search", "metric"), f"Unknown metric '{search.metric}'. {fix}")
    budgets = [steps for draft in searching if isinstance(steps := draft.value("steps", default=DEFAULT_STEPS), int)]
    if search.prune and budgets and search.prune.grace_steps >= max(budgets):
        message = "Every run ends within `grace_steps`, so nothing can be pruned. Lower that, or remove `prune`."
        (problems.doubt if problems.touches(("search", "prune")) else problems.warn)(("search", "prune"), message)
    runs = sum(draft.runs(search, test) for draft in plan.drafts)
    if runs > MAX_RUNS:
        counts = {("search", "trials"): search.trials * search.seeds, ("search", "repeats"): search.repeats}
        counts["test", "seeds"] = test.seeds
        message = f"{runs:,} runs are more than the limit of {MAX_RUNS:,}. Use fewer searches, trials, seeds or cells."
        problems.stop(max(counts, key=counts.__getitem__), message)


def _check_grid_sampler(plan: Plan, drafts: list[Draft], problems: Problems) -> None:
    for draft in drafts:
        for path, each in draft.searched().items():
            if each.count is None:
                message = f"`sampler: grid` cannot list a `{each.kind}` range. Use `choice`, or another sampler."
                problems.add(draft.settings[path].origin, message)
    points = max((draft.grid_size for draft in drafts), default=0)
    if points and "trials" not in plan.search.model_fields_set:
        plan.search = plan.search.model_copy(update={"trials": points})
    elif points > plan.search.trials:
        problems.warn(("search", "trials"), f"{plan.search.trials} trials do not cover a grid of {points} points.")


def check_env(draft: Draft, probe: Probe, problems: Problems) -> Inspection | None:
    """What the probe learnt by building the environment, or None after a problem."""
    layer = draft.under("env")
    if is_refused(layer):
        return None
    config = _env_config(draft)
    try:
        if draft.is_ceiling and draft.env.entry["full_state"] is True and not probe.ask("is_task", env_id=config["id"]):
            problems.add((*draft.env.origin, "full_state"), BAD_FULL_STATE)
            return None
        if ":" in config["id"] and probe.ask("is_task", env_id=config["id"]):
            probe.ask("check_task", env=config)
        env = Inspection.model_validate(probe.ask("env_facts", env=config))
    except Invalid as error:
        without_ids = {path: setting for path, setting in layer.items() if path[-1] != "id"}
        problems.add(origin_of(error, without_ids) or draft.env.origin, str(error))
        return None
    copies = draft.settings.get(("train", "num_envs"))
    if env.is_shared and (copies is None or copies.samples() != (1,)):
        problems.add((*draft.env.origin, "id"), shared_object_message(draft.value("env", "id")))
    if env.normalizers:
        origin = (*draft.env.origin, "wrappers" if draft.env.entry.get("wrappers") else "id")
        problems.doubt(origin, normalizer_message(draft.env.family, env.normalizers))
    return env


def check_play(draft: Draft, plan: Plan, probe: Probe, problems: Problems) -> tuple[Behaviour, RandomPlay | None]:
    """What playing showed, as far as it worked. Without the preset, which needs it, a fault is left to the runs."""
    patience = MAX_PLAY_PATIENCE if plan.sweep.preset else MAX_PLAY_SECONDS
    seconds = patience if plan.sweep.earlier_release else MAX_PLAY_SECONDS
    env, behaviour = _env_config(draft), Behaviour()
    copies = draft.settings["train", "num_envs"].samples() if ("train", "num_envs") in draft.settings else [None]
    shares = not all(isinstance(count, int) and count <= (env.get("workers") or 1) for count in copies)
    try:
        behaviour = Behaviour.model_validate(
            probe.ask("behaviour", within=MAX_BEHAVIOUR_SECONDS, env=env, shares_a_process=shares)
        )
        if behaviour.disturbed:
            problems.doubt((*draft.env.origin, "id"), disturbance_message(draft.env.family, behaviour.disturbed))
        how = {"step_limit": plan.test.max_episode_steps, "seconds": seconds, "habits": behaviour.habits.model_dump()}
        play = probe.ask("random_play", within=2 * patience + 10, env=env, patience=patience, **how)
        return behaviour, play and RandomPlay.model_validate(play)
    except Invalid as error:
        if plan.sweep.preset:
            fix = "Mend the environment, and try it with gymnasium.utils.env_checker.check_env."
            problems.add(draft.env.origin, f"Random play on {draft.env.name} failed. {error} {fix}")
        return behaviour, None


def _env_config(draft: Draft) -> dict[str, Any]:
    return nest({path: setting.value for path, setting in draft.under("env").items()})["env"]


def check_batches(draft: Draft, sequence: int | None, problems: Problems) -> bool:
    """Whether a rollout divides into sequences and minibatches in every draw."""
    layer = {path: setting for path, setting in draft.under("train").items() if path[1] in _BATCH_KEYS}
    if is_refused(layer):
        return False
    try:
        for values in combinations(layer):
            TrainConfig.model_validate(nest(with_batch(values, sequence)).get("train", {}))
    except ValueError as error:
        _report_clash(Invalid.of(error), layer, ("train",), problems)
        return False
    return True


def check_fused(draft: Draft, problems: Problems) -> None:
    samples = {path: each.samples() for path, each in draft.settings.items() if not isinstance(each.value, Refused)}
    for path, message in fused_support.problems(samples, draft.arch.family):
        problems.add(draft.origin(*path), message)


def check_rllib(draft: Draft, recipe: Recipe, problems: Problems) -> None:
    refused: dict[str, str] = {}  # the first message about each key
    for draw in combinations({key: draft.settings[path] for key, path in recipe.paths.items()}):
        config = recipe.config(draw)
        for key, message in rllib_support.problems(config):
            refused.setdefault(key, message)
        stock = config.rllib_model
        used = stock.get("attention_memory_inference", rllib_support.ATTENTION_MEMORY)
        if stock.get("use_attention") and stock.get("attention_memory_training", used) != used:
            message = f"RLlib never reads this, and would use a memory of {used}. Set attention_memory_inference."
            problems.doubt(draft.origin("rllib_model", "attention_memory_training"), message)
    for key, message in refused.items():
        problems.add(draft.origin(*key.split(".")), message)


def check_core(draft: Draft, probe: Probe, problems: Problems) -> dict[str, Any] | None:
    """The core's defaults, or None after a problem. Leaves the draft's options in their clean form."""
    core, options = draft.value("core"), draft.under("core_options")
    if isinstance(core, Refused):
        return None
    if core == STOCK_CORE:
        refused = options | draft.under("params")
        for path, setting in refused.items():
            problems.add(setting.origin, f"`core: rllib` takes no `{path[-1]}`. Set its model under `rllib_model`.")
        return None if refused else {}
    try:
        facts = _core_facts(core, probe)
    except Invalid as error:
        problems.add(draft.origin("core"), str(error))
        return None
    options = {path: _clean_option(core, str(path[-1]), each, probe, problems) for path, each in options.items()}
    draft.settings |= options
    has_params = draft.value("params") is not None
    if has_params and ("size" not in facts["keys"] or ("core_options", "size") in options):
        reason = "give only one of the two" if "size" in facts["keys"] else f"it cannot work: {core} has none"
        problems.add(draft.origin("params"), f"`params` picks the `size`, so {reason}.")
        return None
    if is_refused(options):
        return None
    try:
        reaches_of(draft, probe, options)
    except Invalid as error:
        _report_clash(error, options, draft.arch.origin, problems)
        return None
    return facts["defaults"]


def reaches_of(draft: Draft, probe: Probe, options: Layer) -> list[int | None]:
    """How far back the core sees with each combination of these options. Raises Invalid if one does not fit."""
    draws = [nest(values).get("core_options", {}) for values in combinations(options)]
    any_size = draft.matches_lstm or draft.value("params") is not None
    return probe.ask("reaches", core=draft.value("core"), draws=draws, any_size=any_size)


def defaults_of_core(draft: Draft, probe: Probe) -> dict[str, Any]:
    """Empty if the core has a problem, which `check_core` reports."""
    with suppress(Invalid):
        if isinstance(core := draft.value("core"), str) and core != STOCK_CORE:
            return _core_facts(core, probe)["defaults"]
    return {}


def _core_facts(core: str, probe: Probe) -> dict[str, Any]:
    if core not in CORE_NAMES and ":" not in core:
        known = [*CORE_NAMES, STOCK_CORE]
        nearest = suggest(core, known) or f" Set `core` to one of {', '.join(known)}, or to file.py:Class."
        raise Invalid(f"Unknown core '{core}'.{nearest}")
    return probe.ask("core_facts", core=core)


def _clean_option(core: str, key: str, setting: Setting, probe: Probe, problems: Problems) -> Setting:
    keys = _core_facts(core, probe)["keys"]
    if key in keys:
        return checked(setting, lambda value: probe.ask("clean_option", core=core, key=key, value=value), problems)
    if owners := [name for name in CORE_NAMES if key in _core_facts(name, probe)["keys"]]:
        message = f"An option of {', '.join(owners)}, not of {core}, which takes: {', '.join(keys) or 'no options'}."
    else:
        message = unknown_key(key, [*keys, *ARCH_KEYS, *fields_of(ModelOptions)])
    return refuse(setting.origin, message, problems)


def origin_of(error: Invalid, layer: Layer) -> KeyPath | None:
    """Where the space sets the key at fault, among those of one block such as `train`.

    pydantic gives no `loc` for a rule between several keys, and an environment's own exception has none either.
    Such an error is placed at the key that its message names first.
    """
    for path, setting in layer.items():
        if path[1:] == error.loc[: len(path) - 1]:
            return setting.origin
    mentions = {path: re.search(rf"(?<!\w){re.escape(str(path[-1]))}(?!\w)", str(error)) for path in layer}
    positions = {path: mention.start() for path, mention in mentions.items() if mention}
    return layer[min(positions, key=positions.__getitem__)].origin if positions else None


def _report_clash(error: Invalid, layer: Layer, otherwise: KeyPath, problems: Problems) -> None:
    is_searched = any(isinstance(setting.value, Distribution) for setting in layer.values())
    note = " Every combination that the search can draw has to fit." if is_searched else ""
    problems.add(origin_of(error, layer) or otherwise, f"{error}{note}")
