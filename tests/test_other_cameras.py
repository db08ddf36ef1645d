"""Environments, cameras and image sizes that are not ours."""

import shutil
import subprocess
import sys
import warnings

import gymnasium as gym
import mujoco
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from PIL import Image

import orsa_gym
from orsa_gym import Camera, MujocoCameraObservation, OrsaError, PoseObservation, SlotObservation
from orsa_gym.camera import as_poses
from orsa_gym.models.fitting import fit_camera, fit_images
from orsa_gym.models.presets import new_model
from tests.support import FULL, PARTIAL, ROOT, observe_all, rotation, stacked

BALL = """<mujoco><worldbody><light pos="0 0 5"/><geom size=".1" pos=".3 .3 .2" rgba="1 0 0 1"/>
<body pos="0 -2 1"><joint axis="0 0 1"/><geom size=".01"/><camera name="eye" pos="0 .1 0" euler="70 5 0" fovy="50"/>
</body></worldbody></mujoco>"""


class Turning(gym.Env):
    observation_space, action_space = gym.spaces.Box(-9, 9, (1,), float), gym.spaces.Discrete(2)

    def __init__(self):
        self.model = mujoco.MjModel.from_xml_string(BALL)
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        return self.step(0)[0], {}

    def step(self, action):
        self.data.qpos -= 0.2 * action
        mujoco.mj_forward(self.model, self.data)
        return self.data.qpos.copy(), 0.0, False, False, {}


def projected(point, pose, camera, height, width):
    x, y, z = rotation(pose).inv().apply(point - pose[:3])
    focal = height / 2 / np.tan(np.radians(camera.fovy_degrees) / 2)
    return (height - 1) / 2 + focal * y / z, (width - 1) / 2 - focal * x / z


def red_middle(image):
    return tuple(np.argwhere(image[..., 0] > 20 + image[..., 1].astype(int)).mean(0))


def matrices(poses, rows):
    flat = poses.reshape(-1, 7)
    full = np.tile(np.eye(4), (len(flat), 1, 1))
    full[:, :3, :3], full[:, :3, 3] = rotation(flat).as_matrix(), flat[:, :3]
    return full[:, :rows].reshape(*poses.shape[:-1], rows, 4)


@pytest.mark.usefixtures("opengl")
@pytest.mark.parametrize("size", [(60, 100), (150, 90)])
def test_a_mujoco_cameras_pose_explains_its_picture_before_and_after_fitting(size):
    with MujocoCameraObservation(Turning(), "eye", size) as env:
        for seen in (env.reset()[0], env.step(1)[0]):
            assert seen in env.observation_space
            ball, fitted = np.array([0.3, 0.3, 0.2]), fit_images(torch.tensor(seen["image"]), (64, 64)).numpy()
            assert red_middle(seen["image"]) == pytest.approx(projected(ball, seen["pose"], env.camera, *size), abs=0.7)
            camera = fit_camera(env.camera, size, (64, 64))
            assert red_middle(fitted) == pytest.approx(projected(ball, seen["pose"], camera, 64, 64), abs=0.7)


@pytest.mark.usefixtures("opengl")
@pytest.mark.filterwarnings("ignore")
def test_gymnasiums_own_mujoco_env_passes_its_checker_with_a_camera():
    with MujocoCameraObservation(gym.make("Ant-v5"), "track", 32) as env:
        check_env(env, skip_render_check=True)
    with pytest.raises(OrsaError, match="'track'"):
        MujocoCameraObservation(gym.make("Ant-v5"), "head")
    with pytest.raises(OrsaError, match="PoseObservation"):
        MujocoCameraObservation(gym.make("CartPole-v1"), "track")


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="Miniworld needs a display: install xvfb")
def test_the_miniworld_examples_poses_point_at_its_box():
    code = """
import gymnasium as gym, numpy as np, examples.posed_miniworld
from tests.test_other_cameras import projected
env, checked = gym.make("PosedMiniworld-v0"), 0
env.reset(seed=0)
camera = env.get_wrapper_attr("camera")
box, ball, key, agent = env.unwrapped.entities
env.unwrapped.entities[:] = box, agent
for _ in range(24):
    seen = env.step(0)[0]
    row, column = np.round(projected(box.pos + (0, 0.45, 0), seen["pose"], camera, 60, 80)).astype(int)
    if (box.pos - agent.pos) @ agent.cam_dir > 0 and 0 <= row < 60 and 0 <= column < 80:
        color = seen["image"][row, column] / np.linalg.norm(seen["image"][row, column])
        assert color @ box.color_vec / np.linalg.norm(box.color_vec) > 0.999
        checked += 1
assert checked > 2
"""
    ended = subprocess.run(["xvfb-run", "-a", sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr


@pytest.mark.parametrize("rows", [3, 4])
def test_matrices_serve_wherever_poses_do(model, views, tmp_path, rows):
    images, poses = (stacked(views, name, 3)[:, :1] for name in ("images", "poses"))
    expected = observe_all(model, images, poses).slots[..., :8]
    torch.testing.assert_close(
        observe_all(model, images, matrices(poses, rows)).slots[..., :8], expected, atol=5e-3, rtol=0
    )
    bare = gym.wrappers.TransformObservation(
        room := gym.make(PARTIAL), lambda seen: seen["image"], room.observation_space["image"]
    )
    posed = PoseObservation(bare, lambda room: matrices(room.look()[0]["pose"], rows), Camera(60))
    ours, theirs = (SlotObservation(env, model).reset(seed=0)[0]["slots"] for env in (gym.make(PARTIAL), posed))
    assert theirs[:, :8] == pytest.approx(ours[:, :8], abs=5e-3)
    with orsa_gym.DatasetWriter(tmp_path, Camera(60)) as writer:
        writer.add_episode(images[:, 0], poses=matrices(poses[:, 0], rows))
    assert rotation(orsa_gym.load_dataset(tmp_path)[0].poses).approx_equal(rotation(poses[:, 0]), 1e-5).all()


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [(np.diag([1, 1, -1, 1]), "mirror"), (np.eye(4) + np.eye(4, k=-3), "transpose"), (np.eye(3), "3x4 or 4x4")],
)
def test_a_matrix_that_is_no_pose_is_refused(matrix, cause):
    with pytest.raises(OrsaError, match=cause):
        as_poses(matrix, ())


def test_the_shipped_model_reads_larger_and_wider_pictures(tmp_path):
    with gym.make(FULL, image_size=100, ground_truth=True, split="test") as env:
        large = orsa_gym.collect(env, tmp_path / "large", episodes=6, progress=False)
    with orsa_gym.DatasetWriter(tmp_path / "wide", large.camera) as writer:
        for episode in large:
            images, masks = (np.insert(episode[name], 15 * [0, 100], 0, 2) for name in ("images", "masks"))
            writer.add_episode(images, poses=episode.poses, masks=masks)
    scores = [orsa_gym.evaluate(None, tmp_path / name, progress=False).miou_query for name in ("large", "wide")]
    assert scores[0] == scores[1] > 0.88


def test_scaling_agrees_with_pillow(views):
    image = views[0].images[0]
    expected = np.asarray(Image.fromarray(image).resize((20, 20), Image.Resampling.BILINEAR))
    assert fit_images(torch.tensor(image), (20, 20)).numpy() == pytest.approx(expected.astype(int), abs=1)


@pytest.mark.parametrize(
    ("stretch", "camera", "cause"),
    [(1, Camera(90), "field of view"), (100, None, "height and place"), (1, Camera(60, "opencv"), "tilt")],
)
def test_unfamiliar_cameras_warn_once_and_familiar_ones_never(views, stretch, camera, cause):
    model, (images, poses) = orsa_gym.load_model(), (stacked(views, name, 4)[:, :2] for name in ("images", "poses"))
    with warnings.catch_warnings(record=True, action="always") as caught:
        observe_all(model, images, poses)
        assert not caught
        observe_all(model, images, poses * [*3 * [stretch], 1, 1, 1, 1], camera=camera)
    assert [cause in str(warning.message) for warning in caught] == [True]


def test_fine_tuning_in_another_world_takes_its_frame_and_image_size(model, views, tmp_path):
    with orsa_gym.DatasetWriter(tmp_path / "data", views.camera) as writer:
        for episode in views:
            writer.add_episode(episode.images[:, 1:-1, 9:-9], poses=episode.poses * [100, 100, 100, 1, 1, 1, 1])
    tuned = orsa_gym.pretrain(tmp_path / "data", tmp_path / "model", init="orsa-t-geo-room-v1", steps=1, progress=False)
    assert tuned.config.image_size == (60, 44)
    assert tuned.config.frame.scale == pytest.approx(100 * model.config.frame.scale, rel=0.3)


@pytest.mark.parametrize("appearance", [False, True])
def test_only_the_appearance_term_draws_a_chequered_floor_and_a_sky(appearance):
    torch.manual_seed(0)
    model = new_model("orsa-t-geo", camera=Camera(60), appearance=appearance, image_size=(16, 16))
    eyes = np.array([[1, 0, 1], [-1, 1, 1], [0, -1, 1.0]])
    poses = orsa_gym.look_at(eyes, (0, 0, 0.7))
    rays = model.config.frame.viewpoints(torch.tensor(poses), Camera(60)).rays(16, 16).numpy()
    ground = eyes[:, None] - rays / rays[..., 2:].clip(max=-0.2)
    chequer = 0.2 + 0.5 * (ground[..., :2].round().sum(-1, keepdims=True) % 2)
    target = torch.tensor(np.where(rays[..., 2:] > 0.3, [0.3, 0.7, 0.9], np.where(rays[..., 2:] < -0.4, chequer, 0.5)))
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(50):
        error = (model.decode(model.initial_memory(3).slots, poses).rgb.flatten(1, 2) - target).square().mean()
        optimizer.zero_grad()
        error.backward()
        optimizer.step()
    assert (error < 0.1 * target.var()) == appearance
