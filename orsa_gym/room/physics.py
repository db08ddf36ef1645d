"""Many rooms as one batch of MuJoCo simulations."""

import math

import mujoco
import numpy as np
from mujoco.batch import Batch
from numpy.typing import NDArray

from orsa_gym._files import bundled
from orsa_gym.room.scene import COLORS, Scene

Rows = NDArray[np.intp]

STRIDE = 0.4  # metres
TURN = math.radians(30)

# Four substeps drive, each less than the body's radius. A fifth brakes, and senses what the fourth ran into.
_THROTTLE = np.array([1.0, 1.0, 1.0, 1.0, 0.0])
_GEOM_TYPES = np.array([mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_SPHERE, mujoco.mjtGeom.mjGEOM_CYLINDER], int)
_BOUNDING_RADII = np.sqrt([3, 1, 2])
_PALETTE = np.array(list(COLORS.values()))
_UNUSED_POSITION = (0.0, 0.0, -10.0)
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


def _yaw_quaternions(yaws: NDArray[np.float64]) -> NDArray[np.float64]:
    quaternions = np.zeros((len(yaws), 4))
    quaternions[:, 0], quaternions[:, 3] = np.cos(yaws / 2), np.sin(yaws / 2)
    return quaternions


class Physics:
    """The model is compiled once. A scene is written into its simulation's own model fields and state.

    Attributes:
        stances: A live (N, 3) view of each agent's x, y and heading.
        first_object: The geom id of object 0; the others follow it.
    """

    def __init__(self, count: int, max_objects: int) -> None:
        self.model = _compile_room(max_objects)
        # One thread, because a pool of them would not survive a fork.
        self.batch = Batch(self.model, count, nthread=1)
        self.first_object: int = self.model.geom("object0").id
        self.stances: NDArray[np.float64] = self.batch.bind("qpos")
        self._mocap_positions, self._mocap_rotations = self.batch.bind("mocap_pos"), self.batch.bind("mocap_quat")
        self._geom_positions = self.batch.bind("geom_xpos")
        self._camera_positions, self._camera_rotations = self.batch.bind("cam_xpos"), self.batch.bind("cam_xmat")
        self._speeds = _THROTTLE[:, None] / (_THROTTLE.sum() * self.model.opt.timestep)

    def load(self, row: int, scene: Scene) -> None:
        """Replace the room in one simulation. `place` must follow."""
        field, count = self.batch.expand, len(scene.shapes)
        self.batch.reset([row], stage=mujoco.mjtStage.mjSTAGE_NONE)
        self._mocap_positions[row, 1 : 1 + count] = scene.positions
        self._mocap_rotations[row, 1 : 1 + count] = _yaw_quaternions(scene.yaws)

        objects = slice(self.first_object, self.first_object + count)
        field("geom_type")[row, objects] = _GEOM_TYPES[scene.shapes]
        field("geom_size")[row, objects] = scene.half_sizes[:, None]
        field("geom_rbound")[row, objects] = scene.half_sizes * _BOUNDING_RADII[scene.shapes]

        colors = field("geom_rgba")[row]
        brightness = np.array([scene.floor_brightness] + 4 * [scene.wall_brightness])
        colors[_SURFACES, :3] = self.model.geom_rgba[_SURFACES, :3] * brightness[:, None]
        colors[objects, :3] = _PALETTE[scene.colors]
        colors[objects, 3], colors[objects.stop :, 3] = 1, 0

        field("light_pos")[row, 0] = scene.lamp_position
        field("light_diffuse")[row, 0] = scene.lamp_strength
        field("light_ambient")[row, 1] = scene.ambient

    def place(self, rows: Rows, stances: NDArray[np.float64]) -> None:
        """Put agents at (n, 3) stances."""
        self.stances[rows] = stances
        self._update_positions(rows)

    def drive(self, rows: Rows, commands: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Carry out (n, 2) commands of forward and turn in -1..1, and say which objects (n, M) were touched."""
        turn = commands[:, 1] * TURN
        course, distance = self.stances[rows, 2] + turn / 2, commands[:, 0] * STRIDE
        motion = np.array([distance * np.cos(course), distance * np.sin(course), turn]).T
        record = self.batch.rollout(len(_THROTTLE), motion[:, None] * self._speeds, record=("sensordata",), ids=rows)
        self._update_positions(rows)
        return record["sensordata"].any(1)

    def object_positions(self, rows: Rows) -> NDArray[np.float64]:
        return self._geom_positions[rows, self.first_object :]

    def camera_poses(self, rows: Rows, camera: int) -> NDArray[np.float32]:
        """Poses (n, 7): position, then quaternion w, x, y, z."""
        poses = np.empty((len(rows), 7))
        poses[:, :3] = self._camera_positions[rows, camera]
        for pose, rotation in zip(poses, self._camera_rotations[rows, camera], strict=True):
            mujoco.mju_mat2Quat(pose[3:], rotation)
        return poses.astype(np.float32)

    def _update_positions(self, rows: Rows) -> None:
        self._mocap_rotations[rows, 0] = _yaw_quaternions(self.stances[rows, 2])
        self.batch.forward(rows, stage=mujoco.mjtStage.mjSTAGE_POS)
