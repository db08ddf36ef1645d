"""A scene as data: convex parts on rigid bodies, their materials, and the light. Colours are RGB from 0 to 1."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orsa_gym._errors import OrsaError
from orsa_gym.world.texture import Texture

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]  # w, x, y, z

ORIGIN: Vector = (0.0, 0.0, 0.0)
UNTURNED: Quaternion = (1.0, 0.0, 0.0, 0.0)
BLACK: Vector = (0.0, 0.0, 0.0)
MAX_PARTS = 4096
MAX_FACES = 2048


class Shape(IntEnum):
    """What fills a part's box. Cylinders and capsules lie along z. A plane is a rectangle, seen only from +z."""

    PLANE = 0
    BOX = 1
    ELLIPSOID = 2
    CYLINDER = 3
    CAPSULE = 4
    HULL = 5


class Material(NamedTuple):
    """How a surface looks.

    Attributes:
        color: Its colour where the texture is black, or everywhere if it has none.
        texture: Laid on each point from the nearest of the part's three axes.
        tints: What the texture's red, green and blue each add to `color` at full strength.
        tile: The width and height of one repeat of the texture, in the scene's units.
        shift: Where in the texture the part's centre lies, in repeats.
        specular: The strength of highlights.
        shininess: Their Blinn-Phong exponent.
        emission: Light of its own, where 1 gives the full colour in the dark.
        metallic: How much of its shading is a blurred reflection of the sky, from 0 to 1.
        reflectance: How much of the other parts its +z face mirrors. Only a scene's first such part is a mirror.
    """

    color: Vector = (0.5, 0.5, 0.5)
    texture: Texture | None = None
    tints: tuple[Vector, Vector, Vector] = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
    tile: tuple[float, float] = (1.0, 1.0)
    shift: tuple[float, float] = (0.0, 0.0)
    specular: float = 0.0
    shininess: float = 32.0
    emission: float = 0.0
    metallic: float = 0.0
    reflectance: float = 0.0


class Part(NamedTuple):
    """One convex solid.

    Attributes:
        shape: What fills its box.
        size: Half the sides of its box. A capsule's includes its round ends.
        position: Its centre, in its body's frame.
        orientation: A unit quaternion w, x, y, z, in its body's frame.
        material: How it looks.
        body: The rigid body that carries it.
        label: Its value in a mask: 0 for the background, and up to 255.
        taper: How much narrower a cylinder's top is than its bottom. 1 makes a cone.
        faces: A hull's planes, from `convex_hull`.
        casts_shadow: False saves time where no shadow could be seen, and lets light in through a ceiling.
    """

    shape: Shape
    size: Vector
    position: Vector = ORIGIN
    orientation: Quaternion = UNTURNED
    material: Material = Material()
    body: int = 0
    label: int = 0
    taper: float = 0.0
    faces: NDArray[np.float32] | None = None
    casts_shadow: bool = True


class Light(NamedTuple):
    """A sun, or with a `position` a lamp.

    Attributes:
        direction: The way that it shines.
        color: Its diffuse light.
        position: Where a lamp is.
        shadow: The share of it that a part in the way blocks.
        specular: The strength of the highlights that it makes.
        cutoff_degrees: The angle from `direction` past which a lamp gives no light.
        exponent: How fast a lamp fades towards that angle, as in OpenGL.
    """

    direction: Vector = (0.0, 0.0, -1.0)
    color: Vector = (0.7, 0.7, 0.7)
    position: Vector | None = None
    shadow: float = 1.0
    specular: float = 1.0
    cutoff_degrees: float = 180.0
    exponent: float = 0.0


@dataclass(frozen=True)
class Scene:
    """Everything that the ray caster draws. z is up.

    Attributes:
        parts: The solids.
        bodies: The poses (B, 7) of the bodies that carry them.
        lights: Suns and lamps.
        ambient: Light that reaches every surface.
        skylight: More of it, in full for a surface that faces up and not at all for one that faces down.
        headlight: A sun that shines the way the camera looks, with no shadows.
        headlight_specular: The strength of its highlights.
        sky: The colour and texture of what is overhead.
        haze: The colour of the horizon and of fog.
        fog: One over the depth at which half of a surface's colour is lost in fog.
        gamma: From 1, which leaves the light linear, to 2, which takes its square root.
    """

    parts: tuple[Part, ...]
    bodies: NDArray[np.float32] = field(default_factory=lambda: np.array([ORIGIN + UNTURNED], np.float32))
    lights: tuple[Light, ...] = (Light(),)
    ambient: Vector = (0.3, 0.3, 0.3)
    skylight: Vector = BLACK
    headlight: Vector = BLACK
    headlight_specular: float = 0.0
    sky: Material = field(default=Material(BLACK))
    haze: Vector = BLACK
    fog: float = 0.0
    gamma: float = 1.0


def convex_hull(points: ArrayLike) -> Part:
    """A part that is the convex hull of points (n, 3). Give it another `size` to stretch it."""
    from scipy.spatial import ConvexHull, QhullError  # too slow for `import orsa_gym`

    corners = np.asarray(points, float)
    if corners.ndim != 2 or corners.shape[1] != 3 or len(corners) < 4 or not np.isfinite(corners).all():
        raise OrsaError(f"A hull needs finite points of shape (n, 3), with n at least 4: got {corners.shape}.")
    centre, size = (corners.max(0) + corners.min(0)) / 2, np.ptp(corners, axis=0) / 2
    try:
        planes = ConvexHull((corners - centre) / np.where(size > 0, size, 1)).equations
    except QhullError as error:
        raise OrsaError("A hull's points lie in one plane.") from error
    faces = np.unique(planes.round(6), axis=0).astype(np.float32)
    if len(faces) > MAX_FACES:
        raise OrsaError(f"A hull may have {MAX_FACES} faces, and this one has {len(faces)}.")
    return Part(Shape.HULL, tuple(size.tolist()), tuple(centre.tolist()), faces=faces)
