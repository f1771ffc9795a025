"""Refuses a key that is searched, gridded or given with --set, but changes no run."""

from collections import defaultdict

from sweeps.space.problems import KeyPath, Problems, dotted
from sweeps.space.space import Cell, Draw, Space
from sweeps.space.values import Distribution, Grid, SpaceSetting, label
from sweeps.spec import Schedule

_WINDOW = ("evaluation", "memory_length")


def idle_keys(cell: Cell, reach: int | None) -> dict[KeyPath, str]:
    """The keys that no run of the cell reads, each with the reason.

    They are idle in the typical draw, and stay so whichever searched value is changed.
    """
    changes = [{key: value} for key, each in cell.searched.items() for value in each.values]
    typical, *others = (_idle_in(cell, cell.typical_draw | change, reach) for change in [{}, *changes])
    return {path: reason for path, reason in typical.items() if all(path in other for other in others)}


def _idle_in(cell: Cell, draw: Draw, reach: int | None) -> dict[KeyPath, str]:
    config, interface, stock = cell.config(draw), cell.inspection.interface, cell.stock_core
    train, model, core = config.train, config.model, cell.core_defaults | config.core_options
    has_history = bool(model.prev_actions or model.prev_rewards)
    has_images = bool(interface.image_fields)
    has_numbers = has_images or any(field.kind == "continuous" for field in interface.vector_fields)
    layers = model.fcnet_hiddens + model.post_fcnet_hiddens + model.head_hiddens
    rules = [
        ("train.kl_target", not train.kl_coeff, "`kl_coeff` is 0"),
        ("train.num_minibatches", train.minibatch_sequences, "`minibatch_sequences` takes its place"),
        ("train.lr_decay", isinstance(train.lr, Schedule), "`lr` has a schedule of its own"),
        ("train.lambda", train.gamma == 0, "`gamma` is 0"),
        ("train.vf_clip_param train.vf_change_clip", train.vf_loss_coeff == 0, "`vf_loss_coeff` is 0"),
        ("train.reward_scale", train.normalize_reward, "`normalize_reward` divides it out again"),
        ("train.normalize_obs", not has_numbers, "the observation has no continuous values"),
        ("model.conv_filters model.conv_activation model.image_max", not has_images, "the observation has no image"),
        ("model.fcnet_activation", not stock and not layers, "there are no dense layers"),
        ("model.fcnet_last_activation", not model.fcnet_hiddens, "`fcnet_hiddens` is empty"),
        ("model.carry_state model.reset_state", reach == 0 and not has_history, "the network has no memory"),
        ("model.reset_history", not has_history, "`prev_actions` and `prev_rewards` are 0"),
        ("core_options.gate_bias", config.core == "gtrxl" and core["gate"] == "input", "that gate has no bias"),
        (dotted(_WINDOW), "memory_length" not in core, "no core has an attention window"),
    ]
    idle = {tuple(key.split(".")): reason for keys, is_idle, reason in rules if is_idle for key in keys.split()}
    return idle | (stock.idle_keys(config) if stock else {})


def check_effects(space: Space, problems: Problems) -> None:
    """Call it once the cells are built."""
    cells = [cell for cell in space.cells if not cell.is_ceiling]
    for origin, reasons in _reasons_by_origin(space, cells, problems).items():
        if None not in reasons:
            problems.doubt(origin, f"Has no effect in any cell, because {reasons[0]}. Remove it, or change that.")
    for cell in cells:
        for path, setting in (cell.architecture.gridded | cell.environment.gridded).items():
            if (winner := cell.settings[path].origin) != setting.origin:
                where = f"{cell.architecture.family} on {cell.environment.family}"
                message = f"{dotted(winner)} overrides this grid, so cells of {where} would be named after values "
                problems.doubt(setting.origin, f"{message}that they do not use. Move the grid, or remove that key.")
    has_no_window = all(_WINDOW in cell.idle for cell in cells)
    if has_no_window and space.test.memory_length and problems.touches(("test", "memory_length")):
        problems.doubt(("test", "memory_length"), "Has no effect, because no core has an attention window.")
    if not any(cell.searched for cell in cells):
        for key in sorted(space.search.model_fields_set - {"repeats"}):
            if problems.touches(("search", key)) and getattr(space.search, key) not in (None, 0, 1):
                problems.doubt(("search", key), "Has no effect, because nothing is searched. Remove it.")


def _reasons_by_origin(space: Space, cells: list[Cell], problems: Problems) -> dict[KeyPath, list[str | None]]:
    """For each key that the user varies or has just set: why each cell that it is meant for ignores it, or None."""
    gridded = defaultdict(set)
    for setting in (each for variant in [*space.archs, *space.envs] for each in variant.gridded.values()):
        gridded[setting.origin].add(label(setting.value))

    def is_asked(setting: SpaceSetting) -> bool:
        is_varied = isinstance(setting.value, Distribution | Grid) or len(gridded[setting.origin]) > 1
        return is_varied or problems.is_overridden(setting.origin)

    reasons = defaultdict(list)
    for cell in cells:
        for layer in (space.shared, cell.environment.layer, cell.architecture.layer, cell.settings):
            for path, setting in layer.items():
                if is_asked(setting) and not (isinstance(setting.value, Grid) and len(setting.value.values) == 1):
                    winner = cell.settings[path].origin
                    is_overridden = winner != setting.origin
                    reasons[setting.origin].append(
                        f"{dotted(winner)} overrides it" if is_overridden else cell.idle.get(path)
                    )
    return reasons
