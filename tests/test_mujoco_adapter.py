"""The MuJoCo adapter and `Camera`'s intrinsics, held against MuJoCo's renderer and its ray caster."""

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from orsa_gym import Camera, FreeCamera, MujocoCameraObservation, OrsaError
from orsa_gym.camera import pixel_rays
from tests.support import rotation

pytestmark = pytest.mark.usefixtures("opengl")

TABLE = """<mujoco><visual><quality shadowsize="64"/></visual><option gravity="0 0 0"/>
<asset><texture name="paint" type="2d" builtin="flat" rgb1="0 1 0" width="4" height="4"/>
<material name="paint" texture="paint"/></asset>
<worldbody><light pos="0 0 5"/><camera name="eye" pos="0 -2 1.6" euler="60 0 0" {lens}/>
<geom name="table" type="box" size="1 1 .2" pos="0 0 .2" material="paint"/>
<site name="goal" pos="-.6 -.6 .5" size=".1"/>
<geom name="glass" type="box" size=".3 .01 .3" pos=".4 -.5 .75" rgba="1 1 1 .1" contype="0" conaffinity="0"/>
<body name="ball" pos=".4 0 .6"><freejoint/><geom size=".2" rgba="{rgba}"/></body>
<body name="dumbbell" pos="-.5 0 .6"><freejoint/><geom size=".15"/><body pos="0 .4 0"><geom size=".15"/></body></body>
<body name="mount" pos="0 .7 .6"><geom size=".15"/>
  <body name="arm"><joint/><geom type="capsule" size=".08" fromto="0 0 .2 .4 0 .5"/></body></body>
</worldbody></mujoco>"""
LENSES = [
    'fovy="50"',
    'sensorsize=".004 .004" focal=".004 .004" principal=".001 0" resolution="64 64"',
    'sensorsize=".006 .004" focal=".005 .003" principal="-.0007 .0005" resolution="640 480"',
    'sensorsize=".004 .003" focalpixel="500 620" principalpixel="40 -70" resolution="640 480"',
]


class Table(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(1)

    def __init__(self, lens=LENSES[0]):
        self.compile(lens)

    def compile(self, lens=LENSES[0], rgba="1 0 0 1"):
        self.model = mujoco.MjModel.from_xml_string(TABLE.format(lens=lens, rgba=rgba))
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        mujoco.mj_forward(self.model, self.data)
        return np.zeros(1, np.float32), 0.0, False, False, {}


def cast(env, pose, shape):
    """The name of the body, and the depth, that MuJoCo's ray caster finds along each of `env.camera`'s rays."""
    model, data = mujoco.MjModel.from_xml_string(TABLE.format(lens="", rgba="1 0 0 1")), env.unwrapped.data
    model.geom("glass").rgba[3] = 0  # rays pass through what is invisible
    names, depths, geom = [], [], np.zeros(1, np.int32)
    for ray in rotation(pose).apply(pixel_rays(env.camera, *shape).astype(float)):
        depths.append(max(0, mujoco.mj_ray(model, data, pose[:3].astype(float), ray, None, True, -1, geom)))
        names.append(model.body(model.geom_bodyid[geom[0]]).name if geom[0] >= 0 else "sky")
    return np.reshape(names, shape), np.reshape(depths, shape)


def assert_rays_explain(env, observation, info):
    names, depths = cast(env, observation["pose"], info["depth"].shape)
    red = observation["image"][..., 0] > 20 + observation["image"][..., 1].astype(int)
    assert (names == "ball").sum() > 20
    assert np.argwhere(red).mean(0) == pytest.approx(np.argwhere(names == "ball").mean(0), abs=0.6)
    assert np.mean(info["segmentation"] != (names == "ball") + 2 * np.isin(names, ("dumbbell", ""))) < 0.003
    assert np.mean(info["robot_mask"] != np.isin(names, ("mount", "arm"))) < 0.003
    assert np.mean(np.abs(info["depth"] - depths) < 0.01) > 0.98


@pytest.mark.parametrize("size", [(64, 64), (48, 90)])
@pytest.mark.parametrize("lens", LENSES)
def test_the_cameras_rays_explain_image_depth_and_masks_for_any_lens(lens, size):
    with MujocoCameraObservation(Table(lens), "eye", size, depth=True, ground_truth=True) as env:
        observation, info = env.reset()
        assert_rays_explain(env, observation, info)
        assert observation in env.observation_space
        assert np.array_equal(observation["depth"], info["depth"])


@pytest.mark.parametrize("position", [(1, -2, 2), (0, 0, 3)])
def test_a_free_camera_starts_where_it_is_put_and_orbits_its_target(position):
    camera = FreeCamera(position, target=(0, 0, 0.5), fovy_degrees=55, orbit_degrees=90)
    with MujocoCameraObservation(Table(), camera, ground_truth=True, floor=0.4) as env:
        for _ in range(2):
            first, (second, *_, info) = env.reset(), env.step(0)
            assert first[0]["pose"][:3] == pytest.approx(position, abs=1e-6)
            assert second["pose"][:3] == pytest.approx((-position[1], position[0], position[2]), abs=1e-6)
        assert_rays_explain(env, *first)
        assert_rays_explain(env, second, info)
        assert (env.camera, env.unwrapped.model.vis.global_.fovy) == (Camera(55, floor=0.4), 45)


@given(*2 * [st.floats(20, 2000)], *2 * [st.floats(0, 64)], *2 * [st.integers(32, 70)])
def test_a_camera_from_intrinsics_projects_each_ray_onto_its_pixel(fx, fy, cx, cy, width, height):
    camera = Camera.from_intrinsics(fx, fy, cx, cy, width=width, height=height)
    assert camera.intrinsics(width=2 * width, height=2 * height) == pytest.approx((2 * fx, 2 * fy, 2 * cx, 2 * cy))
    right, up, _ = pixel_rays(camera, height, width).T
    centres = np.indices((height, width)).reshape(2, -1) + 0.5
    assert np.allclose([cy - fy * up, cx + fx * right], centres, atol=1e-3)


def test_objects_are_loose_bodies_unless_they_are_named():
    with MujocoCameraObservation(Table(), "eye", ground_truth=True, max_objects=3) as env:
        info = env.reset()[1]
    assert info["object_present"].tolist() == [True, True, False]
    assert np.allclose(info["object_positions"], [(0.4, 0, 0.6), (-0.5, 0.2, 0.6), (0, 0, 0)])
    assert np.allclose(info["object_radii"], (0.2, 0.35, 0))
    with MujocoCameraObservation(Table(), "eye", ground_truth=True, objects=["goal", "dumb*"], max_objects=2) as env:
        named = env.reset()[1]
    assert np.allclose(named["object_positions"], [(-0.5, 0.2, 0.6), (-0.6, -0.6, 0.5)])
    assert np.allclose(named["object_radii"], (0.35, 0.1))
    assert (named["segmentation"] == 2).any()
    assert np.array_equal(named["segmentation"] == 1, info["segmentation"] == 2)
    assert np.array_equal(named["robot_mask"], info["robot_mask"] | (info["segmentation"] == 1))


def test_a_replaced_model_and_a_repainted_texture_are_drawn_as_they_now_are():
    with MujocoCameraObservation(Table(), "eye", ground_truth=True) as env:
        observation, info = env.reset()
        ball, table = info["segmentation"] == 1, (50, 32)
        assert (observation["image"][ball].mean(0).argmax(), observation["image"][table].argmax()) == (0, 1)
        env.unwrapped.compile(rgba="0 0 1 1")
        assert env.step(0)[0]["image"][ball].mean(0).argmax() == 2
        env.unwrapped.model.tex_data[:] = np.roll(env.unwrapped.model.tex_data, -1)
        assert env.reset()[0]["image"][table].argmax() == 0


def test_a_lens_that_changes_is_refused():
    with MujocoCameraObservation(Table(), "eye") as env:
        env.reset()
        env.unwrapped.model.cam_fovy[0] = 70
        with pytest.raises(OrsaError, match="one lens"):
            env.reset()


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: MujocoCameraObservation(Table('projection="orthographic"'), "eye"), "orthographic"),
        (lambda: MujocoCameraObservation(Table(), "eye", floor=1.6).reset(), "at or below floor=1.6"),
        (lambda: MujocoCameraObservation(Table(), "eye", floor="table"), "floor must be"),
        (lambda: MujocoCameraObservation(Table(), "eye", (8, 8, 3)), "size must be"),
        (lambda: MujocoCameraObservation(Table(), "eye", ground_truth=True, objects="cube"), "has: ball, dumbbell"),
        (lambda: MujocoCameraObservation(Table(), "eye", objects="ball"), "ground_truth=True"),
        (lambda: MujocoCameraObservation(Table(), "eye", ground_truth=True, max_objects=1), "2 objects"),
        (lambda: MujocoCameraObservation(Table(), "eye", geom_groups=[9]), "geom group"),
        (lambda: FreeCamera((0, 0, 1), (0, 0, 1)), "on its target"),
        (lambda: FreeCamera((0, 1), (0, 0, 1)), "position must be 3"),
        (lambda: FreeCamera((0, 1, 1), (0, 0, 1), orbit_degrees=np.nan), "orbit_degrees"),
    ],
)
def test_what_cannot_be_described_is_refused_by_name(attempt, cause):
    with pytest.raises(OrsaError, match=cause):
        attempt()


@pytest.mark.filterwarnings("ignore")
def test_a_spec_with_every_option_survives_json_and_gymnasiums_checker():
    camera = FreeCamera((1, -2, 2), (0, 0, 0.5), orbit_degrees=5)
    table = gym.make(EnvSpec("Table-v0", f"{__name__}:Table"))
    with MujocoCameraObservation(table, camera, (16, 24), floor=0.4, depth=True, ground_truth=True) as env:
        check_env(env, skip_render_check=True)
        # The first release's specs name the module that the wrapper was in.
        stored = env.spec.to_json().replace("adapters.mujoco_camera", "wrappers.cameras")
        with gym.make(EnvSpec.from_json(stored)) as again:
            assert gym.utils.env_checker.data_equivalence(again.reset(seed=0), env.reset(seed=0))
            assert again.camera == env.camera
