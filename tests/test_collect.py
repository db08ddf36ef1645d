import gymnasium as gym
import numpy as np
import pytest

import orsa_gym
from orsa_gym import Camera, OrsaError
from tests.support import FOREIGN_KEYS, FULL, PARTIAL, Foreign, contents


def collect(env, out, **options):
    return orsa_gym.collect(env, out, **{"episodes": 3, "progress": False, **options})


def test_views_are_ten_places_in_one_test_scene(views):
    assert not views.consecutive
    for episode in views:
        assert len(np.unique(episode.poses, axis=0)) == 10
        assert len(set(episode.scene_seed)) == 1
        assert episode.scene_seed[0] >= 2**30


def test_explore_touches_nothing_and_runs_to_the_time_limit(tmp_path):
    for episode in collect(PARTIAL, tmp_path, policy="explore", max_steps=200, episodes=10):
        assert episode.truncated.tolist() == 200 * [False] + [True]
        assert not episode.terminated.any()
        assert (episode.actions[1:] == 0).mean() > 0.1


@pytest.mark.parametrize("policy", ["random", "explore", PARTIAL])
def test_a_record_holds_what_the_environment_gives_when_replayed(tmp_path, policy):
    class Seeded(gym.Wrapper):
        def reset(self, **_):
            return self.env.reset(seed=7)

    env = Seeded(gym.make(PARTIAL, ground_truth=True))
    (episode,) = collect(env, tmp_path, policy=policy, episodes=1)
    assert np.array_equal(episode.images[0], env.reset()[0]["image"])
    for frame, action in enumerate(episode.actions[1:], 1):
        observation, reward, terminated, _, info = env.step(action)
        assert np.array_equal(episode.take("images", [frame])[0], observation["image"])
        assert np.array_equal(episode.take("masks", [frame])[0], info["segmentation"])
        assert (episode.rewards[frame], episode.terminated[frame]) == (pytest.approx(reward), terminated)


@pytest.mark.parametrize("policy", ["views", "explore", "random", FULL])
def test_the_seed_decides_the_data(tmp_path, policy):
    first, again, other = (collect(FULL, tmp_path / str(n), policy=policy, seed=s) for n, s in enumerate([1, 1, 2]))
    assert all(np.array_equal(a.images, b.images) for a, b in zip(first, again, strict=True))
    assert not {episode.scene_seed[0] for episode in first} & {episode.scene_seed[0] for episode in other}


def test_any_environment_with_images_and_poses_can_be_recorded_and_scored(tmp_path):
    dataset = collect(Foreign(), tmp_path, camera=Camera(45), **FOREIGN_KEYS)
    assert dataset[0].images[:, 0, 0, 0].tolist() == list(range(0, 130, 10))
    assert dataset[0].rewards.tolist() == dataset[0].actions.tolist()
    figures = orsa_gym.evaluate(None, dataset, progress=False)
    assert (figures.scenes, figures.miou_query, dataset.camera) == (3, None, Camera(45))


@pytest.mark.parametrize(
    ("env", "options", "cause"),
    [
        ("OrsaRoom-Half-v0", {}, "The rooms are"),
        ("CartPole-v1", {}, "must be a Dict"),
        (PARTIAL, {"policy": "wander"}, "Unknown policy"),
        (PARTIAL, {"split": "dev"}, "Unknown split"),
        (PARTIAL, {"episodes": 0}, "episodes must be"),
        (Foreign(), FOREIGN_KEYS, "camera"),
        (Foreign(), FOREIGN_KEYS | {"camera": Camera(45), "policy": "explore"}, "needs one of orsa-gym's rooms"),
    ],
)
def test_a_mistake_writes_nothing(tmp_path, env, options, cause):
    with pytest.raises(OrsaError, match=cause):
        collect(env, tmp_path / "data", **options)
    assert not (tmp_path / "data").exists()


def test_an_existing_dataset_is_not_overwritten(walks):
    before = contents(walks.folder)
    with pytest.raises(OrsaError, match="already holds"):
        collect(PARTIAL, walks.folder)
    assert contents(walks.folder) == before
