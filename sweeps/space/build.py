"""Builds a cell: checks its environment, puts the preset beneath its settings, checks its core, and describes it."""

from contextlib import suppress
from typing import Any

from analysis.cells import CellInfo, RandomScore
from archs.options import ModelOptions
from sweeps.engines import memory
from sweeps.envs.tasks import can_compile
from sweeps.space import checks, cores, earlier_preset, environments, preset
from sweeps.space.effects import idle_keys
from sweeps.space.layers import Layer, is_refused, origin_of
from sweeps.space.probe import Probe
from sweeps.space.problems import Invalid, KeyPath, Problems, dotted
from sweeps.space.schema import defaults_of
from sweeps.space.space import Cell, Draw, Space
from sweeps.space.values import Refused, combinations
from sweeps.spec import SCALAR_KEYS, EvaluationConfig, TrainConfig

_BLOCKS: dict[str, Any] = {"train": TrainConfig, "model": ModelOptions, "evaluation": EvaluationConfig}
_DEFAULTS: dict[KeyPath, Any] = {
    (block, key): value for block, model in _BLOCKS.items() for key, value in defaults_of(model).items()
}
_SIZE = ("core_options", "size")
_UNSCALED_TABLE = "read its array as an image, which normalize_obs did not reach"


def build_cell(cell: Cell, space: Space, probe: Probe, problems: Problems, stored: CellInfo | None) -> None:
    """Each check that can still be made after a problem is made, so that all are reported at once."""
    if inspection := environments.check_env(cell, probe, problems):
        cell.inspection = inspection
        cell.behaviour, cell.random_play = environments.check_play(cell, space, probe, problems)
        if space.preset:
            _apply_preset(cell, space, probe, problems, stored)
    core_defaults = cores.check_core(cell, probe, problems)
    if cell.random_play and not cell.is_ceiling:
        environments.warn_of_environment(cell, cell.random_play, space.test, problems)
    batches_fit = (inspection is None and space.preset) or checks.check_batches(cell, problems)
    checks.check_engine_keys(cell, problems)
    if inspection is None or core_defaults is None or not batches_fit or is_refused(cell.settings):
        return
    cell.core_defaults = core_defaults
    try:
        _fit_network(cell, space, probe, problems)
        _describe(cell, space, probe, problems)
    except ValueError as error:  # some draw's network cannot be built for this environment
        origin = origin_of(Invalid.of(error), cell.under("model")) or cell.architecture.origin
        problems.add(origin, f"On {cell.environment.family}: {error}")


def _apply_preset(cell: Cell, space: Space, probe: Probe, problems: Problems, stored: CellInfo | None) -> None:
    """A stored cell keeps what the preset chose when it was first run, unless `--set` has just changed it."""
    own = cell.settings
    if preset.fits_batch(own):
        cell.sequence = preset.sequence_length(cell.inspection, cell.random_play)
    if stored and stored.preset and not any(problems.touches(setting.origin) for setting in own.values()):
        chosen = preset.as_layer({tuple(key.split(".")): value for key, value in stored.preset.items()})
    else:
        chosen = _preset_layer(cell, space, probe)
    cell.settings, cell.chosen = chosen | own, chosen.keys() - own.keys()
    cell.matches_lstm = not space.earlier_release and not (cell.under("params") or cell.under(*_SIZE))


def _preset_layer(cell: Cell, space: Space, probe: Probe) -> Layer:
    core, core_defaults, play = cell.value("core"), cores.defaults_of_core(cell, probe), cell.random_play
    if space.earlier_release and play:
        return preset.as_layer(earlier_preset.fitted(cell.settings, play.episode_length, core_defaults))
    layer = preset.beneath(cell.settings, preset.fitted(core, core_defaults, cell.inspection, play))
    for path in [path for path in layer if path[0] == "core_options"]:
        try:
            probe.ask("clean_option", core=core, key=path[1], value=layer[path].value)
        except Invalid:  # a user's core may allow no such window. It keeps its own, and the report says so
            del layer[path]
    if space.bounds_episodes:
        layer |= preset.as_layer(preset.episode_bound(cell.inspection, play))
    return layer | _saved_policy_layer(cell, probe)


def _saved_policy_layer(cell: Cell, probe: Probe) -> Layer:
    """The preset's keys that shape a network, as the policy under `init_from` has them."""
    with suppress(Invalid):  # which the check of that policy reports
        if isinstance(folder := cell.value("init_from"), str):
            saved = probe.ask("saved_network", folder=folder)
            values: dict[KeyPath, Any] = {("train", "normalize_obs"): saved["normalize_obs"]}
            values |= {("model", key): saved["model"][key] for key in ("prev_actions", "image_max", "fcnet_activation")}
            shaping = {"memory_length", "theta", "size"} - ({"size"} if cell.value("params") else set())
            if saved["core"].rpartition(":")[2] == cell.value("core").rpartition(":")[2]:
                values |= {("core_options", key): each for key, each in saved["core_options"].items() if key in shaping}
            return preset.beneath(cell.settings, values)
    return {}


def _fit_network(cell: Cell, space: Space, probe: Probe, problems: Problems) -> None:
    """Settles what the search may draw, where it starts, and the core's size in each draw."""
    if cell.inspection.dependency and not cell.stock_core and not space.earlier_release:
        cores.leave_out_blind_draws(cell, cell.inspection.dependency, probe)
    guesses = _defaults(cell) | (preset.first_guess(cell.core_defaults) if space.preset else {})
    searched, defaults = cell.searched, {key: guesses.get(path, Refused()) for key, path in cell.paths.items()}
    cell.typical_draw = {key: each.typical(defaults[key]) for key, each in searched.items()}
    cell.default_draw = {key: cell.typical_draw[key] for key in searched if defaults[key] in searched[key]}
    checks.check_engine_runs(cell, problems)
    if cell.value("params") or (cell.matches_lstm and "size" in cell.core_defaults):
        cores.match_sizes(cell, probe, problems)
    if cell.value("init_from") and not cell.stock_core:
        cores.check_saved_policy(cell, probe, problems)


def _describe(cell: Cell, space: Space, probe: Probe, problems: Problems) -> None:
    env, reach = cell.inspection, cores.reach_of(cell, probe)
    cell.idle = idle_keys(cell, reach)
    sequence = max(cell.config(draw).train.max_seq_len for draw in _batch_draws(cell))
    _warn_if_out_of_reach(cell, reach, sequence, problems)
    config = cell.config(cell.typical_draw)
    if config.steps < config.train.batch_steps:
        message = f"{config.steps} steps are less than one rollout, so runs will take {config.train.batch_steps:,}."
        problems.warn(cell.origin("steps"), message)
    has_table = bool(config.network(env.interface).standardized_tables)
    cell.corrections = (env.corrections, cell.behaviour.corrections + (_UNSCALED_TABLE,) * has_table)
    cell.info = _info(cell, space, reach, sequence)
    cell.params = None if cell.stock_core else cores.network_sizes(cell, cell.typical_draw, probe)["params"]
    cell.footprint = _footprint(cell, probe, problems)
    cell.is_compiled = env.is_task and can_compile(config.env)


def _warn_if_out_of_reach(cell: Cell, reach: int | None, sequence: int, problems: Problems) -> None:
    dependency = cell.inspection.dependency
    if dependency is None or reach == 0 or cell.stock_core:
        return
    needs = f"{cell.env} needs a memory of {dependency} steps, but {cell.arch}"
    if reach is not None and reach < dependency:
        message = f"{needs} can reach back only {reach}. Raise memory_length, unless that is the point."
        problems.warn(cell.architecture.origin, message)
    elif reach is None and sequence <= dependency:
        message = f"{needs} can backpropagate through only {sequence - 1} (max_seq_len {sequence})."
        problems.warn(cell.architecture.origin, message)


def _info(cell: Cell, space: Space, reach: int | None, sequence: int) -> CellInfo:
    arch, env, inspection, play = cell.architecture, cell.environment, cell.inspection, cell.random_play
    # Both grids become columns of one table, so a key that both use, such as `size`, gets a prefix.
    arch_keys = {key for each in space.archs for key in each.grid}
    env_grid = {f"env.{key}" if key in arch_keys else key: value for key, value in env.grid.items()}
    column_of = dict(zip(env.gridded, env_grid, strict=True))
    history = cell.under("model", "prev_actions") | cell.under("model", "prev_rewards")
    sees_history = any(any(setting.samples()) for setting in history.values())
    return CellInfo(
        arch_family=arch.family,
        env_family=env.family,
        arch_label=arch.label,
        env_label=env.label,
        core=cell.value("core"),
        memoryless=reach == 0 and not sees_history and not cell.is_ceiling,
        is_ceiling=cell.is_ceiling,
        random=play and RandomScore(mean=play.mean_return, deviation=play.return_deviation, episodes=play.episodes),
        arch_grid=arch.grid,
        env_grid=env_grid,
        searched={key: {each.kind: list(each.values)} for key, each in cell.searched.items()},
        score_range=env.score_range or inspection.score_range,
        delay_key=column_of.get(env.horizon or ("env", "args", inspection.delay_key or "")),
        rung=env.rung,
        trained_args=inspection.trained_args,
        memory_kind=inspection.memory_kind,
        dependency=inspection.dependency,
        window=reach,
        sequence=None if cell.stock_core else sequence,
        preset=_chosen(cell),
        steps=cell.steps,
        repeats=space.search.repeats,
        trials=space.trials_of(cell),
        finalists=space.finalists_of(cell),
        test_seeds=space.test.seeds,
        seed=space.seed,
    )


def _chosen(cell: Cell) -> dict[str, Any]:
    """What the preset gives every draw alike."""
    chosen = {path: cell.settings[path].value for path in cell.chosen}
    batches = [cell.values(draw) for draw in _batch_draws(cell)]
    for path in (("train", key) for key in preset.BATCH_KEYS):
        if path not in cell.settings and len(values := {each.get(path) for each in batches}) == 1:
            chosen[path] = values.pop()
    if cell.matches_lstm and len(sizes := set(cell.sizes.values())) == 1:
        chosen[_SIZE] = sizes.pop()
    return {dotted(path): value for path, value in sorted(chosen.items()) if value is not None}


def _footprint(cell: Cell, probe: Probe, problems: Problems) -> memory.Footprint:
    """The largest draw is found by giving each searched key in turn the value that needs the most memory."""

    def parts(draw: Draw, plain: bool = False) -> dict[str, int]:
        config, sizes = cell.config(draw), cores.network_sizes(cell, draw, probe)
        return memory.estimate(config, cell.inspection.interface, sizes, cell.inspection.bytes_each, plain)

    draw, searched = cell.typical_draw, cell.searched
    for key, path in cell.paths.items():
        if path[-1] not in SCALAR_KEYS and (searched[key].count or path[0] == "model"):
            options = [draw | {key: value} for value in searched[key].values]
            draw = max(options, key=lambda option: sum(parts(option).values()))
    path = memory.key_to_lower(parts(draw), cell.values(draw), _defaults(cell))
    setting = cell.settings.get(path)
    origin = setting.origin if setting else ("test", "episodes") if path[0] == "evaluation" else path
    sizes = sum(parts(draw).values()), sum(parts(draw, plain=True).values())
    return memory.Footprint(draw, *sizes, problems.located(origin, f"Lower `{path[-1]}`."))


def _batch_draws(cell: Cell) -> list[Draw]:
    """The typical draw, with each combination of the searched keys that shape a batch."""
    keys = (*preset.BATCH_KEYS, "minibatch_sequences", "num_env_runners")
    shaping = {key: cell.settings[path] for key, path in cell.paths.items() if path[-1] in keys}
    return [cell.typical_draw | values for values in combinations(shaping)]


def _defaults(cell: Cell) -> dict[KeyPath, Any]:
    return _DEFAULTS | {("core_options", key): value for key, value in cell.core_defaults.items()}
