"""The wild look: patterns, coloured light and painted patches. It follows from the scene alone.

It is a part of the environments' behaviour, and so are the sampler's textures and colours that it uses.
"""

from colorsys import hsv_to_rgb
from typing import NamedTuple

import numpy as np

from orsa_gym.room.furniture import SURFACES
from orsa_gym.room.scene import COLORS, INNER_WALL_HEIGHT, PALETTE, SCENE_SEEDS, Scene
from orsa_gym.world.rotations import about, add, scale
from orsa_gym.world.sampler.dice import Dice
from orsa_gym.world.sampler.materials import any_color
from orsa_gym.world.sampler.patterns import stock_texture
from orsa_gym.world.scene import BLACK, Material, Part, Shape, Vector
from orsa_gym.world.texture import Texture

STOCK = 128  # textures in a split

_FLOOR_PATCHES, _WALL_PATCHES = (4, 9), (2, 4)
MOST_PATCHES = _FLOOR_PATCHES[1] + (SURFACES - 1) * _WALL_PATCHES[1]
_WALL_MIDDLE = 2.0  # metres over the floor, where a wall's geom has its origin
_COAT = 0.0005  # metres between layers of paint
_PART_HALF_TILE = 0.35  # metres
_STRONGEST_TINT = 0.25
_BRIGHTER = 0.15  # added to the ambient light, for what tints and patterns take away
# How far a pattern may take an object's mean colour towards the pattern's, so that the main colour stays the cue.
_MOST_COVER = 0.18


class Look(NamedTuple):
    """A patch's body is the geom that it is painted on. Colours include the scene's `tint`."""

    materials: list[Material]  # for the surfaces, then the objects, inner walls, marks and parts
    patches: list[Part]
    lamp: Vector
    ambient: Vector


def _dice(scene: Scene, textures: str | None, *purpose: str) -> Dice:
    dice = Dice("room test" if scene.seed in SCENE_SEEDS["test"] else "room train", scene.seed, *purpose)
    if textures:
        dice.split = f"room {textures}"
    return dice


def _texture(dice: Dice) -> Texture:
    return stock_texture(dice.split, dice.integer(0, STOCK - 1))


def _surface(dice: Dice, half_width: float, half_height: float) -> Material:
    """The pattern starts at the top left corner, as MuJoCo's renderer lays it."""
    hue, value, texture = dice.random(), dice.uniform(0.6, 0.9), _texture(dice)
    color, first, second = (
        hsv_to_rgb((hue + turn) % 1, dice.uniform(0.35, 0.65), value * dice.uniform(0.7, 1.1))
        for turn in (0, dice.uniform(0.08, 0.25), -dice.uniform(0.08, 0.25))
    )
    tints = (add(first, color, -1), scale(add(second, color, -1), 0.7), scale(color, -dice.uniform(0, 0.15)))
    tile = dice.log(1, 4)
    return Material(color, texture, tints, (tile, -tile), (half_width / tile, half_height / tile))


def _skin(dice: Dice, color: Vector, half_size: float) -> Material:
    texture, other = _texture(dice), any_color(dice, 0.5)
    covered, shade = texture.mean[0], dice.uniform(0.2, 0.45)
    accent = scale(add(other, color, -1), min(0.9, _MOST_COVER / max(min(covered, 1 - covered), 1e-3)))
    if covered > 0.5:  # the accent goes where the pattern is not
        color, accent = add(color, accent), scale(accent, -1)
    dark = scale(add(color, accent, covered), -shade)
    return Material(color, texture, (accent, dark, BLACK), (2 * half_size, 2 * half_size), (0.5, 0.5))


def _patch(dice: Dice, surface: int, layer: int, half_width: float, half_height: float) -> Part:
    half = dice.uniform(0.2, 0.55)
    across = dice.within(half_width - 1.5 * half)
    along = half + dice.uniform(0, 1.2) - _WALL_MIDDLE if surface else dice.within(half_height - 1.5 * half)
    return Part(
        dice.pick((Shape.BOX, Shape.CYLINDER)),
        (half, half, _COAT / 4),
        (across, along, _COAT * (2 + layer)),
        about(2, 0 if surface else dice.angle()),
        Material(dice.pick(tuple(COLORS.values()))),
        body=surface,
        casts_shadow=False,
    )


def _tinted(light: float, dice: Dice, scene: Scene) -> Vector:
    color = hsv_to_rgb(dice.random(), dice.uniform(0.05, _STRONGEST_TINT), 1)
    red, green, blue = (light * np.array(color) * scene.tint).tolist()
    return red, green, blue


def _furniture(dice: Dice, scene: Scene) -> list[Material]:
    """Parts of one colour have one pattern, so that a pattern tells no more about an object than its colours do."""
    walls = [_surface(dice, max(wall.half_sizes), INNER_WALL_HEIGHT / 2) for wall in scene.walls]
    colors = list(map(tuple, PALETTE.tolist()))
    skins = [_skin(dice, color, _PART_HALF_TILE) for color in colors] if scene.parts else []
    marks = [Material(colors[mark.color]) for mark in scene.marks]
    return [*walls, *marks, *(skins[part.color] for parts in scene.parts for part in parts)]


def wild_look(scene: Scene, textures: str | None = None) -> Look:
    """Objects are drawn last, so that taking one away or changing its colour changes nothing else.

    `textures` is the split whose stock of textures to take, if not the scene's own.
    """
    dice = _dice(scene, textures)
    half_x, half_y = scene.bounds.half_sizes
    halves = [(half_x, half_y), *2 * [(half_y, _WALL_MIDDLE), (half_x, _WALL_MIDDLE)]]
    lamp, ambient = _tinted(scene.lamp_strength, dice, scene), _tinted(scene.ambient + _BRIGHTER, dice, scene)
    materials, patches = [_surface(dice, *half) for half in halves], []
    for surface in range(SURFACES):
        count = dice.integer(*(_WALL_PATCHES if surface else _FLOOR_PATCHES))
        patches += [_patch(dice, surface, layer, *halves[surface]) for layer in range(count)]
    for albedo, half_size in zip(scene.albedos.tolist(), scene.half_sizes.tolist(), strict=True):
        materials.append(_skin(dice, tuple(albedo), half_size))
    if scene.walls or scene.marks or scene.parts:
        materials += _furniture(_dice(scene, textures, "furniture"), scene)
    return Look(materials, patches, lamp, ambient)
