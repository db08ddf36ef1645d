"""Can an agent trust the slots? On long walks, standing still, in the dark, and when an object is moved."""

from typing import Literal

import numpy as np
import tyro
from numpy.typing import NDArray

from benchmarks.scenes import Setting, Watched
from orsa_gym.metrics.tracking import NEAR, SEEN_PIXELS
from orsa_gym.room.env import RoomEnv
from orsa_gym.room.rearranging import displace
from orsa_gym.room.scene import AGENT_RADIUS, Scene
from orsa_gym.room.variations import Look

FIRST_STEPS, BLACK_FRAMES, PIXEL_NOISE = 40, 30, 8
MOVE, FOUND, LEFT_BEHIND = 1.0, 0.3, 0.5  # metres


def walk(
    setting: Setting,
    motion: Literal["explore", "random", "still"] = "explore",
    steps: int = 1000,
    objects: tuple[int, int] = (3, 4),
) -> None:
    """`still` explores for 40 steps and then stands, with noise in its images so that no view is skipped."""
    watched, largest = Watched(setting, objects=objects), 0.0
    watched.walk(0)
    for step in range(1, steps + 1):
        if motion == "still" and step > FIRST_STEPS:
            watched.observe([_noisy(room.look(), watched.rng) for room in watched.rooms])
        else:
            watched.observe(watched.step(at_random=motion == "random"))
        tracks, largest = watched.tracks, np.maximum(largest, np.abs(watched.slots).max())
        if step in (FIRST_STEPS, 200, 1000, steps):
            errors = tracks.errors[tracks.seen]
            print(
                f"{motion}, step {step}: {len(errors)} objects seen, located {np.mean(errors <= NEAR):.3f}, "
                f"median error {np.median(errors):.3f} m, in one slot {tracks.kept.mean():.3f}, "
                f"scenes counted {tracks.counted.mean():.3f}, largest number {largest:.1f}"
            )


def black(setting: Setting) -> None:
    """Explore for 40 steps, then for 30 more with black images."""
    watched = Watched(setting)
    watched.walk(FIRST_STEPS)
    places, present = watched.slots[..., :2], watched.present
    for _ in range(BLACK_FRAMES):
        watched.observe([(seen | {"image": 0 * seen["image"]}, info) for seen, info in watched.step()])
    shifts = np.linalg.norm(watched.slots[..., :2] - places, axis=-1)[present]
    print(
        f"black: {present.sum()} slots, largest shift {shifts.max():.3f} m, lost {np.sum(present & ~watched.present)}, "
        f"new {np.sum(watched.present & ~present)}"
    )


def moved(setting: Setting, old_place: Literal["first", "last"] = "last") -> None:
    """After 40 steps, move a seen object by 1 m. Show 3 random views of its new place and one of the old."""
    watched = Watched(setting)
    watched.walk(FIRST_STEPS)
    found, left, own = move_and_show(watched, old_place)
    print(
        f"moved, old place {old_place}: {len(found)} cases, found {found.mean():.3f}, left behind {left.mean():.3f}, "
        f"right {np.mean(found & ~left):.3f}, in its own slot {own.mean():.3f}"
    )


def move_and_show(watched: Watched, old_place: str) -> tuple[NDArray[np.bool_], ...]:
    """For each object that could be moved: whether it is found, has left a slot behind, and is in its own slot."""
    owners, cases, views = watched.tracks.owners, [], []
    for row, room in enumerate(watched.rooms):
        before, seen = room.scene, watched.rng.permutation(np.flatnonzero(watched.tracks.seen[row]))
        moves = ((index, displace(before, index, MOVE, room.stance[:2], watched.rng)) for index in seen)
        index, after = next((move for move in moves if move[1]), (0, None))
        if after is None:
            views.append(4 * [room.look()])
            continue
        cases.append((row, index, before.positions[index, :2], after.positions[index, :2]))
        new, old = [_view(room, index, after, after) for _ in range(3)], _view(room, index, before, after)
        views.append([old, *new] if old_place == "first" else [*new, old])
    for looks in zip(*views, strict=True):
        watched.observe(looks)

    rows, indices, olds, news = map(np.array, zip(*cases, strict=True))
    at_old, at_new = (
        watched.present[rows] & (np.linalg.norm(watched.slots[rows, :, :2] - places[:, None], axis=-1) <= reach)
        for places, reach in ((olds, LEFT_BEHIND), (news, FOUND))
    )
    found = at_new.sum(1) == 1
    return found, at_old.any(1), found & (at_new.argmax(1) == owners[rows, indices])


def _view(room: RoomEnv, index: int, aimed_at: Scene, shown: Scene) -> Look:
    """`shown`, from a random stance at which the object of `aimed_at` covers 40 pixels."""
    room.rearrange(aimed_at)
    while True:
        pixels = np.sum(room.random_view()[1]["segmentation"] == index + 1)
        if pixels >= SEEN_PIXELS and shown.clearance(room.stance[:2]).min() > AGENT_RADIUS:
            room.rearrange(shown)
            return room.look()


def _noisy(look: Look, rng: np.random.Generator) -> Look:
    observation, info = look
    noise = rng.integers(-PIXEL_NOISE, PIXEL_NOISE + 1, observation["image"].shape)
    return observation | {"image": (observation["image"] + noise).clip(0, 255).astype(np.uint8)}, info


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (walk, black, moved)}
    tyro.extras.subcommand_cli_from_dict(jobs, config=(tyro.conf.OmitArgPrefixes,))
