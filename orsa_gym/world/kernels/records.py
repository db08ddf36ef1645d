"""The records that kernels read and write. Fields at constant offsets tell the compiler that they do not overlap."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from orsa_gym.world.scene import MAX_FACES

TILE = 8
RAYS = TILE * TILE
PACKETS = 5
_CACHE_LINE = 64
# A hit is `part * FACES + face`, which float32 holds exactly. Part 0 is the sky.
FACES = np.float32(MAX_FACES)


def _floats(**shapes: tuple[int, ...]) -> list[Any]:
    return [(name, np.float32, shape) for name, shape in shapes.items()]


_GEOMETRY = _floats(
    form=(), extent=(3,), position=(3,), orientation=(4,), body=(), label=(), taper=(), casts_shadow=(),
    first_face=(), face_count=(),
)  # fmt: skip
_MATERIAL = _floats(
    color=(3,), tints=(3, 3), tile=(2,), shift=(2,), specular=(), shininess=(), emission=(), metallic=(),
    reflectance=(), texture=(), texture_side=(),
)  # fmt: skip
# Where a part is in this frame. `to_unit` takes an offset from its centre to where its box spans -1 to 1.
_PLACE = _floats(present=(), centre=(3,), half_axes=(3, 3), to_unit=(3, 3))

PART = np.dtype(_GEOMETRY + _MATERIAL + _PLACE, align=True)
PLACE_FLOATS = np.dtype(_PLACE).itemsize // 4
LIGHT = np.dtype(
    _floats(direction=(3,), color=(3,), is_lamp=(), position=(3,), shadow=(), specular=(), cutoff=(), exponent=()),
    align=True,
)
AIR = np.dtype(
    _floats(ambient=(3,), skylight=(3,), headlight=(3,), headlight_specular=(), haze=(3,), fog=(), gamma=()), align=True
)

_EACH, _THREE = (RAYS,), (3, RAYS)
PACKET = np.dtype(
    _floats(origin=_THREE, direction=_THREE, reach=_EACH, hit=_EACH)
    + _floats(start=_THREE, step=_THREE, enter=_EACH, leave=_EACH, face=_EACH)
    + _floats(point=_THREE, normal=_THREE, to_eye=_THREE, albedo=_THREE, diffuse=_THREE, color=_THREE)
    + _floats(specular=_EACH, shininess=_EACH, emission=_EACH, metallic=_EACH, across=_EACH, down=_EACH)
    + [("address", np.int32, _EACH), ("texels", np.int32, (4, RAYS))],
    align=True,
)


def blank_packets() -> NDArray[Any]:
    """They start on a cache line, which saves every other load from crossing one."""
    memory = np.zeros(PACKETS * PACKET.itemsize + _CACHE_LINE, np.uint8)
    return np.frombuffer(memory.data, PACKET, PACKETS, -memory.ctypes.data % _CACHE_LINE)


class Tables(NamedTuple):
    """A scene as the kernels take it."""

    parts: NDArray[Any]  # PART, the sky first
    faces: NDArray[np.float32]  # (F, 4): n and d, where n . p + d <= 0 inside a hull's unit frame
    texels: NDArray[np.int32]  # every texture's, end to end
    texture_starts: NDArray[np.int64]
    lights: NDArray[Any]  # LIGHT
    air: NDArray[Any]  # AIR, (1,)
    packets: NDArray[Any]  # PACKET, from `blank_packets`: room to work, so only one thread may use a `Tables`
