import io
import json
import shutil
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from scipy.special import ndtr

import archs
from archs.interface import Interface
from archs.policy import Policy
from archs.references import using_code_root
from archs.spec import NetworkSpec
from archs.weights import initial_weights

SAVED = Path(__file__).with_name("policies_format_1")
INTERFACE = Interface.of(spaces.Box(-1, 1, (2,)), spaces.Box(-np.inf, np.inf, (1,)))
OBSERVATIONS = np.linspace(-1, 1, 12, dtype="float32").reshape(6, 2)


def save(folder, core, options=None, **model):
    spec = NetworkSpec(interface=INTERFACE, core=core, core_options=options or {}, model={"policy_gain": 1, **model})
    folder.mkdir(exist_ok=True)
    for name, data in Policy(spec, initial_weights(spec, 0)).files().items():
        (folder / name).write_bytes(data)
    return folder


def play(policy, reward=0.5):
    policy.reset()
    return [policy.act(observation, reward).item() for observation in OBSERVATIONS]


@pytest.mark.parametrize("core", json.loads((SAVED / "actions.json").read_text()))
def test_a_policy_saved_in_format_1_still_acts_the_same(core):
    """The files are never written again: they stand for what users have saved."""
    policy = archs.load_policy(SAVED / core)
    policy.begin(2, 0, True)
    found = [
        policy.step((np.stack([x, x]),), np.full(2, 0.5), np.full(2, t == 0))[0, 0] for t, x in enumerate(OBSERVATIONS)
    ]
    np.testing.assert_allclose(found, json.loads((SAVED / "actions.json").read_text())[core], atol=1e-4)


def test_reset_wipes_the_memory_and_rewards_are_inputs(tmp_path):
    policy = archs.load_policy(save(tmp_path, "lstm", prev_rewards=1), deterministic=True)
    first = play(policy)
    assert policy.act(OBSERVATIONS[0]).item() != first[0]
    assert play(policy) == first
    assert play(policy, reward=2)[0] == first[0] and play(policy, reward=2)[1] != first[1]
    assert play(archs.load_policy(tmp_path, seed=1)) == play(archs.load_policy(tmp_path, seed=1)) != first


def test_a_batch_acts_as_its_copies_would_alone_and_a_state_goes_on_where_it_was_read():
    seen = spaces.Dict(a=spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,))]), legal=spaces.MultiBinary(3))
    done = spaces.Dict(pick=spaces.Discrete(3), push=spaces.Box(0, 4, (2,)))
    model = {"policy_gain": 1, "prev_actions": 1, "prev_rewards": 1}
    spec = NetworkSpec(interface=Interface.of(seen, done, action_mask="legal"), core="lstm", model=model)
    alone, together = (Policy(spec, initial_weights(spec, 0)) for _ in range(2))
    for policy in (alone, together):
        policy.begin(1, None, True)
    batches, first = batch_space(seen, 3), [False, True, False]
    batches.seed(0)
    steps = [(batches.sample(), np.arange(3.0) + t, first if t == 2 else [False] * 3) for t in range(4)]
    start, actions, states = alone.state, [], []
    for step in steps:
        actions.append(together.act_batch(*step))
        states.append(together.state)
    assert batch_space(done, 3).contains(actions[0])
    for copy in range(3):
        alone.state = start
        for (batch, rewards, starts), action in zip(steps, actions, strict=True):
            if starts[copy]:
                alone.reset()
            own = alone.act(list(iterate(batches, batch))[copy], rewards[copy])
            assert own["pick"] == action["pick"][copy] and own["push"] == pytest.approx(action["push"][copy], abs=1e-5)
        found = [alone.value, *alone.probabilities, *alone.state[1]]
        assert found == pytest.approx(
            [together.value[copy], *together.probabilities[copy], *states[-1][1][copy]], abs=1e-5
        )

    last, rewards = list(iterate(batches, steps[3][0])), steps[3][1]
    alone.state = deepcopy(states[2])  # also to another policy, which has held one copy
    assert (alone.act_batch(last, rewards)["push"] == actions[3]["push"]).all()
    for memory, is_same in (([part.copy() for part in states[2]], True), (states[1][:], False)):
        together.state = states[2]
        together.state = memory
        assert (together.act_batch(last, rewards)["push"] == actions[3]["push"]).all() == is_same
    for misuse, message in (
        (lambda: together.act(last[0]), "Call reset"),
        (lambda: together.act_batch(last, [1, 2]), "as many `rewards`"),
        (lambda: together.act_batch(last[0]), "a batch of one size for each of: a.0, a.1, legal"),
        (lambda: setattr(together, "state", states[0][:1]), "needs arrays of shapes"),
    ):
        with pytest.raises(ValueError, match=message):
            misuse()


def test_another_window_changes_only_what_lies_beyond_it(tmp_path):
    policy = archs.load_policy(save(tmp_path, "trxl_i", {"size": 8}), deterministic=True)
    short = policy.with_memory_length(2)
    short.begin(1, 0, True)
    assert np.isclose(play(short), play(policy), atol=1e-5).tolist() == [True] * 3 + [False] * 3


def test_a_users_core_is_found_beside_its_space(tmp_path):
    examples = Path(__file__).parents[2] / "examples"
    with using_code_root(examples):
        folder = save(tmp_path, "my_core.py:LeakyElman")
    with pytest.raises(ValueError, match=r"needs my_core\.py"):
        archs.load_policy(folder)
    expected = play(archs.load_policy(folder, deterministic=True, code=examples))
    (folder / "origin.json").write_text(json.dumps({"code_root": str(examples)}))
    assert play(archs.load_policy(folder, deterministic=True)) == expected


def npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("policy.json", b'{"format": 2}', "Upgrade memsweep"),
        ("policy.json", b"{", "Cannot load"),
        ("weights.npz", None, "weights.npz is missing"),
        ("weights.npz", b"PK\3\4 torn", "Cannot load"),
        ("weights.npz", npz(trainable=np.array([{}]), frozen=[]), "allow_pickle"),
        ("weights.npz", npz(trainable=[1.0], frozen=[]), "do not fit"),
    ],
    ids=["newer", "torn json", "missing", "torn weights", "pickle", "wrong size"],
)
def test_a_bad_folder_is_refused(tmp_path, name, data, message):
    folder = shutil.copytree(SAVED / "gru", tmp_path / "policy")
    (folder / name).unlink()
    if data is not None:
        (folder / name).write_bytes(data)
    with pytest.raises(ValueError, match=message):
        archs.load_policy(folder)


@pytest.mark.parametrize(("shape", "inputs"), [((3,), 3), ((6, 6, 2), 72)])
def test_an_own_encoder_reads_the_vector_or_the_image_and_its_weights_have_names(shape, inputs):
    encoder = f"{Path(__file__).parents[2]}/examples/my_encoder.py:Residual"
    interface = Interface.of(spaces.Box(0, 1, shape), spaces.Discrete(2))
    spec = NetworkSpec(
        interface=interface, core="none", model={"encoder": encoder, "fcnet_hiddens": [], "prev_actions": 1}
    )
    policy, x = Policy(spec, initial_weights(spec, 0)), np.random.default_rng(0).random(shape, np.float32)
    weights = {name.rpartition("own.")[2]: weight for name, weight in policy.named_weights().items()}
    assert weights["widen.1.kernel"].shape == (inputs, 32) and weights["value_head.kernel"].shape == (32 + 2, 1)
    wide = x.ravel() @ weights["widen.1.kernel"]
    hidden = (wide - wide.mean()) / np.sqrt(wide.var() + 1e-3) @ weights["block.1.kernel"]
    features = np.roll([*wide + hidden * ndtr(hidden), 0, 0], 2 * (len(shape) > 1))  # images follow the actions
    policy.act(x)
    assert policy.value == pytest.approx(features @ weights["value_head.kernel"][:, 0], abs=1e-4)
