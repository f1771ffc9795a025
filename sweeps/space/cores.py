"""Checks a cell's core and its options."""

from functools import partial
from typing import Any

from archs.options import ModelOptions
from archs.references import suggest
from archs.registry import CORE_NAMES
from sweeps.engines.rllib.support import STOCK_CORE
from sweeps.space.blame import report_clash
from sweeps.space.fields import fields_of
from sweeps.space.hints import unknown_key
from sweeps.space.layers import is_refused, nest, under
from sweeps.space.plan import Draft
from sweeps.space.probe import Probe
from sweeps.space.problems import Problems
from sweeps.space.schema import ARCH_KEYS
from sweeps.space.values import Refused, Setting, checked, combinations


def check_core(draft: Draft, probe: Probe, problems: Problems) -> dict[str, Any] | None:
    """The core's defaults, or None after a problem. Leaves the draft's options in their clean form."""
    core, options = draft.value("core"), under(draft.settings, "core_options")
    if isinstance(core, Refused):
        return None
    if core == STOCK_CORE:
        refused = options | under(draft.settings, "params")
        for path, setting in refused.items():
            problems.add(setting.origin, f"`core: rllib` takes no `{path[-1]}`. Set its model under `rllib_model`.")
        return None if refused else {}
    try:
        facts = _ask_about(core, probe)
    except ValueError as error:
        problems.add(draft.origin("core"), str(error))
        return None
    for path, setting in options.items():
        draft.settings[path] = _clean_option(core, str(path[-1]), setting, probe, problems)
    if draft.value("params") is not None and ("size" not in facts["keys"] or ("core_options", "size") in options):
        reason = "give only one of the two" if "size" in facts["keys"] else f"it cannot work: {core} has none"
        problems.add(draft.origin("params"), f"`params` picks the `size`, so {reason}.")
        return None
    if is_refused(under(draft.settings, "core_options")):
        return None
    try:
        if draft.value("params") is None:  # else the options can be judged only once their size is known
            reach(draft, option_draws(draft), probe)
    except ValueError as error:
        report_clash(under(draft.settings, "core_options"), str(error), draft.arch.origin, problems)
        return None
    return facts["defaults"]


def option_draws(draft: Draft) -> list[dict[str, Any]]:
    return [nest(values).get("core_options", {}) for values in combinations(under(draft.settings, "core_options"))]


def reach(draft: Draft, draws: list[dict[str, Any]], probe: Probe) -> int | None:
    """How many steps back the core can see with the best of these options; None if there is no limit."""
    if draft.value("core") == STOCK_CORE:
        return (
            None if any(draft.value("rllib_model", key) for key in ("use_lstm", "use_attention", "custom_model")) else 0
        )
    return probe.ask("reach", core=draft.value("core"), draws=draws)


def _ask_about(core: str, probe: Probe) -> dict[str, Any]:
    if core not in CORE_NAMES and ":" not in core:
        known = [*CORE_NAMES, STOCK_CORE]
        nearest = suggest(core, known) or f" Set `core` to one of {', '.join(known)}, or to file.py:Class."
        raise ValueError(f"Unknown core '{core}'.{nearest}")
    return probe.ask("core_facts", core=core)


def _clean_option(core: str, key: str, setting: Setting, probe: Probe, problems: Problems) -> Setting:
    keys = probe.ask("core_facts", core=core)["keys"]
    if key in keys:
        ask = partial(probe.ask, "clean_option", core=core, key=key)
        return checked(setting, lambda value: ask(value=value), problems)
    if owners := [name for name in CORE_NAMES if key in probe.ask("core_facts", core=name)["keys"]]:
        message = f"An option of {', '.join(owners)}, not of {core}, which takes: {', '.join(keys) or 'no options'}."
    else:
        message = unknown_key(key, [*keys, *ARCH_KEYS, *fields_of(ModelOptions)])
    problems.add(setting.origin, message)
    return Setting(Refused(), setting.origin)
