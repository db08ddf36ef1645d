"""Random light, sky and air."""

import math
from colorsys import hsv_to_rgb
from dataclasses import replace

from orsa_gym.world.rotations import add, heading, mix, scale
from orsa_gym.world.sampler.dice import Dice
from orsa_gym.world.sampler.materials import WHITE, any_color, textured
from orsa_gym.world.scene import BLACK, Light, Material, Scene, Vector


def _tint(dice: Dice, colored: float) -> Vector:
    return hsv_to_rgb(dice.random(), dice.uniform(0.05, 0.45) * dice.chance(colored), 1)


def _lights(dice: Dice, strength: float, colored: float, reach: float) -> tuple[Light, ...]:
    """A key light, and maybe others, or two close together for a soft shadow."""
    lights, count = [], dice.weighted({1: 6, 2: 2.5, 3: 1})
    azimuth, elevation, soft = dice.angle(), min(dice.uniform(0.45, 1.7), math.pi / 2), dice.chance(0.4)
    shadow, is_lamp = min(dice.uniform(0.4, 1.5), 1) * dice.chance(0.68), dice.chance(0.3)
    for k in range(count):
        way, share = heading(azimuth, elevation), strength / (count if soft else (1 + k) * count**0.3)
        light = Light(scale(way, -1), scale(_tint(dice, colored), share), shadow=shadow, specular=share)
        if is_lamp:
            position = add(scale(way, reach * dice.uniform(1, 3)), (0, 0, 3))
            light = light._replace(
                direction=scale(position, -1), position=position, exponent=dice.log(1, 12) * dice.chance(0.5)
            )
        lights.append(light)
        if soft:
            azimuth, elevation = azimuth + dice.within(0.3), elevation - dice.uniform(0.03, 0.12)
        else:
            azimuth, elevation, shadow = dice.angle(), dice.uniform(0.3, 1.3), shadow * dice.chance(0.35)
    return tuple(lights)


def _sky(dice: Dice) -> tuple[Material, Vector]:
    kind = dice.random()
    if kind < 0.15:
        return Material(BLACK), BLACK
    color = (
        hsv_to_rgb(dice.uniform(0.53, 0.66), dice.uniform(0.2, 0.8), dice.uniform(0.3, 1))
        if kind < 0.45
        else any_color(dice, 0.12)
    )
    haze = dice.pick(
        (color, color, mix(color, WHITE, dice.random()), scale(color, dice.random()), any_color(dice, 0.1))
    )
    if dice.chance(0.25):
        return textured(dice, Material(color), dice.log(0.7, 5), dice.uniform(0.2, 0.9), 0.4), haze
    return Material(color), haze


def lit(dice: Dice, scene: Scene, reach: float) -> Scene:
    """The scene under random light. `reach` is about how far its objects are from the origin."""
    colored, gamma = dice.pick((0, 0, 0, 0.5, 1)), dice.uniform(1.2, 2) if dice.chance(0.25) else 1.0
    ambient, direct = dice.uniform(0.15, 0.9), dice.uniform(0.3, 1) * dice.chance(0.93)
    head, overhead = dice.uniform(0.1, 0.7) * dice.chance(0.45), dice.uniform(0.1, 0.6) * dice.chance(0.35)
    brightness = dice.uniform(0.35, 0.7) if dice.chance(0.08) else dice.uniform(0.85, 1.3)
    exposure = brightness / math.sqrt(gamma) / (ambient + 0.7 * (direct + head) + 0.85 * overhead)
    sky, haze = _sky(dice)
    return replace(
        scene,
        lights=_lights(dice, direct * exposure, colored, reach) if direct else (),
        ambient=scale(_tint(dice, colored), ambient * exposure),
        skylight=scale(_tint(dice, colored), overhead * exposure),
        headlight=scale(WHITE, head * exposure),
        headlight_specular=head * exposure * dice.random(),
        sky=sky,
        haze=haze,
        fog=dice.log(0.02, 0.25) / reach * dice.chance(0.2),
        gamma=gamma,
    )
