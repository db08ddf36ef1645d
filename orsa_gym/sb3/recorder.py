"""Logging the episodes of a Stable-Baselines3 `VecEnv` as a dataset."""

from typing import Unpack, cast

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from orsa_gym._errors import OrsaError
from orsa_gym._files import PathLike
from orsa_gym.camera import Camera
from orsa_gym.sb3.copying import CopyableVecWrapper
from orsa_gym.wrappers.episode_log import EpisodeLog, RecordOptions
from orsa_gym.wrappers.frames import Arrays


class VecRecordEpisodes(CopyableVecWrapper):
    """`RecordEpisodes` for a `VecEnv`. It takes the same arguments, and goes inside `VecSlotObservation`."""

    def __init__(self, venv: VecEnv, folder: PathLike, **options: Unpack[RecordOptions]) -> None:
        if not isinstance(venv, VecEnv):
            raise OrsaError(f"VecRecordEpisodes wraps a VecEnv, not a {type(venv).__name__}: use RecordEpisodes.")
        if (normalizer := unwrap_vec_normalize(venv)) and normalizer.norm_obs:
            raise OrsaError("VecNormalize would rescale the poses before they are recorded: pass norm_obs=False.")
        super().__init__(venv)
        spec, camera = (venv.get_attr(name, 0)[0] if venv.has_attr(name) else None for name in ("spec", "camera"))
        camera = camera if isinstance(camera, Camera) else None
        self._log = EpisodeLog(
            folder, venv.observation_space, venv.action_space, self.num_envs, spec, camera, **options
        )

    def reset(self) -> VecEnvObs:
        observations = self.venv.reset()
        for row in range(self.num_envs):
            self._start(row, cast(Arrays, observations))
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, ended, infos = self.venv.step_wait()
        batch, reader = cast(Arrays, observations), self._log.reader
        for row, (action, reward, done, info) in enumerate(zip(self._actions, rewards, ended, infos, strict=True)):
            seen = info["terminal_observation"] if done else reader.observation_row(batch, row)
            truncated = done and info.get("TimeLimit.truncated", False)
            self._log.add(row, reader.read(seen, info), action, reward, done and not truncated, truncated)
            if done:
                self._start(row, batch)
        return observations, rewards, ended, infos

    def close(self) -> None:
        try:
            self._log.close()
        finally:
            self.venv.close()

    def _layer_state(self) -> None:
        return None

    def _restore_layer(self, state: None) -> None:
        self._log.cut_all()

    def _start(self, row: int, observations: Arrays) -> None:
        reader = self._log.reader
        self._log.start(row, reader.read(reader.observation_row(observations, row), self.unwrapped.reset_infos[row]))
