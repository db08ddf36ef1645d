import json
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import orsa_gym
from orsa_gym import Camera, OrsaError
from orsa_gym._envs import spread_seeds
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
        (gym.make(PARTIAL, continuous=True), {"policy": PARTIAL}, "other observations or actions"),
        (PARTIAL, {"policy": 5}, "policy must be"),
        (PARTIAL, {"policy": "nowhere:act"}, "Cannot import the policy"),
        (PARTIAL, {"policy": lambda _: None}, "no action of Discrete"),
        (PARTIAL, {"policy": lambda _: (np.array([1]), None)}, "no action of Discrete"),
        (PARTIAL, {"policy": lambda _: 3}, "no action of Discrete"),
        (PARTIAL, {"depth_key": "range"}, "check depth_key"),
        (PARTIAL, {"camera": 45}, "must be an orsa_gym.Camera"),
        (5, {}, "an environment's id"),
        (gym.vector.SyncVectorEnv([Foreign]), {}, "RecordEpisodes"),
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


def room_file(folder, name, lines):
    (folder / "room.toml").write_text(f'id = "{name}"\n[arguments]\n{lines}')
    gym.registry.pop(name, None)  # as in a new process
    return folder / "room.toml"


@pytest.fixture
def room(tmp_path):
    yield partial(room_file, tmp_path, "Collected-v0")
    gym.registry.pop("Collected-v0", None)


@pytest.mark.parametrize(
    ("lines", "split", "unseen"),
    [
        ("", None, False),
        ('split = "test"', None, True),
        ('split = "test"', "train", False),
        ("scene_seeds = [1, 2]", None, False),
        ("scene_seeds = [1, 2]", "test", True),
    ],
)
def test_the_split_is_the_keywords_then_the_files_then_train(tmp_path, room, lines, split, unseen):
    dataset = collect(room(lines), tmp_path / "data", split=split)
    assert {episode.scene_seed[0] >= 2**30 for episode in dataset} == {unseen}


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        ('view = "full"', {}, "view"),
        ('split = "test"', {}, "split"),
        ("max_episode_steps = 9", {}, "max_episode_steps"),
        ("", {"depth_key": "depth"}, "depth_key"),
    ],
)
def test_a_resume_refuses_a_room_that_has_changed(tmp_path, room, lines, options, cause):
    before = contents(collect(room(""), tmp_path / "data", episodes=1).folder)
    with pytest.raises(OrsaError, match=cause):
        collect(room(lines), tmp_path / "data", resume=True, **options)
    assert contents(tmp_path / "data") == before
    assert len(collect(room('view = "partial"'), tmp_path / "data", resume=True)) == 3


def test_a_resume_refuses_a_wrapper_with_other_arguments(tmp_path):
    def run(highest, episodes):
        env = gym.wrappers.ClipReward(gym.make(PARTIAL, max_episode_steps=2), -1, highest)
        return collect(env, tmp_path, policy="random", episodes=episodes, resume=True)

    assert (len(run(1, 1)), len(run(1, 2))) == (1, 2)
    with pytest.raises(OrsaError, match="max_reward in wrapper 1"):
        run(0, 3)


def test_a_dataset_without_a_fingerprint_is_resumed(tmp_path):
    manifest = collect(PARTIAL, tmp_path, episodes=1).folder / "manifest.json"
    entries = json.loads(manifest.read_text())
    del entries["made_with"]["fingerprint"]
    manifest.write_text(json.dumps(entries))
    assert len(collect(PARTIAL, tmp_path, resume=True)) == 3


def test_exploring_without_a_time_limit_is_refused_at_once(tmp_path, room):
    with pytest.raises(OrsaError, match="no time limit"):
        collect(room("max_episode_steps = -1"), tmp_path / "data", policy="explore")


def turn_left(observation):
    return 1


@pytest.mark.parametrize("policy", [turn_left, "tests.test_collect:turn_left"])
def test_a_function_chooses_the_actions(tmp_path, policy):
    dataset = collect(PARTIAL, tmp_path, policy=policy, max_steps=4)
    assert [episode.actions.tolist() for episode in dataset] == 3 * [[0, 1, 1, 1, 1]]
    assert (dataset.made_with["policy"], dataset.consecutive) == ("tests.test_collect:turn_left", True)


def test_a_policy_sees_each_observation_and_is_reset_with_each_episode(tmp_path):
    class Watcher:
        def __init__(self):
            self.seen = []

        def reset(self):
            self.seen.append([])

        def __call__(self, observation):
            self.seen[-1].append(observation["image"].copy())
            observation["image"][:] = 0
            return np.int64(2)

    dataset = collect(PARTIAL, tmp_path, policy=(watcher := Watcher()), max_steps=3)
    assert np.array_equal(watcher.seen, [episode.images[:-1] for episode in dataset])


def test_depth_is_stored_on_request(tmp_path):
    (episode,) = collect(PARTIAL, tmp_path, policy=turn_left, episodes=1, max_steps=1, depth_key="depth")
    env = gym.make(PARTIAL, ground_truth=True)
    assert np.array_equal(episode.depths[0], env.reset(seed=spread_seeds(0, 2)[0])[1]["depth"])
