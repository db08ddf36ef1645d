"""The picture that `render()` gives: the agent's view beside the room from above."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from orsa_gym.camera import Camera, half_extent
from orsa_gym.room.renderers import blank_images
from orsa_gym.room.rooms import Rooms
from orsa_gym.room.scene import AGENT_RADIUS, COLORS, SHAPES

PANEL, _CAPTION = 256, 32  # pixels
INK, PAPER = (240, 240, 240), (24, 24, 28)
_CONE_LENGTH = 2.0  # metres


class Overview(NamedTuple):
    """The room from straight above, with north at the top."""

    image: Image.Image
    pose: NDArray[np.float64]
    camera: Camera

    def pixel(self, east: float, north: float) -> tuple[float, float]:
        """Where a point of the floor falls in the image."""
        per_metre = PANEL / 2 / (self.pose[2] * half_extent(self.camera, 1, 1)[0])
        return PANEL / 2 + (east - self.pose[0]) * per_metre, PANEL / 2 - (north - self.pose[1]) * per_metre


def draw_picture(rooms: Rooms, row: int) -> NDArray[np.uint8]:
    picture = Image.new("RGB", (2 * PANEL, PANEL + _CAPTION), PAPER)
    view = Image.new("RGB", (PANEL, PANEL)) if rooms.dark[row] else _panel(rooms, row, rooms.camera_id)
    picture.paste(view, (0, _CAPTION))
    picture.paste(draw_overview(rooms, row).image, (PANEL, _CAPTION))

    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(16)
    words = [word for word, cued in zip((*COLORS, *SHAPES), rooms.goals()[row], strict=True) if cued]
    swatch = tuple(round(255 * value) for value in COLORS[words[0]]) if words and words[0] in COLORS else INK
    pen.ellipse((8, 8, 24, 24), swatch)
    pen.text((32, _CAPTION / 2), f"Goal: {' '.join(words) or 'no cue'}", INK, font, anchor="lm")
    pen.text((PANEL + 8, _CAPTION / 2), "From above", INK, font, anchor="lm")
    return np.array(picture)


def _panel(rooms: Rooms, row: int, camera: int) -> Image.Image:
    images = blank_images(1, PANEL)
    rooms.renderer.draw(np.array([row]), camera, images)
    return Image.fromarray(images[0])


def draw_overview(rooms: Rooms, row: int) -> Overview:
    camera = rooms.physics.model.camera("above")
    overview = Overview(
        _panel(rooms, row, camera.id), np.concatenate([camera.pos, camera.quat]), Camera(camera.fovy[0])
    )
    x, y, heading = rooms.physics.stances[row]

    def around_agent(distance: float, angle: float) -> tuple[float, float]:
        return overview.pixel(x + distance * math.cos(heading + angle), y + distance * math.sin(heading + angle))

    pen, centre = ImageDraw.Draw(overview.image, "RGBA"), around_agent(0, 0)
    if rooms.settings.view == "partial" and not rooms.dark[row]:
        half_angle = math.radians(rooms.camera.fovy_degrees) / 2
        arc = [around_agent(_CONE_LENGTH, angle) for angle in np.linspace(-half_angle, half_angle, 9)]
        pen.polygon([centre, *arc], (255, 255, 220, 70))
    pen.circle(centre, math.dist(centre, around_agent(AGENT_RADIUS, 0)), PAPER)
    pen.polygon([around_agent(0.9 * AGENT_RADIUS, angle) for angle in (0, 2.5, -2.5)], INK)
    return overview
