"""Generated textures. Red is a pattern, green a second one, and blue a grain: a material gives each its colour."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from orsa_gym.world.sampler.dice import Dice
from orsa_gym.world.texture import Texture

Field = NDArray[np.floating]  # (S, S), from 0 to 1, and it repeats without a seam
Layers = tuple[Field, Field]

STOCK = 1024  # textures in a split; each is made when it is first used
SIDE = 64
_Y, _X = (np.mgrid[:SIDE, :SIDE].astype(np.float32) + 0.5) / SIDE
_DOWN, _ACROSS = np.fft.fftfreq(SIDE, 1 / SIDE)[:, None], np.fft.rfftfreq(SIDE, 1 / SIDE)


def _numpy(dice: Dice) -> np.random.Generator:
    return np.random.default_rng(dice.integer(0, 2**48))


def _noise(dice: Dice, stretch: float = 1.0, smoothness: float | None = None) -> Field:
    frequency = np.maximum(np.hypot(_ACROSS * stretch, _DOWN), dice.log(1, 5))
    spectrum = _numpy(dice).standard_normal((*frequency.shape, 2)).view(complex)[..., 0]
    field = np.fft.irfft2(spectrum / frequency ** (dice.uniform(0.5, 2.5) if smoothness is None else smoothness))
    return np.clip(0.5 + (field - field.mean()) / (4 * field.std()), 0, 1)


def _below(field: Field, level: float | Field, blur: float = 1 / SIDE) -> Field:
    return np.clip(0.5 + (level - field) / blur, 0, 1)


def _to_edge(coordinate: Field) -> Field:
    """The distance to the nearest whole number."""
    return np.abs(coordinate - np.round(coordinate))


def _per_cell(dice: Dice, x: Field, y: Field, columns: int, rows: int) -> Field:
    return _numpy(dice).random((rows, columns))[y.astype(int) % rows, x.astype(int) % columns]


def _clouds(dice: Dice) -> Layers:
    return _noise(dice), _noise(dice)


def _blotches(dice: Dice) -> Layers:
    first, second = (_below(_noise(dice, 1, 2.5), dice.uniform(0.25, 0.55), dice.log(0.02, 0.3)) for _ in range(2))
    return first, second * (1 - first)


def _wood(dice: Dice) -> Layers:
    return _noise(dice, dice.log(4, 16)), _noise(dice, 8, 0.7)


def _marble(dice: Dice) -> Layers:
    phase = _X * dice.integer(0, 3) + _Y * dice.integer(1, 4) + _noise(dice, 1, 2.2) * dice.log(0.4, 3)
    return (2 * _to_edge(phase)) ** dice.log(0.4, 4), _noise(dice)


def _checks(dice: Dice) -> Layers:
    count = dice.pick((2, 2, 4, 8))
    x, y = ((_X + _Y) * count, (_X - _Y + 1) * count) if dice.chance(0.15) else (_X * count, _Y * count)
    return (np.floor(x) + np.floor(y)) % 2, _below(np.minimum(_to_edge(x), _to_edge(y)) / count, dice.log(0.005, 0.02))


def _grid(dice: Dice) -> Layers:
    count, width = dice.pick((1, 2, 4)), dice.log(0.008, 0.05)
    fine = np.minimum(_to_edge(_X * count * 4), _to_edge(_Y * count * 4)) / (4 * count)
    return _below(np.minimum(_to_edge(_X * count), _to_edge(_Y * count)) / count, width), _below(fine, 0.008)


def _stripes(dice: Dice) -> Layers:
    phase, share = _Y * dice.integer(1, 5) + _X * dice.pick((0, 0, 0, 1, 3)), dice.uniform(0.05, 0.3)
    if dice.chance(0.3):
        phase = phase + _to_edge(_X * dice.integer(1, 4)) * dice.uniform(0.3, 2)
    return _below(_to_edge(phase), share, dice.log(0.03, 0.4)), _below(_to_edge(phase + 0.5), share / 2, 0.03)


def _plaid(dice: Dice) -> Layers:
    count, share = dice.integer(1, 4), dice.uniform(0.1, 0.3)
    return _below(_to_edge(_X * count), share, 0.03), _below(_to_edge(_Y * count), share, 0.03)


def _masonry(dice: Dice) -> Layers:
    """Bricks, tiles or planks."""
    columns = dice.pick((1, 2, 2, 4))
    rows = min(columns * dice.pick((1, 2, 2, 4, 8)), 16)
    y = _Y * rows
    x = _X * columns + np.floor(y) * dice.pick((0, 0.5, 0.5, 0.25))
    joints = _below(np.minimum(_to_edge(x) / columns, _to_edge(y) / rows), dice.log(0.006, 0.025))
    return joints, _per_cell(dice, x, y, columns, rows) * (1 - joints)


def _mosaic(dice: Dice) -> Layers:
    columns, rows = dice.pick((2, 3, 4, 8, 16)), dice.pick((2, 3, 4, 8, 16))
    first, second = (_per_cell(dice, _X * columns, _Y * rows, columns, rows) for _ in range(2))
    return (np.round(first), np.round(second)) if dice.chance(0.5) else (first, second)


def _motifs(dice: Dice) -> Layers:
    """Dots, diamonds, squares or rings, in rows."""
    count, power, size = dice.pick((1, 2, 4, 6)), dice.pick((1, 2, 2, 8)), dice.uniform(0.12, 0.42)
    x = _X * count + np.floor(_Y * count + 0.5) * dice.pick((0, 0.5)) * (count > 1)
    distance = (_to_edge(x) ** power + _to_edge(_Y * count) ** power) ** (1 / power)
    return _below(distance, size, count / SIDE), _below(distance, size * dice.uniform(0.3, 0.8), count / SIDE)


def _cells(dice: Dice) -> Layers:
    """Paving stones, or scattered spots."""
    x, y, shades = _numpy(dice).random((3, dice.integer(4, 24), 1, 1), np.float32)
    distances = np.hypot(_to_edge(_X[:1] - x), _to_edge(_Y[:, :1] - y))
    nearest, shade = distances.min(0), shades.ravel()[distances.argmin(0)]
    if dice.chance(0.4):
        spots = _below(nearest, dice.log(0.015, 0.1) * (0.5 + shade))
        return spots * (shade < 0.7), spots * (shade >= 0.7)
    second = np.where(distances > nearest, distances, 1).min(0)
    return _below(second - nearest, dice.log(0.01, 0.05)), shade


def _collage(dice: Dice) -> Layers:
    """Overlapping rectangles and discs, as on a poster or a panel."""
    layers = np.zeros((2, SIDE, SIDE))
    for _ in range(dice.integer(4, 20)):
        x, y = _to_edge(_X[:1] - dice.random()) / dice.log(0.02, 0.3), _to_edge(_Y[:, :1] - dice.random())
        y = y / dice.log(0.02, 0.3)
        inside = (np.maximum(x, y) if dice.chance(0.7) else np.hypot(x, y)) < 1
        layers[:, inside] = [[dice.random()], [dice.random()]]
    return layers[0], layers[1]


_PATTERNS: dict[Callable[[Dice], Layers], float] = {
    _clouds: 4, _blotches: 1.5, _wood: 2.5, _marble: 1, _checks: 3, _grid: 1.5, _stripes: 1.5, _plaid: 0.5,
    _masonry: 3.5, _mosaic: 1, _motifs: 1, _cells: 2, _collage: 1.5,
}  # fmt: skip


@cache
def stock_texture(split: str, number: int) -> Texture:
    dice = Dice(split, "texture", number)
    image = np.stack([*dice.weighted(_PATTERNS)(dice), _noise(dice, 1, dice.uniform(0, 1.2))], -1)
    return Texture(np.round(255 * (image.transpose(1, 0, 2) if dice.chance(0.25) else image)).astype(np.uint8))


def any_texture(dice: Dice) -> Texture:
    return stock_texture(dice.split, dice.integer(0, STOCK - 1))
