"""The picture that `render()` gives: the agent's view beside the room from above."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from orsa_gym.camera import Camera, half_extent
from orsa_gym.room.renderers import blank_images
from orsa_gym.room.rooms import Rooms
from orsa_gym.room.scene import AGENT_RADIUS, COLORS, SHAPES

_PANEL, _CAPTION = 256, 32  # pixels
_INK, _PAPER = (240, 240, 240), (24, 24, 28)
_CONE_LENGTH = 2.0  # metres


def draw_picture(rooms: Rooms, row: int) -> NDArray[np.uint8]:
    picture = Image.new("RGB", (2 * _PANEL, _PANEL + _CAPTION), _PAPER)
    picture.paste(_panel(rooms, row, rooms.camera_id), (0, _CAPTION))
    picture.paste(_from_above(rooms, row), (_PANEL, _CAPTION))

    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(16)
    words = [word for word, cued in zip((*COLORS, *SHAPES), rooms.goals[row], strict=True) if cued]
    swatch = tuple(round(255 * value) for value in COLORS[words[0]]) if words and words[0] in COLORS else _INK
    pen.ellipse((8, 8, 24, 24), swatch)
    pen.text((32, _CAPTION / 2), f"Goal: {' '.join(words) or 'no cue'}", _INK, font, anchor="lm")
    pen.text((_PANEL + 8, _CAPTION / 2), "From above", _INK, font, anchor="lm")
    return np.array(picture)


def _panel(rooms: Rooms, row: int, camera: int) -> Image.Image:
    images = blank_images(1, _PANEL)
    rooms.renderer.draw(np.array([row]), camera, images)
    return Image.fromarray(images[0])


def _from_above(rooms: Rooms, row: int) -> Image.Image:
    camera = rooms.physics.model.camera("above")
    panel = _panel(rooms, row, camera.id)
    pixels_per_metre = _PANEL / 2 / (camera.pos[2] * half_extent(Camera(camera.fovy[0]), 1, 1)[0])
    x, y, heading = rooms.physics.stances[row]

    def around_agent(distance: float, angle: float) -> tuple[float, float]:
        east, north = x + distance * math.cos(heading + angle), y + distance * math.sin(heading + angle)
        return _PANEL / 2 + east * pixels_per_metre, _PANEL / 2 - north * pixels_per_metre

    pen, centre = ImageDraw.Draw(panel, "RGBA"), around_agent(0, 0)
    if rooms.settings.view == "partial":
        half_angle = math.radians(rooms.camera.fovy_degrees) / 2
        arc = [around_agent(_CONE_LENGTH, angle) for angle in np.linspace(-half_angle, half_angle, 9)]
        pen.polygon([centre, *arc], (255, 255, 220, 70))
    pen.circle(centre, AGENT_RADIUS * pixels_per_metre, _PAPER)
    pen.polygon([around_agent(0.9 * AGENT_RADIUS, angle) for angle in (0, 2.5, -2.5)], _INK)
    return panel
