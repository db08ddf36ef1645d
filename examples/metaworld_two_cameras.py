"""Two of Meta-World's cameras in one memory, while its own scripted policy pushes the puck."""

import gymnasium as gym
import numpy as np
import tyro
from metaworld.policies import SawyerPushV3Policy

import orsa_gym

NEAR = 0.02  # metres
PUCK = slice(4, 7)  # in the task's own observation


def main(
    episodes: int = 20,
    seed: int = 0,
    cameras: tuple[str, ...] = ("corner2", "behindGripper"),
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
        for _ in range(100):
            places = seen["slots"][1:, :3][seen["presence"][1:] > 0.5]
            errors.append(np.linalg.norm(places - seen["state"][PUCK], axis=1).min(initial=np.inf))
            if info["success"]:
                break
            seen, _, _, _, info = env.step(policy.get_action(seen["state"]).clip(-1, 1))
    print(f"A slot is within 2 cm of the puck in {np.mean(np.less(errors, NEAR)):.0%} of {len(errors)} frames.")
    print(f"The median distance is {100 * np.median(errors):.1f} cm.")
    env.close()


if __name__ == "__main__":
    tyro.cli(main)
