"""Play an exported agent with ONNX Runtime. Neither torch nor Stable-Baselines3 is imported.

orsa-gym export OrsaRoom-Partial-v0 --out agent.onnx
python examples/onnx_agent.py agent.onnx
"""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import tyro

import orsa_gym  # noqa: F401  (it registers the rooms)


def main(agent: Path, /, env_id: str = "OrsaRoom-Partial-v0", episodes: int = 20, seed: int = 0) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the operations are too small to share
    session, rng = onnxruntime.InferenceSession(agent, options), np.random.default_rng(seed)
    shapes = {each.name: each.shape for each in session.get_inputs()}
    empty, successes = np.zeros(shapes.pop("memory"), np.float32), []

    with gym.make(env_id, split="test") as env:
        for episode in range(episodes):
            (seen, info), memory, ended = env.reset(seed=seed + episode), empty, False
            while not ended:
                inputs = {name: seen[name][None] for name in shapes} | {"memory": memory}
                probabilities, memory = session.run(["probabilities", "next_memory"], inputs)
                seen, _, terminated, truncated, info = env.step(rng.choice(len(probabilities[0]), p=probabilities[0]))
                ended = terminated or truncated
            successes.append(info["is_success"])
    print(f"Success: {np.mean(successes):.2f} over {episodes} episodes. Imported torch: {'torch' in sys.modules}.")


if __name__ == "__main__":
    tyro.cli(main)
