"""A scene, checked and packed for the kernels."""

import math
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym._limits import MAX_LABEL
from orsa_gym.world.kernels.records import AIR, LIGHT, PART, PLACE_FLOATS, Tables, blank_packets
from orsa_gym.world.scene import MAX_PARTS, ORIGIN, Light, Material, Part, Scene, Shape
from orsa_gym.world.texture import Texture

_NO_TEXELS, _NO_FACES = np.zeros(4, np.int32), np.zeros((0, 4), np.float32)


def pack(scene: Scene) -> Tables:
    if len(scene.parts) > MAX_PARTS:
        raise OrsaError(f"A scene may have {MAX_PARTS} parts, and this one has {len(scene.parts)}.")
    parts = (Part(Shape.BOX, (1.0, 1.0, 1.0), material=scene.sky, casts_shadow=False), *scene.parts)
    textures = list(dict.fromkeys(part.material.texture for part in parts if part.material.texture))
    hulls = [part.faces for part in parts if part.faces is not None]
    air = (*scene.ambient, *scene.skylight, *scene.headlight, scene.headlight_specular, *scene.haze)
    tables = Tables(
        _part_records(parts, textures),
        np.concatenate([_NO_FACES, *hulls], dtype=np.float32),
        np.concatenate([*(texture.texels for texture in textures), _NO_TEXELS]),
        np.cumsum([0, *(len(texture.texels) for texture in textures)]),
        _table([_light_row(light) for light in scene.lights], LIGHT.itemsize // 4, "light").view(LIGHT)[:, 0],
        _table([(*air, scene.fog, scene.gamma)], AIR.itemsize // 4, "scene").view(AIR)[:, 0],
        blank_packets(),
    )
    _check(tables.parts[1:], len(scene.bodies))
    return tables


def _part_records(parts: tuple[Part, ...], textures: list[Texture]) -> NDArray[Any]:
    rows, first_face = [], 0
    materials: dict[int, tuple[int, Material]] = {}
    for shape, size, position, orientation, material, body, label, taper, faces, casts_shadow in parts:
        count = 0 if faces is None else len(faces)
        index = materials.setdefault(id(material), (len(materials), material))[0]
        rows.append((shape, *size, *position, *orientation, body, label, taper, casts_shadow, first_face, count, index))
        first_face += count
    width = PART.fields["color"][1] // 4  # type: ignore[index]
    geometry = _table(rows, width + 1, "part")
    finishes = [_material_row(material, textures) for _, material in materials.values()]
    looks = _table(finishes, PART.itemsize // 4 - width - PLACE_FLOATS, "material")[geometry[:, -1].astype(int)]
    return np.hstack([geometry[:, :-1], looks, np.zeros((len(parts), PLACE_FLOATS), np.float32)]).view(PART)[:, 0]


def _material_row(material: Material, textures: list[Texture]) -> tuple[float, ...]:
    color, texture, (red, green, blue), tile, shift, *finish = material
    which = (textures.index(texture), texture.side) if texture else (0, 0)
    return (*color, *red, *green, *blue, *tile, *shift, *finish, *which)


def _light_row(light: Light) -> tuple[float, ...]:
    length, is_lamp = math.hypot(*light.direction), light.position is not None
    if not length:
        raise OrsaError("A light's direction must not be (0, 0, 0).")
    cone = (math.cos(math.radians(light.cutoff_degrees)) - 1e-6, light.exponent) if is_lamp else (-2, 0)
    direction = (value / length for value in light.direction)
    return (*direction, *light.color, is_lamp, *(light.position or ORIGIN), light.shadow, light.specular, *cone)


def _table(rows: list[Any], width: int, name: str) -> NDArray[np.float32]:
    if any(len(row) != width for row in rows):
        raise OrsaError(f"A {name} has a vector of the wrong length: colours, sizes and positions take 3 numbers.")
    table = np.fromiter(chain.from_iterable(rows), np.float32, len(rows) * width).reshape(len(rows), width)
    if not np.isfinite(table).all():
        raise OrsaError(f"A {name} holds NaN or infinity.")
    return table


def _check(parts: NDArray[Any], bodies: int) -> None:
    form, extent, body, label = parts["form"], parts["extent"], parts["body"], parts["label"]
    faults = {
        "has an unknown shape": (form < 0) | (form >= len(Shape)),
        "must have a positive size": (extent[:, :2] <= 0).any(1) | ((extent[:, 2] <= 0) & (form != Shape.PLANE.value)),
        "has an orientation of (0, 0, 0, 0)": ~parts["orientation"].any(1),
        f"must be on one of the scene's {bodies} bodies": (body < 0) | (body >= bodies),
        f"must have a label from 0 to {MAX_LABEL}": (label < 0) | (label > MAX_LABEL),
        "is a hull with no faces: make it with convex_hull": (form == Shape.HULL.value) & (parts["face_count"] == 0),
        "has a texture tile of size 0": ~parts["tile"].all(1),
    }
    for fault, found in faults.items():
        if found.any():
            raise OrsaError(f"Part {found.argmax()} {fault}.")
