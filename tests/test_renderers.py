import shutil
import sys

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.room import compare_renderers
from tests.support import FULL, PARTIAL, ROOT


@pytest.mark.parametrize(("views", "size"), [(200, 64), (20, 84)])
def test_ray_caster_matches_mujocos_renderer_tilted_geoms_included(opengl, views, size):
    agreement = compare_renderers(views, seed=1, size=size)
    assert agreement.mean_difference <= 1.5
    assert agreement.equal_mask_share >= 0.995
    assert agreement.median_depth_error < 1e-3


@pytest.mark.parametrize("env_id", [PARTIAL, FULL])
def test_skipping_tiles_loses_no_object_and_no_shadow(env_id):
    """A picture of 16 pixels a side is one tile. One of 144 has 81, and every ninth ray is the same."""
    small, large = (gym.make_vec(env_id, 200, image_size=size, objects=(1, 10)) for size in (16, 144))
    difference = small.reset(seed=0)[0]["image"].astype(int) - large.reset(seed=0)[0]["image"][:, 4::9, 4::9]
    assert np.mean(np.abs(difference) > 1) < 1e-4


def test_compiled_code_is_cached_elsewhere_when_the_install_cannot_be_written(python, tmp_path):
    for name in ("orsa_gym", "envs", "assets"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__", "models"))
    (tmp_path / "orsa_gym/room/__pycache__").touch()  # unlike permissions, a file in the way stops root too
    code = (
        f"import gymnasium as g; g.make('orsa_gym:{PARTIAL}').reset()\n"
        "from orsa_gym.room.raycast_kernel import draw; print(len(draw.stats.cache_hits), draw.stats.cache_path)"
    )
    cache = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": None, "NUMBA_CACHE_DIR": None}
    for hits in (0, 1):
        result = python("-c", code, **cache)
        assert result.stdout.startswith(f"{hits} {tmp_path / 'home'}"), result.stderr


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
