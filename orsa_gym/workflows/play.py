"""`play`: score and film a stored agent, on test scenes where the environment has them."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imageio.v3 as imageio
import numpy as np

from orsa_gym._envs import find_spec, is_room
from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._files import PathLike, check_picture_path, write_atomically
from orsa_gym._progress import progress_bar
from orsa_gym.models.devices import Device
from orsa_gym.models.seeding import seeded
from orsa_gym.sb3.agents import Agent, load_agent

_ENVS = 32
_FILMED_EPISODES, _MOST_FRAMES, _HELD_FRAMES = 6, 400, 4


@dataclass(frozen=True)
class Score:
    episodes: int
    success_rate: float | None  # None if the environment does not report `is_success`
    mean_return: float
    mean_length: float


def play(
    agent: PathLike,
    *,
    episodes: int = 100,
    video: PathLike | None = None,
    seed: int = 0,
    deterministic: bool = False,
    device: Device = "auto",
    progress: bool = True,
) -> Score:
    """`agent` is a folder, or an environment id for its shipped agent. `video` names a GIF of a few episodes."""
    check_integer("episodes", episodes, 1)
    check_integer("seed", seed, 0, 2**32 - 1)
    if video is not None:
        check_picture_path(Path(video), ".gif")
    loaded = load_agent(agent, device)
    arguments = {"split": "test"} if loaded.env_id and is_room(find_spec(loaded.env_id)) else {}
    with seeded(seed):
        endings = _play_episodes(loaded, arguments, episodes, seed, deterministic, progress)
        if video is not None:
            write_atomically(
                Path(video), _film(loaded, arguments, min(episodes, _FILMED_EPISODES), seed, deterministic)
            )
    successes = [info["is_success"] for info in endings if "is_success" in info]
    returns, lengths = (float(np.mean([info["episode"][key] for info in endings])) for key in "rl")
    return Score(len(endings), float(np.mean(successes)) if successes else None, returns, lengths)


def _play_episodes(
    agent: Agent, arguments: dict[str, Any], episodes: int, seed: int, deterministic: bool, show: bool
) -> list[dict[str, Any]]:
    """The last info of each episode. Every environment plays a set number, or short episodes would count more often."""
    count, endings = min(episodes, _ENVS), []
    remaining = (episodes + np.arange(count)) // count
    with closing(agent.make_vec_env(count, seed, **arguments)) as envs, progress_bar("Playing", show) as report:
        observations = envs.reset()
        while remaining.any():
            observations, _, ended, infos = envs.step(agent.predict(observations, deterministic=deterministic)[0])
            counted = ended & (remaining > 0)
            endings += [infos[row] for row in np.flatnonzero(counted)]
            remaining -= counted
            report(len(endings) / episodes, f"{len(endings)} episodes")
    return endings


def _film(agent: Agent, arguments: dict[str, Any], episodes: int, seed: int, deterministic: bool) -> bytes:
    frames: list[Any] = []
    with agent.make_env(render_mode="rgb_array", **arguments) as env:
        for episode in range(episodes):
            observation, ended = env.reset(seed=None if episode else seed)[0], False
            frames += 2 * [env.render()]
            if frames[-1] is None:
                raise OrsaError(f"{agent.env_id} draws no pictures, so it cannot be filmed.")
            while not ended and len(frames) < _MOST_FRAMES:
                observation, _, *ends, _ = env.step(agent.predict(observation, deterministic=deterministic)[0])
                ended = any(ends)
                frames += (_HELD_FRAMES if ended else 1) * [env.render()]
        milliseconds = 1000 / env.metadata.get("render_fps", 10)
    return imageio.imwrite("<bytes>", frames, extension=".gif", duration=milliseconds, loop=0)
