import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence

from orsa_gym import OrsaError
from orsa_gym.sb3 import load_agent
from tests.support import MATCH, PARTIAL, ROOMS, TOUR, rotation
from tests.test_state import check_restores

HELD_OUT = {(0, 0), (1, 1), (2, 2), (3, 1)}  # as docs/benchmark.md names them


def turning(shifts, steps=1, count=8, **arguments):
    """The observations of some rooms, by step."""
    envs = gym.make_vec(PARTIAL, count, shifts=shifts, max_episode_steps=-1, **{"image_size": 16} | arguments)
    seen = [envs.reset(seed=0)[0], *(envs.step(np.ones(count, int))[0] for _ in range(steps))]
    assert all(each in envs.observation_space for each in seen)
    return {key: np.array([each[key] for each in seen]) for key in seen[0]}


@pytest.mark.parametrize("env_id", ROOMS)
def test_held_out_pairs_are_never_seen_in_training_and_are_the_target_at_test(env_id):
    for side in ("train", "test"):
        envs = gym.make_vec(
            env_id, 3 if env_id == TOUR else 24, ground_truth=True, image_size=8, shifts={"pairs": side}
        )
        info = envs.reset(seed=0)[1]
        for colors, shapes, target in zip(info["object_colors"], info["object_shapes"], info["target"], strict=True):
            held = [pair in HELD_OUT for pair in zip(colors, shapes, strict=True)]
            assert held[target] if side == "test" else not any(held)


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_splits_own_textures_are_one_side_of_the_shift_and_the_other_changes_only_images(split):
    plain, train, test = (
        turning(shifts, look="wild", split=split) for shifts in (None, {"textures": "train"}, {"textures": "test"})
    )
    assert data_equivalence(plain, train if split == "train" else test, exact=True)
    assert np.array_equal(train["pose"], test["pose"])
    assert np.abs(train["image"].astype(int) - test["image"]).mean() > 3


@pytest.mark.parametrize(("env_id", "counts"), [(PARTIAL, {5, 6}), (MATCH, {9 + 1})])
def test_the_test_side_has_more_objects(env_id, counts):
    envs = gym.make_vec(env_id, 12, observation="state", shifts={"count": "test"})
    assert set(envs.reset(seed=0)[0]["presence"].sum(1)) == counts


def test_the_other_camera_is_higher_and_its_lens_puts_each_floor_pixel_on_the_floor():
    env = gym.make(PARTIAL, ground_truth=True, shifts={"camera": "test"})
    observation, info = env.reset(seed=0)
    across = np.tan(np.radians(75 / 2)) * (np.arange(64) + 0.5 - 32) / 32
    rays = rotation(observation["pose"]).apply(np.column_stack([across, np.full(64, across[0]), -np.ones(64)]))
    heights = observation["pose"][2] + rays[:, 2] * info["depth"][-1]
    assert (env.unwrapped.camera.fovy_degrees, observation["pose"][2]) == pytest.approx((75, 1.6))
    assert np.median(np.abs(heights)) < 1e-3


def test_a_stored_agents_encoder_is_told_of_the_other_lens():
    agent = load_agent(PARTIAL, "cpu")
    for shifts, degrees in ((None, 60), ({"camera": "test"}, 75)):
        for env in (agent.make_env(shifts=shifts), agent.make_vec_env(1, shifts=shifts)):
            assert env.observation_space["slots"].camera.fovy_degrees == degrees


@pytest.mark.parametrize(
    ("shift", "metres", "degrees"), [("pose_noise", (0.03, 0.03), (1, 1)), ("pose_drift", (0.04, 0.1), (1, 2.5))]
)
def test_noise_stays_level_and_drift_grows_with_the_root_of_the_steps(shift, metres, degrees):
    true, wrong = (turning(shifts, 25, 100, observation="state") for shifts in (None, {shift: "test"}))
    assert np.array_equal(true["slots"], wrong["slots"])
    for step, spread, turn_spread in zip((4, 25), metres, degrees, strict=True):
        moved = wrong["pose"][step, :, :3] - true["pose"][step, :, :3]
        turned = rotation(wrong["pose"][step]) * rotation(true["pose"][step]).inv()
        assert moved.std(0) == pytest.approx([spread, spread, 0], rel=0.25)
        assert turned.as_rotvec(degrees=True).std(0) == pytest.approx([0, 0, turn_spread], rel=0.25, abs=1e-3)
        assert wrong["agent"][step, :, :2] == pytest.approx(wrong["pose"][step, :, :2], abs=1e-5)
        headings = turned.apply(np.pad(true["agent"][step, :, 2:], ((0, 0), (0, 1))))
        assert wrong["agent"][step, :, 2:] == pytest.approx(headings[:, :2], abs=1e-5)


def test_wrong_poses_are_restored_with_a_state_and_are_the_same_in_both_vector_forms():
    arguments = {"observation": "state", "max_episode_steps": 9, "shifts": {"pose_noise": "test", "pose_drift": "test"}}
    check_restores(lambda: gym.make(PARTIAL, **arguments), 20)
    native, sync = gym.make_vec(PARTIAL, 2, **arguments), gym.make_vec(PARTIAL, 2, "sync", **arguments)
    assert data_equivalence(native.reset(seed=1), sync.reset(seed=1), exact=True)
    assert all(data_equivalence(native.step([0, 1]), sync.step([0, 1]), exact=True) for _ in range(20))


def test_the_training_side_of_the_other_shifts_is_the_room_as_it_is():
    sides = dict.fromkeys(("count", "camera", "pose_noise", "pose_drift"), "train")
    assert data_equivalence(turning(None), turning(sides), exact=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shifts": "camera"}, "each shift's side"),
        ({"shifts": {"lens": "test"}}, "Unknown name in shifts 'lens'"),
        ({"shifts": {"camera": True}}, "side of the shift camera"),
        ({"shifts": {"textures": "test"}}, "needs look='wild'"),
        ({"shifts": {"count": "test"}, "objects": 10}, "lower objects"),
    ],
)
def test_a_shift_that_cannot_be_made_is_refused(arguments, message):
    with pytest.raises(OrsaError, match=message):
        gym.make(PARTIAL, **arguments)
