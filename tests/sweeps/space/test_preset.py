"""`preset: auto`, the ceiling, and the warnings that come from random play."""

import pytest

from sweeps.space import winners_document
from sweeps.space.load import read_document

PRESET = {"preset": "auto", "envs": ["repeat_first"], "archs": ["none", "lstm", "gtrxl"]}
ODD_ENV = """
import gymnasium as gym
import numpy as np

class Odd(gym.Env):
    action_space = gym.spaces.Discrete(2)

    def __init__(self, size=1.0, top=1e6, reward=1.0, length=4):
        self.observation_space = gym.spaces.Dict(level=gym.spaces.Box(0, top, (2,)), cue=gym.spaces.Discrete(99))
        self.seen, self.reward, self.length = {"level": np.array([0, size], np.float32), "cue": 98}, reward, length

    def reset(self, seed=None, options=None):
        self.time = 0
        return self.seen, {}

    def step(self, action):
        self.time += 1
        return self.seen, self.reward * action, self.time == self.length, False, {}

class Falls(Odd):
    def step(self, action):
        return self.seen, 1.0, action == 0, False, {}
"""


def configs(space):
    return {cell.arch: cell.config(cell.typical_draw) for cell in space.cells}


def test_every_architecture_gets_the_same_budget_and_the_floor_no_history(load):
    space = load(PRESET)
    found = configs(space)
    assert (
        found["none"].train
        == found["lstm"].train
        == found["gtrxl"].train.model_copy(update={"lr": 3e-3, "lambda_": 0.9})
    )
    assert found["gtrxl"].train.lr == 1e-3
    assert [cell.searched for cell in space.cells] == [space.cells[0].searched] * 3 and "lr" in space.cells[0].searched
    assert [config.model.prev_actions for config in found.values()] == [0, 1, 1]
    assert [cell.info.memoryless for cell in space.cells] == [True, False, False]
    assert space.cells[2].params == pytest.approx(space.cells[1].params, rel=0.05)
    assert space.cells[0].config(space.cells[0].default_draw) == configs(load(PRESET, "search.trials=1"))["none"]


@pytest.mark.parametrize(
    ("keys", "budget"),
    [
        ({}, (8, 2, 1)),
        ({"search": {"repeats": 3}}, (3, 2, 1)),
        ({"archs": {"gru": {}, "lstm": {"size": {"choice": [8, 16]}, "layers": {"int": [1, 2]}}}}, (8, 6, 1)),
        ({"search": {"trials": 3}}, (1, 3, 5)),
        ({"test": {"seeds": 3}}, (1, 1, 3)),
        ({"test": {"seeds": 3}, "train": {"gamma": {"choice": [0.9, 0.99]}}}, (1, 8, 3)),
        ({"test": {"seeds": 3}, "preset": "auto"}, (1, 8, 3)),
    ],
)
def test_the_budget_follows_from_the_file_alone(keys, budget):
    def budget_with(*overrides):
        document = read_document({"envs": ["tmaze"], "archs": ["lstm"]} | keys, overrides)[0]
        return document["search"]["repeats"], document["search"]["trials"], document["test"]["seeds"]

    assert budget_with() == budget_with("model.prev_rewards={choice: [0, 1]}") == budget
    assert budget_with("test.seeds=7") == (*budget[:2], 7)


@pytest.mark.parametrize(
    ("env", "window", "sequence"),
    [
        ({"id": "repeat_previous", "args": {"delay": 6}}, 16, 32),
        ({"id": "memory_chain", "args": {"length": 40}}, 48, 64),
        ({"id": "memory_chain", "args": {"length": 300}}, 304, 512),  # a known dependency has no cap
        ({"id": "odd.py:Odd", "args": {"length": 70}}, 80, 128),
        ({"id": "odd.py:Odd", "args": {"length": 1000}}, 128, 128),
        ({"id": "odd.py:Falls"}, 128, 128),  # its random episodes last about 2 steps
        ({"id": "odd.py:Falls", "wrappers": [{"id": "TimeLimit", "args": {"max_episode_steps": 60}}]}, 64, 64),
    ],
)
def test_windows_and_sequences_cover_the_dependency_or_else_the_episodes(load, folder, env, window, sequence):
    (folder / "odd.py").write_text(ODD_ENV)
    space = load(PRESET | {"envs": [env], "archs": {"frame_stack": {"size": 8}}})
    (cell,) = space.cells
    assert (cell.info.window, cell.config(cell.typical_draw).train.max_seq_len) == (window, sequence)
    assert cell.info.preset["train.max_seq_len"] == sequence and not space.warnings


def test_a_searched_value_trains_as_it_does_when_fixed(load):
    space = PRESET | {"archs": {"lstm": {}}, "envs": ["stateless_cartpole"]}
    (searched,) = load(space, "train.max_seq_len={choice: [16, 48, 256]}").cells
    for length in (16, 48, 256):
        (fixed,) = load(space, f"train.max_seq_len={length}").cells
        assert searched.config(fixed.typical_draw | {"max_seq_len": length}) == fixed.config(fixed.typical_draw)


@pytest.mark.parametrize(
    ("arch", "key", "left"),
    [
        ({"core": "trxl", "memory_length": {"choice": [16, 48]}}, "memory_length", (48,)),
        ({"core": "trxl", "memory_length": {"int": [17, 20]}}, "memory_length", (19, 20)),
        ({"core": "trxl", "memory_length": 10, "layers": {"choice": [1, 2]}}, "layers", (2,)),
        ({"core": "trxl", "memory_length": {"choice": [4, 8]}}, "memory_length", (4, 8)),
        ({"core": "gru", "train": {"max_seq_len": {"choice": [16, 32]}}}, "max_seq_len", (32,)),
    ],
)
def test_a_search_leaves_out_the_draws_that_are_blind_unless_all_are(load, arch, key, left):
    space = load(
        PRESET | {"envs": [{"id": "memory_chain", "args": {"length": 20}}], "archs": {"a": arch | {"size": 8}}}
    )
    assert space.cells[0].searched[key].values == left and bool(space.warnings) == (left == (4, 8))


def test_a_wide_search_is_matched_at_its_typical_draw(load):
    lstm, trxl = load(PRESET | {"archs": {"lstm": {}, "trxl": {"memory_length": {"int": [50, 200]}}}}).cells
    assert trxl.params == pytest.approx(lstm.params, rel=0.1)  # as near as `params` promises


def test_attention_gets_quieter_advantages_only_among_symbols(load):
    cells = load(PRESET | {"envs": ["repeat_previous", "stateless_cartpole"], "archs": {"trxl": {"size": 8}}}).cells
    assert [cell.info.preset["train.lambda"] for cell in cells] == [0.7, 0.9]


def test_codes_are_not_divided_like_pixels(load):
    envs = [{"id": "MiniGrid-Empty-5x5-v0", "obs_keys": ["image"]}, "visual_match"]
    codes, pixels = load(PRESET | {"envs": envs, "archs": ["none"]}).cells
    assert [cell.config(cell.typical_draw).model.image_max for cell in (codes, pixels)] == [8, None]  # 8 is the goal


def test_whatever_the_file_sets_wins(load):
    own = ["train.lr=1e-4", "train.normalize_reward=false", "archs.gtrxl.memory_length=4", "model.prev_actions=0"]
    space = load(PRESET, *own)
    config = configs(space)["gtrxl"]
    assert (config.train.lr, config.train.normalize_obs, config.train.normalize_reward) == (1e-4, True, False)
    assert (config.core_options["memory_length"], config.model.prev_actions) == (4, 0)
    assert "lr" not in space.cells[0].searched
    assert not configs(load(PRESET, "train.reward_scale=0.1"))["lstm"].train.normalize_reward  # which would undo it


@pytest.mark.parametrize(
    "own",
    ["rollout_length=50", "max_seq_len={choice: [20, 48]}", "num_envs=3", "num_minibatches=5", "rollout_length=7"],
)
def test_the_preset_fits_the_batch_to_the_files_keys(load, own):
    assert len(load(PRESET, f"train.{own}", "archs={none: {}}").cells) == 1


def test_under_rllib_it_sets_only_what_that_engine_honours(load):
    found = configs(load(PRESET | {"engine": "rllib", "archs": {"stock": {"core": "rllib"}, "lstm": {}}}))
    assert [config.train.normalize_reward for config in found.values()] == [False, False]
    train = {"algorithm": "impala", "rllib_config": {"lr": 1e-4, "train_batch_size": 512}}
    assert list(load(PRESET | {"engine": "rllib", "train": train}).cells[0].searched) == ["entropy_coeff"]


def test_it_goes_with_quick_the_grid_sampler_and_a_file_of_winners(load):
    assert load(PRESET, quick=True).cells[0].info.trials == 2
    assert load(PRESET, "search.trials=1", quick=True).cells[0].info.trials == 0
    assert list(load(PRESET, "search.sampler=grid", "train.gamma={choice: [0.9, 0.8]}").cells[0].searched) == ["gamma"]
    space = load(PRESET, "envs.0.full_state=true")
    draws = {(cell.arch, cell.env): cell.typical_draw | {"lr": 7e-4} for cell in space.cells}
    expected = {cell.arch: cell.config(draws[cell.arch, cell.env]) for cell in space.cells if not cell.info.is_ceiling}
    assert {cell.arch: cell.config({}) for cell in load(winners_document(space.document, draws)).cells} == expected


def test_a_ceiling_has_no_core_and_its_environments_budget(load, refusal):
    envs = [{"id": "tmaze", "full_state": True, "steps": "9k"}, "repeat_first"]
    *others, ceiling = load({"envs": envs, "archs": ["lstm"], "train": {"lr": {"grid": [0.1, 0.2]}}}).cells
    config = ceiling.config({})
    assert (ceiling.env, config.core, config.steps, config.train.lr) == ("tmaze", "none", 9000, 0.1)
    assert [cell.info.is_ceiling for cell in (*others, ceiling)] == [False] * 4 + [True]
    assert "Rename the architecture" in refusal({"envs": envs, "archs": {"ceiling": "lstm"}})


@pytest.mark.parametrize(
    ("args", "more", "words"),
    [
        ({}, {}, None),
        ({"size": 300}, {}, "observations are about 300, which is far from unit scale"),
        ({"size": 0.001}, {}, "observations are about 0.001"),
        ({"reward": 1000}, {}, "Set `train.normalize_reward: true`."),
        ({"reward": 1000}, {"train": {"reward_scale": 0.001}}, None),
        ({"reward": 1000, "size": 300}, {"train": {"normalize_obs": True, "normalize_reward": True}}, None),
        ({"reward": 1000, "size": 300}, {"preset": "auto"}, None),
        ({"reward": 0}, {}, "paid nothing in 400 random episodes"),
        ({"size": 3, "top": 2}, {}, "level[1] was 3, outside [0, 2]. Mend the observation"),
        ({"length": -1, "reward": 0.1}, {"preset": "auto"}, "No episode of odd.py:Odd ended in 20,000 random steps"),
    ],
)
def test_random_play_warns_before_training(load, folder, args, more, words):
    (folder / "odd.py").write_text(ODD_ENV)
    warnings = load({"envs": [{"id": "odd.py:Odd", "args": args}], "archs": ["none", "lstm"], **more}).warnings
    assert [words in warning for warning in warnings] == [True] * bool(words)
