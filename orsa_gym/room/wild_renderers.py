"""The two renderers, for the wild look."""

from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from orsa_gym.camera import Camera
from orsa_gym.room.furniture import SURFACES
from orsa_gym.room.physics import Physics, Rows
from orsa_gym.room.renderers import Images, Job, MujocoRenderer, RayCaster, Renderer, States, Truth
from orsa_gym.room.scene import Scene
from orsa_gym.room.wild import MOST_PATCHES, STOCK, Look, wild_look
from orsa_gym.room.wild_kernel import draw_wild
from orsa_gym.world import scene as world
from orsa_gym.world.from_mujoco import is_drawn
from orsa_gym.world.kernels.records import AIR, LIGHT, PART, blank_packets
from orsa_gym.world.raycaster import lens
from orsa_gym.world.rotations import axes_of
from orsa_gym.world.sampler.patterns import SIDE
from orsa_gym.world.tables import pack
from orsa_gym.world.texture import Texture

_GEOM = mujoco.mjtGeom
_SHAPES = {
    _GEOM.mjGEOM_PLANE.value: world.Shape.PLANE,
    _GEOM.mjGEOM_BOX.value: world.Shape.BOX,
    _GEOM.mjGEOM_SPHERE.value: world.Shape.ELLIPSOID,
    _GEOM.mjGEOM_CYLINDER.value: world.Shape.CYLINDER,
}
_ENDLESS = 100.0  # metres, as the plain look's planes have no edge
_TEXELS = len(Texture(np.zeros((SIDE, SIDE, 3), np.uint8)).texels)


class _Packed(NamedTuple):
    """The fields of `Tables`, for each of N rooms. They share the textures, whose memory is taken up as it is used."""

    parts: NDArray[Any]  # (N, P), of which the first `counts` (N,) are in use
    counts: NDArray[np.int64]
    lights: NDArray[Any]  # (N, 1)
    air: NDArray[Any]  # (N, 1)
    faces: NDArray[np.float32]
    texels: NDArray[np.int32]
    starts: NDArray[np.int64]
    antialias: bool = False


class WildRayCaster(RayCaster):
    def __init__(self, physics: Physics) -> None:
        super().__init__(physics)
        model, count, textures = physics.model, len(physics.stances), 2 * STOCK
        self._physics, self._cameras = physics, [Camera(fovy) for fovy in model.cam_fovy]
        self._scenery = range(SURFACES, physics.furniture.scenery_end if physics.furniture else SURFACES)
        fixtures = (geom for geom in range(SURFACES, physics.first_object) if geom not in self._scenery)
        self._fixtures = [geom for geom in fixtures if is_drawn(model, geom)]
        self._texture_numbers: dict[Texture, int] = {}
        self._rooms = _Packed(
            np.zeros((count, 1 + model.ngeom + MOST_PATCHES), PART),
            np.ones(count, np.int64),
            np.zeros((count, 1), LIGHT),
            np.zeros((count, 1), AIR),
            np.zeros((0, 4), np.float32),
            np.zeros((textures + 1) * _TEXELS, np.int32),
            np.arange(textures) * _TEXELS,
        )

    def load(self, row: int, scene: Scene) -> None:
        look, rooms, opaque = wild_look(scene, self.textures), self._rooms, self._stage.geom_rgba[row, :, 3].tolist()
        painted = zip(self._physics.drawn_geoms(scene), look.materials, strict=True)
        parts = [self._part(row, geom, material) for geom, material in painted if opaque[geom]]
        numbers = [self._number(part.material.texture) if part.material.texture else 0 for part in parts]
        parts += [
            self._part(row, geom, world.Material(self._stage.geom_rgba[row, geom, :3].tolist()))
            for geom in self._fixtures
        ]
        lamp = world.Light(color=look.lamp, position=tuple(scene.lamp_position))  # type: ignore[arg-type]
        bodies = np.empty((len(self._groups), 7), np.float32)
        tables = pack(world.Scene((*parts, *look.patches), bodies, (lamp,), look.ambient))
        tables.parts["texture"][1 : 1 + len(numbers)] = numbers
        tables.parts["present"] = 1
        rooms.parts[row, : len(tables.parts)], rooms.counts[row] = tables.parts, len(tables.parts)
        rooms.lights[row], rooms.air[row] = tables.lights, tables.air

    def job(self, rows: Rows, camera: int, images: Images, truth: Truth | None, states: States) -> Job:
        view = (camera, lens(self._cameras[camera], *images.shape[1:3]))
        arguments = (self._stage, self._rooms, rows, *view, images, *(truth or Truth.blank(len(images), 0)), states)
        return lambda patience: draw_wild(*arguments, blank_packets(), patience)

    def _part(self, row: int, geom: int, material: world.Material) -> world.Part:
        shape, (a, b, c) = _SHAPES[self._stage.geom_type[row, geom]], self._stage.geom_size[row, geom].tolist()
        sizes = {
            world.Shape.PLANE: (_ENDLESS, _ENDLESS, 0.0),
            world.Shape.BOX: (a, b, c),
            world.Shape.CYLINDER: (a, a, b),
        }
        size = sizes.get(shape, (a, a, a))
        casts_shadow = shape != world.Shape.PLANE and geom not in self._scenery
        return world.Part(shape, size, material=material, body=geom, casts_shadow=casts_shadow)

    def _number(self, texture: Any) -> int:
        if texture not in self._texture_numbers:
            number = len(self._texture_numbers)
            self._rooms.texels[number * _TEXELS :][:_TEXELS] = texture.texels
            self._texture_numbers[texture] = number
        return self._texture_numbers[texture]


class WildMujocoRenderer(MujocoRenderer):
    """It paints the scene that MuJoCo has made from the plain room. Patterns lie otherwise on objects."""

    _EXTRA_GEOMS = MOST_PATCHES

    def __init__(self, physics: Physics) -> None:
        super().__init__(physics)
        self._physics = physics
        self._looks: dict[int, tuple[Look, list[int]]] = {}

    @staticmethod
    def extend(spec: Any, most_geoms: int) -> None:
        """Texture i is for entry i of a look's materials."""
        kinds = [mujoco.mjtTexture.mjTEXTURE_2D] * SURFACES + [mujoco.mjtTexture.mjTEXTURE_CUBE] * most_geoms
        for index, kind in enumerate(kinds):
            flat = mujoco.mjtBuiltin.mjBUILTIN_FLAT
            spec.add_texture(name=f"look{index}", type=kind, builtin=flat, width=SIDE, height=SIDE)

    def load(self, row: int, scene: Scene) -> None:
        self._looks[row] = wild_look(scene, self.textures), self._physics.drawn_geoms(scene)

    def _paint(self, row: int, renderer: "mujoco.Renderer") -> None:
        (look, geoms), scene = self._looks[row], renderer.scene
        scene.lights[0].diffuse, scene.lights[1].ambient = look.lamp, look.ambient
        drawn = {geom.objid: geom for geom in scene.geoms[: scene.ngeom]}
        for index, (number, material) in enumerate(zip(geoms, look.materials, strict=True)):
            if (geom := drawn.get(number)) is None:  # an object that is seen as its parts
                continue
            if SURFACES <= number < self._physics.first_object:
                geom.castshadow = 0
            if material.texture is None:
                geom.rgba = (*material.color, 1)
                continue
            self._upload(index, material, renderer)
            geom.rgba, geom.texid = (1, 1, 1, 1), index
            if index < SURFACES:
                geom.texuniform, geom.texrepeat = 1, (2 / material.tile[0],) * 2
        for patch in look.patches:
            under, geom = drawn[patch.body], scene.geoms[scene.ngeom]
            kind = _GEOM.mjGEOM_BOX if patch.shape == world.Shape.BOX else _GEOM.mjGEOM_CYLINDER
            position, turn = under.pos + under.mat @ patch.position, under.mat @ np.array(axes_of(patch.orientation)).T
            mujoco.mjv_initGeom(
                geom, kind, np.ones(3), position, turn.ravel(), np.array([*patch.material.color, 1], "f")
            )
            geom.size, geom.specular, geom.castshadow = patch.size, 0, 0
            geom.objtype, geom.objid, geom.segid = under.objtype, under.objid, scene.ngeom
            scene.ngeom += 1

    def _upload(self, index: int, material: Any, renderer: "mujoco.Renderer") -> None:
        model = self._model
        colors = material.color + material.texture.image() / 255 @ np.array(material.tints)
        faces = model.tex_data[model.tex_adr[index] :][: model.tex_height[index] * SIDE * 3].reshape(-1, SIDE, SIDE, 3)
        faces[:] = np.round(255 * colors.clip(0, 1))
        with renderer._gl_context.as_current():
            mujoco.mjr_uploadTexture(model, renderer._mjr_context, index)


WILD_RENDERERS: dict[str, type[Renderer]] = {"raycast": WildRayCaster, "mujoco": WildMujocoRenderer}
