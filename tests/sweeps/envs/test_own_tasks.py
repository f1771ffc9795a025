"""A user's own task: what `check_task` finds in one, and that a sound one trains like ours."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import sweeps
from archs.references import resolve
from sweeps.cli import main
from sweeps.envs.arrays import NUMPY
from sweeps.envs.task import sign
from sweeps.envs.vector import make_vector_env
from sweeps.spec import EnvConfig

EXAMPLE = Path(__file__).parents[3] / "examples" / "key_door.py"


class Cue(sweeps.Task):
    def configure(self):
        self.observation_space, self.action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(2)
        self.score_range, self.max_steps = (0, 1), 4

    def reset(self, xp, noise):
        return xp.zeros_like(noise[:, 0]), sign(xp, noise[:, 0] > 0.5)

    def observe(self, xp, state):
        return xp.columns([state[0] / 4, state[1] * xp.to_float(state[0] < 1)])

    def step(self, xp, state, action, noise):
        ended = state[0] >= 3
        reward = xp.to_float(ended & (2 * action[:, 0] - 1 == state[1]))
        return (state[0] + 1, state[1]), reward, ended, xp.zeros_like(ended)


def after(method, change):
    """Cue, with `change(self, result, xp, ...)` applied to what one method returns."""

    def changed(self, *arguments):
        return change(self, getattr(Cue, method)(self, *arguments), *arguments)

    changed.__name__ = method
    return type("Broken", (Cue,), {method: changed})


def replaced(outcome, index, value):
    return (*outcome[:index], value, *outcome[index + 1 :])


class CueOnSelf(Cue):
    def reset(self, xp, noise):
        time, self.cue = super().reset(xp, noise)
        return time, self.cue

    def step(self, xp, state, action, noise):
        return super().step(xp, (state[0], self.cue), action, noise)


class CountsEpisodes(Cue):
    episodes = 0

    def reset(self, xp, noise):
        self.episodes += 1
        return xp.zeros_like(noise[:, 0]), xp.zeros_like(noise[:, 0]) + 1 / self.episodes


BROKEN = [
    (after("configure", lambda task, _: setattr(task, "action_space", spaces.Discrete(2, start=1))), "start at 0"),
    (after("configure", lambda task, _: setattr(task, "action_space", spaces.Box(0, np.inf))), "finite bounds"),
    (after("configure", lambda task, _: setattr(task, "score_range", (0, 0.5))), "outside `score_range`"),
    (after("configure", lambda task, _: setattr(task, "max_steps", 3)), "outlasted `max_steps`"),
    (after("reset", lambda _, state, *__: (state[0][:1], state[1])), "`reset`.*a row for every copy"),
    (after("reset", lambda _, state, *__: (state[0], state[1] > 0)), "floats alone"),
    (after("reset", lambda _, state, *__: (state[0], np.float32(np.random.rand(7)))), "`reset` gave two results"),
    (after("observe", lambda _, seen, *__: seen[:, :1]), r"`observe` must return the shape \(7, 2\)"),
    (after("observe", lambda _, seen, *__: 1.2 * abs(seen) * [1, 0]), r"`observe` gave \[1.2 0. \], which is outside"),
    (after("observe", lambda _, seen, *__: seen * np.nan), "`observe` gave"),
    (after("observe", lambda _, seen, *__: seen / 2 - seen.mean(0) / 2), "In `observe`, one copy depends"),
    (after("observe", lambda _, seen, *__: np.tanh(np.asarray(seen))), "cannot be compiled"),
    (after("observe", lambda _, seen, *__: seen if seen[0, 0] >= 0 else -seen), "cannot be compiled.*no `if`"),
    (after("observe", lambda _, seen, xp, __: seen if xp is NUMPY else -seen), "other values when compiled"),
    (after("observe", lambda _, seen, xp, __: xp.tanh(seen)), "`observe` raised AttributeError"),
    (after("step", lambda _, out, *__: out[:3]), "must return \\(state, reward"),
    (after("step", lambda _, out, *__: replaced(out, 0, out[0][:1])), "the shapes that `reset` gives"),
    (after("step", lambda _, out, *__: replaced(out, 1, out[1][:, None])), "`reward` as one float"),
    (after("step", lambda _, out, *__: replaced(out, 1, out[1] + np.inf)), "not finite"),
    (after("step", lambda _, out, *__: replaced(out, 2, out[1])), "`terminated` as one bool"),
    (after("step", lambda _, out, *__: replaced(out, 3, out[2])), "both terminated and truncated"),
    (after("step", lambda _, out, *__: (*out[:2], out[3], out[2])), "set `truncates = True`"),
    (after("step", lambda _, out, __, state, *___: state[0].fill(9) or out), "`step` may not change its arguments"),
    (CueOnSelf, "`step` gave two results.*survive a reset"),
    (CountsEpisodes, "`reset` gave two results.*survive a reset"),
]


def test_a_sound_task_passes_and_is_a_gymnasium_environment():
    sweeps.check_task(Cue)
    check_env(Cue.as_env(), skip_render_check=True)


@pytest.mark.parametrize(("task", "complaint"), BROKEN, ids=[complaint for _, complaint in BROKEN])
def test_a_broken_task_is_caught(task, complaint):
    with pytest.raises(AssertionError, match=complaint):
        sweeps.check_task(task)


def test_a_dry_run_names_the_fault_and_the_line(tmp_path, capsys):
    source = EXAMPLE.read_text().replace("has_key = xp.maximum(", "has_key = np.maximum(")
    line = source[: source.index("np.maximum(")].count("\n") + 1
    (tmp_path / "game.py").write_text(source)
    (tmp_path / "space.yaml").write_text("envs: ['game.py:KeyDoor']\narchs: [none]\n")
    assert main(["run", "--space", str(tmp_path / "space.yaml"), "--dry-run"]) == 2
    said = capsys.readouterr().err
    assert "game.py:KeyDoor: The task cannot be compiled" in said and f"(game.py, line {line})" in said


def test_the_two_key_and_door_games_are_the_same():
    sweeps.check_task(f"{EXAMPLE}:KeyDoor")
    twin, task, endings = resolve(f"{EXAMPLE}:KeyDoorEnv")(), resolve(f"{EXAMPLE}:KeyDoor")(), set()
    twin.action_space.seed(0)
    for seed in range(100):
        seen, ended = twin.reset(seed=seed)[0], False
        state = task.reset(NUMPY, (twin.key[None] + 0.5) / 3)
        while not ended:
            np.testing.assert_array_equal(task.observe(NUMPY, state)[0], seen)
            action = twin.action_space.sample()
            seen, *theirs, _ = twin.step(action)
            state, *ours = task.step(NUMPY, state, np.float32([[action]]), None)
            assert [each.item() for each in ours] == theirs
            ended = any(theirs[1:])
        endings.add(tuple(theirs))
    assert len(endings) == 3


def test_a_sampled_action_is_cut_to_its_bounds_whichever_way_the_task_steps():
    vectors = [make_vector_env(EnvConfig(id="stateless_pendulum"), 1) for _ in range(2)]
    for each in vectors:
        each.reset(0)
    beyond, at_bound = (each.step(np.float32([[torque]]))[1] for each, torque in zip(vectors, (5, 1), strict=True))
    assert beyond == at_bound
