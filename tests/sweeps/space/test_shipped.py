"""The shipped spaces and the manual's page, against the code."""

import re
from pathlib import Path

import pytest
import yaml

from archs.options import ModelOptions
from archs.registry import CORE_NAMES
from sweeps.envs.tasks import TASKS
from sweeps.shipped import catalog, shipped_spaces
from sweeps.space import limits
from sweeps.space.schema import (
    ARCH_KEYS,
    ENV_OVERRIDES,
    TOP_KEYS,
    EnvKeys,
    PruneConfig,
    RunKeys,
    ScreenConfig,
    SearchConfig,
    SweepKeys,
    defaults_of,
    fields_of,
)
from sweeps.space.schema import TestConfig as ScoringConfig
from sweeps.space.yaml import parse_word
from sweeps.spec import EnvConfig, TrainConfig

PAGE = (Path(__file__).parents[3] / "docs" / "space-file.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(("name", "question", "cost"), catalog().spaces, ids=[name for name, _ in shipped_spaces()])
def test_a_shipped_space_loads_states_its_cost_and_shrinks(load, name, question, cost):
    space = load(name)
    assert space.name == name and question.endswith("?")
    assert cost.startswith(f"{space.runs} runs, {space.steps / 1e6:.1f}M steps")
    for overrides in ([], ["engine=rllib"]) if name == "gtrxl_vs_lstm" else ([],):
        quick = load(name, *overrides, quick=True)
        is_rllib = any(cell.config(cell.typical_draw).engine == "rllib" for cell in quick.cells)
        assert quick.runs <= 4 if is_rllib else len(quick.cells) <= 13


def test_an_rllib_architecture_joins_the_default_space_and_leaves_the_others_as_they_are(load, refusal):
    space = load("gtrxl_vs_lstm", "archs.gru.engine=rllib")
    on_cartpole = {cell.arch: cell.config(cell.typical_draw).train for cell in space.cells if "cartpole" in cell.env}
    assert on_cartpole["lstm"].normalize_obs and not on_cartpole["gru"].normalize_obs
    assert any("normalize_obs, and trains without it" in warning for warning in space.warnings)
    assert "cannot honour" in refusal("gtrxl_vs_lstm", "engine=rllib", "train.normalize_obs=true")


def test_the_catalog_describes_every_core_and_task():
    listed = catalog()
    assert [name for name, summary in listed.cores if summary] == list(CORE_NAMES)
    assert [name for name, summary in listed.tasks if summary] == list(TASKS)


def table(heading):
    """The second column, by the key in the first."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return {key: second.strip() for key, second in re.findall(r"^\| `(\w+)` \|([^|]*)\|", section, re.MULTILINE)}


def as_value(text):
    return yaml.safe_load(text) if text[0] in "[{" else parse_word(text, ())


@pytest.mark.parametrize(
    ("heading", "models", "keys"),
    [
        ("Top level", [SweepKeys, RunKeys], TOP_KEYS),
        ("An environment", [EnvConfig], [*fields_of(EnvConfig), *fields_of(EnvKeys), *ENV_OVERRIDES]),
        ("An architecture", [], ARCH_KEYS),
        ("`train`", [TrainConfig], None),
        ("`model`", [ModelOptions], None),
        ("`screen`", [ScreenConfig], None),
        ("`search`", [SearchConfig], None),
        ("`search.prune`", [PruneConfig], None),
        ("`test`", [ScoringConfig], None),
    ],
)
def test_the_page_lists_every_key_with_its_default(heading, models, keys):
    rows = table(heading)
    assert set(rows) == set(keys or fields_of(models[0]))
    defaults = {key: value for model in models for key, value in defaults_of(model).items()}
    shared = (set(defaults) & set(rows)) - {"name", "search", "test"}
    assert {key: as_value(rows[key].strip("`")) for key in shared} == {key: defaults[key] for key in shared}


def test_the_page_lists_every_core_option_with_its_default(probe):
    documented = {
        (core, key): as_value(default)
        for key, text in table("Core options").items()
        for cores, default in re.findall(r"([\w, ]+): `([^`]*)`", text)
        for core in cores.replace(",", " ").split()
    }
    defaults = {core: probe.ask("core_facts", core=core)["defaults"] for core in CORE_NAMES}
    assert documented == {
        (core, key): round(value, 4) if isinstance(value, float) else value
        for core in CORE_NAMES
        for key, value in defaults[core].items()
    }


def test_the_page_states_every_limit():
    stated = re.findall(r"\| ([\d,]+) \|$", PAGE.split("| Limit |")[1], re.MULTILINE)
    assert stated == [f"{value:,}" for name, value in vars(limits).items() if name.isupper()]


def test_the_pages_examples_work(load):
    demo, matched = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    assert [len(load(example).cells) for example in (demo, matched)] == [12, 5]
    overrides = re.findall(r"^\| `--set '?(.*?)'?` \|", PAGE, re.MULTILINE)
    assert len(overrides) == 6
    assert {cell.info.arch_family for cell in load(demo, *overrides).cells} == {"lstm", "gtrxl", "gru"}
