"""Random colours and materials."""

from colorsys import hsv_to_rgb

from orsa_gym.world.rotations import add, mix, scale
from orsa_gym.world.sampler.dice import Dice
from orsa_gym.world.sampler.patterns import any_texture
from orsa_gym.world.scene import BLACK, Material, Vector

WHITE: Vector = (1.0, 1.0, 1.0)


def any_color(dice: Dice, vivid: float) -> Vector:
    """`vivid` is the chance of a saturated colour. The rest are greys, black, white, earths and muted colours."""
    if dice.chance(vivid):
        hue = dice.integer(0, 5) / 6 if dice.chance(0.3) else dice.random()
        return hsv_to_rgb(hue, min(dice.uniform(0.55, 1.15), 1), min(dice.uniform(0.5, 1.15), 1))
    kind = dice.random()
    if kind < 0.4:
        value = (
            dice.uniform(0.01, 0.15)
            if kind < 0.06
            else dice.uniform(0.85, 1)
            if kind < 0.14
            else dice.uniform(0.15, 0.85)
        )
        return hsv_to_rgb(dice.random(), dice.uniform(0, 0.12) * dice.chance(0.5), value)
    hue = dice.uniform(0.04, 0.14) if kind < 0.56 else dice.random()
    return hsv_to_rgb(hue, dice.uniform(0.1, 0.7), dice.uniform(0.18, 0.95))


def shade_of(dice: Dice, color: Vector, contrast: float) -> Vector:
    """The same colour, lighter or darker."""
    if dice.random() < 0.25 + 0.6 * max(color):
        return scale(color, 1 - contrast)
    return mix(color, WHITE, 0.7 * contrast)


def textured(dice: Dice, material: Material, tile: float, contrast: float, foreign: float) -> Material:
    """The material with a pattern. `foreign` is the chance that each of its layers has an unrelated colour."""
    color = material.color
    first, second = (
        mix(color, any_color(dice, 0.35), contrast) if dice.chance(foreign) else shade_of(dice, color, 0.8 * contrast)
        for _ in range(2)
    )
    grain = scale(color, dice.uniform(0.05, 0.6) * dice.chance(0.55))
    tints = (add(first, color, -1), scale(add(second, color, -1), dice.random() * dice.chance(0.6)), grain)
    size = (tile, tile * (dice.log(0.4, 2.5) if dice.chance(0.2) else 1))
    shift = (dice.random(), dice.random()) if dice.chance(0.6) else (0.0, 0.0)
    return Material(add(color, grain, -0.5), any_texture(dice), tints, size, shift, *material[5:])


def finished(dice: Dice, color: Vector, glossy: float) -> Material:
    """A plain material. `glossy` is the chance of highlights."""
    if not dice.chance(glossy):
        return Material(color)
    return Material(
        color,
        specular=dice.uniform(0.1, 0.9),
        shininess=dice.log(8, 160),
        emission=dice.uniform(0.1, 0.7) * dice.chance(0.1),
        metallic=dice.uniform(0.5, 1) * dice.chance(0.25),
    )


def mean_color(material: Material) -> Vector:
    color = material.color
    if material.texture:
        for tint, share in zip(material.tints, material.texture.mean, strict=True):
            color = add(color, tint, share)
    return color


class Decor:
    """One world's taste in floors and walls."""

    def __init__(self, dice: Dice) -> None:
        self._dice = dice
        self._vivid = dice.pick((0.0, 0.0, 0.1, 0.25, 0.7))
        self._textured = dice.pick((0.0, 0.4, 0.7, 0.9, 1.0, 1.0))
        self._theme = any_color(dice, self._vivid) if dice.chance(0.3) else None
        self._motley = dice.pick((0.1, 0.2, 0.25, 0.9))
        self.colors: list[Vector] = []

    def surface(self, tile: float = 1.0) -> Material:
        """For a floor, a wall or a table. `tile` scales its pattern."""
        dice, color = self._dice, any_color(self._dice, self._vivid)
        if self._theme and dice.chance(0.8):
            color = shade_of(dice, self._theme, dice.uniform(0, 0.4))
        self.colors.append(color)
        material = Material(color, specular=dice.uniform(0.05, 0.4) * dice.chance(0.2), shininess=dice.log(8, 100))
        if dice.chance(self._textured):
            return textured(dice, material, tile * dice.log(0.7, 9), dice.uniform(0.1, 1), self._motley)
        return material

    def paint(self) -> Material:
        """For lines, patches and pictures, which may be as bright as any object."""
        dice = self._dice
        material = Material(dice.pick((WHITE, BLACK)) if dice.chance(0.2) else any_color(dice, 0.55))
        return textured(dice, material, dice.log(0.4, 3), dice.uniform(0.4, 1), 0.7) if dice.chance(0.4) else material
