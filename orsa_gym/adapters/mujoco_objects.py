"""Which parts of a MuJoCo model are objects, which are the robot, and which are background."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

import mujoco
import numpy as np
from numpy.typing import NDArray

from orsa_gym._errors import OrsaError

BACKGROUND, ROBOT = 0, -1

_GEOM, _SITE = int(mujoco.mjtObj.mjOBJ_GEOM), int(mujoco.mjtObj.mjOBJ_SITE)
_NAMES_IN_A_MESSAGE = 30


class SceneObjects:
    """A label for each geom and site: 1 + its object's index, `BACKGROUND` or `ROBOT`.

    An object is a body with all that hangs from it, or a lone geom or site. The robot is every other part of a
    kinematic tree in which something else than an object can move.

    Args:
        patterns: Names of the objects, with shell wildcards. None takes every rigid body that has a free joint.
    """

    def __init__(self, model: mujoco.MjModel, patterns: Sequence[str] | None) -> None:
        self._model, self.count = model, 0
        bodies = np.full(model.nbody, BACKGROUND)
        for body in range(1, model.nbody):  # parents come before their children
            chosen = is_loose(model, body) if patterns is None else _matches(model.body(body).name, patterns)
            bodies[body] = self._label(bodies[model.body_parentid[body]], chosen)
        moves = (bodies == BACKGROUND) & ((model.body_jntnum > 0) | (model.body_mocapid >= 0))
        bodies[(bodies == BACKGROUND) & np.isin(model.body_rootid, model.body_rootid[moves])] = ROBOT
        self._geoms, self._sites = bodies[model.geom_bodyid], bodies[model.site_bodyid]
        for labels, part in ((self._geoms, model.geom), (self._sites, model.site)):
            for index, label in enumerate(labels):
                labels[index] = self._label(label, _matches(part(index).name, patterns or ()))

    def labels(self, ids: NDArray[np.int32]) -> NDArray[np.int64]:
        """(H, W), from the renderer's segmentation (H, W, 2) of ids and types."""
        labels = np.full(ids.shape[:2], BACKGROUND)
        for kind, table in ((_GEOM, self._geoms), (_SITE, self._sites)):
            pixels = ids[..., 1] == kind
            labels[pixels] = table[ids[pixels, 0]]
        labels[~np.isin(ids[..., 1], (-1, _GEOM, _SITE))] = ROBOT  # tendons, skins and flexes, which all move
        return labels

    def spheres(self, data: mujoco.MjData) -> NDArray[np.float64]:
        """(N, 4): the centre and the radius of a sphere around each object. One with nothing to draw has radius 0."""
        model, spheres = self._model, np.zeros((self.count, 4))
        for index in range(self.count):
            geoms, sites = self._geoms == index + 1, self._sites == index + 1
            if geoms.any():
                centres, radii = data.geom_xpos[geoms], model.geom_rbound[geoms]
            elif sites.any():
                centres, radii = data.site_xpos[sites], _site_radii(model)[sites]
            else:
                continue
            centre = ((centres - radii[:, None]).min(0) + (centres + radii[:, None]).max(0)) / 2
            spheres[index] = *centre, (np.linalg.norm(centres - centre, axis=1) + radii).max()
        return spheres

    def _label(self, inherited: int, chosen: bool) -> int:
        if inherited > 0 or not chosen:
            return inherited
        self.count += 1
        return self.count


def check_patterns(model: mujoco.MjModel, patterns: Sequence[str]) -> None:
    kinds = ((model.body, range(1, model.nbody)), (model.geom, range(model.ngeom)), (model.site, range(model.nsite)))
    names = list(dict.fromkeys(name for part, indices in kinds for index in indices if (name := part(index).name)))
    for pattern in patterns:
        if not isinstance(pattern, str) or not any(_matches(name, [pattern]) for name in names):
            some = ", ".join(names[:_NAMES_IN_A_MESSAGE]) + (" and more" if len(names) > _NAMES_IN_A_MESSAGE else "")
            raise OrsaError(f"No body, geom or site matches {pattern!r} in objects. The model has: {some}.")


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return bool(name) and any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def is_loose(model: mujoco.MjModel, body: int) -> bool:
    joints = model.jnt_type[model.body_rootid[model.jnt_bodyid] == body]
    return joints.tolist() == [int(mujoco.mjtJoint.mjJNT_FREE)]


def _site_radii(model: mujoco.MjModel) -> NDArray[np.float64]:
    size, kinds = model.site_size, mujoco.mjtGeom
    by_kind = {
        kinds.mjGEOM_SPHERE: size[:, 0],
        kinds.mjGEOM_CAPSULE: size[:, 0] + size[:, 1],
        kinds.mjGEOM_CYLINDER: np.hypot(size[:, 0], size[:, 1]),
        kinds.mjGEOM_ELLIPSOID: size.max(1),
    }
    return np.select(
        [model.site_type == int(kind) for kind in by_kind], [*by_kind.values()], np.linalg.norm(size, axis=1)
    )
