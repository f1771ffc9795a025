"""Whatever is typed, the answer is a usable space or an InputError."""

import copy
import json
from contextlib import suppress

import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from analysis.errors import InputError
from sweeps.space import dump_document, winners_document

VALID = {
    "name": "generated",
    "steps": 5000,
    "envs": [
        "tmaze",
        {
            "id": "repeat_previous",
            "args": {"delay": {"grid": [1, 2]}},
            "wrappers": [{"id": "TimeLimit", "args": {"max_episode_steps": 9}}],
            "score_range": [-1, 1],
            "train": {"gamma": 0.9},
        },
    ],
    "train": {
        "lr": {"loguniform": [1e-4, 1e-2]},
        "max_seq_len": {"grid": [8, 16]},
        "entropy_coeff": {"linear": [1, 0]},
    },
    "model": {"fcnet_hiddens": [8]},
    "archs": {
        "mlp": {"core": "none", "envs": {"tmaze": {"train": {"lr": 0.1}}}},
        "lstm": {"size": {"choice": [4, 8]}, "envs": ["repeat_previous"]},
        "stock": {"core": "rllib", "engine": "rllib", "rllib_model": {"use_lstm": True}},
    },
    "search": {"trials": 2, "prune": {"grace_steps": 10}},
    "test": {"seeds": 2, "memory_length": [4]},
    "compare": [["lstm", "mlp"]],
    "files": [],
}
WORDS = st.sampled_from(
    "choice grid int uniform loguniform linear over id name args envs archs train model core size params steps engine "  # noqa: SIM905
    "lr seeds wrappers rllib_config rllib_model custom_model info_metrics obs_keys num_envs "
    "tmaze lstm none rllib auc 200k nan a.py:b : << a[b]".split()
)
SCALARS = st.one_of(
    WORDS,
    st.sampled_from([None, True, False, "", 0, 1, 2, 8, -1, 0.5, 1e300, 10**30, float("inf"), float("nan")]),
    st.text(st.characters(exclude_characters=":/."), max_size=4),  # these would name modules and folders
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2), max_leaves=5
)
SEEDED = settings(max_examples=120, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)


def paths_in(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from paths_in(child, (*path, key))


PATHS = st.sampled_from(list(paths_in(VALID)))


def use(load, source, *overrides, quick=False):
    try:
        space = load(source, *overrides)
    except InputError as error:
        assert "space" in str(error)
        return
    # Nothing that follows from an accepted space may be refused.
    space = load(source, *overrides, quick=True) if quick else space
    winners = {(cell.arch, cell.env): cell.typical_draw for cell in space.cells}
    again = load(dump_document(winners_document(space.document, winners)))
    assert [cell.config({}) for cell in again.cells] == [cell.config(cell.typical_draw) for cell in space.cells]


def test_the_starting_point_is_valid(load):
    assert len(load(VALID).cells) == 12


@SEEDED
@given(st.lists(st.tuples(PATHS, st.none() | WORDS, VALUES), min_size=1, max_size=2), st.booleans())
def test_changed_values_and_new_keys(load, changes, quick):
    document = copy.deepcopy(VALID)
    for path, new_key, value in changes:
        with suppress(LookupError, TypeError):
            parent = document
            for key in path[:-1]:
                parent = parent[key]
            parent[new_key or path[-1]] = value
    use(load, yaml.safe_dump(document, sort_keys=False), quick=quick)


@SEEDED
@given(st.integers(0, 900), st.integers(0, 5), st.text("\t\n -:,[]{}&*!|>'\"%#?\\\0é1", max_size=3))
def test_damaged_text(load, start, length, inserted):
    text = yaml.safe_dump(VALID, sort_keys=False)
    use(load, (text[:start] + inserted + text[start + length :]).encode())


@SEEDED
@given(PATHS, st.lists(WORDS, max_size=2), VALUES, st.booleans())
def test_overrides(load, path, more, value, quick):
    use(load, VALID, f"{'.'.join(map(str, [*path, *more]))}={json.dumps(value)}", quick=quick)
