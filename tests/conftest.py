import ctypes.util
import os
import subprocess
import sys

import pytest
from hypothesis import settings

import orsa_gym
from tests.support import PARTIAL

# MuJoCo reads this once, when it is first imported.
if "MUJOCO_GL" not in os.environ and ctypes.util.find_library("OSMesa"):
    os.environ["MUJOCO_GL"] = "osmesa"

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def opengl():
    if "MUJOCO_GL" not in os.environ:
        pytest.skip("MuJoCo's renderer needs OpenGL: install OSMesa, or set MUJOCO_GL")


@pytest.fixture(scope="session")
def model():
    return orsa_gym.load_model(device="cpu")


@pytest.fixture(scope="session")
def views(tmp_path_factory):
    return orsa_gym.collect(PARTIAL, tmp_path_factory.mktemp("views"), episodes=24, split="test", progress=False)


@pytest.fixture(scope="session")
def walks(tmp_path_factory):
    return orsa_gym.collect(PARTIAL, tmp_path_factory.mktemp("walks"), episodes=8, policy="explore", progress=False)


@pytest.fixture
def python(tmp_path):
    """Runs Python in a process of its own, in an empty folder. A variable given as None is unset."""

    def run(*arguments, **variables):
        env = {name: value for name, value in (os.environ | variables).items() if value is not None}
        return subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True)

    return run
