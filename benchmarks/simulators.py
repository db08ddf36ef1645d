"""Zero-shot scores in three simulators that no shipped model has trained on. docs/simulators.md has the results.

python -m benchmarks.simulators record FOLDER
python -m benchmarks.simulators score FOLDER MODEL
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
import tyro

import orsa_gym
from orsa_gym.adapters import patch_gymnasium_robotics
from orsa_gym.adapters.by_name import SimulatorSettings, adapted
from orsa_gym.data.dataset import posed_camera
from orsa_gym.metrics.objects import VIEWS_TO_LOCATE

Env = gym.Env[Any, Any]

_SHADOW_SIZE = 1024  # MuJoCo's 4096 costs most of a frame in software


class NearATarget(gym.Wrapper[Any, Any, Any, Any]):
    """Memory Maze's targets are seldom in view, so each step puts the walker at a random place in sight of one."""

    _DISTANCES, _CLEARANCE, _MOST_TURN = (1.5, 4.0), 0.5, np.radians(25)
    _WALLS = np.eye(6, dtype=np.uint8)[3]  # their geom group

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._observation, info = self.env.reset(**arguments)
        self._physics = self.get_wrapper_attr("physics")
        self._physics.model.vis.quality.shadowsize = _SHADOW_SIZE
        self._target = self._physics.named.data.xpos[self.np_random.choice(["target/", "target_1/", "target_2/"])]
        return self.step(0)[0], info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        rng, model, data = self.np_random, self._physics.model.ptr, self._physics.data.ptr
        while True:
            bearing, distance = rng.uniform(-np.pi, np.pi), rng.uniform(*self._DISTANCES)
            away = np.array([np.cos(bearing), np.sin(bearing), 0])
            wall = mujoco.mj_ray(model, data, np.append(self._target[:2], 0.5), away, self._WALLS, True, -1, None)
            if wall > distance + self._CLEARANCE:
                break
        camera = data.camera("walker/egocentric")
        gaze = -camera.xmat.reshape(3, 3)[:, 2]
        turn = bearing + np.pi + rng.uniform(-self._MOST_TURN, self._MOST_TURN) - np.arctan2(gaze[1], gaze[0])
        data.joint("walker/steer").qpos += turn * data.joint("walker/steer").xaxis[2]
        mujoco.mj_forward(model, data)
        shift = self._target + distance * away - camera.xpos
        for axis in ("x", "y"):
            slide = data.joint(f"walker/root_{axis}/")
            slide.qpos += shift[:2] @ slide.xaxis[:2]
        mujoco.mj_forward(model, data)
        return self._observation, 0.0, False, False, {}


class Strides(gym.Wrapper[Any, Any, Any, Any]):
    """Three of Miniworld's steps at once, to the left, to the right or forward."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.action_space = gym.spaces.Discrete(3)

    def step(self, action: Any) -> Any:
        return [self.env.step(action) for _ in range(3)][-1]


def fetch_push() -> Env:
    patch_gymnasium_robotics()
    env = gym.make("FetchPush-v4")
    env.get_wrapper_attr("model").vis.quality.shadowsize = _SHADOW_SIZE
    return orsa_gym.MujocoCameraObservation(env, "external_camera_0", floor=0.4, ground_truth=True)


def memory_maze() -> Env:
    maze = NearATarget(orsa_gym.DmEnv("memory_maze.tasks:memory_maze_9x9"))
    return orsa_gym.MujocoCameraObservation(maze, "walker/egocentric", floor=0, ground_truth=True, objects="target*")


def miniworld() -> Env:
    settings = SimulatorSettings(env_kwargs={"size": 7})
    env = adapted("miniworld:MiniWorld-PickupObjects-v0", settings, ground_truth=True)
    assert env is not None
    return Strides(env)


SIMULATORS: dict[str, Callable[[], Env]] = {
    "fetch-push": fetch_push,
    "miniworld": miniworld,
    "memory-maze": memory_maze,
}


def record(folder: Path, /, names: tuple[str, ...] = tuple(SIMULATORS), episodes: int = 50, seed: int = 0) -> None:
    """Record episodes of 10 views under random actions, in a dataset for each simulator."""
    for name in names:
        with SIMULATORS[name]() as env:
            orsa_gym.collect(
                env, folder / name, episodes=episodes, seed=seed, max_steps=VIEWS_TO_LOCATE - 1, depth_key="depth"
            )


def score(folder: Path, model: str, /, num_slots: int | None = None, depth: bool = False) -> None:
    """Print a line of JSON for each dataset in the folder, and one for their mean."""
    from orsa_gym.workflows.object_scores import object_floors, object_scores

    loaded, rows = orsa_gym.load_model(model), []
    for manifest in sorted(folder.glob("*/manifest.json")):
        dataset = orsa_gym.load_dataset(manifest.parent)
        rows.append(object_scores(loaded, dataset, posed_camera(dataset), num_slots, depth))
        rows[-1] |= {f"{name}_by_hue": value for name, value in object_floors(dataset).items()}
        _print(manifest.parent.name, rows[-1])
    if not rows:
        raise SystemExit(f"{folder} holds no dataset: record first.")
    shared = [name for name in rows[0] if all(name in row for row in rows)]
    _print("mean", {name: float(np.mean([row[name] for row in rows])) for name in shared})


def _print(simulator: str, scores: dict[str, float]) -> None:
    print(json.dumps({"simulator": simulator} | {name: round(value, 3) for name, value in scores.items()}), flush=True)


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"record": record, "score": score})
