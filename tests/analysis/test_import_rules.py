"""The rule of `memsweep import`: an ordinary log is read rightly, and an ambiguous one is refused with its flag."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest

from analysis import tables
from analysis.findings import Findings
from analysis.findings.recommendation import recommendations

NAMES = ("--arch", "a", "--env", "e")
CELL = ("a", "e")
SB3 = "time/total_timesteps,rollout/ep_rew_mean"
EPISODIC = "charts/episodic_return"
ZOO_CONFIG = """!!python/object/apply:collections.OrderedDict
- - - learning_rate
    - {lr}
  - - policy_kwargs
    - activation_fn: !!python/name:torch.nn.modules.activation.ReLU ''
      hook: !!python/object/apply:os.mkdir [{trace}]
"""
ZOO_ARGS = """!!python/object/apply:collections.OrderedDict
- - [algo, ppo]
  - [seed, {seed}]
  - [log_folder, logs{seed}]
  - [hyperparams, {hyperparams}]
"""


@pytest.fixture
def table(tmp_path):
    def make(header, rows, name="runs.csv", end="\n"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + end)
        return path

    return make


def statuses(found):
    return Counter(run.status for run in found.runs)


def refusal(imported, *arguments):
    found = imported(*arguments, code=2)
    assert not found.runs
    return found.err


def recommended(found):
    return [choice.arch for choice in recommendations(Findings(found.results))]


@pytest.mark.parametrize(
    "header",
    [
        "algorithm,env,run,steps,return",
        "model,task,seed,timesteps,reward",
        "Architecture,Environment,Seed,Total Timesteps,Mean Reward",
    ],
)
def test_the_usual_other_names_of_columns_are_read(table, imported, header):
    runs = [("a", 0, 1), ("a", 1, 2), ("b", 0, 9), ("b", 1, 10)]
    rows = [(arch, "e", run, steps + run, score) for arch, run, score in runs for steps in (500, 1000)]
    assert imported(table(header, rows)).scores == {CELL: [1, 2], ("b", "e"): [9, 10]}


@pytest.mark.parametrize("column", ["worker", "lr", "condition"])
@pytest.mark.parametrize("shift", [0, 1])
def test_an_unknown_column_that_sorts_the_rows_is_a_question(table, imported, column, shift):
    rows = [(kind, steps + kind * shift, kind * steps) for steps in (100, 200, 300) for kind in (1, 2)]
    path = table(f"{column},steps,return", rows)
    assert f"--column {column}=seed" in refusal(imported, path, *NAMES)
    assert imported(path, *NAMES, "--column", f"{column}=seed").scores == {CELL: [300, 600]}


def test_a_column_of_settings_keeps_runs_apart(table, imported):
    rows = [(seed, 0.1 if seed < 2 else 0.2, steps, seed) for seed in range(4) for steps in (100, 200)]
    path = table("seed,lr,steps,return", rows)
    assert "--column lr=setting" in refusal(imported, path, *NAMES)
    found = imported(path, *NAMES, "--column", "lr=setting")
    assert found.scores == {("a[lr=0.1]", "e"): [0, 1], ("a[lr=0.2]", "e"): [2, 3]}


def test_a_loss_that_is_named_in_words_is_a_setting(table, imported):
    rows = [(seed, loss, steps, seed) for seed, loss in enumerate(["mse", "huber"]) for steps in (100, 200)]
    assert "--column loss=setting" in refusal(imported, table("seed,loss,steps,return", rows), *NAMES)


def test_a_loss_a_time_or_a_schedule_is_no_question(table, imported):
    rows = [(seed, 100 * i, i + seed, 1 / (i + seed), 3 * i + seed, 1 / i) for seed in (0, 1) for i in range(1, 9)]
    assert imported(table("seed,steps,return,loss,wall_time,lr", rows), *NAMES).scores == {CELL: [8, 9]}


def test_a_table_of_final_scores_needs_no_steps(table, imported):
    rows = [("a", "e", 0, 1, 100), ("a", "e", 1, 3, 100), ("b", "e", 0, 5, 100)]
    found = imported(table("model,task,seed,score,episodes", rows))
    assert found.scores == {CELL: [1, 3], ("b", "e"): [5]}
    assert found.results.curves.empty and not found.err


@pytest.mark.parametrize(
    ("header", "name", "lacking"),
    [
        ("arch,seed,steps,loss", "runs.csv", "has no 'return'"),
        ("arch,seed,loss,return", "runs.csv", "has no column of steps"),
        ("r,t,x,y", "0.monitor.csv", "has no column l"),
        ("time/fps,time/iterations,train/loss,rollout/ep_rew_mean", "progress.csv", "steps"),
    ],
)
def test_a_refusal_says_which_column_is_missing(table, imported, header, name, lacking):
    assert lacking in refusal(imported, table(header, [(1, 0, 1, 1), (1, 0, 2, 2)], name))


def test_a_linked_or_copied_run_counts_once(tmp_path, write, imported):
    for number in (1, 2):
        write.monitor(tmp_path / f"ppo/Maze-v0_{number}/0.monitor.csv", [number, 3 * number])
    (tmp_path / "ppo/latest").symlink_to(tmp_path / "ppo/Maze-v0_2")
    (tmp_path / "ppo/Maze-v0_1/1.monitor.csv").hardlink_to(tmp_path / "ppo/Maze-v0_1/0.monitor.csv")
    (tmp_path / "ppo/loop").symlink_to(tmp_path)
    shutil.copytree(tmp_path / "ppo/Maze-v0_2", tmp_path / "ppo/backup/Maze-v0_2")
    assert [(run.arch, run.score, run.steps) for run in imported(tmp_path).runs] == [("ppo", 2, 20), ("ppo", 4, 20)]


@pytest.mark.parametrize("inner", ["", "envs/"])
def test_nested_monitors_count_each_episode_once(tmp_path, write, imported, inner):
    write.monitor(tmp_path / f"{inner}0.monitor.csv", [1, 3], start=100)
    write.monitor(tmp_path / f"{inner}1.monitor.csv", [2, 6], start=100)
    write.monitor(tmp_path / "monitor.csv", [1, 2, 3, 6], start=100.5)
    assert [(run.score, run.steps) for run in imported(tmp_path, *NAMES).runs] == [(3, 40)]


def test_a_second_format_in_another_folder_counts_once(tmp_path, write, imported):
    for seed in (1, 2):
        episodes = np.random.default_rng(seed).integers(0, 99, 60)
        write.monitor(tmp_path / f"monitors/seed{seed}/0.monitor.csv", episodes)
        write.events(tmp_path / f"tb/PPO_{seed}", [(10 * n, episodes[:n].mean()) for n in range(5, 61, 5)])
    assert len(imported(tmp_path).runs) == 2


def test_runs_that_share_a_seed_but_not_their_episodes_are_separate(tmp_path, write, imported):
    for start in (17, 18):
        write.events(tmp_path / f"e__a__1__{start}", [(10, 1), (25, start)], EPISODIC)
    assert imported(tmp_path).scores == {CELL: [9, 9.5]}


@pytest.mark.parametrize("on_the_command_line", [False, True])
def test_zoo_runs_with_other_settings_are_not_pooled(tmp_path, write, imported, on_the_command_line):
    trace = tmp_path / "constructed"
    for seed, lr in enumerate([0.001, 0.001, 0.1, 0.1], 1):
        write.monitor((run := tmp_path / f"ppo/Maze-v0_{seed}") / "0.monitor.csv", [seed])
        (run / "Maze-v0").mkdir()
        (run / "Maze-v0/config.yml").write_text(ZOO_CONFIG.format(lr=1 if on_the_command_line else lr, trace=trace))
        hyperparams = json.dumps({"learning_rate": lr} if on_the_command_line else None)
        (run / "Maze-v0/args.yml").write_text(ZOO_ARGS.format(seed=seed, hyperparams=hyperparams))
    cells = {arch: scores for (arch, _), scores in imported(tmp_path).scores.items()}
    assert cells == {"ppo[learning_rate=0.001]": [1, 2], "ppo[learning_rate=0.1]": [3, 4]}
    assert not trace.exists()


def test_a_wandb_line_that_is_a_groups_mean_is_not_a_seed(table, imported):
    path = table("global_step,x - return,x - return__MIN,x - return__MAX", [(500, 2, 1, 3), (900, 5, 4, 6)])
    assert "without grouping" in refusal(imported, path, *NAMES)
    assert imported(path, *NAMES, "--ungrouped").scores == {CELL: [5]}


def curves(ends):
    """For each seed, a straight line from 0 to a return at a number of steps."""
    return [(seed, steps * i // 10, top * i / 10) for seed, (steps, top) in enumerate(ends) for i in range(1, 11)]


def test_a_run_that_stopped_short_is_missing(table, imported):
    found = imported(table("seed,steps,return", curves([(1000, 490), (990, 492), (200, 80), (200, 90)])), *NAMES)
    assert found.scores == {CELL: [490, 492]}
    assert tables.scores(found.results)[["n", "missing"]].to_numpy().tolist() == [[2, 2]]


@pytest.mark.parametrize(("answer", "scores"), [("finished", [490, 492, 495]), ("missing", [490, 492])])
def test_a_short_run_that_ends_high_is_a_question(table, imported, answer, scores):
    path = table("seed,steps,return", curves([(1000, 490), (1000, 492), (300, 495), (200, 80)]))
    assert "--short-runs finished" in refusal(imported, path, *NAMES)
    assert imported(path, *NAMES, "--short-runs", answer).scores == {CELL: scores}


def test_a_longer_run_shows_that_a_stored_one_was_unfinished(table, imported):
    short = table("steps,return", [(100, 1), (200, 2)], "seed0.csv")
    assert imported(short, *NAMES).scores == {CELL: [2]}
    assert imported(table("steps,return", [(500, 1), (1000, 9)], "seed1.csv"), *NAMES).scores == {CELL: [9]}
    assert imported(table("steps,return", [(100, 1), (200, 2), (1000, 7)], short.name), *NAMES).scores == {CELL: [7, 9]}


def test_returns_that_turn_to_nan_have_diverged_and_count_against_their_architecture(table, imported):
    rows = [("lstm", "e", seed, 100 * i, 38 * i + seed) for seed in range(5) for i in range(1, 11)]
    rows += [
        ("gru", "e", seed, 100 * i, "nan" if seed and i > 6 else 70 * i) for seed in range(5) for i in range(1, 11)
    ]
    found = imported(table("arch,env,seed,steps,return", rows))
    assert (statuses(found), recommended(found)) == ({"done": 6, "diverged": 4}, ["lstm"])


@pytest.mark.parametrize("kind", ["events", "monitor", "tune"])
def test_divergence_is_seen_in_every_format(tmp_path, write, imported, kind):
    for name, returns in (("seed0", [np.nan, 1, np.nan, 3, 4, 4]), ("seed1", [1, 2, 3, np.nan, np.nan, np.nan])):
        path = tmp_path / name / "monitor.csv" if kind == "monitor" else tmp_path / name
        getattr(write, kind)(path, zip(range(100, 700, 100), returns, strict=True) if kind == "events" else returns)
    assert [run.status for run in imported(tmp_path, *NAMES).runs] == ["done", "diverged"]


@pytest.mark.parametrize(("answer", "status"), [("diverged", "diverged"), ("stopped", "done")])
def test_blank_last_rows_are_a_question(table, imported, answer, status):
    path = table("steps,return", [(100, 1), (200, 2), (300, ""), (400, "")])
    assert "--nan-ends diverged" in refusal(imported, path, *NAMES)
    assert statuses(imported(path, *NAMES, "--nan-ends", answer)) == {status: 1}


@pytest.mark.parametrize(
    ("name", "header", "is_torn"),
    [
        ("progress.csv", SB3, True),
        ("progress.csv", "timesteps_total,episode_reward_mean", True),
        ("progress.txt", "TotalEnvInteracts,AverageEpRet", True),
        ("runs.csv", "steps,return", False),
        ("wandb_export.csv", "global_step,x - return", False),
    ],
)
def test_a_last_line_without_its_end_is_torn_only_where_a_trainer_appends(table, imported, name, header, is_torn):
    found = imported(table(header, [(2048, 20.5), (4096, 388.25), (6144, 4)], name, end=""), *NAMES)
    assert [(run.score, run.steps) for run in found.runs] == [(388.25, 4096) if is_torn else (4, 6144)]
    assert ("torn" in found.err) == is_torn


def test_the_trainers_steps_are_preferred_to_a_monitors_frames(tmp_path, table, write, imported):
    write.monitor(tmp_path / "0.monitor.csv", [0, 1] * 200)
    table(SB3, [(steps, 0.5) for steps in range(100, 1001, 100)], "progress.csv")
    assert [(run.score, run.steps) for run in imported(tmp_path, *NAMES).runs] == [(0.5, 1000)]


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("runs.csv", "iteration,return"),
        ("progress.csv", "training_iteration,episode_reward_mean"),
        ("wandb_export.csv", "Step,x - return"),
    ],
)
def test_iterations_are_not_steps(table, imported, name, header):
    path = table(header, [(1, 1), (2, 2), (3, 5)], name)
    assert "--step-scale" in refusal(imported, path, *NAMES)
    assert [(run.score, run.steps) for run in imported(path, *NAMES, "--step-scale", 64).runs] == [(5, 192)]


def test_events_that_count_up_by_one_give_a_score_but_no_steps(tmp_path, write, imported):
    write.events(tmp_path, [(update, update) for update in range(12)])
    assert [(run.score, run.steps) for run in imported(tmp_path, *NAMES).runs] == [(11, 0)]
    found = imported(tmp_path, *NAMES, "--step-scale", 10, "--step-offset", 1)
    assert [(run.score, run.steps) for run in found.runs] == [(11, 120)]


@pytest.mark.parametrize("kind", ["csv", "events"])
def test_several_calls_of_learn_follow_one_another(tmp_path, table, write, imported, kind):
    points = [(1000 * (i % 4 + 1), i + 1) for i in range(20)]
    table(SB3, points, "progress.csv") if kind == "csv" else write.events(tmp_path, points)
    curves = imported(tmp_path, *NAMES).results.curves
    assert curves[["steps", "return_mean"]].to_numpy().tolist() == [[1000 * i, i] for i in range(1, 21)]


@pytest.mark.parametrize(
    ("answer", "runs"), [("follow", [(8, 800)]), ("replace", [(8, 400)]), ("separate", [(4, 400), (8, 400)])]
)
def test_a_log_that_starts_again_from_scratch_is_a_question(table, imported, answer, runs):
    path = table(SB3, [(100 * i, slope * i) for slope in (1, 2) for i in range(1, 5)], "progress.csv")
    assert f"--restarts {answer}" in refusal(imported, path, *NAMES)
    assert [(run.score, run.steps) for run in imported(path, *NAMES, "--restarts", answer).runs] == runs


@pytest.mark.parametrize("tool", ["wandb", "tensorboard"])
def test_a_charts_sample_of_episodes_is_scored_at_the_end_of_training(table, imported, tool):
    steps = np.sort(np.random.default_rng(0).choice(500_000, 500, replace=False))
    returns = np.minimum(steps / 900, 500)  # flat over the last tenth
    if tool == "wandb":
        path = table(f"global_step,x - {EPISODIC}", zip(steps, returns, strict=True))
    else:
        rows = zip(steps + 1e9, steps, returns, strict=True)
        path = table("Wall time,Step,Value", rows, "run-x-tag-charts_episodic_return.csv")
    assert imported(path, *NAMES).scores == {CELL: [500]}


def test_sample_factorys_hidden_folders_are_found(tmp_path, write, imported):
    for seed in (1, 2):
        write.events(tmp_path / f"gru_{seed}/.summary/0", [(100, 0), (200, 5 + seed)], "reward/reward")
    assert imported(tmp_path, "--env", "e").scores == {("gru", "e"): [6, 7]}


def flat(levels):
    return [
        (*cell, seed, 100 * i, level + seed / 10)
        for cell, level in levels.items()
        for seed in range(5)
        for i in range(1, 21)
    ]


def test_no_chance_level_is_invented(table, imported):
    found = imported(table("arch,env,seed,steps,return", flat({("lstm", "e"): 498, ("mlp", "e"): 22})))
    assert recommended(found) == ["lstm"]


def test_a_tiny_gap_does_not_cancel_a_large_one(table, imported):
    levels = {("lstm", "hard"): 480, ("gru", "hard"): 95, ("lstm", "easy"): 499, ("gru", "easy"): 499.9}
    results = imported(table("arch,env,seed,steps,return", flat(levels))).results
    assert {env: scale.is_narrow for env, scale in results.ranges.items()} == {"hard": False, "easy": True}


def test_a_cheaper_architecture_that_is_plainly_worse_is_not_recommended(table, imported):
    seconds = {"lstm": 2, "gru": 1, "mlp": 0.5}
    rows = flat({("lstm", "e"): -161, ("gru", "e"): -311, ("mlp", "e"): -1195})
    path = table("arch,env,seed,steps,return,seconds", [(*row, row[3] * seconds[row[0]]) for row in rows])
    assert recommended(imported(path, "--score-range", -3255, 0)) == ["lstm"]


def test_a_table_of_episodes_and_their_lengths_has_steps(table, imported):
    path = table("episode,episode_length,return", [(1, 10, 1), (2, 30, 2), (3, 20, 6)])
    assert [(run.score, run.steps) for run in imported(path, *NAMES).runs] == [(3, 60)]


def test_final_scores_without_seeds_are_a_run_each(table, imported):
    found = imported(table("model,task,return", [("a", "e", 1), ("a", "e", 1), ("a", "e", 4)]))
    assert found.scores == {CELL: [1, 1, 4]}


def test_an_evaluations_episodes_in_a_table_are_averaged(table, imported):
    path = table("steps,episode,return", [(100, 0, 1), (100, 1, 3), (200, 0, 4), (200, 1, 8)])
    assert imported(path, *NAMES).scores == {CELL: [6]}


def test_a_false_start_in_the_same_folder_is_replaced(tmp_path, write, imported):
    write.events(tmp_path, [(100, 1), (200, 9)])
    write.events(tmp_path, [(100 * i, i) for i in range(1, 7)])
    assert imported(tmp_path, *NAMES).results.curves.return_mean.tolist() == [1, 2, 3, 4, 5, 6]


def test_parallel_environments_may_report_a_little_out_of_turn(tmp_path, write, imported):
    write.events(tmp_path, [(100 * i - lag, lag) for i in range(1, 21) for lag in (0, 3)], EPISODIC)
    assert [(run.score, run.steps) for run in imported(tmp_path, *NAMES).runs] == [(1.5, 2000)]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"progress.csv": "trial_id,timesteps_total,episode_reward_mean\nx,9,1\ny,9,2\n"}, "--column trial_id=seed"),
        ({"progress.csv": SB3 + "\n100,1\n900,1\n" + "500,1\n600,2\n" * 9}, "go back and forth"),
        ({"runs.csv": "steps,return\n100,1\n200,2\n100,1\n200,2\n200,3\n"}, "another return"),
        ({"runs.csv": 'steps,return\n100,"1\n200,2\n'}, "quotation mark"),
        ({"a.csv": "seed,return\n0,1\n", "b.csv": "seed,steps,return\n1,100,2\n"}, "has no steps"),
        ({"progress.csv": SB3 + "\n100,1\n", "params.json": "{"}, "not a readable mapping"),
        ({"monitor.csv": "r,l,t\n1,5,1\n", "0.monitor.csv": "r,l,t\n2,5,1\n"}, "may wrap them"),
        ({"0.monitor.csv": '#{"env_id": "PongNoFrameskip-v4"}\nr,l,t\n1,5,1\n'}, "--step-scale"),
    ],
)
def test_other_doubts_are_refused_with_their_cause(tmp_path, imported, files, cause):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cause in refusal(imported, tmp_path, *NAMES)
