"""Logging the episodes of a Gymnasium environment as a dataset, while an agent plays them."""

from typing import Any, SupportsFloat, Unpack

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike
from orsa_gym._state import Restorable
from orsa_gym.wrappers.episode_log import EpisodeLog, RecordOptions
from orsa_gym.wrappers.inputs import autoreset_mode, find_camera, resets_itself, spec_arguments


class _Recording(Restorable):
    """A restored state starts new episodes in the dataset, since their frames do not follow the last ones."""

    _log: EpisodeLog
    _restarting: Any  # whether each environment's next step gives a first frame

    def get_own_state(self) -> Any:
        return self._restarting

    def set_own_state(self, state: Any) -> None:
        self._restarting = state
        self._log.cut_all()


class RecordEpisodes(_Recording, gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Logs episodes into a dataset, with the arrays that `collect` stores, and changes nothing that passes through.

    It takes one environment, or a vector env in any autoreset mode. Put it inside the slot wrapper, which drops the
    image. Another process can read the dataset while it grows. An episode that a reset or `close` cuts short is kept,
    with neither end flag set. A copy of the wrapper records nothing.

    Args:
        env: Its observations are a `Dict` with an image and a pose.
        folder: A new or empty folder.
        camera: By default the environment's `camera` attribute.
        image_key: The observation's key for the image.
        pose_key: The observation's key for the pose, or None to record none.
        depth_key: The key, in the observation or else in the info, of a depth image to store as `depths`.
        max_frames: A longer episode is stored in pieces of this many frames, 1000 by default, which bounds the memory.
        save_seconds: Readers see an episode after at most about this long, 10 seconds by default.
        made_with: Settings to record in the manifest, as JSON values.
        resume: Add to the dataset in the folder, if there is one.
    """

    def __new__(cls, env: Any = None, *arguments: Any, **options: Any) -> Any:
        return VectorRecordEpisodes(env, *arguments, **options) if isinstance(env, VectorEnv) else super().__new__(cls)

    def __init__(self, env: Any, folder: PathLike, **options: Unpack[RecordOptions]) -> None:
        if not isinstance(env, gym.Env):
            raise OrsaError(
                f"RecordEpisodes wraps a Gymnasium env or vector env, not a {type(env).__name__}. "
                "With Stable-Baselines3, use orsa_gym.sb3.VecRecordEpisodes."
            )
        gym.utils.RecordConstructorArgs.__init__(self, **spec_arguments(folder=folder, **options))
        gym.Wrapper.__init__(self, env)
        self._resets_itself, self._restarting = resets_itself(env), False
        spaces = env.observation_space, env.action_space
        self._log = EpisodeLog(folder, *spaces, 1, env.unwrapped.spec, find_camera(env), **options)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._restarting = False
        self._log.start(0, self._log.reader.read(observation, info))
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        restarted, self._restarting = self._restarting, self._resets_itself and bool(terminated or truncated)
        frame = self._log.reader.read(observation, info)
        if restarted:
            self._log.start(0, frame)
        else:
            self._log.add(0, frame, action, reward, terminated, truncated)
        return observation, reward, terminated, truncated, info

    def close(self) -> None:
        try:
            self._log.close()
        finally:
            super().close()


class VectorRecordEpisodes(_Recording, VectorWrapper):
    """What `RecordEpisodes` gives for a vector env."""

    def __init__(self, env: VectorEnv[Any, Any, Any], folder: PathLike, **options: Unpack[RecordOptions]) -> None:
        super().__init__(env)
        self._mode, self._restarting = autoreset_mode(env), np.zeros(env.num_envs, bool)
        spaces = env.single_observation_space, env.single_action_space
        self._log = EpisodeLog(folder, *spaces, env.num_envs, env.spec, find_camera(env), **options)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        # Read first, because Gymnasium's vector envs take the mask out of the options.
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observations, infos = self.env.reset(seed=seed, options=options)
        self._restarting = self._restarting & ~np.asarray(mask)
        for row in np.flatnonzero(mask).tolist():
            self._log.start(row, self._log.reader.read_row(observations, infos, row))
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        log, reader, ended = self._log, self._log.reader, np.logical_or(terminated, truncated)
        restarted, self._restarting = self._restarting, ended & (self._mode == AutoresetMode.NEXT_STEP)
        for row, step in enumerate(
            zip(iterate(self.action_space, actions), rewards, terminated, truncated, strict=True)
        ):
            frame = reader.read_row(observations, infos, row)
            if restarted[row]:
                log.start(row, frame)
            elif ended[row] and self._mode == AutoresetMode.SAME_STEP:
                log.add(row, reader.read(infos["final_obs"][row], reader.info_row(infos["final_info"], row)), *step)
                log.start(row, frame)
            else:
                log.add(row, frame, *step)
        return observations, rewards, terminated, truncated, infos

    def close(self, **arguments: Any) -> None:
        try:
            self._log.close()
        finally:
            super().close(**arguments)
