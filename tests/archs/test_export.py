import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import archs
from archs.export import onnxruntime  # with its telemetry off
from archs.interface import Interface
from archs.policy import Policy
from archs.references import using_code_root
from archs.spec import NetworkSpec
from archs.weights import initial_weights
from sweeps.cli import main

HERE = Path(__file__).parent
NESTED = spaces.Dict(
    {
        "arm": spaces.Tuple([spaces.Box(-3, 3, (2,)), spaces.MultiDiscrete([2, 3], start=[1, -1])]),
        "eye/left": spaces.Box(0, 255, (3, 6, 6), np.uint8),
        "lamps": spaces.MultiBinary(2),
        "legal": spaces.MultiBinary(5),
    }
)
MIXED = spaces.Dict(
    grip=spaces.Tuple([spaces.Box(-5, 9, (1,), np.int32), spaces.MultiDiscrete([2, 3], start=[1, -1])]),
    push=spaces.Box(np.float32([0, -np.inf, 0]), np.float32([4, np.inf, np.inf])),
)


def policy_for(core, seen, done, mask=None, options=None, precision="float32", **model):
    """With weights and moments that are far from their start, so that none hides behind a zero."""
    spec = NetworkSpec(
        interface=Interface.of(seen, done, action_mask=mask),
        core=core,
        core_options=options or {},
        model={"policy_gain": 1, "fcnet_hiddens": [8], **model},
        normalize_obs=True,
        precision=precision,
    )
    random = np.random.default_rng(0)
    with using_code_root(HERE):
        trainable, frozen = initial_weights(spec, 0)
        return Policy(spec, (trainable + random.normal(0, 0.1, len(trainable)), frozen + random.random(len(frozen))))


def save(policy, folder):
    folder.mkdir()
    for name, data in policy.files().items():
        (folder / name).write_bytes(data)
    return str(folder)


def by_name(name, value):
    if not isinstance(value, dict | tuple):
        return {name: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {path: leaf for key, part in items for path, leaf in by_name(f"{name}.{key}", part).items()}


def episodes(policy, draw, deterministic=True):
    """The inputs and outputs, but for the state, of 200 steps of `policy.act`."""
    policy.begin(1, 0, deterministic)
    random, previous = np.random.default_rng(0), {}
    for step in range(200):
        observation, reward, first = draw(), random.normal() * (step > 0), step in (0, 7, 8, 50, 131)
        if first:
            policy.reset()
        action = policy.act(observation, reward)
        given = by_name("observation", observation) | previous | {"first": first, "previous_reward": reward}
        previous = by_name("previous_action", action)
        chosen = by_name("action", action) if deterministic else {}
        yield given, chosen | {"probabilities": policy.probabilities, "value": policy.value}


def assert_plays(data, steps, copies=2):
    """From zeros, and then on its own state."""
    session = onnxruntime.InferenceSession(data)
    types = {x.name: "float32" if x.type == "tensor(float)" else x.type[7:-1] for x in session.get_inputs()}
    feed = {x.name: np.zeros((copies, *x.shape[1:]), types[x.name]) for x in session.get_inputs()}
    for given, expected in steps:
        feed |= {name: np.array([x] * copies, types[name]) for name, x in given.items() if name in feed}
        found = dict(zip((y.name for y in session.get_outputs()), session.run(None, feed), strict=True))
        feed |= {name.removeprefix("next_"): x for name, x in found.items() if name.startswith("next_")}
        for name, values in expected.items():
            if np.size(values):
                np.testing.assert_allclose(found[name][-1], values, rtol=0, atol=1e-4, err_msg=name)
    return types, found


def test_nested_fields_an_image_a_mask_and_mixed_actions_are_all_inside_the_file():
    options = {"size": 8, "memory_length": 4}
    policy = policy_for("gtrxl", NESTED, MIXED, "legal", options, prev_actions=2, prev_rewards=1, policy_gain=3)
    NESTED.seed(0)
    steps = list(episodes(policy, NESTED.sample))
    pushes = [expected["action.push"][0] for _, expected in steps]
    assert {0, 4} & set(pushes) and any(0 < push < 4 for push in pushes)  # some were clipped, and some not
    types, found = assert_plays(archs.to_onnx(policy), steps)
    assert types == {
        **{"observation.arm.0": "float32", "observation.arm.1": "int64", "observation.eye/left": "uint8"},
        **{"observation.lamps": "int8", "observation.legal": "float32", "first": "bool", "previous_reward": "float32"},
        **{"previous_action.grip.0": "int32", "previous_action.grip.1": "int64", "previous_action.push": "float32"},
        **{f"state_{index}": "float32" for index in range(4)},
    }
    assert [found[f"action.{part}"].dtype for part in ("grip.0", "grip.1", "push")] == ["int32", "int64", "float32"]


def test_an_awkward_core_exports_and_reads_the_action_that_was_really_taken():
    seen, model = spaces.Box(-3, 3, (3,), seed=0), {"prev_actions": 1, "reset_state": False, "reset_history": False}
    policy = policy_for("export_cores.py:Awkward", seen, spaces.Discrete(3, start=-1), **model)
    assert_plays(archs.to_onnx(policy), episodes(policy, seen.sample, deterministic=False))


def test_the_command_writes_a_file_that_the_loop_in_the_docs_plays(tmp_path, monkeypatch, capsys):
    def make():
        env = gymnasium.wrappers.TimeLimit(gymnasium.make("CartPole-v1"), 6)
        env.reset(seed=0)
        return env

    env, taken = make(), []
    policy = policy_for("lstm", env.observation_space, env.action_space, prev_actions=1, prev_rewards=1)
    monkeypatch.chdir(tmp_path)
    assert main(["export", save(policy, tmp_path / "policy"), "--onnx", "policy.onnx"]) == 0
    assert re.search(r"latency is [\d.]+ ms", capsys.readouterr().out)
    page = (HERE.parents[1] / "docs/policies.md").read_text(encoding="utf-8")
    names = {"env": gymnasium.wrappers.TransformAction(make(), lambda action: taken.append(action) or action, None)}
    exec(re.search(r"import numpy as np, onnxruntime\n.*?(?=```)", page, re.DOTALL)[0], names)

    policy, observation, reward = archs.load_policy("policy", deterministic=True), env.reset()[0], 0
    for action in taken:
        assert policy.act(observation, reward) == action
        observation, reward, *ends, _ = env.step(action)
        if any(ends):
            observation, _ = env.reset()[0], policy.reset()
    assert len(taken) == 200 and names["out"]["probabilities"] == pytest.approx(policy.probabilities, abs=1e-4)


def test_a_policy_of_the_first_release_exports():
    released = HERE.parent / "released"
    envs, random = runpy.run_path(str(released / "released_envs.py")), np.random.default_rng(0)
    policy = archs.load_policy(released / "finished/policies/rcda734649e345ce")
    space = envs["Echo"](sees="grey_stack").observation_space
    assert_plays(archs.to_onnx(policy), episodes(policy, lambda: envs["draw"](space, random)))


@pytest.mark.parametrize(
    ("core", "message"), [("Unconvertible", "Erfinv"), ("Inconsistent", "differs from the policy")]
)
def test_a_core_that_cannot_be_exported_is_refused_and_leaves_no_file(tmp_path, capsys, core, message):
    policy = policy_for(f"export_cores.py:{core}", spaces.Box(-1, 1, (2,)), spaces.Discrete(2))
    command = ["export", save(policy, tmp_path / "policy"), "--onnx", str(tmp_path / "out.onnx")]
    assert main([*command, "--code", str(HERE)]) == 2 and message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["policy"]


def test_bad_input_is_refused_with_its_fix(tmp_path, monkeypatch, capsys):
    def refusal(*words):
        assert main(["export", *map(str, words)]) == 2
        return capsys.readouterr().err

    saved, file = HERE / "policies_format_1/gru", tmp_path / "out.onnx"
    assert f"such as {saved.parent}/" in refusal(saved.parent, "--onnx", file)
    assert "--format is for a table" in refusal(saved, "--onnx", file, "--format", "json")
    assert "Add --onnx FILE" in refusal(saved, "--code", HERE)
    (tmp_path / "mine.onnx").write_text("mine")
    assert "left alone" in refusal(saved, "--onnx", tmp_path / "mine.onnx")
    theirs = shutil.copytree(saved, tmp_path / "theirs")
    (theirs / "policy.json").write_text((saved / "policy.json").read_text().replace('"gru"', '"new.py:Core"'))
    (theirs / "origin.json").write_text(json.dumps({"code_root": str(theirs)}))
    (theirs / "new.py").write_text("raise AssertionError('it ran')")
    assert f"--code {theirs}" in refusal(theirs, "--onnx", file)
    monkeypatch.setitem(sys.modules, "tf2onnx", None)
    monkeypatch.delitem(sys.modules, "archs.export")
    monkeypatch.delattr(archs, "export")  # so that both are put back
    assert "pip install '.[onnx]'" in refusal(saved, "--onnx", file) and not file.exists()
    monkeypatch.setitem(sys.modules, "mlflow", None)
    assert "pip install '.[mlflow]'" in refusal(HERE.parent / "released/finished", "--to", "mlflow")
