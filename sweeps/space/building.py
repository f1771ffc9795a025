"""Turns drafts into cells, checking each against its environment, its core and its engine."""

import math
from dataclasses import replace
from typing import Any

from analysis.cells import CellInfo
from archs.interface import Interface
from archs.options import ModelOptions
from sweeps.engines.rllib.support import STOCK_CORE
from sweeps.space import cores, engines, footprint, limits
from sweeps.space.blame import blame
from sweeps.space.caveats import caveats_of, check_sharing
from sweeps.space.cell import Cell, Draw, Recipe
from sweeps.space.fields import defaults_of
from sweeps.space.grids import short_keys
from sweeps.space.layers import is_refused, nest, under
from sweeps.space.plan import Draft, Plan
from sweeps.space.probe import Probe
from sweeps.space.problems import Problems
from sweeps.space.searching import trials_of
from sweeps.space.values import Refused, combinations
from sweeps.spec import SCALAR_KEYS, EvaluationConfig, TrainConfig

_DEFAULTS = {
    "train": defaults_of(TrainConfig),
    "model": defaults_of(ModelOptions),
    "evaluation": defaults_of(EvaluationConfig),
}
_MATCH_TOLERANCE = 0.1


def build_cell(draft: Draft, plan: Plan, probe: Probe, problems: Problems) -> Cell | None:
    """None if a problem, which has been reported, leaves nothing to build."""
    env = _env_facts(draft, probe, problems)
    batches_fit = engines.batches_fit(draft, problems)
    engines.check_engine_keys(draft, problems)
    core_defaults = cores.check_core(draft, probe, problems)
    if env is None or core_defaults is None or not batches_fit or is_refused(draft.settings):
        return None
    check_sharing(draft, env, problems)
    builder = _Builder(draft, plan, probe, problems, env, core_defaults)
    if draft.value("engine") == "rllib":
        engines.check_rllib(draft, builder.recipe, problems)
    try:
        return builder.build()
    except ValueError as error:
        model = under(draft.settings, "model")
        problems.add(blame(model, str(error), draft.arch.origin), f"On {draft.env.family}: {error}")
        return None


def _env_facts(draft: Draft, probe: Probe, problems: Problems) -> dict[str, Any] | None:
    layer = under(draft.settings, "env")
    if is_refused(layer):
        return None
    try:
        return probe.ask("env_facts", env=nest({path: setting.value for path, setting in layer.items()})["env"])
    except ValueError as error:
        keyed = {path: setting for path, setting in layer.items() if path[-1] != "id"}
        problems.add(blame(keyed, str(error), draft.env.origin), str(error))
        return None


class _Builder:
    def __init__(
        self,
        draft: Draft,
        plan: Plan,
        probe: Probe,
        problems: Problems,
        env: dict[str, Any],
        core_defaults: dict[str, Any],
    ) -> None:
        self._draft, self._plan, self._probe, self._problems, self._env = draft, plan, probe, problems, env
        self._core = draft.value("core")
        self._interface = Interface.model_validate(env["interface"])
        distributions = draft.searched()
        paths = {key: path for path, key in short_keys(distributions).items()}
        fixed = {path: setting.value for path, setting in draft.settings.items() if path not in distributions}
        fixed["evaluation",] = plan.test.model_dump(include=set(EvaluationConfig.model_fields))
        self.recipe = Recipe(fixed, paths, core_defaults)
        self._searched = {key: distributions[path] for key, path in paths.items()}
        known = _DEFAULTS | {"core_options": core_defaults}
        self._defaults = {
            key: known.get(str(path[0]), {}).get(str(path[-1]), Refused()) if len(path) == 2 else Refused()
            for key, path in paths.items()
        }
        self._typical = {key: each.typical(self._defaults[key]) for key, each in self._searched.items()}

    def build(self) -> Cell:
        option_draws = self._match_sizes() if self._draft.value("params") else cores.option_draws(self._draft)
        reach = cores.reach(self._draft, option_draws, self._probe)
        self._warn_if_out_of_reach(reach)
        self._warn_if_rounded_up()
        params = None if self._core == STOCK_CORE else self._sizes(self._typical)["params"]
        return Cell(
            arch=self._draft.arch.name,
            env=self._draft.env.name,
            info=self._info(reach),
            searched=self._searched,
            default_draw={
                key: self._typical[key] for key, each in self._searched.items() if self._defaults[key] in each
            },
            typical_draw=self._typical,
            params=params,
            footprint=self._footprint(),
            caveats=caveats_of(self._draft, self._env, self._problems),
            recipe=self.recipe,
        )

    def _network(self, draw: Draw) -> dict[str, Any]:
        network = self.recipe.config(draw).network(self._interface)
        return network.model_dump(mode="json", exclude_defaults=True)

    def _sizes(self, draw: Draw) -> dict[str, int]:
        """Raises ValueError if the draw does not suit the observation."""
        if self._core == STOCK_CORE:
            return footprint.stock_sizes(self.recipe.config(draw), self._interface)
        return self._probe.ask("network_sizes", core=self._core, network=self._network(draw))

    def _memory(self, draw: Draw) -> dict[str, int]:
        return footprint.parts_of(self.recipe.config(draw), self._interface, self._sizes(draw), self._env["bytes_each"])

    def _footprint(self) -> footprint.Footprint:
        """Of the draw that takes the costliest value of each searched key in turn."""
        draw = self._typical
        for key, path in self.recipe.paths.items():
            if path[-1] not in SCALAR_KEYS and (self._searched[key].count or path[0] == "model"):
                options = [draw | {key: value} for value in self._searched[key].values]
                draw = max(options, key=lambda option: sum(self._memory(option).values()))
        parts = self._memory(draw)
        values = self.recipe.values(draw) | {("evaluation", "episodes"): self._plan.test.episodes}
        defaults = _DEFAULTS | {"core_options": self.recipe.core_defaults}
        path = footprint.key_to_lower(max(parts, key=parts.__getitem__), values, defaults)
        setting = self._draft.settings.get(path)
        origin = setting.origin if setting else ("test", "episodes") if path[0] == "evaluation" else path
        advice = self._problems.located(origin, f"Lower `{path[-1]}`.")
        return footprint.Footprint(draw, sum(parts.values()), advice)

    def _match_sizes(self) -> list[dict[str, Any]]:
        """Find the size for every shape that can be drawn. Returns the core's options for each."""
        shaping = {
            key: self._searched[key]
            for key, path in self.recipe.paths.items()
            if path[0] in ("core_options", "model", "params") and self._searched[key].count
        }
        if math.prod(each.count or 1 for each in shaping.values()) > limits.MATCHED_SHAPES:
            raise ValueError(
                f"`params` matches at most {limits.MATCHED_SHAPES} shapes. Search fewer of {', '.join(shaping)}."
            )
        self.recipe = replace(self.recipe, shape_keys=tuple(shaping))
        sizes, options = {}, []
        for shape in combinations({key: self._draft.settings[self.recipe.paths[key]] for key in shaping}):
            network = self._network(self._typical | shape)
            target = shape.get("params", self._draft.value("params"))
            size, count = self._probe.ask("match_size", core=self._core, network=network, target=target)
            if abs(count - target) > _MATCH_TOLERANCE * target:
                message = f"The nearest to {target:,} on {self._draft.env.family} is {count:,}, at size {size}."
                self._problems.warn(self._draft.origin("params"), message)
            sizes[self.recipe.shape_of(shape)] = size
            drawn = {str(self.recipe.paths[key][-1]): value for key, value in shape.items()}
            options += [
                each | {"size": size}
                for each in cores.option_draws(self._draft)
                if all(each.get(key, value) == value for key, value in drawn.items())
            ]
        self.recipe = replace(self.recipe, sizes=sizes)
        return options

    def _largest(self, block: str, key: str) -> int:
        setting = self._draft.settings.get((block, key))
        return max(setting.samples()) if setting else _DEFAULTS[block][key]

    def _history(self) -> int:
        return max(self._largest("model", "prev_actions"), self._largest("model", "prev_rewards"))

    def _warn_if_out_of_reach(self, reach: int | None) -> None:
        dependency, sequence = self._env["dependency"], self._largest("train", "max_seq_len")
        if dependency is None or reach == 0 or self._core == STOCK_CORE:
            return
        needs = f"{self._draft.env.name} needs a memory of {dependency} steps, but {self._draft.arch.name}"
        if reach is not None and reach < dependency:
            message = f"{needs} can reach back only {reach}. Raise memory_length, unless that is the point."
        elif reach is None and sequence <= dependency:
            message = f"{needs} can backpropagate through only {sequence - 1} (max_seq_len {sequence})."
        else:
            return
        self._problems.warn(self._draft.arch.origin, message)

    def _warn_if_rounded_up(self) -> None:
        config = self.recipe.config(self._typical)
        if config.steps < config.train.batch_steps:
            message = f"{config.steps} steps are less than one rollout, so runs will take {config.train.batch_steps:,}."
            self._problems.warn(self._draft.origin("steps"), message)

    def _info(self, reach: int | None) -> CellInfo:
        draft = self._draft
        # Both grids become columns of one table, where a task's `size` is not a core's.
        taken = {key for arch in self._plan.archs for key in arch.grid}
        env_grid = {f"env.{key}" if key in taken else key: value for key, value in draft.env.grid.items()}
        delay_keys = dict(zip(draft.env.gridded, env_grid, strict=True))
        return CellInfo(
            arch_family=draft.arch.family,
            env_family=draft.env.family,
            core=self._core,
            memoryless=reach == 0 and not self._history(),
            arch_grid=draft.arch.grid,
            env_grid=env_grid,
            searched={key: {each.kind: list(each.values)} for key, each in self._searched.items()},
            score_range=draft.env.score_range or self._env["score_range"],
            delay_key=delay_keys.get(("env", "args", self._env["delay_key"])),
            steps=self.recipe.config(self._typical).steps,
            trials=trials_of(draft, self._plan.search),
            test_seeds=self._plan.test.seeds,
        )
