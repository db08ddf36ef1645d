import gymnasium as gym
import imageio.v3 as imageio
import numpy as np
import pytest

from orsa_gym import Camera
from orsa_gym.cli.main import main
from orsa_gym.models.presets import new_model
from orsa_gym.room.picture import PANEL
from tests.support import FULL, PARTIAL, Foreign


def film(tmp_path, *arguments):
    assert main(["show", *map(str, arguments), "--out", str(tmp_path / "film.gif")]) == 0
    return imageio.imread(tmp_path / "film.gif")


def test_the_remembered_room_comes_to_look_like_the_real_one(tmp_path):
    frames = film(tmp_path, "orsa-t-geo-room-v1", FULL, "--steps", 6)
    assert len(frames) == 7
    panels = [frames[-1, 26 : 26 + PANEL, 4 + n * (PANEL + 4) :][:, :PANEL] for n in range(4)]
    seen, drawn, remembered, real = (np.ptp(panel, axis=-1) > 50 for panel in panels)  # the coloured pixels
    assert (seen & drawn).sum() > 0.8 * (seen | drawn).sum() > 0
    assert (remembered & real).sum() > 0.6 * (remembered | real).sum() > 0


@pytest.mark.parametrize("flags", [("--policy", "views"), ("--policy", PARTIAL), ("--varied",)])
def test_every_way_through_a_room_can_be_filmed(tmp_path, flags):
    assert len(film(tmp_path, "orsa-t-geo-room-v1", PARTIAL, "--steps", 3, *flags)) > 1


def test_the_papers_model_can_be_filmed_in_another_environment(tmp_path, monkeypatch):
    monkeypatch.setitem(gym.registry, "Foreign-v0", gym.envs.registration.EnvSpec("Foreign-v0", Foreign))
    new_model("orsa-t", camera=Camera(60), width=16).save(tmp_path / "model")
    frames = film(
        tmp_path, tmp_path / "model", "Foreign-v0", "--steps", 2, "--image-key", "rgb", "--pose-key", "camera_pose"
    )
    assert frames[:, 100, 100, 0].tolist() == pytest.approx([0, 10, 20], abs=2)
