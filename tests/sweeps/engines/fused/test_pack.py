"""A run in a pack must not be able to tell who its packmates are."""

from pathlib import Path

import numpy as np

from sweeps.engines import pack, start
from sweeps.spec import RunConfig, RunSpec

TINY = {"num_envs": 4, "rollout_length": 12, "max_seq_len": 6, "num_minibatches": 2, "num_epochs": 2}
NORMALIZED = {"normalize_obs": True, "normalize_reward": True, "kl_coeff": 0.2, "log_discounted_return": True}
CARTPOLE = {"id": "stateless_cartpole"}


def spec(seed, lr=0.01, steps=192, env=CARTPOLE, core="gru", **train):
    test, train = {"episodes": 6, "memory_probe": env is CARTPOLE}, TINY | NORMALIZED | {"lr": lr} | train
    options = {} if core == "none" else {"size": 8}
    config = RunConfig(steps=steps, env=env, core=core, core_options=options, train=train, evaluation=test)
    return RunSpec(arch="a", env="e", phase="test", trial=0, seed=seed, config=config)


def essence(result):
    return result["records"], result["weights"], result["end"]


def test_a_run_is_the_same_whatever_its_place_and_packmates(on_each_backend):
    mine = spec(1, lr={"linear": [0.01, 0]})
    (alone,) = on_each_backend("train_pack", [mine], 3)
    diverging, short, last = on_each_backend("train_pack", [spec(2, lr=1e30), spec(3, steps=48, gamma=0.5), mine], 3)
    assert essence(last) == essence(alone)
    assert "Diverged" in diverging["end"] and len(short["records"]) == 1 and len(last["records"]) == 4


def test_a_pack_resumes_runs_that_stopped_at_different_steps(on_each_backend):
    specs = [spec(1), spec(2)]
    whole = on_each_backend("train_pack", specs, 3)
    stopped = [
        on_each_backend("train_pack", [each], 3, None, steps)[0] for each, steps in zip(specs, (1, 3), strict=True)
    ]
    resumed = on_each_backend("train_pack", specs[::-1], 3, [each["checkpoint"] for each in stopped[::-1]])[::-1]
    for expected, before, after in zip(whole, stopped, resumed, strict=True):
        assert (before["records"] + after["records"], *essence(after)[1:]) == essence(expected)


def test_a_pack_trains_and_scores_as_single_runs_do(on_each_backend):
    specs = [spec(4, adam_epsilon=1e-3), spec(5, lr=0.003, adam_epsilon=1e-3)]
    for each, packed in zip(specs, on_each_backend("train_pack", specs, 3), strict=True):
        single = start(each)
        returns = [single.train().return_mean for _ in range(4)]
        found = [record.return_mean for record in packed["records"]]
        np.testing.assert_allclose(np.array(found, float), np.array(returns, float), rtol=1e-6)  # None becomes NaN
        np.testing.assert_allclose(packed["weights"], single.state.learned.weights.trainable, atol=1e-4)
        assert packed["end"] == single.evaluate() and len(packed["end"].extras) > 3


def test_a_users_task_and_encoder_are_compiled_and_packed(on_each_backend):
    examples = Path(__file__).parents[4] / "examples"
    own = spec(1, env={"id": f"{examples}/key_door.py:KeyDoor"}, core="none")
    model = own.config.model.model_copy(update={"encoder": f"{examples}/my_encoder.py:Residual"})
    own = own.model_copy(update={"config": own.config.model_copy(update={"model": model})})
    assert start(own).envs is None
    (stopped,) = on_each_backend("train_pack", [own], 2, None, 2)
    resumed, whole = on_each_backend("train_pack", [own, own], 2, [stopped["checkpoint"], None])
    assert essence(resumed)[1:] == essence(whole)[1:] and whole["weights"] != stopped["weights"]


def test_a_gymnasium_environment_that_raises_ends_only_its_own_run(on_each_backend, tmp_path):
    (tmp_path / "moody.py").write_text(
        "import gymnasium\n"
        "class Moody(gymnasium.Wrapper):\n"
        "    def __init__(self, env, breaks):\n"
        "        super().__init__(env)\n"
        "        self.step = (lambda action: {}['its own words']) if breaks else env.step\n"
    )

    def moody(seed, breaks):
        wrapper = {"id": f"{tmp_path}/moody.py:Moody", "args": {"breaks": breaks}}
        return spec(seed, env={"id": "CartPole-v1", "wrappers": [wrapper]}, core="none")

    (alone,) = on_each_backend("train_pack", [moody(1, False)], 2)
    broken, sound = on_each_backend("train_pack", [moody(2, True), moody(1, False)], 2)
    assert "its own words" in broken["end"] and essence(sound) == essence(alone) and sound["end"].score > 5


def test_a_run_in_a_half_empty_pack_is_charged_all_of_its_environments_time(tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time, gymnasium\n"
        "class Slow(gymnasium.Wrapper):\n"
        "    def step(self, action):\n"
        "        time.sleep(0.01)\n"
        "        return self.env.step(action)\n"
    )
    run = start(spec(1, env={"id": "CartPole-v1", "wrappers": [{"id": f"{tmp_path}/slow.py:Slow"}]}, core="none"))
    ((point,),) = pack([run], 2).train([run], 0)
    assert point.seconds >= 0.01 * point.steps


def test_one_call_that_uploads_nothing_lies_between_two_readings_of_the_metrics(on_jax):
    assert on_jax("guarded_call", [spec(1), spec(2, lr={"linear": [0.01, 0]})], 3) == (3, 1)
    assert "Disallowed host-to-device" in on_jax("guarded_call", [spec(1, env={"id": "CartPole-v1"}, core="none")], 2)
