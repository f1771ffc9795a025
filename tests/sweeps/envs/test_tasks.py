"""Each built-in task against its original, against hand-worked episodes, and on both array libraries."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from sweeps import check_task
from sweeps.envs.arrays import NUMPY
from sweeps.envs.make import make_env
from sweeps.envs.tasks import TASKS
from sweeps.spec import EnvConfig


def env_of(name, **args):
    return make_env(EnvConfig(id=name, args=args))


def step(task, state, action, noise=0.0):
    noise = np.full((1, task.noise_size), noise, np.float32)
    state, *outcome = task.step(NUMPY, state, np.float32([action]).reshape(1, -1), noise)
    return state, task.observe(NUMPY, state)[0], *(each.item() for each in outcome)


def noise_that_deals(suit, left):
    """Takes the card out of `left`, the count of each suit."""
    noise = (left[:suit].sum() + 0.5) / left.sum()
    left[suit] -= 1
    return noise


@pytest.mark.parametrize(
    ("name", "args", "original"),
    [
        ("repeat_previous", {}, "popgym-RepeatPreviousEasy-v0"),
        ("repeat_previous", {"delay": 31, "length": 103}, "popgym-RepeatPreviousMedium-v0"),
        ("repeat_first", {}, "popgym-RepeatFirstEasy-v0"),
        ("repeat_first", {"length": 415}, "popgym-RepeatFirstMedium-v0"),
    ],
)
def test_card_twins_match_popgym(name, args, original):
    task, env, random = TASKS[name](**args), env_of(original), np.random.default_rng(0)
    assert (task.observation_space, task.action_space) == (env.observation_space, env.action_space)
    for seed in range(5):
        left, ended = np.full(4, (task.max_steps + 1) // 4), False
        state = task.reset(NUMPY, np.float32([[noise_that_deals(env.reset(seed=seed)[0], left)]]))
        while not ended:
            action = random.integers(4)
            suit, reward, ended, truncated, _ = env.step(action)
            state, *ours = step(task, state, action, noise_that_deals(suit, left))
            assert ours == [suit, pytest.approx(reward), ended, truncated]


@pytest.mark.parametrize(("cards", "original"), [(52, "popgym-AutoencodeEasy-v0"), (104, "popgym-AutoencodeMedium-v0")])
def test_autoencode_matches_popgym(cards, original):
    task, env, random = TASKS["autoencode"](cards=cards), env_of(original), np.random.default_rng(0)
    assert (task.observation_space, task.action_space) == (env.observation_space, env.action_space)
    for seed in range(3):
        left, (seen, _), ended = np.full(4, cards // 4), env.reset(seed=seed), False
        state = task.reset(NUMPY, np.float32([[noise_that_deals(seen[1], left)]]))
        assert task.as_observation(task.observe(NUMPY, state)[0]) == seen
        while not ended:
            action = random.integers(4) if seed else task.reveal(NUMPY, state).argmax()
            seen, reward, ended, truncated, _ = env.step(action)
            state, ours, *outcome = step(task, state, action, noise_that_deals(seen[1], left) if left.any() else 0.5)
            assert (tuple(ours), outcome) == (seen, [pytest.approx(reward), ended, truncated]) and (seed or reward >= 0)


@pytest.mark.parametrize(("cards", "suits", "level"), [(52, 2, "Easy"), (104, 4, "Medium"), (208, 13, "Hard")])
def test_count_recall_matches_popgym(cards, suits, level):
    task, env = TASKS["count_recall"](cards=cards, suits=suits), env_of(f"popgym-CountRecall{level}-v0")
    assert (task.observation_space, task.action_space) == (env.observation_space, env.action_space)
    for error in (0, 1):
        left, (seen, _), ended = np.full((2, suits), cards // suits), env.reset(seed=error), False
        state = task.reset(NUMPY, np.float32([[*map(noise_that_deals, seen, left)]]))
        while not ended:
            action = abs(task.reveal(NUMPY, state).argmax() - error)
            seen, reward, ended, truncated, _ = env.step(action)
            state, ours, *outcome = step(task, state, action, [*map(noise_that_deals, seen, left)])
            assert (ours.tolist(), outcome) == (seen.tolist(), [pytest.approx(reward), ended, truncated])
            assert (reward > 0) != error


def test_cards_are_a_fair_shuffle_of_a_whole_deck():
    task, random, count = TASKS["repeat_previous"](), np.random.default_rng(0), 4000
    noise = random.random((52, count, 1), np.float32)
    noise[:, 0], noise[:, 1] = 0, np.nextafter(np.float32(1), 0)
    states = [task.reset(NUMPY, noise[0])]
    for each in noise[1:]:
        states.append(task.step(NUMPY, states[-1], np.zeros((count, 1), np.float32), each)[0])
    suits = np.array([task.observe(NUMPY, state) for state in states])[..., None] == np.arange(4)
    assert (suits.sum(0) == 13).all()
    assert np.abs(suits.mean(1) - 0.25).max() < 0.03
    assert (suits[1:] & suits[:-1]).sum(-1).mean() == pytest.approx(12 / 51, abs=0.004)


@pytest.mark.parametrize("delay", [0, 1, 4])
def test_repeat_after_me_matches_rllib(delay, rllib_examples):
    env = rllib_examples("repeat_after_me_env").RepeatAfterMeEnv({"repeat_delay": delay, "episode_len": 19 + delay})
    task, random, ended = TASKS["repeat_after_me"](delay=delay, length=20), np.random.default_rng(0), False
    np.random.seed(0)
    state = task.reset(NUMPY, np.float32([[0.9 * env.reset()[0]]]))
    while not ended:
        action = random.integers(2)
        bit, reward, ended, _, _ = env.step(action)
        state, *ours = step(task, state, action, 0.9 * bit)
        assert ours == [bit, reward, ended, False]


@pytest.mark.parametrize("zero_velocities", [False, True])
def test_cartpole_matches_the_original(zero_velocities, rllib_examples):
    bare = (
        gymnasium.make("CartPole-v1") if zero_velocities else rllib_examples("stateless_cartpole").StatelessCartPole()
    )
    env = gymnasium.wrappers.TimeLimit(bare, 200)
    task, random, endings = (
        TASKS["stateless_cartpole"](zero_velocities=zero_velocities),
        np.random.default_rng(0),
        set(),
    )
    for seed in range(8):
        env.reset(seed=seed)
        for time in range(200):
            body = np.float32(env.unwrapped.state)
            action = [random.integers(2), int(body[2] + body[3] > 0)][seed % 2]
            seen, reward, terminated, truncated, _ = env.step(action)
            state, observation, *ours = step(task, (np.float32([time]), body[None]), action)
            np.testing.assert_allclose(state[1][0], env.unwrapped.state, atol=1e-6)
            np.testing.assert_allclose(observation, seen * [1, 0, 1, 0] if zero_velocities else seen, atol=1e-6)
            assert ours == [reward, terminated, truncated]
            if terminated or truncated:
                endings.add(terminated)
                break
    assert endings == {True, False}


def test_pendulum_matches_the_original(rllib_examples):
    original = gymnasium.wrappers.TimeLimit(rllib_examples("stateless_pendulum").StatelessPendulum(), 200)
    env, random = env_of("stateless_pendulum"), np.random.default_rng(0)
    original.reset(seed=0)
    env.reset(seed=0)
    env._state = (np.float32([0]), *np.float32(original.unwrapped.state)[:, None])
    for _ in range(200):
        original.unwrapped.state = np.concatenate(env._state[1:]).astype(float)
        torque = np.float32(random.uniform(-3, 3, 1))
        ours, theirs = env.step(torque), original.step(torque)
        np.testing.assert_allclose([*ours[0], ours[1]], [*theirs[0], theirs[1]], atol=1e-5)
        assert env._state[2].item() == pytest.approx(original.unwrapped.state[1], abs=1e-5)
        assert ours[2:4] == theirs[2:4]


@pytest.mark.parametrize(("answer", "reward"), [(0, 1), (1, -1)])
def test_memory_chain_by_hand(answer, reward):
    task = TASKS["memory_chain"](length=4, bits=3)
    state = task.reset(NUMPY, np.float32([[0.9, 0.7, 0.7, 0.2]]))  # bits 1, 1, 0; the last is asked for
    seen = [task.observe(NUMPY, state)[0].tolist()]
    for _ in range(4):
        state, observation, *outcome = step(task, state, 1)
        seen.append(observation.tolist())
        assert outcome == [0, False, False]
    assert seen == [[1, 0, 1, 1, -1], [1, 0, 1, 1, -1], [0.75, 0, 0, 0, 0], [0.5, 0, 0, 0, 0], [0.25, 2, 0, 0, 0]]
    assert step(task, state, answer)[2:] == (reward, True, False)


def test_tmaze_by_hand():
    task = TASKS["tmaze"](length=2)
    state = task.reset(NUMPY, np.float32([[0.9]]))
    assert task.observe(NUMPY, state).tolist() == [[1, 0]]
    for action, at_junction in [(2, 0), (0, 0), (1, 0), (0, 1), (0, 1)]:
        state, observation, *outcome = step(task, state, action)
        assert (observation.tolist(), outcome) == ([0, at_junction], [0, False, False])
    assert step(task, state, 2)[2:] == (1, True, False)
    assert step(task, state, 1)[2:] == (0, True, False)
    for time in range(6, 13):
        state, _, *outcome = step(task, state, 0)
        assert outcome == [0, False, time == 12]


def played(name, actions, noise=0.9, **args):
    """The observations, the first included, and the rewards of one whole episode."""
    task = TASKS[name](**args)
    state = task.reset(NUMPY, np.full((1, task.noise_size), noise, np.float32))
    seen, rewards = [task.observe(NUMPY, state)[0].tolist()], []
    for count, action in enumerate(actions, 1):
        state, observation, reward, *ending = step(task, state, action, 0.5)
        assert ending == [count == len(actions), False]
        seen, rewards = [*seen, observation.tolist()], [*rewards, reward]
    return seen, rewards


def test_timed_tmazes_by_hand():
    right, up, left, down = range(4)
    assert played("passive_tmaze", [right, right, up], length=2) == ([[0, 1], [0, 0], [1, 0], [1, 1]], [0, 0, 1])
    assert played("passive_tmaze", [right, right, up], 0.1, length=2) == ([[0, -1], [0, 0], [1, 0], [1, 1]], [0, 0, 0])
    assert played("passive_tmaze", [up, right, right], length=2) == ([[0, 1], [0, 0], [0, 0], [1, 0]], [-0.5, -0.5, 0])
    seen, rewards = played("active_tmaze", [left, right, right, right, down], 0.1, length=2)
    assert (seen, rewards) == ([[0, 0], [0, -1], [0, 0], [0, 0], [1, 0], [1, -1]], [0, 0, 0, 0, 1])
    seen, rewards = played("active_tmaze", [left] * 5, length=2)
    assert (seen[:3], rewards) == ([[0, 0], [0, 1], [0, 0]], [0, -0.5, -0.5, -0.5, 0])
    # A goal cell has a wall on its left.
    assert played("active_tmaze", [right, right, up, left, up], length=2)[0][3:] == [[1, 1]] * 3


@pytest.mark.parametrize(("turn", "reward"), [(1, 4), (0, -0.1)])
def test_bakker_tmaze_by_hand(turn, reward):
    north, south, east, west = range(4)
    start, hallway, junction = [1, 1, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]
    seen, rewards = played("bakker_tmaze", [west, east, north, west, east, south, east, east, turn], length=1)
    assert seen[:-1] == [start, start, hallway, hallway, start, hallway, hallway, junction, junction]
    assert rewards == pytest.approx([0] * 8 + [reward])


def test_bandit_by_hand():
    seen, rewards = played("bandit", [1, 0, 1], noise=[0.2, 0.8], arms=2, pulls=3)
    assert (seen, rewards) == ([[0, 0, 0], [0, 1, 1], [1, 0, 0], [0, 1, 1]], [1, 0, 1])


@pytest.mark.parametrize(("action", "rewards"), [(1, [-0.1] * 2 + [-1.6]), (0, [-0.1] * 6 + [1.6])])
def test_cue_corridor_by_hand(action, rewards):
    task = TASKS["cue_corridor"]()
    state = task.reset(NUMPY, np.float32([[0.99, 0.1]]))  # at 0.4, and the left end pays
    for _ in range(2):
        state, observation, *outcome = step(task, state, action)
        assert (observation.tolist(), outcome) == (pytest.approx([1, 0.4, -1]), [0, False, False])
    for moves, reward in enumerate(rewards, 1):
        state, observation, *outcome = step(task, state, action)
        assert observation.tolist() == pytest.approx([0, 0.4 + 0.2 * moves * (2 * action - 1), 0])
        assert outcome == [pytest.approx(reward), moves == len(rewards), False]


@pytest.mark.parametrize("shuffle", [False, True])
def test_visual_match_is_solved_from_its_first_and_last_frames(shuffle):
    env, answers = env_of("visual_match", delay=3, shuffle=shuffle), set()
    for seed in range(60):
        cue = env.reset(seed=seed)[0]
        assert sorted(cue.sum((0, 1)) / 255) == [0, 0, 36]
        *waiting, choice = (env.step(0)[0] for _ in range(3))
        assert all((frame == frame[..., :1]).all() for frame in waiting)
        colour = cue.sum((0, 1)).argmax()
        bar = choice[0, :, colour].argmax() // 4
        answers.add((colour, bar))
        assert env.step((bar + seed % 3) % 3)[1:4] == (seed % 3 == 0, True, False)
    assert len(answers) == (9 if shuffle else 3)


@pytest.mark.parametrize("name", TASKS)
def test_registered_with_gymnasium_and_keeps_its_declared_bounds(name):
    env = gymnasium.make(f"sweeps.envs:memsweep/{name}-v0")
    check_env(env.unwrapped, skip_render_check=True)
    task = env.unwrapped.task
    env.action_space.seed(0)
    for seed in range(5):
        env.reset(seed=seed)
        steps = [env.step(env.action_space.sample())]
        while not any(steps[-1][2:4]):
            steps.append(env.step(env.action_space.sample()))
        assert all(env.observation_space.contains(each[0]) for each in steps)
        assert task.truncates or not steps[-1][3]
        if task.max_steps:
            assert len(steps) <= task.max_steps
            assert task.score_range[0] <= round(sum(each[1] for each in steps), 6) <= task.score_range[1]


@pytest.mark.parametrize("name", TASKS)
def test_keeps_the_contract_compiled_too(name):
    short = {key: 8 for key in ("length", "cards") if key in TASKS[name].Options.model_fields}
    check_task(name, **short)
    assert TASKS[name].memory_kind and TASKS[name](full_state=True).score_range
