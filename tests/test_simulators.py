"""The adapters for dm_env tasks and Miniworld. A test that needs a simulator is skipped without it."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from orsa_gym import DmEnv, MiniworldCameraObservation, MujocoCameraObservation, OrsaError
from orsa_gym.camera import pixel_rays
from tests.support import ROOT, rotation


def needs(module):
    return pytest.mark.skipif(not find_spec(module), reason=f"It needs {module}")


class Counter:
    """dm_env's interface, with nothing installed."""

    def __init__(self, seed=None, last_discount=1.0):
        self.rng, self.last_discount = np.random.default_rng(seed), last_discount

    def observation_spec(self):
        image = SimpleNamespace(shape=(2, 2, 3), dtype=np.uint8, minimum=0, maximum=255)
        return {"image": image, "arm": {"angle": SimpleNamespace(shape=(), dtype=float)}}

    def action_spec(self):
        return SimpleNamespace(shape=(), dtype=np.int32, num_values=3)

    def reset(self):
        self.steps = -1
        return self.step(None)

    def step(self, action):
        self.steps += 1
        seen, last = {"image": np.zeros((2, 2, 3)), "arm": {"angle": self.rng.random()}}, self.steps == 2
        discount = self.last_discount if last else 1.0
        return SimpleNamespace(observation=seen, reward=action, discount=discount, last=lambda: last)

    def close(self):
        pass


def points(env, observation, info):
    """(H, W, 3): where in the world each pixel's depth puts it."""
    pose, depth = observation["pose"], info["depth"]
    rays = rotation(pose).apply(pixel_rays(env.get_wrapper_attr("camera"), *depth.shape).astype(float))
    return pose[:3] + rays.reshape(*depth.shape, 3) * depth[..., None]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("last_discount", "ending"), [(0.0, (True, False)), (1.0, (False, True))])
def test_a_dm_env_task_becomes_a_seeded_gymnasium_env(last_discount, ending):
    env = DmEnv(Counter, last_discount=last_discount)
    check_env(env, skip_render_check=True)
    assert set(env.reset(seed=1)[0]) == {"task_image", "arm/angle"}
    assert env.reset(seed=1)[0]["arm/angle"] != env.reset(seed=2)[0]["arm/angle"]
    assert (env.step(2)[1:4], env.step(1)[1:4]) == ((2, False, False), (1, *ending))


def test_the_wrong_kind_of_environment_is_refused():
    with pytest.raises(OrsaError, match="no dm_env"):
        DmEnv(gym.make("CartPole-v1"))
    with pytest.raises(OrsaError, match="no MuJoCo"):
        MujocoCameraObservation(DmEnv(Counter), "eye")
    with pytest.raises(OrsaError, match="no Miniworld"):
        MiniworldCameraObservation(gym.make("CartPole-v1"))


@needs("dm_control")
@pytest.mark.usefixtures("opengl")
@pytest.mark.parametrize("made", [False, True])
def test_a_dm_control_task_is_seeded_and_drawn_as_it_draws_itself(made):
    from dm_control.suite import reacher

    task = DmEnv(reacher.easy() if made else reacher.easy)
    with MujocoCameraObservation(task, "fixed", ground_truth=True, objects="target") as env:
        observation, info = env.reset(seed=3)
        assert np.abs(task.physics.render(64, 64, "fixed") - observation["image"].astype(int)).mean() < 0.5
        on_target = points(env, observation, info)[info["segmentation"] == 1]
        assert np.linalg.norm(on_target - info["object_positions"][0], axis=1).mean() == pytest.approx(0.05, abs=2e-3)
        assert np.array_equal(env.reset(seed=3)[0]["image"], observation["image"])


def check_miniworld():
    def make():
        world = gym.make("miniworld:MiniWorld-PickupObjects-v0", size=7, domain_rand=True)
        return MiniworldCameraObservation(world, (48, 64), ground_truth=True)

    def record(image):
        own_images.append(image)
        return image

    env, seen, own_images = make(), 0, []
    first = env.reset(seed=0)[0]["image"]
    neighbour = MiniworldCameraObservation(gym.make("miniworld:MiniWorld-Hallway-v0"))
    neighbour.reset(seed=0)
    bare = neighbour.step(2)[0]["image"]
    watched = MiniworldCameraObservation(gym.wrappers.TransformObservation(neighbour.env, record, None))
    watched.reset(seed=0)
    assert np.array_equal(watched.step(2)[0]["image"], bare)
    assert own_images[-1].std() > 10, "a wrapper inside still gets Miniworld's own image"
    env.step(0)
    assert np.abs(env.step(1)[0]["image"] - first.astype(int)).mean() < 10, "it shows the neighbour's walls"
    for _ in range(24):
        observation, *_, info = env.step(0)
        places = points(env, observation, info)
        background = places[(info["segmentation"] == 0) & (info["depth"] > 0)]
        assert np.abs(np.c_[background, 7 - background[:, ::2]]).min(1).max() < 0.01  # on the floor or a wall
        for index in np.unique(info["segmentation"])[1:] - 1:
            offsets = places[info["segmentation"] == index + 1] - info["object_positions"][index]
            assert np.hypot(*offsets[:, ::2].T).max() < info["object_radii"][index] + 0.05
            seen += 1
    assert seen > 10
    del env.unwrapped.entities[1]
    assert env.step(0)[4]["object_present"][:6].tolist() == [True, False, True, True, True, False]


@needs("miniworld")
@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="Miniworld needs a display: install xvfb")
def test_miniworlds_pixels_land_on_its_walls_and_objects_even_beside_another_world():
    command = ["xvfb-run", "-a", sys.executable, "-c", f"import {__name__} as tests; tests.check_miniworld()"]
    variables = {name: value for name, value in os.environ.items() if name not in ("MUJOCO_GL", "PYOPENGL_PLATFORM")}
    ended = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
