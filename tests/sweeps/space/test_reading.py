"""Space files as people type them."""

import json

import pytest

CLEAN = """\
name: café
steps: 200000
envs: [tmaze]
train: {lr: 0.0001}
archs:
  a: {core: lstm, size: 32}
  b: {core: none}
"""
AS_DATA = {
    "name": "café",
    "steps": 200000,
    "envs": ["tmaze"],
    "train": {"lr": 1e-4},
    "archs": {"a": {"core": "lstm", "size": 32}, "b": {"core": "none"}},
}


def meaning(space):
    return space.name, [(cell.arch, cell.env, json.dumps(cell.config({}).identity())) for cell in space.cells]


@pytest.mark.parametrize(
    "typed",
    [
        *(
            CLEAN.replace("200000", steps)
            for steps in ("2e5", "200_000", "200k", "0.2M", "2.0E+5", "'200k'", "0200000")
        ),
        *(CLEAN.replace("0.0001", lr) for lr in ("1e-4", "1.0e-04", ".0001", '"1e-4"')),
        *(CLEAN.replace("none", none) for none in ("None", "NONE", '"None"')),
        *(CLEAN.replace("size: 32", size) for size in ("size: 32.0", "size: '32'", "size: 32, layers: 1")),
        CLEAN.replace("lstm", "LSTM").replace("tmaze", "TMaze"),
        CLEAN.replace("[tmaze]", "tmaze"),
        CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        "x-base: &base {core: lstm, size: 8}\n" + CLEAN.replace("core: lstm, size: 32", "size: 32, <<: *base"),
        json.dumps(AS_DATA, indent="\t"),
        json.dumps(AS_DATA, separators=(",", ":")),
        AS_DATA,
    ],
)
def test_means_the_same_as_the_clean_form(load, typed):
    assert meaning(load(typed)) == meaning(load(CLEAN))


@pytest.mark.parametrize("name", ["λ", "±°", "größe"])
def test_a_short_file_in_utf_8_keeps_its_letters(load, name):
    assert load(f"{{name: {name}, envs: [tmaze], archs: [lstm]}}".encode()).name == name


def test_the_clean_form(load):
    config = load(CLEAN).cells[0].config({})
    assert (config.steps, config.train.lr, config.core, config.core_options) == (200_000, 1e-4, "lstm", {"size": 32})


@pytest.mark.parametrize("name", ["695e0514", "no", "010", "1.50", "200k", "nan", "2024-01-01"])
def test_a_name_stays_text(load, name):
    space = load(f"""
        name: {name}
        envs: [{{id: tmaze, name: {name}}}]
        archs: {{{name}: {{core: none, envs: [{name}]}}, lstm: }}
        compare: [[{name}, lstm]]
    """)
    assert (space.name, space.cells[0].arch, space.cells[0].env) == (name, name, name)
    assert space.compare == ((name, "lstm"),)


def test_a_tasks_arguments_name_cells_in_their_clean_form(load):
    space = load("{envs: [{id: tmaze, args: {length: {grid: [3.0, '4']}}}], archs: [lstm]}")
    assert [cell.env for cell in space.cells] == ["tmaze[length=3]", "tmaze[length=4]"]


def test_json_escapes_beyond_16_bits(load):
    assert load(json.dumps(AS_DATA | {"name": "\N{BRAIN}"})).name == "\N{BRAIN}"


def test_a_files_name_is_the_default(load):
    assert load("{envs: [tmaze], archs: [lstm]}").name == "space"


def bomb(merge):
    rows = ["a0: &a0 {k: 1}"]
    for level in range(1, 12):
        aliases = ", ".join([f"*a{level - 1}"] * 9)
        rows.append(f"a{level}: &a{level} " + (f"{{<<: [{aliases}]}}" if merge else f"[{aliases}]"))
    return "\n".join(rows)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (CLEAN + "# " + "x" * 1_000_000, "Larger than 1,000,000 bytes"),
        ("envs: " + "[" * 5000, "space.yaml:1: Nested more than 20"),
        ("envs: &loop [*loop]", "an alias contains itself"),
        ("envs: &loop {<<: *loop}", "an alias contains itself"),
        (bomb(merge=False), "More than 50,000 values"),
        (bomb(merge=True), "More than 50,000 values"),
        (CLEAN + "test: {seeds: 1e9}", "space.yaml:8: test.seeds: 2,000,000,000 runs are more than the limit"),
        (CLEAN + f"model: {{prev_actions: &n {{grid: {list(range(99))}}}, prev_rewards: *n}}", "More than 2,000 cells"),
        ("envs: !!python/object/apply:os.getcwd []", "The tag"),
        ("envs:\n\t- tmaze", "space.yaml:2: YAML does not allow a tab"),
        ("envs: [tmaze\narchs: [lstm]", "space.yaml:2: Not valid YAML"),
        (CLEAN + "---\n" + CLEAN, "space.yaml:8: A second document"),
        (b"PK\x03\x04", "Is this a text file?"),
        (b"", "A space is a mapping"),
        ({"envs": [object()]}, "must be plain data"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refused_at_once(refusal, typed, expected):
    assert expected in refusal(typed)
