"""`collect(varied=True)`, and training batches from scenes that change."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import orsa_gym
from orsa_gym.models.presets import PRESETS
from orsa_gym.room.variations import NO_VARIATIONS, OTHER_COLOR, Variations, Varied
from orsa_gym.training.batches import Sampler
from tests.support import PARTIAL, Foreign, rotation


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    options = {"varied": True, "policy": "explore", "max_steps": 40, "episodes": 60, "progress": False}
    return orsa_gym.collect(PARTIAL, tmp_path_factory.mktemp("varied"), **options)


def first_looks(**shares):
    plain = gym.make(PARTIAL, ground_truth=True)
    changed = Varied(gym.make(PARTIAL, ground_truth=True), replace(NO_VARIATIONS, **shares))
    return [(plain.reset(seed=seed)[0], changed.reset(seed=seed)[0]) for seed in range(40)]


def test_varied_data_has_what_it_promises(varied):
    colors = [episode.object_colors[0][episode.object_present[0]].tolist() for episode in varied]
    assert set(map(len, colors)) == {1, 2, 3, 4, 5, 6}
    assert any(OTHER_COLOR in scene for scene in colors)
    assert any(OTHER_COLOR not in scene and len(set(scene)) < len(scene) for scene in colors)
    assert any(not image.any() for episode in varied for image in episode.images)
    assert any(episode.object_present[-1].sum() < episode.object_present[0].sum() for episode in varied)


def test_the_arrangement_changes_exactly_when_an_object_does(varied):
    moved = np.concatenate([np.diff(episode.object_positions, axis=0).any((1, 2)) for episode in varied])
    assert moved.any()
    assert np.array_equal(moved, np.concatenate([np.diff(episode.arrangement) > 0 for episode in varied]))


def test_with_no_variations_the_room_is_as_it_was():
    assert all(np.array_equal(plain[key], same[key]) for plain, same in first_looks() for key in plain)


def test_pose_noise_has_its_size_and_leaves_the_image_alone():
    looks = first_looks(noisy_poses=1)
    true, noisy = np.array([[look["pose"] for look in pair] for pair in looks]).swapaxes(0, 1)
    assert (noisy - true)[:, :3].std() == pytest.approx(0.01, rel=0.2)
    assert (rotation(noisy) * rotation(true).inv()).as_rotvec(degrees=True).std() == pytest.approx(0.25, rel=0.2)
    assert all(np.array_equal(plain["image"], other["image"]) for plain, other in looks)


def test_pushed_objects_stay_in_the_room_and_apart():
    env, pushes = Varied(gym.make(PARTIAL, objects=6), Variations(moving_objects=0, pushing=1)), 0
    for seed in range(30):
        env.reset(seed=seed)
        pushes += [env.step(0)[-1]["arrangement"] for _ in range(12)][-1]
        scene = env.unwrapped.scene
        assert (np.abs(scene.positions[:, :2]).max(1) + scene.half_sizes < 3).all()
        assert (scene.clearance(scene.positions[:, :2]) + 9 * np.eye(6) > scene.half_sizes[:, None]).all()
    assert pushes > 20


@pytest.mark.parametrize("consecutive", [False, True])
def test_a_queried_view_shows_the_scene_as_it_was_last_observed(tmp_path, consecutive):
    arrangement = np.arange(30) // 4
    images = np.broadcast_to(arrangement[:, None, None, None], (30, 8, 8, 3)).astype(np.uint8)
    with orsa_gym.DatasetWriter(tmp_path, orsa_gym.Camera(60), consecutive=consecutive) as writer:
        writer.add_episode(images, poses=np.tile(np.float32([0, 0, 1, 1, 0, 0, 0]), (30, 1)), arrangement=arrangement)
    sampler = Sampler([orsa_gym.load_dataset(tmp_path)], PRESETS["orsa-t-geo"].recipe, seed=0)
    for batch in map(sampler.batch, range(30)):
        states = batch.images[..., 0, 0, 0]
        assert (states[:, batch.observed :] == states[:, batch.observed - 1, None]).all()


def test_only_a_room_can_be_varied(tmp_path):
    with pytest.raises(orsa_gym.OrsaError, match="varied works only"):
        orsa_gym.collect(Foreign(), tmp_path, varied=True)
