import numpy as np
import pytest
from gymnasium import spaces

from archs.interface import Interface

TWO = spaces.Discrete(2)
NESTED = spaces.Dict(
    {
        "camera": spaces.Box(0, 255, (6, 6, 3), np.uint8),
        "body": spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(-1, 1, (2, 2)), spaces.MultiBinary(2)]),
        "dice": spaces.MultiDiscrete([2, 6], start=[0, 1]),
        "legal": spaces.MultiBinary(2),
    }
)


def nested_observation():
    body = (-1, np.array([[0.5, 0.25], [0, -1]]), np.array([1, 0]))
    return {"camera": np.full((6, 6, 3), 7, np.uint8), "body": body, "dice": np.array([1, 6]), "legal": [0, 1]}


def test_nested_observation_packs_to_indices_from_zero_then_the_mask():
    interface = Interface.of(NESTED, TWO, action_mask="legal")
    vector, image = interface.pack([nested_observation()] * 2)
    assert vector.tolist() == [[0, 0.5, 0.25, 0, -1, 1, 0, 1, 5, 0, 1]] * 2
    assert (image == 7).all()
    assert [(each.shape[1:], each.dtype.name) for each in (vector, image)] == interface.packed_specs
    assert image.dtype == np.uint8


def test_obs_keys_pick_nested_fields():
    interface = Interface.of(NESTED, TWO, obs_keys=["body.0", "dice"])
    assert [each.tolist() for each in interface.pack([nested_observation()])] == [[[0, 1, 5]]]


def test_an_image_alone_has_an_empty_vector():
    vector, image = Interface.of(NESTED, TWO, obs_keys=["camera"]).pack([nested_observation()])
    assert (vector.shape, image.shape) == ((1, 0), (1, 6, 6, 3))


@pytest.mark.parametrize(
    ("space", "kind"),
    [
        (spaces.Box(0, 255, (84, 84), np.uint8), "image"),
        (spaces.Box(0, 1, (7, 7, 3)), "image"),
        (spaces.Box(0, 1, (7, 7)), "continuous"),
        (spaces.Box(0, 1, (2, 3, 9)), "continuous"),
        (spaces.Box(0, 1, ()), "continuous"),
    ],
)
def test_which_boxes_are_images(space, kind):
    interface = Interface.of(space, TWO)
    assert interface.fields[0].kind == kind
    assert [each.shape[1:] for each in interface.pack([space.sample()])] == [spec[0] for spec in interface.packed_specs]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, r"'mission' is a Text.*obs_keys"),
        ({"obs_keys": ["imgae"]}, "Did you mean 'image'"),
        ({"obs_keys": []}, "no field left"),
        ({"obs_keys": ["image"], "action_mask": "image"}, "one entry for each of 2"),
    ],
)
def test_unusable_settings_name_the_field(settings, message):
    space = spaces.Dict({"image": spaces.Box(0, 1, (3,)), "mission": spaces.Text(9)})
    with pytest.raises(ValueError, match=message):
        Interface.of(space, TWO, **settings)


@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (spaces.Box(0, 1, (2,)), [0, np.nan], "NaN"),
        (spaces.Box(0, 1, (2,)), [0, np.inf], "infinity"),
        (spaces.Box(0, 1, (2,)), [0, 0, 0], r"shape \(3,\), but its space says \(2,\)"),
        (spaces.Box(0, 1, ()), None, "NaN"),
        (spaces.Discrete(3), 3, "outside its space"),
        (spaces.Discrete(3), -1, "outside its space"),
        (spaces.Discrete(3, start=1), 0, "outside its space"),
        (spaces.Discrete(3), 0.5, "outside its space"),
        (spaces.Discrete(3), np.nan, "NaN"),
        (spaces.Box(0, 255, (5, 5), np.uint8), np.full((5, 5), 0.5), "uint8"),
        (spaces.Box(0, 255, (5, 5), np.uint8), np.full((5, 5), np.nan), "uint8"),
        (spaces.Box(0, 255, (5, 5), np.uint8), np.full((5, 5), 256), "uint8"),
        (spaces.Dict({"a": TWO}), {"b": 0}, "'a' is missing"),
    ],
)
def test_observations_outside_their_space_are_refused(space, observation, message):
    with pytest.raises(ValueError, match=message):
        Interface.of(space, TWO).pack([observation])


def test_whole_numbers_in_another_dtype_are_a_valid_image():
    _, image = Interface.of(spaces.Box(0, 255, (5, 5), np.uint8), TWO).pack([np.full((5, 5), 200.0)])
    assert image.dtype == np.uint8 and (image == 200).all()


def test_categories_far_from_zero_stay_apart():
    interface = Interface.of(spaces.Discrete(3, start=10**9), TWO)
    assert interface.pack([10**9 + 2, 10**9 + 1])[0].tolist() == [[2], [1]]


def test_a_mask_of_the_wrong_shape_is_named():
    with pytest.raises(ValueError, match="'legal'"):
        Interface.of(NESTED, TWO, action_mask="legal").pack([nested_observation() | {"legal": [1, 1, 1]}])


def test_tuple_actions_take_choices_first_and_scale_to_their_bounds():
    box = spaces.Box(np.float32([0, -np.inf, 2]), np.float32([10, np.inf, np.inf]))
    space = spaces.Tuple([box, spaces.Discrete(3, start=5), spaces.MultiDiscrete([2, 4]), spaces.MultiBinary(2)])
    interface = Interface.of(TWO, space)
    assert (interface.choice_sizes, interface.continuous_size) == ((3, 2, 4, 2, 2), 3)
    inside, clipped = interface.unpack_actions(np.float32([[2, 1, 3, 0, 1, 0.5, -7, 3], [0, 0, 0, 1, 1, 9, 9, -9]]))
    assert [np.asarray(part).tolist() for part in inside] == [[7.5, -7, 3], 7, [1, 3], [0, 1]]
    assert clipped[0].tolist() == [10, 9, 2]
    assert space.contains(inside) and space.contains(clipped)


def test_dict_actions_keep_their_names_and_the_order_of_their_space():
    arm = spaces.Tuple([spaces.Dict({0: spaces.Box(0, 10, (1,))}), spaces.Discrete(2)])
    space = spaces.Dict([("lift", spaces.Discrete(3, start=5)), ("arm", arm)])
    interface = Interface.model_validate_json(Interface.of(TWO, space).model_dump_json())
    assert (interface.choice_sizes, interface.continuous_size) == ((3, 2), 1)
    actions = interface.unpack_actions(np.float32([[2, 0, 0.5], [0, 1, -1]]))
    assert actions == [{"lift": 7, "arm": ({0: 7.5}, 0)}, {"lift": 5, "arm": ({0: 0}, 1)}]
    assert all(map(space.contains, actions))
    assert not interface.fits(Interface.of(TWO, spaces.Tuple(space.values())))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(4),
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([[2, 3], [4, 5]]),
        spaces.MultiBinary((2, 2)),
        spaces.Box(-3, 5, (2, 3)),
        spaces.Box(0.1, 0.7, (), np.float64),
        spaces.Box(0, 9, (2,), np.int32),
    ],
)
def test_any_packed_action_lies_in_its_space(space):
    interface, random = Interface.of(TWO, space), np.random.default_rng(0)
    choices = random.random((50, len(interface.choice_sizes))) * interface.choice_sizes // 1
    packed = np.hstack([choices, 2 * random.normal(size=(50, interface.continuous_size))]).astype(np.float32)
    assert all(map(space.contains, interface.unpack_actions(packed)))


def test_it_survives_json():
    interface = Interface.of(NESTED, spaces.Tuple([TWO, spaces.Box(-np.inf, 1, (1,))]), action_mask="legal")
    assert Interface.model_validate_json(interface.model_dump_json()).fits(interface)
    assert not Interface.of(NESTED, TWO).fits(interface)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.float32])
def test_an_action_with_an_infinite_bound_is_not_scaled(dtype):
    boxes = spaces.Tuple([spaces.Box(*bounds, (1,), dtype) for bounds in ((0, np.inf), (-np.inf, 5), (0, 10))])
    unpacked = Interface.of(TWO, boxes).unpack_actions(np.float32([[3, -3, 0], [-1, 7, 1]]))
    assert np.ravel(unpacked).tolist() == [3, -3, 5, 0, 5, 10]
