"""Two of Meta-World's cameras in one memory, while its own scripted policy pushes the puck."""

from typing import Any

import gymnasium as gym
import numpy as np
import tyro
from metaworld.policies import SawyerPushV3Policy
from numpy.typing import NDArray

import orsa_gym

NEAR = 0.02  # metres
PUCK = slice(4, 7)  # in the task's own observation


def distances(seen: dict[str, Any]) -> NDArray[Any]:
    """From each slot to the puck, or infinity for a slot that holds no object."""
    return np.where(seen["presence"] > 0.5, np.linalg.norm(seen["slots"][:, :3] - seen["state"][PUCK], axis=1), np.inf)


def main(
    episodes: int = 20,
    seed: int = 0,
    cameras: tuple[str, ...] = ("behindGripper", "gripperPOV"),
    depth: bool = False,
    model: str = "orsa-t-any-v1",
) -> None:
    task = gym.make("Meta-World/MT1", env_name="push-v3", seed=seed)
    task.get_wrapper_attr("model").vis.quality.shadowsize = 1024  # for speed, in software OpenGL
    seeing = orsa_gym.MujocoCameraObservation(task, cameras, 128, floor=0, depth=depth)
    env, policy, errors = (
        orsa_gym.SlotObservation(seeing, model, depth_key="depth" if depth else None),
        SawyerPushV3Policy(),
        [],
    )
    for _ in range(episodes):
        (seen, _), info = env.reset(), {"success": False}
        own = distances(seen).argmin()
        for _ in range(100):
            errors.append((distances(seen)[own], distances(seen).min()))
            if info["success"]:
                break
            seen, _, _, _, info = env.step(policy.get_action(seen["state"]).clip(-1, 1))
    for name, each in zip(("The puck's first slot", "The nearest slot"), np.transpose(errors), strict=True):
        print(f"{name}: within 2 cm in {np.mean(each < NEAR):.0%} of frames, median {100 * np.median(each):.1f} cm.")
    env.close()


if __name__ == "__main__":
    tyro.cli(main)
