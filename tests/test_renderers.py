import sys

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.room import compare_renderers
from tests.support import FULL, PARTIAL


def test_ray_caster_matches_mujocos_renderer_tilted_geoms_included(opengl):
    agreement = compare_renderers(views=200, seed=1)
    assert agreement.mean_difference <= 1.5
    assert agreement.equal_mask_share >= 0.995
    assert agreement.median_depth_error < 1e-3


def test_two_opengl_environments_keep_their_own_frames_even_after_one_closes(opengl):
    first, second = gym.make(PARTIAL, renderer="mujoco"), gym.make(FULL, renderer="mujoco", image_size=32)
    alone = first.reset(seed=0)[0]["image"]
    second.reset(seed=1)
    assert np.array_equal(first.reset(seed=0)[0]["image"], alone)
    second.close()
    assert np.array_equal(first.reset(seed=0)[0]["image"], alone)
    assert alone.mean() > 30
    assert first.metadata["renderer"] == "mujoco"


def test_opengl_in_the_native_vector_form_draws_each_room(opengl):
    slow, fast = (gym.make_vec(PARTIAL, 3, renderer=name).reset(seed=0)[0]["image"] for name in ("mujoco", "raycast"))
    assert np.abs(slow.astype(int) - fast).mean((1, 2, 3)).max() < 1.5


def test_an_unclosed_opengl_environment_exits_quietly(opengl, python):
    result = python("-c", f"import gymnasium as g; e = g.make('orsa_gym:{PARTIAL}', renderer='mujoco'); e.reset()")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.skipif(sys.platform != "linux", reason="Only on Linux does OpenGL go missing with the display")
@pytest.mark.parametrize("backend", [None, "disable"])
def test_missing_opengl_names_the_cure(python, backend):
    code = f"import gymnasium as g; g.make('orsa_gym:{PARTIAL}', renderer='mujoco').reset()"
    result = python("-c", code, MUJOCO_GL=backend, DISPLAY=None, WAYLAND_DISPLAY=None)
    assert result.returncode == 1
    assert "OrsaError" in result.stderr
    assert "set MUJOCO_GL=egl" in result.stderr.splitlines()[-1]
