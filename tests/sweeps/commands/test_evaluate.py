"""A policy from a real sweep, scored again by the command and by hand."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import popgym  # noqa: F401
import pytest
from PIL import Image

import analysis
import archs
from analysis.errors import InputError
from analysis.store import writing
from sweeps import engines
from sweeps.cli import main
from sweeps.engines.saved import evaluate_saved
from sweeps.search.sweep import run_sweep
from sweeps.space import load_space, stored_space
from sweeps.spec import RunSpec

pytestmark = pytest.mark.usefixtures("one_probe")

SPACE = {
    "preset": None,
    "steps": 20_000,
    "envs": [{"id": "repeat_previous", "test_args": {"delay": 6}}],
    "train": {"lr": 2e-3, "gamma": 0.9, "lambda": 0.8, "num_envs": 16},
    "archs": {"gtrxl": {"core": "gtrxl", "size": 32, "memory_length": 4}},
    "test": {"seeds": 1, "episodes": 200, "memory_length": [1], "memory_probe": True},
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory, sweep_in_this_process):
    folder = tmp_path_factory.mktemp("sweep")
    sweep_in_this_process(load_space(SPACE), folder)
    results = analysis.load(folder)
    (run,) = results.runs.itertuples()
    extras = {(row.kind, row.label): row.score for row in results.evaluations.itertuples()}
    return folder / run.policy, run.score, extras


def scored(capsys, policy, *options):
    assert main(["evaluate", str(policy), "--json", *options]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_policy_stepped_by_hand_in_the_original_scores_what_the_store_says(sweep):
    folder, stored, _ = sweep
    policy, env, returns = archs.load_policy(folder, seed=0), gymnasium.make("popgym-RepeatPreviousEasy-v0"), []
    for seed in range(60):
        policy.reset()
        (observation, _), rewards, ended = env.reset(seed=seed), [0.0], False
        while not ended:
            observation, reward, ended, _, _ = env.step(policy.act(observation, rewards[-1]))
            rewards.append(reward)
        returns.append(sum(rewards))
    print(f"by hand {np.mean(returns):.3f} with deviation {np.std(returns):.3f}; stored {stored:.3f}")
    assert stored > 0  # without memory it would be below -0.3
    assert np.mean(returns) == pytest.approx(stored, abs=3 * np.std(returns) * np.sqrt(1 / 60 + 1 / 200))


def test_the_command_repeats_every_stored_score(sweep, capsys):
    folder, stored, extras = sweep
    assert scored(capsys, folder)["score"] == pytest.approx(stored, abs=1e-3)
    for options, key in [
        ("--env-arg delay=6", ("test_args", "delay=6")),
        ("--memory-length 1", ("memory_length", "1")),
    ]:
        assert scored(capsys, folder, *options.split())["score"] == pytest.approx(extras[key], abs=1e-3)
        assert extras[key] < -0.3
    assert extras["memory_wipe", "2"] < -0.3 < extras["memory_wipe", "16"] < extras["memory_wipe", "64"] == stored


def test_evaluations_are_added_to_a_finished_sweep_from_its_policy(sweep, tmp_path, capsys):
    policy, _, extras = sweep
    folder = shutil.copytree(policy.parents[1], tmp_path / "copy")
    with writing(folder) as store:  # so that what training's own evaluation gave must be found again
        store.execute("DELETE FROM evaluations WHERE kind != 'test_args'")
    before = analysis.load(folder)
    run_sweep(stored_space(folder, ["envs.0.test_args.delay={grid: [2, 6]}"]), folder, report=False, summary=False)
    assert "0 of 1 runs to do" in capsys.readouterr().out
    after = analysis.load(folder)
    added = {(row.kind, row.label): row.score for row in after.evaluations.itertuples()}
    assert added.pop(("test_args", "delay=2")) == scored(capsys, policy, "--env-arg", "delay=2")["score"]
    assert added == pytest.approx(extras, abs=1e-3)
    assert after.runs.equals(before.runs) and after.curves.equals(before.curves)
    assert "Evaluations were added to 1 test run" in after.launches.notes.iloc[-1]
    assert after.figure("test_delay").axes[0].lines[-1].get_xdata() == [3, 3]  # the task's default


def test_a_policy_cannot_bring_code_of_its_own_to_an_added_evaluation(sweep, tmp_path):
    folder = shutil.copytree(sweep[0], tmp_path / "policy")
    spec = RunSpec.model_validate(json.loads((folder / "origin.json").read_text())["spec"])
    (folder / "policy.json").write_text((folder / "policy.json").read_text().replace('"gtrxl"', '"other.py:Core"'))
    with pytest.raises(ValueError, match=r"names code that the space does not: other\.py:Core"):
        evaluate_saved(folder, spec)


def test_episodes_seed_and_deterministic(sweep, capsys):
    folder, stored, _ = sweep
    assert scored(capsys, folder, "--deterministic")["score"] > stored
    first, second = (scored(capsys, folder, "--episodes", "7", "--seed", seed) for seed in "12")
    assert first["episodes"] == 7 and first != second
    assert main(["evaluate", str(folder), "--episodes", "1"]) == 0
    assert capsys.readouterr().out.endswith(" over 1 episodes of repeat_previous\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--env-arg dealy=8", "Did you mean 'delay'"),
        ("--env-arg delay", "KEY=VALUE"),
        ("--env-arg delay=[", "--env-arg"),
        ("--episodes 0", "at least 1"),
        ("--memory-length 99999999", "memory_length"),
    ],
)
def test_bad_options_exit_with_2(options, message, sweep, capsys):
    assert main(["evaluate", str(sweep[0]), *options.split()]) == 2
    assert message in capsys.readouterr().err


def test_the_wrong_folder_gets_a_hint(sweep, capsys):
    assert main(["evaluate", str(sweep[0].parent)]) == 2
    assert f"such as {sweep[0]}" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["origin.json", "policy.json", "weights.npz"])
def test_a_damaged_file_exits_with_2(name, sweep, tmp_path, capsys):
    copy = shutil.copytree(sweep[0], tmp_path / "policy")
    (copy / name).write_bytes((copy / name).read_bytes()[:40])
    assert main(["evaluate", str(copy)]) == 2
    assert str(copy) in capsys.readouterr().err


LOUD = """\
import ctypes, os

def wrap(env):
    print("from Python")
    os.system("echo from a simulator")
    ctypes.CDLL(None).puts(b"from a buffer in C")
    return env
"""


def test_what_an_environment_prints_stays_out_of_the_json(sweep, tmp_path):
    (tmp_path / "loud.py").write_text(LOUD)
    origin = shutil.copytree(sweep[0], tmp_path / "policy") / "origin.json"
    origin.write_text(origin.read_text().replace('"wrappers": []', '"wrappers": [{"id": "loud.py:wrap"}]'))
    command = [sys.executable, "-c", "import sys, sweeps.cli; sys.exit(sweeps.cli.main())", "evaluate", origin.parent]
    options = ["--json", "--episodes", "2", "--code", tmp_path]
    done = subprocess.run([*command, *options], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["episodes"] == 2
    assert all(f"from {source}" in done.stderr for source in ("Python", "a simulator", "a buffer in C"))


def test_the_views_show_what_was_scored_and_the_step_that_matters(sweep, capsys, tmp_path):
    files = {"--trace": tmp_path / "t.csv", "--video": tmp_path / "v.gif", "--dependence": tmp_path / "d.png"}
    summary = scored(capsys, sweep[0], "--episodes", "20", *(str(word) for pair in files.items() for word in pair))
    trace = pd.read_csv(files["--trace"])
    assert trace.groupby("episode").step.agg(list).tolist() == [list(range(51))] * 20
    assert trace.groupby("episode").reward.sum().mean() == pytest.approx(summary["score"], abs=1e-5)
    asked = trace[trace.step >= 3]
    assert ((asked.action == trace.observation.shift(3)[asked.index]) == (asked.reward > 0)).all()

    policy = archs.load_policy(sweep[0])
    for row in trace[trace.episode == 7].itertuples():
        policy.act(int(row.observation))
        assert [*policy.probabilities, policy.value] == pytest.approx(row[5:10], abs=1e-4)
    assert policy.probabilities.sum() == pytest.approx(1) and any(part.any() for part in policy.state)

    changes = np.array(summary["dependence"])
    assert (changes.argmax(), len(changes)) == (3, 51) and not changes[5:].any()  # its window is 4
    with Image.open(files["--video"]) as video, Image.open(files["--dependence"]) as figure:
        assert (video.n_frames, figure.format) == (3 * 51, "PNG")
    assert main(["evaluate", str(sweep[0]), "--video", str(tmp_path / "v.mp4")]) == 2


def test_a_run_starts_from_a_saved_policy_that_fits(sweep, tmp_path):
    folder, stored, _ = sweep
    space = SPACE | {"steps": 1, "archs": {"gtrxl": SPACE["archs"]["gtrxl"] | {"init_from": str(folder)}}}
    loaded = load_space(space, ["train.lr=1e-9"])
    assert {Path(name).name for name in loaded.user_files} == {"policy.json", "weights.npz"}
    trainer = engines.start(
        RunSpec(arch="a", env="e", phase="search", trial=0, seed=1, config=loaded.cells[0].config({}))
    )
    trainer.train()
    saved, now = archs.load_policy(folder).named_weights(), trainer.policy().named_weights()
    assert sum(weight.size for weight in saved.values()) == trainer.params
    np.testing.assert_allclose(now["policy_head.kernel"], saved["policy_head.kernel"], atol=1e-6)
    assert trainer.evaluate().score == pytest.approx(stored, abs=0.1)

    changes = ["archs.gtrxl.size={choice: [32, 16]}", f"archs.gru.init_from={tmp_path}"]
    with pytest.raises(
        InputError, match=r"(?s)init_from.*towers.0.core.resize.kernel is of shape \(64, 32\).*is missing"
    ):
        load_space(space, changes)
