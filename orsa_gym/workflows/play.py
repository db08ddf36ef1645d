"""`play`: score and film a stored agent or a scripted solver, on test scenes where the environment has them."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from orsa_gym._envs import find_spec, is_room, spread_seeds
from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._files import PathLike, check_picture_path
from orsa_gym._gif import write_gif
from orsa_gym._progress import progress_bar
from orsa_gym._trust import guarding_imports
from orsa_gym.models.devices import Device, resolve_device
from orsa_gym.models.loading import ModelSource
from orsa_gym.models.seeding import seeded
from orsa_gym.sb3.agents import Agent, load_agent
from orsa_gym.workflows.agents_view import agents_view
from orsa_gym.workflows.policies import Actor, agent_actor, solver_actor
from orsa_gym.wrappers.process import torch_threads

_ENVS, _WORKERS = 32, 8
_LONGEST_EPISODE = 10_000  # in a room that has no time limit
_FILMED_EPISODES, _MOST_FRAMES, _HELD_FRAMES = 6, 400, 4


@dataclass(frozen=True)
class Score:
    """What `play` returns: means over its episodes.

    `success_rate` is None if the environment has no `is_success`, and `mean_score` unless it is a room with a `score`.
    """

    episodes: int
    success_rate: float | None
    mean_return: float
    mean_length: float
    mean_score: float | None = None


def play(
    agent: PathLike,
    *,
    episodes: int = 100,
    video: PathLike | None = None,
    seed: int = 0,
    deterministic: bool = False,
    scripted: bool = False,
    room: Mapping[str, Any] | None = None,
    model: ModelSource = None,
    trust_code: bool = False,
    device: Device = "auto",
    progress: bool = True,
) -> Score:
    """Score an agent, on test scenes if it is a room's.

    Args:
        agent: An agent's folder, or an environment id for its shipped agent.
        episodes: How many to score.
        video: Where to write a GIF of a few episodes.
        seed: Seeds the scenes and the actions.
        deterministic: Always take the likeliest action, where the default is to sample one.
        scripted: Play the scripted solver of the room whose id or TOML file `agent` is.
        room: Arguments that replace the room's own, such as `{"objects": 6}`.
        model: A copy of the agent's own encoder. Any other is refused.
        trust_code: Allow Python code from inside the agent's folder.
        device: "auto", "cpu", "cuda" or "cuda:N".
        progress: Show a progress bar.
    """
    check_integer("episodes", episodes, 1)
    check_integer("seed", seed, 0, 2**32 - 1)
    if video is not None:
        check_picture_path(Path(video), ".gif")
    player: _Scripted | _Trained
    if not scripted:
        player = _Trained(load_agent(agent, device, model=model, trust_code=trust_code), room or {}, deterministic)
    elif model is None:
        player = _Scripted(str(agent), room or {})
    else:
        raise OrsaError("A scripted solver needs no model: leave that out.")

    # Every environment plays a set number of episodes, or short ones would count more often.
    count, endings = min(episodes, _WORKERS if player.in_workers else _ENVS), []
    guard = guarding_imports(Path(agent), trust_code or scripted)
    target = resolve_device("cpu" if scripted else device)
    with guard, torch_threads(), seeded(seed, target), progress_bar("Playing", progress) as report:
        for info in player.play((episodes + np.arange(count)) // count, seed):
            endings.append(info)
            report(len(endings) / episodes, f"{len(endings)} episodes")
        if video is not None:
            _film(player, min(episodes, _FILMED_EPISODES), seed, Path(video))
    successes = [bool(info["is_success"]) for info in endings if "is_success" in info]
    returns, lengths = (float(np.mean([info["episode"][key] for info in endings])) for key in "rl")
    score = float(np.mean([info["score"] for info in endings])) if player.in_room and "score" in endings[0] else None
    return Score(len(endings), float(np.mean(successes)) if successes else None, returns, lengths, score)


class _Trained:
    def __init__(self, agent: Agent, room: Mapping[str, Any], deterministic: bool) -> None:
        if room and not agent._in_room:
            raise OrsaError(f"{' and '.join(room)} can be set only for an agent of one of the rooms: leave that out.")
        self._agent, self._deterministic, self.in_workers = agent, deterministic, agent._env.is_adapted
        self.in_room = agent._in_room
        self._arguments = _room_arguments(agent._env.spec(), {"split": "test", **room}) if agent._in_room else {}

    def env_to_film(self) -> gym.Env[Any, Any]:
        """Another simulator is filmed through the agent's own camera."""
        if not self._agent._env.is_adapted:
            return self._agent.make_env(**self._arguments, render_mode="rgb_array")
        return agents_view(self._agent)

    def new_actor(self, _: gym.Env[Any, Any]) -> Actor:
        return agent_actor(self._agent, self._deterministic)

    def play(self, shares: NDArray[np.int64], seed: int) -> Iterator[dict[str, Any]]:
        """The last info of each episode, with `shares` episodes in each environment."""
        with closing(self._agent._make_vec_env(len(shares), seed, self._arguments, self.in_workers)) as envs:
            if (trained := self._agent.policy.action_space) != envs.action_space:
                raise OrsaError(f"This agent was trained on the actions {trained}, and these are {envs.action_space}.")
            observations, state, ended = envs.reset(), None, None
            while shares.any():
                actions, state = self._agent.predict(observations, state, ended, self._deterministic)
                observations, _, ended, infos = envs.step(actions)
                counted = ended & (shares > 0)
                yield from (infos[row] for row in np.flatnonzero(counted))
                shares = shares - counted


class _Scripted:
    in_workers, in_room = False, True

    def __init__(self, env_id: str, room: Mapping[str, Any]) -> None:
        self._spec = find_spec(env_id)
        if not is_room(self._spec):
            raise OrsaError(f"Only the rooms have a scripted solver, and {env_id} is not one.")
        self._arguments = _room_arguments(self._spec, {"split": self._spec.kwargs.get("split", "test"), **room})

    def make_env(self, **arguments: Any) -> gym.Env[Any, Any]:
        return gym.make(self._spec, **self._arguments | arguments)

    def env_to_film(self) -> gym.Env[Any, Any]:
        return self.make_env(render_mode="rgb_array")

    new_actor = staticmethod(solver_actor)

    def play(self, shares: NDArray[np.int64], seed: int) -> Iterator[dict[str, Any]]:
        """The episodes that an agent gets."""
        with gym.wrappers.RecordEpisodeStatistics(self.make_env(observation="state")) as env:
            for env_seed, episodes in enumerate(shares, spread_seeds(seed, 1)[0]):
                for episode in range(episodes):
                    *_, (info, _) = _steps(env, self, None if episode else env_seed)
                    yield info


def _room_arguments(spec: EnvSpec, arguments: dict[str, Any]) -> dict[str, Any]:
    endless = arguments.get("max_episode_steps", spec.max_episode_steps) in (None, -1)
    return arguments | ({"max_episode_steps": _LONGEST_EPISODE} if endless else {})


def _steps(
    env: gym.Env[Any, Any], player: _Trained | _Scripted, seed: int | None
) -> Iterator[tuple[dict[str, Any], bool]]:
    """One episode's infos, from the reset on, and whether each is at its start or end."""
    observation, info = env.reset(seed=seed)
    act, ended = player.new_actor(env), False
    yield info, True
    while not ended:
        observation, _, *ends, info = env.step(act(observation))
        yield info, (ended := any(ends))


def _film(player: _Trained | _Scripted, episodes: int, seed: int, path: Path) -> None:
    frames: list[Any] = []
    with player.env_to_film() as env:
        for episode in range(episodes):
            for _, held in _steps(env, player, None if episode else seed):
                if (frame := env.render()) is None:
                    raise OrsaError("This agent's environment draws no pictures, so it cannot be filmed.")
                frames += (_HELD_FRAMES if held else 1) * [frame]
                if len(frames) >= _MOST_FRAMES:
                    break
        write_gif(path, frames[:_MOST_FRAMES], 1000 / env.metadata.get("render_fps", 10))
