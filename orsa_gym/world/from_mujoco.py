"""A MuJoCo model as a scene."""

from functools import cache
from typing import Any

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from orsa_gym._errors import OrsaError
from orsa_gym.world.rotations import add, rotate, scale
from orsa_gym.world.scene import BLACK, Light, Material, Part, Scene, Shape, Vector, convex_hull
from orsa_gym.world.texture import Texture

_GEOM, _TEXTURE = mujoco.mjtGeom, mujoco.mjtTexture
HIDDEN_GROUP = 3
_ENDLESS = 1000  # half the side of an endless plane, in model extents
_DEFAULT_RGBA = (0.5, 0.5, 0.5, 1.0)
_CONVEX = 0.98  # the share of its hull's volume that a mesh must fill


def scene_from_mujoco(model: Any, data: Any, labels: ArrayLike | None = None) -> Scene:
    """The geoms as MuJoCo's renderer would draw them. Sites, tendons, skins and flexes are left out.

    The scene's bodies are the model's, so `np.hstack([data.xpos, data.xquat])` moves them. Lights stay where they
    are now, and a skybox becomes a gradient. Textures lie as in MuJoCo on planes, and only roughly so elsewhere.

    Args:
        model: An `MjModel`.
        data: Its `MjData`, after `mj_forward`.
        labels: Each geom's value in a mask. By default each tree of bodies counts from 1, and the world body is 0.

    Raises:
        OrsaError: A visible geom is a height field, a signed distance field, a mesh that is not convex, or translucent.
    """
    if labels is None:
        labels = np.unique(model.body_rootid, return_inverse=True)[1][model.geom_bodyid]
    numbers = np.asarray(labels)
    if numbers.shape != (model.ngeom,) or (numbers.size and numbers.dtype.kind not in "iu"):
        raise OrsaError(f"labels must be {model.ngeom} whole numbers, one for each geom.")
    if not data.xquat.any(1).all():
        raise OrsaError("The data's bodies have no poses yet: call mujoco.mj_forward(model, data) first.")
    texture = cache(lambda index: Texture(_pixels(model, index)))
    parts = [
        _part(model, geom, texture)._replace(label=int(numbers[geom]))
        for geom in range(model.ngeom)
        if is_drawn(model, geom)
    ]
    lit, head = np.flatnonzero(model.light_active).tolist(), model.vis.headlight
    (sky, haze), head_on = _sky(model), bool(head.active)
    return Scene(
        tuple(parts),
        np.hstack([data.xpos, data.xquat], dtype=np.float32),
        tuple(_light(model, data, index) for index in lit),
        ambient=_tuple(model.light_ambient[lit].sum(0) + head_on * head.ambient),
        headlight=_tuple(head_on * head.diffuse),
        headlight_specular=float(head_on * head.specular.mean()),
        sky=Material(sky),
        haze=haze,
    )


def is_drawn(model: Any, geom: int) -> bool:
    return bool(model.geom_group[geom] < HIDDEN_GROUP and _rgba(model, geom)[3] > 0)


def type_name(model: Any, geom: int) -> str:
    return str(_GEOM(model.geom_type[geom]).name).removeprefix("mjGEOM_").lower()


def undrawable(model: Any, geom: int, reason: str) -> OrsaError:
    name = model.geom(geom).name
    which = repr(name) if name else f"number {geom}, on body {model.body(model.geom_bodyid[geom]).name!r},"
    return OrsaError(
        f"The ray caster cannot draw geom {which} as it is {reason}. Hide it in group 3, or use MuJoCo's renderer."
    )


def _tuple(values: Any) -> Any:
    return tuple(map(float, values))


def _rgba(model: Any, geom: int) -> Any:
    own, material = model.geom_rgba[geom], model.geom_matid[geom]
    return model.mat_rgba[material] if material >= 0 and _tuple(own) == _DEFAULT_RGBA else own


def _part(model: Any, geom: int, texture: Any) -> Part:
    if _rgba(model, geom)[3] < 1:
        raise undrawable(model, geom, "translucent")
    solid, orientation = _solid(model, geom), _tuple(model.geom_quat[geom])
    return solid._replace(
        position=add(_tuple(model.geom_pos[geom]), rotate(orientation, solid.position)),
        orientation=orientation,
        material=_material(model, geom, solid, texture),
        body=int(model.geom_bodyid[geom]),
    )


def _solid(model: Any, geom: int) -> Part:
    kind, (a, b, c) = _GEOM(model.geom_type[geom]), _tuple(model.geom_size[geom])
    endless = _ENDLESS * model.stat.extent
    solids = {
        _GEOM.mjGEOM_PLANE: Part(Shape.PLANE, (a or endless, b or endless, 0.0), casts_shadow=False),
        _GEOM.mjGEOM_SPHERE: Part(Shape.ELLIPSOID, (a, a, a)),
        _GEOM.mjGEOM_ELLIPSOID: Part(Shape.ELLIPSOID, (a, b, c)),
        _GEOM.mjGEOM_CAPSULE: Part(Shape.CAPSULE, (a, a, a + b)),
        _GEOM.mjGEOM_CYLINDER: Part(Shape.CYLINDER, (a, a, b)),
        _GEOM.mjGEOM_BOX: Part(Shape.BOX, (a, b, c)),
    }
    if kind == _GEOM.mjGEOM_MESH:
        return _hull(model, geom)
    if kind not in solids:
        raise undrawable(model, geom, f"of type {type_name(model, geom)}")
    return solids[kind]


def _hull(model: Any, geom: int) -> Part:
    from scipy.spatial import ConvexHull

    mesh = model.geom_dataid[geom]
    points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)
    triangles = points[model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]]
    try:
        hull = convex_hull(points)
    except OrsaError as error:
        raise undrawable(model, geom, f"a mesh that makes no hull ({error})") from error
    if abs(np.linalg.det(triangles).sum()) / 6 < _CONVEX * ConvexHull(points).volume:
        raise undrawable(model, geom, "a mesh that is not convex")
    return hull


def _material(model: Any, geom: int, solid: Part, texture: Any) -> Material:
    index, (red, green, blue) = model.geom_matid[geom], _tuple(_rgba(model, geom)[:3])
    if index < 0:
        return Material((red, green, blue), specular=0.5, shininess=64.0)
    plain = Material(
        (red, green, blue),
        specular=float(model.mat_specular[index]),
        shininess=128 * float(model.mat_shininess[index]),
        emission=float(model.mat_emission[index]),
        reflectance=float(model.mat_reflectance[index]) * (solid.shape in (Shape.PLANE, Shape.BOX)),
    )
    image = int(model.mat_texid[index, mujoco.mjtTextureRole.mjTEXROLE_RGB])
    if image < 0:
        return plain
    repeats = _tuple(model.mat_texrepeat[index]) if model.tex_type[image] == _TEXTURE.mjTEXTURE_2D else (1, 1)
    width, height = (1.0 if model.mat_texuniform[index] else size or 1.0 for size in model.geom_size[geom, :2])
    tile = (2 * width / (repeats[0] or 1), 2 * height / (repeats[1] or 1))
    across, down = (size / length if size else 0.5 for size, length in zip(model.geom_size[geom], tile, strict=False))
    return plain._replace(
        color=BLACK,
        texture=texture(image),
        tints=((red, 0.0, 0.0), (0.0, green, 0.0), (0.0, 0.0, blue)),
        tile=(tile[0], -tile[1]),
        shift=(across, down),
    )


def _pixels(model: Any, index: int, face: int = 0) -> Any:
    """A texture's image, or one face of a cube's."""
    height, width, channels = model.tex_height[index], model.tex_width[index], model.tex_nchannel[index]
    image = model.tex_data[model.tex_adr[index] :][: height * width * channels].reshape(height, width, channels)
    if model.tex_type[index] != _TEXTURE.mjTEXTURE_2D and height > width:
        image = image[face * width :][:width]
    return np.ascontiguousarray(image[..., :3] if channels >= 3 else image[..., [0, 0, 0]])


def _sky(model: Any) -> tuple[Vector, Vector]:
    boxes = np.flatnonzero(model.tex_type == _TEXTURE.mjTEXTURE_SKYBOX)
    if not len(boxes):
        return BLACK, BLACK
    top, side = (scale(_tuple(_pixels(model, boxes[0], face).mean((0, 1))), 1 / 255) for face in (2, 0))
    return top, side


def _light(model: Any, data: Any, index: int) -> Light:
    is_sun = model.light_type[index] == mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
    return Light(
        _tuple(data.light_xdir[index]),
        _tuple(model.light_diffuse[index]),
        None if is_sun else _tuple(data.light_xpos[index]),
        shadow=float(model.light_castshadow[index]),
        specular=float(model.light_specular[index].mean()),
        cutoff_degrees=float(model.light_cutoff[index]),
        exponent=float(model.light_exponent[index]),
    )
