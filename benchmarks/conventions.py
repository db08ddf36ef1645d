"""Does pretraining depend on the world's units and axes? It trains twice, on one room described in two ways."""

import tempfile
from pathlib import Path

import numpy as np
import tyro
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

import orsa_gym

OTHER_CAMERA = orsa_gym.Camera(60, axes="opencv", up="y")
Z_UP_TO_Y_UP = Rotation.from_euler("x", -90, degrees=True)


def in_other_world(poses: NDArray[np.float32], scale: float = 1.0) -> NDArray[np.float32]:
    """The room's poses (N, 7) as OTHER_CAMERA describes them, with every length multiplied by `scale`."""
    rotations = Rotation.from_quat(poses[:, 3:], scalar_first=True) * Rotation.from_euler("x", 180, degrees=True)
    positions = Z_UP_TO_Y_UP.apply(np.array(poses[:, :3])) * scale
    return np.hstack([positions, (Z_UP_TO_Y_UP * rotations).as_quat(scalar_first=True)]).astype(np.float32)


def main(steps: int = 800, seed: int = 0) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        original, other = Path(scratch, "original"), Path(scratch, "other")
        for split, scenes in (("train", 2000), ("test", 500)):
            data = orsa_gym.collect("OrsaRoom-Partial-v0", original / split, episodes=scenes, split=split, seed=seed)
            with orsa_gym.DatasetWriter(other / split, OTHER_CAMERA) as writer:
                for episode in data:
                    writer.add_episode(episode.images, poses=in_other_world(episode.poses, 10), masks=episode.masks)
        for world in (original, other):
            model = orsa_gym.pretrain(world / "train", world / "model", steps=steps, seed=seed)
            print(world.name, orsa_gym.evaluate(model, world / "test"))


if __name__ == "__main__":
    tyro.cli(main)
