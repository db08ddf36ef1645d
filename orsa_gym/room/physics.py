"""Many rooms as one batch of MuJoCo simulations."""

import math
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError
from orsa_gym._files import bundled
from orsa_gym.room.furniture import (
    BARE,
    GEOM_TYPES,
    SURFACES,
    UNUSED_POSITION,
    Capacity,
    Furniture,
    add_solids,
    furnish,
)
from orsa_gym.room.scene import AGENT_RADIUS, ROOM_HALF_WIDTH, Scene
from orsa_gym.room.shifts import CAMERA_FOVY, CAMERA_RISE
from orsa_gym.room.step_kernels import (
    avoid_walls,
    find_clear,
    note_contacts,
    plan_motions,
    read_poses,
    steer,
    turn_ring,
)

Rows = NDArray[np.intp]
Listener = Callable[[Rows], None]
Extension = Callable[[Any, int], None]  # takes the room's MjSpec, and the most geoms that a scene adds to it

STRIDE = 0.4  # metres
TURN = math.radians(30)

# A move that can hit nothing takes one substep. Otherwise four drive, each less than the body's radius, and a fifth
# brakes and senses what the fourth ran into.
_IN_THE_CLEAR, _NEAR_CONTACT = np.array([1.0]), np.array([0.25, 0.25, 0.25, 0.25, 0.0])
_CLEARANCE = AGENT_RADIUS + 0.001
_BOUNDING_RADII = np.sqrt([3, 1, 2])
_NO_WALLS = 1e6  # metres
_POSITION_STAGE = mujoco.mjtStage.mjSTAGE_POS.value
_OLDEST_MUJOCO = (4, 2)  # they run on its `mujoco.batch`
_SURFACES = slice(SURFACES)

# Every model field that `load` writes, since each is part of a saved state.
_SCENE_FIELDS = ("geom_type", "geom_size", "geom_rbound", "geom_rgba", "light_pos", "light_diffuse", "light_ambient")
_CONTACT_FIELDS = ("geom_contype", "geom_conaffinity")

# A free body slides on a floor without friction, against a drag that stops it within a step. With friction a ball
# would roll on. Much stronger drag on height and tilt keeps it upright.
_MASS, _INERTIA = 0.2, 0.05
_DRAG = (2.0, 2.0, 200.0, 200.0, 200.0, 1.0)


def _compile_room(
    max_objects: int, movable: bool, extend: Extension | None, capacity: Capacity, shifted_camera: str | None
) -> mujoco.MjModel:
    spec = mujoco.MjSpec.from_file(str(bundled("assets", "room.xml")))
    if capacity != BARE:
        furnish(spec, capacity)
    if shifted_camera:
        spec.camera(shifted_camera).pos[2] += CAMERA_RISE
        spec.camera(shifted_camera).fovy = CAMERA_FOVY
    for index in range(max_objects):
        name = f"object{index}"
        body = spec.worldbody.add_body(name=name, mocap=not movable, pos=UNUSED_POSITION)
        if movable:
            body.add_freejoint()
            body.explicitinertial, body.mass, body.inertia, body.ipos = True, _MASS, 3 * [_INERTIA], np.zeros(3)
        body.add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.5] * 3)
        add_solids(body, capacity.parts)
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_CONTACT,
            objtype=mujoco.mjtObj.mjOBJ_GEOM,
            objname="agent",
            reftype=mujoco.mjtObj.mjOBJ_GEOM,
            refname=name,
            intprm=[1 << mujoco.mjtConDataField.mjCONDATA_FOUND.value, 0, 1],
        )
    if extend:
        extend(spec, max_objects * (1 + capacity.parts) + capacity.walls + capacity.marks)
    model = spec.compile()
    model.dof_damping[3:].reshape(-1, len(_DRAG))[:] = _DRAG
    return model


class Physics:
    """The model is compiled once. A scene is written into its simulation's own model fields and state.

    Attributes:
        stances: A live (N, 3) view of each agent's x, y and heading.
        object_positions: A live (N, M, 3) view of the objects' centres.
        first_object: The geom id of object 0.
        object_stride: How many ids there are from one object's to the next's.
        furniture: None for a bare room.
        tints: The colours (5, 3) of the floor and the walls, which a scene's brightness multiplies.
    """

    def __init__(
        self,
        count: int,
        max_objects: int,
        movable: bool = False,
        extend: Extension | None = None,
        capacity: Capacity = BARE,
        shifted_camera: str | None = None,
    ) -> None:
        if tuple(map(int, mujoco.__version__.split(".")[:2])) < _OLDEST_MUJOCO:
            raise OrsaError(
                "The rooms need MuJoCo {}.{} or later, and this is {}. Adapters, models and agents in other simulators "
                "work without them.".format(*_OLDEST_MUJOCO, mujoco.__version__)
            )
        from mujoco.batch import Batch

        self.model, self._movable = _compile_room(max_objects, movable, extend, capacity, shifted_camera), movable
        # One thread, because MuJoCo's own pool would not survive a fork.
        self.batch = Batch(self.model, count, nthread=1)
        self.first_object: int = self.model.geom("object0").id
        self.object_stride, self._bounds = 1 + capacity.parts, tuple(map(float, capacity.bounds))
        self._objects = slice(self.first_object, None, self.object_stride)
        self.furniture = None if capacity == BARE else Furniture(self.batch, capacity, self.first_object)
        self.stances: NDArray[np.float64] = self.batch.bind("qpos")[:, :3]
        self._mocap_rotations = self.batch.bind("mocap_quat")
        if movable:
            bodies = self.batch.bind("qpos")[:, 3:].reshape(count, max_objects, 7)
            self._places, self._rotations = bodies[..., :3], bodies[..., 3:]
        else:
            self._places, self._rotations = self.batch.bind("mocap_pos")[:, 1:], self._mocap_rotations[:, 1:]
        self.object_positions: NDArray[np.float64] = self.batch.bind("geom_xpos")[:, self._objects]
        self._camera_positions, self._camera_rotations = self.batch.bind("cam_xpos"), self.batch.bind("cam_xmat")
        self._empty_room, self.tints = self.batch.state[0].copy(), self.model.geom_rgba[_SURFACES, :3]
        self._radii = self.batch.expand("geom_rbound")[:, self._objects]
        self._speeds = [shares / self.model.opt.timestep for shares in (_IN_THE_CLEAR, _NEAR_CONTACT)]
        fields = _SCENE_FIELDS + (_CONTACT_FIELDS if movable else ()) + (("geom_pos",) if self.furniture else ())
        self._changing = (self.batch.state, *map(self.batch.expand, fields))

    def get_state(self) -> list[NDArray[Any]]:
        return [values.copy() for values in self._changing]

    def set_state(self, state: list[NDArray[Any]]) -> None:
        for values, saved in zip(self._changing, state, strict=True):
            values[...] = saved
        self.batch.forward(stage=_POSITION_STAGE)

    def load(self, row: int, scene: Scene) -> None:
        """Replace the room in one simulation. `place` must follow."""
        field, count = self.batch.expand, len(scene.shapes)
        self.batch.state[row] = self._empty_room
        self._places[row, :count] = scene.positions
        self._rotations[row, :count, ::3] = [(math.cos(a), math.sin(a)) for a in scene.yaws / 2]
        if self._movable:  # the floor would throw up the bodies that are kept beneath it
            for name in _CONTACT_FIELDS:
                field(name)[row, self._objects] = self._places[row, :, 2] > 0

        objects = slice(self.first_object, self.first_object + count * self.object_stride, self.object_stride)
        field("geom_type")[row, objects] = GEOM_TYPES[scene.shapes]
        field("geom_size")[row, objects] = scene.half_sizes[:, None]
        field("geom_rbound")[row, objects] = scene.half_sizes * _BOUNDING_RADII[scene.shapes]

        colors = field("geom_rgba")[row]
        colors[_SURFACES, :3] = self.tints * np.array([scene.floor_brightness] + 4 * [scene.wall_brightness])[:, None]
        colors[objects, :3] = scene.albedos
        colors[: objects.stop, :3] *= scene.tint  # on matte surfaces, the same picture as from tinted lamps
        colors[self.first_object :, 3] = 0
        colors[objects, 3] = 1
        if self.furniture:
            self.furniture.load(row, scene)

        field("light_pos")[row, 0] = scene.lamp_position
        field("light_diffuse")[row, 0] = scene.lamp_strength
        field("light_ambient")[row, 1] = scene.ambient

    def place(self, rows: Rows, stances: NDArray[np.float64]) -> None:
        """Put agents at (n, 3) stances."""
        self.stances[rows] = stances
        self._update_positions(rows)

    def motions(self, rows: Rows, commands: NDArray[np.float64]) -> NDArray[np.float64]:
        """The changes (n, 3) of x, y and heading that commands (n, 2) would make with nothing in the way."""
        motions = np.empty((len(rows), 3))
        plan_motions(self.stances, rows, commands, STRIDE, TURN, motions)
        return motions

    def drive(self, rows: Rows, commands: NDArray[np.float64], moved: Listener | None = None) -> NDArray[np.bool_]:
        """Carry out (n, 2) commands of forward and turn in -1..1, and say which objects (n, M) were touched.

        `moved` hears of rooms as soon as they are done.
        """
        motions, clear = self.motions(rows, commands), np.zeros(len(rows), bool)
        objects, touched = (self.object_positions, self._radii), np.zeros((len(rows), self._radii.shape[1]), bool)
        if not self._movable:
            half_width = _NO_WALLS if self.furniture else ROOM_HALF_WIDTH
            find_clear(self.stances, *objects, rows, motions, _CLEARANCE, half_width, clear)
            if self.furniture:
                avoid_walls(self.stances, *self.furniture.walls(), self._bounds, rows, motions, _CLEARANCE, clear)
        kinds = clear.nonzero()[0], (~clear).nonzero()[0]
        for chosen, speeds in zip(kinds, self._speeds, strict=True):
            if len(chosen):
                part, controls = rows[chosen], np.empty((len(chosen), len(speeds), 3))
                steer(motions, chosen, speeds, controls)
                record = self.batch.rollout(len(speeds), controls, record=("sensordata",), ids=self._ids(part))
                self._update_positions(part)
                if moved:
                    moved(part)
                note_contacts(record["sensordata"], chosen, touched)
        return touched

    def drawn_geoms(self, scene: Scene) -> list[int]:
        """The geoms of the surfaces, and of the scene's objects, inner walls and solids."""
        objects = range(self.model.ngeom)[self._objects][: len(scene.shapes)]
        return [*range(SURFACES), *objects, *(self.furniture.geoms(scene) if self.furniture else ())]

    def centres(self) -> NDArray[np.float64]:
        """A copy of `object_positions` that is also right between `load` and `place`."""
        return self._places.copy()

    def yaws(self) -> NDArray[np.float64]:
        """Each object's turn (N, M) about the vertical."""
        return 2 * np.arctan2(self._rotations[..., 3], self._rotations[..., 0])

    def poses(self, rows: Rows, camera: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The observations `agent` (n, 4) and `pose` (n, 7)."""
        agents, poses = np.empty((len(rows), 4), np.float32), np.empty((len(rows), 7), np.float32)
        read_poses(self.stances, self._camera_positions, self._camera_rotations, rows, camera, agents, poses)
        return agents, poses

    def _update_positions(self, rows: Rows) -> None:
        turn_ring(self.stances, rows, self._mocap_rotations)
        self.batch.forward(self._ids(rows), stage=_POSITION_STAGE)

    def _ids(self, rows: Rows) -> Rows | None:
        """None means all, and spares MuJoCo its checks."""
        return None if len(rows) == len(self.stances) else rows
