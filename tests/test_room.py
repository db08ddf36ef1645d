import math

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import orsa_gym
from orsa_gym import OrsaError
from orsa_gym.room import physics
from orsa_gym.room.rooms import Rooms
from orsa_gym.room.scene import sample_scene
from orsa_gym.room.settings import RoomSettings
from orsa_gym.room.solver import plan_touch
from tests.support import FULL, PARTIAL, rotation


def heading(observation):
    return math.atan2(observation["agent"][3], observation["agent"][2])


def project(points, pose, size=64):
    """Column and row of world points, by the documented convention."""
    local = rotation(pose).inv().apply(points - pose[:3])
    return (local[:, :2] / -local[:, 2:] / math.tan(math.radians(30)) * [1, -1] + 1) * size / 2


def test_importing_the_package_loads_nothing_heavy(python):
    result = python("-c", "import sys, orsa_gym; print({'torch', 'numba', 'mujoco', 'OpenGL'} & set(sys.modules))")
    assert result.stdout.strip() == "set()", result.stderr


def test_an_id_with_its_module_needs_no_import_and_no_opengl(python):
    code = f"import gymnasium as g, sys; g.make('orsa_gym:{PARTIAL}').reset(); print('torch' in sys.modules)"
    result = python("-c", code, MUJOCO_GL=None, DISPLAY=None)
    assert (result.stdout.strip(), result.stderr) == ("False", "")


@given(st.integers(0, 2**31), st.integers(1, 10))
def test_objects_stand_apart_inside_the_room(seed, count):
    scene = sample_scene(seed, count, count)
    reach = scene.half_sizes * math.sqrt(2)
    gaps = np.linalg.norm(scene.positions[:, None, :2] - scene.positions[:, :2], axis=-1) - reach - reach[:, None]
    assert (gaps[np.triu_indices(count, 1)] > 0).all()
    assert (np.abs(scene.positions[:, :2]).max(1) + reach < 3).all()
    assert len(set(scene.colors)) == min(count, 8)


@pytest.mark.parametrize(("action", "distance", "degrees"), [(0, 0.4, 0), (1, 0, 30), (2, 0, -30)])
@pytest.mark.parametrize("continuous", [False, True])
def test_actions_move_by_their_stated_amounts(action, distance, degrees, continuous):
    env = gym.make(PARTIAL, continuous=continuous)
    before, _ = env.reset(seed=1)
    share = 0.5 if continuous else 1
    after = env.step(np.array([distance / 0.4, degrees / 30]) * share if continuous else action)[0]
    assert after["agent"][:2] == pytest.approx(before["agent"][:2] + share * distance * before["agent"][2:], abs=1e-3)
    assert math.remainder(heading(after) - heading(before), math.tau) == pytest.approx(
        share * math.radians(degrees), abs=1e-3
    )


@given(st.integers(0, 10_000))
def test_walls_and_objects_stop_the_body(seed):
    env = gym.make(PARTIAL, objects=6).unwrapped
    env.reset(seed=seed)
    for action in np.random.default_rng(seed).choice(3, 80, p=[0.8, 0.1, 0.1]):
        observation, _, terminated, *_ = env.step(action)
        gap = env.scene.clearance(observation["agent"][:2]).min() - 0.25
        assert observation in env.observation_space
        assert np.abs(observation["agent"][:2]).max() < 2.75 + 0.07
        assert gap > -0.07
        assert terminated or gap > -0.02


@pytest.mark.parametrize(("offset", "bonus"), [(0, 1), (1, -0.3)])
def test_dense_reward_adds_up_to_progress_time_and_outcome(offset, bonus):
    env = gym.make(PARTIAL, ground_truth=True, objects=3)
    first, info = env.reset(seed=4)
    plan = plan_touch(env.unwrapped.scene, (info["target"] + offset) % 3, env.unwrapped.stance)
    steps = [env.step(action) for action in plan]
    target = info["object_positions"][info["target"], :2]
    progress = math.dist(first["agent"][:2], target) - math.dist(steps[-1][0]["agent"][:2], target)
    assert sum(step[1] for step in steps) == pytest.approx(0.1 * progress - 0.01 * len(plan) + bonus, abs=1e-5)
    assert (steps[-1][2], steps[-1][4]["is_success"]) == (True, bonus == 1)


def test_an_episode_is_truncated_at_sixty_steps():
    env = gym.make(PARTIAL)
    env.reset(seed=0)
    steps = [env.step(1) for _ in range(60)]
    assert [step[3] for step in steps] == [False] * 59 + [True]
    assert steps[-1][4]["is_success"] is False


@pytest.mark.parametrize("objects", [1, (3, 4), 10])
def test_the_goal_names_the_target_and_nothing_else(objects):
    env = gym.make(PARTIAL, ground_truth=True, objects=objects)
    for seed in range(30):
        observation, info = env.reset(seed=seed)
        (color,) = np.flatnonzero(observation["goal"])
        assert np.flatnonzero(info["object_colors"] == color).tolist() == [info["target"]]


def test_pose_projects_a_lone_object_onto_its_pixels():
    env, checked = gym.make(PARTIAL, ground_truth=True, objects=1), 0
    for seed in range(150):
        observation, info = env.reset(seed=seed)
        rows, columns = np.nonzero(info["segmentation"])
        if len(rows) and min(rows.min(), columns.min()) > 0 and max(rows.max(), columns.max()) < 63:
            centre = project(info["object_positions"], observation["pose"])[0]
            assert centre == pytest.approx([columns.mean() + 0.5, rows.mean() + 0.5], abs=2)
            checked += 1
    assert checked > 5


def test_full_differs_from_partial_only_in_its_camera_which_frames_every_object():
    partial, full = gym.make(PARTIAL), gym.make(FULL, ground_truth=True)
    for seed in range(40):
        partial.reset(seed=seed), full.reset(seed=seed)
        (near, *rest, _), (far, *full_rest, info) = partial.step(seed % 3), full.step(seed % 3)
        assert (near["agent"].tolist(), near["goal"].tolist(), rest) == (
            far["agent"].tolist(),
            far["goal"].tolist(),
            full_rest,
        )
        assert far["pose"][:2] / np.linalg.norm(far["pose"][:2]) == pytest.approx(far["agent"][2:], abs=1e-5)
        assert (np.abs(project(info["object_positions"][info["object_present"]], far["pose"]) - 32) < 32).all()
        assert near["pose"][:3] == pytest.approx([*near["agent"][:2], 1.2])
        assert rotation(near["pose"]).apply([0, 0, -1])[2] == pytest.approx(-math.sin(0.38), abs=1e-5)


def test_the_room_is_as_hard_as_documented(tmp_path):
    cover, missing, brightness = [], [], []
    for episode in orsa_gym.collect(PARTIAL, tmp_path, episodes=500, progress=False):
        masks = episode.masks
        assert (masks > 0).sum((1, 2)).min() >= 40
        cover.append((masks > 0).mean())
        missing += [len(np.unique(mask[mask > 0])) < episode.object_present[0].sum() for mask in masks]
        brightness.append(episode.images[masks == 0].mean() / 255)
    assert 0.10 < np.mean(cover) < 0.18
    assert np.mean(missing) > 0.6
    assert np.percentile(brightness, 5) < 0.40
    assert np.percentile(brightness, 95) > 0.65


def test_shadows_are_at_most_sixty_percent_as_bright_as_the_floor_beside_them():
    env, ratios = gym.make(FULL, ground_truth=True, image_size=128), []
    for seed in range(30):
        observation, info = env.reset(seed=seed)
        image = observation["image"].astype(float)
        floor = (info["segmentation"] == 0) & (np.ptp(image, axis=-1) == 0)
        pairs = np.stack([image[:, 1:, 0], image[:, :-1, 0]])[:, floor[:, 1:] & floor[:, :-1]]
        ratios += [ratio for ratio in pairs.min(0) / pairs.max(0) if ratio < 0.95]
    assert len(ratios) > 300
    assert max(ratios) <= 0.6


def test_splits_share_no_scene():
    train, test = (gym.make(PARTIAL, split=split) for split in ("train", "test"))
    assert all(train.reset(seed=s)[1]["scene_seed"] < 2**30 <= test.reset(seed=s)[1]["scene_seed"] for s in range(20))


def test_scene_seeds_fix_the_room_and_leave_the_start_random():
    original = gym.make(PARTIAL, ground_truth=True, split="test").reset(seed=3)[1]
    env = gym.make(PARTIAL, ground_truth=True, scene_seeds=np.array([original["scene_seed"]]))
    resets = [env.reset(seed=seed) for seed in range(4)]
    assert all(np.array_equal(info["object_positions"], original["object_positions"]) for _, info in resets)
    assert len({observation["agent"].tobytes() for observation, _ in resets}) == 4


@pytest.mark.parametrize(("objects", "counts"), [(2, {2}), ([1, 3], {1, 2, 3}), (range(2, 4), {2, 3})])
def test_objects_takes_a_count_or_a_range_and_pads_to_the_largest(objects, counts):
    env = gym.make(PARTIAL, ground_truth=True, objects=objects)
    present = np.stack([env.reset(seed=seed)[1]["object_present"] for seed in range(20)])
    assert (set(present.sum(1)), present.shape[1]) == (counts, max(counts))


def test_render_shows_the_view_beside_the_room():
    env = gym.make(PARTIAL, render_mode="rgb_array", image_size=256)
    observation, _ = env.reset(seed=0)
    picture = env.render()
    assert np.array_equal(picture[-256:, :256], observation["image"])
    x, y = observation["agent"][:2] * 256 / 6.28
    assert picture[-256:, 256:][round(128 - y), round(128 + x)].tolist() == [240, 240, 240]


@pytest.mark.parametrize(
    "arguments",
    [
        {"renderer": "vulkan"},
        {"objects": 11},
        {"objects": 0},
        {"objects": (4, 3)},
        {"objects": 2.5},
        {"objects": (1, 2, 3)},
        {"image_size": 100_000},
        {"reward": "shaped"},
        {"split": "validation"},
        {"scene_seeds": []},
        {"scene_seeds": 3},
        {"continuous": "no"},
        {"colour": "red"},
    ],
)
def test_a_bad_argument_is_named(arguments):
    with pytest.raises(OrsaError, match=next(iter(arguments))):
        gym.make(PARTIAL, **arguments)


@pytest.mark.parametrize(
    ("continuous", "action"), [(False, 3), (False, -1), (False, 0.5), (True, [np.nan, 0]), (True, 1)]
)
def test_a_bad_action_is_refused_and_moves_nothing(continuous, action):
    env = gym.make(PARTIAL, continuous=continuous).unwrapped
    before, _ = env.reset(seed=0)
    with pytest.raises(OrsaError, match="Actions must be"):
        env.step(action)
    assert env.step([0, 1] if continuous else 1)[0]["agent"][:2].tolist() == before["agent"][:2].tolist()


def test_a_move_in_one_substep_misses_no_contact(monkeypatch):
    """The reference gives every move all its substeps."""
    rows, rng = np.arange(200), np.random.default_rng(0)
    quick, careful = (Rooms(200, RoomSettings(objects=(6, 10))) for _ in range(2))
    commands, touches = rng.uniform(-1, 1, (200, 2)), 0
    for rooms in (quick, careful):
        rooms.reset(rows, [np.random.default_rng(1)] * 200)
    for _ in range(6):
        touched = quick.physics.drive(rows, commands)
        with monkeypatch.context() as patch:
            patch.setattr(physics, "_CLEARANCE", 10.0)
            assert np.array_equal(careful.physics.drive(rows, commands), touched)
        assert quick.physics.stances == pytest.approx(careful.physics.stances, abs=1e-6)
        touches += touched.sum()
    assert touches > 50
