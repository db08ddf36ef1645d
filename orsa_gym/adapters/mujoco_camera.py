"""A camera in any MuJoCo environment."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError, check_choice, check_integer
from orsa_gym._limits import MAX_CAMERAS
from orsa_gym._opengl import OffscreenRenderer
from orsa_gym._state import Restorable
from orsa_gym.adapters.base import CameraAdapter, Size, Truth, View, image_shape
from orsa_gym.adapters.free_camera import FreeCamera, orbit_coordinates, pose_after
from orsa_gym.adapters.mujoco_objects import ROBOT, SceneObjects, check_patterns
from orsa_gym.camera import Camera, as_poses

Source = str | FreeCamera | Mapping[str, Any]

_LEAST_OPACITY = 0.5  # depth and masks look through anything clearer


class MujocoCameraObservation(CameraAdapter, RecordConstructorArgs, Restorable):
    """Adds the `image` and `pose` of a camera, to an environment with MuJoCo's `model` and `data`. It needs OpenGL.

    An observation that is no dictionary becomes `state`. The wrapper's `camera` attribute has the true intrinsics.

    Args:
        name: The name of one of the model's cameras, or a `FreeCamera`. Given a list, the second camera's keys are
            `image_1`, `pose_1` and `depth_1`, and so on; `cameras` has each lens, and the ground truth is the first's.
        size: A side, or a height and a width.
        floor: The height of what the objects stand on, such as a table's top.
        depth: Add `depth` to observations: distances along the optical axis, and 0 where nothing is seen.
        ground_truth: Add `segmentation`, `robot_mask`, `depth`, `object_present`, `object_positions` and
            `object_radii` to `info`.
        objects: Names of the bodies, geoms or sites that are the objects, with wildcards such as "target*".
            By default, every rigid body with a free joint.
        max_objects: The number of rows in the arrays about objects.
        geom_groups: The groups of geoms to draw, for a model that keeps its collision shapes in one of the first three.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        name: Source | Sequence[Source],
        size: Size = 64,
        *,
        floor: float | None = None,
        depth: bool = False,
        ground_truth: bool = False,
        objects: str | Sequence[str] | None = None,
        max_objects: int = 16,
        geom_groups: Sequence[int] = (0, 1, 2),
    ) -> None:
        several = isinstance(name, list | tuple)
        given: Sequence[Any] = name if several else [name]  # type: ignore[assignment]
        check_integer("The number of cameras", len(given), 1, MAX_CAMERAS)
        self._sources = [FreeCamera(**each) if isinstance(each, Mapping) else each for each in given]
        stored = [asdict(each) if isinstance(each, FreeCamera) else each for each in given]  # a spec must survive JSON
        RecordConstructorArgs.__init__(
            self,
            name=stored if several else stored[0],
            size=size,
            floor=floor,
            depth=depth,
            ground_truth=ground_truth,
            objects=objects,
            max_objects=max_objects,
            geom_groups=geom_groups,
        )
        model, _ = model_and_data(env)
        self._shape, self._patterns = image_shape(size), [objects] if isinstance(objects, str) else objects
        if objects is not None and not ground_truth:
            raise OrsaError("objects says what the ground truth is about: ask for that too, with ground_truth=True.")
        check_patterns(model, self._patterns or ())
        self._options = mujoco.MjvOption()
        for group in geom_groups:
            check_integer("A geom group", group, 0, len(self._options.geomgroup) - 1)
        self._options.geomgroup = np.isin(range(len(self._options.geomgroup)), geom_groups)
        self._lenses = [_lens(model, source, self._shape, floor) for source in self._sources]
        super().__init__(env, "state", self._lenses, self._shape, depth, ground_truth, max_objects)
        self._steps, self._assets = 0, 0
        self._ids: dict[int, NDArray[np.int32]] = {}  # each camera's latest segmentation
        self._adopt(model)

    def step(self, action: Any) -> Any:
        self._steps += 1
        return super().step(action)

    def get_own_state(self) -> int:
        """For `orsa_gym.get_state`: how far a free camera has orbited."""
        return self._steps

    def set_own_state(self, state: int) -> None:
        self._steps = state

    def close(self) -> None:
        self._close_renderers()
        super().close()

    def _adopt(self, model: mujoco.MjModel) -> None:
        self._colour = OffscreenRenderer(model, *self._shape, _most_geoms(model))
        self._geometry = OffscreenRenderer(model, *self._shape, _most_geoms(model), multisample=False)
        self._objects = SceneObjects(model, self._patterns)
        self._check_count(self._objects.count)

    def _close_renderers(self) -> None:
        self._colour.close()
        self._geometry.close()

    def _begin_episode(self) -> None:
        self._steps, assets = 0, _assets_checksum(model_and_data(self.env)[0])
        if assets != self._assets:
            self._assets = assets
            self._close_renderers()

    def _view(self, index: int) -> View:
        (model, _), source, known = model_and_data(self.env), self._sources[index], self._lenses[index]
        if (lens := _lens(model, source, self._shape, known.floor)) != known:
            raise OrsaError(
                f"The camera {source!r} has changed from {known} to {lens}, and models and datasets "
                "take one lens: keep it fixed, or use a FreeCamera."
            )
        if model is not self._colour.model:
            self._close_renderers()
            self._adopt(model)

        def draw(renderer: mujoco.Renderer) -> View:
            self._update_scene(renderer, source)
            return View(renderer.render(), self._pose(source))

        return self._colour.run(draw)

    def _depth(self, index: int) -> NDArray[np.float32]:
        def draw(renderer: mujoco.Renderer) -> NDArray[np.float32]:
            self._update_scene(renderer, self._sources[index])
            for geom in renderer.scene.geoms[: renderer.scene.ngeom]:
                if geom.rgba[3] < _LEAST_OPACITY:
                    geom.type = mujoco.mjtGeom.mjGEOM_NONE
            renderer.enable_segmentation_rendering()
            self._ids[index] = ids = renderer.render()
            renderer.enable_depth_rendering()
            return np.where(ids[..., 1] < 0, np.float32(0), renderer.render())

        return self._geometry.run(draw)

    def _truth(self, depth: NDArray[np.float32]) -> Truth:
        labels = self._objects.labels(self._ids[0])
        spheres = self._objects.spheres(model_and_data(self.env)[1])
        return Truth(labels.clip(0).astype(np.uint8), labels == ROBOT, spheres[:, 3] > 0, spheres[:, :3], spheres[:, 3])

    def _update_scene(self, renderer: mujoco.Renderer, source: str | FreeCamera) -> None:
        model, data = model_and_data(self.env)
        if not isinstance(source, FreeCamera):
            renderer.update_scene(data, model.camera(source).id, self._options)
            return
        camera, free_lens = mujoco.MjvCamera(), model.vis.global_
        camera.lookat = source.target
        camera.distance, camera.azimuth, camera.elevation = orbit_coordinates(source, self._steps)
        callers = free_lens.fovy, free_lens.orthographic
        free_lens.fovy, free_lens.orthographic = source.fovy_degrees, False
        try:
            renderer.update_scene(data, camera, self._options)
        finally:
            free_lens.fovy, free_lens.orthographic = callers

    def _pose(self, source: str | FreeCamera) -> NDArray[np.float32]:
        if isinstance(source, FreeCamera):
            return pose_after(source, self._steps)
        camera = model_and_data(self.env)[1].camera(source)
        return as_poses(np.column_stack([camera.xmat.reshape(3, 3), camera.xpos]), ())


def camera_names(env: gym.Env[Any, Any]) -> list[str]:
    return _named_cameras(model_and_data(env)[0])


def _named_cameras(model: mujoco.MjModel) -> list[str]:
    return [name for index in range(model.ncam) if (name := model.camera(index).name)]


def model_and_data(env: gym.Env[Any, Any]) -> tuple[mujoco.MjModel, mujoco.MjData]:
    """Read for each frame, since some environments compile a new model at each reset."""
    inner = env.unwrapped
    for owner in (inner, getattr(inner, "physics", None), getattr(inner, "sim", None)):
        # dm_control wraps MuJoCo's structures and has them under `ptr`, and robosuite under `_model` and `_data`.
        parts = {name: getattr(owner, name, None) for name in ("model", "data")}
        model, data = (getattr(part, "ptr", getattr(part, f"_{name}", part)) for name, part in parts.items())
        if isinstance(model, mujoco.MjModel) and isinstance(data, mujoco.MjData):
            return model, data
    raise OrsaError("This environment has no MuJoCo `model` and `data`: use PoseObservation.")


def _lens(model: mujoco.MjModel, source: str | FreeCamera, shape: tuple[int, int], floor: float | None) -> Camera:
    if isinstance(source, FreeCamera):
        return Camera(source.fovy_degrees, floor=floor)
    if not (names := _named_cameras(model)):
        raise OrsaError(f"Unknown camera {source!r}: this model has none with a name, so place a FreeCamera.")
    check_choice("camera", source, names)
    index, (height, width) = model.camera(source).id, shape
    # Under either of MuJoCo's names for it, 0 stands for perspective.
    if (model.cam_projection if hasattr(model, "cam_projection") else model.cam_orthographic)[index]:
        raise OrsaError(f"The camera {source!r} is orthographic, and models need perspective: use a FreeCamera.")
    sensor = model.cam_sensorsize[index].astype(float)
    if not sensor.all():
        return Camera(model.cam_fovy[index], floor=floor)
    # The sensor is stretched over the image, whatever their shapes.
    (fx, fy), (right, down) = model.cam_intrinsic[index].reshape(2, 2) / sensor * (width, height)
    return Camera.from_intrinsics(fx, fy, width / 2 - right, height / 2 - down, width=width, height=height, floor=floor)


def _most_geoms(model: mujoco.MjModel) -> int:
    """With room for tendons, flexes and the like."""
    return model.ngeom + model.nsite + 10_000


def _assets_checksum(model: mujoco.MjModel) -> int:
    """Of what a renderer copies when it starts, and an environment may vary from one episode to the next."""
    checksum, planes = 0, model.geom_size[model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)]
    for array in (model.tex_data, model.mesh_vert, model.hfield_data, model.hfield_size, planes):
        checksum = zlib.crc32(array, checksum)
    return checksum
