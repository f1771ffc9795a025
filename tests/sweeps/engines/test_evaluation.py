import numpy as np
import pytest

from archs.references import using_code_root
from sweeps.engines.evaluation import evaluate, play
from sweeps.engines.protocol import Diagnostics, Diverged, ExtraScore, Progress
from sweeps.engines.returns import Ended, ReturnLog
from sweeps.envs.vector import make_vector_env
from sweeps.spec import RunConfig, RunSpec

ENVS = """
import gymnasium

class Lottery(gymnasium.Env):
    '''Half its episodes last 1 step and half `long` steps. Each step pays 1.'''
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, long=21):
        self.long = long

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.length = self.left = self.long if self.np_random.random() < 0.5 else 1
        return 0, {}

    def step(self, action):
        self.left -= 1
        return 0, 1.0, self.left == 0, False, {"short": self.length == 1} if self.left == 0 else {}
"""


class Recaller:
    """Names what it saw `delay` steps ago, if its window reaches that far, and otherwise an impossible suit."""

    has_window = True

    def __init__(self, delay=3, window=99):
        self.delay, self.window, self.seen = delay, window, []

    def begin(self, copies, seed, deterministic):
        self.memory = np.zeros((copies, self.delay + 1), np.float32)

    def step(self, observation, reward, first, wipe=False):
        self.seen.append(observation[0])
        self.memory[first | wipe] = -1
        self.memory = np.hstack([self.memory[:, 1:], observation[0][:, :1]])
        return self.memory[:, :1] if self.window >= self.delay else np.full_like(self.memory[:, :1], -1)

    def with_memory_length(self, length):
        return Recaller(self.delay, length)


def spec_for(env, phase="test", seed=0, **evaluation):
    config = RunConfig(steps=1, env=env, core="none", evaluation=evaluation)
    return RunSpec(arch="a", env="e", phase=phase, trial=0, seed=seed, config=config)


@pytest.fixture
def lottery(tmp_path):
    (tmp_path / "envs.py").write_text(ENVS)
    with using_code_root(tmp_path):
        yield {"id": "envs.py:Lottery", "info_metrics": ["short"]}


@pytest.mark.parametrize("episodes", [1, 33, 100, 101])
def test_it_plays_exactly_the_episodes_asked_for(episodes):
    played = play(Recaller(), spec_for({"id": "repeat_previous"}, episodes=episodes))
    assert (len(played.episodes), played.score) == (episodes, 1)


def test_short_episodes_are_not_favoured(lottery):
    # Taking the first 32 to end would give about 1.
    results = [evaluate(Recaller(), spec_for(lottery, seed=seed, episodes=32)) for seed in range(20)]
    assert np.mean([result.score for result in results]) == pytest.approx(11, abs=1.2)
    for result in results:
        assert result.extras == (ExtraScore("info", "short", pytest.approx((21 - result.score) / 20)),)


def test_episodes_are_fresh_but_repeat_with_the_seed():
    spec, actors = spec_for({"id": "repeat_previous"}, seed=4, episodes=32), [Recaller(), Recaller()]
    for actor in actors:
        play(actor, spec)
    assert np.array_equal(actors[0].seen, actors[1].seen)
    assert not np.array_equal(actors[0].seen[0], make_vector_env(spec.config.env, 32).reset(spec.seed)[0])


def test_an_endless_episode_is_cut_off_and_says_so(lottery):
    result = evaluate(Recaller(), spec_for(lottery | {"args": {"long": 10**12}}, episodes=40, max_episode_steps=50))
    cut = round((result.score - 1) * 40 / 49)
    assert 0 < cut < 40
    assert result.notes[0].startswith(f"{cut} of 40 evaluation episodes were cut off at 50 steps")
    assert result.extras == ()  # the episodes that were cut off have no "short"


def test_a_built_in_task_without_a_time_limit_is_cut_off_too():
    class Pacer(Recaller):
        def step(self, observation, *_):
            return np.float32(observation[0][:, 1:2] <= 0)

    result = evaluate(Pacer(), spec_for({"id": "cue_corridor"}, episodes=4, max_episode_steps=12))
    assert result.score == pytest.approx(-1)
    assert result.notes[0].startswith("4 of 4")


def test_extra_scores_by_hand():
    env = {"id": "repeat_previous", "args": {"length": 16}, "test_args": {"length": 40}}
    settings = {"episodes": 8, "memory_length": [2, 3], "memory_probe": True}
    result = evaluate(Recaller(), spec_for(env, **settings))
    # Of the 13 steps that count, a wipe every 4 leaves steps 3, 7, 11 and 15 answerable, and one every 8 all but 3.
    wiped = {"1": -1, "2": -1, "4": (4 - 9) / 13, "8": (10 - 3) / 13, "16": 1}
    assert {(extra.kind, extra.label): extra.score for extra in result.extras} == pytest.approx(
        {("test_args", "length=40"): 1, ("memory_length", "2"): -1, ("memory_length", "3"): 1}
        | {("memory_wipe", label): score for label, score in wiped.items()},
        abs=1e-5,
    )
    assert evaluate(Recaller(), spec_for(env, phase="search", **settings)).extras == ()


def test_test_args_reach_the_environment():
    result = evaluate(Recaller(), spec_for({"id": "repeat_previous", "test_args": {"delay": 5}}))
    assert result.score == 1
    assert result.extras == (ExtraScore("test_args", "delay=5", pytest.approx(-0.53, abs=0.05)),)


def test_actions_that_are_not_finite_mean_divergence():
    class Broken(Recaller):
        def step(self, *inputs):
            return np.nan * super().step(*inputs)

    with pytest.raises(Diverged):
        evaluate(Broken(), spec_for({"id": "stateless_pendulum"}))


def test_return_log_keeps_the_last_hundred_across_a_resume():
    log = ReturnLog()
    none, unknown = Ended([], 0), Diagnostics()
    assert log.progress(1, 0.5, none, unknown) == Progress(1, 0.5, 0, None, None, None)
    second = log.progress(2, 1.0, Ended(range(150), 600), Diagnostics(replay_error=1e-7))
    assert second == Progress(2, 1.0, 150, 74.5, 99.5, 1e-7, episode_length=4)
    assert ReturnLog(log.recent).progress(3, 2.0, none, unknown) == Progress(3, 2.0, 0, None, 99.5, None)
