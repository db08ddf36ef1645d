"""The room's figures: is the task solvable, do the renderers agree, and how fast is each? Needs OpenGL."""

import time
from contextlib import closing
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from scipy.spatial.transform import Rotation

from orsa_gym.room.renderers import RayCaster, Truth, blank_images
from orsa_gym.room.rooms import Rooms
from orsa_gym.room.settings import RoomSettings
from orsa_gym.room.wild_renderers import WildRayCaster

ENV_ID = "OrsaRoom-Partial-v0"


class Agreement(NamedTuple):
    mean_difference: float  # of 255
    equal_mask_share: float
    median_depth_error: float  # metres
    worst_difference: float  # the mean over the worst view


def compare_renderers(views: int, seed: int, size: int = 64, look: str = "plain") -> Agreement:
    """Views alternate between both cameras. In half of them the objects are lifted and turned at random."""
    rooms = Rooms(1, RoomSettings(objects=(3, 6), renderer="mujoco", look=look))
    rng, row, physics, reference, results = np.random.default_rng(seed), rooms.all, rooms.physics, rooms.renderer, []
    caster = WildRayCaster(physics) if look == "wild" else RayCaster(physics)
    for view in range(views):
        rooms.reset(row, [rng])
        caster.load(0, rooms.scenes[0])
        if view % 4 >= 2:
            physics.batch.bind("mocap_quat")[0, 1:] = Rotation.random(6, rng).as_quat(scalar_first=True)
            physics.batch.bind("mocap_pos")[0, 1:, 2] += 0.2
            physics.place(row, physics.stances.copy())
        camera = physics.model.camera(("partial", "full")[view % 2]).id
        images, ours, theirs = blank_images(2, size), Truth.blank(1, size), Truth.blank(1, size)
        caster.draw(row, camera, images[:1], ours)
        reference.draw(row, camera, images[1:], theirs)
        difference = np.abs(images[0].astype(int) - images[1]).mean()
        results.append((difference, np.mean(ours.geoms == theirs.geoms), np.median(abs(ours.depths - theirs.depths))))
    reference.close()
    mean_difference, equal_masks, depth_error = np.mean(results, 0).tolist()
    return Agreement(mean_difference, equal_masks, depth_error, float(max(results)[0]))


def steps_per_second(renderer: str, steps: int) -> float:
    """Random actions, resets included."""
    with closing(gym.make(ENV_ID, renderer=renderer)) as env:
        env.reset(seed=0)
        began = time.perf_counter()
        for action in np.random.default_rng(0).integers(3, size=steps):
            if any(env.step(action)[2:4]):
                env.reset()
        return steps / (time.perf_counter() - began)


if __name__ == "__main__":
    print("Renderers, 200 views:", compare_renderers(200, seed=0))
    for name, count in (("raycast", 5000), ("mujoco", 200)):
        slowest, median, fastest = np.percentile([steps_per_second(name, count) for _ in range(5)], [0, 50, 100])
        print(f"{name}: {median:.0f} steps a second ({slowest:.0f} to {fastest:.0f} in 5 runs)")
