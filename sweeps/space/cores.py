"""Has the probe check each cell's core, measure its network, match its size and find how far back it sees."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from archs.options import ModelOptions
from archs.references import suggest
from archs.registry import CORE_NAMES
from sweeps.engines import STOCK_CORES
from sweeps.space.layers import Layer, is_refused, nest, report_clash
from sweeps.space.limits import MAX_MATCHED_SHAPES
from sweeps.space.probe import Probe
from sweeps.space.problems import Invalid, KeyPath, Problems
from sweeps.space.schema import ARCH_KEYS, fields_of, unknown_key
from sweeps.space.space import Cell, Draw
from sweeps.space.values import Distribution, Refused, SpaceSetting, checked, combinations, label, refuse

_SEQUENCE = ("train", "max_seq_len")
_PARAMS_TOLERANCE = 0.1


def check_core(cell: Cell, probe: Probe, problems: Problems) -> dict[str, Any] | None:
    """The core's defaults, or None after a problem. Leaves the cell's options in their clean form."""
    core, options = cell.value("core"), cell.under("core_options")
    if isinstance(core, Refused):
        return None
    if stock := cell.stock_core:
        refused = options | cell.under("params")
        for path, setting in refused.items():
            problems.add(setting.origin, f"`core: {core}` takes no `{path[-1]}`. Set its model under `{stock.block}`.")
        return None if refused else {}
    try:
        facts = _core_facts(core, probe)
    except Invalid as error:
        problems.add(cell.origin("core"), str(error))
        return None
    options = {path: _clean_option(core, str(path[-1]), each, probe, problems) for path, each in options.items()}
    cell.settings |= options
    has_params = cell.value("params") is not None
    if has_params and ("size" not in facts["keys"] or ("core_options", "size") in options):
        reason = "give only one of the two" if "size" in facts["keys"] else f"it cannot work: {core} has none"
        problems.add(cell.origin("params"), f"`params` picks the `size`, so {reason}.")
        return None
    if is_refused(options):
        return None
    try:
        _reaches_of(cell, probe, options)
    except Invalid as error:
        report_clash(error, options, cell.architecture.origin, problems)
        return None
    return facts["defaults"]


def reach_of(cell: Cell, probe: Probe) -> int | None:
    """How many steps back the core can see in its best draw; None if there is no limit."""
    if stock := cell.stock_core:
        options = {str(path[1]): each.value for path, each in cell.under(stock.block).items() if len(path) == 2}
        return None if stock.has_memory(options) else 0
    reaches = _reaches_of(cell, probe, cell.under("core_options"))
    return None if None in reaches else max(filter(None, reaches), default=0)


def _reaches_of(cell: Cell, probe: Probe, options: Layer) -> list[int | None]:
    """How far back the core sees with each combination of these options. Raises Invalid if one does not fit."""
    draws = [nest(values).get("core_options", {}) for values in combinations(options)]
    any_size = cell.matches_lstm or cell.value("params") is not None
    return probe.ask("reaches", core=cell.value("core"), draws=draws, any_size=any_size)


def defaults_of_core(cell: Cell, probe: Probe) -> dict[str, Any]:
    """Empty if the core has a problem, which `check_core` reports."""
    with suppress(Invalid):
        if isinstance(core := cell.value("core"), str) and not cell.stock_core:
            return _core_facts(core, probe)["defaults"]
    return {}


def _core_facts(core: str, probe: Probe) -> dict[str, Any]:
    if core not in CORE_NAMES and ":" not in core:
        known = [*CORE_NAMES, *STOCK_CORES]
        nearest = suggest(core, known) or f" Set `core` to one of {', '.join(known)}, or to file.py:Class."
        raise Invalid(f"Unknown core '{core}'.{nearest}")
    return probe.ask("core_facts", core=core)


def _clean_option(core: str, key: str, setting: SpaceSetting, probe: Probe, problems: Problems) -> SpaceSetting:
    keys = _core_facts(core, probe)["keys"]
    if key in keys:
        return checked(setting, lambda value: probe.ask("clean_option", core=core, key=key, value=value), problems)
    if owners := [name for name in CORE_NAMES if key in _core_facts(name, probe)["keys"]]:
        message = f"An option of {', '.join(owners)}, not of {core}, which takes: {', '.join(keys) or 'no options'}."
    else:
        message = unknown_key(key, [*keys, *ARCH_KEYS, *fields_of(ModelOptions)])
    return refuse(setting.origin, message, problems)


def leave_out_blind_draws(cell: Cell, dependency: int, probe: Probe) -> None:
    """Narrows each searched key in turn, so that every draw can reach the cue. If none can, all stay."""

    def reaches_with(path: KeyPath, value: Any) -> Iterator[bool]:
        options = cell.under("core_options") | {path: SpaceSetting(value, path)}
        return (reach is None or reach >= dependency for reach in _reaches_of(cell, probe, options))

    reaches = _reaches_of(cell, probe, cell.under("core_options"))
    # A recurrent core learns only from what its gradient reaches.
    if None in reaches and _SEQUENCE in cell.paths.values():
        _narrow(cell, _SEQUENCE, lambda length: length > dependency)
    if all(reach is None or reach >= dependency for reach in reaches):
        return
    paths = [path for path in cell.paths.values() if path[0] == "core_options"]
    for path in sorted(paths, key=lambda path: path[-1] != "memory_length"):
        if not _narrow(cell, path, lambda value, path=path: all(reaches_with(path, value))):
            _narrow(cell, path, lambda value, path=path: any(reaches_with(path, value)))


def _narrow(cell: Cell, path: KeyPath, keeps: Callable[..., bool]) -> bool:
    """Whether any value is left. A range loses its low end, since a larger value never reaches less far."""
    searched, origin = cell.settings[path].value, cell.settings[path].origin
    if searched.kind == "int":
        low, high = searched.values
        low += bisect_left(range(low, high + 1), True, key=keeps)
        values = (low, high) if low <= high else ()
    else:
        values = tuple(filter(keeps, searched.values)) if searched.kind == "choice" else ()
    if values:
        cell.settings[path] = SpaceSetting(Distribution(searched.kind, values), origin)
    return bool(values)


def match_sizes(cell: Cell, probe: Probe, problems: Problems) -> None:
    """Picks a `size` for each shape, which is each combination of the other searched sizes.

    It aims at `params` or, without that, at what the same network would have with the default LSTM as its core.
    """
    core, params, searched = cell.value("core"), cell.value("params"), cell.searched
    if core == "lstm" and not cell.under("core_options") and not params:
        return
    shaping = {key: each for key, each in _network_settings(cell).items() if searched[key].count}
    while math.prod(searched[key].count or 1 for key in shaping) > MAX_MATCHED_SHAPES:
        if params:
            fix = f"Search fewer of {', '.join(shaping)}."
            raise ValueError(f"`params` matches at most {MAX_MATCHED_SHAPES} shapes. {fix}")
        # Matched at that key's typical value alone. The heads stay, since a size has to suit them.
        del shaping[max(shaping, key=lambda key: (key != "num_heads", searched[key].count))]
    sizes = {}
    for shape in combinations(shaping):
        network = _network(cell, cell.typical_draw | shape)
        asked = shape.get("params", params)
        as_lstm = {key: value for key, value in network.items() if key not in ("core", "core_options")}
        target = asked or probe.ask("network_sizes", core="lstm", network=as_lstm)["params"]
        size, count = probe.ask("match_size", core=core, network=network, target=target)
        if not asked and not target / 2 < count < 2 * target:  # its `size` hardly sets its parameters
            size = cell.core_defaults["size"]
        elif asked and abs(count - target) > _PARAMS_TOLERANCE * target:
            message = f"The nearest to {target:,} on {cell.environment.family} is {count:,}, at size {size}."
            problems.warn(cell.origin("params"), message)
        sizes[label(list(shape.values()))] = size
    cell.shape_keys, cell.sizes = tuple(shaping), sizes


def check_saved_policy(cell: Cell, probe: Probe, problems: Problems) -> None:
    for values in combinations(_network_settings(cell)):
        network = _network(cell, cell.typical_draw | values)
        try:
            probe.ask("check_saved_policy", folder=cell.value("init_from"), network=network)
        except Invalid as error:
            problems.add(cell.origin("init_from"), f"On {cell.environment.family}: {error}")
            return


def network_sizes(cell: Cell, draw: Draw, probe: Probe) -> dict[str, int]:
    """The fields of `archs.sizes.Sizes`. Raises ValueError if this network cannot be built."""
    if stock := cell.stock_core:
        return stock.sizes(cell.config(draw), cell.inspection.interface)
    return probe.ask("network_sizes", core=cell.value("core"), network=_network(cell, draw))


def _network(cell: Cell, draw: Draw) -> dict[str, Any]:
    return cell.config(draw).network(cell.inspection.interface).model_dump(mode="json", exclude_defaults=True)


def _network_settings(cell: Cell) -> dict[str, SpaceSetting]:
    """The searched keys that change the network."""
    blocks = ("core_options", "model", "params")
    return {key: cell.settings[path] for key, path in cell.paths.items() if path[0] in blocks}
