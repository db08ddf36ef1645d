"""Running Gymnasium-Robotics beside MuJoCo 4."""

from enum import IntEnum
from types import SimpleNamespace


def patch_gymnasium_robotics() -> None:
    """Register Gymnasium-Robotics' environments, and let Fetch and the hands of its version 1.4.2 run on MuJoCo 4.

    It looks for NumPy integers in tuples of MuJoCo's joint types, which no longer equal them, and fails an assertion.
    This gives that one module joint types that do.
    """
    import mujoco
    from gymnasium_robotics.utils import mujoco_utils

    joints = IntEnum("joints", {name: int(kind) for name, kind in mujoco.mjtJoint.__members__.items()})  # type: ignore[misc]
    mujoco_utils.mujoco = SimpleNamespace(**vars(mujoco) | {"mjtJoint": joints})
