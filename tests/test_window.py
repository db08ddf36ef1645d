"""Windows, on SDL's driver that needs no display."""

import gymnasium as gym
import numpy as np
import pygame
import pytest

from orsa_gym.cli.main import main
from tests.support import PARTIAL


@pytest.fixture
def shown(monkeypatch):
    """Every picture that the window shows."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pictures = []
    monkeypatch.setattr(
        pygame.display, "flip", lambda: pictures.append(pygame.surfarray.array3d(pygame.display.get_surface()))
    )
    return pictures


@pytest.mark.filterwarnings("ignore:.*HumanRendering")
def test_the_human_render_mode_shows_the_rooms_picture_at_each_step(shown):
    with gym.make(PARTIAL, render_mode="human") as env:
        env.reset(seed=0)
        env.step(1)
        assert len(shown) == 2
        np.testing.assert_array_equal(shown[-1].swapaxes(0, 1), env.unwrapped.render())


def test_keys_walk_the_room_until_escape(shown, monkeypatch):
    keys = iter([pygame.K_x, pygame.K_LEFT, pygame.K_r, pygame.K_ESCAPE])
    monkeypatch.setattr(pygame.event, "wait", lambda _: pygame.event.Event(pygame.KEYDOWN, key=next(keys)))
    assert main(["walk", PARTIAL]) == 0
    assert [np.array_equal(picture, shown[0]) for picture in shown] == [True, True, False, False]
