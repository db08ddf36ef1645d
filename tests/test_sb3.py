import json
import pickle
import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from orsa_gym import Camera, OrsaError, SlotObservation
from orsa_gym.models.presets import new_model
from orsa_gym.sb3 import SlotExtractor, SlotPolicy, VecSlotObservation, load_agent, make_slot_env, save_agent
from orsa_gym.sb3.pixels import PixelExtractor
from tests.support import FOREIGN_KEYS, FULL, PARTIAL, Foreign, contents

QUICK = {"n_steps": 8, "batch_size": 8, "n_epochs": 1}
EXTRACTOR = {"policy_kwargs": {"features_extractor_class": SlotExtractor}}


@pytest.fixture(scope="module")
def extractor():
    return load_agent(PARTIAL, "cpu").policy.features_extractor


def random_observations(seed, count=5):
    torch.manual_seed(seed)
    agent = torch.tensor([0.5, -1, 0.6, 0.8]).expand(4, 4)
    goal = torch.eye(11)[:4]
    return {"slots": torch.rand(4, count, 64) * 2 - 1, "presence": torch.rand(4, count), "agent": agent, "goal": goal}


@given(st.integers(0, 1000))
def test_the_extractor_ignores_order_and_absent_slots(extractor, seed):
    observations, junk = random_observations(seed), random_observations(seed + 1, 3)
    order = torch.randperm(8)
    padded = {
        "slots": torch.cat([observations["slots"], 100 * junk["slots"]], 1)[:, order],
        "presence": torch.cat([observations["presence"], 0 * junk["presence"]], 1)[:, order],
    }
    torch.testing.assert_close(extractor(observations | padded), extractor(observations), atol=1e-4, rtol=1e-4)


def test_the_extractor_sees_places_from_the_agent(extractor):
    observations = random_observations(0)
    slots, (x, y, cos, sin) = observations["slots"].clone(), observations["agent"].T
    slots[..., 0], slots[..., 1] = -observations["slots"][..., 1], observations["slots"][..., 0]
    turned = observations | {"slots": slots, "agent": torch.stack([-y, x, -sin, cos], 1)}
    context = 4 + 11
    torch.testing.assert_close(
        extractor(turned)[:, :-context], extractor(observations)[:, :-context], atol=1e-4, rtol=0
    )
    assert not torch.allclose(extractor(observations | {"slots": slots}), extractor(observations), atol=1e-2)


def test_the_extractor_works_on_slots_alone_and_with_none_present(extractor):
    bare = SlotExtractor(spaces.Dict(slots=spaces.Box(-np.inf, np.inf, (5, 64))))
    first, second = (bare({"slots": random_observations(seed)["slots"]}) for seed in (0, 1))
    assert first.shape == (4, bare.features_dim)
    assert not torch.allclose(first, second, atol=1e-3)
    assert extractor(random_observations(0) | {"presence": torch.zeros(4, 5)}).isfinite().all()


def test_absent_slots_make_no_denormal_gradients(extractor):
    observations = random_observations(0)
    observations["presence"][:, 2:] = 0
    gradients = []
    with extractor.query_key_value.register_full_backward_hook(lambda _, __, outputs: gradients.extend(outputs)):
        extractor(observations).sum().backward()
    assert gradients[0][:, :2].any()
    assert not gradients[0][:, 2:].any()


@pytest.mark.parametrize("size", [(8, 8), (30, 45), (64, 64)])
def test_the_goal_changes_what_the_pixel_extractor_reads_in_an_image_of_any_size(size):
    keys = {"image": spaces.Box(0, 255, (3, *size), np.uint8), "goal": spaces.Box(0, 1, (2,))}
    torch.manual_seed(0)
    pixels, seen = PixelExtractor(spaces.Dict(keys)), {"image": torch.rand(3, *size).expand(2, -1, -1, -1)}
    features = pixels(seen | {"goal": torch.eye(2)})
    assert features.shape == (2, pixels.features_dim)
    assert not torch.allclose(*features[:, :-2], atol=1e-3)
    assert PixelExtractor(spaces.Dict(image=keys["image"]))(seen).shape == (2, pixels.features_dim - 2)
    with pytest.raises(OrsaError, match="needs a uint8 'image'"):
        PixelExtractor(spaces.Dict(goal=keys["goal"]))


@pytest.mark.parametrize(
    ("traits", "row"),
    [
        ([[0.8, -0.4, -0.4, 0, 0], [-0.4, 0.8, -0.4, 0, 0]], torch.eye(18)[0] - 0.2),  # a red and a green
        ([[0.8, -0.4, -0.4, 1, 0], [0.8, -0.4, -0.4, -1, 0]], torch.eye(18)[16]),  # two reds of different forms
    ],
)
def test_the_extractor_seeks_the_geo_slot_whose_traits_the_goal_wants(traits, row):
    space = SlotObservation(gym.make(PARTIAL)).observation_space
    torch.manual_seed(0)
    extractor, slots = SlotExtractor(space), torch.zeros(2, 1, space["slots"].shape[1])
    slots[:, 0, 13:18], extractor.lookup.table.data[0] = torch.tensor(traits), row
    seen = {"slots": slots, "agent": torch.ones(2, 4), "goal": torch.eye(11)[[0, 0]]}
    assert extractor(seen)[:, 32].tolist() == pytest.approx([0, 1], abs=0.02)  # the share left to no slot


def test_traits_are_not_read_from_other_slots():
    state = gym.make(PARTIAL, observation="state").observation_space
    for space in (state, spaces.Dict(slots=spaces.Box(-1, 1, (7, 64)))):
        assert SlotExtractor(space).lookup is None
        with pytest.raises(OrsaError, match="geo model"):
            SlotExtractor(space, traits=True)


def test_the_pixel_baseline_looks_up_vivid_hues_and_not_grey():
    keys = {"image": spaces.Box(0, 255, (3, 8, 8), np.uint8), "goal": spaces.Box(0, 1, (1,))}
    torch.manual_seed(0)
    pixels, colors = PixelExtractor(spaces.Dict(keys)), torch.tensor([[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0.5]])
    seen = {"image": colors[..., None, None].expand(-1, -1, 8, 8), "goal": torch.ones(3, 1)}
    before = pixels(seen)
    pixels.lookup.table.data[0, 0] = 1  # red
    assert ((pixels(seen) - before).abs().amax(1) > 1e-3).tolist() == [True, False, False]


def test_the_policy_leaves_its_extractors_starting_weights_alone():
    space = make_slot_env(PARTIAL).observation_space
    torch.manual_seed(0)
    alone = SlotExtractor(space)
    torch.manual_seed(0)
    inside = SlotPolicy(space, spaces.Discrete(3), lambda _: 0).features_extractor
    torch.testing.assert_close(inside.state_dict(), alone.state_dict())


def test_the_native_batch_equals_sb3s_own_vecenv():
    native, dummy = (
        make_slot_env(PARTIAL, 3, seed=2, env_kwargs={"max_episode_steps": 6}, vec_env_cls=cls)
        for cls in (None, DummyVecEnv)
    )
    assert data_equivalence(dict(native.reset()), dict(dummy.reset()))
    for actions in np.random.default_rng(0).choice(3, (20, 3), p=[0.8, 0.1, 0.1]):
        (*ours, our_infos), (*theirs, their_infos) = native.step(actions), dummy.step(actions)
        assert data_equivalence(tuple(ours), tuple(theirs))
        for our_info, their_info in zip(our_infos, their_infos, strict=True):
            ours, theirs = (info.pop("episode", {"r": 0, "l": 0}) for info in (our_info, their_info))
            assert (ours["r"], ours["l"]) == pytest.approx((theirs["r"], theirs["l"]), abs=1e-5)
            assert data_equivalence(our_info, their_info)
        assert native.unwrapped.reset_infos == dummy.unwrapped.reset_infos
    assert native.render().shape == dummy.render().shape


@pytest.mark.parametrize("vec_env_cls", [None, DummyVecEnv])
def test_neighbouring_seeds_share_no_scene(vec_env_cls):
    envs, scenes = make_slot_env(PARTIAL, 8, vec_env_cls=vec_env_cls), []
    for seed in (42, 43, 42):
        PPO(SlotPolicy, envs, seed=seed, **QUICK)
        envs.reset()
        scenes.append({info["scene_seed"] for info in envs.unwrapped.reset_infos})
    assert len(scenes[0] | scenes[1]) == 16
    assert scenes[0] == scenes[2]


def test_spawned_workers_need_no_import():
    workers = make_slot_env(PARTIAL, 1, seed=0, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "spawn"})
    assert np.array_equal(workers.reset()["slots"], make_slot_env(PARTIAL, 1, seed=0).reset()["slots"])
    workers.close()


@pytest.mark.filterwarnings("error::UserWarning")
def test_monitor_files_and_eval_callback_work(tmp_path):
    short = {"max_episode_steps": 4}
    callback = EvalCallback(make_slot_env(PARTIAL, 2, env_kwargs=short), eval_freq=8, n_eval_episodes=2, verbose=0)
    envs = make_slot_env(PARTIAL, 2, monitor_dir=tmp_path / "logs", env_kwargs=short)
    PPO(SlotPolicy, envs, seed=0, **QUICK).learn(16, callback)
    assert np.isfinite(callback.last_mean_reward)
    assert len((tmp_path / "logs" / "0.monitor.csv").read_text().splitlines()) >= 2 + 4


def test_normalised_observations_are_noticed():
    envs = VecNormalize(make_slot_env(PARTIAL, 4, seed=0))
    with pytest.warns(UserWarning, match="norm_obs=False"):
        PPO(SlotPolicy, envs, **QUICK).learn(8)
    with pytest.raises(OrsaError, match="norm_obs=False"):
        VecSlotObservation(VecNormalize(DummyVecEnv([lambda: gym.make(PARTIAL)])))


@pytest.mark.parametrize(
    ("algorithm", "policy", "continuous", "options"),
    [
        (PPO, SlotPolicy, False, QUICK | {"policy_kwargs": {"net_arch": [16], "activation_fn": torch.nn.ELU}}),
        (PPO, SlotPolicy, True, QUICK | {"use_sde": True}),
        (A2C, "MultiInputPolicy", True, EXTRACTOR),
        (DQN, "MultiInputPolicy", False, EXTRACTOR | {"buffer_size": 100, "learning_starts": 4}),
        (SAC, "MultiInputPolicy", True, EXTRACTOR | {"buffer_size": 100, "learning_starts": 12}),
    ],
)
def test_a_stored_agent_acts_the_same_without_unpickling(tmp_path, monkeypatch, algorithm, policy, continuous, options):
    arguments = {"continuous": continuous, "objects": range(2, 3), "max_episode_steps": 9}
    envs = make_slot_env(FULL, 2, env_kwargs=arguments, num_slots=5)
    trained = algorithm(policy, envs, seed=0, **options).learn(16)
    save_agent(trained, tmp_path)
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    agent, observations = load_agent(tmp_path), envs.reset()
    assert np.array_equal(*(actor.predict(observations, deterministic=True)[0] for actor in (agent, trained)))
    torch.testing.assert_close(agent.policy.state_dict(), trained.policy.state_dict())
    env = agent.make_env(ground_truth=True)
    assert (env.observation_space, env.action_space) == (envs.observation_space, envs.action_space)
    assert (env.spec.id, env.spec.max_episode_steps, len(env.reset()[1]["object_present"])) == (FULL, 9, 2)


def test_loading_leaves_the_global_generators_alone():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = states()
    load_agent(PARTIAL)
    assert states() == before


def test_an_agent_carries_its_own_encoder_and_refuses_another(tmp_path):
    env = SlotObservation(Foreign(), new_model("orsa", camera=Camera(45), width=8), **FOREIGN_KEYS)
    save_agent(PPO(SlotPolicy, env, **QUICK).learn(8), tmp_path)
    agent = load_agent(tmp_path)
    assert np.array_equal(agent.wrap(Foreign()).reset()[0]["slots"], env.reset()[0]["slots"])
    with pytest.raises(OrsaError, match="had no id"):
        agent.make_env()
    new_model("orsa", camera=Camera(45), width=8).save(tmp_path / "encoder")
    with pytest.raises(OrsaError, match="other weights"):
        load_agent(tmp_path)


def test_an_agent_does_not_overwrite_a_model(model, tmp_path):
    model.save(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(OrsaError, match="not an orsa-gym agent"):
        save_agent(PPO(SlotPolicy, make_slot_env(PARTIAL), **QUICK), tmp_path)
    assert contents(tmp_path) == before


def test_a_config_cannot_name_arbitrary_code(tmp_path):
    save_agent(PPO(SlotPolicy, make_slot_env(PARTIAL), **QUICK), tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["policy"]["arguments"]["activation_fn"] = "os.system"
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(OrsaError, match=r"config\.json is damaged"):
        load_agent(tmp_path)
