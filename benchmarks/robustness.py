"""Where does a model fail? `evaluate` on Partial scenes with one thing changed at a time.

The row for MuJoCo's renderer needs OpenGL: set MUJOCO_GL=osmesa.
"""

import itertools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym
import numpy as np
import tyro

import orsa_gym
from benchmarks.scenes import Setting
from orsa_gym.room.renderers import RayCaster
from orsa_gym.room.rooms import Rooms
from orsa_gym.room.scene import Scene
from orsa_gym.room.variations import NO_VARIATIONS, Look, Variations, Varied
from orsa_gym.workflows.evaluate import Evaluation


@dataclass(frozen=True)
class Change:
    arguments: dict[str, Any] = field(default_factory=dict)
    variations: Variations = NO_VARIATIONS
    scene: Callable[[Scene], Scene] = lambda scene: scene
    room: Callable[[Rooms], None] = lambda _: None


def _varied(**shares: float) -> Change:
    return Change(variations=replace(NO_VARIATIONS, **shares))


def _lit(**light: Any) -> Change:
    return Change(scene=lambda scene: replace(scene, **light))


def _resized(factor: float) -> Change:
    return Change(scene=lambda s: replace(s, half_sizes=factor * s.half_sizes, positions=s.positions * (1, 1, factor)))


def _wider(rooms: Rooms) -> None:
    geoms = rooms.physics.batch.expand
    geoms("geom_pos")[0, :5, :2] *= 1.5
    geoms("geom_size")[0, :5, :2] *= 1.5


def _brown_floor(rooms: Rooms) -> None:
    rooms.physics.tints[0] = (1, 0.7, 0.45)


def _camera_at(height: float) -> Change:
    def lift(rooms: Rooms) -> None:
        rooms.physics.batch.expand("cam_pos")[0, rooms.camera_id, 2] = height

    return Change(room=lift)


def _lens(degrees: float) -> Change:
    def refit(rooms: Rooms) -> None:
        rooms.physics.model.cam_fovy[rooms.camera_id] = degrees
        rooms.camera, rooms.renderer = orsa_gym.Camera(degrees), RayCaster(rooms.physics)

    return Change(room=refit)


CHANGES = {
    "Nothing": Change(),
    "MuJoCo's renderer": Change({"renderer": "mujoco"}),
    "6 objects": Change({"objects": 6}),
    "10 objects, for 6 slots": Change({"objects": 10}),
    "Objects of half the size": _resized(0.5),
    "Repeated colours": _varied(repeated_colors=1),
    "Colours outside the palette": _varied(other_colors=1),
    "One grey object": _varied(grey_object=1),
    "Light tinted by up to 25%": _varied(tinted_light=1),
    "Orange light": _lit(tint=np.array([1, 0.7, 0.4])),
    "A third of the light": _lit(tint=1 / 3),
    "A lamp at 2.5 m, not 7 m": Change(scene=lambda s: replace(s, lamp_position=(*s.lamp_position[:2], 2.5))),
    "Pose noise of 1 cm and 0.25°": _varied(noisy_poses=1, pose_noise=0.01),
    "Pose noise of 3 cm and 0.75°": _varied(noisy_poses=1, pose_noise=0.03),
    "Pose noise of 10 cm and 2.5°": _varied(noisy_poses=1, pose_noise=0.1),
    "A field of view of 40°": _lens(40),
    "A field of view of 90°": _lens(90),
    "A camera at 0.6 m, not 1.2 m": _camera_at(0.6),
    "A camera at 2 m": _camera_at(2.0),
    "A room of 9 m, not 6 m": Change(room=_wider),
    "A brown floor": Change(room=_brown_floor),
}


class _Changed(gym.Wrapper[Any, Any, Any, Any]):
    """Seeds each episode apart, so that every change meets the same scenes."""

    def __init__(self, change: Change, setting: Setting) -> None:
        room: Any = gym.make("OrsaRoom-Partial-v0", ground_truth=True, split=setting.split, **change.arguments)
        super().__init__(Varied(room, change.variations))
        self._room: Any = room.unwrapped
        change.room(rooms := self._room._rooms)
        self.camera, self._change = rooms.camera, change
        self._seeds = map(np.random.default_rng(setting.seed).integers, itertools.repeat(2**32))

    def reset(self, **_: Any) -> Look:
        self.env.reset(seed=int(next(self._seeds)))
        self._room.rearrange(self._change.scene(self._room.scene))
        return self._room.look()


def score(change: Change, setting: Setting) -> Evaluation:
    with tempfile.TemporaryDirectory() as folder, _Changed(change, setting) as env:
        data = orsa_gym.collect(env, folder, episodes=setting.scenes, camera=env.camera, progress=False)
        figures = orsa_gym.evaluate(setting.model, data, progress=False)
    return figures


def main(setting: Setting, only: str = "") -> None:
    """`only` keeps the changes whose names contain it."""
    print("| Change | mIoU queried | Floor | mIoU observed | Floor | MSE queried | Located | Counted |")
    print(8 * "|---" + "|")
    for name, change in CHANGES.items():
        if only in name:
            f = score(change, setting)
            masks = " | ".join(
                f"{getattr(f, key):.3f} | {f.floors[key]:.3f}" for key in ("miou_query", "miou_observed")
            )
            print(f"| {name} | {masks} | {1e4 * (f.mse_query or np.nan):.0f} | {f.located:.1%} | {f.counted:.1%} |")


if __name__ == "__main__":
    tyro.cli(main, config=(tyro.conf.OmitArgPrefixes,))
