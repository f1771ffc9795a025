"""The manual's links, commands and reference pages against the code, and the examples that no other test runs."""

import inspect
import re
import shlex
from argparse import ArgumentParser
from functools import cache, reduce
from importlib import import_module
from pathlib import Path

import pytest

import memsweep
from analysis.reporting import Report
from archs.policy import Policy
from archs.references import using_code_root
from sweeps.cli import COMMANDS
from sweeps.engines import start
from sweeps.search.sweep import SweepResult
from sweeps.space import load_space
from sweeps.spec import RunSpec

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCRIPTS = r"python (?:sweeps/(run|throughput|reproduce)|analysis/(report))\.py"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", read(page), re.DOTALL)[1]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", read(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)]+)\)", read(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"\(docs/([\w-]+\.md)\)", read("README.md").partition("## Manual")[2])
    assert set(listed) == {page.name for page in PAGES[1:]}


@cache
def parser_of(command):
    parser = ArgumentParser(prog=f"memsweep {command}", add_help=False, allow_abbrev=False)
    import_module(COMMANDS[command][0]).add_arguments(parser)
    return parser


def commands_in(text):
    """Each command's words, and whether it stands in a block. Prose may name a command without its arguments."""
    lines = [
        line for kind, block in FENCED.findall(text) if kind in ("", "sh", "console") for line in block.split("\n")
    ]
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", FENCED.sub("", text))]
    spans += [span for line in lines for span in re.findall(r"`([^`]+)`", line)]
    for is_block, found in ((True, lines), (False, spans)):
        for each in found:
            line = re.sub(SCRIPTS, r"memsweep \1\2", each)
            if match := re.match(r"\s*(?:\$ |!|\w+=\S+ )?(?:\.venv/bin/|python -m )?memsweep (\w.*)", line):
                yield shlex.split(match[1], comments=True), is_block


def test_every_command_in_the_manual_parses():
    found = [(page.name, *command) for page in PAGES for command in commands_in(read(page))]
    assert len(found) > 60
    for page, (command, *words), is_block in found:
        assert command in COMMANDS, page
        if words or is_block:
            try:
                parser_of(command).parse_args(["1" if word == "N" else word for word in words])
            except SystemExit:
                pytest.fail(f"{page}: memsweep {command} {shlex.join(words)}")


def test_the_commands_page_has_every_command_flag_and_choice_and_no_other():
    sections = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", read("docs/commands.md"), re.MULTILINE))
    shared = sections.pop("Launch options")
    assert sections.keys() == COMMANDS.keys()
    for command, text in sections.items():
        heads = re.findall(r"^- (`.*?`): ", text + shared * ("(#launch-options)" in text), re.MULTILINE)
        shown = dict(re.findall(r"`(--[\w-]+) ?([^`]*)`", " ".join(heads)))
        actions = parser_of(command)._actions
        flags = {flag: action for action in actions for flag in action.option_strings}
        assert shown.keys() == flags.keys(), command
        for flag, action in flags.items():
            assert bool(shown[flag]) == (action.nargs != 0), flag
            assert not action.choices or set(shown[flag].split("|")) == set(action.choices), flag
        usage = re.search(rf"`memsweep {command}(.*?)`", text)[1].split()
        assert all(action.metavar in usage for action in actions if not action.option_strings), command


def signature(function):
    """Without annotations or `self`."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters if each.name != "self"]))


def test_the_python_page_has_every_public_name_with_its_parameters_and_no_other():
    page = read("docs/python.md")
    heads = re.findall(r"^- ((?:`[^`]+`(?:, )?)+)", page.partition("## Objects from a notebook")[0], re.MULTILINE)
    shown = dict(re.findall(r"`([\w.]+)(\(.*?\))?`", " ".join(heads)))
    modules = {name for name in memsweep.__all__ if inspect.ismodule(getattr(memsweep, name))}
    public = {*memsweep.__all__} - modules
    public |= {f"{module}.{name}" for module in modules for name in getattr(memsweep, module).__all__}
    returned = {"result": SweepResult, "results": Report, "policy": Policy}
    assert {name for name in shown if name.split(".")[0] not in returned} == public

    of_every_plot = re.search(r"Every plot takes\s+`(.*?)`", page)[1]
    for name, parameters in shown.items():
        first, *rest = name.split(".")
        found = reduce(getattr, rest, returned.get(first) or getattr(memsweep, first))
        expected = signature(found) if inspect.isfunction(found) else ""
        assert (of_every_plot if first == "plots" else parameters) == expected, name


def test_the_readmes_space_loads(tmp_path, one_probe):
    (tmp_path / "mine.yaml").write_text(example("README.md", "yaml"))
    assert [cell.arch for cell in load_space(tmp_path / "mine.yaml").cells] == ["mlp", "lstm", "gtrxl"]


def test_the_example_core_is_checked_and_trains(monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(example("docs/architectures.md", "python"))
    space = load_space("examples/my_core.yaml")
    config = space.cells[1].config(space.cells[1].typical_draw | {"leak": 0.8})
    with using_code_root(space.folder):
        trainer = start(RunSpec(arch="elman", env="e", phase="test", trial=0, seed=0, config=config))
        assert max(trainer.train().replay_error for _ in range(config.iterations)) < 1e-4
        assert trainer.evaluate().score > 0  # without memory, about -0.5
