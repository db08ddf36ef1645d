"""Several cameras, other layouts of images, tensors, and masks."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, VectorWrapper
from gymnasium.wrappers import TransformObservation
from stable_baselines3 import PPO

import orsa_gym
from orsa_gym import FreeCamera, MujocoCameraObservation, OrsaError, SlotObservation, VectorSlotObservation
from orsa_gym.sb3 import SlotPolicy, load_agent, make_slot_env, save_agent
from orsa_gym.wrappers.overlay import overlay
from tests.support import PARTIAL
from tests.test_mujoco_adapter import Table

ABOVE = FreeCamera((2, 0, 2), (0, 0, 0.5), fovy_degrees=35)
LAYOUTS = {
    "channels first": (spaces.Box(0, 255, (3, 64, 64), np.uint8), lambda image: image.transpose(2, 0, 1)),
    "0 to 1": (spaces.Box(0, 1, (64, 64, 3)), lambda image: np.float32(image / 255)),
    "0 to 255": (spaces.Box(0, 255, (64, 64, 3)), np.float32),
    "-1 to 1": (spaces.Box(-1, 1, (3, 64, 64)), lambda image: np.float32(image.transpose(2, 0, 1) / 127.5 - 1)),
    "unbounded": (spaces.Box(-np.inf, np.inf, (64, 64, 3)), lambda image: np.float32(image / 255)),
}


def room_with(space, convert):
    env = gym.make(PARTIAL)
    changed = spaces.Dict({**env.observation_space, "image": space})
    return TransformObservation(env, lambda seen: seen | {"image": convert(seen["image"])}, changed)


def turned(env, steps=4):
    env.reset(seed=0)
    return [env.step(1)[0] for _ in range(steps)][-1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_of_an_image_gives_the_same_slots_and_the_same_recording(model, layout, tmp_path):
    plain = turned(SlotObservation(gym.make(PARTIAL), model, keep_image=True))
    with SlotObservation(orsa_gym.RecordEpisodes(room_with(*LAYOUTS[layout]), tmp_path), model) as env:
        np.testing.assert_array_equal(turned(env)["slots"], plain["slots"])
    np.testing.assert_array_equal(orsa_gym.load_dataset(tmp_path)[0].images[-1], plain["image"])


def test_floats_beyond_their_spaces_white_are_refused(model):
    with pytest.raises(OrsaError, match="outside 0 to 1"):
        SlotObservation(room_with(LAYOUTS["unbounded"][0], np.float32), model).reset()


class InTensors(VectorWrapper):
    """As a batched simulator gives them, with one batch of final observations."""

    def reset(self, **arguments):
        observations, infos = self.env.reset(**arguments)
        return self.converted(observations), infos

    def step(self, actions):
        observations, *flags, infos = self.env.step(actions)
        if "final_obs" in infos:
            rows = [final or {key: part[0] for key, part in observations.items()} for final in infos["final_obs"]]
            infos["final_obs"] = self.converted({key: np.array([row[key] for row in rows]) for key in observations})
        return self.converted(observations), *map(torch.as_tensor, flags), infos

    @staticmethod
    def converted(observations):
        return {key: torch.tensor(part) for key, part in observations.items()}


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_tensors_give_tensors_that_a_policy_can_learn_from(model, mode):
    rooms = [gym.make_vec(PARTIAL, 2, autoreset_mode=mode, max_episode_steps=3) for _ in range(2)]
    both = VectorSlotObservation(rooms[0], model), VectorSlotObservation(InTensors(rooms[1]), model, masks=True)
    for envs in both:
        envs.reset(seed=0)
    for _ in range(5):
        arrays, tensors = (envs.step(np.ones(2, int))[0] for envs in both)
        np.testing.assert_array_equal(tensors["slots"].numpy(), arrays["slots"])
    weight = torch.ones((), requires_grad=True)
    (weight * tensors["presence"]).sum().backward()
    assert weight.grad == pytest.approx(arrays["presence"].sum())
    assert both[1].render()[1].shape == (256, 256, 3)


@pytest.mark.usefixtures("opengl")
def test_an_adapters_cameras_are_folded_into_one_memory_each_with_its_own_lens(model):
    alone = [MujocoCameraObservation(Table(), source, depth=True) for source in ("eye", ABOVE)]
    memory, views = None, [env.reset()[0] for env in alone]
    for env, view in zip(alone, views, strict=True):
        memory = model.observe(view["image"][None], view["pose"][None], memory, camera=env.camera)
    env = SlotObservation(MujocoCameraObservation(Table(), ["eye", ABOVE], depth=True), model, masks=True, fast=False)
    seen, _ = env.reset()
    np.testing.assert_allclose(seen["slots"], memory.slots[0].detach(), atol=1e-5)
    np.testing.assert_array_equal(seen["depth_1"], views[1]["depth"])
    assert seen.keys() >= {"masks", "masks_1", "pose", "pose_1"}
    assert not seen.keys() & {"image", "image_1"}
    assert env.render().shape == (256, 512, 3)

    second = SlotObservation(env.env, model, image_key=["image_1"], pose_key=["pose_1"])
    np.testing.assert_array_equal(second.reset()[0]["slots"], SlotObservation(alone[1], model).reset()[0]["slots"])


@pytest.mark.usefixtures("opengl")
def test_several_cameras_survive_a_spec_and_a_stored_agent(model, tmp_path):
    made = MujocoCameraObservation(gym.make(EnvSpec("Table-v0", "tests.test_mujoco_adapter:Table")), ["eye", ABOVE])
    env = SlotObservation(made, image_key=["image", "image_1"], pose_key=["pose", "pose_1"], camera=made.cameras)
    save_agent(PPO(SlotPolicy, env), tmp_path)
    for again in (gym.make(EnvSpec.from_json(env.spec.to_json())), load_agent(tmp_path).make_env()):
        np.testing.assert_array_equal(again.reset()[0]["slots"], env.reset()[0]["slots"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"image_key": []}, "number of cameras"),
        ({"image_key": ["image", "image"]}, "pose_key of its own"),
        ({"pose_key": ["pose", "pose"]}, "pose_key must have an entry for each image_key: 1, not 2"),
        ({"image_key": ["image", "wrist"], "pose_key": ["pose", "pose"]}, "no key 'wrist'"),
        ({"masks": "yes"}, "masks"),
    ],
)
def test_lists_that_do_not_fit_are_refused(model, options, cause):
    with pytest.raises(OrsaError, match=cause):
        SlotObservation(gym.make(PARTIAL), model, **options)


def test_masks_match_the_renderers_and_are_kept_by_a_copy(model):
    env = SlotObservation(gym.make("OrsaRoom-Full-v0", ground_truth=True), model, masks=True)
    seen, info = env.reset(seed=1)
    assert ((seen["masks"].argmax(0) > 0) == (info["segmentation"] > 0)).mean() > 0.97
    np.testing.assert_array_equal(copy.deepcopy(env).render(), env.render())
    assert seen in env.observation_space


@pytest.mark.filterwarnings("ignore")
def test_gymnasiums_checker_accepts_masks(model):
    check_env(SlotObservation(gym.make(PARTIAL), model, masks=True), skip_render_check=True)


def test_without_masks_the_picture_is_the_rooms_own(model):
    env = SlotObservation(gym.make(PARTIAL, render_mode="rgb_array"), model)
    env.reset(seed=0)
    np.testing.assert_array_equal(env.render(), env.unwrapped.render())


def test_masks_change_no_feature_and_sb3_tiles_their_pictures(model):
    envs = make_slot_env(PARTIAL, 4, model=model, masks=True)
    envs.reset()
    assert envs.render().shape == (512, 512, 3)
    plain = make_slot_env(PARTIAL, 1, model=model)
    assert PPO(SlotPolicy, envs).policy.features_dim == PPO(SlotPolicy, plain).policy.features_dim


def test_an_overlay_changes_only_an_object_and_the_number_above_it():
    image, masks = np.full((64, 64, 3), 100, np.uint8), np.zeros((3, 64, 64))
    masks[2, 30:40, 10:20] = 1
    changed = (overlay(image, masks, background=True) != 100).any(2)
    assert changed[120:160, 40:80].all()
    assert changed[100:120, 40:80].any()
    assert changed.sum() == changed[100:160, 40:80].sum()
