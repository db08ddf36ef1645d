"""Drawing with MuJoCo beside other OpenGL users, on other threads and in forked processes."""

import copy
import ctypes.util
import gc
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest

from orsa_gym import MujocoCameraObservation
from tests.support import PARTIAL

pytestmark = pytest.mark.usefixtures("opengl")
forking = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks safely")
BACKENDS = [name for name, library in (("osmesa", "OSMesa"), ("egl", "EGL_mesa")) if ctypes.util.find_library(library)]
DRAWERS = {
    "room": lambda: gym.make(PARTIAL, renderer="mujoco"),
    "wrapper": lambda: MujocoCameraObservation(gym.make("Hopper-v5"), "track", 32),
}
PRELUDE = """
import multiprocessing, gymnasium as gym, mujoco, numpy as np, orsa_gym
from concurrent.futures import ThreadPoolExecutor
model = mujoco.MjModel.from_xml_string(
    '<mujoco><worldbody><camera name="c" pos="0 0 3"/><geom size=".5"/></worldbody></mujoco>'
)
class Ball(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)
    model, data = model, mujoco.MjData(model)
    def reset(self, **_):
        mujoco.mj_forward(self.model, self.data)
        return 0, {}
make = lambda: orsa_gym.MujocoCameraObservation(Ball(), "c", 16)
def look(env):
    try:
        print("drawn" if env.reset()[0]["image"].any() else "blank", flush=True)
    except orsa_gym.OrsaError as error:
        print("spawn" if "spawn" in str(error) else error, flush=True)
    env.close()
def in_fork(job):
    worker = multiprocessing.get_context("fork").Process(target=job, daemon=True)
    worker.start()
    worker.join(30)
    worker.kill()
"""


@pytest.mark.parametrize("kind", DRAWERS)
def test_a_neighbour_that_never_makes_its_context_current_again_keeps_its_images_and_so_do_we(kind):
    ours = DRAWERS[kind]()
    own_image = ours.reset(seed=0)[0]["image"]
    neighbour = gym.make("Ant-v5", render_mode="rgb_array", width=32, height=32)
    neighbour.reset(seed=0)
    neighbours_image = neighbour.render()
    with DRAWERS[kind]() as opened_and_closed:
        opened_and_closed.reset(seed=0)
    ours.reset(seed=0)
    assert np.array_equal(neighbour.render(), neighbours_image)
    neighbour.close()
    del neighbour
    gc.collect()
    assert np.array_equal(ours.reset(seed=0)[0]["image"], own_image)
    ours.close()


def test_threads_that_draw_at_once_get_their_own_images():
    def images(seed):
        with gym.make(PARTIAL, renderer="mujoco", image_size=16) as env:
            return [env.reset(seed=seed)[0]["image"], env.step(1)[0]["image"]]

    with ThreadPoolExecutor(3) as pool:
        assert np.array_equal(list(pool.map(images, range(3))), list(map(images, range(3))))


def test_drawing_leaves_the_callers_model_as_it_was_and_a_copy_draws_alike():
    with MujocoCameraObservation(gym.make("Hopper-v5"), "track", (16, 700)) as env:
        before = copy.copy(env.unwrapped.model)
        image = env.reset(seed=0)[0]["image"]
        assert env.unwrapped.model.vis.global_.offwidth == before.vis.global_.offwidth < 700
        with copy.deepcopy(env) as twin:
            assert np.array_equal(twin.reset(seed=0)[0]["image"], image)


@forking
@pytest.mark.parametrize("backend", BACKENDS)
def test_any_thread_draws_and_a_fork_either_draws_or_says_to_spawn(python, backend):
    code = """
env = make()
in_fork(lambda: look(env))
env.reset()
in_fork(lambda: look(env))
in_fork(lambda: look(make()))
ThreadPoolExecutor(1).submit(look, env).result()
env.reset()
"""
    result = python("-c", PRELUDE + code, MUJOCO_GL=backend, PYOPENGL_PLATFORM=None, LP_NUM_THREADS="2")
    assert (result.stdout.split(), result.returncode) == (["drawn", "spawn", "spawn", "drawn"], 0), result.stderr
    assert "Traceback" not in result.stderr


@forking
@pytest.mark.skipif("osmesa" not in BACKENDS, reason="It needs OSMesa")
@pytest.mark.parametrize(("rasteriser_threads", "outcome"), [("2", "spawn"), ("0", "drawn")])
def test_a_fork_after_someone_elses_opengl_does_not_hang(python, rasteriser_threads, outcome):
    code = "theirs = mujoco.Renderer(model, 8, 8); theirs.render(); in_fork(lambda: look(make()))"
    result = python("-c", PRELUDE + code, MUJOCO_GL="osmesa", PYOPENGL_PLATFORM=None, LP_NUM_THREADS=rasteriser_threads)
    assert result.stdout.split() == [outcome], result.stderr


@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="GLFW needs a display: install xvfb")
def test_drawing_goes_on_after_a_neighbour_terminates_glfw():
    code = """
import glfw
env, idle = make(), make()
idle.reset()
for _ in range(2):
    image = env.reset()[0]["image"]
    glfw.terminate()
    assert image.any() and np.array_equal(env.reset()[0]["image"], image)
idle.close()
"""
    variables = {name: value for name, value in os.environ.items() if name != "PYOPENGL_PLATFORM"}
    command = ["xvfb-run", "-a", sys.executable, "-c", PRELUDE + code]
    result = subprocess.run(command, env=variables | {"MUJOCO_GL": "glfw"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
