"""Many rooms as one batch of MuJoCo simulations."""

import math
from collections.abc import Callable

import mujoco
import numpy as np
from mujoco.batch import Batch
from numpy.typing import NDArray

from orsa_gym._files import bundled
from orsa_gym.room.scene import AGENT_RADIUS, ROOM_HALF_WIDTH, Scene
from orsa_gym.room.step_kernels import note_contacts, plan_motions, read_poses, split_by_danger, steer, turn_ring

Rows = NDArray[np.intp]
Listener = Callable[[Rows], None]

STRIDE = 0.4  # metres
TURN = math.radians(30)

# A move that can hit nothing takes one substep. Otherwise four drive, each less than the body's radius, and a fifth
# brakes and senses what the fourth ran into.
_IN_THE_CLEAR, _NEAR_CONTACT = np.array([1.0]), np.array([0.25, 0.25, 0.25, 0.25, 0.0])
_CLEARANCE = AGENT_RADIUS + 0.001
_GEOM_TYPES = np.array([mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_SPHERE, mujoco.mjtGeom.mjGEOM_CYLINDER], int)
_BOUNDING_RADII = np.sqrt([3, 1, 2])
_UNUSED_POSITION = (0.0, 0.0, -10.0)
_POSITION_STAGE = mujoco.mjtStage.mjSTAGE_POS.value
_SURFACES = slice(0, 5)  # the floor, then the walls


def _compile_room(max_objects: int) -> mujoco.MjModel:
    spec = mujoco.MjSpec.from_file(str(bundled("assets", "room.xml")))
    for index in range(max_objects):
        name = f"object{index}"
        body = spec.worldbody.add_body(name=name, mocap=True, pos=_UNUSED_POSITION)
        body.add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.5] * 3)
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_CONTACT,
            objtype=mujoco.mjtObj.mjOBJ_GEOM,
            objname="agent",
            reftype=mujoco.mjtObj.mjOBJ_GEOM,
            refname=name,
            intprm=[1 << mujoco.mjtConDataField.mjCONDATA_FOUND.value, 0, 1],
        )
    return spec.compile()


class Physics:
    """The model is compiled once. A scene is written into its simulation's own model fields and state.

    Attributes:
        stances: A live (N, 3) view of each agent's x, y and heading.
        object_positions: A live (N, M, 3) view of the objects' centres.
        first_object: The geom id of object 0; the others follow it.
        tints: The colours (5, 3) of the floor and the walls, which a scene's brightness multiplies.
    """

    def __init__(self, count: int, max_objects: int) -> None:
        self.model = _compile_room(max_objects)
        # One thread, because MuJoCo's own pool would not survive a fork.
        self.batch = Batch(self.model, count, nthread=1)
        self.first_object: int = self.model.geom("object0").id
        self.stances: NDArray[np.float64] = self.batch.bind("qpos")
        self._mocap_positions, self._mocap_rotations = self.batch.bind("mocap_pos"), self.batch.bind("mocap_quat")
        self.object_positions: NDArray[np.float64] = self.batch.bind("geom_xpos")[:, self.first_object :]
        self._camera_positions, self._camera_rotations = self.batch.bind("cam_xpos"), self.batch.bind("cam_xmat")
        self._empty_room, self.tints = self.batch.state[0].copy(), self.model.geom_rgba[_SURFACES, :3]
        self._radii = self.batch.expand("geom_rbound")[:, self.first_object :]
        self._speeds = [shares / self.model.opt.timestep for shares in (_IN_THE_CLEAR, _NEAR_CONTACT)]

    def load(self, row: int, scene: Scene) -> None:
        """Replace the room in one simulation. `place` must follow."""
        field, count = self.batch.expand, len(scene.shapes)
        self.batch.state[row] = self._empty_room
        self._mocap_positions[row, 1 : 1 + count] = scene.positions
        self._mocap_rotations[row, 1 : 1 + count, ::3] = [(math.cos(a), math.sin(a)) for a in scene.yaws / 2]

        objects = slice(self.first_object, self.first_object + count)
        field("geom_type")[row, objects] = _GEOM_TYPES[scene.shapes]
        field("geom_size")[row, objects] = scene.half_sizes[:, None]
        field("geom_rbound")[row, objects] = scene.half_sizes * _BOUNDING_RADII[scene.shapes]

        colors = field("geom_rgba")[row]
        colors[_SURFACES, :3] = self.tints * np.array([scene.floor_brightness] + 4 * [scene.wall_brightness])[:, None]
        colors[objects, :3] = scene.albedos
        colors[: objects.stop, :3] *= scene.tint  # on matte surfaces, the same picture as from tinted lamps
        colors[objects, 3], colors[objects.stop :, 3] = 1, 0

        field("light_pos")[row, 0] = scene.lamp_position
        field("light_diffuse")[row, 0] = scene.lamp_strength
        field("light_ambient")[row, 1] = scene.ambient

    def place(self, rows: Rows, stances: NDArray[np.float64]) -> None:
        """Put agents at (n, 3) stances."""
        self.stances[rows] = stances
        self._update_positions(rows)

    def drive(self, rows: Rows, commands: NDArray[np.float64], moved: Listener | None = None) -> NDArray[np.bool_]:
        """Carry out (n, 2) commands of forward and turn in -1..1, and say which objects (n, M) were touched.

        `moved` hears of rooms as soon as they are done.
        """
        motions = plan_motions(self.stances, rows, commands, STRIDE, TURN)
        objects, touched = (self.object_positions, self._radii), np.zeros((len(rows), self._radii.shape[1]), bool)
        kinds = split_by_danger(self.stances, *objects, rows, motions, _CLEARANCE, ROOM_HALF_WIDTH)
        for chosen, speeds in zip(kinds, self._speeds, strict=True):
            if len(chosen):
                part, controls = steer(rows, motions, chosen, speeds)
                record = self.batch.rollout(len(speeds), controls, record=("sensordata",), ids=self._ids(part))
                self._update_positions(part)
                if moved:
                    moved(part)
                note_contacts(record["sensordata"], chosen, touched)
        return touched

    def poses(self, rows: Rows, camera: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The observations `agent` (n, 4) and `pose` (n, 7)."""
        return read_poses(self.stances, self._camera_positions, self._camera_rotations, rows, camera)

    def _update_positions(self, rows: Rows) -> None:
        turn_ring(self.stances, rows, self._mocap_rotations)
        self.batch.forward(self._ids(rows), stage=_POSITION_STAGE)

    def _ids(self, rows: Rows) -> Rows | None:
        """None means all, and spares MuJoCo its checks."""
        return None if len(rows) == len(self.stances) else rows
