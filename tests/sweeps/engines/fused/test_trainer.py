import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from keras import tree

import archs
from archs import backend
from archs.cpu import microbatches
from archs.network import Inputs
from archs.registry import CORE_NAMES, core_class
from archs.weights import using
from sweeps.engines import start
from sweeps.engines.evaluation import evaluate
from sweeps.engines.fused.iteration import METRICS, Numbers
from sweeps.engines.fused.learner import Learner, Switches
from sweeps.engines.protocol import Diverged
from sweeps.envs.arrays import NUMPY
from sweeps.envs.task_vector import TaskVectorEnv
from sweeps.envs.tasks import TASKS
from sweeps.envs.tasks.stateless_pendulum import StatelessPendulum
from sweeps.spec import SCALAR_KEYS, RunConfig, RunSpec

TINY = {"num_envs": 4, "rollout_length": 24, "max_seq_len": 12, "num_minibatches": 2, "num_epochs": 2, "lr": 0.01}
SHORT_TASK = {"id": "repeat_previous", "args": {"delay": 1, "length": 7}}
ON_HOST = SHORT_TASK | {"id": "memsweep/repeat_previous-v0"}  # with the same spaces, and so the same learner
PENDULUM = {"id": "stateless_pendulum"}
COUNTER = {"id": "FusedCounter-v0"}


class Counter(gymnasium.Env):
    """Counts 0, 1, 2 and is cut off on reaching 3."""

    observation_space = spaces.Box(0, 3, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, breaks=False):
        self.breaks = breaks

    def reset(self, seed=None, options=None):
        self.count = 0
        return np.float32([0]), {}

    def step(self, action):
        if self.breaks:
            raise KeyError("the simulator's own words")
        self.count += 1
        return np.float32([self.count]), 1.0, False, self.count == 3, {}


class Everything(gymnasium.Env):
    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (6, 6, 3), np.uint8),
        rest=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 4]), spaces.Box(90, 110, (2, 2))]),
        allowed=spaces.MultiBinary(7),
    )
    action_space = spaces.Tuple(
        [spaces.MultiDiscrete([2, 3]), spaces.Dict(force=spaces.Box(2, 5, (2,)), grip=spaces.MultiBinary(1))]
    )

    def reset(self, seed=None, options=None):
        return self.observation_space.sample() | {"allowed": np.int8([1, 1, 0, 1, 1, 1, 1])}, {}

    def step(self, action):
        assert action in self.action_space and action[0][1] != 0
        return self.reset()[0], float(action[1]["force"][0]), np.random.random() < 0.1, np.random.random() < 0.1, {}


class Hurried(StatelessPendulum):
    """A user's task, which truncates long before its `max_steps`."""

    def configure(self):
        super().configure()
        self.max_steps = 100


gymnasium.register("FusedCounter-v0", Counter)
gymnasium.register("FusedEverything-v0", Everything)


def spec(core="lstm", env=SHORT_TASK, steps=384, seed=0, options=None, model=None, evaluation=None, **train):
    options = ({} if core == "none" else {"size": 8}) if options is None else options
    settings = {"model": model or {}, "evaluation": evaluation or {}, "train": TINY | train}
    config = RunConfig(steps=steps, env=env, core=core, core_options=options, **settings)
    return RunSpec(arch="a", env="e", phase="test", trial=0, seed=seed, config=config)


def finish(trainer):
    records = []
    while not trainer.finished:
        records.append(replace(trainer.train(), seconds=0))
    return records


def weights(run):
    return run.state.learned.weights.trainable


def rolled_out(run):
    """The next rollout, after which the run stands at its end, and has learned nothing."""
    trainer = run.trainer
    position, trajectory, _ = trainer.roll_out([run])
    trainer.state = trainer.state._replace(position=position)
    return trainer.part_of(trajectory, run)


def scalars_of(run):
    return Numbers.of(run.config, 0).scalars(0)


def plain(run):
    return run.model_copy(update={"plain": True})


def small(core, **train):
    return spec(
        core, options={"size": 8, "memory_length": 4} if "trxl" in core or core == "frame_stack" else None, **train
    )


# Later tests go on with the LSTM and GTrXL, and a process keeps only its latest shapes.
@pytest.mark.parametrize("core", sorted(CORE_NAMES, key=lambda core: core in ("lstm", "gtrxl")))
def test_training_replays_what_acting_did_and_both_backends_agree(core, on_tensorflow, on_jax):
    """One test, so that each core is compiled once. JAX has the plain core, as on a GPU."""
    run = small(core, adam_epsilon=1e-4)  # with less, Adam takes a whole step on a gradient that is only rounding
    records = finish(start(run))
    assert [record.steps for record in records] == [96, 192, 288, 384]
    assert max(record.replay_error for record in records) < 1e-4
    ours, theirs = on_tensorflow("one_iteration", run), on_jax("one_iteration", plain(run))
    for expected, found in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)
    assert np.abs(ours[-1] - ours[0]).max() > 0.01
    assert "tensorflow" not in on_jax("loaded")


def test_a_policy_from_one_backend_scores_the_same_on_the_other(on_tensorflow, on_jax, tmp_path):
    run, trained = small("gtrxl", adam_epsilon=1e-4), []
    for trains, acts in ((on_tensorflow, on_jax), (on_jax, on_tensorflow)):
        (result,) = trains("train_pack", [run], 1, None, 1)
        trained.append(result["weights"])
        for name, content in result["files"].items():
            (tmp_path / name).write_bytes(content)
        assert acts("score", tmp_path, run) == result["end"].score
    np.testing.assert_allclose(*trained, atol=1e-4, rtol=0)


def test_jax_convolves_and_learns_the_same_with_its_shortcuts(on_jax):
    run = spec(env={"id": "visual_match"}, model={"conv_filters": [[4, 3, 2], [4, 3, 1]]}, adam_epsilon=1e-4)
    for found, expected in zip(on_jax("one_iteration", run), on_jax("one_iteration", plain(run)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("core", ["lstm", "gtrxl"])
def test_a_plain_run_goes_on_from_a_fast_one_and_differs_only_by_rounding(core):
    run = small(core)
    fast = start(run)
    fast.train()
    slow = start(plain(run), fast.checkpoint())
    assert type(slow.network.towers[0].core) is core_class(core) is not type(fast.network.towers[0].core)
    assert slow.train().replay_error < 1e-4 and fast.train().replay_error < 1e-4
    np.testing.assert_allclose(weights(slow), weights(fast), atol=1e-3)


def test_a_transformers_checkpoint_from_the_first_release_goes_on_as_it_did(released_noise):
    """That release saved this after one iteration, with the weights that it had after two."""
    saved = Path(__file__).parents[3] / "released/gtrxl_checkpoint.npz"
    run = start(small("gtrxl"), saved.read_bytes())
    run.train()
    np.testing.assert_allclose(weights(run), np.load(saved)["next_weights"], atol=1e-3)


def test_every_compiled_loop_has_a_known_trip_count_and_a_pack_still_branches(on_each_backend):
    """Or a GPU would wait for the host at each step, or take a second forward pass in case of a time limit."""
    run = plain(spec(env=PENDULUM, normalize_reward=True))
    loops, known, branches = on_each_backend("control_flow", run, 2)
    assert loops == known >= 7  # over chunks, steps, rewards, advantages, minibatches, and the core in both directions
    assert branches == 1


@pytest.mark.parametrize(("heads", "lr", "seed"), [(2, 3.7e-3, 0), (4, 4e-3, 1)])
def test_replay_stays_exact_once_attention_is_sharp(heads, lr, seed):
    """Position scores grow to several hundred, where the order of their sums shows."""
    sizes = {"num_envs": 32, "rollout_length": 64, "max_seq_len": 16, "num_minibatches": 4, "num_epochs": 4}
    task, train = {"id": "repeat_first", "args": {"length": 31}}, {"lr": lr, "gamma": 0.9, "lambda": 0.8}
    trainer = start(spec("gtrxl", task, 45_056, seed, {"memory_length": 32, "num_heads": heads}, **sizes, **train))
    assert max(record.replay_error for record in finish(trainer)) < 1e-4


CACHING_CORE = """
from archs import Core
from archs.layers import Linear
from archs.backend import scan

class Echo(Core):
    def build(self, input_shape):
        self.output_size, self.map = 8, Linear(input_shape[-1], 8)

    def initial_state(self, batch_size):
        import keras
        return keras.ops.zeros((batch_size, self.map.kernel.shape[0])), keras.ops.zeros((batch_size, 8))

    def refresh(self, state):
        return state[0], self.map.apply(state[0])

    def unroll(self, x, first, state):
        state, (outputs,) = scan(lambda state, x: (x, (state[1],)), state, (x, self.map.apply(x)))
        return outputs, state
"""


def test_a_state_that_caches_the_weights_is_refreshed(tmp_path):
    (tmp_path / "echo.py").write_text(CACHING_CORE)
    for env in (SHORT_TASK, ON_HOST):
        records = finish(start(spec(f"{tmp_path}/echo.py:Echo", env, options={})))
        assert max(record.replay_error for record in records) < 1e-4


BRANCHING_CORE = """
import keras, numpy as np
from archs import Core

class Branching(Core):
    def build(self, input_shape):
        self.output_size, self.dense = 40, keras.layers.Dense(40)
        self.dense.build(input_shape)
        self.mixing = keras.ops.convert_to_tensor(np.linspace(-1, 1, 1600, dtype="float32").reshape(40, 40))

    def initial_state(self, batch_size):
        return ()

    def unroll(self, x, first, state):
        y = keras.ops.matmul(self.dense(x), self.mixing)
        return keras.ops.cond(keras.ops.max(y) > -1e9, lambda: y * self.dense.kernel[0], lambda: y), state
"""


def test_a_core_may_use_keras_layers_constants_and_branches(tmp_path):
    (tmp_path / "branching.py").write_text(BRANCHING_CORE)
    for env in (SHORT_TASK, ON_HOST):
        records = finish(start(spec(f"{tmp_path}/branching.py:Branching", env, options={})))
        assert max(record.replay_error for record in records) < 1e-4


@pytest.mark.parametrize("env", [SHORT_TASK, ON_HOST])
def test_the_last_value_is_the_next_rollouts_first(env):
    run = start(small("gtrxl", env=env))
    before, after = rolled_out(run), rolled_out(run)
    np.testing.assert_allclose(before.last_value, after.value[0], atol=1e-6)
    np.testing.assert_array_equal(before.action[-1], after.inputs.prev_action[0])
    assert np.abs(before.last_value - before.value[-1]).min() > 1e-4


def test_a_memory_too_long_to_project_replays_too():
    run = spec("trxl", options={"size": 8, "num_heads": 1, "memory_length": 65})
    assert max(record.replay_error for record in finish(start(run))) < 1e-4


def test_replay_error_shows_a_stale_memory():
    finish(run := start(spec()))
    position, trajectory, _ = run.trainer.roll_out([run])
    stale = trajectory._replace(memories=tuple(x + 1 for x in trajectory.memories))
    _, metrics = run.trainer.programs.learn(run.trainer.state, run.trainer.numbers, position, stale)
    assert metrics[0, METRICS.index("replay_error")] > 1e-3


def test_mixed_spaces_and_every_model_option_train_and_save(tmp_path):
    model = {"prev_actions": 2, "prev_rewards": 2, "carry_state": False, "reset_state": False, "vf_share_layers": False}
    env = {"id": "FusedEverything-v0", "action_mask": "allowed"}
    trainer = start(spec("gru", env, model=model, normalize_obs=True, normalize_reward=True))
    assert max(record.replay_error for record in finish(trainer)) < 1e-4
    for name, data in trainer.policy_files().items():
        (tmp_path / name).write_bytes(data)
    policy = archs.load_policy(tmp_path)
    mean, deviation = policy.weights.frozen.reshape(2, -1)[:, 3:7]
    np.testing.assert_allclose([mean, deviation], [[100] * 4, [20 / 12**0.5] * 4], atol=1.5)
    assert policy.act(Everything().reset()[0]) in Everything.action_space


def test_memory_learns_what_no_memory_cannot():
    sizes = {"num_envs": 32, "steps": 40_000, "gamma": 0.5}
    scores = {}
    for core in ("lstm", "none"):
        trainer = start(spec(core, options={}, **sizes))
        curve = finish(trainer)
        scores[core] = trainer.evaluate().score
        assert curve[-1].return_last100 == pytest.approx(scores[core], abs=0.15)
    assert scores["lstm"] > 0.9 and scores["none"] < -0.3


def values_along(run, observations):
    """Of one episode, `[T, width]`, for a network that reads neither actions nor rewards."""
    network, episode = run.network, np.float32(observations)[:, None]
    with using(network, run.state.learned.weights):
        inputs = Inputs((episode,), episode[..., :1], episode[..., 0], np.arange(len(episode))[:, None] == 0)
        return network.unroll(inputs, network.initial_state(1))[0].value.numpy()[:, 0]


@pytest.mark.parametrize("bootstraps", [True, False])
def test_a_time_limit_bootstraps_from_the_final_observation_and_the_old_memory(bootstraps):
    run = start(plain(spec(env=COUNTER, bootstrap_truncated=bootstraps, gamma=0.5)))
    trajectory, values = rolled_out(run), values_along(run, [[0], [1], [2], [3]])
    scalars = dict(zip(SCALAR_KEYS, scalars_of(run), strict=True))
    target = run.iteration.learner.prepare(trajectory, trajectory.reward, scalars).target.numpy()
    assert abs(values[3] - values[0]) > 1e-2
    np.testing.assert_allclose(target[2::3], 1 + 0.5 * values[3] * bootstraps, atol=1e-5)


@pytest.mark.parametrize(("task", "span"), [("stateless_pendulum", 4), (f"{__file__}:Hurried", 1)])
def test_a_compiled_time_limit_bootstraps_from_the_same(task, span):
    run = start(plain(spec(env={"id": task, "args": {"length": 5}})))
    world, trajectory = run.state.position.world, rolled_out(run)
    assert run.iteration.rollout.span == span
    assert np.flatnonzero(trajectory.value_at_limit.any(axis=1)).tolist() == [4, 9, 14, 19]
    pendulum = StatelessPendulum()
    seen = [pendulum.observe(NUMPY, world)]
    for action in trajectory.action[:5]:
        world = pendulum.step(NUMPY, world, action.clip(-1, 1), None)[0]
        seen.append(pendulum.observe(NUMPY, world))
    expected = [values_along(run, episode)[-1] for episode in np.stack(seen, axis=1)]
    np.testing.assert_allclose(trajectory.value_at_limit[4], expected, atol=1e-5)


@pytest.mark.parametrize("name", [name for name, task in TASKS.items() if task.truncates])
def test_our_tasks_truncate_only_at_their_most_steps(name):
    """A rollout relies on it."""
    task = TASKS[name](length=5)
    actions = np.float32(np.arange(64)[:, None] % getattr(task.action_space, "n", 2))  # each copy repeats one
    envs, ages, at_limits = TaskVectorEnv(task, 64), np.zeros(64), set()
    envs.reset(0)
    for _ in range(3 * task.max_steps):
        step, ages = envs.step(actions), ages + 1
        at_limits |= set(ages[step.truncated])
        ages[step.terminated | step.truncated] = 0
    assert at_limits == {task.max_steps}


@pytest.mark.parametrize("evaluation", [{"memory_probe": True}, {"deterministic": True}, {"max_episode_steps": 5}])
def test_evaluation_on_the_device_plays_the_episodes_that_the_host_does(evaluation):
    run = start(spec(evaluation={"episodes": 27} | evaluation))
    finish(run)
    found = run.evaluate()
    assert found == evaluate(run.policy(), run.spec)
    assert (len(found.extras), len(found.notes)) == (
        4 * ("memory_probe" in evaluation),
        "max_episode_steps" in evaluation,
    )


def test_a_run_is_decided_by_its_spec_even_across_a_checkpoint():
    expected = finish(whole := start(spec()))
    assert finish(start(spec(seed=1))) != expected
    interrupted = start(spec())
    before = [replace(interrupted.train(), seconds=0)]
    resumed = start(spec(), interrupted.checkpoint())
    assert before + finish(resumed) == expected
    assert resumed.evaluate() == whole.evaluate()


def test_a_fresh_process_gives_the_same_run_on_a_second_device(monkeypatch):
    """It also has the compiler's flags of a real sweep."""
    script = """
import json, sys, tensorflow as tf
from sweeps.engines.fused.trainer import FusedRun
from sweeps.spec import RunSpec
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
run = FusedRun(RunSpec.model_validate_json(sys.argv[1]), device="/CPU:1")
returns = [run.train().return_mean for _ in range(4)]
print(json.dumps([returns, list({x.device for x in tf.nest.flatten(run.trainer.state)})]))
"""
    finish(start(spec(seed=5, lr=0.1)))
    monkeypatch.delenv("XLA_FLAGS")
    output = subprocess.run([sys.executable, "-c", script, spec().model_dump_json()], capture_output=True, check=True)
    returns, devices = json.loads(output.stdout)
    assert returns == [record.return_mean for record in finish(start(spec()))]
    assert [device[-5:] for device in devices] == ["CPU:1"]


@pytest.mark.parametrize(
    "change",
    [
        {"lr": {"linear": [0.01, 0]}},
        {"lr_decay": True},
        {"gamma": 0.5},
        {"lambda": 0.5},
        {"clip_param": 1e-3},
        {"entropy_coeff": 1},
        {"vf_loss_coeff": 2},
        {"vf_clip_param": 1e-3},
        {"vf_change_clip": 1e-3},
        {"grad_clip": 1e-3},
        {"weight_decay": 0.5},
        {"adam_epsilon": 1e-2},
        {"reward_scale": 3},
    ],
    ids=lambda change: next(iter(change)),
)
def test_each_scalar_changes_the_weights_without_compiling(change):
    usual, changed = start(spec()), start(spec(**change))
    finish(usual), finish(changed)
    assert changed.trainer.programs is usual.trainer.programs and changed.config.shape_key() == usual.config.shape_key()
    assert not np.allclose(weights(usual), weights(changed), atol=1e-4)


def uneven(**train):
    """Its 8 sequences make two minibatches of 3."""
    return spec("none", minibatch_sequences=3, num_epochs=20, **{"kl_coeff": 0.1} | train)


def test_a_kl_penalty_holds_the_policy_back_and_adapts():
    moved = {}
    for coefficient, target in [(1e-6, 1e-9), (100, 1e3)]:
        finish(run := start(uneven(kl_coeff=coefficient, kl_target=target)))
        moved[coefficient] = np.abs(rolled_out(run).logits).max()
        assert run.state.learned.kl_coeff == pytest.approx(coefficient * (1.5 if target < 1 else 0.5) ** 4)
    assert moved[100] < moved[1e-6] / 3


def test_each_pass_skips_other_sequences_that_do_not_fill_a_minibatch():
    run = start(uneven())
    passes, later = (np.reshape(run.iteration.order(iteration, 0), (20, 2 * 3)) for iteration in (0, 1))
    assert all(len(set(sequences)) == 6 for sequences in passes) and set(passes.flat) == set(range(8))
    assert (passes != later).any() and run.train().replay_error < 1e-4
    with pytest.raises(ValueError, match="minibatch_sequences 9 must not exceed the 8 sequences"):
        spec(minibatch_sequences=9)


def counting(env=COUNTER):
    return spec("none", env, gamma=0.5, reward_scale=2, normalize_reward=True, log_discounted_return=True)


def test_rewards_are_divided_by_the_deviation_of_the_discounted_return():
    run = start(counting())
    assert run.train().return_mean == 3
    assert float(run.state.learned.returns.deviation) == pytest.approx(np.std([2, 3, 3.5]), rel=1e-5)


def test_the_discounted_return_is_each_copys_latest_also_across_a_checkpoint():
    run = start(counting())
    assert run.train().discounted_return == pytest.approx(1.75 * 22 / 24)  # no episode ends in the first two steps
    assert start(counting(), run.checkpoint()).train().discounted_return == pytest.approx(1.75)


def test_bfloat16_stays_close_to_float32():
    exact, rounded = (start(spec(precision=precision)) for precision in ("float32", "bfloat16"))
    gap = np.abs(rolled_out(exact).value[0] - rolled_out(rounded).value[0]).max()
    assert 1e-6 < gap < 0.05
    assert max(record.replay_error for record in finish(rounded)) < 0.02


def test_a_loss_that_is_not_finite_is_divergence():
    with pytest.raises(Diverged, match="finite"):
        finish(start(spec(lr=1e30)))


def test_an_environment_error_keeps_its_cause_and_spares_the_next_run():
    with pytest.raises(KeyError, match="the simulator's own words"):
        start(counting(COUNTER | {"args": {"breaks": True}})).train()
    assert start(counting()).train().return_mean == 3


def test_microbatches_give_the_same_updates(monkeypatch):
    # With so large an epsilon, Adam's step shows the gradient's scale too.
    settings = {"normalize_advantages": "minibatch", "kl_coeff": 0.3, "adam_epsilon": 1.0, "grad_clip": 1e6, "lr": 0.1}
    run = start(spec("none", **settings))
    monkeypatch.setattr(microbatches, "FEWEST_STEPS", 12)
    trajectory, before = rolled_out(start(uneven())), run.state.learned
    given = tree.map_structure(backend.as_tensor, (before, trajectory, scalars_of(run), run.iteration.order(0, 0)))
    learned, sizes = [], [4, microbatches.microbatch_size(run.network, 4)]
    for size in sizes:
        after, _, diagnostics = Learner(run.network, Switches.of(run.config.train), size).update(*given)
        assert diagnostics[0] < 1e-4  # the replay error
        learned.append(np.append(after.weights.trainable - before.weights.trainable, after.kl_coeff))
    assert sizes == [4, 1] and np.abs(learned[0][:-1]).max() > 1e-2
    np.testing.assert_allclose(*learned, atol=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_built_in_task_trains_on_the_gpu(precision):
    trainer = start(spec(options={}, num_envs=32, steps=40_000, gamma=0.5, precision=precision))
    finish(trainer)
    state = trainer.trainer.state
    assert "GPU" in state.position.inputs.prev_reward.device and "GPU" in state.learned.weights.trainable.device
    assert trainer.evaluate().score > 0.9
